"""Gives transformers `attn_implementation="lanequant"`."""

import sys
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from .. import _memory, _torch_operators
from .._arrays import Operand
from .._torch_operators import is_watched
from ._cache import CachedStates
from ._codes import FLOAT_TYPES
from ._config import METHOD
from ._operators import type_of

_MAX_HEAD_SIZE = 1024  # LQ_MAX_HEAD_SIZE


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **options: Any,
) -> tuple[Tensor, Tensor | None]:
    """Takes [B, heads, tokens, D], and returns [B, tokens, heads, D], as transformers' own do."""
    if options.get("indices") is not None or options.get("block_indices") is not None:
        raise ValueError(f"{type(module).__name__} has sparse attention, which lanequant lacks")
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True) and knows_sdpa(type(module).__module__)
    tokens = query.shape[2]
    is_causal = bool(is_causal) and attention_mask is None and tokens > 1
    sinks = options.get("s_aux", options.get("sinks"))
    bias, soft_cap = options.get("position_bias"), options.get("softcap")
    if dropout or not _can_run(query, key, value, attention_mask, sinks, bias):
        options |= {"dropout": dropout, "scaling": scaling}
        return _by_pytorch(module, query, key, value, attention_mask, is_causal, options)

    if torch.is_autocast_enabled("cpu"):
        query = query.to(torch.get_autocast_dtype("cpu"))
    if is_causal and key.shape[2] > tokens:  # the first tokens in a static cache
        key, value = key[:, :, :tokens, :], value[:, :, :tokens, :]
    tensors = {"q": query.transpose(1, 2), "sinks": None if sinks is None else sinks.float()}
    types = {}
    for name, states in (("k", key), ("v", value)):
        if isinstance(states, CachedStates):
            types[name] = states.store.type
            states, scale = states.parts()
            tensors[f"{name}_scale"] = scale.transpose(1, 2)
        tensors[name] = states.transpose(1, 2)
    attributes = {"scale": scaling, "soft_cap": soft_cap, "causal": is_causal}

    mask = _additive(attention_mask)
    if bias is not None:
        mask = bias if mask is None else bias + mask
    if mask is None:
        return _run(tensors, types, attributes), None
    mask = mask[..., : tensors["k"].shape[1]].expand(len(query), -1, tokens, -1)
    if mask.shape[1] == 1:
        return _run(tensors | {"mask": mask[:, 0]}, types, attributes), None
    heads = [_one_head(tensors, head) | {"mask": mask[:, head]} for head in range(query.shape[1])]
    return torch.cat([_run(head, types, attributes) for head in heads], 2), None


def _can_run(query: Tensor, key: Tensor, value: Tensor, mask: Any, *others: Tensor | None) -> bool:
    if torch.is_grad_enabled():
        floats = [t.newest if isinstance(t, CachedStates) else t for t in (query, key, value, mask)]
        if any(t is not None and t.requires_grad for t in (*floats, *others)):
            return False
    sizes = query.shape[-1], value.shape[-1]
    return (
        query.is_cpu
        and query.dtype in FLOAT_TYPES
        and (mask is None or mask.ndim == 4)
        and all(size % 8 == 0 and 0 < size <= _MAX_HEAD_SIZE for size in sizes)
    )


def _run(tensors: dict[str, Any], types: dict[str, str], attributes: dict[str, Any]) -> Tensor:
    inputs = {
        name: Operand(tensor, types.get(name) or type_of(name, tensor))
        for name, tensor in tensors.items()
        if tensor is not None
    }
    attributes = {**attributes, "dst_type": inputs["q"].type}
    if torch.compiler.is_compiling() or is_watched(tensors["q"]):
        return _torch_operators.run("attention", inputs, attributes, None, "auto", None)[0]
    return _memory.run("attention", inputs, attributes, torch.get_num_threads(), "auto")[0]


def _one_head(tensors: dict[str, Any], head: int) -> dict[str, Any]:
    """The library has one mask for all heads, so heads with masks of their own go one by one."""
    heads = tensors["q"].shape[2]
    return {
        name: t[head : head + 1] if name == "sinks" else t.narrow(2, head * t.shape[2] // heads, 1)
        for name, t in tensors.items()
        if t is not None
    }


def _by_pytorch(
    module: nn.Module, query: Any, key: Any, value: Any, mask: Any, is_causal: bool, options: Any
) -> Any:
    key, value = (t.decode() if isinstance(t, CachedStates) else t for t in (key, value))
    if all(options.get(name) is None for name in ("softcap", "s_aux", "sinks")):
        return sdpa_attention_forward(
            module, query, key, value, mask, is_causal=is_causal, **options
        )
    # Only the model's own function has these. It needs a mask in full, and finite.
    if is_causal:
        mask = query.new_ones(1, 1, query.shape[2], key.shape[2], dtype=torch.bool).tril()
    if mask is not None:
        mask = _additive(mask).to(query.dtype).clamp(min=torch.finfo(query.dtype).min)
    own = sys.modules[type(module).__module__].eager_attention_forward
    return own(module, query, key, value, mask, **options)


def _additive(mask: Any, dtype: torch.dtype = torch.float32) -> Any:
    """A mask with -infinity in its closed cells, which the library then skips."""
    if mask is None or getattr(mask, "is_additive", False):
        return mask
    if mask.is_floating_point():
        return mask.masked_fill(mask <= torch.finfo(mask.dtype).min, -torch.inf)
    return torch.where(mask.bool(), mask.new_zeros((), dtype=dtype), -torch.inf)


def make_mask(
    *args: Any, dtype: torch.dtype = torch.float32, config: Any = None, **options: Any
) -> Any:
    """Makes a pass's mask once, for all the layers. A plain causal one is left to a flag."""
    modeling = type(config).__module__.replace(".configuration_", ".modeling_")
    trusted = knows_sdpa(modeling)
    if not trusted:
        options["allow_is_causal_skip"] = False
    mask = sdpa_mask(*args, config=config, **options)
    if mask is None:
        return None
    if not trusted:  # The model may add this to its scores itself, where -infinity could make NaN.
        return _additive(mask, dtype).clamp(min=torch.finfo(dtype).min)
    if not torch.compiler.is_compiling() and mask.stride(2) == 0:  # as for an encoder's padding
        mask = _additive(mask[:, :, :1], dtype).expand(mask.shape)
    else:
        mask = _additive(mask, dtype)
    if not torch.compiler.is_compiling():
        mask.is_additive = True
    return mask


@torch.compiler.assume_constant_result
def knows_sdpa(modeling: str) -> bool:
    """Whether all of a Python module's models call us, and say which of their layers are causal.

    Others may ignore `attn_implementation`, and would take the lack of a mask for no mask.
    """
    return _module_knows_sdpa(sys.modules.get(modeling))


@cache
def _module_knows_sdpa(module: Any) -> bool:
    found = vars(module) if module else {}
    kinds = [
        kind for kind in found.values() if isinstance(kind, type) and kind is not PreTrainedModel
    ]
    models: list[Any] = [kind for kind in kinds if issubclass(kind, PreTrainedModel)]
    return "ALL_ATTENTION_FUNCTIONS" in found and all(kind._supports_sdpa for kind in models)


AttentionInterface.register(METHOD, attend)
AttentionMaskInterface.register(METHOD, make_mask)
