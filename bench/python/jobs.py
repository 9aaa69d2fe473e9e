"""The cases that have peers in Python, with lq-bench's names, shapes and kind of data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import lanequant as lq

CASES = [
    "block_quant/bf16/e4m3/1x128",
    "block_quant/bf16/e5m2/1x128",
    "block_quant/f16/e4m3/1x128",
    "block_quant/bf16/e4m3/128x128",
    "block_quant/bf16/hif8/1x128",
    "grouped_quant_max/bf16/e4m3",
    "block_dequant/e4m3/bf16/128x128",
    "block_dequant/hif8/bf16/128x128",
    "quant/bf16/int8",
    "anti_quant/int8/f16",
    "anti_quant/int4/bf16",
    "mx_quant/bf16/e2m1",
    "cast/bf16/e4m3",
    "cast/f32/e4m3",
    "cast/f32/hif8",
    "cast/e4m3/f32",
    "flat_quant/bf16/int4/64x64",
    "flat_quant/bf16/int4/64x80",
    "flat_quant/bf16/int4/86x128",
    "flat_quant/bf16/int4/112x128",
    "flat_quant/bf16/int4/128x224",
    "matmul/bf16/e4m3/m1",
    "matmul/bf16/e2m1/m1",
    "matmul/bf16/e4m3/m256",
    "matmul/int4/int4/m256",
    *(f"linear/f32/{weights}/m{m}" for weights in ("int4", "int4_128") for m in (1, 16, 256)),
]
LARGEST = {"e4m3": 448.0, "e5m2": 57344.0, "hif8": 32768.0}
# The standard deviations that spread codes over each format's range.
SPREADS = {"e4m3": 112, "hif8": 4, "e2m1": 2, "int8": 32, "int4": 2.5}
GROUPS = 8  # of grouped_quant_max

Call = Callable[[], Any]


@dataclass
class Job:
    operator: str
    source: str
    target: str
    size: str
    shape: tuple[int, int]
    # The library's positional arguments, which the peers get too, and its keywords.
    inputs: tuple[Any, ...]
    options: dict[str, Any]

    def library(self, isa: str) -> Call:
        if self.operator == "linear":
            x, *weights = self.inputs
            call = partial(lq.linear, x, lq.linear_pack(*weights, **self.options, isa=isa))
        else:
            call = partial(getattr(lq, self.operator), *self.inputs, **self.options, isa=isa)
        return partial(call, out=call())

    @property
    def blocked_shape(self) -> tuple[int, int, int, int]:
        """x's shape with each block on axes 1 and 3."""
        rows, cols = self.shape
        height = min(self.options.get("row_block_size", 1), rows)
        width = self.options.get("col_block_size", 32)
        return rows // height, height, cols // width, width


def gaussian(type_name: str, *shape: int) -> Any:
    noise = np.random.default_rng(shape).standard_normal(shape, np.float32)
    return lq.cast(noise * SPREADS.get(type_name, 1), type_name)


def scales(typical: float, *shape: int) -> Any:
    return typical * (1 + gaussian("f32", *shape) / 8)


def matmul_job(source: str, target: str, m: int) -> Job:
    size, (n, k) = ("memory", (16384, 8192)) if m == 1 else ("cache", (4096, 4096))
    height, width = {"e4m3": (128, 128), "e2m1": (1, 32), "int4": (1, k)}[target]
    w = np.tile(gaussian(target, 256, k), (n // 256, 1))
    w_scale = scales(0.01, n // height, k // width)
    if target == "e2m1":
        w_scale = np.tile(lq.mx_quant(gaussian("f32", 256, k) / 32)[1], (n // 256, 1))
    options = {"w_type": target, "w_row_block_size": height, "w_col_block_size": width}
    if source == "int4":
        options |= {"a_type": source, "a_scale": scales(0.3, m, 1)}
    inputs = (gaussian(source, m, k), w, w_scale)
    return Job("matmul", source, target, size, (n, k), inputs, options)


def linear_job(target: str, m: int, n: int = 4096, k: int = 4096) -> Job:
    width = 128 if target == "int4_128" else 32
    scale = scales(0.01, n, k // width).astype(np.float16)
    inputs = (gaussian("f32", m, k), gaussian("int4", n, k), scale)
    options = {"w_type": "int4", "w_col_block_size": width}
    return Job("linear", "f32", target, "cache", (n, k), inputs, options)


def make_job(case: str) -> Job:
    operator, source, target, *rest = case.split("/")
    if operator == "matmul":
        return matmul_job(source, target, int(rest[0][1:]))
    if operator == "linear":
        return linear_job(target, int(rest[0][1:]))
    options: dict[str, Any] = {"dst_type": target}
    m, n = map(int, rest[0].split("x")) if rest else (0, 0)
    if operator == "flat_quant":
        factors = gaussian(source, m, m), gaussian(source, n, n)
        inputs = [gaussian(source, 64, m, n), *factors]
        return Job(operator, source, target, "cache", (64, m * n), tuple(inputs), options)

    rows, cols = 64, 4096
    inputs = [gaussian(source, rows, cols)]
    if source in ("hif8", "int4"):
        options["src_type"] = source
    if rest:
        options |= {"row_block_size": m, "col_block_size": n}
    if operator == "block_dequant":
        inputs.append(scales(0.01, -(-rows // m), cols // n))
    elif operator == "grouped_quant_max":
        inputs += [scales(80, GROUPS), np.arange(1, GROUPS + 1) * (rows // GROUPS)]
    elif operator in ("quant", "anti_quant"):
        inputs.append(scales(0.03, 1))
    return Job(operator, source, target, "cache", (rows, cols), tuple(inputs), options)
