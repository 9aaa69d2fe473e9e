#!/usr/bin/env python3
"""Takes every measurement in docs/performance.md and writes them to docs/performance.json.
It first installs what it needs, and builds in build-bench/. Run it on an idle machine."""

import argparse
import json
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build-bench"
LQ_BENCH = BUILD / "c/bench/lq-bench"
PYTHON = BUILD / "venv/bin/python"
NEON_ESTIMATES = BUILD / "neon.txt"
TIME_PEERS = ROOT / "bench/python/time_peers.py"
TOOLS = ["gcc", "g++", "meson", "ninja-build", "pkg-config", "libsimde-dev"]
PYTHON_TOOLS = ["python3-dev", "python3-venv"]
C_PEERS = ["libhwy-dev", "libopenblas0"] + ["libxsmm-dev"] * (platform.machine() == "x86_64")
PYTHON_PEERS = ["numkong", "ml_dtypes", "en_dtypes"]
MAIN = "block_quant/bf16/e4m3/1x128"

Row = dict[str, Any]


def run(*command: str | Path) -> str:
    finished = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if finished.returncode:
        sys.exit(f"{finished.stdout}\nThis failed: {' '.join(map(str, command))}")
    return finished.stdout


def vector_back_ends() -> list[str]:
    names = run(PYTHON, "-c", "import lanequant; print(*lanequant.isas())").split()
    return [isa for isa in ("avx512", "avx2", "neon") if isa in names]


def prepare(python: str) -> None:
    run(ROOT / "scripts/install-packages", *TOOLS, *PYTHON_TOOLS, *C_PEERS)
    if not (BUILD / "c/build.ninja").exists():
        run("meson", "setup", BUILD / "c", "-Dauto_features=disabled", "-Dbench=enabled")
    run("ninja", "-C", BUILD / "c", "bench/lq-bench")
    NEON_ESTIMATES.write_text(run(ROOT / "scripts/estimate-neon"))
    run(python, "-m", "venv", "--clear", "--system-site-packages", BUILD / "venv")
    keep_objects = f"--config-settings=build-dir={BUILD / 'wheel'}"
    run(PYTHON, "-m", "pip", "install", "--quiet", keep_objects, ROOT, *PYTHON_PEERS)
    for isa in vector_back_ends():  # fills torch.compile's cache
        run(PYTHON, TIME_PEERS, "--isa", isa, "--seconds", "0")


def one_pass(tenfold: bool) -> dict[str, list[Row]]:
    isas = vector_back_ends()
    vector = [f"--isa={isa}" for isa in isas]
    runs = [[], ["--threads=2", "--size=memory", *vector]]
    # A FlatQuant call takes milliseconds, so the usual time gives it only a few samples.
    flat = ["--filter=flat_quant", "--seconds=1"]
    runs.append([*flat, *vector])
    if "avx512" in isas:
        runs.append(["--isa=avx512-base", "--size=cache", f"--case={MAIN}"])
        runs.append(["--isa=avx512-base", *flat])
    if tenfold:
        case = MAIN.replace("/", "+tenfold/", 1)
        runs.append([f"--case={case}", "--size=memory", "--no-peers", *vector])
    return {
        "results": [row for flags in runs for row in json.loads(run(LQ_BENCH, "--json", *flags))],
        "python": [
            row
            for isa in isas
            for row in json.loads(run(PYTHON, TIME_PEERS, "--json", "--isa", isa))
        ],
    }


def keep_best(best: Row, row: Row) -> None:
    """Another run is more rounds of the same race, so every contender keeps its best time."""
    for key in row.keys() & {"ns", "limit_ns", "one_thread_ns"}:
        best[key] = min(best[key], row[key])
    for key in row.keys() & {"gb_per_s", "gflops"}:
        best[key] = max(best[key], row[key])
    best["peers"] = {name: min(ns, row["peers"][name]) for name, ns in best["peers"].items()}


def best_rows(rows: Iterable[Row]) -> list[Row]:
    best: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        keep_best(best.setdefault((row["case"], row["isa"], row["size"], row["threads"]), row), row)
    return list(best.values())


def describe_machine() -> dict[str, str]:
    commands = json.loads((BUILD / "c/compile_commands.json").read_text())
    compiler = commands[0]["command"].split(" -")[0].split()[-1]  # after ccache, if any
    software = run(Path(shutil.which(compiler) or compiler).resolve(), "--version").splitlines()[:1]
    if shutil.which("dpkg-query"):
        form = "-f=${source:Package} ${source:Upstream-Version}\n"
        software += run("dpkg-query", "-W", form, *C_PEERS).splitlines()
    for package in json.loads(run(PYTHON, "-m", "pip", "list", "--format=json")):
        if package["name"].replace("-", "_") in ["torch", "numpy", *PYTHON_PEERS]:
            software.append(f"{package['name']} {package['version']}")
    banner = run(LQ_BENCH, f"--case={MAIN}", "--shape=1x128", "--seconds=0", "--no-peers")
    return {"cpu": banner.splitlines()[0].removeprefix("CPU: "), "software": ", ".join(software)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--python", default="/usr/bin/python3", help="PyTorch is timed if this interpreter has it")
    add("--passes", type=int, default=2, help="keep each best time of this many (default 2)")
    add("--only", choices=["prepare", "time"], help="only install and build, or only time")
    add("--no-tenfold", action="store_true", help="leave out the case that needs 4 GiB of memory")
    add("--output", type=Path, default=ROOT / "docs/performance.json")
    options = parser.parse_args()
    if options.only != "time":
        prepare(options.python)
    if options.only == "prepare":
        return
    if not (LQ_BENCH.exists() and NEON_ESTIMATES.exists() and PYTHON.exists()):
        parser.error("nothing is built yet: run with --only prepare first")

    machine = describe_machine()
    neon = [line.rsplit(maxsplit=2) for line in NEON_ESTIMATES.read_text().splitlines()]
    passes = [one_pass(not options.no_tenfold) for _ in range(max(options.passes, 1))]
    best = {name: best_rows(row for rows in passes for row in rows[name]) for name in passes[0]}
    text = json.dumps({**machine, "passes": options.passes, "neon": neon, **best})
    options.output.write_text(text.replace('{"case"', '\n{"case"').replace(" \n", "\n") + "\n")
    print(f"Wrote {options.output}. bench/publish.py redraws the chart and the tables from it.")


if __name__ == "__main__":
    main()
