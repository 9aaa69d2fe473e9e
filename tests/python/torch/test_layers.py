"""lanequant.torch.Linear, and quantize_ on plain modules."""

import copy
import io
import os
import pickle
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from tiny_models import SCHEMES, assert_near, constant_layer, decoded, mlp, quantised_mlp
from torch import nn

import lanequant.torch as lqt

FLOATS = [torch.float32, torch.bfloat16, torch.float16]


def assert_sums(y, leading, dtype=torch.float32):
    want = torch.tensor([224, 225, 226], dtype=dtype).expand(*leading, 3)
    torch.testing.assert_close(y, want)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("gradient", [False, True])
def test_any_leading_shape_and_view(dtype, gradient):
    layer = constant_layer()
    ones = torch.ones((), dtype=dtype, requires_grad=gradient)
    for leading in [(), (2, 5), (0,), (3, 0), (1,) * 9]:
        assert_sums(layer(ones.repeat(*leading, 32)), leading, dtype)
        assert_sums(layer(ones.expand(*leading, 32)), leading, dtype)
    assert_sums(layer(ones.repeat(32, 5).T), (5,), dtype)
    assert_sums(layer(ones.repeat(5, 64)[:, ::2]), (5,), dtype)
    assert_sums(layer(torch._neg_view(-ones.repeat(32))), (), dtype)


@pytest.mark.parametrize("scheme", ["int4", "w4a4"])
def test_bad_inputs_are_named(scheme):
    model = quantised_mlp(scheme)
    for x in (torch.ones(2, 32), torch.ones(()), torch.ones(64).double(), torch.ones(64).int()):
        with pytest.raises(ValueError, match=r"\bx\b"):
            model(x)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_agrees_with_its_decoded_weights(scheme):
    model, x = quantised_mlp(scheme, precise=True), torch.randn(20, 64)
    assert_near(model(x), decoded(model, mlp())(x), 0.2 if scheme == "w4a4" else 1e-4)
    assert_near(model[0].weight.decode(), mlp()[0].weight, 0.13 if "4" in scheme else 0.04)


def test_w4a4_rounds_the_transformed_input():
    layer, x = quantised_mlp("w4a4")[0], torch.randn(20, 64)
    t = layer.weight.transform
    z = (t.left.T @ (x * t.channel_scale).view(-1, 8, 8) @ t.right).flatten(1)
    step = z.abs().amax(1, keepdim=True) * t.clip_ratio / 7
    rounded = (z / step).round().clamp(-8, 7) * step
    assert_near(layer(x), F.linear(rounded, layer.weight.codes().decode(), layer.bias), 1e-5)


def test_w4a4_copes_with_outlying_and_silent_channels():
    x = torch.randn(200, 64)
    x[:, 3] *= 100
    x[:, 5] = 0
    model = mlp()[:1]
    want = model(x)
    lqt.quantize_(model, "w4a4", statistics=lqt.calibrate(model, [x]))
    assert_near(model(x), want, 0.05)
    x[:, 5] = 1
    assert_near(model(x), mlp()[:1](x), 0.05)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_copies_give_the_same_output(scheme):
    model, other, x = quantised_mlp(scheme), quantised_mlp(scheme, seed=1), torch.randn(3, 64)
    want = model(x)
    assert not other(x).equal(want)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), other):
        assert twin(x).equal(want)


def test_copies_move_between_back_ends(tmp_path):
    model = quantised_mlp("nvfp4")
    x = torch.randn(3, 64)
    torch.save((model, model.state_dict(), x, model(x)), tmp_path / "saved")
    script = """if True:
        import sys, torch
        model, state, x, want = torch.load(sys.argv[1], weights_only=False)
        torch.testing.assert_close(model(x), want, atol=0.01, rtol=0)
        model.load_state_dict(state)
        torch.testing.assert_close(model(x), want, atol=0.01, rtol=0)"""
    portable = {**os.environ, "LANEQUANT_ISA": "portable"}
    subprocess.run([sys.executable, "-c", script, tmp_path / "saved"], env=portable, check=True)


