"""What people do to an ordinary weight or module: it works, or raises and changes nothing."""

import copy
import io
import pickle

import pytest
import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from safetensors.torch import load_file, load_model, save_file, save_model
from tiny_models import assert_near, constant_layer, decoded, mlp, quantised_mlp, quantised_weights
from torch import nn
from torch.nn.utils import parametrizations, prune

import lanequant as lq
import lanequant.torch as lqt
from lanequant.torch._codes import Codes

pytestmark = pytest.mark.filterwarnings("ignore:A quantised weight was changed")


@pytest.fixture
def twins():
    """A quantised model, and a float one with the same values."""
    model = quantised_mlp("fp8")
    return model, decoded(model, mlp()).requires_grad_(False)


def test_is_a_frozen_parameter_of_a_linear_layer():
    layer = constant_layer()
    assert isinstance(layer, nn.Linear) and isinstance(layer.weight, nn.Parameter)
    assert list(layer.state_dict()) == ["weight", "bias"]
    assert (layer.in_features, layer.out_features) == (32, 3) and "int4" in repr(layer)
    assert not layer.weight.requires_grad and not layer.bias.requires_grad


def test_facts_need_no_decoding(monkeypatch):
    layer = constant_layer()
    weight = layer.weight
    monkeypatch.setattr(Codes, "decode", None)
    assert (weight.ndim, weight.dim(), weight.numel(), len(weight)) == (2, 2, 96, 3)
    assert weight.shape == weight.size() == weight.detach().shape == (3, 32)
    assert weight.stride() == (32, 1) and weight.is_contiguous() and weight.layout == torch.strided
    assert weight.dtype == torch.float32 and weight.is_floating_point() and weight.is_cpu
    assert weight.grad is None and weight.is_leaf and weight.device.type == "cpu"
    assert weight.new_zeros(2).shape == (2,) and not torch.zeros_like(weight).any()
    assert weight.data_ptr() and weight in {weight} and "int4" in repr(weight)
    assert weight.nbytes == pytest.approx(weight.numel() * weight.element_size())
    copy.deepcopy(layer).half().to("cpu").share_memory().load_state_dict(layer.state_dict())


READS = """\
w @ torch.ones(64); torch.ones(96) @ w; w.T; w.t()[3]; w[:32]; w[[5, 2]]; w.data; w * 2; 1 - w
w.sum(1); w.abs().max(); torch.cat([w, w]); w.chunk(2)[1]; w.view(-1); w.detach().clone()
w.float(); w.to(torch.int32); w.double(); torch.tensor(w.tolist()); torch.tensor(w.numpy())
next(iter(w)); torch.einsum("nk,mk->nm", w, w); torch.linalg.svdvals(w); w == 0
F.linear(w, w); lq.amax(w); F.embedding(torch.tensor([7]), w)
pickle.loads(pickle.dumps(w.data[2])); copy.deepcopy(w.T); nn.Parameter(w)
nn.Parameter(w.data); w.to("meta").new_ones(2, device="cpu")"""


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_reads_give_the_decoded_values(twins, mode):
    for read in READS.replace("\n", ";").split(";"):
        with mode():
            names = {"torch": torch, "F": F, "nn": nn, "lq": lq, "pickle": pickle, "copy": copy}
            got, want = (eval(read.strip(), {**names, "w": twin[0].weight}) for twin in twins)
            torch.testing.assert_close(got, want, msg=read)
    assert len(quantised_weights(twins[0])) == 2


WRITES = [
    "w.data = torch.ones(96, 64)",
    "w.data = w.data[:, :64] * 2",
    "w.data += 1",
    "w.data.copy_(other)",
    "w.data[3, 4] = 5",
    "w[:32].zero_()",
    "w[:, 3] = 1",
    "w.T.mul_(0)",
    "w.detach().view(-1)[5:].neg_()",
    "a, b = w[:32], w[32:]; a.zero_(); b.fill_(2)",
    "torch.add(other, other, out=w)",
    "torch.mul(w, 2, out=w.data)",
    "nn.init.eye_(w)",
    "torch.manual_seed(0); layer.reset_parameters()",
    "F.relu(w, inplace=True)",
    "torch._foreach_add_([w, layer.bias], 1)",
    "layer.state_dict()['weight'].copy_(other)",
    "layer.load_state_dict({'weight': other, 'bias': layer.bias})",
    "layer.weight = nn.Parameter(other)",
    "nn.utils.vector_to_parameters(torch.ones(96 * 65), layer.parameters())",
    "prune.l1_unstructured(layer, 'weight', 0.5)",
    "prune.remove(prune.l1_unstructured(layer, 'weight', 0.5), 'weight')",
    "parametrizations.weight_norm(layer).parametrizations.weight.original0.data *= 2",
]


@pytest.mark.parametrize("write", WRITES)
def test_writes_act_as_on_a_float_weight(twins, write):
    x, other = torch.randn(3, 64), torch.randn(96, 64)
    before = twins[0](x)
    for model in twins:
        names = {"torch": torch, "F": F, "nn": nn, "lq": lq, "prune": prune, "other": other.clone()}
        names |= {"parametrizations": parametrizations, "layer": model[0], "w": model[0].weight}
        exec(write, names)
    assert not twins[0](x).allclose(before)
    assert_near(twins[0](x), twins[1](x), 1e-5)


