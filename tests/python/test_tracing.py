"""The operators as PyTorch's autograd and tracers see them."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import BF16, assert_same_bytes, normal, to_torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

import lanequant as lq

W, W_SCALE = lq.block_quant(to_torch(normal(12, 96, seed=1)), dst_type="int4", col_block_size=32)
INT4 = {"w_type": "int4", "w_col_block_size": 32}
WEIGHTS = lq.linear_pack(W, W_SCALE, **INT4)
EXPERTS = lq.linear_pack(W.view(2, 6, 48), W_SCALE.view(2, 6, 3), **INT4)
P1, P2 = to_torch(normal(8, 8, seed=2)), to_torch(normal(12, 12, seed=3))
FACTORS = lq.flat_pack(P1, P2)
CHANNELS = to_torch(normal(96, seed=4)).abs()
WORDS = torch.from_numpy(np.uint64([lq.amct_deq_scale(0.5, 2)]))


def tokens(x):
    return x.view(-1, 8, 12)


def two_groups(x):
    return torch.arange(2) * (x.shape[0] - 1) + 1


def nvfp4_and_back(x):
    y, scale, tensor_scale = lq.nv_quant(x, search=True, importance=CHANNELS)
    return lq.block_dequant(y, scale, col_block_size=16, tensor_scale=tensor_scale)


def into_out(x):
    out = torch.zeros(x.shape[0], 200)
    lq.cast(x, "f32", out=out[:, 4:100])
    return out


# Each takes f32 [rows, 96].
CALLS = {
    "cast": lambda x: lq.cast(lq.cast(x, "hif8"), torch.bfloat16, src_type="hif8"),
    "cast into out": into_out,
    "block_quant": lambda x: lq.block_quant(x, dst_type="int4", row_block_size=4),
    "block_quant groups": lambda x: lq.block_quant(x, two_groups(x), row_block_size=4),
    "block_quant whole": lambda x: lq.block_quant(x, two_groups(x), row_block_size=0),
    "mx_quant": lambda x: lq.mx_quant(x, dst_type=36),
    "nv_quant": nvfp4_and_back,
    "amax": lq.amax,
    "grouped_quant_max": lambda x: lq.grouped_quant_max(x, [2, 3], two_groups(x)),
    "quant": lambda x: lq.anti_quant(lq.quant(x, 0.1, 3), CHANNELS),
    "amct_quant": lambda x: lq.amct_anti_quant(lq.amct_quant(x, 20, 1), 0.05, 1),
    "amct_weight_quant": lambda x: lq.amct_weight_quant(x.char(), CHANNELS.char()),
    "amct_dequant": lambda x: lq.amct_dequant(x, WORDS, ksize=(3, 3)),
    "flat_quant": lambda x: lq.flat_quant(tokens(x), P1, P2, channel_scale=CHANNELS),
    "flat_quant packed": lambda x: lq.flat_quant(tokens(x), FACTORS, dst_type="e2m1"),
    "flat_transform": lambda x: lq.flat_transform(tokens(x), P1),
    "flat_pack": lambda x: lq.flat_transform(tokens(x), lq.flat_pack(P1, P2)),
    "matmul": lambda x: lq.matmul(x, W, W_SCALE, **INT4),
    "linear": lambda x: lq.linear(x[None], WEIGHTS, CHANNELS[:12], dst_type="f16"),
    "linear experts": lambda x: lq.linear(x, EXPERTS, expert_ids=(x[:, :3] > 0).int()),
    "weight_decode": lambda x: lq.weight_decode(*lq.block_quant(x, dst_type="int8")),
    "weight_encode": lambda x: lq.weight_encode(x, x[:, :1].abs(), dst_type="int8"),
    "attention": lambda x: lq.attention(x[:, None], x[:, None], x[:, None, :16], causal=True),
    "linear_pack": lambda x: lq.linear(x, lq.linear_pack(W, W_SCALE, **INT4)),
}


class Everything(torch.nn.Module):
    def forward(self, x):
        return [call(x) for call in CALLS.values()]


def rows(count, seed=0):
    return to_torch(normal(count, 96, seed=seed))


def assert_same_results(traced, x):
    for got, want in zip(traced(x), Everything()(x), strict=True):
        assert_same_bytes(got, want)


def assert_shapes_hold(graph, x):
    """Each result has the shape and dtype that tracing foresaw for x."""
    for node, real in zip(
        tree_leaves(graph.graph.output_node().args), tree_leaves(graph(x)), strict=True
    ):
        fake = node.meta["val"]
        assert (fake.dtype, tuple(map(int, fake.shape))) == (real.dtype, tuple(real.shape))


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_make_fx(mode):
    graph = make_fx(Everything(), tracing_mode=mode, _allow_non_fake_inputs=True)(rows(10))
    assert_same_results(graph, rows(10, seed=5))
    assert_shapes_hold(graph, rows(10))


def test_export_with_any_number_of_rows():
    dynamic = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(Everything(), (rows(10),), dynamic_shapes=dynamic)
    assert_same_results(program.module(), rows(13, seed=5))


def test_compile_needs_one_graph():
    compiled = torch.compile(Everything(), fullgraph=True, backend="aot_eager")
    assert_same_results(compiled, rows(10))
    assert_same_results(compiled, rows(13))  # compiles again, with a symbol for the rows


def test_functions_of_numbers_can_be_compiled():
    def scaled(x, amax):
        return x * lq.nv_tensor_scale(amax) + (lq.amct_deq_scale(1, 5) >> 32)

    assert torch.compile(scaled, fullgraph=True, backend="eager")(torch.ones(1), 2688.0) == 6
    compiled = torch.compile(scaled, backend="eager")
    for amax, want in [(5376.0, 7), (8064.0, 8), (torch.tensor(2688.0), 6), (torch.tensor(0.0), 5)]:
        assert compiled(torch.ones(1), amax) == want


def test_the_first_call_may_be_compiled_and_pytorch_is_not_imported_before():
    program = """
