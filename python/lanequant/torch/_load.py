"""Builds a transformers model from a checkpoint, without decoding its weights."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._checkpoint import Checkpoint
from ._layers import install
from ._models import Site, listing, tied_sites
from ._reading import Reading
from ._schemes import FLOAT_TYPES
from ._weights import QuantizedWeight

_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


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
        with _experts_as_stored(checkpoint.weights, config):
            skeleton = _skeleton(config, model_class, trust_remote_code)
        reading = Reading(checkpoint, skeleton, dtype, precise)

    # transformers now loads the floats by its own rules. It gets a stand-in without memory for each
    # quantised weight. NaN equals nothing, so no two stand-ins are taken for tied weights.
    nan = torch.tensor(torch.nan, dtype=dtype)
    stand_ins = {name: nan.expand(weight.shape) for name, weight in reading.weights.items()}
    with _experts_as_stored(checkpoint.weights, config):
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
    weights: dict[Site, QuantizedWeight] = {}
    for name, weight in reading.weights.items():
        weights |= dict.fromkeys(ties[model.get_parameter(name)], weight)
    install(model, weights)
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
    """The config without its quantisation, so that transformers builds the plain model."""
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


def _experts_as_stored(keys: Iterable[str], config: Any) -> AbstractContextManager[Any]:
    """While this is open, a new Llama 4 gets separate experts if the checkpoint's keys have them.

    transformers stacks other models' experts as it loads them. For Llama 4 it has a second module
    instead, which it swaps in only for its own quantisers.
    """
    if not any(key.endswith(".feed_forward.experts.0.down_proj.weight") for key in keys):
        return nullcontext()

    def swap(parent: nn.Module, name: str, module: nn.Module) -> nn.Module:
        if type(module).__name__ != "Llama4TextExperts":
            return module
        from transformers.quantizers.base import SequentialLlama4TextExperts

        return SequentialLlama4TextExperts(config.get_text_config())

    return nn.modules.module.register_module_module_registration_hook(swap)


def _skeleton(config: Any, model_class: Any, trust_remote_code: bool) -> Any:
    """The model without memory for its weights."""
    import transformers

    if model_class is None:
        # The model's own classes come first, and of those "AutoModelFor..." before "AutoModel".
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
