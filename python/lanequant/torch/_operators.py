"""The operators that our layers run. They call the library directly, since a layer may be small.

Those that `lanequant` lacks are also registered with PyTorch. A registered operator's arguments
can't be Python objects, so packed weights arrive as their buffer and a `form`, which is the rest
of a `lanequant.PackedWeights` as text.
"""

import json
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import lanequant as lq

from .. import _native, _torch_operators
from .._arrays import optional
from ._codes import Codes

_FLOATS = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
_TYPES = {**_FLOATS, torch.int32: "int32", torch.int64: "int64"}
_BAND_ELEMENTS = 2**21


def form_of(packed: lq.PackedWeights) -> str:
    return json.dumps([packed.parts, packed.w_row_block_size, packed.w_col_block_size])


def packed_weights(buffer: Tensor, form: str) -> lq.PackedWeights:
    parts, block_rows, block_columns = json.loads(form)
    parts = {name: (held, tuple(shape)) for name, (held, shape) in parts.items()}
    return lq.PackedWeights(buffer, parts, block_rows, block_columns, "auto")


def type_of(name: str, tensor: Tensor) -> str:
    held = _TYPES.get(tensor.dtype)
    if held is None or not tensor.is_cpu:
        raise ValueError(
            f"{name} is {tensor.dtype} on {tensor.device}, not f32, bf16 or f16 on the CPU"
        )
    return held


def view_of(name: str, tensor: Tensor) -> tuple[int, str, Any, int]:
    """Describes a contiguous tensor to the library."""
    return tensor.data_ptr(), type_of(name, tensor), tensor.shape, 0


def _multiply(tensors: dict[str, Any], packed: Tensor, bias: Tensor | None, options: Any) -> None:
    """Runs lq_linear. `tensors` describes its x and y."""
    tensors["packed"] = packed.data_ptr(), "int8", packed.shape, 0
    if bias is not None:
        bias = bias.contiguous()
        tensors["bias"] = view_of("bias", bias)
    _native.run("linear_packed", tensors, options, torch.get_num_threads(), "auto")


def linear(
    x: Tensor,
    packed: Tensor,
    bias: Tensor | None,
    expert_ids: Tensor | None,
    outputs: int,
    precise: bool,
) -> Tensor:
    """x @ w.T + bias in x's type, for one matrix or for each row's chosen experts."""
    x = x.contiguous()
    y = x.new_empty((*(x.shape[:-1] if expert_ids is None else expert_ids.shape), outputs))
    tensors = {"x": view_of("x", x), "y": view_of("y", y)}
    if expert_ids is not None:
        expert_ids = expert_ids.contiguous()
        tensors["expert_ids"] = view_of("expert_ids", expert_ids)
    _multiply(tensors, packed, bias, {"precise": precise})
    return y


def dispatched_linear(
    x: Tensor,
    packed: Tensor,
    bias: Tensor | None,
    expert_ids: Tensor | None,
    outputs: int,
    precise: bool,
) -> Tensor:
    """The same, as the operator that `lanequant.linear` has registered."""
    tensors = {"x": x, "packed": packed, "bias": bias, "expert_ids": expert_ids}
    inputs = {name: optional(name, tensor) for name, tensor in tensors.items()}
    options = {"out_features": outputs, "dst_type": type_of("x", x), "precise": precise}
    return _torch_operators.run("linear_packed", inputs, options, None, "auto", None)[0]


