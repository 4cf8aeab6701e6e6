"""The cases of suite.py for the collectives that Weir serves."""

import re
from collections.abc import Iterator

from harness import LIBRARIES, SEED, Case, Result, require

COMPONENTS = ["ompi4"]
ON_EVERY_LIBRARY = [(2, "default"), (3, "default"), (4, "capacity-2")]
TINY = ["--posted", "2", "--unexpected", "2"]


def all_were_served(result: Result) -> None:
    found = re.search(r"(\d+) calls", result.output)
    require(found and result.stats["collectives"] >= int(found[1]), "calls went to the library")


def errors_were_returned(result: Result) -> None:
    output = (result.directory / "output").read_text(errors="replace")
    require(output.count("errors were returned") == 3, f"a rank saw no error:\n{output}")
    require(re.search(r"weir: .*\brank 3\b.* died", output), f"rank 3 is not named:\n{output}")


def patience_was_paid_once(result: Result) -> None:
    counts = re.findall(r"takes over collectives.*: (\d+)", result.output)
    require(set(counts) == {"1"}, f"the service threads counted these takeovers: {counts}")


def checks() -> Iterator[Case]:
    for ranks in range(1, 10):
        for label, options in (("default", []), ("capacity-2", TINY)):
            yield Case(
                f"coll/check/{ranks}-ranks/{label}",
                ["collcheck.c", str(SEED + len(options)), str(max(20, 400 // ranks**2))],
                ranks,
                options,
                ["collectives > 0"],
                libraries=LIBRARIES if (ranks, label) in ON_EVERY_LIBRARY else COMPONENTS,
                verify=all_were_served,
            )


def collectives() -> Iterator[Case]:
    def case(name: str, tests: list[str], ranks: int, calls: int, *expect: str, **more) -> Case:
        counted = f"collectives >= {calls * ranks}" if calls else "collectives == 0"
        command = ["collcases.c", *tests]
        return Case(f"coll/{name}", command, ranks, expect=[counted, *expect], **more)

    yield from checks()
    yield case("asleep", ["asleep"], 5, 3, "service_runs > 0")
    logged = ["--log", "info"]
    yield case("staggered", ["staggered"], 5, 1, options=logged, verify=patience_was_paid_once)
    yield case("nothing-to-move", ["no-destination", "empty"], 3, 4)
    yield case("empty-class", ["empty-class", "sums"], 2, 20, libraries=COMPONENTS)
    yield case("datatypes", ["ragged", "huge"], 2, 7)
    yield case("communicators", ["first-call", "freed", "idup"], 3, 47)
    yield case("progress", ["others-progress"], 3, 3)
    yield case("disagreeing", ["disagreeing"], 2, 9, warns="lengths of a collective disagree")
    yield case("threads", ["threads", "freed", "idup"], 2, 140)
    yield case("spawned", ["merged"], 2, 100, spawned=2, libraries=COMPONENTS)
    off = ["--collectives", "off"]
    yield case("off", ["sums"], 2, 0, "matched >= 40", options=off, libraries=COMPONENTS)
    yield Case(
        "coll/off-on-one-rank",
        ["collcases.c", "one-rank-off"],
        3,
        expect=["collectives == 0", "matched >= 40"],
        libraries=COMPONENTS,
        warns="left to Open MPI, because rank 1",
        prints=r"(?s)left to Open MPI.*\bok\b|\bok\b.*left to Open MPI",
    )
    yield Case(
        "coll/dying",
        ["collcases.c", "dying"],
        4,
        expect=["3 in missing_ranks", "collectives >= 12"],
        prints="",
        finalizes=False,
        verify=errors_were_returned,
    )
