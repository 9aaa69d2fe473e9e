"""Our share of `from_pretrained`.

transformers builds the model and loads its floats. We hide from it the weights that are stored
quantised, or are to be quantised, and read those afterwards, a few at a time. They are read and not
mapped, so that no float weight stays in memory.
"""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm
from transformers.core_model_loading import WeightRenaming
from transformers.quantizers.base import SequentialLlama4TextExperts

from ._config import Config
from ._layers import install
from ._models import Site, listing, tied_sites
from ._names import Names
from ._plan import Plan
from ._reading import Reading, stored_keys
from ._rounding import Rounding
from ._tensor import QuantizedWeight
from ._values import become

_HIDDEN = "read_by_lanequant"


class Hiding(WeightRenaming):
    """Gives stored tensors a name that transformers ignores."""

    def __init__(self, keys: set[str]) -> None:
        super().__init__(_HIDDEN, _HIDDEN)
        self.keys = keys

    def rename_source_key(self, source_key: str) -> tuple[str, None]:
        return _HIDDEN if source_key in self.keys else source_key, None


class Loading:
    """The steps come in this order, while the model is without memory until `finish`."""

    def __init__(self, model: Any, config: Config, dtype: torch.dtype, files: Any) -> None:
        self.model, self.config = model, config
        self.files = [Path(file) for file in files or ()]
        self.stored = stored_keys(self.files)
        _separate_experts(model, self.stored)
        # transformers keeps some layers in f32, such as T5's `wo`, whose outputs overflow f16.
        for pattern, wide in model._get_dtype_plan(dtype).items():
            for name, parameter in model.named_parameters():
                if re.search(pattern.replace("*", ".*"), name):
                    parameter.data = parameter.data.to(wide)

    def hide(self, conversions: Sequence[Any]) -> Hiding:
        """Decides which weights are ours, and returns a renaming that hides their tensors."""
        model = self.model
        self.reading = reading = Reading(self.files, self.stored, Names(model, conversions))
        self.ours = {name for name in reading.sources if reading.needs_us(name)}
        for name, source in list(model.all_tied_weights_keys.items()):
            if {name, source} <= reading.sources.keys() and {name, source} & self.ours:
                del model.all_tied_weights_keys[name]  # They are stored apart, and differently.
            else:
                setattr(*Site.named(model, name), model.get_parameter_or_buffer(source))

        self.rounding = None
        if self.config.scheme is not None:
            if any(weight.scheme for weight in reading.checkpoint.weights.values()):
                raise ValueError("the checkpoint is already quantised, so Config takes no scheme")
            self.rounding = Rounding(model, Plan(model, self.config))
            ties, plan = tied_sites(model), self.rounding.plan
            for name, site in (plan.layers | plan.heads).items():
                if len(ties[site]) == 1 and reading.is_whole(name, site):
                    self.ours.add(name)

        hidden = {*reading.parts(), *reading.unused}
        hidden |= {key for name in self.ours for key in reading.sources[name]}
        self._names = {output for name in self.ours for output in reading.outputs(name)}
        first_name, first = next(model.named_parameters())
        if first_name in self._names:  # transformers takes its device for the model's.
            become(first, torch.empty_like(first, device="cpu"))
        for name in self._names:
            model.get_parameter_or_buffer(name)._is_hf_initialized = True
        self._hook = model.register_state_dict_post_hook(
            lambda _, state, *__: self._drop_ours(state)
        )
        ignored = model._keys_to_ignore_on_load_unexpected
        kind = set if isinstance(ignored, set) else list  # It depends on the version.
        model._keys_to_ignore_on_load_unexpected = kind([*(ignored or ()), _HIDDEN])
        self._hiding = Hiding(hidden)
        return self._hiding

    def _drop_ours(self, state: dict[str, Tensor]) -> None:
        for name in self._names:
            state.pop(name, None)

    def element_size(self, name: str) -> float | None:
        """The bytes that each of a weight's values will take, if it will be quantised."""
        if name in self.ours and self.reading.needs_us(name):
            return self.reading.element_size(name)
        plan = self.rounding and self.rounding.plan
        return plan.element_size(name) if plan and name in plan.layers | plan.heads else None

    def finish(self) -> None:
        model, reading = self.model, self.reading
        self._hook.remove()
        self._hiding.keys = set()  # An adapter is loaded by the same renamings.
        self._ties = tied_sites(model)
        # The largest go first, while there is most room to hold one both packed and unpacked.
        stored = [name for name in self.ours if reading.needs_us(name)]
        stored.sort(key=lambda name: (-model.get_parameter_or_buffer(name).numel(), name))
        for name in tqdm(stored, desc="Reading", disable=None, delay=1):
            self._read(name)
        if self.rounding is not None:
            for group in tqdm(
                self.rounding.plan.groups(), desc="Quantising", disable=None, delay=1
            ):
                self._quantise(self.rounding, group)

        model.decoded_weights = reading.decoded
        if reading.decoded:
            warnings.warn(f"These weights were decoded:{listing(reading.decoded)}", stacklevel=2)
        warn_of_unused(model, reading.unused)

    def _read(self, name: str) -> None:
        dtype = self.model.get_parameter_or_buffer(name).dtype
        self.ours.remove(name)
        for output, weight in self.reading.read(name, dtype, self.config.precise).items():
            site = Site.named(self.model, output)
            if weight.shape != site.weight.shape:
                shapes = f"{list(weight.shape)}, but should be {list(site.weight.shape)}"
                raise ValueError(f"{output} is {shapes}")
            sites = self._ties.get(site, [site])
            if isinstance(weight, QuantizedWeight):
                install(self.model, dict.fromkeys(sites, weight))
                continue
            if isinstance(site.weight, nn.Parameter):
                weight = nn.Parameter(weight, site.weight.requires_grad)
            weight._is_hf_initialized = True
            for site in sites:
                setattr(*site, weight)

    def _quantise(self, rounding: Rounding, group: dict[str, Site]) -> None:
        for name in self.ours & group.keys():
            self._read(name)
        # A layer that the checkpoint lacks is new, and stays float so that it can be trained.
        group = {
            name: site
            for name, site in group.items()
            if getattr(site.weight, "_is_hf_initialized", False)
            and not isinstance(site.weight, QuantizedWeight)
        }
        for name, weight in rounding.weights(group).items() if group else ():
            install(self.model, dict.fromkeys(self._ties[group[name]], weight))


