"""Makes `from_pretrained` and `save_pretrained` know our weights."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.quantizers import AutoHfQuantizer, HfQuantizer, register_quantizer

from ._config import METHOD, Config
from ._layers import Linear
from ._loading import Loading
from ._models import adapters_in, holds_quantised_weights, without_adapters
from ._names import take_over_renaming
from ._stored import stored_tensors
from ._tensor import QuantizedWeight
from ._values import become


@register_quantizer(METHOD)
class Quantizer(HfQuantizer):
    def __init__(self, quantization_config: Config, **options: Any) -> None:
        # All that transformers reads is float, whatever the checkpoint holds.
        super().__init__(quantization_config, **{**options, "pre_quantized": False})
        self._loading: Any = None

    def validate_environment(self, *args: Any, device_map: Any = None, **options: Any) -> None:
        places = device_map.values() if isinstance(device_map, dict) else ()
        if others := {str(place) for place in places} - {"cpu"}:
            raise ValueError(
                f"device_map puts a part of the model on {', '.join(sorted(others))}, "
                "but a quantised model must fit in the CPU's memory"
            )

    def adjust_max_memory(self, max_memory: dict[Any, Any]) -> dict[Any, Any]:
        return {place: size for place, size in max_memory.items() if place == "cpu"}

    def param_element_size(self, model: Any, param_name: str, param: Tensor) -> float:
        return (self._loading and self._loading.element_size(param_name)) or param.element_size()

    def preprocess_model(self, model: Any, dtype: Any = None, **options: Any) -> None:
        """It doesn't set `is_quantized`, which would forbid `half()` and `float()`."""
        model.quantization_method = METHOD
        self._loading = Loading(model, self.quantization_config, dtype, options["checkpoint_files"])

    def update_weight_conversions(self, weight_conversions: list[Any], *_: Any) -> list[Any]:
        if self._loading is None:
            return weight_conversions
        return [self._loading.hide(weight_conversions), *weight_conversions]

    def postprocess_model(self, model: Any, **options: Any) -> Any:
        loading, self._loading = self._loading, None
        loading.finish()
        model.config.quantization_config = self.quantization_config
        return model

    def get_state_dict_and_metadata(self, model: Any) -> tuple[Any, dict[str, str]]:
        if getattr(model, "_hf_peft_config_loaded", False):
            return None, {}  # transformers saves the adapter alone.
        weights = [p for p in model.parameters() if isinstance(p, QuantizedWeight)]
        take_over_renaming(model, bool(weights))
        model.hf_quantizer = self  # to undo that, should all the weights become float
        if not weights:
            vars(model.config).pop("quantization_config", None)
            return None, {}
        model.config.quantization_config = Config(precise=any(w.precise for w in weights))
        if adapters_in(model):
            warnings.warn(
                "This saves the model without its adapter, unlike lanequant.torch.save.",
                stacklevel=3,
            )
            model = without_adapters(model)
        return stored_tensors(model)

    def dequantize(self, model: Any, dtype: torch.dtype | None = None) -> Any:
        for module in model.modules():
            parameters = list(module.parameters(recurse=False))
            for weight in parameters:
                if isinstance(weight, QuantizedWeight):
                    become(weight, weight.decode(dtype).contiguous())
            if type(module) is Linear:
                module.__class__ = nn.Linear
            if getattr(module, "checks_quantised_states", False):
                for parameter in parameters:
                    parameter.requires_grad_(parameter.is_floating_point())
        take_over_renaming(model, False)
        for name in ("hf_quantizer", "quantization_method"):
            vars(model).pop(name, None)
        vars(model.config).pop("quantization_config", None)
        return model if dtype is None else model.to(dtype)

    def is_serializable(self, *_: Any, **__: Any) -> bool:
        return True

    @property
    def is_trainable(self) -> bool:
        return True

    @property
    def is_compileable(self) -> bool:
        return True


class _QuantizerIfNeeded:
    """The `hf_quantizer` of any model that holds our weights, unless it was loaded with one.

    A model can come by them unawares: it may be a part of a quantised model, be built around one,
    or have a layer replaced. Other models still lack this attribute.
    """

    def __get__(self, model: nn.Module | None, owner: type) -> Quantizer:
        if model is None or "_modules" not in vars(model) or not holds_quantised_weights(model):
            raise AttributeError("hf_quantizer")
        return Quantizer(Config())


def _merge_configs(stored: Any, given: Any) -> Any:
    """We read other quantisers' layouts too, so a caller's `Config` overrules the checkpoint's."""
    return given if isinstance(given, Config) else _merge_other_configs(stored, given)


# transformers has no way to register these two.
PreTrainedModel.hf_quantizer = _QuantizerIfNeeded()
_merge_other_configs = AutoHfQuantizer.merge_quantization_configs
AutoHfQuantizer.merge_quantization_configs = staticmethod(_merge_configs)
