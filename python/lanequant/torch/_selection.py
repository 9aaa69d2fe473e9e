"""Chooses which of a model's weights to quantise."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase

from torch import Tensor, nn

from ._models import Site, float_sites, is_transformers_model, join, listing
from ._schemes import FLOAT_TYPES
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


def choose(
    model: nn.Module, ties: Mapping[Tensor, list[Site]], skip: list[str]
) -> tuple[dict[str, Site], dict[str, Site]]:
    """Returns the ordinary layers and the output heads, without routers and skipped layers."""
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
        if site.module in skipped or is_router:
            continue
        tied_to = [other for other, _ in ties[site.weight] if other not in modules]
        if not all(isinstance(other, nn.Embedding) for other in tied_to):
            continue  # An unknown module shares the weight, and may need a real tensor.
        is_head = tied_to or site.module is output or path[-1].endswith("head")
        (heads if is_head else layers)[name] = site
    return layers, heads


def fitting(sites: dict[str, Site], four_bit: bool) -> dict[str, Site]:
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


def warn_if_mostly_float(model: nn.Module) -> None:
    """Warns if most of the weights are in modules that we can't replace. Embeddings don't count."""
    known = {site.module for site in float_sites(model).values()}
    unknown = {}
    balance = 0  # the weights that can be quantised, less those that can't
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


def fused_sets(sites: Mapping[str, Site]) -> list[list[str]]:
    """Groups the weights' names by `_FUSED`. Any other weight is a set by itself."""
    sets = defaultdict(list)
    for name, site in sites.items():
        parent, _, leaf = name.removesuffix(".weight").rpartition(".")
        siblings = next((names for names in _FUSED if leaf in names), leaf)
        sets[parent, siblings, site.shape[-1], len(site.shape)].append(name)
    return list(sets.values())
