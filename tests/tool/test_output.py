"""An output appears whole or not at all, and replaces nothing that it shouldn't."""

import os
import pty
import resource
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import (
    COMMAND,
    SANITIZED,
    UP,
    gaussian,
    llama,
    read,
    refuse,
    start,
    succeed,
    write,
    write_folder,
    write_header,
)

STAGING = Path(".out.lanequant-partial")


def names():
    return {path.name for path in Path().iterdir()}


@pytest.fixture(params=["file", "folder"])
def _model(request):
    if request.param == "file":
        write("in", llama()[0])
    else:
        write_folder("in", *llama())


@pytest.mark.usefixtures("_model")
def test_only_force_replaces():
    succeed("quantize", "in", "out", "--scheme", "int8")
    assert "--force" in refuse("quantize", "in", "out")
    succeed("quantize", "in", "out", "--force")
    succeed("quantize", "in", "fresh")
    assert read("out") == read("fresh")
    assert names() == {"in", "out", "fresh"}


@pytest.mark.usefixtures("_model")
def test_the_input_is_never_replaced():
    Path("link").symlink_to("in")
    for source, target in (("in", "in"), ("in", "./in/"), ("in", "link"), ("link", "in")):
        assert "is the input" in refuse("quantize", source, target, "--force")


@pytest.mark.usefixtures("_model")
def test_a_link_as_the_output_stays_a_link():
    Path("disk").mkdir()
    Path("out").symlink_to("disk/real")
    succeed("quantize", "in", "out", "--scheme", "int8")
    assert "--force" in refuse("quantize", "in", "out")
    succeed("quantize", "in", "out", "--force")
    succeed("quantize", "in", "fresh")
    assert Path("out").is_symlink() and read("disk/real") == read("fresh")
    assert [path.name for path in Path("disk").iterdir()] == ["real"]


def test_other_places_that_are_refused():
    Path("models").mkdir()
    write_folder("models/in", *llama())
    Path("home/letters").mkdir(parents=True)
    write("file", {UP: gaussian(2, 2)})
    os.link("file", "hard")
    os.mkfifo("pipe")
    for source, target, message in (
        ("models/in", "models", "holds the input"),
        ("models/in", "models/in/fp8", "inside the input"),
        ("models/in", "home", "holds letters/"),
        ("models/in", ".", "name of its own"),
        ("models/in", "file", "not a folder"),
        ("file", "home", "not a file"),
        ("file", "pipe", "not a file"),
        ("file", "hard", "is the input"),
        ("file", "absent/out", "No such file"),
    ):
        assert message in refuse("quantize", source, target, "--force")


@pytest.mark.usefixtures("_model")
def test_a_name_that_promises_another_format_is_refused():
    for name in ("x.gguf", "X.GGUF", "x.gguf/"):
        assert "convert_hf_to_gguf.py" in refuse("quantize", "in", name)
    assert "without that ending" in refuse("quantize", "in", "x.onnx")
    if Path("in").is_dir():
        assert "would be a folder" in refuse("quantize", "in", "x.safetensors")
    succeed("quantize", "in", "x-1.5")


@pytest.mark.usefixtures("_model")
def test_running_out_of_room_keeps_the_old_output():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "File too large" in refuse("quantize", "in", "out", preexec_fn=limit_file_size)
    succeed("quantize", "in", "out", "--scheme", "int8")
    assert "File too large" in refuse(
        "quantize", "in", "out", "--force", preexec_fn=limit_file_size
    )


@contextmanager
def long_conversion(**options):
    """A conversion of 64 GiB of zeros, which take no disk, that has begun to write."""
    size = 1 << 36
    write_header(
        "huge", {UP: {"dtype": "F32", "shape": [1 << 24, 1024], "data_offsets": [0, size]}}
    )
    os.truncate("huge", Path("huge").stat().st_size + size)
    line = [COMMAND, "quantize", "huge", "out", "--force", "--threads=1", "--scheme=mxfp4"]
    process = subprocess.Popen(line, **options)
    try:
        while not (STAGING / "new").exists():
            assert process.poll() is None
            time.sleep(0.002)
        Path("huge").unlink()
        yield process
    finally:
        process.kill()
        process.wait()


def allow_signals_but_no_core_dump():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for name in ("INT", "QUIT", "HUP"):  # a shell ignores these in its background jobs
        signal.signal(signal.Signals["SIG" + name], signal.SIG_DFL)


@pytest.mark.parametrize(
    "name", ["TERM", "INT", "HUP", "QUIT", "ABRT", "PIPE", "ALRM", "USR1", "XCPU", "SEGV", "RTMAX"]
)
def test_a_signal_leaves_nothing(name):
    if SANITIZED and name == "SEGV":
        pytest.skip("the sanitizer handles it")
    number = signal.Signals["SIG" + name]
    Path("out").write_text("old")
    with long_conversion(preexec_fn=allow_signals_but_no_core_dump) as process:
        process.send_signal(number)
        assert process.wait() == -number
    assert names() == {"out"} and Path("out").read_text() == "old"


@pytest.mark.skipif(SANITIZED, reason="sanitizers need more address space")
@pytest.mark.usefixtures("_model")
def test_threads_that_cannot_start_leave_nothing_unfinished():
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))

    # It goes on with the threads that it has, unless their stacks have left it no memory.
    result = start("quantize", "in", "out", "--threads=64", preexec_fn=limit_memory)
    assert (result.returncode, names()) in [(0, {"in", "out"}), (1, {"in"})]


def test_the_unfinished_output_is_private():
    with long_conversion(umask=0):
        assert STAGING.stat().st_mode & 0o777 == 0o700


def test_the_next_run_clears_up_after_a_kill():
    write("in", {UP: gaussian(2, 2)})
    with long_conversion() as process:
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        assert "another lanequant is writing" in refuse("quantize", "in", "out")
    assert names() == {"in", STAGING.name}
    succeed("quantize", "in", "out")
    assert names() == {"in", "out"}


def test_progress_shows_on_a_terminal():
    screen, terminal = pty.openpty()
    with long_conversion(stderr=terminal):
        assert b"% of 68.7 GB" in os.read(screen, 100)
    os.close(screen)
    os.close(terminal)