@pytest.mark.parametrize(
    ("scheme", "options"),
    [("mxfp4", {}), ("int8", {"block_size": 128}), ("int4", {"block_size": 96})],
)
def test_state_of_another_scheme_is_refused_and_changes_nothing(scheme, options):
    model, other = (nn.Sequential(nn.LayerNorm(192), nn.Linear(192, 8)) for _ in range(2))
    other[0].bias.data += 1
    lqt.quantize_(model, "int4", block_size=128)
    lqt.quantize_(other, scheme, **options)
    x = torch.randn(192)
    want = model(x)
    for target, source in ((model, other), (model[1], other[1])):
        with pytest.raises(RuntimeError, match=r"weight is int4 .* 1x128 blocks, but got"):
            target.load_state_dict(source.state_dict())
    assert model(x).equal(want)


def test_scales_keep_their_type():
    layer = constant_layer(7e-8, bias=False).half().float()
    torch.testing.assert_close(layer(torch.ones(32)), torch.full([3], 2.24e-6), atol=0, rtol=1e-5)
    flat, x = quantised_mlp("w4a4")[2], torch.randn(96)
    assert copy.deepcopy(flat).bfloat16().type(torch.float32)(x).equal(flat(x))


def test_holds_each_weight_once():
    model = nn.Linear(512, 512, bias=False, dtype=torch.bfloat16)
    lqt.quantize_(model, "int4")
    model(torch.ones(512))
    held = sum(tensor.nbytes for tensor in (*model.parameters(), *model.buffers()))
    assert 1 <= held / (512 * 512 * 4.5 / 8) < 1.1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_works_after_a_fork():
    layer, x = lqt.Linear.from_float(nn.Linear(1024, 1024)), torch.randn(64, 1024)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        want = layer(x).numpy()
        child = torch.multiprocessing.get_context("fork").Process(
            target=lambda: os._exit(int((layer(x).numpy() != want).any())), daemon=True
        )
        child.start()
        child.join(60)
    finally:
        torch.set_num_threads(threads)
    assert child.exitcode == 0


