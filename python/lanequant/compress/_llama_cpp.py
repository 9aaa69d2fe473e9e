"""Finds and runs llama.cpp's own programs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

CONVERTER = "convert_hf_to_gguf.py"
# Where a program may be in a tree of llama.cpp's, or in one that scripts/llama-cpp has built.
_FOLDERS = (".", "bin", "build/bin", "llama.cpp/source-*")


class LlamaCpp:
    def __init__(self, root: Path | None, programs: tuple[str, ...]) -> None:
        self._paths = {name: _find(name, root) for name in (CONVERTER, *programs)}

    def run(self, program: str, *arguments: str | Path) -> str:
        """Returns all that it printed."""
        command = [sys.executable] if program == CONVERTER else []
        finished = subprocess.run(
            [*command, self._paths[program], *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={name: value for name, value in os.environ.items() if name != "GGML_BACKEND_PATH"},
            encoding="utf-8",
            errors="replace",
        )
        if finished.returncode:
            last_lines = "\n  ".join(finished.stdout.splitlines()[-4:])
            raise ValueError(f"llama.cpp's {program} failed:\n  {last_lines}")
        return finished.stdout


def _find(name: str, root: Path | None) -> Path:
    tree = root or Path("build-llama")
    found = [path for folder in _FOLDERS for path in sorted(tree.glob(str(Path(folder, name))))]
    if root is None and (on_path := shutil.which(name)):
        found.append(Path(on_path))
    if not found:
        where = root or "build-llama or the PATH"
        raise FileNotFoundError(
            f"a GGUF file needs llama.cpp's {name}, which is not in {where}. Run scripts/llama-cpp "
            "in lanequant's checkout, and give its build-llama, or your own tree, as --llama-cpp"
        )
    return found[0].absolute()
