#!/usr/bin/env python3
"""Rewrites the manual's tables of speed, and redraws its chart, from docs/performance.json.
Each table lies between `<!-- NAME -->` and `<!-- end -->`."""

import argparse
import re

from manual import chart, tables
from manual.results import ROOT, Results, load

PAGES = ["README.md", "docs/performance.md", "docs/llama-cpp.md"]


def publish() -> None:
    results = Results(load())
    sections = tables.sections(results)
    picture = chart.draw(results)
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
