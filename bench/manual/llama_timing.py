"""Times llama.cpp on one model, alone and with lanequant's plug-in."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from manual.llama_server import Server
from manual.programs import BUILD
from manual.results import Row

PLUGIN = BUILD / "libggml-lanequant.so"
PROMPT_TOKENS, GENERATED_TOKENS = 256, 32
REQUESTS, REQUEST_TOKENS = 4, 2000


def what_was_taken(log: str) -> str:
    """The plug-in's line. Without one, a race would compare llama.cpp with itself."""
    lines = re.findall(r"lanequant: (.*)", log)
    if not lines or lines[0].startswith("not loaded"):
        sys.exit(f"The plug-in is {lines[0]}" if lines else f"{log}\nThe plug-in did not load")
    return lines[0]


@dataclass
class Race:
    """A result has the figures of "stock" and "lanequant", and says what was "taken"."""

    model: Path
    options: list[str]
    repeats: int
    variables: dict[str, str] = field(default_factory=dict)

    def environment(self, with_plugin: bool) -> dict[str, str]:
        others = {name: value for name, value in os.environ.items() if name != "GGML_BACKEND_PATH"}
        return others | self.variables | ({"GGML_BACKEND_PATH": str(PLUGIN)} if with_plugin else {})

    def bench(self, with_plugin: bool, test: str) -> tuple[list[Row], float, str]:
        """Returns llama-bench's results, its peak resident memory in megabytes, and its log."""
        command = [str(BUILD / "bin/llama-bench"), "-m", str(self.model), *self.options]
        command += f"-o json --verbose --no-warmup {test}".split()
        with tempfile.TemporaryFile("w+", errors="replace") as log_file:
            process = subprocess.Popen(
                command, env=self.environment(with_plugin), stdout=subprocess.PIPE, stderr=log_file
            )
            assert process.stdout
            output = process.stdout.read()
            _, process.returncode, usage = os.wait4(process.pid, 0)
            log_file.seek(0)
            log = log_file.read()
        if process.returncode:
            sys.exit(f"{log[-2000:]}\nThis failed: {' '.join(command)}")
        return json.loads(output), usage.ru_maxrss * 1024 / 1e6, log

    def start(self, with_plugin: bool) -> tuple[float, str]:
        """Returns the seconds to load the model and generate a token, and the log."""
        start = time.perf_counter()
        _, _, log = self.bench(with_plugin, "-p 0 -n 1 -r 1")
        return round(time.perf_counter() - start, 3), log

    def side_at_depth(self, with_plugin: bool, depth: int) -> Row:
        test = f"-p {PROMPT_TOKENS} -n {GENERATED_TOKENS} -d {depth} -r {self.repeats}"
        rows, megabytes, _ = self.bench(with_plugin, test)
        if len(rows) != 2:
            sys.exit("A race takes one value for each of llama-bench's options")
        figures = {
            name: round(max(row["samples_ts"]), 1)
            for name, row in zip(["prompt", "generation"], rows, strict=True)
        }
        if not depth:
            figures["megabytes"] = round(megabytes)
            figures["start_seconds"] = min(self.start(with_plugin)[0] for _ in range(2))
        return figures

    def at_depth(self, depth: int) -> Row:
        taken = what_was_taken(self.start(True)[1])
        stock, ours = (self.side_at_depth(with_plugin, depth) for with_plugin in (False, True))
        return {"taken": taken, "stock": stock, "lanequant": ours}

    def server(self, with_plugin: bool, folder: str) -> Server:
        cells = REQUESTS * (REQUEST_TOKENS + 2 * GENERATED_TOKENS)
        options = f"--ctx-size {cells} --cache-ram 0 --slot-save-path".split()
        command = [BUILD / "bin/llama-server", "-m", self.model, *self.options, *options, folder]
        return Server([str(word) for word in command], self.environment(with_plugin))

    def side_served(self, server: Server, prompt: list[int]) -> Row:
        def generate(slot: int) -> int:
            fields = {"id_slot": slot, "temperature": 0, "ignore_eos": True}
            fields |= {"n_predict": GENERATED_TOKENS}
            reply = server.ask("/completion", {"prompt": [*prompt, prompt[slot]], **fields})
            if reply["timings"]["prompt_n"] > 1:
                sys.exit("llama-server can't reuse a saved prompt of this model")
            return reply["tokens_predicted"]

        best = 0.0
        for _ in range(self.repeats):
            for slot in range(REQUESTS):
                server.ask(f"/slots/{slot}?action=restore", {"filename": "prompt"})
            start = time.perf_counter()
            with ThreadPoolExecutor(REQUESTS) as pool:
                tokens = sum(pool.map(generate, range(REQUESTS)))
            best = max(best, tokens / (time.perf_counter() - start))
        return {"generation": round(best, 1)}

    def serve(self) -> Row:
        """Several requests generate at once. Each has its own copy of one long prompt, which is
        read only once and then saved, because llama.cpp alone would take minutes."""
        with tempfile.TemporaryDirectory() as folder:
            with self.server(True, folder) as server:
                taken = what_was_taken(server.log())
                text = "The quick brown fox jumps over the lazy dog. " * REQUEST_TOKENS
                length = min(
                    REQUEST_TOKENS, server.ask("/slots")[0]["n_ctx"] - 2 * GENERATED_TOKENS
                )
                prompt = server.ask("/tokenize", {"content": text})["tokens"][:length]
                server.ask("/completion", {"prompt": prompt, "n_predict": 1, "id_slot": 0})
                server.ask("/slots/0?action=save", {"filename": "prompt"})
                ours = self.side_served(server, prompt)
            with self.server(False, folder) as server:
                stock = self.side_served(server, prompt)
        return {"taken": taken, "stock": stock, "lanequant": ours}
