"""Takes a language model to W4A4, with FlatQuant factors that are learnt layer by layer.

Usage: python examples/learn_flatquant.py MODEL TEXT_FILE OUT    (needs lanequant[torch])

Rounding adds noise to each layer's input and weights. One backward pass through the float model
shows how much the loss grows with noise in each place. Each layer's factors are then trained alone
to make that growth small, which needs neither the rest of the model nor the layer's own product.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm
from transformers import AutoModelForCausalLM, AutoTokenizer

import lanequant.torch as lqt

WINDOW = 512  # tokens
BATCH = 128  # tokens, and rows of weights, in each step
WEIGHT_STEP = 0.34  # the int4 step that suits Gaussian values best, over their RMS


@dataclass
class Samples:
    """What the layers that share an input saw, a window at a time. dx and dy are gradients."""

    layers: list[nn.Linear] = field(default_factory=list)
    x: list[Tensor] = field(default_factory=list)
    dx: list[Tensor] = field(default_factory=list)
    # Noise in row n of the weights costs dy[t, n]^2 * |x[t]|^2 on token t. To save memory, dy^2 is
    # kept as the product of a share for each token and a cost for each row.
    token_shares: list[Tensor] = field(default_factory=list)
    row_costs: list[Tensor] = field(default_factory=list)

    def weight(self) -> Tensor:
        return torch.cat([layer.weight for layer in self.layers])

    def add(self, x: Tensor, dy: Tensor) -> None:
        weight, squares = self.weight(), dy.square()
        self.x.append(x.bfloat16())
        self.dx.append((dy @ weight).bfloat16())
        self.token_shares.append(squares @ weight.square().sum(1))
        self.row_costs.append(x.square().sum(1) @ squares)


def collect(model: nn.Module, groups: list[Samples], windows: Tensor) -> None:
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def remember(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        seen[layer] = inputs[0].detach(), output

    layers = [layer for group in groups for layer in group.layers]
    hooks = [layer.register_forward_hook(remember) for layer in layers]
    for window in tqdm(windows, desc="Gradients", disable=None):
        embedded = model.get_input_embeddings()(window).requires_grad_()
        loss = model(inputs_embeds=embedded, labels=window).loss * WINDOW
        gradients = iter(torch.autograd.grad(loss, [seen[layer][1] for layer in layers]))
        for group in groups:
            dy = torch.cat([next(gradients) for _ in group.layers], dim=-1)
            group.add(seen[group.layers[0]][0].flatten(0, -2), dy.flatten(0, -2))
    for hook in hooks:
        hook.remove()


def transform(rows: Tensor, scale: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Returns [A, rows, B], an order in which each factor takes one large product."""
    a, b = len(left), len(right)
    scaled = rows.view(-1, a, b).transpose(0, 1).contiguous().float() * scale.view(a, 1, b)
    return (left.T @ scaled.view(a, -1)).view(a, -1, b) @ right


def mean_square(z: Tensor) -> Tensor:
    return z.square().mean((0, 2))


def rounding_noise(magnitudes: Tensor, step: Tensor) -> Tensor:
    """Each row's mean square error in int4: uniform within a step, plus whatever is clipped."""
    return step.square() / 12 + mean_square((magnitudes - 7.5 * step[:, None]).relu())


