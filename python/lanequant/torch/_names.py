"""A weight's names in a checkpoint and in the model, between which transformers converts."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import core_model_loading as loading

from ._models import Site


class Target(NamedTuple):
    """Where one of a checkpoint's tensors goes."""

    name: str  # of the model's parameter; the first, if the tensor is split
    converter: Any = None
    pattern: str = ""  # the converter's source that matched
    place: tuple[int, int] | None = None  # in a stack: the expert, and which of its matrices
    rearranged: bool = False  # in a way that codes can't follow


class Names:
    """Follows transformers' rules for renaming and joining tensors as it loads this model."""

    def __init__(self, model: Any, conversions: Sequence[Any]) -> None:
        self.model = model
        self._tensors = dict(model.named_parameters(remove_duplicate=False))
        self._tensors |= dict(model.named_buffers(remove_duplicate=False))
        self._renamings = [c for c in conversions if isinstance(c, loading.WeightRenaming)]
        self._converters = [c for c in conversions if isinstance(c, loading.WeightConverter)]

    def target(self, key: str, shape: Sequence[int]) -> Target | None:
        """None if the model has no use for the tensor."""
        prefix = getattr(self.model, "base_model_prefix", None)
        name, pattern = loading.rename_source_key(
            key, self._renamings, self._converters, prefix, self._tensors
        )
        if name not in self._tensors:
            return Target(key) if key in self._tensors else None
        if pattern is None:
            return Target(name)

        converter = next(c for c in self._converters if pattern in c.source_patterns)
        steps = [(type(op).__name__, getattr(op, "dim", None)) for op in converter.operations]
        # Experts are stacked, and then their matrices are joined if each has two.
        stacking = [("MergeModulelist", 0), ("Concatenate", 1)]
        if steps == stacking[: len(converter.source_patterns)]:
            place = int(re.findall(r"\.(\d+)\.", key)[-1]), converter.source_patterns.index(pattern)
            return Target(name, converter, pattern, place)
        # A transposition with `check_dims` leaves a tensor of the right shape alone.
        optional = all(getattr(op, "check_dims", False) for op in converter.operations)
        fits = self._tensors[name].shape == tuple(shape)
        return Target(name, converter, pattern, rearranged=not (optional and fits))

    def convert(self, targets: Mapping[str, Target], read: Any) -> dict[str, Tensor]:
        """Makes the model's tensors from stored ones that have one target. `read` takes a key."""
        key, first = next(iter(targets.items()))
        if first.converter is None:
            return {first.name: read(key)}
        converter = copy.deepcopy(first.converter)
        for key in sorted(targets, key=loading.dot_natural_key):
            converter.add_tensor(first.name, key, targets[key].pattern, read(key))
        found = converter.convert(first.name, model=self.model, config=self.model.config)
        return {
            name: value[0] if isinstance(value, list) else value for name, value in found.items()
        }


def take_over_renaming(model: Any, wanted: bool) -> None:
    """`save_pretrained` can't convert codes, so it must leave what `as_stored` gives it alone."""
    held = vars(model)
    if wanted and "quantised_conversions" not in held:
        held["quantised_conversions"] = held.get("_weight_conversions")
        held["_weight_conversions"] = []
    elif not wanted and "quantised_conversions" in held:
        held["_weight_conversions"] = held.pop("quantised_conversions")


def as_stored(model: nn.Module, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The model's tensors with the names and shapes that its checkpoint had."""
    if not isinstance(model, PreTrainedModel):
        return tensors
    model = copy.copy(model)
    take_over_renaming(model, False)
    return loading.revert_weight_conversion(model, tensors)


def checkpoint_rows(model: nn.Module, name: str, site: Site) -> dict[str, Tensor] | None:
    """The checkpoint's tensors for a weight, each with the numbers of the rows that it holds.

    transformers renames weights when it loads them, and stacks the experts. Undoing that on a
    tensor of row numbers shows where each row came from. The result is None if the conversion does
    more than move whole rows.
    """
    axis = -2 if site.transposed else -1
    try:
        # Two columns, since some conversions squeeze an axis of one.
        parts = as_stored(model, {name: torch.stack([site.row_numbers()] * 2, axis)})
    except (AttributeError, KeyError, RuntimeError, ValueError):
        return None  # The conversion needs the real shape, or other tensors.
    columns: dict[str, Any] = {
        key: part.unbind(axis) if part.ndim > 1 else () for key, part in parts.items()
    }
    if not all(len(pair) == 2 and pair[0].equal(pair[1]) for pair in columns.values()):
        return None
    return {key: pair[0] for key, pair in columns.items()}
