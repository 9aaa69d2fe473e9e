"""A model to experiment on, so that the user's stays as it is whatever goes wrong."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only
from transformers import PreTrainedModel

from ._attention import knows_sdpa
from ._config import METHOD
from ._models import transformers_models


def twin_of(model: nn.Module) -> Any:
    """A copy that shares the weights' memory. Replace them, but never write to them."""
    shared = {id(p): nn.Parameter(p.detach(), False) for p in model.parameters()}
    twin = copy.deepcopy(model, shared).eval()
    for module in twin.modules():
        if isinstance(module, PreTrainedModel) and hasattr(module.config, "use_cache"):
            module.config.use_cache = False
    return twin


def use_our_attention(model: nn.Module) -> bool:
    """Returns whether the model can. PyTorch's own is slow in 16 bits on most CPUs."""
    owners = transformers_models(model).values()
    able = [owner for owner in owners if knows_sdpa(type(owner).__module__)]
    for owner in able:
        owner.set_attn_implementation(METHOD)
    return bool(able)


class InFloat32(TorchFunctionMode):
    """Runs a 16-bit model as if it were f32, by widening each parameter for each of its uses."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = tree_map_only(nn.Parameter, _widened, (args, kwargs or {}))
        return function(*args, **kwargs)


def _widened(parameter: Tensor) -> Tensor:
    return parameter.float() if parameter.dtype in (torch.bfloat16, torch.float16) else parameter
