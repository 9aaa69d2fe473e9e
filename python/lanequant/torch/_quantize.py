"""Quantises a float model in place."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

import lanequant as lq

from .._schemes import BlockSize
from ._codes import Codes, stack
from ._config import METHOD, Config
from ._layers import install
from ._models import Site, listing, tied_sites, transformers_models
from ._plan import Plan
from ._tensor import QuantizedWeight
from ._transform import MAX_SIDE, Transform, sides_of


def quantize_(
    model: nn.Module,
    scheme: str,
    *,
    statistics: Mapping[str, Tensor] | None = None,
    transforms: Mapping[str, Transform] | None = None,
    head: bool = False,
    skip: str | Iterable[str] = (),
    block_size: BlockSize = None,
    precise: bool = False,
) -> None:
    """Quantises the model's linear layers and experts, except its output head and routers.

    scheme      "int4", "nvfp4", "mxfp4", "int8", "fp8", "mxfp8", "hif8" or "w4a4"
    statistics  from `calibrate`. They make the 4-bit schemes more accurate.
    transforms  for "w4a4", which needs these or statistics: see `flat_transforms`
    head        also takes the output head to int8, with the embedding if it is tied
    skip        shell patterns. A weight stays float if one matches any part of its name.
    block_size  a side, or (rows, columns), for int4, int8, fp8 and hif8
    precise     keeps 15 bits of the inputs to integer and 4-bit weights, in place of 8

    A layer that can't be quantised stays float, with a warning. After an error nothing has changed.
    """
    options: Any = {"head": head, "skip": skip, "block_size": block_size, "precise": precise}
    config = Config(str(scheme), statistics=statistics, transforms=transforms, **options)
    for owner in transformers_models(model).values():
        if (method := getattr(owner, "quantization_method", METHOD)) != METHOD:
            raise ValueError(
                f"the model is quantised by {method}: read it with lanequant.torch.load"
            )
    rounding, ties = Rounding(Plan(model, config)), tied_sites(model)
    weights: dict[Site, Tensor] = {}
    for group in tqdm(rounding.plan.groups(), desc="Quantising", disable=None, delay=1):
        for site, weight in rounding.weights(group).items():
            weights |= dict.fromkeys(ties[site], weight)
    install(model, weights)


def flat_transforms(model: nn.Module, statistics: Mapping[str, Tensor]) -> dict[str, Transform]:
    """The untrained transforms that "w4a4" would use, by weight name, as a start for learning.

    Layers with one input share one object.
    """
    rounding = Rounding(Plan(model, Config("w4a4", statistics=statistics)))
    groups = rounding.plan.groups()
    return {name: t for group in groups for name, t in rounding.transforms(group).items()}


class Rounding:
    """Carries out a plan, one of its groups at a time."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._generator = torch.Generator().manual_seed(0)
        self._flat = self._layers_with_transforms() if plan.config.scheme == "w4a4" else set()
        width = plan.block[1]
        self._can_run = width == 16 or width % 32 == 0
        if not self._can_run:
            problem = (
                f"No kernel runs blocks of {width} columns, so the rounded weights stay float."
            )
            warnings.warn(problem, stacklevel=3)

    def weights(self, group: Mapping[str, Site]) -> dict[Site, Tensor]:
        """The group's float weights, quantised. The model is not changed."""
        matrices = {name: _matrices(name, site) for name, site in group.items()}
        amax = _largest_magnitudes(matrices)
        transforms = self.transforms(group)
        weights = {}
        for name, site in group.items():
            dtype, precise = site.weight.dtype, self.plan.config.precise
            if name in transforms:
                weights[site] = _flattened(name, site.weight.detach(), transforms[name])
                continue
            if name in self.plan.heads:
                codes = Codes.of(matrices[name][0], "int8", None)
            else:
                codes = self._codes(name, matrices[name], amax)
            if self._can_run or name in self.plan.heads:
                weights[site] = QuantizedWeight(
                    codes, dtype, transposed=site.transposed, precise=precise
                )
            else:
                values = codes.decode().to(dtype)
                weights[site] = values.mT.contiguous() if site.transposed else values
        return weights

    def _codes(self, name: str, matrices: Tensor, amax: list[float]) -> Codes:
        plan = self.plan
        vectors = plan.importance.get(name)
        vectors = [None] * len(matrices) if vectors is None else vectors.view(len(matrices), -1)
        parts = [
            Codes.encode(matrix, plan.scheme, plan.block, importance=vector, amax=largest)
            for matrix, vector, largest in zip(matrices, vectors, amax, strict=True)
        ]
        return parts[0] if len(plan.layers[name].shape) == 2 else stack(parts, len(parts))

    def transforms(self, group: Mapping[str, Site]) -> dict[str, Transform]:
        """The given transforms of the group's layers, and untrained ones for the rest."""
        plan, given = self.plan, self.plan.config.transforms or {}
        found: dict[str, Transform] = {}
        flat = [name for name in group if name in self._flat]
        for names in plan.with_one_input(flat):
            if any(name not in given for name in names):
                known = torch.stack([plan.importance[n] for n in names if n in plan.importance])
                weight = torch.cat([group[name].weight.detach() for name in names])
                untrained = Transform.untrained(weight, known.mean(0), self._generator)
                found |= dict.fromkeys(names, untrained)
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
                f"These layers get int4 without FlatQuant:{listing(problems)}", stacklevel=4
            )
        return dense.keys() - problems.keys()


def _matrices(name: str, site: Site) -> Tensor:
    """The weight as [G, N, K], where a linear layer is one expert."""
    weight = site.weight.detach()
    if not weight.is_cpu:
        raise ValueError(f"{name} is on {weight.device}, but lanequant runs on the CPU")
    weight = weight.mT if site.transposed else weight
    return weight if weight.ndim == 3 else weight[None]


def _largest_magnitudes(group: Mapping[str, Tensor]) -> list[float]:
    """For each expert, over the whole group. It refuses NaN and infinity."""
    own = {name: torch.cat([lq.amax(m) for m in matrices]) for name, matrices in group.items()}
    for name, amax in own.items():
        if not amax.isfinite().all():
            raise ValueError(f"{name} holds NaN or infinity")
    return torch.stack(list(own.values())).amax(0).tolist()


def _flattened(name: str, weight: Tensor, transform: Transform) -> QuantizedWeight:
    """A W4A4 weight: it absorbs the transform's inverse, and has one scale for each row."""
    if problem := transform.problem(weight.shape[-1]):
        raise ValueError(f"{name} can't be quantised: {problem}")
    folded = transform.fold(weight)
    if not lq.amax(folded).isfinite():
        raise ValueError(f"{name} can't be quantised: its transform has no finite inverse")
    return QuantizedWeight(Codes.of(folded, "int4", 0), weight.dtype, transform=transform)
