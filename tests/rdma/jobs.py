"""jobs.py BUILD GROUP...: MPI jobs on the mlx5 model, held to the card's counts as well as Weir's.

The groups are mlx5, verbs, tupleq and hosts. tests/mpi must be on PYTHONPATH.
"""

import re
import socket
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from harness import SEED, SKIPPED, Case, Result, Runner, Skip, find_library, require, run_cases
from suite import CASES

HERE = Path(__file__).resolve().parent
BUILD = Path(sys.argv[1]).resolve()
MODEL = str(BUILD / "bin/with-mlx5-model")
STOCK = {case.name: case for case in CASES}
Job = tuple[Runner, Case]


def card(*conditions: str) -> Callable[[Result], None]:
    """Conditions on the model's counts, with underscores for the dots in their names."""

    def verify(result: Result) -> None:
        lines = (result.directory / "counts").read_text().replace(".", "_").splitlines()
        counts = {name: int(value) for name, value in map(str.split, lines)}
        for condition in ("violations == 0", "rnr_events == 0", *conditions):
            name = condition.split()[0]
            require(eval(condition, {name: 0, **counts}), f"{condition}, but {counts.get(name)}")

    return verify


def runner(*options: str, settings: tuple[str, ...] = (), hosts: str = "") -> Runner:
    library = find_library("ompi4")
    if hosts:
        library.launcher += ["--mca", "plm_rsh_agent", str(HERE / "model-shell"), "-H", hosts]
        settings += (f"MODEL={MODEL}", f"INSTALLED={HERE.parents[1]}:{BUILD}")
    return Runner(
        BUILD, library, list(options), ["env", "MLX5_MODEL_COUNTS=counts", *settings, MODEL]
    )


def forced(transport: str) -> Iterator[Job]:
    traffic = "requests_xrc > 1000" if transport == "mlx5" else "requests_rc > 1000"
    melt = STOCK["workloads/lammps/default"]
    tiny = ["--posted", "4", "--unexpected", "4"]
    for case in (
        STOCK["matchcheck/2-ranks/capacity-4"],
        STOCK["matchcheck/4-ranks/default"],
        replace(melt, name="workloads/lammps/capacity-4", options=tiny),
        melt,
    ):
        named = replace(case, name=f"{transport}/{case.name}", verify=card(traffic))
        yield runner("--transport", transport), named


def tupleq() -> Iterator[Job]:
    ranks, messages = 2, 100 * 6
    bypass = [f"matched_tuple >= 0.95 * {ranks * messages}"]
    for pattern in "halo", "same-tag", "barrier":
        command = [HERE / "patterns.c", pattern]
        yield (
            runner("--transport", "mlx5"),
            Case(f"tupleq/{pattern}", command, ranks, [], bypass, verify=card()),
        )
    for transport in "mlx5", "verbs":
        case = STOCK["matchcheck/2-ranks/capacity-4"]
        yield (
            runner("--transport", transport, "--tuple-threshold", "0", "--tuple-slots", "8"),
            replace(
                case,
                name=f"tupleq/{transport}/matchcheck",
                expect=["matched_tuple > 0"],
                verify=card(),
            ),
        )


def hosts() -> Iterator[Job]:
    # Each rank has two peers on the other host, and one queue pair to reach them. A loaded machine
    # may cost a rank its patience, and a second one; its neighbour it reaches by shared memory.
    sharing = card("requests_xrc > 100", "xrc_send_queue_pairs_peak <= 8")
    for capacity in "capacity-4", "default":
        case = STOCK[f"matchcheck/4-ranks/{capacity}"]
        yield (
            runner(hosts="localhost:2,far:2"),
            replace(case, name=f"hosts/{case.name}", verify=sharing),
        )
    yield (
        runner(settings=("FAR_MODEL=MLX5_MODEL_PORT_ACTIVE=0",), hosts="localhost:1,far:1"),
        replace(
            STOCK["matchcheck/2-ranks/default"], name="hosts/port-down", expect=["tcp_bytes > 0"]
        ),
    )
    yield (
        runner(settings=("FAR_MODEL=WEIR_TRANSPORT=shm",), hosts="localhost:1,far:1"),
        replace(
            STOCK["matchcheck/2-ranks/default"],
            name="hosts/no-path",
            expect=["format >= 1"],
            prints=rf"weir: error(?=.*\bfar\b)(?=.*{re.escape(socket.gethostname()[:8])})",
            finalizes=False,
        ),
    )


def main() -> int:
    groups = {
        "mlx5": forced("mlx5"),
        "verbs": forced("verbs"),
        "tupleq": tupleq(),
        "hosts": hosts(),
    }
    print(f"TEST_SEED={SEED}", flush=True)
    try:
        jobs = [job for name in sys.argv[2:] for job in groups[name]]
    except Skip as skip:
        print(f"SKIP: {skip}")
        return SKIPPED
    verdicts = [verdict for on, case in jobs for verdict in run_cases(on, [case])]
    return 1 if "FAIL" in verdicts else 0 if "pass" in verdicts else SKIPPED


sys.exit(main())
