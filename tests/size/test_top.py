"""weir top, on endpoints in an IPC namespace that holds nothing else."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

from harness import BUILD, PATIENCE, WEIR, Case, slurm

TRAFFIC = BUILD / "tests/bin/test-traffic"


class Top(Case):
    def job(self, *words, env=None):
        process = self.start(*words, env=env)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def top(self, *program):
        return json.loads(self.call(*(program or [WEIR]), "top", "--json")[0])["processes"]

    def await_row(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition(row := self.top()[0]):
            self.assertLess(time.monotonic(), deadline, row)
        return row

    def test_a_sleeping_job_in_another_network_namespace_shows_its_depths(self):
        env = {**slurm(3, 4), "WEIR_POSTED": "100"}
        process = self.job("unshare", "-n", TRAFFIC, 1, "hold", env=env)
        row = self.await_row(lambda row: row["unexpected"] == 5)
        wanted = {"pid": process.pid, "rank": 3, "posted": 7, "peak_posted": 300, "sent": 405}
        wanted |= {"spilled_posted": 200, "matched_host": 200, "program": "test-traffic"}
        self.assertEqual({key: row[key] for key in wanted}, wanted)
        self.assert_keeps_format("top", json.loads(self.call(WEIR, "top", "--json")[0]))
        cells = self.call(WEIR, "top", "--once")[0].splitlines()[1].split()
        self.assertEqual(cells[2:11], ["3", "0", "0", "50.0%", "7", "300", "5", "100", "200"])

    def test_queues_lists_a_sleeping_job_and_says_that_a_stopped_one_is_silent(self):
        process = self.job(TRAFFIC, 1, "hold", env=slurm(3, 4))
        self.await_row(lambda row: row["unexpected"] == 5)
        row = json.loads(self.call(WEIR, "queues", "--json")[0])["processes"][0]
        self.assertEqual((row["rank"], len(row["posted"]), len(row["unexpected"])), (3, 7, 5))
        process.send_signal(signal.SIGSTOP)
        self.assertIn("no answer", self.call(WEIR, "queues")[0])
        process.send_signal(signal.SIGCONT)
        self.assertEqual(self.call(WEIR, "queues")[0].count("  receive "), 7)

    def test_a_busy_job_shows_rates_again_and_again(self):
        self.job(TRAFFIC, 1, "busy")
        row = self.await_row(lambda row: row["matched_per_second"] > 0)
        self.assertLess(row["matched_per_second"], 400 * 1100)  # it sleeps 1 ms in each round
        top = self.start(WEIR, "top")
        self.assertEqual(sum("test-traffic" in top.stdout.readline() for _ in range(6)), 2)

    def test_nothing_is_left_after_sigkill(self):
        process = self.job(TRAFFIC, 0, "hold")
        self.assertEqual(len(self.top()), 1)
        process.kill()
        self.finish(process, -signal.SIGKILL)
        self.assertEqual(len(Path("/proc/sysvipc/shm").read_text().splitlines()), 1)
        self.assertIn("No job of yours", self.call(WEIR, "top", "--once")[0])

    def test_another_user_sees_and_shows_nothing(self):
        stranger = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        if subprocess.run([*stranger, "true"], check=False).returncode:
            print("LIMIT: changing user needs root")
            return
        self.folder.chmod(0o755)
        weir, traffic = (shutil.copy(program, self.folder) for program in (WEIR, TRAFFIC))
        mine, theirs = self.job(traffic, 0, "hold"), self.job(*stranger, traffic, 0, "hold")
        self.assertEqual([row["pid"] for row in self.top()], [mine.pid])
        self.assertEqual([row["pid"] for row in self.top(*stranger, weir)], [theirs.pid])
        listed = json.loads(self.call(*stranger, weir, "queues", "--json")[0])["processes"]
        self.assertEqual([(row["pid"], row["answered"]) for row in listed], [(theirs.pid, True)])


if sys.argv[1:2] != ["alone"]:
    if subprocess.run(["unshare", "-i", "true"], check=False).returncode:
        print("LIMIT: no IPC namespace")
        sys.exit(77)
    os.execvp("unshare", ["unshare", "-i", sys.executable, "-B", __file__, "alone", *sys.argv[1:]])
unittest.main(argv=sys.argv[1:])
