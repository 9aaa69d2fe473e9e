"""Rounding with a straight-through gradient, for quantisation-aware training."""

from collections.abc import Sequence

import torch

from .._schemes import SCHEMES, BlockSize, block_of
from .._torch_gradients import refuse_tangent
from ._codes import FLOAT_TYPES, Codes


def fake_quant(
    x: torch.Tensor, scheme: str, *, block_size: BlockSize = None, search: bool = True
) -> torch.Tensor:
    """Rounds x as `quantize_` would round a weight, and passes the gradient straight through.

    All axes but the last count as rows. `search=False` skips the scale search of the 4-bit schemes.
    """
    block = _checked_block(scheme, block_size)
    if x.dtype not in FLOAT_TYPES or x.ndim == 0:
        raise ValueError(f"x is {x.dtype} {list(x.shape)}, not f32, bf16 or f16 with an axis")
    refuse_tangent(x)
    return torch.ops.lanequant.fake_quant(x, scheme, block, search)


@torch.compiler.assume_constant_result  # It can't follow a call into C.
def _checked_block(scheme: str, block_size: BlockSize) -> tuple[int, int] | None:
    block = block_of(scheme, block_size)
    return None if block_size is None else block


@torch.library.custom_op("lanequant::fake_quant", mutates_args=(), device_types="cpu")
def _fake_quant(
    x: torch.Tensor, scheme: str, block_size: Sequence[int] | None, search: bool
) -> torch.Tensor:
    if not x.numel():
        return x.new_empty(x.shape)
    columns = x.shape[-1]
    rows = x.reshape(-1, columns)
    if SCHEMES[scheme].four_bit and columns % 2:
        rows = torch.nn.functional.pad(rows, (0, 1))
    block = None if block_size is None else (block_size[0], block_size[1])
    values = Codes.of(rows, scheme, block, search=search).decode()
    return values[:, :columns].to(x.dtype).contiguous().view(x.shape)


_fake_quant.register_fake(lambda x, *_: x.new_empty(x.shape))
_fake_quant.register_autograd(lambda _, gradient: (gradient, None, None, None))
