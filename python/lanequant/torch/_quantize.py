"""Quantises a float model in place."""

import warnings
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

import lanequant as lq

from ._calibrate import importance_of
from ._codes import stack
from ._layers import install
from ._models import Site, listing, tied_sites
from ._schemes import FOUR_BIT, BlockSize, block_of, check_scheme, encode
from ._selection import choose, fitting, fused_sets, warn_if_mostly_float
from ._transform import MAX_SIDE, Transform, sides_of
from ._weights import QuantizedWeight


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
    check_scheme(scheme, block_size, others=["w4a4"])
    if scheme == "w4a4" and statistics is None and transforms is None:
        raise ValueError("w4a4 needs statistics=calibrate(model, batches), or transforms")
    if scheme != "w4a4" and transforms is not None:
        raise ValueError(f"transforms are for w4a4, not for {scheme}")

    four_bit = scheme in (*FOUR_BIT, "w4a4")
    ties = tied_sites(model)
    layers, heads = choose(model, ties, [skip] if isinstance(skip, str) else list(skip))
    if head and not heads:
        raise ValueError("head is set, but the model has no float output head")
    layers = fitting(layers, four_bit)
    heads = fitting(heads, four_bit=False) if head else {}
    if not layers and not heads:
        raise ValueError("the model has no float linear layer that can be quantised")
    warn_if_mostly_float(model)

    amax = _shared_amax(layers | heads)
    importance = {}
    if statistics is not None and four_bit:
        importance = _importance(model, layers, statistics)
    if scheme == "w4a4":
        transforms = _with_untrained(transforms or {}, layers, importance)

    weights: dict[Site, QuantizedWeight] = {}
    for name, site in tqdm((layers | heads).items(), desc="Quantising", disable=None, delay=1):
        if site in weights:  # It is tied to an earlier one.
            continue
        if name in heads:
            weight = _quantised(site, "int8", None, None, None, precise)
        elif transforms and name in transforms:
            weight = _flattened(name, site, transforms[name])
        else:
            own = "int4" if scheme == "w4a4" else scheme
            weight = _quantised(site, own, block_size, importance.get(name), amax[name], precise)
        weights |= dict.fromkeys(ties[site.weight], weight)
    install(model, weights)


def flat_transforms(model: nn.Module, statistics: Mapping[str, Tensor]) -> dict[str, Transform]:
    """The untrained transforms that "w4a4" would use, by weight name, as a start for learning.

    Layers with one input share one object.
    """
    layers = fitting(choose(model, tied_sites(model), [])[0], four_bit=True)
    return _with_untrained({}, layers, _importance(model, layers, statistics))


def _shared_amax(sites: Mapping[str, Site]) -> dict[str, float]:
    """The largest magnitude in each weight's fused set. It refuses NaN and infinity."""
    own = {name: lq.amax(site.weight.detach()) for name, site in sites.items()}
    for name, amax in own.items():
        if not amax.isfinite():
            raise ValueError(f"{name} holds NaN or infinity")
    return {
        name: max(own[other].item() for other in names)
        for names in fused_sets(sites)
        for name in names
    }


def _importance(
    model: nn.Module, sites: Mapping[str, Site], statistics: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    found = {name: importance_of(statistics, model, name, site) for name, site in sites.items()}
    missing = [name for name, vector in found.items() if vector is None]
    if missing and len(missing) == len(found):
        raise ValueError(f"the statistics are not this model's: they lack {missing[0]}")
    if missing:
        lacking = listing(dict.fromkeys(missing, "no statistics"))
        warnings.warn(f"These weights are quantised less well:{lacking}", stacklevel=3)
    return {name: vector for name, vector in found.items() if vector is not None}


def _with_untrained(
    given: Mapping[str, Transform], sites: Mapping[str, Site], importance: Mapping[str, Tensor]
) -> dict[str, Transform]:
    """Adds untrained transforms to the given ones. Experts have none."""
    dense = {name: site for name, site in sites.items() if len(site.shape) == 2}
    if given and given.keys().isdisjoint(dense):
        raise ValueError(f"the transforms are not this model's: it has no {next(iter(given))}")
    generator = torch.Generator().manual_seed(0)
    transforms: dict[str, Transform] = {}
    problems: dict[str, str] = {}
    for names in fused_sets(dense):
        channels = dense[names[0]].shape[-1]
        known = [importance[name] for name in names if name in importance]
        if max(sides_of(channels)) > MAX_SIDE:
            problems |= dict.fromkeys(names, f"{channels} has no two factors of at most {MAX_SIDE}")
        elif not known:
            problems |= dict.fromkeys(names, "no statistics or transform")
        else:
            weight = torch.cat([dense[name].weight.detach() for name in names])
            transform = Transform.untrained(weight, torch.stack(known).mean(0), generator)
            transforms |= dict.fromkeys(names, transform)
    if problems := {name: why for name, why in problems.items() if name not in given}:
        warnings.warn(f"These layers get int4 without FlatQuant:{listing(problems)}", stacklevel=3)
    return transforms | {name: given[name] for name in dense if name in given}


def _quantised(
    site: Site,
    scheme: str,
    block_size: BlockSize,
    importance: Tensor | None,
    amax: float | None,
    precise: bool,
) -> QuantizedWeight:
    weight = site.weight.detach().mT if site.transposed else site.weight.detach()
    if weight.ndim == 2:
        codes = encode(weight, scheme, block_size, importance=importance, amax=amax)
    else:
        # Checkpoints hold the gate's and the up projection's rows apart, so blocks should too.
        height = site.shape[1] // (2 if site.attribute == "gate_up_proj" else 1)
        block_size = block_of(scheme, block_size, (height, site.shape[2]))
        vectors = [None] * len(weight) if importance is None else importance
        experts = [
            encode(matrix, scheme, block_size, importance=vector)
            for matrix, vector in zip(weight, vectors, strict=True)
        ]
        codes = stack(experts, len(experts))
    return QuantizedWeight(codes, weight.dtype, transposed=site.transposed, precise=precise)


def _flattened(name: str, site: Site, transform: Transform) -> QuantizedWeight:
    """A W4A4 weight: it absorbs the transform's inverse, and has one scale for each row."""
    if problem := transform.problem(site.shape[-1]):
        raise ValueError(f"{name} can't be quantised: {problem}")
    folded = transform.fold(site.weight.detach())
    if not lq.amax(folded).isfinite():
        raise ValueError(f"{name} can't be quantised: its transform has no finite inverse")
    return QuantizedWeight(encode(folded, "int4", 0), site.weight.dtype, transform=transform)
