"""Runs a llama-server on a free port of the loopback address, for the race and the tests."""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

LOOPBACK = "127.0.0.1"


class Server:
    """In a `with` block the server is ready, and after it the server has stopped."""

    def __init__(
        self, command: Sequence[str | Path], environment: dict[str, str], folder: Path | None = None
    ) -> None:
        with socket.create_server((LOOPBACK, 0)) as free:
            self.port = free.getsockname()[1]
        self.log_file = tempfile.NamedTemporaryFile()  # noqa: SIM115 __exit__ closes it
        # llama.cpp reads options from these variables, its address among them.
        environment = {key: value for key, value in environment.items() if "LLAMA_ARG_" not in key}
        self.process = subprocess.Popen(
            [*command, "--port", str(self.port)],
            env=environment,
            cwd=folder,
            stdout=self.log_file,
            stderr=subprocess.STDOUT,
        )

    def __enter__(self) -> "Server":
        try:
            self.wait_for_log("listening on")  # It says so once the model is loaded.
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.log_file.close()

    def log(self) -> str:
        return Path(self.log_file.name).read_text(errors="replace")

    def wait_for_log(self, words: str) -> None:
        """A thread of the server writes the log, and may be behind the replies."""
        self.wait_until(lambda: words in self.log())

    def wait_until(self, condition: Callable[[], bool]) -> None:
        for _ in range(12_000):  # ten minutes, in which a large model loads
            if self.process.poll() is not None:
                break
            if condition():
                return
            time.sleep(0.05)
        raise RuntimeError(f"{self.log()[-3000:]}\nllama-server has stopped, or is stuck")

    def send(self, path: str, body: Any = None) -> HTTPResponse:
        """Closing the response hangs up."""
        connection = HTTPConnection(LOOPBACK, self.port, timeout=3600)
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, text, {"Connection": "close"})
        return connection.getresponse()

    def ask(self, path: str, body: Any = None) -> Any:
        with self.send(path, body) as response:
            reply = json.loads(response.read().decode(errors="replace"))
        if response.status != 200:
            raise RuntimeError(f"llama-server refused {path}: {reply}")
        return reply
