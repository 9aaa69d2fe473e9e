"""Files that version 0.2.0 wrote, with the outputs that it got from them."""

import copy
from pathlib import Path

import pytest
import torch
from tiny_models import SCHEMES, assert_near, quantised_weights
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM

import lanequant.torch as lqt

OLD = Path(__file__).parent / "written_by_0_2_0"
IDS = torch.arange(3, 9)[None]
OUTPUTS = torch.load(OLD / "outputs.pt")
# PyTorch's floats differ a little between CPUs, which may change how an activation is rounded.
NEAR = 0.02


@pytest.mark.parametrize("family", ["llama", "mixtral", "gpt_oss"])
def test_folders(family, tmp_path):
    model = lqt.load(OLD / family)
    assert not model.decoded_weights and model.lm_head.weight is model.model.embed_tokens.weight
    assert_near(model(IDS).logits, OUTPUTS[family], NEAR)
    model.save_pretrained(tmp_path)
    assert AutoModelForCausalLM.from_pretrained(tmp_path)(IDS).logits.equal(model(IDS).logits)


def test_importance_file_and_state_of_experts():
    statistics = lqt.Statistics.load(OLD / "importance.safetensors")
    torch.testing.assert_close(dict(statistics), OUTPUTS["importance"], atol=0, rtol=0)
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(OLD / "mixtral")).eval()
    lqt.quantize_(model, "nvfp4", statistics=statistics, head=True)
    model.load_state_dict(torch.load(OLD / "mixtral-state.pt"))
    assert model(IDS).logits.equal(lqt.load(OLD / "mixtral")(IDS).logits)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_pickles_and_state_dicts(scheme):
    pytest.importorskip("numpy._core", reason="NumPy before 1.26 can't load NumPy 2's pickles")
    pickled = torch.load(OLD / "pickles.pt", weights_only=False)[scheme]
    assert pickled[0].weight is pickled[2].weight and len(quantised_weights(pickled)) == 3
    assert_near(pickled(IDS), OUTPUTS[scheme], 1e-6)

    model = nn.Sequential(nn.Embedding(10, 32), nn.Linear(32, 32), nn.Linear(32, 10, bias=False))
    model[2].weight = model[0].weight
    lqt.quantize_(model, scheme, statistics=lqt.calibrate(model, [IDS]), head=True)
    states = torch.load(OLD / "states.pt")
    for twin in (model, copy.deepcopy(pickled)):
        twin.load_state_dict(states[scheme])
        assert twin(IDS).equal(pickled(IDS))
    with pytest.raises(RuntimeError, match=r"1\.weight"):
        model.load_state_dict(states["int8" if scheme != "int8" else "int4"])
    assert model(IDS).equal(pickled(IDS))
