"""Chooses which of a model's weights to quantise, and how. It needs only their shapes."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from torch import Tensor, nn

from .._schemes import SCHEMES, choose_layers
from ._calibrate import importance_of
from ._codes import FLOAT_TYPES
from ._config import FLAT_SCHEMES, Config
from ._models import (
    Site,
    adapters_in,
    float_sites,
    join,
    listing,
    tied_sites,
    transformers_models,
    unwrapped_name,
)
from ._tensor import QuantizedWeight


class Plan:
    """The library's rules go by names and shapes. This adds what only the modules can tell."""

    def __init__(self, model: nn.Module, config: Config) -> None:
        self.config = config
        self.scheme = FLAT_SCHEMES.get(str(config.scheme), str(config.scheme))
        self.is_flat = config.scheme in FLAT_SCHEMES
        sites, ties = float_sites(model), tied_sites(model)
        shapes = {unwrapped_name(name): site.shape for name, site in sites.items()}
        choice = choose_layers(self.scheme, shapes, block_size=config.block_size, skip=config.skip)
        self.block = choice.block
        self.rules = {name: choice.layers[unwrapped_name(name)] for name in sites}
        usual = choose_layers(self.scheme, shapes, block_size=config.block_size).layers
        skipped = {
            site
            for name, site in sites.items()
            if self.rules[name].is_expected
            and self.rules[name].why_float != usual[unwrapped_name(name)].why_float
        }

        outputs = [owner.get_output_embeddings() for owner in transformers_models(model).values()]
        outputs = [part for output in outputs if output is not None for part in output.modules()]
        known = set(sites.values())
        self.layers: dict[str, Site] = {}
        self.heads: dict[str, Site] = {}
        unfit = {}
        for name, site in sites.items():
            rule = self.rules[name]
            others = [other.module for other in ties[site] if other not in known]
            # An unknown module that shares the weight would decode it at each use.
            if skipped.intersection(ties[site]) or not all(
                isinstance(m, nn.Embedding) for m in others
            ):
                continue
            is_head = bool(others) or rule.is_head or site.module in outputs
            if not config.head if is_head else rule.why_float and rule.is_expected:
                continue
            if site.weight.dtype not in FLOAT_TYPES:
                unfit[name] = f"its type is {site.weight.dtype}"
            elif rule.why_float and not is_head:
                unfit[name] = rule.why_float
            else:
                (self.heads if is_head else self.layers)[name] = site

        if config.head and not self.heads:
            raise ValueError("head is set, but the model has no float output head")
        if unfit:
            warnings.warn(f"These weights stay float:{listing(unfit)}", stacklevel=3)
        if not self.layers and not self.heads:
            raise ValueError("the model has no float linear layer that can be quantised")
        _warn_if_mostly_float(model, sites)
        self.importance: dict[str, Tensor] = {}
        if config.statistics and SCHEMES[self.scheme].four_bit:
            self.importance = _importance(model, self.layers, config.statistics)

    def groups(self) -> list[dict[str, Site]]:
        """The weights that must be at hand together, since they share a scale or a transform."""
        sets = _in_sets(self.layers, lambda n: (self.rules[n].scale_set, self.layers[n].shape[:-2]))
        layers = [{name: self.layers[name] for name in names} for names in sets]
        # A head is the largest, so it goes while there is most room.
        return [{name: site} for name, site in self.heads.items()] + layers

    def with_one_input(self, names: Iterable[str]) -> list[list[str]]:
        return _in_sets(names, lambda n: (self.rules[n].input_set, self.layers[n].shape[-1]))

    def element_size(self, name: str) -> float:
        """The bytes for each value of a chosen weight, with room for an f32 scale in each block."""
        if name in self.heads:
            return 1 + 4 / self.heads[name].shape[-1]
        rows, columns = (
            n or side for n, side in zip(self.block, self.layers[name].shape[-2:], strict=True)
        )
        scale = (
            1 if self.scheme.startswith(("mx", "nv")) else self.layers[name].weight.element_size()
        )
        return (0.5 if SCHEMES[self.scheme].four_bit else 1) + scale / (rows * columns)


def _in_sets(names: Iterable[str], key: Callable[[str], object]) -> list[list[str]]:
    sets = defaultdict(list)
    for name in names:
        sets[key(name)].append(name)
    return list(sets.values())


def _importance(
    model: nn.Module, sites: Mapping[str, Site], statistics: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    found = {name: importance_of(statistics, model, name, site) for name, site in sites.items()}
    missing = [name for name, vector in found.items() if vector is None]
    if missing and len(missing) == len(found):
        raise ValueError(f"the statistics are not this model's: they lack {missing[0]}")
    if missing:
        lacking = listing(dict.fromkeys(missing, "no statistics"))
        warnings.warn(f"These weights are quantised less well:{lacking}", stacklevel=4)
    return {name: vector for name, vector in found.items() if vector is not None}


def _warn_if_mostly_float(model: nn.Module, sites: Mapping[str, Site]) -> None:
    """Warns if most of the weights are in modules that we can't run. Embeddings don't count."""
    known = {site.module for site in sites.values()}
    adapters = {part for adapter in adapters_in(model) for part in adapter.modules()}
    unknown = {}
    balance = 0  # the weights that can be quantised, less those that can't
    for name, module in model.named_modules():
        for attribute, weight in module.named_parameters(recurse=False):
            if weight.ndim < 2 or isinstance(module, nn.Embedding) or module in adapters:
                continue
            if module in known or isinstance(weight, QuantizedWeight):
                balance += weight.numel()
            else:
                balance -= weight.numel()
                unknown[join(name, attribute)] = f"it is in a {type(module).__name__}"
    if balance < 0:
        warnings.warn(f"Most of the model stays float:{listing(unknown)}", stacklevel=4)
