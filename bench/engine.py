"""Times llama.cpp with and without lanequant's back end."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import shown
from programs import BUILD, llama_bench_for, llama_cpp_source, run
from results import Row

MODELS = BUILD / "models"
PROMPT, GENERATED, THREADS = 256, 32, 2


def make_models(folder: Path, python: str) -> None:
    """The layers get each type in turn. The embeddings and the head are Q8_0, as in a Q4_0 file."""
    MODELS.mkdir(exist_ok=True)
    original, partial = MODELS / "f16.gguf", MODELS / "partial.gguf"
    run(
        python,
        llama_cpp_source() / "convert_hf_to_gguf.py",
        folder.resolve(),
        "--outtype=f16",
        f"--outfile={original}",
    )
    for weights in shown.ENGINE_WEIGHTS:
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


def llama_bench(weights: str, isa: str, with_us: bool, options: str) -> tuple[list[Row], float]:
    """Returns its results, and its peak resident memory in megabytes."""
    command = [str(llama_bench_for(isa)), "-m", str(MODELS / f"{weights}.gguf")]
    command += f"-t {THREADS} -o json --no-warmup {options}".split()
    environment = {name: value for name, value in os.environ.items() if name != "GGML_BACKEND_PATH"}
    environment["OMP_PROC_BIND"] = "true"  # or two spinning threads may be left on one core
    if with_us:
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
    if ("lanequant" in rows[0]["backends"]) != with_us:
        sys.exit(f"This ran on the wrong back ends, {rows[0]['backends']}: {' '.join(command)}")
    return rows, usage.ru_maxrss * 1024 / 1e6


def time_start(weights: str, isa: str, with_us: bool) -> float:
    start = time.perf_counter()
    llama_bench(weights, isa, with_us, "-p 0 -n 1 -r 1")
    return round(time.perf_counter() - start, 3)


def time_side(weights: str, isa: str, with_us: bool) -> Row:
    # ggml takes many seconds for a prompt in these types, which is too long to vary much.
    repeats = 1 if weights in ("f8_e4m3", "nvfp4") and not with_us else 3
    options = f"-p {PROMPT} -n {GENERATED} -r {repeats}"
    (prompt, generation), megabytes = llama_bench(weights, isa, with_us, options)
    return {
        "prompt": round(max(prompt["samples_ts"]), 1),
        "generation": round(max(generation["samples_ts"]), 1),
        "megabytes": round(megabytes),
        "start_seconds": min(time_start(weights, isa, with_us) for _ in range(2)),
    }


def time_model(weights: str, isa: str) -> Row:
    stock, ours = (time_side(weights, isa, with_us) for with_us in (False, True))
    return {"case": weights, "isa": isa, "stock": stock, "lanequant": ours}


def one_pass() -> list[Row]:
    return [time_model(weights, shown.AVX512) for weights in shown.ENGINE_WEIGHTS] + [
        time_model(weights, shown.AVX2_BASE) for weights in shown.ENGINE_WEIGHTS_ON_AVX2
    ]
