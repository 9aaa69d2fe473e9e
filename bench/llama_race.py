#!/usr/bin/env python3
"""Races llama.cpp on your GGUF file, alone and with lanequant's plug-in, and prints the gains. Run
scripts/llama-cpp first. Options after the model that are not listed here go to llama.cpp, such as
-ctk q8_0."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from manual.llama_timing import PLUGIN, REQUEST_TOKENS, REQUESTS, Race
from manual.results import Row
from manual.tables import times

LINE = "{:<40}{:>10}{:>12}{:>8}"


def races(race: Race, depth: int, with_server: bool) -> Iterator[tuple[str, Row]]:
    yield "empty context", {"case": "depth 0"} | race.at_depth(0)
    if depth:
        yield f"after {depth:,} tokens", {"case": f"depth {depth}"} | race.at_depth(depth)
    if with_server:
        yield f"{REQUESTS} requests at once", {"case": "server"} | race.serve()


def show(results: Iterator[tuple[str, Row]]) -> None:
    for number, (words, row) in enumerate(results):
        if number == 0:
            print(f"lanequant: {row['taken']}\n")
            print(LINE.format("Tokens per second", "alone", "lanequant", "gain"))
        for job in "prompt", "generation":
            if job in row["stock"]:
                stock, ours = row["stock"][job], row["lanequant"][job]
                gain = times(ours / stock) if stock else ""
                print(LINE.format(f"{job.capitalize()}, {words}", stock, ours, gain), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("model", type=Path, help="a GGUF file")
    add("--depth", type=int, default=4096, help="tokens in the long context; 0 skips it (4096)")
    add("--threads", type=int, help="by default, llama.cpp's choice")
    add("--repeats", type=int, default=3, help="keep the best of so many runs (3)")
    served = f"also time llama-server on {REQUESTS} requests of {REQUEST_TOKENS:,} tokens"
    add("--server", action="store_true", help=served)
    add("--json", action="store_true", help="print JSON, with memory and start-up too")
    options, others = parser.parse_known_args()
    if not options.model.is_file():
        parser.error(f"{options.model} is not a file")
    if "," in str(options.model):
        parser.error("llama-bench splits a path at its commas: link to the file by another name")
    if options.depth < 0 or options.repeats < 1:
        parser.error("--depth must be 0 or more, and --repeats 1 or more")
    if not PLUGIN.exists():
        parser.error("nothing is built yet: run scripts/llama-cpp first")

    others += ["-t", str(options.threads)] if options.threads else []
    results = races(Race(options.model, others, options.repeats), options.depth, options.server)
    try:
        if options.json:
            print(json.dumps([row for _, row in results], indent=1))
        else:
            show(results)
    except RuntimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
