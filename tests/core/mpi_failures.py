"""Fails each of Weir's allocations and system calls in turn, in one rank of a real MPI job.

The job must end well, or end with an error that has a cause. tests/mpi must be on PYTHONPATH.
"""

import argparse
import contextlib
import re
import struct
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from harness import (
    ENVIRONMENT,
    LIBRARIES,
    SEED,
    SKIPPED,
    Failure,
    Runner,
    Skip,
    end,
    find_library,
    require,
)

PLAN = struct.Struct("qqq40s")  # struct sabotage
ALL_THAT_FOLLOW = 2**31
# docs/mpi.md: the others then wait until their time limit for this rank.
LACKS_THE_LAYER = "weir: warning: this rank is left to MPI"
# Weir's own words, or MPI's for an error code of libfabric.
CAUSE = r"^weir: (error|warning): |Cannot allocate memory|PML cm cannot be selected"
RANK = """
rank=${OMPI_COMM_WORLD_RANK:-$PMI_RANK}
[ $rank != 0 ] || export LD_PRELOAD="$0:$LD_PRELOAD" SABOTAGE_PLAN="$PWD/plan"
echo $$ >$rank.pid
exec "$1" >>output 2>&1
"""


def ranks_live(folder: Path) -> bool:
    pids = [file.read_text().strip() for file in folder.glob("*.pid")]
    # A zombie has no program.
    return not pids or any(not pid or Path(f"/proc/{pid}/exe").exists() for pid in pids)


def launch(command: list[str], folder: Path) -> int:
    """Open MPI 4's launcher may itself crash or hang if a rank aborts early, so the ranks count."""
    (folder / "output").touch()
    with (folder / "launcher").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        job = subprocess.Popen(
            command, cwd=folder, env=ENVIRONMENT, start_new_session=True, **streams
        )
    try:
        deadline = time.monotonic() + 60
        while job.poll() is None and ranks_live(folder):
            if LACKS_THE_LAYER in (folder / "output").read_text(errors="replace"):
                return 1
            require(time.monotonic() < deadline, "the ranks hang")
            time.sleep(0.02)
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(3)
    finally:
        end(job)
    return job.returncode


def judge(status: int, output: str, launcher: str) -> bool:
    """Returns whether the job ended in an error."""
    require("FAILED on rank" not in output, "wrong data")
    crashed = "Process received signal" in output or re.search(r"\(signal (6|7|11)\)", launcher)
    # Open MPI's own way out of a failed MPI_Win_create() follows a null pointer.
    require(not crashed or re.search(r"\[ 1\] .*ompi_osc_rdma_free", output), "a crash")
    if re.search(CAUSE, output, re.MULTILINE) and status != 0:
        return True
    require(re.search(r"^ok$", output, re.MULTILINE), "it has failed, and Weir gave no cause")
    return False


def run_round(command: list[str], first: int, lasting: bool) -> tuple[bool, bool]:
    """Returns whether the job got as far as that call, and whether it ended in an error."""
    with tempfile.TemporaryDirectory(prefix="weir-failures-") as scratch:
        plan, logs = Path(scratch, "plan"), [Path(scratch, "output"), Path(scratch, "launcher")]
        plan.write_bytes(PLAN.pack(first, ALL_THAT_FOLLOW if lasting else 1, 0, b""))
        try:
            status = launch(command, Path(scratch))
            failed = judge(status, *(log.read_text(errors="replace") for log in logs))
            calls = PLAN.unpack(plan.read_bytes())[2]
            require(calls >= min(first, 20) or failed, "the calls are not being seen")
            require(calls >= first or not failed, "an error, though no call has failed")
        except Failure as failure:
            victim = PLAN.unpack(plan.read_bytes())[3].rstrip(b"\0").decode()
            which = f"call {first}, {victim}(){', and all after it' if lasting else ''}"
            said = "".join(log.read_text(errors="replace") for log in logs)
            raise Failure(f"{which}: {failure}\n{said}") from None
        return calls >= first, failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--library", choices=LIBRARIES, default="ompi4")
    parser.add_argument("--sample", type=int, default=1, metavar="N", help="one call in N")
    parser.add_argument("options", nargs="*", help="for `weir run`, after --")
    given = parser.parse_args()
    build, library = given.build.resolve(), find_library(given.library)
    program = Runner(build, library).compile(Path(__file__).resolve().with_name("tour.c"))
    command = [f"{build}/bin/weir", "run", *given.options, "--", *library.launcher, "-np", "2"]
    command += ["sh", "-c", RANK, f"{build}/tests/lib/libsabotage-preload.so", str(program)]
    print(f"TEST_SEED={SEED}", flush=True)
    rounds = errors = 0
    for lasting in (False, True):
        for first in count(1 + SEED % given.sample, given.sample):
            reached, failed = run_round(command, first, lasting)
            if not reached:
                break
            rounds, errors = rounds + 1, errors + failed
    print(f"{rounds} rounds, of which {errors} ended in an error")
    require(rounds, "no call has failed")


try:
    main()
except Skip as skip:
    print(f"SKIP: {skip}")
    sys.exit(SKIPPED)
except Failure as failure:
    sys.exit(str(failure))
