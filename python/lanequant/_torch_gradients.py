"""Backward passes: straight through for AMCT's operators, and an error for all the others.

A straight-through gradient is that of the formula without its rounding. It is zero where the
result was clamped.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from ._arrays import Operand


def refuse_tangent(x: torch.Tensor) -> None:
    """Forward-mode differentiation would take a registered operator's derivative for zero."""
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(x).tangent is not None:
        raise NotImplementedError("lanequant has no forward-mode derivatives")


def remember(
    ctx: Any, name: str, inputs: Mapping[str, Operand], attributes: Mapping[str, Any]
) -> None:
    """Keeps what `backward` will need."""
    ctx.set_materialize_grads(False)
    ctx.attributes = attributes
    ctx.wanted = {key: (t.shape, t.dtype) for key, (t, _) in inputs.items() if t.requires_grad}
    if name in ("amct_quant", "amct_dequant"):
        ctx.save_for_backward(*[tensor for tensor, _ in inputs.values()])


def backward(
    ctx: Any, name: str, gradients: Sequence[torch.Tensor | None]
) -> dict[str, torch.Tensor]:
    """The gradient of each input that wants one."""
    gradient = next((given for given in gradients if given is not None), None)
    if gradient is None:
        return {}
    if name not in _SLOPES:
        refuse = torch.ops.lanequant.no_gradient
        return {key: refuse(gradient, name, key, *like) for key, like in ctx.wanted.items()}
    slope = _SLOPES[name](*ctx.saved_tensors, **ctx.attributes)
    return {"x": (_widened(gradient) * slope).to(gradient.dtype)}


def _widened(x: torch.Tensor) -> torch.Tensor:
    return x.float() if x.dtype == torch.float16 else x


def _quant_slope(
    x: torch.Tensor, *, scale: float, offset: float, dst_type: str, quant_bits: int
) -> torch.Tensor:
    limit = 8 if dst_type == "int4" else 2 ** (quant_bits - 1)
    scaled = _widened(x.detach()) * scale
    rounded = scaled.trunc() + (2 * scaled.frac()).trunc()  # ties go away from zero
    kept = (rounded + offset >= -limit) & (rounded + offset <= limit - 1)
    return kept.to(scaled.dtype) * scale


def _anti_quant_slope(*, scale: float, offset: float) -> float:
    return scale


def _dequant_slope(
    x: torch.Tensor, deq_scale: torch.Tensor, *, data_format: str, ksize: Sequence[int]
) -> torch.Tensor:
    """Each word has an f32 scale in its low half, and then a shift. Shifted values are clamped."""
    words = deq_scale.view(torch.int64)
    if data_format == "NCHW":
        words = words.reshape(-1, *[1] * (x.ndim - 2))
    scale, shift = words.to(torch.int32).view(torch.float32), (words >> 32) & 0xFF
    shifted = _widened(x.detach()) * (ksize[0] * ksize[1]) / 2**shift
    return scale * ((shift == 0) | ((shifted >= -32768) & (shifted < 32768)))


_SLOPES: dict[str, Any] = {
    "amct_quant": _quant_slope,
    "amct_anti_quant": _anti_quant_slope,
    "amct_dequant": _dequant_slope,
}


# torch.compile traces the backward pass together with the forward one, so raising in `backward`
# would stop the forward call too. This operator can be traced, and raises only when it is run.
@torch.library.custom_op("lanequant::no_gradient", mutates_args=())
def _no_gradient(
    gradient: torch.Tensor, name: str, argument: str, shape: Sequence[int], dtype: torch.dtype
) -> torch.Tensor:
    raise RuntimeError(
        f"lanequant.{name.removesuffix('_packed')} has no gradient for {argument}. Detach that "
        "tensor, or train with lanequant.torch.fake_quant or lanequant.torch.Linear."
    )


@_no_gradient.register_fake
def _no_gradient_shape(
    gradient: torch.Tensor, name: str, argument: str, shape: Sequence[int], dtype: torch.dtype
) -> torch.Tensor:
    return gradient.new_empty(shape, dtype=dtype)
