"""Coverage over time as SVG, one panel for each subject."""

from __future__ import annotations

import math
from collections.abc import Iterator

from contenders import TOOLS
from results import Sample

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = dict(zip(TOOLS, ("#0072b2", "#d55e00", "#56b4e9", "#666666", "#009e73", "#cc79a7"), strict=True))
COLUMNS = 4
CELL_WIDTH, CELL_HEIGHT = 250, 210
LEFT, TOP, WIDTH, HEIGHT = 44, 30, 186, 146
GRID_PERCENT = 10


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{words}</text>'


def line(points: list[tuple[float, float]], colour: str, width: int = 2) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def panel(sample: Sample, subject: str) -> Iterator[str]:
    scale = 100 / sample.branches(subject)
    curves = {tool: [(at, taken * scale) for at, taken in sample.curve(subject, tool)] for tool in sample.tools}
    percents = [percent for curve in curves.values() for _, percent in curve]
    low = math.floor(min(percents) / GRID_PERCENT) * GRID_PERCENT
    high = (math.floor(max(percents) / GRID_PERCENT) + 1) * GRID_PERCENT

    def place(seconds: float, percent: float) -> tuple[float, float]:
        return LEFT + WIDTH * seconds / sample.seconds, TOP + HEIGHT * (high - percent) / (high - low)

    yield text(LEFT + WIDTH / 2, TOP - 10, f'<tspan font-weight="bold">{subject}</tspan>')
    for percent in range(low, high + 1, GRID_PERCENT):
        yield line([place(0, percent), place(sample.seconds, percent)], "#dddddd", 1)
        yield text(LEFT - 6, place(0, percent)[1] + 4, f"{percent}%", "end")
    for seconds in (0, sample.seconds / 2, sample.seconds):
        yield text(place(seconds, low)[0], TOP + HEIGHT + 16, f"{seconds:g} s")
    for tool, curve in reversed(curves.items()):
        yield line([place(*point) for point in curve], COLOURS[tool])


def legend(sample: Sample) -> Iterator[str]:
    yield text(LEFT, TOP - 10, "gcov branches taken, median", "start")
    for row, tool in enumerate(sample.tools):
        y = TOP + 14 + 22 * row
        yield line([(LEFT, y), (LEFT + 20, y)], COLOURS[tool], 3)
        yield text(LEFT + 26, y + 4, TOOLS[tool], "start")


def draw(sample: Sample) -> str:
    cells = [*(panel(sample, subject) for subject in sample.subjects if sample.branches(subject)), legend(sample)]
    width, height = CELL_WIDTH * min(COLUMNS, len(cells)), CELL_HEIGHT * math.ceil(len(cells) / COLUMNS)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">',
        '<title>Coverage over time</title><rect width="100%" height="100%" fill="white"/>',
    ]
    for index, cell in enumerate(cells):
        row, column = divmod(index, COLUMNS)
        parts += [f'<g transform="translate({column * CELL_WIDTH},{row * CELL_HEIGHT})">', *cell, "</g>"]
    return "\n".join([*parts, "</svg>\n"])
