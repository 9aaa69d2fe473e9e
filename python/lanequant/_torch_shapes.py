"""The outputs of operators on PyTorch's fake tensors, whose sizes may be symbols."""

from collections.abc import Mapping
from typing import Any

import torch

from . import _native, _types
from ._arrays import Operand, Shape, check_kind, element_shape, stored_shape


def empty_outputs(
    name: str, inputs: Mapping[str, Operand], attributes: Mapping[str, Any], isa: str
) -> list[torch.Tensor]:
    for key, (tensor, _) in inputs.items():
        check_kind(key, tensor)
    shapes = {key: element_shape(*given) for key, given in inputs.items() if key != "tensor_scale"}
    if name in ("flat_pack", "linear_pack", "feedback_quant") or name[0].isupper():
        # Only the library knows these shapes, and those under Ascend's names. So the graph is tied
        # to the sizes at hand.
        shapes = {key: tuple(map(int, shape)) for key, shape in shapes.items()}

    # The library takes only numbers. Given any for the symbols, it still checks ranks, and says
    # which types come out.
    stand_ins = {
        key: (
            0,
            inputs[key].type,
            tuple(n if isinstance(n, int) else _any_size(inputs[key]) for n in shape),
            0,
        )
        for key, shape in shapes.items()
    }
    types, output_shapes = zip(*_native.shapes(name, stand_ins, attributes, isa), strict=True)
    if any(isinstance(n, torch.SymInt) for shape in shapes.values() for n in shape):
        output_shapes = _symbolic_shapes(name, shapes, attributes)
    like = next(iter(inputs.values())).array
    return [
        like.new_empty(stored_shape(shape, held), dtype=_types.torch_dtype(held))
        for held, shape in zip(types, output_shapes, strict=True)
    ]


def _any_size(given: Operand) -> int:
    return _types.BLOCKS.get(given.type, (2,))[0]


def _symbolic_shapes(
    name: str, shapes: Mapping[str, Shape], attributes: Mapping[str, Any]
) -> tuple[Shape, ...]:
    """The rules of catalogue/ again, in arithmetic that symbols can go through."""
    x = shapes.get("x", ())
    match name:
        case "block_quant":
            height, width = attributes["row_block_size"], attributes["col_block_size"]
            rows = _blocks(x[-2], height)
            if "group_list" in shapes:
                rows = (x[-2] // height if height else rows) + shapes["group_list"][0]
            return x, (*x[:-2], rows, _blocks(x[-1], width))
        case "mx_quant":
            return x, (*x[:-1], _blocks(x[-1], 32))
        case "nv_quant":
            return x, (*x[:-1], _blocks(x[-1], 16)), (1,)
        case "amax":
            return ((1,),)
        case "grouped_quant_max":
            return x, shapes["group_list"]
        case "flat_quant" | "flat_quant_packed" if attributes["dst_type"] == "e2m1":
            return (x[0], x[1] * x[2]), (x[0], _blocks(x[1] * x[2], 64), 2)
        case "flat_quant" | "flat_quant_packed":
            return x, x[:1]
        case "linear_packed":
            return ((*shapes.get("expert_ids", x[:-1]), attributes["out_features"]),)
        case "attention":
            return ((*shapes["q"][:-1], shapes["v"][-1]),)
        case "weight_decode":
            return (shapes["w"],)
        case "matmul":
            return ((shapes["a"][-2], shapes["w"][-2]),)
    return (x,)


def _blocks(length: int, block_size: int) -> int:
    """How many blocks cover an axis. A block size of 0 is the whole axis."""
    return (length + block_size - 1) // block_size if block_size else torch.sym_min(length, 1)
