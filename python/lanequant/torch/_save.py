"""Writes a quantised model as a folder that `load` and the command read."""

import copy
import json
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from tqdm.auto import tqdm

from ._codes import Codes
from ._models import Site, checkpoint_rows, is_transformers_model, join, listing
from ._names import Names
from ._transform import Transform
from ._weights import QuantizedWeight

SHARD_BYTES = 2 << 30
_VERSION = {"lanequant.format_version": "2"}
_INDEX = "model.safetensors.index.json"
_MODEL_FILES = ("config.json", "model.safetensors", "model-*-of-*.safetensors", _INDEX)


class Entry(NamedTuple):
    """Tensors that go in one shard, with the metadata that describes them."""

    tensors: dict[str, Tensor]
    metadata: dict[str, str]


def save(model: nn.Module, folder: str | PathLike[str], *, force: bool = False) -> None:
    """Writes the weights, and a transformers model's configs, but not a tokeniser.

    A model that is already in the folder is replaced only with `force`. Other files stay.
    """
    folder = Path(folder)
    old = [path for pattern in _MODEL_FILES for path in folder.glob(pattern)]
    if old and not force:
        raise FileExistsError(f"{old[0]} exists; force=True replaces the model in {folder}")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # The files move into place, and old ones go, only once all are written.
        with tempfile.TemporaryDirectory(prefix=".lanequant-partial-", dir=folder) as scratch:
            _write_weights(model, Path(scratch))
            if is_transformers_model(model):
                _write_configs(model, Path(scratch))
            new = [path.replace(folder / path.name) for path in sorted(Path(scratch).iterdir())]
    except BaseException:
        if is_new:
            shutil.rmtree(folder)
        raise
    for path in set(old) - set(new):
        path.unlink()


def _write_configs(model: Any, folder: Path) -> None:
    from transformers.dynamic_module_utils import custom_object_save

    config = copy.deepcopy(model.config)
    config.architectures, config.dtype = [type(model).__name__], model.dtype
    if any(isinstance(module, QuantizedWeight) for module in model.modules()):
        # This has no `quant_method`, so transformers refuses the model and can't misread it.
        config.quantization_config = _VERSION
    if model._auto_class is not None:
        custom_object_save(model, folder, config=config)
    config.save_pretrained(folder)
    if model.can_generate():
        model.generation_config.to_json_file(folder / "generation_config.json")


def _write_weights(model: nn.Module, folder: Path) -> None:
    shards: list[list[str]] = []
    total = 0
    for tensors, metadata in _shards(_entries(model)):
        save_file(tensors, folder / str(len(shards)), {"format": "pt", **_VERSION, **metadata})
        shards.append(list(tensors))
        total += sum(tensor.nbytes for tensor in tensors.values())

    count = len(shards)
    weight_map: dict[str, str] = {}
    for number, keys in enumerate(shards):
        part = f"-{number + 1:05}-of-{count:05}" if count > 1 else ""
        path = (folder / str(number)).rename(folder / f"model{part}.safetensors")
        weight_map |= dict.fromkeys(keys, path.name)
    if count > 1:
        index = {"metadata": {"total_size": total}, "weight_map": weight_map}
        (folder / _INDEX).write_text(json.dumps(index, indent=2), encoding="utf-8")


def _shards(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Merges entries into shards of about SHARD_BYTES."""
    shard, size, storages = Entry({}, {}), 0, set[int]()
    for tensors, metadata in entries:
        if size >= SHARD_BYTES:
            yield shard
            shard, size, storages = Entry({}, {}), 0, set()
        for key, tensor in tensors.items():
            tensor = tensor.contiguous()
            # safetensors refuses tensors that share memory.
            shared = tensor.untyped_storage().data_ptr() in storages
            shard.tensors[key] = tensor.clone() if shared else tensor
            storages.add(tensor.untyped_storage().data_ptr())
            size += tensor.nbytes
        shard.metadata.update(metadata)
    yield shard


def _entries(model: nn.Module) -> Iterator[Entry]:
    floats, quantised = _tensors(model)
    names = Names(model) if is_transformers_model(model) else None
    decoded = {}
    for name, site in tqdm(quantised.items(), desc="Saving", disable=None, delay=1):
        weight = site.weight
        if (parts := _parts(model, names, name, site)) is None:
            floats[name] = weight.decode()
            decoded[name] = "transformers rearranges it when it loads"
        elif weight.transform is not None:
            yield _flat_entry(next(iter(parts)), weight.codes(), weight.transform)
        else:
            codes = weight.codes()
            for key, rows in parts.items():
                yield _entry(key, codes.take(rows), weight.transposed)
    if decoded:
        warnings.warn(f"These weights are saved as floats:{listing(decoded)}", stacklevel=5)

    if names is not None:
        from transformers.core_model_loading import revert_weight_conversion

        floats = revert_weight_conversion(model, floats)
    yield from (Entry({key: tensor}, {}) for key, tensor in floats.items())


def _tensors(model: nn.Module) -> tuple[dict[str, Tensor], dict[str, Site]]:
    """The float tensors and the quantised weights, without those that loading ties again."""
    floats: dict[str, Tensor] = {}
    quantised = {}
    for prefix, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, QuantizedWeight):
            parent, _, attribute = prefix.rpartition(".")
            quantised[prefix] = Site(model.get_submodule(parent), attribute)
        else:
            module._save_to_state_dict(floats, join(prefix, ""), True)

    held = floats | {name: site.weight for name, site in quantised.items()}
    ties = getattr(model, "all_tied_weights_keys", {})
    tied = {name for name, source in ties.items() if held.get(name) is held.get(source)}
    return (
        {name: tensor.detach() for name, tensor in floats.items() if name not in tied},
        {name: site for name, site in quantised.items() if name not in tied},
    )


def _parts(
    model: nn.Module, names: Names | None, name: str, site: Site
) -> dict[str, Tensor] | None:
    """The names to save a weight under, each with its rows. None if `load` couldn't join them.

    The original checkpoint's names are tried first, so that the command can compare the two models.
    """
    for parts in (checkpoint_rows(model, name, site), {name: site.row_numbers()}):
        if parts and (
            names is None
            or not any(names.target(key, site.weight.shape).converted for key in parts)
        ):
            return parts
    return None


def _entry(key: str, codes: Codes, transposed: bool) -> Entry:
    """The command's own layout, which holds the operands of `linear_pack` as they are."""
    tensors = {key + name.removeprefix("w"): tensor for name, tensor in codes.tensors.items()}
    description = {"type": codes.type, "block_size": codes.block_size, "transposed": transposed}
    return Entry(tensors, {f"lanequant.weight.{key}": json.dumps(description)})


def _flat_entry(key: str, codes: Codes, transform: Transform) -> Entry:
    """vllm-ascend's layout, which has a byte for each code."""
    pairs = codes.tensors["w"].view(torch.int8)
    low, high = pairs << 4 >> 4, pairs >> 4  # Shifting right extends the sign.
    scale = codes.tensors["w_scale"].float()
    tensors = {
        "weight": torch.stack([low, high], dim=-1).flatten(1),
        "weight_scale": scale,
        "weight_offset": torch.zeros_like(scale),
        "left_trans": transform.left,
        "right_trans": transform.right,
        "clip_ratio": torch.tensor([transform.clip_ratio], dtype=torch.float32),
        "channel_scale": transform.channel_scale,
    }
    return Entry({key.removesuffix("weight") + name: t for name, t in tensors.items()}, {})
