"""quantize and dequantize on lone files."""

from pathlib import Path

import numpy as np
import pytest
from support import (
    SCHEMES,
    UP,
    Tensor,
    gaussian,
    metadata,
    read,
    read_header,
    refuse,
    report,
    scaled,
    succeed,
    tensor,
    write,
    write_folder,
)

# For each scheme: its tensors' suffixes, and the operator call that gives their bytes.
LAYOUTS = {
    "fp8": ("", "_scale_inv", "block_quant dst_type=e4m3 row_block_size=128"),
    "hif8": ("", "_scale_inv", "block_quant dst_type=hif8 row_block_size=128 dst_type_max=15"),
    "mxfp8": ("", "_scale", "mx_quant dst_type=e4m3 dst_type_max=448"),
    "mxfp4": ("_packed", "_scale", "mx_quant dst_type=e2m1 search=true"),
    "int8": ("", "_scale", "block_quant dst_type=int8 col_block_size=0"),
}


def run_operator(call, x):
    operator, *attributes = call.split()
    write("x", {"x": x})
    succeed("run", "--force", operator, "x", "y", *attributes)
    return read("y")


def quantised_names(path):
    return {name for name, t in read(path).items() if t.dtype == "F8_E4M3"}


# 64 threads get the smallest buffers, so the wider shapes split across columns too.
@pytest.mark.parametrize("threads", [1, 64])
@pytest.mark.parametrize("shape", [(1, 2), (576, 330), (130, 1100), (2, 150_002)])
@pytest.mark.parametrize("scheme", LAYOUTS)
def test_tiles_give_the_bytes_of_one_operator_call(scheme, shape, threads):
    codes_suffix, scale_suffix, call = LAYOUTS[scheme]
    x = gaussian(*shape)
    write("in", {UP: x})
    succeed("quantize", "in", "out", "--scheme", scheme, "--threads", threads)
    got, want = read("out"), run_operator(call, x)
    assert got.keys() == {UP + codes_suffix, UP + scale_suffix}
    assert got[UP + codes_suffix].data == want["y"].data
    assert got[UP + scale_suffix][1:] == want["scale"][1:]


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
def test_fp8_follows_the_formula(dtype):
    x = gaussian(200, 130, dtype=dtype)
    write("in", {UP: x})
    succeed("quantize", "in", "out")
    out = read("out")
    padded = np.pad(np.abs(x.values), ((0, 56), (0, 126)))
    scale = padded.reshape(2, 128, 2, 128).max(axis=(1, 3)) / np.float32(448)
    assert out[UP + "_scale_inv"] == tensor("F32", scale)
    decoded = scaled(out[UP].values, scale, (128, 128))
    assert (np.abs(decoded - x.values) <= np.abs(x.values) / 16 + scale.max() / 1024).all()


def test_block_size_and_power_of_two_scales():
    x = gaussian(70, 200)
    write("in", {UP: x})
    succeed("quantize", "in", "out", "--block-size", "3x64", "--pow2-scales")
    call = "block_quant dst_type=e4m3 row_block_size=3 col_block_size=64 pow2_scale=true"
    assert read("out")[UP + "_scale_inv"] == run_operator(call, x)["scale"]
    assert metadata("out")["lanequant.block_size"] == "3x64"


@pytest.mark.parametrize(
    ("scheme", "block", "most_error"),
    [
        ("fp8", "128x128", 0.03),
        ("hif8", "128x128", 0.03),
        ("mxfp8", "1x32", 0.035),
        ("mxfp4", "1x32", 0.13),
        ("nvfp4", "1x16", 0.09),
        ("int4", "1x32", 0.095),
        ("int8", "1x0", 0.012),
    ],
)
def test_round_trip(scheme, block, most_error):
    x = gaussian(130, 72)
    write("in", {UP: x}, {"author": "kept"})
    succeed("quantize", "in", "small", "--scheme", scheme)
    recorded = {
        "lanequant.format_version": "1",
        "lanequant.scheme": scheme,
        "lanequant.block_size": block,
    }
    assert recorded.items() <= metadata("small").items()
    assert report("inspect", "small")[0]["scheme"] == scheme
    succeed("dequantize", "small", "back")
    assert metadata("back") == {"format": "pt", "author": "kept"}
    ((name, back),) = read("back").items()
    assert (name, back.dtype) == (UP, "BF16")
    assert 0 < np.linalg.norm(back.values - x.values) / np.linalg.norm(x.values) < most_error


@pytest.mark.parametrize("second", SCHEMES)
@pytest.mark.parametrize("first", ["--block-size=50x70", "--scheme=mxfp4", "--scheme=int8"])
def test_quantised_input_is_converted_from_its_values(first, second):
    write("in", {UP: gaussian(260, 1096)})
    succeed("quantize", "in", "first", first)
    succeed("quantize", "first", "direct", "--scheme", second, "--threads", 64)
    succeed("dequantize", "first", "values", "--dtype", "f32")
    succeed("quantize", "values", "indirect", "--scheme", second)
    if second == "int4":  # its scales have the model's type, which is f32 only after decoding
        assert report("compare", "direct", "indirect")[0]["relative_error"] < 0.03
    else:
        assert read("direct") == read("indirect")
    assert metadata("direct") == metadata("indirect")


def test_quantised_input_that_is_skipped_gets_decoded():
    write("in", {UP: gaussian(8, 64), "down_proj.weight": gaussian(64, 8)})
    succeed("quantize", "in", "first", "--scheme", "hif8")
    succeed("quantize", "first", "second", "--skip", "up_proj")
    succeed("dequantize", "first", "values")
    assert read("second")[UP] == read("values")[UP]


