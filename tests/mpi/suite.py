"""Unmodified MPI programs on Weir. For the options, and the names of the cases: --help, --list."""

import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from checkers import checkers
from collectives import collectives
from components import components
from harness import LIBRARIES, OPEN_MPI_5, PROGRAMS, SEED, Case, Result, main, require
from profiled import profiled
from stuck import stuck
from windows import windows

DEBIAN = ["ompi4"]  # Debian's programs are linked against Debian's Open MPI
OPEN_MPI = ["ompi4", "ompi5"]
LAYERED = [name for name in LIBRARIES if name not in DEBIAN]
SPAWNING = [name for name in LIBRARIES if name != "mpich4"]  # Debian's MPICH cannot
PYTHON = "/usr/bin/python3"
MELT = Path("/usr/share/lammps/examples/melt/in.melt")
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
WAITS = ["mixed", "failure", "probes-drive", "tests-drive"]
SPILLED = "spilled_posted + spilled_unexpected > 0"


def capacity(entries: int | None) -> list[str]:
    return [] if entries is None else ["--posted", str(entries), "--unexpected", str(entries)]


def label(entries: int | None) -> str:
    return "default" if entries is None else f"capacity-{entries}"


def matchcheck() -> Iterator[Case]:
    for ranks, rounds, messages in ((2, 12, 600), (4, 8, 200)):
        for entries in (0, 1, 4, None):
            expect = [f"matched >= {rounds * (ranks - 1) * messages}"]
            expect += ["matched_engine == 0" if entries == 0 else "matched_engine > 0"]
            expect += [] if entries is None else [SPILLED, "matched_host > 0"]
            command = ["matchcheck.c", str(SEED), str(rounds), str(messages)]
            yield Case(
                f"matchcheck/{ranks}-ranks/{label(entries)}",
                command,
                ranks,
                capacity(entries),
                expect,
            )


def survived(result: Result) -> None:
    output = hidden_output(result)
    require(re.search(r"weir: .* has died", output), f"the cause was not printed:\n{output}")
    # Open MPI returns the error to the program. MPICH aborts on any error from libfabric.
    require(re.search("error was returned|Fatal error in", output), f"MPI saw no error:\n{output}")
    ranks = set(re.findall(r"^pid (\d+)$", output, re.MULTILINE))
    require(len(ranks) == 2, "the ranks did not name themselves")
    # The launcher may return before the kernel has finished with the ranks.
    deadline = time.monotonic() + 60
    while ranks & {row.split()[4] for row in Path("/proc/sysvipc/shm").read_text().splitlines()}:
        require(time.monotonic() < deadline, "a shared memory segment was left behind")
        time.sleep(0.05)


