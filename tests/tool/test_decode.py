"""FP8 and int8 from other quantisers, and their block sizes. tests/checkpoints has the rest."""

import numpy as np
import pytest
from support import (
    INDEX,
    UP,
    Tensor,
    read,
    read_json,
    refuse,
    report,
    scaled,
    succeed,
    tensor,
    write,
    write_folder,
)

SCALE_INV, SCALE = UP + "_scale_inv", UP + "_scale"
DEEPSEEK = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}


def codes(*shape):
    rng = np.random.default_rng(shape)
    return tensor("F8_E4M3", rng.integers(0, 127, shape) + 128 * rng.integers(0, 2, shape))


def scales(*shape, dtype="F32"):
    return tensor(dtype, np.random.default_rng(1).uniform(0.001, 0.1, shape))


def compressed_tensors(*layouts):
    groups = {f"group_{i}": {"weights": layout} for i, layout in enumerate(layouts)}
    return {"quant_method": "compressed-tensors", "config_groups": groups}


@pytest.mark.parametrize("dtype", ["bf16", "f16", "f32"])
@pytest.mark.parametrize("scale_dtype", ["F32", "BF16"])
def test_partial_blocks_take_their_size_from_the_config(scale_dtype, dtype):
    x, scale = codes(576, 1300), scales(5, 11, dtype=scale_dtype)
    write_folder("in", {UP: x, SCALE_INV: scale}, quantization_config=DEEPSEEK, torch_dtype="x")
    succeed("dequantize", "in", "out", "--dtype", dtype)
    assert read("out") == {UP: tensor(dtype.upper(), scaled(x.values, scale.values, (128, 128)))}
    torch_dtype = {"bf16": "bfloat16", "f16": "float16", "f32": "float32"}[dtype]
    assert read_json("out/config.json") == {"torch_dtype": torch_dtype}


def test_the_scale_sits_in_another_shard():
    shards = {UP: tensor("F8_E4M3", [[0x38]])}, {SCALE_INV: tensor("F32", [[2]])}
    write_folder("in", *shards, quantization_config=DEEPSEEK)
    succeed("dequantize", "in", "out")
    assert read("out") == {UP: tensor("BF16", [[2.0]])}
    assert read_json(f"out/{INDEX}")["weight_map"] == {UP: "model-00001-of-00002.safetensors"}
    message = refuse("dequantize", "in/model-00001-of-00002.safetensors", "lone")
    assert f"{UP} is F8_E4M3, but its scale is missing" in message
    assert SCALE_INV in refuse("dequantize", "in/model-00002-of-00002.safetensors", "lone")


@pytest.mark.parametrize("dtype", ["F8_E8M0", "U8"])
def test_one_byte_scales(dtype):
    x = codes(130, 128)
    write_folder(
        "in", {UP: x, SCALE_INV: tensor(dtype, [[120], [129]])}, quantization_config=DEEPSEEK
    )
    succeed("dequantize", "in", "out", "--dtype", "f32")
    assert read("out")[UP] == tensor("F32", scaled(x.values, np.array([[2**-7], [4]]), (128, 128)))


def test_stacked_experts():
    x, scale = codes(3, 130, 200), scales(3, 2, 2)
    tensors = {"experts.down_proj": x, "experts.down_proj_scale_inv": scale}
    write_folder("in", tensors, text_config={"quantization_config": DEEPSEEK})
    succeed("dequantize", "in", "out", "--dtype", "f32")
    want = tensor("F32", scaled(x.values, scale.values, (128, 128)))
    assert read("out") == {"experts.down_proj": want}
    assert read_json("out/config.json") == {"text_config": {}}