class Factors(nn.Module):
    def __init__(self, start: lqt.Transform) -> None:
        super().__init__()
        self.left = nn.Parameter(start.left.clone())
        self.right = nn.Parameter(start.right.clone())
        self.log_scale = nn.Parameter(start.channel_scale.log())
        self.clip_ratio = nn.Parameter(torch.tensor(start.clip_ratio))

    def forward(self, x: Tensor, dx: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each token's cost when it is rounded, its mean square, and each weight row's noise."""
        scale = self.log_scale.exp()
        inverse = 1 / scale, self.left.inverse().T, self.right.inverse().T
        z = transform(x, scale, self.left, self.right).abs()
        w = transform(weight, *inverse).abs()
        token_noise = rounding_noise(z, z.amax(0).amax(1) * self.clip_ratio / 7)
        row_noise = rounding_noise(w, (mean_square(w) + 1e-30).sqrt() * WEIGHT_STEP)
        return token_noise * mean_square(transform(dx, *inverse)), mean_square(z), row_noise


def learn(start: lqt.Transform, samples: Samples, steps: int) -> lqt.Transform:
    x, dx, weight = torch.cat(samples.x), torch.cat(samples.dx), samples.weight()
    row_costs, shares = torch.stack(samples.row_costs).sum(0), torch.cat(samples.token_shares)
    shares /= shares @ x.float().square().sum(1)
    if not (row_costs.any() and shares.isfinite().all()):
        return start  # The loss doesn't depend on this layer.
    factors = Factors(start)

    # A few tokens bear much of the cost, so tokens and rows are drawn in proportion to theirs.
    with torch.no_grad():
        token_costs, sizes, row_noise = factors(x, dx, weight)
    token_odds = (normalised(token_costs) + normalised(sizes * shares)) / 2
    row_odds = normalised(row_noise * row_costs)

    groups: list[dict[str, Any]] = [
        {"params": [factors.log_scale], "lr": 0.03},
        {"params": [factors.left, factors.right], "lr": 0.012},
        {"params": [factors.clip_ratio], "lr": 0.005},
    ]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        t, n = (odds.multinomial(BATCH, replacement=True) for odds in (token_odds, row_odds))
        token_costs, sizes, row_noise = factors(x[t], dx[t], weight[n])
        of_inputs = (token_costs / token_odds[t]).mean()
        size = (sizes * shares[t] / token_odds[t]).mean()
        of_weights = size * (row_noise * row_costs[n] / row_odds[n]).mean()
        optimiser.zero_grad()
        (of_inputs + of_weights).log().backward()
        optimiser.step()
        schedule.step()
    clip_ratio = min(factors.clip_ratio.item(), 1)
    return lqt.Transform(factors.left, factors.right, factors.log_scale.exp(), clip_ratio)


def normalised(costs: Tensor) -> Tensor:
    return costs / costs.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", help="a float model's name or folder")
    parser.add_argument("text", type=Path, help="a UTF-8 text file to calibrate on")
    parser.add_argument("out", type=Path, help="a new folder for the result")
    parser.add_argument("--windows", type=int, default=12, help=f"of {WINDOW} tokens (default: 12)")
    parser.add_argument("--steps", type=int, default=150, help="for each layer (default: 150)")
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists")
    if min(arguments.windows, arguments.steps) < 1:
        parser.error("--windows and --steps must be at least 1")

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    text = arguments.text.read_text(encoding="utf-8")
    tokens = tokenizer(text, return_tensors="pt", verbose=False).input_ids[0]
    if len(tokens) < WINDOW:
        parser.error(f"{arguments.text} has {len(tokens)} tokens, and needs at least {WINDOW}")
    windows = tokens.unfold(0, WINDOW, WINDOW)[:, None]
    windows = windows[torch.randperm(len(windows))[: arguments.windows]]

    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    model.requires_grad_(False)
    statistics = lqt.calibrate(model, windows[:4])
    untrained = lqt.flat_transforms(model, statistics)
    groups: dict[lqt.Transform, Samples] = defaultdict(Samples)
    for name, start in untrained.items():
        groups[start].layers.append(model.get_submodule(name.removesuffix(".weight")))
    collect(model, list(groups.values()), windows)

    learnt = {
        start: learn(start, samples, arguments.steps)
        for start, samples in tqdm(groups.items(), desc="Learning", disable=None)
    }
    transforms = {name: learnt[start] for name, start in untrained.items()}
    lqt.quantize_(model, "w4a4", statistics=statistics, transforms=transforms)
    lqt.save(model, arguments.out)
    tokenizer.save_pretrained(arguments.out)
    print(f"Load it with lanequant.torch.load({str(arguments.out)!r})")


if __name__ == "__main__":
    main()
