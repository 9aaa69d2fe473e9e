"""Writes the command's compressed-tensors folder, with our codes in it."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from torch import Tensor

import lanequant as lq

from .._output import check_output, write_model
from .._schemes import choose_layers, encode
from ..torch._config import Config
from ..torch._names import checkpoint_rows
from ..torch._plan import Plan
from ..torch._tensor import QuantizedWeight
from ._source import Source

# The layers that the writer makes of a stack's experts, where loaders want them apart.
_STACKED = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}


class Folder:
    """The command's rules choose the layers, since they know what each loader can read."""

    gguf_format = None

    def __init__(self, source: Source, path: Path, scheme: str, force: bool) -> None:
        self._source, self._path, self._scheme, self._force = source, path, scheme, force
        check_output(source.folder, path, force=force)
        self._block, self._layers = choose_layers(scheme, source.shapes, source=source.folder)
        self._parts: dict[str, dict[str, Tensor]] = {}  # each weight's tensors, and their rows

    def plan(self, model: Any) -> Plan:
        plan = Plan(model, Config(self._scheme))
        for name, site in plan.layers.items():
            stored = checkpoint_rows(model, name, site) or {}
            parts = {k: rows for item in stored.items() for k, rows in self._split(*item).items()}
            if parts and not site.transposed and all(map(self._is_chosen, parts)):
                self._parts[name] = parts
        if not self._parts:
            raise ValueError(f"{self._source.name} has no layer that a folder can hold quantised")
        plan.layers = {name: plan.layers[name] for name in self._parts}
        return plan

    @property
    def groups(self) -> list[list[str]]:
        """The weights that share a tensor scale."""
        groups = defaultdict(list)
        for name, parts in self._parts.items():
            groups[frozenset(self._layers[key].scale_set for key in parts)].append(name)
        return list(groups.values())

    def write(self, model: Any, head_inputs: list[Tensor]) -> None:
        """A folder's head stays float, so its inputs are not needed."""
        tensors: dict[str, Any] = {}
        floats = {}
        for name, weight in model.named_parameters():
            if isinstance(weight, QuantizedWeight):
                codes = weight.codes()
                tensors |= {
                    key: codes.take(rows).tensors for key, rows in self._parts[name].items()
                }
            else:
                floats[name] = weight.detach()
        floats = self._source.as_stored(model, floats)
        known = floats.keys() | {k for k in self._source.shapes if self._keys_of(k)[0] in tensors}
        floats |= self._source.read(self._source.shapes.keys() - known)
        is_transposed = model.config.model_type.startswith("llama4")
        for key, tensor in floats.items():
            is_split = self._keys_of(key) != [key]
            tensors |= self._split(key, tensor.mT if is_split and is_transposed else tensor)
        self._round_the_rest(tensors)
        write_model(
            self._source.folder, self._path, self._scheme, self._block, tensors, force=self._force
        )

    def _round_the_rest(self, tensors: dict[str, Any]) -> None:
        """The command also quantises weights that are no layers, such as Llama 4's experts."""
        sets = defaultdict(list)
        for key, tensor in tensors.items():
            if isinstance(tensor, Tensor) and self._is_chosen(key):
                sets[self._layers[key].scale_set].append(key)
        for keys in sets.values():
            amax = max(lq.amax(tensors[key]).item() for key in keys)
            for key in keys:
                tensors[key] = encode(tensors[key], self._scheme, self._block, amax=amax)

    def _is_chosen(self, key: str) -> bool:
        return key in self._layers and not self._layers[key].why_float

    def _keys_of(self, key: str) -> list[str]:
        """The writer's names for a stored tensor: its own, or those of a stack's layers."""
        parent, _, last = key.rpartition(".")
        if key in self._layers or key not in self._source.shapes:
            return [key]
        experts = range(self._source.shapes[key][0])
        return [f"{parent}.{i}.{layer}.weight" for i in experts for layer in _STACKED[last]]

    def _split(self, name: str, rows: Tensor) -> dict[str, Tensor]:
        """`rows` has a stored tensor's rows, or their numbers."""
        key = self._source.key(name)
        if (keys := self._keys_of(key)) == [key]:
            return {key: rows}
        return dict(zip(keys, rows.flatten(0, 1).chunk(len(keys)), strict=True))
