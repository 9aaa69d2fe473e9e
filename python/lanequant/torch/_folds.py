"""Rescales a model's channels so that they round better, without changing its outputs.

A column that meets large inputs is scaled up, which makes its rounding finer. The inverse goes into
whatever makes that input: a norm's weight, or the rows of an earlier layer.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

import lanequant as lq

from ._models import Site, adapters_in, join, tied_sites
from ._trace import Call, Change, Trace, are_close
from ._twin import InFloat32

LEAST_SHARE = 0.01  # of the median. A channel that was silent in the samples may not be later.
NORM_TOLERANCE = 0.02  # for a norm that rounds to 16 bits on the way


class Folds:
    """The changes to a model, which itself stays as it is.

    A weight is changed each time it is read, as a copy of them all would double the memory.
    """

    def __init__(self, model: nn.Module, layers: Mapping[str, Site]) -> None:
        self._model, self._layers = model, layers
        self._edits: dict[str, list[Change]] = defaultdict(list)
        self.vectors: dict[str, Tensor] = {}  # new norm weights and biases, by name
        self.balanced: set[str] = set()  # the weights whose columns were scaled

    def matrices(self, name: str) -> Tensor:
        """The weight as [G, N, K], where a linear layer is one expert. A changed one is f32."""
        site = self._layers[name]
        weight = site.weight.detach()
        if not weight.is_cpu:
            raise ValueError(f"{name} is on {weight.device}, but lanequant runs on the CPU")
        if not lq.amax(weight).isfinite():
            raise ValueError(f"{name} holds NaN or infinity")
        weight = weight.mT if site.transposed else weight
        for edit in self._edits.get(name, ()):
            weight = edit(weight)
        return weight if weight.ndim == 3 else weight[None]

    def find(self, trace: Trace, mean_squares: dict[str, Tensor], cushion: float = 0) -> None:
        """Makes each change that the trace proves harmless, and updates the statistics.

        Channels whose mean squares are under about `cushion` times the median are scaled alike.
        """
        if adapters_in(self._model):  # One that is switched off would escape the proofs.
            return
        self._trace, self._squares, self._ties = trace, mean_squares, tied_sites(self._model)
        self._cushion = cushion
        layers = [call for call in trace.calls.values() if self._is_ours(call)]
        makers = {id(call.output): call for call in reversed(trace.calls.values())}
        by_input = defaultdict(list)
        for call in layers:
            by_input[id(call.input)].append(call)
        for key, readers in by_input.items():
            if not all(_weight_of(call) in mean_squares for call in readers):
                continue
            if key in makers and self._fold_into_norm(makers[key], readers):
                continue
            parent = readers[0].name.rpartition(".")[0]
            earlier = layers[: [call.name for call in layers].index(readers[0].name)]
            siblings = [call for call in earlier if call.name.rpartition(".")[0] == parent]
            sources = [call for call in siblings if call.input is siblings[-1].input]
            for source in reversed(sources):
                if self._fold_into_rows(source, readers):
                    break

    def _is_ours(self, call: Call) -> bool:
        site = self._layers.get(_weight_of(call))
        return site is not None and len(self._ties[site]) == 1

    def _fold_into_norm(self, norm: Call, readers: list[Call]) -> bool:
        own = dict(self._model.get_submodule(norm.name).named_parameters())
        width = readers[0].input.shape[-1]
        is_norm = "weight" in own and own.keys() <= {"weight", "bias"}
        if not is_norm or any(
            vector.shape != (width,) or len(self._ties[Site.named(self._model, name)]) > 1
            for name, vector in ((join(norm.name, key), p) for key, p in own.items())
        ):
            return False
        trial = _trial_scale(width)
        if not self._trace.cancel_out(norm, trial.reciprocal().mul, readers, trial.mul):
            return False
        for offset in (0, 1):  # Gemma's norms multiply by 1 + weight.
            with torch.no_grad(), InFloat32():
                tried = _divided(own, offset, trial, torch.float32)
                output = torch.func.functional_call(norm.module, tried, norm.args, norm.kwargs)
            if are_close(output * trial, norm.output, NORM_TOLERANCE):
                scale = self._scale(readers, torch.arange(width))
                new = _divided(own, offset, scale, own["weight"].dtype)
                # The columns make up for the norm's weight as it is stored.
                exact = (own["weight"].detach().float() + offset) / (new["weight"].float() + offset)
                self._scale_columns(readers, exact.where(exact.isfinite() & (exact > 0), scale))
                self.vectors |= {join(norm.name, key): vector for key, vector in new.items()}
                return True
        return False

    def _fold_into_rows(self, source: Call, readers: list[Call]) -> bool:
        """It guesses which row makes each column. In a layer that joins several, it is the last."""
        parent = self._model.get_submodule(source.name.rpartition(".")[0])
        groups, size = getattr(parent, "num_key_value_groups", 1), getattr(parent, "head_dim", 1)
        height, width = source.output.shape[-1], readers[0].input.shape[-1]
        if width > height * groups or width % (groups * size):
            return False
        # Grouped heads share their values.
        rows = torch.arange(height - width // groups, height).view(-1, size)
        rows = rows.repeat_interleave(groups, 0).flatten()

        def by_row(scale: Tensor) -> Tensor:
            return torch.ones(height).index_copy_(0, rows, 1 / scale)

        trial = _trial_scale(height)[rows]
        if not self._trace.cancel_out(source, by_row(trial).mul, readers, trial.mul):
            return False
        scale = self._scale(readers, rows)
        self._scale_columns(readers, scale)
        self._scale_rows(source, by_row(scale))
        return True

    def _scale(self, readers: list[Call], rows: Tensor) -> Tensor:
        weights = [self.matrices(_weight_of(call))[0] for call in readers]
        squares = self._squares[_weight_of(readers[0])]
        return balancing_scale(weights, squares + self._cushion * squares.median(), rows)

    def _scale_columns(self, readers: list[Call], scale: Tensor) -> None:
        for name in map(_weight_of, readers):
            self._edits[name].append(scale.mul)
            self._squares[name] = self._squares[name] / scale.square()
            self.balanced.add(name)

    def _scale_rows(self, layer: Call, scale: Tensor) -> None:
        self._edits[_weight_of(layer)].append(scale[:, None].mul)
        name = join(layer.name, "bias")
        bias = self.vectors.get(name, self._model.get_submodule(layer.name).bias)
        if bias is not None:
            self.vectors[name] = (scale * bias.detach()).to(bias.dtype)


def balancing_scale(weights: Iterable[Tensor], mean_squares: Tensor, sets: Tensor) -> Tensor:
    """For the weights' columns, so that each channel is as large in them as in their input.

    Channels that have the same number in `sets` get the same scale.
    """
    columns: Any = sum(nn.functional.normalize(w.float()).square_().sum(0) for w in weights)
    columns, inputs = (
        _floored(torch.zeros(int(sets.max()) + 1).index_add_(0, sets, squares)[sets])
        for squares in (columns, mean_squares)
    )
    scale = (inputs / columns) ** 0.25
    return scale / scale.median()


def _weight_of(layer: Call) -> str:
    return join(layer.name, "weight")


def _trial_scale(count: int) -> Tensor:
    """Powers of two, which scale exactly. Large ones bring out any clamp or curve on the way."""
    return 2.0 ** torch.randint(-8, 9, (count,), generator=torch.Generator().manual_seed(0))


def _divided(
    norm: Mapping[str, Tensor], offset: int, scale: Tensor, dtype: torch.dtype
) -> dict[str, Tensor]:
    """A norm's parameters, changed so as to divide its output by the scale."""
    offsets = {"weight": offset, "bias": 0}
    return {
        key: ((vector.detach().float() + offsets[key]) / scale - offsets[key]).to(dtype)
        for key, vector in norm.items()
    }


def _floored(squares: Tensor) -> Tensor:
    live = squares[squares > 0]
    return squares.clamp(min=live.median() * LEAST_SHARE) if len(live) else torch.ones_like(squares)
