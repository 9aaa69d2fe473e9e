"""The command's steps. All that can be refused is refused before the long ones begin."""

import gc
from argparse import Namespace
from contextlib import ExitStack
from typing import Any

import torch

from ..torch._feedback import feed_errors_back
from ..torch._heap import trim_heap
from ..torch._quantize import replace
from ..torch._twin import twin_of
from ._divergence import describe_divergence
from ._folder import Folder
from ._gguf import GgufFile
from ._source import Source
from ._text import Text


def compress(options: Namespace) -> None:
    if options.threads:
        torch.set_num_threads(options.threads)
    source = Source(options.model, options.tokens, options.trust_remote_code)
    text = Text(source, options.text, options.tokens)
    with ExitStack() as cleanup:
        output: Any
        if options.is_gguf:
            output = GgufFile(source, options.out, options.scheme, options.llama_cpp)
            cleanup.enter_context(output.begin(options.force))
        else:
            output = Folder(source, options.out, options.scheme, options.force)
        model = source.load()
        plan = output.plan(model)

        samples, held_out = text.batches(model, options.seed)
        small = twin_of(model)
        result = feed_errors_back(model, plan, samples, output.groups, output.gguf_format)
        replace(small, result.parameters)
        gc.collect()  # The converter needs the room.
        trim_heap()
        output.write(small, result.head_inputs)

    files = [options.out] if options.is_gguf else options.out.glob("*.safetensors")
    size, before = sum(file.stat().st_size for file in files), source.size
    print(f"Wrote {size / 1e6:.1f} MB, which is {size / before:.0%} of the float model.")
    print(describe_divergence(twin_of(model), small, held_out))
