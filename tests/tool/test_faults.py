"""Damaged files, non-finite weights and wrong command lines."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from support import (
    SCHEMES,
    UP,
    gaussian,
    llama,
    refuse,
    succeed,
    tensor,
    write,
    write_folder,
    write_header,
)

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 269060552\n"


def entry(start=0, end=4, dtype="U8", shape=(4,)):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


@pytest.mark.parametrize(
    ("header", "size", "message"),
    [
        ({"a": entry()}, 3, "truncated: it ends inside tensor a"),
        ({"a": entry()}, 5, "1 bytes at the end belong to no tensor"),
        ({"a": entry(), "b": entry(2, 6)}, 6, "b overlaps"),
        ({"a": entry(), "b": entry(5, 9)}, 9, "hole in the data before tensor b"),
        ({"a": entry(shape=[5])}, 4, "a needs 5 bytes"),
        ({"a": entry(shape=[-4])}, 4, "a has an invalid shape"),
        ({"a": entry(shape=[4.0])}, 4, "a has an invalid shape"),
        ({"a": entry(shape=[2**32, 2**32, 4])}, 4, "a has an invalid shape"),
        ({"a": entry(dtype="F4", shape=[7])}, 4, "a has an invalid shape"),
        ({"a": entry(-4, 0)}, 4, "a has invalid data_offsets"),
        ({"a": entry(dtype="Q4")}, 4, "unknown dtype Q4"),
        ({"a": 1}, 0, "a has no dtype"),
        ({"__metadata__": []}, 0, "__metadata__ is not an object"),
        ({"__metadata__": {"k": 1}}, 0, "k is not a string"),
        (
            {"__metadata__": {"lanequant.dtype.a": "f32"}, "a": entry()},
            4,
            "lanequant.dtype.a is f32",
        ),
        (b'{"a": %s, "a": %s}' % (2 * (json.dumps(entry()).encode(),)), 4, "duplicate"),
        (b'{"a": ', 0, "invalid JSON"),
        (b"[]", 0, "not a safetensors file"),
    ],
)
def test_inconsistent_headers(header, size, message):
    write_header("in", header, bytes(size))
    assert message in refuse("quantize", "in", "out")


def test_a_file_cut_anywhere_is_called_truncated():
    write("in", {UP: gaussian(2, 2)})
    whole = Path("in").read_bytes()
    for size in (0, 3, 8, 9, 40, len(whole) - 8, len(whole) - 1):
        Path("in").write_bytes(whole[:size])
        assert "in: the file is truncated" in refuse("inspect", "in")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (b"\x1b[2J", r"\x1b[2J"),
        (b"\x9b2J", r"\x9b2J"),
        (b"\xe0\x80\x9b\xed\xa0\x80\xff\xc3", r"\xe0\x80\x9b\xed\xa0\x80\xff\xc3"),
        ("\x9b\u202e\u2066\u200f\u2028".encode(), r"\x9b\u202e\u2066\u200f\u2028"),
        ("größe 模型 🦙".encode(), "größe 模型 🦙"),
    ],
)
def test_a_terminal_gets_names_as_text(name, shown):
    file = os.fsdecode(name)
    assert f" {shown}: No such file" in refuse("inspect", file)
    (write_folder("in", {"0." + UP: gaussian(32, 32)}) / file).touch()
    assert f"Copied: {shown} (" in succeed("quantize", "in", "out")
    if r"\x" not in shown or "u202e" in shown:  # JSON can hold it
        write("lone", {file: gaussian(2, 2)})
        assert shown in succeed("inspect", "lone") and shown in succeed("compare", "lone", "lone")


def test_a_name_past_the_limit():
    write("in", {"a" * 501: gaussian(2, 2), UP: gaussian(2, 2)})
    assert "limit of 500 bytes" in refuse("quantize", "in", "out")


def test_files_of_other_kinds():
    (write_folder("model", llama()[0]) / "model.safetensors").write_text(LFS_POINTER)
    assert "model.safetensors: this is a Git LFS pointer" in refuse("quantize", "model", "out")
    Path("zip").write_bytes(b"PK\3\4" + bytes(60))
    assert "not a safetensors file" in refuse("inspect", "zip")
    os.mkfifo("pipe")
    assert "not a regular file" in refuse("inspect", "pipe")
    assert "absent: No such file" in refuse("inspect", "absent")


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("shape", [(600, 256), (1, 150_008)])
def test_a_weight_that_is_not_finite(scheme, value, word, shape):
    x = gaussian(*shape).values
    x[-1, -1] = value
    write("in", {"down_proj.weight": gaussian(8, 8), UP: tensor("BF16", x)})
    message = refuse("quantize", "in", "out", "--scheme", scheme, "--threads", 64)
    assert f"{UP} holds {word}" in message


@pytest.mark.parametrize(
    ("code", "scale", "dtype", "message"),
    [
        (0x7F, 1, "bf16", "NaN"),
        (0x38, np.inf, "f32", "infinity"),
        (0x7E, 1000, "f16", "too large for f16"),
    ],
)
def test_decoded_values_that_are_not_finite(code, scale, dtype, message):
    write("in", {UP: tensor("F8_E4M3", [[code]]), UP + "_scale": tensor("F32", scale)})
    error = refuse("dequantize", "in", "out", "--dtype", dtype)
    assert UP in error and message in error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "no command"),
        ("quantise in out", "'quantise' is no command"),
        ("quantize in", "usage: lanequant quantize"),
        ("quantize in out --scheme fp3", "--scheme is 'fp3'"),
        ("quantize in out --block-size 0", "--block-size is '0'"),
        ("quantize in out --block-size 12y", "--block-size is '12y'"),
        ("quantize in out --block-size 512", "at most 65536"),
        ("quantize in out --scheme int8 --pow2-scales", "not int8"),
        ("quantize in out --threads 0", "--threads is '0'"),
        ("quantize in out --json", "quantize has no option --json"),
        ("quantize in out --colour", "--colour"),
        ("dequantize in out --dtype int8", "--dtype is 'int8'"),
        ("info --isa mmx", "--isa is 'mmx'"),
    ],
)
def test_wrong_command_lines(line, message):
    assert message in refuse(*line.split())


def test_help_and_version():
    overview = succeed("--help")
    for command in ("quantize", "dequantize", "inspect", "compare", "run", "info"):
        assert command in overview
        assert succeed(command, "--help").startswith(f"Usage: lanequant {command}")
    assert succeed("--version") == succeed("info").splitlines(keepends=True)[0]
