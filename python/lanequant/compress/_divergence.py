"""How far the quantised model's predictions are from the float model's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..torch._twin import InFloat32

TOKENS_AT_ONCE = 16  # Each one has a logit for every word of the vocabulary.


def describe_divergence(original: Any, quantised: Any, sequences: Sequence[Tensor]) -> str:
    measures, distances = zip(*(_compare(original, quantised, s) for s in sequences), strict=True)
    tokens = sum(sequence.numel() for sequence in sequences)
    where = f"from the float model, on {tokens} tokens that it was not calibrated on"
    return f"{measures[0]} {where}: {sum(distances) / len(distances):.4f}"


def _compare(original: Any, quantised: Any, tokens: Tensor) -> tuple[str, float]:
    decoder = {"decoder_input_ids": tokens} if original.config.is_encoder_decoder else {}
    with torch.no_grad(), InFloat32():
        wanted, got = original(tokens, **decoder), quantised(tokens, **decoder)
    if "logits" not in wanted:
        distance = (got[0] - wanted[0]).norm() / wanted[0].norm()
        return "The outputs' relative distance", float(distance)
    parts = (outputs.logits.flatten(0, -2).split(TOKENS_AT_ONCE) for outputs in (wanted, got))
    return "KL divergence", float(torch.cat(list(map(_divergences, *parts))).mean())


def _divergences(wanted: Tensor, got: Tensor) -> Tensor:
    p, q = wanted.log_softmax(1), got.log_softmax(1)
    return (p.exp() * (p - q)).where(p != -torch.inf, 0).sum(1)
