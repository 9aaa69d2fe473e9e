"""The weights of a model that our layers can take over, and their names in checkpoints."""

import copy
from collections import defaultdict
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from ._tensor import QuantizedWeight

_WRAPPED = ("base_layer", "original_module")


class Site(NamedTuple):
    """The place of a weight in a model."""

    module: nn.Module
    attribute: str

    @classmethod
    def named(cls, model: nn.Module, name: str) -> "Site":
        parent, _, attribute = name.rpartition(".")
        return cls(model.get_submodule(parent), attribute)

    @property
    def weight(self) -> Any:
        return getattr(self.module, self.attribute)

    @property
    def transposed(self) -> bool:
        """Whether the module holds [K, N] in place of [N, K], as GPT-2 and gpt-oss do."""
        return isinstance(self.module, Conv1D) or getattr(self.module, "is_transposed", False)

    @property
    def shape(self) -> tuple[int, ...]:
        """[N, K], or [G, N, K] for experts."""
        *experts, rows, columns = self.weight.shape
        return (*experts, columns, rows) if self.transposed else (*experts, rows, columns)

    def row_numbers(self) -> torch.Tensor:
        """A number for each row, as [N] or [G, N]. They run on from one expert to the next."""
        return torch.arange(prod(self.shape[:-1])).view(self.shape[:-1])


def join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def is_linear(module: nn.Module) -> bool:
    """Whether the module only multiplies by its `weight`, as ours and GPT-2's Conv1D do.

    Another subclass may compute something else, and MultiheadAttention never calls its `out_proj`.
    """
    is_plain = type(module).forward in (nn.Linear.forward, Conv1D.forward)
    return (
        (is_plain or getattr(module, "is_plain_linear", False))
        and not isinstance(module, NonDynamicallyQuantizableLinear)
        and "weight" in module._parameters
    )


def is_experts(module: nn.Module) -> bool:
    """Whether the module has transformers' common interface for a stack of experts."""
    return (
        hasattr(module, "_apply_gate")
        and hasattr(module, "has_gate")
        and not getattr(module, "has_post_expert_norm", False)
        and all(name in module._parameters for name in expert_weights(module))
    )


def expert_weights(experts: nn.Module) -> tuple[str, str]:
    """The attributes that hold the experts' first and second weights."""
    return "gate_up_proj" if experts.has_gate else "up_proj", "down_proj"


def layer_sites(model: nn.Module) -> dict[str, Site]:
    """The weights of linear layers and experts, by their names in the model.

    PEFT's adapters are left out, since they are there to be trained.
    """
    adapters = {part for adapter in adapters_in(model) for part in adapter.modules()}
    sites: dict[str, Site] = {}
    for name, module in model.named_modules():
        if module not in adapters and (is_linear(module) or is_experts(module)):
            attributes = ["weight"] if is_linear(module) else expert_weights(module)
            sites |= {join(name, key): Site(module, key) for key in attributes}
    return sites


def float_sites(model: nn.Module) -> dict[str, Site]:
    sites = layer_sites(model).items()
    return {name: site for name, site in sites if not isinstance(site.weight, QuantizedWeight)}


def adapters_in(model: nn.Module) -> list[nn.Module]:
    """The modules that PEFT has added."""
    found = []
    for module in model.modules():
        names = getattr(type(module), "adapter_layer_names", ())
        names = ["prompt_encoder"] if hasattr(type(module), "get_base_model") else names
        found += [child for name, child in module.named_children() if name in names]
    return found


def unwrapped_name(name: str) -> str:
    """A weight's name from before PEFT wrapped its module."""
    return ".".join(part for part in name.split(".") if part not in _WRAPPED)


def without_adapters(model: Any) -> Any:
    """A copy of a transformers model as it was before PEFT adapted it. Copies share the codes."""
    base = copy.deepcopy(model)
    for name, module in reversed(list(base.named_modules())):
        if getattr(module, "merged", False):
            raise ValueError(
                f"{name} is merged: call unmerge_adapter() or merge_and_unload() first"
            )
        for wrapped in module._modules.keys() & _WRAPPED:
            base.set_submodule(name, module._modules[wrapped])
    if base._hf_peft_config_loaded:  # transformers then remembers only the adapter's renamings.
        base._hf_peft_config_loaded, base._weight_conversions = False, None
    return base


def transformers_models(model: nn.Module) -> dict[str, Any]:
    """The outermost models from transformers, by name. Often that is the model itself."""
    if isinstance(model, PreTrainedModel):
        return {"": model}
    return {
        join(name, inner).removesuffix("."): found
        for name, child in model.named_children()
        for inner, found in transformers_models(child).items()
    }


def holds_quantised_weights(model: nn.Module) -> bool:
    return any(isinstance(parameter, QuantizedWeight) for parameter in model.parameters())


def tied_sites(model: nn.Module) -> dict[Site, list[Site]]:
    """For the place of each parameter, all the places that hold it."""
    sites = defaultdict(list)
    for module in model.modules():
        for attribute, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
            sites[id(parameter)].append(Site(module, attribute))
    return {site: tied for tied in sites.values() for site in tied}


def listing(problems: Mapping[str, str], limit: int = 20) -> str:
    """A line for each weight and its problem, to end a message with."""
    lines = [f"{name}: {problem}" for name, problem in problems.items()]
    if len(lines) > limit:
        lines[limit:] = [f"and {len(lines) - limit} more"]
    return "".join(f"\n  {line}" for line in lines)
