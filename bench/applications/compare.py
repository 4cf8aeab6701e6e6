#!/usr/bin/env python3
"""Time whole programs on Weir and on the stock stacks, and Weir's native API beside UCX's.

    compare.py suite [SCRIPT...]     the scripts in this folder, or those named
    compare.py melt                  LAMMPS, on its melt example
    compare.py program PATH [ARG...] any program built with Debian's Open MPI
    compare.py native                weir perf beside ucx_perftest, at 8 bytes

Stacks take turns within each run. Each figure has its best and its median over the runs, since on a
shared machine one lucky run can decide the best. "whole" is the launcher's time from start to end;
"own" is the time that LAMMPS or a NAS benchmark reports for its main loop.
A script names its program and Debian packages in its header, takes a launcher as its arguments, and
prints RESULT lines, which must be the same in every run. Its time is the median of the launcher's,
less that of an empty job on the same stack. Its spread is the middle half of the ratios between
single runs. plot.py draws the table that --json keeps.
The last column is Weir's time over the fastest peer's: below 1 is a win. OMPI5_PREFIX adds the
ucx_perftest of that prefix. With --wire, which needs root, the ranks are shared between two test
hosts, and every stack uses TCP between those.
"""

import argparse
import json
import os
import re
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

# The stacks are selected, and the ratio is taken, just as for the matching benchmarks.
FOLDER = Path(__file__).resolve().parent
SHARED = runpy.run_path(str(FOLDER.parent / "compare"))
ENVIRONMENT = SHARED["ENVIRONMENT"] | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Stands before a script's launcher, so that preparing the input is not timed.
STOPWATCH = """
start=$(date +%s%N); "$@" 2>"$0/errors"; end=$?
echo $(($(date +%s%N) - start)) >"$0/nanoseconds"; cat "$0/errors" >&2; exit $end
"""
# What every command runs in. --wire replaces it.
RIG = list(SHARED["ISOLATED"])
MELT = ["lmp", "-in", "/usr/share/lammps/examples/melt/in.melt", "-log", "none"]
OWN_TIME = re.compile(r"(?:Loop time of|Time in seconds =) +([0-9.]+)")
# In a trial. ucx_perftest makes one trial, and weir perf gives the median of five.
MESSAGES = {"latency": 50_000, "stream": 500_000}
UCX_TESTS = {"latency": "tag_lat", "stream": "tag_bw"}
# The client starts once the server listens, on a port of this network namespace.
UCX_PAIR = """
server=$1 client=$2; shift 2
"$@" -c "$server" >/dev/null &
until ss -Hltn 'sport = 13337' | grep -q .; do kill -0 $! || exit; sleep 0.01; done
"$@" -c "$client" 127.0.0.1 && wait $!
"""

Figures = dict[str, float]
Contestants = dict[str, Callable[[], Figures]]
SUMMARIES: dict[str, Callable[[list[float]], float]] = {"best": min, "median": statistics.median}


def require_weir(errors: str) -> None:
    """By its warning, since the timers of --stats would be no part of a user's run."""
    if "no rank used Weir" in errors:
        sys.exit("compare.py: no rank used Weir; is the program built with Open MPI?")


def output_of(command: list[str]) -> str:
    done = subprocess.run(
        [*RIG, *command],
        env=ENVIRONMENT,
        text=True,
        capture_output=True,
        stdin=subprocess.DEVNULL,
        check=False,
    )
    if done.returncode != 0 or "UNSUCCESSFUL" in done.stdout:
        sys.exit(f"{done.stdout}{done.stderr}compare.py: this failed: {' '.join(command)}")
    require_weir(done.stderr)
    return done.stdout


def time_job(command: list[str]) -> Figures:
    start = time.monotonic()
    output = output_of(command)
    figures = {"whole, ms": 1000 * (time.monotonic() - start)}
    if own := OWN_TIME.findall(output):
        figures["own, ms"] = 1000 * sum(map(float, own))
    return figures


def launchers(weir: str, ranks: int, wire: bool) -> dict[str, list[str]]:
    ompi4 = ["mpirun.openmpi", "--oversubscribe", "-np", str(ranks)]
    # Open MPI chooses the one-sided component itself, as it does for a user.
    ucx = SHARED["UCX"].replace("--mca osc ucx", "")
    ob1 = SHARED["OB1"]
    if wire:
        ompi4 += ["-H", f"hosta:{(ranks + 1) // 2},hostb:{ranks // 2}"]
        ob1, ucx = ob1.replace("vader", "vader,tcp"), ucx.replace("=sm", "=sm,tcp")
    return {
        "ompi4-ob1": ompi4 + ob1.split(),
        "ompi4-ucx": ompi4 + ucx.split(),
        "weir": [weir, "run", "--", *ompi4],
    }


