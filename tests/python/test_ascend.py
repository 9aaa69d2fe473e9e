"""What lanequant.ascend adds to the forms that tests/tool/test_ascend.py covers."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BF16, assert_same_bytes, normal, to_torch

import lanequant as lq
from lanequant import _memory, ascend

X, WIDE = normal(6, 256, dtype=BF16), normal(6, 8)
FLAT = [normal(*shape, dtype=np.float16) for shape in ((3, 6, 16), (6, 6), (16, 16))]
CODES = np.arange(-12, 12, dtype=np.int8).reshape(3, 8)
WORDS = np.uint64([lq.amct_deq_scale(0.5, 1)])

# Arguments in Ascend's order, and what our operator gives for them.
CALLS = {
    "GroupedDynamicBlockQuant": ([X, np.int32([2, 6])], lq.block_quant(X, [2, 6])),
    "GroupedQuantMax": ([X, [9, 70], [2, 6]], lq.grouped_quant_max(X, [9, 70], [2, 6])),
    "AscendAntiQuantV2": ([CODES, [1, 2, 3]], lq.anti_quant(CODES, [[1], [2], [3]])),
    "FlatQuant": (FLAT, lq.flat_quant(*FLAT)),
    "AscendQuant": ([WIDE, "INT8", 8, 90, 3], lq.amct_quant(WIDE, 90, 3)),
    "AscendWeightQuant": ([CODES, np.int8([3])], lq.amct_weight_quant(CODES, np.int8([3]))),
    "AscendDequant": ([WIDE, WORDS, [1, 3]], lq.amct_dequant(WIDE, WORDS, ksize=(1, 3))),
    "AscendAntiQuant": ([WIDE, 0.3, 1], lq.amct_anti_quant(WIDE, 0.3, 1)),
}


@pytest.mark.parametrize("name", ascend.__all__)
def test_defaults_on_arrays_and_tensors(name):
    arguments, want = CALLS[name]
    assert_same_bytes(getattr(ascend, name)(*arguments), want)
    tensors = [to_torch(a) if isinstance(a, np.ndarray) else a for a in arguments]
    assert_same_bytes(getattr(ascend, name)(*tensors), want)


@pytest.mark.parametrize("name", ascend.__all__)
def test_arguments_are_in_the_order_that_the_command_lists(name):
    parameters = inspect.signature(getattr(ascend, name)).parameters.values()
    inputs, _, attributes = _memory.SIGNATURES[name]
    assert [p.name for p in parameters if p.kind != p.KEYWORD_ONLY] == [*inputs, *attributes]


@pytest.mark.parametrize("dst_type", [36, 292, np.int64(292), "E4M3", torch.float8_e4m3fn])
def test_each_spelling_of_a_type(dst_type):
    got = ascend.GroupedDynamicBlockQuant(X, [2, 6], 0, "rint", dst_type)
    assert_same_bytes(got, lq.block_quant(X, [2, 6], dst_type="e4m3"))


def test_spellings_of_int4():
    assert_same_bytes(ascend.FlatQuant(*FLAT, dst_dtype=torch.quint4x2), lq.flat_quant(*FLAT))
    want = lq.anti_quant(CODES.view(np.uint8), 2, src_type="int4")
    assert_same_bytes(ascend.AscendAntiQuantV2(CODES.view(np.int32), 2), want)
    assert_same_bytes(ascend.AscendAntiQuantV2(CODES.view(np.uint8), 2, src_type=285), want)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("GroupedDynamicBlockQuant", [WIDE, [6]], "x is f32"),
        ("GroupedDynamicBlockQuant", [X, np.int64([6])], "group_list is int64"),
        ("GroupedDynamicBlockQuant", [X, [2**32 + 6]], "group_list"),
        ("GroupedDynamicBlockQuant", [X, [6.5]], "group_list"),
        ("GroupedDynamicBlockQuant", [X, None], "group_list"),
        ("GroupedDynamicBlockQuant", [X, [6], 0, "rint", 290], "round_mode is rint"),
        ("GroupedQuantMax", [X, [1], np.int32([6])], "group_list is int32"),
        ("AscendAntiQuantV2", [CODES, 1, None, 0], "dst_type is f32"),
        ("FlatQuant", [*FLAT[:2], None], "kronecker_p2"),
        ("FlatQuant", [*FLAT, 1, 258], "dst_dtype is int8"),
        ("AscendQuant", [WIDE], "scale"),
        ("AscendWeightQuant", [CODES, np.int8([3]), BF16], "T is bf16"),
        ("AscendDequant", [WIDE, WORDS, [1]], "ksize"),
        ("AscendAntiQuant", [X, 1, 0], "x is bf16"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(ascend, name)(*arguments)


def test_tracing_gives_the_right_shapes():
    x, p1, p2 = map(to_torch, FLAT)

    def round_trip(x):
        return lq.flat_dequant(*ascend.FlatQuant(x, p1, p2, dst_dtype=40))

    traced = torch.compile(round_trip, backend="aot_eager", dynamic=True, fullgraph=True)
    assert_same_bytes(traced(x), round_trip(x))


@pytest.mark.parametrize("dst_type", ["int4", "e2m1"])
def test_flat_dequant_undoes_flat_quant(dst_type):
    y, scale = lq.flat_quant(*FLAT, dst_type=dst_type)
    scales = scale.reshape(3, -1)[:, :3]
    width = 32 if dst_type == "e2m1" else 0
    want = lq.block_dequant(y.reshape(3, -1), scales, src_type=dst_type, col_block_size=width)
    assert_same_bytes(lq.flat_dequant(y, scale).reshape(3, -1), want)
    assert_same_bytes(lq.flat_dequant(to_torch(y), to_torch(scale)).reshape(3, -1), want)


def test_the_manual(capsys):
    page = (Path(__file__).parents[2] / "docs/ascend.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"# Prints: (.*)", example)
