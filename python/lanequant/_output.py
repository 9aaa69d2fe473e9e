"""Writes model folders with the command's own code, so that each appears whole or not at all."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import _memory, _native, _types
from ._arrays import Array, block_scales, element_shape, operand
from ._checkpoint import SAFETENSORS_DTYPES
from ._schemes import SCHEMES, Block

SHARD_BYTES = 4 << 30
_STORED_AS = {np.dtype(dtype).name: name for name, dtype in SAFETENSORS_DTYPES.items()}

PathLike = str | os.PathLike[str]
Operands = Mapping[str, Array]


def _begin(place: PathLike, source: PathLike, force: bool, is_gguf: bool) -> tuple[object, bytes]:
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    return _native.begin_output(os.fsencode(place), os.fsencode(source), force, is_gguf)


@contextmanager
def _output(
    place: PathLike, source: PathLike, force: bool, is_gguf: bool = False
) -> Iterator[tuple[object, Path]]:
    handle, draft = _begin(place, source, force, is_gguf)
    finished = False
    try:
        yield handle, Path(os.fsdecode(draft))
        finished = True
    finally:
        _native.end_output(handle, finished)


@contextmanager
def staged(folder: PathLike, *, force: bool = False) -> Iterator[Path]:
    """Gives a private, empty folder. What it holds at the end joins the files of `folder`.

    Replacing a model there, or a file, raises FileExistsError without `force`. After an exception
    or a fatal signal, nothing has changed.
    """
    with _output(folder, "", force) as (_, draft):
        yield draft


@contextmanager
def staged_gguf(path: PathLike, weights: PathLike, *, force: bool = False) -> Iterator[Path]:
    """Gives a file to write, in a private folder that has room for scratch files too.

    At the end it becomes `path`, and is no more open than the model's file of `weights`.
    """
    with _output(path, weights, force, is_gguf=True) as (_, draft):
        yield draft


def check_output(source: PathLike, folder: PathLike, *, force: bool = False) -> None:
    """Raises now if `write_model` could not begin."""
    handle, _ = _begin(folder, source, force, is_gguf=False)
    _native.end_output(handle, False)


def write_model(
    source: PathLike,
    folder: PathLike,
    scheme: str,
    block: Block,
    tensors: Mapping[str, Array | Operands],
    *,
    force: bool = False,
) -> None:
    """Does as `lanequant quantize source folder`, but with these tensors in place of the source's.

    A quantised weight is a dictionary such as `encode` returns, and is written as it is.
    `choose_layers` with `source` says which weights may be, and which share a tensor scale.
    """
    items: list[tuple[Any, ...]] = []
    views = []  # They keep the memory alive.
    shard = size = 0
    for name in sorted(tensors):
        if size >= SHARD_BYTES:
            shard, size = shard + 1, 0
        if isinstance(given := tensors[name], Mapping):
            codes = SCHEMES[scheme].codes
            shape = element_shape(given["w"], codes)
            # Without a type in the config, the weights' own is that of int4's scales.
            own = _STORED_AS.get(_types.dtype_name(given["w_scale"].dtype))
            own = own if own in ("F32", "F16") and codes == "int4" else "BF16"
            items.append((name, own, shape, shard, partial(_copied_parts, given, codes)))
            size += given["w"].nbytes + given["w_scale"].nbytes
        else:
            dtype = _types.dtype_name(given.dtype)
            views.append(view := _memory.dense_view(given, dtype))
            items.append((name, _STORED_AS.get(dtype, dtype), view.shape, shard, view.address))
            size += given.nbytes
    with _output(folder, source, force) as (handle, _):
        _native.write_folder(handle, scheme, block, items, shard + 1)


def _copied_parts(given: Operands, codes: str) -> tuple[_memory.View, _memory.View, float]:
    """The writer may spoil the codes, so it gets a copy."""
    if extra := given.keys() - {"w", "w_scale", "w_tensor_scale"}:
        raise ValueError(f"no scheme stores a {min(extra)}")
    w, held = operand("w", given["w"], codes, "the scheme's type")
    scale: Any = block_scales("w_scale", given["w_scale"])
    return (
        _memory.dense_view(w.clone() if _types.is_tensor(w) else w.copy(), held),
        _memory.dense_view(*scale),
        given["w_tensor_scale"].item() if "w_tensor_scale" in given else 1,
    )
