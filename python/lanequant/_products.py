"""Products with quantised weights: packed once for `linear`, or as stored for `matmul`."""

from dataclasses import dataclass, field, replace
from typing import Any

from . import _memory, _native, _types
from ._arrays import (
    Array,
    ArrayT,
    Groups,
    Operand,
    Scales,
    Shape,
    block_scales,
    element_shape,
    groups,
    operand,
    optional,
    scales,
)
from ._call import call
from ._types import TypeLike


@dataclass(frozen=True, eq=False)
class PackedWeights:
    """A layer's weights from `linear_pack`, rearranged for this version and back end.

    A pickle or a copy holds them unpacked, so it loads on any CPU.
    """

    buffer: Any = field(repr=False)
    # The type and shape of each tensor that was packed, by its name in `linear_pack`.
    parts: dict[str, tuple[str, Shape]]
    w_row_block_size: int
    w_col_block_size: int
    isa: str

    @property
    def shape(self) -> Shape:
        """[N, K], or [G, N, K] for experts."""
        return self.parts["w"][1]

    @property
    def w_type(self) -> str:
        return self.parts["w"][0]

    @property
    def nbytes(self) -> int:
        return self.buffer.shape[0]

    def unpack(self, *, expert: int | None = None, rows: range | None = None) -> dict[str, Any]:
        """The tensors that were packed, by name: all of them, or of one expert, or of some rows."""
        arrays = self._unpack_to_numpy(expert, rows)
        if not _types.is_tensor(self.buffer):
            return arrays
        from ._torch_operators import as_tensor

        return {name: as_tensor(array, self.parts[name][0]) for name, array in arrays.items()}

    def _unpack_to_numpy(self, expert: int | None, rows: range | None) -> dict[str, Any]:
        *experts, height, _ = self.shape
        rows = range(height) if rows is None else rows
        if rows.step != 1 or not 0 <= rows.start <= rows.stop <= height:
            raise ValueError(f"rows is {rows}, which is not a run of the {height} rows")
        if expert is not None:
            if not (experts and 0 <= expert < experts[0]):
                raise ValueError(f"expert is {expert}, but the weights have shape {self.shape}")
            experts = [1]

        # The library fills tensors that have the shapes of the part that is wanted.
        block_height = self.w_row_block_size or max(height, 1)
        views = {}
        for name, (held, shape) in self.parts.items():
            if name != "w_tensor_scale":
                count = len(rows) if name == "w" else -(-len(rows) // block_height)
                shape = (*experts, count, shape[-1])
            elif shape != (1,):  # a tensor scale for each row
                shape = (len(rows) * (experts[0] if experts else 1),)
            views[name] = _memory.new_view(held, shape)
        tensors = {"packed": _memory.view(self.buffer, "int8"), **views}
        first = {"first_expert": expert, "first_row": rows.start}
        _native.run("linear_unpack", tensors, first, 1, self.isa)
        return {
            name: view.array[0] if expert is not None and view.array.ndim == 3 else view.array
            for name, view in views.items()
        }

    def __reduce__(self) -> tuple[Any, ...]:
        keywords = {
            "w_type": self.w_type,
            "w_row_block_size": self.w_row_block_size,
            "w_col_block_size": self.w_col_block_size,
            **self._unpack_to_numpy(None, None),
        }
        return _repack, (keywords, self.isa, _types.is_tensor(self.buffer))


def _repack(keywords: dict[str, Any], isa: str, as_tensor: bool) -> PackedWeights:
    """Loads a pickle. Pickles hold this function's name, so it must stay."""
    packed = linear_pack(**keywords, isa=isa if isa in _native.isas() else "auto")
    if not as_tensor:
        return packed
    import torch

    return replace(packed, buffer=torch.from_numpy(packed.buffer))


def linear_pack(
    w: Array,
    w_scale: Array | None = None,
    *,
    w_shift: Array | None = None,
    w_tensor_scale: Scales | None = None,
    w_type: TypeLike | None = None,
    w_row_block_size: int = 1,
    w_col_block_size: int = 128,
    threads: int = 1,
    isa: str = "auto",
) -> PackedWeights:
    """Packs weights for `linear`. A weight is (code * w_scale + w_shift) * w_tensor_scale.

    w is [N, K], or [G, N, K] for experts. `w_type` says what a uint8 w holds.
    """
    inputs = {
        "w": operand("w", w, w_type, "w_type"),
        **_scales(w, w_scale, w_shift, w_tensor_scale),
    }
    blocks = {"w_row_block_size": w_row_block_size, "w_col_block_size": w_col_block_size}
    buffer = call("linear_pack", inputs, blocks, threads, isa)
    parts = {
        name: (given.type, element_shape(*given))
        for name, given in inputs.items()
        if given is not None
    }
    return PackedWeights(buffer, parts, w_row_block_size, w_col_block_size, isa)


def weight_decode(
    w: ArrayT,
    w_scale: Array | None = None,
    *,
    w_shift: Array | None = None,
    w_tensor_scale: Scales | None = None,
    w_type: TypeLike | None = None,
    w_row_block_size: int = 1,
    w_col_block_size: int = 128,
    dst_type: TypeLike = "f32",
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns the values of the weights that `linear_pack` would take with these arguments."""
    inputs = {
        "w": operand("w", w, w_type, "w_type"),
        **_scales(w, w_scale, w_shift, w_tensor_scale),
    }
    blocks = {"w_row_block_size": w_row_block_size, "w_col_block_size": w_col_block_size}
    return call("weight_decode", inputs, {"dst_type": dst_type, **blocks}, threads, isa, out)


def weight_encode(
    x: ArrayT,
    w_scale: Array,
    *,
    dst_type: TypeLike,
    w_shift: Array | None = None,
    w_tensor_scale: Scales | None = None,
    w_row_block_size: int = 1,
    w_col_block_size: int = 128,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns the codes whose values are nearest to x, with the given scales and shifts."""
    inputs = {"x": operand("x", x), **_scales(x, w_scale, w_shift, w_tensor_scale)}
    blocks = {"w_row_block_size": w_row_block_size, "w_col_block_size": w_col_block_size}
    return call("weight_encode", inputs, {"dst_type": dst_type, **blocks}, threads, isa, out)


def feedback_quant(
    x: ArrayT,
    factor: Array,
    order: Array | None = None,
    *,
    dst_type: TypeLike = "int4",
    scale_type: TypeLike = "f32",
    w_scale: Array | None = None,
    w_tensor_scale: Scales | None = None,
    w_col_block_size: int = 128,
    threads: int = 1,
    isa: str = "auto",
    out: tuple[ArrayT, ArrayT] | None = None,
) -> tuple[ArrayT, ArrayT]:
    """Returns (y, scale) for a layer's weights, with each column's error fed into the later ones.

    The scale has no columns for "q4_k" and "q6_k", nor with w_col_block_size=0, which keeps
    `w_scale` [N, 1].
    """
    inputs = {
        "x": operand("x", x),
        "factor": operand("factor", factor),
        "order": optional("order", order),
        "w_scale": optional("w_scale", w_scale),
        "w_tensor_scale": scales("w_tensor_scale", w_tensor_scale, x),
    }
    types = {"dst_type": dst_type, "scale_type": scale_type}
    attributes = {**types, "w_col_block_size": w_col_block_size}
    return call("feedback_quant", inputs, attributes, threads, isa, out)


def _scales(
    like: Array, scale: Array | None, shift: Array | None, tensor_scale: Scales | None
) -> dict[str, Operand | None]:
    """The parts of an lq_weight besides its codes."""
    return {
        "w_scale": block_scales("w_scale", scale),
        "w_shift": optional("w_shift", shift),
        "w_tensor_scale": scales("w_tensor_scale", tensor_scale, like),
    }


def linear(
    x: ArrayT,
    weights: PackedWeights,
    bias: Array | None = None,
    *,
    expert_ids: Array | None = None,
    x_scale: Array | None = None,
    x_type: TypeLike | None = None,
    x_col_block_size: int = 32,
    precise: bool = False,
    dst_type: TypeLike = "f32",
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns x @ w.T + bias. With `expert_ids` [M, E] it returns each chosen expert's, [M, E, N].

    Integer and e2m1 weights multiply x quantised to int8, or to 15 bits if `precise`. x may come
    already quantised, with its `x_scale`; `x_type` then says what a uint8 x holds.
    """
    if not isinstance(weights, PackedWeights):
        raise TypeError(f"weights must come from linear_pack, not be {type(weights).__name__}")
    inputs = {
        "x": operand("x", x, x_type, "x_type"),
        "x_scale": block_scales("x_scale", x_scale),
        "bias": optional("bias", bias),
        "expert_ids": optional("expert_ids", expert_ids),
        "packed": Operand(weights.buffer, "int8"),
    }
    attributes = {
        "out_features": weights.shape[-2],
        "dst_type": dst_type,
        "x_col_block_size": x_col_block_size,
        "precise": precise,
    }
    return call("linear_packed", inputs, attributes, threads, isa, out)


def matmul(
    a: ArrayT,
    w: Array,
    w_scale: Array,
    group_list: Groups | None = None,
    *,
    a_scale: Array | None = None,
    a_type: TypeLike | None = None,
    w_type: TypeLike | None = None,
    a_col_block_size: int = 0,
    w_row_block_size: int = 1,
    w_col_block_size: int = 128,
    threads: int = 1,
    isa: str = "auto",
    out: ArrayT | None = None,
) -> ArrayT:
    """Returns a @ w.T as f32. With a `group_list`, each group of rows uses its own matrix of w.

    `a_type` and `w_type` say what a uint8 operand holds.
    """
    inputs = {
        "a": operand("a", a, a_type, "a_type"),
        "a_scale": block_scales("a_scale", a_scale),
        "w": operand("w", w, w_type, "w_type"),
        "w_scale": block_scales("w_scale", w_scale),
        "group_list": groups(group_list, a),
    }
    attributes = {
        "a_col_block_size": a_col_block_size,
        "w_row_block_size": w_row_block_size,
        "w_col_block_size": w_col_block_size,
    }
    return call("matmul", inputs, attributes, threads, isa, out)
