from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

# (address, type, shape in elements, row_stride). Further items are ignored.
_Tensor: TypeAlias = tuple[Any, ...]
# Each parameter's name, and its type as PyTorch's schemas spell it.
_Parameters: TypeAlias = list[tuple[str, str]]
# Bytes, the library's or safetensors' name for their type, and a shape in elements.
_Array: TypeAlias = tuple[bytearray, str, tuple[int, ...]]
_Block: TypeAlias = tuple[int, int]
# A tensor's name, safetensors' name for its type, its shape, its shard's number, and its data. That
# is an address, or for a quantised weight a function that gives (codes, scales, tensor scale).
# Lists of them are sorted by name.
_Stored: TypeAlias = tuple[str, str, tuple[int, ...], int, Any]

def run(
    name: str,
    tensors: Mapping[str, _Tensor | None],
    attributes: Mapping[str, Any],
    threads: int,
    isa: str,
    /,
) -> None:
    """Runs an operator of catalogue/. `tensors` holds its inputs and its outputs."""

def attend(
    name: str,
    tensors: Mapping[str, _Tensor | None],
    attributes: Mapping[str, Any],
    threads: int,
    isa: str,
    strides: dict[str, tuple[int, ...]],
    /,
) -> None:
    """As `run` for "attention", with the strides in bytes of any of the tensors."""

def shapes(
    name: str, tensors: Mapping[str, _Tensor | None], attributes: Mapping[str, Any], isa: str, /
) -> list[tuple[str, tuple[int, ...]]]:
    """The type and shape of each output. The inputs need no addresses."""

def signatures() -> list[tuple[str, _Parameters, _Parameters, _Parameters]]:
    """The name, inputs, outputs and attributes of each operator that `shapes` knows."""

def amct_deq_scale(scale: float, shift: int, /) -> int: ...
def nv_tensor_scale(amax: float, /) -> float: ...
def type_name(name: str, /) -> str | None: ...
def type_block(name: str, /) -> tuple[int, int]:
    """The elements and the bytes in a type's smallest run of whole bytes."""

def isas() -> list[str]: ...
def isa_in_use() -> str: ...
def version() -> str: ...
def share_threads(library_path: bytes, /) -> None:
    """From now on, prefers the OpenMP threads of this loaded library, if it has any."""

def open_checkpoint(path: bytes, files: list[bytes] = ..., /) -> object:
    """A handle, which closes the files when it is dropped."""

def list_weights(handle: object, /) -> list[tuple[str, tuple[Any, ...]]]:
    """Each weight's name, and the fields of its `_checkpoint.Weight`."""

def read_weight(handle: object, name: str, dst_type: str, /) -> _Array: ...
def read_linear_operands(handle: object, name: str, /) -> tuple[list[Any], int, int]:
    """The four tensors of lq_linear_pack, each an _Array or None, and its block sizes."""

def read_flat_factors(handle: object, name: str, /) -> list[_Array | None]:
    """The left and right factors, the clip ratio and the channel scale."""

def list_schemes() -> list[tuple[str, tuple[str, bool]]]:
    """Each scheme's name, and the fields of its `_schemes.Scheme`."""

def scheme_block(scheme: str, text: str | None, /) -> _Block:
    """Reads a block size as --block-size does. None gives the scheme's own."""

def stored_tensor_scale(amax: float, /) -> float:
    """NVFP4's tensor scale, as a reader will get it from a file."""

def encode_weight(
    scheme: str,
    block: _Block,
    x: _Tensor,
    importance: _Tensor | None,
    amax: float,
    search: bool,
    threads: int,
    allocate: Callable[[str, tuple[int, ...]], _Tensor],
    /,
) -> list[Any]:
    """The codes, the scales and any tensor scale, each from allocate(type, shape)."""

def choose_layers(
    scheme: str,
    block: _Block | None,
    tensors: list[_Stored],
    skip: tuple[str, ...],
    source: bytes,
    /,
) -> tuple[_Block, list[tuple[str, tuple[Any, ...]]]]:
    """The block, and each weight's name with the fields of its `_schemes.Layer`."""

def begin_output(path: bytes, source: bytes, force: bool, is_gguf: bool, /) -> tuple[object, bytes]:
    """A handle, and the path of the draft. `source` may be empty."""

def write_folder(
    handle: object, scheme: str, block: _Block, tensors: list[_Stored], shards: int, /
) -> None:
    """Fills the draft with the tensors, the source's config and its other files."""

def end_output(handle: object, commit: bool, /) -> None: ...
