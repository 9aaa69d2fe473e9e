"""attn_implementation="lanequant" and the quantised cache, beside transformers' eager attention."""

import copy
import pickle

import pytest
import torch
import transformers
from tiny_models import COMMON, assert_near, logits, tiny, tokens

import lanequant.torch as lqt
from lanequant import _native
from lanequant.torch._cache import CachedStates

MODELS = {
    "llama": {"num_attention_heads": 4},  # grouped heads
    "gemma2": {"head_dim": 32, "sliding_window": 5, "attn_logit_softcapping": 0.5},
    "gpt_oss": {"sliding_window": 5},  # sinks
    "deepseek_v3": {},  # keys and values of two sizes
    "gpt2": {},
}
PADDING = torch.arange(12) >= torch.tensor([[0], [4]])
CACHE_ERRORS = {"int8": 0.03, "fp8": 0.12, "hif8": 0.15}


def twins(model):
    """The model with our attention, and with its own."""
    found = copy.deepcopy(model), model
    for twin, name in zip(found, ("lanequant", "eager"), strict=True):
        twin.config._attn_implementation = name
        twin.set_attn_implementation(name)
    return found


@pytest.fixture
def calls(monkeypatch):
    """The types of the keys that reach the library."""
    found, attend = [], _native.attend
    monkeypatch.setattr(_native, "attend", lambda *a: found.append(a[1]["k"].type) or attend(*a))
    return found


@pytest.mark.parametrize("family", MODELS)
@torch.no_grad()
def test_prompts_padding_and_generation(family, calls):
    ours, eager = twins(tiny(family, **MODELS[family]))
    assert_near(logits(ours), logits(eager), 2e-3)
    assert calls == ["f32"] * 2
    assert_near(*(m(tokens(), attention_mask=PADDING).logits[PADDING] for m in (ours, eager)), 2e-3)
    for cache in ("dynamic", "static"):
        options = {"max_new_tokens": 2, "output_logits": True, "return_dict_in_generate": True}
        got, want = (
            m.generate(tokens(), cache_implementation=cache, **options) for m in (ours, eager)
        )
        assert_near(torch.stack(got.logits), torch.stack(want.logits), 2e-3)


@pytest.mark.parametrize("family", ["bloom", "gpt_neox", "mpt"])
def test_other_models_keep_their_causal_mask(family):
    ours, eager = twins(tiny(family))
    assert_near(logits(ours), logits(eager), 2e-3)


@torch.no_grad()
def test_encoders_and_a_bias_for_each_head(calls):
    torch.manual_seed(0)
    bert = transformers.BertModel(transformers.BertConfig(**COMMON)).eval()
    for mask in (None, PADDING):
        assert_near(*(m(tokens(), attention_mask=mask)[0] for m in twins(bert)), 2e-3)
    assert len(calls) == 4
    config = transformers.T5Config(
        vocab_size=160, d_model=64, d_ff=96, d_kv=32, num_heads=2, num_layers=1
    )
    load = transformers.AutoModel.from_config
    ours, eager = (
        load(copy.deepcopy(config), attn_implementation=n).eval() for n in ("lanequant", "eager")
    )
    ours.load_state_dict(eager.state_dict())
    inputs = {
        "input_ids": tokens(),
        "attention_mask": PADDING,
        "decoder_input_ids": tokens()[:, :7],
    }
    assert_near(ours(**inputs)[0], eager(**inputs)[0], 2e-3)


@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt_oss"])
@pytest.mark.parametrize("cached", [False, True])
def test_gradients_are_pytorchs(family, cached, calls):
    models = twins(tiny(family, **MODELS[family]))
    for model, cache in zip(models, (lqt.Cache() if cached else None, None), strict=True):
        model(tokens(), labels=tokens(), past_key_values=cache).loss.backward()
    gradients = [model.model.layers[0].self_attn.k_proj.weight.grad for model in models]
    assert_near(*gradients, 0.1 if cached else 1e-4)
    assert not calls


def test_dropout_and_odd_heads_are_pytorchs(calls):
    dropping = twins(tiny("llama", attention_dropout=0.5))[0].train()
    assert not logits(dropping).equal(logits(dropping))
    assert_near(*map(logits, twins(tiny("llama", head_dim=12))), 1e-5)
    assert not calls


def test_compiles_to_one_graph():
    model = twins(tiny("llama"))[0]
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        got, want = (run(tokens(), PADDING, use_cache=False).logits for run in (compiled, model))
    assert_near(got[PADDING], want[PADDING], 1e-5)


@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt_oss"])
@pytest.mark.parametrize("scheme", CACHE_ERRORS)
@torch.no_grad()
def test_cache_is_never_decoded_and_steps_agree_with_one_pass(family, scheme, calls, monkeypatch):
    monkeypatch.setattr(CachedStates, "decode", None)
    ours, eager = twins(tiny(family, **MODELS[family]))
    ids = tokens().repeat(1, 16)
    whole = ours(ids, past_key_values=lqt.Cache(scheme)).logits
    assert (whole - eager(ids).logits).norm(dim=-1).median() < CACHE_ERRORS[scheme] * whole.norm(
        dim=-1
    ).median()
    cache = lqt.Cache(scheme, ours.config)
    steps = [
        ours(part, past_key_values=cache).logits
        for part in ids.split([7, 1, 1, 90, 1, 90, 1, 1], 1)
    ]
    assert_near(torch.cat(steps, 1), whole, CACHE_ERRORS[scheme] / 3)
    assert set(calls) == {scheme.replace("fp8", "e4m3")}
    assert cache.get_seq_length() == 192 and 0 < cache.nbytes < 0.5 * 4 * (2 * 2 * 2 * 192 * 64)


@torch.no_grad()
def test_cache_is_cut_copied_and_reordered_as_codes(monkeypatch):
    monkeypatch.setattr(CachedStates, "decode", None)
    model, cache = twins(tiny("llama"))[0], lqt.Cache("hif8")
    with torch.inference_mode():
        model(tokens()[:, :8], past_key_values=cache)

    def rest(cache, rows=(0, 1)):
        return model(tokens()[list(rows), 8:], past_key_values=cache).logits

    want = rest(copy.deepcopy(cache))
    assert rest(pickle.loads(pickle.dumps(cache))).equal(want)
    model(tokens()[:, :3], past_key_values=cache)
    cache.crop(-3)
    cache.batch_repeat_interleave(2)
    cache.batch_select_indices(torch.tensor([1, 2]))
    cache.reorder_cache(torch.tensor([1, 0]))
    assert_near(rest(cache, (1, 0)), want.flip(0), 1e-5)
    for options in ({"num_beams": 2}, {"prompt_lookup_num_tokens": 2}):
        options |= {"min_new_tokens": 4, "max_new_tokens": 4, "past_key_values": lqt.Cache()}
        assert model.generate(tokens()[:1].repeat(1, 2), **options).shape == (1, 28)
    with pytest.raises(ValueError, match="not one of hif8"):
        lqt.Cache("int3")


@torch.no_grad()
def test_other_attention_decodes_the_cache_with_a_warning():
    ours, eager = twins(tiny("llama"))
    with pytest.warns(UserWarning, match='attn_implementation="lanequant"'):
        got = eager(tokens(), past_key_values=lqt.Cache()).logits
    assert_near(got, ours(tokens(), past_key_values=lqt.Cache()).logits, 0.01)
