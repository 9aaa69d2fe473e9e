"""Living in someone else's process: threads, the GIL, fork, and no PyTorch."""

import importlib.metadata
import re
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import BF16, assert_same_bytes, normal

import lanequant as lq

ROOT = Path(__file__).parents[2]
LARGE = normal(2048, 2048, dtype=BF16)


@pytest.mark.parametrize("threads", [2, 3, 64])
def test_thread_count_changes_nothing(threads):
    assert_same_bytes(lq.block_quant(LARGE, threads=threads), lq.block_quant(LARGE))


def test_operators_with_a_workspace_run_on_threads():
    x, p = LARGE.reshape(-1, 64, 64), LARGE[:64, :64]
    assert_same_bytes(lq.flat_quant(x, p, p, threads=3), lq.flat_quant(x, p, p))
    w = lq.block_quant(LARGE)
    assert_same_bytes(lq.matmul(LARGE[:3], *w, threads=3), lq.matmul(LARGE[:3], *w))


@pytest.mark.parametrize("threads", [2, 5])
def test_concurrent_calls(threads):
    want = lq.block_quant(LARGE)
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(lambda _: lq.block_quant(LARGE, threads=threads), range(8)):
            assert_same_bytes(got, want)


def test_the_gil_is_released():
    # With switching off, the other thread runs only when this one gives the GIL up.
    out, go, ran = lq.block_quant(LARGE), threading.Event(), []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other = threading.Thread(target=lambda: ran.append(go.wait()))
        other.start()
        go.set()
        for _ in range(1000):
            if not ran:
                lq.block_quant(LARGE, out=out)
        assert ran
    finally:
        sys.setswitchinterval(interval)
    other.join()


# In a fresh process, PyTorch starts two threads. `started` is how many more a call leaves running.
THREADS_PROGRAM = """
import os, signal, numpy, torch
torch.set_num_threads(2)
torch.ones(1 << 22).sum()

def started(threads):
    import lanequant
    x, before = numpy.ones((2048, 2048), "f"), len(os.listdir("/proc/self/task"))
    assert (lanequant.cast(x, "int8", threads=threads) == 1).all()
    return len(os.listdir("/proc/self/task")) - before

def in_a_child():
    if not os.fork():
        signal.alarm(120)
        print(started(2), started(2), flush=True)
        os._exit(0)
    os.wait()

in_a_child()
print(started(2), started(4), started(4), started(3), flush=True)
in_a_child()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_threads_are_pytorchs_or_persist_and_work_after_a_fork():
    printed = subprocess.check_output([sys.executable, "-c", THREADS_PROGRAM], text=True)
    assert printed.splitlines() == ["1 0", "0 3 0 0", "1 0"]


def test_pytorchs_flush_to_zero_changes_nothing():
    tiny = np.full((2048, 2048), 2.0**-130, np.float32)
    want = lq.block_quant(tiny, dst_type="int8")
    torch.set_flush_denormal(True)
    try:
        assert_same_bytes(lq.block_quant(tiny, dst_type="int8", threads=2), want)
    finally:
        torch.set_flush_denormal(False)


def test_pytorch_and_en_dtypes_are_optional():
    program = """
import sys
sys.modules["torch"] = sys.modules["en_dtypes"] = None
import numpy, lanequant
print(lanequant.cast(numpy.float32([32768]), "hif8").tobytes().hex())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "6e\n"


def test_the_wheel_is_typed_and_holds_only_the_module_and_the_command():
    files = [str(file) for file in importlib.metadata.files("lanequant")]
    assert {"lanequant/py.typed", "lanequant/_native.pyi"} <= set(files)
    assert all(re.match(r"lanequant(/|-.*dist-info/)|.*/bin/lanequant$", file) for file in files)
    command = Path(sysconfig.get_path("scripts")) / "lanequant"
    assert lq.__version__ in subprocess.check_output([command, "--version"], text=True)
    assert lq.__version__ == importlib.metadata.version("lanequant")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_documented_examples_print_what_they_say(page, capsys):
    program = "".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    exec(program, {})
    promised = re.findall(r"# Prints: (.*)", program)
    assert promised
    assert capsys.readouterr().out.splitlines() == promised