import sys, lanequant
assert "torch" not in sys.modules
import torch
half = torch.compile(lambda x: lanequant.cast(x, "f16"), fullgraph=True, backend="eager")
print(half(torch.ones(1)))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "tensor([1.], dtype=torch.float16)\n"


def test_other_arguments_may_be_numpy_arrays():
    x, w = rows(3), normal(12, 96, dtype=BF16)
    codes, scale = lq.block_quant(w, dst_type="e4m3")
    codes.flags.writeable = False
    want = lq.matmul(x.numpy(), codes[::-1], scale[::-1])
    assert_same_bytes(lq.matmul(x, codes[::-1], scale[::-1]), want)
    assert_same_bytes(lq.matmul(x, codes, scale).flip(1), want)


WITHOUT_GRADIENT = ["cast into out", "nv_quant", "amax", "flat_transform", "matmul", "linear"]


@pytest.mark.parametrize("name", WITHOUT_GRADIENT)
def test_a_missing_gradient_raises_in_the_backward_pass(name):
    x = rows(4).requires_grad_()
    y = CALLS[name](x)
    assert_same_bytes(y.detach(), CALLS[name](x.detach()))
    with pytest.raises(RuntimeError, match=r"lanequant\.\w+ has no gradient"):
        (x.sum() + y.sum()).backward()


def test_a_scale_that_requires_a_gradient_raises_too():
    y = lq.matmul(rows(4), W, W_SCALE.clone().requires_grad_(), **INT4)
    with pytest.raises(RuntimeError, match="matmul has no gradient for w_scale"):
        y.sum().backward()


def test_an_attribute_cannot_be_learnt():
    scale = torch.nn.Parameter(torch.tensor(2.0))
    with pytest.raises(ValueError, match="scale must be a number"):
        lq.amct_quant(rows(1), scale, 0)
    assert_same_bytes(lq.amct_quant(rows(1), scale.detach(), 0), lq.amct_quant(rows(1), 2, 0))


def test_forward_mode_is_refused():
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(CALLS["matmul"], (rows(1),), (rows(1),))


def test_attributes_may_be_numpy_scalars():
    keywords = {
        "col_block_size": np.int64(32),
        "scale_floor": np.float32(1),
        "pow2_scale": np.True_,
    }
    assert_same_bytes(
        lq.block_quant(rows(2), **keywords), lq.block_quant(rows(2).numpy(), **keywords)
    )


def test_a_compiled_forward_pass_works_without_a_gradient():
    x = rows(4).requires_grad_()
    y = torch.compile(CALLS["matmul"], fullgraph=True, backend="aot_eager")(x)
    assert_same_bytes(y.detach(), CALLS["matmul"](x.detach()))
    with pytest.raises(RuntimeError, match="matmul has no gradient for a"):
        y.sum().backward()


def test_out_can_be_reused_with_a_parameter():
    weight = torch.nn.Parameter(rows(4))
    out = torch.zeros(4, 96, dtype=torch.uint8), torch.zeros(4, 1)
    for _ in range(2):
        assert lq.block_quant(weight, out=out)[0] is out[0]
    assert_same_bytes((out[0], out[1].detach()), lq.block_quant(weight.detach()))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_amct_gradients_go_straight_through(dtype):
    words = torch.from_numpy(np.uint64([lq.amct_deq_scale(-0.5), lq.amct_deq_scale(2, shift=1)]))
    for call, values, want in [
        (lambda x: lq.amct_quant(x, 2, 3), [0.3, 62.2, 62.25, -65.7, -65.75], [2, 2, 0, 2, 0]),
        (lambda x: lq.amct_quant(x, 2, 0, dst_type="int4"), [3.7, 3.75], [2, 0]),
        (lambda x: lq.amct_quant(x, 2, 0, quant_bits=3), [1.7, 1.75], [2, 0]),
        (lambda x: lq.amct_anti_quant(x, 0.25, 3), [1, 1000], [0.25, 0.25]),
        (
            lambda x: lq.amct_dequant(x, words, ksize=(2, 2)),
            [[3e4, 3e4], [3, 3]],
            [[-0.5, 0], [-0.5, 2]],
        ),
        (
            lambda x: lq.amct_dequant(x, words, data_format="NCHW"),
            [[[1, 1], [1, 1]]],
            [[[-0.5] * 2, [2] * 2]],
        ),
    ]:
        x = torch.tensor(values, dtype=dtype, requires_grad=True)
        (3 * call(x)).sum().backward()
        assert (x.grad / 3).tolist() == want
