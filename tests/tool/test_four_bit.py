"""nvfp4 and int4 as compressed-tensors stores them, and the search with --importance."""

import numpy as np
import pytest
from support import (
    E2M1_VALUES,
    UP,
    gaussian,
    llama,
    read,
    read_json,
    refuse,
    scaled,
    succeed,
    tensor,
    write,
    write_folder,
)


def nibbles(packed):
    pairs = np.frombuffer(packed.data, "u1").reshape(packed.shape[0], -1)
    return np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(len(pairs), -1)


def decoded(path):
    succeed("dequantize", path, "decoded", "--dtype=f32", "--force")
    return read("decoded")[UP].values


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
@pytest.mark.parametrize(("options", "group"), [([], 32), (["--block-size=128"], 128)])
def test_int4_codes_come_from_the_stored_scale(dtype, options, group):
    x = gaussian(70, 392, dtype=dtype)
    write("in", {UP: x})
    succeed("quantize", "in", "out", "--scheme=int4", *options)
    out = read("out")
    scale, packed = out[UP + "_scale"], out[UP + "_packed"]
    assert (packed.dtype, packed.shape) == ("I32", (70, 49))
    assert (scale.dtype, scale.shape) == (dtype, (70, -(-392 // group)))
    assert out[UP + "_shape"] == tensor("I64", [70, 392])
    steps = scaled(np.ones(x.shape, "f4"), scale.values, (1, group))
    codes = np.clip(np.rint(x.values / steps), -8, 7)
    assert (nibbles(packed) == codes + 8).all()
    assert (decoded("out") == codes * steps).all()


def test_nvfp4_codes_are_the_nearest_under_the_stored_scales():
    x = gaussian(70, 400)
    write("in", {UP: x})
    succeed("quantize", "in", "out", "--scheme=nvfp4")
    out = read("out")
    (global_scale,) = out[UP + "_global_scale"].values
    assert global_scale == pytest.approx(448 * 6 / np.abs(x.values).max(), rel=1e-6)
    steps = scaled(np.ones(x.shape, "f4"), out[UP + "_scale"].values, (1, 16)) / global_scale
    values = E2M1_VALUES[nibbles(out[UP + "_packed"])] * steps
    least = np.abs(x.values[..., None] - E2M1_VALUES * steps[..., None]).min(axis=-1)
    assert (np.abs(x.values - values) <= least + 1e-5 * steps).all()
    assert decoded("out") == pytest.approx(values, rel=1e-6)


def test_fused_layers_share_a_global_scale_across_shards():
    sizes = {"q_proj": 1, "k_proj": 8, "v_proj": 2, "o_proj": 3, "gate_proj": 4, "up_proj": 5}
    weights = [{f"0.{k}.weight": tensor("BF16", np.full((16, 16), n))} for k, n in sizes.items()]
    write_folder("in", *weights)
    succeed("quantize", "in", "out", "--scheme=nvfp4")
    amaxes = [2688 / read("out")[f"0.{k}.weight_global_scale"].values[0] for k in sizes]
    assert amaxes == pytest.approx([8, 8, 8, 3, 5, 5])


@pytest.mark.parametrize(("scheme", "decibels"), [("nvfp4", 21.6), ("int4", 21.5), ("mxfp4", 18.9)])
def test_scales_are_searched(scheme, decibels):
    x = tensor("BF16", np.random.default_rng(0).standard_normal((256, 1024)))
    write("in", {UP: x})
    succeed("quantize", "in", "out", "--scheme", scheme)
    error = np.linalg.norm(decoded("out") - x.values) / np.linalg.norm(x.values)
    assert -20 * np.log10(error) > decibels


@pytest.mark.parametrize("scheme", ["mxfp4", "nvfp4", "int4"])
def test_importance_lowers_the_weighted_error_however_tiles_fall(scheme):
    x = gaussian(3, 150_016)
    importance = np.random.default_rng(0).lognormal(0, 2, 150_016)
    write("in", {UP: x})
    write("vectors", {UP: tensor("F32", importance), "lm_head.weight": tensor("F32", [1])})
    succeed("quantize", "in", "plain", "--scheme", scheme)
    for threads in ("1", "64"):
        options = ["--scheme", scheme, "--importance=vectors", "--threads", threads]
        succeed("quantize", "in", threads, *options)
    assert read("1") == read("64")
    plain, weighted = ((importance * (decoded(p) - x.values) ** 2).sum() for p in ("plain", "1"))
    assert weighted < 0.95 * plain


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ({"other.weight": tensor("F32", np.ones(32))}, "lacks a vector"),
        ({UP: tensor("F32", np.ones(31))}, "needs F32 [32]"),
        ({UP: tensor("BF16", np.ones(32))}, "needs F32 [32]"),
        ({UP: tensor("F32", -np.ones(32))}, "importance"),
        ({UP: tensor("F32", np.full(32, np.nan))}, "importance"),
    ],
)
def test_wrong_importance_is_reported_by_name(vectors, message):
    write("in", {UP: gaussian(4, 32)})
    write("vectors", vectors)
    error = refuse("quantize", "in", "out", "--scheme=int4", "--importance=vectors")
    assert message in error and UP in error


def test_options_that_do_not_fit():
    write("in", {UP: gaussian(4, 32)})
    write("vectors", {UP: tensor("F32", np.ones(32))})
    for message, options in {
        "--importance is for": "out --importance=vectors",
        "is the input": "vectors --force --scheme=int4 --importance=vectors",
        "a multiple of 8": "out --scheme=int4 --block-size=32x32",
        "not nvfp4": "out --scheme=nvfp4 --block-size=32",
    }.items():
        assert message in refuse("quantize", "in", *options.split())


def test_the_config_names_the_group_size():
    write_folder("in", *llama())
    succeed("quantize", "in", "out", "--block-size=64", "--scheme=int4")
    config = read_json("out/config.json")["quantization_config"]
    assert config["format"] == "pack-quantized"
    assert config["config_groups"]["group_0"]["weights"]["group_size"] == 64