def faults() -> Iterator[Case]:
    budget = ["--unexpected-memory", "1MiB"]
    bounded = "peak_unexpected_bytes <= 2**20"

    def case(name: str, program: str, expect: list[str], **more) -> Case:
        return Case(f"faults/{name}", [program, name], expect=expect, **more)

    yield case("stuck", "queues.c", ["peak_unexpected >= 3000", SPILLED, bounded], options=budget)
    yield case("many-receives", "queues.c", ["peak_posted >= 30000", "spilled_posted > 0"])
    yield case("wrap", "queues.c", ["sent_eager > 2 * 65536", "sent_rendezvous > 100"])
    yield case("synchronous", "queues.c", ["peak_unexpected >= 2500"])
    yield case("cancel-race", "matching.c", ["matched >= 2000"])
    yield case("matched-probe", "matching.c", ["peak_unexpected >= 2000", "sent_rendezvous >= 2"])
    yield case("range", "matching.c", ["peak_unexpected >= 300"])
    yield case("truncation", "buffers.c", ["sent_eager > 0", "sent_rendezvous > 0"])

    # Starting a job takes longer than most tests, so at a tiny capacity they share one.
    for entries, command in (
        (1, ["queues.c", "stuck", "many-receives", "wrap", "synchronous"]),
        (1, ["matching.c", "cancel-race", "matched-probe", "range"]),
        (0, ["buffers.c", "truncation"]),  # it may never have two entries at once
    ):
        yield Case(
            f"faults/{command[0][:-2]}/{label(entries)}",
            command,
            2,
            capacity(entries) + budget,
            [SPILLED, bounded],
        )

    # The budget has room for two senders that connect after the first has filled it.
    for entries in (None, 1):
        yield Case(
            f"faults/flood/{label(entries)}",
            ["queues.c", "flood"],
            4,
            capacity(entries) + budget,
            ["peak_unexpected >= 6000", bounded],
        )
    # At capacity 0 a peer cannot reach the receive, and must wake its owner's service thread.
    for entries in (None, 0):
        yield Case(
            f"faults/first-contact/{label(entries)}",
            ["liveness.c", "first-contact"],
            3,
            capacity(entries),
            ["sent_rendezvous >= 2", *(["service_runs > 0"] if entries == 0 else [])],
        )
    for name, entries in (("dead-sender", None), ("dead-sender", 0), ("dead-receiver", None)):
        yield Case(
            f"faults/{name}/{label(entries)}",
            ["liveness.c", name],
            2,
            capacity(entries),
            ["1 in missing_ranks"],
            prints="",
            finalizes=False,
            verify=survived,
        )

    # These concern the path of the payload, which no capacity changes.
    payloads = ["buffers.c", "stale", "guarded", "fork"]
    yield Case("faults/buffers/single-copy", payloads, expect=["sent_rendezvous > 0"])
    yield Case(
        "faults/buffers/staged",
        [*payloads, "truncation"],
        options=["--single-copy", "off"],
        expect=["staged_bytes > 2**20"],
    )
    yield Case("faults/undumpable", ["buffers.c", "undumpable"], expect=["staged_bytes > 2**20"])
    yield Case(
        "faults/address-space",
        ["crowded.c", "window", "incast", "mappings"],
        4,
        expect=["fences > 0", "sent_rendezvous >= 30"],
        defines=["LIMITED"],
    )
    yield Case(
        "faults/crowded",
        ["crowded.c", "incast", "window", "mappings"],
        16,
        expect=["sent_rendezvous >= 150"],
    )
    yield Case("faults/leftovers", ["liveness.c", "leftovers"])


def hidden_output(result: Result) -> str:
    return (result.directory / "output").read_text(errors="replace")


def unharmed(result: Result) -> None:
    output = hidden_output(result)
    require(output.count("unharmed") == 2, f"the death has spread:\n{output}")


def unharmed_in_silence(result: Result) -> None:
    unharmed(result)
    require("weir:" not in hidden_output(result), f"Weir complained:\n{hidden_output(result)}")


def names_rank_2(result: Result) -> None:
    output = hidden_output(result)
    require(re.search(r"weir: .*\brank 2\b.* died", output), f"rank 2 is not named:\n{output}")


def delivery() -> Iterator[Case]:
    """No message is lost, and no correct program fails: on every route, at two capacities."""
    small = ["--unexpected-memory", "1MiB"]
    bounded = "peak_unexpected_bytes <= 2**20"
    killing = {"prints": "", "finalizes": False}
    everywhere = [
        Case(
            "freed-sends",
            ["endings.c", "unexpected", "freed-sends"],
            2,
            [],
            ["sent_rendezvous == 2"],
        ),
        Case(
            "unreceived",
            ["endings.c", "unreceived"],
            2,
            small,
            [bounded],
            warns="was never received",
        ),
        Case("slow-receiver", ["bursts.c", "slow-receiver"], expect=["peak_unexpected < 50000"]),
        Case("mutual-flood", ["bursts.c", "mutual-flood"], 2, small, [bounded, "matched >= 48000"]),
        Case("buffered-replies", ["bursts.c", "buffered-replies"], expect=["matched >= 4000"]),
        Case("cancels", ["bursts.c", "cancels"], expect=["peak_posted >= 200000"]),
        Case("contexts", ["contexts.c", "apart", "reused"], 4),
        Case("finalised-workers", ["workers.c", "finalised"], spawned=3, libraries=SPAWNING),
        Case(
            "killed-client",
            ["workers.c", "killed"],
            expect=["endpoints >= 2"],
            verify=unharmed_in_silence,
            libraries=SPAWNING,
            **killing,
        ),
        Case(
            "dead-rank",
            ["liveness.c", "dead-rank"],
            4,
            expect=["2 in missing_ranks"],
            verify=names_rank_2,
            **killing,
        ),
    ]
    # The provider is told neither which calls block nor who is in a communicator.
    only_pml = [
        Case("memory-returns", ["bursts.c", "memory-returns"], expect=["peak_posted >= 200000"]),
        Case("awaited-workers", ["workers.c", "awaited"], spawned=3, warns=r"rank \d.* closed"),
        Case(
            "dead-outsider",
            ["liveness.c", "dead-outsider"],
            4,
            expect=["2 in missing_ranks"],
            verify=unharmed,
            **killing,
        ),
    ]
    late = Case(
        "late",
        ["endings.c", "late-receivers"],
        4,
        expect=["matched >= 6004"],
        warns="warning: .*wait",
        sleeps=True,
    )
    for entries in (None, 2):

        def variant(case: Case, group: str, *options: str, entries=entries, **more) -> Case:
            options = (*case.options, *capacity(entries), *options)
            return replace(case, name=f"{group}/{label(entries)}", options=options, **more)

        for case in everywhere:
            if case.name == "killed-client":
                # The layer leaves the client to Open MPI 5, whose own TCP aborts at its death.
                name, rest = f"delivery/{case.name}", [n for n in SPAWNING if n != "ompi5"]
                yield variant(case, name, libraries=rest)
                yield variant(case, name, "--adapter", "provider", libraries=["ompi5"])
            else:
                yield variant(case, f"delivery/{case.name}")
            yield variant(case, f"pml-off/{case.name}", "--pml", "off", libraries=DEBIAN)
        for case in only_pml:
            yield variant(case, f"pml/{case.name}", libraries=DEBIAN)
            # The layer leaves the communicator of spawned workers to the library.
            if not case.spawned and entries is None:
                yield variant(case, f"layer/{case.name}", libraries=LAYERED)
        yield variant(late, "late")
        yield variant(late, "late/pml-off", "--pml", "off", libraries=DEBIAN)


