"""Prints each format's signal-to-noise ratio on normal data, as a Markdown table."""

from typing import Any

import numpy as np

import lanequant as lq

X = np.random.default_rng(0).standard_normal((1024, 4096), np.float32)


def report(operator: Any, block: int, dst_type: str, **options: float) -> None:
    codes, scale = operator(X, dst_type=dst_type, **options)
    decoded = lq.block_dequant(codes, scale, src_type=dst_type, col_block_size=block)
    decibels = 20 * np.log10(np.linalg.norm(X) / np.linalg.norm(decoded - X))
    bits = 8 * (codes.nbytes + scale.nbytes) / X.size
    call = ", ".join([dst_type, *(f"`{name}={value}`" for name, value in options.items())])
    print(f"| `{operator.__name__}` | {call} | {bits:g} | {decibels:.1f} |")


print(
    "| Operator | Format | Bits per value, with scales | Signal to noise, dB |\n|---|---|---|---|"
)
for dst_type in ("int8", "e4m3", "e5m2", "hif8"):
    report(lq.block_quant, 128, dst_type)
report(lq.block_quant, 128, "hif8", dst_type_max=15)
report(lq.block_quant, 128, "int4")
report(lq.mx_quant, 32, "e4m3")
report(lq.mx_quant, 32, "e2m1")
