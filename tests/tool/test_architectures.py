"""Holds the tables of checkpoints/write/loaders.c to the real transformers.

For a tiny random model, the command must refuse, or say that transformers will refuse, or write a
folder that loads with the right weights. `scripts/test python` tries a model for each kind of rule.
After an upgrade of transformers, LANEQUANT_TEST_EFFORT=full tries all that can be made tiny.
"""

import os

import pytest
import torch
import transformers
from support import SCHEMES, start, succeed
from transformers.models.auto import modeling_auto

FULL = os.environ.get("LANEQUANT_TEST_EFFORT") == "full"
LOADABLE = [scheme for scheme in SCHEMES if scheme != "hif8"]

# Each type of model, with the schemes that the command refuses, and those that transformers does.
EXPECTED = {
    "mixtral": ("", "int8 mxfp8 nvfp4"),
    "nemotron_h": ("fp8", "int8 mxfp8 nvfp4"),
    "sarvam_moe": ("", "int8 mxfp8 nvfp4 int4"),
    "mistral_large4": ("", "int8 mxfp8 nvfp4 int4"),
    "olmo_hybrid": ("", "int8 mxfp8 mxfp4 nvfp4 int4"),
    "nomic_bert": ("nvfp4 int4", ""),
    "radio": ("", "mxfp4 nvfp4 int4"),
    "dinov2": ("", "fp8 int8 mxfp8 mxfp4 nvfp4 int4"),
    "ergo": ("fp8", ""),
    "falcon": ("fp8", ""),
    "t5": ("", ""),
    "owlvit": ("", ""),
}

# A config's keys, by the values that make a model tiny.
TINY = {
    0: "pad_token_id",
    1: "num_experts_per_tok n_group n_groups topk_group first_k_dense_replace",
    2: """num_attention_heads num_key_value_heads num_heads n_head n_heads index_n_heads
        encoder_attention_heads decoder_attention_heads linear_num_heads linear_num_key_heads
        linear_num_value_heads n_routed_experts num_experts num_local_experts moe_num_experts
        encoder_layers decoder_layers num_layers num_decoder_layers n_layer n_layers""",
    4: "mamba_num_heads",
    64: "head_dim mamba_head_dim max_position_embeddings ngram_vocab_size_base",
    128: """hidden_size d_model embed_dim n_embd out_hidden_size projector_hidden_size d_ff ffn_dim
        intermediate_size moe_intermediate_size shared_intermediate_size dense_intermediate_size
        moe_shared_expert_intermediate_size shared_expert_intermediate_size intermediate_size_mlp
        encoder_ffn_dim decoder_ffn_dim ffn_hidden_size q_lora_rank kv_lora_rank""",
    256: "vocab_size",
}
SETTINGS = {key: value for value, keys in TINY.items() for key in keys.split()}
DEPTH = 4  # enough to hold each kind of layer of most hybrids


def shrink(config):
    names_its_layers = "stage_names" in config or "per_layer_config" in config
    depth = None if names_its_layers else config.get("num_hidden_layers", config.get("depth"))
    for key, value in config.items():
        if isinstance(value, dict):
            shrink(value)
        elif isinstance(value, int) and key in SETTINGS:
            config[key] = SETTINGS[key]
        elif isinstance(depth, int) and key in ("num_hidden_layers", "depth"):
            config[key] = min(depth, DEPTH)
        elif isinstance(value, list) and len(value) == depth:
            config[key] = value[:DEPTH]
    return config


def save_tiny(model_type, folder):
    """Returns the model's class."""
    config_class = transformers.CONFIG_MAPPING[model_type]
    kinds = (
        modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
        modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING,
        modeling_auto.MODEL_MAPPING,
    )
    model_class = next(kind[config_class] for kind in kinds if config_class in kind)
    config = config_class.from_dict(shrink(config_class().to_dict()))
    with torch.device("meta"):
        assert model_class(config).num_parameters() < 2e7
    torch.manual_seed(0)
    model = model_class(config)
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.04)
    model.bfloat16().save_pretrained(folder)
    _, info = model_class.from_pretrained(folder, output_loading_info=True)
    assert not info["missing_keys"]
    return model_class


@pytest.fixture(
    scope="module", params=list(transformers.CONFIG_MAPPING.keys() if FULL else EXPECTED)
)
def tiny(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("float")
    try:
        return request.param, save_tiny(request.param, folder), folder
    except Exception:
        if request.param in EXPECTED:
            raise
        pytest.skip("this type can't be made tiny")


def loaded_weights(model_class, folder):
    model, info = model_class.from_pretrained(folder, output_loading_info=True)
    assert not info["missing_keys"]
    quantizer = getattr(model, "hf_quantizer", None)
    if hasattr(quantizer, "compressor") and not quantizer.quantization_config.dequantize:
        quantizer.compressor.decompress_model(model)  # as its first call would
    return model.state_dict()


def outcome(model_class, folder, *options):
    result = start("quantize", folder, "small", "--threads=1", "--scheme", *options)
    if result.returncode:
        assert "stays float" in result.stderr or "no linear layer" in result.stderr
        return "refused"
    if "transformers will refuse" in result.stdout:
        with pytest.raises(
            ValueError, match="source keys" if "fp8" in options else "would misread"
        ):
            model_class.from_pretrained("small")
        return "raises"
    succeed("dequantize", "small", "back", "--threads=1")
    got = loaded_weights(model_class, "small")
    for name, wanted in loaded_weights(model_class, "back").items():
        if name not in got and ".experts." in name:
            continue  # Llama 4's are separate layers if they are quantised.
        assert torch.allclose(got[name].float(), wanted.float(), rtol=0.02, atol=1e-3), name
    return "right"


@pytest.mark.parametrize("scheme", LOADABLE)
def test_a_folder_is_right_or_fails_loudly(tiny, scheme):
    model_type, model_class, folder = tiny
    found = outcome(model_class, folder, scheme)
    if model_type in EXPECTED:
        refused, raises = (scheme in schemes.split() for schemes in EXPECTED[model_type])
        assert found == ("refused" if refused else "raises" if raises else "right")


@pytest.mark.parametrize("model_type", ["mixtral", "nemotron_h"])
@pytest.mark.parametrize("scheme", ["fp8", "mxfp8", "int8", "int4"])
def test_float_experts_are_right_or_fail_loudly(model_type, scheme):
    found = outcome(save_tiny(model_type, "in"), "in", scheme, "--skip=.experts.")
    assert found == ("right" if "fp8" in scheme else "raises")


@pytest.mark.parametrize(("model_type", "skipped"), [("vit", "query"), ("nomic_bert", "fc11")])
def test_float_layers_that_transformers_renames(model_type, skipped):
    found = outcome(save_tiny(model_type, "in"), "in", "int8", "--skip", skipped)
    assert found == ("right" if model_type == "vit" else "raises")
