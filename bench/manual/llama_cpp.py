"""Times llama.cpp with and without lanequant's back end."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from manual import shown
from manual.programs import BUILD, llama_bench_for, llama_cpp_source, run
from manual.results import Row

MODELS = BUILD / "models"
PROMPT_TOKENS, GENERATED_TOKENS, THREADS = 256, 32, 2


def make_models(folder: Path, python: str) -> None:
    """Makes a GGUF file for each type of weights. The embeddings and the head are always Q8_0."""
    MODELS.mkdir(exist_ok=True)
    original, partial = MODELS / "f16.gguf", MODELS / "partial.gguf"
    run(
        python,
        llama_cpp_source() / "convert_hf_to_gguf.py",
        folder.resolve(),
        "--outtype=f16",
        f"--outfile={original}",
    )
    for weights in shown.GGUF_WEIGHTS:
        run(
            BUILD / "bin/llama-quantize",
            "--tensor-type",
            f"blk={weights}",
            original,
            partial,
            "q8_0",
        )
        partial.replace(MODELS / f"{weights}.gguf")
    original.unlink()


def has_models() -> bool:
    return all((MODELS / f"{weights}.gguf").exists() for weights in shown.GGUF_WEIGHTS)


def llama_bench(weights: str, isa: str, with_plugin: bool, options: str) -> tuple[list[Row], float]:
    """Returns its results, and its peak resident memory in megabytes."""
    command = [str(llama_bench_for(isa)), "-m", str(MODELS / f"{weights}.gguf")]
    command += f"-t {THREADS} -o json --no-warmup {options}".split()
    environment = {name: value for name, value in os.environ.items() if name != "GGML_BACKEND_PATH"}
    environment["OMP_PROC_BIND"] = "true"  # or two spinning threads may be left on one core
    if with_plugin:
        environment.update(GGML_BACKEND_PATH=str(BUILD / "libggml-lanequant.so"), LANEQUANT_ISA=isa)
    process = subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    assert process.stdout
    output = process.stdout.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit(f"This failed: {' '.join(command)}")
    rows = json.loads(output)
    if ("lanequant" in rows[0]["backends"]) != with_plugin:
        sys.exit(f"This ran on the wrong back ends, {rows[0]['backends']}: {' '.join(command)}")
    return rows, usage.ru_maxrss * 1024 / 1e6


def time_start(weights: str, isa: str, with_plugin: bool) -> float:
    start = time.perf_counter()
    llama_bench(weights, isa, with_plugin, "-p 0 -n 1 -r 1")
    return round(time.perf_counter() - start, 3)


def time_side(weights: str, isa: str, with_plugin: bool) -> Row:
    # ggml takes many seconds for a prompt in these types, and so long a run varies little.
    repeats = 1 if weights in ("f8_e4m3", "nvfp4") and not with_plugin else 3
    options = f"-p {PROMPT_TOKENS} -n {GENERATED_TOKENS} -r {repeats}"
    (prompt, generation), megabytes = llama_bench(weights, isa, with_plugin, options)
    return {
        "prompt": round(max(prompt["samples_ts"]), 1),
        "generation": round(max(generation["samples_ts"]), 1),
        "megabytes": round(megabytes),
        "start_seconds": min(time_start(weights, isa, with_plugin) for _ in range(2)),
    }


def time_model(weights: str, isa: str) -> Row:
    stock, ours = (time_side(weights, isa, with_plugin) for with_plugin in (False, True))
    return {"case": weights, "isa": isa, "stock": stock, "lanequant": ours}


def time_models() -> list[Row]:
    return [time_model(weights, shown.AVX512) for weights in shown.GGUF_WEIGHTS] + [
        time_model(weights, shown.AVX2_BASE) for weights in shown.GGUF_WEIGHTS_ON_AVX2
    ]
