"""Reads a checkpoint in any layout that the command reads, one weight at a time."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import _native, _types
from ._arrays import Shape, stored_shape
from ._types import TypeLike

SAFETENSORS_DTYPES = {
    "BOOL": np.bool_,
    "U8": np.uint8,
    "I8": np.int8,
    "U16": np.uint16,
    "I16": np.int16,
    "U32": np.uint32,
    "I32": np.int32,
    "U64": np.uint64,
    "I64": np.int64,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F32": np.float32,
    "F64": np.float64,
    "C64": np.complex64,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
}


class Weight(NamedTuple):
    """A tensor of the float model, which the checkpoint may store as several."""

    shape: Shape
    scheme: str | None = None  # such as "nvfp4"; None if it is not quantised
    why_decoded: str | None = None  # why a quantised weight has no `operands`
    transposed: bool = False  # its shape is [G, K, N], though its operands are [G, N, K]
    is_flat: bool = False  # the layer's input must first go through its `flat_factors`


class Checkpoint:
    """A safetensors file or a Hugging Face folder. Only headers stay in memory.

    `files` names the folder's shards to read, in place of those that its index names.
    A malformed or unsupported one raises ValueError, and one that can't be read raises OSError.
    """

    def __init__(self, path: str | os.PathLike[str], files: Iterable[str] | None = None) -> None:
        self.path = Path(path)
        chosen = [] if files is None else [[os.fsencode(name) for name in files]]
        self._handle: object | None = _native.open_checkpoint(os.fsencode(path), *chosen)
        self.weights = {name: Weight(*facts) for name, facts in _native.list_weights(self._handle)}

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, *exception: object) -> None:
        self._handle = None  # This closes the files.

    def read(self, name: str, dst_type: TypeLike = "f32") -> NDArray[Any]:
        """Decodes a quantised weight to `dst_type`. Any other comes as it is stored."""
        held = _types.type_name("dst_type", dst_type)
        return _array(name, *_native.read_weight(self._open(), name, held))

    def operands(self, name: str) -> dict[str, Any]:
        """A quantised weight, as the keywords for `linear_pack`."""
        parts, height, width = _native.read_linear_operands(self._open(), name)
        arrays = _arrays(("w", "w_scale", "w_shift", "w_tensor_scale"), parts)
        return arrays | {
            "w_type": parts[0][1],
            "w_row_block_size": height,
            "w_col_block_size": width,
        }

    def flat_factors(self, name: str) -> dict[str, Any]:
        """What a FlatQuant layer needs for its input, as it is stored."""
        keys = "left_trans", "right_trans", "clip_ratio", "channel_scale"
        return _arrays(keys, _native.read_flat_factors(self._open(), name))

    def _open(self) -> object:
        if self._handle is None:
            raise ValueError(f"the checkpoint {self.path} is closed")
        return self._handle


def _arrays(keys: tuple[str, ...], parts: list[Any]) -> dict[str, Any]:
    return {key: _array(key, *part) for key, part in zip(keys, parts, strict=True) if part}


def _array(name: str, data: bytearray, held: str, shape: Shape) -> NDArray[Any]:
    """The library's names for types are in lower case, and safetensors' in upper case."""
    if held.islower():
        return np.frombuffer(data, _types.numpy_dtype(held)).reshape(stored_shape(shape, held))
    if held not in SAFETENSORS_DTYPES:
        raise ValueError(f"{name} is {held}, for which NumPy has no type")
    return np.frombuffer(data, SAFETENSORS_DTYPES[held]).reshape(shape)
