"""The manual's lines for llama-cpp-python, in the package as pip builds it."""

import re
import sys

import pytest
from support import ALONE, BUILD, PLUGIN, ROOT, SOURCE, run

VERSION = SOURCE.name.removeprefix("source-")

pytestmark = pytest.mark.skipif(
    SOURCE.parent != BUILD / "llama.cpp", reason="the plug-in is built for another llama.cpp"
)


@pytest.fixture(scope="module")
def python():
    folder = BUILD / f"llama-cpp-python-{VERSION}"
    run(sys.executable, "-m", "venv", "--system-site-packages", folder)
    # Without optimisation and the part for images, it builds in a third of the time.
    options = "-DLLAVA_BUILD=OFF -DCMAKE_C_FLAGS_RELEASE=-O0 -DCMAKE_CXX_FLAGS_RELEASE=-O0"
    pip = [folder / "bin/python", "-m", "pip"]
    # Otherwise pip would keep this slow build, and use it for the next install anywhere.
    run(
        *pip,
        "install",
        "--no-cache-dir",
        f"llama-cpp-python=={VERSION}",
        env={"CMAKE_ARGS": options},
    )
    return folder / "bin/python"


def test_the_manuals_example(python, model):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/llama-cpp.md").read_text(), re.S)
    example = example.replace("build-llama/libggml-lanequant.so", str(PLUGIN))
    result = run(python, "-c", example.replace("model.gguf", str(model)), env=ALONE)
    assert len(result.lines) == 1, result.lines
    assert re.fullmatch(r"(\S+) of \1 MiB of weights; attention", result.lines[0])
    assert result.output
