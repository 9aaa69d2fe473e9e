"""Builds and runs the programs that measure.py times."""

import json
import os
import subprocess
import sys
from functools import cache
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


@cache
def best_back_end() -> str:
    case = f"--case={shown.TO_FP8}", "--shape=1x128", "--seconds=0", "--no-peers"
    found = {row["isa"] for row in json.loads(run(LQ_BENCH, "--json", *case))}
    if not found & {shown.AVX512, shown.AVX2}:
        sys.exit("The manual's figures need an x86 CPU with AVX2")
    return shown.AVX512 if shown.AVX512 in found else shown.AVX2


def available(*isas: str) -> list[str]:
    return [isa for isa in isas if "512" not in isa or best_back_end() == shown.AVX512]


def llama_cpp_source() -> Path:
    cache = (BUILD / "llama.cpp/build/CMakeCache.txt").read_text()
    return Path(cache.split("CMAKE_HOME_DIRECTORY:INTERNAL=")[1].splitlines()[0])


def build() -> None:
    """With AVX-512, it builds ggml again for AVX2 alone, to race lanequant's AVX2 fairly."""
    run("scripts/install-packages", *C_PEERS)
    run("scripts/llama-cpp")
    if best_back_end() != shown.AVX512:
        return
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


def ggml_for(isa: str) -> dict[str, str]:
    """The environment in which lq-bench loads the ggml that suits the back end."""
    if isa != shown.AVX2_BASE or best_back_end() != shown.AVX512:
        return {}
    variables = {"LD_LIBRARY_PATH": str(AVX2_GGML / "bin")}
    if str(AVX2_GGML / "bin/libggml-cpu") not in run("ldd", LQ_BENCH, **variables):
        sys.exit(f"{LQ_BENCH} does not load the ggml in {AVX2_GGML}")
    return variables


def install_for_python(python: str) -> None:
    """The packages go into a folder of their own, so the interpreter's environment is unchanged."""
    pip = [python, "-m", "pip", "install", "--no-deps", "--upgrade", f"--target={PYTHON_PACKAGES}"]
    run(*pip, f"--config-settings=build-dir={BUILD / 'wheel'}", ROOT)
    run(*pip, *PYTHON_PEER_PACKAGES)
