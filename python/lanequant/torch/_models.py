"""The weights of a model that our layers can take over, and their names in checkpoints."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear


class Site(NamedTuple):
    """The place of a weight in a model."""

    module: nn.Module
    attribute: str

    @property
    def weight(self) -> Any:
        return getattr(self.module, self.attribute)

    @property
    def transposed(self) -> bool:
        """Whether the module holds [G, K, N] in place of [G, N, K], as gpt-oss's experts do."""
        return getattr(self.module, "is_transposed", False)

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


def is_transformers_model(model: nn.Module) -> bool:
    """A caller who holds such a model has imported transformers, so this never needs to."""
    modeling = sys.modules.get("transformers.modeling_utils")
    return modeling is not None and isinstance(model, modeling.PreTrainedModel)


def is_linear(module: nn.Module) -> bool:
    """Whether the module is a float nn.Linear that ours can replace.

    A subclass may compute something else, and MultiheadAttention never calls its `out_proj`.
    """
    return (
        type(module).forward is nn.Linear.forward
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


def float_sites(model: nn.Module) -> dict[str, Site]:
    """The float weights of linear layers and experts, by their names in the model."""
    sites = {}
    for name, module in model.named_modules():
        if is_linear(module):
            sites[join(name, "weight")] = Site(module, "weight")
        elif is_experts(module):
            sites |= {join(name, key): Site(module, key) for key in expert_weights(module)}
    return sites


def tied_sites(model: nn.Module) -> dict[torch.Tensor, list[Site]]:
    """All the places that hold each parameter."""
    sites = defaultdict(list)
    for module in model.modules():
        for attribute, parameter in module.named_parameters(recurse=False):
            sites[parameter].append(Site(module, attribute))
    return dict(sites)


def listing(problems: Mapping[str, str], limit: int = 20) -> str:
    """A line for each weight and its problem, to end a message with."""
    lines = [f"{name}: {problem}" for name, problem in problems.items()]
    if len(lines) > limit:
        lines[limit:] = [f"and {len(lines) - limit} more"]
    return "".join(f"\n  {line}" for line in lines)


def checkpoint_rows(model: nn.Module, name: str, site: Site) -> dict[str, torch.Tensor] | None:
    """The checkpoint's tensors for a weight, each with the numbers of the rows that it holds.

    transformers renames weights when it loads them, and stacks the experts. Undoing that on a
    tensor of row numbers shows where each row came from. The result is None if the conversion does
    more than move whole rows.
    """
    rows = site.row_numbers()
    if not is_transformers_model(model):
        return {name: rows}
    from transformers.core_model_loading import revert_weight_conversion

    axis = -2 if site.transposed else -1
    try:
        parts = revert_weight_conversion(model, {name: rows.unsqueeze(axis)})
    except (AttributeError, KeyError, RuntimeError, ValueError):
        return None  # The conversion needs the real shape, or other tensors.
    if any(part.ndim < 2 or part.shape[axis] != 1 for part in parts.values()):
        return None
    return {key: part.squeeze(axis) for key, part in parts.items()}
