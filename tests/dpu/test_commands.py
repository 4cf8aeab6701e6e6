"""test_commands.py BUILD: weir-dpu's command line, and the private daemon of `weir run`."""

import os
import re
import select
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


def naps(process: int, thread: int) -> int:
    status = Path(f"/proc/{process}/task/{thread}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)[1])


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

    def start_with_endpoint(self, *wrapper: str) -> "tuple[subprocess.Popen[str], str]":
        rank = str(BUILD / "tests/bin/dpu-checkpoint")
        show = f'"{DAEMON}" --health "$WEIR_PRIVATE_DPU" && echo && exec "$@"'
        words = ["--dpu-fallback", "off", "--", "sh", "-c", show, "-", *wrapper, rank]
        job = self.start(*RUN, *words)
        pid = self.state(job)["pid"]
        self.assertEqual(job.stdout.readline(), "open\n")
        return job, pid

    def test_it_serves_through_sigterm_until_the_last_endpoint_closes(self):
        """As at a time limit. In the second job, the rank's parent does not wait for it."""
        jobs = [self.start_with_endpoint(), self.start_with_endpoint("sh", "-c", '"$@"; :', "-")]
        for _ in range(2):
            for job, pid in jobs:
                job.terminate()
                os.kill(int(pid), signal.SIGTERM)
            time.sleep(1.5)
        for job, pid in jobs:
            job.stdin.close()
            self.assertEqual(job.stdout.readline(), "saved\n")
            job.wait(30)
            self.eventually(lambda each=pid: not lives(each))

    def test_it_ends_if_its_last_rank_is_killed(self):
        job, pid = self.start_with_endpoint()
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        [rank] = [
            each for each in children if "checkpoint" in Path(f"/proc/{each}/comm").read_text()
        ]
        job.kill()
        os.kill(int(rank), signal.SIGKILL)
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

    def trade(self, place: str) -> None:
        """Small and large messages, through the daemon."""
        perf = [str(BUILD / "bin/weir"), "perf", "--engine", "dpu", "--dpu", place]
        done = run(*perf, "--dpu-fallback", "off", "--size", "8,300k", "--count", "5", "latency")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(run(DAEMON, "--health", place).stdout, r"(?m)^relayed [1-9]")

    def test_each_lcore_keeps_to_its_core_and_polls(self):
        place = f"@weir-cores-{os.getpid()}"
        cores = [max(os.sched_getaffinity(0)), min(os.sched_getaffinity(0))]
        daemon = self.serve(place, "--cores", ",".join(map(str, cores)), "--busy-poll")
        self.trade(place)
        tasks = Path(f"/proc/{daemon.pid}/task").iterdir()
        workers = [task for task in tasks if "worker" in (task / "comm").read_text()]
        workers.sort(key=lambda task: (task / "comm").read_text())
        lcores = [int(task.name) for task in workers]
        self.assertEqual([os.sched_getaffinity(each) for each in lcores], [{c} for c in cores])
        before = [naps(daemon.pid, each) for each in lcores]
        time.sleep(0.2)
        self.assertEqual([naps(daemon.pid, each) for each in lcores], before)
        for task in workers:
            self.assertEqual((task / "stat").read_text().split(") ")[1][0], "R")
        daemon.terminate()
        self.assertEqual(daemon.wait(30), 0)

    def test_a_core_that_is_not_there_is_named(self):
        done = run(DAEMON, "--listen", f"@weir-absent-{os.getpid()}", "--cores", "1023")
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertRegex(done.stderr, r"\Aweir-dpu: --cores: core 1023 is absent.*\n\Z")

    def test_dpdk_leaves_a_sub_function_alone(self):
        """DPDK complains of this NUMA node if it scans the device."""
        device = "/sys/bus/auxiliary/devices/mlx5_core.sf.2"
        fake = f"mount -t tmpfs none /sys/bus && mkdir -p {device} && echo x >{device}/numa_node"
        alone = ["unshare", "-rm", "sh", "-c", f'{fake} && exec "$@" 2>&1', "-"]
        if run(*alone, "true").returncode:
            print("LIMIT: this machine allows no mount namespace")
            return
        place = f"@weir-bus-{os.getpid()}"
        daemon = self.start(*alone, DAEMON, "--listen", place, "--transport", "shm")
        self.eventually(lambda: run(DAEMON, "--health", place).returncode == 0)
        daemon.terminate()
        self.assertEqual((daemon.stdout.read(), daemon.wait(30)), ("", 0))

    def test_callers_wait_for_a_descriptor_while_it_sleeps(self):
        place = f"@weir-descriptors-{os.getpid()}"
        limit = ["prlimit", "--nofile=12:32"]
        daemon = self.start(*limit, DAEMON, "--listen", place, "--private", "--log", "none")
        callers = [self.enterContext(socket.socket(socket.AF_UNIX)) for _ in range(32)]
        for caller in callers:
            caller.settimeout(30)
            self.eventually(lambda each=caller: each.connect_ex(f"\0{place[1:]}") == 0)
        self.assertIn(b"state ready", callers[12].recv(999))
        before = naps(daemon.pid, daemon.pid)
        self.eventually(lambda: naps(daemon.pid, daemon.pid) > before + 3)
        self.assertEqual(select.select(callers[-1:], [], [], 0)[0], [])
        for caller in callers[1:-1]:
            caller.close()
        self.assertIn(b"state ready", callers[-1].recv(999))

    def test_systemd_hears_of_its_state(self):
        name = f"weir-manager-{os.getpid()}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.bind(f"\0{name}")
            manager.settimeout(30)
            daemon = self.serve(f"@{name}-daemon", NOTIFY_SOCKET=f"@{name}")
            self.assertEqual([manager.recv(99), manager.recv(99)], [b"READY=1", b"WATCHDOG=1"])
            daemon.send_signal(signal.SIGTERM)
            self.assertIn(b"STOPPING=1", iter(lambda: manager.recv(99), None))

    def test_values_are_read_as_people_type_them(self):
        words = ["--memory", " 4 MiB ", "--posted=4K", "--table", " RTL", "--cores", "0 - 1, 3 "]
        self.assertEqual(run(DAEMON, *words, "--version").returncode, 0)

    def test_bad_options_are_named(self):
        for words, complaint in (
            (["--lcore", "2"], "the nearest is --lcores"),
            (["--lcores", "0"], "from 1 to 64"),
            (["--table", "fast"], "expected hashed|rtl"),
            (["--cores", "3-1"], "as in 2,4-7"),
            (["--cores", "0-64"], "up to 64 cores"),
            (["--posted", "0" * 1024], "at most 1023 bytes"),
            (["--listen=@a"] * 5, "at most 4 times"),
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
