#!/usr/bin/env python3
"""Times lanequant's Python module beside NumKong, ml_dtypes and en_dtypes, and beside PyTorch,
OpenVINO and ONNX Runtime if they are installed, on one thread. Times are nanoseconds per element,
the best of interleaved rounds."""

import argparse
import ctypes
import importlib.util
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import engine_peers
import numpy as np
import numpy_peers
from jobs import CASES, Call, Job, make_job

import lanequant as lq


def load_peers(isa: str) -> list[Callable[[Job], dict[str, Call]]]:
    """Holds the peers to `isa`. PyTorch is imported only then, since it reads its settings once."""
    sources: list[Callable[[Job], dict[str, Call]]] = [numpy_peers.peers]
    if isa == lq.isa_in_use():  # ONNX Runtime can't be held back
        sources.append(engine_peers.peers)
    if isa.startswith("avx2"):
        os.environ.update(
            ATEN_CPU_CAPABILITY="avx2", ONEDNN_MAX_CPU_ISA="AVX2", MKL_ENABLE_INSTRUCTIONS="AVX2"
        )
        numpy_peers.limit_to_avx2()
    if not importlib.util.find_spec("torch"):
        print("PyTorch is left out: it isn't installed", file=sys.stderr)
        return sources
    # torch.compile's cache would hand code for one vector width to another, with wrong results.
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "lanequant-bench", isa)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    # conda-forge's g++, where this Python has one, lets torch.compile emit vector code.
    conda_compiler = Path(sys.base_prefix, "bin/x86_64-conda-linux-gnu-g++")
    if conda_compiler.exists():
        os.environ.update(CXX=str(conda_compiler), TORCHINDUCTOR_VEC_ISA_OK="1")
    import torch_peers

    return [*sources, torch_peers.peers]


def keep_freed_memory() -> None:
    """Stops glibc from returning the peers' temporaries to the kernel, to be faulted in again."""
    trim_threshold, mmap_threshold = -1, -3  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 1 << 30)
    libc.mallopt(mmap_threshold, 1 << 25)


def first_output(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def agrees(job: Job, result: Any, expected: Any) -> bool:
    """Peers may multiply by a reciprocal or sum in another order, so a few codes may differ."""
    if job.operator in ("matmul", "linear"):
        error = (result if isinstance(result, np.ndarray) else result.float().numpy()) - expected
        return bool(np.linalg.norm(error) < 0.01 * np.linalg.norm(expected))
    if not isinstance(result, np.ndarray):
        result = result.contiguous().view(sys.modules["torch"].uint8).numpy()
    return bool(np.mean(result.view(np.uint8).ravel() == expected.view(np.uint8).ravel()) > 0.99)


def race(calls: dict[str, Call], seconds: float) -> dict[str, float]:
    """The best time of each call, in nanoseconds. Short calls are repeated within a sample."""
    best = dict.fromkeys(calls, float("inf"))
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < 3 or time.perf_counter() < deadline:
        for name, call in calls.items():
            repeats = 1 + int(1e6 / best[name])
            if repeats > 1:
                call()
            start = time.perf_counter_ns()
            for _ in range(repeats):
                call()
            best[name] = min(best[name], (time.perf_counter_ns() - start) / repeats)
        rounds += 1
    return best


def measure(case: str, job: Job, peers: dict[str, Call], isa: str, seconds: float) -> Any:
    library = job.library(isa)
    expected = first_output(library())
    for name, call in peers.items():
        if not agrees(job, first_output(call()), expected):
            sys.exit(f"{case}: the outputs of {name} and lanequant differ")
    times = race({"lanequant": library, **peers}, seconds)
    ns = {name: float(f"{t / job.shape[0] / job.shape[1]:.4g}") for name, t in times.items()}
    row = {"case": case, "isa": isa, "size": job.size, "threads": 1, "shape": job.shape}
    return {**row, "ns": ns.pop("lanequant"), "peers": ns}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", default="", help="run the cases whose names contain this")
    parser.add_argument("--case", action="append", choices=CASES, metavar="NAME", help="repeatable")
    choices = [isa for isa in lq.isas() if isa != "portable"]
    parser.add_argument("--isa", choices=choices, default=lq.isa_in_use(), help="peers follow it")
    parser.add_argument("--seconds", type=float, default=0.3, help="the least time for each case")
    parser.add_argument("--json", action="store_true", help="print a JSON array like lq-bench's")
    options = parser.parse_args()
    cases = [case for case in options.case or CASES if options.filter in case]
    if not cases:
        parser.error(f"--filter {options.filter!r} matches no case")

    keep_freed_memory()
    sources = load_peers(options.isa)
    rows = []
    for case in cases:
        job = make_job(case)
        peers = {name: call for source in sources for name, call in source(job).items()}
        if not peers:
            continue
        rows.append(row := measure(case, job, peers, options.isa, options.seconds))
        others = (f"{name} {ns:.3f} ({ns / row['ns']:.1f}x)" for name, ns in row["peers"].items())
        line = f"{case:33} {options.isa:7} {row['ns']:7.4f}  {'  '.join(others)}"
        print(line, file=sys.stderr if options.json else sys.stdout, flush=True)
    if options.json:
        print(json.dumps(rows))


if __name__ == "__main__":
    main()
