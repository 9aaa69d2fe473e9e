"""A user's files: what is copied, left out and replaced, and who may read the result."""

import json
import os
import struct
from pathlib import Path

import pytest
from support import INDEX, files, llama, refuse, succeed, write, write_folder


def add_files(folder, names):
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(name)


def mode(path):
    return Path(path).stat().st_mode & 0o777


def test_only_twins_of_the_converted_weights_are_left_out():
    own = files(write_folder("in", *llama()))
    copied = [
        *("tokenizer.json", ".gitattributes", "1_Pooling/config.json", "original/params.json"),
        *("2_Dense/model.safetensors", "2_Dense/pytorch_model.bin", "mm_projector.bin"),
        *("tokenizer.bin", "mmproj.gguf", "model-vision.safetensors", "voices/model.pt"),
    ]
    twins = [
        *("pytorch_model.bin", "pytorch_model.bin.index.json", "tf_model.h5", "model.gguf"),
        *("pytorch_model-00001-of-00002.bin", "model-00003-of-00009.safetensors"),
        *("original/consolidated.00.pth", "onnx/model_q4.onnx", "consolidated.safetensors"),
        "model.fp16.safetensors",
    ]
    add_files("in", [*copied, *twins, ".git/lfs/object"])
    summary = succeed("quantize", "in", "out")
    assert files("out") == own | set(copied)
    assert all(Path("out", name).read_text() == name for name in copied)
    assert all(f"Copied: {name} (" in summary for name in copied)
    assert all(f"Left out: {name} (" in summary for name in [*twins, ".git/"])


def test_an_adapter_is_no_twin_of_its_base_model():
    Path("in").mkdir()
    write("in/adapter_model.safetensors", llama()[0])
    add_files("in", ["adapter_model.bin", "pytorch_model.bin"])
    succeed("quantize", "in", "out")
    assert files("out") == {"adapter_model.safetensors", "pytorch_model.bin"}


def test_trainers_checkpoints_are_left_out_by_name():
    own = files(write_folder("in", *llama()))
    add_files("in", ["checkpoint-500/model.safetensors", "runs/last/trainer_state.json"])
    summary = succeed("quantize", "in", "out")
    assert files("out") == own
    for name in ("checkpoint-500/", "runs/last/"):
        assert f"Left out: {name} (a trainer's checkpoint)" in summary


@pytest.mark.parametrize(
    "foreign",
    [
        ["thesis.docx"],
        [".git/HEAD", "src/main.c", "model.safetensors"],
        ["my_lora.safetensors"],
        ["pytorch_model.bin", "model.safetensors"],
        ["tokenizer.json"],
        ["extra/notes.txt"],
        ["model-1000.safetensors", "model.safetensors"],
        ["model.safetensors.20261231", "model.safetensors"],
        ["model.fp16.safetensors", "model.safetensors"],
        ["model-00001-of-00003.safetensors"],
        [INDEX, "model.safetensors"],  # it is damaged
    ],
)
def test_force_deletes_no_foreign_file(foreign):
    add_files(write_folder("in", *llama()), ["extra/copied.txt"])
    add_files("out", foreign)
    named = foreign[0].removesuffix("HEAD")  # a foreign folder is named, not its files
    for options in ([], ["--dry-run"]):
        assert named in refuse("quantize", "in", "out", "--force", *options)


def test_force_replaces_a_model_and_what_is_written_anew():
    add_files(write_folder("in", *llama()), ["README.md", "extra/copied.txt"])
    old = ["model.safetensors", "config.json", "tokenizer.json", "README.md", "extra/copied.txt"]
    old += ["quant_model_description.json"]
    add_files("out", old)
    plan = succeed("quantize", "in", "out", "--force", "--dry-run")
    assert all(f"Would remove: {name}\n" in plan for name in old) and files("out") == set(old)
    assert "Would copy: README.md" in plan and "Copied" not in plan
    succeed("quantize", "in", "out", "--force")
    assert files("out") == files("in")


def test_a_models_own_shards_are_those_that_its_index_names():
    write_folder("in", llama()[0])
    add_files(".", ["out/first.safetensors", "out/model-2000.safetensors", "outside.safetensors"])
    named = {"a": "first.safetensors", "b": "../outside.safetensors", "c": "absent.safetensors"}
    Path("out", INDEX).write_text(json.dumps({"weight_map": named}))
    assert "holds model-2000.safetensors, which" in refuse("quantize", "in", "out", "--force")
    Path("out/model-2000.safetensors").unlink()
    succeed("quantize", "in", "out", "--force")
    assert files("out") == files("in") and Path("outside.safetensors").exists()


