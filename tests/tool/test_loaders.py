"""The rules that make a folder load. test_transformers.py runs the loader itself."""

import re

import numpy as np
import pytest
from support import gaussian, llama, read, read_json, refuse, report, succeed, tensor, write_folder


def quantised_layers(folder):
    return {name.split(".")[-2] for name in read(folder) if "weight_scale" in name}


def quantization_config(folder):
    return read_json(f"{folder}/config.json")["quantization_config"]


def square(*modules):
    return {f"{module}.weight": gaussian(128, 128) for module in modules}


def is_ignored(folder, module):
    """As transformers decides it, by the name that the module has once it is loaded."""
    config = quantization_config(folder)
    if config["quant_method"] == "fp8":
        return any(re.match(rf"({key})(\.|$)", module) for key in config["modules_to_not_convert"])
    return any(
        re.match(key[3:], module) if key.startswith("re:") else key == module
        for key in config["ignore"]
    )


def test_fp8_config_is_what_loaders_want():
    write_folder("in", *llama())
    succeed("quantize", "in", "out")
    config, kept = quantization_config("out"), ["lm_head", "model.embed_tokens"]
    assert config.pop("modules_to_not_convert")[:2] == kept
    assert config == {
        "quant_method": "fp8",
        "fmt": "e4m3",
        "activation_scheme": "dynamic",
        "weight_block_size": [128, 128],
        "ignored_layers": kept,
    }
    succeed("quantize", "in", "pow2", "--pow2-scales")
    assert quantization_config("pow2")["scale_fmt"] == "ue8m0"


@pytest.mark.parametrize(("hidden", "kv", "side"), [(256, 128, 128), (576, 192, 64), (128, 32, 32)])
def test_the_block_is_the_largest_that_fits(hidden, kv, side):
    write_folder("in", *llama(hidden, kv))
    assert f"Blocks: {side}x{side}" in succeed("quantize", "in", "out")
    assert quantization_config("out")["weight_block_size"] == [side, side]
    assert len(quantised_layers("out")) == 7


def test_one_thin_layer_does_not_shrink_every_block():
    write_folder(
        "in", {"0.a_proj.weight": gaussian(32, 128), "0.b_proj.weight": gaussian(4096, 128)}
    )
    assert "Blocks: 128x128" in succeed("quantize", "in", "out")


def test_a_given_block_that_leaves_most_float_is_refused():
    first, second = llama()
    wide = {
        name: gaussian(*(1088 if n == 256 else n for n in t.shape)) for name, t in second.items()
    }
    write_folder("in", first, wide)
    assert "only 13%" in refuse("quantize", "in", "out", "--block-size=128")
    assert "Blocks: 64x64" in succeed("quantize", "in", "out")


def test_undivided_weights_stay_float_with_those_fused_to_them():
    write_folder("in", *llama(kv=64))
    summary = succeed("quantize", "in", "out", "--block-size=128")
    assert quantised_layers("out") == {"o_proj", "gate_proj", "up_proj", "down_proj"}
    for module in (f"model.layers.0.self_attn.{letter}_proj" for letter in "qkv"):
        assert module in quantization_config("out")["ignored_layers"] and module in summary


def test_patterns_cannot_make_a_folder_that_loaders_misread():
    write_folder("in", *llama(), square(*(f"0.experts.{i}.w{j}" for i in (0, 1) for j in (1, 2))))
    succeed(
        "quantize", "in", "out", "--skip=up_proj", "--skip=1.w2", "--only=*", "--only=embed_tokens"
    )
    assert quantised_layers("out") == {"q_proj", "k_proj", "v_proj", "o_proj", "down_proj"}


def test_any_matrix_in_a_block_is_a_layer_and_none_outside():
    layers = square("h.0.mixer", "h.0.other", "h.1.mixer", "h.1.other")
    write_folder("in", layers | square("cls.dense", "h.0.rel_pos_emb", "mtp.0.shared_head.dense"))
    succeed("quantize", "in", "out")
    assert quantised_layers("out") == {"mixer", "other"}


