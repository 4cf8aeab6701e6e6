"""What the statistics say of a program whose calls are known, and what weir report makes of it."""

import subprocess
from collections.abc import Iterator

from harness import Case, Result, require

KINDS = ["send", "receive", "request", "barrier", "reduction", "alltoall", "collective", "window"]


def explained(result: Result) -> None:
    first, second = (entry["counters"] for entry in result.stats["by_rank"])
    lacking = [kind for kind in KINDS if f"wait_{kind}_ns" not in first]
    require(not lacking, f"rank 0 never waited in {lacking}: {first}")
    waited = sum(second.get(f"wait_{kind}_ns", 0) for kind in KINDS)
    require(waited < second["sampled_ns"], f"rank 1 was never outside MPI: {second}")
    require(first.get("background_received_bytes") == 2**20, f"no receive moved alone: {first}")
    text = subprocess.check_output(["./weir", "report", "stats.json"], cwd=result.directory)
    words = " ".join(text.decode().split())
    for wanted in (
        "shared memory to 2 peers",
        "left 2 collective calls to the MPI library",
        "Receives got 1 MiB",
        "window synchronisation",
    ):
        require(wanted in words, f"the report lacks {wanted!r}:\n{words}")


def profiled() -> Iterator[Case]:
    yield Case(
        "features/profile",
        ["profiled.c"],
        prints="",
        libraries=["ompi4", "mpich5"],
        expect=[
            "messages_to_64b >= 3 and messages_to_512b == 1 and messages_to_2mib == 1",
            "message_bytes == 2**20 + 65",
            "collectives_to_4kib == collectives_to_32kib == collectives_to_256kib == 2",
            "collectives_to_2mib == 2 and background_collectives + background_collective_bytes > 0",
            "library_collectives == 2 and library_windows == 0 and peers_tcp == 0",
        ],
        sleeps=True,
        verify=explained,
    )
