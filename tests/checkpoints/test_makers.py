"""Each family of layouts against its makers' own code. tests/checkpoints/run installs that."""

import importlib
import importlib.util
import json
import sys
import types
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import load_file, save_file
from support import refuse, succeed
from tokenizers import Tokenizer, models
from transformers import (
    AutoModelForCausalLM,
    CompressedTensorsConfig,
    LlamaConfig,
    PreTrainedTokenizerFast,
)
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

N, K = 160, 768


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def lone_module(name, *also_bare):
    """Imports a module without its packages' __init__.py, which load GPU code and much else."""
    parts = name.split(".")
    for package in [".".join(parts[:i]) for i in range(1, len(parts))] + list(also_bare):
        if package not in sys.modules:
            bare = types.ModuleType(package)
            bare.__path__ = importlib.util.find_spec(package).submodule_search_locations
            sys.modules[package] = bare
    return importlib.import_module(name)


def weight():
    return torch.randn(N, K) * torch.rand(N, 1) * torch.rand(K) / 8


def ours(parts, config=None, layer="layer.", name="layer.weight"):
    Path("in").mkdir()
    tensors = {layer + key: part.contiguous() for key, part in parts.items()}
    save_file(tensors, "in/model.safetensors")
    Path("in/config.json").write_text(json.dumps({"quantization_config": config}))
    succeed("dequantize", "in", "out", "--dtype", "f32")
    decoded = load_file("out/model.safetensors")
    assert list(decoded) == [name]
    return decoded[name]


def assert_same(got, want, of_largest=0.0):
    assert want.count_nonzero() > want.numel() / 4
    torch.testing.assert_close(got, want, rtol=2**-21, atol=of_largest * want.abs().max().item())


def small_llama():
    sizes = {"vocab_size": 64, "hidden_size": 256, "intermediate_size": 384}
    config = LlamaConfig(**sizes, num_hidden_layers=1, num_attention_heads=4)
    return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def compress(preset):
    """Rounds a small Llama to the nearest, and saves it as `in`."""
    model = small_llama()
    settings = QuantizationConfig(config_groups={preset: ["Linear"]}, ignore=["lm_head"])
    apply_quantization_config(model, settings)
    for layer in model.modules():
        if not hasattr(layer, "weight_scale"):
            continue
        rows, cols = (*layer.weight_scale.shape, 1)[:2]
        blocks = layer.weight.data.unflatten(1, (cols, -1)).unflatten(0, (rows, -1))
        lowest, highest = blocks.amin(dim=(1, 3)), blocks.amax(dim=(1, 3))
        outer = getattr(layer, "weight_global_scale", None)
        if outer is not None:
            outer.data.copy_(generate_gparam(lowest.min(), highest.max()))
        scale, zero = calculate_qparams(lowest, highest, layer.quantization_scheme.weights, outer)
        layer.weight_scale.data.copy_(scale.reshape(layer.weight_scale.shape))
        if not layer.quantization_scheme.weights.symmetric:
            layer.weight_zero_point.data.copy_(zero)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained("in")
    compressor.update_config("in")


PRESETS = ["FP8", "FP8_DYNAMIC", "FP8_BLOCK", "W8A8", "W8A16", "W4A16", "W4A16_ASYM"]


@pytest.mark.parametrize("preset", [*PRESETS, "MXFP8A16", "MXFP4A16", "NVFP4A16"])
def test_compressed_tensors(preset):
    compress(preset)
    succeed("dequantize", "in", "out")
    theirs = AutoModelForCausalLM.from_pretrained(
        "in", dtype=torch.bfloat16, quantization_config=CompressedTensorsConfig(dequantize=True)
    ).state_dict()
    decoded = load_file("out/model.safetensors")
    assert len(decoded) == 12
    for name, got in decoded.items():
        # They round NVFP4's scales to bf16 on the way, and we round only the result.
        torch.testing.assert_close(got, theirs[name], rtol=2**-7 * ("NV" in preset), atol=0)


