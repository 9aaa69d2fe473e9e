"""Reads a checkpoint's weights for a model, and keeps quantised all that our layers can run."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import nn
from tqdm.auto import tqdm

from .._checkpoint import Checkpoint
from .._torch_operators import as_tensor
from ._codes import Codes, can_stack, stack
from ._models import Site, float_sites, join
from ._names import Names, Target
from ._transform import Transform
from ._weights import QuantizedWeight


class NeedsFloats(Exception):
    """Says why a layer has to be float."""


class Reading:
    """Sorts a checkpoint's tensors into quantised weights and floats.

    The skeleton is the model without memory for its weights.
    """

    def __init__(
        self, checkpoint: Checkpoint, skeleton: nn.Module, dtype: torch.dtype, precise: bool
    ) -> None:
        self.checkpoint, self.dtype, self.precise = checkpoint, dtype, precise
        self.names = Names(skeleton)
        self.weights: dict[str, QuantizedWeight] = {}  # by the model's names
        self.floats: dict[str, torch.Tensor] = {}  # by the checkpoint's names
        self.decoded: dict[str, str] = {}  # likewise, with the reasons

        # For each of the model's weights, the checkpoint's tensors that make it up.
        self.sources: dict[str, dict[str, Target]] = defaultdict(dict)
        for key, stored in checkpoint.weights.items():
            target = self.names.target(key, tuple(stored.shape))
            self.sources[target.name][key] = target
        with tqdm(total=len(checkpoint.weights), desc="Reading", disable=None, delay=1) as progress:
            for sites in _modules(skeleton, set(self.sources)):
                progress.update(self._read_module(sites))

    def _read_module(self, sites: dict[str, Site | None]) -> int:
        """A module's weights all stay quantised, or none does. Returns the count of tensors."""
        stored = {key: self.checkpoint.weights[key] for n in sites for key in self.sources[n]}
        try:
            self.weights |= {name: self._weight(name, site) for name, site in sites.items()}
        except NeedsFloats as reason:
            for key, weight in stored.items():
                self.floats[key] = as_tensor(self.checkpoint.read(key, self.dtype))
                if weight.scheme:
                    self.decoded[key] = str(reason)
        return len(stored)

    def _weight(self, name: str, site: Site | None) -> QuantizedWeight:
        if site is None:
            raise NeedsFloats("it is not in a plain linear layer, embedding or stack of experts")
        targets = self.sources[name]
        keys = _in_stack_order(name, targets, site)
        for key in keys:
            stored = self.checkpoint.weights[key]
            if not stored.scheme:
                raise NeedsFloats(f"{key} is float")
            if stored.why_decoded:
                raise NeedsFloats(stored.why_decoded)
            if targets[key].converted or stored.transposed != site.transposed:
                raise NeedsFloats("transformers rearranges it")
            if stored.is_flat and not isinstance(site.module, nn.Linear):
                raise NeedsFloats("only linear layers run FlatQuant")

        parts = [self._codes(key) for key in keys]
        # An embedding is read by the row, and the parts of a stack need blocks of one height.
        if isinstance(site.module, nn.Embedding) or len({p.block_size for p in parts}) > 1:
            parts = [_with_row_scales(part) for part in parts]
        if not can_stack(parts):
            raise NeedsFloats("its experts are stored in different ways")
        codes = parts[0] if targets[keys[0]].place is None else stack(parts, site.shape[0])
        if codes.shape != site.shape:
            raise ValueError(f"{name} is {list(codes.shape)}, but should be {list(site.shape)}")
        return QuantizedWeight(
            codes,
            self.dtype,
            transform=self._transform(keys[0], codes.shape[-1]),
            transposed=site.transposed,
            precise=self.precise,
        )

    def _codes(self, key: str) -> Codes:
        operands = self.checkpoint.operands(key)
        held = operands.pop("w_type")
        block_size = operands.pop("w_row_block_size"), operands.pop("w_col_block_size")
        return Codes(held, block_size, {name: as_tensor(array) for name, array in operands.items()})

    def _transform(self, key: str, channels: int) -> Transform | None:
        if not self.checkpoint.weights[key].is_flat:
            return None
        found = {name: as_tensor(a) for name, a in self.checkpoint.flat_factors(key).items()}
        transform = Transform(
            found["left_trans"],
            found["right_trans"],
            found.get("channel_scale", torch.ones(channels)),
            float(found.get("clip_ratio", 1)),
        )
        if problem := transform.problem(channels):
            raise NeedsFloats(problem)
        return transform


def _with_row_scales(codes: Codes) -> Codes:
    if codes.block_size[0] == 1:
        return codes
    return codes.take(torch.arange(codes.shape[0]), keep_blocks=False)


def _modules(skeleton: nn.Module, names: set[str]) -> Iterator[dict[str, Site | None]]:
    """Groups the weights by module. One that we can't take over comes alone, without a site.

    The largest come first, while there is most room to hold a weight both packed and unpacked.
    """
    sites = float_sites(skeleton)
    for name, module in skeleton.named_modules():
        if isinstance(module, nn.Embedding):
            sites[join(name, "weight")] = Site(module, "weight")
    modules: dict[nn.Module, dict[str, Site | None]] = defaultdict(dict)
    for name in sorted(sites, key=lambda name: -sites[name].weight.numel()):
        modules[sites[name].module][name] = sites[name]
    yield from (group for group in modules.values() if names.intersection(group))
    for name in sorted(names - sites.keys()):
        yield {name: None}


def _in_stack_order(name: str, targets: dict[str, Target], site: Site) -> list[str]:
    """The checkpoint's tensors for a weight: one, or as many for each expert."""
    places = sorted(target.place for target in targets.values() if target.place)
    if not targets:
        raise NeedsFloats(f"{name} is missing")  # transformers goes on to report it
    if not places:
        if len(targets) > 1:
            raise NeedsFloats("transformers joins it with other tensors")
        return list(targets)
    matrices = range(max(matrix for _, matrix in places) + 1)
    wanted = [(expert, matrix) for expert in range(site.shape[0]) for matrix in matrices]
    if places != wanted or len(places) != len(targets):
        odd = sorted({expert for expert, _ in set(places) ^ set(wanted)})
        raise ValueError(f"{name} has missing or unused tensors for the experts {odd}")
    return sorted(targets, key=lambda key: targets[key].place or ())
