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


@contextmanager
def _output(folder: PathLike, source: PathLike, force: bool) -> Iterator[tuple[object, Path]]:
    Path(folder).parent.mkdir(parents=True, exist_ok=True)
    handle, draft = _native.begin_output(os.fsencode(folder), os.fsencode(source), force)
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
            items.append((name, "BF16", shape, shard, partial(_copied_parts, given, codes)))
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
