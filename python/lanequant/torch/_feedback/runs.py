"""Runs a model on many batches side by side, and pauses them all at each layer in turn.

Each batch has a coroutine of its own. So every layer sees all of its inputs before it computes any
output, in one pass through the model, and nothing here needs to know the architecture.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from greenlet import GreenletExit, getcurrent, greenlet
from torch import Tensor, nn

from .._calibrate import Padding, run_batch


class Run(greenlet):
    """One batch on its way through the model."""

    def __init__(self, model: nn.Module, batch: Any) -> None:
        self.padding = Padding()
        super().__init__(partial(run_batch, model, batch, self.padding))
        self.layer: nn.Module | None = None  # where it waits
        self.inputs: list[Any] = []  # that layer's arguments, or those of the end where it stopped
        self.norm: nn.Module | None = None  # the latest that it has passed
        self.stream: Any = None  # that norm's input

    def rows(self, tensor: Tensor) -> Tensor:
        """A row for each token that is no padding."""
        return self.padding.drop(tensor)

    def first_rows(self) -> Tensor:
        """Which rows of the layer's input begin a sequence."""
        marks = torch.zeros_like(self.inputs[0][..., :1], dtype=torch.bool)
        if marks.ndim == 3:
            marks[:, 0] = True
        return self.rows(marks)[:, 0]


class Runs:
    """Each run waits at each of the layers, and stops for good at any of the `ends`."""

    def __init__(
        self,
        model: nn.Module,
        batches: Iterable[Any],
        layers: Sequence[nn.Module],
        norms: Iterable[nn.Module],
        ends: Iterable[nn.Module],
    ) -> None:
        self.all = [Run(model, batch) for batch in batches]
        self._places = {layer: place for place, layer in enumerate(layers)}
        for layer in layers:
            layer.register_forward_pre_hook(self._wait, with_kwargs=True)
        for norm in norms:
            norm.register_forward_pre_hook(_note_stream, with_kwargs=True)
        for end in ends:
            end.register_forward_pre_hook(_stop)

    def __enter__(self) -> "Runs":
        return self

    def __exit__(self, *_: object) -> None:
        """Unwinds the runs, which after an error would otherwise hold their memory for good."""
        for run in self.all:
            run.throw()
        self.all.clear()

    def _wait(self, layer: nn.Module, args: Any, kwargs: Any) -> None:
        if layer in self._places:
            run = getcurrent()
            run.layer, run.inputs = layer, [*args, *kwargs.values()]
            run.parent.switch()
            run.layer, run.inputs = None, []

    def layers(self) -> Iterator[nn.Module]:
        """Each layer at which some run waits. The caller must `resume` all of those."""
        resume(self.all)
        # Runs part ways among experts, so the earliest layer goes first.
        while waiting := [run.layer for run in self.all if run.layer is not None]:
            layer = min(waiting, key=self._places.__getitem__)
            del self._places[layer]
            yield layer


def resume(runs: Iterable[Run]) -> None:
    for run in runs:
        run.switch()


def _note_stream(norm: nn.Module, args: Any, kwargs: Any) -> None:
    run = getcurrent()
    run.norm, run.stream = norm, [*args, *kwargs.values()][0]


def _stop(end: nn.Module, args: Any) -> None:
    getcurrent().inputs = list(args)
    raise GreenletExit
