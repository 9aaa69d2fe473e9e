#!/usr/bin/env python3
"""Times error feedback on one layer beside llm-compressor's GPTQ, from the inputs' moments to int4
codes in blocks of 32. It needs the packages lanequant[torch] and llmcompressor."""

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial

import torch
from compressed_tensors.quantization import QuantizationArgs
from llmcompressor.modifiers.gptq.gptq_quantize import quantize_weight
from torch import Tensor

from lanequant.torch._feedback.moments import Moments
from lanequant.torch._feedback.sweep import Format, sweep

BLOCK, TOKENS, ROUNDS = 32, 8192, 5

# It copies what the routine uses up, and returns the routine, which gives the decoded weights.
Contender = Callable[[], Callable[[], Tensor]]


def ours(weight: Tensor, x: Tensor) -> Contender:
    moments = Moments("x", [(x, None)])

    def routine(moments: Moments) -> Tensor:
        fit = moments.factorise(BLOCK)
        return sweep(weight, fit.factor, fit.order, Format("int4", "f16", BLOCK), 0).decode()

    return lambda: partial(routine, copy.deepcopy(moments))


def theirs(weight: Tensor, x: Tensor) -> Contender:
    moments = x.T @ x * (2 / len(x))
    scale = weight.unflatten(1, (-1, BLOCK)).abs().amax(2)[None] / 7.5
    form = QuantizationArgs(num_bits=4, strategy="group", group_size=BLOCK, actorder="weight")

    def routine(weights: Tensor, moments: Tensor) -> Tensor:
        return quantize_weight(weights, moments, scale, torch.zeros_like(scale), None, form)[0][0]

    return lambda: partial(routine, weight.clone()[None], moments.clone()[None])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=2, default=(2048, 2048), metavar=("N", "K"))
    rows, columns = parser.parse_args().shape
    torch.manual_seed(0)
    weight = torch.randn(rows, columns) / 50
    x = torch.randn(TOKENS, columns) + torch.randn(TOKENS, 64) @ torch.randn(64, columns) / 4
    contenders = {"lanequant": ours(weight, x), "llm-compressor": theirs(weight, x)}
    best, results = dict.fromkeys(contenders, float("inf")), {}
    for _ in range(ROUNDS):
        for name, prepare in contenders.items():
            routine, start = prepare(), time.perf_counter()
            results[name] = routine()
            best[name] = min(best[name], time.perf_counter() - start)
    for name, seconds in best.items():
        error = (x @ (results[name] - weight).T).norm() / (x @ weight.T).norm()
        ratio = seconds / best["lanequant"]
        print(f"{name}: {seconds * 1e3:.0f} ms ({ratio:.1f}x), outputs off by {error:.1%}")


if __name__ == "__main__":
    main()
