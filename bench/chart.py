"""Draws the chart: a row for each case, with its speed-up and its share of the limit."""

from html import escape

from results import ISA_NAMES, PEER_NAMES, Results, times

WIDTH, TOP, ROW, BAR = 960, 104, 30, 12
SPEED_UP_LEFT, SPEED_UP_WIDTH, SHARE_LEFT, SHARE_WIDTH = 250, 290, 680, 190
COLOURS = ["#1f5fa8", "#b8600a", "#3d8f5f"]
LONGEST_SHARE, SMALL = 1.4, 'font-size="11"'
INK, FAINT = "#1f2328", "#59636e"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR}" fill="{colour}"/>'


def speed_up_bar(y: float, colour: str, ratio: float, peer: str, unit: float) -> str:
    label = f"{times(ratio)} {PEER_NAMES[peer]}"
    beside = text(SPEED_UP_LEFT + max(ratio, 1) * unit + 5, y + BAR - 2, label, SMALL)
    return bar(SPEED_UP_LEFT, y, ratio * unit, colour) + beside


def share_bar(y: float, colour: str, share: float) -> str:
    """Integer products can pass the f32 peak by far; their bars are drawn with a break."""
    width = min(share, LONGEST_SHARE) * SHARE_WIDTH
    inside = width > 40
    style = f'{SMALL} fill="white" text-anchor="end"' if inside else SMALL
    label = text(SHARE_LEFT + width + (-4 if inside else 5), y + BAR - 2, f"{share:.0%}", style)
    gap = bar(SHARE_LEFT + width - 48, y, 4, "white") if share > LONGEST_SHARE else ""
    return bar(SHARE_LEFT, y, width, colour) + gap + label


def guide(x: float, bottom: float, label: str) -> str:
    line = f'<path d="M{x:.0f} {TOP - 4}V{bottom}" stroke="{FAINT}" stroke-dasharray="3 3"/>'
    return line + text(x, bottom + 14, label, f'text-anchor="middle" fill="{FAINT}"')


def draw(results: Results, cases: list[str]) -> str:
    isas = [isa for isa in results.isas if isa != "portable"] or results.isas
    closest = {(case, isa): results.closest_peer(case, isa) for case in cases for isa in isas}
    per_speed_up = SPEED_UP_WIDTH / max([2.0] + [found[0] for found in closest.values() if found])
    bottom, bold, faint = TOP + ROW * len(cases), 'font-weight="bold"', f'fill="{FAINT}"'
    parts = [
        f'<rect width="{WIDTH}" height="{bottom + 26}" fill="white"/>',
        text(12, 26, "lanequant on one thread", f'font-size="17" {bold}'),
        text(12, 44, results.document.get("cpu", ""), faint),
        text(SPEED_UP_LEFT, 76, "Speed-up over the fastest peer", f'font-size="13" {bold}'),
        text(SPEED_UP_LEFT, 92, "in cache, except m1; our Highway port isn't counted", faint),
        text(SHARE_LEFT, 76, "Share of the hardware's limit", f'font-size="13" {bold}'),
        text(SHARE_LEFT, 92, "memory; FMA peak for flat_quant and m256", faint),
    ]
    parts += [
        f'<rect y="{TOP + ROW * index}" width="{WIDTH}" height="{ROW}" fill="#f3f5f7"/>'
        for index in range(0, len(cases), 2)
    ]
    parts += [
        guide(SPEED_UP_LEFT + per_speed_up, bottom, "as fast"),
        guide(SHARE_LEFT + SHARE_WIDTH, bottom, "100%"),
    ]
    for place, (isa, colour) in enumerate(zip(isas, COLOURS, strict=False)):
        left = SHARE_LEFT + 100 * place
        parts += [bar(left, 16, BAR, colour), text(left + BAR + 5, 26, ISA_NAMES[isa])]
        for index, case in enumerate(cases):
            y = TOP + ROW * index + (ROW - (BAR + 1) * len(isas)) / 2 + (BAR + 1) * place
            if found := closest[case, isa]:
                parts.append(speed_up_bar(y, colour, *found, per_speed_up))
            if share := results.share(case, isa):
                parts.append(share_bar(y, colour, share))
    parts += [text(12, TOP + ROW * index + 19, case) for index, case in enumerate(cases)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 26}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
