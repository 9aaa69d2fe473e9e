"""Loading: how much memory and work it takes, and what happens when memory is short."""

import ctypes
import re
import resource

import models
import pytest
from support import ALONE, MIB, ROOT, complete, logits, relative_error, run

SHORT_RUN = {"tokens": 1, "batch": 1, "repack": False}


@pytest.fixture(scope="module")
def large_model(folder):
    path = folder / "large.gguf"
    yield models.write_model(path, width=1024, inner=4096, layers=24, matrix=models.q8_0_weights)
    path.unlink()


@pytest.fixture(scope="module")
def alone(large_model):
    return logits(large_model, ALONE, **SHORT_RUN)


def share_taken(result):
    taken, offered = re.match(r"(\d+) of (\d+) MiB", result.lines[0]).groups()
    return int(taken) / int(offered)


def test_the_packed_weights_take_the_place_of_the_file(large_model, alone):
    result = logits(large_model, **SHORT_RUN)
    assert share_taken(result) == 1
    assert result.figure("VmHWM") < 1.05 * alone.figure("VmHWM")


@pytest.mark.parametrize(
    ("limit", "least", "most"),
    [
        ("-d 200000", 0, 0),  # too little to spare any
        ("-d 340000", 0, 0),  # less than the model, which goes back to its file
        ("-d 480000", 0.3, 0.7),
        ("-d 900000", 1, 1),
        ("-v 800000", 0, 0),  # the mapped file counts too
        ("-v 2000000", 1, 1),
    ],
)
def test_it_takes_only_what_fits(large_model, alone, limit, least, most):
    result = logits(large_model, ulimit=limit, **SHORT_RUN)
    assert least <= share_taken(result) <= most
    assert ("no room" in result.lines[0]) == (most < 1)
    assert relative_error(result.logits, alone.logits) < 0.1


def test_the_context_keeps_all_of_the_data_limit(large_model):
    """The cache of 600 MiB and the weights of 370 would not both fit."""
    for env in ALONE, {}:
        result = logits(large_model, env, ulimit="-d 800000", cells=12800, **SHORT_RUN)
    assert share_taken(result) == 1


@pytest.mark.parametrize(
    ("group", "folder", "limit", "use"),
    [
        ("0::/a/b", "sys/fs/cgroup/a", "memory.max", "anon"),
        ("0::/", "sys/fs/cgroup", "memory.max", "anon"),
        ("5:cpu:/c\n4:memory:/a/b", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_room_in_the_machine_and_its_control_groups(tmp_path, group, folder, limit, use):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")

    run(
        "cc", "-shared", "-fPIC", "-o", tmp_path / "room.so", ROOT / "integrations/llama.cpp/room.c"
    )
    room_in_memory = ctypes.CDLL(tmp_path / "room.so").room_in_memory
    room_in_memory.restype = ctypes.c_int64
    write("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    4096 kB")
    write("proc/self/cgroup", group)
    write("sys/fs/cgroup/a/b/memory.max", "max")
    assert room_in_memory(bytes(tmp_path)) == 4 * MIB
    write(f"{folder}/{limit}", 3 * MIB)
    write(f"{folder}/memory.stat", f"{use} {MIB}\nfile {MIB}")
    assert room_in_memory(bytes(tmp_path)) == 2 * MIB


def test_a_program_can_fork_after_loading(large_model):
    usual, forked = (logits(large_model, threads=2, fork=fork, **SHORT_RUN) for fork in (0, 1))
    assert forked.output == usual.output


def test_fit_counts_the_weights(large_model):
    def projected(env):
        log = complete(large_model, "--verbose", env=env).log
        return int(re.search(r"projected to use (\d+) MiB of host memory", log)[1])

    assert projected({}) == pytest.approx(projected(ALONE), rel=0.03)


def test_mlock_holds_the_model_once(tmp_path):
    """The model is small, because the usual limit is 8 MiB."""
    path = models.write_model(tmp_path / "model.gguf", layers=10, matrix=models.q8_0_weights)
    size = path.stat().st_size
    if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < 1.1 * size:
        pytest.skip("ulimit -l is too low")
    locked, usual = (logits(path, mlock=mlock, **SHORT_RUN) for mlock in (True, False))
    assert locked.figure("VmLck") == pytest.approx(size, rel=0.1)
    assert usual.figure("VmLck") == 0
    assert locked.figure("VmRSS") < usual.figure("VmRSS") + size / 4


def test_loading_reads_no_more_for_each_tensor_of_a_deeper_model(tmp_path):
    def bytes_read(layers):
        path = tmp_path / "model.gguf"
        models.write_model(path, inner=256, layers=layers, matrix=models.q8_0_weights)
        return logits(path, cells=256, **SHORT_RUN).figure("rchar")

    assert bytes_read(400) < 4.5 * bytes_read(100)
