"""Quantises a weight in memory, in the schemes of the `lanequant quantize` command."""

from collections.abc import Sequence
from typing import Any

import torch

import lanequant as lq

from .._torch_gradients import refuse_tangent
from ._codes import Codes, spread

FLOAT_TYPES = (torch.float32, torch.bfloat16, torch.float16)
CODE_TYPES = {
    "int4": "int4",
    "nvfp4": "e2m1",
    "mxfp4": "e2m1",
    "int8": "int8",
    "fp8": "e4m3",
    "mxfp8": "e4m3",
    "hif8": "hif8",
}
FOUR_BIT = ("int4", "nvfp4", "mxfp4")

_FIXED_BLOCKS = {"nvfp4": (1, 16), "mxfp4": (1, 32), "mxfp8": (1, 32)}
_SQUARE_BLOCKS = ("fp8", "hif8")

BlockSize = int | tuple[int, int] | None


def check_scheme(scheme: str, block_size: BlockSize, others: Sequence[str] = ()) -> None:
    """`others` are further schemes that the caller knows. They take no block size."""
    names = (*CODE_TYPES, *others)
    if scheme not in names:
        raise ValueError(f"scheme is {scheme!r}, which is not one of {', '.join(names)}")
    if block_size is None:
        return
    if scheme in (*_FIXED_BLOCKS, *others):
        raise ValueError(f"{scheme} takes no block_size")
    rows, columns = block_of(scheme, block_size, (0, 0))
    if rows < 0 or columns < 0 or (columns != 16 and columns % 32):
        raise ValueError(f"block_size is {block_size}, but widths are 0, 16 or a multiple of 32")
    if scheme == "int4" and rows != 1:
        raise ValueError(f"block_size is {block_size}, but int4's blocks are one row high")


def block_of(scheme: str, block_size: BlockSize, shape: Sequence[int]) -> tuple[int, int]:
    """The rows and columns that share a scale."""
    if isinstance(block_size, int):
        return block_size if scheme in _SQUARE_BLOCKS else 1, block_size
    if block_size is not None:
        return block_size[0], block_size[1]
    if scheme in _SQUARE_BLOCKS:  # the largest side that divides the matrix
        side = next((n for n in (128, 64, 32) if shape[-2] % n == shape[-1] % n == 0), 128)
        return side, side
    return _FIXED_BLOCKS.get(scheme, (1, 32) if scheme == "int4" else (1, 0))


def encode(
    weight: torch.Tensor,
    scheme: str,
    block_size: BlockSize = None,
    *,
    search: bool = True,
    importance: torch.Tensor | None = None,
    amax: float | None = None,
) -> Codes:
    """Quantises a matrix. For NVFP4, `amax` covers all the weights that share its tensor scale."""
    weight = weight.detach()
    block = block_of(scheme, block_size, weight.shape)
    options: dict[str, Any] = {"threads": torch.get_num_threads()}
    if search and scheme in FOUR_BIT:
        options |= {"search": True, "importance": importance}

    others = {}
    if scheme == "nvfp4":
        wanted = _nv_tensor_scale(lq.amax(weight).item() if amax is None else amax)
        codes, scale, others["w_tensor_scale"] = lq.nv_quant(weight, tensor_scale=wanted, **options)
    elif scheme in ("mxfp4", "mxfp8"):
        # The MX standard's rule for the scale would clip the largest values of MXFP8's blocks.
        largest = 448 if scheme == "mxfp8" else 0
        codes, scale = lq.mx_quant(
            weight, dst_type=CODE_TYPES[scheme], dst_type_max=largest, **options
        )
    else:
        codes, scale = lq.block_quant(
            weight,
            dst_type=CODE_TYPES[scheme],
            row_block_size=block[0],
            col_block_size=block[1],
            dst_type_max=15 if scheme == "hif8" else 0,  # hif8 is most precise below 16
            **options,
        )
    if scheme == "int4" and scale.dtype != weight.dtype:
        # The scales are stored in the weight's type, so the codes must come from the rounded ones.
        scale = scale.to(weight.dtype)
        codes = lq.cast(weight / spread(scale.float(), block, weight.shape), "int4")
    return Codes(CODE_TYPES[scheme], block, {"w": codes, "w_scale": scale, **others})


def _nv_tensor_scale(amax: float) -> float:
    """The command's files hold the reciprocal in f32. Rounding as they do gives the same codes."""
    scale = torch.tensor(lq.nv_tensor_scale(amax) if amax else 1, dtype=torch.float32)
    return scale.reciprocal().reciprocal().nan_to_num(0, 0).item()


def fake_quant(
    x: torch.Tensor, scheme: str, *, block_size: BlockSize = None, search: bool = True
) -> torch.Tensor:
    """Rounds x as `quantize_` would round a weight, and passes the gradient straight through.

    All axes but the last count as rows. `search=False` skips the scale search of the 4-bit schemes.
    """
    check_scheme(scheme, block_size)
    if x.dtype not in FLOAT_TYPES or x.ndim == 0:
        raise ValueError(f"x is {x.dtype} {list(x.shape)}, not f32, bf16 or f16 with an axis")
    block = None if block_size is None else block_of(scheme, block_size, x.shape)
    refuse_tangent(x)
    return torch.ops.lanequant.fake_quant(x, scheme, block, search)


@torch.library.custom_op("lanequant::fake_quant", mutates_args=(), device_types="cpu")
def _fake_quant(
    x: torch.Tensor, scheme: str, block_size: Sequence[int] | None, search: bool
) -> torch.Tensor:
    if not x.numel():
        return x.new_empty(x.shape)
    columns = x.shape[-1]
    rows = x.reshape(-1, columns)
    if scheme in FOUR_BIT and columns % 2:
        rows = torch.nn.functional.pad(rows, (0, 1))
    block = None if block_size is None else (block_size[0], block_size[1])
    values = encode(rows, scheme, block, search=search).decode()
    return values[:, :columns].to(x.dtype).contiguous().view(x.shape)


_fake_quant.register_fake(lambda x, *_: x.new_empty(x.shape))
_fake_quant.register_autograd(lambda _, gradient: (gradient, None, None, None))
