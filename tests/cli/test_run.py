"""weir run is transparent, and weir env prints what it sets."""

import os
import pty
import shutil
import signal
import sys
import time
import unittest
from pathlib import Path

from harness import PATIENCE, REPORTER, SOURCE, WEIR, Case, launchers, slurm

AWKWARD = """a b'c"d$e[f]\\g!.json"""
# Prints the number of each signal, and ends at SIGTERM.
LISTENER = """
import signal
wanted = {1, 2, 3, 10, 12, 14, 15}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != 15:
    print(int(number), flush=True)
raise SystemExit(42)
"""


class Run(Case):
    def test_status_input_and_arguments_pass_through(self):
        process = self.start(WEIR, "run", "sh", "-c", 'cat; echo "$0"; exit 7', "--help")
        process.stdin.write("in\n")
        self.assertEqual(self.finish(process, 7)[0], "in\n--help\n")
        self.call(WEIR, "run", "--", "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
        self.call("env", "--ignore-signal=CHLD", WEIR, "run", "--", "false", status=1)

    def test_a_command_that_cannot_run_is_named(self):
        _, errors = self.call(WEIR, "run", "--", "no-such-program", status=127)
        self.assertIn("cannot run no-such-program", errors)
        self.assertNotIn("no rank", errors)
        self.call(WEIR, "run", "--", "/dev/null", status=126)

    def test_the_command_inherits_no_descriptor_mask_or_child(self):
        probe = ["sh", "-c", "ls /proc/$$/fd; grep -h -e SigBlk -e SigIgn /proc/self/status"]
        children = [sys.executable, "-c", "import os; os.wait()"]
        for env in {}, slurm(0, 1):
            self.assertEqual(self.call(WEIR, "run", *probe, env=env)[0], self.call(*probe)[0])
            self.assertIn("No child", self.call(WEIR, "run", *children, env=env, status=1)[1])

    def test_signals_are_passed_on(self):
        process = self.start(WEIR, "run", "--", sys.executable, "-c", LISTENER)
        process.stdout.readline()
        for number in 1, 2, 3, 10, 12, 14:
            process.send_signal(number)
            self.assertEqual(process.stdout.readline(), f"{number}\n")
        process.terminate()
        self.finish(process, 42)

    def test_a_terminal_interrupt_arrives_once(self):
        master, slave = pty.openpty()
        terminal = ["sh", "-c", 'exec setsid -c "$@" <"$0"', os.ttyname(slave)]
        process = self.start(*terminal, WEIR, "run", "--", sys.executable, "-c", LISTENER)
        process.stdout.readline()
        # Stopped, weir could pass it on only after the command has taken the terminal's own.
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        os.write(master, b"\x03")
        self.assertEqual(process.stdout.readline(), "2\n")
        process.terminate()
        process.send_signal(signal.SIGCONT)
        self.assertEqual(self.finish(process, 42)[0], "")
        os.close(master)
        os.close(slave)

    def test_sigkill_ends_the_command_and_leaves_no_file(self):
        process = self.start(WEIR, "run", "sh", "-c", "echo $WEIR_COLLECTOR; exec sleep 200")
        socket = Path("/tmp/weir-" + process.stdout.readline().strip().split("/")[1])
        self.assertTrue(socket.is_socket())
        process.kill()
        self.finish(process, -signal.SIGKILL)
        deadline = time.monotonic() + PATIENCE
        while socket.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertFalse(socket.exists())

    def test_it_says_when_no_rank_used_weir(self):
        for env in {}, slurm(0, 2):
            self.assertIn("no rank used Weir", self.call(WEIR, "run", "true", env=env)[1])
            self.assertNotIn("no rank", self.call(WEIR, "run", REPORTER, env=env)[1])
        self.assertNotIn("no rank", self.call(WEIR, "run", "true", env=slurm(1, 2))[1])
        self.assertNotIn("no rank", self.call(WEIR, "run", "--log", "error", "true")[1])


# What a module system defines.
TCL_MODULES = """
proc setenv {n v} {set ::env($n) $v}
proc append-path {n v} {set ::env($n) "$::env($n):$v"}
proc prepend-path {n v} {set ::env($n) $v}
"""
LUA_MODULES = """
e = {}
function setenv(n, v) e[n] = v end
function append_path(n, v) e[n] = os.getenv(n) .. ":" .. v end
prepend_path = setenv
"""


class Environment(Case):
    def variables(self, *words):
        output, _ = self.call(*words, "env", "-0", env={"FI_PROVIDER_PATH": "/mine"})
        pairs = dict(entry.split("=", 1) for entry in output.split("\0") if entry)
        return {name: value for name, value in pairs.items() if name not in ("PWD", "_")}

    def test_env_prints_what_run_sets_and_twice_changes_nothing(self):
        options = ["--posted", "4k", "--single-copy=OFF", "--adapter", "provider"]
        self.environment["OPTIONS"] = " ".join(options)
        load = 'eval "$("$0" env $OPTIONS)"; '
        once = self.variables("sh", "-c", load + 'exec "$@"', WEIR)
        self.assertEqual(self.variables("sh", "-c", 2 * load + 'exec "$@"', WEIR), once)
        ran = self.variables(WEIR, "run", *options, "--")
        differing = {name for name in ran | once if ran.get(name) != once.get(name)}
        self.assertEqual(differing, {"WEIR_COLLECTOR", "OMPI_MCA_mca_base_env_list_internal"})
        self.assertEqual((ran["WEIR_POSTED"], ran["WEIR_SINGLE_COPY"]), ("4096", "off"))
        self.assertRegex(ran["FI_PROVIDER_PATH"], "^/.*/weir:/mine$")

    def test_this_hosts_file_is_not_exported(self):
        (self.folder / "conf").write_text("posted = 5\n")
        output, _ = self.call(WEIR, "env", env={"WEIR_CONF": "conf"})
        self.assertNotIn("WEIR_POSTED", output)
        self.assertIn(f"WEIR_CONF='{self.folder}/conf'", output)

    def test_awkward_values_survive_each_syntax(self):
        readers = {
            "sh": ("sh", "", 'printf "%s\\n" "$WEIR_STATS"'),
            "csh": ("tcsh", "", "printenv WEIR_STATS"),
            "tcl": ("tclsh", TCL_MODULES, "puts $env(WEIR_STATS)"),
            "lua": ("lua5.4", LUA_MODULES, "print(e.WEIR_STATS)"),
        }
        for syntax, (reader, before, after) in readers.items():
            with self.subTest(syntax):
                if not shutil.which(reader):
                    self.skipTest(f"no {reader}")
                text, _ = self.call(WEIR, "env", "--format", syntax, "--stats", AWKWARD)
                (self.folder / "module").write_text(f"{before}\n{text}{after}\n")
                output, _ = self.call(reader, "module", env={"LD_PRELOAD": "libm.so.6"})
                self.assertEqual(output, f"{self.folder}/{AWKWARD}\n")

    def test_a_saved_file_adds_to_the_preloads_of_whoever_reads_it(self):
        for syntax, reader, before, after in (
            ("sh", "sh", "", "echo $LD_PRELOAD"),
            ("csh", "tcsh", "", "printenv LD_PRELOAD"),
            ("tcl", "tclsh", TCL_MODULES, "puts $env(LD_PRELOAD)"),
            ("lua", "lua5.4", LUA_MODULES, "print(e.LD_PRELOAD)"),
        ):
            with self.subTest(syntax):
                if not shutil.which(reader):
                    self.skipTest(f"no {reader}")
                text, _ = self.call(
                    WEIR, "env", "--format", syntax, env={"LD_PRELOAD": "libdl.so.2"}
                )
                (self.folder / "module").write_text(f"{before}\n{text}{after}\n")
                output, _ = self.call(reader, "module", env={"LD_PRELOAD": "libm.so.6"})
                self.assertRegex(output, r"^libm.so.6:/[^:]*/libweir-pmpi.so$")

    def test_csh_can_evaluate_it_twice(self):
        once = 'eval "`$argv[1]:q env --format csh`"\n'
        (self.folder / "login").write_text(f"{once}{once}printenv LD_PRELOAD\n")
        self.assertRegex(self.call("tcsh", "-f", "login", WEIR)[0], r"^/[^:]*/libweir-pmpi.so$")

    def test_each_route_sets_only_its_own_variables(self):
        marks = {
            "components": "OMPI_MCA_opal_mca_base_component_path",
            "provider": "MPIR_CVAR_NOLOCAL",
        }
        for options, routes in (
            ("", "components layer"),
            ("--adapter components", "components"),
            ("--adapter layer", "layer"),
            ("--adapter provider", "provider"),
            ("--pml off", "provider"),
            ("--pmpi off", "components provider"),
        ):
            with self.subTest(options):
                ran = self.variables(WEIR, "run", *options.split(), "--")
                for route, name in marks.items():
                    self.assertEqual(name in ran, route in routes, name)
                self.assertEqual("OMPI_MCA_pml" in ran, "provider" in routes)
                self.assertEqual(ran["FI_PROVIDER_PATH"] != "/mine", "provider" in routes)
                self.assertEqual("libweir-pmpi" in ran.get("LD_PRELOAD", ""), "layer" in routes)
                errors = self.call(WEIR, "run", *options.split(), "--", "true")[1]
                self.assertEqual(errors.count("known faults"), int("provider" in routes))
        for rank in 0, 1:
            errors = self.call(WEIR, "run", "--pml", "off", "true", env=slurm(rank, 2))[1]
            self.assertEqual(errors.count("known faults"), int(rank == 0))
        silent = self.call(WEIR, "env", "--adapter", "provider", "--log", "error")
        self.assertEqual(silent[1], "")
        for options in ("--adapter layer --pmpi off", "--adapter components --pml off"):
            self.assertIn("leave one", self.call(WEIR, "env", *options.split(), status=2)[1])


class Selection(Case):
    def test_a_libfabric_program_gets_the_provider(self):
        self.assertIn("provider: weir", self.call(WEIR, "run", "--", "env", "fi_info")[0])

    def test_no_mpi_library_complains_of_the_variables(self):
        for name, launcher in launchers().items():
            prefix = Path(launcher[0]).parent.parent
            if name == "ompi4":
                compiler = ["mpicc.openmpi"]
            elif prefix.is_absolute():
                compiler = [prefix / "bin/mpicc", f"-Wl,-rpath,{prefix}/lib"]
            else:
                compiler = ["mpicc.mpich"]
            with self.subTest(name):
                env = {"OMPI_CC": "gcc", "MPICH_CC": "gcc"}
                self.call(*compiler, SOURCE / "tests/cli/quiet.c", env=env)
                self.assertEqual(self.call(WEIR, "run", *launcher, "-n", 2, "./a.out"), ("", ""))


unittest.main()
