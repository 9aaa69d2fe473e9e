"""A quantised weight as plain tensors, which are the same on every CPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

import lanequant as lq

from .._arrays import element_shape
from .._schemes import SCHEMES, BlockSize, block_of, choose_layers, encode

FLOAT_TYPES = (torch.float32, torch.bfloat16, torch.float16)
# PyTorch can do little with these types, so their tensors are held as bytes.
_HELD_AS_BYTES = (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu)


@dataclass
class Codes:
    """The library's lq_weight: a weight is (code * scale + shift) * tensor_scale.

    `tensors` has the arguments of `lanequant.linear_pack` by their names: `w`, `w_scale`, and maybe
    `w_shift` and `w_tensor_scale`. In `block_size`, 0 is the whole axis.
    """

    type: str
    block_size: tuple[int, int]
    tensors: Mapping[str, torch.Tensor]

    def __post_init__(self) -> None:
        self.tensors = {
            name: tensor.view(torch.uint8) if tensor.dtype in _HELD_AS_BYTES else tensor
            for name, tensor in self.tensors.items()
        }

    @classmethod
    def of(cls, x: torch.Tensor, scheme: str, block_size: BlockSize, **options: Any) -> "Codes":
        """Quantises a matrix. The options are `importance`, `amax` and `search`."""
        block = block_of(scheme, block_size)
        if block_size is None:  # The default may depend on the shape.
            block = choose_layers(scheme, {"x.weight": tuple(x.shape)}).block
        return cls.encode(x, scheme, block, **options)

    @classmethod
    def encode(
        cls, x: torch.Tensor, scheme: str, block: tuple[int, int], **options: Any
    ) -> "Codes":
        """The same, with a block that is already settled."""
        tensors = encode(x.detach(), scheme, block, threads=torch.get_num_threads(), **options)
        return cls(SCHEMES[scheme].codes, block, tensors)

    @classmethod
    def unpack(cls, packed: lq.PackedWeights, **part: Any) -> "Codes":
        """All of the packed weights, or the `expert` or `rows` that is given."""
        block_size = packed.w_row_block_size, packed.w_col_block_size
        return cls(packed.w_type, block_size, packed.unpack(**part))

    @property
    def shape(self) -> tuple[int, ...]:
        return element_shape(self.tensors["w"], self.type)

    def pack(self) -> lq.PackedWeights:
        return lq.linear_pack(**self._keywords())

    def decode(self) -> torch.Tensor:
        """The values, as f32."""
        return lq.weight_decode(**self._keywords())

    def _keywords(self) -> dict[str, Any]:
        rows, columns = self.block_size
        sizes = {"w_row_block_size": rows, "w_col_block_size": columns}
        return {**self.tensors, **sizes, "w_type": self.type, "threads": torch.get_num_threads()}

    def take(self, rows: torch.Tensor, keep_blocks: bool = True) -> "Codes":
        """Picks rows by their numbers, which run on from one expert to the next.

        `rows` of [N] gives a matrix, and of [G, N] a stack. If the rows don't make up whole blocks,
        or without `keep_blocks`, each row gets its own copy of its scales.
        """
        height = self.shape[-2]
        block_height = self.block_size[0] or height
        blocks_per_expert = -(-height // block_height)
        # These number the rows of scales: one for each picked row, and one for each new block.
        by_row = rows // height * blocks_per_expert + rows % height // block_height
        by_block = by_row[..., ::block_height]
        new_blocks = torch.arange(rows.shape[-1]) // block_height
        keep_blocks = keep_blocks and by_row.equal(by_block[..., new_blocks])

        tensors = {}
        for name, tensor in self.tensors.items():
            if name == "w_tensor_scale":
                scales = tensor if len(tensor) == 1 else tensor[rows.flatten()]
                tensors[name] = scales[:1] if (scales == scales[0]).all() else scales
            else:
                wanted = rows if name == "w" else by_block if keep_blocks else by_row
                # PyTorch 2.8 can't index 8-bit floats.
                tensors[name] = tensor.flatten(0, -2).view(torch.uint8)[wanted].view(tensor.dtype)
        return Codes(self.type, (block_height if keep_blocks else 1, self.block_size[1]), tensors)


def can_stack(parts: Sequence[Codes]) -> bool:
    """Whether the matrices are alike in all but their values."""

    def layout(part: Codes) -> object:
        types = {name: tensor.dtype for name, tensor in part.tensors.items()}
        return part.type, part.block_size, part.shape, types

    return all(layout(part) == layout(parts[0]) for part in parts)


def stack(parts: Sequence[Codes], experts: int) -> Codes:
    """Joins matrices into [G, N, K]. Each expert's matrices follow each other along N."""
    first = parts[0]
    height = first.shape[0]
    tensors = {}
    for name in first.tensors:
        if name == "w_tensor_scale":
            tensors[name] = torch.cat([part.tensors[name].expand(height) for part in parts])
        else:
            tensors[name] = torch.stack([part.tensors[name] for part in parts])
    stacked = Codes(first.type, first.block_size, tensors)
    if len(parts) == experts:
        return stacked
    return stacked.take(torch.arange(len(parts) * height).view(experts, -1))
