"""The library's functions of plain numbers."""

from typing import Any

from . import _native
from ._arrays import Array


def amct_deq_scale(scale: float, shift: int = 0) -> int:
    """Packs one word of `amct_dequant`'s deq_scale."""
    return _evaluate("amct_deq_scale", _number(scale), shift)


def nv_tensor_scale(amax: float | Array) -> float:
    """The `tensor_scale` that `nv_quant` would find for a tensor of this largest magnitude."""
    return _evaluate("nv_tensor_scale", _number(amax))


def _number(value: Any) -> float:
    return value.item() if hasattr(value, "item") else value


def _evaluate(name: str, *numbers: float) -> Any:
    return getattr(_native, name)(*numbers)


# torch.compile can't follow a call into C. This mark lets it make the call while it compiles. It is
# what torch.compiler.assume_constant_result sets, which we can't use without importing PyTorch.
_evaluate._dynamo_marked_constant = True  # type: ignore[attr-defined]
