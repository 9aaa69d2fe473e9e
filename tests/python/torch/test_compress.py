"""python -m lanequant.compress, to a folder. tests/compress has the GGUF files."""

import json
import re
from pathlib import Path
from unittest import mock

import pytest
import torch
from compressing import TEXT, compress, save_source, save_tokenizer
from safetensors.torch import load_file, save_file
from tiny_models import COMMON, assert_near, lanequant, logits, tiny, tokens
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer

import lanequant.torch as lqt
from lanequant.compress._divergence import describe_divergence


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text(TEXT, encoding="utf-8")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def outline(folder):
    tensors = load_file(f"{folder}/model.safetensors")
    return {name: (tensor.dtype, tensor.shape) for name, tensor in tensors.items()}


def refusal(*arguments):
    before = set(Path().iterdir())
    with pytest.raises(SystemExit) as stopped:
        compress(*arguments)
    assert set(Path().iterdir()) == before
    return str(stopped.value)


@pytest.mark.parametrize(
    ("family", "scheme", "dtype"),
    [
        ("llama", "int4", torch.float16),
        ("llama", "mxfp4", torch.bfloat16),
        ("phi3", "nvfp4", torch.bfloat16),
        ("gemma3_text", "int4", torch.float32),
        ("mixtral", "int4", torch.bfloat16),
        ("qwen3_moe", "nvfp4", torch.bfloat16),
        ("deepseek_v3", "int4", torch.bfloat16),
    ],
)
def test_a_folder_is_the_commands_with_better_codes(family, scheme, dtype, capsys):
    model = save_source("in", family, dtype=dtype)
    compress("in", "out", "--scheme", scheme, "--tokens", 2048)
    assert re.fullmatch(r"Wrote .* MB.*\nKL divergence .*: 0\.\d+\n", capsys.readouterr().out)
    lanequant("quantize", "in", "plain", "--scheme", scheme)
    assert outline("out") == outline("plain")
    weights = {"model.safetensors": b""}
    assert contents("out") | weights == contents("plain") | weights

    fresh = torch.randint(160, (32, 48), generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        wanted = model.float()(fresh).logits
        ours, plain = (
            lqt.load(name, dtype=torch.float32)(fresh).logits for name in ("out", "plain")
        )
    assert (ours - wanted).norm() < 0.95 * (plain - wanted).norm()


def test_transformers_runs_it_by_itself():
    pytest.importorskip("compressed_tensors")
    save_source("in", "llama", dtype=torch.bfloat16)
    compress("in", "out", "--scheme", "int4")
    assert_near(logits(AutoModelForCausalLM.from_pretrained("out")), logits(lqt.load("out")), 0.05)


def test_stacked_experts_and_unused_tensors():
    model = save_source("in", "qwen3_moe")
    extra = {"mtp.norm.weight": torch.randn(64)}
    save_file(model.state_dict() | extra, "in/model.safetensors", {"format": "pt"})
    compress("in", "out", "--scheme", "int4", "--text", "text")
    lanequant("quantize", "in", "plain", "--scheme", "int4")
    assert outline("out") == outline("plain")
    assert load_file("out/model.safetensors")["mtp.norm.weight"].equal(extra["mtp.norm.weight"])


def test_only_chats_have_special_tokens_and_some_texts_start_from_punctuation():
    model = save_source("in", "llama")
    tokenizer = AutoTokenizer.from_pretrained("in")
    sequences = torch.cat(lqt.generate_samples(model, tokenizer, count=100, length=64))
    chats, others = sequences[1::5], sequences[torch.arange(100) % 5 != 1]
    special = tokenizer.convert_tokens_to_ids("<unk>")
    assert set(tokenizer.batch_decode(chats[:, :1])) == {"class"}
    assert special in chats and special not in others
    assert not re.search(r"\w", tokenizer.decode(sequences[2::5, 0]))


def test_the_seed_settles_the_output():
    save_source("in", "llama")
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        compress("in", name, "--scheme", "nvfp4", "--seed", seed)
    assert contents("a") == contents("b") != contents("c")


def test_text_as_windows_saves_it():
    save_source("in", "llama")
    compress("in", "clean", "--scheme", "int4", "--text", "text")
    for encoding in ("utf-8-sig", "utf-16"):
        Path("other").write_text(TEXT, encoding=encoding, newline="\r\n")
        compress("in", encoding, "--scheme", "int4", "--text", "other")
        assert contents(encoding) == contents("clean")
    for data, words in ((b"caf\xe9 " * 99, "not text in UTF-8"), (b"a few words", "has 3 tokens")):
        Path("other").write_bytes(data)
        assert words in refusal("in", "out", "--scheme", "int4", "--text", "other")


def test_an_encoder_needs_text(capsys):
    AutoModel.from_config(AutoConfig.for_model("bert", **COMMON)).save_pretrained("in")
    save_tokenizer("in")
    assert "--text" in refusal("in", "out", "--scheme", "int4")
    compress("in", "out", "--scheme", "int4", "--text", "text")
    assert float(capsys.readouterr().out.split()[-1]) < 0.2


def test_nothing_is_overwritten_or_half_written():
    save_source("in", "llama")
    options = "--scheme", "int4", "--text", "text"
    compress("in", "out", *options)
    before = contents("out")
    with mock.patch("lanequant.compress._steps.feed_errors_back", side_effect=AssertionError):
        assert "--force" in refusal("in", "out", *options)
        assert "is the input" in refusal("in", "in", *options, "--force")
    with mock.patch("lanequant._output._copied_parts", side_effect=KeyboardInterrupt):
        assert refusal("in", "out", *options, "--force") == "130"
    assert contents("out") == before
    compress("in", "out", "--scheme", "nvfp4", "--text", "text", "--force")
    assert contents("out") != before
    assert "is quantised" in refusal("out", "again", *options)


def test_a_model_too_large_for_the_memory_is_refused_from_its_config():
    Path("in").mkdir()
    config = {"model_type": "llama", "hidden_size": 1 << 17, "intermediate_size": 1 << 19}
    Path("in/config.json").write_text(json.dumps(config))
    assert re.search(r"needs about \d+\.\d GB", refusal("in", "out", "--scheme", "int4"))


def test_a_model_that_gives_nan_is_not_called_exact():
    broken = tiny("llama")
    broken.model.norm.weight.data[0] = torch.nan
    assert describe_divergence(tiny("llama"), broken, [tokens()]).endswith(": nan")


def test_gguf_needs_its_ending_and_llama_cpp(capsys):
    save_source("in", "llama")
    assert refusal("in", "out", "--scheme", "q4_k") == "2"
    assert "must end in .gguf" in capsys.readouterr().err
    assert "scripts/llama-cpp" in refusal("in", "x.gguf", "--scheme", "q4_k", "--llama-cpp", "in")
