"""The library's functions of plain numbers."""

from typing import Any

from . import _native
from ._arrays import Array


def amct_deq_scale(scale: float, shift: int = 0) -> int:
    """Packs one word of `amct_dequant`'s deq_scale."""
    return _call("amct_deq_scale", scale, shift)


def nv_tensor_scale(amax: float | Array) -> float:
    """The `tensor_scale` that `nv_quant` would find for a tensor of this largest magnitude."""
    return _call("nv_tensor_scale", amax)


def _call(name: str, value: Any, *others: int) -> Any:
    if hasattr(value, "shape"):  # A tensor's value must not be taken for a constant.
        return getattr(_native, name)(value.item(), *others)
    return _evaluate(name, value, *others)


def _evaluate(name: str, *numbers: float) -> Any:
    return getattr(_native, name)(*numbers)


# torch.compile can't follow a call into C. This mark lets it make the call while it compiles. It is
# what torch.compiler.assume_constant_result sets, which we can't use without importing PyTorch.
_evaluate._dynamo_marked_constant = True  # type: ignore[attr-defined]
