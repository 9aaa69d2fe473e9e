"""The modules that run quantised weights, and how they take a float module's place."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from torch import Tensor, nn

from ._models import Site, expert_weights, is_experts, is_linear, is_transformers_model
from ._schemes import BlockSize, check_scheme, encode
from ._weights import QuantizedWeight


class Linear(nn.Module):
    """`nn.Linear` with a quantised weight. The output has the input's type and leading shape."""

    def __init__(self, weight: QuantizedWeight, bias: Tensor | None = None) -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape
        self.weight = weight
        copy = None if bias is None else nn.Parameter(bias.detach().clone(), requires_grad=False)
        self.register_parameter("bias", copy)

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
        check_scheme(scheme, block_size)
        codes = encode(layer.weight, scheme, block_size, importance=importance)
        return cls(QuantizedWeight(codes, layer.weight.dtype, precise=precise), layer.bias)

    def forward(self, input: Tensor) -> Tensor:
        # Looking up `self.weight` in the usual way would take a tenth of a small call's time.
        return self._modules["weight"].multiply(input, self._parameters["bias"])


class Experts(nn.Module):
    """A layer's experts from transformers, with quantised weights. `quantize_` and `load` make it.

    It keeps the attributes of the module that it was, and that module's gate function.
    """

    gate_function: Callable[[nn.Module, Tensor], Tensor]

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        first, second = expert_weights(self)
        x = self._project(first, hidden_states, top_k_index).flatten(0, 1)
        x = self.gate_function(self, x) if self.has_gate else self.act_fn(x)
        y = self._project(second, x.unflatten(0, top_k_index.shape), top_k_index)
        return (y * top_k_weights[..., None]).sum(1).to(hidden_states.dtype)

    def _project(self, name: str, x: Tensor, expert_ids: Tensor) -> Tensor:
        bias = getattr(self, f"{name}_bias") if self.has_bias else None
        return getattr(self, name).multiply(x, bias, expert_ids)


def install(model: nn.Module, weights: Mapping[Site, QuantizedWeight]) -> None:
    """Puts the weights in place of the float ones. Experts need both of theirs at once.

    A module changes its class and stays the same object. So its hooks and all references to it stay
    valid, and a layer that was shared still is.
    """
    linear = {module for module, _ in weights if is_linear(module)}
    experts = {module for module, _ in weights if is_experts(module)}
    for (module, attribute), weight in weights.items():
        del module._parameters[attribute]
        setattr(module, attribute, weight)
    for module in linear | experts:
        if module in experts:
            module.gate_function = type(module)._apply_gate
        module.__class__ = Experts if module in experts else Linear
        for bias in module.parameters(recurse=False):
            bias.requires_grad_(False)

    if weights and is_transformers_model(model):
        model.save_pretrained = _refuse_save_pretrained
        for part in filter(is_transformers_model, model.modules()):
            _forget_quantised_ties(part)


def _forget_quantised_ties(model: nn.Module) -> None:
    """Tied weights now share one QuantizedWeight. `tie_weights` would fail on that."""
    quantised = {
        name
        for name, module in model.named_modules(remove_duplicate=False)
        if isinstance(module, QuantizedWeight)
    }
    ties = model._tied_weights_keys
    if isinstance(ties, dict):
        model._tied_weights_keys = {a: b for a, b in ties.items() if a not in quantised}


def _refuse_save_pretrained(*args: Any, **kwargs: Any) -> NoReturn:
    raise TypeError("nothing could load what save_pretrained writes: use lanequant.torch.save")
