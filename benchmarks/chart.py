"""Draws how many times as long each peer takes as linfuse: a row for each program, on a log axis.

The SVG is written directly, so it is small and the same results give the same bytes. It has no
background, and its colours are mid-tones that show on white and on black. Each peer has a shape as
well as a colour, for readers who cannot tell the colours apart.
"""

import math
from collections.abc import Callable, Iterator
from html import escape

from formatting import figure
from results import Results, Row
from systems import PEERS

WIDTH, ROW_HEIGHT = 860, 28
LEFT, RIGHT, TOP = 135, 705, 84
"""The edges of the plot."""
INK, OWN_COLOUR = "#737c87", "#2f9e5b"
TIMES = "\N{MULTIPLICATION SIGN}"
_DISC, _DIAMOND = "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0", "M0-6 6 0 0 6-6 0z"
_SQUARE, _CROSS = "M-4.5-4.5h9v9h-9z", "M-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z"
MARKS = {
    "numpy": (_DISC, "#3b82e0"),
    "torch": ("M0-6 6 5H-6z", "#e5533d"),
    "inductor": ("M0 6 6-5H-6z", "#d98a00"),
    "jax": (_DIAMOND, "#9b6be0"),
    "iree": (_SQUARE, "#14a3a3"),
    "tvm": (_CROSS, "#8a9a1e"),
    "paddle": ("M6 0-5 6V-6z", "#8c8c8c"),
    "numba": ("M0-7 2-2 7 0 2 2 0 7-2 2-7 0-2-2z", "#e0509e"),
}


def _text(x: float, y: float, text: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{style}>{escape(text)}</text>'


def _mark(peer: str, x: float, y: float) -> str:
    return f'<use href="#{peer}" x="{x:.0f}" y="{y:.0f}"/>'


def _ratios(row: Row) -> dict[str, float]:
    return {peer: ratio for peer in PEERS if (ratio := row.ratio(peer))}


def _legend(peers: list[str]) -> Iterator[str]:
    for place, peer in enumerate(peers):
        shape, colour = MARKS[peer]
        x = LEFT + 6 + 88 * place
        yield f'<defs><path id="{peer}" d="{shape}" fill="{colour}"/></defs>'
        yield _mark(peer, x, 44) + _text(x + 11, 49, PEERS[peer].title)


def _axis(x_of: Callable[[float], float], low: float, high: float, bottom: int) -> Iterator[str]:
    for power in range(math.floor(math.log10(low)), math.ceil(math.log10(high))):
        for tick in (10.0**power, 3 * 10.0**power):
            if low <= tick <= high:
                yield f'<path d="M{x_of(tick):.0f} {TOP}V{bottom}" stroke="{INK}" opacity=".25"/>'
                yield _text(x_of(tick), bottom + 18, figure(tick) + TIMES, "middle")
    yield f'<path d="M{x_of(1):.0f} {TOP}V{bottom}" stroke="{OWN_COLOUR}" stroke-width="2"/>'
    yield _text(x_of(1), TOP - 8, "linfuse", "middle", f' font-weight="bold" fill="{OWN_COLOUR}"')
    yield _text(RIGHT, TOP - 8, "slower than linfuse \N{RIGHTWARDS ARROW}", "end")
    yield _text(RIGHT + 20, TOP - 8, "best peer", style=' font-weight="bold"')


def _row(name: str, row: Row, x_of: Callable[[float], float], y: float) -> Iterator[str]:
    ratios = _ratios(row)
    best = min(ratios, key=ratios.__getitem__)
    yield f'<path d="M{LEFT} {y:.0f}H{RIGHT}" stroke="{INK}" opacity=".15"/>'
    yield _text(LEFT - 12, y + 4, name, "end")
    # Neighbours take turns above and below the line, so that equal times hide no mark.
    for place, peer in enumerate(sorted(ratios, key=ratios.__getitem__)):
        yield _mark(peer, x_of(ratios[peer]), y + (4 * (-1) ** place if place else 0))
    yield _mark(best, RIGHT + 26, y) + _text(RIGHT + 38, y + 4, PEERS[best].title)
    yield _text(WIDTH - 8, y + 4, figure(ratios[best], 2) + TIMES, "end", ' font-weight="bold"')


def svg(results: Results) -> str:
    rows = {name: row for name, row in results.rows.items() if _ratios(row)}
    ratios = [ratio for row in rows.values() for ratio in _ratios(row).values()]
    low, high = min(*ratios, 1) / 1.5, max(*ratios, 10) * 1.5
    bottom = TOP + ROW_HEIGHT * len(rows)

    def x_of(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(ratio / low, high / low)

    title = "How many times as long each peer takes as linfuse"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}"'
        f' viewBox="0 0 {WIDTH} {bottom + 28}" font-family="Helvetica, Arial, sans-serif"'
        f' font-size="13" fill="{INK}" role="img">',
        f"<title>{title}</title><desc>{escape(results.setting)}</desc>",
        _text(LEFT, 20, title, style=' font-size="16" font-weight="bold"'),
        *_legend([peer for peer in PEERS if any(peer in row.seconds for row in rows.values())]),
        *_axis(x_of, low, high, bottom),
    ]
    for place, (name, row) in enumerate(rows.items()):
        parts.append("".join(_row(name, row, x_of, TOP + ROW_HEIGHT * (place + 0.5))))
    return "\n".join([*parts, "</svg>\n"])
