"""Runs any PyTorch function on a `QuantizedWeight`'s values, and lets writes reach the weight.

The function gets a decoded copy. PyTorch counts the writes to a tensor and its views, so a new
count shows that the copy has changed. The weight then turns into that copy: rounding it again would
lose small changes, such as a merged adapter's.
"""

import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


def become(tensor: Tensor, other: Tensor) -> None:
    """Turns a tensor into another, so that ties, optimisers and all other references follow.

    `torch.utils.swap_tensors` would refuse one that a graph or a compiled model has seen.
    """
    other, gradient = other.detach().requires_grad_(tensor.requires_grad), tensor.grad
    if isinstance(tensor, nn.Parameter):
        other = nn.Parameter(other, other.requires_grad)
    torch._C._swap_tensor_impl(tensor, other)
    tensor.__class__, other.__class__ = type(other), type(tensor)
    tensor.__dict__, other.__dict__ = other.__dict__, tensor.__dict__
    if gradient is not None and gradient.shape == tensor.shape:
        tensor.grad = gradient.to(tensor)


def assign(weight: Any, values: Tensor) -> None:
    """Gives the weight these values and their type. It keeps its codes if they still hold."""
    with torch.inference_mode(False), torch.no_grad(), torch._C.DisableTorchFunctionSubclass():
        values = values.clone() if values.is_inference() else values.detach()
        is_alike = values.is_cpu and values.is_floating_point() and values.shape == weight.shape
        if is_alike and values.equal(weight.decode().to(values.dtype)):
            if values.dtype != weight.dtype:
                become(weight, weight.like(values.dtype))
            return
    if isinstance(weight, nn.Parameter):
        message = "A quantised weight was changed, so it is now float. quantize_ rounds it again."
        warnings.warn(message, stacklevel=2)
    with torch.inference_mode(False):
        become(weight, values)


class Values:
    """A weight's decoded copy. It lives as long as any view of it, and all views share it."""

    def __init__(self, weight: Any) -> None:
        with torch.inference_mode(False):  # whose tensors don't count their writes
            self.tensor = weight.decode().contiguous()
        self.weight, self.writes = weight, self.tensor._version

    @classmethod
    def of(cls, weight: Any) -> "Values":
        values = weight.copy_in_use and weight.copy_in_use()
        if values is None:
            values = cls(weight)
            weight.copy_in_use = weakref.ref(values)
        return values

    def pass_on_writes(self, tensor: Tensor, is_written: bool) -> None:
        """`tensor` is the whole copy, in the shape that the weight should have."""
        if is_written or self.writes != self.tensor._version:
            self.writes = self.tensor._version
            in_use = getattr(self.weight, "copy_in_use", None)
            if in_use and in_use() is self:
                assign(self.weight, tensor)

    def holds(self, tensor: Tensor) -> bool:
        return (
            type(tensor) in (Tensor, View)
            and tensor.layout == torch.strided
            and tensor.untyped_storage() is self.tensor.untyped_storage()
        )


class View(Tensor):
    """Decoded values such as `weight.data`, `weight.T` or `weight[:32]`."""

    source: Values

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if any(hasattr(other, "decode") for other in types):
            return NotImplemented  # A weight is among the arguments, and goes first.
        return run_on_values(function, args, kwargs or {}, View)

    def __repr__(self, **options: Any) -> str:
        return repr(self.as_subclass(Tensor))

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.clone()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.clone().__reduce_ex__(protocol)


def run_on_values(function: Callable[..., Any], args: Any, kwargs: Any, kinds: Any) -> Any:
    """`kinds` are the classes to look for among the arguments: `View`, and maybe the weights'."""
    copies: dict[Values, Tensor] = {}
    replaced: dict[int, Tensor] = {}

    def stand_in(tensor: Any) -> Tensor:
        if isinstance(tensor, View):
            copies.setdefault(tensor.source, tensor.source.tensor)
            replaced[id(tensor)] = tensor
            return tensor
        values = Values.of(tensor)
        if copies.get(values, values.tensor) is values.tensor:
            copies[values] = values.tensor.detach()
        replaced[id(copies[values])] = tensor
        return copies[values]

    def result_for(tensor: Tensor) -> Tensor:
        if id(tensor) in replaced:
            return replaced[id(tensor)]
        source = next((values for values in copies if values.holds(tensor)), None)
        if source is not None:
            with torch.inference_mode(False):
                tensor = tensor.as_subclass(View)
            tensor.source = source
        return tensor

    if function == Tensor.data.__get__:  # Its result would count its writes apart.
        function = Tensor.detach
    with torch._C.DisableTorchFunctionSubclass():
        args, kwargs = tree_map_only(kinds, stand_in, (args, kwargs))
        result = function(*args, **kwargs)
        if function in (Tensor.numpy, Tensor.__array__) and not result.flags.owndata:
            result.flags.writeable = False  # NumPy's writes go uncounted.
        result = tree_map_only(Tensor, result_for, result)
    is_optimiser = getattr(function, "__name__", "").startswith("_fused_")  # So do theirs.
    for values, tensor in copies.items():
        values.pass_on_writes(tensor, is_optimiser)
    return result
