"""llama-server with four slots, on the loopback address."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from manual.llama_server import Server
from support import ALONE, BIN, MIB, ROOT, environment, relative_error, run

# The prompt cache would keep finished conversations in memory, up to 8 GiB of them.
OPTIONS = ["-t", "1", "--ctx-size", "2048", "--embeddings", "--pooling", "mean", "--cache-ram", "0"]
# The model's tokens are bytes, and the server expects valid text. So it is kept to ASCII.
ASCII = [[token, 100] for token in range(3 + 32, 3 + 127)]


@pytest.fixture(scope="module")
def ours(model, folder):
    """It is started as a user might: through a link, in another folder, with no variable set."""
    (folder / "serve").symlink_to(ROOT / "scripts/llama-server")
    with Server(["./serve", model.name, *OPTIONS], environment(**ALONE), folder) as server:
        yield server


@pytest.fixture(scope="module")
def alone(model):
    with Server([BIN / "llama-server", "-m", model, *OPTIONS], environment(**ALONE)) as server:
        yield server


def prompt(seed, length):
    return random.Random(seed).choices(range(3, 259), k=length)


def request(tokens, count=8, **fields):
    usual = {"temperature": 0, "ignore_eos": True, "logit_bias": ASCII, "cache_prompt": False}
    return usual | {"prompt": tokens, "n_predict": count, "return_tokens": True} | fields


def generate(server, tokens, count=8, **fields):
    return server.ask("/completion", request(tokens, count, n_probs=259, **fields))


def log_probabilities(reply, position=0):
    candidates = reply["completion_probabilities"][position]["top_logprobs"]
    return [candidate["logprob"] for candidate in sorted(candidates, key=lambda entry: entry["id"])]


def assert_alike(reply, reference):
    """A random model's best two tokens are often nearly tied, so the texts may differ."""
    assert reply["tokens_predicted"] == reference["tokens_predicted"]
    assert reply["timings"]["prompt_n"] == reference["timings"]["prompt_n"]
    assert relative_error(log_probabilities(reply), log_probabilities(reference)) < 0.02


def cancel(server, tokens):
    with server.send("/completion", request(tokens, 1500, stream=True)) as stream:
        assert stream.readline().startswith(b"data:")


def test_it_serves_this_machine_with_the_plugin(ours, alone):
    assert len(ours.ask("/slots")) == 4
    assert re.search(r"listening on http://127\.0\.0\.1:", ours.log())
    assert len(re.findall(r"lanequant: (\S+) of \1 MiB of weights; attention", ours.log())) == 1
    assert "lanequant:" not in alone.log()


def test_the_command_reports_misuse(tmp_path):
    assert "Usage" in run(ROOT / "scripts/llama-server", check=False).log
    assert run(
        ROOT / "scripts/llama-server", tmp_path / "none.gguf", "--port", 0, check=False
    ).status


def test_parallel_requests(ours, alone):
    prompts = [prompt(seed, 60 + 70 * seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda tokens: generate(ours, tokens, 40), prompts))
        references = list(pool.map(lambda tokens: generate(alone, tokens, 40), prompts))
    for tokens, reply, reference in zip(prompts, replies, references, strict=True):
        assert_alike(reply, reference)
        # Asked by itself for each later token, the server must find the same probabilities.
        for position in 1, 20, 39:
            by_itself = generate(ours, tokens + reply["tokens"][:position], 1)
            actual, expected = log_probabilities(reply, position), log_probabilities(by_itself)
            assert relative_error(actual, expected) < 0.02


def test_a_cached_prompt(ours, alone):
    start, rest = prompt(10, 300), prompt(11, 20)
    replies = []
    for server in ours, alone:
        generate(server, start, 1, id_slot=1)
        replies.append(generate(server, start + rest, id_slot=1, cache_prompt=True))
    assert_alike(*replies)
    assert replies[0]["timings"]["prompt_n"] <= len(rest)
    assert replies[0]["tokens"] == generate(ours, start + rest)["tokens"]


def test_a_cancelled_request(ours, alone):
    before = generate(ours, prompt(20, 50))
    for server in ours, alone:
        cancel(server, prompt(21, 50))
        server.wait_until(
            lambda s=server: not any(slot["is_processing"] for slot in s.ask("/slots"))
        )
        server.wait_for_log("cancel task")
    after = generate(ours, prompt(20, 50))
    assert after["tokens"] == before["tokens"]
    assert_alike(after, generate(alone, prompt(20, 50)))


def test_an_embedding(ours, alone):
    actual, expected = (
        server.ask("/embedding", {"content": prompt(30, 100)})[0]["embedding"]
        for server in (ours, alone)
    )
    assert relative_error(actual, expected) < 0.03


def test_memory_stays_flat(ours):
    def mixed_request(number):
        tokens = prompt(number % 7, 20) + prompt(number, 1 + number % 40)
        if number % 100 == 0:
            cancel(ours, tokens)
        elif number % 5 == 0:
            ours.ask("/embedding", {"content": tokens})
        else:
            ours.ask("/completion", request(tokens, 1 + number % 3, cache_prompt=number % 2 == 0))

    def memory_after(numbers):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(mixed_request, numbers))
        status = Path(f"/proc/{ours.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024

    warm, later = memory_after(range(600)), memory_after(range(600, 3000))
    print(f"The server held {warm / MIB:.1f} MiB after 600 requests, {later / MIB:.1f} after 3,000")
    assert later < warm + 2 * MIB


def test_the_race(model):
    options = ["--depth=300", "--threads=1", "--server", "--json"]
    results = json.loads(run(ROOT / "bench/llama_race.py", model, *options, env=ALONE).output)
    assert [row["case"] for row in results] == ["depth 0", "depth 300", "server"]
    for row in results:
        assert row["taken"].endswith("; attention")
        assert min(row["stock"]["generation"], row["lanequant"]["generation"]) > 0


def test_the_race_refuses_when_the_plugin_does_nothing(model):
    result = run(ROOT / "bench/llama_race.py", model, env={"LANEQUANT_TAKE": "none"}, check=False)
    assert result.status
    assert "LANEQUANT_TAKE is none" in result.log
