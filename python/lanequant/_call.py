"""The one way from a public function to the library.

A call on NumPy arrays goes straight to `_memory`. A call on tensors goes through
`_torch_operators`, so that autograd and the tracers can see it on its way there.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _memory, _types
from ._arrays import Operand, check_kind


def call(
    name: str,
    inputs: Mapping[str, Operand | None],
    attributes: Mapping[str, Any],
    threads: int,
    isa: str,
    out: Any = None,
) -> Any:
    """Runs an operator, and returns its output, or a tuple if it has several.

    The first input decides whether those are NumPy arrays or PyTorch tensors.
    """
    named = dict(attributes)
    for key, value in attributes.items():
        if key in ("dst_type", "out_type", "scale_type"):
            named[key] = _types.type_name(key, value)
        elif value is None and key != "round_mode":
            raise TypeError(f"{key} must not be None")
    outs = None if out is None else _out_arrays(out, len(_memory.SIGNATURES[name].outputs))
    first = next(iter(inputs.values()))
    if first is not None and _types.is_tensor(first.array):
        # torch.compile runs this import for real, so it works even as a program's first call.
        from . import _torch_operators

        results = _torch_operators.run(name, inputs, named, threads, isa, outs)
    else:
        results = _memory.run(name, inputs, named, threads, isa, outs)
        dst_type = attributes.get("dst_type")
        if out is None and isinstance(dst_type, type | np.dtype) and named["dst_type"] == "hif8":
            results[0] = results[0].view(dst_type)  # the caller has en_dtypes, and asked for it
    return results[0] if len(results) == 1 else tuple(results)


def _out_arrays(out: Any, count: int) -> tuple[Any, ...]:
    if count > 1 and (not isinstance(out, tuple) or len(out) != count):
        raise TypeError(f"out must be a tuple of {count} arrays, like the result")
    outs = out if count > 1 else (out,)
    for array in outs:
        check_kind("out", array)
    return outs
