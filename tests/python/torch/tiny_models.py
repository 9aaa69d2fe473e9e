"""Small models to test with: one of each transformers family, and some plain modules."""

import shutil
import subprocess
import sysconfig

import torch
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM

import lanequant.torch as lqt

COMMAND = shutil.which("lanequant", path=sysconfig.get_path("scripts")) or "lanequant"
SCHEMES = ["int4", "nvfp4", "mxfp4", "int8", "fp8", "mxfp8", "hif8", "w4a4"]

COMMON = {
    "vocab_size": 160,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "initializer_range": 0.1,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
EXPERTS = {"num_experts_per_tok": 2}
FAMILIES = {
    "llama": {"tie_word_embeddings": True},
    "qwen3": {"head_dim": 32},
    "gemma": {"head_dim": 32},
    "gemma3_text": {"head_dim": 32},
    "phi3": {},
    "mixtral": {**EXPERTS, "num_local_experts": 4},
    "qwen3_moe": {**EXPERTS, "num_experts": 12, "moe_intermediate_size": 32},
    "deepseek_v3": {
        **EXPERTS,
        "n_routed_experts": 4,
        "moe_intermediate_size": 32,
        "first_k_dense_replace": 1,
        "n_group": 1,
        "topk_group": 1,
        "q_lora_rank": 32,
        "kv_lora_rank": 32,
        "qk_rope_head_dim": 32,
        "qk_nope_head_dim": 32,
        "v_head_dim": 32,
    },
    "gpt_oss": {**EXPERTS, "num_local_experts": 4, "head_dim": 32},
}


def tiny(family, dtype=torch.float32, **changes):
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, **{**COMMON, **FAMILIES.get(family, {}), **changes})
    model = AutoModelForCausalLM.from_config(config, dtype=dtype)
    for name, parameter in model.named_parameters():
        if name.endswith("_proj_bias") or name.endswith("gate.weight"):
            parameter.data.normal_(std=0.1)  # these start at zero
    return model.eval()


def constant_layer(value=7.0, bias=True):
    layer = nn.Linear(32, 3, bias=bias)
    with torch.no_grad():
        layer.weight.fill_(value)
        if bias:
            layer.bias.copy_(torch.arange(3))
    return lqt.Linear.from_float(layer, "int4")


def mlp(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 40, bias=False))


def quantised_mlp(scheme, seed=0, **options):
    model = mlp(seed)
    statistics = lqt.calibrate(model, [torch.randn(50, 64)])
    lqt.quantize_(model, scheme, statistics=statistics, **options)
    return model


def tokens():
    return torch.randint(3, 160, (2, 12), generator=torch.Generator().manual_seed(0))


def logits(model):
    with torch.no_grad():
        return model(tokens()).logits


def lanequant(*arguments):
    subprocess.run([COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL)


def quantised(family="llama", scheme="int4", dtype=torch.float32, **options):
    model = tiny(family, dtype)
    lqt.quantize_(model, scheme, statistics=lqt.calibrate(model, [tokens()]), **options)
    return model


def quantised_weights(model):
    found = model.named_parameters(remove_duplicate=False)
    return {name: weight for name, weight in found if isinstance(weight, lqt.QuantizedWeight)}


def decoded(model, twin):
    """Gives the float twin the quantised model's weights."""
    for name, weight in quantised_weights(model).items():
        twin.get_parameter(name).data.copy_(weight.decode())
    for name, vector in model.named_parameters():
        if vector.ndim == 1:  # Folds change these.
            twin.get_parameter(name).data.copy_(vector)
    return twin


def assert_near(got, want, tolerance):
    assert got.shape == want.shape
    assert (got - want).float().norm() <= tolerance * want.float().norm()
