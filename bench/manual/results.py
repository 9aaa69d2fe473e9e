"""Reads and writes the measurements in docs/performance.json, and looks figures up in them.

The file has a list of rows for each part that measure.py times, and names each part's CPU. A row is
one of lq-bench's JSON objects, or one of llama_cpp.time_model's."""

import json
from pathlib import Path
from typing import Any

Row = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
MEASUREMENTS = ROOT / "docs/performance.json"


def load() -> Row:
    return json.loads(MEASUREMENTS.read_text()) if MEASUREMENTS.exists() else {}


def save(document: Row) -> None:
    """Each row gets a line, so that the file's differences can be read."""
    text = json.dumps(document).replace('{"case"', '\n{"case"').replace(" \n", "\n")
    MEASUREMENTS.write_text(text + "\n")


class Results:
    """Each look-up gives None for a figure that was not measured."""

    def __init__(self, document: Row) -> None:
        self.document = document

    def cpu(self, part: str) -> str:
        return self.document["cpus"][part]

    def best_isa(self, part: str) -> str:
        """For a part that is timed on only one back end."""
        return self.document[part][0]["isa"]

    def row(self, part: str, case: str, isa: str, size: str = "cache") -> Row:
        """Empty if there is none. llama.cpp's rows have no size, and match any."""
        for row in self.document.get(part, []):
            if (row["case"], row["isa"], row.get("size", size)) == (case, isa, size):
                return row
        return {}

    def speed_up(
        self, part: str, case: str, isa: str, peer: str, size: str = "cache"
    ) -> float | None:
        row = self.row(part, case, isa, size)
        return row["peers"][peer] / row["ns"] if peer in row.get("peers", {}) else None

    def cost(self, part: str, case: str, isa: str) -> float | None:
        """A variant's time over the ordinary case's."""
        row = self.row(part, case, isa)
        return row["ns"] / row["ordinary_ns"] if row else None

    def llama_cpp(self, case: str, side: str, figure: str) -> float | None:
        """`side` is "stock", for llama.cpp alone, or "lanequant"."""
        return self.row("llama.cpp", case, self.best_isa("llama.cpp")).get(side, {}).get(figure)

    def llama_cpp_gain(self, case: str, figure: str) -> float | None:
        ours, stock = (self.llama_cpp(case, side, figure) for side in ("lanequant", "stock"))
        return ours / stock if ours and stock else None
