"""The command's schemes, and its rules for choosing layers."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from . import _memory, _native, _types
from ._arrays import Array, ArrayT, operand

Block = tuple[int, int]  # the rows and columns that share a scale; 0 is the whole axis
BlockSize = int | Block | None


class Scheme(NamedTuple):
    codes: str
    four_bit: bool


SCHEMES = {name: Scheme(*facts) for name, facts in _native.list_schemes()}


class Layer(NamedTuple):
    """What becomes of a weight. A set has the name of one of its members."""

    why_float: str | None  # None if it is to be quantised
    is_expected: bool  # it stays float as a router or head, or because it is skipped
    is_head: bool  # by its name alone
    scale_set: str  # the weights that share an NVFP4 tensor scale; in stacks, expert by expert
    input_set: str  # the layers that are known to have one input


class Choice(NamedTuple):
    block: Block
    layers: dict[str, Layer]


def block_of(scheme: str, block_size: BlockSize) -> Block:
    """Checks both arguments. None gives the scheme's own block."""
    if block_size is None:
        return _native.scheme_block(scheme, None)
    sides = block_size if isinstance(block_size, Sequence) else [block_size]
    return _native.scheme_block(scheme, "x".join(str(operator.index(side)) for side in sides))


def choose_layers(
    scheme: str,
    shapes: Mapping[str, Sequence[int]],
    *,
    block_size: BlockSize = None,
    skip: Iterable[str] = (),
    source: str | os.PathLike[str] = "",
) -> Choice:
    """Chooses among a running model's float linear layers, [N, K], and stacks of them, [G, N, K].

    With a `source` folder, the shapes are those of all the tensors of the model in there, and the
    choice is the command's, for `write_model`. That may split stacks into layers.
    """
    given = None if block_size is None else block_of(scheme, block_size)
    tensors = [(name, "BF16", tuple(shapes[name]), 0, 0) for name in sorted(shapes)]
    block, layers = _native.choose_layers(scheme, given, tensors, tuple(skip), os.fsencode(source))
    return Choice(block, {name: Layer(*facts) for name, facts in layers})


def encode(
    x: ArrayT,
    scheme: str,
    block: Block,
    *,
    amax: float | None = None,
    importance: Array | None = None,
    search: bool = True,
    threads: int = 1,
) -> dict[str, ArrayT]:
    """Quantises a matrix as the command does, to the tensors that `linear_pack` takes.

    `amax` is the largest magnitude in its scale set, and by default its own.
    """
    values = _memory.view(*operand("x", x))
    if amax is None and scheme == "nvfp4":
        amax = _memory.run("amax", {"x": operand("x", x)}, {}, threads, "auto")[0].item()
    vector: Any = None if importance is None else _memory.view(*operand("importance", importance))
    allocate = partial(_memory.new_view, as_tensor=_types.is_tensor(x))
    views = _native.encode_weight(
        scheme, block, values, vector, amax or 0, search, threads, allocate
    )
    names = "w", "w_scale", "w_tensor_scale"
    return {name: view.array for name, view in zip(names, views, strict=False)}
