"""Refuses a model that this machine lacks the memory to quantise."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ..torch._models import float_sites

# These are fitted to the peaks that were measured, with what malloc leaves unused.
_INTERPRETER_BYTES = 900e6
_BYTES_FOR_A_WEIGHT = 1.25  # in the int8 copy, or later as 4-bit codes and moments
_BYTES_FOR_A_CHANNEL = 2500  # of each layer's inputs and outputs, in a backward pass
_BYTES_FOR_A_LOGIT = 8000


def check_memory(outline: Any, tokens: int) -> None:
    needed, free = _needed(outline, tokens), _free()
    if needed > free:
        raise MemoryError(
            f"this needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            "Fewer --tokens may need less, and lanequant quantize needs very little"
        )


def _needed(outline: Any, tokens: int) -> float:
    """The float weights stay in their mapped files, but for experts, which transformers stacks."""
    weights = list(outline.parameters())
    copies = sum(p.numel() * _BYTES_FOR_A_WEIGHT + (p.nbytes if p.ndim > 2 else 0) for p in weights)
    shapes = [site.shape[-2:] for site in float_sites(outline).values()] or [(0, 0)]
    widths = sorted(width for _, width in shapes)
    usual, widest = widths[len(widths) // 2], widths[-1]
    backward = _BYTES_FOR_A_CHANNEL * sum(map(sum, shapes))
    activations = tokens * weights[0].element_size() * (3 * widest + 6 * usual)
    moments = 3 * 4 * widest**2
    logits = _BYTES_FOR_A_LOGIT * getattr(outline.config.get_text_config(), "vocab_size", 0)
    widened = 3 * 4 * max(p.numel() for p in weights if p.ndim < 3)  # in the final comparison
    return _INTERPRETER_BYTES + copies + logits + max(backward, activations + moments, widened)


def _free() -> int:
    """psutil doesn't see a container's limit."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free
