"""The Debian packages of the build folder BUILD hold the right files, and need nothing of the checkout."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

os.environ["PROGRAM"] = "weir"
sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))
from harness import BUILD, SOURCE, Case

MPIRUN = ["mpirun.openmpi", "--oversubscribe", "--bind-to", "none", "-n", "2"]
MELT = ["lmp", "-in", "/usr/share/lammps/examples/melt/in.melt", "-log", "none"]
LAST_STEP = r"250 +1\.6645597 .* -2\.2812174 +5\.7526089"
PRIVATE_MOUNTS = ["unshare", "-m" if os.getuid() == 0 else "-rm"]
HIDE = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'


class Packages(Case):
    def test_they_run_lammps_with_the_checkout_hidden(self):
        self.call("cpack", "--config", BUILD.resolve() / "CPackConfig.cmake", "-B", "packages")
        self.host, self.dpu = self.package("weir"), self.package("weir-dpu")
        # Not in self.folder: LD_PRELOAD cannot hold the spaces of its name.
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for package in self.host, self.dpu:
            self.call("dpkg-deb", "--extract", package, self.root)
        self.weir = next(self.root.glob("**/bin/weir"))
        for check in self.contents, self.dependencies, self.service, self.lammps:
            with self.subTest(check.__name__):
                check()

    def package(self, name):
        (path,) = self.folder.glob(f"packages/{name}_*.deb")
        return path

    def files(self, package):
        rows = [line.split() for line in self.call("dpkg-deb", "-c", package)[0].splitlines()]
        self.assertEqual({row[1] for row in rows}, {"root/root"})
        return {Path(row[5]).name for row in rows if not row[0].startswith("d")}

    def contents(self):
        host, dpu = self.files(self.host), self.files(self.dpu)
        running = {"weir", "libweir.so.0", "libweir-fi.so", "libweir-pmpi.so", "libweir-mpi.so"}
        running |= {"libweir-mpi-mpich.so", "libweir-mpi-openmpi.so"}
        running |= {"mca_hook_weir.so", "mca_pml_weir.so", "mca_coll_weir.so", "mca_osc_weir.so"}
        running |= {"mca_allocator_weir.so", "libweir-patches.so"}
        building = {
            "libweir.so",
            "libweir.a",
            "weir.h",
            "weir_rma.h",
            "weir.pc",
            "weir-config.cmake",
        }
        pages = {"weir.1", "weir.3", "weir_rma.3", "weir_send.3", "weir.conf.5"}
        self.assertEqual((running | building | pages) - host, set())
        self.assertEqual({"weir-dpu", "weir-dpu.service", "weir-dpu.8"} - dpu, set())
        self.assertFalse(host & dpu)

    def dependencies(self):
        host, dpu = (self.call("dpkg-deb", "-f", p, "Depends")[0] for p in (self.host, self.dpu))
        for name in "libc6", "libfabric1", "libibverbs1":
            self.assertIn(name, host)
        self.assertNotRegex(host, "rte|dpdk|verilator|mpi")
        self.assertIn("librte-eal", dpu)
        self.assertNotRegex(dpu, "libfabric|mpi")

    def service(self):
        unit = next(self.root.glob("**/weir-dpu.service")).read_text()
        program = re.search(r"^ExecStart=/(\S+)", unit, re.MULTILINE)[1]
        self.assertTrue((self.root / program).is_file(), program)

    def lammps(self):
        hidden = [*PRIVATE_MOUNTS, "sh", "-c", HIDE, "-", BUILD.resolve(), SOURCE]
        if subprocess.run([*hidden, "true"], check=False).returncode != 0:
            print("LIMIT: this machine allows no mount namespace, so the checkout stays in sight")
            hidden = []
        job = ["--stats", "stats.json", "--", *MPIRUN, *MELT]
        for options, counter in (
            ([], "matched_engine"),
            (["--posted", "1", "--unexpected", "1"], "matched_engine"),
            (["--posted", "0", "--unexpected", "0"], "spilled_posted"),
            (["--engine", "dpu"], "matched_engine"),
            (["--pml", "off"], "matched_engine"),
        ):
            (self.folder / "stats.json").unlink(missing_ok=True)
            output, errors = self.call(*hidden, self.weir, "run", *options, *job)
            self.assertRegex(output, LAST_STEP)
            self.assertEqual(errors.count("weir"), int("--pml" in options), errors)
            self.assertEqual("known faults" in errors, "--pml" in options)
            stats = self.assert_stats(dpu_fallbacks=0)
            self.assertGreater(stats["matched_engine"] + stats["matched_host"], 2000)
            self.assertGreater(stats[counter], 0)


unittest.main()
