"""How far the quantised model's predictions are from the float model's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..torch._twin import InFloat32


def describe_divergence(original: Any, quantised: Any, sequences: Sequence[Tensor]) -> str:
    tokens = sum(sequence.numel() for sequence in sequences)
    where = f"from the float model, on {tokens} tokens that it was not calibrated on"
    total = 0.0
    for sequence in sequences:
        wanted, got = _outputs(original, sequence), _outputs(quantised, sequence)
        has_logits = "logits" in wanted
        if has_logits:
            p, q = wanted.logits.log_softmax(-1), got.logits.log_softmax(-1)
            total += float((p.exp() * (p - q)).where(p != -torch.inf, 0).sum(-1).mean())
        else:
            total += float((got[0] - wanted[0]).norm() / wanted[0].norm())
    measure = "KL divergence" if has_logits else "The outputs' relative distance"
    return f"{measure} {where}: {total / len(sequences):.4f}"


def _outputs(model: Any, tokens: Tensor) -> Any:
    decoder = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    with torch.no_grad(), InFloat32():
        return model(tokens, **decoder)