@pytest.mark.parametrize("scheme", ["fp8", "int4"])
def test_float_modules_are_ignored_under_the_names_that_loaders_give_them(scheme):
    text, vision = "language_model.model.layers", "vision_tower.vision_model.encoder.layers"
    layers = (f"{stack}.{i}.mlp.fc{j}" for stack in (text, vision) for i in (1, 11) for j in (1, 2))
    write_folder("in", square(*layers, f"{text}.1.moe.gate", "projector.linear_1"))
    skipped = ["--skip=vision*fc2", f"--skip={text}.1.mlp.fc1"]
    succeed("quantize", "in", "out", "--scheme", scheme, *skipped)
    text, vision = "model.language_model.layers", "model.vision_tower.encoder.layers"
    for module in (f"{vision}.11.mlp.fc2", f"{text}.1.mlp.fc1", f"{text}.1.mlp.gate"):
        assert is_ignored("out", module)
    assert is_ignored("out", "model.projector.linear_1") and is_ignored("out", "tied.decoder")
    for module in (f"{vision}.1.mlp.fc1", f"{text}.11.mlp.fc1", f"{text}.1.mlp.fc2"):
        assert not is_ignored("out", module)


@pytest.mark.parametrize("scheme", ["fp8", "int8"])
@pytest.mark.parametrize("name", ["a(b", "a|h", "re:.*", ".*", "a[0]+\\", "h.0.a(b|c", "h.0.re:.*"])
def test_a_name_stays_text(scheme, name):
    write_folder("in", square(name, "h.0.up_proj", "h.0.c"))
    succeed("quantize", "in", "out", "--scheme", scheme, "--only=up_proj", "--only=0.c")
    assert is_ignored("out", name) and is_ignored("out", f"model.{name}")
    assert not is_ignored("out", "h.0.c") and not is_ignored("out", "h.0.up_proj")


@pytest.mark.parametrize(
    ("model_type", "scheme", "kept"),
    [
        ("gpt2", "int8", {"c_proj"}),
        ("gpt_bigcode", "int8", set()),
        ("gpt_bigcode", "fp8", {"dt_proj", "eh_proj", "wo"}),
    ],
)
def test_layers_that_loaders_would_not_scale(model_type, scheme, kept):
    layers = {"c_proj", "dt_proj", "eh_proj", "wo", "wi", "q", "k"}
    tensors = square(*(f"h.0.DenseReluDense.{layer}" for layer in layers))
    write_folder("in", tensors, text_config={"model_type": model_type})
    succeed("quantize", "in", "out", "--scheme", scheme)
    assert quantised_layers("out") == layers - kept


def test_models_without_a_remedy_are_refused_with_the_reason():
    write_folder("falcon", square("h.0.dense"), model_type="falcon")
    assert "custom layer" in refuse("quantize", "falcon", "out")
    stack = {"h.0.moe.input_linear.weight": gaussian(4, 128, 128)}
    write_folder("granite", square("h.0.q_proj") | stack)
    assert "stacked experts" in refuse("quantize", "granite", "out")
    succeed("quantize", "granite", "out", "--skip=moe")


@pytest.mark.parametrize("scheme", ["mxfp8", "mxfp4", "nvfp4"])
@pytest.mark.parametrize("config", [{"torch_dtype": "float16"}, {}])
def test_a_model_becomes_bf16_if_the_loader_decodes_to_that(scheme, config):
    write_folder("in", {"0.up_proj.weight": gaussian(32, 32, dtype="F16")}, **config)
    assert "bfloat16" in succeed("quantize", "in", "out", "--scheme", scheme)
    assert read_json("out/config.json")[next(iter(config), "dtype")] == "bfloat16"


def stacks(transposed):
    shapes = {"gate_up_proj": (3, 1088, 160), "down_proj": (3, 160, 544)}
    return {
        f"layers.0.mlp.experts.{name}": gaussian(*((e, k, n) if transposed else (e, n, k)))
        for name, (e, n, k) in shapes.items()
    }


