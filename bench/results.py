"""The measurements in docs/performance.json, and the ratios that the manual shows."""

import json
from pathlib import Path
from typing import Any

Row = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
MEASUREMENTS = ROOT / "docs/performance.json"


def load(path: Path) -> Row:
    return json.loads(path.read_text()) if path.exists() else {}


def save(document: Row, path: Path) -> None:
    """Each result gets a line, so that the file's differences can be read."""
    text = json.dumps(document).replace('{"case"', '\n{"case"').replace(" \n", "\n")
    path.write_text(text + "\n")


class Results:
    """Each look-up gives None for what was not measured. `part` is one of measure.py's."""

    def __init__(self, document: Row) -> None:
        self.document = document

    def row(self, part: str, case: str, isa: str, size: str = "cache", threads: int = 1) -> Row:
        wanted = {"case": case, "isa": isa, "size": size, "threads": threads}
        rows = self.document.get(part, [])
        return next((r for r in rows if all(r.get(k, v) == v for k, v in wanted.items())), {})

    def speed_up(
        self, part: str, case: str, isa: str, peer: str, size: str = "cache"
    ) -> float | None:
        row = self.row(part, case, isa, size)
        return row["peers"][peer] / row["ns"] if peer in row.get("peers", {}) else None

    def share(
        self, part: str, case: str, isa: str, size: str = "memory", threads: int = 1
    ) -> float | None:
        """Of the hardware's limit."""
        row = self.row(part, case, isa, size, threads)
        return row["limit_ns"] / row["ns"] if row else None

    def cost(self, part: str, case: str, isa: str) -> float | None:
        """A variant's time over the ordinary case's."""
        row = self.row(part, case, isa)
        return row["ns"] / row["ordinary_ns"] if row else None

    def engine(self, weights: str, isa: str, side: str, figure: str) -> float | None:
        """A figure of llama.cpp's, whose side is "stock" or "lanequant"."""
        return self.row("llama.cpp", weights, isa).get(side, {}).get(figure)

    def engine_gain(self, weights: str, isa: str, figure: str) -> float | None:
        ours, stock = (self.engine(weights, isa, side, figure) for side in ("lanequant", "stock"))
        return ours / stock if ours and stock else None
