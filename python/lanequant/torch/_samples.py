"""Has a language model write its own sample text."""

import inspect
import math
import re
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm
from transformers import DynamicCache, GenerationConfig, LogitsProcessorList

from ._cache import Cache
from ._quantize import quantize_
from ._twin import twin_of, use_our_attention

LENGTH = 256  # Many short texts cover more topics than a few long ones.
CACHED_AT_ONCE = 2e9  # values. The more sequences are written together, the faster it goes.
ANY, ORDINARY = -1, -2  # in place of a token that the model is to choose
BATCH = 4  # sequences, whose activations then stay in the CPU's cache


def generate_samples(
    model: Any, tokenizer: Any, *, count: int = 128, length: int = LENGTH, seed: int = 0
) -> list[Tensor]:
    """Batches for `quantize_`, with `count` sequences in all, that a float model writes itself.

    They start from a random word, from random punctuation, or as a chat if there is a template.
    """
    if not can_write(model):
        raise ValueError(f"{type(model).__name__} can't write its own samples: give it some text")
    if count < 1 or length < 2:
        raise ValueError(
            f"count is {count} and length is {length}, but they must be 1 and 2 or more"
        )
    length = min(length, longest_input(model))
    writer = twin_of(model)
    quantize_(writer, "int8", head=True)
    keyword = use_our_attention(writer) and _keyword_for_our_cache(writer)
    sequences: list[Tensor] = []
    with (
        torch.random.fork_rng(devices=[]),
        tqdm(total=count * length, desc="Writing text", unit="token", disable=None) as progress,
    ):
        torch.manual_seed(seed)
        turns = min(count, math.ceil(count * length * _cached_values(model) / CACHED_AT_ONCE))
        special, ordinary = _special_and_ordinary(model, tokenizer)
        for given in _beginnings(tokenizer, ordinary, count, length).tensor_split(turns):
            cache = {keyword: Cache("int8", writer.config)} if keyword else {}
            sequences += _complete(writer, given, special, cache, progress)
    return list(torch.stack(sequences).split(BATCH))


def can_write(model: Any) -> bool:
    return (
        getattr(model, "can_generate", bool)()
        and not model.config.is_encoder_decoder
        and model.main_input_name == "input_ids"
    )


def longest_input(model: Any) -> int:
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    return limit if isinstance(limit, int) and limit > 0 else LENGTH


def _keyword_for_our_cache(model: Any) -> str | None:
    """None unless the model keeps only keys and values, and gives them straight to attention."""
    names = inspect.signature(model.forward).parameters.keys() & {"cache", "past_key_values"}
    if len(names) != 1 or hasattr(model.config.get_text_config(), "kv_lora_rank"):
        return None
    with torch.no_grad():
        outputs = model(torch.zeros(1, 1, dtype=torch.long), use_cache=True)
    return names.pop() if any(type(part) is DynamicCache for part in outputs.values()) else None


def _cached_values(model: Any) -> int:
    """About how many a token adds to the cache."""
    config = model.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    shared = getattr(config, "num_key_value_heads", None) or heads
    share = shared / heads if isinstance(shared, int) and isinstance(heads, int) else 1
    width = model.get_input_embeddings().weight.shape[1]
    return math.ceil(2 * getattr(config, "num_hidden_layers", 1) * width * share)


def _special_and_ordinary(model: Any, tokenizer: Any) -> tuple[Tensor, Tensor]:
    known = torch.arange(min(len(tokenizer), model.get_input_embeddings().weight.shape[0]))
    # Not every tokeniser lists its special tokens, but each can leave them out.
    shown, plain = (
        tokenizer.batch_decode(known[:, None], skip_special_tokens=s) for s in (False, True)
    )
    is_special = torch.tensor([a != b for a, b in zip(shown, plain, strict=True)])
    return known[is_special], known[~is_special]


def _beginnings(tokenizer: Any, words: Tensor, count: int, length: int) -> Tensor:
    """The kinds take turns, so that any few sequences have them all.

    Left to itself, a chat model soon ends a text and starts a chat, and would seldom write code.
    So only chats may have special tokens. Punctuation such as `");` leads to code, data and maths.
    """
    spellings = tokenizer.batch_decode(words[:, None])
    marks = words[[bool(re.fullmatch(r"\s*[^\w\s\ufffd]{2,}\s*", text)) for text in spellings]]
    start = [token for token in tokenizer("").input_ids if token == tokenizer.bos_token_id][:1]
    chat = _chat_start(tokenizer)
    given = torch.full((count, length), ORDINARY)
    for number, row in enumerate(given):
        kind = ("word", "chat", "marks", "word", "marks")[number % 5]
        if kind == "chat" and 0 < len(chat) <= length // 2:
            row[:] = torch.tensor(chat + [ANY] * (length - len(chat)))
        else:
            tokens = marks if kind == "marks" and len(marks) else words
            row[: len(start) + 1] = torch.tensor([*start, tokens[torch.randint(len(tokens), ())]])
    return given


def _chat_start(tokenizer: Any) -> list[int]:
    """A chat up to where the user's words begin. The model then plays both parts."""
    if not tokenizer.chat_template:
        return []
    mark = "MARK0FTHEWORDS"
    text = tokenizer.apply_chat_template([{"role": "user", "content": mark}], tokenize=False)
    return tokenizer(text.partition(mark)[0], add_special_tokens=False).input_ids


def _complete(model: Any, given: Tensor, special: Tensor, cache: Any, progress: Any) -> Tensor:
    def draw(so_far: Tensor, scores: Tensor) -> Tensor:
        """At temperature 1. torch.multinomial would take a fifth of a small model's time."""
        fixed = given[:, so_far.shape[1], None]
        scores[:, special] = scores[:, special].where(fixed != ORDINARY, -torch.inf)
        sums = scores.float().softmax(1).cumsum_(1)
        drawn = torch.searchsorted(sums, torch.rand(len(sums), 1) * sums[:, -1:])
        chosen = drawn.clamp(max=sums.shape[1] - 1).where(fixed < 0, fixed)
        progress.update(len(scores))
        return scores.scatter_(1, chosen, torch.inf)

    # The model's own settings would narrow its choices, and stop it at the end of a turn.
    model.generation_config = GenerationConfig(
        do_sample=False, max_length=given.shape[1], use_cache=True
    )
    progress.update(len(given))
    return model.generate(
        given[:, :1],
        attention_mask=torch.ones_like(given[:, :1]),
        logits_processor=LogitsProcessorList([draw]),
        **cache,
    )
