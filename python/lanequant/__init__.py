"""CPU quantisation kernels for NumPy arrays and PyTorch tensors.

Every operator returns the kind of array that its first argument is, and takes these keywords:

    threads  how many threads to use
    isa      the back end: "auto" or one of `isas()`
    out      where to write the result; a tuple, where the result is one

int4 and e2m1 go two to a byte. Codes for which there is no dtype come back as uint8, and
`src_type` says what a uint8 input holds. A refused call raises ValueError and writes nothing.
"""

from . import _native
from ._blocks import block_dequant, block_quant, cast, mx_quant
from ._matrix import PackedFactors, flat_pack, flat_quant, flat_transform, matmul
from ._scaled import (
    amct_anti_quant,
    amct_deq_scale,
    amct_dequant,
    amct_quant,
    amct_weight_quant,
    anti_quant,
    grouped_quant_max,
    quant,
)

__all__ = [
    "PackedFactors",
    "amct_anti_quant",
    "amct_deq_scale",
    "amct_dequant",
    "amct_quant",
    "amct_weight_quant",
    "anti_quant",
    "block_dequant",
    "block_quant",
    "cast",
    "flat_pack",
    "flat_quant",
    "flat_transform",
    "grouped_quant_max",
    "isa_in_use",
    "isas",
    "matmul",
    "mx_quant",
    "quant",
]
__version__ = _native.version()


def isas() -> list[str]:
    """The back ends that this CPU can run."""
    return _native.isas()


def isa_in_use() -> str:
    """The back end that isa="auto" stands for."""
    return _native.isa_in_use()