@pytest.mark.parametrize(("bits", "shuffled"), [(4, False), (4, True), (8, True)])
def test_auto_gptq(bits, shuffled):
    layers = lone_module("auto_gptq.nn_modules.qlinear.qlinear_cuda")
    linear, groups = torch.nn.Linear(K, N, bias=False), torch.arange(K, dtype=torch.int32) // 128
    linear.weight.data = torch.rand(N, K) - 0.5
    zeros = 2 ** (bits - 1) + torch.randint(-2, 3, (N, K // 128)).float()
    scales = ((1 + torch.rand(zeros.shape)) / 2 ** (bits - 1)).half().float()
    layer = layers.QuantLinear(bits, 128, K, N, bias=False)
    layer.pack(linear, scales, zeros, groups[torch.randperm(K)] if shuffled else groups)
    config = {"quant_method": "gptq", "bits": bits, "group_size": 128}
    assert_same(ours(layer.state_dict(), config), layer(torch.eye(K)).T)


MIXED = {
    "model.layers.0.mlp.up_proj": {"bits": 8, "group_size": 32},
    "model.layers.0.mlp.gate_proj": {"bits": 16},
    "k_proj": {"group_size": 64},
}


@pytest.mark.parametrize(
    ("export", "settings"),
    [
        ("auto_round", {}),
        ("auto_round", {"sym": False}),
        ("auto_round", {"layer_config": MIXED, "sym": False}),
        ("auto_round:gptqmodel", {"sym": False}),
        ("auto_gptq", {"layer_config": MIXED}),
        ("auto_awq", {}),
    ],
)
def test_auto_round(export, settings, monkeypatch):
    # Rounding to the nearest needs no sample text, so that large package is not installed.
    monkeypatch.setitem(sys.modules, "datasets", MagicMock(__spec__=None))
    monkeypatch.setattr("gc.collect", lambda: 0)  # It would spend most of its time there.
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()))

    def rounder():
        torch.manual_seed(0)
        options = {"iters": 0, "disable_opt_rtn": True, "device_map": "cpu"} | settings
        return importlib.import_module("auto_round").AutoRound(small_llama(), tokenizer, **options)

    # Without saving, each layer is left with the values that its codes stand for.
    want = rounder().quantize()[0].state_dict()
    rounder().quantize_and_save("in", format=export)
    (config,) = Path("in").rglob("config.json")
    assert "Decoded 0" not in succeed("dequantize", config.parent, "out", "--dtype", "bf16")
    decoded = load_file("out/model.safetensors")
    assert decoded.keys() == want.keys()
    assert not list(Path("out").glob("quant*.json"))
    for name, got in decoded.items():
        torch.testing.assert_close(got.bfloat16(), want[name].bfloat16(), rtol=2**-6, atol=0)


