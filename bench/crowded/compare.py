#!/usr/bin/env python3
"""Times incast.c with many ranks on two cores, with and without Weir, under each MPI library.

Set OMPI5_PREFIX and MPICH5_PREFIX to add conda-forge's builds. Stacks take turns, and each figure
is the median of the runs, in milliseconds: from any source, and from each rank in turn.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
ISOLATED = [str(FOLDER.parents[1] / "tests/support/isolated"), "timeout", "120"]
ENVIRONMENT = {
    **os.environ,
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_CC": "gcc",
    "MPICH_CC": "gcc",
}
# Open MPI yields only if it knows that it is short of cores.
OPEN_MPI = ["--host", "localhost:2", "--oversubscribe", "--bind-to", "none"]


def libraries() -> dict[str, tuple[list[str], list[str]]]:
    """The compiler and the launcher of each."""
    found: dict[str, tuple[list[str], list[str]]] = {
        "ompi4": (["mpicc.openmpi"], ["mpirun.openmpi", *OPEN_MPI])
    }
    for name in ("ompi5", "mpich5"):
        options: list[str] = OPEN_MPI if name == "ompi5" else []
        if prefix := os.environ.get(f"{name.upper()}_PREFIX"):
            compiler = [f"{prefix}/bin/mpicc", f"-Wl,-rpath,{prefix}/lib"]
            found[name] = (compiler, [f"{prefix}/bin/mpirun", *options])
    return found


def measure(command: list[str]) -> list[float]:
    output = subprocess.check_output(
        [*ISOLATED, *command], env=ENVIRONMENT, stdin=subprocess.DEVNULL, text=True
    )
    return [float(word) for word in output.split()]


def main() -> None:
    known = libraries()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", required=True)
    parser.add_argument("--ranks", type=int, default=16)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--library", choices=list(known), action="append")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    for name in options.library or known:
        compiler, launcher = known[name]
        stacks: dict[str, list[str]] = {"stock": [], "weir": [options.weir, "run", "--"]}
        if name == "ompi4":
            stacks["weir --pml off"] = [options.weir, "run", "--pml", "off", "--"]
        times: dict[str, list[list[float]]] = {stack: [] for stack in stacks}
        with tempfile.TemporaryDirectory() as scratch:
            program = f"{scratch}/incast"
            build = [*compiler, "-O2", str(FOLDER / "incast.c"), "-o", program]
            subprocess.run(build, env=ENVIRONMENT, check=True)
            for _ in range(options.runs):
                for stack, prefix in stacks.items():
                    job = [*prefix, *launcher, "-np", str(options.ranks), program]
                    times[stack].append(measure(job))
        for stack, runs in times.items():
            medians = [statistics.median(column) for column in zip(*runs, strict=True)]
            print(f"{name:8}{stack:16}" + "".join(f"{median:8.1f}" for median in medians))


if __name__ == "__main__":
    main()
