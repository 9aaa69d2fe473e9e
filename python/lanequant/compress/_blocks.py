"""Lays our codes out as GGUF's blocks."""

import torch
from torch import Tensor

from ..torch._codes import Codes


def gguf_rows(codes: Codes) -> Tensor:
    """The bytes of each row, for all experts in turn."""
    pairs = codes.tensors["w"].flatten(0, -2)
    if codes.type == "q4_k":
        return pairs
    if codes.type == "int4":
        pairs = pairs ^ 0x88  # Q4_0 stores a code plus 8.
    # Our bytes hold neighbours. In GGUF, a block's first half is in the low nibbles.
    nibbles = torch.stack([pairs & 15, pairs >> 4], -1).view(
        len(pairs), -1, 2, codes.block_size[1] // 2
    )
    pairs = nibbles[:, :, 0] | nibbles[:, :, 1] << 4
    # NVFP4 puts four of our blocks together, with their scales first.
    count = pairs.shape[1] // (4 if codes.block_size[1] == 16 else 1)
    scales = codes.tensors["w_scale"].contiguous().view(torch.uint8)
    parts = [part.reshape(len(pairs), count, -1) for part in (scales, pairs)]
    return torch.cat(parts, -1).flatten(1)
