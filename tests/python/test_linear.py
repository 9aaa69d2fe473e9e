"""linear, and the weights that are packed for it."""

import copy
import pickle

import numpy as np
import pytest
import torch
from helpers import BF16, assert_same_bytes, normal, to_torch

import lanequant as lq


def quantised(scheme, w):
    """The tensors to pack, their layout, and the weights that they stand for."""
    if scheme == "bf16":
        return {"w": w.astype(BF16)}, {}, w.astype(BF16).astype(np.float32)
    dst_type, height, width = {"fp8": ("e4m3", 8, 32), "nvfp4": ("e2m1", 1, 16)}.get(
        scheme, (scheme, 1, 32)
    )
    blocks = {"row_block_size": height, "col_block_size": width}
    if scheme == "nvfp4":
        tensors = dict(zip(("w", "w_scale", "w_tensor_scale"), lq.nv_quant(w), strict=True))
    else:
        codes, scale = lq.block_quant(w, dst_type=dst_type, **blocks)
        tensors = {"w": codes, "w_scale": scale}
    decoded = lq.block_dequant(tensors["w"], tensors["w_scale"], src_type=dst_type, **blocks)
    if scheme == "int4":
        tensors["w_shift"] = normal(*scale.shape, seed=7)
        tensors["w_tensor_scale"] = normal(w[..., 0].size, seed=8)
        decoded += tensors["w_shift"].repeat(width, -1)
        decoded *= tensors["w_tensor_scale"].reshape(*w.shape[:-1], 1)
    else:
        decoded *= tensors.get("w_tensor_scale", 1)
    layout = {"w_type": dst_type, "w_row_block_size": height, "w_col_block_size": width}
    return tensors, layout, decoded


SCHEMES = ["int4", "int8", "nvfp4", "fp8", "bf16"]


def assert_same_tensors(got, want):
    assert list(got) == list(want)
    assert_same_bytes(tuple(got.values()), tuple(want.values()))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_linear_equals_the_decoded_product(scheme):
    tensors, layout, w = quantised(scheme, normal(21, 96))
    x, bias = normal(2, 5, 96, seed=1), normal(21, seed=2)
    weights = lq.linear_pack(**tensors, **layout)
    assert weights.shape == (21, 96) and weights.buffer.ctypes.data % 64 == 0
    y = lq.linear(x, weights, bias, precise=True)
    np.testing.assert_allclose(y, x @ w.T + bias, atol=0.01)
    narrow = lq.linear(to_torch(x), weights, bias, precise=True, dst_type=torch.bfloat16)
    assert_same_bytes(narrow, y.astype(BF16))


@pytest.mark.parametrize("dst_type", ["int4", "q4_k"])
def test_feedback_quant_lowers_the_error_of_the_outputs(dst_type):
    w, x = normal(40, 256), normal(999, 16, seed=1) @ normal(16, 256, seed=2)
    moments = x.T @ x + np.diag(np.square(x).sum(0)) / 100
    upper = np.linalg.cholesky(moments[::-1, ::-1])[::-1, ::-1]
    factor = (upper / upper.diagonal()).T.copy()
    np.fill_diagonal(factor, upper.diagonal() ** 2)

    def error(factor):
        codes, scale = lq.feedback_quant(w, factor, dst_type=dst_type, w_col_block_size=32)
        scales = (scale,) if scale.size else ()
        decoded = lq.weight_decode(codes, *scales, w_type=dst_type, w_col_block_size=32)
        return np.linalg.norm(x @ (decoded - w).T)

    assert error(factor) < 0.5 * error(np.eye(256, dtype=np.float32))
    with pytest.raises(ValueError, match="factor"):
        lq.feedback_quant(w, factor[1:], dst_type=dst_type, w_col_block_size=32)


def test_activations_may_come_quantised():
    tensors, layout, w = quantised("int8", normal(21, 128))
    weights = lq.linear_pack(**tensors, **layout)
    x, scale = lq.block_quant(normal(3, 128, seed=1), dst_type="int4", col_block_size=64)
    want = lq.block_dequant(x, scale, src_type="int4", col_block_size=64) @ w.T
    got = lq.linear(x, weights, x_scale=scale, x_type="int4", x_col_block_size=64)
    np.testing.assert_allclose(got, want, atol=1e-4)


def test_experts():
    tensors, layout, w = quantised("int4", normal(3, 21, 96))
    x, ids = normal(2, 96, seed=1), np.int32([[2, 0], [-1, 2]])
    y = lq.linear(x, lq.linear_pack(**tensors, **layout), expert_ids=ids, precise=True)
    want = np.einsum("mk,menk->men", x, w[ids]) * (ids >= 0)[..., None]
    np.testing.assert_allclose(y, want, atol=0.01)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_unpack_gives_back_all_or_a_part(scheme):
    w = normal(3, 21, 96)
    tensors, layout, _ = quantised(scheme, w)
    weights = lq.linear_pack(**tensors, **layout)
    assert_same_tensors(weights.unpack(), tensors)

    def part(name, array):
        if name == "w_tensor_scale":
            return array if array.size == 1 else array.reshape(3, 21)[1, 8:19]
        return array[1, 1:3] if scheme == "fp8" and name == "w_scale" else array[1, 8:19]

    want = {name: part(name, array) for name, array in tensors.items()}
    assert_same_tensors(weights.unpack(expert=1, rows=range(8, 19)), want)


@pytest.mark.parametrize("kind", [np.asarray, to_torch])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_pickle_holds_no_packed_layout(scheme, kind):
    tensors, layout, _ = quantised(scheme, normal(21, 96))
    weights = lq.linear_pack(**{name: kind(array) for name, array in tensors.items()}, **layout)
    saved, x = pickle.dumps(weights), normal(2, 96, seed=1)
    assert bytes(np.asarray(weights.buffer)[:64]) not in saved
    for loaded in (pickle.loads(saved), copy.deepcopy(weights)):
        assert type(loaded.buffer) is type(weights.buffer) is type(loaded.unpack()["w"])
        assert_same_bytes(lq.linear(x, loaded), lq.linear(x, weights))


ONE = lq.linear_pack(normal(4, 32, dtype=BF16))
MANY = lq.linear_pack(normal(2, 4, 32, dtype=BF16))
X = normal(1, 32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lq.linear_pack(np.ones((4, 32), np.int8)), "w_scale"),
        (lambda: lq.linear_pack(np.ones((4, 32), np.uint8)), "w_type must name"),
        (lambda: lq.linear(normal(1, 64), ONE), r"\bx\b"),
        (lambda: lq.linear(X, ONE, normal(5)), "bias"),
        (lambda: lq.linear(X, ONE, x_col_block_size=7), "x_col_block_size"),
        (lambda: lq.linear(X, MANY), "expert_ids"),
        (lambda: lq.linear(X, MANY, expert_ids=np.int64([[2]])), "expert_ids"),
        (lambda: lq.linear(X, MANY, expert_ids=np.int64([0])), "expert_ids"),
        (lambda: ONE.unpack(expert=0), "expert is 0"),
        (lambda: MANY.unpack(expert=2), "expert is 2"),
        (lambda: ONE.unpack(rows=range(5)), "rows is"),
    ],
)
def test_refusals_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
