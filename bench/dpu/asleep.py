#!/usr/bin/env python3
"""The host's processor time between starting an MPI_Ialltoall and waiting, with every rank asleep.

Runs asleep.c under Open MPI. Times are means for one rank and round, in microseconds; beside each
is that of an equal sleep with no collective. On the model of the card only the wakes mean anything.
Fails if, with weir-dpu, a collective is incomplete at its wait, or the daemon has not run them all.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent
ISOLATED = [str(FOLDER.parents[1] / "tests/support/isolated"), "timeout", "120"]
ENVIRONMENT = {
    **os.environ,
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_CC": "gcc",
}
LAUNCHER = ["mpirun.openmpi", "--oversubscribe", "--bind-to", "none"]
OFFLOADED = ("dpu", "dpu-mlx5")


def stacks(build: Path, stats: Path) -> dict[str, list[str]]:
    weir = [str(build / "bin/weir"), "run", "--stats", str(stats)]
    dpu = [*weir, "--engine", "dpu", "--dpu-fallback", "off"]
    return {
        "stock": [],
        "embedded": [*weir, "--"],
        "dpu-collectives-off": [*dpu, "--dpu-collectives", "off", "--"],
        "dpu": [*dpu, "--"],
        "dpu-mlx5": [str(build / "bin/with-mlx5-model"), *dpu, "--transport", "mlx5", "--"],
    }


def row(name: str, result: dict[str, Any]) -> str:
    def both(figure: str, digits: int) -> str:
        return f"{result['collective'][figure]:.{digits}f} ({result['nothing'][figure]:.{digits}f})"

    cells = [both("own_us", 0), both("others_us", 0), both("wakes", 2), f"{result['calls_us']:.0f}"]
    return f"| {name} | {' | '.join(cells)} | {result['complete']:.0%} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--bytes", type=int, default=1 << 20, help="from each rank to each other")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--milliseconds", type=int, default=30, help="of each sleep")
    parser.add_argument("--stack", choices=list(stacks(Path(), Path())), action="append")
    options = parser.parse_args()
    job = [str(options.bytes), str(options.rounds), str(options.milliseconds)]
    failed = False
    print("| Stack | Sleeping thread | Other threads | Their wakes | Start and wait | Complete |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        program, stats = Path(folder, "asleep"), Path(folder, "stats.json")
        compiler = ["mpicc.openmpi", "-O2", "-D_GNU_SOURCE", str(FOLDER / "asleep.c")]
        subprocess.run([*compiler, "-o", str(program)], env=ENVIRONMENT, check=True)
        for name, prefix in stacks(options.build.resolve(), stats).items():
            if options.stack and name not in options.stack:
                continue
            command = [*ISOLATED, *prefix, *LAUNCHER, "-np", str(options.ranks), str(program), *job]
            result = json.loads(
                subprocess.check_output(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL)
            )
            print(row(name, result), flush=True)
            if name in OFFLOADED:
                ran = json.loads(stats.read_text())["dpu_collectives"]
                failed |= result["complete"] < 1 or ran < options.rounds * options.ranks
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
