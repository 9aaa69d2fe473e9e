"""Quantises a float model in place."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from .._schemes import BlockSize
from ._config import FLAT_SCHEMES, METHOD, Config
from ._feedback import feed_errors_back
from ._layers import install
from ._models import Site, tied_sites, transformers_models
from ._plan import Plan
from ._rounding import Rounding
from ._trace import TOKENS, Trace
from ._transform import Transform


def quantize_(
    model: nn.Module,
    scheme: str,
    *,
    samples: Iterable[Any] | None = None,
    statistics: Mapping[str, Tensor] | None = None,
    transforms: Mapping[str, Transform] | None = None,
    head: bool = False,
    skip: str | Iterable[str] = (),
    block_size: BlockSize = None,
    precise: bool = False,
) -> None:
    """Quantises the model's linear layers and experts, except its output head and routers.

    scheme      "int4", "nvfp4", "mxfp4", "int8", "fp8", "mxfp8", "hif8", "w4a4" or "w4a4-mx"
    samples     batches as for `calibrate`, or from `generate_samples`. With them, the 4-bit schemes
                feed each rounding error into the weights that follow, which is the most accurate.
    statistics  from `calibrate`. They gain less than samples do, and take less time.
    transforms  for W4A4, which needs these, samples or statistics: see `flat_transforms`
    head        also takes the output head to int8, with the embedding if it is tied
    skip        shell patterns. A weight stays float if one matches any part of its name.
    block_size  a side, or (rows, columns), for int4, int8, fp8 and hif8
    precise     keeps 15 bits of the inputs to integer and 4-bit weights, in place of 8

    A layer that can't be quantised stays float, with a warning. After an error nothing has changed.
    """
    options: Any = {"head": head, "skip": skip, "block_size": block_size, "precise": precise}
    if samples is not None and statistics is not None:
        raise ValueError("give samples or statistics, not both: the samples give the statistics")
    if samples is not None and scheme in FLAT_SCHEMES:
        statistics = {}  # They are measured later.
    config = Config(str(scheme), statistics=statistics, transforms=transforms, **options)
    for owner in transformers_models(model).values():
        if (method := getattr(owner, "quantization_method", METHOD)) != METHOD:
            raise ValueError(
                f"the model is quantised by {method}: read it with lanequant.torch.load"
            )
    plan = Plan(model, config)
    if samples is None:
        replace(model, _round(model, plan))
    else:
        replace(model, feed_errors_back(model, plan, samples).parameters)


def _round(model: nn.Module, plan: Plan) -> dict[str, Tensor]:
    rounding = Rounding(model, plan)
    weights: dict[str, Tensor] = {}
    if plan.is_flat and not plan.config.transforms and (trace := _trace_any_tokens(model)):
        rounding.folds.find(trace, plan.importance)
    for group in tqdm(plan.groups(), desc="Quantising", disable=None, delay=1):
        weights |= rounding.weights(group)
    return weights | rounding.folds.vectors


def replace(model: nn.Module, parameters: Mapping[str, Tensor]) -> None:
    """Puts in the quantised weights, and the norms and biases that changed with them."""
    ties = tied_sites(model)
    weights: dict[Site, Tensor] = {}
    for name, tensor in parameters.items():
        if tensor.ndim == 1:
            model.get_parameter(name).data = tensor
        else:
            weights |= dict.fromkeys(ties[Site.named(model, name)], tensor)
    install(model, weights)


def _trace_any_tokens(model: Any) -> Trace | None:
    """A run to prove folds on, if the model needs nothing but text."""
    is_text = getattr(model, "main_input_name", None) == "input_ids"
    if not is_text or getattr(model, "input_modalities", "text") not in ("text", ("text",)):
        return None
    try:
        return Trace(model, torch.arange(TOKENS) % model.get_input_embeddings().weight.shape[0])
    except Exception:  # A model may raise anything for want of its other inputs.
        return None


def flat_transforms(model: nn.Module, statistics: Mapping[str, Tensor]) -> dict[str, Transform]:
    """The untrained transforms that "w4a4" would use, by weight name, as a start for learning.

    Layers with one input share one object.
    """
    rounding = Rounding(model, Plan(model, Config("w4a4", statistics=statistics)))
    groups = rounding.plan.groups()
    return {name: t for group in groups for name, t in rounding.transforms(group).items()}
