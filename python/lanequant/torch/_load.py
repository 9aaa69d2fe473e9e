"""Builds a transformers model from a checkpoint, without decoding its weights."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn
from tqdm.auto import tqdm

from .._checkpoint import Checkpoint
from .._torch_operators import as_tensor
from ._codes import Codes, can_stack, stack
from ._layers import install
from ._models import Site, float_sites, join, listing, tied_sites
from ._names import Names, Target
from ._schemes import FLOAT_TYPES
from ._transform import Transform
from ._weights import QuantizedWeight

_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


class NeedsFloats(Exception):
    """Says why a layer has to be float."""


def load(
    name_or_folder: str | PathLike[str],
    *,
    dtype: torch.dtype | None = None,
    model_class: Any = None,
    precise: bool = False,
    trust_remote_code: bool = False,
    **options: Any,
) -> Any:
    """Returns a transformers model whose weights stay quantised.

    dtype        of the activations and the float weights; by default the config's
    model_class  such as `AutoModelForCausalLM`; by default the one that the config names
    precise      as in `quantize_`
    options      for the hub, such as `revision`, or for `from_pretrained`

    A weight that our kernels can't run is decoded, with a warning. `model.decoded_weights` has the
    reason for each.
    """
    if dtype is not None and dtype not in FLOAT_TYPES:
        raise ValueError(f"dtype is {dtype!r}, which is not torch.float32, bfloat16 or float16")
    hub = {key: options.pop(key) for key in _HUB_OPTIONS if key in options}
    folder = _find_folder(name_or_folder, trust_remote_code, hub)
    with Checkpoint(folder) as checkpoint:
        config = _float_config(folder, trust_remote_code)
        dtype = dtype or (config.dtype if config.dtype in FLOAT_TYPES else torch.bfloat16)
        skeleton = _skeleton(config, model_class, trust_remote_code)
        reading = Reading(checkpoint, skeleton, dtype, precise)

    # transformers now loads the floats by its own rules. It gets a stand-in without memory for each
    # quantised weight. NaN equals nothing, so no two stand-ins are taken for tied weights.
    nan = torch.tensor(torch.nan, dtype=dtype)
    stand_ins = {name: nan.expand(weight.shape) for name, weight in reading.weights.items()}
    model, report = type(skeleton).from_pretrained(
        None,
        config=config,
        state_dict=reading.floats | stand_ins,
        dtype=dtype,
        generation_config=_generation_config(folder),
        output_loading_info=True,
        **{"use_kernels": False, **options},
    )
    problems = dict.fromkeys(sorted(report["missing_keys"]), "missing")
    problems |= dict.fromkeys(sorted(report["unexpected_keys"]), "not used by the model")
    if problems:
        raise ValueError(f"{folder} doesn't fit {type(model).__name__}:{listing(problems)}")

    ties = tied_sites(model)
    weights = reading.weights.items()
    install(model, {s: w for name, w in weights for s in ties[model.get_parameter(name)]})
    # `save` undoes these, to give the weights their old names.
    model._weight_conversions = [c for c in reading.names.conversions if c.was_used()]
    model.name_or_path = model.config.name_or_path = str(name_or_folder)
    model.decoded_weights = reading.decoded
    if reading.decoded:
        warnings.warn(f"These weights were decoded:{listing(reading.decoded)}", stacklevel=2)
    return model


def _find_folder(name_or_folder: str | PathLike[str], with_code: bool, hub: dict[str, Any]) -> Path:
    folder = Path(name_or_folder)
    if not folder.exists():
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

        if not isinstance(name_or_folder, str):
            raise FileNotFoundError(f"there is no folder {folder}")
        files = ["*.json", "*.safetensors", *(["*.py"] if with_code else [])]
        try:
            found = snapshot_download(
                name_or_folder, allow_patterns=files, ignore_patterns="*/*", **hub
            )
        except (HFValidationError, RepositoryNotFoundError) as error:
            raise FileNotFoundError(f"{folder} is no folder, and no model on the hub") from error
        folder = Path(found)
    if not (folder / "config.json").is_file():
        raise ValueError(f"{folder} is not a folder with a config.json, which transformers needs")
    return folder


def _float_config(folder: Path, trust_remote_code: bool) -> Any:
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    for part in (config, *(getattr(config, name, None) for name in config.sub_configs)):
        for key in ("quantization_config", "compression_config"):
            getattr(part, "__dict__", {}).pop(key, None)
    return config


def _generation_config(folder: Path) -> Any:
    from transformers import GenerationConfig

    present = (folder / "generation_config.json").is_file()
    return GenerationConfig.from_pretrained(folder) if present else None


def _skeleton(config: Any, model_class: Any, trust_remote_code: bool) -> Any:
    """The model without memory for its weights."""
    import transformers

    if model_class is None:
        own_code = getattr(config, "auto_map", {}) if trust_remote_code else {}
        names = sorted((name for name in own_code if name.startswith("AutoModel")), reverse=True)
        names += [name for name in config.architectures or () if _is_model_for(name, config)]
        model_class = getattr(transformers, names[0] if names else "AutoModelForCausalLM")
    with torch.device("meta"):
        if issubclass(model_class, transformers.PreTrainedModel):
            return model_class(config)
        return model_class.from_config(config, trust_remote_code=trust_remote_code)


def _is_model_for(name: str, config: Any) -> bool:
    import transformers

    return getattr(getattr(transformers, name, None), "config_class", None) is type(config)


class Reading:
    """Sorts a checkpoint's tensors into quantised weights and floats."""

    def __init__(
        self, checkpoint: Checkpoint, skeleton: nn.Module, dtype: torch.dtype, precise: bool
    ) -> None:
        self.checkpoint, self.dtype, self.precise = checkpoint, dtype, precise
        self.names = Names(skeleton)
        self.weights: dict[str, QuantizedWeight] = {}  # by the model's names
        self.floats: dict[str, torch.Tensor] = {}  # by the checkpoint's names
        self.decoded: dict[str, str] = {}  # likewise, with the reasons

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