def test_no_output_is_more_open_than_its_input():
    add_files(write_folder("in", *llama()), [".env", "README.md", "keys/a", "run.sh"])
    shard = "model-00002-of-00002.safetensors"
    modes = {"": 0o750, ".env": 0o600, "README.md": 0o644, "keys": 0o700, "run.sh": 0o755}
    modes |= {"config.json": 0o640, INDEX: 0o600, shard: 0o400}
    for name, wanted in modes.items():
        Path("in", name).chmod(wanted)
    succeed("quantize", "in", "out", umask=0)
    assert {name: mode(Path("out", name)) for name in modes} == modes
    succeed("quantize", f"in/{shard}", "lone", umask=0)
    assert mode("lone") == 0o400
    succeed("quantize", "in", "masked", umask=0o077)
    assert mode("masked/README.md") == 0o600


def test_a_private_output_stays_private_when_it_is_replaced():
    write_folder("in", *llama()).chmod(0o755)
    Path("out").mkdir(0o700)
    succeed("quantize", "in", "out", "--force", umask=0)
    assert mode("out") == 0o700


def test_private_weights_stay_private_when_other_shards_replace_them():
    write_folder("in", *llama())
    (write_folder("out", llama()[0]) / "model.safetensors").chmod(0o600)
    succeed("quantize", "in", "out", "--force", umask=0)
    assert {mode(path) for path in Path("out").glob("*.safetensors")} == {0o600}


def set_acl(path, *, user, group, others, kind="access"):
    """Gives these rights to one more user, to the file's group and to all others."""
    entries = [
        (1, 7, -1),
        (2, user, 54321),
        (4, group, -1),
        (16, user | group, -1),
        (32, others, -1),
    ]
    acl = struct.pack("<i", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", acl)
    except (AttributeError, OSError):
        pytest.skip("needs a file system with Linux's ACLs")


@pytest.mark.parametrize(
    ("user", "group", "others", "expected"),
    [(4, 0, 0, 0o700), (0, 4, 4, 0o700), (6, 4, 0, 0o740), (6, 4, 4, 0o744)],
)
@pytest.mark.parametrize("holder", ["in", "out"])
def test_an_acl_opens_the_output_to_nobody_new(holder, user, group, others, expected):
    for name in ("in", "out"):
        write(name, llama()[0])
        Path(name).chmod(0o777)
    set_acl(holder, user=user, group=group, others=others)
    succeed("quantize", "in", "out", "--force", umask=0)
    assert mode("out") == expected


def test_an_inherited_acl_gains_nothing_from_the_groups_rights():
    write("in", llama()[0])
    Path("in").chmod(0o640)
    Path("shared").mkdir()
    set_acl("shared", user=7, group=7, others=0, kind="default")
    succeed("quantize", "in", "shared/out")
    assert mode("shared/out") == 0o600  # the group's bits limit the named user too


def test_a_group_gains_no_access():
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("needs a second group")
    write("in", llama()[0])
    os.chown("in", -1, min(groups))
    Path("in").chmod(0o640)
    succeed("quantize", "in", "out", umask=0)
    assert (Path("out").stat().st_gid, mode("out")) == (min(groups), 0o640)


def test_links_to_outside_are_named_and_stay_private():
    add_files("home", ["secret", "more/secret"])
    Path("home").chmod(0o700)
    folder = write_folder("in", *llama())
    (folder / "notes.txt").symlink_to("../home/secret")
    (folder / "more").symlink_to("../home/more")
    (folder / "same.json").symlink_to("config.json")
    summary = succeed("quantize", "in", "out", umask=0)
    assert [line for line in summary.splitlines() if "outside" in line] == [
        f"From outside the model: more/secret -> {Path.cwd()}/home/more/secret",
        f"From outside the model: notes.txt -> {Path.cwd()}/home/secret",
    ]
    assert (mode("out/notes.txt"), mode("out/more")) == (0o600, 0o700)


def test_a_hugging_face_cache():
    snapshot = Path("repository/snapshots/revision")
    snapshot.mkdir(parents=True)
    blobs = write_folder("repository/blobs", *llama())
    add_files(blobs, ["tokenizer.json"])
    for blob in blobs.iterdir():
        (snapshot / blob.name).symlink_to(f"../../blobs/{blob.name}")
    assert "outside" not in succeed("quantize", snapshot, "out")
    assert files("out") == files(blobs) and not any(p.is_symlink() for p in Path("out").iterdir())
    assert "holds the input" in refuse("quantize", snapshot, blobs, "--force")
    (blobs / "tokenizer.json").unlink()
    assert "tokenizer.json: No such file" in refuse("quantize", snapshot, "again")


def test_a_circular_link_is_an_error():
    (write_folder("in", *llama()) / "loop").symlink_to(".")
    assert "circular" in refuse("quantize", "in", "out")
