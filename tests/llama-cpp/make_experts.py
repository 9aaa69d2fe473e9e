"""Writes a tiny mixture of experts with random weights, and a LoRA adapter for it, as GGUF files.

Usage: make_experts.py MODEL.gguf ADAPTER.gguf
"""

import sys

import gguf
import numpy as np

WIDTH, HEADS, LAYERS, EXPERTS, CHOSEN, EXPERT_WIDTH, RANK = 128, 4, 2, 8, 3, 192, 8
SPECIAL_TOKENS = ["<unk>", "<s>", "</s>"]
VOCABULARY = len(SPECIAL_TOKENS) + 256

random = np.random.default_rng(0)


def weights(*shape, gain=1.0):
    return (random.standard_normal(shape) * gain / np.sqrt(shape[-1])).astype(np.float16)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(EXPERT_WIDTH)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_expert_count(EXPERTS)
    writer.add_expert_used_count(CHOSEN)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(SPECIAL_TOKENS + [f"<0x{byte:02X}>" for byte in range(256)])
    kinds = gguf.TokenType
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL] + [kinds.BYTE] * 256)

    ones = np.ones(WIDTH, np.float32)
    writer.add_tensor("token_embd.weight", weights(VOCABULARY, WIDTH, gain=2))  # also the head
    writer.add_tensor("output_norm.weight", ones)
    for layer in range(LAYERS):
        tensors = {
            "attn_norm": ones,
            "ffn_norm": ones,
            **{f"attn_{name}": weights(WIDTH, WIDTH) for name in ("q", "k", "v", "output")},
            # With a decided router, it matters little if rounding changes the last expert chosen.
            "ffn_gate_inp": weights(EXPERTS, WIDTH, gain=4).astype(np.float32),
            "ffn_gate_exps": weights(EXPERTS, EXPERT_WIDTH, WIDTH),
            "ffn_up_exps": weights(EXPERTS, EXPERT_WIDTH, WIDTH),
            "ffn_down_exps": weights(EXPERTS, WIDTH, EXPERT_WIDTH),
        }
        for name, tensor in tensors.items():
            writer.add_tensor(f"blk.{layer}.{name}.weight", tensor)
    finish(writer)


def write_adapter(path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", RANK)
    for layer in range(LAYERS):
        writer.add_tensor(f"blk.{layer}.attn_v.weight.lora_a", weights(RANK, WIDTH))
        writer.add_tensor(f"blk.{layer}.attn_v.weight.lora_b", weights(WIDTH, RANK))
    finish(writer)


if __name__ == "__main__":
    write_model(sys.argv[1])
    write_adapter(sys.argv[2])
