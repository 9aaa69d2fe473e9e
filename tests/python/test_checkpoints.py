"""The binding of the checkpoint reader. The reader's own tests cover each layout."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BF16, assert_same_bytes, normal, to_torch
from safetensors.torch import save_file

import lanequant as lq
from lanequant._checkpoint import Checkpoint, Weight


def save(folder, tensors, quantization=None):
    save_file(
        {name: to_torch(array) for name, array in tensors.items()}, folder / "model.safetensors"
    )
    config = {"quantization_config": quantization} if quantization else {}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


CODES, SCALE = lq.block_quant(normal(40, 64), dst_type="e4m3", row_block_size=32, col_block_size=32)
FP8 = {"quant_method": "fp8", "weight_block_size": [32, 32]}
NORM = normal(64, dtype=BF16)


@pytest.fixture
def fp8(tmp_path):
    return save(tmp_path, {"up.weight": CODES, "up.weight_scale_inv": SCALE, "norm": NORM}, FP8)


def test_a_weight_comes_decoded_or_as_operands(fp8):
    with Checkpoint(fp8) as model:
        assert model.weights == {"norm": Weight((64,)), "up.weight": Weight((40, 64), "fp8")}
        assert_same_bytes(model.read("norm"), NORM)
        want = lq.block_dequant(CODES, SCALE, dst_type="bf16", row_block_size=32, col_block_size=32)
        assert_same_bytes(model.read("up.weight", torch.bfloat16), want)
        unpacked = lq.linear_pack(**model.operands("up.weight")).unpack()
    assert_same_bytes((unpacked["w"], unpacked["w_scale"]), (CODES, SCALE))


def test_the_caller_may_choose_the_shards(fp8):
    (fp8 / "model.safetensors").rename(fp8 / "model.fp8.safetensors")
    save_file({"other": torch.ones(2)}, fp8 / "model.safetensors")
    assert list(Checkpoint(fp8).weights) == ["other"]
    assert list(Checkpoint(fp8, ["model.fp8.safetensors"]).weights) == ["norm", "up.weight"]
    with pytest.raises(ValueError, match="no file"):
        Checkpoint(fp8, [])


def test_plain_tensors_keep_their_type_and_rank(tmp_path):
    tensors = {
        "flag": torch.tensor(True),
        "none": torch.zeros(0, 3),
        "ids": torch.arange(3).short(),
    }
    save_file(tensors, tmp_path / "one.safetensors")
    model = Checkpoint(tmp_path / "one.safetensors")
    for name, want in tensors.items():
        np.testing.assert_array_equal(model.read(name), want.numpy(), strict=True)


def test_transposed_experts(tmp_path):
    codes, scale = lq.mx_quant(normal(3, 8, 64))
    name = "mlp.experts.down_proj"
    tensors = {f"{name}_blocks": codes.reshape(3, 8, 2, 16), f"{name}_scales": scale.view(np.uint8)}
    model = Checkpoint(save(tmp_path, tensors, {"quant_method": "mxfp4"}))
    assert model.weights == {name: Weight((3, 64, 8), "mxfp4", transposed=True)}
    operands = model.operands(name)
    assert_same_bytes((operands["w"], operands["w_scale"]), (codes, scale))


def test_flatquant_factors(tmp_path):
    factors = {
        "left_trans": normal(4, 4),
        "right_trans": normal(8, 8),
        "clip_ratio": np.float32([1]),
    }
    tensors = {"weight": np.ones((2, 32), np.int8), "weight_scale": normal(2, 1), **factors}
    model = Checkpoint(save(tmp_path, {f"up.{name}": array for name, array in tensors.items()}))
    assert model.weights == {"up.weight": Weight((2, 32), "w4a4", is_flat=True)}
    found = model.flat_factors("up.weight")
    assert list(found) == list(factors)
    assert_same_bytes(tuple(found.values()), tuple(factors.values()))


def test_refusals_name_their_cause(fp8):
    with Checkpoint(fp8) as model:
        with pytest.raises(KeyError, match="no weight down"):
            model.read("down")
        with pytest.raises(ValueError, match="dst_type is int8"):
            model.read("up.weight", "int8")
        with pytest.raises(ValueError, match="not quantised"):
            model.operands("norm")
        with pytest.raises(ValueError, match="no FlatQuant factors"):
            model.flat_factors("up.weight")
        os.truncate(fp8 / "model.safetensors", 100)
        with pytest.raises((ValueError, OSError), match=r"model\.safetensors"):
            model.read("up.weight")
    with pytest.raises(ValueError, match="is closed"):
        model.read("norm")
    with pytest.raises(FileNotFoundError, match="absent"):
        Checkpoint(fp8 / "absent")
    with pytest.raises(ValueError, match=r"up\.weight"):
        Checkpoint(save(fp8, {"up.weight": CODES}, FP8))


def test_closing_releases_the_files(fp8):
    before = len(list(Path("/dev/fd").iterdir()))
    with Checkpoint(fp8) as model:
        assert model.weights
    assert len(list(Path("/dev/fd").iterdir())) == before
