"""Writes small models with random weights, as GGUF files.

Usage: models.py MODEL.gguf ADAPTER.gguf, for a mixture of experts and a LoRA adapter for it
"""

import functools
import sys

import gguf
import numpy as np

HEADS, CACHE_HEADS, CHOSEN, RANK = 4, 2, 3, 8
SPECIAL_TOKENS = ["<unk>", "<s>", "</s>"]
VOCABULARY = len(SPECIAL_TOKENS) + 256

random = np.random.default_rng(0)


def weights(*shape, gain=1.0):
    return (random.standard_normal(shape) * gain / np.sqrt(shape[-1])).astype(np.float16)


@functools.cache
def q8_0_weights(*shape, gain=1.0):
    """All tensors of one shape are alike, so that a large model is quick to make."""
    return gguf.quantize(weights(*shape, gain=gain), gguf.GGMLQuantizationType.Q8_0)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(path, width=256, inner=512, layers=2, experts=0, matrix=weights):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(1024)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(CACHE_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_expert_count(experts)
    writer.add_expert_used_count(CHOSEN if experts else 0)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(SPECIAL_TOKENS + [f"<0x{byte:02X}>" for byte in range(256)])
    kinds = gguf.TokenType
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL] + [kinds.BYTE] * 256)

    ones, cached = np.ones(width, np.float32), width // HEADS * CACHE_HEADS
    stack, suffix = ([experts], "_exps") if experts else ([], "")
    tensors = {"token_embd": matrix(VOCABULARY, width, gain=2), "output_norm": ones}  # and the head
    for layer in range(layers):
        block = {
            "attn_norm": ones,
            "attn_q": matrix(width, width),
            "attn_k": matrix(cached, width),
            "attn_v": matrix(cached, width),
            "attn_output": matrix(width, width),
            f"ffn_gate{suffix}": matrix(*stack, inner, width),
            f"ffn_up{suffix}": matrix(*stack, inner, width),
            f"ffn_down{suffix}": matrix(*stack, width, inner),
            "ffn_norm": ones,
        }
        if experts:
            # With a decided router, it matters little if rounding changes the last expert chosen.
            block["ffn_gate_inp"] = weights(experts, width, gain=4).astype(np.float32)
        tensors |= {f"blk.{layer}.{name}": tensor for name, tensor in block.items()}
    for name, tensor in tensors.items():
        raw_type = gguf.GGMLQuantizationType.Q8_0 if tensor.dtype == np.uint8 else None
        writer.add_tensor(f"{name}.weight", tensor, raw_dtype=raw_type)
    finish(writer)
    return path


def write_adapter(path, width=256, layers=2):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", RANK)
    for layer in range(layers):
        writer.add_tensor(f"blk.{layer}.attn_q.weight.lora_a", weights(RANK, width))
        writer.add_tensor(f"blk.{layer}.attn_q.weight.lora_b", weights(width, RANK))
    finish(writer)


if __name__ == "__main__":
    write_model(sys.argv[1], inner=256, experts=8)
    write_adapter(sys.argv[2])
