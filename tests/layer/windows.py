"""The cases of suite.py for windows, and for other PMPI tools."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from harness import LIBRARIES, SEED, Case, Result, execute, find_library, require
from harness import PROGRAMS as SHARED_PROGRAMS

PROGRAMS = Path(__file__).resolve().with_name("programs")
FENCES = PROGRAMS / "fences.c"
DEBIAN = ["ompi4"]  # mpi4py and the device model need Debian's libraries
MLX5 = ["--transport", "mlx5"]


def counted_every_fence(result: Result) -> None:
    called = re.search(r"^(\d+) fences$", result.output, re.MULTILINE)
    require(called and int(called[1]) == result.stats["fences"], "`fences` is not the calls made")


def checker(name: str, ranks: int, arguments: list[int], **more) -> Case:
    command = [PROGRAMS / "epochs.c", *map(str, arguments)]
    return Case(f"{name}/{ranks}-ranks", command, ranks, verify=counted_every_fence, **more)


def epochs() -> Iterator[Case]:
    for ranks in range(2, 6):
        libraries = LIBRARIES if ranks == 3 else ["mpich5"]
        yield checker("epochs", ranks, [4, 25], libraries=libraries)


def named_the_causes(result: Result) -> None:
    text = (result.directory / "errors").read_text()
    require(re.search(r"in a window: .*\b4 bytes", text) and "epoch" in text, text)


def said_nothing(result: Result) -> None:
    text = (result.directory / "errors").read_text()
    require(not text, f"--log none printed {text!r}")


def behaviour() -> Iterator[Case]:
    def case(name: str, tests: str, expect: str, **more) -> Case:
        return Case(f"behaviour/{name}", [FENCES, *tests.split()], expect=[expect], **more)

    yield case(
        "order",
        "exchange early-put overtaking progress",
        "fences == 2 * (101 + 8 + 8 + 2)",
    )
    yield case(
        "mixed",
        "other-epochs other-flavours gaps attributes fresh-handles apart many-blocks unfinished",
        "fences >= 2 * (4 + 2 + 1)",
        warns="closing it",
    )
    yield case("large-counts", "large-counts", "fences == 6", libraries=["mpich5"])
    yield case("errors", "errors bad-buffer", "fences >= 2 * (4 + 1)", verify=named_the_causes)
    silent = {"options": ["--log", "none"], "verify": said_nothing, "libraries": ["mpich5"]}
    yield case("silent", "errors", "fences >= 2 * 4", **silent)
    yield Case("behaviour/threads", [PROGRAMS / "threaded.c"], expect=["fences == 2 * 254"])


def bindings() -> Iterator[Case]:
    expect = ["fences == 44"]
    for name in ("MPIF_H", "USE_MPI", "USE_MPI_F08"):
        # The modules of conda-forge's MPICH are for a later gfortran than Debian's.
        libraries = ["ompi4", "ompi5", "mpich4", *(["mpich5"] if name == "MPIF_H" else [])]
        more = {"defines": [name], "expect": expect, "libraries": libraries}
        yield Case(f"bindings/{name.lower()}", [PROGRAMS / "halo.F90"], **more)
    yield Case(
        "bindings/mpi4py",
        ["/usr/bin/python3", PROGRAMS / "halo.py"],
        libraries=DEBIAN,
        expect=expect,
    )


def built(library: str, *steps: list[str]) -> Callable[[Path], None]:
    """Each step is the arguments of one run of the library's compiler."""

    def prepare(directory: Path) -> None:
        compiler = [*find_library(library).compiler, "-D_GNU_SOURCE", f"-I{SHARED_PROGRAMS}"]
        for step in steps:
            status, output = execute([*compiler, *step], directory, 300)
            require(status == 0, output)

    return prepare


def neighbours() -> Iterator[Case]:
    tool = ["-shared", "-fPIC", str(PROGRAMS / "tool.c"), "-o", "libtool.so"]
    by_dlsym = [*tool, "-DBY_DLSYM"]
    app = [str(FENCES), "-o", "app"]
    linked = [*app, "-L.", "-ltool", "-Wl,-rpath,$ORIGIN"]
    saw_all = r"(?s)(the tool saw 200 puts and 101 fences.*){2}"

    def case(name: str, library: str, steps: list[list[str]], fences: int, **more) -> Case:
        more.setdefault("command", ["env", "./app", "exchange"])
        return Case(
            f"neighbours/{name}",
            expect=[f"fences == {fences}"],
            libraries=[library],
            prepare=built(library, *steps),
            **more,
        )

    for library in ("ompi5", "mpich4", "abi5"):
        yield case("linked-tool", library, [tool, linked], 202, prints=saw_all)
    preloaded = ["env", "LD_PRELOAD=./libtool.so", "./app", "exchange"]
    yield case("preloaded-tool", "ompi4", [by_dlsym, app], 202, prints=saw_all, command=preloaded)


def outlived(result: Result) -> None:
    text = (result.directory / "errors").read_text()
    require((result.directory / "handled").exists(), f"the handler saw no error: {text}")
    require(re.search("in a window: .* has died", text), f"the cause was not printed: {text}")


def faults() -> Iterator[Case]:
    def case(name: str, library: str, script: str, **more) -> Case:
        return Case(
            f"faults/{name}",
            ["sh", "-c", script],
            libraries=[library],
            finalizes=False,
            prepare=built(library, [str(FENCES), "-o", "app"]),
            **more,
        )

    # A launcher that sees a rank die kills the others, so the victim's shell awaits the survivor.
    hidden = "./app dead-peer; [ $? = 137 ] || touch over; until [ -e over ]; do sleep 0.05; done"
    for library in ("ompi5", "mpich5"):
        expect = ["1 in missing_ranks", "fences > 0"]
        yield case("dead-peer", library, hidden, expect=expect, prints="", verify=outlived)


def engines() -> Iterator[Case]:
    for engine, options, expect in (
        ("dpu", ["--dpu-fallback", "off"], "matched_engine > 0"),
        ("rtl", [], "rtl_cycles > 0"),
    ):
        more = {"options": ["--engine", engine, *options], "libraries": DEBIAN}
        yield checker(f"{engine}/epochs", 3, [2, 10], **more)
        messages = ["matchcheck.c", str(SEED), "2", "100"]
        yield Case(f"{engine}/matchcheck", messages, expect=[expect], **more)


def on_the_model() -> Iterator[Case]:
    """These need --wrapper with-mlx5-model, which only Debian's libibverbs can see."""
    remote = ["registrations > 0"]
    for ranks in range(2, 6):
        name, arguments = ("delayed", [2, 8, 2000]) if ranks % 2 else ("epochs", [2, 10])
        yield checker(
            f"mlx5/{name}", ranks, arguments, options=MLX5, expect=remote, libraries=DEBIAN
        )
    yield Case(
        "mlx5/order",
        [FENCES, "early-put", "overtaking", "progress"],
        options=MLX5,
        libraries=DEBIAN,
        expect=["fences == 2 * (8 + 8 + 2)", *remote],
    )
    yield Case(
        "mlx5/firehose",
        [FENCES, "firehose"],
        options=[*MLX5, "--registration-limit", "4MiB"],
        libraries=DEBIAN,
        expect=["firehose_moves > 64", "firehose_hits > 0", "registered_peak_bytes <= 4 * 2**20"],
    )


def windows() -> Iterator[Case]:
    for group in (epochs, behaviour, bindings, neighbours, faults, engines, on_the_model):
        for case in group():
            yield replace(case, options=["--adapter", "layer", *case.options])
