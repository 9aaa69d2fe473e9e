"""quantize_ with samples, and the folds that it proves on each model."""

import copy

import pytest
import torch
from safetensors.torch import load_file
from tiny_models import FAMILIES, assert_near, lanequant, logits, quantised_weights, tiny, tokens
from torch import nn

import lanequant.torch as lqt
from lanequant.torch._folds import Folds
from lanequant.torch._models import float_sites
from lanequant.torch._trace import Trace

FOUR_BIT = ["int4", "nvfp4", "mxfp4", "w4a4", "w4a4-mx"]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def samples(count=16, seed=1):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(3, 160, (count, 48), generator=generator).split(4)


def quantised(model, scheme="int4", **options):
    model = copy.deepcopy(model)
    lqt.quantize_(model, scheme, **options)
    return model


def distance(model, original, batches):
    with torch.no_grad():
        pairs = [(model(x), original(x)) for x in batches]
    return sum((a[0].float() - b[0].float()).norm() for a, b in pairs)


# ---- One layer


def layer(dtype=torch.float32):
    made = nn.Sequential(nn.Linear(256, 8, bias=False, dtype=dtype))
    nn.init.normal_(made[0].weight)
    return made


def output_error(model, original, x):
    error = model[0].weight.decode(torch.float32) - original[0].weight.float()
    return (x.float() @ error.T).norm()


def test_a_channel_that_the_samples_never_use_is_kept():
    for _ in range(10):
        model, x = layer(), torch.randn(1024, 256)
        x[:, 5] = 0
        weight, plain = quantised(model, samples=[x])[0].weight, quantised(model)[0].weight
        floats, step = model[0].weight[:, 5], weight.codes().tensors["w_scale"][:, 0].abs()
        is_clipped = (plain[:, 5] - floats).abs() > plain.codes().tensors["w_scale"][:, 0].abs() / 2
        assert (((weight[:, 5] - floats).abs() <= step) | is_clipped).all()


def test_samples_of_zeros_give_the_plain_codes():
    model = layer()
    assert quantised(model, samples=[torch.zeros(64, 256)])[0].weight.equal(
        quantised(model)[0].weight
    )


@pytest.mark.parametrize("kind", ["one", "few", "equal channels", "huge channel", "f16"])
def test_singular_moments_do_no_harm(kind):
    x = torch.randn({"one": 1, "few": 20}.get(kind, 512), 256)
    if kind == "equal channels":
        x[:, 1] = x[:, 0]
    elif kind == "huge channel":
        x[:, 7] *= 1e4
    elif kind == "f16":
        x = torch.full_like(x, 300).half()
    model = layer(x.dtype)
    result = quantised(model, samples=[x])
    assert result[0].weight.codes().tensors["w_scale"].isfinite().all()
    assert output_error(result, model, x) <= output_error(quantised(model), model, x)


@pytest.mark.parametrize("scheme", FOUR_BIT)
def test_samples_of_low_rank_cut_the_error(scheme):
    model, x = layer(), torch.randn(1024, 16) @ torch.randn(16, 256)
    usual = quantised(model, scheme, statistics=lqt.calibrate(model, [x]))
    error = output_error(quantised(model, scheme, samples=[x]), model, x)
    assert error < 0.5 * output_error(usual, model, x)


@pytest.mark.parametrize("batch", [0, 1])
def test_a_nan_is_named_and_changes_nothing(batch):
    model, x = layer(), torch.randn(2, 64, 256)
    x[batch, 3, 9] = torch.nan
    before = model[0].weight.clone()
    with pytest.raises(ValueError, match=r"the input of 0\.weight is not finite"):
        lqt.quantize_(model, "int4", samples=x)
    assert type(model[0]) is nn.Linear and model[0].weight.equal(before)
    assert model.training and model[0].weight.requires_grad and not model[0]._forward_pre_hooks


