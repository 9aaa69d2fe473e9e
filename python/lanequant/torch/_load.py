"""Loads a checkpoint of any layout through our quantiser, whichever its config names."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

from ._codes import FLOAT_TYPES
from ._config import METHOD, Config
from ._loading import fill, warn_of_unused
from ._models import listing

_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


def load(
    name_or_folder: str | PathLike[str],
    *,
    dtype: torch.dtype | None = None,
    model_class: Any = None,
    precise: bool | None = None,
    trust_remote_code: bool = False,
    into: torch.nn.Module | None = None,
    **options: Any,
) -> Any:
    """Returns a transformers model whose weights stay quantised.

    dtype        of the activations and the float weights; by default the config's
    model_class  such as `AutoModelForCausalLM` or `SentenceTransformer`; by default the config's
    precise      as in `quantize_`; by default as the model was saved
    into         a module to fill, if `save` wrote one that transformers can't build
    options      for `from_pretrained`, such as `revision` or `subfolder`

    A weight that our kernels can't run is decoded, with a warning. `model.decoded_weights` has the
    reason for each.
    """
    if into is not None:
        if dtype or model_class or options:
            raise TypeError("into takes no other option but precise")
        fill(into, Path(name_or_folder), bool(precise))
        return into
    name, old_dtype = str(name_or_folder), options.pop("torch_dtype", None)
    dtype = _float_type(dtype or old_dtype)
    hub = {key: options.pop(key) for key in _HUB_OPTIONS if key in options}
    subfolder = options.pop("subfolder", "")
    folder = folder_with_config(name_or_folder, subfolder, hub)
    config = options.pop("config", None) or transformers.AutoConfig.from_pretrained(
        folder, trust_remote_code=trust_remote_code
    )
    saved = take_quantisation(config)
    if precise is None:
        precise = saved.get("quant_method") == METHOD and saved.get("precise", False)
    dtype = dtype or (config.dtype if config.dtype in FLOAT_TYPES else torch.bfloat16)
    ours = {"dtype": dtype, "quantization_config": Config(precise=precise)}
    options["trust_remote_code"] = trust_remote_code

    if any(kind.__module__.startswith("sentence_transformers") for kind in _classes(model_class)):
        options["config_kwargs"] = {"quantization_config": {"quant_method": METHOD}} | options.get(
            "config_kwargs", {}
        )
        options["model_kwargs"] = ours | options.get("model_kwargs", {})
        return model_class(str(Path(name, subfolder)), **hub, **{"device": "cpu", **options})

    for key in [key for key in options if hasattr(config, key)]:
        setattr(config, key, options.pop(key))
    options.setdefault("use_kernels", False)  # The hub's would take over some of our layers.
    if "variant" not in options and (file := _odd_file(folder, name, subfolder, hub)):
        config.transformers_weights = file
    wants_report = options.pop("output_loading_info", False)
    model, report = (model_class or class_of(config, trust_remote_code)).from_pretrained(
        name, config=config, subfolder=subfolder, output_loading_info=True, **hub, **ours | options
    )
    vars(model.config).pop("transformers_weights", None)
    if missing := dict.fromkeys(sorted(report["missing_keys"]), "missing"):
        raise ValueError(f"{name} doesn't fit {type(model).__name__}:{listing(missing)}")
    warn_of_unused(model, report["unexpected_keys"])
    return (model, report) if wants_report else model


def _float_type(dtype: Any) -> torch.dtype | None:
    """transformers also takes a type's name, or "auto"."""
    found = getattr(torch, dtype, dtype) if isinstance(dtype, str) else dtype
    if found not in (None, "auto", *FLOAT_TYPES):
        raise ValueError(f"dtype is {dtype!r}, which is not torch.float32, bfloat16 or float16")
    return None if found == "auto" else found


def folder_with_config(name: str | PathLike[str], subfolder: str, hub: dict[str, Any]) -> Path:
    """For a lone adapter, it is the base model's. Some layouts need more than one JSON file."""
    folder = Path(name)
    if not folder.exists():
        if not isinstance(name, str):
            raise FileNotFoundError(f"there is no folder {folder}")
        files = [str(Path(subfolder, pattern)) for pattern in ("*.json", "*.py")]
        try:
            folder = Path(snapshot_download(name, allow_patterns=files, **hub))
        except (HFValidationError, RepositoryNotFoundError) as error:
            raise FileNotFoundError(f"{folder} is no folder, and no model on the hub") from error
    folder /= subfolder
    if (folder / "config.json").is_file():
        return folder
    if (adapter := folder / "adapter_config.json").is_file():
        base = json.loads(adapter.read_bytes()).get("base_model_name_or_path")
        if base and base != str(name):
            return folder_with_config(base, "", hub | {"revision": None})
    raise ValueError(f"{folder} is not a folder with a config.json, which transformers needs")


def _odd_file(folder: Path, name: str, subfolder: str, hub: dict[str, Any]) -> str | None:
    """The weights' file or index, if it is the only one and has an unusual name, as GPTQ's may."""
    for pattern in () if Path(name).exists() else ("model.safetensors", "*.safetensors"):
        if not any(folder.glob("*.safetensors*")):
            wanted: Any = {"allow_patterns": str(Path(subfolder, pattern))}
            snapshot_download(name, **wanted, ignore_patterns=str(Path(subfolder, "*/*")), **hub)
    files = [*folder.glob("*.safetensors.index.json")] or [*folder.glob("*.safetensors")]
    is_odd = len(files) == 1 and not files[0].name.startswith(("model.", "adapter_"))
    return files[0].name if is_odd else None


def take_quantisation(config: Any) -> dict[str, Any]:
    """Removes what would make transformers choose a quantiser of its own, and returns it."""
    found: dict[str, Any] = {}
    for part in (config, *(getattr(config, name, None) for name in config.sub_configs)):
        for key in ("quantization_config", "compression_config"):
            found = dict(getattr(part, "__dict__", {}).pop(key, None) or {}) | found
    return found


def _classes(model_class: Any) -> tuple[type, ...]:
    return getattr(model_class, "__mro__", ())


def class_of(config: Any, trust_remote_code: bool) -> Any:
    # The model's own classes come first, and of those "AutoModelFor..." before "AutoModel".
    own_code = getattr(config, "auto_map", {}) if trust_remote_code else {}
    names = sorted((name for name in own_code if name.startswith("AutoModel")), reverse=True)
    for name in config.architectures or ():
        if getattr(getattr(transformers, name, None), "config_class", None) is type(config):
            names.append(name)
    return getattr(transformers, names[0] if names else "AutoModelForCausalLM")
