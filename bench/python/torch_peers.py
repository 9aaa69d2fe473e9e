"""The operators as PyTorch users write them, run eagerly and through torch.compile."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from jobs import GROUPS, LARGEST, Call, Job
from torch._inductor.cpu_vec_isa import pick_vec_isa

import lanequant as lq

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
}


def pack_nibbles(codes: Any) -> Any:
    return codes[..., 0::2] & 15 | codes[..., 1::2] << 4


def cast(job: Job, x: Any) -> Any:
    return x.to(DTYPES[job.target])


def block_quant(job: Job, x: Any) -> Any:
    blocks = x.view(job.blocked_shape).float()
    scale = blocks.abs().amax((1, 3), keepdim=True) / LARGEST[job.target]
    return (blocks / scale).to(DTYPES[job.target]), scale


def block_dequant(job: Job, x: Any, scale: Any) -> Any:
    return (x.view(job.blocked_shape).float() * scale[:, None, :, None]).to(DTYPES[job.target])


def grouped_quant_max(job: Job, x: Any, scale: Any, _ends: Any) -> Any:
    groups, largest = x.view(GROUPS, -1), LARGEST[job.target]
    scaled = (groups.float() * scale[:, None]).clamp(-largest, largest)
    return scaled.to(DTYPES[job.target]), groups.abs().amax(1)


def quant(_job: Job, x: Any, scale: Any) -> Any:
    return (x.float() * (1 / scale)).round().clamp(-128, 127).to(torch.int8)


def anti_quant(job: Job, x: Any, scale: Any) -> Any:
    if job.source == "int4":
        pairs = x.view(torch.int8)
        x = torch.stack((pairs << 4 >> 4, pairs >> 4), -1)
    return (x.float() * scale).to(DTYPES[job.target])


def mx_quant(_job: Job, x: Any) -> Any:
    blocks = x.view(-1, 32).float()
    exponent = ((blocks.abs().amax(1, keepdim=True).view(torch.int32) >> 23) - 2).clamp(min=0)
    size = (blocks.abs() * (254 - exponent << 23).view(torch.float32)).clamp(max=6)
    # e2m1's steps are 0.5 up to 2, then 1 up to 4, then 2, so its code is the least of three lines.
    steps = torch.minimum(size * 2, torch.minimum(size + 2, size * 0.5 + 4)).round()
    codes = steps.to(torch.int32) | blocks.view(torch.int32) >> 28 & 8
    return pack_nibbles(codes.to(torch.uint8)), exponent.to(torch.uint8)


def flat_quant(_job: Job, x: Any, p1: Any, p2: Any) -> Any:
    z = p1.float() @ (x.float() @ p2.float())
    scale = z.abs().amax((1, 2), keepdim=True) / 7
    return pack_nibbles((z / scale).round().to(torch.int8)), scale


FORMULAS: list[Callable[..., Any]] = [
    cast,
    block_quant,
    block_dequant,
    grouped_quant_max,
    quant,
    anti_quant,
    mx_quant,
    flat_quant,
]


def to_torch(array: Any) -> Any:
    """A tensor on the same memory."""
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def linear(job: Job) -> Call:
    """The layer that quantised weights replace: both operands are decoded to bf16 beforehand."""
    a, w, w_scale = job.inputs
    decode = partial(lq.block_dequant, dst_type="bf16")
    height, width = job.options["w_row_block_size"], job.options["w_col_block_size"]
    w = decode(w, w_scale, src_type=job.target, row_block_size=height, col_block_size=width)
    if "a_scale" in job.options:
        a = decode(a, job.options["a_scale"], src_type=job.source, col_block_size=0)
    return partial(torch.nn.functional.linear, to_torch(a), to_torch(w))


@cache
def compiles_to_vectors() -> bool:
    """With some compilers, such as Debian's g++ 12, torch.compile silently emits scalar code."""
    isa = pick_vec_isa()
    verdict = f"targets {isa}" if isa else "is left out: it can't vectorise with this compiler"
    print(f"torch.compile {verdict}", file=sys.stderr)
    return bool(isa)


def peers(job: Job) -> dict[str, Call]:
    torch.set_num_threads(1)
    if job.operator == "matmul":
        return {"torch-bf16-linear": linear(job)}
    formula = next((formula for formula in FORMULAS if formula.__name__ == job.operator), None)
    if formula is None or "hif8" in (job.source, job.target):
        return {}
    inputs = [to_torch(array) for array in job.inputs]
    found: dict[str, Call] = {"torch": partial(formula, job, *inputs)}
    if compiles_to_vectors():
        torch.compiler.reset()
        compiled = torch.compile(formula, dynamic=False, fullgraph=True)
        found["torch.compile"] = partial(compiled, job, *inputs)
    return found
