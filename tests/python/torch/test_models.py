"""transformers models: quantize_, save and load, and the command on either side of them."""

import copy
import json
import shutil
import subprocess
import sysconfig

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import FAMILIES, SCHEMES, assert_near, decoded, quantised_weights, tiny, tokens
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

import lanequant.torch as lqt
from lanequant.torch import _save

pytestmark = pytest.mark.filterwarnings("error:These ")

COMMAND = shutil.which("lanequant", path=sysconfig.get_path("scripts")) or "lanequant"
VISION = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
VISION |= {"num_hidden_layers": 1, "image_size": 28, "patch_size": 14}


def lanequant(*arguments):
    subprocess.run([COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL)


def logits(model):
    with torch.no_grad():
        return model(tokens()).logits


def decoded_by_command(folder, auto_class=AutoModelForCausalLM):
    lanequant("dequantize", "--dtype", "f32", folder, f"{folder}-float")
    model, report = auto_class.from_pretrained(
        f"{folder}-float", dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values())
    return model


def assert_no_float_layers(model):
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1:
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


@pytest.mark.parametrize("scheme", ["int4", "nvfp4", "mxfp4", "mxfp8", "int8"])
def test_quantize_gives_the_commands_weights(scheme, tmp_path):
    model = tiny("llama", torch.bfloat16)
    model.save_pretrained(tmp_path / "float")
    statistics = lqt.calibrate(model, [tokens()])
    statistics.save(tmp_path / "importance")
    importance = ["--importance", tmp_path / "importance"] if "4" in scheme else []
    lanequant("quantize", tmp_path / "float", tmp_path / "small", "--scheme", scheme, *importance)
    lqt.quantize_(model, scheme, statistics=statistics)
    assert logits(lqt.load(tmp_path / "small")).equal(logits(model))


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
            state = weight.state_dict()
            del tensors[name]
            tensors[f"{name}_blocks"] = state["codes"].unflatten(-1, (-1, 16))
            tensors[f"{name}_scales"] = state["scale"]

    edit(tmp_path, to_blocks)
    assert logits(lqt.load(tmp_path)).equal(logits(model))


def test_zero_points_survive_load_and_save(tmp_path):
    model = tiny("qwen3_moe")
    model.config.quantization_config = {"quant_method": "gptq", "bits": 4, "group_size": 32}
    model.save_pretrained(tmp_path / "gptq")

    def words(*shape):
        return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32)

    def to_gptq(tensors):
        for name in [name for name in tensors if name.endswith("proj.weight")]:
            (n, k), layer = tensors.pop(name).shape, name.removesuffix("weight")
            tensors[layer + "qweight"] = words(k // 8, n)
            tensors[layer + "qzeros"] = words(k // 32, n // 8) & 0x77777777
            tensors[layer + "scales"] = (torch.rand(k // 32, n) / 40).half()

    edit(tmp_path / "gptq", to_gptq)
    loaded = lqt.load(tmp_path / "gptq", precise=True)
    assert_no_float_layers(loaded)
    twin = decoded_by_command(tmp_path / "gptq")
    assert_near(logits(loaded), logits(twin), 1e-3)
    assert_near(logits(decoded(loaded, copy.deepcopy(twin))), logits(twin), 1e-4)
    lqt.save(loaded, tmp_path / "again")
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
    model.config.save_pretrained(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    theirs = {
        name: tensor.half() if name.endswith("_trans") else tensor.clone()
        for name, tensor in tensors.items()
        if not name.endswith("channel_scale")
    }
    save_file(theirs, tmp_path / "model.safetensors")
    assert theirs["model.layers.0.mlp.down_proj.weight"].shape == (64, 96)
    assert logits(lqt.load(tmp_path)).equal(logits(model))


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


def test_an_unused_tensor_is_an_error(saved):
    edit(saved, lambda tensors: tensors.update({"model.extra": torch.ones(3)}))
    with pytest.raises(ValueError, match=r"model\.extra: not used"):
        lqt.load(saved)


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


def test_transformers_neither_writes_nor_reads_our_weights(saved, tmp_path):
    with pytest.raises(TypeError, match=r"lanequant\.torch\.save"):
        lqt.load(saved).save_pretrained(tmp_path / "other")
    with pytest.raises(ValueError, match="quant_method"):
        AutoModelForCausalLM.from_pretrained(saved)


def test_save_replaces_only_a_model_and_only_with_force(saved, monkeypatch):
    model = lqt.load(saved)
    (saved / "notes.txt").write_text("mine")
    before = {path.name: path.read_bytes() for path in saved.iterdir()}
    with pytest.raises(FileExistsError, match="force=True"):
        lqt.save(model, saved)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(_save, "_write_configs", lambda *_: 1 / 0)
        lqt.save(model, saved, force=True)
    assert {path.name: path.read_bytes() for path in saved.iterdir()} == before

    monkeypatch.setattr(_save, "SHARD_BYTES", 50_000)
    lqt.save(model, saved, force=True)
    assert (saved / "notes.txt").exists() and not (saved / "model.safetensors").exists()
    assert len(list(saved.glob("*.safetensors"))) > 2
    assert logits(lqt.load(saved)).equal(logits(model))
