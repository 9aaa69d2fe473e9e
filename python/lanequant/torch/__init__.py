"""Runs quantised models in PyTorch, with weights that stay quantised.

    model = AutoModelForCausalLM.from_pretrained(name, quantization_config=Config("int4"))
    model = load("model-awq")                        # or from a checkpoint of any layout
    quantize_(model, "nvfp4")                        # or from any float model in memory

Importing it teaches transformers to load and save them. It needs the extra `lanequant[torch]`.
"""

from . import _attention, _quantizer  # noqa: F401 (they register themselves)
from ._cache import Cache
from ._calibrate import Statistics, calibrate
from ._config import Config
from ._fake_quant import fake_quant
from ._layers import Experts, Linear
from ._load import load
from ._quantize import flat_transforms, quantize_
from ._samples import generate_samples
from ._save import save
from ._tensor import QuantizedWeight
from ._transform import Transform

__all__ = [
    "Cache",
    "Config",
    "Experts",
    "Linear",
    "QuantizedWeight",
    "Statistics",
    "Transform",
    "calibrate",
    "fake_quant",
    "flat_transforms",
    "generate_samples",
    "load",
    "quantize_",
    "save",
]
