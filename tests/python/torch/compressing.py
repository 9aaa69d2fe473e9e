"""Tiny folders for python -m lanequant.compress, and a way to run it in this process."""

import pydoc_data.topics
import sys
from unittest import mock

from tiny_models import tiny
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from lanequant.compress.__main__ import main

TEXT = pydoc_data.topics.topics["specialnames"]


def save_tokenizer(folder, size=160):
    tokenizer = Tokenizer(models.WordLevel(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.WordLevelTrainer(
        vocab_size=size, special_tokens=["<unk>"], show_progress=False
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    template = "{% for message in messages %}class {{ message.content }} .{% endfor %}"
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=template).save_pretrained(
        folder
    )


def save_source(folder, family, **options):
    model = tiny(family, max_position_embeddings=64, **options)
    model.save_pretrained(folder)
    save_tokenizer(folder, model.config.vocab_size)
    return model


def compress(*arguments):
    with mock.patch.object(sys, "argv", ["compress", "--tokens", "1024", *map(str, arguments)]):
        main()