def fill(model: nn.Module, folder: Path, precise: bool) -> None:
    """Loads what `save` wrote for a module that transformers can't build. It is all or nothing."""
    files = [folder / "model.safetensors"]
    reading = Reading(files, stored_keys(files), Names(model, []))
    own = model.state_dict(keep_vars=True)
    state: dict[str, Tensor] = {}
    for name in reading.sources.keys() & own.keys():
        state |= reading.read(name, own[name].dtype, precise)
    problems = {name: "missing" for name in own if name not in state}
    problems |= {n: f"it is {list(t.shape)}" for n, t in state.items() if t.shape != own[n].shape}
    if problems:
        raise ValueError(f"{folder} doesn't fit {type(model).__name__}:{listing(problems)}")
    warn_of_unused(model, [key for key in reading.checkpoint.weights if key not in state])

    ties = tied_sites(model)
    weights: dict[Site, Tensor] = {}
    for name, tensor in state.items():
        if isinstance(tensor, QuantizedWeight):
            weights |= dict.fromkeys(ties[Site.named(model, name)], tensor)
    floats = {name: t for name, t in state.items() if Site.named(model, name) not in weights}
    model.load_state_dict(floats, strict=False)
    install(model, weights)


def warn_of_unused(model: nn.Module, keys: Sequence[str]) -> None:
    if keys:
        unused = listing(dict.fromkeys(sorted(keys), "not used by the model"))
        warnings.warn(f"{type(model).__name__} leaves some tensors out:{unused}", stacklevel=3)


def _separate_experts(model: Any, keys: set[str]) -> None:
    """Gives Llama 4 separate experts if the checkpoint has them.

    transformers stacks other models' experts as it loads them. For Llama 4 it has a second module
    instead, which it swaps in only for its own quantisers.
    """
    if any(".feed_forward.experts.0.down_proj." in key for key in keys):
        for name, module in list(model.named_modules()):
            if type(module).__name__ == "Llama4TextExperts":
                model.set_submodule(
                    name, SequentialLlama4TextExperts(model.config.get_text_config())
                )
