"""Draws the chart of speed against accuracy, with a point for each scheme."""

import math
from html import escape
from typing import NamedTuple

WIDTH, HEIGHT = 760, 470
LEFT, RIGHT, TOP, BOTTOM = 64, 740, 64, 416  # the edges of the plot
LINE, LETTER = 13, 6.3  # the height and the mean width of a label's letters
INK, FAINT, GRID, OURS, PEER = "#1f2328", "#59636e", "#e3e7eb", "#1f5fa8", "#b8600a"

Box = tuple[float, float, float, float]  # left, top, right, bottom


class Point(NamedTuple):
    label: str
    speed: float
    perplexity: float
    is_peer: bool


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def place_label(x: float, y: float, label: str, taken: list[Box]) -> Box:
    """The nearest free place beside the point, on either side."""
    width = len(label) * LETTER
    boxes = [
        (left, y + (lines - 0.5) * LINE, left + width, y + (lines + 0.5) * LINE)
        for lines in sorted(range(-8, 9), key=abs)
        for left in (x + 9, x - 9 - width)
    ]
    inside = [
        b for b in boxes if b[0] > LEFT and b[2] < WIDTH and b[1] > TOP - LINE and b[3] < BOTTOM
    ]
    return next((b for b in inside if not any(overlap(b, other) for other in taken)), boxes[0])


def draw(points: list[Point], cpu: str) -> str:
    fastest = math.ceil(max(point.speed for point in points) + 0.5)
    best = math.floor(min(point.perplexity for point in points) - 0.5)
    worst = math.ceil(max(point.perplexity for point in points) + 0.2)

    def x_of(speed: float) -> float:
        return LEFT + (RIGHT - LEFT) * speed / fastest

    def y_of(perplexity: float) -> float:
        return TOP + (BOTTOM - TOP) * (perplexity - best) / (worst - best)

    faint, middle = f'fill="{FAINT}"', 'text-anchor="middle"'
    parts = [
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        text(12, 24, "Speed against accuracy", 'font-size="17" font-weight="bold"'),
        text(12, 42, f"Up and to the right is better. One thread of an {cpu}.", faint),
        text(
            (LEFT + RIGHT) / 2,
            HEIGHT - 14,
            "Speed of a layer for one token, over bf16 weights",
            middle,
        ),
        text(
            -(TOP + BOTTOM) / 2,
            22,
            "Perplexity of SmolLM2-135M",
            f'{middle} transform="rotate(-90)"',
        ),
    ]
    for speed in range(fastest + 1):
        parts.append(f'<path d="M{x_of(speed):.0f} {TOP}V{BOTTOM}" stroke="{GRID}"/>')
        parts.append(
            text(x_of(speed), BOTTOM + 16, f"{speed}\N{MULTIPLICATION SIGN}", f"{middle} {faint}")
        )
    for perplexity in range(best, worst + 1, 1 + (worst - best) // 12):
        parts.append(f'<path d="M{LEFT} {y_of(perplexity):.0f}H{RIGHT}" stroke="{GRID}"/>')
        parts.append(
            text(LEFT - 8, y_of(perplexity) + 4, str(perplexity), f'text-anchor="end" {faint}')
        )

    places = [(x_of(point.speed), y_of(point.perplexity)) for point in points]
    taken: list[Box] = [(x - 5, y - 5, x + 5, y + 5) for x, y in places]
    for point, (x, y) in zip(points, places, strict=True):
        colour = PEER if point.is_peer else OURS
        taken.append(box := place_label(x, y, point.label, taken))
        level = box[1] + LINE / 2
        edge, anchor = (box[0], "start") if box[0] > x else (box[2], "end")
        parts += [
            f'<path d="M{x:.0f} {y:.0f}L{edge:.0f} {level:.0f}" stroke="{colour}" opacity="0.4"/>',
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="4" fill="{colour}"/>',
            text(edge, level + 4, point.label, f'fill="{colour}" text-anchor="{anchor}"'),
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
