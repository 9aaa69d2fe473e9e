"""FlatQuant's transform, which spreads a layer's input evenly so that int4 can hold it."""

import math
from dataclasses import dataclass

import torch

import lanequant as lq

MAX_SIDE = 256  # LQ_FLAT_MAX_SIDE
CLIP_RATIO = 0.8


@dataclass(eq=False)
class Transform:
    """Takes a token x of A * B channels to left.T @ (x * channel_scale).view(A, B) @ right.

    The result is then rounded to int4, with `clip_ratio` times its largest magnitude as 7. For
    MXFP4 weights it is rounded to MXFP4, and `clip_ratio` has no effect.
    """

    left: torch.Tensor
    right: torch.Tensor
    channel_scale: torch.Tensor
    clip_ratio: float

    def __post_init__(self) -> None:
        self.left, self.right, self.channel_scale = (
            tensor.detach().to(torch.float32).contiguous()
            for tensor in (self.left, self.right, self.channel_scale)
        )
        # Checkpoints and the kernel have it in f32.
        self.clip_ratio = torch.tensor(float(self.clip_ratio), dtype=torch.float32).item()

    @classmethod
    def untrained(cls, channel_scale: torch.Tensor, generator: torch.Generator) -> "Transform":
        """With orthogonal factors."""
        left, right = (_hartley(side, generator) for side in sides_of(len(channel_scale)))
        return cls(left, right, channel_scale, CLIP_RATIO)

    def problem(self, channels: int) -> str | None:
        """Why this can't be the transform of a layer with so many input channels."""
        a, b = len(self.left), len(self.right)
        shapes = self.left.shape, self.right.shape, self.channel_scale.shape
        if a * b != channels or shapes != ((a, a), (b, b), (channels,)):
            return f"its transform's shapes don't fit {channels} channels"
        if b % 2 or max(a, b) > MAX_SIDE:
            return f"its factors have sides {a} and {b}: the limit is {MAX_SIDE}, the second even"
        if not 0 < self.clip_ratio <= 1:
            return f"its clip_ratio is {self.clip_ratio}, which is not in (0, 1]"
        return None

    def fold(self, weight: torch.Tensor) -> torch.Tensor:
        """The weight that gives the layer's output from the transformed input."""
        left, right = (factor.double().inverse().float() for factor in (self.left, self.right))
        return _multiply(left, weight / self.channel_scale, right.T)

    def apply(self, x: torch.Tensor) -> torch.Tensor:
        """The transformed tokens, before they are rounded."""
        return _multiply(self.left.T, x * self.channel_scale, self.right)


def unfolded(
    folded: torch.Tensor, left: torch.Tensor, right: torch.Tensor, channel_scale: torch.Tensor
) -> torch.Tensor:
    """Undoes `Transform.fold`."""
    return _multiply(left, folded, right.T) * channel_scale


def sides_of(channels: int) -> tuple[int, int]:
    """The closest two factors. int4 goes two to a byte, so the second is even if either is."""
    a = max(side for side in range(1, math.isqrt(channels) + 1) if channels % side == 0)
    b = channels // a
    return (b, a) if b % 2 else (a, b)


def _hartley(side: int, generator: torch.Generator) -> torch.Tensor:
    """The Hartley matrix with random signs on its rows.

    It is orthogonal at any size, and no entry exceeds sqrt(2 / side). So it spreads an outlier more
    evenly than a random rotation does.
    """
    steps = torch.arange(side, dtype=torch.float64)
    angles = torch.outer(steps, steps) * (2 * math.pi / side)
    signs = torch.randint(2, (side, 1), generator=generator) * 2 - 1
    return signs * (angles.cos() + angles.sin()) / math.sqrt(side)


def _multiply(left: torch.Tensor, rows: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    matrices = rows.reshape(-1, len(left), len(right))
    product = lq.flat_transform(matrices, left, right, threads=torch.get_num_threads())
    return product.view(rows.shape)
