"""run and info. The library's own tests cover what the operators compute."""

import numpy as np
import pytest
from support import Tensor, gaussian, metadata, read, refuse, succeed, tensor, write


def f32(items):
    return tensor("F32", items)


def i8(items):
    return tensor("I8", items)


def e4m3(items):
    return tensor("F8_E4M3", items)


WORD = np.array([1 << 32 | 0x3F000000], "<u8")  # scale 0.5, shift 1
CALLS = {
    "cast dst_type=E5M2 saturate=false": (
        {"x": f32([1, 1e9])},
        {"y": tensor("F8_E5M2", [0x3C, 0x7C])},
    ),
    "block_quant dst_type=36 row_block_size=0 col_block_size=1 pow2_scale=true scale_floor=0.005": (
        {"x": f32([[3, 1], [1.5, 0]])},
        {"y": e4m3([[0x7C, 0x70], [0x74, 0]]), "scale": f32([[2**-7, 2**-7]])},
    ),
    "block_dequant col_block_size=1": (
        {"x": i8([[1, 2]]), "scale": f32([[2, 3]])},
        {"y": f32([[2, 6]])},
    ),
    "weight_decode w_col_block_size=1": (
        {"w": i8([[1, 2]]), "w_scale": f32([[2, 3]]), "w_shift": f32([[1, 0]])},
        {"y": f32([[3, 6]])},
    ),
    "weight_encode dst_type=int8": (
        {"x": f32([[12, -6]]), "w_scale": f32([[2]]), "w_tensor_scale": f32([3])},
        {"y": i8([[2, -1]])},
    ),
    "grouped_quant_max dst_type=e4m3": (
        {"x": f32([[-1], [4]]), "scale": f32([2, 0.25]), "group_list": tensor("I32", [1, 2])},
        {"y": e4m3([[0xC0], [0x38]]), "amax": f32([1, 4])},
    ),
    "anti_quant sqrt_mode=true": (
        {"x": i8([1, 2]), "scale": f32([2]), "offset": f32([1])},
        {"y": tensor("F16", [8, 12])},
    ),
    "quant": ({"x": f32([8, 12]), "scale": f32([4]), "offset": f32([1])}, {"y": i8([1, 2])}),
    "mx_quant": (
        {"x": f32([1, 12])},
        {"y": Tensor("F4", (2,), b"\x71"), "scale": tensor("F8_E8M0", [128])},
    ),
    "nv_quant tensor_scale=2": (
        {"x": f32([1, 12])},
        {"y": Tensor("F4", (2,), b"\x71"), "scale": e4m3([0x38]), "tensor_scale": f32([2])},
    ),
    "amax": ({"x": f32([1, -12])}, {"amax": f32([12])}),
    "flat_quant clip_ratio=0.5": (
        {"x": f32([[[7, 1]]]), "kronecker_p1": f32([[2]])},
        {"y": tensor("U8", [[[0x27]]]), "scale": f32([1])},
    ),
    "amct_quant scale=2 offset=1 quant_bits=3": ({"x": f32([0.25, 9])}, {"y": f32([1, 2])}),
    "amct_weight_quant out_type=f64": (
        {"x": i8([5]), "offset_w": i8([2])},
        {"y": tensor("F64", [3])},
    ),
    "amct_anti_quant scale=0.5 offset=9": ({"x": f32([3])}, {"y": f32([1.5])}),
    "amct_dequant ksize=1,2 data_format=NCHW": (
        {"x": f32([[2.75]]), "deq_scale": Tensor("U64", (1,), WORD.tobytes())},
        {"y": f32([[1]])},
    ),
    "linear dst_type=f16 x_col_block_size=0": (
        {"x": f32([[127, 2]]), "w": i8([[3, 4]]), "w_scale": f32([[2]]), "bias": f32([1])},
        {"y": tensor("F16", [[779]])},
    ),
    "matmul w_col_block_size=1": (
        {"a": f32([[1, 2]]), "w": i8([[3, 4]]), "w_scale": f32([[1, 10]])},
        {"y": f32([[83]])},
    ),
}


@pytest.mark.parametrize("call", CALLS)
def test_each_operator(call):
    operator, *attributes = call.split()
    write("in", CALLS[call][0])
    succeed("run", operator, "in", "out", *attributes)
    assert read("out") == CALLS[call][1]


@pytest.mark.parametrize(("dst_type", "data"), [("hif8", b"\x08\x90"), ("int4", b"\xe1")])
def test_types_that_safetensors_lacks_are_tagged(dst_type, data):
    write("in", {"x": f32([1, -2])})
    succeed("run", "cast", "in", "out", f"dst_type={dst_type}")
    assert read("out") == {"y": Tensor("U8", (len(data),), data)}
    assert metadata("out") == {"lanequant.dtype.y": dst_type}
    write("in", {"x": read("out")["y"]}, {"lanequant.dtype.x": dst_type})
    succeed("run", "cast", "in", "out", "dst_type=f32", "--force")
    assert read("out") == {"y": f32([1, -2])}


def test_every_listed_back_end_gives_the_same_bytes():
    info = dict(line.split(": ") for line in succeed("info").splitlines()[1:])
    listed = info["back ends"].split()
    assert "portable" in listed and info["chosen"] in listed
    write("in", {"x": gaussian(700, 300)})
    succeed("run", "block_quant", "in", "want", "--threads", 1)
    for isa in listed:
        succeed("run", "--isa", isa, "--threads", 3, "block_quant", "in", isa)
        assert read(isa) == read("want")
    lacking = "avx2" if "neon" in listed else "neon"
    assert lacking in refuse("run", "--isa", lacking, "block_quant", "in", "out")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sort in out", "sort is no operator"),
        ("flat_pack in out", "flat_pack is no operator"),
        ("cast in out", "needs the attribute dst_type"),
        ("cast in out f16", "'f16' is not ATTRIBUTE=VALUE"),
        ("cast in out dst_type=f16 dst_type=f16", "dst_type is given twice"),
        ("cast in out dst_type=f16 dst=1", "no attribute dst"),
        ("cast in out dst_type=f16 saturate=1", "saturate is '1'"),
        ("cast in in dst_type=f16", "is the input"),
        ("quant in out", "needs the tensor scale"),
        ("amct_anti_quant in out scale=1", "needs the attribute offset"),
        ("block_quant in out col_block_size=1.5", "col_block_size is '1.5'"),
        ("block_quant in out group_list_type=4294967296", "group_list_type"),
        ("block_quant in out min_scale=", "min_scale is ''"),
        ("block_quant in out min_scale=-1", "min_scale"),
    ],
)
def test_refusals(line, message):
    write("in", {"x": gaussian(2, 2)})
    assert message in refuse("run", *line.split())


def test_an_existing_output_needs_force():
    write("in", {"x": f32([1])})
    write("out", {"precious": f32([2])})
    assert "--force" in refuse("run", "cast", "in", "out", "dst_type=f16")
    assert read("out") == {"precious": f32([2])}
    succeed("run", "--force", "cast", "in", "out", "dst_type=f16")
    assert read("out") == {"y": tensor("F16", [1])}


def test_an_unknown_tensor():
    write("in", {"x": gaussian(2, 2), "z": gaussian(2)})
    assert "no tensor z" in refuse("run", "mx_quant", "in", "out")
