"""The cases of suite.py for the windows that Weir serves."""

import re
from collections.abc import Iterator

from harness import LIBRARIES, SEED, Case, Result, require

SERVED = ["ompi4"]  # by the component
ALSO_BY_THE_LAYER = [*SERVED, "ompi5", "mpich5"]


def all_were_served(result: Result) -> None:
    found = re.search(r"(\d+) accesses", result.output)
    served = result.stats["window_accesses"]
    require(found, "the program did not count its accesses")
    made = int(found[1])
    # The layer ends an empty access itself, and one in forty is.
    least = made * 9 // 10 if result.stats["adapter"] == "layer" else made
    require(least <= served <= made, f"Weir counted {served} accesses")


def check(name: str, ranks: int, rounds: int, options: list[str], *expect: str) -> Case:
    return Case(
        f"{name}/{ranks}-ranks",
        ["wincheck.c", str(SEED + len(options)), str(rounds)],
        ranks,
        options,
        [f"endpoints == {ranks}", "fences > 0", *expect],
        libraries=LIBRARIES if (name, ranks) == ("osc/check/default", 3) else SERVED,
        verify=all_were_served,
    )


def checks() -> Iterator[Case]:
    for ranks in range(2, 6):
        rounds = 60 if ranks == 2 else 20
        yield check("osc/check/default", ranks, rounds, [])
        yield check("osc/check/tcp", ranks, 20, ["--transport", "tcp"], "tcp_bytes > 0")
        # These need --wrapper with-mlx5-model.
        yield check("osc-mlx5/check", ranks, 10, ["--transport", "mlx5"], "registrations > 0")
    yield check("osc/check/staged", 3, 20, ["--single-copy", "off"])
    dpu = ["--engine", "dpu", "--dpu-fallback", "off"]
    yield check("osc-dpu/check", 3, 20, dpu, "matched_engine > 0")
    yield check("osc-rtl/check", 3, 20, ["--engine", "rtl"], "rtl_cycles > 0")


def errors_were_returned(result: Result) -> None:
    output = (result.directory / "output").read_text(errors="replace")
    require(output.count("errors were returned") == 2, f"a rank saw no error:\n{output}")
    require(re.search(r"weir: .*\brank 1\b.* died", output), f"rank 1 is not named:\n{output}")


def case(name: str, tests: str, ranks: int, accesses: str, **more) -> Case:
    command, expect = ["wincases.c", *tests.split()], [f"window_accesses {accesses}"]
    return Case(f"osc/{name}", command, ranks, expect=expect, libraries=SERVED, **more)


def behaviour(transport: str, options: list[str]) -> Iterator[Case]:
    def own(name: str, tests: str, ranks: int, accesses: str, **more) -> Case:
        return case(f"{name}/{transport}", tests, ranks, accesses, options=options, **more)

    refused = "in a window: |not in the window"
    yield own("datatypes", "predefined ragged", 2, "> 2000", warns="by their datatype")
    yield Case(
        f"osc/short-origin/{transport}",
        ["wincases.c", "short-origin"],
        options=options,
        expect=["window_accesses >= 2 * 10"],
        libraries=ALSO_BY_THE_LAYER,
    )
    yield own("errors", "refusals detached exchange", 2, ">= 2", warns=refused)
    yield own("order", "buffered two-windows asleep sloppy", 2, "== 200 + 600 + 1 + 3")
    yield own("progress", "others-progress shared exchange", 3, "== 3")
    yield own("threads", "threads", 2, "== 2 * 3 * 105", defines=["THREADED"])
    yield own("dying", "dying", 3, "== 0", prints="", finalizes=False, verify=errors_were_returned)


def windows() -> Iterator[Case]:
    yield from checks()
    yield from behaviour("default", [])
    yield from behaviour("tcp", ["--transport", "tcp"])
    yield case("not-preloaded", "not-preloaded exchange", 2, "== 2")
    yield case("first-barrier", "first-barrier", 2, "== 1")
    yield case("no-collectives", "exchange", 2, "== 2", options=["--collectives", "off"])
    yield case("off", "exchange", 2, "== 0", options=["--pmpi", "off"])
    yield case(
        "off-on-one-rank",
        "one-rank-off exchange",
        3,
        "== 0",
        warns="windows are left to Open MPI, because rank 1",
        prints=r"(?s)left to Open MPI.*\bok\b|\bok\b.*left to Open MPI",
    )
