"""Turns what a caller gives into operands: arrays whose element type is known.

Nothing here touches a tensor's memory, so torch.compile can trace it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, Union

import numpy as np
from numpy.typing import NDArray

from . import _types
from ._types import BLOCKS, TypeLike

if TYPE_CHECKING:
    import torch

Array: TypeAlias = Union[NDArray[Any], "torch.Tensor"]
ArrayT = TypeVar("ArrayT", NDArray[Any], "torch.Tensor")
Groups: TypeAlias = Array | Sequence[int]
Scales: TypeAlias = Array | float | Sequence[float]
Shape: TypeAlias = tuple[int, ...]


class Operand(NamedTuple):
    """An array, and the library's name for the type that it holds. Elsewhere that is `held`."""

    array: Any
    type: str


def operand(name: str, array: Any, src_type: TypeLike | None = None, keyword: str = "") -> Operand:
    """`src_type` is what the caller says that the array holds, in the argument called `keyword`."""
    if hasattr(array, "tensor_type") and not _types.is_tensor(array):
        array, src_type = _from_gguf(name, array, src_type, keyword)
    check_kind(name, array)
    stated = None if src_type is None else _types.type_name(keyword, src_type)
    dtype = _types.dtype_name(array.dtype)
    if dtype in _types.UNPACKED and isinstance(array, np.ndarray):
        held: str | None = _types.UNPACKED[dtype]
        array = _pack_nibbles(name, array)
    elif dtype == "uint8" and stated in _types.CODES:
        held = stated
    elif dtype == "uint8" and keyword and not stated:
        raise ValueError(f"{name} is uint8, so {keyword} must name its codes, such as 'hif8'")
    else:
        held = _types.type_of(array.dtype)
    if stated and stated != held:
        raise ValueError(f"{name} has dtype {dtype}, but {keyword} is {stated}")
    if not held:
        raise ValueError(f"{name} has dtype {dtype}, which this operator doesn't take")
    if held in BLOCKS and array.ndim and array.shape[-1] % BLOCKS[held][1]:
        row, block = array.shape[-1], BLOCKS[held][1]
        raise ValueError(f"{name} has rows of {row} bytes, but {held} has blocks of {block}")
    return Operand(array, held)


def _from_gguf(name: str, tensor: Any, src_type: TypeLike | None, keyword: str) -> tuple[Any, str]:
    """The array and the type of a tensor from the gguf package's reader."""
    held = _types.type_name(f"the type of {name}", tensor.tensor_type)
    if src_type is not None and _types.type_name(keyword, src_type) != held:
        raise ValueError(f"{name} is {held}, but {keyword} is {src_type}")
    is_bytes = held == "bf16"  # The package has no dtype for it.
    return tensor.data.view(_types.numpy_dtype(held)) if is_bytes else tensor.data, held


def optional(name: str, array: Array | None) -> Operand | None:
    return None if array is None else operand(name, array)


def groups(group_list: Groups | None, like: Array) -> Operand | None:
    """An optional operand that may be a list, which becomes the same kind of array as `like`."""
    if isinstance(group_list, Sequence):
        group_list = _new_array(group_list, None if len(group_list) else "int64", like)
    return optional("group_list", group_list)


def scales(name: str, values: Scales | None, like: Array) -> Operand | None:
    """An optional operand that may have rank 0. Numbers and lists become arrays of f32."""
    if values is None:
        return None
    if isinstance(values, (int, float, np.generic, list, tuple)):
        values = _new_array(values, "float32", like)
    array, held = operand(name, values)
    return Operand(array if array.ndim else array.reshape(1), held)


def block_scales(name: str, array: Array | None) -> Operand | None:
    """An optional operand in which uint8 means e8m0, as it does in checkpoints."""
    if array is None:
        return None
    check_kind(name, array)
    return operand(name, array, "e8m0" if _types.dtype_name(array.dtype) == "uint8" else None)


def check_kind(name: str, array: Any) -> None:
    if isinstance(array, np.ndarray):
        return
    if not _types.is_tensor(array):
        kind = type(array).__name__
        raise TypeError(f"{name} must be a NumPy array or a PyTorch tensor, not {kind}")
    if not array.is_cpu:
        raise ValueError(f"{name} is on device {array.device}, not on the CPU")
    if array.layout != _types.loaded_torch().strided or array.is_nested:
        raise ValueError(f"{name} is a sparse or nested tensor, not a dense one")


def element_shape(array: Any, held: str) -> Shape:
    """The array's shape, with the elements in its blocks counted singly."""
    shape = tuple(array.shape)
    if held not in BLOCKS or not shape:
        return shape
    elements, size = BLOCKS[held]
    return (*shape[:-1], shape[-1] // size * elements)


def stored_shape(shape: Shape, held: str) -> Shape:
    """The reverse of `element_shape`."""
    if held not in BLOCKS or not shape:
        return shape
    elements, size = BLOCKS[held]
    return (*shape[:-1], shape[-1] // elements * size)


def _new_array(values: Any, dtype_name: str | None, like: Array) -> Any:
    if not _types.is_tensor(like):
        return np.array(values, dtype_name)
    torch = _types.loaded_torch()
    dtype = None if dtype_name is None else getattr(torch, dtype_name)
    return torch.tensor(values, dtype=dtype, device="cpu")


def _pack_nibbles(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim == 0 or array.shape[-1] % 2:
        raise ValueError(f"{name} has shape {array.shape}, but 4-bit types need an even last axis")
    codes = array.view(np.uint8)
    return (codes[..., 0::2] & 15) | (codes[..., 1::2] << 4)
