"""jobs.py BUILD GROUP...: MPI jobs with the engine in weir-dpu or on the RTL model.

The groups are dpu, collectives, rtl, mlx5 and hosts. tests/mpi must be on PYTHONPATH.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness import SEED, SKIPPED, Case, Runner, Skip, find_library, run_cases
from suite import CASES, capacity

BUILD = Path(sys.argv[1]).resolve()
SOURCE = Path(__file__).resolve().parents[2]
MODEL = str(BUILD / "bin/with-mlx5-model")
STOCK = {case.name: case for case in CASES}
MELT = STOCK["workloads/lammps/default"]
FEW = STOCK["matchcheck/2-ranks/capacity-4"]
STANDARD = [
    FEW,
    STOCK["matchcheck/4-ranks/default"],
    replace(MELT, name="workloads/lammps/capacity-4", options=capacity(4)),
    MELT,
]
DPU = ["--engine", "dpu", "--dpu-fallback", "off"]
Job = tuple[Runner, Case]


def jobs(name: str, cases: list[Case], options: list[str], *expect: str, **more) -> Iterator[Job]:
    runner = Runner(BUILD, find_library("ompi4"), options, expect=list(expect), **more)
    for case in cases:
        yield runner, replace(case, name=f"{name}/{case.name}")


def dpu() -> Iterator[Job]:
    yield from jobs("dpu", STANDARD[:-1], DPU, "matched_engine > 0")
    yield from jobs("dpu", [MELT], DPU, "relayed > 0")
    yield from jobs("dpu/delay", [FEW], [*DPU, "--link-delay", "20"], "matched_engine > 0")


def collectives() -> Iterator[Job]:
    """Through Open MPI's components, and through the layer."""
    ran = "dpu_collectives > 0"
    checked = replace(STOCK["coll/check/3-ranks/default"], expect=[ran])
    # Rank 1 finds no daemon, and rank 2 keeps its collectives.
    differ = "case ${PMIX_RANK-$PMI_RANK} in 1) export WEIR_DPU=@none;; "
    differ += '2) export WEIR_DPU_COLLECTIVES=off;; esac; exec "$@"'
    mixed = replace(
        STOCK["coll/check/5-ranks/default"],
        name="coll/mixed",
        under=["sh", "-c", differ, "rank"],
        expect=[ran, "dpu_fallbacks == 1"],
        warns="this endpoint matches in process",
    )
    five = Case(
        "coll/unattended", ["collcases.c", "unattended"], 3, expect=["dpu_collectives >= 60"]
    )
    yield from jobs("dpu", [checked, five, STOCK["coll/dying"]], DPU)
    yield from jobs("dpu", [mixed], ["--engine", "dpu"])
    layered = Runner(BUILD, find_library("mpich4"), DPU)
    yield layered, replace(five, name="dpu/coll/unattended")


def rtl() -> Iterator[Job]:
    yield from jobs("rtl", STANDARD, ["--engine", "rtl"], "rtl_cycles > 0")
    yield from jobs("dpu/rtl", [FEW], [*DPU, "--dpu-table", "rtl"], "rtl_cycles > 0")


def mlx5() -> Iterator[Job]:
    model = [MODEL]
    options = [*DPU, "--transport", "mlx5"]
    yield from jobs("mlx5", STANDARD, options, "matched_engine > 0", wrapper=model)
    patterns = SOURCE / "tests/rdma/patterns.c"
    halo = Case("halo", [patterns, "barrier"])
    yield from jobs("mlx5/tupleq", [halo], options, "matched_tuple >= 0.95 * 1200", wrapper=model)
    if (BUILD / "lib/weir/libweir-rtl.so").exists():
        options = [*options, "--dpu-table", "rtl", "--tuple-threshold", "0", "--tuple-slots", "8"]
        everything = ["rtl_cycles > 0", "matched_tuple > 0"]
        yield from jobs("mlx5/rtl", [FEW], options, *everything, wrapper=model)


def hosts() -> Iterator[Job]:
    """A second host, which shares only the model's fabric with this one."""
    library = find_library("ompi4")
    shell = SOURCE / "tests/rdma/model-shell"
    library.launcher += ["--mca", "plm_rsh_agent", str(shell), "-H", "localhost:1,far:1"]
    wrapper = ["env", f"MODEL={MODEL}", f"INSTALLED={SOURCE}:{BUILD}", MODEL]
    runner = Runner(BUILD, library, wrapper=wrapper)
    # The two share their abstract sockets, which real hosts do not.
    apart = '[ "$(hostname)" != far ] || WEIR_PRIVATE_DPU=@elsewhere; exec "$@"'
    yield (
        runner,
        replace(
            FEW,
            name="hosts/in-front",
            command=["sh", "-c", apart, "rank", *runner.program(FEW)],
            options=["--engine", "dpu"],
            expect=["dpu_fallbacks == 1"],
            finalizes=False,  # which lets Weir warn
            prints=r"(?s)host far has no weir-dpu.*start each rank with.*\bok\b",
        ),
    )
    each = [str(BUILD / "bin/weir"), "run", *DPU, "--", *runner.program(FEW)]
    yield runner, replace(FEW, name="hosts/behind", command=each, expect=["matched_engine > 0"])


def main() -> int:
    groups = {"dpu": dpu, "collectives": collectives, "rtl": rtl, "mlx5": mlx5, "hosts": hosts}
    print(f"TEST_SEED={SEED}", flush=True)
    try:
        chosen = [job for name in sys.argv[2:] for job in groups[name]()]
    except Skip as skip:
        print(f"SKIP: {skip}")
        return SKIPPED
    verdicts = [verdict for runner, case in chosen for verdict in run_cases(runner, [case])]
    return 1 if "FAIL" in verdicts else 0 if "pass" in verdicts else SKIPPED


sys.exit(main())
