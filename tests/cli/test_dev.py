"""./dev installs only what is missing. Stand-ins take the place of the package tools."""

import unittest

from harness import SOURCE, Case

DEV = SOURCE / "dev"
HAVE = "cmake ninja-build gcc libc6-dev pkgconf libfabric-dev openmpi-bin python3 iproute2"
HAVE += " libjson-c-dev libelf-dev"
LACK = "lammps lammps-examples libopenmpi-dev nwchem-openmpi"


class Dev(Case):
    def as_user(self, user):
        self.script("id", f"echo {user}")
        self.script("dpkg-query", f"printf 'installed %s\\n' {HAVE}; echo config-files lammps")
        self.script("apt-get", 'echo "apt-get $*"')
        self.script("cmake", "exit 9")
        self.environment["PATH"] = f"{self.folder}:{self.environment['PATH']}"

    def test_without_root_it_prints_one_command(self):
        self.as_user(1000)
        output, _ = self.call(DEV, "demo", status=1)
        self.assertRegex(output, f"^sudo .*apt-get install .*recommends {LACK}'\n$")

    def test_as_root_it_installs_and_goes_on(self):
        self.as_user(0)
        self.assertRegex(self.call(DEV, "demo", status=9)[0], f"apt-get install .*=0 {LACK}\n")
        self.assertEqual(self.call(DEV, "build", status=9)[0], "")
        output, _ = self.call(DEV, "test", status=9)
        self.assertIn(" libcmocka-dev", output)
        self.assertNotIn("clang-tidy", output)

    def test_an_unknown_command_gets_the_usage(self):
        self.assertIn("Usage: ./dev", self.call(DEV, "dmeo", status=2)[1])


unittest.main()
