"""Runs operators on the memory of NumPy arrays and PyTorch tensors, unseen by any tracer."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from . import _native, _types
from ._arrays import Operand, Shape, element_shape, stored_shape


class Signature(NamedTuple):
    """Each parameter's name, and its type as PyTorch's schemas spell it."""

    inputs: dict[str, str]
    outputs: dict[str, str]
    attributes: dict[str, str]


def _signature(*lists: list[tuple[str, str]]) -> Signature:
    signature = Signature(*map(dict, lists))
    # The library takes this as a number. Here it is an input, so that a traced graph can pass it
    # from nv_quant to block_dequant.
    if signature.attributes.pop("tensor_scale", None):
        signature.inputs["tensor_scale"] = "Tensor"
    return signature


SIGNATURES = {name: _signature(*lists) for name, *lists in _native.signatures()}


class View(NamedTuple):
    """An lq_tensor, with the array that keeps its memory alive."""

    address: int
    type: str
    shape: Shape
    row_stride: int
    array: Any


def run(
    name: str,
    inputs: Mapping[str, Operand | None],
    attributes: Mapping[str, Any],
    threads: int,
    isa: str,
    outs: Sequence[Any] | None = None,
) -> list[Any]:
    """Returns the outputs: `outs`, or else new arrays of the same kind as the first input."""
    strides: dict[str, Shape] = {}
    views = {}
    for key, given in inputs.items():
        if given is not None and name == "attention" and (found := _strides(given.array)):
            strides[key] = found
            views[key] = View(
                _address(given.array), given.type, element_shape(*given), 0, given.array
            )
        elif given is not None:
            views[key] = view(*given)
    as_tensors = _types.is_tensor(next(iter(views.values())).array)
    if "tensor_scale" in views:  # See `_signature`.
        attributes = {**attributes, "tensor_scale": views.pop("tensor_scale").array.item()}
    shapes = _native.shapes(name, views, attributes, isa)
    results = []
    for index, key in enumerate(SIGNATURES[name].outputs):
        held, shape = shapes[index]
        if outs is not None:
            views[key] = _view_out(outs[index], held)
        elif key == "packed":
            views[key] = view(_new_buffer(shape[0], as_tensors), held)
        else:
            views[key] = new_view(held, shape, as_tensors)
        results.append(views[key].array)
    if strides:
        _native.attend(name, views, attributes, threads, isa, strides)
    else:
        _native.run(name, views, attributes, threads, isa)
    return results


def view(array: Any, held: str) -> View:
    """Views an input, copying it only if the library can't read it in place."""
    row_stride = _row_stride(array)
    if row_stride is None:
        array, row_stride = _dense_copy(array), 0
    return View(_address(array), held, element_shape(array, held), row_stride, array)


def dense_view(array: Any, held: str) -> View:
    """The same, with no gaps between rows."""
    return view(array if _row_stride(array) == 0 else _dense_copy(array), held)


def new_view(held: str, shape: Shape, as_tensor: bool = False) -> View:
    stored = stored_shape(shape, held)
    if as_tensor:
        array = _types.loaded_torch().empty(stored, dtype=_types.torch_dtype(held), device="cpu")
    else:
        array = np.empty(stored, _types.numpy_dtype(held))
    return View(_address(array), held, shape, 0, array)


def _new_buffer(size: int, as_tensor: bool) -> Any:
    """Zeros, aligned to 64 bytes, which the library reads fastest."""
    if as_tensor:
        torch = _types.loaded_torch()
        return torch.zeros(size, dtype=torch.int8, device="cpu")
    spacious = np.zeros(size + 63, np.int8)
    return spacious[-_address(spacious) % 64 :][:size]


def _view_out(out: Any, held: str) -> View:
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
        raise ValueError("out requires a gradient, so it can't be overwritten")
    else:
        # As after any in-place operation, autograd must not trust a saved copy of this tensor.
        _types.loaded_torch().autograd.graph.increment_version(out)
    return View(_address(out), held, element_shape(out, held), row_stride, out)


def _address(array: Any) -> int:
    if isinstance(array, np.ndarray):
        return array.ctypes.data
    if hasattr(array, "__tensor_flatten__"):
        raise TypeError(f"a {type(array).__name__} has no memory to use beside NumPy arrays")
    return array.data_ptr()


def _strides(array: Any) -> Shape | None:
    """lq_strided's strides for the array, or None if they can't describe its memory."""
    if isinstance(array, np.ndarray):
        size, strides, is_plain = array.itemsize, array.strides, array.dtype.isnative
    else:
        size, is_plain = array.element_size(), not array.is_neg()
        strides = tuple(stride * size for stride in array.stride())
    return strides if is_plain and strides[-1:] == (size,) and min(strides) >= 0 else None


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

    # Each row must be contiguous and clear of the next, and all rows equally far apart.
    *outer, (cols, col_stride) = zip(array.shape, strides, strict=True)
    outer = [(count, stride) for count, stride in outer if count > 1]
    if not outer or (cols > 1 and col_stride != size) or outer[-1][1] < cols * size:
        return None
    even = all(step == count * stride for (_, step), (count, stride) in pairwise(outer))
    return outer[-1][1] if even else None


def _dense_copy(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        copy = np.empty(array.shape, array.dtype.newbyteorder("="))
        # Taken whole, a large transposed matrix would miss the cache for every element.
        if array.ndim > 1 and array.shape[-2] >= 256 and array.strides[-2] == array.itemsize:
            for col in range(0, array.shape[-1], 64):
                copy[..., col : col + 64] = array[..., col : col + 64]
        else:
            copy[...] = array
        return copy
    if array.element_size() == 1:  # PyTorch can't copy some of its narrow types
        array = array.view(_types.loaded_torch().uint8)
    return array.detach().resolve_neg().contiguous()
