"""Casts, and quantisation that finds its own scales."""

from . import _native
from ._arrays import (
    Array,
    ArrayT,
    Groups,
    block_scales_view,
    context,
    groups_view,
    out_pair,
    output,
    view,
)
from ._types import TypeLike


def cast(
    x: ArrayT,
    dst_type: TypeLike,
    *,
    src_type: TypeLike | None = None,
    round_mode: str | None = None,
    saturate: bool = True,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Converts floats to codes, codes to floats, or floats to floats, with no scale."""
    source = view("x", x, src_type, "src_type")
    y = output(source, dst_type, source.shape, out)
    _native.cast(context(threads, isa, source), source, y, round_mode, saturate)
    return y.array


def block_quant(
    x: ArrayT,
    group_list: Groups | None = None,
    *,
    dst_type: TypeLike = "e5m2",
    round_mode: str | None = None,
    row_block_size: int = 1,
    col_block_size: int = 128,
    group_list_type: int = 0,
    min_scale: float = 0,
    dst_type_max: float = 0,
    scale_floor: float = 0,
    pow2_scale: bool = False,
    threads: int = 1,
    isa: str = "auto",
    out: tuple[ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """Returns (y, scale), where each block's scale is amax / largest and y = encode0(x / scale).

    `min_scale` caps the scale at its reciprocal; the least scale is `scale_floor`.
    """
    source, groups = view("x", x), groups_view(group_list)
    blocks = row_block_size, col_block_size
    y_out, scale_out = out_pair(out)
    scale = output(source, "f32", _native.block_scale_shape(source, groups, *blocks), scale_out)
    y = output(source, dst_type, source.shape, y_out)
    limits = min_scale, dst_type_max, scale_floor
    _native.block_quant(
        context(threads, isa, source),
        source,
        groups,
        y,
        scale,
        *blocks,
        group_list_type,
        round_mode,
        *limits,
        pow2_scale,
    )
    return y.array, scale.array


def block_dequant(
    x: ArrayT,
    scale: Array,
    group_list: Groups | None = None,
    *,
    dst_type: TypeLike = "f32",
    src_type: TypeLike | None = None,
    row_block_size: int = 1,
    col_block_size: int = 128,
    group_list_type: int = 0,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns x * scale, block by block. With col_block_size=32 it decodes `mx_quant`'s result."""
    source = view("x", x, src_type, "src_type")
    scales, groups = block_scales_view("scale", scale), groups_view(group_list)
    y = output(source, dst_type, source.shape, out)
    _native.block_dequant(
        context(threads, isa, source),
        source,
        scales,
        groups,
        y,
        row_block_size,
        col_block_size,
        group_list_type,
    )
    return y.array


def mx_quant(
    x: ArrayT,
    *,
    dst_type: TypeLike = "e2m1",
    dst_type_max: float = 0,
    threads: int = 1,
    isa: str = "auto",
    out: tuple[ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """Returns (y, scale) in MXFP4 or MXFP8: an e8m0 scale for each 32 elements of a row."""
    source = view("x", x)
    y_out, scale_out = out_pair(out)
    scale = output(source, "e8m0", _native.mx_scale_shape(source), scale_out)
    y = output(source, dst_type, source.shape, y_out)
    _native.mx_quant(context(threads, isa, source), source, y, scale, dst_type_max)
    return y.array, scale.array
