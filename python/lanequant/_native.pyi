from typing import TypeAlias

from ._arrays import Shape, View

_Context: TypeAlias = tuple[int, str]  # threads, isa

def cast(
    context: _Context, x: View, y: View, round_mode: str | None, saturate: bool, /
) -> None: ...
def block_quant(
    context: _Context,
    x: View,
    group_list: View | None,
    y: View,
    scale: View,
    row_block_size: int,
    col_block_size: int,
    group_list_type: int,
    round_mode: str | None,
    min_scale: float,
    dst_type_max: float,
    scale_floor: float,
    pow2_scale: bool,
    /,
) -> None: ...
def block_dequant(
    context: _Context,
    x: View,
    scale: View,
    group_list: View | None,
    y: View,
    row_block_size: int,
    col_block_size: int,
    group_list_type: int,
    /,
) -> None: ...
def mx_quant(context: _Context, x: View, y: View, scale: View, dst_type_max: float, /) -> None: ...
def grouped_quant_max(
    context: _Context,
    x: View,
    scale: View,
    group_list: View | None,
    y: View,
    amax: View,
    round_mode: str | None,
    /,
) -> None: ...
def anti_quant(
    context: _Context, x: View, scale: View, offset: View | None, y: View, sqrt_mode: bool, /
) -> None: ...
def quant(
    context: _Context,
    x: View,
    scale: View,
    offset: View | None,
    y: View,
    round_mode: str | None,
    sqrt_mode: bool,
    /,
) -> None: ...
def amct_quant(
    context: _Context,
    x: View,
    scale: float,
    offset: float,
    y: View,
    dst_type: str,
    quant_bits: int,
    /,
) -> None: ...
def amct_weight_quant(
    context: _Context, x: View, offset_w: View, y: View, dst_type: str, /
) -> None: ...
def amct_anti_quant(
    context: _Context, x: View, scale: float, offset: float, y: View, /
) -> None: ...
def amct_dequant(
    context: _Context,
    x: View,
    deq_scale: View,
    y: View,
    height: int,
    width: int,
    data_format: str,
    /,
) -> None: ...
def flat_pack(
    context: _Context, p1: View, p2: View | None, packed: View, p1_transposed: bool, /
) -> None: ...
def flat(
    context: _Context,
    x: View,
    p1: View | None,
    p2: View | None,
    packed: View | None,
    p1_transposed: bool,
    y: View,
    scale: View | None,
    clip_ratio: float = ...,
    dst_type_max: float = ...,
    /,
) -> None: ...
def matmul(
    context: _Context,
    a: View,
    a_scale: View | None,
    w: View,
    w_scale: View,
    group_list: View | None,
    y: View,
    a_col_block_size: int,
    w_row_block_size: int,
    w_col_block_size: int,
    /,
) -> None: ...
def block_scale_shape(x: View, group_list: View | None, rows: int, cols: int, /) -> Shape: ...
def mx_scale_shape(x: View, /) -> Shape: ...
def flat_quant_shapes(x: View, dst_type: str, /) -> tuple[Shape, str, Shape]: ...
def flat_packed_size(m: int, n: int, /) -> int: ...
def amct_deq_scale(scale: float, shift: int, /) -> int: ...
def type_name(name: str, /) -> str | None: ...
def isas() -> list[str]: ...
def isa_in_use() -> str: ...
def version() -> str: ...
