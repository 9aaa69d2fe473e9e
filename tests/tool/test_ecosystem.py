"""Opt-in: the command against PyTorch, safetensors, transformers and compressed-tensors.

    pip install torch transformers accelerate compressed-tensors pytest
    pytest tests/tool/test_ecosystem.py

It downloads a model of 270 MB.
"""

import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from support import SCHEMES, UP, succeed
from transformers import AutoModelForCausalLM, CompressedTensorsConfig, Qwen3MoeConfig

SMALL = {
    "vocab_size": 256,
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


@pytest.fixture(scope="session")
def smollm():
    patterns = ["*.json", "model.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns))


@pytest.fixture(autouse=True)
def _delete_large_files(tmp_path):
    yield
    shutil.rmtree(tmp_path)


def load(folder, **options):
    model, info = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.bfloat16, output_loading_info=True, **options
    )
    assert not info["missing_keys"]
    assert all(key.endswith(".input_scale") for key in info["unexpected_keys"])
    return model


def assert_loads_as_we_decode(folder, **options):
    succeed("dequantize", folder, "decoded")
    assert "_scale" not in succeed("inspect", "decoded")
    theirs = load(folder, **options).state_dict()
    for name, ours in load("decoded").state_dict().items():
        assert torch.equal(theirs[name], ours), name


def test_codes_and_scales_equal_pytorch(smollm):
    succeed("quantize", smollm / "model.safetensors", "out")
    got, compared = load_file("out"), 0
    for name, x in load_file(smollm / "model.safetensors").items():
        if not name.endswith("_proj.weight"):
            assert torch.equal(got[name], x)
            continue
        rows, cols = x.shape
        padded = torch.nn.functional.pad(x.float(), (0, -cols % 128, 0, -rows % 128))
        blocks = padded.unflatten(1, (-1, 128)).unflatten(0, (-1, 128))
        scale = blocks.abs().amax(dim=(1, 3), keepdim=True) / torch.tensor(448.0)
        codes = (blocks / scale).reshape(padded.shape)[:rows, :cols].to(torch.float8_e4m3fn)
        assert torch.equal(got[name + "_scale_inv"], scale[:, 0, :, 0])
        assert torch.equal(got[name].view(torch.uint8), codes.view(torch.uint8))
        compared += 1
    assert compared == 210


@pytest.mark.parametrize(
    "options", ["--block-size=64", "--block-size=1x64 --pow2-scales --skip=k_proj"]
)
def test_transformers_loads_fp8(smollm, options):
    succeed("quantize", smollm, "out", *options.split())
    assert_loads_as_we_decode("out")


def test_transformers_loads_a_sharded_mixture_of_experts():
    config = Qwen3MoeConfig(
        **SMALL, num_key_value_heads=1, moe_intermediate_size=128, num_experts=8
    )
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained("in", max_shard_size="1MB")
    assert "Quantised 50 of" in succeed("quantize", "in", "out")
    assert_loads_as_we_decode("out")


@pytest.mark.parametrize("scheme", ["mxfp8", "mxfp4", "int8"])
def test_compressed_tensors_loads_our_schemes(smollm, scheme):
    succeed("quantize", smollm, "out", "--scheme", scheme)
    assert_loads_as_we_decode(
        "out", quantization_config=CompressedTensorsConfig(run_compressed=False)
    )


def test_transformers_refuses_hif8(smollm):
    succeed("quantize", smollm, "out", "--scheme", "hif8")
    with pytest.raises(ValueError, match="quant_method"):
        load("out")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_safetensors_opens_each_scheme(scheme):
    save_file(
        {UP: torch.randn(130, 70), "scalar": torch.tensor(3), "empty": torch.ones(0, 2)}, "in"
    )
    succeed("quantize", "in", "out", "--scheme", scheme)
    assert len(load_file("out")) == 4
