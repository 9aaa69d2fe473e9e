"""Registers the layers' operators with PyTorch, for autograd and the tracers.

Gradients go straight through the rounding of the input. The weights get none.
"""

from typing import Any

import torch
from torch import Tensor

from .._torch_gradients import refuse_tangent
from . import _operators

_is_jit_tracing = getattr(torch._C, "_is_tracing", bool)  # PyTorch is dropping TorchScript


def is_watched(x: Tensor, bias: Tensor | None) -> bool:
    """Whether anything in PyTorch needs to see a call on x.

    Going through the dispatcher takes longer than a small product, so layers do it only then.
    """
    refuse_tangent(x)
    return (
        torch.compiler.is_compiling()
        or type(x) is not Tensor
        or (
            (x.requires_grad or (bias is not None and bias.requires_grad))
            and torch.is_grad_enabled()
        )
        or x.is_neg()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or _is_jit_tracing()
    )


# ---- Outputs without values, for the tracers ----


def _weight_shape(packed: Tensor, layout: str) -> tuple[int, ...]:
    return _operators.packed_weights(packed, layout).shape


def _fake_decode(packed: Tensor, layout: str) -> Tensor:
    return packed.new_empty(_weight_shape(packed, layout), dtype=torch.float32)


def _fake_embedding(ids: Tensor, packed: Tensor, layout: str) -> Tensor:
    return ids.new_empty((*ids.shape, _weight_shape(packed, layout)[-1]), dtype=torch.float32)


def _fake_linear_backward(gradient: Tensor, packed: Tensor, _: Any, layout: str) -> Tensor:
    shape = (*gradient.shape[:-1], _weight_shape(packed, layout)[-1])
    return gradient.new_empty(shape, dtype=torch.float32)


def _fake_linear(x: Tensor, *others: Any) -> Tensor:
    *_, expert_ids, _layout, outputs, _precise = others
    return _operators.new_output(x, outputs, expert_ids)


def _fake_flat_linear(x: Tensor, *others: Any) -> Tensor:
    return _operators.new_output(x, outputs=others[-1])


# ---- Gradients ----


def _remember_linear(ctx: Any, inputs: Any, output: Tensor) -> None:
    x, packed, bias, expert_ids, ctx.layout, *_ = inputs
    ctx.x_rank = x.ndim
    ctx.save_for_backward(packed, bias, expert_ids)


def _linear_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    packed, bias, expert_ids = ctx.saved_tensors
    for_x = None
    if ctx.needs_input_grad[0]:
        for_x = torch.ops.lanequant.linear_backward(gradient, packed, expert_ids, ctx.layout)
        if for_x.ndim > ctx.x_rank:  # a row's experts shared their input
            for_x = for_x.sum(1)
    for_bias = _bias_gradient(gradient, bias, expert_ids) if ctx.needs_input_grad[2] else None
    return for_x, None, for_bias, *[None] * 4


def _remember_flat_linear(ctx: Any, inputs: Any, output: Tensor) -> None:
    _x, packed, bias, left, right, channel_scale, _clip_ratio, ctx.layout, _outputs = inputs
    ctx.save_for_backward(packed, bias, left, right, channel_scale)


def _flat_linear_gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    packed, bias, left, right, channel_scale = ctx.saved_tensors
    for_z = torch.ops.lanequant.linear_backward(gradient, packed, None, ctx.layout)
    for_x = (left @ for_z.unflatten(-1, (len(left), len(right))) @ right.T).flatten(-2)
    for_bias = _bias_gradient(gradient, bias, None) if ctx.needs_input_grad[2] else None
    return for_x * channel_scale, None, for_bias, *[None] * 6


def _bias_gradient(gradient: Tensor, bias: Tensor, expert_ids: Tensor | None) -> Tensor:
    rows = gradient.float().reshape(-1, bias.shape[-1])
    if expert_ids is None:
        return rows.sum(0)
    # The extra first row collects the id -1.
    sums = rows.new_zeros(len(bias) + 1, bias.shape[-1])
    return sums.index_add(0, expert_ids.flatten() + 1, rows)[1:]


# ---- Registration ----


def _register(function: Any, fake: Any, gradients: Any = None, remember: Any = None) -> None:
    operator = torch.library.custom_op(f"lanequant::{function.__name__}", function, mutates_args=())
    operator.register_fake(fake)
    if gradients:
        operator.register_autograd(gradients, setup_context=remember)


_register(_operators.decode, _fake_decode)
_register(_operators.embedding, _fake_embedding)
_register(_operators.linear_backward, _fake_linear_backward)
_register(_operators.linear, _fake_linear, _linear_gradients, _remember_linear)
_register(_operators.flat_linear, _fake_flat_linear, _flat_linear_gradients, _remember_flat_linear)
