"""Draws speed-ups as SVG: a band for each group, a dot for each case, on a logarithmic axis."""

import math
from collections.abc import Iterator
from html import escape

WIDTH, LEFT, RIGHT, TOP, BAND, FOOT = 720, 160, 24, 40, 34, 28
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"]

Dots = dict[str, dict[str, list[float]]]


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def elements(title: str, dots: Dots) -> Iterator[str]:
    powers = [math.log2(v) for series in dots.values() for one in series.values() for v in one]
    low, high = min(math.floor(min(powers)), -1), max(math.ceil(max(powers)), 1)
    bottom = TOP + BAND * len(dots)

    def x_of(power: float) -> float:
        return LEFT + (power - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    yield '<rect width="100%" height="100%" fill="#fff"/>'
    yield text(12, 24, title, ' font-weight="bold"')
    for band in range(0, len(dots), 2):
        yield f'<rect y="{TOP + BAND * band}" width="{WIDTH}" height="{BAND}" fill="#f4f4f4"/>'
    for power in range(low, high + 1):
        colour = "#ccc" if power else "#222"
        yield f'<path d="M{x_of(power):.0f} {TOP}V{bottom}" stroke="{colour}"/>'
        yield text(x_of(power), bottom + 18, f"{2.0**power:g}×", ' text-anchor="middle"')
    for band, group in enumerate(dots):
        yield text(12, TOP + BAND * (band + 0.5) + 4, group)

    names = list(next(iter(dots.values())))
    for i, name in enumerate(names):
        yield f'<g fill="{COLOURS[i % len(COLOURS)]}">'
        yield text(WIDTH - 90 * (len(names) - i), 24, f"● {name}")
        for band, series in enumerate(dots.values()):
            y = TOP + BAND * (band + (i + 1) / (len(names) + 1))
            # A round cap on a line of no length is a dot.
            path = "".join(f"M{x_of(math.log2(value)):.0f} {y:.0f}h0" for value in series[name])
            style = 'stroke-width="7" stroke-linecap="round" stroke-opacity=".8"'
            yield f'<path d="{path}" stroke="{COLOURS[i % len(COLOURS)]}" {style}/>'
        yield "</g>"


def dot_chart(title: str, dots: Dots) -> str:
    """`dots[group][series]` holds the speed-ups. Every group has the same series."""
    size = f'viewBox="0 0 {WIDTH} {TOP + BAND * len(dots) + FOOT}" width="{WIDTH}"'
    font = 'font-family="sans-serif" font-size="13" fill="#222"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([start, *elements(title, dots), "</svg>\n"])
