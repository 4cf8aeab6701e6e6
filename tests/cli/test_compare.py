"""weir compare, on a script that opens an endpoint when Weir is selected, as MPI does."""

import json
import os
import pty
import signal
import subprocess
import time
import unittest

from harness import BUILD, PATIENCE, REPORTER, WEIR, Case, launchers, slurm

JOB = """
if env | grep -q -e '^LD_PRELOAD=.*weir' -e '^[A-Z_a-z]*=weir$' -e '^[FO].*/lib/weir'; then
    side=with; "$REPORTER"
else
    side=without
fi
echo $side >>sides
"""


class Compare(Case):
    def words(self, body="", runs=2, options=()):
        self.environment["REPORTER"] = REPORTER
        job = self.script("job", JOB + body)
        return [WEIR, "compare", "--runs", str(runs), "--json", "out.json", *options, "--", job]

    def result(self):
        return json.loads((self.folder / "out.json").read_text())

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def test_sides_take_turns_and_the_ratio_is_that_of_their_times(self):
        output, errors = self.call(*self.words("echo chatter; [ $side = with ] || sleep 0.2"))
        self.assertEqual(self.lines("sides"), ["without", "with", "with", "without"])
        result = self.result()
        self.assert_keeps_format("compare", result)
        self.assertGreaterEqual(min(result["seconds_without"]), 0.2)
        first, second = (a / b for a, b in zip(result["seconds_with"], result["seconds_without"]))
        self.assertAlmostEqual(result["ratio"], (first * second) ** 0.5)
        self.assertIn(f"{result['ratio']:.3f} ({result['ratio_low']:.3f} to", output)
        self.assertEqual(
            "within the noise" in output, result["ratio_low"] <= 1 <= result["ratio_high"]
        )
        self.assertIn("Run 4 of 4, without Weir", errors)
        self.assertNotIn("chatter", output + errors)

    def test_one_run_gives_no_verdict_and_output_can_be_shown(self):
        output, _ = self.call(
            *self.words("echo $side $WEIR_POSTED", 1, ["--show-output", "--posted=9"])
        )
        self.assertIn("\nwith 9\n", output)
        self.assertIn("cannot tell", output)
        self.assertEqual((self.result()["verdict"], self.result()["ratio_low"]), ("unknown", None))

    def test_a_failure_ends_it_with_the_jobs_last_words(self):
        cases = {
            "exit 3": (3, "status 3 without Weir\n"),
            "[ $side = without ] || exit 4": (4, "with Weir, after it had succeeded without"),
            "[ $(wc -l <sides) -lt 3 ] || exit 5": (5, "after it had succeeded both ways"),
            "kill -KILL $$": (1, "(Killed) without Weir"),
        }
        for body, (status, message) in cases.items():
            with self.subTest(body):
                (self.folder / "sides").unlink(missing_ok=True)
                output, errors = self.call(
                    *self.words(f"seq 9999; echo last $side >&2; {body}"), status=status
                )
                self.assertIn(message, errors)
                self.assertRegex(errors, r"output:\n9981\n(.*\n){17}9999\nlast with")
                self.assertEqual((output, self.result()["ratio"]), ("", None))
        self.assertIn("cannot run absent", self.call(WEIR, "compare", "absent", status=127)[1])

    def test_there_must_be_two_sides(self):
        self.assertIn("no rank used Weir, so", self.call(WEIR, "compare", "true", status=1)[1])
        _, errors = self.call(WEIR, "compare", WEIR, "run", REPORTER, status=1)
        self.assertIn("uses Weir by itself", errors)
        _, errors = self.call(WEIR, "compare", REPORTER, env=slurm(0, 2), status=2)
        self.assertIn("in front of the launcher", errors)

    def test_weir_env_is_undone_and_the_users_own_variables_stay(self):
        own = {"FI_PROVIDER_PATH": "/own", "OMPI_MCA_osc": "sm", "LD_PRELOAD": "libm.so.6"}
        words = self.words("env >$side", 1)
        _, errors = self.call("sh", "-c", 'eval "$("$0" env)"; exec "$0" "$@"', *words, env=own)
        self.assertIn("selects Weir already", errors)
        self.assertEqual(self.lines("sides"), ["without", "with"])
        stock = dict(line.split("=", 1) for line in self.lines("without"))
        self.assertEqual({name: stock[name] for name in own}, own)
        self.assertEqual([n for n in stock if n.startswith("MPI") or n == "OMPI_MCA_pml"], [])
        self.call(*words, env={"OMPI_MCA_pml": "cm"})
        self.assertIn("OMPI_MCA_pml=cm", self.lines("without"))

    def test_every_run_reads_the_same_input(self):
        # The first run reads less than the others.
        words = self.words("[ -e sums ] || { touch sums; head -c 9; exit; }; cksum >>sums")
        self.call("sh", "-c", "seq 200000 >input; { echo skipped; cat input; } >longer")
        (expected,) = self.call("sh", "-c", "cksum <input")[0].splitlines()
        for line in 'cat input | "$@"', '{ read -r _; "$@"; } <longer':
            with self.subTest(line):
                (self.folder / "sums").unlink(missing_ok=True)
                self.call("sh", "-c", line, "-", *words)
                self.assertEqual(self.lines("sums"), 3 * [expected])

    def test_input_that_never_ends_or_is_closed_holds_nothing_up(self):
        words = self.words(runs=1)
        self.assertEqual(self.start(*words).wait(PATIENCE), 0)
        self.call("sh", "-c", 'yes | "$@"', "-", *words)
        self.call("sh", "-c", '"$@" <&-', "-", *self.words("cat", 1))

    def await_runs(self, count):
        deadline = time.monotonic() + PATIENCE
        while len(self.lines("sides")) < count:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_control_c_gives_the_result_so_far(self):
        terminal, line = pty.openpty()
        self.addCleanup(os.close, terminal)
        words = self.words("cat; [ $(wc -l <sides) -lt 5 ] || { echo >>sides; exec sleep 200; }", 9)
        process = subprocess.Popen(
            ["setsid", "--ctty", *words],
            cwd=self.folder,
            env=self.environment,
            stdin=line,
            stdout=subprocess.PIPE,
            stderr=line,
            text=True,
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        self.addCleanup(os.close, line)
        self.await_runs(6)
        self.assertIn(b"\rRun 1 of 18, without Weir: ", os.read(terminal, 4096))
        os.write(terminal, b"\x03")
        self.assertIn("in 2 runs each way", self.finish(process, -signal.SIGINT)[0])
        self.assertEqual((self.result()["runs"], self.result()["complete"]), (2, False))

    def test_a_job_that_takes_a_signal_calmly_is_not_run_again(self):
        process = self.start(
            *self.words("trap 'exit 0' TERM; echo >>sides; while :; do sleep 0.1; done")
        )
        self.await_runs(2)
        process.terminate()
        self.assertIn("interrupted after 0 of 2", self.finish(process, -signal.SIGTERM)[1])
        self.assertEqual(self.lines("sides"), ["without", ""])

    def test_an_mpi_job_after_weir_env(self):
        launcher = launchers().get("ompi4")
        program = [*(launcher or []), "-n", 2, "/usr/bin/python3", "-c", "from mpi4py import MPI"]
        usable = launcher and (BUILD / "lib/weir/libweir-fi.so").exists()
        if (
            not usable
            or subprocess.run([program[-3], "-c", "import mpi4py"], check=False).returncode
        ):
            self.skipTest("it needs the provider, Open MPI and mpi4py")
        line = 'eval "$("$0" env)"; exec "$0" compare --runs 1 --json out.json -- "$@"'
        self.call("sh", "-c", line, WEIR, *program)
        self.assertGreater(self.result()["ratio"], 0)


unittest.main()
