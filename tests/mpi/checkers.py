"""Valgrind's memcheck and AddressSanitizer, in the application."""

import re
from collections.abc import Iterator
from functools import partial
from xml.etree import ElementTree

from harness import Case, Result, require

MEMCHECK = ["valgrind", "--leak-check=full", "--xml=yes", "--xml-file=memcheck.%p.xml"]
# Reading every library's debugging information would take most of the time.
MEMCHECK += ["--read-inline-info=no", "--extra-debuginfo-path=/nonexistent"]
SERVED = ["sent_rendezvous > 0", "collectives > 0", "window_accesses > 0"]


def blames_weir(error: ElementTree.Element) -> bool:
    """MPI libraries have faults of their own, also in calls that the layer passes on to them."""
    files = [frame.findtext("obj", "") for frame in error.findall("stack[1]/frame")]
    callers = [file for file in files if not re.search(r"/(vgpreload_|libc\.so|ld-linux)", file)]
    return bool(callers and re.search(r"(weir[^/]*|/checked)$", callers[0]))


def clean(result: Result) -> None:
    logs = [ElementTree.parse(path) for path in result.directory.glob("memcheck.*.xml")]
    require(len(logs) == 2, "a rank ran without memcheck")
    errors = [error for log in logs for error in log.findall("error") if blames_weir(error)]
    require(not errors, "".join(ElementTree.tostring(e, "unicode") for e in errors[:3]))


def checkers() -> Iterator[Case]:
    # MPICH starts quickly under Valgrind, but overruns a buffer of its own as it does.
    for library, transport in ("ompi4", "shm"), ("mpich5", "shm"), ("mpich5", "tcp"):
        yield Case(
            f"checkers/memcheck/{transport}",
            ["checked.c"],
            options=["--transport", transport],
            under=MEMCHECK,
            libraries=[library],
            expect=SERVED,
            verify=clean,
        )
    for route in "components", "layer":
        sanitized = partial(
            Case,
            options=["--adapter", route],
            flags=["-fsanitize=address"],
            # GCC 12's sanitizers fail at random under the address randomisation of newer kernels.
            under=["setarch", "-R", "env", "ASAN_OPTIONS=detect_leaks=0"],
            libraries=["ompi4"],
        )
        yield sanitized(f"checkers/asan/{route}/correct", ["checked.c"], expect=SERVED)
        for kind, size in ("receive", 8), ("away", 2**22), ("broadcast", 16):
            yield sanitized(
                f"checkers/asan/{route}/{kind}-{size}",
                ["checked.c", kind, str(size)],
                prints=r"(?s)heap-buffer-overflow.*WRITE of size.* in overrun ",
                finalizes=False,
                expect=["partial", f"adapter == '{route}'"],
            )
