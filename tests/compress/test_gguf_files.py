"""A GGUF file holds our codes exactly, and llama.cpp gives the predictions that we measured."""

import os
import re
from pathlib import Path
from unittest import mock

import gguf
import numpy as np
import pytest
import sentencepiece
import torch
from compressing import TEXT, compress, save_source
from safetensors.torch import load_file, save_file

from lanequant.compress import _steps
from lanequant.compress._llama_cpp import CONVERTER, LlamaCpp
from lanequant.compress._rows import Rows

LLAMA_CPP = Path(os.environ.get("LLAMA_CPP_BUILD", "build-llama")).absolute()
SIZES = {"hidden_size": 256, "num_attention_heads": 4, "vocab_size": 384, "initializer_range": 0.03}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text(TEXT, encoding="utf-8")


def make_source(family, **changes):
    """The converter knows BPE tokenisers by their hashes, but takes any from SentencePiece."""
    save_source("in", family, dtype=torch.bfloat16, **SIZES | changes)
    sentencepiece.SentencePieceTrainer.train(
        input="text",
        model_prefix="in/tokenizer",
        vocab_size=384,
        byte_fallback=True,
        minloglevel=2,
    )


def write(scheme, *options):
    """Returns the float model and the quantised one that the command compared."""
    with mock.patch.object(
        _steps, "describe_divergence", wraps=_steps.describe_divergence
    ) as judge:
        compress(
            "in", "x.gguf", "--scheme", scheme, "--text", "text", "--llama-cpp", LLAMA_CPP, *options
        )
    return judge.call_args.args[:2]


def files():
    return {path.name for path in Path().iterdir()}


def values_of(tensors, name):
    values = gguf.dequantize(tensors[name].data, tensors[name].tensor_type)
    scale = tensors.get(name.replace(".weight", ".scale"))
    return values * scale.data.reshape(*values.shape[:-2], 1, 1) if scale else values


def rows_in(values):
    return {row.tobytes() for row in (np.asarray(values) + 0).reshape(-1, values.shape[-1])}


def divergence_from_float():
    programs = LlamaCpp(LLAMA_CPP, ("llama-perplexity",))
    programs.run(CONVERTER, "in", "--outtype", "f32", "--outfile", "float.gguf")
    options = "-f", "text", "-c", "64", "--chunks", "16", "--kl-divergence-base", "logits"
    programs.run("llama-perplexity", *options, "-m", "float.gguf")
    report = programs.run("llama-perplexity", *options, "-m", "x.gguf", "--kl-divergence")
    return float(re.search(r"Mean +KLD: *(\S+)", report)[1])


def divergence_in_pytorch(original, model):
    """On llama-perplexity's tokens. It starts each chunk with BOS, and judges the second half."""
    tokens = torch.tensor(np.fromfile("logits", np.int32, 16 * 64, offset=20)).long().view(16, 64)
    tokens[:, 0] = 1
    with torch.no_grad():
        p, q = (m.float()(tokens).logits[:, 32:-1].log_softmax(-1) for m in (original, model))
    return (p.exp() * (p - q)).sum(-1).mean().item()


@pytest.mark.parametrize(
    ("family", "scheme"),
    [("llama", "q4_k"), ("llama", "mxfp4"), ("mixtral", "nvfp4"), ("phi3", "q4_0")],
)
def test_the_file_has_our_codes_and_runs(family, scheme):
    make_source(family, intermediate_size=256, num_key_value_heads=2)
    original, model = write(scheme)
    assert files() == {"in", "text", "x.gguf"}
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader("x.gguf").tensors}
    layers = [
        name for name in tensors if re.search(r"blk.*(attn|ffn)(?!.*norm|_gate_inp).*weight", name)
    ]
    assert {tensors[name].tensor_type.name for name in layers} == {scheme.upper()}
    assert tensors.get("output.weight", tensors["token_embd.weight"]).tensor_type.name == "Q6_K"

    in_file = set().union(*(rows_in(values_of(tensors, name)) for name in layers))
    weights = [weight for weight in model.parameters() if hasattr(weight, "codes")]
    assert in_file == set().union(*(rows_in(weight.decode(torch.float32)) for weight in weights))
    assert divergence_from_float() == pytest.approx(divergence_in_pytorch(original, model), rel=0.2)


