"""test_commands.py BUILD: weir-dpu's command line, and the private daemon of `weir run`."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path

BUILD = Path(sys.argv.pop(1)).resolve()
SOURCE = Path(__file__).resolve().parents[2]
DAEMON = str(BUILD / "bin/weir-dpu")
RUN = [str(BUILD / "bin/weir"), "run", "--log", "error", "--engine", "dpu"]
# Shows the state of the private daemon and an empty line, and lives until its input ends.
SHOW = ["--", "sh", "-c", f'"{DAEMON}" --health "$WEIR_PRIVATE_DPU" && echo && exec cat']
TEXT = {"text": True, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def run(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, capture_output=True, text=True, timeout=60, check=False)


def lives(pid: str) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Commands(unittest.TestCase):
    def start(self, *words: str, **variables: str) -> "subprocess.Popen[str]":
        process = self.enterContext(subprocess.Popen(words, env=os.environ | variables, **TEXT))
        self.addCleanup(process.kill)
        return process

    def eventually(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 30
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def state(self, job: "subprocess.Popen[str]") -> dict[str, str]:
        lines = iter(lambda: job.stdout.readline().strip(), "")
        state = dict(line.split(" ", 1) for line in lines)
        self.assertEqual(state["state"], "ready")
        return state

    def finish(self, job: "subprocess.Popen[str]") -> None:
        job.stdin.close()
        self.assertEqual(job.wait(30), 0)

    def serve(self, place: str, *more: str, **variables: str) -> "subprocess.Popen[str]":
        daemon = self.start(DAEMON, "--listen", place, *more, **variables)
        self.eventually(lambda: run(DAEMON, "--health", place).returncode == 0)
        return daemon

    def test_the_private_daemon_ends_with_the_run(self):
        job = self.start(*RUN, "--link-delay", "7", "--posted", "100k", *SHOW)
        pid = self.state(job)["pid"]
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        self.assertLessEqual({"--link-delay=7", "--posted=102400"}, set(words))
        self.finish(job)
        self.assertFalse(lives(pid))

    def test_it_ends_if_the_run_is_killed(self):
        job = self.start(*RUN, *SHOW)
        pid = self.state(job)["pid"]
        job.kill()
        self.eventually(lambda: not lives(pid))

    def test_the_ranks_of_a_job_share_one(self):
        def rank(number: int, job: int) -> "subprocess.Popen[str]":
            names = {"PMIX_RANK": str(number), "PMIX_NAMESPACE": f"job-{os.getpid()}-{job}"}
            return self.start(*RUN, *SHOW, **names)

        ranks = [rank(0, 1), rank(1, 1), rank(2, 1), rank(0, 2)]
        *pids, other = (self.state(each)["pid"] for each in ranks)
        self.assertEqual(len(set(pids)), 1)
        self.assertNotIn(other, pids)
        for each in ranks[:3]:
            time.sleep(0.1)
            self.assertTrue(lives(pids[0]))
            self.finish(each)
        self.eventually(lambda: not lives(pids[0]))
        self.assertTrue(lives(other))

    def test_a_configured_daemon_is_used_instead(self):
        done = run(*RUN, "--dpu", "@some", "--", "sh", "-c", 'echo "[$WEIR_PRIVATE_DPU]"')
        self.assertEqual((done.returncode, done.stdout), (0, "[]\n"))

    def test_a_daemon_that_cannot_start_stops_the_run(self):
        done = run(*RUN, "--device", "none0", "--", "echo", "ran")
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertRegex(
            done.stderr, r"(?s)weir-dpu: .*RDMA device.*cannot start a private weir-dpu"
        )

    def test_places(self):
        path = f"{self.enterContext(tempfile.TemporaryDirectory())}/control"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            network = f"127.0.0.1:{probe.getsockname()[1]}"
        first = self.serve(path, "--listen", network)
        self.assertIn(f"pid {first.pid}\n", run(DAEMON, "--health", network).stdout)
        self.assertIn("another weir-dpu", run(DAEMON, "--listen", path).stderr)
        first.kill()
        first.wait()
        second = self.serve(path)
        second.terminate()
        self.assertEqual(second.wait(30), 0)
        self.assertFalse(Path(path).exists())

    def test_systemd_hears_of_its_state(self):
        name = f"weir-manager-{os.getpid()}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.bind(f"\0{name}")
            manager.settimeout(30)
            daemon = self.serve(f"@{name}-daemon", NOTIFY_SOCKET=f"@{name}")
            self.assertEqual([manager.recv(99), manager.recv(99)], [b"READY=1", b"WATCHDOG=1"])
            daemon.send_signal(signal.SIGTERM)
            self.assertIn(b"STOPPING=1", iter(lambda: manager.recv(99), None))

    def test_bad_options_are_named(self):
        for words, complaint in (
            (["--lcore", "2"], "the nearest is --lcores"),
            (["--lcores", "0"], "from 1 to 64"),
            (["--table", "fast"], "expected hashed|rtl"),
            (["--cores", "3-1"], "as in 2,4-7"),
            (["--memory"], "needs a value"),
            (["--private=no"], "takes no value"),
        ):
            done = run(DAEMON, *words)
            self.assertEqual(done.returncode, 2)
            self.assertIn(complaint, done.stderr)

    def test_the_manual_has_every_option(self):
        manual = (SOURCE / "dpu/weir-dpu.8").read_text().replace("\\-", "-")
        options = re.findall(r"^  (--[a-z-]+)", run(DAEMON, "--help").stdout, re.MULTILINE)
        self.assertEqual(options, re.findall(r'^\.BI? "?(--[a-z-]+)', manual, re.MULTILINE))


unittest.main()
