"""Looks figures up in the JSON of bench/measure.py, or in the bare array of `lq-bench --json`."""

import json
from pathlib import Path
from typing import Any

Row = dict[str, Any]

ISA_NAMES = {"avx512": "AVX-512", "avx2": "AVX2", "neon": "NEON", "portable": "portable"}
PEER_NAMES = {
    "plain-c": "plain C",
    "highway": "Highway",
    "libxsmm": "libxsmm",
    "openblas": "OpenBLAS",
    "torch": "PyTorch eager",
    "torch.compile": "torch.compile",
    "torch-bf16-linear": "PyTorch bf16",
    "numkong": "NumKong",
    "ml_dtypes": "ml_dtypes",
    "en_dtypes": "en_dtypes",
}


def times(ratio: float) -> str:
    digits = 2 if ratio < 2 else 1 if ratio < 20 else 0
    return f"{ratio:.{digits}f}\N{MULTIPLICATION SIGN}"


def is_matrix(case: str) -> bool:
    return case.startswith(("flat_quant", "matmul"))


class Results:
    def __init__(self, path: Path) -> None:
        loaded = json.loads(path.read_text())
        self.document: Row = {"results": loaded} if isinstance(loaded, list) else loaded
        self.native, self.python = (
            {(r["case"], r["isa"], r["size"], r["threads"]): r for r in self.document.get(key, [])}
            for key in ("results", "python")
        )
        self.cases = list(dict.fromkeys(key[0] for key in self.native))
        self.isas = [isa for isa in ISA_NAMES if any(key[1] == isa for key in self.native)]

    def row(self, case: str, isa: str, size: str | None = None, threads: int = 1) -> Row | None:
        """Without a size, the result in cache if the case has one."""
        keys = [(case, isa, name, threads) for name in ([size] if size else ["cache", "memory"])]
        return next((self.native[key] for key in keys if key in self.native), None)

    def speed_ups(self, case: str, isa: str, size: str | None = None) -> dict[str, float]:
        """Each peer's time over lanequant's time in the same process."""
        native = self.row(case, isa, size)
        rows = [native, self.python.get((case, isa, native["size"], 1))] if native else []
        return {peer: ns / row["ns"] for row in rows if row for peer, ns in row["peers"].items()}

    def closest_peer(self, case: str, isa: str) -> tuple[float, str] | None:
        """Highway is left out: that is our own kernel, ported as a yardstick."""
        ratios = self.speed_ups(case, isa).items()
        return min(((ratio, peer) for peer, ratio in ratios if peer != "highway"), default=None)

    def thread_gain(self, case: str, isa: str) -> float | None:
        """Two threads over one, from memory."""
        row = self.row(case, isa, "memory", 2)
        return row["one_thread_ns"] / row["ns"] if row else None

    def share(self, case: str, isa: str, threads: int = 1) -> float | None:
        """Of the limit: from memory for an elementwise case."""
        row = self.row(case, isa, None if is_matrix(case) else "memory", threads)
        return row["limit_ns"] / row["ns"] if row else None
