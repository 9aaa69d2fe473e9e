"""How arrays travel in and out: kinds, dtypes, layouts, `out` and refusals."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import BF16, E4M3, assert_same_bytes, normal, to_torch

import lanequant as lq

IN_PLACE = {
    "whole": lambda x: x,
    "columns": lambda x: x[..., 3:67],
    "every other row": lambda x: x[:, ::2],
    "one row of each": lambda x: x[:, 5:6],
    "one column": lambda x: x[..., 9::1000],
}
COPIED = {
    "transposed": lambda x: x.swapaxes(1, 2),
    "outer axes swapped": lambda x: x.swapaxes(0, 1),
    "every other column": lambda x: x[..., ::2],
    "uneven rows": lambda x: x[:, :5],
    "one strided row": lambda x: x[0, :1, ::3],
}


@pytest.mark.parametrize(
    ("name", "numpy_dtype", "torch_dtype", "cols"),
    [
        ("bf16", BF16, torch.bfloat16, 8),
        ("E4M3", E4M3, torch.float8_e4m3fn, 8),
        (35, ml_dtypes.float8_e5m2, torch.float8_e5m2, 8),
        ("hif8", np.uint8, torch.uint8, 8),
        ("int8", np.int8, torch.int8, 8),
        ("int4", np.uint8, torch.uint8, 4),
        ("e2m1", np.uint8, torch.float4_e2m1fn_x2, 4),
    ],
)
def test_each_type_goes_out_and_comes_back(name, numpy_dtype, torch_dtype, cols):
    x = np.float32([[0, 1, -1, 2, 3, -4, 6, -6]] * 3)
    for source, dtype in [(x, numpy_dtype), (to_torch(x), torch_dtype)]:
        y = lq.cast(source, name)
        assert (type(y), y.dtype, tuple(y.shape)) == (type(source), dtype, (3, cols))
        assert_same_bytes(lq.cast(y, "f32", src_type=name), x)


@pytest.mark.parametrize("kind", [np.asarray, to_torch])
@pytest.mark.parametrize("layout", IN_PLACE | COPIED)
def test_layouts(layout, kind):
    x, select = normal(4, 16, 128, dtype=BF16), (IN_PLACE | COPIED)[layout]
    want = lq.block_quant(np.ascontiguousarray(select(x)))
    assert_same_bytes(lq.block_quant(select(kind(x))), want)


def test_odd_numpy_layouts():
    x = normal(6, 40)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    overlapping = np.lib.stride_tricks.sliding_window_view(x[0], 8)
    repeated = np.broadcast_to(x[0], x.shape)
    tall = normal(2, 70, 300).astype(">f4").swapaxes(1, 2)
    for odd in [x[::-1], x[:, ::-1], x.astype(">f4"), unaligned, overlapping, repeated, tall]:
        assert_same_bytes(lq.cast(odd, "e4m3"), odd.astype(np.float32).astype(E4M3))


def test_odd_pytorch_tensors():
    x = to_torch(normal(6, 40))
    negated = torch.complex(x, x)[:1, :1].conj().imag
    for odd in [x[0].expand(6, 40), torch.nn.Parameter(x), torch.nn.Parameter(x).T, negated]:
        assert_same_bytes(lq.cast(odd, "bf16"), odd.detach().bfloat16())
    e2m1 = lq.cast(x, "e2m1")
    assert_same_bytes(
        lq.cast(e2m1.T, "f32"), lq.cast(e2m1.view(torch.uint8).numpy().T, "f32", src_type="e2m1")
    )
    with torch.inference_mode(), torch.device("meta"):
        y = lq.cast(x, "bf16")
        assert lq.cast(x, "bf16", out=y).is_cpu


@pytest.mark.parametrize("kind", [np.zeros, torch.zeros])
@pytest.mark.parametrize(("shape", "scale_shape"), [((0, 8), (0, 1)), ((3, 0), (3, 0))])
def test_empty_arrays(kind, shape, scale_shape):
    x = kind(shape, dtype=np.float32 if kind is np.zeros else torch.float32)
    y, scale = lq.block_quant(x)
    assert (y.shape, scale.shape) == (shape, scale_shape)


@pytest.mark.parametrize("layout", IN_PLACE)
def test_numpy_arrays_are_not_copied(layout):
    x = IN_PLACE[layout](np.ones((512, 16, 128), np.float32))
    out = lq.cast(x, "e4m3")
    tracemalloc.start()
    lq.cast(x, "e4m3", out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


@pytest.mark.parametrize("layout", IN_PLACE)
def test_pytorch_tensors_are_not_copied(layout):
    # Only a call that reads x where it lies can see that it overlaps the output.
    x = IN_PLACE[layout](torch.ones(4, 16, 128))
    with pytest.raises(ValueError, match="overlap"):
        lq.cast(x, "f32", out=x)


@pytest.mark.parametrize("kind", [np.asarray, to_torch])
def test_out_may_be_a_slice(kind):
    x = kind(normal(4, 256))
    codes, scales = kind(np.zeros((4, 200), np.uint8)), kind(np.zeros((4, 3), np.float32))
    out = codes[:, 8:136], scales[:, 1:]
    y, scale = lq.block_quant(x, dst_type="int4", out=out)
    assert y is out[0] and scale is out[1]
    assert_same_bytes(out, lq.block_quant(x, dst_type="int4"))
    assert not (codes[:, :8].any() or codes[:, 136:].any() or scales[:, 0].any())


def test_autograd_sees_a_write_to_out():
    saved = torch.ones(4)
    loss = (torch.ones(4, requires_grad=True) * saved).sum()
    lq.cast(torch.zeros(4), "f32", out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


X = np.ones((4, 6), np.float32)
BYTES = np.ones((4, 6), np.uint8)
CUBE, P = np.ones((1, 2, 2), np.float32), np.eye(2, dtype=np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lq.cast(X, "fp7"), "dst_type is 'fp7'"),
        (lambda: lq.cast(X, ml_dtypes.int4), "dst_type"),
        (lambda: lq.cast(X.astype(np.float64), "e4m3"), "x.*f64"),
        (lambda: lq.cast(X.astype(np.int16), "e4m3"), "x has dtype int16"),
        (lambda: lq.cast(X[:, :5], "int4"), "even"),
        (lambda: lq.cast(X[0, 0, ...], "e4m3"), "rank"),
        (lambda: lq.cast(X.reshape((1,) * 8 + (24,)), "e4m3"), "rank"),
        (lambda: lq.cast(BYTES, "f32"), "src_type must name"),
        (lambda: lq.cast(BYTES, "f32", src_type="f16"), "src_type is f16"),
        (lambda: lq.cast(BYTES.view(np.int8), "f32", src_type="int4"), "src_type is int4"),
        (lambda: lq.cast(X, "e4m3", round_mode="up"), "round_mode is 'up'"),
        (lambda: lq.cast(X, "e4m3", round_mode="hybrid"), "round_mode"),
        (lambda: lq.cast(X, "e4m3", threads=0), "threads"),
        (lambda: lq.cast(X, "e4m3", isa="mmx"), "isa is 'mmx'"),
        (lambda: lq.cast(X, "e4m3", out=X.copy()), "out has dtype float32"),
        (lambda: lq.cast(X, "e4m3", out=np.ones((6, 4), E4M3).T), "out must have contiguous"),
        (lambda: lq.cast(X, "e4m3", out=np.broadcast_to(BYTES, (4, 6))), "read-only"),
        (lambda: lq.cast(X, "f32", out=torch.ones(4, 6, requires_grad=True)), "gradient"),
        (lambda: lq.cast(torch.ones(4, device="meta"), "e4m3"), "device meta"),
        (lambda: lq.cast(torch.eye(4).to_sparse(), "e4m3"), "sparse"),
        (lambda: lq.block_quant(X, [3, 2, 4]), "group_list"),
        (lambda: lq.block_quant(X, [1.5, 4]), "group_list"),
        (lambda: lq.block_quant(X, min_scale=-1), "min_scale"),
        (lambda: lq.quant(X, [1, 2, 3]), "scale"),
        (lambda: lq.amct_dequant(X, np.uint64([0]), ksize=[1]), "ksize"),
        (lambda: lq.amct_dequant(X, np.uint64([0]), data_format="HWC"), "data_format is 'HWC'"),
        (lambda: lq.flat_quant(X, P, P), "rank"),
        (lambda: lq.flat_transform(X, P, P), "rank"),
        (lambda: lq.flat_quant(CUBE, lq.flat_pack(P), P), "flat_pack"),
        (lambda: lq.flat_pack(X), "kronecker_p1"),
        (lambda: lq.flat_pack(np.eye(300, dtype=np.float32)), "kronecker_p1"),
        (lambda: lq.matmul(X, BYTES, X), "w_type must name"),
        (lambda: lq.matmul(X[0], BYTES.view(E4M3), X[:, :1]), "rank"),
    ],
)
def test_refusals_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_other_objects_are_type_errors():
    with pytest.raises(TypeError, match="x must be a NumPy array or a PyTorch tensor, not list"):
        lq.cast([1.0], "e4m3")
    with pytest.raises(TypeError, match="out must be a tuple"):
        lq.block_quant(X, out=BYTES)


@pytest.mark.parametrize("kind", [np.asarray, to_torch])
def test_none_is_no_default(kind):
    with pytest.raises(TypeError, match="scale must not be None"):
        lq.quant(kind(X), None)
    with pytest.raises(TypeError, match="offset must not be None"):
        lq.amct_quant(kind(X), 1, None)


def test_a_refused_call_writes_nothing():
    out = np.zeros((4, 6), np.uint8), np.zeros((3, 1), np.float32)
    with pytest.raises(ValueError, match="scale"):
        lq.block_quant(X, out=out)
    assert not (out[0].any() or out[1].any())
