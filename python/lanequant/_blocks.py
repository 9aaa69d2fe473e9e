"""Casts, and quantisation that finds its own scales."""

from ._arrays import Array, ArrayT, Groups, Operand, block_scales, groups, operand, optional, scales
from ._call import call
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
    attributes = {"dst_type": dst_type, "round_mode": round_mode, "saturate": saturate}
    return call("cast", {"x": operand("x", x, src_type, "src_type")}, attributes, threads, isa, out)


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
    search: bool = False,
    importance: Array | None = None,
    threads: int = 1,
    isa: str = "auto",
    out: tuple[ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """Returns (y, scale): the codes of x / scale, and a scale for each block.

    The scale takes the block's largest magnitude to the largest value of `dst_type`. It is at least
    `scale_floor`. Despite that name, a `min_scale` makes it at most 1 / min_scale.
    """
    inputs = {
        "x": operand("x", x),
        "group_list": groups(group_list, x),
        "importance": optional("importance", importance),
    }
    attributes = {
        "dst_type": dst_type,
        "round_mode": round_mode,
        "row_block_size": row_block_size,
        "col_block_size": col_block_size,
        "group_list_type": group_list_type,
        "min_scale": min_scale,
        "dst_type_max": dst_type_max,
        "scale_floor": scale_floor,
        "pow2_scale": pow2_scale,
        "search": search,
    }
    return call("block_quant", inputs, attributes, threads, isa, out)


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
    tensor_scale: float | Array = 1,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns x * (scale * tensor_scale), block by block.

    It decodes `mx_quant`'s result with col_block_size=32, and `nv_quant`'s with 16.
    """
    inputs = {
        "x": operand("x", x, src_type, "src_type"),
        "scale": block_scales("scale", scale),
        "group_list": groups(group_list, x),
        "tensor_scale": _tensor_scale(tensor_scale, x),
    }
    attributes = {
        "dst_type": dst_type,
        "row_block_size": row_block_size,
        "col_block_size": col_block_size,
        "group_list_type": group_list_type,
    }
    return call("block_dequant", inputs, attributes, threads, isa, out)


def mx_quant(
    x: ArrayT,
    *,
    dst_type: TypeLike = "e2m1",
    dst_type_max: float = 0,
    search: bool = False,
    importance: Array | None = None,
    threads: int = 1,
    isa: str = "auto",
    out: tuple[ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """Returns (y, scale) in MXFP4 or MXFP8: an e8m0 scale for each 32 elements of a row."""
    inputs = {"x": operand("x", x), "importance": optional("importance", importance)}
    attributes = {"dst_type": dst_type, "dst_type_max": dst_type_max, "search": search}
    return call("mx_quant", inputs, attributes, threads, isa, out)


def nv_quant(
    x: ArrayT,
    *,
    tensor_scale: float | Array = 0,
    search: bool = False,
    importance: Array | None = None,
    threads: int = 1,
    isa: str = "auto",
    out: tuple[ArrayT, ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """Returns (y, scale, tensor_scale) in NVFP4: an e4m3 scale for each 16 elements of a row.

    A `tensor_scale` of 0 is found from x. Give one to share it between slices or layers.
    """
    inputs = {
        "x": operand("x", x),
        "importance": optional("importance", importance),
        "tensor_scale": _tensor_scale(tensor_scale, x),
    }
    return call("nv_quant", inputs, {"search": search}, threads, isa, out)


def amax(x: ArrayT, *, threads: int = 1, isa: str = "auto", out: ArrayT | None = None) -> ArrayT:
    """Returns the largest magnitude in x, as one f32: NaN if x holds one, and 0 if it is empty."""
    return call("amax", {"x": operand("x", x)}, {}, threads, isa, out)


def _tensor_scale(value: float | Array, like: Array) -> Operand:
    """One f32 in an array, as `nv_quant` returns it. Unlike a number, that can be traced."""
    given = scales("tensor_scale", value, like)
    if given is None or given.type != "f32" or tuple(given.array.shape) != (1,):
        raise ValueError("tensor_scale must be a number, or an array of one f32")
    return given
