"""What only the MPI layer has to get right. For the options and the cases: --help, --list."""

import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "mpi"))

from gpu import emulated_gpu
from harness import LIBRARIES, Case, Result, main, require
from harness import PROGRAMS as SHARED_PROGRAMS
from windows import DEBIAN, built, windows

PROGRAMS = Path(__file__).resolve().with_name("programs")
MIXED = PROGRAMS / "mixed.c"


def layered(name, command, *expect, options=(), **more) -> Case:
    return Case(
        name,
        command,
        options=["--adapter", "layer", *options],
        expect=["adapter == 'layer'", *expect],
        **more,
    )


def messages() -> Iterator[Case]:
    yield layered("abi", [PROGRAMS / "abi.c"])
    yield layered("combiners", [PROGRAMS / "combiners.c"], "matched >= 1500", ranks=1)
    tests = ["waits", "progress", "errors", "files", "later-calls", "callbacks"]
    tests += ["rare-requests", "fairness", "disconnect"]
    tests += ["late-callbacks", "beside-duplicates"]
    common = {"warns": "give MPI_IN_PLACE"}
    single = [MIXED, *tests, "irregular", "threaded-session"]
    yield layered("mixed/single", single, "matched >= 250", **common)
    threaded = [MIXED, *tests]
    yield layered("mixed/threaded", threaded, "matched >= 250", defines=["THREADED"], **common)
    off = ["--collectives", "off"]
    yield layered("collectives-off", [MIXED, "send-in-collective"], "collectives == 0", options=off)
    bindings = ["/usr/bin/python3", SHARED_PROGRAMS / "bindings.py"]
    yield layered("mpi4py", bindings, "matched >= 200", libraries=DEBIAN)


def routes() -> Iterator[Case]:
    """Inputs that the libraries get wrong over libfabric, on each one's default route."""
    tests = ["send-in-collective", "buffered-and-fenced", "two-windows", "duplicating-threads"]
    yield Case("routes/default", [MIXED, *tests], defines=["THREADED"])
    yield Case("routes/huge-claim", [MIXED, "huge-claim"], libraries=["ompi5"])


def nothing_matched(result: Result) -> None:
    require(result.status != 0, "the job succeeded")
    require((result.directory / "ready").exists(), "the other rank never got as far")
    require(not (result.directory / "matched").exists(), "the program matched the layer's message")


def lacking() -> Iterator[Case]:
    script = "[ ${PMI_RANK:-$OMPI_COMM_WORLD_RANK} = 0 ] || unset LD_PRELOAD; exec ./app"
    for library in LIBRARIES:
        yield Case(
            "lacking",
            ["sh", "-c", script],
            options=["--adapter", "layer", "--startup-timeout", "2"],
            expect=["matched == 0"],
            prints="has not started Weir's MPI layer within 2 s.*--pmpi off",
            libraries=[library],
            finalizes=False,
            prepare=built(library, [str(PROGRAMS / "lacking.c"), "-o", "app"]),
            verify=nothing_matched,
        )


def left_alone() -> Iterator[Case]:
    """Programs that the layer does not serve, and that run as they do without it."""
    unused = {"expect": ["endpoints == 0"], "finalizes": False}
    yield Case("sessions", [PROGRAMS / "session.c"], libraries=["ompi5", "mpich5"], **unused)
    tool = ["-shared", "-fPIC", str(PROGRAMS / "tool.c"), "-DBY_DLSYM", "-o", "libtool.so"]
    linked = [str(PROGRAMS / "fences.c"), "-o", "app", "-L.", "-ltool", "-Wl,-rpath,$ORIGIN"]
    yield Case(
        "bypassing-tool",
        ["env", "./app", "exchange"],
        libraries=["mpich4"],
        prepare=built("mpich4", tool, linked),
        prints=r"(?s)put it in LD_PRELOAD.*the tool saw 200 puts",
        **unused,
    )
    one_off = "[ $PMI_RANK = 0 ] || export WEIR_PMPI=off; exec ./app exchange"
    yield Case(
        "one-declines",
        ["sh", "-c", one_off],
        libraries=["mpich4"],
        prepare=built("mpich4", [str(PROGRAMS / "fences.c"), "-o", "app"]),
        expect=["fences == 0", "endpoints == 1"],
        finalizes=False,
    )


def released_environment() -> Iterator[Case]:
    """The first release preloaded the shim on the provider's route, and named no adapter."""
    script = """shim=$FI_PROVIDER_PATH/libweir-pmpi.so; unset WEIR_ADAPTER
                LD_PRELOAD=$shim exec ./app exchange other-epochs"""
    for library, adapter in (("ompi5", "provider"), ("mpich5", "provider"), ("mpich4", "layer")):
        yield Case(
            "released-environment",
            ["sh", "-c", script],
            options=["--adapter", "provider"],
            expect=[f"adapter == '{adapter}'"],
            libraries=[library],
            prepare=built(library, [str(PROGRAMS / "fences.c"), "-o", "app"]),
        )


def patches() -> Iterator[Case]:
    """Open MPI unpacks no matched receive over libfabric, unless it is patched."""
    modes = [str(SHARED_PROGRAMS / "modes.c"), "-o", "app"]
    # All that the first release's `weir env --pml off --pmpi off` leaves to find the patches by.
    script = "unset WEIR_ADAPTER; WEIR_PML=off WEIR_PMPI=off exec ./app claimed-layouts"
    for library in ("ompi4", "ompi5"):
        common = {"libraries": [library], "prepare": built(library, modes)}
        provider = ["--adapter", "provider"]
        yield Case("patches/released", ["sh", "-c", script], options=provider, **common)
        yield Case(
            "patches/off",
            ["env", "./app", "claimed-layouts"],
            options=[*provider, "--patches", "off"],
            prints="(?s)with --patches off gives wrong data.*FAILED on rank",
            expect=["missing_ranks != []"],
            finalizes=False,
            **common,
        )


if __name__ == "__main__":
    cases = [*messages(), *routes(), *lacking(), *left_alone(), *released_environment()]
    main([*cases, *patches(), *windows(), *emulated_gpu()])
