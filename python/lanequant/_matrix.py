"""FlatQuant, and products with quantised weights."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import (
    Array,
    ArrayT,
    Groups,
    View,
    block_scales_view,
    context,
    groups_view,
    optional_view,
    out_pair,
    output,
    view,
)
from ._types import TypeLike, type_name


@dataclass(frozen=True, eq=False)
class PackedFactors:
    """FlatQuant's factors from `flat_pack`, good only for this version and back end."""

    _bytes: NDArray[np.int8] = field(repr=False)


def flat_pack(
    kronecker_p1: Array,
    kronecker_p2: Array | None = None,
    *,
    p1_transposed: bool = False,
    isa: str = "auto",
) -> PackedFactors:
    """Packs the factors once. The result replaces them in `flat_quant` and `flat_transform`."""
    p1, p2 = view("kronecker_p1", kronecker_p1), optional_view("kronecker_p2", kronecker_p2)
    size = _native.flat_packed_size(_length(p1, -1), _length(p2, -1) if p2 else 0)
    packed = np.zeros(size, np.int8)
    _native.flat_pack((1, isa), p1, p2, view("packed", packed), p1_transposed)
    return PackedFactors(packed)


def flat_quant(
    x: ArrayT,
    kronecker_p1: Array | PackedFactors,
    kronecker_p2: Array | None = None,
    *,
    dst_type: TypeLike = "int4",
    clip_ratio: float = 1,
    dst_type_max: float = 0,
    p1_transposed: bool = False,
    threads: int = 1,
    isa: str = "auto",
    out: tuple[ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """Returns (y, scale): P1 @ x[k] @ P2 for each token k, as int4 or MXFP4."""
    source, factors = view("x", x), _factors(kronecker_p1, kronecker_p2, p1_transposed)
    y_shape, scale_type, scale_shape = _native.flat_quant_shapes(
        source, type_name("dst_type", dst_type)
    )
    y_out, scale_out = out_pair(out)
    y = output(source, dst_type, y_shape, y_out)
    scale = output(source, scale_type, scale_shape, scale_out)
    run_on = context(threads, isa, source, sum(source.shape[1:]))
    _native.flat(run_on, source, *factors, p1_transposed, y, scale, clip_ratio, dst_type_max)
    return y.array, scale.array


def flat_transform(
    x: ArrayT,
    kronecker_p1: Array | PackedFactors,
    kronecker_p2: Array | None = None,
    *,
    dst_type: TypeLike = "f32",
    p1_transposed: bool = False,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns P1 @ x[k] @ P2 for each token k, as floats."""
    source, factors = view("x", x), _factors(kronecker_p1, kronecker_p2, p1_transposed)
    y = output(source, dst_type, source.shape, out)
    run_on = context(threads, isa, source, sum(source.shape[1:]))
    _native.flat(run_on, source, *factors, p1_transposed, y, None)
    return y.array


def matmul(
    a: ArrayT,
    w: Array,
    w_scale: Array,
    group_list: Groups | None = None,
    *,
    a_scale: Array | None = None,
    a_type: TypeLike | None = None,
    w_type: TypeLike | None = None,
    a_col_block_size: int = 0,
    w_row_block_size: int = 1,
    w_col_block_size: int = 128,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns a @ w.T as f32. With a `group_list`, each group of rows uses its own matrix of w.

    `a_type` and `w_type` say what a uint8 operand holds.
    """
    left, right = view("a", a, a_type, "a_type"), view("w", w, w_type, "w_type")
    left_scale = None if a_scale is None else block_scales_view("a_scale", a_scale)
    right_scale, groups = block_scales_view("w_scale", w_scale), groups_view(group_list)
    y = output(left, "f32", (_length(left, -2), _length(right, -2)), out)
    blocks = a_col_block_size, w_row_block_size, w_col_block_size
    run_on = context(threads, isa, left, _length(right, -2))
    _native.matmul(run_on, left, left_scale, right, right_scale, groups, y, *blocks)
    return y.array


def _length(tensor: View, axis: int) -> int:
    """0 where the axis is missing, which leaves it to the library to refuse the rank."""
    return tensor.shape[axis] if len(tensor.shape) >= -axis else 0


def _factors(
    p1: Array | PackedFactors, p2: Array | None, p1_transposed: bool
) -> tuple[View | None, View | None, View | None]:
    """Views of P1, P2 and the packed buffer."""
    if not isinstance(p1, PackedFactors):
        return view("kronecker_p1", p1), optional_view("kronecker_p2", p2), None
    if p2 is not None or p1_transposed:
        raise ValueError("with packed factors, kronecker_p2 and p1_transposed go to flat_pack")
    return None, None, view("packed", p1._bytes)
