#!/usr/bin/env python3
"""Rewrites the manual's tables of speed, and redraws its chart, from docs/performance.json and the
perplexities in docs/command.md. Each table lies between `<!-- NAME -->` and `<!-- end -->`."""

import argparse
import re
import sys

from manual import chart, shown, tables
from manual.results import MEASUREMENTS, ROOT, Results, load

PAGES = ["README.md", "docs/performance.md", "docs/llama-cpp.md"]


def perplexities() -> dict[str, float]:
    """Reads the column named Perplexity in docs/command.md. Each row's first cell is its key."""
    page = (ROOT / "docs/command.md").read_text("utf-8")
    for table in re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE):
        heading, _, *rows = (
            [cell.strip() for cell in line.split("|")[1:]] for line in table.splitlines()
        )
        if "Perplexity" in heading:
            return {
                row[0].replace("`", ""): float(row[heading.index("Perplexity")]) for row in rows
            }
    sys.exit("docs/command.md has no table with a column named Perplexity")


def chart_points(results: Results) -> list[chart.Point]:
    def nanoseconds(weights: str, peer: str | None = None) -> float:
        row = results.row("linear", shown.linear(weights, 1), shown.AVX512, "memory")
        return row["peers"][peer] if peer else row["ns"]

    points = []
    for label, perplexity in perplexities().items():
        is_peer = "Q4_0" in label
        weights = "int4" if is_peer else shown.SCHEME_WEIGHTS.get(label.split()[0])
        if weights and "--pow2-scales" not in label:  # it would lie on top of fp8
            speed = nanoseconds("bf16") / nanoseconds(weights, "ggml" if is_peer else None)
            points.append(
                chart.Point(re.sub(r" --block-size \S+", "", label), speed, perplexity, is_peer)
            )
    return points


def publish() -> None:
    results = Results(load())
    if not results.row("linear", shown.linear("bf16", 1), shown.AVX512, "memory"):
        sys.exit(f"{MEASUREMENTS} has no figures of linear on AVX-512, which the manual needs")
    sections = tables.sections(results)
    picture = chart.draw(chart_points(results), results.document["cpu"])
    for page in (ROOT / name for name in PAGES):
        text = re.sub(
            r"(<!-- ([a-z0-9 ]+) -->\n).*?(<!-- end -->)",
            lambda match: f"{match[1]}{sections[match[2]]}\n{match[3]}",
            page.read_text("utf-8"),
            flags=re.DOTALL,
        )
        page.write_text(text, "utf-8")
    (ROOT / "docs/performance.svg").write_text(picture, "utf-8")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    publish()
