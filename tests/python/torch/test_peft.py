"""Adapters from the real PEFT on quantised models."""

import copy

import peft
import pytest
import torch
import transformers
from tiny_models import (
    assert_near,
    decoded,
    lanequant,
    logits,
    quantised,
    quantised_weights,
    tiny,
    tokens,
)
from transformers import AutoModelForCausalLM

import lanequant.torch as lqt

pytestmark = pytest.mark.filterwarnings(
    "ignore:A quantised weight was changed", "ignore:fan_in_fan_out", "error:Most of the model"
)


def adapted(model, **options):
    torch.manual_seed(0)
    options = {"task_type": "CAUSAL_LM", "target_modules": "all-linear", **options}
    return peft.get_peft_model(model, peft.LoraConfig(r=4, **options))


def train(model, labels=None):
    """Returns the first loss and the last."""
    optimiser = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 0.01)
    losses = []
    for _ in range(5):
        optimiser.zero_grad()
        losses.append(model(tokens(), labels=tokens() if labels is None else labels).loss)
        losses[-1].backward()
        optimiser.step()
    return losses[0].item(), losses[-1].item()


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {}),
        ("llama", {"target_modules": ["q_proj", "v_proj"], "use_dora": True}),
        ("gpt2", {}),
        ("mixtral", {}),
        ("gpt_oss", {"target_modules": [], "target_parameters": ["mlp.experts.down_proj"]}),
    ],
)
@pytest.mark.parametrize("safe_merge", [False, True])
def test_train_save_load_and_merge(family, options, safe_merge, tmp_path):
    base = quantised(family, precise=True)
    base.save_pretrained(tmp_path / "base")
    count, start = len(quantised_weights(base)), logits(base)
    model = adapted(AutoModelForCausalLM.from_pretrained(tmp_path / "base"), **options)
    first, last = train(model)
    assert last < first and len(quantised_weights(model)) == count
    want = logits(model)
    with model.disable_adapter():
        assert_near(logits(model), start, 1e-3)

    model.save_pretrained(tmp_path / "adapter")
    again = peft.PeftModel.from_pretrained(lqt.load(tmp_path / "base"), tmp_path / "adapter")
    assert logits(again).equal(want)

    merged = again.merge_and_unload(safe_merge=safe_merge)
    assert_near(logits(merged), want, 1e-3)
    merged.save_pretrained(tmp_path / "merged")
    assert_near(logits(AutoModelForCausalLM.from_pretrained(tmp_path / "merged")), want, 1e-3)
    lqt.quantize_(merged, "int8")
    assert len(quantised_weights(merged)) == count


def test_gradients_are_those_of_the_decoded_model():
    base = quantised(scheme="fp8", dtype=torch.bfloat16)
    twin = decoded(base, tiny("llama", torch.bfloat16))
    peft.prepare_model_for_kbit_training(base).gradient_checkpointing_enable()
    assert len(quantised_weights(base)) == 14 and base.dtype == torch.float32
    found = []
    for model in (adapted(base).train(), adapted(twin.float()).train()):
        model(tokens(), labels=tokens()).loss.backward()
        found.append(torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad]))
    assert_near(*found, 0.03)


def test_an_adapter_in_the_folder_is_loaded(tmp_path):
    tiny("llama").save_pretrained(tmp_path / "float")
    lanequant("quantize", tmp_path / "float", tmp_path / "base", "--scheme", "int4")
    model = adapted(lqt.load(tmp_path / "base"))
    train(model)
    model.save_pretrained(tmp_path / "adapter")
    lqt.save(model, tmp_path / "both")
    lqt.save(lqt.load(tmp_path / "both"), tmp_path / "both again")
    assert logits(lqt.load(tmp_path / "adapter")).equal(logits(model))
    (tmp_path / "base").rename(tmp_path / "gone")
    for load in (lqt.load, AutoModelForCausalLM.from_pretrained):
        for folder in ("both", "both again"):
            assert logits(load(tmp_path / folder)).equal(logits(model))


def test_the_model_under_an_adapter_saves_as_itself(tmp_path):
    base = quantised()
    want = logits(base)
    train(adapted(base))
    with pytest.warns(UserWarning, match="without its adapter"):
        base.save_pretrained(tmp_path)
    assert logits(lqt.load(tmp_path)).equal(want)


def test_quantize_leaves_an_adapter_to_train_and_save(tmp_path):
    plain = tiny("llama")
    statistics = lqt.calibrate(plain, [tokens()])
    model = adapted(copy.deepcopy(plain))
    torch.testing.assert_close(dict(lqt.calibrate(model, [tokens()])), dict(statistics))
    trainable = model.get_nb_trainable_parameters()
    for twin in (model, plain):
        lqt.quantize_(twin, "nvfp4", statistics=statistics, skip="o_proj.weight")
    assert model.get_nb_trainable_parameters() == trainable and logits(model).equal(logits(plain))
    first, last = train(model)
    assert last < first
    model.save_pretrained(tmp_path)
    assert logits(peft.PeftModel.from_pretrained(plain, tmp_path)).equal(logits(model))


def test_a_quantised_classifier_is_trained_with_the_adapter(tmp_path):
    base = transformers.AutoModelForSequenceClassification.from_config(tiny("llama").config).eval()
    base.score = lqt.Linear.from_float(base.score, "int8")
    model = adapted(copy.deepcopy(base), task_type="SEQ_CLS")
    train(model, labels=torch.tensor([0, 1]))
    assert not model.score.modules_to_save["default"].weight.equal(base.score.weight)
    model.save_pretrained(tmp_path)
    assert logits(peft.PeftModel.from_pretrained(base, tmp_path)).equal(logits(model))


def test_trainer(tmp_path):
    model = adapted(quantised())
    before = logits(model)
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=2, save_steps=1, learning_rate=0.01, report_to=[], use_cpu=True
    )
    data = [{"input_ids": row, "labels": row} for row in tokens()]
    transformers.Trainer(model, arguments, train_dataset=data).train()
    saved = peft.PeftModel.from_pretrained(quantised(), tmp_path / "checkpoint-2")
    assert logits(saved).equal(logits(model)) and not logits(model).equal(before)
