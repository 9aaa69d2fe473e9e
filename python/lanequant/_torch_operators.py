"""Registers each operator with PyTorch, so that autograd and the tracers see every call.

`lanequant::NAME` returns new tensors, and `lanequant::NAME_out` writes to given ones. Both take
the inputs, the inputs' element types in one string, the attributes, `threads` and `isa`.
Without `threads`, they use as many as PyTorch does when they run.
"""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.overrides import has_torch_function_unary

from . import _memory, _native, _torch_gradients, _torch_shapes, _types
from ._arrays import Operand

_LIBRARY = torch.library.Library("lanequant", "FRAGMENT")
_is_jit_tracing = getattr(torch._C, "_is_tracing", bool)  # PyTorch is dropping TorchScript


class _Operator:
    """Registers one operator. PyTorch calls its methods with the arguments in a flat list."""

    def __init__(self, name: str, signature: _memory.Signature) -> None:
        inputs, outputs, attributes = signature
        self.name, self.inputs, self.attributes = name, list(inputs), list(attributes)
        parameters = [f"{kind}? {key}" for key, kind in (inputs | attributes).items()]
        parameters.insert(len(inputs), "str types")
        schema = ", ".join([*parameters, "int? threads", "str isa"])
        results = ", ".join("Tensor" for _ in outputs)
        outs = ", ".join(f"Tensor({key}!) out_{key}" for key in outputs)

        _LIBRARY.define(f"{name}({schema}) -> ({results})")
        _LIBRARY.define(f"{name}_out({schema}, {outs}) -> ()")
        _LIBRARY.impl(name, self._compute, "CPU")
        _LIBRARY.impl(f"{name}_out", self._compute, "CPU")
        torch.library.register_fake(f"lanequant::{name}", self._shape, lib=_LIBRARY)
        torch.library.register_fake(f"lanequant::{name}_out", lambda *_: None, lib=_LIBRARY)
        torch.library.register_autograd(
            f"lanequant::{name}", self._backward, setup_context=self._remember, lib=_LIBRARY
        )

    def _split(
        self, arguments: Sequence[Any]
    ) -> tuple[dict[str, Operand], dict[str, Any], Sequence[Any]]:
        """Returns the inputs that are present, the attributes, and (threads, isa, *outs)."""
        count = len(self.inputs)
        tensors = zip(self.inputs, arguments, arguments[count].split(","), strict=False)
        inputs = {key: Operand(tensor, held) for key, tensor, held in tensors if tensor is not None}
        rest = arguments[count + 1 :]
        return inputs, dict(zip(self.attributes, rest, strict=False)), rest[len(self.attributes) :]

    def _compute(self, *arguments: Any) -> Any:
        inputs, attributes, (threads, isa, *outs) = self._split(arguments)
        results = _memory.run(
            self.name, inputs, attributes, _or_pytorchs(threads), isa, outs or None
        )
        return None if outs else _one_or_tuple(results)

    def _shape(self, *arguments: Any) -> Any:
        inputs, attributes, (_, isa) = self._split(arguments)
        return _one_or_tuple(_torch_shapes.empty_outputs(self.name, inputs, attributes, isa))

    def _remember(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        operands, attributes, _ = self._split(inputs)
        _torch_gradients.remember(ctx, self.name, operands, attributes)

    def _backward(self, ctx: Any, *gradients: torch.Tensor | None) -> tuple[Any, ...]:
        found = _torch_gradients.backward(ctx, self.name, gradients)
        others = [None] * (len(ctx.needs_input_grad) - len(self.inputs))
        return (*[found.get(key) for key in self.inputs], *others)


def _or_pytorchs(threads: int | None) -> int:
    return torch.get_num_threads() if threads is None else threads


def _one_or_tuple(results: Sequence[torch.Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


_OPERATORS = {name: _Operator(name, signature) for name, signature in _memory.SIGNATURES.items()}


def run(
    name: str,
    inputs: Mapping[str, Operand | None],
    attributes: Mapping[str, Any],
    threads: Any,
    isa: str,
    outs: Sequence[Any] | None,
) -> list[Any]:
    """As `_memory.run`, but through PyTorch's dispatcher if anything needs to see the call."""
    if outs is not None and not all(_types.is_tensor(out) for out in outs):
        return _memory.run(name, inputs, attributes, threads, isa, outs)
    arrays = [given.array for given in inputs.values() if given is not None] + list(outs or ())
    seen = [array for array in arrays if isinstance(array, torch.Tensor)]
    _refuse_lost_derivatives(seen, attributes)
    has_gradient = _needs_autograd(seen)
    if not (torch.compiler.is_compiling() or has_gradient or any(map(is_watched, seen))):
        return _memory.run(name, inputs, attributes, _or_pytorchs(threads), isa, outs)

    operator = _OPERATORS[name]
    operands = [inputs.get(key) for key in operator.inputs]
    tensors = [None if given is None else as_tensor(*given) for given in operands]
    types = ",".join(["" if given is None else given.type for given in operands])
    values = [attributes.get(key) for key in operator.attributes]
    arguments = (*tensors, types, *values, threads, isa)

    if outs is not None and not has_gradient:
        getattr(torch.ops.lanequant, f"{name}_out").default(*arguments, *outs)
        return list(outs)
    result = getattr(torch.ops.lanequant, name).default(*arguments)
    results = list(result) if isinstance(result, tuple) else [result]
    return results if outs is None else _copy_out(results, outs)


def as_tensor(array: Any, held: str | None = None) -> torch.Tensor:
    """Shares a NumPy array's memory if PyTorch can. `held` is the library's type, if it has one."""
    if isinstance(array, torch.Tensor):
        return array
    dtype = _types.torch_dtype(held) if held else getattr(torch, _types.dtype_name(array.dtype))
    size = array.itemsize
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if any(stride < 0 or stride % size for stride in array.strides):
        array = array.copy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*not writable")  # inputs are never written
        return torch.from_numpy(array.view(f"i{size}")).view(dtype)


def is_watched(x: torch.Tensor) -> bool:
    """Whether anything in PyTorch, besides autograd, needs to see a call on x.

    Going through the dispatcher takes longer than a small call, so it is done only then.
    """
    return (
        type(x) is not torch.Tensor
        or x.is_neg()
        or has_torch_function_unary(x)
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or _is_jit_tracing()
    )


def _needs_autograd(tensors: Sequence[torch.Tensor]) -> bool:
    return torch.is_grad_enabled() and any(t.requires_grad for t in tensors)


def _refuse_lost_derivatives(
    tensors: Sequence[torch.Tensor], attributes: Mapping[str, Any]
) -> None:
    """PyTorch would silently drop an attribute's gradient, and any forward-mode derivative."""
    for key, value in attributes.items():
        if isinstance(value, torch.Tensor) and _needs_autograd([value]):
            raise ValueError(f"{key} must be a number, so it can't have a gradient: detach it")
    for tensor in tensors:
        _torch_gradients.refuse_tangent(tensor)


def _copy_out(results: Sequence[torch.Tensor], outs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Autograd can't follow an operator that writes in place, but it can follow a copy."""
    sources = []
    for result, out in zip(results, outs, strict=True):
        as_bytes = out.dtype == torch.uint8 and result.element_size() == 1
        sources.append(result.view(torch.uint8) if as_bytes else result)
        if out.requires_grad and out.is_leaf:
            raise ValueError("out requires a gradient, so it can't be overwritten")
        if out.dtype != sources[-1].dtype or out.shape != result.shape:
            raise ValueError(
                f"out is {out.dtype} {list(out.shape)}, "
                f"but the result is {result.dtype} {list(result.shape)}"
            )
    return [out.copy_(source) for out, source in zip(outs, sources, strict=True)]


def _can_share_threads() -> bool:
    """False in the child of a fork, where OpenMP would wait for its parent's threads.

    The native module notices later forks. Only Linux can tell us of an earlier one.
    """
    forked_without_exec = 0x40  # PF_FORKNOEXEC, among the kernel's flags for a process
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return not int(flags) & forked_without_exec


if _can_share_threads():
    _native.share_threads(os.fsencode(torch._C.__file__))
