"""The float model and its files."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import save_file
from torch import Tensor

from .._checkpoint import Checkpoint
from .._torch_operators import as_tensor
from ..torch._codes import FLOAT_TYPES
from ..torch._load import class_of, folder_with_config, take_quantisation
from ..torch._models import listing
from ..torch._names import as_stored
from ..torch._tensor import QuantizedWeight
from ._memory import check_memory

# Other copies of the weights, which a hub's repository may hold beside the safetensors.
_UNNEEDED = [
    "*/*",
    "*.bin",
    "*.gguf",
    "*.h5",
    "*.msgpack",
    "*.onnx",
    "*.ot",
    "*.pt",
    "*.pth",
    "*.tflite",
]


class Source:
    def __init__(self, name: str, tokens: int, trust_remote_code: bool) -> None:
        self.name, self._trust = name, {"trust_remote_code": trust_remote_code}
        self.folder = folder_with_config(name, "", {})
        if (Path(name) / "adapter_config.json").exists():
            raise ValueError(f"{name} holds an adapter: merge it into its model first")
        config = transformers.AutoConfig.from_pretrained(self.folder, **self._trust)
        if take_quantisation(config):
            raise ValueError(
                f"{name} is quantised: give its float model, or run lanequant dequantize"
            )
        self._class = class_of(config, trust_remote_code)
        dtype = config.dtype if config.dtype in FLOAT_TYPES else torch.float32
        build = getattr(self._class, "_from_config", None)
        with torch.device("meta"):
            self.outline = (
                build(config, dtype=dtype)
                if build
                else self._class.from_config(config, dtype=dtype, **self._trust)
            )
        check_memory(self.outline, tokens)

        if not Path(name).exists():
            snapshot_download(name, ignore_patterns=_UNNEEDED)
        with Checkpoint(self.folder) as checkpoint:
            self.shapes = {key: weight.shape for key, weight in checkpoint.weights.items()}
        self.files = sorted(self.folder.glob("*.safetensors"))
        self.size = sum(file.stat().st_size for file in self.files)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder, **self._trust)

    def load(self) -> Any:
        model, report = self._class.from_pretrained(
            self.folder, dtype="auto", output_loading_info=True, **self._trust
        )
        if missing := dict.fromkeys(sorted(report["missing_keys"]), "missing"):
            raise ValueError(f"{self.name} doesn't fit {type(model).__name__}:{listing(missing)}")
        outline = {name: p.detach().to("meta") for name, p in model.named_parameters()}
        if unknown := sorted(self.as_stored(model, outline).keys() - self.shapes.keys()):
            raise ValueError(f"transformers would save {unknown[0]}, which {self.name} lacks")
        return model

    def key(self, name: str) -> str:
        """A checkpoint may have the base model's prefix where the model hasn't, or the reverse."""
        prefix = f"{self.outline.base_model_prefix}."
        keys = (name, name.removeprefix(prefix), prefix + name)
        return next((key for key in keys if key in self.shapes), name)

    def as_stored(self, model: Any, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Some of the model's tensors, with the names and shapes that the checkpoint has."""
        return {self.key(name): tensor for name, tensor in as_stored(model, tensors).items()}

    def read(self, keys: Iterable[str]) -> dict[str, Tensor]:
        with Checkpoint(self.folder) as checkpoint:
            return {key: as_tensor(checkpoint.read(key)) for key in keys}

    @contextmanager
    def copy_with(self, model: Any, scratch: Path) -> Iterator[Path]:
        """A folder like the source, but with the model's weights. Quantised ones are in bf16."""
        with TemporaryDirectory(dir=scratch) as parent:
            folder = Path(parent, Path(self.name).absolute().name)
            folder.mkdir()
            for path in self.folder.absolute().iterdir():
                if ".safetensors" not in path.name:
                    (folder / path.name).symlink_to(path)
            left = set(self.shapes)
            # A file for each block saves memory.
            blocks = groupby(model.named_parameters(), lambda item: re.findall(r"\d+", item[0])[:1])
            for number, (_, block) in enumerate(blocks):
                tensors = self.as_stored(model, {name: _values(p) for name, p in block})
                tensors = {key: tensor.contiguous().clone() for key, tensor in tensors.items()}
                save_file(tensors, folder / f"model-{number:05}.safetensors")
                left -= tensors.keys()
            save_file(self.read(left), folder / "model-unused.safetensors")
            yield folder


def _values(weight: Tensor) -> Tensor:
    return weight.decode(torch.bfloat16) if isinstance(weight, QuantizedWeight) else weight.detach()
