"""weir queues, on a job that is stuck."""

import json
import re
from collections.abc import Iterator

from harness import LIBRARIES, Case, Result, require


def explained(result: Result) -> None:
    # Other tests' jobs are listed too.
    pids = dict(re.findall(r"^rank (\d) is process (\d+)$", result.output, re.MULTILINE))
    everyone = json.loads((result.directory / "queues.json").read_text())["processes"]
    first, second = (next(each for each in everyone if each["pid"] == int(pids[r])) for r in "01")

    def listed(process, name, *fields):
        return sorted(tuple(entry[field] for field in fields) for entry in process[name])

    envelope = ("world_rank", "tag", "bytes")
    for got, wanted in (
        ((first["rank"], second["rank"]), (0, 1)),
        (listed(first, "posted", "source", *envelope), [(-1, -1, -1, 4), (1, 1, 42, 4)]),
        (listed(first, "unexpected", "source", *envelope), [(0, 1, 7, 2**20), (1, 1, 41, 4)]),
        (listed(second, "sends", "destination", *envelope), [(1, 0, 7, 2**20)]),
        (listed(second, "posted", "source", *envelope), [(1, 0, 8, 4)]),
        (listed(second, "collectives", "kind", "ranks"), [("barrier", 2)]),
        (second["collectives"][0]["communicator"], first["unexpected"][1]["communicator"]),
    ):
        require(got == wanted, f"{got} is not {wanted}:\n{first}\n{second}")
    text = (result.directory / "queues.txt").read_text()
    require("rank 0 waits for tag 42 from rank 1, and holds tag 41" in text, text)


def stuck() -> Iterator[Case]:
    for name, options in (
        ("default", []),
        ("capacity-0", ["--posted", "0", "--unexpected", "0"]),
        ("dpu", ["--engine", "dpu"]),
    ):
        yield Case(
            f"features/queues/{name}",
            ["stuck.c", "wrong-tag"],
            options=options,
            libraries=LIBRARIES if name == "default" else ["ompi4"],
            verify=explained,
        )
