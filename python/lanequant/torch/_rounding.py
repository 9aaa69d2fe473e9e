"""Rounds each weight to its nearest codes, as the command does."""

import warnings
from collections.abc import Mapping

import torch
from torch import Tensor, nn

import lanequant as lq

from ._codes import Codes, stack
from ._folds import Folds, balancing_scale
from ._models import Site, listing
from ._plan import Plan
from ._tensor import QuantizedWeight
from ._transform import MAX_SIDE, Transform, sides_of


class Rounding:
    """Carries out a plan, one of its groups at a time. The model is not changed."""

    def __init__(self, model: nn.Module, plan: Plan) -> None:
        self.plan, self.folds = plan, Folds(model, plan.layers | plan.heads)
        self._generator = torch.Generator().manual_seed(0)
        self._flat = self._layers_with_transforms() if plan.is_flat else set()
        width = plan.block[1]
        self._can_run = width == 16 or width % 32 == 0
        if not self._can_run:
            problem = (
                f"No kernel runs blocks of {width} columns, so the rounded weights stay float."
            )
            warnings.warn(problem, stacklevel=3)

    def weights(self, group: Mapping[str, Site]) -> dict[str, Tensor]:
        """The group's float weights, quantised."""
        amax, transforms = self.largest_magnitudes(group), self.transforms(group)
        weights = {}
        for name in group:
            transform = transforms.get(name)
            matrices = self.matrices(name, transform)
            vectors = self.plan.importance.get(name)
            vectors = [None] * len(amax) if vectors is None else vectors.view(len(amax), -1)
            parts = [
                self.codes(name, matrix, largest, vector, transform)
                for matrix, largest, vector in zip(matrices, amax, vectors, strict=True)
            ]
            weights[name] = self.weight(name, parts, transform)
        return weights

    def matrices(self, name: str, transform: Transform | None) -> Tensor:
        """The values to round, as [G, N, K]. They absorb the inverse of a transform."""
        matrices = self.folds.matrices(name)
        if transform is None:
            return matrices
        if problem := transform.problem(matrices.shape[-1]):
            raise ValueError(f"{name} can't be quantised: {problem}")
        folded = transform.fold(matrices)
        if not lq.amax(folded).isfinite():
            raise ValueError(f"{name} can't be quantised: its transform has no finite inverse")
        return folded

    def codes(
        self,
        name: str,
        matrix: Tensor,
        amax: float,
        importance: Tensor | None,
        transform: Transform | None,
    ) -> Codes:
        plan = self.plan
        if name in plan.heads:
            return Codes.of(matrix, "int8", None)
        if transform is not None:
            return Codes.of(matrix, plan.scheme, 0 if plan.scheme == "int4" else None)
        matrix = matrix.to(plan.layers[name].weight.dtype)  # int4's scales get this type.
        return Codes.encode(matrix, plan.scheme, plan.block, importance=importance, amax=amax)

    def weight(self, name: str, parts: list[Codes], transform: Transform | None) -> Tensor:
        """What takes the float weight's place, from the codes of each of its experts."""
        site = self.plan.layers.get(name) or self.plan.heads[name]
        codes = parts[0] if len(site.shape) == 2 else stack(parts, len(parts))
        dtype, precise = site.weight.dtype, self.plan.config.precise
        if transform is not None:
            return QuantizedWeight(codes, dtype, transform=transform)
        if self._can_run or name in self.plan.heads:
            return QuantizedWeight(codes, dtype, transposed=site.transposed, precise=precise)
        values = codes.decode().to(dtype)
        return values.mT.contiguous() if site.transposed else values

    def largest_magnitudes(self, group: Mapping[str, Site]) -> list[float]:
        """For each expert, over the whole group."""
        own = [torch.cat([lq.amax(m) for m in self.folds.matrices(name)]) for name in group]
        return torch.stack(own).amax(0).tolist()

    def transforms(self, group: Mapping[str, Site]) -> dict[str, Transform]:
        """The given transforms of the group's layers, and untrained ones for the rest."""
        plan, given = self.plan, self.plan.config.transforms or {}
        found: dict[str, Transform] = {}
        flat = [name for name in group if name in self._flat]
        for names in plan.with_one_input(flat):
            if any(name not in given for name in names):
                scale = torch.ones(group[names[0]].shape[-1])
                known = [plan.importance[name] for name in names if name in plan.importance]
                if not self.folds.balanced.issuperset(names):
                    weights = [self.folds.matrices(name)[0] for name in names]
                    squares = torch.stack(known).mean(0)
                    scale /= balancing_scale(weights, squares, torch.arange(len(scale)))
                found |= dict.fromkeys(names, Transform.untrained(scale, self._generator))
        return found | {name: given[name] for name in flat if name in given}

    def _layers_with_transforms(self) -> set[str]:
        """Only a weight of [N, K] can have one, so experts and GPT-2's layers have none."""
        plan, given = self.plan, self.plan.config.transforms or {}
        dense = {name: site for name, site in plan.layers.items() if len(site.shape) == 2}
        if given and given.keys().isdisjoint(dense):
            raise ValueError(f"the transforms are not this model's: it has no {next(iter(given))}")
        problems: dict[str, str] = {}
        for names in plan.with_one_input(dense):
            site = dense[names[0]]
            if site.transposed:
                problems |= dict.fromkeys(names, "it is stored transposed")
                continue
            if max(sides_of(site.shape[-1])) > MAX_SIDE:
                why = f"{site.shape[-1]} has no two factors of at most {MAX_SIDE}"
            elif plan.importance.keys().isdisjoint(names):
                why = "no statistics or transform"
            else:
                continue
            problems |= {name: why for name in names if name not in given}
        if problems:
            warnings.warn(
                f"These layers get {plan.scheme} without FlatQuant:{listing(problems)}",
                stacklevel=4,
            )
        return dense.keys() - problems.keys()
