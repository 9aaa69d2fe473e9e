"""The weights that are to be quantised: the values to aim at, their formats, and their codes."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .._codes import Codes
from .._rounding import Rounding
from .._transform import Transform
from .gradients import Sensitivity
from .moments import Fit, Moments
from .sweep import Format, sweep


class Weights:
    """`gguf` takes the place of the scheme's format. A weight that it doesn't fit stays float."""

    def __init__(
        self, rounding: Rounding, groups: Iterable[Iterable[str]], gguf: Format | None
    ) -> None:
        self._rounding, self._plan, self._gguf = rounding, rounding.plan, gguf
        self._amax: dict[str, list[float]] = {}
        self.transforms: dict[str, Transform] = {}
        self.sensitivities: dict[str, Sensitivity] = {}
        self.done: dict[str, Tensor] = {}
        sites = self._plan.layers | self._plan.heads
        for names in groups:
            group = {name: sites[name] for name in names}
            self._amax |= dict.fromkeys(group, rounding.largest_magnitudes(group))
            self.transforms |= rounding.transforms(group)

    def matrices(self, name: str) -> Tensor:
        return self._rounding.matrices(name, self.transforms.get(name))

    def _format(self, name: str) -> Format:
        plan = self._plan
        if self._gguf is not None:
            return self._gguf
        if plan.scheme != "int4":
            return Format("e2m1", "e4m3" if plan.scheme == "nvfp4" else "e8m0", plan.block[1])
        if name in self.transforms:
            return Format("int4", "f32", 0)
        return Format("int4", plan.layers[name].weight.dtype, plan.block[1])

    def can_sweep(self, name: str) -> bool:
        layers = self._plan.layers
        return name in layers and self._format(name).fits(layers[name].shape[-1])

    def fit(self, name: str, batches: Iterable[tuple[Tensor, Tensor | None]]) -> Fit | None:
        """The batches are as `Moments` takes them. None if they are of no use."""
        if not self.can_sweep(name):
            return None
        moments = Moments(name, batches)
        return moments.factorise(self._format(name).width) if moments.are_useful else None

    def codes(self, name: str, expert: int, matrix: Tensor, fit: Fit | None) -> Any:
        """They are the matrix itself if that stays float."""
        amax = self._amax[name][expert]
        if fit is not None:
            outputs = self.sensitivities.pop(name, Sensitivity()).moments
            return sweep(matrix, fit.factor, fit.order, self._format(name), amax, outputs)
        if self._gguf is None:
            importance = None if self.can_sweep(name) else self._plan.importance.get(name)
            return self._rounding.codes(name, matrix, amax, importance, self.transforms.get(name))
        if self.can_sweep(name):
            return sweep(matrix, torch.eye(matrix.shape[1]), None, self._gguf, amax)
        return matrix

    def keep(self, name: str, parts: list[Any]) -> None:
        """Takes the codes of each of a weight's experts."""
        if isinstance(parts[0], Codes):
            self.done[name] = self._rounding.weight(name, parts, self.transforms.get(name))
        else:
            site = self._plan.layers[name]
            values = torch.stack(parts).view(site.shape).to(site.weight.dtype)
            self.done[name] = values.mT.contiguous() if site.transposed else values

    def round_the_rest(self) -> None:
        """No sample reached these."""
        for name in [name for name in self._amax if name not in self.done]:
            matrices = enumerate(self.matrices(name))
            self.keep(name, [self.codes(name, expert, matrix, None) for expert, matrix in matrices])
