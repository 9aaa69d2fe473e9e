"""FlatQuant on a language model's real activations: the int4 error with and without a transform.

Usage: python examples/flatten_model.py MODEL TEXT_FILE    (needs torch and transformers)
"""

import argparse
import math
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import mean

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import lanequant as lq

TOKENS = 512
LAYERS = ("q_proj", "o_proj", "gate_proj", "down_proj")  # k, v and up share these inputs


def int4_error(codes: torch.Tensor, scale: torch.Tensor, exact: torch.Tensor) -> float:
    """The mean over tokens of |decoded - exact| / |exact|."""
    exact = exact.flatten(1)
    decoded = lq.anti_quant(codes.flatten(1), scale.view(-1, 1), src_type="int4", dst_type="f32")
    return ((decoded - exact).norm(dim=1) / exact.norm(dim=1)).mean().item()


def measure(errors: list[tuple[float, float]], _layer: object, inputs: tuple[torch.Tensor]) -> None:
    x = inputs[0][0]
    plain = int4_error(*lq.block_quant(x, dst_type="int4", col_block_size=0), x)

    channels = x.shape[1]
    m = max(side for side in range(1, math.isqrt(channels) + 1) if channels % side == 0)
    x = x.view(-1, m, channels // m)
    factors = lq.flat_pack(*(torch.linalg.qr(torch.randn(n, n)).Q for n in x.shape[1:]))
    # An orthogonal transform keeps lengths, so the error after it is also the error in x.
    errors.append((plain, int4_error(*lq.flat_quant(x, factors), lq.flat_transform(x, factors))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a Llama-style model's name or folder")
    parser.add_argument("text", type=Path, help=f"a text file; its first {TOKENS} tokens are used")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    text = arguments.text.read_text(encoding="utf-8")
    errors: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for name, layer in model.named_modules():
        if (kind := name.rpartition(".")[2]) in LAYERS:
            layer.register_forward_pre_hook(partial(measure, errors[kind]))
    with torch.no_grad():
        model(**tokenizer(text, truncation=True, max_length=TOKENS, return_tensors="pt"))

    print(f"{'input of':10} {'no transform':>12} {'orthogonal':>12}")
    for kind, pairs in errors.items():
        plain, flattened = (mean(column) for column in zip(*pairs, strict=True))
        print(f"{kind:10} {plain:12.1%} {flattened:12.1%}")


if __name__ == "__main__":
    main()