def job_contestants(
    stacks: dict[str, list[str]], ranks: int, program: list[str], mpich: str | None
) -> Contestants:
    found: Contestants = {
        name: partial(time_job, launcher + program)
        for name, launcher in stacks.items()
        if name != "weir"
    }
    if mpich:
        launcher = ["mpirun.mpich", "-np", str(ranks), "-bind-to", "core"]
        found["mpich4-ucx"] = partial(time_job, [*launcher, mpich, *program[1:]])
    return found | {"weir": partial(time_job, stacks["weir"] + program)}


def run_script(script: Path, launcher: list[str], scratch: Path) -> tuple[float, str]:
    """The seconds that the launcher took, and the script's results."""
    output = output_of([str(script.resolve()), "sh", "-c", STOPWATCH, str(scratch), *launcher])
    results = [line for line in output.splitlines() if re.match(r"RESULT +\S", line)]
    if not results:
        sys.exit(f"{output}compare.py: {script} printed no result")
    require_weir((scratch / "errors").read_text(errors="replace"))
    return int((scratch / "nanoseconds").read_text()) / 1e9, "\n".join(results)


def time_script(
    script: Path, stacks: dict[str, list[str]], scratch: Path, runs: int
) -> tuple[dict[str, list[float]], bool]:
    """Each stack's times, and whether every run gave the same results."""
    times: dict[str, list[float]] = {name: [] for name in stacks}
    results = set()
    names = deque(stacks)
    for _ in range(runs):
        for name in names:
            seconds, result = run_script(script, stacks[name], scratch)
            times[name].append(seconds)
            results.add(result)
        names.rotate()  # a run can profit from the one before it
    return times, len(results) == 1


def medians(times: dict[str, list[float]]) -> Figures:
    return {name: statistics.median(each) for name, each in times.items()}


def summary_of(times: dict[str, list[float]]) -> Figures:
    """Each stack's median, and Weir's ratio to the fastest stock stack, with its spread."""
    row = medians(times)
    peer = min((name for name in row if name != "weir"), key=row.__getitem__)
    singles = [ours / theirs for ours in times["weir"] for theirs in times[peer]]
    low, _, high = statistics.quantiles(singles) if len(singles) > 1 else singles * 3
    return row | {"ratio": row["weir"] / row[peer], "low": low, "high": high}


def title_of(script: Path) -> str:
    named = re.match(r"#!.*\n# ([^:\n]+):", script.read_text())
    return named[1] if named else script.stem


def missing_packages(script: Path) -> list[str]:
    named = " ".join(
        re.findall(r"^# Debian 12 packages: (.*)", script.read_text(), re.MULTILINE)
    ).split()
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *named]
    known = subprocess.run(query, text=True, capture_output=True, check=False).stdout.splitlines()
    return [name for name in named if f"{name} installed" not in known]


def suite(
    scripts: list[Path], stacks: dict[str, list[str]], scratch: Path, runs: int
) -> dict[str, dict[str, object]]:
    if missing := [name for script in scripts for name in missing_packages(script)]:
        sys.exit(f"compare.py: first run: apt-get install {' '.join(dict.fromkeys(missing))}")
    # Every program's time has this one's error in it, and it is quick.
    start_up = medians(time_script(FOLDER / "empty", stacks, scratch, 2 * runs + 1)[0])
    print(f"{'seconds':14}" + "".join(f"{name:>12}" for name in [*stacks, "ratio"]) + "  spread")
    print(f"{'(start-up)':14}" + "".join(f"{value:12.3f}" for value in start_up.values()))
    table: dict[str, dict[str, object]] = {}
    ratios = []
    for script in scripts:
        whole, same = time_script(script, stacks, scratch, runs)
        times = {name: [each - start_up[name] for each in whole[name]] for name in stacks}
        if any(each <= 0 for series in times.values() for each in series):
            sys.exit(f"compare.py: {script} took no longer than an empty job; give it more work")
        row = summary_of(times)
        ratios.append(row["ratio"])
        print(
            f"{script.stem:14}"
            + "".join(f"{row[name]:12.3f}" for name in stacks)
            + f"{row['ratio']:12.2f}  {row['low']:.2f} to {row['high']:.2f}"
            + f"  {'same' if same else 'DIFFERENT'}",
            flush=True,
        )
        table[script.stem] = {"title": title_of(script), **row, "same": same, "runs": times}
    print(f"{'geometric mean':14}{statistics.geometric_mean(ratios):{12 * (len(stacks) + 1)}.2f}")
    return table


