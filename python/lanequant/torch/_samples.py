"""Has a language model write its own sample text."""

import inspect
import math
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm
from transformers import DynamicCache, GenerationConfig, LogitsProcessorList

from ._cache import Cache
from ._quantize import quantize_
from ._twin import twin_of, use_our_attention

LENGTH = 512
CACHED_AT_ONCE = 2e9  # values. The more sequences are written together, the faster it goes.
OPEN = -1  # in place of a token that the model is to choose
BATCH = 2  # sequences, whose activations then stay in the CPU's cache


def generate_samples(
    model: Any, tokenizer: Any, *, count: int = 64, length: int = LENGTH, seed: int = 0
) -> list[Tensor]:
    """Batches for `quantize_`, with `count` sequences in all, that a float model writes itself.

    Half start from a random token. The others start as a chat, if the tokeniser has a template.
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
        for given in _beginnings(model, tokenizer, count, length).tensor_split(turns):
            cache = {keyword: Cache("int8", writer.config)} if keyword else {}
            sequences += _complete(writer, given, cache, progress)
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


def _beginnings(model: Any, tokenizer: Any, count: int, length: int) -> Tensor:
    """The two kinds alternate, so that any few sequences have both."""
    given = torch.full((count, length), OPEN)
    known = min(len(tokenizer), model.get_input_embeddings().weight.shape[0])
    start = [token for token in tokenizer("").input_ids if token == tokenizer.bos_token_id][:1]
    given[:, len(start)] = torch.randint(known, (count,))
    given[:, : len(start)] = torch.tensor(start)
    if (chat := _chat_start(tokenizer)) and len(chat) <= length // 2:
        given[1::2] = torch.tensor(chat + [OPEN] * (length - len(chat)))
    return given


def _chat_start(tokenizer: Any) -> list[int]:
    """A chat up to where the user's words begin. The model then plays both parts."""
    if not tokenizer.chat_template:
        return []
    mark = "MARK0FTHEWORDS"
    text = tokenizer.apply_chat_template([{"role": "user", "content": mark}], tokenize=False)
    return tokenizer(text.partition(mark)[0], add_special_tokens=False).input_ids


def _complete(model: Any, given: Tensor, cache: Any, progress: Any) -> Tensor:
    def draw(so_far: Tensor, scores: Tensor) -> Tensor:
        """At temperature 1. torch.multinomial would take a fifth of a small model's time."""
        sums = scores.float().softmax(1).cumsum_(1)
        drawn = torch.searchsorted(sums, torch.rand(len(sums), 1) * sums[:, -1:])
        fixed = given[:, so_far.shape[1], None]
        chosen = drawn.clamp(max=sums.shape[1] - 1).where(fixed == OPEN, fixed)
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
