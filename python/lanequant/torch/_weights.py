"""A quantised weight, in the place where a module had its float parameter."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

import lanequant as lq

from . import _operators
from ._codes import Codes
from ._registration import is_watched
from ._schemes import FLOAT_TYPES
from ._transform import Transform

# The names that the tensors of `Codes` have in a state dict.
_STATE_NAMES = {
    "w": "codes",
    "w_scale": "scale",
    "w_shift": "shift",
    "w_tensor_scale": "tensor_scale",
}


class QuantizedWeight(nn.Module):
    """Holds a weight once, packed for this CPU. Copies, pickles and state dicts hold it unpacked.

    Models often read a layer's `weight` themselves, so this also acts as a read-only tensor:
    `F.linear` and `F.embedding` run on the codes, and anything else gets the decoded values.
    """

    def __init__(
        self,
        codes: Codes,
        dtype: torch.dtype,
        *,
        transform: Transform | None = None,
        transposed: bool = False,
        precise: bool = False,
    ) -> None:
        super().__init__()
        self.transform, self.transposed, self.precise = transform, transposed, precise
        *experts, self.outputs, self.inputs = codes.shape
        sides = (self.inputs, self.outputs) if transposed else (self.outputs, self.inputs)
        self.shape = torch.Size((*experts, *sides))
        # This empty tensor has the model's type, even after `half()`. The scales keep their own.
        self.register_buffer("like", torch.empty(0, dtype=dtype), persistent=False)
        self._hold(codes.pack())

    def _hold(self, packed: lq.PackedWeights) -> None:
        self.register_buffer("packed", packed.buffer, persistent=False)
        self.layout = _operators.layout_of(packed)
        self.code_type = packed.w_type
        self.block_size = packed.w_row_block_size, packed.w_col_block_size

    def codes(self) -> Codes:
        return Codes.unpack(_operators.packed_weights(self.packed, self.layout))

    def decode(self, dtype: torch.dtype | None = None) -> Tensor:
        """The float weight that this stands for, by default in the model's type."""
        values = torch.ops.lanequant.decode(self.packed, self.layout)
        if self.transform is not None:
            values = self.transform.unfold(values)
        return (values.mT if self.transposed else values).to(dtype or self.dtype)

    def multiply(self, x: Tensor, bias: Tensor | None, expert_ids: Tensor | None = None) -> Tensor:
        """x @ w.T + bias. With `expert_ids` [M, E], each chosen expert's output as [M, E, N]."""
        operators = torch.ops.lanequant if is_watched(x, bias) else _operators
        packed, transform = self._buffers["packed"], self.transform
        if transform is None:
            return operators.linear(
                x, packed, bias, expert_ids, self.layout, self.outputs, self.precise
            )
        factors = transform.left, transform.right, transform.channel_scale, transform.clip_ratio
        return operators.flat_linear(x, packed, bias, *factors, self.layout, self.outputs)

    def extra_repr(self) -> str:
        rows, columns = self.block_size
        flat = ", after FlatQuant to int4" if self.transform else ""
        return f"{list(self.shape)}, {self.code_type} in {rows}x{columns} blocks{flat}"

    # ---- As a tensor ----

    requires_grad = False

    @property
    def dtype(self) -> torch.dtype:
        return self.like.dtype

    @property
    def device(self) -> torch.device:
        return self.like.device

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        weight = args[1] if len(args) > 1 else None
        if isinstance(weight, QuantizedWeight) and len(weight.shape) == 2:
            if function is nn.functional.linear:
                return weight.multiply(args[0], args[2] if len(args) > 2 else kwargs.get("bias"))
            plain_rows = weight.block_size[0] == 1 and weight.transform is None
            if function is nn.functional.embedding and plain_rows and not kwargs.get("max_norm"):
                rows = torch.ops.lanequant.embedding(args[0], weight.packed, weight.layout)
                return rows.to(weight.dtype)
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, QuantizedWeight) and _writes(function.__name__):
            raise TypeError(f"{function.__name__} would change a quantised weight")
        args, kwargs = tree_map_only(QuantizedWeight, QuantizedWeight.decode, (args, kwargs))
        return function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or _writes(name) or not hasattr(Tensor, name):
            return super().__getattr__(name)
        return getattr(self.decode(), name)

    def __getitem__(self, index: Any) -> Tensor:
        return self.decode()[index]

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.decode() @ other

    def to(self, *args: Any, **kwargs: Any) -> Any:
        return self.decode().to(*args, **kwargs)

    def float(self) -> Any:
        return self.decode(torch.float32)

    # ---- Converting, copying and saving ----

    def _apply(self, *args: Any, **kwargs: Any) -> "QuantizedWeight":
        packed = self._buffers["packed"]
        super()._apply(*args, **kwargs)
        if self._buffers["packed"].dtype != packed.dtype:  # `Module.type` converts integers too.
            self._buffers["packed"] = packed
        return self

    def __getstate__(self) -> dict[str, Any]:
        packed = _operators.packed_weights(self.packed, self.layout)
        return {**super().__getstate__(), "_buffers": {"like": self.like}, "unpacked": packed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        packed = state.pop("unpacked")
        super().__setstate__(state)
        self._hold(packed)

    def _state(self) -> dict[str, Tensor]:
        state = {_STATE_NAMES[name]: tensor for name, tensor in self.codes().tensors.items()}
        if self.transform is not None:
            state |= {
                name: torch.as_tensor(value, dtype=torch.float32)
                for name, value in vars(self.transform).items()
            }
        return state

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        # torch.export would take these entries for tensors that it must trace.
        if not torch.compiler.is_compiling():
            destination.update({prefix + name: tensor for name, tensor in self._state().items()})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        own = self._state()
        given = {key[len(prefix) :]: t for key, t in state_dict.items() if key.startswith(prefix)}
        missing_keys += [prefix + name for name in own if name not in given]
        unexpected_keys += [prefix + name for name in given if name not in own]
        if not given:
            return
        if _outline(given) != _outline(own):
            error_msgs.append(f"{prefix[:-1]} needs {_outline(own)}, but got {_outline(given)}")
            return
        tensors = {name: given.pop(key) for name, key in _STATE_NAMES.items() if key in given}
        self._hold(Codes(self.code_type, self.block_size, tensors).pack())
        if self.transform is not None:
            self.transform = Transform(**{name: t.clone() for name, t in given.items()})


def _writes(name: str) -> bool:
    """Whether a tensor's method or attribute is a way to change it."""
    return name == "data" or (name.endswith("_") and not name.endswith("__"))


def _outline(state: dict[str, Tensor]) -> dict[str, str]:
    """The types and shapes that tell one scheme's tensors from another's."""
    return {
        name: f"{'float' if t.dtype in FLOAT_TYPES else t.dtype} {list(t.shape)}"
        for name, t in state.items()
    }