def test_a_written_weight_stays_the_same_object_and_can_be_quantised_again():
    layer = constant_layer()
    weight, state, twin = layer.weight, layer.state_dict(), copy.deepcopy(layer)
    with pytest.warns(UserWarning, match="is now float"), torch.inference_mode():
        weight[0].zero_()
    assert layer.weight is weight and type(weight) is nn.Parameter and not weight.is_inference()
    assert state["weight"].equal(weight) and twin.weight.eq(7).all()
    lqt.quantize_(layer, "int8")
    assert quantised_weights(layer)
    torch.testing.assert_close(layer(torch.ones(32)), torch.tensor([0.0, 225, 226]))


def test_what_changes_no_value_keeps_the_codes():
    layer = constant_layer().bfloat16()
    weight = layer.weight
    weight.mul_(1).clone().zero_()
    weight.float().zero_()
    weight.data = weight.data.to(torch.float32)
    layer.load_state_dict({"weight": torch.full((3, 32), 7.0), "bias": layer.bias})
    with pytest.raises(RuntimeError):
        weight.data.copy_(torch.ones(5, 5))
    with pytest.raises(ValueError, match="read-only"):
        weight.numpy()[0] = 0
    with pytest.raises(TypeError):
        lq.cast(weight.numpy(), "f32", out=weight)
    assert isinstance(weight, lqt.QuantizedWeight) and weight.dtype == torch.float32
    assert weight.eq(7).all()


def test_a_float_layer_takes_the_values(twins):
    model, twin = twins
    other = mlp(seed=1)
    other.load_state_dict(model.state_dict())
    other[0].weight.data = model[0].weight.data
    with torch.inference_mode():
        nn.Embedding.from_pretrained(model[0].weight).to("cpu")
    with pytest.raises(RuntimeError, match="incompatible"):
        other[0].weight.data = model[0].weight.detach()
    torch.testing.assert_close(other.state_dict(), twin.state_dict())


def test_a_state_dict_fills_a_model_without_memory():
    model, x = quantised_mlp("nvfp4"), torch.randn(3, 64)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    assert file.tell() < 4 * sum(p.numel() for p in model.parameters()) / 3
    other = mlp().to("meta").requires_grad_(False)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())), assign=True)
    assert other(x).equal(model(x))
    assert torch.func.functional_call(mlp(), model.state_dict(), x).equal(model(x))


@pytest.mark.parametrize(
    "save", [save_model, lambda model, path: save_file(model.state_dict(), path)]
)
def test_safetensors_writes_the_values(twins, save, tmp_path):
    model, twin = twins
    save(model, tmp_path / "file")
    torch.testing.assert_close(load_file(tmp_path / "file"), dict(twin.state_dict()))
    load_model(model, tmp_path / "file")
    assert len(quantised_weights(model)) == 2


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}])
def test_a_weight_that_is_unfrozen_learns(twins, options):
    x = torch.randn(5, 64)
    for model in twins:
        optimiser = torch.optim.SGD(model.requires_grad_().parameters(), 0.1, **options)
        for _ in range(2):
            optimiser.zero_grad()
            (loss := model(x).square().mean() + model[0].weight.norm()).backward()
            optimiser.step()
        assert loss.isfinite()
    torch.testing.assert_close(twins[0].state_dict(), twins[1].state_dict())


@pytest.mark.parametrize("scheme", ["int4", "fp8", "w4a4"])
def test_autocast_gives_the_types_of_a_float_layer(scheme):
    model = quantised_mlp(scheme)
    found = []
    for twin in (model, decoded(model, mlp())):
        x = torch.ones(4, 64, requires_grad=True)
        with torch.autocast("cpu", torch.bfloat16):
            y = twin(x)
            y.sum().backward()
        assert (y.dtype, x.grad.dtype) == (torch.bfloat16, torch.float32)
        found.append(x.grad)
    assert_near(*found, 0.1)


def test_conversions_also_after_compiling(twins):
    model, twin = twins
    x = torch.randn(3, 64)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert compiled(x).equal(model(x))
    for dtype in (torch.float32, torch.float64, torch.bfloat16):
        assert_near(model.to("cpu", dtype)(x.to(dtype)), twin(x), 0.02)
        assert len(quantised_weights(model)) == 2
    model[0].weight.zero_()
    assert_near(compiled(x.bfloat16()), model(x.bfloat16()), 0.02)
    assert model.to("meta")(x.to("meta", torch.bfloat16)).shape == (3, 40)


def test_function_transforms_and_checkpointing(twins):
    x = torch.randn(3, 64)
    for transform in (
        torch.vmap,
        lambda f: (
            lambda x: torch.autograd.grad(
                torch.utils.checkpoint.checkpoint(f, x.requires_grad_(), use_reentrant=False).sum(),
                x,
            )[0]
        ),
    ):
        assert_near(*(transform(model)(x.clone()) for model in twins), 1e-5)
