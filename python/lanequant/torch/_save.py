"""Saves a model with the command's guarantees: nothing is overwritten unasked, or half written."""

from os import PathLike
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import nn

from .._output import staged
from ._models import transformers_models, without_adapters
from ._stored import stored_tensors


def save(model: nn.Module, folder: str | PathLike[str], *, force: bool = False) -> None:
    """Writes what `save_pretrained` would, or for any other module the weights, for `load(into=)`.

    A model with an adapter is written whole, beside the adapter. A model that is already in the
    folder is replaced only with `force`. Other files stay.
    """
    model = getattr(model, "_orig_mod", model)  # from torch.compile
    with staged(folder, force=force) as draft:
        _write(model, draft)


def _write(model: Any, folder: Path) -> None:
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if packages.isdisjoint(("transformers", "peft", "sentence_transformers")) or not hasattr(
        model, "save_pretrained"
    ):
        tensors, metadata = stored_tensors(model)
        save_file(tensors, folder / "model.safetensors", metadata)
        return
    model.save_pretrained(str(folder))
    if (folder / "adapter_config.json").exists():
        without_adapters(next(iter(transformers_models(model).values()))).save_pretrained(folder)
