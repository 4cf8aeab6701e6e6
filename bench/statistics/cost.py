#!/usr/bin/env python3
"""cost.py WEIR [PAIRS]: what --stats adds to a loop of MPI calls. Fails above 2%."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TARGET = 1.02
FOLDER = Path(__file__).resolve().parent
ISOLATED = [str(FOLDER.parents[1] / "tests/support/isolated"), "timeout", "120"]
ENVIRONMENT = {**os.environ, "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def main(weir: str, pairs: str = "21") -> int:
    with tempfile.TemporaryDirectory() as scratch:
        program = f"{scratch}/loop"
        subprocess.run(["mpicc.openmpi", "-O2", str(FOLDER / "loop.c"), "-o", program], check=True)

        def time(*options: str) -> float:
            job = [weir, "run", *options, "--", "mpirun.openmpi", "-np", "1", program]
            return float(subprocess.check_output([*ISOLATED, *job], env=ENVIRONMENT))

        runs = [(time("--stats", f"{scratch}/stats.json"), time()) for _ in range(int(pairs))]
    low, middle, high = statistics.quantiles(counted / plain for counted, plain in runs)
    print(f"plain: {statistics.median(plain for _, plain in runs):.1f} ns")
    print(f"with --stats: {middle - 1:+.1%}, with quartiles of {low - 1:+.1%} and {high - 1:+.1%}")
    return int(middle > TARGET)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
