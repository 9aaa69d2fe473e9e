"""transformers models: quantize_, save and load, and the command on either side of them."""

import copy
import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import (
    FAMILIES,
    SCHEMES,
    assert_near,
    decoded,
    lanequant,
    logits,
    quantised_weights,
    tiny,
    tokens,
)
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

import lanequant.torch as lqt

pytestmark = pytest.mark.filterwarnings("error:These ")

VISION = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
VISION |= {"num_hidden_layers": 1, "image_size": 28, "patch_size": 14}


def decoded_by_command(folder, auto_class=AutoModelForCausalLM):
    lanequant("dequantize", "--dtype", "f32", folder, f"{folder}-float")
    model, report = auto_class.from_pretrained(
        f"{folder}-float", dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values())
    return model


def assert_no_float_layers(model):
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1 and not isinstance(parameter, lqt.QuantizedWeight):
            assert any(part in name for part in ("embed", "head", "gate.", "router", "bias")), name


def edit(folder, change):
    tensors = load_file(folder / "model.safetensors")
    header = (folder / "model.safetensors").read_bytes()
    metadata = json.loads(header[8 : 8 + int.from_bytes(header[:8], "little")])["__metadata__"]
    tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors", metadata)


@pytest.fixture
def saved(tmp_path):
    model = tiny("mixtral")
    lqt.quantize_(model, "int4")
    lqt.save(model, tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_quantize_save_and_load(family, scheme, tmp_path):
    model = tiny(family)
    statistics = lqt.calibrate(model, [tokens()])
    lqt.quantize_(model, scheme, statistics=statistics, head=True, precise=True)
    assert_no_float_layers(model)
    twin = decoded(model, tiny(family))
    assert_near(logits(model), logits(twin), 0.6 if scheme == "w4a4" else 1e-3)

    lqt.save(model, tmp_path / "model")
    loaded = lqt.load(tmp_path / "model", precise=True)
    assert quantised_weights(loaded).keys() == quantised_weights(model).keys()
    assert logits(loaded).equal(logits(model))
    assert_near(logits(decoded_by_command(tmp_path / "model")), logits(twin), 1e-4)


@pytest.mark.parametrize("family", ["llama", "phi3", "mixtral", "qwen3_moe", "deepseek_v3"])
@pytest.mark.parametrize("scheme", [scheme for scheme in SCHEMES if scheme != "w4a4"])
def test_loads_what_the_command_writes(family, scheme, tmp_path):
    tiny(family, torch.bfloat16).save_pretrained(tmp_path / "float")
    lanequant("quantize", tmp_path / "float", tmp_path / "small", "--scheme", scheme)
    model = lqt.load(tmp_path / "small", dtype=torch.float32, precise=True)
    assert_no_float_layers(model)
    assert_near(logits(model), logits(decoded_by_command(tmp_path / "small")), 1e-3)


def assert_the_commands_codes(model, folder, scheme, *arguments, **options):
    model.save_pretrained(folder / "float")
    statistics = lqt.calibrate(model, [tokens()])
    statistics.save(folder / "importance")
    importance = ["--importance", folder / "importance"] if "4" in scheme else []
    lanequant(
        "quantize", folder / "float", folder / "small", "--scheme", scheme, *importance, *arguments
    )
    lqt.quantize_(model, scheme, statistics=statistics, **options)
    loaded = lqt.load(folder / "small")
    got, want = quantised_weights(model), quantised_weights(loaded)
    assert got.keys() == want.keys()
    for name in want:
        assert (
            got[name]
            .codes()
            .tensors["w"]
            .view(torch.uint8)
            .equal(want[name].codes().tensors["w"].view(torch.uint8))
        )
        assert got[name].decode(torch.float32).equal(want[name].decode(torch.float32)), name
    assert logits(loaded).equal(logits(model))
    return got


@pytest.mark.parametrize("family", ["llama", "mixtral", "qwen3_5_text", "hunyuan_v1_moe"])
@pytest.mark.parametrize("scheme", [scheme for scheme in SCHEMES if scheme != "w4a4"])
def test_quantize_gives_the_commands_codes(family, scheme, tmp_path):
    changes = {
        # Its in_proj_qkv and in_proj_z share a tensor scale.
        "qwen3_5_text": {"head_dim": 32, "layer_types": ["linear_attention", "full_attention"]}
        | {"linear_key_head_dim": 16, "linear_value_head_dim": 16},
        # Its router is called wg.
        "hunyuan_v1_moe": {"head_dim": 32, "num_experts": 32, "moe_topk": 2},
    }
    model = tiny(family, torch.bfloat16, **changes.get(family, {}))
    assert len(assert_the_commands_codes(model, tmp_path, scheme)) >= 12


def test_blocks_that_no_kernel_runs_are_rounded_as_by_the_command(tmp_path):
    model = tiny("llama", torch.bfloat16)
    with pytest.warns(UserWarning, match="No kernel runs blocks of 8|were decoded"):
        assert_the_commands_codes(model, tmp_path, "int4", "--block-size", "8", block_size=8)


def test_blocks_that_straddle_the_experts_matrices(tmp_path):
    model = tiny("mixtral")
    lqt.quantize_(model, "fp8", block_size=64)
    lqt.save(model, tmp_path)
    assert_near(logits(lqt.load(tmp_path)), logits(model), 1e-5)


def test_statistics_have_the_checkpoints_names_and_skip_padding(tmp_path):
    model = tiny("mixtral")
    model.save_pretrained(tmp_path)
    statistics = lqt.calibrate(model, [tokens()[0, :8]])
    stored = load_file(tmp_path / "model.safetensors")
    layers = {name for name in stored if name.split(".")[-2].endswith(("proj", "1", "2", "3"))}
    assert statistics.keys() == layers | {"lm_head.weight"}
    padded = {"input_ids": tokens()[:1], "attention_mask": torch.arange(12)[None] < 8}
    torch.testing.assert_close(dict(lqt.calibrate(model, [padded])), dict(statistics))


def test_gpt_oss_in_its_own_layout(tmp_path):
    model = tiny("gpt_oss")
    model.config.quantization_config = {"quant_method": "mxfp4"}
    model.save_pretrained(tmp_path)
    del model.config.quantization_config
    lqt.quantize_(model, "mxfp4", skip="self_attn")

    def to_blocks(tensors):
        for name, weight in quantised_weights(model).items():
            state = weight.codes().tensors
            del tensors[name]
            tensors[f"{name}_blocks"] = state["w"].unflatten(-1, (-1, 16))
            tensors[f"{name}_scales"] = state["w_scale"]

    edit(tmp_path, to_blocks)
    assert logits(lqt.load(tmp_path)).equal(logits(model))


@pytest.mark.parametrize("has_biases", [False, True])
def test_zero_points_survive_load_and_save(has_biases, tmp_path):
    model = tiny("qwen3_moe", attention_bias=has_biases)
    model.config.quantization_config = {"quant_method": "gptq", "bits": 4, "group_size": 32}
    model.save_pretrained(tmp_path / "gptq")

    def words(*shape):
        return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)

    def to_gptq(tensors):
        for name in [name for name in tensors if name.endswith("proj.weight")]:
            (n, k), layer = tensors.pop(name).shape, name.removesuffix("weight")
            tensors[layer + "qweight"] = words(k // 8, n)
            tensors[layer + "qzeros"] = words(k // 32, n // 8) & 0x77777777
            tensors[layer + "bias"] = torch.zeros(
                n
            ).half()  # Older tools wrote one for every layer.
            tensors[layer + "scales"] = (torch.rand(k // 32, n) / 40).half()

    edit(tmp_path / "gptq", to_gptq)
    loaded = lqt.load(tmp_path / "gptq", precise=True)
    assert_no_float_layers(loaded)
    lqt.save(loaded, tmp_path / "again")
    twin = decoded_by_command(tmp_path / ("again" if has_biases else "gptq"))
    assert_near(logits(loaded), logits(twin), 1e-3)
    assert_near(logits(decoded(loaded, copy.deepcopy(twin))), logits(twin), 1e-4)
    assert logits(lqt.load(tmp_path / "again", precise=True)).equal(logits(loaded))


def test_w4a4_from_elsewhere(tmp_path):
    """It has f16 factors, no channel scale and nothing in its config."""
    model = tiny("llama")
    transforms = lqt.flat_transforms(model, lqt.calibrate(model, [tokens()]))
    for name, t in transforms.items():
        ones = torch.ones_like(t.channel_scale)
        transforms[name] = lqt.Transform(t.left.half(), t.right.half(), ones, 0.9)
    lqt.quantize_(model, "w4a4", transforms=transforms)
    lqt.save(model, tmp_path)
    del model.config.quantization_config
    model.config.save_pretrained(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    theirs = {
        name: tensor.half() if name.endswith("_trans") else tensor.clone()
        for name, tensor in tensors.items()
        if not name.endswith("channel_scale")
    }
    theirs |= {name: t[..., 0] for name, t in theirs.items() if t.dtype == torch.int8}
    save_file(theirs, tmp_path / "model.safetensors")
    assert theirs["model.layers.0.mlp.down_proj.weight"].shape == (64, 96)
    assert logits(lqt.load(tmp_path)).equal(logits(model))


def test_a_config_makes_transformers_load_any_layout_on_our_kernels(tmp_path):
    tiny("mixtral").save_pretrained(tmp_path / "float")
    lanequant("quantize", tmp_path / "float", tmp_path / "small", "--scheme", "nvfp4")
    load = AutoModelForCausalLM.from_pretrained
    model = load(tmp_path / "small", quantization_config=lqt.Config(precise=True))
    assert logits(model).equal(logits(lqt.load(tmp_path / "small", precise=True)))
    with pytest.raises(ValueError, match="already quantised"):
        load(tmp_path / "small", quantization_config=lqt.Config("int8"))


def test_multimodal_model_whose_modules_are_renamed(tmp_path):
    text = tiny("llama", tie_word_embeddings=False).config.to_dict()
    config = AutoConfig.for_model("llava", text_config=text, vision_config=VISION)
    AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path / "float")
    lanequant("quantize", tmp_path / "float", tmp_path / "small", "--scheme", "int8")
    model = lqt.load(tmp_path / "small", precise=True)
    assert isinstance(model.model.language_model.layers[0].mlp.up_proj, lqt.Linear)
    twin = decoded_by_command(tmp_path / "small", AutoModelForImageTextToText)
    assert_near(logits(model), logits(twin), 1e-3)
    lqt.save(model, tmp_path / "again")
    assert logits(lqt.load(tmp_path / "again", precise=True)).equal(logits(model))


@pytest.mark.parametrize(
    ("scheme", "options"), [("nvfp4", []), ("int8", ["--skip", "*layers.1.*experts*"])]
)
@pytest.mark.parametrize("auto_class", [AutoModelForCausalLM, AutoModelForImageTextToText])
def test_llama_4_with_separate_experts(auto_class, scheme, options, tmp_path):
    original = tiny("llama4_text", num_local_experts=4, head_dim=32, intermediate_size_mlp=96)
    if auto_class is AutoModelForImageTextToText:
        vision = VISION | {"vision_output_dim": 32, "projector_input_dim": 32}
        vision |= {"projector_output_dim": 32}
        config = AutoConfig.for_model("llama4", text_config=original.config, vision_config=vision)
        original = auto_class.from_config(config)
    original.save_pretrained(tmp_path / "float")
    lanequant("quantize", tmp_path / "float", tmp_path / "small", "--scheme", scheme, *options)
    model = lqt.load(tmp_path / "small", dtype=torch.float32, precise=True)
    assert any(name.endswith("experts.3.up_proj.weight") for name in quantised_weights(model))
    assert_near(logits(model), logits(decoded_by_command(tmp_path / "small", auto_class)), 1e-3)
    lqt.save(model, tmp_path / "again")
    assert logits(lqt.load(tmp_path / "again", precise=True)).equal(logits(model))
    assert logits(lqt.load(tmp_path / "float")).equal(logits(original))  # It still has stacks.


def test_a_layer_that_cannot_run_is_decoded_and_listed(tmp_path):
    tiny("gpt2").save_pretrained(tmp_path / "model")
    file = tmp_path / "model/model.safetensors"
    lanequant("quantize", file, tmp_path / "small.safetensors", "--scheme", "mxfp8")
    (tmp_path / "small.safetensors").replace(file)
    with pytest.warns(UserWarning, match=r"decoded:(.|\n)*h\.0\.mlp\.c_fc\.weight"):
        model = lqt.load(tmp_path / "model")
    assert "transformer.h.1.attn.c_attn.weight" in model.decoded_weights
    assert_near(logits(model), logits(decoded_by_command(tmp_path / "model")), 1e-5)


@pytest.mark.parametrize(
    ("prefix", "message"),
    [
        ("model.norm.weight", "model.norm.weight: missing"),
        ("model.layers.1.self_attn.q_proj.", "q_proj.weight: missing"),
        ("model.layers.1.self_attn.q_proj.weight_scale", "q_proj.weight"),
        ("model.layers.0.block_sparse_moe.experts.2.w3.", r"gate_up_proj .* experts \[2\]"),
    ],
)
def test_a_missing_tensor_is_an_error(saved, prefix, message):
    edit(saved, lambda found: [found.pop(name) for name in list(found) if name.startswith(prefix)])
    with pytest.raises(ValueError, match=message):
        lqt.load(saved)


def test_a_file_with_an_unusual_name(saved):
    want = logits(lqt.load(saved))
    (saved / "model.safetensors").rename(saved / "gptq_model-4bit-128g.safetensors")
    lqt.load(saved).save_pretrained(saved / "again")
    assert logits(lqt.load(saved / "again")).equal(want)


def test_an_unused_tensor_gets_a_warning(saved):
    want = logits(lqt.load(saved))
    edit(saved, lambda tensors: tensors.update({"model.extra": torch.ones(3)}))
    with pytest.warns(UserWarning, match=r"model\.extra: not used"):
        assert logits(lqt.load(saved)).equal(want)


def test_own_code_runs_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "m"))
    model, folder, witness = tiny("llama"), tmp_path / "model", tmp_path / "ran"
    lqt.quantize_(model, "int4")
    lqt.save(model, folder)
    (folder / "own.py").write_text(
        "from transformers import LlamaConfig, LlamaForCausalLM\n"
        f"open({str(witness)!r}, 'w').close()\n"
        "class Config(LlamaConfig): model_type = 'own'\n"
        "class Model(LlamaForCausalLM): config_class = Config\n"
    )
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps({**config, "model_type": "own"}))
    with pytest.raises(ValueError, match="trust_remote_code"):
        lqt.load(folder)
    assert not witness.exists()
    loaded = lqt.load(folder, trust_remote_code=True)
    assert type(loaded).__name__ == "Model" and logits(loaded).equal(logits(model))


def test_generates_and_keeps_its_tie_and_generation_config(tmp_path):
    model = tiny("llama", torch.bfloat16)
    model.generation_config.max_new_tokens = 5
    lqt.quantize_(model, "int4", head=True)
    lqt.save(model, tmp_path)
    loaded = lqt.load(tmp_path)
    loaded.tie_weights()
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight
    assert loaded.dtype == torch.bfloat16 and not loaded.training
    assert loaded.generate(tokens()).shape == (2, 17)
    assert loaded.generate(tokens()).equal(model.generate(tokens()))
