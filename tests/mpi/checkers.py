"""Valgrind's memcheck and AddressSanitizer, in the application."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from harness import Case, Result, require

LIBRARIES = ["ompi4", "mpich5"]  # one for each route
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
    for transport, libraries in ("shm", LIBRARIES), ("tcp", ["mpich5"]):
        yield Case(
            f"checkers/memcheck/{transport}",
            ["checked.c"],
            options=["--transport", transport],
            under=MEMCHECK,
            libraries=libraries,
            expect=SERVED,
            verify=clean,
        )
    sanitized = {"under": ["env", "LSAN_OPTIONS=detect_leaks=0"], "flags": ["-fsanitize=address"]}
    yield Case(
        "checkers/asan/correct", ["checked.c"], libraries=LIBRARIES, expect=SERVED, **sanitized
    )
    for kind, size in ("receive", 8), ("receive", 2**22), ("away", 2**17), ("broadcast", 16):
        yield Case(
            f"checkers/asan/{kind}-{size}",
            ["checked.c", kind, str(size)],
            libraries=LIBRARIES,
            prints=r"(?s)heap-buffer-overflow.*WRITE of size.* in overrun ",
            finalizes=False,
            expect=["partial", "adapter != 'provider'"],
            **sanitized,
        )
