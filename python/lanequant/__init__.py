"""CPU quantisation kernels for NumPy arrays and PyTorch tensors.

An operator returns the kind of array that its first argument is, and takes these keywords:

    threads  how many threads to use
    isa      the back end: "auto" or one of `isas()`
    out      the array to write to, or a tuple of arrays if there are several results

int4 and e2m1 go two to a byte. Codes for which there is no dtype come back as uint8, and
`src_type` says what a uint8 input holds. A refused call raises ValueError and writes nothing.
"""

from . import _native, _types, ascend
from ._attention import attention
from ._blocks import amax, block_dequant, block_quant, cast, mx_quant, nv_quant
from ._flat import PackedFactors, flat_dequant, flat_pack, flat_quant, flat_transform
from ._numbers import amct_deq_scale, nv_tensor_scale
from ._products import (
    PackedWeights,
    feedback_quant,
    linear,
    linear_pack,
    matmul,
    weight_decode,
    weight_encode,
)
from ._scaled import (
    amct_anti_quant,
    amct_dequant,
    amct_quant,
    amct_weight_quant,
    anti_quant,
    grouped_quant_max,
    quant,
)

__all__ = [
    "PackedFactors",
    "PackedWeights",
    "amax",
    "amct_anti_quant",
    "amct_deq_scale",
    "amct_dequant",
    "amct_quant",
    "amct_weight_quant",
    "anti_quant",
    "ascend",
    "attention",
    "block_dequant",
    "block_quant",
    "cast",
    "feedback_quant",
    "flat_dequant",
    "flat_pack",
    "flat_quant",
    "flat_transform",
    "grouped_quant_max",
    "isa_in_use",
    "isas",
    "linear",
    "linear_pack",
    "matmul",
    "mx_quant",
    "nv_quant",
    "nv_tensor_scale",
    "quant",
    "weight_decode",
    "weight_encode",
]
__version__ = _native.version()

# Registers the operators, so that an exported program can be loaded. If PyTorch is imported later,
# the first call on a tensor does this.
if _types.loaded_torch() is not None:
    from . import _torch_operators  # noqa: F401


def isas() -> list[str]:
    """The back ends that this CPU can run."""
    return _native.isas()


def isa_in_use() -> str:
    """The back end that isa="auto" stands for."""
    return _native.isa_in_use()
