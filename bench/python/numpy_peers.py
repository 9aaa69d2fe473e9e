"""ml_dtypes, en_dtypes and NumKong convert between types; NumPy does the arithmetic around that."""

from collections.abc import Callable
from functools import partial
from typing import Any

import en_dtypes
import ml_dtypes
import numkong
import numpy as np
from jobs import GROUPS, LARGEST, Call, Job

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "hif8": en_dtypes.hifloat8,
}
NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
BELOW_AVX512 = ("serial", "haswell", "alder", "sierra")

Convert = Callable[[Any, str], Any]


def limit_to_avx2() -> None:
    for family, enabled in numkong.get_capabilities().items():
        if enabled and family not in BELOW_AVX512:
            numkong.disable_capability(family)


def by_dtype(x: Any, type_name: str) -> Any:
    return x.astype(DTYPES[type_name], copy=False)


def by_numkong(x: Any, type_name: str) -> Any:
    """Goes through raw addresses, since NumPy exports no buffer of ml_dtypes' types."""
    y = np.empty(x.shape, DTYPES[type_name])
    source = numkong.from_pointer(x.ctypes.data, x.size, NAMES[x.dtype])
    numkong.astype(source, type_name, out=numkong.from_pointer(y.ctypes.data, y.size, type_name))
    return y


def cast(job: Job, convert: Convert, x: Any) -> Any:
    return convert(x, job.target)


def block_quant(job: Job, convert: Convert, x: Any) -> Any:
    blocks = convert(x, "f32").reshape(job.blocked_shape)
    scale = np.abs(blocks).max((1, 3), keepdims=True) / np.float32(LARGEST[job.target])
    blocks /= scale
    return convert(blocks, job.target), scale


def block_dequant(job: Job, convert: Convert, x: Any, scale: Any) -> Any:
    blocks = convert(x.view(DTYPES[job.source]), "f32").reshape(job.blocked_shape)
    blocks *= scale[:, None, :, None]
    return convert(blocks, job.target)


def grouped_quant_max(job: Job, convert: Convert, x: Any, scale: Any, _ends: Any) -> Any:
    groups = convert(x, "f32").reshape(GROUPS, -1)
    amax = np.abs(groups).max(1)
    groups *= scale[:, None]
    np.clip(groups, -LARGEST[job.target], LARGEST[job.target], out=groups)
    return convert(groups, job.target), amax


FORMULAS: list[Callable[..., Any]] = [cast, block_quant, block_dequant, grouped_quant_max]


def peers(job: Job) -> dict[str, Call]:
    converters: dict[str, Convert] = {"ml_dtypes": by_dtype, "numkong": by_numkong}
    if "hif8" in (job.source, job.target):
        converters = {"en_dtypes": by_dtype}
    return {
        name: partial(formula, job, convert, *job.inputs)
        for formula in FORMULAS
        if formula.__name__ == job.operator
        for name, convert in converters.items()
    }
