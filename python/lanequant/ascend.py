"""Ascend's eight operators by their own names, for the expected outputs of a call on an NPU.

Each has its definition's arguments, in their order and with their defaults, and refuses the types
that the definition forbids. A type is a name, an Ascend type number, that number plus 256, or a
dtype. `threads` and `isa` are as in the rest of lanequant.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _types
from ._arrays import Array, ArrayT, Groups, Scales, groups, operand, scales
from ._call import call
from ._types import TypeLike

__all__ = [
    "AscendAntiQuant",
    "AscendAntiQuantV2",
    "AscendDequant",
    "AscendQuant",
    "AscendWeightQuant",
    "FlatQuant",
    "GroupedDynamicBlockQuant",
    "GroupedQuantMax",
]


def GroupedDynamicBlockQuant(
    x: ArrayT,
    group_list: Groups,
    min_scale: float = 0,
    round_mode: str = "rint",
    dst_type: TypeLike = 35,
    row_block_size: int = 1,
    col_block_size: int = 128,
    group_list_type: int = 0,
    dst_type_max: float = 0,
    *,
    threads: int = 1,
    isa: str = "auto",
) -> tuple[ArrayT, ArrayT]:
    """Returns (y, scale), as `block_quant` does. x is f16 or bf16, and group_list is int32."""
    if isinstance(group_list, Sequence):
        if not all(isinstance(n, (int, np.integer)) and 0 <= int(n) < 2**31 for n in group_list):
            raise ValueError(
                f"group_list is {group_list!r}, but must hold int32s that are not negative"
            )
        group_list = np.array(group_list, np.int32)
    inputs = {"x": operand("x", x), "group_list": groups(group_list, x)}
    attributes = {
        "min_scale": min_scale,
        "round_mode": round_mode,
        "dst_type": _type("dst_type", dst_type),
        "row_block_size": row_block_size,
        "col_block_size": col_block_size,
        "group_list_type": group_list_type,
        "dst_type_max": dst_type_max,
    }
    return call("GroupedDynamicBlockQuant", inputs, attributes, threads, isa)


def GroupedQuantMax(
    x: ArrayT,
    scale: Scales,
    group_list: Groups,
    round_mode: str = "rint",
    dst_type: TypeLike = 35,
    *,
    threads: int = 1,
    isa: str = "auto",
) -> tuple[ArrayT, ArrayT]:
    """Returns (y, amax), as `grouped_quant_max` does. group_list is int64."""
    inputs = {
        "x": operand("x", x),
        "scale": scales("scale", scale, x),
        "group_list": groups(group_list, x),
    }
    attributes = {"round_mode": round_mode, "dst_type": _type("dst_type", dst_type)}
    return call("GroupedQuantMax", inputs, attributes, threads, isa)


def AscendAntiQuantV2(
    x: ArrayT,
    scale: Scales,
    offset: Scales | None = None,
    dst_type: TypeLike = 1,
    sqrt_mode: bool = False,
    *,
    src_type: TypeLike | None = None,
    threads: int = 1,
    isa: str = "auto",
) -> ArrayT:
    """Returns (x + offset) * scale as f16 or bf16, as `anti_quant` does.

    A 1-D scale runs along the last axis if it fits, and otherwise along the one before. An int32 x
    holds eight int4 in each word, lowest first. `src_type` says what a uint8 x holds.
    """
    held = None if src_type is None else _type("src_type", src_type)
    inputs = {
        "x": operand("x", x, held, "src_type"),
        "scale": scales("scale", scale, x),
        "offset": scales("offset", offset, x),
    }
    attributes = {"dst_type": _type("dst_type", dst_type), "sqrt_mode": sqrt_mode}
    return call("AscendAntiQuantV2", inputs, attributes, threads, isa)


def FlatQuant(
    x: ArrayT,
    kronecker_p1: Array,
    kronecker_p2: Array,
    clip_ratio: float = 1,
    dst_dtype: TypeLike = 29,
    dst_type_max: float = 0,
    *,
    threads: int = 1,
    isa: str = "auto",
) -> tuple[ArrayT, ArrayT]:
    """Returns (out, quant_scale), as `flat_quant` does. The inputs are all f16, or all bf16."""
    inputs = {
        "x": operand("x", x),
        "kronecker_p1": operand("kronecker_p1", kronecker_p1),
        "kronecker_p2": operand("kronecker_p2", kronecker_p2),
    }
    attributes = {
        "clip_ratio": clip_ratio,
        "dst_dtype": _type("dst_dtype", dst_dtype),
        "dst_type_max": dst_type_max,
    }
    return call("FlatQuant", inputs, attributes, threads, isa)


def AscendQuant(
    x: ArrayT,
    dst_type: TypeLike = "INT8",
    quant_bits: int = 8,
    scale: float | None = None,
    offset: float | None = None,
    *,
    threads: int = 1,
    isa: str = "auto",
) -> ArrayT:
    """Returns y, as `amct_quant` does. `scale` and `offset` are required, though they come last."""
    attributes = {
        "dst_type": _type("dst_type", dst_type),
        "quant_bits": quant_bits,
        "scale": scale,
        "offset": offset,
    }
    return call("AscendQuant", {"x": operand("x", x)}, attributes, threads, isa)


def AscendWeightQuant(
    x: ArrayT,
    offset_w: Array,
    T: TypeLike = "f32",
    dst_type: TypeLike = "INT8",
    *,
    threads: int = 1,
    isa: str = "auto",
) -> ArrayT:
    """Returns x - offset_w as T, as `amct_weight_quant` does."""
    inputs = {"x": operand("x", x), "offset_w": scales("offset_w", offset_w, x)}
    attributes = {"T": _type("T", T), "dst_type": _type("dst_type", dst_type)}
    return call("AscendWeightQuant", inputs, attributes, threads, isa)


def AscendDequant(
    x: ArrayT,
    deq_scale: Array,
    ksize: Sequence[int],
    data_format: str = "NHWC",
    *,
    threads: int = 1,
    isa: str = "auto",
) -> ArrayT:
    """Returns y, as `amct_dequant` does."""
    if len(ksize) != 2:
        raise ValueError(f"ksize is {ksize!r}, but must have two values")
    inputs = {"x": operand("x", x), "deq_scale": operand("deq_scale", deq_scale)}
    attributes = {"ksize": tuple(ksize), "data_format": data_format}
    return call("AscendDequant", inputs, attributes, threads, isa)


def AscendAntiQuant(
    x: ArrayT, scale: float, offset: float, *, threads: int = 1, isa: str = "auto"
) -> ArrayT:
    """Returns x * scale, as `amct_anti_quant` does."""
    attributes = {"scale": scale, "offset": offset}
    return call("AscendAntiQuant", {"x": operand("x", x)}, attributes, threads, isa)


def _type(argument: str, value: Any) -> str:
    """Ascend's PyTorch adapter adds 256 to a type's number, and calls int4 `quint4x2`."""
    if isinstance(value, (int, np.integer)) and 256 <= value < 512:
        value = int(value) - 256
    elif str(value) in ("torch.quint4x2", "torch.int4"):
        value = "int4"
    return _types.type_name(argument, value)
