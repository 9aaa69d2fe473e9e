"""Measures how the errors in a layer's outputs combine in the model's own, by a backward pass.

The result is G = Σ g gᵀ over the gradients g of those outputs. Where two outputs act alike, one
row's error can make up for another's. The pass also shows how much more a text's first token
matters than the rest, as all later tokens attend to it.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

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


class Sensitivity(NamedTuple):
    moments: Tensor | None = None  # G's blocks, damped
    first_token: float = 1.0  # the size of its gradient, over that of other tokens


class _Sums:
    def __init__(self, rows: int, most: int) -> None:
        size = max(size for size in range(1, min(rows, most) + 1) if rows % size == 0)
        self.blocks = torch.zeros(rows // size, size, size, dtype=torch.bfloat16)
        self.tokens = 0
        self.first = self.later = 0.0

    def add_outputs(self, gradient: Tensor) -> None:
        rows = gradient.float().reshape(-1, gradient.shape[-1])
        # A few tokens have most of the gradient, and would drown what the others show.
        rows = rows / rows.norm(dim=1, keepdim=True).sqrt().clamp(min=1e-20)
        parts = rows.view(-1, *self.blocks.shape[:2]).transpose(0, 1)
        self.blocks += parts.mT @ parts
        self.tokens += parts.shape[1]

    def add_inputs(self, gradient: Tensor) -> None:
        """Layers that share an input share its gradient, and so will weigh its tokens alike."""
        squares = gradient.float().square().sum((0, 2))
        self.first += float(squares[0])
        self.later += float(squares[1:].mean())

    def sensitivity(self) -> Sensitivity:
        stands_out = 0 < self.later < self.first < math.inf
        return Sensitivity(self._damped(), (self.first / self.later) ** 0.5 if stands_out else 1.0)

    def _damped(self) -> Tensor | None:
        diagonal = self.blocks.diagonal(dim1=1, dim2=2)
        if self.tokens < FEW_TOKENS or not diagonal.isfinite().all() or not diagonal.any(1).all():
            return None
        own = DAMPING + diagonal.shape[1] / self.tokens
        diagonal += own * diagonal + DAMPING * diagonal.mean(1, keepdim=True)
        return self.blocks


def sensitivities(stage: Stage, batches: Sequence[Any]) -> dict[str, Sensitivity]:
    """Of each linear layer. It is empty for a model without a backward pass."""
    stage.put_all_floats()
    if all(isinstance(batch, Tensor) and not batch.is_floating_point() for batch in batches):
        rows = [row for batch in batches for row in torch.atleast_2d(batch)]
        batches = [window for row in rows for window in row.split(TOKENS_AT_ONCE)]
        stage.model.float()  # Attention's backward pass is slow in 16 bits.
    sums = {}
    with torch.inference_mode(False), torch.enable_grad():
        zero = torch.zeros((), requires_grad=True)
        for layer, (name, *_) in stage.names.items():
            weight = stage.model.get_parameter(name)
            if weight.ndim == 2:
                most = STREAM_ROWS if layer in stage.norms else OTHER_ROWS
                sums[name] = _Sums(weight.outputs, most)
                layer.register_forward_hook(partial(_watch, sums[name], zero))
        generator = torch.Generator().manual_seed(0)
        for batch in progress(batches, "Measuring outputs"):
            padding = Padding()
            outputs = run_batch(stage.model, batch, padding)
            try:
                _disturb(outputs, padding, generator)
            except RuntimeError:
                return {}
    return {name: each.sensitivity() for name, each in sums.items()}


def _watch(sums: _Sums, zero: Tensor, layer: nn.Module, args: Any, output: Tensor) -> Tensor:
    output = output if output.requires_grad else output + zero
    if output.requires_grad:
        output.register_hook(sums.add_outputs)
    if args and args[0].requires_grad and args[0].ndim == 3:
        args[0].register_hook(sums.add_inputs)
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
