"""Model folders: shards, index, config.json and the other files."""

import json
from pathlib import Path

import pytest
from support import (
    INDEX,
    SCHEMES,
    gaussian,
    llama,
    read,
    read_json,
    refuse,
    succeed,
    write,
    write_folder,
)

FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"


def files(folder):
    return {str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file()}


def quantised_layers(folder):
    return {name.split(".")[-2] for name, t in read(folder).items() if t.dtype == "F8_E4M3"}


def check_index(folder):
    shards = {path.name: read(path) for path in Path(folder).glob("*.safetensors")}
    index = read_json(f"{folder}/{INDEX}")
    assert index["weight_map"] == {name: shard for shard in shards for name in shards[shard]}
    assert index["metadata"]["total_size"] == sum(len(t.data) for t in read(folder).values())


@pytest.mark.parametrize("scheme", SCHEMES)
def test_round_trip(scheme):
    write_folder("in", *llama(), model_type="llama", torch_dtype="bfloat16")
    succeed("quantize", "in", "small/", "--scheme", scheme)
    assert "quantization_config" in read_json("small/config.json")
    succeed("dequantize", "small", "back")
    for folder in ("small", "back"):
        assert files(folder) == files("in")
        check_index(folder)
    assert read_json(f"back/{INDEX}")["metadata"]["total_parameters"] == 7
    assert read_json("back/config.json") == read_json("in/config.json")
    assert {k: t[:2] for k, t in read("back").items()} == {k: t[:2] for k, t in read("in").items()}


def test_fp8_config_is_what_loaders_want():
    write_folder("in", *llama())
    succeed("quantize", "in", "out")
    kept = ["lm_head", "model.embed_tokens"]
    assert read_json("out/config.json")["quantization_config"] == {
        "quant_method": "fp8",
        "fmt": "e4m3",
        "activation_scheme": "dynamic",
        "weight_block_size": [128, 128],
        "modules_to_not_convert": kept,
        "ignored_layers": kept,
    }
    succeed("quantize", "in", "pow2", "--pow2-scales")
    assert read_json("pow2/config.json")["quantization_config"]["scale_fmt"] == "ue8m0"


def test_undivided_weights_stay_float_with_those_fused_to_them():
    write_folder("in", *llama(kv=64))
    summary = succeed("quantize", "in", "out")
    assert quantised_layers("out") == {"o_proj", "gate_proj", "up_proj", "down_proj"}
    ignored = read_json("out/config.json")["quantization_config"]["ignored_layers"]
    for module in (f"model.layers.0.self_attn.{letter}_proj" for letter in "qkv"):
        assert module in ignored and module in summary


def test_patterns_cannot_make_a_folder_that_loaders_misread():
    experts = {f"0.experts.{i}.w{j}.weight": gaussian(128, 128) for i in (0, 1) for j in (1, 2)}
    write_folder("in", *llama(), experts)
    succeed(
        "quantize", "in", "out", "--skip=up_proj", "--skip=1.w2", "--only=*", "--only=embed_tokens"
    )
    assert quantised_layers("out") == {"q_proj", "k_proj", "v_proj", "o_proj", "down_proj"}


def test_a_block_that_divides_nothing_gets_a_suggestion():
    write_folder("in", *llama(hidden=192, kv=64))
    assert "--block-size 64x64 fits" in refuse("quantize", "in", "out")
    succeed("quantize", "in", "out", "--block-size", "64x64")
    assert len(quantised_layers("out")) == 7


def test_conv1d_layers_stay_float():
    tensors = {
        "h.0.attn.c_attn.weight": gaussian(128, 384),
        "h.0.mlp.c_proj.weight": gaussian(128, 128),
    }
    write_folder("gpt2", tensors, model_type="gpt2")
    assert "Conv1D" in refuse("quantize", "gpt2", "out")
    write_folder("linear", tensors, model_type="gpt_bigcode")
    succeed("quantize", "linear", "out")
    assert quantised_layers("out") == {"c_attn", "c_proj"}


def test_config_keeps_its_spelling():
    lines = [
        '"eps": 1e-05',
        '"limit": Infinity',
        '"low": -Infinity',
        '"rope": 10000.0',
        '"n": -3',
        '"big": 1000000000000000019884624838656',
        r'"text": "é 1.5 \" NaN \\"',
    ]
    text = "\ufeff{" + ",\r\n".join(lines) + "}"
    (write_folder("in", *llama()) / "config.json").write_text(text, encoding="utf-8")
    succeed("quantize", "in", "out")
    written = Path("out/config.json").read_text(encoding="utf-8")
    assert written.startswith("{\n  " + ",\n  ".join(lines))


@pytest.mark.parametrize(
    "name", ["../outside.safetensors", "ABSOLUTE", "a/../../outside.safetensors", "..", 7]
)
def test_a_shard_name_cannot_leave_the_folder(name):
    write("outside.safetensors", {"up_proj.weight": gaussian(128, 128)})
    name = str(Path("outside.safetensors").resolve()) if name == "ABSOLUTE" else name
    (write_folder("in", *llama()) / INDEX).write_text(
        json.dumps({"weight_map": {"up_proj.weight": name}})
    )
    assert "inside the model's folder" in refuse("quantize", "in", "out")


def test_inconsistent_folders():
    first, second = llama()
    folder = write_folder("in", first, second)
    write(folder / SECOND, second | first)
    assert "is in both" in refuse("quantize", "in", "out")
    del second["model.norm.weight"]
    write(folder / SECOND, second)
    assert f"puts model.norm.weight in {SECOND}, but" in refuse("quantize", "in", "out")
    (folder / SECOND).rename(folder / "model.safetensors")
    assert "remove the stale one" in refuse("quantize", "in", "out")
    (folder / "model.safetensors").unlink()
    assert f"{SECOND}: No such file" in refuse("quantize", "in", "out")
    (folder / INDEX).write_text('{"weight_map": {"a": ')
    assert f"{INDEX}: invalid JSON at line 1" in refuse("quantize", "in", "out")
    (folder / INDEX).unlink()
    assert "has no index" in refuse("quantize", "in", "out")
    (folder / FIRST).unlink()
    assert "no .safetensors file" in refuse("quantize", "in", "out")


def test_shards_without_an_index_get_one():
    (write_folder("in", *llama()) / INDEX).unlink()
    succeed("quantize", "in", "out")
    check_index("out")
