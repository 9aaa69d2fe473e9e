"""A cache of quantised keys and values, for `attn_implementation="lanequant"`.

transformers' cache layers join, cut and reorder plain tensors. Ours are those layers, with a tensor
that does the same to codes.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from transformers.cache_utils import DynamicCache, DynamicLayer

import lanequant as lq

from .. import _native
from ._operators import view_of

_CODES = {"hif8": "hif8", "fp8": "e4m3", "int8": "int8"}
_LARGEST = {"hif8": 15}  # hif8 is most precise below 16.
_SPARE_CELLS = 64  # Growth adds these and an eighth, so that a cell is copied about eight times.
_FACTS = ("__get__", "size", "numel", "dim")
_BY_SEQUENCE = (Tensor.index_select, Tensor.repeat_interleave)


@dataclass
class _Store:
    """Codes [B, G, S, D] as bytes and scales [B, G, S], with room after the `used` cells."""

    type: str
    codes: Tensor
    scale: Tensor
    used: int


class CachedStates(Tensor):
    """Keys or values [B, G, S, D]: a run of a store's cells."""

    store: _Store
    start: int
    stop: int
    newest: Tensor | None = None  # the last cells' floats, if they need a gradient

    def __new__(cls, store: _Store, start: int, stop: int, dtype: torch.dtype) -> "CachedStates":
        batch, heads, _, size = store.codes.shape
        states = Tensor._make_wrapper_subclass(cls, (batch, heads, stop - start, size), dtype=dtype)
        states.store, states.start, states.stop = store, start, stop
        return states

    def __init__(self, *args: Any) -> None:
        """`__new__` does the work, as for any tensor."""

    def parts(self) -> tuple[Tensor, Tensor]:
        cells = slice(self.start, self.stop)
        return self.store.codes[:, :, cells], self.store.scale[:, :, cells]

    def decode(self) -> Tensor:
        """For PyTorch's own functions. The gradient goes straight through to the newest cells."""
        codes, scale = self.parts()
        options: Any = {"src_type": self.store.type, "col_block_size": 0}
        values = lq.block_dequant(codes.flatten(0, 2), scale.reshape(-1, 1), **options)
        values = values.view(codes.shape).to(self.dtype)
        if self.newest is not None:
            values[:, :, -self.newest.shape[2] :] += self.newest - self.newest.detach()
        return values

    def _followed_by(self, new: Tensor) -> "CachedStates":
        store, start, stop, count = self.store, self.start, self.stop, new.shape[2]
        if new.shape[:2] + new.shape[3:] != self.shape[:2] + self.shape[3:]:
            raise ValueError(
                f"the cache holds {list(self.shape)}, which {list(new.shape)} can't follow"
            )
        # Cells that another tensor may see are never overwritten. Those behind a window are let go.
        room = store.codes.shape[2]
        if stop != store.used or stop + count > room or start > stop - start + _SPARE_CELLS:
            start, stop = 0, stop - start
            store = _new_store(store.type, new, (stop + count) * 9 // 8 + _SPARE_CELLS)
            store.codes[:, :, :stop], store.scale[:, :, :stop] = self.parts()
        store.used = stop + count
        store.codes[:, :, stop : store.used], store.scale[:, :, stop : store.used] = _encode(
            new, store.type
        )
        states = CachedStates(store, start, store.used, new.dtype)
        if new.requires_grad and torch.is_grad_enabled():
            states.newest = new
        return states

    def _each_part(self, function: Any, *args: Any, **kwargs: Any) -> "CachedStates":
        codes, scale = (function(part, *args, **kwargs) for part in self.parts())
        count = codes.shape[2]
        return CachedStates(_Store(self.store.type, codes, scale, count), 0, count, self.dtype)

    def _at(self, index: Any) -> "CachedStates | None":
        """None unless the index picks sequences, or a run of cells."""
        match index:
            case (Tensor(ndim=1) as sequences, rest) if rest is ...:
                return self._each_part(Tensor.__getitem__, sequences)
            case (*before, slice(step=None) as cells, last) if last == slice(None) and before in (
                [...],
                [last, last],
            ):
                kept = range(self.start, self.stop)[cells]
                return CachedStates(self.store, kept.start, kept.start + len(kept), self.dtype)
        return None

    def __deepcopy__(self, memo: Any) -> "CachedStates":
        return self._each_part(Tensor.clone)

    def __reduce_ex__(self, protocol: Any) -> Any:
        twin = self._each_part(Tensor.clone)
        return CachedStates, (twin.store, 0, twin.stop, self.dtype)

    def __repr__(self, **options: Any) -> str:
        return f"CachedStates({self.store.type} {list(self.shape)})"

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            match args:
                case ([CachedStates() as old, Tensor() as new],) if function is torch.cat:
                    if kwargs.get("dim") in (2, -2) and not isinstance(new, cls):
                        return old._followed_by(new)
                case (CachedStates() as states, index) if function is Tensor.__getitem__:
                    if (part := states._at(index)) is not None:
                        return part
                case (CachedStates() as states, *rest) if function in _BY_SEQUENCE:
                    if kwargs.get("dim", rest[0] if function is Tensor.index_select else None) == 0:
                        return states._each_part(function, *rest, **kwargs)
                case (CachedStates() as states,) if function is Tensor.zero_:
                    states.parts()[1].zero_()
                    return states
            if function.__name__ not in _FACTS and torch.is_grad_enabled():
                args, kwargs = tree_map_only(cls, _for_autograd, (args, kwargs))
            return function(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(
        cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Anything else reads decoded values, as other attention functions must."""
        if operator is torch.ops.aten.detach.default:
            return CachedStates(args[0].store, args[0].start, args[0].stop, args[0].dtype)
        if operator._schema.is_mutable and isinstance(args[0], cls):
            raise TypeError(f"{operator} can't change a quantised cache")
        hint = 'attn_implementation="lanequant" reads it in place'
        warnings.warn(f"A layer's cache is decoded at each step; {hint}.", stacklevel=1)
        args, kwargs = tree_map_only(cls, cls.decode, (args, kwargs or {}))
        return operator(*args, **kwargs)


def _for_autograd(states: CachedStates) -> Tensor:
    return states if states.newest is None else states.decode()


def _new_store(held: str, like: Tensor, cells: int) -> _Store:
    batch, heads, _, size = like.shape
    with torch.inference_mode(False):  # A cache may be filled in that mode, and then outside it.
        codes = torch.empty(batch, heads, cells, size, dtype=torch.uint8, device="cpu")
        return _Store(held, codes, codes.new_empty(codes.shape[:3], dtype=torch.float32), 0)


def _encode(states: Tensor, held: str) -> tuple[Tensor, Tensor]:
    """One scale for each head of each cell."""
    rows = states.contiguous().view(-1, states.shape[3])
    codes = rows.new_empty(states.shape, dtype=torch.uint8)
    scale = rows.new_empty(states.shape[:3], dtype=torch.float32)
    tensors = {
        "x": view_of("a cached tensor", rows),
        "y": (codes.data_ptr(), held, rows.shape, 0),
        "scale": (scale.data_ptr(), "f32", (len(rows), 1), 0),
    }
    options = {"row_block_size": 1, "col_block_size": 0, "dst_type_max": _LARGEST.get(held, 0)}
    _native.run("block_quant", tensors, options, torch.get_num_threads(), "auto")
    return codes, scale


class Cache(DynamicCache):
    """Keeps keys and values in "hif8", "fp8" or "int8". Pass it to a model as `past_key_values`.

    With the model's `config`, a layer with a sliding window keeps only that window.
    """

    def __init__(self, scheme: str = "int8", config: Any = None) -> None:
        if scheme not in _CODES:
            raise ValueError(f"scheme is {scheme!r}, which is not one of {', '.join(_CODES)}")
        super().__init__(config=config)
        self.scheme = scheme

    @torch.compiler.disable
    def update(
        self, keys: Tensor, values: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> Any:
        while self.layer_class_to_replicate and len(self.layers) <= layer_idx:
            self.layers.append(self.layer_class_to_replicate())
        layer = self.layers[layer_idx]
        if isinstance(layer, DynamicLayer) and not layer.is_initialized:
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = (
                CachedStates(_new_store(_CODES[self.scheme], like, 0), 0, 0, like.dtype)
                for like in (keys, values)
            )
        return super().update(keys, values, layer_idx, *args, **kwargs)

    @property
    def nbytes(self) -> int:
        """The memory that the keys and values hold, with their spare room."""
        held = [getattr(layer, name, None) for layer in self.layers for name in ("keys", "values")]
        stores = [states.store for states in held if isinstance(states, CachedStates)]
        return sum(store.codes.nbytes + store.scale.nbytes for store in stores)
