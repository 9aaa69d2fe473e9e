#!/usr/bin/env python3
"""Redraws docs/performance.svg, and rewrites the tables of docs/performance.md and README.md, from
measurements. Each table lies between `<!-- NAME -->` and `<!-- end -->`."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

import chart
from results import ISA_NAMES, PEER_NAMES, Results, is_matrix, times

DOCS = Path(__file__).resolve().parent.parent / "docs"
C_PEERS = ["plain-c", "highway", "libxsmm", "openblas"]
HEADLINE = [
    "block_quant/bf16/e4m3/1x128",
    "block_quant/bf16/hif8/1x128",
    "block_dequant/e4m3/bf16/128x128",
    "mx_quant/bf16/e2m1",
    "flat_quant/bf16/int4/112x128",
    "matmul/bf16/e4m3/m1",
]

# A column's figure for a case and a back end, and the figure's format.
Figure = Callable[[str, str], float | None]
Form = Callable[[float], str]
Column = tuple[str, Figure, Form]


def markdown(heading: list[str], *rows: list[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))


class Tables:
    def __init__(self, results: Results) -> None:
        self.results = results
        first = results.isas[0]
        elementwise = [case for case in results.cases if not is_matrix(case)]
        self.main = [c for c in elementwise if "+" not in c and results.row(c, first, "memory")]
        self.other = [case for case in elementwise if case not in self.main]
        self.matrix = [case for case in results.cases if is_matrix(case)]

    def table(self, cases: list[str], columns: list[Column], isas: list[str] | None = None) -> str:
        """A cell has a figure for each back end. Rows and columns without any are dropped."""

        def cell(case: str, figure: Figure, form: Form) -> str:
            figures = [figure(case, isa) for isa in isas or self.results.isas]
            words = [form(value) if value else "-" for value in figures]
            return re.sub(r"(^-| / -)*$", "", " / ".join(words))

        filled = {title: [cell(c, figure, form) for c in cases] for title, figure, form in columns}
        filled = {title: cells for title, cells in filled.items() if any(cells)}
        rows = zip(cases, *filled.values(), strict=True)
        kept = ([f"`{case}`", *cells] for case, *cells in rows if any(cells))
        return markdown(["Case", *filled], *kept)

    def field(self, key: str, size: str | None = None) -> Figure:
        return lambda case, isa: (self.results.row(case, isa, size) or {}).get(key)

    def over(self, *peers: str) -> list[Column]:
        def figure(peer: str) -> Figure:
            return lambda case, isa: self.results.speed_ups(case, isa).get(peer)

        return [(f"Over {PEER_NAMES[peer]}", figure(peer), times) for peer in peers]

    def over_closest(self, case: str, isa: str) -> float | None:
        return (self.results.closest_peer(case, isa) or (None,))[0]

    def two_thread_share(self, case: str, isa: str) -> float | None:
        return self.results.share(case, isa, 2)

    def sections(self) -> dict[str, str]:
        results, document = self.results, self.results.document
        vector = [isa for isa in results.isas if isa != "portable"]
        ns: Column = ("ns", self.field("ns"), "{:.3f}".format)
        share: Column = ("Share of limit", results.share, "{:.0%}".format)
        closest: Column = ("Over the fastest peer", self.over_closest, times)
        from_memory: list[Column] = [
            ("ns", self.field("ns", "memory"), "{:.3f}".format),
            ("GB/s", self.field("gb_per_s", "memory"), "{:.0f}".format),
            share,
        ]
        two_threads: list[Column] = [
            ("Gain from a second thread", results.thread_gain, times),
            ("Share of the two-thread limit", self.two_thread_share, "{:.0%}".format),
        ]
        gflops: Column = ("GFLOP/s", self.field("gflops"), "{:.0f}".format)
        c_peers = self.over(*C_PEERS)
        python = self.over(*(peer for peer in PEER_NAMES if peer not in C_PEERS))
        large = [case for case in self.main + self.other if results.row(case, vector[0], "memory")]
        return {
            "machine": f"- CPU: {document['cpu']}\n- Software: {document['software']}",
            "back ends": f"Cells read **{' / '.join(ISA_NAMES[isa] for isa in results.isas)}**.",
            "headline": self.table(HEADLINE, [closest, share], vector),
            "cache": self.table(self.main, [ns, *c_peers]),
            "memory": self.table(large, from_memory + two_threads),
            "matrix": self.table(self.matrix, [ns, gflops, share, *c_peers, two_threads[0]]),
            "python": self.table(self.main + self.other, python, vector),
            "python matrix": self.table(self.matrix, python, vector),
            "other": self.table(self.other, [ns, *c_peers]),
            "neon": markdown(*document["neon"]),
            "base": self.table(self.main, [ns, *c_peers], ["avx512-base"]),
            "base matrix": self.table(self.matrix, [ns, gflops, share, *c_peers], ["avx512-base"]),
        }

    def charted(self) -> list[str]:
        """The main cases of the quantisers, and the products that have a peer in Python too."""
        elementwise = [case for case in self.main if not case.startswith("amct")]
        in_python = {key[0] for key in self.results.python}
        return elementwise + [c for c in self.matrix if c in in_python or not in_python]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", nargs="?", type=Path, default=DOCS / "performance.json")
    parser.add_argument("--chart", type=Path, help="only draw the chart, into this file")
    options = parser.parse_args()
    try:
        tables = Tables(Results(options.json))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        parser.error(f"can't read measurements from {options.json}: {error!r}")

    picture = chart.draw(tables.results, tables.charted() or tables.results.cases)
    if options.chart:
        options.chart.write_text(picture, "utf-8")
        return
    if "cpu" not in tables.results.document:
        parser.error("the page needs the JSON of bench/measure.py; for lq-bench's, give --chart")
    sections = tables.sections()
    for page in DOCS / "performance.md", DOCS.parent / "README.md":
        text = re.sub(
            r"(<!-- ([a-z ]+) -->\n).*?(<!-- end -->)",
            lambda match: f"{match[1]}{sections[match[2]]}\n{match[3]}",
            page.read_text("utf-8"),
            flags=re.DOTALL,
        )
        page.write_text(text, "utf-8")
    (DOCS / "performance.svg").write_text(picture, "utf-8")


if __name__ == "__main__":
    main()
