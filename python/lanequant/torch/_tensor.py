"""A quantised weight, as a tensor."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from . import _operators
from ._codes import Codes
from ._product import multiply
from ._transform import Transform, unfolded
from ._values import Values, View, assign, become, run_on_values

aten = torch.ops.aten

_FACTORS = ("left", "right", "channel_scale")
_SETTINGS = ("form", "outputs", "transposed", "precise", "clip_ratio")

# Functions that need no values, or that `__torch_dispatch__` answers with the same codes.
_WITHOUT_VALUES = frozenset(
    """
    __get__ __set__ __delete__ __len__ __hash__ __dir__ dim ndimension size numel nelement
    stride storage_offset dim_order element_size get_device has_names result_type
    is_floating_point is_complex is_signed is_contiguous is_conj is_neg is_inference is_pinned
    is_same_size _has_compatible_shallow_copy_type _is_view requires_grad_ retain_grad
    register_hook backward grad register_post_accumulate_grad_hook detach detach_ clone
    contiguous to cpu cuda type type_as half bfloat16 float double untyped_storage storage
    access_subclass_inner_tensor
    """.split()  # noqa: SIM905
)
_PROPERTIES_WITH_VALUES = {getattr(Tensor, name).__get__ for name in ("T", "mT", "H", "mH", "data")}


class QuantizedWeight(Tensor):
    """A float tensor that is held as codes, packed for this CPU. Its pickles hold them unpacked.

    Products and embeddings run on the codes, and other functions get the decoded values. A write
    turns the weight into an ordinary float tensor.
    """

    packed: Tensor  # It never changes, so copies share it.
    form: str  # the rest of a `PackedWeights`, as text
    outputs: int
    transposed: bool  # The shape is [..., K, N], though the codes are [..., N, K].
    precise: bool
    clip_ratio: float | None  # With it come the `_FACTORS` of a `Transform`.
    origin: Any = None  # the tensor that this was detached from, which its writes must reach
    copy_in_use: Any = None  # a weak reference to its `Values`

    def __new__(
        cls,
        codes: Codes,
        dtype: torch.dtype,
        *,
        transform: Transform | None = None,
        transposed: bool = False,
        precise: bool = False,
    ) -> "QuantizedWeight":
        if not isinstance(codes, Codes):
            raise TypeError("a QuantizedWeight is made from codes: use quantize_ or from_float")
        packed = codes.pack()
        *experts, outputs, inputs = codes.shape
        shape = (*experts, inputs, outputs) if transposed else (*experts, outputs, inputs)
        clip_ratio = None if transform is None else transform.clip_ratio
        settings = _operators.form_of(packed), outputs, transposed, precise, clip_ratio
        tensors = {name: getattr(transform, name) for name in _FACTORS if transform is not None}
        return cls.__tensor_unflatten__(
            {"packed": packed.buffer, **tensors}, (dtype, settings), shape
        )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` does the work, as for any tensor."""

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        names = ["packed", *(() if self.clip_ratio is None else _FACTORS)]
        return names, (self.dtype, tuple(getattr(self, name) for name in _SETTINGS))

    @staticmethod
    def __tensor_unflatten__(tensors: Any, facts: Any, shape: Any, strides: Any = None) -> Any:
        dtype, settings = facts
        with torch.inference_mode(False):  # Otherwise no parameter could be detached in that mode.
            weight = Tensor._make_wrapper_subclass(
                QuantizedWeight, shape, dtype=dtype, device="cpu"
            )
        vars(weight).update(tensors, **dict(zip(_SETTINGS, settings, strict=True)))
        return weight

    def like(self, dtype: torch.dtype) -> "QuantizedWeight":
        """Another tensor with these codes."""
        names, (_, settings) = self.__tensor_flatten__()
        tensors = {name: getattr(self, name) for name in names}
        return self.__tensor_unflatten__(tensors, (dtype, settings), self.shape)

    # ---- The codes and their values ----

    def codes(self) -> Codes:
        return Codes.unpack(_operators.packed_weights(self.packed, self.form))

    @property
    def transform(self) -> Transform | None:
        if self.clip_ratio is None:
            return None
        return Transform(self.left, self.right, self.channel_scale, self.clip_ratio)

    @property
    def is_mx(self) -> bool:
        return '"e8m0"' in self.form

    def decode(self, dtype: torch.dtype | None = None) -> Tensor:
        """The values as an ordinary tensor, by default in this one's type."""
        values = self.unfold(torch.ops.lanequant.decode(self.packed, self.form))
        return (values.mT if self.transposed else values).to(dtype or self.dtype)

    dequantize = decode

    def unfold(self, rows: Tensor) -> Tensor:
        """Takes rows that multiply the transformed input to rows that multiply the input."""
        if self.clip_ratio is None:
            return rows
        return unfolded(rows, self.left, self.right, self.channel_scale)

    def describe(self) -> str:
        """The scheme in words. Weights that can take each other's codes have the same."""
        packed = _operators.packed_weights(self.packed, self.form)
        sizes = packed.w_row_block_size, packed.w_col_block_size
        rows, columns = (
            min(n or side, side) for n, side in zip(sizes, packed.shape[-2:], strict=True)
        )
        scales = packed.parts["w_scale"][0]
        return (
            f"{packed.w_type} {list(self.shape)} in {rows}x{columns} blocks"
            + (f" with {scales} scales" if scales in ("e4m3", "e8m0") else "")
            + ("" if self.clip_ratio is None else ", after FlatQuant")
        )

    def __repr__(self, **options: Any) -> str:
        return f"QuantizedWeight({self.describe()}, dtype={self.dtype})"

    # ---- Copies ----

    def __deepcopy__(self, memo: Any) -> Tensor:
        weight = _current(self)
        if not isinstance(weight, QuantizedWeight):
            return weight.clone()
        return _with_role(
            weight.like(self.dtype), isinstance(self, nn.Parameter), self.requires_grad
        )

    def __reduce_ex__(self, protocol: Any) -> Any:
        weight = _current(self)
        if not isinstance(weight, QuantizedWeight):
            return weight.__reduce_ex__(protocol)
        codes, transform = weight.codes(), weight.transform
        # The pickle module can't load 8-bit floats.
        tensors = {name: (t.view(torch.uint8), t.dtype) for name, t in codes.tensors.items()}
        state = {
            "codes": (codes.type, codes.block_size, tensors),
            "transform": transform and vars(transform),
            "options": {
                "dtype": self.dtype,
                "transposed": self.transposed,
                "precise": self.precise,
            },
            "role": (isinstance(self, nn.Parameter), self.requires_grad),
        }
        return _unpickle, (state,)

    # ---- PyTorch's functions ----

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if function in _SPECIAL:
                result = _SPECIAL[function](*args, **kwargs)
                if result is not NotImplemented:
                    return result
            name = getattr(function, "__name__", "").removesuffix(".default")
            if name in _WITHOUT_VALUES and function not in _PROPERTIES_WITH_VALUES:
                return function(*args, **kwargs)
            weights = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, cls)]
            is_traced = any(type(weight.packed) is not Tensor for weight in weights)
            learns = any(weight.requires_grad for weight in weights) and torch.is_grad_enabled()
            if is_traced or (learns and function != Tensor.data.__get__):
                return function(*args, **kwargs)
            if name.startswith("new_") or name.endswith("_like"):
                return function(_blank(args[0]), *args[1:], **kwargs)
            args, kwargs = tree_map_only(cls, _current, (args, kwargs))
        return run_on_values(function, args, kwargs, (cls, View))

    @classmethod
    def __torch_dispatch__(
        cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Serves autograd and the tracers, which call operators past `__torch_function__`."""
        kwargs = kwargs or {}
        if operator in (aten.detach.default, aten.alias.default):
            alias = args[0].like(args[0].dtype)
            alias.origin = args[0] if args[0].origin is None else args[0].origin
            return alias
        if operator in (aten.clone.default, aten._to_copy.default):
            weight, dtype = _current(args[0]), kwargs.get("dtype") or args[0].dtype
            device = torch.device(kwargs.get("device") or "cpu").type
            if device == "meta":
                return operator(_blank(weight), **kwargs)
            if device == "cpu" and dtype.is_floating_point and dtype.itemsize > 1:
                return weight.like(dtype) if isinstance(weight, cls) else operator(weight, **kwargs)
            if device != "cpu" and isinstance(weight, nn.Parameter):
                warnings.warn(
                    "Quantised weights become float when they leave the CPU.", stacklevel=1
                )
        elif (result := operator.decompose(*args, **kwargs)) is not NotImplemented:
            return result  # Inference mode leaves this step out.

        decoded = []

        def decode(weight: QuantizedWeight) -> Tensor:
            weight = _current(weight)
            if isinstance(weight, QuantizedWeight):
                decoded.append((weight, weight.decode().contiguous()))
                return decoded[-1][1]
            return weight

        plain_args, plain_kwargs = tree_map_only(cls, decode, (args, kwargs))
        result = operator(*plain_args, **plain_kwargs)
        if operator._schema.is_mutable and not all(now.equal(w.decode()) for w, now in decoded):
            raise TypeError(f"{operator} can't change a quantised weight here")
        return result


def _current(weight: Any) -> Any:
    """What a detached weight stands for now: its origin may have new codes, or be float."""
    with torch._C.DisableTorchFunctionSubclass():
        origin = weight.origin
        if origin is None or origin.dtype != weight.dtype or origin.shape != weight.shape:
            return weight
        return origin if isinstance(origin, QuantizedWeight) else origin.detach()


def _blank(tensor: Tensor) -> Tensor:
    """A tensor of this shape and type, whose memory is never touched."""
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)


def _with_role(weight: Tensor, is_parameter: bool, requires_grad: bool) -> Tensor:
    return (
        nn.Parameter(weight, requires_grad)
        if is_parameter
        else weight.requires_grad_(requires_grad)
    )


def _unpickle(state: dict[str, Any]) -> Tensor:
    """Pickles hold this function's name, so it must stay."""
    transform = state["transform"] and Transform(**state["transform"])
    held, block_size, tensors = state["codes"]
    codes = Codes(
        held, block_size, {name: t.cpu().view(dtype) for name, (t, dtype) in tensors.items()}
    )
    weight = QuantizedWeight(codes, transform=transform, **state["options"])
    return _with_role(weight, *state["role"])


torch.serialization.add_safe_globals([_unpickle])

# ---- Functions with an answer of their own. NotImplemented asks for the usual one. ----

_SPECIAL: dict[Any, Callable[..., Any]] = {}


def _answers(*functions: Any) -> Callable[[Any], Any]:
    def register(answer: Any) -> Any:
        _SPECIAL.update(dict.fromkeys(functions, answer))
        return answer

    return register


def _has_codes(weight: Any, transposed: bool) -> bool:
    """Whether this is a matrix whose codes are its own, and lie in this way."""
    if not isinstance(weight, QuantizedWeight) or weight.ndim != 2:
        return False
    is_current = weight.origin is None or getattr(weight.origin, "packed", None) is weight.packed
    return is_current and weight.transposed == transposed


@_answers(nn.functional.linear)
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    return multiply(input, weight, bias) if _has_codes(weight, False) else NotImplemented


@_answers(torch.addmm)
def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor, **options: Any) -> Any:
    """GPT-2's Conv1D multiplies in this way."""
    if options or not _has_codes(mat2, True) or input.shape != mat2.shape[1:]:
        return NotImplemented
    return multiply(mat1, mat2, input)