def test_refusals():
    x = [torch.randn(32, 256)]
    with pytest.raises(ValueError, match="4-bit schemes, not for fp8"):
        lqt.quantize_(layer(), "fp8", samples=x)
    with pytest.raises(ValueError, match="no batch"):
        lqt.quantize_(layer(), "int4", samples=[])
    with pytest.raises(ValueError, match="not both"):
        lqt.quantize_(layer(), "int4", samples=x, statistics={})


@pytest.mark.parametrize(("width", "block_size"), [(200, None), (256, 0), (512, 512)])
def test_blocks_that_the_sweep_lacks_get_importance(width, block_size):
    model, x = nn.Sequential(nn.Linear(width, 8)), [torch.randn(64, width) * torch.rand(width)]
    got = quantised(model, samples=x, block_size=block_size)
    wanted = quantised(model, statistics=lqt.calibrate(model, x), block_size=block_size)
    assert got[0].weight.equal(wanted[0].weight)


def test_experts_with_few_tokens_are_no_worse_than_plain():
    experts = tiny("mixtral").model.layers[0].mlp.experts
    chosen = torch.tensor([[0, 1]] * 511 + [[0, 2]])
    batch = {
        "hidden_states": torch.randn(512, 8) @ torch.randn(8, 64),
        "top_k_index": chosen,
        "top_k_weights": torch.full((512, 2), 0.5),
    }
    got, plain = quantised(experts, samples=[batch]), quantised(experts)
    for name, weight in quantised_weights(got).items():
        same = [weight[i].equal(plain.get_parameter(name)[i]) for i in range(4)]
        assert same == [False, False, True, True]
    assert len(quantised_weights(got)) == 2


class Sink(nn.Module):
    """Like attention, it hands the first token's values to all the others."""

    def __init__(self):
        super().__init__()
        self.before, self.values = nn.Linear(256, 256), nn.Linear(256, 8)

    def forward(self, x):
        values = self.values(x + 0 * self.before(x))
        return values + 4 * values[:, :1]


def test_a_first_token_counts_for_as_much_as_it_matters():
    model, x = Sink(), torch.randn(64, 64, 256)
    x[:, 0] = torch.randn(256).sign() / 4
    got = quantised(model, samples=x.split(4))
    errors = (got.values.weight.decode() - model.values.weight) @ x[0].T
    assert errors[:, 0].norm() < 0.1 * errors[:, 1:].norm(dim=0).mean()


# ---- Whole models


@pytest.mark.parametrize(
    ("family", "scheme"),
    [(family, "int4") for family in [*FAMILIES, "gpt2", "opt"]]
    + [("llama", "nvfp4"), ("mixtral", "nvfp4"), ("llama", "mxfp4")],
)
def test_feedback_beats_importance_on_fresh_tokens(family, scheme):
    model = tiny(family)
    usual = quantised(model, scheme, statistics=lqt.calibrate(model, samples(32)))
    got, fresh = quantised(model, scheme, samples=samples(32)), samples(seed=2)
    assert quantised_weights(got).keys() == quantised_weights(usual).keys()
    assert distance(got, model, fresh) < 0.95 * distance(usual, model, fresh)


def test_the_result_repeats_and_saves(tmp_path):
    model = tiny("qwen3", torch.bfloat16)
    first, second = (quantised(model, samples=samples(), head=True) for _ in range(2))
    assert logits(first).equal(logits(second))
    assert first.config.use_cache and first.config._attn_implementation == "sdpa"
    first.save_pretrained(tmp_path)
    assert logits(lqt.load(tmp_path)).equal(logits(first))


def test_padding_is_left_out():
    model, mask = tiny("llama"), torch.arange(48).expand(4, -1) < 40
    results = [
        quantised(
            model,
            samples=[{"input_ids": x.where(mask, pad), "attention_mask": mask} for x in samples()],
        )
        for pad in (0, 7)
    ]
    assert logits(results[0]).equal(logits(results[1]))


