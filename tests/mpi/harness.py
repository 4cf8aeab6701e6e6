"""Builds MPI programs, runs them under `weir run --stats`, and checks Weir's counters.

A suite is a list of Case objects handed to main(). Every case checks the counters, because an MPI
library that is not told to use Weir silently uses its own shared memory, and would pass.
"""

import argparse
import fcntl
import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).resolve().with_name("programs")
TWO_HOSTS = str(PROGRAMS.parents[1] / "rigs/two-hosts")
# ompi4 and mpich4 are the system's own, whatever their versions. abi5 is MPICH 5's standard ABI.
LIBRARIES = ("ompi4", "ompi5", "mpich4", "mpich5", "abi5")
# Whether the system's Open MPI is version 5, as in Debian 13.
OPEN_MPI_5 = subprocess.call(["pkg-config", "--atleast-version=5", "ompi-c"]) == 0
SKIPPED = 77
KNOWN_FAULTS = "weir: warning: MPI over libfabric has known faults"
SEED = int(os.environ.get("TEST_SEED", random.randrange(1, 2**31))) % 2**31
ENVIRONMENT = {
    "OMPI_CC": "gcc",
    "OMPI_FC": "gfortran",
    "MPICH_CC": "gcc",
    "MPICH_FC": "gfortran",
    **os.environ,
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "TEST_SEED": str(SEED),
}


class Skip(Exception):
    """An MPI library is not installed. Whatever else a case lacks is a Failure."""


class Failure(Exception):
    pass


@dataclass
class Library:
    name: str
    compiler: list[str]
    fortran: list[str]
    launcher: list[str]

    def placing(self, near: int, far: int) -> list[str]:
        hosts = f"hosta:{near},hostb:{far}"
        return ["-H", hosts, "-x", "TEST_SEED"] if "ompi" in self.name else ["-hosts", hosts]


@dataclass
class Result:
    status: int
    output: str
    stats: dict[str, Any]
    directory: Path


@dataclass
class Case:
    name: str
    # The program and its arguments. A name ending in .c or .F90 is built from programs/.
    command: Sequence[str | Path]
    ranks: int = 2
    options: Sequence[str] = ()  # for `weir run`
    expect: Sequence[str] = ()  # conditions on the statistics, such as "spilled_posted > 0"
    prints: str = r"\bok\b"  # a pattern that the output must hold
    defines: Sequence[str] = ()
    flags: Sequence[str] = ()  # more for the compiler
    under: Sequence[str] = ()  # a command that runs each rank
    libraries: Sequence[str] = LIBRARIES
    spawned: int = 0  # ranks beyond those of the launch
    hosts: tuple[int, int] | None = None  # the slots of two test hosts, if it runs on those
    finalizes: bool = True  # if not, the exit status and the lost counters are not held against it
    warns: str = ""  # a pattern for the complaints that Weir may print
    sleeps: bool = False  # it mostly waits, so it runs beside the others that do
    prepare: Callable[[Path], None] | None = None  # fills the working directory
    verify: Callable[[Result], None] | None = None  # raises Failure
    before: Sequence[str] = ()  # a command that runs the launcher
    # A pattern for a crash of the launcher's own. The ranks' output and counters then decide alone,
    # and a run that it cut short is made again.
    launcher_fault: str = ""


def launcher_crashed(case: Case, output: str) -> bool:
    return bool(case.launcher_fault and re.search(case.launcher_fault, output))


def find_library(name: str) -> Library:
    # Ranks stay unbound: tests share their cores with other tests.
    open_mpi = ["--oversubscribe", "--bind-to", "none"]
    if name == "ompi4":
        if not shutil.which("mpicc.openmpi") or not shutil.which("mpirun.openmpi"):
            raise Skip("install libopenmpi-dev and openmpi-bin")
        return Library(name, ["mpicc.openmpi"], ["mpifort.openmpi"], ["mpirun.openmpi", *open_mpi])
    if name == "mpich4":
        if not shutil.which("mpicc.mpich") or not shutil.which("mpirun.mpich"):
            raise Skip("install libmpich-dev and mpich")
        return Library(name, ["mpicc.mpich"], ["mpifort.mpich"], ["mpirun.mpich"])
    variable = "OMPI5_PREFIX" if name == "ompi5" else "MPICH5_PREFIX"
    prefix = os.environ.get(variable)
    if not prefix:
        raise Skip(f"set {variable} to the prefix of a conda-forge build")
    rpath = f"-Wl,-rpath,{prefix}/lib"
    launcher = [f"{prefix}/bin/mpirun", *(open_mpi if name == "ompi5" else [])]
    compiler = f"{prefix}/bin/{'mpicc_abi' if name == 'abi5' else 'mpicc'}"
    return Library(name, [compiler, rpath], [f"{prefix}/bin/mpifort", rpath], launcher)


