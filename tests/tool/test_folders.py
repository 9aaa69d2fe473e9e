"""Model folders: shards, index, config.json and the other files."""

import json
from pathlib import Path

import pytest
from support import (
    INDEX,
    SCHEMES,
    files,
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


def test_a_pipeline_is_converted_part_by_part():
    Path("in").mkdir()
    Path("in/model_index.json").write_text("{}")
    write_folder("in/transformer", {"blocks.0.attn.to_q.weight": gaussian(128, 128)})
    write_folder("in/vae", {"conv_in.weight": gaussian(16, 16, 3, 3)})
    assert "Not quantised: vae/" in succeed("quantize", "in", "small", "--scheme", "nvfp4")
    assert "blocks.0.attn.to_q.weight_packed" in read("small/transformer")
    succeed("dequantize", "small", "back")
    assert files("small") == files("back") == files("in")
    assert read("back/vae") == read("in/vae")
    assert read("back/transformer").keys() == read("in/transformer").keys()


def test_files_that_describe_the_old_scheme_are_dropped():
    write_folder("in", *llama())
    succeed("quantize", "in", "first")
    Path("first/quantize_config.json").write_text("{}")
    for command in ("quantize", "dequantize"):
        assert "Left out: quantize_config.json" in succeed(command, "first", command)
        assert files(command) == files("in")


def test_the_summary_ends_with_the_next_step():
    write_folder("in", *llama(), model_type="llama")
    assert "from_pretrained" in succeed("quantize", "in", "fp8").splitlines()[-1]
    assert "dequantize" in succeed("quantize", "in", "hif8", "--scheme=hif8").splitlines()[-1]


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
