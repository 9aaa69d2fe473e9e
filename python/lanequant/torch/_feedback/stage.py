"""The model on which the samples run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from .._codes import Codes, stack
from .._folds import Folds
from .._layers import install
from .._models import Site, is_linear, transformers_models
from .._plan import Plan
from .._tensor import QuantizedWeight
from .._trace import Trace
from .._twin import twin_of, use_our_attention
from .runs import Run, Runs, resume


class Stage:
    """A twin of the model, with its folds made."""

    def __init__(self, model: nn.Module, plan: Plan, folds: Folds, trace: Trace) -> None:
        self.model, self._plan, self._folds = twin_of(model), plan, folds
        use_our_attention(self.model)
        for name, vector in folds.vectors.items():
            self.model.get_parameter(name).data = vector
        self.names: dict[nn.Module, list[str]] = defaultdict(list)  # of each layer's weights
        for name in plan.layers:
            self.names[Site.named(self.model, name).module].append(name)
            # This gives each module its new class, which would come too late once it is called.
            self.put(name, self.model.get_parameter(name))
        module = self.model.get_submodule
        found = trace.residual_norms(name.rpartition(".")[0] for name in plan.layers)
        self.norms = {module(name): tuple(map(module, pair)) for name, pair in found.items()}
        heads = [part.get_output_embeddings() for part in transformers_models(self.model).values()]
        self.heads = [head for head in heads if head is not None]

    def runs(self, batches: Iterable[Any]) -> Runs:
        norms = {norm for pair in self.norms.values() for norm in pair}
        return Runs(self.model, batches, list(self.names), norms, self.heads)

    def put(self, name: str, weight: Tensor) -> None:
        install(self.model, {Site.named(self.model, name): weight})

    def put_floats(self, layer: nn.Module) -> None:
        for name in self.names[layer]:
            self.put(name, _in_int8(self._plan.layers[name], self._folds.matrices(name)))

    def put_all_floats(self) -> None:
        for layer in self.names:
            self.put_floats(layer)
        for site in (Site(head, "weight") for head in self.heads if is_linear(head)):
            if not site.transposed and not isinstance(site.weight, QuantizedWeight):
                install(self.model, {site: _in_int8(site, site.weight[None])})

    def sizes_after(self, layer: nn.Module, run: Run) -> Tensor | None:
        """If the run has added the layer's output to the residual stream, that stream's norms."""
        if layer not in self.norms or run.norm is not self.norms[layer][1]:
            return None
        return run.rows(run.stream).float().norm(dim=1, keepdim=True).clamp(min=1e-12)

    @torch.no_grad()
    def mean_squares(self, batches: Sequence[Any]) -> dict[str, Tensor]:
        """Of each linear layer's input channels, with the tokens weighted as for its moments."""
        found = {}
        with self.runs(batches) as runs:
            for layer in progress(runs.layers(), "Measuring inputs", len(self.names)):
                here = [run for run in runs.all if run.layer is layer]
                inputs = [run.rows(run.inputs[0]) for run in here]
                self.put_floats(layer)
                resume(here)
                for name in self.names[layer]:  # All the int8 copies would be half a model.
                    self.put(name, self._plan.layers[name].weight.detach())
                if len(self._plan.layers[name].shape) > 2:
                    continue
                sums = torch.zeros(inputs[0].shape[1])
                for run, x in zip(here, inputs, strict=True):
                    sizes = self.sizes_after(layer, run)
                    sums += (x.float() if sizes is None else x / sizes).square().sum(0)
                if not sums.isfinite().all():
                    raise ValueError(f"the input of {name} is not finite on these samples")
                found[name] = sums / max(1, sum(map(len, inputs)))
        return found


def progress(steps: Iterable[Any], title: str, total: int | None = None) -> Iterable[Any]:
    return tqdm(steps, desc=title, total=total, disable=None, delay=1)


def _in_int8(site: Site, matrices: Tensor) -> Tensor:
    """int8 stands in for float weights. It is faster, and its squared error is 1% of int4's."""
    parts = [Codes.of(matrix, "int8", 128) for matrix in matrices]
    codes = parts[0] if len(site.shape) == 2 else stack(parts, len(parts))
    return QuantizedWeight(codes, site.weight.dtype, transposed=site.transposed)
