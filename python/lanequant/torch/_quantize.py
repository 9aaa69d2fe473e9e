"""Quantises a float model in place."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

import lanequant as lq

from ._calibrate import importance_of
from ._codes import stack
from ._layers import install
from ._models import Site, float_sites, is_transformers_model, join, listing, tied_sites
from ._schemes import FLOAT_TYPES, FOUR_BIT, BlockSize, block_of, check_scheme, encode
from ._transform import MAX_SIDE, Transform, sides_of
from ._weights import QuantizedWeight

# A small error in a router's output changes which experts run.
_ROUTERS = ("gate", "*_gate", "*router*")

# Sibling layers with one input. Engines fuse them, so they share a tensor scale or a transform.
_FUSED = (
    ("q_proj", "k_proj", "v_proj"),
    ("query", "key", "value"),
    ("wq", "wk", "wv"),
    ("to_q", "to_k", "to_v"),
    ("gate_proj", "up_proj"),
    ("w1", "w3"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
)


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

    ties = tied_sites(model)
    layers, heads = _choose(model, ties, [skip] if isinstance(skip, str) else list(skip))
    if head and not heads:
        raise ValueError("head is set, but the model has no float output head")
    layers = _fitting(layers, four_bit=scheme in (*FOUR_BIT, "w4a4"))
    heads = _fitting(heads, four_bit=False) if head else {}
    if not layers and not heads:
        raise ValueError("the model has no float linear layer that can be quantised")
    _warn_if_mostly_unknown(model)

    amax = _shared_amax(layers | heads)
    importance = {}
    if statistics is not None and scheme in (*FOUR_BIT, "w4a4"):
        importance = _importance(model, layers, statistics)
    if scheme == "w4a4":
        transforms = _complete(transforms or {}, layers, importance)

    weights: dict[Site, QuantizedWeight] = {}
    for name, site in tqdm((layers | heads).items(), desc="Quantising", disable=None, delay=1):
        if site in weights:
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
    layers = _fitting(_choose(model, tied_sites(model), [])[0], four_bit=True)
    return _complete({}, layers, _importance(model, layers, statistics))


def _choose(
    model: nn.Module, ties: Mapping[Tensor, list[Site]], skip: list[str]
) -> tuple[dict[str, Site], dict[str, Site]]:
    """The ordinary layers, and the output heads."""
    sites = float_sites(model)
    skipped = set()
    for pattern in skip:
        matches = [site for name, site in sites.items() if fnmatchcase(name, f"*{pattern}*")]
        if not matches:
            raise ValueError(f"skip has {pattern!r}, which matches no float linear layer")
        skipped |= {site.module for match in matches for site in ties[match.weight]}

    output = model.get_output_embeddings() if is_transformers_model(model) else None
    modules = {site.module for site in sites.values()}
    layers: dict[str, Site] = {}
    heads: dict[str, Site] = {}
    for name, site in sites.items():
        path = name.split(".")[:-1] or [""]
        is_router = any(fnmatchcase(path[-1], p) for p in _ROUTERS) or "router" in path
        others = [other for other, _ in ties[site.weight] if other not in modules]
        if site.module in skipped or is_router:
            continue
        if not all(isinstance(other, nn.Embedding) for other in others):
            continue  # An unknown module shares the weight, and may need a real tensor.
        is_head = others or site.module is output or path[-1].endswith("head")
        (heads if is_head else layers)[name] = site
    return layers, heads


def _fitting(sites: dict[str, Site], four_bit: bool) -> dict[str, Site]:
    """Leaves out the modules that our kernels can't run."""
    problems = {}
    for name, site in sites.items():
        weight = site.weight
        if not weight.is_cpu:
            raise ValueError(f"{name} is on {weight.device}, but lanequant runs on the CPU")
        if weight.dtype not in FLOAT_TYPES:
            problems[name] = f"its type is {weight.dtype}"
        elif not weight.numel():
            problems[name] = "it is empty"
        elif four_bit and site.shape[-1] % 2:
            problems[name] = "its width is odd"
    if problems:
        warnings.warn(f"These weights stay float:{listing(problems)}", stacklevel=3)
    unfit = {sites[name].module for name in problems}
    return {name: site for name, site in sites.items() if site.module not in unfit}


def _warn_if_mostly_unknown(model: nn.Module) -> None:
    """Small matrices in other modules are usual. Large ones mean that little is saved."""
    known = {site.module for site in float_sites(model).values()}
    unknown, balance = {}, 0
    for name, module in model.named_modules():
        if isinstance(module, QuantizedWeight):
            balance += module.shape.numel()
        for attribute, weight in module.named_parameters(recurse=False):
            if weight.ndim < 2 or isinstance(module, nn.Embedding):
                continue
            balance += weight.numel() if module in known else -weight.numel()
            if module not in known:
                unknown[join(name, attribute)] = f"it is in a {type(module).__name__}"
    if balance < 0:
        warnings.warn(f"Most of the model stays float:{listing(unknown)}", stacklevel=3)


def _fused_sets(sites: Mapping[str, Site]) -> list[list[str]]:
    sets = defaultdict(list)
    for name, site in sites.items():
        parent, _, leaf = name.removesuffix(".weight").rpartition(".")
        siblings = next((names for names in _FUSED if leaf in names), leaf)
        sets[parent, siblings, site.shape[-1], len(site.shape)].append(name)
    return list(sets.values())


def _shared_amax(sites: Mapping[str, Site]) -> dict[str, float]:
    """The largest magnitude in each weight's fused set. It refuses NaN and infinity."""
    own = {name: lq.amax(site.weight.detach()) for name, site in sites.items()}
    for name, amax in own.items():
        if not amax.isfinite():
            raise ValueError(f"{name} holds NaN or infinity")
    return {
        name: max(own[other].item() for other in names)
        for names in _fused_sets(sites)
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


def _complete(
    given: Mapping[str, Transform], sites: Mapping[str, Site], importance: Mapping[str, Tensor]
) -> dict[str, Transform]:
    """Adds untrained transforms to the given ones. Experts have none."""
    dense = {name: site for name, site in sites.items() if len(site.shape) == 2}
    if given and given.keys().isdisjoint(dense):
        raise ValueError(f"the transforms are not this model's: it has no {next(iter(given))}")
    generator = torch.Generator().manual_seed(0)
    transforms: dict[str, Transform] = {}
    problems: dict[str, str] = {}
    for names in _fused_sets(dense):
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
    if problem := transform.problem(site.shape[-1]):
        raise ValueError(f"{name} can't be quantised: {problem}")
    folded = transform.fold(site.weight.detach())
    if not lq.amax(folded).isfinite():
        raise ValueError(f"{name} can't be quantised: its transform has no finite inverse")
    return QuantizedWeight(encode(folded, "int4", 0), site.weight.dtype, transform=transform)
