#!/usr/bin/env python3
"""Compares the two registration policies on the emulated mlx5 card, with two Open MPI ranks.

The price of a registration is an assumption: 30 us, plus 0.25 us for each page.
Figures cover the whole run. Those "after warm-up" are less a run of only the first iterations.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

RANKS = 2
WARM_UP = 10
MIB = 1 << 20
ENVIRONMENT = {
    "MLX5_MODEL_REGISTER_US": "30",
    "MLX5_MODEL_REGISTER_PAGE_US": "0.25",
    "MLX5_MODEL_MEMLOCK": str(1 << 40),
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    **os.environ,
}


@dataclass
class Workload:
    command: list[str]
    seconds: Callable[[str], float]  # the run time, from the output
    files: dict[str, str]
    output_file: str = ""


@dataclass
class Figures:
    peak: int
    mean: int
    registrations: int
    waited: int
    loans: int
    wait_seconds: float  # of one rank
    seconds: float


def number_after(pattern: str) -> Callable[[str], float]:
    def find(output: str) -> float:
        match = re.search(pattern, output, re.DOTALL)
        if not match:
            sys.exit(f"the output lacks {pattern!r}:\n{output}")
        return float(match[1])

    return find


def phases(options: argparse.Namespace) -> Workload:
    program = options.build / "bench/bench-phases"
    command = [str(program), str(options.iterations), str(options.compute)]
    return Workload(command, number_after(r"ok: .* in (\S+) s"), {})


def lammps(_: argparse.Namespace) -> Workload:
    """The melt example, with 32,000 atoms, so that its halos are large enough to be pinned."""
    script = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    script = script.replace("0 10 0 10 0 10", "0 20 0 20 0 20")
    command = ["lmp", "-in", "in.melt", "-log", "none"]
    return Workload(command, number_after(r"Loop time of (\S+)"), {"in.melt": script})


def hpcc_seconds(output: str) -> float:
    number_after(r"Success=(1)")(output)
    stamps = [int(stamp) for stamp in re.findall(r"Current time \((\d+)\)", output)]
    return max(stamps[-1] - stamps[0], 1)


def hpcc(_: argparse.Namespace) -> Workload:
    """The example input, with N = 1000, on a grid of one by two."""
    lines = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text().splitlines(keepends=True)
    lines[10] = "1 Ps\n"
    return Workload(["hpcc"], hpcc_seconds, {"hpccinf.txt": "".join(lines)}, "hpccoutf.txt")


WORKLOADS = {"phases": phases, "lammps": lammps, "hpcc": hpcc}


def measure(build: Path, workload: Workload, policy: str) -> Figures:
    command = [str(build / "bin/with-mlx5-model"), str(build / "bin/weir"), "run"]
    command += ["--transport", "mlx5", "--registration", policy, "--stats", "stats.json", "--"]
    command += ["mpirun.openmpi", "--oversubscribe", "--bind-to", "none", "-np", str(RANKS)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, text in workload.files.items():
            (folder / name).write_text(text)
        job = subprocess.run(
            command + workload.command,
            cwd=folder,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if job.returncode != 0:
            sys.exit(f"{workload.command[0]} failed:\n{job.stdout}{job.stderr}")
        output = (folder / workload.output_file).read_text() if workload.output_file else job.stdout
        stats = json.loads((folder / "stats.json").read_text())
    if not stats["registrations"]:
        sys.exit(f"{workload.command[0]} registered no memory")
    return Figures(
        peak=stats["registered_peak_bytes"],
        mean=stats["registered_mean_bytes"],
        registrations=stats["registrations"],
        waited=stats["registrations_waited"],
        loans=stats["registrations_waited"] + stats["registration_hits"],
        wait_seconds=stats["registration_wait_ns"] / RANKS / 1e9,
        seconds=workload.seconds(output),
    )


def row(name: str, policy: str, figures: Figures, cache: Figures) -> str:
    cells = [
        name,
        policy,
        f"{figures.peak / MIB:.2f} ({figures.peak / cache.peak:.2f})",
        f"{figures.mean / MIB:.2f} ({figures.mean / cache.mean:.2f})",
        str(figures.loans),
        str(figures.registrations),
        f"{figures.waited} ({figures.waited / figures.registrations:.1%})",
        f"{figures.wait_seconds / figures.seconds:.2%}",
        f"{figures.seconds:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def after_warm_up(options: argparse.Namespace, whole: Figures) -> Figures:
    short = argparse.Namespace(**{**vars(options), "iterations": WARM_UP})
    start = measure(options.build, phases(short), "helper")
    return replace(
        whole,
        registrations=whole.registrations - start.registrations,
        waited=whole.waited - start.waited,
        loans=whole.loans - start.loans,
        wait_seconds=whole.wait_seconds - start.wait_seconds,
        seconds=whole.seconds - start.seconds,
    )


def missed_targets(helper: Figures, cache: Figures) -> list[str]:
    targets = {
        "half the peak": helper.peak <= cache.peak / 2,
        "half the mean": helper.mean <= cache.mean / 2,
        "waits for under 5% of registrations": helper.waited < helper.registrations * 0.05,
        "waits for under 1% of the time": helper.wait_seconds < helper.seconds * 0.01,
    }
    return [target for target, met in targets.items() if not met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda path: Path(path).resolve(), help="the build folder")
    parser.add_argument("--only", choices=WORKLOADS, action="append", help="default: all")
    parser.add_argument("--iterations", type=int, default=200, help="of phases")
    parser.add_argument("--compute", type=int, default=5000, help="microseconds in each phase")
    options = parser.parse_args()
    if options.iterations <= WARM_UP:
        parser.error(f"--iterations must be over {WARM_UP}, the length of the warm-up")

    print(
        "| Program | Policy | Peak MiB | Mean MiB | Transfers | Registrations | Waited for "
        "| Time waiting | Run s |\n|---|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    missed: list[str] = []
    for name in options.only or WORKLOADS:
        workload = WORKLOADS[name](options)
        cache = measure(options.build, workload, "cache")
        helper = measure(options.build, workload, "helper")
        print(row(name, "cache", cache, cache), row(name, "helper", helper, cache), sep="\n")
        if name == "phases":
            warm = after_warm_up(options, helper)
            print(row(name, "helper, after warm-up", warm, cache))
            missed = missed_targets(warm, cache)
    if missed:
        sys.exit(f"phases missed its targets: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
