"""Prints each format's signal-to-noise ratio on normal data, as a Markdown table."""

from typing import Any

import numpy as np

import lanequant as lq

X = np.random.default_rng(0).standard_normal((1024, 4096), np.float32)


def decibels(dst_type: str, block: int, codes: Any, scale: Any, tensor_scale: Any = 1) -> str:
    decoded = lq.block_dequant(
        codes, scale, src_type=dst_type, col_block_size=block, tensor_scale=tensor_scale
    )
    return f"{20 * np.log10(np.linalg.norm(X) / np.linalg.norm(decoded - X)):.1f}"


def report(operator: Any, block: int, dst_type: str, **options: Any) -> None:
    call = ", ".join([dst_type, *(f"`{name}={value}`" for name, value in options.items())])
    if operator is not lq.nv_quant:
        options["dst_type"] = dst_type
    outputs = operator(X, **options)
    bits = 8 * sum(array.nbytes for array in outputs) / X.size
    plain, searched = decibels(dst_type, block, *outputs), ""
    if dst_type in ("int4", "e2m1"):
        searched = decibels(dst_type, block, *operator(X, search=True, **options))
    print(f"| `{operator.__name__}` | {call} | {bits:.3g} | {plain} | {searched} |")


print("| Operator | Format | Bits per value, with scales | Signal to noise, dB | With `search` |")
print("|---|---|---|---|---|")
for dst_type in ("int8", "e4m3", "e5m2", "hif8"):
    report(lq.block_quant, 128, dst_type)
report(lq.block_quant, 128, "hif8", dst_type_max=15)
report(lq.mx_quant, 32, "e4m3")
report(lq.block_quant, 128, "int4")
report(lq.block_quant, 32, "int4", col_block_size=32)
report(lq.mx_quant, 32, "e2m1")
report(lq.nv_quant, 16, "e2m1")