def test_other_tensors_are_copied_aligned_and_reported():
    others = {
        "odd": tensor("U8", [1, 2, 3]),
        "scalar": tensor("F64", 2.5),
        "mask": tensor("F32", [[0, -np.inf]]),
        "nibbles": Tensor("BOOL", (1,), b"\1"),
        "empty.q_proj.weight": tensor("BF16", np.zeros((0, 128))),
        "up_proj.bias": gaussian(8),
        "model.embed_tokens.weight": gaussian(300, 1001),
        "lm_head.weight": gaussian(8, 8),
        "layers.0.mlp.gate.weight": gaussian(8, 8),
        "layers.0.router.dense.weight": gaussian(8, 8),
        "mystery.weight": gaussian(8, 8),
    }
    write("in", others | {UP: gaussian(3, 5)})
    summary = succeed("quantize", "in", "out")
    assert others.items() <= read("out").items()
    assert all(name in summary for name in others)
    assert "Quantised 1 of 12 tensors to fp8" in summary and "Error: " in summary
    header, data = read_header("out")
    assert (Path("out").stat().st_size - len(data)) % 8 == 0
    assert header["scalar"]["data_offsets"][0] % 8 == header["mask"]["data_offsets"][0] % 4 == 0


def test_zero_weights_come_back_as_zeros():
    zeros = {UP: tensor("BF16", np.zeros((4, 64)))}
    write("in", zeros)
    for scheme in SCHEMES:
        assert "Error: 0% RMS" in succeed("quantize", "in", "out", "--force", "--scheme", scheme)
        succeed("dequantize", "out", "back", "--force")
        assert read("back") == zeros


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ("", "0.q_proj 0.up_proj 1.q_proj"),
        ("--skip q_proj", "0.up_proj"),
        ("--skip 0.* --skip gate", "1.q_proj"),
        ("--only 0.", "0.q_proj 0.up_proj 0.mystery"),
        ("--only [01].q_* --skip 1.", "0.q_proj"),
        ("--only lm_head --only myst", "lm_head 0.mystery"),
    ],
)
def test_patterns(options, chosen):
    layers = ["0.q_proj", "0.up_proj", "0.gate", "0.mystery", "1.q_proj", "lm_head"]
    write("in", {f"{layer}.weight": gaussian(4, 8) for layer in layers})
    plan = succeed("quantize", "in", "out", "--dry-run", *options.split())
    assert list(Path().iterdir()) == [Path("in")]
    succeed("quantize", "in", "out", *options.split())
    planned = {line.split()[1] for line in plan.splitlines() if line.startswith("quantise")}
    assert planned == quantised_names("out") == {f"{layer}.weight" for layer in chosen.split()}


KNOWN_LAYERS = ["to_q", "to_k", "to_v", "to_out.0", "in_proj_qkvz", "in_proj_b", "wq_b", "wkv_a"]
KNOWN_LAYERS += ["ff.net.2", "linear_fc1"]


@pytest.mark.parametrize("layer", KNOWN_LAYERS)
def test_layers_that_are_known_by_name(layer):
    write("in", {f"blocks.0.{layer}.weight": gaussian(4, 8)})
    succeed("quantize", "in", "out")
    assert quantised_names("out") == {f"blocks.0.{layer}.weight"}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_stacked_experts_in_a_lone_file(scheme):
    names = ["0.moe.input_linear.weight", "0.experts.gate_up_proj"]
    write("in", dict.fromkeys(names, gaussian(3, 130, 200)))
    succeed("quantize", "in", "out", "--scheme", scheme)
    _, rows = report("compare", "in", "out")
    errors = [rows[name]["relative_error"] for name in names]
    assert 0 < errors[0] < (0.12 if "4" in scheme else 0.03)
    assert errors[1] == (0 if "4" in scheme else errors[0])  # 4-bit codes need the name `weight`


def test_a_mostly_float_result_is_refused_unless_it_was_asked_for():
    write("in", {UP: gaussian(64, 64), "mystery.weight": gaussian(192, 64)})
    message = refuse("quantize", "in", "out")
    assert "only 25%" in message and "mystery.weight" in message
    succeed("quantize", "in", "out", "--skip", "mystery")


def test_having_nothing_to_do_is_an_error():
    write("in", {UP: gaussian(4, 7)})
    assert "--skip 'uproj' matches no tensor" in refuse("quantize", "in", "out", "--skip", "uproj")
    assert "nothing to quantise" in refuse("quantize", "in", "out", "--skip", "up_proj")
    assert "even width" in refuse("quantize", "in", "out", "--scheme", "mxfp4")
    assert "no quantised weights" in refuse("dequantize", "in", "out")


def test_a_scale_never_takes_another_tensor_s_name():
    write("in", {"table": gaussian(4, 8), "table_scale": gaussian(4)})
    assert "named table_scale" in refuse("quantize", "in", "out", "--only=table", "--scheme=int8")


@pytest.mark.parametrize("size", ["64", "4x32"])
def test_int8_takes_blocks_unless_loaders_must_read_it(size):
    write("in", {UP: gaussian(10, 200)})
    succeed("quantize", "in", "out", "--scheme=int8", "--block-size", size)
    assert read("out")[UP + "_scale"].shape == ((10, 4) if size == "64" else (3, 7))
    assert 0 < report("compare", "in", "out")[0]["relative_error"] < 0.01
    write_folder("folder", {UP: gaussian(64, 64)})
    message = refuse("quantize", "folder", "no", "--scheme=int8", "--block-size", size)
    assert "loaders don't take int8 with this block size" in message
