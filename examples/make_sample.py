"""Writes a small made-up bf16 checkpoint for scripts/quickstart, with the standard library alone.

Usage: python3 examples/make_sample.py OUT.safetensors
"""

import json
import math
import random
import struct
import sys
from pathlib import Path

SHAPES = {
    "model.embed_tokens.weight": (256, 512),
    "model.layers.0.input_layernorm.weight": (512,),
    "model.layers.0.self_attn.o_proj.weight": (512, 512),
    "model.layers.0.mlp.gate_proj.weight": (1024, 512),
    "model.layers.0.mlp.up_proj.weight": (1024, 512),
    "model.layers.0.mlp.down_proj.weight": (512, 1024),
}


def main(path: str) -> None:
    random.seed(0)
    header, data = {}, bytearray()
    for name, shape in SHAPES.items():
        start = len(data)
        for _ in range(math.prod(shape)):
            data += struct.pack("<f", random.gauss(0, 0.02))[2:]  # bf16 is f32's top half
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": (start, len(data))}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


if __name__ == "__main__":
    main(*sys.argv[1:])
