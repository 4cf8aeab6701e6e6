"""An installation works where it is moved to, and programs build against it in every way."""

import shlex
import unittest

from harness import BUILD, SOURCE, Case

CONSUMER = SOURCE / "tests/cli/consumer"


class Installation(Case):
    def test_it_serves_programs_from_a_path_with_spaces(self):
        self.call("cmake", "--install", BUILD, "--prefix", "/p", env={"DESTDIR": "staged"})
        self.prefix = (self.folder / "staged/p").rename(self.folder / "moved here")
        self.libraries = next(self.prefix.glob("lib*/**/libweir.a")).parent
        self.weir = self.prefix / "bin/weir"
        for check in self.parts, self.symbols, self.pkg_config, self.find_package:
            with self.subTest(check.__name__):
                check()

    def parts(self):
        output, _ = self.call(self.weir, "info", env={"PATH": ""})
        self.assertRegex(output, "endpoint +available")
        self.assertIn(f" available: {self.libraries}/weir/libweir-fi.so", output)
        if (self.libraries / "weir/openmpi").exists():
            self.assertRegex(output, r"PML +available: for Open MPI (4\.1|5\.0)\.\d+ ")
        output, _ = self.call(
            self.weir, "run", "--adapter", "provider", "printenv", "FI_PROVIDER_PATH"
        )
        self.assertEqual(output, f"{self.libraries}/weir\n")
        (self.folder / "link").symlink_to(self.weir)
        self.assertIn(f"{self.libraries}/weir", self.call("./link", "env")[0])
        self.assertTrue((self.prefix / "share/man/man1/weir.1").is_file())
        for binary in self.weir, *self.libraries.glob("**/*.so"):
            self.assertNotIn(str(BUILD), self.call("readelf", "-d", binary)[0])

    def symbols(self):
        def defined(option, library):
            output, _ = self.call("nm", option, "--defined-only", "-j", self.libraries / library)
            return {name.split("@")[0] for name in output.split() if not name.startswith("WEIR_")}

        static = defined("-g", "libweir.a")
        self.assertEqual(static, defined("-D", "libweir.so"))
        self.assertEqual({name.split("_")[0] for name in static}, {"weir"})

    def assert_runs(self, program, shared):
        needed, _ = self.call("readelf", "-d", program)
        self.assertEqual("libweir.so" in needed, shared)
        self.assertNotRegex(needed, "rte_|verilat|stdc")
        output, _ = self.call(self.weir, "run", "--stats", "stats.json", program)
        self.assertEqual(output, "matched\n")
        self.assert_stats(endpoints=1, matched_engine=1)

    def pkg_config(self):
        def flags(*options):
            env = {"PKG_CONFIG_LIBDIR": str(self.libraries / "pkgconfig")}
            return shlex.split(self.call("pkg-config", "--cflags", "--libs", *options, env=env)[0])

        static = [flag.replace("-lweir", "-l:libweir.a") for flag in flags("--static", "weir")]
        shared = [*flags("weir"), f"-Wl,-rpath,{self.libraries}"]
        for words in shared, static, ["-static", *flags("--static", "weir")]:
            self.call("gcc", "-std=c99", "-Wall", "-Werror", CONSUMER / "consumer.c", *words)
            self.assert_runs("./a.out", words is shared)

    def find_package(self):
        self.call("cmake", "-GNinja", "-S", CONSUMER, "-Bb", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.call("cmake", "--build", "b")
        self.assert_runs("b/shared", True)
        self.assert_runs("b/static", False)


unittest.main()
