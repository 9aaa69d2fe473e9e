#!/usr/bin/env python3
"""Takes the manual's measurements of speed, writes them to docs/performance.json, and rewrites the
tables and the chart. It first installs and builds what it needs, in build-llama/. Run it on an idle
x86 machine; lq-bench and llama_race.py measure any other."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from manual import llama_cpp, programs, shown
from manual.programs import LQ_BENCH, PYTHON_PACKAGES, run
from manual.results import Row, load, save
from manual.shown import AVX2, AVX2_BASE, AVX512, PORTABLE
from publish import publish

PARTS = ["llama.cpp", "linear", "attention", "operators", "python", "engines", "neon"]
HIGHER_IS_BETTER = {"gb_per_s", "gflops", "prompt", "generation"}


def lq_bench(cases: Iterable[str], isas: list[str], *options: str) -> list[Row]:
    isas = programs.available(*isas)
    if not isas:
        return []
    choices = [f"--case={case}" for case in cases] + [f"--isa={isa}" for isa in isas]
    ggml = programs.ggml_for(isas[0])
    return json.loads(run(LQ_BENCH, "--json", *choices, *options, **ggml))


def time_linear() -> list[Row]:
    cases = [
        shown.linear(weights, rows)
        for weights in shown.LINEAR_WEIGHTS
        for rows in shown.LINEAR_ROWS
    ]
    cases += shown.LINEAR_VARIANTS
    return [row for isa in (AVX512, AVX2_BASE) for row in lq_bench(cases, [isa])]


def time_attention() -> list[Row]:
    cases = [
        shown.attention(cache, tokens)
        for cache in shown.CACHES
        for tokens in shown.ATTENTION_TOKENS
    ]
    return [row for isa in (AVX512, AVX2_BASE) for row in lq_bench(cases, [isa], "--seconds=0.3")]


def time_operators() -> list[Row]:
    return [
        *lq_bench(shown.OPERATORS, [AVX512, AVX2, PORTABLE], "--size=cache"),
        *lq_bench(shown.OPERATORS_FROM_MEMORY, [AVX512, AVX2], "--size=memory", "--no-peers"),
        *lq_bench(shown.OPERATOR_VARIANTS, [AVX512, AVX2], "--no-peers"),
        # A FlatQuant call takes milliseconds, so the usual time would give it only a few samples.
        *lq_bench(shown.FLAT_QUANT, [AVX512, AVX2], "--seconds=0.3"),
    ]


def time_python(python: str, cases: Iterable[str], seconds: float = 0.3) -> list[Row]:
    options = ["--json", f"--isa={programs.best_back_end()}", f"--seconds={seconds}"]
    options += [f"--case={case}" for case in cases]
    script = "bench/python/time_peers.py"
    return json.loads(run(python, script, *options, PYTHONPATH=str(PYTHON_PACKAGES)))


def keep_best(best: Row, row: Row) -> None:
    """Another pass is more rounds of the same race, so every contender keeps its best figure."""
    for key, value in row.items():
        if isinstance(value, dict):
            keep_best(best[key], value)
        elif isinstance(value, int | float):
            best[key] = (max if key in HIGHER_IS_BETTER else min)(best[key], value)


def best_of(passes: int, time_once: Callable[[], list[Row]]) -> list[Row]:
    rows = time_once()
    for _ in range(passes - 1):
        for best, row in zip(rows, time_once(), strict=True):
            keep_best(best, row)
    return rows


def c_software() -> list[str]:
    package_version = programs.llama_cpp_source().name.removeprefix("source-")
    form = "-f=${source:Package} ${source:Upstream-Version}\n"
    return [
        f"gcc {run('gcc', '-dumpfullversion').strip()}",
        f"llama.cpp from llama-cpp-python {package_version}",
        *run("dpkg-query", "-W", form, *programs.C_PEERS).splitlines(),
    ]


def python_software(python: str) -> list[str]:
    listing = run(python, "-m", "pip", "list", "--format=json", PYTHONPATH=str(PYTHON_PACKAGES))
    return [
        f"{package['name']} {package['version']}"
        for package in json.loads(listing)
        if package["name"].replace("-", "_") in ["torch", "numpy", *programs.PYTHON_PEER_PACKAGES]
    ]


def prepare(options: argparse.Namespace) -> None:
    programs.build()
    if options.models:
        llama_cpp.make_models(options.models, options.python)
    if {"python", "engines"} & {*options.parts}:
        programs.install_for_python(options.python)
    if "python" in options.parts:
        time_python(options.python, shown.PYTHON_CASES, seconds=0)  # fills torch.compile's cache


def measure(options: argparse.Namespace) -> None:
    timers: dict[str, Callable[[], list[Row]]] = {
        "llama.cpp": lambda: llama_cpp.time_models(programs.best_back_end()),
        "linear": time_linear,
        "attention": time_attention,
        "operators": time_operators,
        "python": lambda: time_python(options.python, shown.PYTHON_CASES),
        "engines": lambda: time_python(options.python, shown.ENGINE_CASES),
    }
    # lq-bench's first line names the CPU.
    banner = run(LQ_BENCH, f"--case={shown.TO_FP8}", "--shape=1x128", "--seconds=0", "--no-peers")
    cpu = options.cpu or banner.splitlines()[0].removeprefix("CPU: ")
    document = load()
    if {"python", "engines"} & {*options.parts}:
        document["software"] = c_software() + python_software(options.python)
    document.setdefault("software", c_software())

    for part in options.parts:
        start = time.perf_counter()
        if part == "neon":
            document[part] = run("scripts/estimate-neon")
        else:
            document[part] = best_of(options.passes, timers[part])
            document.setdefault("cpus", {})[part] = cpu
        save(document)
        print(f"{part}: {time.perf_counter() - start:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", type=Path, help="the folder that holds both SmolLM2 models; needed once")
    add("--python", default=sys.executable, help="one with torch, transformers and sentencepiece")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="keep the other parts' figures")
    add("--passes", type=int, choices=range(1, 10), default=2, help="keep the best of so many")
    add("--only", choices=["prepare", "time"], help="only install and build, or only time")
    add("--cpu", help="a plainer name for the CPU than it gives itself")
    options = parser.parse_args()
    makes_models = options.models and options.only != "time"
    if "llama.cpp" in options.parts and not (makes_models or llama_cpp.has_models()):
        parser.error("llama.cpp's models are not made yet: prepare them with --models")
    if options.only == "time" and not LQ_BENCH.exists():
        parser.error("nothing is built yet: run with --only prepare first")
    if options.only != "time":
        prepare(options)
    if options.only != "prepare":
        measure(options)
        publish()


if __name__ == "__main__":
    main()