class Tangled(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(200, 64)
        self.encoder = nn.TransformerEncoderLayer(64, 4, 96, batch_first=True)
        self.first = self.second = nn.Linear(64, 64)
        self.out = nn.Linear(64, 200, bias=False)
        self.out.weight = self.embedding.weight

    def forward(self, ids):
        return self.out(self.second(self.first(self.encoder(self.embedding(ids)))))


def test_tied_head_attention_and_shared_layer():
    ids = torch.tensor([[199, 0, 70, 3, 70]])
    for head in (False, True):
        model = Tangled().eval()
        lqt.quantize_(model, "int8", head=head)
        for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
            assert isinstance(twin.first, lqt.Linear) and twin.first is twin.second
            assert isinstance(twin.encoder.linear1, lqt.Linear)
            assert isinstance(twin.out, lqt.Linear) == head
            assert twin.out.weight is twin.embedding.weight
            with torch.no_grad():
                assert_near(twin(ids), Tangled().eval()(ids), 0.03)
    assert model.embedding(ids).equal(model.embedding.weight.decode()[ids])
    assert model.embedding(ids[:0]).shape == (0, 5, 64)
    assert model.bfloat16().embedding(ids).dtype == torch.bfloat16
    for outside in (-1, 200):
        with pytest.raises(IndexError):
            model.embedding(torch.tensor([outside]))


def test_any_module_is_saved_and_filled_again(tmp_path):
    ids, model = torch.tensor([[199, 0, 70]]), Tangled().eval()
    model.first.bias.data += 1
    lqt.quantize_(model, "nvfp4", head=True)
    lqt.save(model, tmp_path)
    twin = lqt.load(tmp_path, into=Tangled().eval())
    assert twin(ids).equal(model(ids)) and twin.out.weight is twin.embedding.weight
    other = Tangled()
    other.extra = nn.Linear(2, 2)
    with pytest.raises(ValueError, match=r"extra\.weight: missing"):
        lqt.load(tmp_path, into=other)
    assert type(other.first) is nn.Linear


def test_layers_that_stay_float():
    model = nn.ModuleDict({name: nn.Linear(32, 8) for name in ("a", "b", "gate", "lm_head")})
    model["odd"] = nn.Linear(33, 8)
    with pytest.warns(UserWarning, match="odd.weight: .* even width"):
        lqt.quantize_(model, "nvfp4", skip="b.w")
    assert [name for name, layer in model.items() if isinstance(layer, lqt.Linear)] == ["a"]


def test_a_head_goes_by_its_use_and_can_be_skipped():
    model = nn.ModuleDict({"embed_in": nn.Embedding(8, 32), "embed_out": nn.Linear(32, 8)})
    model.update({"lm_head": nn.Linear(32, 8)})
    model.embed_out.weight = model.embed_in.weight
    lqt.quantize_(model, "int4", head=True, skip="lm_")
    assert [isinstance(layer, lqt.Linear) for layer in model.values()] == [False, True, False]


def test_a_mostly_float_result_is_reported():
    model = nn.Sequential(nn.Conv1d(32, 32, 3), nn.Linear(32, 8))
    with pytest.warns(UserWarning, match=r"stays float:\n  0.weight: it is in a Conv1d"):
        lqt.quantize_(model, "int4")


@pytest.mark.parametrize(
    ("scheme", "options", "message"),
    [
        ("int3", {}, "not one of .*int4, w4a4"),
        ("int4", {"block_size": 20}, "block_size is '20'"),
        ("nvfp4", {"block_size": 32}, "block_size is for .*, not nvfp4"),
        ("int4", {"skip": ["nothing"]}, "matches no"),
        ("int4", {"head": True}, "no float output head"),
        ("int4", {"statistics": {"other": torch.ones(64)}}, "lack 0.weight"),
        ("int4", {"statistics": {"2.weight": torch.ones(64)}}, "2.weight must be 96"),
        ("w4a4", {}, "needs statistics"),
        ("int8", {}, "2.weight holds NaN"),
    ],
)
def test_a_refusal_changes_nothing(scheme, options, message):
    model = mlp()
    if "NaN" in message:
        model[2].weight.data[5, 5] = torch.nan
    with pytest.raises(ValueError, match=message):
        lqt.quantize_(model, scheme, **options)
    assert type(model[0]) is nn.Linear


def test_nvfp4_shares_a_tensor_scale_between_fused_layers():
    model = nn.ModuleDict({name: nn.Linear(32, 8) for name in ("gate_proj", "up_proj", "other")})
    for layer, amax in zip(model.values(), (6, 3, 3), strict=True):
        layer.weight.data[0, 0] = amax
    lqt.quantize_(model, "nvfp4")
    scales = [layer.weight.codes().tensors["w_tensor_scale"].item() for layer in model.values()]
    assert scales == pytest.approx([6 / 2688, 6 / 2688, 3 / 2688])


def test_statistics_are_mean_squares_and_lower_the_error(tmp_path):
    x = torch.randn(300, 64) * torch.randn(64).mul(1.5).exp()
    model = mlp()[:1].train()
    lqt.calibrate(model, x.split(70)).save(tmp_path / "importance.safetensors")
    assert model.training and not model[0]._forward_pre_hooks
    statistics = lqt.Statistics.load(tmp_path / "importance.safetensors")
    torch.testing.assert_close(statistics["0.weight"], x.square().mean(0))

    def error(**options):
        twin = copy.deepcopy(model)
        lqt.quantize_(twin, "int4", precise=True, **options)
        return (twin(x) - model(x)).norm()

    assert error(statistics=statistics) < 0.8 * error()
