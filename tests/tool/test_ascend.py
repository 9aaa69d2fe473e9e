"""`run` with Ascend's own names: each form's defaults, and what it refuses."""

import numpy as np
import pytest
from support import Tensor, gaussian, read, refuse, succeed, tensor, write

X = gaussian(6, 256)
CODES = tensor("I8", np.arange(-12, 12).reshape(3, 8))
WORDS = Tensor("U64", (1,), np.array([1 << 32 | 0x3F000000], "<u8").tobytes())
INPUTS = {
    "GroupedDynamicBlockQuant": {"x": X, "group_list": tensor("I32", [2, 6])},
    "GroupedQuantMax": {
        "x": X,
        "scale": tensor("F32", [9, 70]),
        "group_list": tensor("I64", [2, 6]),
    },
    "AscendAntiQuantV2": {"x": CODES, "scale": tensor("F32", [1, 2, 3])},
    "FlatQuant": {
        "x": gaussian(3, 8, 16),
        "kronecker_p1": gaussian(8, 8),
        "kronecker_p2": gaussian(16, 16),
    },
    "AscendQuant": {"x": gaussian(6, 8, dtype="F32")},
    "AscendWeightQuant": {"x": CODES, "offset_w": tensor("I8", [3])},
    "AscendDequant": {"x": tensor("F32", [[5, 7]]), "deq_scale": WORDS},
    "AscendAntiQuant": {"x": gaussian(6, 8, dtype="F16")},
}

# Each Ascend call, and ours with all of its attributes spelt out.
BLOCKS = "row_block_size=1 col_block_size=128 group_list_type=0 min_scale=0 dst_type_max=0"
EVERY = "min_scale=9 row_block_size=2 col_block_size=64 dst_type_max=15 round_mode=hybrid"
SAME = {
    "GroupedDynamicBlockQuant": f"block_quant dst_type=e5m2 round_mode=rint {BLOCKS}",
    f"GroupedDynamicBlockQuant dst_type=34 {EVERY}": f"block_quant dst_type=hif8 {EVERY}",
    "GroupedQuantMax": "grouped_quant_max dst_type=e5m2 round_mode=rint",
    "GroupedQuantMax dst_type=34 round_mode=round": "grouped_quant_max dst_type=hif8",
    "AscendAntiQuantV2": "anti_quant dst_type=f16 sqrt_mode=false",
    "AscendAntiQuantV2 dst_type=27 sqrt_mode=true": "anti_quant dst_type=bf16 sqrt_mode=true",
    "FlatQuant": "flat_quant dst_type=int4 clip_ratio=1",
    "FlatQuant clip_ratio=0.5": "flat_quant dst_type=int4 clip_ratio=0.5",
    "FlatQuant dst_dtype=40 dst_type_max=7": "flat_quant dst_type=e2m1 dst_type_max=7",
    "AscendQuant scale=9000 offset=3": "amct_quant scale=9000 offset=3 dst_type=int8 quant_bits=8",
    "AscendQuant scale=900 offset=3 dst_type=INT4": "amct_quant scale=900 offset=3 quant_bits=4",
    "AscendWeightQuant": "amct_weight_quant out_type=f32",
    "AscendWeightQuant T=f16 dst_type=INT4": "amct_weight_quant out_type=f16",
    "AscendDequant ksize=1,3": "amct_dequant ksize=1,3 data_format=NHWC",
    "AscendAntiQuant scale=0.3 offset=1": "amct_anti_quant scale=0.3 offset=1",
}


def run(line, out):
    operator, *attributes = line.split()
    succeed("run", operator, "in", out, *attributes)
    return read(out)


@pytest.mark.parametrize("line", SAME)
def test_each_form_gives_what_our_operator_gives(line):
    write("in", INPUTS[line.split()[0]])
    want = run(SAME[line], "ours")
    if line.startswith("FlatQuant"):
        want = {"out": want["y"], "quant_scale": want["scale"]}
    assert run(line, "out") == want


def test_an_int32_holds_eight_int4():
    write("in", {"x": tensor("I32", [[0x7F218000]]), "scale": tensor("F32", [2])})
    assert run("AscendAntiQuantV2", "out") == {"y": tensor("F16", [[0, 0, 0, -16, 2, 4, -2, 14]])}


