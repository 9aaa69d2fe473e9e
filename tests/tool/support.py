"""Runs the command, and reads and writes its files without its help."""

import json
import os
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

COMMAND = Path(
    os.environ.get("LANEQUANT", Path(__file__).parents[2] / "build/tools/lanequant")
).resolve()
SANITIZED = os.environ.get("LANEQUANT_SANITIZE", "none") != "none"
SCHEMES = ["fp8", "hif8", "mxfp8", "mxfp4", "int8", "nvfp4", "int4"]
INDEX = "model.safetensors.index.json"
UP = "mlp.up_proj.weight"

# NumPy's type for the items of each dtype. Any other is read as bytes.
ITEMS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
ITEMS |= {"I64": "<i8", "I32": "<i4", "I8": "i1"}


def start(*arguments, **options):
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def succeed(*arguments, **options):
    result = start(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def snapshot():
    """All that the working folder holds."""
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def refuse(*arguments, **options):
    """The message of a command that must fail and change nothing."""
    before = snapshot()
    result = start(*arguments, **options)
    assert result.returncode in (1, 2), result
    assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr
    assert snapshot() == before
    return result.stderr


def report(*arguments):
    """A --json report's summary, and its rows by name."""
    parsed = json.loads(succeed(*arguments, "--json"))
    return parsed["summary"], {row["name"]: row for row in parsed["tensors"]}


def _e4m3_values():
    code = np.arange(128)
    exponent, mantissa = code >> 3, code & 7
    values = np.where(exponent, (8 + mantissa) * 2.0 ** (exponent - 10), mantissa * 2.0**-9)
    values[127] = np.nan
    return np.concatenate([values, -values]).astype("f4")


E4M3_VALUES = _e4m3_values()
E2M1_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


class Tensor(NamedTuple):
    dtype: str
    shape: tuple
    data: bytes

    @property
    def raw(self):
        return np.frombuffer(self.data, ITEMS.get(self.dtype, "u1")).reshape(self.shape)

    @property
    def values(self):
        if self.dtype == "BF16":
            return (self.raw.astype("u4") << np.uint32(16)).view("f4")
        return E4M3_VALUES[self.raw] if self.dtype == "F8_E4M3" else self.raw.astype("f4")


def tensor(dtype, items):
    """From numbers, or from codes for a type that NumPy lacks. bf16 rounds to nearest even."""
    if dtype == "BF16":
        bits = np.asarray(items, "f4").view("u4")
        items = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    array = np.asarray(items, ITEMS.get(dtype, "u1"))
    return Tensor(dtype, array.shape, array.tobytes())


def gaussian(*shape, dtype="BF16"):
    """Its size varies along both axes, so that a misplaced scale shows."""
    rng = np.random.default_rng(shape)
    sizes = rng.uniform(0.01, 0.04, shape[-1]) * rng.uniform(0.5, 2, (*shape[:-1], 1))
    return tensor(dtype, rng.standard_normal(shape, "f4") * sizes)


def write_header(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def write(path, tensors, metadata=None):
    header, end = {"__metadata__": metadata} if metadata else {}, 0
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + len(data)]}
        end += len(data)
    write_header(path, header, b"".join(t.data for t in tensors.values()))


def read_header(path):
    """The header, and the data that follow it."""
    content = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    return json.loads(content[8:start]), content[start:]


def read(path):
    """The tensors of a file, or of all of a folder's."""
    if Path(path).is_dir():
        return {k: v for shard in Path(path).glob("*.safetensors") for k, v in read(shard).items()}
    header, data = read_header(path)
    header.pop("__metadata__", None)
    return {
        name: Tensor(entry["dtype"], tuple(entry["shape"]), data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def metadata(path):
    return read_header(path)[0]["__metadata__"]


def read_json(path):
    return json.loads(Path(path).read_text())


def files(folder):
    """The paths of all files in a folder and below it."""
    return {str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file()}


def write_folder(path, *shards, **config):
    """A model folder with a shard for each dictionary of tensors, and an index if it needs one."""
    folder = Path(path)
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    if len(shards) == 1:
        write(folder / "model.safetensors", shards[0])
        return folder
    weight_map = {}
    for number, tensors in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        write(folder / name, tensors)
        weight_map |= dict.fromkeys(tensors, name)
    index = {"metadata": {"total_size": 0, "total_parameters": 7}, "weight_map": weight_map}
    (folder / INDEX).write_text(json.dumps(index))
    return folder


def llama(hidden=128, kv=128):
    """The tensors of a Llama with one layer, in two shards."""
    attention = {"q_proj": hidden, "k_proj": kv, "v_proj": kv, "o_proj": hidden}
    first = {
        f"model.layers.0.self_attn.{k}.weight": gaussian(n, hidden) for k, n in attention.items()
    }
    first["model.embed_tokens.weight"] = gaussian(256, hidden)
    second = {
        "model.layers.0.mlp.gate_proj.weight": gaussian(256, hidden),
        "model.layers.0.mlp.up_proj.weight": gaussian(256, hidden),
        "model.layers.0.mlp.down_proj.weight": gaussian(hidden, 256),
        "model.norm.weight": gaussian(hidden),
    }
    return first, second


def scaled(codes, scale, block):
    """The f32 product of codes and their blocks' scales."""
    rows, cols = (np.arange(n) // side for n, side in zip(codes.shape[-2:], block, strict=True))
    return codes * scale[..., rows, :][..., cols]
