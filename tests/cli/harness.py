"""What the tests of the weir command share. Run them through ctest, which isolates them."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BUILD"])
WEIR = os.environ["PROGRAM"]
REPORTER = str(BUILD / "tests/bin/test-reporter")
TALKER = str(BUILD / "tests/bin/test-talker")
SAMPLES = SOURCE / "tests/cli/samples"
PATIENCE = 120


def launchers():
    """Each launcher that is here, by name."""
    ompi5, mpich5 = os.environ.get("OMPI5_PREFIX"), os.environ.get("MPICH5_PREFIX")
    open_mpi = ["--oversubscribe", "--bind-to", "none"]
    wanted = {
        "ompi4": ["mpirun.openmpi", *open_mpi],
        "ompi5": [f"{ompi5}/bin/mpirun", *open_mpi],
        "mpich": [f"{mpich5}/bin/mpiexec" if mpich5 else "mpiexec.mpich"],
    }
    found = {name: words for name, words in wanted.items() if shutil.which(words[0])}
    for name in wanted.keys() - found.keys():
        print(f"SKIP: no {name} launcher")
    return found


def slurm(rank, size, step=0):
    """The variables that srun gives a rank."""
    return {
        "SLURM_JOB_ID": "7",
        "SLURM_STEP_ID": str(step),
        "SLURM_PROCID": str(rank),
        "SLURM_STEP_NUM_TASKS": str(size),
    }


def fields(value, path=""):
    """The path and the kind of everything in a JSON value."""
    found = {(path, "number" if type(value) in (int, float) else type(value).__name__)}
    if isinstance(value, dict):
        return found.union(*(fields(inner, f"{path}.{key}") for key, inner in value.items()))
    if isinstance(value, list):
        return found.union(*(fields(inner, f"{path}[]") for inner in value))
    return found


class Case(unittest.TestCase):
    def setUp(self):
        scratch = self.enterContext(tempfile.TemporaryDirectory(prefix="cli test "))
        self.folder = Path(scratch).resolve()
        self.environment = {
            "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
            "HOME": scratch,
            "WEIR_CONF": "/dev/null",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        }

    def start(self, *words, env=None, **options):
        process = subprocess.Popen(
            [str(word) for word in words],
            cwd=self.folder,
            env={**self.environment, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0):
        """Returns both outputs. A status of None accepts any."""
        output, errors = process.communicate(timeout=PATIENCE)
        if status is not None:
            self.assertEqual(process.returncode, status, f"{process.args}\n{output}{errors}")
        return output, errors

    def call(self, *words, status=0, env=None):
        return self.finish(self.start(*words, env=env), status)

    def script(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def assert_keeps_format(self, name, output):
        """A format may gain fields, and loses none that its stored sample has."""
        sample = json.loads((SAMPLES / f"{name}-{output['format']}.json").read_text())
        self.assertEqual(fields(sample) - fields(output), set())

    def assert_stats(self, **expected):
        stats = json.loads((self.folder / "stats.json").read_text())
        self.assertEqual({key: stats[key] for key in expected}, expected)
        return stats
