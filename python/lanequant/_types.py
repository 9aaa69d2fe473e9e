"""How the library's element types correspond to NumPy's and PyTorch's."""

import sys
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import ml_dtypes
import numpy as np

from . import _native

if TYPE_CHECKING:
    import torch

# A name such as "e4m3", an Ascend type number, or a dtype.
TypeLike: TypeAlias = Union[str, int, type, np.dtype[Any], "torch.dtype"]

FOUR_BIT = ("int4", "e2m1")
GGUF: tuple[str, ...] = (
    "q4_0",
    "q4_1",
    "q5_0",
    "q5_1",
    "q8_0",
    "q2_k",
    "q3_k",
    "q4_k",
    "q5_k",
    "q6_k",
)
GGUF = (*GGUF, "iq4_nl", "iq4_xs", "gguf_mxfp4", "gguf_nvfp4")
CODES = ("e4m3", "e5m2", "hif8", "e8m0", "int8", *FOUR_BIT, *GGUF)

# The last axis of these types' arrays counts bytes. Each has the elements and bytes of its block.
BLOCKS = {name: _native.type_block(name) for name in (*FOUR_BIT, *GGUF)}

# NumPy and PyTorch agree on these names. Any other type is stored as uint8.
_DTYPE_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e8m0": "float8_e8m0fnu",
    "int8": "int8",
    "int32": "int32",
    "int64": "int64",
    "uint64": "uint64",
    "e2m1": "float4_e2m1fn_x2",  # PyTorch only
    "hif8": "hifloat8",  # en_dtypes only
}
_TYPES = {dtype_name: name for name, dtype_name in _DTYPE_NAMES.items()}

# Names and Ascend type numbers. This is a table because torch.compile can't follow a call into C.
_SPELLINGS = {
    text: _native.type_name(text) for text in (*_DTYPE_NAMES, *BLOCKS, *map(str, range(64)))
}

# ml_dtypes and en_dtypes give these a byte for each element.
UNPACKED = {"int4": "int4", "float4_e2m1fn": "e2m1", "float4_e2m1": "e2m1"}


def loaded_torch() -> Any:
    """PyTorch, or None. A caller who holds a tensor has imported it, so we never need to."""
    return sys.modules.get("torch")


def is_tensor(array: Any) -> bool:
    torch = loaded_torch()
    return torch is not None and isinstance(array, torch.Tensor)


def dtype_name(dtype: Any) -> str:
    """The name of either library's dtype, or of a NumPy scalar type."""
    torch = loaded_torch()
    if torch is not None and isinstance(dtype, torch.dtype):
        return str(dtype).removeprefix("torch.")
    return _numpy_dtype_name(dtype)


@cache
def _numpy_dtype_name(dtype: Any) -> str:
    return np.dtype(dtype).name


def type_of(dtype: Any) -> str | None:
    """The library's name for a dtype that it can read as it is."""
    return _TYPES.get(dtype_name(dtype))


def type_name(argument: str, value: TypeLike) -> str:
    """The library's name for the type that a keyword such as `dst_type` gives."""
    if type(value).__name__ == "GGMLQuantizationType":  # from the gguf package
        value = value.name  # type: ignore[union-attr]
        name = _SPELLINGS.get(f"gguf_{value}".lower()) or _SPELLINGS.get(str(value).lower())
    elif isinstance(value, (str, int, np.integer)):
        name = _SPELLINGS.get(str(value).lower())
    else:
        name = None if value is None else type_of(value)
    if name is None:
        names = ", ".join(("f64", "f32", "f16", "bf16", *CODES))
        raise ValueError(f"{argument} is {value!r}, which is not one of {names}")
    return name


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    wanted = _DTYPE_NAMES.get(name, "uint8")
    return np.dtype(getattr(ml_dtypes, wanted, None) or getattr(np, wanted, np.uint8))


def torch_dtype(name: str) -> Any:
    torch = loaded_torch()
    return getattr(torch, _DTYPE_NAMES.get(name, "uint8"), torch.uint8)
