"""Opens the state dicts and pickles of version 0.2.0, whose quantised weight was a module."""

import sys
import types
import warnings
from typing import Any, NoReturn

from torch import Tensor, nn

from ._codes import Codes
from ._tensor import QuantizedWeight
from ._transform import Transform

# The names that the tensors of `Codes` had after the weight's own.
_PARTS = {"codes": "w", "scale": "w_scale", "shift": "w_shift", "tensor_scale": "w_tensor_scale"}
_FACTORS = ("left", "right", "channel_scale", "clip_ratio")


def upgrade_state(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Replaces the parts of each weight. They don't name their scheme, so it is the module's."""
    for name, weight in module.named_parameters(prefix.removesuffix("."), remove_duplicate=False):
        if isinstance(weight, QuantizedWeight) and f"{name}.codes" in state:
            given = {key: state.pop(f"{name}.{key}", None) for key in (*_PARTS, *_FACTORS)}
            state[name] = _from_parts(
                name, weight, {k: t for k, t in given.items() if t is not None}
            )


def _from_parts(name: str, weight: QuantizedWeight, given: dict[str, Tensor]) -> QuantizedWeight:
    own = weight.codes()
    tensors = {part: given.pop(key) for key, part in _PARTS.items() if key in given}
    if _outline(tensors) != _outline(own.tensors):
        raise RuntimeError(f"{name} needs {_outline(own.tensors)}, but got {_outline(tensors)}")
    width, count = own.shape[-1], own.tensors["w_scale"].shape[-1]
    if count > 1 and sum(-(-width // size) == count for size in range(32, width, 32)) > 1:
        size = own.block_size[1]
        warnings.warn(
            f"{name} has no block size in this old state, so {size} is taken.", stacklevel=2
        )
    transform = Transform(**{key: t.clone() for key, t in given.items()}) if given else None
    codes = Codes(own.type, own.block_size, tensors)
    return QuantizedWeight(codes, weight.dtype, transform=transform, transposed=weight.transposed)


def _outline(tensors: Any) -> dict[str, str]:
    """The types and shapes that tell one scheme's tensors from another's."""
    return {
        name: f"{'float' if t.dtype.itemsize > 1 else t.dtype} {list(t.shape)}"
        for name, t in tensors.items()
    }


class _PickledWeight:
    """What an old pickle builds. The module that held it then takes `parameter` in its place."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        weight = QuantizedWeight(
            Codes.unpack(state["unpacked"]),
            state["_buffers"]["like"].dtype,
            **{key: state[key] for key in ("transform", "transposed", "precise")},
        )
        self.parameter = nn.Parameter(weight, requires_grad=False)
        # Any kind of module may be that holder, and is restored after its children.
        nn.Module.__setstate__ = _restore_module


_restore_any_module = nn.Module.__setstate__


def _restore_module(module: nn.Module, state: dict[str, Any]) -> None:
    _restore_any_module(module, state)
    for name, child in list(module._modules.items()):
        if isinstance(child, _PickledWeight):
            setattr(module, name, child.parameter)
            module.register_load_state_dict_pre_hook(upgrade_state)
    if vars(module).get("save_pretrained") is _refuse_save_pretrained:
        del module.save_pretrained


def _refuse_save_pretrained(*args: Any, **kwargs: Any) -> NoReturn:
    """Only its name matters: a model from transformers had this as its `save_pretrained`."""
    raise NotImplementedError


_old_module = types.ModuleType("lanequant.torch._weights")
vars(_old_module)["QuantizedWeight"] = _PickledWeight
sys.modules[_old_module.__name__] = _old_module