def test_the_head_is_closer_than_llama_quantize_makes_it():
    make_source("llama", intermediate_size=256, tie_word_embeddings=False)
    tensors = load_file("in/model.safetensors")
    tensors["model.norm.weight"][::50] = 30
    save_file(tensors, "in/model.safetensors", {"format": "pt"})
    original, _ = write("q4_0")
    programs = LlamaCpp(LLAMA_CPP, ("llama-quantize",))
    programs.run(CONVERTER, "in", "--outtype", "f32", "--outfile", "float.gguf")
    programs.run("llama-quantize", "float.gguf", "theirs.gguf", "Q4_0")

    def error(path):
        values = values_of({t.name: t for t in gguf.GGUFReader(path).tensors}, "output.weight")
        return (inputs @ (torch.from_numpy(values) - tensors["lm_head.weight"]).T).norm()

    inputs = original.model(torch.arange(384).view(-1, 48))[0].detach().float()
    assert error("x.gguf") < 0.6 * error("theirs.gguf")


def test_rows_that_the_type_does_not_fit_get_llama_quantizes_types():
    make_source("llama", intermediate_size=96)
    Path("x.gguf").write_text("precious")
    with pytest.raises(SystemExit, match="--force"):
        write("q4_k")
    with (
        mock.patch("gguf.GGUFWriter.write_tensors_to_file", side_effect=OSError("full")),
        pytest.raises(SystemExit, match="full"),
    ):
        write("q4_k", "--force")
    assert Path("x.gguf").read_text() == "precious" and len(files()) == 3

    Path("in/model.safetensors").chmod(0o600)
    write("q4_k", "--force")
    assert Path("x.gguf").stat().st_mode & 0o777 == 0o600
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader("x.gguf").tensors}
    assert (types["blk.1.ffn_up.weight"], types["blk.1.ffn_down.weight"]) == ("Q4_K", "Q5_0")
    assert divergence_from_float() < 0.01


@pytest.mark.parametrize("is_joined_to_floats", [False, True])
def test_a_tensor_that_is_not_all_codes_is_not_rounded_to_4_bits_again(
    monkeypatch, is_joined_to_floats
):
    make_source("llama", intermediate_size=256)
    find, moved = Rows.find, "blk.1.ffn_down.weight"
    no_rows = {"model.embed_tokens.weight": (torch.arange(0), torch.arange(0))}

    def find_otherwise(rows, tensor):
        if tensor.name != moved:
            return find(rows, tensor)
        return find(rows, tensor) | no_rows if is_joined_to_floats else None

    monkeypatch.setattr(Rows, "find", find_otherwise)
    with pytest.warns(UserWarning, match=moved):
        _, model = write("q4_k")
    values = values_of({t.name: t for t in gguf.GGUFReader("x.gguf").tensors}, moved)
    wanted = model.model.layers[1].mlp.down_proj.weight.decode(torch.float32).numpy()
    assert np.linalg.norm(values - wanted) < 0.01 * np.linalg.norm(wanted)


def test_nvfp4_is_not_trusted_without_a_figure(tmp_path):
    output = object.__new__(_steps.GgufFile)
    output._scratch, output._draft, output._programs = tmp_path, tmp_path / "x", mock.Mock()
    output._programs.run.return_value = "The last lines are lost."
    with pytest.raises(ValueError, match="can't be checked"):
        output._check_against(tmp_path / "reference")
    output._programs.run.side_effect = ["", "The last lines are lost.", "Mean KLD: -nan"]
    with pytest.raises(ValueError, match="ignores the tensor scales"):
        output._check_against(tmp_path / "reference")


def test_a_model_that_llama_cpp_lacks_is_refused_at_the_start():
    save_source("in", "opt")
    with (
        mock.patch.object(_steps, "feed_errors_back", side_effect=AssertionError),
        pytest.raises(SystemExit, match="not supported"),
    ):
        write("q4_0")
    assert files() == {"in", "text"}
