"""Gradients of lanequant.torch, and its layers under PyTorch's tracers."""

import copy
import sys
from pathlib import Path

import pytest
import torch
from tiny_models import SCHEMES, assert_near, constant_layer, decoded, quantised_mlp, tiny, tokens
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import lanequant.torch as lqt


def test_linear_passes_a_gradient_to_its_input_and_bias():
    layer, x = constant_layer(), torch.ones(2, 5, 32, requires_grad=True)
    layer.bias.requires_grad_()
    layer(x).sum().backward()
    torch.testing.assert_close(x.grad, torch.full_like(x, 21))
    torch.testing.assert_close(layer.bias.grad, torch.full([3], 10.0))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_gradient_is_that_of_the_decoded_weight(scheme):
    layer, x = quantised_mlp(scheme)[0], torch.randn(4, 64, requires_grad=True)
    upstream = torch.randn(4, 96)
    layer(x).backward(upstream)
    assert_near(x.grad, upstream @ layer.weight.decode(), 1e-5)


def test_forward_mode_is_refused():
    for function in (constant_layer(), lambda x: lqt.fake_quant(x, "int8")):
        with pytest.raises(NotImplementedError, match="forward-mode"):
            torch.func.jvp(function, (torch.ones(32),), (torch.ones(32),))


@pytest.mark.parametrize("scheme", ["nvfp4", "fp8"])
def test_a_large_weight_passes_its_gradient_in_bands(scheme):
    layer = lqt.Linear.from_float(torch.nn.Linear(1280, 3456, bias=False), scheme)
    x, gradient = torch.randn(3, 1280, requires_grad=True), torch.randn(3, 3456)
    layer(x).backward(gradient)
    assert_near(x.grad, gradient @ layer.weight.decode(), 1e-5)


def test_gradients_through_experts():
    model = tiny("gpt_oss")
    lqt.quantize_(model, "fp8")
    found = []
    for twin in (model, decoded(model, tiny("gpt_oss"))):
        twin.requires_grad_()(tokens(), labels=tokens()).loss.backward()
        experts = twin.model.layers[0].mlp.experts
        found.append([twin.model.embed_tokens.weight.grad, experts.gate_up_proj_bias.grad])
    for got, want in zip(*found, strict=True):
        assert_near(got, want, 1e-3)


@pytest.mark.parametrize("scheme", [scheme for scheme in SCHEMES if scheme != "w4a4"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_fake_quant_rounds_as_quantize_does(scheme, dtype):
    layer = nn.Linear(96, 64, dtype=dtype)
    rounded = lqt.fake_quant(layer.weight, scheme)
    assert rounded.equal(lqt.Linear.from_float(layer, scheme).weight.decode())
    upstream = torch.randn_like(rounded)
    rounded.backward(upstream)
    assert layer.weight.grad.equal(upstream)
    for shape in [(33,), (2, 3, 50), (0, 32)]:
        x = torch.randn(shape, dtype=dtype)
        torch.testing.assert_close(lqt.fake_quant(x, scheme), x, atol=0.7, rtol=0.2)


def test_learnt_factors_beat_untrained_ones(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    import learn_flatquant

    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 256, bias=False).requires_grad_(False)
    # The inputs are strong in a few directions that no channel scale can single out.
    mixing = torch.kron(*(torch.randn(8, 8) * torch.logspace(0, -1, 8)[:, None] for _ in range(2)))
    x, unseen = (torch.randn(1000, 64) @ mixing for _ in range(2))
    samples = learn_flatquant.Samples([layer])
    samples.add(x, torch.randn(1000, 256))
    start = lqt.flat_transforms(layer, lqt.calibrate(layer, [x]))["weight"]

    def error(transform):
        twin = copy.deepcopy(layer)
        lqt.quantize_(twin, "w4a4", transforms={"weight": transform})
        return (twin(unseen) - layer(unseen)).norm()

    assert error(learn_flatquant.learn(start, samples, 100)) < 0.8 * error(start)


@pytest.mark.parametrize("scheme", ["nvfp4", "w4a4"])
def test_tracers_record_the_layers(scheme):
    model = quantised_mlp(scheme)
    example, x = torch.randn(3, 64), torch.randn(3, 64)
    want = model(x)
    assert make_fx(model)(example)(x).equal(want)
    assert torch.fx.symbolic_trace(model)(x).equal(want)
    rows = ({0: torch.export.Dim("rows")},)
    for strict in (False, True):
        exported = torch.export.export(model, (example,), dynamic_shapes=rows, strict=strict)
        assert exported.module()(x[:2]).equal(want[:2])

    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    x.requires_grad_()
    assert compiled(x).equal(want)
    got, wanted = (torch.autograd.grad(run(x).sum(), x) for run in (compiled, model))
    torch.testing.assert_close(got, wanted)


def test_compiled_layer_follows_new_weights():
    model, other, x = quantised_mlp("int4"), quantised_mlp("int4", seed=1), torch.randn(3, 64)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    compiled(x)
    model.load_state_dict(other.state_dict())
    assert compiled(x).equal(other(x))


def test_fake_quant_compiles():
    x = torch.randn(4, 64, requires_grad=True)
    y = torch.compile(lqt.fake_quant, fullgraph=True, backend="aot_eager")(x, "hif8")
    y.sum().backward()
    assert y.equal(lqt.fake_quant(x, "hif8")) and x.grad.eq(1).all()


@pytest.mark.parametrize("family", ["gemma3_text", "gpt_oss"])
def test_whole_models_compile_to_one_graph(family):
    model = tiny(family)
    lqt.quantize_(model, "int4", head=True)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        got, want = (run(tokens(), use_cache=False).logits for run in (compiled, model))
    assert_near(got, want, 1e-4)