def flat_linear(
    x: Tensor,
    packed: Tensor,
    bias: Tensor | None,
    left: Tensor,
    right: Tensor,
    channel_scale: Tensor,
    clip_ratio: float,
    outputs: int,
    is_mx: bool = False,
) -> Tensor:
    """W4A4: each token goes through FlatQuant to int4 or MXFP4, and is then multiplied."""
    channels = len(channel_scale)
    if x.shape[-1:] != (channels,) or x.dtype not in _FLOATS:
        raise ValueError(f"x is {x.dtype} {list(x.shape)}, not f32, bf16 or f16 [..., {channels}]")
    tokens = x.float().contiguous().view(-1, len(left), len(right))
    count = len(tokens)
    codes = x.new_empty((count, channels // 2), dtype=torch.uint8)
    if is_mx:  # A token's scales are padded to whole pairs.
        scale = codes.new_empty((count, -(-channels // 64), 2))
        written = (
            (codes.data_ptr(), "e2m1", (count, channels), 0),
            (scale.data_ptr(), "e8m0", scale.shape, 0),
        )
        read_scale = scale.data_ptr(), "e8m0", (count, -(-channels // 32)), 2 * scale.shape[1]
        options: dict[str, Any] = {"dst_type": "e2m1"}
    else:
        scale = tokens.new_empty(count)
        written = (codes.data_ptr(), "int4", tokens.shape, 0), view_of("scale", scale)
        read_scale = scale.data_ptr(), "f32", (count, 1), 0
        options = {"clip_ratio": clip_ratio}
    left, right, channel_scale = left.contiguous(), right.contiguous(), channel_scale.contiguous()
    tensors = {
        "x": view_of("x", tokens),
        "kronecker_p1": view_of("left", left),
        "kronecker_p2": view_of("right", right),
        "channel_scale": view_of("channel_scale", channel_scale),
        "y": written[0],
        "scale": written[1],
    }
    options["p1_transposed"] = True
    _native.run("flat_quant", tensors, options, torch.get_num_threads(), "auto")

    y = x.new_empty((*x.shape[:-1], outputs))
    tensors = {
        "x": (codes.data_ptr(), written[0][1], (count, channels), 0),
        "x_scale": read_scale,
        "y": view_of("y", y.view(count, outputs)),
    }
    _multiply(tensors, packed, bias, {"x_col_block_size": 32 if is_mx else 0})
    return y


def decode(packed: Tensor, form: str) -> Tensor:
    """The weights, as f32."""
    return Codes.unpack(packed_weights(packed, form)).decode()


def embedding(ids: Tensor, packed: Tensor, form: str) -> Tensor:
    """The rows that `ids` names, as f32. Each row must have scales of its own."""
    weights = packed_weights(packed, form)
    height, width = weights.shape
    wanted, places = ids.unique(return_inverse=True)
    rows = torch.empty(len(wanted), width, dtype=torch.float32)
    if len(wanted) and not 0 <= wanted[0] <= wanted[-1] < height:
        raise IndexError(f"the ids run from {wanted[0]} to {wanted[-1]}, in {height} embeddings")
    # A call costs as much as decoding dozens of rows, so ids in the same 64 rows share one.
    done = 0
    for run in wanted.split((wanted // 64).unique_consecutive(return_counts=True)[1].tolist()):
        span = range(int(run[0]), int(run[-1]) + 1)
        rows[done : done + len(run)] = Codes.unpack(weights, rows=span).decode()[run - span.start]
        done += len(run)
    return rows[places]


@torch.autocast("cpu", enabled=False)
def linear_backward(
    gradient: Tensor, packed: Tensor, expert_ids: Tensor | None, form: str
) -> Tensor:
    """gradient @ w, as f32."""
    weights = packed_weights(packed, form)
    if expert_ids is None:
        return _times_decoded(gradient, weights, None)
    result = torch.zeros(*expert_ids.shape, weights.shape[-1], dtype=torch.float32)
    for expert in expert_ids[expert_ids >= 0].unique().tolist():
        chosen = expert_ids == expert
        result[chosen] = _times_decoded(gradient[chosen], weights, expert)
    return result


def _times_decoded(x: Tensor, weights: lq.PackedWeights, expert: int | None) -> Tensor:
    """Decodes a band of rows at a time, as fresh memory for them all would take longer."""
    height, width = weights.shape[-2:]
    block_height = weights.w_row_block_size or height
    step = max(1, _BAND_ELEMENTS // (width * block_height)) * block_height
    rows = x.float().reshape(-1, height)
    result = rows.new_zeros(len(rows), width)
    for first in range(0, height, step):
        band = range(height)[first : first + step]
        values = Codes.unpack(weights, expert=expert, rows=band).decode()
        result.addmm_(rows[:, first : first + step], values)
    return result.view(*x.shape[:-1], width)


def _register(function: Any, shape_of: Callable[..., Any], dtype: torch.dtype | None) -> None:
    """`shape_of` takes the arguments. Without a `dtype`, the result has that of the first."""
    operator = torch.library.custom_op(f"lanequant::{function.__name__}", function, mutates_args=())
    operator.register_fake(lambda x, *rest: x.new_empty(shape_of(x, *rest), dtype=dtype))


def _width(packed: Tensor, form: str) -> int:
    return packed_weights(packed, form).shape[-1]


_register(flat_linear, lambda x, *rest: (*x.shape[:-1], rest[6]), None)
_register(decode, lambda *weight: packed_weights(*weight).shape, torch.float32)
_register(embedding, lambda ids, *weight: (*ids.shape, _width(*weight)), torch.float32)
_register(
    linear_backward,
    lambda gradient, packed, _, form: (*gradient.shape[:-1], _width(packed, form)),
    torch.float32,
)