def ucx_figures(perftest: str, cpus: list[str]) -> Figures:
    figures = {}
    for test, count in MESSAGES.items():
        command = ["env", "UCX_TLS=sm,self", "sh", "-c", UCX_PAIR, "-", *cpus, perftest]
        command += ["-t", UCX_TESTS[test], "-s", "8", "-n", str(count), "-f", "-v"]
        # The columns are the count, then the median, recent and overall microseconds.
        overall = output_of(command).splitlines()[-1].split(",")[3]
        figures[f"{test}/8, ns"] = 1000 * float(overall)
    return figures


def weir_figures(weir: str, cpus: list[str]) -> Figures:
    figures = {}
    for test, count in MESSAGES.items():
        command = [weir, "perf", test, "--size", "8", "--count", str(count), "--json"]
        (result,) = json.loads(output_of([*command, "--cpus", ",".join(cpus)]))["results"]
        figures[f"{test}/8, ns"] = result["median_ns"]
    return figures


def native_contestants(weir: str) -> Contestants:
    cpus = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))[:2]]
    perftests = ["ucx_perftest"]
    if prefix := os.environ.get("OMPI5_PREFIX"):
        perftests.append(f"{prefix}/bin/ucx_perftest")
    if len(cpus) < 2 or not all(map(shutil.which, perftests)):
        sys.exit(f"compare.py: this needs two cores and {', '.join(perftests)} (ucx-utils)")
    found: Contestants = {}
    for perftest in perftests:
        about = output_of([perftest.removesuffix("perftest") + "info", "-v"])
        version = re.findall(r"\d+\.\d+\.\d+", about)[0]
        found[f"ucx-{version}"] = partial(ucx_figures, perftest, cpus)
    return found | {"weir": partial(weir_figures, weir, cpus)}


def report(contestants: Contestants, runs: int) -> None:
    table: dict[str, dict[str, list[float]]] = {}
    for _ in range(runs):
        for name, measure in contestants.items():
            for case, value in measure().items():
                table.setdefault(case, {}).setdefault(name, []).append(value)
    print(f"{'':24}" + "".join(f"{name:>12}" for name in contestants))
    for case, values in table.items():
        for kind, summarize in SUMMARIES.items():
            row = {name: summarize(each) for name, each in values.items()}
            cells = "".join(f"{value:12.1f}" for value in row.values())
            print(f"{case:16}{kind:8}{cells}{SHARED['ratios'](row)['best']:8.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--weir", default="build/bin/weir", help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--ranks", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--stock", choices=("ob1", "ucx"), help="only this stock stack")
    parser.add_argument("--wire", metavar="RATE|none", help="the link between two test hosts")
    parser.add_argument("--mpich", metavar="PATH", help="the program, built with Debian's MPICH")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the suite's table here")
    parser.add_argument("what", choices=("suite", "melt", "program", "native"))
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.wire and (options.what == "native" or options.mpich or options.ranks < 2):
        parser.error("--wire is for two or more ranks under Open MPI")
    RIG[:] = SHARED["rig"](options.wire)
    if options.json and options.what != "suite":
        parser.error('--json goes with "suite" alone')
    if options.what == "suite":
        scripts = [Path(name) for name in options.command] or sorted(FOLDER.glob("*.sh"))
        if absent := [script for script in scripts if not script.is_file()]:
            parser.error(f"there is no script {absent[0]}; options come first")
    elif bool(options.command) != (options.what == "program"):
        parser.error('options come first, and a command follows "program" alone')
    if not shutil.which(options.weir):
        parser.error(f"there is no {options.weir}; build it, or name it with --weir")

    weir = os.path.abspath(shutil.which(options.weir) or options.weir)
    with tempfile.TemporaryDirectory() as scratch:
        stacks = launchers(weir, options.ranks, bool(options.wire))
        if options.stock:
            stacks = {name: stacks[name] for name in (f"ompi4-{options.stock}", "weir")}
        if options.what == "native":
            report(native_contestants(weir), options.runs)
        elif options.what == "suite":
            table = suite(scripts, stacks, Path(scratch), options.runs)
            if options.json:
                options.json.write_text(json.dumps(table, indent=1))
            if not all(row["same"] for row in table.values()):
                sys.exit("compare.py: the runs of a program gave different results")
        else:
            program = options.command or MELT
            contestants = job_contestants(stacks, options.ranks, program, options.mpich)
            report(contestants, options.runs)


if __name__ == "__main__":
    main()