WIDE = {name: tensor("F32", t.values) for name, t in INPUTS["FlatQuant"].items()}
REFUSED = [
    ("GroupedDynamicBlockQuant", {"x": tensor("F32", X.values)}, "x is f32, but Ascend's"),
    ("GroupedDynamicBlockQuant", {"group_list": tensor("I64", [6])}, "takes only int32"),
    ("GroupedDynamicBlockQuant", {"group_list": None}, "needs the tensor group_list"),
    ("GroupedDynamicBlockQuant", {"importance": X}, "no tensor importance"),
    ("GroupedDynamicBlockQuant dst_type=2", {}, "takes only e4m3, e5m2 or hif8"),
    ("GroupedDynamicBlockQuant dst_type=34", {}, "round_mode is rint"),
    ("GroupedDynamicBlockQuant pow2_scale=true", {}, "no attribute pow2_scale"),
    ("GroupedQuantMax", {"group_list": tensor("I32", [2, 6])}, "group_list is int32"),
    ("GroupedQuantMax dst_type=34", {}, "round_mode is rint"),
    ("GroupedQuantMax dst_type=2", {}, "dst_type"),
    ("AscendAntiQuantV2 dst_type=0", {}, "dst_type is f32"),
    ("AscendAntiQuantV2", {"x": X}, "x is bf16"),
    ("FlatQuant", WIDE, "x is f32"),
    ("FlatQuant", {"kronecker_p2": None}, "needs the tensor kronecker_p2"),
    ("FlatQuant", {"kronecker_p1": gaussian(8, 8, dtype="F16")}, "kronecker_p1"),
    ("FlatQuant", {"channel_scale": X}, "no tensor channel_scale"),
    ("FlatQuant dst_dtype=2", {}, "dst_dtype is int8"),
    ("FlatQuant dst_type=29", {}, "no attribute dst_type"),
    ("AscendQuant scale=1", {}, "needs the attribute offset"),
    ("AscendQuant scale=1 offset=0 dst_type=36", {}, "dst_type"),
    ("AscendQuant scale=1 offset=0", {"x": tensor("I32", [1])}, "x is int32"),
    ("AscendWeightQuant T=bf16", {}, "T is bf16"),
    ("AscendWeightQuant out_type=f16", {}, "no attribute out_type"),
    ("AscendDequant", {}, "needs the attribute ksize"),
    ("AscendDequant ksize=1,1 data_format=ND", {}, "data_format"),
    ("AscendAntiQuant offset=0", {}, "needs the attribute scale"),
    ("AscendAntiQuant scale=1 offset=0", {"x": X}, "x is bf16"),
]


@pytest.mark.parametrize(("line", "changes", "message"), REFUSED)
def test_what_ascend_refuses(line, changes, message):
    operator, *attributes = line.split()
    write("in", {name: t for name, t in (INPUTS[operator] | changes).items() if t})
    assert message in refuse("run", operator, "in", "out", *attributes)


@pytest.mark.parametrize("dst_type", ["int4", "e2m1"])
def test_flat_dequant_takes_the_outputs_as_they_are(dst_type):
    """With 96 elements, a token has a spare e8m0 scale."""
    x = tensor("F32", np.resize([0, 1, -2, 4], (3, 6, 16)) * np.c_[[1, 2, 8]][..., None])
    write("in", {"x": x, "kronecker_p1": tensor("F32", np.eye(6))})
    found = run(f"flat_quant dst_type={dst_type}", "codes")
    tags = {"lanequant.dtype.x": "int4"} if dst_type == "int4" else None
    write("in", {"x": found["y"], "scale": found["scale"]}, tags)
    got = run("flat_dequant", "out")["y"].values
    slack = 4 / 7 / 2 if dst_type == "int4" else 0
    assert (
        abs(got.reshape(3, -1) - x.values.reshape(3, -1)) <= 1.001 * slack * np.c_[[1, 2, 8]]
    ).all()
    write("in", {"x": found["y"], "scale": tensor("F32", [[1]] * 3)}, tags)
    assert "scale" in refuse("run", "flat_dequant", "in", "wrong")
