"""Casts against ml_dtypes, en_dtypes and PyTorch, on every back end."""

import en_dtypes
import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import BF16, E4M3, E5M2, assert_same_bytes, to_torch, unpack

import lanequant as lq

pytestmark = pytest.mark.parametrize("isa", lq.isas())

HIF8 = en_dtypes.hifloat8
DTYPES = {"e4m3": E4M3, "e5m2": E5M2, "hif8": HIF8, "e8m0": ml_dtypes.float8_e8m0fnu}


@pytest.fixture(scope="module", params=[np.float16, BF16, np.float32])
def values(request):
    """Every 16-bit value but NaN; for f32, every bf16 value and its two neighbours."""
    bits = np.arange(1 << 16, dtype=np.uint32)
    if request.param is np.float32:
        x = np.concatenate([bits << 16, (bits << 16) + 1, (bits << 16) - 1]).view(np.float32)
    else:
        x = bits.astype(np.uint16).view(request.param)
    with np.errstate(invalid="ignore"):
        x = x[~np.isnan(x)]
    return x[: len(x) // 2 * 2]


@pytest.mark.parametrize(("name", "largest"), [("e4m3", 448), ("e5m2", 57344), ("hif8", 32768)])
def test_encoding_equals_numpy_types(values, name, largest, isa):
    wide = values.astype(np.float32)
    saturated = wide.clip(-largest, largest).astype(DTYPES[name])
    assert_same_bytes(lq.cast(values, name, isa=isa), saturated)
    overflowing = lq.cast(values, DTYPES[name], saturate=False, isa=isa)
    with np.errstate(invalid="ignore", over="ignore"):
        want = wide.astype(DTYPES[name]).astype(np.float32)
    np.testing.assert_array_equal(overflowing.astype(np.float32), want)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_encoding_equals_pytorch(values, dtype, isa):
    x, largest = to_torch(values), torch.finfo(dtype).max
    y = lq.cast(x, dtype, isa=isa)
    assert y.dtype == dtype
    assert_same_bytes(y, x.float().clamp(-largest, largest).to(dtype))


def test_four_bit_encoding_equals_ml_dtypes(values, isa):
    wide = values.astype(np.float32)
    e2m1 = ml_dtypes.float4_e2m1fn
    assert_same_bytes(unpack(lq.cast(values, "e2m1", isa=isa), e2m1), wide.clip(-6, 6).astype(e2m1))
    int4 = unpack(lq.cast(values, "int4", isa=isa), ml_dtypes.int4)
    np.testing.assert_array_equal(int4.astype(np.float32), np.rint(wide.clip(-8, 7)))


@pytest.mark.parametrize("name", DTYPES)
def test_decoding_equals_numpy_types(name, isa):
    codes = np.arange(256, dtype=np.uint8)
    want = codes.view(DTYPES[name]).astype(np.float32)
    np.testing.assert_array_equal(lq.cast(codes.view(DTYPES[name]), "f32", isa=isa), want)
    np.testing.assert_array_equal(lq.cast(codes, "f32", src_type=name, isa=isa), want)


@pytest.mark.parametrize(
    ("name", "dtype"), [("int4", ml_dtypes.int4), ("e2m1", ml_dtypes.float4_e2m1fn)]
)
def test_four_bit_decoding_takes_packed_and_unpacked_codes(name, dtype, isa):
    packed = np.arange(256, dtype=np.uint8).reshape(16, 16)
    unpacked = unpack(packed, dtype)
    want = unpacked.astype(np.float32)
    assert_same_bytes(lq.cast(packed, "f32", src_type=name, isa=isa), want)
    assert_same_bytes(lq.cast(unpacked, "f32", isa=isa), want)
    assert_same_bytes(lq.cast(unpacked.T, "f32", isa=isa), want.T)