def needs_mpi4py(_: Path) -> None:
    found = subprocess.run([PYTHON, "-c", "import mpi4py"], capture_output=True, check=False)
    require(found.returncode == 0, "install python3-mpi4py")


def features() -> Iterator[Case]:
    for entries in (None, 1):
        yield Case(
            f"features/threads/{label(entries)}",
            ["threads.c"],
            2,
            capacity(entries),
            ["matched >= 4000"],
        )
        yield Case(
            f"features/collectives/{label(entries)}",
            ["collectives.c"],
            4,
            capacity(entries),
            ["matched >= 100"],
        )
    for name, defines in (("single", []), ("threaded", ["THREADED"])):
        yield Case(f"features/windows/{name}", ["windows.c"], 3, defines=defines)
        # Without the PMPI layer, fenced accesses too go through the provider.
        yield Case(
            f"features/windows/{name}/provider",
            ["windows.c"],
            3,
            ["--pmpi", "off"],
            ["region_accesses >= 12", "fences == 0"],
            defines=defines,
            libraries=["ompi5", "mpich5"],
        )
    yield Case("features/spawn", ["spawn.c"], spawned=2, libraries=SPAWNING)
    for binding in ("MPIF_H", "USE_MPI", "USE_MPI_F08"):
        yield Case(
            f"features/fortran/{binding.lower()}",
            ["bindings.F90"],
            defines=[binding],
            # The modules of conda-forge's MPICH are for a later gfortran than Debian's.
            libraries=[*OPEN_MPI, "mpich4", *(["mpich5"] if binding == "MPIF_H" else [])],
            expect=["matched >= 200"],
        )
    yield Case(
        "features/fortran/persistent",
        ["bindings.F90"],
        defines=["USE_MPI", "PERSISTENT"],
        libraries=["ompi5", "mpich4", *(DEBIAN if OPEN_MPI_5 else [])],
        expect=["collectives >= 2 * (8 + 3)"],
    )
    yield Case(
        "features/mpi4py",
        [PYTHON, PROGRAMS / "bindings.py"],
        libraries=DEBIAN,
        prepare=needs_mpi4py,
        expect=["matched >= 200"],
    )


def needs_melt(_: Path) -> None:
    require(MELT.exists(), "install lammps-examples")


def write_hpcc_input(directory: Path) -> None:
    require(HPCC_INPUT.exists(), f"{HPCC_INPUT} is not installed")
    lines = HPCC_INPUT.read_text().splitlines()
    lines[5], lines[10] = "500 Ns", "1 Ps"
    (directory / "hpccinf.txt").write_text("\n".join(lines) + "\n")


