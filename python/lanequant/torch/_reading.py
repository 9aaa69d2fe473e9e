"""Reads a checkpoint's weights for a model, and keeps quantised all that our layers can run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers.modeling_utils import load_state_dict

from .._checkpoint import Checkpoint, Weight
from .._torch_operators import as_tensor
from ._codes import Codes, can_stack, stack
from ._models import Site, join, layer_sites
from ._names import Names, Target
from ._tensor import QuantizedWeight
from ._transform import Transform


class NeedsFloats(Exception):
    """Says why a weight has to be float."""


class Pickles:
    """PyTorch's own files, as a checkpoint of floats."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._tensors = {key: t for file in files for key, t in load_state_dict(str(file)).items()}
        self.weights = {key: Weight(tuple(t.shape)) for key, t in self._tensors.items()}

    def read(self, name: str, dst_type: Any) -> Tensor:
        return self._tensors[name]


def stored_keys(files: Sequence[Path]) -> set[str]:
    """The tensors in the files, scales and all."""
    keys: set[str] = set()
    for file in files:
        if file.suffix == ".safetensors":
            with safe_open(file, "pt") as opened:
                keys.update(opened.keys())
        else:
            keys.update(Pickles([file]).weights)
    return keys


class Reading:
    """Finds the stored tensors for each of a model's weights. The model may be without memory."""

    def __init__(self, files: Sequence[Path], stored: set[str], names: Names) -> None:
        self.names, self.stored = names, stored
        self.checkpoint: Any = (
            Checkpoint(files[0].parent, files=[file.name for file in files])
            if files and files[0].suffix == ".safetensors"
            else Pickles(files)
        )
        self.sources: dict[str, dict[str, Target]] = {}
        self.unused = []  # quantised weights; transformers reports the floats
        for key, weight in self.checkpoint.weights.items():
            if target := names.target(key, weight.shape):
                self.sources.setdefault(target.name, {})[key] = target
            elif weight.scheme:
                self.unused.append(key)
        self.decoded: dict[str, str] = {}  # by the checkpoint's names, with the reasons
        self._sites = layer_sites(names.model)
        for name, module in names.model.named_modules():
            if isinstance(module, nn.Embedding):
                self._sites[join(name, "weight")] = Site(module, "weight")

    def parts(self) -> set[str]:
        """The stored tensors that are no weights themselves, such as scales.

        The reader takes GPTQ's biases of zeros for such, but the model may have a use for them.
        """
        others = self.stored - self.checkpoint.weights.keys()
        return {key for key in others if not (key.endswith(".bias") and self.names.target(key, ()))}

    def needs_us(self, name: str) -> bool:
        """Whether transformers can't read this weight: it is quantised, or oddly named."""
        weights = self.checkpoint.weights
        return any(weights[key].scheme or key not in self.stored for key in self.sources[name])

    def outputs(self, name: str) -> list[str]:
        """The weight, and any others that transformers cuts from the same stored tensor."""
        targets = self.sources[name]
        if not any(target.rearranged for target in targets.values()):
            return [name]
        weights = self.checkpoint.weights
        return list(
            self.names.convert(targets, lambda key: torch.empty(weights[key].shape, device="meta"))
        )

    def is_whole(self, name: str, site: Site) -> bool:
        """Whether a float weight is stored in the model's shape, or as a stack's experts."""
        weights = self.checkpoint.weights
        fits = [
            target.place or (not target.rearranged and weights[key].shape == site.weight.shape)
            for key, target in self.sources.get(name, {}).items()
        ]
        return bool(fits) and all(fits)

    def element_size(self, name: str) -> float | None:
        """About the bytes for each value of a weight that will stay quantised, or else None."""
        weight = self.checkpoint.weights[next(iter(self.sources[name]))]
        if name not in self._sites or not weight.scheme or weight.why_decoded:
            return None
        return 0.5625 if "4" in weight.scheme.replace("e4m3", "") else 1

    def read(self, name: str, dtype: torch.dtype, precise: bool) -> dict[str, Tensor]:
        """The weight's `outputs`, by name."""
        targets = self.sources[name]
        try:
            return {name: self._quantised(name, targets, dtype, precise)}
        except NeedsFloats as reason:
            coded = [key for key in targets if self.checkpoint.weights[key].scheme]
            self.decoded |= dict.fromkeys(coded, str(reason))
        exact = dtype if dtype in (torch.bfloat16, torch.float16) else torch.float32
        return self.names.convert(
            targets, lambda key: as_tensor(self.checkpoint.read(key, exact)).to(dtype)
        )

    def _quantised(
        self, name: str, targets: Mapping[str, Target], dtype: torch.dtype, precise: bool
    ) -> QuantizedWeight:
        if (site := self._sites.get(name)) is None:
            raise NeedsFloats("it is not in a plain linear layer, embedding or stack of experts")
        keys = _in_stack_order(name, targets, site)
        for key in keys:
            stored = self.checkpoint.weights[key]
            if not stored.scheme:
                raise NeedsFloats(f"{key} is float")
            if stored.why_decoded:
                raise NeedsFloats(stored.why_decoded)
            if targets[key].rearranged or stored.transposed != site.transposed:
                raise NeedsFloats("transformers rearranges it")
            if stored.is_flat and not isinstance(site.module, nn.Linear):
                raise NeedsFloats("only linear layers run FlatQuant")

        parts = [self._codes(key) for key in keys]
        # An embedding is read by the row, and the parts of a stack need blocks of one height.
        if isinstance(site.module, nn.Embedding) or len({p.block_size for p in parts}) > 1:
            parts = [_with_row_scales(part) for part in parts]
        if not can_stack(parts):
            raise NeedsFloats("its experts are stored in different ways")
        codes = parts[0] if targets[keys[0]].place is None else stack(parts, site.shape[0])
        transform = self._transform(keys[0], codes.shape[-1])
        return QuantizedWeight(
            codes, dtype, transform=transform, transposed=site.transposed, precise=precise
        )

    def _codes(self, key: str) -> Codes:
        operands = self.checkpoint.operands(key)
        held = operands.pop("w_type")
        block_size = operands.pop("w_row_block_size"), operands.pop("w_col_block_size")
        return Codes(held, block_size, {name: as_tensor(array) for name, array in operands.items()})

    def _transform(self, key: str, channels: int) -> Transform | None:
        if not self.checkpoint.weights[key].is_flat:
            return None
        found = {name: as_tensor(a) for name, a in self.checkpoint.flat_factors(key).items()}
        transform = Transform(
            found["left_trans"],
            found["right_trans"],
            found.get("channel_scale", torch.ones(channels)),
            float(found.get("clip_ratio", 1)),
        )
        if problem := transform.problem(channels):
            raise NeedsFloats(problem)
        return transform


def _with_row_scales(codes: Codes) -> Codes:
    if codes.block_size[0] == 1:
        return codes
    return codes.take(torch.arange(codes.shape[0]), keep_blocks=False)


def _in_stack_order(name: str, targets: Mapping[str, Target], site: Site) -> list[str]:
    """The checkpoint's tensors for a weight: one, or as many for each expert."""
    places = sorted(target.place for target in targets.values() if target.place)
    if not places:
        if len(targets) > 1:
            raise NeedsFloats("transformers joins it with other tensors")
        return list(targets)
    matrices = range(max(matrix for _, matrix in places) + 1)
    wanted = [(expert, matrix) for expert in range(site.shape[0]) for matrix in matrices]
    if places != wanted or len(places) != len(targets):
        odd = sorted({expert for expert, _ in set(places) ^ set(wanted)})
        raise ValueError(f"{name} has missing or unused tensors for the experts {odd}")
    return sorted(targets, key=lambda key: targets[key].place or ())
