"""The stated limits, and memory that doesn't grow with a tensor."""

import json
import os
import resource
from pathlib import Path

import pytest
from support import INDEX, SANITIZED, UP, llama, start, succeed, write_folder, write_header

EMPTY = {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}


def cap_memory():
    if not SANITIZED:  # sanitizers reserve terabytes of addresses
        resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))


def many_tensors(count):
    entry = json.dumps(EMPTY, separators=(",", ":"))
    return ("{" + ",".join(f'"{i}":{entry}' for i in range(count)) + "}").encode()


HEADERS = {
    "nesting": (lambda: b'{"a":' + b"[" * 1_000_000, "limit of 32 levels"),
    "values": (lambda: b'{"a":[' + (b"[" + b"0," * 99 + b"0],") * 40_000, "of 4000000 values"),
    "tensors": (lambda: b"{" + b'"a":0,' * 2_000_001, "limit of 2000000"),
    "rank": (lambda: {"a": EMPTY | {"shape": [0] * 9}}, "rank 9, over the limit of 8"),
}


def refuse_quickly(*arguments):
    """Unlike support.refuse, this doesn't read the files, which may be large."""
    result = start(*arguments, preexec_fn=cap_memory, timeout=60)
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize("case", HEADERS)
def test_headers_past_a_limit(case):
    header, message = HEADERS[case]
    write_header("in", header())
    assert message in refuse_quickly("inspect", "in")


def test_a_header_that_is_too_long():
    size = (256 << 20) + 1
    Path("in").write_bytes(size.to_bytes(8, "little") + b"{")
    os.truncate("in", 8 + size)
    assert "limit of 256 MiB" in refuse_quickly("inspect", "in")


def test_many_tensors_take_little_memory():
    write_header("in", many_tensors(210_000))
    assert "210000 tensors" in succeed("inspect", "in", "--threads", 2, preexec_fn=cap_memory)


def test_a_folder_past_a_limit():
    folder = write_folder("in", *llama())
    (folder / INDEX).write_text('{"weight_map": {' + '"a":"b",' * 2_000_000)
    assert "limit of 2000000" in refuse_quickly("inspect", "in")
    (folder / INDEX).unlink()
    for shard in folder.glob("*.safetensors"):
        write_header(shard, b"{" + b'"a":0,' * 1_000_001)
    assert "in: its tensors are over the limit of 2000000" in refuse_quickly("inspect", "in")
    (folder / "config.json").write_text("[" * 33)
    assert "config.json: JSON nesting" in refuse_quickly("inspect", "in")
    os.truncate(folder / "config.json", (256 << 20) + 1)
    assert "limit of 256 MiB" in refuse_quickly("inspect", "in")


@pytest.mark.parametrize(("scheme", "shape"), [("fp8", (128, 600_000)), ("int8", (1, 76_800_000))])
def test_one_strip_of_blocks_larger_than_memory(scheme, shape):
    size = 4 * shape[0] * shape[1]
    write_header("in", {UP: {"dtype": "F32", "shape": shape, "data_offsets": [0, size]}})
    os.truncate("in", Path("in").stat().st_size + size)  # zeros that take no disk
    succeed("quantize", "in", "out", "--scheme", scheme, "--threads", 2, preexec_fn=cap_memory)
    assert " 0% " in succeed("compare", "in", "out", "--threads", 2, preexec_fn=cap_memory)
    Path("out").unlink()
