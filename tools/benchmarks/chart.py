"""Draws ratios to a peer as an SVG chart of bars."""

import math
from html import escape
from typing import NamedTuple

WIDTH = 760
LABEL_WIDTH = 230
#: Room on the right for the figures of the longest bar.
FIGURES_WIDTH = 190
LINE_HEIGHT = 22
MARGIN = 16
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title, .ratio { font-weight: 600 }
.times { fill: #59636e }
.paper { fill: #ffffff }
.bar { fill: #e8702a }
.level { stroke: #1f2328; stroke-dasharray: 3 3 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .times { fill: #9198a1 }
  .paper { fill: #0d1117 }
  .level { stroke: #f0f6fc }
}
"""
CAPTION = "A bar is the fastest peer's time over Kiln's. On the dashed line the two are level."


class Bar(NamedTuple):
    label: str
    ratio: float
    kiln_ms: float
    peer_ms: float


def text(x: float, y: float, words: str, attributes: str) -> str:
    return f'<text x="{x:.0f}" y="{y + 15:.0f}" {attributes}>{escape(words)}</text>'


def group(title: str, bars: list[Bar], top: int, unit: float) -> list[str]:
    """`unit` is the length of a bar whose ratio is 1."""
    shapes = [text(MARGIN, top, title, 'class="title"')]
    for line, bar in enumerate(bars, 1):
        y, length = top + line * LINE_HEIGHT, unit * bar.ratio
        figures = LABEL_WIDTH + max(length, unit) + 6
        shapes += [
            text(LABEL_WIDTH - 8, y, bar.label, 'text-anchor="end"'),
            f'<rect class="bar" x="{LABEL_WIDTH}" y="{y + 3}" width="{length:.1f}" height="16" rx="2"/>',
            text(figures, y, f"{bar.ratio:.2f}x", 'class="ratio"'),
            text(figures + 46, y, f"{bar.kiln_ms:.4g} against {bar.peer_ms:.4g} ms", 'class="times"'),
        ]
    level = f"M{LABEL_WIDTH + unit:.1f} {top + LINE_HEIGHT}v{len(bars) * LINE_HEIGHT}"
    return [*shapes, f'<path class="level" d="{level}"/>']


def draw(groups: dict[str, list[Bar]]) -> str:
    """Each group stands under its title, and all have one scale that starts at zero."""
    longest = max([1, *(bar.ratio for bars in groups.values() for bar in bars)])
    unit = (WIDTH - LABEL_WIDTH - FIGURES_WIDTH) / (math.ceil(2 * longest) / 2)
    shapes, top = [], MARGIN
    for title, bars in groups.items():
        shapes += group(title, bars, top, unit)
        top += (len(bars) + 1) * LINE_HEIGHT + MARGIN
    height = top + LINE_HEIGHT + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">',
        "<title>Kiln's speed against its peers</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="paper" width="{WIDTH}" height="{height}" rx="6"/>',
        *shapes,
        text(MARGIN, top, CAPTION, 'class="times"'),
        "</svg>\n",
    ]
    return "\n".join(lines)