def test_autoawq():
    packing = lone_module("awq.utils.packing_utils")
    codes, zeros = (torch.randint(-(2**31), 2**31, (rows, N // 8)).int() for rows in (K, K // 64))
    scales = torch.rand(K // 64, N).half()
    config = {"quant_method": "awq", "bits": 4, "group_size": 64}
    got = ours({"qweight": codes, "qzeros": zeros, "scales": scales}, config)
    assert_same(got, packing.dequantize_gemm(codes, zeros, scales.float(), 4, 64).T)


def test_modelopt():
    importlib.import_module("modelopt")  # its other modules ask it for its version
    root = "modelopt.torch.quantization"
    nvfp4 = lone_module(f"{root}.qtensor.nvfp4_tensor", f"{root}.backends").NVFP4QTensor
    codes, scale, outer = nvfp4.quantize(weight(), 16)
    parts = {"weight": codes._quantized_data, "weight_scale": scale, "weight_scale_2": outer}
    want = codes.dequantize(torch.float32, scale=scale, double_scale=outer, block_sizes={-1: 16})
    assert_same(ours(parts, {"quant_method": "modelopt", "quant_algo": "NVFP4"}), want)


def test_modelopt_mxfp8():
    importlib.import_module("modelopt")
    root = "modelopt.torch.quantization"
    mxfp8 = lone_module(f"{root}.qtensor.mxfp8_tensor", f"{root}.backends").MXFP8QTensor
    codes, scale = mxfp8.quantize(weight())
    parts = {"weight": codes._quantized_data, "weight_scale": scale}
    got = ours(parts, {"quant_method": "modelopt", "quant_algo": "MXFP8"})
    assert_same(got, codes.dequantize(torch.float32, scale=scale))


def test_quark_blocks(monkeypatch):
    settings = "quark.torch.quantization"
    lone_module("quark.torch.utils.pack", settings, f"{settings}.config")
    # Only its other kernels need these, and importing them would compile C++.
    for unused in ("quark.torch.kernel.hw_emulation.extensions", "quark.torch.utils"):
        monkeypatch.setitem(sys.modules, unused, MagicMock(unsafe=True))
    kernels = lone_module("quark.torch.kernel.hw_emulation.hw_emulation_interface")
    codes, scale = (torch.randn(N, K) * 50).to(torch.float8_e4m3fn), torch.rand(N // 32, K // 128)
    spec = {"dtype": "fp8_e4m3", "qscheme": "per_block", "block_size": [32, 128]}
    config = {"quant_method": "quark", "global_quant_config": {"weight": spec}}
    want = kernels.dequantize_fp8_per_block_impl(codes, scale, (32, 128))
    assert_same(ours({"weight": codes, "weight_scale": scale}, config), want)


def test_quark():
    settings = "quark.torch.quantization"
    packing = lone_module("quark.torch.utils.pack", settings, f"{settings}.config")
    codes, scale = torch.randint(256, (N, K // 2)).byte(), torch.randint(120, 130, (N, K // 32))
    spec = {"dtype": "fp4", "group_size": 32, "scale_format": "e8m0"}
    config = {"quant_method": "quark", "global_quant_config": {"weight": spec}}
    values = packing.Pack_fp4("per_group", "fp4").unpack(codes, reorder=True)
    want = values * scale.byte().view(torch.float8_e8m0fnu).float().repeat_interleave(32, 1)
    assert_same(ours({"weight": codes, "weight_scale": scale.byte()}, config), want)


def test_gpt_oss_in_transformers():
    blocks = torch.randint(256, (3, N, K // 32, 16)).byte()
    scales = torch.randint(120, 130, blocks.shape[:3]).byte()
    name = "mlp.experts.gate_up_proj"
    got = ours({"_blocks": blocks, "_scales": scales}, {"quant_method": "mxfp4"}, name, name)
    assert_same(got, convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))


def quantised_by_torchao(layer):
    from torchao.prototype.safetensors.safetensors_support import flatten_tensor_state_dict
    from torchao.quantization import Float8WeightOnlyConfig, quantize_

    quantize_(layer, Float8WeightOnlyConfig())
    return flatten_tensor_state_dict(layer.state_dict(prefix="layer."))[0]


def quantised_by_quanto(layer):
    from optimum.quanto import freeze, qfloat8, quantize

    model = torch.nn.Sequential(layer)
    quantize(model, weights=qfloat8)
    freeze(model)
    return model.state_dict()


def quantised_by_bitsandbytes(layer):
    from bitsandbytes.nn import Linear4bit

    packed = Linear4bit(K, N, bias=False, quant_type="nf4", quant_storage=torch.bfloat16)
    packed.load_state_dict(layer.state_dict())
    return packed.to("cpu").state_dict(prefix="layer.")


@pytest.mark.parametrize("maker", ["torchao", "quanto", "bitsandbytes"])
def test_those_that_we_refuse_by_name(maker):
    layer = torch.nn.Linear(K, N, bias=False, dtype=torch.bfloat16)
    save_file(globals()[f"quantised_by_{maker}"](layer), "in")
    assert f"{maker} quantised this model" in refuse("dequantize", "in", "out")


@pytest.mark.parametrize("kind", ["blocks", "mxfp8", "fp4"])
def test_deepseek_in_transformers(kind):
    config = {"quant_method": "fp8", "weight_block_size": [32, 128], "expert_dtype": "fp4"}
    codes = (torch.randn(N, K) * 50).to(torch.float8_e4m3fn)
    name, scale = "weight_scale_inv", torch.randint(120, 130, (N, K // 32)).byte()
    if kind == "blocks":
        scale = torch.rand(N // 32, K // 128)
    elif kind == "mxfp8":
        config = {"quant_method": "mxfp8", "weight_block_size": [1, 32]}
    else:
        codes = torch.randint(-128, 128, (N, K // 2), dtype=torch.int8)
        name, scale = "scale", scale.view(torch.float8_e8m0fnu)
    want = Fp8Dequantize(None)._dequantize_one(codes, scale, torch.float32)
    assert_same(ours({"weight": codes, name: scale}, config), want)


@pytest.mark.parametrize("kind", ["nvfp4", "mxfp8", "int8_tensorwise", "convrot_w4a4"])
def test_comfy_kitchen(kind):
    eager = "comfy_kitchen.backends.eager"
    kitchen = lone_module(f"{eager}.quantization", "comfy_kitchen.tensor")
    marker, parts = {"format": kind}, {}
    if kind == "nvfp4":
        outer = parts["weight_scale_2"] = torch.tensor(0.0003)
        codes, scale = kitchen.quantize_nvfp4(weight(), outer)
        want = kitchen.dequantize_nvfp4(codes, outer, scale, torch.float32)
    elif kind == "mxfp8":
        codes, scale = kitchen.quantize_mxfp8(weight())
        want = kitchen.dequantize_mxfp8(codes, scale, torch.float32)
    elif kind == "int8_tensorwise":
        marker |= {"convrot": True, "convrot_groupsize": 64}
        codes, scale = kitchen.quantize_int8_convrot_weight(weight(), 64)
        want = kitchen.dequantize_int8_convrot_weight(codes, scale, 64)
    else:
        w4a4 = lone_module(f"{eager}.convrot_w4a4")
        codes, scale = w4a4.quantize_convrot_w4a4_weight(weight())
        want = w4a4.dequantize_convrot_w4a4_weight(codes, scale)
    parts["comfy_quant"] = torch.tensor(list(json.dumps(marker).encode())).byte()
    got = ours(parts | {"weight": codes, "weight_scale": scale})
    assert_same(got, want, of_largest=2**-19 * ("fp" not in kind))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
@pytest.mark.parametrize("scale_dtype", [torch.float32, torch.bfloat16, torch.float8_e8m0fnu])
def test_types_as_safetensors_writes_them(dtype, scale_dtype):
    codes, scale = (torch.randn(576, 200) * 50).to(dtype), torch.rand(5, 2).to(scale_dtype)
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    spread = scale.float().repeat_interleave(128, 0).repeat_interleave(128, 1)[:576, :200]
    assert_same(ours({"weight": codes, "weight_scale_inv": scale}, config), codes.float() * spread)
