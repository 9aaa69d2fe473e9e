"""A quantised model's tensors as a checkpoint holds them. docs/checkpoints.md has the layout."""

import json
import warnings
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.conversion_mapping import get_model_conversion_mapping

from ._codes import Codes
from ._models import Site, listing
from ._names import Names, as_stored, checkpoint_rows
from ._tensor import QuantizedWeight
from ._transform import Transform

_HEADER = {"format": "pt", "lanequant.format_version": "3"}


def stored_tensors(model: nn.Module) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Plain tensors that share no memory, and the metadata that describes them."""
    state = model.state_dict(keep_vars=True)
    for name, source in getattr(model, "all_tied_weights_keys", {}).items():
        if name in state and state[name] is state.get(source):
            del state[name]  # Loading ties it again.
    names = None
    if isinstance(model, PreTrainedModel):
        names = Names(model, get_model_conversion_mapping(model))

    tensors: dict[str, Tensor] = {}
    metadata = dict(_HEADER)
    floats, decoded = {}, {}
    for name, weight in state.items():
        if not isinstance(weight, QuantizedWeight):
            floats[name] = weight.detach()
        elif (parts := _parts(model, names, name)) is None:
            floats[name] = weight.decode()
            decoded[name] = "transformers rearranges it when it loads"
        elif _suits_vllm_ascend(weight):
            key = next(iter(parts))
            tensors |= _ascend_tensors(key, weight.codes(), weight.transform)
            metadata[f"lanequant.flat.{key}"] = ""
        else:
            whole = weight.codes()
            for key, rows in parts.items():
                if weight.transform is not None:
                    tensors |= _own_transform(key, weight.transform)
                codes = whole.take(rows)
                tensors |= {key + part.removeprefix("w"): t for part, t in codes.tensors.items()}
                facts = {"type": codes.type, "block_size": codes.block_size}
                metadata[f"lanequant.weight.{key}"] = json.dumps(
                    facts | {"transposed": weight.transposed}
                )
    for entry in metadata.keys() - _HEADER.keys():
        key = entry.split(".", 2)[2]
        tensors[key] = tensors[key][..., None]  # No other loader can now take it for the weight.
    if decoded:
        warnings.warn(f"These weights are saved as floats:{listing(decoded)}", stacklevel=2)
    return _apart(tensors | as_stored(model, floats)), metadata


def _parts(model: nn.Module, names: Names | None, name: str) -> dict[str, Tensor] | None:
    """The names to save a weight under, each with its rows. None if loading couldn't join them.

    The original checkpoint's names are tried first, so that the command can compare the two models.
    """
    site = Site.named(model, name)
    for parts in (checkpoint_rows(model, name, site), {name: site.row_numbers()}):
        targets = [names.target(key, site.weight.shape) for key in parts or ()] if names else []
        if parts and not any(target and target.rearranged for target in targets):
            return parts
    return None


def _suits_vllm_ascend(weight: QuantizedWeight) -> bool:
    """That engine has only int4, and would silently leave a channel scale out."""
    transform = weight.transform
    return transform is not None and not weight.is_mx and bool((transform.channel_scale == 1).all())


def _own_transform(key: str, transform: Transform) -> dict[str, Tensor]:
    tensors = {
        "left_factor": transform.left,
        "right_factor": transform.right,
        "clip_ratio": torch.tensor([transform.clip_ratio], dtype=torch.float32),
        "channel_scale": transform.channel_scale,
    }
    return {key.removesuffix("weight") + name: tensor for name, tensor in tensors.items()}


def _ascend_tensors(key: str, codes: Codes, transform: Any) -> dict[str, Tensor]:
    """vllm-ascend's names and types, with a byte for each code."""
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
    }
    return {key.removesuffix("weight") + name: tensor for name, tensor in tensors.items()}


def _apart(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """safetensors refuses tensors that share memory."""
    seen = set()
    for key, tensor in tensors.items():
        storage = tensor.untyped_storage().data_ptr()
        tensors[key] = (tensor.clone() if storage in seen else tensor).contiguous()
        seen.add(storage)
    return tensors
