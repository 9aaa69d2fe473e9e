"""The tokens to calibrate on, and others to judge the result by."""

import io
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..torch._samples import BATCH, LENGTH, can_write, generate_samples, longest_input
from ._source import Source

HELD_OUT = 8  # sequences
LEAST_TOKENS = 64
BYTES_FOR_A_TOKEN = 16  # No more of a long file is read than this for each token.


class Text:
    def __init__(self, source: Source, path: Path | None, tokens: int) -> None:
        self._tokenizer = source.tokenizer
        self._length = min(
            LENGTH, longest_input(source.outline), source.tokenizer.model_max_length, tokens
        )
        self._count = tokens // self._length
        self._sequences = None if path is None else self._read(path)
        if path is None and not can_write(source.outline):
            kind = type(source.outline).__name__
            raise ValueError(f"{kind} can't write its own sample text, so give some with --text")

    def batches(self, model: Any, seed: int) -> tuple[list[Tensor], list[Tensor]]:
        sequences = self._sequences
        if sequences is None:
            shape = {"count": self._count + HELD_OUT, "length": self._length}
            sequences = torch.cat(generate_samples(model, self._tokenizer, seed=seed, **shape))
        held_out = min(HELD_OUT, max(1, len(sequences) // 5))
        return list(sequences[held_out:].split(BATCH)), list(sequences[:held_out].split(1))

    def _read(self, path: Path) -> Tensor:
        count = self._count + HELD_OUT
        text = _decoded(path, count * self._length * BYTES_FOR_A_TOKEN)
        tokens = self._tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        if len(tokens) < LEAST_TOKENS:
            raise ValueError(
                f"{path} has {len(tokens)} tokens, but at least {LEAST_TOKENS} are needed"
            )
        before, after = _special_tokens(self._tokenizer)
        length = min(self._length - len(before) - len(after), len(tokens) // 2)
        windows = torch.tensor(tokens).unfold(0, length, length)
        windows = windows[torch.randperm(len(windows), generator=torch.Generator().manual_seed(0))]
        return torch.tensor([before + window + after for window in windows[:count].tolist()])


def _decoded(path: Path, limit: int) -> str:
    """Windows' line ends and byte order marks make no difference."""
    with path.open("rb") as file:
        is_wide = file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")
        try:
            text = io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig").read(limit)
        except UnicodeError as error:
            raise ValueError(f"{path} is not text in UTF-8: {error}") from None
    if "\0" in text:
        raise ValueError(f"{path} is not text in UTF-8: it holds a zero byte")
    return text


def _special_tokens(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Those that the tokeniser puts before and after a text."""
    whole, inner = (tokenizer("a", add_special_tokens=add).input_ids for add in (True, False))
    start = next(i for i in range(len(whole) + 1) if whole[i : i + len(inner)] == inner)
    return whole[:start], whole[start + len(inner) :]
