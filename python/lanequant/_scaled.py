"""Quantisation with given scales, and AMCT's simulation operators."""

from collections.abc import Sequence

from ._arrays import Array, ArrayT, Groups, Operand, Scales, element_shape, groups, operand, scales
from ._call import call
from ._types import TypeLike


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
    """Returns (y, amax): the codes of x * scale[group], and each group's largest magnitude."""
    inputs = {
        "x": operand("x", x),
        "scale": scales("scale", scale, x),
        "group_list": groups(group_list, x),
    }
    attributes = {"dst_type": dst_type, "round_mode": round_mode}
    return call("grouped_quant_max", inputs, attributes, threads, isa, out)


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
    """Returns (x + offset) * scale, with one scale, one per column [N] or one per row [M, 1]."""
    inputs = _with_scale_and_offset(operand("x", x, src_type, "src_type"), scale, offset)
    attributes = {"dst_type": dst_type, "sqrt_mode": sqrt_mode}
    return call("anti_quant", inputs, attributes, threads, isa, out)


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
    """Returns the codes of x * (1 / scale) - offset, the inverse of `anti_quant`."""
    inputs = _with_scale_and_offset(operand("x", x), scale, offset)
    attributes = {"dst_type": dst_type, "round_mode": round_mode, "sqrt_mode": sqrt_mode}
    return call("quant", inputs, attributes, threads, isa, out)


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
    attributes = {"scale": scale, "offset": offset, "dst_type": dst_type, "quant_bits": quant_bits}
    return call("amct_quant", {"x": operand("x", x)}, attributes, threads, isa, out)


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
    """Returns x - offset_w as `out_type`. Both inputs are int8."""
    source = operand("x", x)
    offsets = _broadcast("offset_w", operand("offset_w", offset_w), source)
    inputs = {"x": source, "offset_w": offsets}
    attributes = {"dst_type": dst_type, "out_type": out_type}
    return call("amct_weight_quant", inputs, attributes, threads, isa, out)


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
    attributes = {"scale": scale, "offset": offset}
    return call("amct_anti_quant", {"x": operand("x", x)}, attributes, threads, isa, out)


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
    inputs = {"x": operand("x", x), "deq_scale": operand("deq_scale", deq_scale)}
    attributes = {"data_format": data_format, "ksize": tuple(ksize)}
    return call("amct_dequant", inputs, attributes, threads, isa, out)


def _with_scale_and_offset(
    x: Operand, scale: Scales, offset: Scales | None
) -> dict[str, Operand | None]:
    return {
        "x": x,
        "scale": _broadcast("scale", scales("scale", scale, x.array), x),
        "offset": _broadcast("offset", scales("offset", offset, x.array), x),
    }


def _broadcast(name: str, values: Operand | None, x: Operand) -> Operand | None:
    """Lines the values up with x's last axes, as NumPy does.

    The library would take a vector that doesn't fit the columns as one value for each row.
    """
    shape = element_shape(*x)
    if values is None or not shape:
        return values
    given = tuple(values.array.shape)
    if len(given) == 1 and given[0] != 1 and given[0] != shape[-1]:
        rows = f"; for one per row, give it the shape [{shape[-2]}, 1]" if len(shape) > 1 else ""
        raise ValueError(f"{name} has {given[0]} values, but x has {shape[-1]} columns{rows}")
    if 1 < len(given) < len(shape):
        return Operand(values.array.reshape((1,) * (len(shape) - len(given)) + given), values.type)
    return values
