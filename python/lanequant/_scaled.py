"""Quantisation with given scales, and AMCT's simulation operators."""

from collections.abc import Sequence

from . import _native
from ._arrays import (
    Array,
    ArrayT,
    Groups,
    Scales,
    context,
    groups_view,
    out_pair,
    output,
    scales_view,
    view,
)
from ._types import TypeLike, type_name


def grouped_quant_max(
    x: ArrayT,
    scale: Scales,
    group_list: Groups,
    *,
    dst_type: TypeLike = "e5m2",
    round_mode: str | None = None,
    threads: int = 1,
    isa: str = "auto",
    out: tuple[ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """Returns (y, amax): y = encode0(x * scale[g]), and each group's largest magnitude in x."""
    source, scales, groups = view("x", x), scales_view("scale", scale), groups_view(group_list)
    y_out, amax_out = out_pair(out)
    y = output(source, dst_type, source.shape, y_out)
    amax = output(source, source.type, scales.shape, amax_out)
    _native.grouped_quant_max(
        context(threads, isa, source), source, scales, groups, y, amax, round_mode
    )
    return y.array, amax.array


def anti_quant(
    x: ArrayT,
    scale: Scales,
    offset: Scales | None = None,
    *,
    dst_type: TypeLike = "f16",
    src_type: TypeLike | None = None,
    sqrt_mode: bool = False,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns (x + offset) * scale, with one scale per tensor, per column or per row."""
    source, scales = view("x", x, src_type, "src_type"), scales_view("scale", scale)
    offsets = None if offset is None else scales_view("offset", offset)
    y = output(source, dst_type, source.shape, out)
    _native.anti_quant(context(threads, isa, source), source, scales, offsets, y, sqrt_mode)
    return y.array


def quant(
    x: ArrayT,
    scale: Scales,
    offset: Scales | None = None,
    *,
    dst_type: TypeLike = "int8",
    round_mode: str | None = None,
    sqrt_mode: bool = False,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns encode(x * (1 / scale) - offset), the inverse of `anti_quant`."""
    source, scales = view("x", x), scales_view("scale", scale)
    offsets = None if offset is None else scales_view("offset", offset)
    y = output(source, dst_type, source.shape, out)
    _native.quant(context(threads, isa, source), source, scales, offsets, y, round_mode, sqrt_mode)
    return y.array


def amct_quant(
    x: ArrayT,
    scale: float,
    offset: float,
    *,
    dst_type: TypeLike = "int8",
    quant_bits: int = 8,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns clamp(round(x * scale) + offset) - offset in x's type, with ties away from zero."""
    source, simulated = view("x", x), type_name("dst_type", dst_type)
    y = output(source, source.type, source.shape, out)
    _native.amct_quant(
        context(threads, isa, source), source, scale, offset, y, simulated, quant_bits
    )
    return y.array


def amct_weight_quant(
    x: ArrayT,
    offset_w: Array,
    *,
    dst_type: TypeLike = "int8",
    out_type: TypeLike = "f32",
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns x - offset_w as `out_type`; both are int8."""
    source, offsets = view("x", x), view("offset_w", offset_w)
    y = output(source, type_name("out_type", out_type), source.shape, out)
    _native.amct_weight_quant(
        context(threads, isa, source), source, offsets, y, type_name("dst_type", dst_type)
    )
    return y.array


def amct_anti_quant(
    x: ArrayT,
    scale: float,
    offset: float,
    *,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns x * scale. `offset` changes nothing, since `amct_quant` has taken it out."""
    source = view("x", x)
    y = output(source, source.type, source.shape, out)
    _native.amct_anti_quant(context(threads, isa, source), source, scale, offset, y)
    return y.array


def amct_dequant(
    x: ArrayT,
    deq_scale: Array,
    *,
    ksize: Sequence[int] = (1, 1),
    data_format: str = "NHWC",
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Scales an integer layer's sums by uint64 words from `amct_deq_scale`, one per channel."""
    if len(ksize) != 2:
        raise ValueError(f"ksize is {ksize!r}, but must have two values")
    source, words = view("x", x), view("deq_scale", deq_scale)
    y = output(source, source.type, source.shape, out)
    _native.amct_dequant(
        context(threads, isa, source), source, words, y, ksize[0], ksize[1], data_format
    )
    return y.array


def amct_deq_scale(scale: float, shift: int = 0) -> int:
    """Packs one word of `amct_dequant`'s deq_scale."""
    return _native.amct_deq_scale(scale, shift)
