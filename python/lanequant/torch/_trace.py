"""Records one small run of a model. What depends on its architecture is found and proved there."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ._calibrate import Padding, run_batch
from ._twin import InFloat32, twin_of

TOKENS = 16
TOLERANCE = 1e-4  # f32's rounding stays far below this, and a wrong guess goes far above

Change = Callable[[Tensor], Tensor]


class Call(NamedTuple):
    name: str
    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Any

    @property
    def input(self) -> Any:
        return next(iter([*self.args, *self.kwargs.values()]), None)

    @property
    def block(self) -> str:
        """The name of the nearest numbered module around this one, or "" for the whole model."""
        parts = self.name.split(".")[:-1]
        while parts and not parts[-1].isdigit():
            parts.pop()
        return ".".join(parts)


class Trace:
    """`calls` has the modules that ran exactly once, in the order in which they finished."""

    def __init__(self, model: nn.Module, batch: Any) -> None:
        twin = twin_of(model)
        calls: list[Call] = []
        with ExitStack() as hooks, torch.no_grad(), InFloat32():
            for name, module in twin.named_modules():
                record = partial(lambda *call: calls.append(Call(*call)), name)
                hooks.enter_context(module.register_forward_hook(record, with_kwargs=True))
            run_batch(twin, _small(batch), Padding())
        counts = Counter(call.name for call in calls)
        self.calls = {call.name: call for call in calls if counts[call.name] == 1}

    def cancel_out(self, source: Call, change: Change, readers: list[Call], undo: Change) -> bool:
        """Whether a block computes the same if an output changes, and some inputs change back."""
        blocks = {call.block for call in (source, *readers)}
        block = self.calls.get(blocks.pop())
        if block is None or blocks or not all(call.args for call in readers):
            return False
        agreed = []

        def before(call: Call, _: nn.Module, args: Any) -> Any:
            x = undo(args[0])
            agreed.append(are_close(x, call.input))
            return x, *args[1:]

        with ExitStack() as hooks, torch.no_grad(), InFloat32():
            hooks.enter_context(source.module.register_forward_hook(lambda _, __, y: change(y)))
            for call in readers:
                hooks.enter_context(call.module.register_forward_pre_hook(partial(before, call)))
            result = block.module(*block.args, **block.kwargs)
        pairs = zip(tree_leaves(result), tree_leaves(block.output), strict=True)
        return all(agreed) and all(are_close(a, b) for a, b in pairs if isinstance(a, Tensor))

    def residual_norms(self, layers: Iterable[str]) -> dict[str, tuple[str, str]]:
        """For each layer whose output joins the residual stream, the norms before and after."""
        calls, found = list(self.calls.values()), {}
        places = {call.name: place for place, call in enumerate(calls)}
        for name in places.keys() & layers:
            output = self.calls[name].output
            norms = [
                call
                for call in calls
                if "norm" in type(call.module).__name__.lower()
                and getattr(call.input, "shape", None) == output.shape
            ]
            before = [call for call in norms if places[call.name] < places[name]][-1:]
            after = [call for call in norms if places[call.name] > places[name]][:1]
            if before and after and are_close(before[0].input + output, after[0].input):
                found[name] = before[0].name, after[0].name
        return found


def are_close(got: Tensor, wanted: Tensor, tolerance: float = TOLERANCE) -> bool:
    """Token by token, since a model's first token may be a thousand times as large as the rest."""
    got, wanted = torch.atleast_1d(got.float(), wanted.float())
    errors = (got - wanted).norm(dim=-1)
    return bool((errors <= tolerance * wanted.norm(dim=-1)).all())


def _small(batch: Any) -> Any:
    """The first few tokens, if the batch holds nothing else. Other floats are widened."""
    if isinstance(batch, list | tuple):
        return batch[:1]
    if not isinstance(batch, Tensor | Mapping):
        return batch
    parts = dict(batch) if isinstance(batch, Mapping) else {"": batch}
    tensors = {key: part for key, part in parts.items() if isinstance(part, Tensor)}
    are_tokens = not any(t.is_floating_point() or t.ndim > 2 for t in tensors.values())
    for key, tensor in tensors.items():
        if are_tokens:
            parts[key] = torch.atleast_2d(tensor)[:1, :TOKENS]
        elif tensor.dtype in (torch.bfloat16, torch.float16):
            parts[key] = tensor.float()
    return parts if isinstance(batch, Mapping) else parts[""]
