"""Embedding models from the real sentence-transformers."""

import string

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tiny_models import COMMON, assert_near, lanequant, quantised_weights

import lanequant.torch as lqt

TEXTS = ["a cat sat", "on the mat", "and then it slept for a long time"]


def embed(model):
    return model.encode(TEXTS, convert_to_tensor=True)


@pytest.fixture
def source(tmp_path):
    """A small BERT, with its pooling."""
    torch.manual_seed(0)
    letters = string.ascii_lowercase
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    transformers.BertTokenizer({w: n for n, w in enumerate(words)}).save_pretrained(
        tmp_path / "bert"
    )
    transformers.BertModel(transformers.BertConfig(**COMMON)).save_pretrained(tmp_path / "bert")
    SentenceTransformer(str(tmp_path / "bert"), device="cpu").save(str(tmp_path / "float"))
    return str(tmp_path / "float")


def test_quantise_save_and_load(source, tmp_path):
    model = SentenceTransformer(source)
    want = embed(model)
    lqt.quantize_(model, "int8")
    assert_near(embed(model), want, 0.03)
    on_loading = SentenceTransformer(
        source, model_kwargs={"quantization_config": lqt.Config("int8")}
    )
    assert embed(on_loading).equal(embed(model))
    lqt.save(model, tmp_path / "small")
    model.save_pretrained(source)
    for folder in (source, str(tmp_path / "small")):
        assert embed(SentenceTransformer(folder)).equal(embed(model))


def test_a_dense_layer_of_its_own_is_saved_too(source, tmp_path):
    model = SentenceTransformer(source).append(modules.Dense(64, 32))
    lqt.quantize_(model, "int4", precise=True)
    assert isinstance(model[2].linear, lqt.Linear)
    model.save(str(tmp_path / "small"))
    assert_near(embed(SentenceTransformer(str(tmp_path / "small"))), embed(model), 1e-3)


def test_loads_what_the_command_writes(source, tmp_path):
    lanequant("quantize", source, tmp_path / "small", "--scheme", "int8")
    model = lqt.load(tmp_path / "small", model_class=SentenceTransformer)
    assert len(quantised_weights(model)) >= 12
    assert_near(embed(model), embed(SentenceTransformer(source)), 0.03)


def test_calibrates_on_strings_for_the_command_too(source, tmp_path):
    model = SentenceTransformer(source)
    statistics = lqt.calibrate(model, TEXTS)
    torch.testing.assert_close(
        dict(lqt.calibrate(model, [TEXTS])), dict(statistics)
    )  # with padding
    statistics.save(importance := tmp_path / "importance")
    lanequant(
        "quantize", source, tmp_path / "small", "--scheme", "int4", "--importance", importance
    )
    lqt.quantize_(model, "int4", statistics=statistics)
    assert embed(lqt.load(tmp_path / "small", model_class=SentenceTransformer)).equal(embed(model))
