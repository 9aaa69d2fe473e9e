"""FlatQuant: a learnt transform of each token, followed by 4-bit quantisation."""

from dataclasses import dataclass, field
from typing import Any

from ._arrays import Array, ArrayT, Operand, block_scales, operand, optional
from ._call import call
from ._types import TypeLike


@dataclass(frozen=True, eq=False)
class PackedFactors:
    """FlatQuant's factors from `flat_pack`, good only for this version and back end."""

    buffer: Array = field(repr=False)


def flat_pack(
    kronecker_p1: Array,
    kronecker_p2: Array | None = None,
    *,
    p1_transposed: bool = False,
    isa: str = "auto",
) -> PackedFactors:
    """Packs the factors once. The result replaces them in `flat_quant` and `flat_transform`."""
    inputs = {
        "kronecker_p1": operand("kronecker_p1", kronecker_p1),
        "kronecker_p2": optional("kronecker_p2", kronecker_p2),
    }
    return PackedFactors(call("flat_pack", inputs, {"p1_transposed": p1_transposed}, 1, isa))


def flat_quant(
    x: ArrayT,
    kronecker_p1: Array | PackedFactors,
    kronecker_p2: Array | None = None,
    *,
    dst_type: TypeLike = "int4",
    clip_ratio: float = 1,
    dst_type_max: float = 0,
    p1_transposed: bool = False,
    channel_scale: Array | None = None,
    threads: int = 1,
    isa: str = "auto",
    out: tuple[ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """Returns (y, scale): P1 @ x[k] @ P2 for each token k, as int4 or MXFP4.

    A `channel_scale`, of M * N values, first multiplies each token's elements.
    """
    attributes = {"dst_type": dst_type, "clip_ratio": clip_ratio, "dst_type_max": dst_type_max}
    factors = kronecker_p1, kronecker_p2, p1_transposed
    arguments = _flat_call("flat_quant", x, *factors, channel_scale, attributes)
    return call(*arguments, threads, isa, out)


def flat_dequant(
    x: ArrayT,
    scale: Array,
    *,
    dst_type: TypeLike = "f32",
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Decodes the two results of `flat_quant`: int4 to [K, M, N], and MXFP4 to [K, M * N]."""
    scales = block_scales("scale", scale)
    held = "e2m1" if scales and scales.type == "e8m0" else "int4"
    inputs = {"x": operand("x", x, held, "the type that goes with this scale"), "scale": scales}
    return call("flat_dequant", inputs, {"dst_type": dst_type}, threads, isa, out)


def flat_transform(
    x: ArrayT,
    kronecker_p1: Array | PackedFactors,
    kronecker_p2: Array | None = None,
    *,
    dst_type: TypeLike = "f32",
    p1_transposed: bool = False,
    channel_scale: Array | None = None,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns P1 @ x[k] @ P2 for each token k, as floats."""
    factors = kronecker_p1, kronecker_p2, p1_transposed
    arguments = _flat_call("flat_transform", x, *factors, channel_scale, {"dst_type": dst_type})
    return call(*arguments, threads, isa, out)


def _flat_call(
    name: str,
    x: Array,
    p1: Array | PackedFactors,
    p2: Array | None,
    p1_transposed: bool,
    channel_scale: Array | None,
    attributes: dict[str, Any],
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The operator's name, inputs and attributes, for factors that are packed or not."""
    inputs = {"x": operand("x", x), "channel_scale": optional("channel_scale", channel_scale)}
    if not isinstance(p1, PackedFactors):
        inputs["kronecker_p1"] = operand("kronecker_p1", p1)
        inputs["kronecker_p2"] = optional("kronecker_p2", p2)
        return name, inputs, {**attributes, "p1_transposed": p1_transposed}
    if p2 is not None or p1_transposed:
        raise ValueError("with packed factors, kronecker_p2 and p1_transposed go to flat_pack")
    inputs["packed"] = Operand(p1.buffer, "int8")
    return f"{name}_packed", inputs, attributes
