"""MPI jobs on crowded and stingy machines, and with settings as people type them.

tests/mpi must be on PYTHONPATH.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from harness import (
    LIBRARIES,
    SEED,
    SKIPPED,
    Case,
    Result,
    Runner,
    Skip,
    find_library,
    require,
    run_cases,
)

HERE = Path(__file__).resolve().parent
TOUR = [HERE / "tour.c"]
DPU = ["--engine", "dpu", "--dpu-fallback", "off"]


def crowd(runner: Runner) -> list[str]:
    two_cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    case = Case("crowd", TOUR, 64, expect=["matched >= 64 * 7", "fences >= 2 * 64"])
    return run_cases(replace(runner, wrapper=["taskset", "-c", two_cores], timeout=280), [case])


def two_jobs(runner: Runner) -> list[str]:
    """They use the same tags with other seeds, so a message that strays is noticed."""
    cases = [
        Case(f"two-jobs/{job}", ["matchcheck.c", str(SEED + job), "8", "300"], 3, options)
        for job, options in enumerate([[], DPU if (runner.build / "bin/weir-dpu").exists() else []])
    ]
    runner.program(cases[0])
    with ThreadPoolExecutor() as pool:
        return [verdict for [verdict] in pool.map(lambda case: run_cases(runner, [case]), cases)]


def stingy(runner: Runner) -> list[str]:
    """The launcher itself needs some four descriptors for each rank."""
    wrapper = [str(HERE / "stingy"), "64"]
    if subprocess.run([*wrapper, "true"], check=False).returncode == SKIPPED:
        return []  # it has named the limit
    # Open MPI tests a program with access(), which cannot enter another user's private folder.
    command = ["env", *runner.program(Case("tour", TOUR))]
    case = Case(
        "stingy", command, 4, expect=["fences >= 8"], prepare=lambda path: path.chmod(0o777)
    )
    cases = [case]
    if (runner.build / "bin/weir-dpu").exists():
        cases += [replace(case, name="stingy/dpu", options=DPU)]
    return run_cases(replace(runner, wrapper=wrapper), cases)


def write_file(directory: Path) -> None:
    lines = ["  Eager-Limit =  4KiB ", "single_copy = OFF # a remark", "posted = 4K"]
    (directory / "weir.conf").write_text("\r\n".join(lines))


def warns_of_the_slip(result: Result) -> None:
    warnings = re.findall(r"^weir: warning: .*", result.output, re.MULTILINE)
    require(warnings, "no warning")
    require(all(re.search("WEIR_POSTD.*WEIR_POSTED", line) for line in warnings), "other warnings")


def typed(runner: Runner) -> list[str]:
    """Each value shows in a counter."""
    variables = ["WEIR_CONF=weir.conf", "WEIR_POSTED= 0k ", "WEIR_PMPI=ON", "WEIR_POSTD=4k"]
    case = Case(
        "typed",
        TOUR,
        options=["--unexpected", " 0 KiB", "--unexpected-memory=4K", "--transport", "SHM "],
        expect=[
            "matched_engine == 0",
            "staged_bytes >= 4 * 100000",
            "sent_rendezvous >= 2 * 4",
            "peak_unexpected_bytes <= 4096",
            "fences >= 4",
        ],
        finalizes=False,
        prepare=write_file,
        verify=warns_of_the_slip,
    )
    return run_cases(replace(runner, wrapper=["env", *variables]), [case])


GROUPS: dict[str, Callable[[Runner], list[str]]] = {
    "crowd": crowd,
    "two-jobs": two_jobs,
    "stingy": stingy,
    "typed": typed,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--build", type=Path, required=True)
parser.add_argument("--library", choices=LIBRARIES, default="ompi4")
parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all")
given = parser.parse_args()
print(f"TEST_SEED={SEED}")
try:
    plain = Runner(given.build.resolve(), find_library(given.library))
except Skip as skip:
    print(f"SKIP: {skip}")
    sys.exit(SKIPPED)
sys.exit("FAIL" in [verdict for name in given.groups or GROUPS for verdict in GROUPS[name](plain)])
