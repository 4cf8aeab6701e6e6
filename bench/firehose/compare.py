#!/usr/bin/env python3
"""Runs bench-firehose on the mlx5 device model, prints its figures, and draws them."""

import argparse
import math
import os
import subprocess
from pathlib import Path

# An assumption: no card has been measured.
REGISTRATION_COST = {"MLX5_MODEL_REGISTER_US": "30", "MLX5_MODEL_REGISTER_PAGE_US": "0.25"}
WAYS = (("pin everything", "#555555"), ("Firehose", "#0b62b0"), ("rendezvous", "#c2500a"))
WIDTH, HEIGHT, LEFT, TOP = 300, 200, 60, 50
TICKS = 4
FONT = 'font-family="sans-serif" font-size="12"'

# bytes, working set, hit rate, and then the time of each way
Row = list[float]


def measure(build: Path) -> list[Row]:
    command = [build / "bin/with-mlx5-model", build / "bench/bench-firehose"]
    output = subprocess.run(
        command, env=os.environ | REGISTRATION_COST, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    return [[float(word) for word in line.split()] for line in output.splitlines()[1:]]


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def panel(rows: list[Row], left: int, title: str) -> list[str]:
    step = 10 * math.ceil(max(max(row[3:]) for row in rows) / TICKS / 10)

    def x(working_set: float) -> float:
        return left + WIDTH * (math.log10(working_set) + 1) / 2

    def y(time: float) -> float:
        return TOP + HEIGHT * (1 - time / (step * TICKS))

    parts = [
        text(left + WIDTH / 2, TOP - 12, f"{title}, µs each"),
        text(left + WIDTH / 2, TOP + HEIGHT + 36, "working set / budget"),
    ]
    for time in range(0, step * TICKS + 1, step):
        parts.append(f'<path d="M{left} {y(time):.0f}h{WIDTH}" stroke="#ddd"/>')
        parts.append(text(left - 6, y(time) + 4, str(time), "end"))
    parts += [
        text(x(size), TOP + HEIGHT + 18, f"{size:g}") for size in (0.1, 0.25, 0.5, 1, 2, 5, 10)
    ]
    for column, (_, colour) in enumerate(WAYS, 3):
        points = " ".join(f"{x(row[1]):.0f},{y(row[column]):.0f}" for row in rows)
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
    return parts


def draw(rows: list[Row]) -> str:
    width, height = 2 * (LEFT + WIDTH) + 20, TOP + HEIGHT + 70
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {FONT}>',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(
            width / 2,
            height - 10,
            "Emulated. Assumed: a registration costs 30 µs + 0.25 µs a page.",
        ),
    ]
    for index, (name, colour) in enumerate(WAYS):
        parts.append(text(width / 2 + 130 * (index - 1), 16, f"— {name}", colour=colour))
    parts += panel([row for row in rows if row[0] == 8], LEFT, "8-byte puts")
    parts += panel([row for row in rows if row[0] != 8], 2 * LEFT + WIDTH, "64 KiB puts")
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--svg", type=Path, help="write the plot to this file")
    arguments = parser.parse_args()
    rows = measure(arguments.build)
    print(" bytes   set  hits  whole/µs  firehose/µs  rendezvous/µs  /whole  /rendezvous")
    for size, working_set, hits, whole, firehose, rendezvous in rows:
        print(
            f"{size:6.0f} {working_set:5g} {hits:5.0%} {whole:9.1f} {firehose:12.1f}"
            f" {rendezvous:14.1f} {firehose / whole:7.2f} {firehose / rendezvous:12.2f}"
        )
    if arguments.svg:
        arguments.svg.write_text(draw(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
