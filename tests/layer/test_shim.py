"""The shim outside any job, and how `weir run` preloads it. BUILD names the build folder."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"]).resolve()
WEIR = BUILD / "bin/weir"
SHIM = next(BUILD.glob("lib*/**/weir/libweir-pmpi.so"))
SHOW = ["sh", "-c", 'echo "[$LD_PRELOAD]"']

# A library with no profiling interface, as serial stand-ins for MPI are.
STUB = "int MPI_Win_fence(int modes, long win) { return modes + (win == 1L << 40); }"
SHOW_PROVIDER = """#include <stdio.h>
#include <stdlib.h>
int main(void) { printf("%s %s\\n", getenv("FI_PROVIDER"), getenv("FI_PROVIDER_PATH")); }"""
CALLER = "int MPI_Win_fence(int, long); int run(void) { return MPI_Win_fence(40, 1L << 40); }"

# A library that lacks the large-count calls, and a program that asks which calls there are.
OLD = """int PMPI_Get_library_version(void) { return 1; }
int MPI_Init(void) { return 0; }
int MPI_Send(void) { return 0; }"""
ASKING = """#include <dlfcn.h>
#include <stdio.h>
__attribute__((weak)) int MPI_Init(), MPI_Send(), MPI_Send_c(), PMPI_Send_c();
int (*table[])() = {MPI_Send, MPI_Send_c};
int main(void)
{
    if (MPI_Init)
        MPI_Init(0, 0);
    printf("%d%d%d%d%d\\n", !!MPI_Send, !!table[0], !!MPI_Send_c, !!PMPI_Send_c, !!table[1]);
    if (MPI_Init)
        printf("%d%d\\n", !!dlsym(RTLD_DEFAULT, "MPI_Send"), !!dlsym(RTLD_DEFAULT, "MPI_Send_c"));
    return fflush(stdout);
}"""


class Shim(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def call(self, *command, text=None, **variables):
        done = subprocess.run(
            list(map(str, command)),
            input=text or "",
            env={**os.environ, **variables},
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=100,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def compile(self, text, *options):
        self.call("gcc", "-xc", "-", "-L.", "-Wl,-rpath,$ORIGIN", *options, text=text)

    def test_it_needs_only_libc_and_defines_only_calls_of_mpi(self):
        needed = re.findall(r"NEEDED.*\[(.*)\]", self.call("readelf", "-d", SHIM))
        self.assertEqual(needed, ["libc.so.6"])
        self.assertNotIn("MPI", self.call("nm", "-D", "--undefined-only", SHIM))
        names = self.call("nm", "-D", "--defined-only", "--format=just-symbols", SHIM).split()
        self.assertIn("PMPI_Win_fence", names)
        for name in names:
            self.assertRegex(
                name, r"^(P?MPI_|p?mpi_win_get_attr_|(weir_job_is_claimed|__asan_default_options)$)"
            )

    def test_only_a_program_on_libfabric_itself_gets_the_provider(self):
        self.compile(SHOW_PROVIDER, "-Wl,--no-as-needed", "-lfabric", "-o", "fabric")
        self.compile(SHOW_PROVIDER, "-o", "plain")
        self.assertEqual(self.call(WEIR, "run", "sh", "-c", "./fabric"), f"weir {SHIM.parent}\n")
        self.assertEqual(self.call(WEIR, "run", "./plain"), "(null) (null)\n")
        self.assertEqual(
            self.call(WEIR, "run", "--adapter", "layer", "./fabric"), "(null) (null)\n"
        )

    def test_an_unknown_library_gets_its_calls_whenever_it_is_loaded(self):
        self.compile(STUB, "-shared", "-fPIC", "-o", "libstub.so")
        self.compile(CALLER, "-shared", "-fPIC", "-lstub", "-o", "libcaller.so")
        self.compile(CALLER + "int main(void) { return run() != 41; }", "-lstub", "-o", "app")
        self.call(WEIR, "run", "./app")
        late = "import ctypes; print(ctypes.CDLL('./libcaller.so').run())"
        self.assertEqual(self.call(WEIR, "run", sys.executable, "-c", late), "41\n")

    def test_a_call_that_the_library_lacks_is_seen_to_be_missing(self):
        self.compile(OLD, "-shared", "-fPIC", "-o", "libold.so")
        asking = [ASKING, "-D_GNU_SOURCE", "-fPIC", "-Wl,--no-as-needed,-z,relro,-z,now"]
        self.compile(*asking, "-pie", "-lold", "-o", "linked")
        self.compile(*asking, "-pie", "-o", "serial")
        self.compile(*asking, "-shared", "-lold", "-o", "libfirst.so")
        self.compile(*asking, "-shared", "-lold", "-o", "libsecond.so")
        late = "from ctypes import *; CDLL('./libfirst.so').main(); CDLL('./libsecond.so').main()"
        for command, answers in (
            (["./linked"], "11000\n10\n"),
            (["./serial"], "00000\n"),
            ([sys.executable, "-c", late], "11000\n10\n" * 2),
        ):
            self.assertEqual(self.call(*command), answers)
            self.assertEqual(self.call(WEIR, "run", *command), answers)

    def test_a_program_with_address_sanitizer_starts(self):
        self.compile("int main(void) { return 0; }", "-fsanitize=address", "-o", "app")
        self.call(WEIR, "run", "./app", ASAN_OPTIONS="detect_leaks=0")

    def test_it_comes_once_behind_the_users_libraries_or_not_at_all(self):
        both = f"[libm.so.6:{SHIM}]\n"
        self.assertEqual(self.call(WEIR, "run", "env", "LD_PRELOAD=libm.so.6", *SHOW), both)
        inner = [
            WEIR,
            "run",
            "env",
            "LD_PRELOAD=libm.so.6",
            "ASAN_OPTIONS=verify_asan_link_order=0",
        ]
        self.assertEqual(self.call(*inner, WEIR, "run", *SHOW), both)
        self.assertEqual(self.call(*inner, WEIR, "run", "--pmpi", "off", *SHOW), "[libm.so.6]\n")


if __name__ == "__main__":
    unittest.main()
