"""The cases of suite.py for which library gets the components, and for what Open MPI 5 adds."""

import os
import re
import struct
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import OPEN_MPI_5, PROGRAMS, Case, Result, require

SYSTEM = ["ompi4"]
SERVED = ["adapter == 'components'"]
MIXED = PROGRAMS.parents[1] / "layer/programs/mixed.c"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def another_package(image: bytearray, _: Path) -> None:
    found = re.search(r"^package:(.*)", output_of("ompi_info", "--parsable"), re.MULTILINE)
    require(found and found[1].encode() in image, "the library does not name its package")
    image[:] = image.replace(found[1].encode(), found[1].swapcase().encode())


def another_version(image: bytearray, _: Path) -> None:
    require(b"Open MPI v%d.%d.%d\0" in image, "the library has no banner")
    image[:] = image.replace(b"Open MPI v%d.%d.%d\0", b"Open MPI v%d.%d.99\0")


def another_layout(image: bytearray, library: Path) -> None:
    """Its windows are longer, by the last field of their class."""
    symbols = output_of("nm", "-D", "-S", library)
    address, size = re.findall(r"^(\w+) (\w+) D ompi_win_t_class$", symbols, re.MULTILINE)[0]
    sections = output_of("objdump", "-h", library)
    start, offset = re.findall(r" \.data +\w+ +(\w+) +\w+ +(\w+)", sections)[0]
    place = int(address, 16) + int(size, 16) - 8 - int(start, 16) + int(offset, 16)
    struct.pack_into("Q", image, place, struct.unpack_from("Q", image, place)[0] + 64)


def copy_of_library(change: Callable[[bytearray, Path], None]) -> Callable[[Path], None]:
    def prepare(directory: Path) -> None:
        library = Path(output_of("pkg-config", "--variable=libdir", "ompi-c").strip(), "libmpi.so")
        image = bytearray(library.read_bytes())
        change(image, library)
        (directory / "libmpi.so.40").write_bytes(image)

    return prepare


def builds() -> Iterator[Case]:
    """A changed copy stands for another build. The first case shows that copying changes nothing."""
    search = f"LD_LIBRARY_PATH=.:{os.environ.get('LD_LIBRARY_PATH', '')}"
    for name, change, adapter in (
        ("same", lambda *_: None, "components"),
        ("package", another_package, "layer"),
        ("version", another_version, "layer"),
        ("layout", another_layout, "layer"),
    ):
        yield Case(
            f"components/build/{name}",
            ["wincases.c", "exchange"],
            before=["env", search],
            expect=[f"adapter == '{adapter}'"],
            libraries=SYSTEM,
            prepare=copy_of_library(change),
        )


def declined_once(result: Result) -> None:
    require(result.status == 0, "the job failed")
    require(result.output.count("its fault tolerance") == 1, "it was not said exactly once")


def version_5() -> Iterator[Case]:
    everything = [*SERVED, "matched > 0", "collectives > 0", "window_accesses > 0"]
    for name, ranks, expect in (
        ("alone", 3, everything),
        ("again", 2, [*everything, "endpoints == 4"]),
        ("beside", 2, everything),
        ("new-calls", 2, [*SERVED, "matched >= 18"]),
    ):
        command = ["sessions.c", name]
        yield Case(f"components/sessions/{name}", command, ranks, expect=expect, libraries=SYSTEM)
    yield Case(
        "components/fault-tolerance",
        ["wincases.c", "exchange"],
        before=["env", "OMPI_MCA_mpi_ft_enable=true"],
        expect=["endpoints == 0"],
        libraries=SYSTEM,
        finalizes=False,
        verify=declined_once,
    )


def released_environment() -> Case:
    """The first release's `weir env` offered all three routes at once, and named none."""
    script = """unset WEIR_ADAPTER; export LD_PRELOAD=$FI_PROVIDER_PATH/libweir-pmpi.so
        OMPI_MCA_opal_mca_base_component_path=$FI_PROVIDER_PATH:SYSTEM_DEFAULT:USER_DEFAULT "$@" """
    return Case(
        "components/released-environment",
        ["wincases.c", "exchange", "buffered"],
        options=["--adapter", "provider"],
        before=["sh", "-c", script, "-"],
        expect=[*SERVED, "window_accesses > 0"],
        libraries=SYSTEM,
    )


def components() -> Iterator[Case]:
    yield released_environment()
    yield from builds()
    yield Case("components/huge-claim", [MIXED, "huge-claim"], expect=SERVED, libraries=SYSTEM)
    if OPEN_MPI_5:
        yield from version_5()
