"""Attention over a cache that may be quantised."""

from ._arrays import Array, ArrayT, operand, optional
from ._call import call
from ._types import TypeLike


def attention(
    q: ArrayT,
    k: Array,
    v: Array,
    *,
    k_scale: Array | None = None,
    v_scale: Array | None = None,
    k_type: TypeLike | None = None,
    v_type: TypeLike | None = None,
    cells: Array | None = None,
    mask: Array | None = None,
    sinks: Array | None = None,
    scale: float = 0,
    soft_cap: float = 0,
    causal: bool = False,
    dst_type: TypeLike = "f32",
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns softmax(scale * q @ k.T + mask) @ v for each head, as [T, H, Dv].

    q is [T, H, D], k is [S, G, D] and v is [S, G, Dv], where G divides H. A cache in int8, e4m3 or
    hif8 has scales of [S, G]. For a batch, all but `sinks` have a further first axis. Transposed
    and broadcast views are read in place. `k_type` and `v_type` say what a uint8 cache holds.
    """
    others = {"k_scale": k_scale, "v_scale": v_scale, "cells": cells, "mask": mask, "sinks": sinks}
    inputs = {
        "q": operand("q", q),
        "k": operand("k", k, k_type, "k_type"),
        "v": operand("v", v, v_type, "v_type"),
        **{name: optional(name, array) for name, array in others.items()},
    }
    attributes = {"dst_type": dst_type, "scale": scale, "soft_cap": soft_cap, "causal": causal}
    return call("attention", inputs, attributes, threads, isa, out)
