"""Runs the programs that scripts/llama-cpp has built, with or without the plug-in."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-llama"
BIN = BUILD / "bin"
PLUGIN = BUILD / "libggml-lanequant.so"
SOURCE = Path(os.environ["LLAMA_CPP_SOURCE"])
MIB = 1 << 20

ALONE = {"GGML_BACKEND_PATH": None}


def environment(**variables):
    """The plug-in is loaded unless GGML_BACKEND_PATH is None."""
    merged = os.environ | {"GGML_BACKEND_PATH": PLUGIN} | variables
    return {name: str(value) for name, value in merged.items() if value is not None}


@dataclass
class Run:
    status: int
    output: bytes
    log: str

    @property
    def logits(self):
        return np.frombuffer(self.output, np.float32)

    @property
    def lines(self):
        """What the plug-in said."""
        return re.findall(r"^(?:[\d.]+ [WE] )?lanequant: (.*)", self.log, re.MULTILINE)

    def figure(self, name):
        """One from /proc/self, which `logits` prints. Sizes are in bytes."""
        number, unit = re.search(rf"^{name}:\s+(\d+)( kB)?", self.log, re.MULTILINE).groups()
        return int(number) * (1024 if unit else 1)


def run(*command, env=None, ulimit=None, check=True):
    if ulimit:
        command = ["bash", "-c", f'ulimit {ulimit} && exec "$@"', "-", *command]
    done = subprocess.run(
        list(map(str, command)),
        env=environment(**env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    result = Run(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
    assert not (check and result.status), result.log[-3000:]
    return result


def logits(model, env=None, ulimit=None, check=True, **settings):
    words = [f"{name}={int(value)}" for name, value in settings.items()]
    program = BUILD / "integrations/llama.cpp/logits"
    return run(program, model, *words, env=env, ulimit=ulimit, check=check)


def complete(model, *options, **how):
    prompt = ["-no-cnv", "--prompt", "Once", "--predict", 4, "--threads", 1, "--ctx-size", 256]
    return run(BIN / "llama-completion", "--model", model, *prompt, *options, **how)


def quantise(source, destination, *options):
    *flags, preset = options
    run(BIN / "llama-quantize", *flags, source, destination, preset, 1, env=ALONE)
    return destination


def relative_error(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
