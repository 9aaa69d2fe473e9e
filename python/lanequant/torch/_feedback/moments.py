"""The second moments of a layer's inputs, and their factor for `lanequant.feedback_quant`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import lanequant as lq

TOKENS_AT_ONCE, BLOCK = 8192, 128
PANEL = 1024  # columns of the moments that one product gives
FEW_TOKENS = 16  # Fewer than these say nothing about other inputs.
OWN_DAMPING, MEDIAN_DAMPING = 0.25, 0.15  # Other texts differ from the samples.
CORRECTION = 0.5  # At full strength it would fit the samples' noise.


class Fit(NamedTuple):
    """What the samples say about an input. It serves all the layers that have that input."""

    factor: Tensor
    order: Tensor
    predicted: Tensor | None  # [K, C]: X times this is the part of the misses to make up for


class Moments:
    """H = Xᵀ X and Xᵀ Z, for inputs X [T, K] and optional misses Z [T, C] that they may predict.

    The products take int8 codes in blocks of tokens. That is faster than f32, and its error is
    a thousandth of the damping.
    """

    def __init__(self, name: str, batches: Iterable[tuple[Tensor, Tensor | None]]) -> None:
        self.tokens = 0
        self._sums: Any = None
        self._cross: Any = None
        for chunk in _in_chunks(batches):
            self._add(*zip(*chunk, strict=True))
        self.diagonal = torch.zeros(0) if self._sums is None else self._sums.diagonal().clone()
        if not all(t is None or lq.amax(t).isfinite() for t in (self._sums, self._cross)):
            raise ValueError(f"the input of {name} is not finite on these samples")

    def _add(self, inputs: Sequence[Tensor], misses: Sequence[Any]) -> None:
        x = _Channels.of(inputs)
        width = len(x.codes)
        if self._sums is None:
            self._sums = torch.zeros(width, width)
        for first in range(0, width, PANEL):  # H is symmetric, so its upper half is enough.
            self._sums[: first + PANEL, first : first + PANEL] += x.part(0, first + PANEL).times(
                x.part(first, first + PANEL)
            )
        if misses[0] is not None:
            cross = x.times(_Channels.of(misses))
            self._cross = cross if self._cross is None else self._cross.add_(cross)
        self.tokens += x.codes.shape[1]

    @property
    def are_useful(self) -> bool:
        return self.tokens >= FEW_TOKENS and bool(self.diagonal.any())

    def factorise(self, block: int) -> Fit:
        sums, self._sums = self._sums, None
        sums = sums.triu_().add_(sums.T.tril(-1))
        width, live = len(sums), self.diagonal > 0
        # A channel that the samples never use may be as large as any other later.
        diagonal = self.diagonal.where(live, self.diagonal[live].median())
        # The fewer tokens there are for each channel, the more of what they show is chance.
        own = OWN_DAMPING + width / self.tokens
        sums.diagonal().copy_(diagonal * (1 + own) + MEDIAN_DAMPING * diagonal.median())
        order, unit = _order(diagonal, block), diagonal.mean()

        # Reversed, U D Uᵀ is an ordinary Cholesky factorisation.
        backwards = order.flip(0)
        sums = sums.index_select(0, backwards)
        sums = sums.index_select(1, backwards).div_(unit)
        lower = torch.linalg.cholesky(sums.T)
        del sums
        predicted = None
        if self._cross is not None:
            solved = torch.cholesky_solve(self._cross[backwards] / unit, lower)
            predicted = solved[backwards.argsort()].mul_(CORRECTION)
        roots = lower.diagonal().clone()
        factor = lower.div_(roots).T
        factor.diagonal().copy_(roots.square())
        return Fit(factor.flip(0, 1).contiguous(), order.int(), predicted)


def _order(diagonal: Tensor, block: int) -> Tensor:
    """The columns that matter most go first, while the most others are left to make up for them."""
    blocks = diagonal.view(-1, block or len(diagonal))
    columns = torch.arange(len(diagonal)).view_as(blocks)
    columns = columns.gather(1, blocks.argsort(dim=1, descending=True, stable=True))
    return columns[blocks.mean(1).argsort(descending=True, stable=True)].flatten()


def _in_chunks(batches: Iterable[tuple[Tensor, Any]]) -> Iterator[list[tuple[Tensor, Any]]]:
    chunk, tokens = [], 0
    for batch in batches:
        chunk.append(batch)
        tokens += len(batch[0])
        if tokens >= TOKENS_AT_ONCE:
            yield chunk
            chunk, tokens = [], 0
    if tokens:
        yield chunk


class _Channels(NamedTuple):
    """A row of codes for each channel."""

    codes: Tensor
    scale: Tensor

    @classmethod
    def of(cls, batches: Sequence[Tensor]) -> "_Channels":
        blocks: Any = {"row_block_size": BLOCK, "col_block_size": 1}
        codes, scale = lq.block_quant(
            torch.cat(batches), dst_type="int8", **blocks, threads=torch.get_num_threads()
        )
        transposed = codes.new_empty(codes.T.shape)
        for to, part in zip(transposed.split(BLOCK, 1), codes.split(BLOCK), strict=True):
            to.copy_(part.T)  # All at once, PyTorch would use one thread.
        return cls(transposed, scale.T.contiguous())

    def part(self, first: int, end: int) -> "_Channels":
        return _Channels(self.codes[first:end], self.scale[first:end])

    def times(self, other: "_Channels") -> Tensor:
        threads = torch.get_num_threads()
        packed = lq.linear_pack(other.codes, other.scale, w_col_block_size=BLOCK, threads=threads)
        return lq.linear(
            self.codes, packed, x_scale=self.scale, x_col_block_size=BLOCK, threads=threads
        )
