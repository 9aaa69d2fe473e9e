"""Where transformers puts each of a checkpoint's tensors."""

import re
from typing import NamedTuple

from torch import nn


class Target(NamedTuple):
    """Where one of a checkpoint's tensors goes."""

    name: str  # of the model's parameter
    place: tuple[int, int] | None = None  # in a stack: the expert, and which of its matrices
    converted: bool = False  # transformers rearranges it in a way that codes can't follow


class Names:
    """Follows transformers' rules for renaming and joining tensors as it loads this model."""

    def __init__(self, model: nn.Module) -> None:
        from transformers import core_model_loading as loading
        from transformers.conversion_mapping import get_model_conversion_mapping

        self._loading = loading
        self._prefix = model.base_model_prefix
        self._parameters = dict(model.named_parameters(remove_duplicate=False))
        self._parameters |= dict(model.named_modules(remove_duplicate=False))  # quantised ones
        self.conversions = get_model_conversion_mapping(model)
        self._renamings = [c for c in self.conversions if isinstance(c, loading.WeightRenaming)]
        self._converters = [c for c in self.conversions if isinstance(c, loading.WeightConverter)]

    def target(self, key: str, shape: tuple[int, ...]) -> Target:
        rename = self._loading.rename_source_key
        name, pattern = rename(
            key, self._renamings, self._converters, self._prefix, self._parameters
        )
        if name not in self._parameters and key in self._parameters:
            return Target(key)
        if pattern is None:
            return Target(name)

        converter = next(c for c in self._converters if pattern in c.source_patterns)
        steps = [(type(op).__name__, getattr(op, "dim", None)) for op in converter.operations]
        # Experts are stacked, and then their matrices are joined if each has two.
        stacking = [("MergeModulelist", 0), ("Concatenate", 1)]
        if steps == stacking[: len(converter.source_patterns)]:
            expert = int(re.findall(r"\.(\d+)\.", key)[-1])
            return Target(name, (expert, converter.source_patterns.index(pattern)))
        # A transposition with `check_dims` leaves a tensor of the right shape alone.
        optional = all(getattr(op, "check_dims", False) for op in converter.operations)
        fits = name in self._parameters and self._parameters[name].shape == shape
        return Target(name, converted=not (optional and fits))
