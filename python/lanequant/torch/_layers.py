"""The modules that run quantised weights, and how they take a float module's place."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._schemes import BlockSize
from ._codes import Codes
from ._migration import _refuse_save_pretrained, upgrade_state  # noqa: F401 (pickles look here)
from ._models import Site, expert_weights, is_experts
from ._product import float_product, multiply
from ._tensor import QuantizedWeight


class _Layer(nn.Module):
    def _apply(self, convert: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Serves `to()` and its kin. nn.Module's way with a tensor subclass is slow even when
        nothing changes, and in PyTorch 2.8 fails once the model has been compiled.
        """
        ours = {name: p for name, p in self._parameters.items() if isinstance(p, QuantizedWeight)}
        for weight in ours.values():
            with torch.no_grad():
                converted = convert(weight)
            if converted is not weight:
                weight.data = converted
        self._parameters.update(dict.fromkeys(ours))
        try:
            return super()._apply(convert, recurse)
        finally:
            self._parameters.update(ours)


class Linear(_Layer, nn.Linear):
    """`nn.Linear` with a quantised weight. The output has the input's type and leading shape."""

    is_plain_linear = True

    def __init__(self, weight: QuantizedWeight, bias: Tensor | None = None) -> None:
        super().__init__(weight.shape[1], weight.shape[0], bias=False, device="meta")
        if bias is not None:
            self.bias = nn.Parameter(bias.detach().clone())
        install(self, {Site(self, "weight"): weight})

    @classmethod
    def from_float(
        cls,
        layer: nn.Linear,
        scheme: str = "int4",
        *,
        block_size: BlockSize = None,
        importance: Tensor | None = None,
        precise: bool = False,
    ) -> "Linear":
        """Quantises a copy of the layer. `importance` is the mean square of each input channel."""
        codes = Codes.of(layer.weight.data, scheme, block_size, importance=importance)
        return cls(QuantizedWeight(codes, layer.weight.dtype, precise=precise), layer.bias)

    def forward(self, input: Tensor) -> Tensor:
        # nn.Linear's way gives the same result, but takes half as long again on a small call.
        held = self._parameters
        if type(held.get("weight")) is QuantizedWeight and "bias" in held and type(input) is Tensor:
            return multiply(input, held["weight"], held["bias"])
        return super().forward(input)

    def extra_repr(self) -> str:
        is_quantised = isinstance(self.weight, QuantizedWeight)
        return super().extra_repr() + (f", {self.weight.describe()}" if is_quantised else "")


class Experts(_Layer):
    """A layer's experts from transformers, with quantised weights. `quantize_` and `load` make it.

    It keeps the attributes of the module that it was, and that module's gate function.
    """

    gate_function: Callable[[nn.Module, Tensor], Tensor]

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        first, second = expert_weights(self)
        x = self._project(first, hidden_states, top_k_index).flatten(0, 1)
        x = self._apply_gate(x) if self.has_gate else self.act_fn(x)
        y = self._project(second, x.unflatten(0, top_k_index.shape), top_k_index)
        return (y * top_k_weights[..., None]).sum(1).to(hidden_states.dtype)

    def _apply_gate(self, x: Tensor) -> Tensor:
        return self.gate_function(self, x)

    def _project(self, name: str, x: Tensor, expert_ids: Tensor) -> Tensor:
        weight = getattr(self, name)
        bias = getattr(self, f"{name}_bias") if self.has_bias else None
        if isinstance(weight, QuantizedWeight):
            return multiply(x, weight, bias, expert_ids)
        return float_product(x, weight, Site(self, name).transposed, bias, expert_ids)


def install(model: nn.Module, weights: Mapping[Site, Tensor]) -> None:
    """Puts the weights in place of the float ones, and freezes their modules.

    A module that changes its class stays the same object. So its hooks and all references to it
    stay valid, and a layer that was shared still is. Sites that get one weight are tied.
    """
    parameters = {id(weight): nn.Parameter(weight, False) for weight in weights.values()}
    for (module, attribute), weight in weights.items():
        setattr(module, attribute, parameters[id(weight)])
        if type(module) is nn.Linear:
            module.__class__ = Linear
        elif is_experts(module) and not isinstance(module, Experts):
            module.gate_function = type(module)._apply_gate
            module.__class__ = Experts
            vars(module).pop("forward", None)  # The hub's kernels bind the old one to the object.
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(False)
        check_states(module)
    check_states(model)


def check_states(module: nn.Module) -> None:
    """Has the module look through a state dict before it loads any of it."""
    if not getattr(module, "checks_quantised_states", False):
        module.checks_quantised_states = True
        module.register_load_state_dict_pre_hook(_check_state)


def _check_state(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Pickles hold this function's name, so it must stay."""
    upgrade_state(module, state, prefix)
    for name, weight in module.named_parameters(prefix.removesuffix("."), remove_duplicate=False):
        if isinstance(weight, QuantizedWeight):
            given = state.get(name)
            if isinstance(given, QuantizedWeight) and given.describe() != weight.describe():
                raise RuntimeError(f"{name} is {weight.describe()}, but got {given.describe()}")
            if isinstance(given, Tensor) and given.shape != weight.shape:
                raise RuntimeError(f"{name} is {weight.describe()}, but got {list(given.shape)}")
