"""Python chooses, encodes and writes with the command's own code."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import lanequant as lq
from lanequant import _output
from lanequant._checkpoint import Checkpoint
from lanequant._output import staged, write_model
from lanequant._schemes import SCHEMES, block_of, choose_layers, encode

COMMAND = os.environ.get("LANEQUANT", Path(sys.executable).with_name("lanequant"))
INDEX = "model.safetensors.index.json"
Q, K, DOWN = (f"layers.0.{name}_proj.weight" for name in ("attn.q", "attn.k", "mlp.down"))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder="."):
    paths = Path(folder).rglob("*")
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def fill(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(text)


def index_of(*shards):
    return json.dumps({"weight_map": dict(enumerate(shards))}).encode()


@pytest.fixture
def tensors():
    """Those of a model in the folder "in"."""
    rng = np.random.default_rng(0)
    shapes = {Q: (64, 192), K: (128, 192), DOWN: (192, 64), "embed.weight": (50, 64), "norm": (64,)}
    found = {
        name: rng.normal(0, rng.uniform(0.01, 1), shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }
    fill("in", {"config.json": b'{"dtype": "bfloat16"}', "tokenizer.json": b"{}"})
    save_file(found, "in/model.safetensors")
    return found


def quantised(tensors, scheme):
    block, layers = choose_layers(scheme, {k: v.shape for k, v in tensors.items()}, source="in")
    chosen = {name: layer.scale_set for name, layer in layers.items() if not layer.why_float}
    codes = {}
    for name, own in chosen.items():
        amax = max(lq.amax(tensors[other]).item() for other in chosen if chosen[other] == own)
        codes[name] = encode(tensors[name], scheme, block, amax=amax, threads=2)
    return block, tensors | codes


# ---- Schemes and layers


def test_block_sizes():
    assert block_of("fp8", None) == (128, 128)
    assert [block_of(s, 64) for s in ("fp8", "int8", "int4")] == [(64, 64), (1, 64), (1, 64)]
    assert (block_of("int4", 8), block_of("int4", 0)) == ((1, 8), (1, 0))
    assert block_of("int8", (4, 32)) == (4, 32)
    for scheme, size in [("nvfp4", 16), ("int4", 12), ("int4", (2, 32)), ("fp8", -1), ("fp8", 3)]:
        with pytest.raises(ValueError, match="block_size is"):
            block_of(scheme, size)
    with pytest.raises(ValueError, match="scheme is 'fp3'"):
        block_of("fp3", None)


def test_layers_in_memory():
    shapes = {"in_proj_qkv": (96, 64), "in_proj_z": (64, 64), "out": (64, 64), "down": (64, 32)}
    shapes |= {"wg": (4, 64), "lm_head": (50, 64), "odd": (8, 7), "kept": (8, 8)}
    shapes = {f"mixer.{name}.weight": shape for name, shape in shapes.items()}
    _, found = choose_layers(
        "nvfp4", shapes | {"weight": (2, 2), "x.stack": (3, 4, 6)}, skip=["kept"]
    )
    qkv, z, out, down, router, head, odd, kept = (found[name] for name in shapes)
    assert not any(
        layer.why_float for layer in (qkv, z, out, down, found["weight"], found["x.stack"])
    )
    assert qkv.scale_set == z.scale_set != down.scale_set
    assert qkv.input_set == z.input_set != out.input_set
    assert all(layer.why_float and layer.is_expected for layer in (router, head, kept))
    assert odd.why_float and not odd.is_expected
    assert head.is_head and not router.is_head
    with pytest.raises(ValueError, match="skip has 'absent'"):
        choose_layers("int4", shapes, skip=["absent"])


def test_one_square_block_serves_a_model_in_memory():
    block, layers = choose_layers("fp8", {"a.weight": (192, 256), "b.weight": (5, 7)})
    assert block == (64, 64) and not any(layer.why_float for layer in layers.values())
    assert choose_layers("fp8", {"experts.gate_up_proj": (2, 128, 128)}).block == (64, 64)


# ---- Whole models


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_folder_is_the_one_that_the_command_writes(tensors, scheme):
    subprocess.run([COMMAND, "quantize", "in", "theirs", "--scheme", scheme], check=True)
    given = quantised(tensors, scheme)
    write_model("in", "ours", scheme, *given)
    assert contents("ours") == contents("theirs")
    with pytest.raises(FileExistsError):
        write_model("in", "ours", scheme, *given)
    write_model("in", "ours", scheme, *given, force=True)
    assert contents("ours") == contents("theirs")


@pytest.mark.parametrize("scheme", ["int4", "nvfp4", "mxfp4"])
def test_codes_are_written_as_they_are(tensors, scheme, monkeypatch):
    block, given = quantised(tensors, scheme)
    given[Q]["w"].view(np.uint8)[:] = np.random.default_rng(1).integers(0, 256, (64, 96))
    monkeypatch.setattr(_output, "SHARD_BYTES", 10_000)
    Path("in/model.safetensors").chmod(0o600)
    write_model("in", "out", scheme, block, given)
    with Checkpoint("out") as written:
        for part, array in given[Q].items():
            assert written.operands(Q)[part].tobytes() == array.tobytes()
    shards = set(json.loads(Path("out", INDEX).read_text())["weight_map"].values())
    assert len(shards) > 1
    assert {Path("out", name).stat().st_mode & 0o777 for name in shards} == {0o600}


def test_codes_that_loaders_would_misread_are_refused(tensors):
    block, given = quantised(tensors, "nvfp4")
    before = contents()
    for message, change in {
        "embed.weight must stay float": {"embed.weight": encode(tensors[DOWN], "nvfp4", block)},
        "loaders fuse it": {K: tensors[K]},
        "tensor scale of its scale set": {K: encode(tensors[K], "nvfp4", block, amax=100)},
        "e4m3 scales of shape": {K: encode(tensors[K], "mxfp4", (1, 32))},
        "no scheme stores a w_shift": {K: given[K] | {"w_shift": given[K]["w_scale"]}},
    }.items():
        with pytest.raises(ValueError, match=message):
            write_model("in", "out", "nvfp4", block, given | change)
        assert contents() == before and list(Path().iterdir()) == [Path("in")]


# ---- Staged folders

OLD = {INDEX: index_of("a.safetensors"), "a.safetensors": b"old", "config.json": b"old"}
OLD |= {"hf_quant_config.json": b"old", "pool/config.json": b"old"}
OTHERS = {"model-best-of-3.safetensors": b"mine", "notes.txt": b"mine", "pool/notes.txt": b"mine"}
NEW = {"model.safetensors": b"new", "config.json": b"new", "pool/config.json": b"new"}
NEW |= {"more/deeper/file": b"new"}


def save(folder, files=NEW, **options):
    with staged(folder, **options) as draft:
        fill(draft, files)


def test_a_new_folder_appears_only_at_the_end():
    with staged("a/b/out") as draft:
        fill(draft, NEW)
        assert not Path("a/b/out").exists() and draft.parent.stat().st_mode & 0o777 == 0o700
    assert contents("a/b/out") == NEW and not list(Path("a/b").glob(".*"))


def test_only_force_replaces_and_only_the_models_own_files():
    fill(".", OLD | OTHERS)
    with pytest.raises(FileExistsError, match="force=True"), staged("."):
        pytest.fail("that should be known before anything is written")
    save(".", force=True)
    assert contents() == NEW | OTHERS and not list(Path().glob(".*"))


def test_no_other_file_is_overwritten_unasked():
    fill("out", {"config.json": b"mine"})
    with pytest.raises(FileExistsError, match=r"config\.json"):
        save("out")
    save("out", {"model.safetensors": b"first"})
    save("out", {"model.safetensors": b"second"}, force=True)
    save("out", {"adapter_model.safetensors": b"third"}, force=True)
    assert sorted(contents("out").values()) == [b"mine", b"second", b"third"]
    Path("out/more").write_text("a file where the draft has a folder")
    with pytest.raises(ValueError, match="is not a folder"):
        save("out", force=True)


def test_private_weights_stay_private_under_other_names():
    fill("out", OLD)
    for name in ("a.safetensors", "config.json"):
        Path("out", name).chmod(0o600)
    save("out", force=True)
    assert {
        Path("out", n).stat().st_mode & 0o777 for n in ("model.safetensors", "config.json")
    } == {0o600}


def test_an_exception_changes_nothing():
    fill("out", OLD)
    with pytest.raises(KeyboardInterrupt), staged("out", force=True) as draft:
        fill(draft, NEW)
        raise KeyboardInterrupt
    assert contents("out") == OLD and not list(Path("out").glob(".*"))


def test_a_commit_that_fails_halfway_is_undone():
    if not (other := Path("/dev/shm")).is_dir() or other.stat().st_dev == Path().stat().st_dev:
        pytest.skip("needs a second file system")
    elsewhere = Path(tempfile.mkdtemp(dir=other))
    try:
        fill("out", OLD)
        Path("out/zone").symlink_to(elsewhere)
        with pytest.raises(OSError) as raised:
            save("out", NEW | {"zone/file": b"new"}, force=True)
        assert raised.value.errno == errno.EXDEV and contents("out") == OLD
    finally:
        shutil.rmtree(elsewhere)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
@pytest.mark.parametrize("existing", [{}, OLD])
def test_a_signal_leaves_nothing(name, existing):
    fill("out", existing)
    script = f"""
import os, signal, time
from lanequant._output import staged
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
with staged("out", force=True) as draft, staged("other") as second:
    (draft / "pool").mkdir()
    for path in (draft / "pool/weights", second / "weights"):
        path.write_text("new")
    if not (child := os.fork()):  # A worker's end must not remove its parent's draft.
        os.kill(os.getpid(), signal.SIGTERM)
    os.waitpid(child, 0)
    assert (draft / "pool/weights").exists()
    os.kill(os.getpid(), signal.{name})
    time.sleep(60)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert result.returncode == -signal.Signals[name]
    assert contents("out") == existing and not list(Path().rglob("*partial*"))


def test_threads_save_side_by_side():
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(save, map(str, range(16))))
    assert [contents(name) for name in Path().iterdir()] == 16 * [NEW]
    with staged("out"), pytest.raises(ValueError, match="another lanequant"):
        save("out")
