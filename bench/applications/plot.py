#!/usr/bin/env python3
"""Draws the table of `compare.py --json FILE suite` as an SVG: each program's ratio and spread."""

import argparse
import json
import math
import statistics
from dataclasses import dataclass
from html import escape
from pathlib import Path

WIDTH, LEFT, RIGHT, TOP, ROW = 640, 170, 70, 62, 25
TICKS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 5, 10]
# An image cannot tell its page's colour. Each of these has a contrast of 4 on white and near black.
INK, WIN, LOSS = "#757d87", "#2f81d6", "#cb6120"


@dataclass
class Row:
    title: str
    ratio: float
    low: float
    high: float

    @property
    def colour(self) -> str:
        return WIN if self.high < 1 else LOSS if self.low > 1 else INK


@dataclass
class Axis:
    """Logarithmic, so that twice as fast is as far from 1 as twice as slow."""

    least: float
    most: float

    def x(self, ratio: float) -> float:
        share = math.log(ratio / self.least) / math.log(self.most / self.least)
        return LEFT + share * (WIDTH - LEFT - RIGHT)


def text(x: float, y: float, words: str, anchor: str, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{escape(words)}</text>'


def line(start: tuple[float, float], end: tuple[float, float], colour: str, more: str) -> str:
    path = f"M{start[0]:.1f} {start[1]:.1f}L{end[0]:.1f} {end[1]:.1f}"
    return f'<path d="{path}" stroke="{colour}" {more}/>'


def grid(axis: Axis, bottom: float) -> list[str]:
    parts = []
    for tick in (tick for tick in TICKS if axis.least <= tick <= axis.most):
        x, opacity = axis.x(tick), 1 if tick == 1 else 0.25
        parts.append(line((x, TOP - 6), (x, bottom), INK, f'opacity="{opacity}"'))
        parts.append(text(x, bottom + 16, f"{tick:g}", "middle", 'font-size="12"'))
    return [
        *parts,
        text(axis.x(1) - 8, TOP - 12, "← faster with Weir", "end", f'fill="{WIN}"'),
        text(axis.x(1) + 8, TOP - 12, "slower →", "start", f'fill="{LOSS}"'),
    ]


def mark(axis: Axis, y: float, row: Row, style: str = "") -> list[str]:
    spread = 'stroke-width="6" stroke-linecap="round" opacity="0.45"'
    return [
        text(LEFT - 14, y + 4.5, row.title, "end", style),
        line((axis.x(row.low), y), (axis.x(row.high), y), row.colour, spread),
        f'<circle cx="{axis.x(row.ratio):.1f}" cy="{y:.1f}" r="5" fill="{row.colour}"/>',
        text(WIDTH - 20, y + 4.5, f"{row.ratio:.2f}", "end", f'fill="{row.colour}" {style}'),
    ]


def mean_of(rows: list[Row]) -> Row:
    """Its spread takes the programs' noise as independent."""
    mean = statistics.geometric_mean(row.ratio for row in rows)
    spread = math.exp(math.hypot(*(math.log(r.high / r.low) / 2 for r in rows)) / len(rows))
    return Row("Geometric mean", mean, mean / spread, mean * spread)


def draw(rows: list[Row], heading: str) -> str:
    ends = [end for row in rows for end in (row.low, row.ratio, row.high)]
    axis = Axis(min(0.75, *ends) / 1.04, max(1.15, *ends) * 1.04)
    bottom = TOP + ROW * (len(rows) + 1.4)
    height = round(bottom + 48)
    parts = [text(WIDTH / 2, 22, heading, "middle", 'font-size="15" font-weight="bold"')]
    parts += grid(axis, bottom)
    for number, row in enumerate(sorted(rows, key=lambda row: row.ratio)):
        parts += mark(axis, TOP + ROW * (number + 0.5), row)
    parts += mark(axis, bottom - ROW * 0.6, mean_of(rows), 'font-weight="bold"')
    note = "Dots compare medians; bars span the middle half of single runs. Grey is a tie."
    parts.append(text(WIDTH / 2, height - 10, note, "middle", 'font-size="12"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="13" '
        f'fill="{INK}">\n<title>{escape(heading)}</title>\n' + "\n".join(parts) + "\n</svg>"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heading", default="Time with Weir, over that of the fastest stock stack")
    parser.add_argument("table", type=Path)
    options = parser.parse_args()
    try:
        table = json.loads(options.table.read_text())
        rows = [Row(r["title"], r["ratio"], r["low"], r["high"]) for r in table.values()]
        print(draw(rows, options.heading))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        parser.error(f"{options.table} is no table of `compare.py --json FILE suite`: {error}")


if __name__ == "__main__":
    main()