@_answers(nn.functional.embedding)
def _embedding(input: Tensor, weight: Any, max_norm: Any = None, **_: Any) -> Any:
    if max_norm is not None or not _has_codes(weight, False) or weight.requires_grad:
        return NotImplemented
    if _operators.packed_weights(weight.packed, weight.form).w_row_block_size != 1:
        return NotImplemented
    rows = torch.ops.lanequant.embedding(input, weight.packed, weight.form)
    return weight.unfold(rows).to(weight.dtype)


@_answers(Tensor.copy_)
def _copy(self: Any, other: Any, non_blocking: bool = False) -> Any:
    """Takes the codes of a weight in the same scheme."""
    target, source = tree_map_only(QuantizedWeight, _current, (self, other))
    if not isinstance(target, QuantizedWeight) or not isinstance(source, QuantizedWeight):
        return NotImplemented
    if target.describe() != source.describe():
        raise RuntimeError(f"{target.describe()} can't take {source.describe()}")
    parts = *source.__tensor_flatten__()[0], *(name for name in _SETTINGS if name != "precise")
    target.__dict__.update({name: getattr(source, name) for name in parts}, copy_in_use=None)
    torch.autograd.graph.increment_version(target)
    return self


@_answers(Tensor.data.__set__)
def _set_data(self: Any, data: Any) -> Any:
    data = _current(data) if isinstance(data, QuantizedWeight) else data
    if isinstance(data, QuantizedWeight):
        return become(self, data.like(data.dtype))
    return assign(self, data)


