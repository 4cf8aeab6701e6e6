"""MPI jobs across two test hosts, with several ranks on each and no option that asks for TCP."""

from dataclasses import replace

from harness import SEED, Case, main
from suite import CASES

PORTS = ["--tcp-ports", "20000-20020"]
MATCHCHECK = ["matchcheck.c", str(SEED), "3", "150"]
# Open MPI 5's mpirun misreads its own message about a spawn on another host, and now and then
# corrupts its heap over that. It does so without Weir too.
MPIRUN_CRASHES = r"(?s)PMIX ERROR.*two-hosts: line \d+: +\d+ (Aborted|Segm)"
SPAWN = Case(
    "spawn",
    ["ports.c", "spawn"],
    options=PORTS,
    hosts=(2, 1),
    spawned=1,
    launcher_fault=MPIRUN_CRASHES,
)


def across(name: str, ranks: int) -> Case:
    (case,) = [case for case in CASES if case.name == name]
    return replace(case, ranks=ranks, hosts=(2, 2))


JOBS = [
    Case("matchcheck", MATCHCHECK, 4, hosts=(2, 2)),
    across("features/collectives/default", 4),
    across("features/windows/single", 3),
    across("workloads/lammps/default", 3),
    Case("ipc-namespace", ["ports.c", "apart"], options=PORTS, hosts=(2, 1)),
    # Only the receiver's host has RDMA.
    Case(
        "one-card",
        ["ports.c", "one-card"],
        options=[*PORTS, "--tcp-timeout", "10"],
        libraries=["ompi4"],
        hosts=(1, 1),
    ),
    replace(SPAWN, libraries=["ompi4"]),
    # The MPI layer leaves a spawn's messages to the library.
    replace(SPAWN, options=[*PORTS, "--adapter", "provider"], libraries=["ompi5", "mpich5"]),
    Case(
        "no-daemon",
        MATCHCHECK,
        3,
        ["--engine", "dpu", "--dpu", "/nowhere", "--interface", "wire"],
        ["dpu_fallbacks == 3"],
        warns="TCP does not reach weir-dpu",
        libraries=["ompi4"],
        hosts=(2, 1),
    ),
]

if __name__ == "__main__":
    main([replace(job, expect=[*job.expect, "tcp_bytes > 0"]) for job in JOBS])
