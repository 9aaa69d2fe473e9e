"""Builds and runs the programs that measure.py times."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from manual import shown
from manual.results import ROOT

BUILD = ROOT / "build-llama"
LQ_BENCH = BUILD / "bench/lq-bench"
AVX2_GGML = BUILD / "llama.cpp/build-avx2"
PYTHON_PACKAGES = BUILD / "python-packages"
C_PEERS = ["libhwy-dev", "libopenblas0", "libxsmm-dev"]
PYTHON_PEER_PACKAGES = [
    "numkong",
    "ml_dtypes",
    "en_dtypes",
    "openvino",
    "onnxruntime",
    "onnx",
    "protobuf",
]


def run(*command: str | Path, **variables: str) -> str:
    """Returns the command's output, or exits if it fails. `variables` join its environment."""
    finished = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    if finished.returncode:
        sys.exit(f"{finished.stdout}{finished.stderr}\nThis failed: {' '.join(map(str, command))}")
    return finished.stdout


def llama_cpp_source() -> Path:
    cache = (BUILD / "llama.cpp/build/CMakeCache.txt").read_text()
    return Path(cache.split("CMAKE_HOME_DIRECTORY:INTERNAL=")[1].splitlines()[0])


def build() -> None:
    """Builds ggml twice: for this CPU, and for AVX2 alone, to race lanequant's AVX2 fairly."""
    run("scripts/install-packages", *C_PEERS)
    run("scripts/llama-cpp")
    variables = {"GIT_CEILING_DIRECTORIES": str(BUILD), "CCACHE_BASEDIR": str(BUILD)}
    options = [
        "-GNinja",
        "-DGGML_NATIVE=OFF",
        "-DGGML_BACKEND_DL=ON",
        "-DLLAMA_BUILD_COMMON=OFF",
        "-DLLAMA_BUILD_APP=OFF",
    ]
    run("cmake", "-S", llama_cpp_source(), "-B", AVX2_GGML, *options, **variables)
    run("cmake", "--build", AVX2_GGML, "--target", "ggml-cpu", **variables)
    # The program loads the CPU back end that lies beside it.
    shutil.copy(BUILD / "bin/llama-bench", AVX2_GGML / "bin")


def ggml_for(isa: str) -> dict[str, str]:
    """The environment in which lq-bench loads the ggml that suits the back end."""
    if isa != shown.AVX2_BASE:
        return {}
    variables = {"LD_LIBRARY_PATH": str(AVX2_GGML / "bin")}
    if str(AVX2_GGML / "bin/libggml-cpu") not in run("ldd", LQ_BENCH, **variables):
        sys.exit(f"{LQ_BENCH} does not load the ggml in {AVX2_GGML}")
    return variables


def llama_bench_for(isa: str) -> Path:
    return (AVX2_GGML if isa == shown.AVX2_BASE else BUILD) / "bin/llama-bench"


def install_for_python(python: str) -> None:
    """The packages go into a folder of their own, so the interpreter's environment is unchanged."""
    pip = [python, "-m", "pip", "install", "--no-deps", "--upgrade", f"--target={PYTHON_PACKAGES}"]
    run(*pip, f"--config-settings=build-dir={BUILD / 'wheel'}", ROOT)
    run(*pip, *PYTHON_PEER_PACKAGES)