@_answers(Tensor.requires_grad_)
def _requires_grad(self: Any, requires_grad: bool = True) -> Any:
    """nn.Parameter calls this on a detached weight, which from then on stands for itself."""
    self.origin = None
    return NotImplemented


@_answers(Tensor.share_memory_)
def _share_memory(self: Any) -> Any:
    self.packed.share_memory_()
    return self


@_answers(Tensor.is_shared)
def _is_shared(self: Any) -> bool:
    return self.packed.is_shared()


# A parameter reports the memory that it holds. Any other weight is asked for its memory by code
# that will read floats there, as safetensors does with a state dict, so it keeps a decoded copy.


def _memory_of(weight: Any) -> Tensor:
    if isinstance(weight, nn.Parameter):
        return weight.packed
    source = _current(weight)
    if not isinstance(source, QuantizedWeight):
        return source
    weight.kept = Values.of(source)
    return weight.kept.tensor


@_answers(Tensor.data_ptr)
def _data_ptr(self: Any) -> int:
    return _memory_of(self).data_ptr()


@_answers(Tensor.untyped_storage)
def _untyped_storage(self: Any) -> Any:
    is_plain = not isinstance(self, nn.Parameter) and type(self.packed) is Tensor
    return _memory_of(self).untyped_storage() if is_plain else NotImplemented


@_answers(Tensor.nbytes.__get__)
def _nbytes(self: Any) -> Any:
    return self.packed.nbytes if isinstance(self, nn.Parameter) else NotImplemented


@_answers(Tensor.element_size)
def _element_size(self: Any) -> Any:
    return self.packed.nbytes / self.numel() if isinstance(self, nn.Parameter) else NotImplemented


def _can_share_data(tensor: Tensor, data: Tensor) -> bool:
    """`tensor.data = weight` asks this. A yes would leave an ordinary tensor without memory."""
    if isinstance(data, QuantizedWeight) and not isinstance(tensor, QuantizedWeight):
        return False
    return aten._has_compatible_shallow_copy_type.default.decompose(tensor, data)


# Only calls with a tensor subclass or a mode have this key.
_LIBRARY = torch.library.Library("aten", "IMPL")
_LIBRARY.impl("_has_compatible_shallow_copy_type", _can_share_data, "PythonTLSSnapshot")
