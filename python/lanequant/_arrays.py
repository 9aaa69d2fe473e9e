"""NumPy arrays and PyTorch tensors as the library's tensor views."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, Union

import numpy as np
from numpy.typing import NDArray

from . import _types
from ._types import FOUR_BIT, TypeLike

if TYPE_CHECKING:
    import torch

Array: TypeAlias = Union[NDArray[Any], "torch.Tensor"]
ArrayT = TypeVar("ArrayT", NDArray[Any], "torch.Tensor")
Groups: TypeAlias = Array | Sequence[int]
Scales: TypeAlias = Array | float | Sequence[float]
Shape: TypeAlias = tuple[int, ...]


class View(NamedTuple):
    """An lq_tensor, with the array that keeps its memory alive."""

    address: int
    type: str
    shape: Shape  # in elements, so twice the array's last axis for 4-bit types
    row_stride: int
    array: Any


def context(threads: int, isa: str, x: View, steps_per_element: int = 1) -> tuple[int, str]:
    """Uses fewer threads for little work: starting one takes as long as a million steps."""
    worth_starting = prod(x.shape) * steps_per_element >> 20
    return min(threads, max(worth_starting, 1)), isa


def view(name: str, array: Array, src_type: TypeLike | None = None, keyword: str = "") -> View:
    """Views an input, copying it only if the library can't read it in place.

    `src_type` is what the caller says that it holds, in the argument called `keyword`.
    """
    _check_kind(name, array)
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

    row_stride = _row_stride(array)
    if row_stride is None:
        array, row_stride = _dense_copy(array), 0
    return View(_address(array), held, _element_shape(array, held), row_stride, array)


def optional_view(name: str, array: Array | None) -> View | None:
    return None if array is None else view(name, array)


def groups_view(group_list: Groups | None) -> View | None:
    if isinstance(group_list, Sequence):
        group_list = np.array(group_list) if group_list else np.zeros(0, np.int64)
    return optional_view("group_list", group_list)


def scales_view(name: str, scales: Scales) -> View:
    """Also takes plain numbers, as f32, and arrays of rank 0."""
    if isinstance(scales, int | float | np.generic | list | tuple):
        scales = np.array(scales, np.float32)
    result = view(name, scales)
    return result if result.shape else result._replace(shape=(1,))


def block_scales_view(name: str, scales: Array) -> View:
    """Takes uint8 as e8m0, which is how checkpoints store it."""
    _check_kind(name, scales)
    return view(name, scales, "e8m0" if _types.dtype_name(scales.dtype) == "uint8" else None)


def output(like: View, dst_type: TypeLike, shape: Shape, out: Array | None) -> View:
    """Views `out`, or else a new array of the same kind as `like`."""
    held = _types.type_name("dst_type", dst_type)
    if out is not None:
        return _view_out(out, held)
    stored = (*shape[:-1], shape[-1] // 2) if held in FOUR_BIT and shape else shape
    if not isinstance(like.array, np.ndarray):
        array = _types.loaded_torch().empty(stored, dtype=_types.torch_dtype(held), device="cpu")
    elif held == "hif8" and isinstance(dst_type, type | np.dtype):
        array = np.empty(stored, dst_type)  # the caller has en_dtypes, and asked for its type
    else:
        array = np.empty(stored, _types.numpy_dtype(held))
    return View(_address(array), held, shape, 0, array)


def out_pair(out: tuple[Array, Array] | None) -> tuple[Array | None, Array | None]:
    if out is None:
        return None, None
    if not isinstance(out, tuple) or len(out) != 2:
        raise TypeError("out must be a tuple of two arrays, like the result")
    return out


def _view_out(out: Any, held: str) -> View:
    _check_kind("out", out)
    dtype = _types.dtype_name(out.dtype)
    if _types.type_of(out.dtype) != held and not (dtype == "uint8" and held in _types.CODES):
        raise ValueError(f"out has dtype {dtype}, but the result is {held}")
    row_stride = _row_stride(out)
    if row_stride is None:
        raise ValueError("out must have contiguous, evenly spaced rows in native byte order")
    if isinstance(out, np.ndarray):
        if not out.flags.writeable:
            raise ValueError("out is read-only")
    elif out.requires_grad:
        raise ValueError("out requires a gradient, and lanequant computes none")
    else:
        # As after any in-place operation, autograd must not trust a saved copy of this tensor.
        _types.loaded_torch().autograd.graph.increment_version(out)
    return View(_address(out), held, _element_shape(out, held), row_stride, out)


def _check_kind(name: str, array: Any) -> None:
    if isinstance(array, np.ndarray):
        return
    torch = _types.loaded_torch()
    if not (torch and isinstance(array, torch.Tensor)):
        kind = type(array).__name__
        raise TypeError(f"{name} must be a NumPy array or a PyTorch tensor, not {kind}")
    if not array.is_cpu:
        raise ValueError(f"{name} is on device {array.device}, not on the CPU")
    if array.layout != torch.strided or array.is_nested:
        raise ValueError(f"{name} is a sparse or nested tensor, not a dense one")


def _address(array: Any) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()


def _element_shape(array: Any, held: str) -> Shape:
    shape = tuple(array.shape)
    return (*shape[:-1], shape[-1] * 2) if held in FOUR_BIT and shape else shape


def _row_stride(array: Any) -> int | None:
    """lq_tensor's row_stride for the array, or None if no view describes its memory."""
    if isinstance(array, np.ndarray):
        if not array.dtype.isnative:
            return None
        if array.flags.c_contiguous:
            return 0
        size, strides = array.itemsize, array.strides
    else:
        if array.is_neg():  # the memory holds the values before a pending negation
            return None
        if array.is_contiguous():
            return 0
        size = array.element_size()
        strides = tuple(stride * size for stride in array.stride())

    *outer, (cols, col_stride) = zip(array.shape, strides, strict=True)
    outer = [(count, stride) for count, stride in outer if count > 1]
    if not outer or (cols > 1 and col_stride != size) or outer[-1][1] < cols * size:
        return None
    even = all(step == count * stride for (_, step), (count, stride) in pairwise(outer))
    return outer[-1][1] if even else None


def _dense_copy(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        return array.astype(dtype, order="C")
    if array.element_size() == 1:  # PyTorch can't copy some of its narrow types
        array = array.view(_types.loaded_torch().uint8)
    return array.detach().resolve_neg().contiguous()


def _pack_nibbles(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim == 0 or array.shape[-1] % 2:
        raise ValueError(f"{name} has shape {array.shape}, but 4-bit types need an even last axis")
    codes = array.view(np.uint8)
    return (codes[..., 0::2] & 15) | (codes[..., 1::2] << 4)
