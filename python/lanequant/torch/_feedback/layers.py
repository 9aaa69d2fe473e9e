"""Quantises a model's layers in the order in which they run.

The samples go through the model twice, side by side: with the float weights, and with those that
are quantised so far. Each layer is fitted to give the float model's outputs from the second
stream's inputs, so it also makes up for the layers before it.
"""

import gc
import weakref
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..._schemes import SCHEMES
from .._calibrate import activated, as_batches
from .._codes import Codes
from .._folds import Folds
from .._heap import trim_heap
from .._models import Site, expert_weights
from .._plan import Plan
from .._rounding import Rounding
from .._trace import Trace
from .gradients import Sensitivity, sensitivities
from .moments import Fit
from .runs import Run, resume
from .stage import Stage, progress
from .sweep import Format
from .weights import Weights

# One batch in so many is enough for the folds, and for the backward pass.
FOLDS_SHARE, GRADIENTS_SHARE = 8, 4
# A column that is scaled up makes its block's steps larger, which only an outlier is worth.
CUSHION = 5


class Result(NamedTuple):
    parameters: dict[str, Tensor]  # the weights, and the norms and biases that go with them
    head_inputs: list[Tensor]  # rows that the quantised model gave its output head


@torch.no_grad()
def feed_errors_back(
    model: nn.Module,
    plan: Plan,
    samples: Iterable[Any],
    groups: Iterable[Iterable[str]] | None = None,
    gguf: Format | None = None,
) -> Result:
    """`groups` are the sets of weights that share a tensor scale, if not the plan's."""
    if not SCHEMES[plan.scheme].four_bit:
        raise ValueError(f"samples are for the 4-bit schemes, not for {plan.scheme}")
    batches = list(as_batches(samples))
    if not batches:
        raise ValueError("samples has no batch")
    trace = Trace(model, batches[0])
    unfolded = Stage(model, plan, Folds(model, plan.layers), trace)
    plan.importance = unfolded.mean_squares(batches[::FOLDS_SHARE])
    rounding = Rounding(model, plan)
    folds = rounding.folds
    if not plan.config.transforms:
        folds.find(trace, plan.importance, 0 if plan.is_flat else CUSHION)

    weights = Weights(rounding, groups or plan.groups(), gguf)
    some = batches[::GRADIENTS_SHARE]
    gc.collect()  # A twin's hooks refer to it, so its weights would stay for a while.
    trim_heap()
    weights.sensitivities = sensitivities(Stage(model, plan, folds, trace), some)
    gc.collect()
    stage = Stage(model, plan, folds, trace)
    with stage.runs(batches * 2) as runs:
        floats, quantised = runs.all[: len(batches)], runs.all[len(batches) :]
        streams = _Streams(stage, weights, floats, quantised)
        for layer in progress(runs.layers(), "Quantising", len(stage.names)):
            trim_heap()
            streams.visit(layer)
    weights.round_the_rest()
    head_inputs = [run.rows(run.inputs[0]) for run in quantised if run.inputs]
    return Result(weights.done | folds.vectors, head_inputs)


