#!/usr/bin/env python3
"""usage: seeded_bugs.py COMPILER LIBRARY...

Builds the simulation with every bug of bugs.txt in a copy of its source file, each behind a switch,
and runs it once for each. Fails if the simulation misses a bug, or if one no longer fits its file.
"""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SEED = int(os.environ.get("TEST_SEED", "1"))
MOST_EPISODES = 100000
MOST_CRASHES = 16
NO_BUG = 0
SWITCH = """#include <stdlib.h>
int seeded_bug;
__attribute__((constructor)) static void choose(void) { seeded_bug = atoi(getenv("SEEDED_BUG")); }
"""


@dataclass
class Bug:
    number: int
    scenarios: str
    file: str
    name: str
    old: str
    new: str


def read_bugs() -> list[Bug]:
    bugs: list[Bug] = []
    scenarios = "*"
    for paragraph in (HERE / "bugs.txt").read_text().strip().split("\n\n"):
        lines = [line for line in paragraph.split("\n") if not line.startswith("#")]
        if len(lines) == 1:
            scenarios = lines[0].removeprefix("@ ")
        elif lines:
            title, old, new = lines
            file, name = title.split(": ", 1)
            bugs.append(Bug(len(bugs) + 1, scenarios, file, name, old[2:], new[2:]))
    return bugs


def misfit(bug: Bug) -> str | None:
    count = (ROOT / bug.file).read_text().count(bug.old)
    return None if count == 1 else f"fits {bug.file} {count} times; bring it up to date"


def plant(file: str, bugs: list[Bug]) -> str:
    """A text that lies within another's is replaced later, in that one's correct branch."""
    source = (ROOT / file).read_text()
    for bug in sorted(bugs, key=lambda bug: -len(bug.old)):
        test, new = f"seeded_bug == {bug.number}", f"@{bug.number}@"
        source = source.replace(
            bug.old,
            f"if ({test}) {{ {new} }} else {{ {bug.old} }}"
            if bug.old.endswith(";")
            else f"({test} ? ({new}) : ({bug.old}))",
        )
    for bug in bugs:
        source = source.replace(f"@{bug.number}@", bug.new)
    return f'extern int seeded_bug;\n#line 1 "{file}"\n{source}'


def build(bugs: list[Bug], folder: Path) -> Path:
    """The copies come first, so the linker leaves the originals in their archives."""
    compiler, *libraries = sys.argv[1:]
    (folder / "switch.c").write_text(SWITCH)
    for file in {bug.file for bug in bugs}:
        source = plant(file, [bug for bug in bugs if bug.file == file])
        (folder / file.replace("/", "-")).write_text(source)
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-DWEIR_ASSERTIONS", "-w", "-pthread"]
    flags += [f"-I{ROOT}", f"-I{ROOT}/host/include"]
    program = folder / "simulation"
    sources = sorted(folder.glob("*.c"))
    subprocess.run([compiler, *flags, *sources, *libraries, "-o", program], check=True)
    return program


def simulate(
    program: Path, number: int, seed: int, episodes: int, scenarios: str
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [program, str(episodes), scenarios],
        env={**os.environ, "TEST_SEED": str(seed), "SEEDED_BUG": str(number)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )


def miss(program: Path, bug: Bug, attempt: int = 0) -> str | None:
    seed = SEED + attempt * MOST_EPISODES
    result = simulate(program, bug.number, seed, MOST_EPISODES, bug.scenarios)
    # A crash, or a path that was not covered, is luck: the simulation must name a wrong episode.
    # A bug that corrupts the heap may crash it first, so then other episodes get a turn.
    may_retry = attempt + 1 < MOST_CRASHES
    verdict = re.search(r"episode (\d+) of (\S+) is wrong: .*", result.stderr)
    if not verdict:
        if result.returncode < 0 and may_retry:
            return miss(program, bug, attempt + 1)
        return f"was missed (exit status {result.returncode})"
    episode, scenario = int(verdict[1]), verdict[2]
    if verdict[0] not in (alone := simulate(program, bug.number, episode, 1, scenario)).stderr:
        if alone.returncode < 0 and may_retry:
            return miss(program, bug, attempt + 1)
        return f"was caught in an episode that does not repeat by itself: {verdict[0]}"
    if (control := simulate(program, NO_BUG, episode, 1, scenario)).returncode != 0:
        return f"was caught in an episode that fails without it too: {control.stderr}"
    print(f"caught: {bug.name}: {verdict[0]}", flush=True)
    return None


def main() -> int:
    print(f"TEST_SEED={SEED}")
    bugs = read_bugs()
    complaints = [(bug, text) for bug in bugs if (text := misfit(bug))]
    fitting = [bug for bug in bugs if not misfit(bug)]
    with tempfile.TemporaryDirectory() as name:
        program = build(fitting, Path(name))
        complaints += [(bug, text) for bug in fitting if (text := miss(program, bug))]
    for bug, text in complaints:
        print(f'FAILED: "{bug.name}" {text}')
    print(f"{len(bugs) - len(complaints)} of {len(bugs)} bugs caught")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
