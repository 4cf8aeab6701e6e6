#!/usr/bin/env python3
"""usage: seeded_bugs.py COMPILER LIBRARY...

Builds the simulation once for each bug in bugs.txt, with that bug in a copy of one source file.
Fails if the simulation misses a bug, or if a bug no longer fits its file.
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
OPERATIONS = "500000"


@dataclass
class Bug:
    name: str
    file: str
    old: str
    new: str


def read_bugs() -> list[Bug]:
    bugs = []
    for paragraph in (HERE / "bugs.txt").read_text().strip().split("\n\n"):
        if not paragraph.startswith("#"):
            title, old, new = paragraph.split("\n")
            file, name = title.split(": ", 1)
            bugs.append(Bug(name, file, old.removeprefix("- "), new[2:]))
    return bugs


def simulate(source: str, folder: Path) -> subprocess.CompletedProcess[str]:
    """The copy comes first, so the linker leaves the original in its archive."""
    compiler, *libraries = sys.argv[1:]
    copy, program = folder / "copy.c", folder / "simulation"
    copy.write_text(source)
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-w", f"-I{ROOT}", f"-I{ROOT}/host/include"]
    subprocess.run([compiler, *flags, copy, *libraries, "-pthread", "-o", program], check=True)
    return subprocess.run(
        [program, OPERATIONS],
        env={**os.environ, "TEST_SEED": "1"},
        capture_output=True,
        text=True,
        check=False,
    )


def complaint(bug: Bug, folder: Path) -> str | None:
    source = (ROOT / bug.file).read_text()
    if source.count(bug.old) != 1:
        return f"fits {bug.file} {source.count(bug.old)} times; bring it up to date"
    result = simulate(source.replace(bug.old, bug.new), folder)
    # A crash, or a path that was not covered, is luck: the simulation must name a wrong episode.
    if " is wrong: " not in result.stderr:
        return f"was missed (exit status {result.returncode})"
    print(f"caught: {bug.name}: {result.stderr.strip().splitlines()[-1]}")
    return None


def main() -> int:
    bugs = read_bugs()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if simulate((ROOT / bugs[0].file).read_text(), folder).returncode != 0:
            print("FAILED: the simulation fails with no bug")
            return 1
        complaints = [(bug, text) for bug in bugs if (text := complaint(bug, folder))]
    for bug, text in complaints:
        print(f'FAILED: "{bug.name}" {text}')
    print(f"{len(bugs) - len(complaints)} of {len(bugs)} bugs caught")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