@pytest.mark.parametrize("threads", [1, 64])
@pytest.mark.parametrize(
    ("model_type", "scheme"), [("llama4", "int8"), ("llama4", "int4"), ("qwen3_5_moe", "fp8")]
)
def test_stacked_experts_are_split(model_type, scheme, threads):
    stacked, apart = stacks(model_type == "llama4"), {}
    for name, stack in stacked.items():
        start, _, last = name.rpartition(".")
        layers = ["gate_proj", "up_proj"] if last == "gate_up_proj" else [last]
        for i, matrix in enumerate(stack.values):
            parts = np.split(matrix.T if model_type == "llama4" else matrix, len(layers))
            for layer, part in zip(layers, parts, strict=True):
                apart[f"{start}.{i}.{layer}.weight"] = tensor("BF16", part)
    for name, tensors in (("stacked", stacked), ("apart", apart)):
        write_folder(name, tensors, model_type=model_type)
        succeed("quantize", name, f"{name}-out", "--scheme", scheme, "--threads", threads)
    assert read("stacked-out") == read("apart-out")


def test_llama_4_gets_its_stacks_back():
    write_folder("in", stacks(True) | square("layers.0.q_proj"), model_type="llama4")
    succeed("quantize", "in", "small", "--scheme=int8")
    succeed("dequantize", "small", "back", "--threads=64")
    summary, _ = report("compare", "in", "back")
    assert summary["unmatched"] == 0 and summary["relative_error"] < 0.01

    succeed("quantize", "in", "float", "--scheme=int8", "--skip=experts")
    assert "layers.0.mlp.experts.2.up_proj.weight" in read("float")
    succeed("dequantize", "float", "same")
    assert stacks(True).items() <= read("same").items()


@pytest.mark.parametrize("size", [1, 0.01])
def test_experts_have_real_global_scales(size):
    values = {f"h.0.experts.{i}.w1.weight": gaussian(32, 128).values * size / 4**i for i in (0, 1)}
    write_folder("in", {name: tensor("BF16", x) for name, x in values.items()})
    succeed("quantize", "in", "out", "--scheme=nvfp4")
    for name, x in values.items():
        assert read("out")[name + "_global_scale"].values == pytest.approx(
            2688 / abs(x).max(), 0.01
        )
        assert read("out")[name + "_scale"].values.min() >= 2**-6  # Marlin reads less as zero
    assert report("compare", "in", "out")[0]["relative_error"] < 0.1


@pytest.mark.parametrize(
    ("model_type", "options", "asked"),
    [
        ("llama", "--scheme=int4 --skip=o_proj", False),
        ("siglip_vision_model", "--scheme=int8", False),
        ("siglip_vision_model", "--scheme=int4", True),
        ("vit", "--scheme=int8 --skip=query", True),
    ],
)
def test_transformers_is_asked_to_decode_at_once_only_where_it_must(model_type, options, asked):
    write_folder("in", square("h.0.query", "h.0.o_proj"), model_type=model_type)
    succeed("quantize", "in", "out", *options.split())
    assert quantization_config("out").get("dequantize", False) == asked


@pytest.mark.parametrize(
    ("options", "refusing"),
    [
        ("fp8", set()),
        ("int4", set()),
        ("mxfp4", set()),
        ("int8", {"transformers"}),
        ("nvfp4", {"transformers"}),
        ("mxfp8", {"transformers", "SGLang"}),
        ("int4 --skip=experts", {"transformers"}),
        ("fp8 --block-size=64", {"vLLM and SGLang"}),
        ("int4 --block-size=8", {"vLLM and SGLang"}),
    ],
)
def test_the_summary_says_which_loaders_will_refuse(options, refusing):
    write_folder("in", square("h.0.experts.0.w1", "h.0.q_proj"), model_type="mixtral")
    summary = succeed("quantize", "in", "out", "--scheme", *options.split())
    assert set(re.findall("^(.*) will refuse it", summary, re.MULTILINE)) == refusing
    assert ("from_pretrained" in summary) == ("transformers" not in refusing)