def require(holds: object, what: str) -> None:
    if not holds:
        raise Failure(what)


def execute(command: list[str], directory: Path, timeout: float) -> tuple[int, str]:
    """Output goes to a file, so that a rank which outlives its launcher cannot hold us up."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command,
            cwd=directory,
            # Cases run at once, and tests/support/isolated says why they cannot share this.
            env={**ENVIRONMENT, "OMPI_MCA_orte_top_session_dir": f"{directory}/session"},
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            log.seek(0)
            raise Failure(f"no end after {timeout:.0f} s\n{log.read()}") from None
        finally:
            end(process)
        log.seek(0)
        return process.returncode, log.read()


def end(process: "subprocess.Popen[bytes]") -> None:
    """SIGTERM comes first, because only the launcher knows its ranks."""
    if process.poll() is None:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@dataclass
class Runner:
    build: Path
    library: Library
    options: list[str] = field(default_factory=list)  # for `weir run`, after each case's own
    wrapper: list[str] = field(default_factory=list)  # a command that runs `weir run`
    expect: list[str] = field(default_factory=list)  # conditions for every case
    timeout: float = 120

    def compile(self, source: Path, defines: Sequence[str] = (), more: Sequence[str] = ()) -> Path:
        compiler = self.library.compiler + ["-D_GNU_SOURCE", "-pthread"]
        if source.suffix == ".F90":
            require(shutil.which(ENVIRONMENT["OMPI_FC"]), "install gfortran")
            compiler = self.library.fortran
        folder = self.build / "tests/mpi" / self.library.name
        folder.mkdir(parents=True, exist_ok=True)
        program = folder / "-".join([source.stem, *defines, *more]).replace("=", "-")
        newest = max(path.stat().st_mtime for path in [source, *PROGRAMS.glob("*.h")])
        with open(f"{program}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not program.exists() or program.stat().st_mtime < newest:
                flags = ["-O1", "-g", *more, f"-I{PROGRAMS}", *(f"-D{name}" for name in defines)]
                status, output = execute(
                    [*compiler, *flags, str(source), "-o", str(program)], folder, 300
                )
                require(status == 0, f"{source.name} does not compile\n{output}")
        return program

    def program(self, case: Case) -> list[str]:
        first, *arguments = map(str, case.command)
        if first.endswith((".c", ".F90")):
            return [
                *case.under,
                str(self.compile(PROGRAMS / first, case.defines, case.flags)),
                *arguments,
            ]
        require(shutil.which(first), f"{first} is not installed")
        return [first, *arguments]

    def run(self, case: Case) -> None:
        program = self.program(case)
        with tempfile.TemporaryDirectory(prefix="weir-mpi-") as scratch:
            directory = Path(scratch)
            stats = directory / "stats.json"
            (directory / "weir").symlink_to(self.build.resolve() / "bin/weir")
            if case.prepare:
                case.prepare(directory)
            command = [
                *self.wrapper,
                *([TWO_HOSTS] if case.hosts else []),
                str(self.build / "bin/weir"),
                "run",
                "--stats",
                str(stats),
                *case.options,
                *self.options,
                "--",
                *case.before,
                *self.library.launcher,
                *(self.library.placing(*case.hosts) if case.hosts else []),
                "-np",
                str(case.ranks),
                *program,
            ]
            status, output = "?", ""
            try:
                status, output = execute(command, directory, self.timeout)
                counters = json.loads(stats.read_text() or "{}") if stats.exists() else {}
                self.check(case, Result(status, output, counters, directory))
            except Failure as failure:
                raise Failure(
                    f"{failure}\n$ {shlex.join(command)}\n{output}(exit status {status})"
                ) from None

    def check(self, case: Case, result: Result) -> None:
        excused = not case.finalizes or launcher_crashed(case, result.output)
        require(result.status == 0 or excused, "the job failed")
        require(re.search(case.prints, result.output), f"the output lacks {case.prints!r}")
        require(result.stats, "no statistics were written")
        conditions = list(case.expect)
        if case.finalizes:
            lines = re.findall(r"^weir: (?:error|warning).*", result.output, re.MULTILINE)
            options = " ".join([*case.options, *self.options])
            if re.search(r"--adapter provider|--pml off|--pmpi off", options):
                lines = lines[1:] if lines and lines[0].startswith(KNOWN_FAULTS) else lines
            for line in lines:
                require(case.warns and re.search(case.warns, line), "Weir complained")
            conditions += [
                f"endpoints >= {case.ranks + case.spawned}",
                "missing_ranks == []",
                "matched + collectives + fences > 0",
                *self.expect,
            ]
        require(conditions, "the case checks no counter")
        matched = sum(
            result.stats.get(f"matched_{where}", 0) for where in ("engine", "host", "tuple")
        )
        for condition in conditions:
            holds = eval(condition, {"matched": matched, **result.stats})
            require(holds, f"the counters break `{condition}`: {json.dumps(result.stats)}")
        if case.verify:
            case.verify(result)


def run_validly(runner: Runner, case: Case) -> None:
    for _ in range(4):
        try:
            return runner.run(case)
        except Failure as failure:
            if not launcher_crashed(case, str(failure)):
                raise
            print(f"void {runner.library.name} {case.name}: the launcher crashed", flush=True)
    return runner.run(case)


def run_cases(runner: Runner, cases: Sequence[Case]) -> list[str]:
    verdicts = []
    for case in cases:
        start = time.monotonic()
        try:
            run_validly(runner, case)
            verdict, detail = "pass", f"{time.monotonic() - start:.1f} s"
        except Failure as failure:
            verdict, detail = "FAIL", str(failure)
        print(f"{verdict} {runner.library.name} {case.name}: {detail}", flush=True)
        verdicts.append(verdict)
    return verdicts


def main(cases: Sequence[Case]) -> None:
    parser = argparse.ArgumentParser(description="Run MPI programs on Weir.")
    parser.add_argument("--build", type=Path, required=True, help="the build folder")
    parser.add_argument("--library", choices=LIBRARIES, action="append", help="default: all")
    parser.add_argument(
        "--options", default="", help="more for `weir run`: --options='--engine rtl'"
    )
    parser.add_argument("--wrapper", default="", help="a command that runs `weir run`")
    parser.add_argument("--expect", action="append", default=[], help="such as 'rtl_cycles > 0'")
    parser.add_argument("--exclude", action="append", default=[], metavar="PATTERN")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each case")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("patterns", nargs="*", help="groups, or patterns of case names")
    given = parser.parse_args()

    def among(case: Case, patterns: list[str]) -> bool:
        return any(fnmatch(case.name, p) or case.name.startswith(f"{p}/") for p in patterns)

    chosen = [c for c in cases if among(c, given.patterns or ["*"]) and not among(c, given.exclude)]
    if not chosen:
        parser.error("no case has such a name; see --list")
    if given.list:
        print("\n".join(dict.fromkeys(case.name for case in chosen)))
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print(f"TEST_SEED={SEED}", flush=True)
    jobs = []
    for name in given.library or LIBRARIES:
        try:
            runner = Runner(
                given.build.resolve(),
                find_library(name),
                shlex.split(given.options),
                shlex.split(given.wrapper),
                given.expect,
                given.timeout,
            )
        except Skip as skip:
            print(f"SKIP: {name}: {skip}")
            continue
        own = [case for case in chosen if name in case.libraries]
        if given.library and not own:
            parser.error(f"none of these cases applies to {name}")
        jobs += [(runner, case) for case in own]

    def verdict_of(job: tuple[Runner, Case]) -> str:
        return run_cases(job[0], [job[1]])[0]

    verdicts = [verdict_of(job) for job in jobs if not job[1].sleeps]
    with ThreadPoolExecutor(len(jobs) + 1) as pool:
        verdicts += pool.map(verdict_of, [job for job in jobs if job[1].sleeps])
    sys.exit(1 if "FAIL" in verdicts else 0 if "pass" in verdicts else SKIPPED)
