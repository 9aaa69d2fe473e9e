"""Runs quantised models in PyTorch, with weights that stay quantised.

    model = load("model-nvfp4")                      # from a checkpoint
    statistics = calibrate(model, batches)           # or from a float model
    quantize_(model, "w4a4", statistics=statistics)
    save(model, "model-w4a4")

It needs the extra `lanequant[torch]`.
"""

from .. import _torch_operators  # noqa: F401 (it makes the library use PyTorch's threads)
from ._calibrate import Statistics, calibrate
from ._layers import Experts, Linear
from ._load import load
from ._quantize import flat_transforms, quantize_
from ._save import save
from ._schemes import fake_quant
from ._transform import Transform
from ._weights import QuantizedWeight

__all__ = [
    "Experts",
    "Linear",
    "QuantizedWeight",
    "Statistics",
    "Transform",
    "calibrate",
    "fake_quant",
    "flat_transforms",
    "load",
    "quantize_",
    "save",
]
