"""Draws tokens per second against the context's length, with and without the plug-in."""

import math
from html import escape

from manual import shown
from manual.results import Results

WIDTH, HEIGHT = 760, 330
TOP, BOTTOM, PLOT_WIDTH = 84, 276, 290  # the edges of a plot
INK, FAINT, GRID = "#1f2328", "#59636e", "#e3e7eb"
SIDES = {"lanequant": ("With lanequant", "#1f5fa8"), "stock": ("llama.cpp alone", "#b8600a")}
MIDDLE = 'text-anchor="middle"'


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def grid_step(largest: float) -> float:
    """A round number, of which at most five reach the largest value."""
    power = 10 ** math.floor(math.log10(largest / 5))
    return next(n * power for n in (1, 2, 5, 10) if 5 * n * power >= largest)


def plot(results: Results, figure: str, title: str, left: int) -> list[str]:
    rates = {
        side: {d: results.llama_cpp(case, side, figure) or 0 for d, case in shown.CHARTED.items()}
        for side in SIDES
    }
    largest = max(max(line.values()) for line in rates.values())
    step = grid_step(largest)
    steps = math.ceil(largest / step)

    def x_of(depth: int) -> float:
        return left + PLOT_WIDTH * depth / max(shown.CHARTED)

    def y_of(rate: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * rate / (steps * step)

    parts = [text(left, TOP - 16, title, 'font-weight="bold"')]
    parts.append(text(left + PLOT_WIDTH / 2, BOTTOM + 38, "Tokens already in the context", MIDDLE))
    for rate in (i * step for i in range(steps + 1)):
        parts.append(f'<path d="M{left} {y_of(rate):.0f}h{PLOT_WIDTH}" stroke="{GRID}"/>')
        parts.append(
            text(left - 8, y_of(rate) + 4, f"{rate:g}", f'text-anchor="end" fill="{FAINT}"')
        )
    parts += [
        text(x_of(d), BOTTOM + 18, f"{d:,}", f'{MIDDLE} fill="{FAINT}"') for d in shown.CHARTED
    ]
    for side, (label, colour) in SIDES.items():
        points = [(x_of(depth), y_of(rate)) for depth, rate in rates[side].items()]
        path = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
        parts.append(
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2.5"/>'
        )
        parts += [f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3.5" fill="{colour}"/>' for x, y in points]
        x, y = points[2]
        parts.append(text(x + 8, y - 9, label, f'fill="{colour}"'))
    return parts


def draw(results: Results) -> str:
    parts = [
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        text(12, 24, "Tokens per second", 'font-size="17" font-weight="bold"'),
        text(
            12,
            42,
            f"SmolLM2-1.7B in Q4_K_M, on two cores of an {results.cpu('llama.cpp')}",
            f'fill="{FAINT}"',
        ),
        *plot(results, "prompt", "Reading a prompt", 52),
        *plot(results, "generation", "Generating", 432),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
