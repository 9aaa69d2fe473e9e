"""Measures how the errors in a layer's outputs combine in the model's own, by a backward pass.

The result is G = Σ g gᵀ over the gradients g of those outputs. Where two outputs act alike, one
row's error can make up for another's.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from .._calibrate import Padding, run_batch
from .moments import FEW_TOKENS
from .stage import Stage, progress

# To save memory, only the blocks on G's diagonal are kept. Outputs that join the residual stream
# are all related, but others mostly within a head.
STREAM_ROWS, OTHER_ROWS = 2048, 256
TOKENS_AT_ONCE = 256  # A backward pass keeps all of a batch's activations.
DAMPING = 0.3


class _Sums:
    def __init__(self, rows: int, most: int) -> None:
        size = max(size for size in range(1, min(rows, most) + 1) if rows % size == 0)
        self.blocks = torch.zeros(rows // size, size, size, dtype=torch.bfloat16)
        self.tokens = 0

    def add(self, gradient: Tensor) -> None:
        parts = gradient.float().reshape(-1, *self.blocks.shape[:2]).transpose(0, 1)
        self.blocks += parts.mT @ parts
        self.tokens += parts.shape[1]

    def damped(self) -> Tensor | None:
        diagonal = self.blocks.diagonal(dim1=1, dim2=2)
        if self.tokens < FEW_TOKENS or not diagonal.isfinite().all() or not diagonal.any(1).all():
            return None
        own = DAMPING + diagonal.shape[1] / self.tokens
        diagonal += own * diagonal + DAMPING * diagonal.mean(1, keepdim=True)
        return self.blocks


def output_moments(stage: Stage, batches: Sequence[Any]) -> dict[str, Tensor]:
    """G's blocks for each linear layer, damped. It is empty for a model without a backward pass."""
    stage.put_all_floats()
    if all(isinstance(batch, Tensor) and not batch.is_floating_point() for batch in batches):
        batches = [row[:TOKENS_AT_ONCE] for batch in batches for row in torch.atleast_2d(batch)]
        stage.model.float()  # Attention's backward pass is slow in 16 bits.
    sums = {}
    with torch.inference_mode(False), torch.enable_grad():
        zero = torch.zeros((), requires_grad=True)
        for layer, (name, *_) in stage.names.items():
            weight = stage.model.get_parameter(name)
            if weight.ndim == 2:
                rows = STREAM_ROWS if layer in stage.norms else OTHER_ROWS
                sums[name] = _Sums(weight.outputs, rows)
                layer.register_forward_hook(partial(_watch, sums[name], zero))
        generator = torch.Generator().manual_seed(0)
        for batch in progress(batches, "Measuring outputs"):
            padding = Padding()
            outputs = run_batch(stage.model, batch, padding)
            try:
                _disturb(outputs, padding, generator)
            except RuntimeError:
                return {}
    return {name: blocks for name in sums if (blocks := sums[name].damped()) is not None}


def _watch(sums: _Sums, zero: Tensor, layer: nn.Module, args: Any, output: Tensor) -> Tensor:
    output = output if output.requires_grad else output + zero
    if output.requires_grad:
        output.register_hook(sums.add)
    return output


def _disturb(outputs: Any, padding: Padding, generator: torch.Generator) -> None:
    """Sends back noise that weighs an error as KL divergence does, or without logits, evenly."""
    logits = getattr(outputs, "logits", None)
    if logits is not None and logits.shape[-1] > 1:
        logits = padding.drop(logits)
        chances = logits.detach().float().softmax(-1)
        # A sign for each token times one for each logit is as good as one for each pair.
        by_token, by_logit = (
            torch.randint(2, (count,), generator=generator) * 2.0 - 1 for count in chances.shape
        )
        noise = chances.sqrt().mul_(by_token[:, None]).mul_(by_logit)
        noise.addcmul_(chances, noise.sum(-1, keepdim=True), value=-1)
        logits.backward(noise.to(logits.dtype))
        return
    for output in tree_leaves(outputs):
        if isinstance(output, Tensor) and output.requires_grad:
            output = padding.drop(torch.atleast_1d(output))
            output.backward(torch.randn(output.shape, generator=generator).to(output.dtype))
            return
