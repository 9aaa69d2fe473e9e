#!/usr/bin/env python3
"""Takes the manual's measurements of speed, writes them to docs/performance.json, and rewrites the
tables and the chart. It first installs and builds what it needs, in build-llama/. Run it on an idle
machine with AVX-512; lq-bench and llama-bench measure any other."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import engine
import programs
import shown
from programs import LQ_BENCH, PYTHON_PACKAGES, run
from publish import publish
from results import MEASUREMENTS, Row, load, save
from shown import AVX2, AVX2_BASE, AVX512, PORTABLE

PARTS = ["llama.cpp", "linear", "operators", "python", "neon"]
HIGHER_IS_BETTER = {"gb_per_s", "gflops", "prompt", "generation"}


def lq_bench(cases: Iterable[str], isas: list[str], *options: str) -> list[Row]:
    choices = [f"--case={case}" for case in cases] + [f"--isa={isa}" for isa in isas]
    ggml = programs.ggml_for(isas[0])
    return json.loads(run(LQ_BENCH, "--json", *choices, *options, **ggml))


def time_linear() -> list[Row]:
    cases = [
        shown.linear(weights, rows)
        for weights in shown.LINEAR_WEIGHTS
        for rows in shown.LINEAR_ROWS
    ]
    one_token = [shown.linear(weights, 1) for weights in shown.LINEAR_WEIGHTS]
    for_chart = [shown.linear(weights, 1) for weights in shown.SCHEME_WEIGHTS.values()]
    rows = lq_bench(map(shown.packing, shown.LINEAR_WEIGHTS), [AVX512])
    rows += lq_bench(one_token, [AVX512], "--size=memory", "--threads=2")
    rows += lq_bench([case for case in for_chart if case not in cases], [AVX512], "--size=memory")
    for isa in AVX512, AVX2_BASE:
        rows += lq_bench([*cases, *shown.LINEAR_VARIANTS], [isa])
    return rows


def time_operators() -> list[Row]:
    from_memory = ["--size=memory", "--no-peers"]
    return [
        *lq_bench(shown.OPERATORS, [AVX512, AVX2, PORTABLE], "--size=cache"),
        *lq_bench(shown.OPERATORS, [AVX512, AVX2], *from_memory),
        *lq_bench(shown.OPERATORS, [AVX512], *from_memory, "--threads=2"),
        *lq_bench(shown.OPERATOR_VARIANTS, [AVX512, AVX2], "--no-peers"),
        # A FlatQuant call takes milliseconds, so the usual time would give it only a few samples.
        *lq_bench(shown.FLAT_QUANT, [AVX512, "avx512-base", AVX2], "--seconds=0.3"),
    ]


def time_python(python: str, seconds: float = 0.3) -> list[Row]:
    options = ["--json", f"--isa={AVX512}", f"--seconds={seconds}"]
    options += [f"--case={case}" for case in shown.PYTHON_CASES]
    script = "bench/python/time_peers.py"
    return json.loads(run(python, script, *options, PYTHONPATH=str(PYTHON_PACKAGES)))


def keep_best(best: Row, row: Row) -> None:
    """Another pass is more rounds of the same race, so every contender keeps its best figure."""
    for key, value in row.items():
        if isinstance(value, dict):
            keep_best(best[key], value)
        elif isinstance(value, int | float):
            best[key] = (max if key in HIGHER_IS_BETTER else min)(best[key], value)


def describe_software(python: str | None) -> list[str]:
    software = [f"gcc {run('gcc', '-dumpfullversion').strip()}"]
    package_version = programs.llama_cpp_source().name.removeprefix("source-")
    software += [f"llama.cpp from llama-cpp-python {package_version}"]
    form = "-f=${source:Package} ${source:Upstream-Version}\n"
    software += run("dpkg-query", "-W", form, *programs.C_PEERS).splitlines()
    if python:
        listing = run(python, "-m", "pip", "list", "--format=json", PYTHONPATH=str(PYTHON_PACKAGES))
        for package in json.loads(listing):
            if package["name"].replace("-", "_") in ["torch", "numpy", *programs.PYTHON_PEERS]:
                software.append(f"{package['name']} {package['version']}")
    return software


def prepare(options: argparse.Namespace) -> None:
    programs.build()
    if options.model:
        engine.make_models(options.model, options.python)
    if "python" in options.parts:
        programs.install_for_python(options.python)
        time_python(options.python, seconds=0)  # fills torch.compile's cache


def measure(options: argparse.Namespace) -> None:
    timers: dict[str, Callable[[], list[Row]]] = {
        "llama.cpp": engine.one_pass,
        "linear": time_linear,
        "operators": time_operators,
        "python": lambda: time_python(options.python),
    }
    banner = run(LQ_BENCH, f"--case={shown.TO_FP8}", "--shape=1x128", "--seconds=0", "--no-peers")
    cpu = banner.splitlines()[0].removeprefix("CPU: ")
    # Parts that are not measured again are kept, but only from the same kind of CPU.
    document = load(MEASUREMENTS)
    if document.get("cpu_id") != cpu:
        document = {"cpu_id": cpu, "cpu": cpu}
    document["cpu"] = options.cpu or document["cpu"]
    if "python" in options.parts or "software" not in document:
        document["software"] = describe_software(
            options.python if "python" in options.parts else None
        )

    for part in options.parts:
        start = time.perf_counter()
        if part == "neon":
            document[part] = run("scripts/estimate-neon")
        else:
            document[part], *others = (timers[part]() for _ in range(options.passes))
            for other in others:
                for best, row in zip(document[part], other, strict=True):
                    keep_best(best, row)
        save(document, MEASUREMENTS)
        print(f"{part}: {time.perf_counter() - start:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", type=Path, help="the folder of SmolLM2-360M; needed once, for its GGUF files")
    add("--python", default=sys.executable, help="one with torch, transformers and sentencepiece")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="keep the other parts' figures")
    add("--passes", type=int, choices=range(1, 10), default=2, help="keep the best of so many")
    add("--only", choices=["prepare", "time"], help="only install and build, or only time")
    add("--cpu", help="a plainer name for the CPU than it gives itself, which is then remembered")
    options = parser.parse_args()
    has_models = all(
        (engine.MODELS / f"{weights}.gguf").exists() for weights in shown.ENGINE_WEIGHTS
    )
    if (
        "llama.cpp" in options.parts
        and not has_models
        and (not options.model or options.only == "time")
    ):
        parser.error("llama.cpp's models are not made yet: prepare them with --model")
    if options.only == "time" and not (LQ_BENCH.exists() and programs.AVX2_GGML.exists()):
        parser.error("nothing is built yet: run with --only prepare first")
    if options.only != "time":
        prepare(options)
    if options.only != "prepare":
        measure(options)
        publish()


if __name__ == "__main__":
    main()
