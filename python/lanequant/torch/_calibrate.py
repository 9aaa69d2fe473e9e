"""Measures the inputs of a model's layers on sample text."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from os import PathLike
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from tqdm.auto import tqdm

from ._models import Site, expert_weights, float_sites, transformers_models, unwrapped_name
from ._names import checkpoint_rows

# An expert that few tokens chose is pulled towards its layer's mean, by this many tokens' worth.
PRIOR_TOKENS = 16
GENERATED_TOKENS = 32


class Statistics(dict[str, torch.Tensor]):
    """The mean square of each input channel, for each weight by its name in the checkpoint."""

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a file for the command's `--importance`."""
        save_file({name: vector.clone() for name, vector in self.items()}, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Statistics":
        return cls(load_file(path))


class Squares:
    """Sums of the squares of a weight's inputs, for each expert. A linear layer is one expert."""

    def __init__(self, site: Site) -> None:
        experts = site.shape[0] if len(site.shape) == 3 else 1
        self.sums = torch.zeros(experts, site.shape[-1], dtype=torch.float64)
        self.tokens = torch.zeros(experts, 1, dtype=torch.float64)

    def add(self, x: torch.Tensor, expert: int = 0) -> None:
        x = x.reshape(-1, x.shape[-1])
        self.sums[expert] += x.float().square().sum(0).cpu()
        self.tokens[expert] += len(x)

    def means(self) -> torch.Tensor:
        overall = self.sums.sum(0) / self.tokens.sum()
        return ((self.sums + PRIOR_TOKENS * overall) / (self.tokens + PRIOR_TOKENS)).float()


def calibrate(model: nn.Module, batches: Iterable[Any]) -> Statistics:
    """Runs a float model on the batches, and returns statistics for `quantize_` or the command.

    A batch is the model's first argument, such as token ids [batch, length], or a mapping of its
    keyword arguments, such as a tokeniser's result. A model from sentence-transformers also takes a
    string or a list of them. Layers that never run are left out.
    """
    sites = float_sites(model)
    squares = {site: Squares(site) for site in sites.values()}
    padding = Padding()
    with ExitStack() as restore, torch.no_grad():
        for module in model.modules():
            restore.callback(setattr, module, "training", module.training)
        model.eval()
        for module in {site.module for site in sites.values()}:
            watch = _watch_linear if Site(module, "weight") in squares else _watch_experts
            hook = partial(watch, squares, padding)
            restore.enter_context(module.register_forward_pre_hook(hook, with_kwargs=True))
        for batch in tqdm(as_batches(batches), desc="Calibrating", disable=None, delay=1):
            run_batch(model, batch, padding)

    statistics = Statistics()
    for name, site in sites.items():
        if not squares[site].tokens.any():
            continue
        means = squares[site].means()
        if not means.isfinite().all():
            raise ValueError(f"the input of {name} is not finite on these batches")
        for key, experts in _experts_by_key(model, name, site).items():
            statistics[key] = means[experts].mean(0)
    if not statistics:
        raise ValueError("no float linear layer ran: give a float model and at least one batch")
    return statistics


def as_batches(batches: Iterable[Any]) -> Iterable[Any]:
    """A lone string or mapping is one batch."""
    return [batches] if isinstance(batches, str | Mapping) else batches


def run_batch(model: nn.Module, batch: Any, padding: "Padding") -> Any:
    if not isinstance(batch, torch.Tensor | Mapping):
        prepare = getattr(model, "preprocess", None) or getattr(model, "tokenize", None)
        if prepare is None:
            kinds = f"{type(model).__name__} can't take a {type(batch).__name__}"
            raise TypeError(
                f"{kinds}: a batch is a tensor, or a mapping such as a tokeniser's result"
            )
        batch = prepare([batch] if isinstance(batch, str) else batch)
    elif isinstance(batch, torch.Tensor) and batch.ndim == 1 and not batch.is_floating_point():
        batch = batch[None]
    padding.mask = batch.get("attention_mask") if isinstance(batch, Mapping) else None
    if isinstance(model, nn.Sequential):  # as sentence-transformers' models are
        return model(dict(batch) if isinstance(batch, Mapping) else batch)
    if getattr(getattr(model, "config", None), "is_encoder_decoder", False):
        return _run_both_halves(
            model, batch if isinstance(batch, Mapping) else {model.main_input_name: batch}
        )
    return model(**batch) if isinstance(batch, Mapping) else model(batch)


def _run_both_halves(model: Any, batch: Mapping[str, Any]) -> Any:
    """A decoder that has no input reads the encoder's tokens, or its own, as it does for speech."""
    if any(key == "labels" or key.startswith("decoder_input") for key in batch):
        return model(**batch)
    if "input_ids" in batch and hasattr(model, "get_decoder"):
        return model(**batch, decoder_input_ids=batch["input_ids"])
    if model.can_generate():
        return model.generate(**batch, max_new_tokens=GENERATED_TOKENS)
    return model(**batch)


def importance_of(
    statistics: Mapping[str, torch.Tensor], model: nn.Module, name: str, site: Site
) -> torch.Tensor | None:
    """The weight's statistics as [K], or [G, K] for experts. None if any are missing."""
    *experts, _, columns = site.shape
    importance = torch.empty(experts[0] if experts else 1, columns)
    for key, its_experts in _experts_by_key(model, name, site).items():
        key = key if key in statistics else name  # as the model at hand calls it
        if key not in statistics:
            return None
        vector = statistics[key]
        if vector.shape != (columns,) or not (vector.isfinite() & (vector >= 0)).all():
            raise ValueError(f"the statistics of {key} must be {columns} finite values, 0 or more")
        importance[its_experts] = vector.float()
    return importance.view(*experts, columns)


def _experts_by_key(model: nn.Module, name: str, site: Site) -> dict[str, Any]:
    """The checkpoint's tensors for a weight, each with an index of the experts that it holds."""
    owners = transformers_models(model)
    if len(owners) == 1:  # A wrapper's own names are in no checkpoint.
        prefix, owner = next(iter(owners.items()))
        inner = name.removeprefix(f"{prefix}.")
        if inner != name and inner.partition(".")[0] not in model._modules:
            model, name = owner, inner
    name = unwrapped_name(name)
    parts = checkpoint_rows(model, name, site)
    if not parts:
        return {name: slice(None)}
    return {key: (rows // site.shape[-2]).unique() for key, rows in parts.items()}


class Padding:
    """Leaves out the tokens that the current batch's attention mask hides."""

    mask: torch.Tensor | None = None

    def drop(self, x: torch.Tensor) -> torch.Tensor:
        x = x.reshape(-1, x.shape[-1])
        if self.mask is None or self.mask.numel() != len(x):
            return x
        return x[self.mask.flatten() != 0]


def _watch_linear(
    squares: dict[Site, Squares], padding: Padding, layer: nn.Module, args: Any, kwargs: Any
) -> None:
    x = [*args, *kwargs.values()][0]
    squares[Site(layer, "weight")].add(padding.drop(x))


def _watch_experts(
    squares: dict[Site, Squares], padding: Padding, experts: nn.Module, args: Any, kwargs: Any
) -> None:
    """No hook sees the second weight's input, so this computes it again."""
    x, chosen = map(padding.drop, [*args, *kwargs.values()][:2])
    first, second = (Site(experts, attribute) for attribute in expert_weights(experts))
    for expert in chosen.unique().tolist():
        tokens = x[(chosen == expert).any(1)]
        weight = first.weight[expert]
        hidden = activated(experts, expert, tokens @ (weight if first.transposed else weight.T))
        squares[first].add(tokens, expert)
        squares[second].add(hidden, expert)


def activated(experts: nn.Module, expert: int, product: torch.Tensor) -> torch.Tensor:
    """The input of an expert's second weight, from the product with its first."""
    if experts.has_bias:
        product = product + getattr(experts, f"{expert_weights(experts)[0]}_bias")[expert]
    return experts._apply_gate(product) if experts.has_gate else experts.act_fn(product)
