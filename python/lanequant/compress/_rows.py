"""Finds a GGUF file's rows among a model's, by their values in bf16.

The converter renames tensors and moves rows by rules of its own for each architecture. This saves
us from knowing them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..torch._codes import Codes
from ..torch._models import layer_sites
from ..torch._tensor import QuantizedWeight


class Rows:
    def __init__(self, model: Any) -> None:
        self._transposed = {id(s.weight) for s in layer_sites(model).values() if s.transposed}
        self._head = getattr(model.get_output_embeddings(), "weight", None)
        # A row that several weights have, such as one of zeros, is taken for a quantised weight's.
        self.weights = {name: p for name, p in model.named_parameters() if p.ndim in (2, 3)}
        self._names = sorted(self.weights, key=lambda name: self.has_codes(name))
        self._places: dict[int, tuple[int, int]] = {}
        for number, name in enumerate(self._names):
            rows = self._matrix(name).bfloat16().contiguous().view(torch.uint8).numpy()
            self._places |= {hash(row.tobytes()): (number, i) for i, row in enumerate(rows)}

    def has_codes(self, name: str) -> bool:
        return isinstance(self.weights[name], QuantizedWeight)

    def _matrix(self, name: str) -> Tensor:
        weight = self.weights[name]
        values = weight.decode(torch.float32) if self.has_codes(name) else weight.detach()
        return (values.mT if id(weight) in self._transposed else values).flatten(0, -2)

    def find(self, tensor: Any) -> "Found | None":
        """Takes a bf16 tensor from gguf's reader. None unless all of its rows are the model's."""
        rows = np.asarray(tensor.data).reshape(-1, tensor.data.shape[-1])
        places = [self._places.get(hash(row.tobytes())) for row in rows]
        if None in places:
            return None
        numbers, their_rows = torch.tensor(places).T
        parts = {self._names[n]: (numbers == n).nonzero()[:, 0] for n in numbers.unique().tolist()}
        return {name: (ours, their_rows[ours]) for name, ours in parts.items()}

    def codes(self, found: "Found") -> Iterator[tuple[Tensor, Codes]]:
        """The codes of a tensor's rows, in parts, each with the numbers of those rows."""
        for name, (rows, their_rows) in found.items():
            yield rows, self.weights[name].codes().take(their_rows)

    def of_head(self, found: "Found") -> Tensor | None:
        """A tensor's rows, if it is the output head."""
        if not any(self.weights[name] is self._head for name in found):
            return None
        parts = [self._matrix(name)[their_rows] for name, (_, their_rows) in found.items()]
        return torch.cat(parts)[torch.cat([rows for rows, _ in found.values()]).argsort()]

    def assign(self, found: "Found", values: Tensor) -> None:
        """Gives the model's float weights the values of a tensor's rows."""
        for name, (rows, their_rows) in found.items():
            if not self.has_codes(name):
                weight, matrix = self.weights[name], self._matrix(name).clone()
                matrix[their_rows] = values.flatten(0, -2)[rows].to(matrix.dtype)
                is_transposed = id(weight) in self._transposed
                weight.data = (
                    matrix.view_as(weight.mT).mT if is_transposed else matrix.view_as(weight)
                )


# For each weight that a tensor has rows of: their numbers in the tensor, and in the weight.
Found = dict[str, tuple[Tensor, Tensor]]
