"""The stated limits, and memory that doesn't grow with a tensor."""

import json
import os
import resource
from pathlib import Path

import pytest
from support import INDEX, SANITIZED, UP, llama, refuse, succeed, write_folder, write_header

EMPTY = {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}


def cap_memory():
    if not SANITIZED:  # sanitizers reserve terabytes of addresses
        resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))


def empty_tensors(count):
    return {f"t{i}": EMPTY for i in range(count)}


HEADERS = {
    "size": (lambda: b"{" + b" " * (32 << 20) + b"}", "limit of 32 MiB"),
    "nesting": (lambda: b'{"a":' + b"[" * 1_000_000, "limit of 32 levels"),
    "values": (lambda: b'{"a":[' + (b"[" + b"{}," * 99 + b"0],") * 9999, "limit of 500000 values"),
    "tensors": (lambda: empty_tensors(50_001), "limit of 50000 in a file"),
    "entries": (lambda: b"{" + b'"a":0,' * 400_000, "limit of 50000"),
    "rank": (lambda: {"a": EMPTY | {"shape": [0] * 9}}, "rank 9, over the limit of 8"),
}


@pytest.mark.parametrize("case", HEADERS)
def test_headers_past_a_limit(case):
    header, message = HEADERS[case]
    write_header("in", header())
    assert message in refuse("inspect", "in", preexec_fn=cap_memory)


def test_a_header_at_the_limit():
    write_header("in", empty_tensors(50_000))
    assert "50000 tensors" in succeed("inspect", "in", "--threads", 2, preexec_fn=cap_memory)


def test_a_folder_past_a_limit():
    folder = write_folder("in", *llama())
    weight_map = dict.fromkeys(map(str, range(200_001)), "model.safetensors")
    (folder / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    assert "limit of 200000" in refuse("inspect", "in", preexec_fn=cap_memory)
    (folder / "config.json").write_text("[" * 33)
    assert "config.json: JSON nesting" in refuse("inspect", "in", preexec_fn=cap_memory)
    os.truncate(folder / "config.json", 33 << 20)
    assert "limit of 32 MiB" in refuse("inspect", "in", preexec_fn=cap_memory)


@pytest.mark.parametrize(("scheme", "shape"), [("fp8", (128, 600_000)), ("int8", (1, 76_800_000))])
def test_one_strip_of_blocks_larger_than_memory(scheme, shape):
    size = 4 * shape[0] * shape[1]
    write_header("in", {UP: {"dtype": "F32", "shape": shape, "data_offsets": [0, size]}})
    os.truncate("in", Path("in").stat().st_size + size)  # zeros that take no disk
    succeed("quantize", "in", "out", "--scheme", scheme, "--threads", 2, preexec_fn=cap_memory)
    assert " 0% " in succeed("compare", "in", "out", "--threads", 2, preexec_fn=cap_memory)
    Path("out").unlink()