@pytest.mark.parametrize(
    ("layout", "scale_shape", "block"),
    [
        ({"strategy": "tensor"}, (), (40, 100)),
        ({"strategy": "tensor"}, (1,), (40, 100)),
        ({"strategy": "channel"}, (40,), (1, 100)),
        ({"strategy": "channel"}, (40, 1), (1, 100)),
        ({"strategy": "group", "group_size": 64}, (40, 2), (1, 64)),
        ({"strategy": "block", "block_structure": [16, 32]}, (3, 4), (16, 32)),
    ],
)
def test_compressed_tensors(layout, scale_shape, block):
    x, scale = codes(40, 100), scales(*scale_shape, dtype="BF16")
    unneeded = {"mlp.up_proj.input_scale": scales(1), UP + "_zero_point": tensor("F8_E4M3", [0])}
    config = compressed_tensors({"strategy": "group", "group_size": 7}, layout)
    write_folder("in", {UP: x, SCALE: scale} | unneeded, quantization_config=config)
    assert "activation scales" in succeed("dequantize", "in", "out", "--dtype", "f32")
    grid = scale.values.reshape(-(-40 // block[0]), -1)
    assert read("out") == {UP: tensor("F32", scaled(x.values, grid, block))}


def test_mxfp4_has_its_first_element_in_the_low_nibble():
    write("in", {UP + "_packed": tensor("U8", [[0x71, 0x0B]]), SCALE: tensor("U8", [[128]])})
    succeed("dequantize", "in", "out")
    assert read("out") == {UP: tensor("BF16", [[1, 12, -3, 0]])}


def test_a_block_size_is_never_guessed():
    x, scale = codes(256, 256), scales(2, 2)
    write("in", {UP: x, SCALE_INV: scale})
    message = refuse("dequantize", "in", "out")
    assert UP in message and "ambiguous" in message
    assert "doesn't fit" in refuse("dequantize", "in", "out", "--input-block-size", 64)
    succeed("dequantize", "in", "out", "--input-block-size", "130x200")
    assert read("out")[UP] == tensor("BF16", scaled(x.values, scale.values, (130, 200)))
    succeed("quantize", "out", "ours", "--scheme", "mxfp8")
    assert report("compare", "in", "ours", "--input-block-size", "130x200")[0]["compared"] == 1


def test_a_lone_file_takes_its_block_size_from_the_config_beside_it():
    write_folder("in", {UP: codes(256, 256), SCALE_INV: scales(2, 2)}, quantization_config=DEEPSEEK)
    assert report("inspect", "in/model.safetensors")[1][UP]["block_size"] == [128, 128]


def test_declarations_that_disagree_are_ambiguous():
    tensors = {UP: codes(256, 256), SCALE_INV: scales(2, 2)}
    write_folder("in", tensors, quantization_config=DEEPSEEK)
    write("in/model.safetensors", tensors, {"lanequant.block_size": "200x200"})
    assert "ambiguous" in refuse("dequantize", "in", "out")


@pytest.mark.parametrize("shape", [(4, 1), (1, 1), (576, 1), (5, 1, 1), (0, 1)])
def test_a_scale_of_the_wrong_shape(shape):
    write_folder(
        "in", {UP: codes(576, 128), SCALE_INV: scales(*shape)}, quantization_config=DEEPSEEK
    )
    assert f"{SCALE_INV} is {list(shape)}" in refuse("dequantize", "in", "out")


ROWS = {UP: codes(4, 32), SCALE: scales(4, 1)}
UNKNOWN = {
    "gptq without a config": ({"up_proj.qweight": tensor("I32", [[1]])}, None),
    "another method": (ROWS, {"quant_method": "quanto"}),
    "rotated": (ROWS, {"quant_method": "compressed-tensors", "transform_config": {"a": 1}}),
    "bitsandbytes": ({UP: tensor("U8", [[1]])}, None),
    "gpt-oss without a config": ({"experts.down_proj_blocks": tensor("U8", [[[[1]]]])}, None),
    "nvfp4 without a config": (
        {UP + "_packed": tensor("U8", np.zeros((4, 8))), SCALE: codes(4, 1)},
        None,
    ),
    "fnuz": (ROWS | {UP: Tensor("F8_E4M3FNUZ", (4, 1), bytes(4))}, None),
    "zero point": (ROWS | {UP + "_zero_point": tensor("I8", [3])}, None),
    "second scale": (ROWS | {UP + "_scale_2": scales(1)}, None),
}


@pytest.mark.parametrize("case", UNKNOWN)
def test_unknown_schemes_are_refused_but_can_be_inspected(case):
    tensors, config = UNKNOWN[case]
    write_folder("in", tensors, quantization_config=config)
    for command in ("quantize", "dequantize"):
        message = refuse(command, "in", "out")
        assert f"{next(iter(tensors))} is quantised by an unknown scheme" in message
    summary, rows = report("inspect", "in")
    assert summary["scheme"] == "unknown" and rows.keys() == tensors.keys()


def test_undeclared_integers_need_the_users_word():
    tensors = {UP: tensor("I8", [[1, -2]]), SCALE: tensor("F32", [3])}
    write("in", tensors)
    assert "--input-block-size 1x0" in refuse("dequantize", "in", "out")
    succeed("dequantize", "in", "out", "--input-block-size", "1x0")
    assert read("out") == {UP: tensor("BF16", [[3, -6]])}
    write_folder("chatglm", tensors, quantization_bit=4)
    assert "quantization_bit" in refuse("dequantize", "chatglm", "x", "--input-block-size", "1x0")


def test_files_from_a_later_version_are_refused():
    write("in", ROWS, {"lanequant.format_version": "4"})
    assert "lanequant.format_version is 4" in refuse("dequantize", "in", "out")
    write("in", ROWS, {"lanequant.format_version": "1", "lanequant.scheme": "fp6"})
    assert "lanequant.scheme is 'fp6'" in refuse("dequantize", "in", "out")


def test_codes_are_never_taken_for_numbers():
    for dtype in ("F8_E4M3", "I8"):
        write("in", {UP: tensor(dtype, [[1, 2]]), "other." + SCALE: scales(1)})
        assert "scale is missing" in refuse("quantize", "in", "out")
    write("in", {UP: scales(4, 32), SCALE: scales(4, 1)})
    assert f"{SCALE} is a scale" in refuse("quantize", "in", "out")


@pytest.mark.parametrize("size", [128, [128], ["128", "128"], [128.5, 128], [0, 128]])
def test_a_malformed_block_size(size):
    config = DEEPSEEK | {"weight_block_size": size}
    write_folder("in", {UP: codes(256, 256), SCALE_INV: scales(2, 2)}, quantization_config=config)
    assert "not a pair of positive integers" in refuse("dequantize", "in", "out")
