#!/usr/bin/env python3
"""study.py WEIR FOLDER applications|scaling: prints a table of the capacities that jobs need.

`applications` needs Debian's lammps, lammps-examples and hpcc, and leaves their traces, pages and
plots in FOLDER.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

RANKS = 8
MPIRUN = ["mpirun.openmpi", "--oversubscribe", "--bind-to", "none", "-n", str(RANKS)]
APPLICATIONS = {
    "lammps": ["lmp", "-in", "/usr/share/lammps/examples/melt/in.melt", "-log", "none"],
    "hpcc": ["hpcc"],
}
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
CHECKED = (1, 2, 8)


def size(weir: str, *words: str | Path) -> Any:
    return json.loads(subprocess.check_output([weir, "size", "--json", *words]))


def row(*cells: object) -> None:
    print(
        "|", " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells), "|"
    )


def pair(capacity: Any) -> str:
    return f"{capacity['posted']:,} + {capacity['unexpected']:,}" if capacity else "none"


def memory(count: float) -> str:
    units = ["B", "KiB", "MiB", "GiB"]
    while count >= 999.5:
        count, units = count / 1024, units[1:]
    return f"{count:.3g} {units[0]}"


def run(weir: str, folder: Path, name: str, *options: str) -> None:
    words = [weir, "run", *options, "--", *MPIRUN, *APPLICATIONS[name]]
    subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def real_share(weir: str, folder: Path, name: str, entries: int) -> float:
    capacity = ["--posted", str(entries), "--unexpected", str(entries)]
    run(weir, folder, name, *capacity, "--stats", "stats.json")
    stats = json.loads((folder / "stats.json").read_text())
    return float(stats["matched_engine"] / (stats["matched_engine"] + stats["matched_host"]))


def application(weir: str, folder: Path, name: str) -> dict[str, object]:
    run(weir, folder, name, "--trace", name)
    page = folder / f"{name}.html"
    study = size(weir, folder / name, "--html", page)
    plots = re.findall("<svg (.*?</svg>)", page.read_text(), re.DOTALL)
    for kind, plot in zip(("depth", "offload"), plots, strict=True):
        text = f'<svg xmlns="http://www.w3.org/2000/svg" {plot}\n'
        (folder / f"{name}-{kind}.svg").write_text(text)
    cells = {"Messages": study["matches"]}
    cells["Receives with any source"] = f"{study['any_source'] / study['receives']:.1%}"
    for queue, depths in study["queues"].items():
        text = f"{depths['median']:,} / {depths['p99']:,} / {depths['peak']:,}"
        cells[f"{queue.title()} depth: median / 99th percentile / peak"] = text
    for percent, capacity in study["smallest"].items():
        cells[f"Smallest for {percent}%"] = pair(capacity)
    cells["Sufficient"] = pair(study["sufficient"])
    cells["Its memory"] = memory(study["sufficient"]["memory_bytes"])
    for card, fates in study["card"].items():
        cells[f"On the 127-entry card, {card}"] = f"{fates['matched'] / study['matches']:.1%}"
    for point in study["sweep"]:
        if point["posted"] in CHECKED:
            real = real_share(weir, folder, name, point["posted"])
            text = f"{point['embedded']['engine_share']:.1%} / {real:.1%}"
            cells[f"At {pair(point)}: predicted / another real run"] = text
    return cells


def applications(weir: str, folder: Path) -> None:
    lines = HPCC_INPUT.read_text().splitlines()
    lines[5], lines[10], lines[11] = "500 Ns", "2 Ps", f"{RANKS // 2} Qs"
    (folder / "hpccinf.txt").write_text("\n".join(lines) + "\n")
    columns = [application(weir, folder, name) for name in APPLICATIONS]
    row("", *APPLICATIONS)
    for title in columns[0]:
        row(title, *(column.get(title, "") for column in columns))


def scaling(weir: str) -> None:
    for pattern in ("halo", "wavefront", "all-to-all", "many-to-one"):
        for ranks in (10, 100, 1000, 10000, 100000):
            study = size(weir, "--pattern", pattern, "--ranks", str(ranks))
            smallest = study["smallest"]
            row(
                pattern,
                ranks,
                study["endpoints"],
                *(pair(capacity) for capacity in smallest.values()),
                memory(smallest["100"]["memory_bytes"]),
                study["queue_pairs"],
                f"{study['card']['every_size']['matched'] / study['matches']:.1%}",
            )


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[3] not in ("applications", "scaling"):
        sys.exit(__doc__)
    if sys.argv[3] == "scaling":
        scaling(sys.argv[1])
    else:
        Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
        applications(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2]))
