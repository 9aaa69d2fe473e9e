import ml_dtypes
import numpy as np
import torch

BF16 = ml_dtypes.bfloat16
E4M3 = ml_dtypes.float8_e4m3fn
E5M2 = ml_dtypes.float8_e5m2


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(dtype)


def to_torch(array):
    raw = torch.from_numpy(np.ascontiguousarray(array).view(f"i{array.itemsize}"))
    return raw.view(getattr(torch, array.dtype.name))


def raw_bytes(array):
    if isinstance(array, torch.Tensor):
        array = array.view(torch.uint8) if array.element_size() == 1 else array
        return array.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
    return np.ascontiguousarray(array).view(np.uint8)


def assert_same_bytes(got, want):
    """Compares two arrays, or two tuples of them."""
    pairs = zip(got, want, strict=True) if isinstance(got, tuple) else [(got, want)]
    for left, right in pairs:
        np.testing.assert_array_equal(raw_bytes(left), raw_bytes(right), strict=True)


def unpack(packed, dtype):
    """Two codes a byte, as ml_dtypes' one a byte."""
    packed = raw_bytes(packed)
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1).view(dtype)
