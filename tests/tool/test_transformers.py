"""PyTorch and transformers read what we write, and compute what it decodes to.

`scripts/test python` runs this, as it has those packages.
"""

import json
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import INDEX, SCHEMES, UP, read_json, succeed

TOKENS = {"input_ids": torch.arange(8, 24)[None]}
LAYERS = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
LAYERS |= {"num_attention_heads": 2}
TEXT = LAYERS | {"vocab_size": 256, "num_key_value_heads": 2, "head_dim": 64, "pad_token_id": 0}

# Each stands for one kind of trouble: class, config, inputs, and the schemes that don't apply.
MODELS = {
    "f16": ("LlamaForCausalLM", TEXT | {"dtype": torch.float16}, TOKENS, []),
    "tied head": ("BertForMaskedLM", LAYERS | {"vocab_size": 256}, TOKENS, []),
    "renamed router": (
        "PhimoeForCausalLM",
        TEXT | {"num_local_experts": 4},
        TOKENS,
        ["int8", "mxfp8", "nvfp4"],
    ),
    "stacked experts": (
        "Llama4ForCausalLM",
        TEXT | {"num_local_experts": 4, "intermediate_size_mlp": 256},
        TOKENS,
        ["fp8"],
    ),
    "multimodal": (
        "Gemma3ForConditionalGeneration",
        {
            "text_config": TEXT,
            "vision_config": LAYERS | {"image_size": 16, "patch_size": 8},
            "mm_tokens_per_image": 1,
            "image_token_index": 8,
        },
        TOKENS | {"pixel_values": torch.linspace(-1, 1, 768).view(1, 3, 16, 16).bfloat16()},
        [],
    ),
}


def logits(model_class, folder, inputs):
    model, info = model_class.from_pretrained(folder, dtype="auto", output_loading_info=True)
    assert not info["missing_keys"] and not info["unexpected_keys"]
    with torch.no_grad():
        return model(**inputs).logits[0].float()


@pytest.mark.parametrize(
    ("name", "scheme"),
    [(name, s) for name, row in MODELS.items() for s in SCHEMES if s not in ["hif8", *row[3]]],
)
def test_a_folder_loads_and_is_right(name, scheme):
    class_name, config, inputs, _ = MODELS[name]
    model_class = getattr(transformers, class_name)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**config))
    for weight in model.parameters():
        if weight.ndim > 1:  # large enough that a wrong layer shows
            torch.nn.init.normal_(weight, std=0.04)
    model.to(config.get("dtype", torch.bfloat16)).save_pretrained("in")
    succeed("quantize", "in", "small", "--scheme", scheme)
    succeed("dequantize", "small", "back")
    got, want = (logits(model_class, folder, inputs) for folder in ("small", "back"))
    errors = (got - want).norm(dim=-1) / want.norm(dim=-1)
    assert errors.median() < (0.06 if scheme == "int8" else 0.02)  # int8 rounds activations too


def save_llama(folder):
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**TEXT))
    model.bfloat16().save_pretrained(folder, max_shard_size="200KB")


@pytest.mark.parametrize(
    "options",
    ["fp8", "fp8 --block-size=1x64 --pow2-scales --skip=k_proj", "int8", "mxfp8", "mxfp4", "int4"],
)
def test_transformers_decodes_the_same_weights(options):
    save_llama("in")
    succeed("quantize", "in", "small", "--scheme", *options.split())
    succeed("dequantize", "small", "back")
    decode = {"quantization_config": transformers.CompressedTensorsConfig(dequantize=True)}
    load = transformers.LlamaForCausalLM.from_pretrained
    theirs = load("small", **({} if options.startswith("fp8") else decode)).state_dict()
    for name, ours in load("back").state_dict().items():
        assert torch.equal(theirs[name], ours), name


@pytest.mark.parametrize("scheme", ["fp8", "int4"])
def test_transformers_takes_odd_names_as_text(scheme):
    save_llama("in")
    odd = {f"{name}.weight": torch.zeros(2, 2) for name in ("a(b", "re:.*", ".*")}
    shard, index = Path("in/odd.safetensors"), Path("in", INDEX)
    save_file(odd, shard)
    listed = read_json(index)
    listed["weight_map"] |= dict.fromkeys(odd, shard.name)
    index.write_text(json.dumps(listed))
    succeed("quantize", "in", "small", "--scheme", scheme)
    load = transformers.LlamaForCausalLM.from_pretrained
    model, info = load("small", output_loading_info=True)
    assert not info["missing_keys"] and set(info["unexpected_keys"]) == odd.keys()
    assert torch.allclose(model(**TOKENS).logits, load("in")(**TOKENS).logits, atol=0.25)


def test_transformers_refuses_hif8():
    save_llama("in")
    succeed("quantize", "in", "out", "--scheme", "hif8")
    with pytest.raises(ValueError, match="quant_method"):
        transformers.LlamaForCausalLM.from_pretrained("out")


def test_fp8_codes_and_scales_equal_pytorch():
    x = torch.randn(512, 384, generator=torch.Generator().manual_seed(0)).bfloat16()
    save_file({UP: x}, "in")
    succeed("quantize", "in", "out")
    got, blocks = load_file("out"), x.float().view(4, 128, 3, 128)
    scale = blocks.abs().amax(dim=(1, 3), keepdim=True) / torch.tensor(448.0)
    codes = (blocks / scale).view(x.shape).to(torch.float8_e4m3fn)
    assert torch.equal(got[UP + "_scale_inv"], scale[:, 0, :, 0])
    assert torch.equal(got[UP].view(torch.uint8), codes.view(torch.uint8))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_safetensors_opens_each_scheme(scheme):
    others = {"scalar": torch.tensor(3), "empty": torch.ones(0, 2)}
    save_file({UP: torch.randn(130, 72)} | others, "in")
    succeed("quantize", "in", "out", "--scheme", scheme)
    assert load_file("out").keys() > others.keys()
