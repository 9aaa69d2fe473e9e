"""Multiplies by a `QuantizedWeight`, under autograd, autocast and the tracers.

Gradients go straight through the rounding of the input.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._torch_gradients import refuse_tangent
from .._torch_operators import is_watched
from . import _operators

_MAX_RANK = 8  # LQ_MAX_RANK


# torch.compile records this call whole, and traces it later, when the weight's parts are at hand.
@torch.compiler.allow_in_graph
def multiply(x: Tensor, weight: Any, bias: Tensor | None, expert_ids: Tensor | None = None) -> Any:
    """x @ w.T + bias. With `expert_ids` [M, E], each chosen expert's output as [M, E, N]."""
    refuse_tangent(x)
    if x.dtype is torch.float64 and weight.dtype is torch.float64:
        return float_product(x, weight, weight.transposed, bias, expert_ids)
    if torch.is_autocast_enabled("cpu") and x.is_floating_point():
        x = x.to(torch.get_autocast_dtype("cpu"))
    if x.ndim > _MAX_RANK:
        return multiply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])
    if torch.is_grad_enabled():
        with torch._C.DisableTorchFunctionSubclass():
            learns = weight.requires_grad
        if learns or x.requires_grad or (bias is not None and bias.requires_grad):
            steps = partial(_forward, weight), partial(_input_gradient, weight)
            matrix = (weight.mT if weight.transposed else weight) if learns else None
            return _Product.apply(x, bias, expert_ids, matrix, *steps)
    return _forward(weight, x, bias, expert_ids)


def float_product(
    x: Tensor, weight: Tensor, transposed: bool, bias: Tensor | None, expert_ids: Tensor | None
) -> Tensor:
    """As `multiply`, by PyTorch's own operators."""
    matrices = weight.mT.mT if transposed else weight.mT  # This decodes a quantised one, once.
    if expert_ids is None:
        return x @ matrices if bias is None else x @ matrices + bias
    x = _for_each_choice(x, expert_ids)
    y = x.new_zeros(*expert_ids.shape, matrices.shape[-1])
    for expert in expert_ids[expert_ids >= 0].unique().tolist():
        chosen = expert_ids == expert
        rows = x[chosen] @ matrices[expert]
        y[chosen] = (rows if bias is None else rows + bias[expert]).to(y.dtype)
    return y


def _forward(weight: Any, x: Tensor, bias: Tensor | None, expert_ids: Tensor | None) -> Tensor:
    if weight.clip_ratio is None:
        linear = _operators.dispatched_linear if is_watched(x) else _operators.linear
        return linear(x, weight.packed, bias, expert_ids, weight.outputs, weight.precise)
    operators = torch.ops.lanequant if is_watched(x) else _operators
    transform = weight.left, weight.right, weight.channel_scale, weight.clip_ratio
    return operators.flat_linear(x, weight.packed, bias, *transform, weight.outputs, weight.is_mx)


def _input_gradient(weight: Any, gradient: Tensor, expert_ids: Tensor | None) -> Tensor:
    for_x = torch.ops.lanequant.linear_backward(gradient, weight.packed, expert_ids, weight.form)
    return weight.unfold(for_x)


def _for_each_choice(x: Tensor, expert_ids: Tensor) -> Tensor:
    """x as [M, E, K]. It is [M, K] if a row's experts share their input."""
    return x if x.ndim == 3 else x[:, None].expand(*expert_ids.shape, -1)


class _Product(torch.autograd.Function):
    """`matrix` is the weight as [N, K] or [G, N, K], and is given only to receive a gradient."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, bias: Any, expert_ids: Any, matrix: Any, run: Any, _: Any) -> Tensor:
        return run(x, bias, expert_ids)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        x, bias, expert_ids, matrix, _, ctx.input_gradient = inputs
        ctx.x_rank = x.ndim
        ctx.experts = next((t.shape[0] for t in (bias, matrix) if t is not None), 0)
        ctx.save_for_backward(None if matrix is None else x, expert_ids)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, expert_ids = ctx.saved_tensors
        for_x = for_bias = for_matrix = None
        if ctx.needs_input_grad[0]:
            for_x = ctx.input_gradient(gradient, expert_ids)
            for_x = for_x.sum(1) if for_x.ndim > ctx.x_rank else for_x
        if ctx.needs_input_grad[1] or x is not None:
            rows = gradient.float().reshape(-1, gradient.shape[-1])
            if expert_ids is not None:  # Each expert gets all the rows, with zeros for the others'.
                chosen = expert_ids.flatten() == torch.arange(ctx.experts)[:, None]
                x = None if x is None else _for_each_choice(x, expert_ids)
            if ctx.needs_input_grad[1]:
                for_bias = rows.sum(0) if expert_ids is None else chosen.float() @ rows
            if x is not None:
                x = x.float().reshape(-1, x.shape[-1])
                for_matrix = (
                    rows.T @ x
                    if expert_ids is None
                    else torch.stack([rows[mask].T @ x[mask] for mask in chosen])
                )
        return for_x, for_bias, None, for_matrix, None, None