def folded(model):
    """The float model with its folds made, and the layers whose columns were scaled."""
    sites = {name: site for name, site in float_sites(model).items() if "lm_head" not in name}
    squares = {name: torch.rand(site.shape[-1]) ** 4 for name, site in sites.items()}
    folds, result = Folds(model, sites), copy.deepcopy(model)
    folds.find(Trace(model, tokens()), squares)
    for name, site in sites.items():
        values = folds.matrices(name).reshape(site.shape)
        result.get_parameter(name).data = values.mT if site.transposed else values
    for name, vector in folds.vectors.items():
        result.get_parameter(name).data = vector
    return result, {name.split(".")[-2] for name in folds.balanced}


ATTENTION, MLP = {"q_proj", "k_proj", "v_proj", "o_proj"}, {"gate_proj", "up_proj", "down_proj"}


@pytest.mark.parametrize(
    ("family", "changes", "expected"),
    [
        (
            "llama",
            {"num_key_value_heads": 1, "attention_bias": True, "mlp_bias": True},
            ATTENTION | MLP,
        ),
        ("gemma3_text", {}, ATTENTION | MLP),
        ("phi3", {}, {"qkv_proj", "o_proj", "gate_up_proj", "down_proj"}),
        ("mixtral", {}, ATTENTION),
        ("olmo2", {}, {"o_proj", "down_proj"}),  # Its norms come after the layers.
        ("olmo", {"clip_qkv": 8.0}, {"down_proj"}),  # Its norms have no weights, and it clamps v.
        ("gpt2", {}, {"c_attn", "c_proj", "c_fc"}),
        ("bert", {"is_decoder": True}, set()),  # Its norms feed the residual stream too.
    ],
)
def test_folds_are_made_only_where_they_change_nothing(family, changes, expected):
    model = tiny(family, **changes)
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += torch.randn_like(parameter) / 4
    result, balanced = folded(model)
    assert balanced == expected
    assert_near(logits(result), logits(model), 1e-4)


# ---- W4A4


def saved_names(model, folder):
    model.save_pretrained(folder)
    assert logits(lqt.load(folder)).equal(logits(model))
    return {key.removeprefix("model.layers.0.") for key in load_file(folder / "model.safetensors")}


@pytest.mark.parametrize("by", ["samples", "statistics"])
def test_w4a4_has_vllm_ascends_names_only_without_a_channel_scale(tmp_path, by):
    model = tiny("olmo2")
    options = {by: samples() if by == "samples" else lqt.calibrate(model, samples())}
    names = saved_names(quantised(model, "w4a4", **options), tmp_path)
    down, up = (
        {n.split(".")[-1] for n in names if n.startswith(f"mlp.{x}")} for x in ("down", "up")
    )
    assert {"left_trans", "right_trans"} <= down and "channel_scale" not in down
    assert {"left_factor", "channel_scale"} <= up and not {"left_trans", "right_trans"} & up


def test_w4a4_skips_the_folds_of_a_model_that_needs_more_than_tokens():
    def needs_positions(module, args, kwargs):
        assert "position_ids" in kwargs

    model = tiny("llama")
    model.register_forward_pre_hook(needs_positions, with_kwargs=True)
    batch = {"input_ids": samples()[0], "position_ids": torch.arange(48)[None]}
    result = quantised(model, "w4a4", statistics=lqt.calibrate(model, [batch]))
    assert all((w.channel_scale != 1).any() for w in quantised_weights(result).values())
    assert_near(result(**batch).logits, model(**batch).logits, 0.5)


def test_w4a4_mx_saves_and_decodes(tmp_path):
    model = tiny("llama")
    result = quantised(model, "w4a4-mx", samples=samples())
    assert not any("_trans" in name for name in saved_names(result, tmp_path / "mx"))
    lanequant("dequantize", tmp_path / "mx", tmp_path / "back", "--dtype", "f32")
    for name, weight in quantised_weights(result).items():
        assert weight.describe().startswith("e2m1")
        assert_near(load_file(tmp_path / "back/model.safetensors")[name], weight.decode(), 1e-4)
    x, linear = torch.randn(50, 96), result.model.layers[0].mlp.down_proj
    assert_near(linear(x), x @ linear.weight.decode().T, 0.15)
    assert torch.compile(linear, backend="eager", fullgraph=True)(x).equal(linear(x))