def hpcc_succeeded(result: Result) -> None:
    require(
        "\nSuccess=1\n" in (result.directory / "hpccoutf.txt").read_text(), "hpcc reports failure"
    )


def netpipe_passed(result: Result) -> None:
    checks = re.findall(r"Integrity check (\w+)", result.output)
    require(len(checks) >= 30 and set(checks) == {"passed"}, "an integrity check failed")


def workloads() -> Iterator[Case]:
    step_250 = r"250 +1\.6645597 +\S+ +0 +-2\.2812174 +5\.7526089"
    cases = [
        Case("lammps", ["lmp", "-in", MELT, "-log", "none"], prints=step_250, prepare=needs_melt),
        Case("hpcc", ["hpcc"], prints="", prepare=write_hpcc_input, verify=hpcc_succeeded),
        Case(
            "netpipe",
            ["NPopenmpi", "-i", "-n", "5", "-u", "1048576"],
            prints="",
            verify=netpipe_passed,
        ),
        Case(
            "mpi4py",
            [PYTHON, "-m", "mpi4py.bench", "ringtest", "-l", "500"],
            prints="time for 500 loops",
            prepare=needs_mpi4py,
        ),
    ]
    for entries in (None, 1):
        for case in cases:
            yield replace(
                case,
                name=f"workloads/{case.name}/{label(entries)}",
                options=capacity(entries),
                expect=["matched >= 300"],
                libraries=DEBIAN,
            )


def modes() -> Iterator[Case]:
    common = ["layouts", "buffered-again", "claimed-layouts", "communicators", "forgotten"]
    only_pml = ["cancelled-send", "synchronous", "busy-receiver", "full-buffer", "to-itself"]
    components, provider = ["adapter == 'components'"], ["adapter == 'provider'"]
    for entries in (None, 1):
        command = ["modes.c", "by-pml", *common, *only_pml]
        yield Case(
            f"pml/{label(entries)}", command, 2, capacity(entries), components, libraries=DEBIAN
        )
        yield Case(
            f"pml/threads/{label(entries)}",
            ["threads.c", "more"],
            2,
            capacity(entries),
            ["matched >= 10000"],
            libraries=DEBIAN,
        )
    yield Case("pml/waits", ["waits.c", *WAITS], libraries=DEBIAN)
    yield Case("pml/waits/threaded", ["waits.c", *WAITS], defines=["THREADED"], libraries=DEBIAN)
    command = ["modes.c", "by-libfabric", *common]
    yield Case("features/modes", command, 2, ["--pml", "off"], provider, libraries=DEBIAN)
    asked = ["--adapter", "provider"]
    yield Case("features/modes", command, 2, asked, provider, libraries=["ompi5", "mpich5"])
    layer = ["adapter == 'layer'"]
    command = ["modes.c", "by-layer", *common, *only_pml]
    # The PML's selector is offered to every Open MPI, and must leave version 5 alone.
    yield Case("layer/modes", command, expect=layer, libraries=LAYERED)
    yield Case("layer/modes", command, 2, ["--adapter", "layer"], layer, libraries=DEBIAN)
    yield Case("layer/threads", ["threads.c", "more"], expect=layer, libraries=LAYERED)
    for name, defines in (("single", []), ("threaded", ["THREADED"])):
        command = ["waits.c", *WAITS]
        yield Case(f"layer/waits/{name}", command, expect=layer, defines=defines, libraries=LAYERED)


def datatypes() -> Iterator[Case]:
    for name, tests, options in (
        ("default", ["random", "replace", "short-lived"], []),
        ("staged", ["random"], ["--single-copy", "off", *capacity(1)]),
        ("memory-bound", ["memory-bound"], []),
    ):
        more = ["huge-description"] if name == "memory-bound" else []
        for group, libraries in (("pml", DEBIAN), ("layer", LAYERED)):
            yield Case(
                f"{group}/datatypes/{name}",
                ["datatypes.c", *tests, *(more if group == "pml" else [])],
                options=options,
                expect=[f"sent_rendezvous >= {4 if group == 'pml' else 3}"],
                libraries=libraries,
            )


CASES = [*matchcheck(), *faults(), *delivery(), *features(), *modes(), *datatypes(), *workloads()]
CASES += collectives()
CASES += components()
CASES += windows()
CASES += checkers()
CASES += profiled()
CASES += stuck()

if __name__ == "__main__":
    main(CASES)