class _Streams:
    """The runs on quantised weights, each with its twin on float ones."""

    def __init__(self, stage: Stage, weights: Weights, floats: list[Run], runs: list[Run]) -> None:
        self._stage, self._weights = stage, weights
        self._twins = dict(zip(runs, floats, strict=True))
        self._last_inputs: list[Any] = []
        self._last_fit: Fit | None = None

    def visit(self, layer: nn.Module) -> None:
        """Quantises a layer at which runs wait, and lets them go on. The float ones go first."""
        stage, names = self._stage, self._stage.names[layer]
        runs = [run for run in self._twins if run.layer is layer]
        # Among separate experts, the two streams may have sent different tokens here.
        float_inputs = {
            run: twin.inputs[0]
            for run in runs
            if (twin := self._twins[run]).layer is layer
            and twin.inputs[0].shape == run.inputs[0].shape
            and ".experts." not in names[0]
        }
        stage.put_floats(layer)
        resume([twin for twin in self._twins.values() if twin.layer is layer])
        if stage.model.get_parameter(names[0]).ndim == 3:
            _quantise_experts(self._weights, layer, names, runs)
        else:
            self._quantise_linear(layer, runs, float_inputs)
        for name in names:
            stage.put(name, self._weights.done[name])
        float_inputs.clear()
        resume(runs)

    def _quantise_linear(
        self, layer: nn.Module, runs: list[Run], float_inputs: dict[Run, Tensor]
    ) -> None:
        stage, weights, (name,) = self._stage, self._weights, self._stage.names[layer]
        transform = weights.transforms.get(name)
        corrects = len(float_inputs) == len(runs) and transform is None
        sizes: Any = {run: stage.sizes_after(layer, self._twins[run]) for run in runs}
        joins_stream = all(
            sizes[run] is not None and run.norm is stage.norms[layer][0] for run in runs
        )

        first_token = weights.sensitivities.get(name, Sensitivity()).first_token
        usual = torch.cat(list(sizes.values())).median() if joins_stream else None

        def rows(run: Run) -> tuple[Tensor, Tensor | None]:
            """The inputs, and what they miss of the float inputs or the float residual stream."""
            x = run.rows(run.inputs[0])
            # An error matters less beside a large stream.
            shares = usual / sizes[run] if joins_stream else torch.ones(len(x), 1)
            shares[run.first_rows()] = first_token
            x = x if transform is None else transform.apply(x)
            if not corrects:
                return x * shares, None
            if not joins_stream:
                return x * shares, (run.rows(float_inputs[run]) - x) * shares
            misses = self._twins[run].stream.float() - run.stream - layer.forward(run.inputs[0])
            return x * shares, run.rows(misses) * shares

        # Layers with one input come one after another. The references must not keep it alive.
        inputs = [*(run.inputs[0] for run in runs), *filter(None, [transform])]
        can_share = weights.can_sweep(name) and not joins_stream
        if not (can_share and _are_same(self._last_inputs, inputs)):
            self._last_fit = None  # It is large.
            self._last_fit = weights.fit(name, map(rows, runs))
            self._last_inputs = list(map(weakref.ref, inputs)) if can_share else []
        fit, matrix = self._last_fit, weights.matrices(name)[0]
        if fit is not None and fit.predicted is not None:
            matrix = matrix.float()
            matrix = matrix + (fit.predicted.T if joins_stream else matrix @ fit.predicted.T)
        weights.keep(name, [weights.codes(name, 0, matrix, fit)])


def _quantise_experts(
    weights: Weights, experts: nn.Module, names: list[str], runs: list[Run]
) -> None:
    """An expert sees too few tokens to make up for earlier layers, so it has only one stream."""
    planned = {name.rpartition(".")[2]: name for name in names}
    first, second = (planned.get(attribute) for attribute in expert_weights(experts))
    matrices = {name: weights.matrices(name) for name in names}
    parts = defaultdict(list)
    for expert in range(len(matrices[names[0]])):
        tokens = [_sent_to(expert, run) for run in runs]
        if first:
            fit = weights.fit(first, ((x * share, None) for x, share in tokens))
            parts[first].append(weights.codes(first, expert, matrices[first][expert], fit))
        if second:
            site = Site(experts, expert_weights(experts)[0])
            matrix = _values(parts[first][-1]) if first else _float_matrix(site, expert)
            hidden = (
                (activated(experts, expert, x.float() @ matrix.T) * share, None)
                for x, share in tokens
            )
            fit = weights.fit(second, hidden)
            parts[second].append(weights.codes(second, expert, matrices[second][expert], fit))
    for name in names:
        weights.keep(name, parts[name])


def _are_same(references: list[Any], objects: list[Any]) -> bool:
    pairs = zip(references, objects, strict=False)
    return len(references) == len(objects) and all(ref() is each for ref, each in pairs)


def _sent_to(expert: int, run: Run) -> tuple[Tensor, Tensor]:
    """The tokens that chose the expert, and the share of its output that each takes."""
    x, chosen, shares = map(run.rows, run.inputs[:3])
    tokens, slots = (chosen == expert).nonzero(as_tuple=True)
    return x[tokens], shares[tokens, slots, None].float()


def _values(part: Any) -> Tensor:
    return part.decode() if isinstance(part, Codes) else part.float()


def _float_matrix(site: Site, expert: int) -> Tensor:
    matrix = site.weight[expert].float()
    return matrix.T if site.transposed else matrix
