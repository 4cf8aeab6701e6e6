"""--stats on one host: through a collector, and written by the ranks themselves."""

import json
import os
import signal
import time
import unittest

from harness import PATIENCE, REPORTER, SAMPLES, TALKER, WEIR, Case, launchers, slurm

RUN = [WEIR, "run", "--stats", "stats.json", "--"]
LAUNCHERS = launchers()


class Collected(Case):
    def test_each_launchers_ranks_are_combined(self):
        for name, launcher in LAUNCHERS.items():
            with self.subTest(name):
                self.call(*RUN, *launcher, "-n", 3, REPORTER, "fork", env={"WEIR_POSTED": "5"})
                self.assert_stats(format=1, ranks=3, endpoints=3, matched_engine=30, peak_posted=7)
                self.assert_stats(missing_ranks=[], missing_endpoints=[], adapter="components")
                ranks = self.assert_stats(partial=False)["by_rank"]
                found = [(entry["rank"], entry["counters"]["peak_posted"]) for entry in ranks]
                self.assertEqual(found, [(0, 5), (1, 6), (2, 7)])

    def test_killed_and_silent_ranks_are_named(self):
        ranks = "for r in 0 1 3; do PMI_RANK=$r PMI_SIZE=4 $0 die-in-1; done"
        _, errors = self.call(*RUN, "sh", "-c", ranks, REPORTER)
        stats = self.assert_stats(endpoints=2, missing_ranks=[1, 2])
        self.assertEqual([entry["rank"] for entry in stats["missing_endpoints"]], [1])
        self.assertIn("lack ranks 1, 2", errors)
        self.assert_keeps_format("stats", stats)

    def test_a_rank_that_dies_at_once_has_named_its_route(self):
        self.call(*RUN, "sh", "-c", "PMI_RANK=1 PMI_SIZE=2 $0 die-in-1; true", REPORTER)
        self.assert_stats(endpoints=0, adapter="components")

    def test_the_command_may_enter_another_namespace(self):
        self.call(*RUN, "unshare", "--net", REPORTER)
        self.assert_stats(endpoints=1)
        hide = 'exec 3<"$0"; mount -t tmpfs none /tmp && exec /proc/self/fd/3'
        self.call(*RUN, "unshare", "--mount", "sh", "-c", hide, REPORTER)
        self.assert_stats(endpoints=1)

    def test_a_burst_of_ranks_is_not_lost_while_the_collector_is_stopped(self):
        burst = "kill -STOP $PPID; for i in $(seq 100); do $0 & done; wait; kill -CONT $PPID"
        self.call(*RUN, "sh", "-c", burst, REPORTER)
        self.assert_stats(endpoints=100, missing_endpoints=[])

    def test_an_inner_run_reports_to_the_outer_one_too(self):
        _, errors = self.call(*RUN, WEIR, "run", "--stats", "inner.json", REPORTER)
        self.assert_stats(endpoints=1)
        self.assertEqual(json.loads((self.folder / "inner.json").read_text())["endpoints"], 1)
        self.assertNotIn("no rank", errors)

    def test_the_file_is_checked_before_the_job_and_after(self):
        output, errors = self.call(WEIR, "run", "--stats", "no/such", "echo", "ran", status=2)
        self.assertEqual(output, "")
        self.assertRegex(errors, "--stats: cannot write .*no/such")
        _, errors = self.call(WEIR, "run", "--stats", "/dev/full", REPORTER, status=1)
        self.assertIn("No space left", errors)

    def test_standard_output_keeps_its_order(self):
        job = '{ echo before; "$0" run --stats /dev/stdout echo job; echo after; } >log'
        self.call("sh", "-c", job, WEIR)
        self.assertRegex((self.folder / "log").read_text(), r"(?s)^before\njob\n\{.*\}\nafter\n$")


class WrittenByRanks(Case):
    def test_as_the_ranks_command_it_never_mixes_jobs(self):
        for name, launcher in LAUNCHERS.items():
            for size in 3, 2:
                with self.subTest(name, size=size):
                    self.call(*launcher, "-n", size, *RUN, REPORTER, "chdir")
                    self.assert_stats(ranks=size, matched_engine=10 * size, missing_ranks=[])

    def test_a_rank_joins_a_stored_file_of_format_1(self):
        (self.folder / "stats.json").write_text((SAMPLES / "stats-1.json").read_text())
        self.call(*RUN, REPORTER, env=slurm(2, 3))
        stats = self.assert_stats(endpoints=2, matched_engine=20, missing_ranks=[1])
        self.assertEqual([entry["host"] for entry in stats["missing_endpoints"]], ["node1"])
        self.assert_keeps_format("stats", stats)

    def test_slurm_ranks_combine_at_once_or_in_turn(self):
        for process in [self.start(*RUN, REPORTER, env=slurm(r, 24)) for r in range(24)]:
            self.finish(process)
        self.assert_stats(endpoints=24, matched_engine=240, missing_ranks=[], adapter="components")
        for rank in range(3):
            self.call(*RUN, REPORTER, "die-in-1", env=slurm(rank, 3, step=1), status=None)
        self.assert_stats(ranks=3, endpoints=2, missing_ranks=[1])
        self.call(*RUN, "true", env=slurm(0, 1, step=2))
        self.assert_stats(endpoints=0, missing_ranks=[0])

    def test_a_batch_script_is_no_rank(self):
        batch = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"}
        for _ in range(2):
            self.call(*RUN, REPORTER, env=batch)
            self.assert_stats(ranks=0, endpoints=1)

    def test_weir_env_alone_is_enough(self):
        job = 'eval "$("$0" env --stats stats.json)"; cd /; exec "$@"'
        for name, launcher in LAUNCHERS.items():
            with self.subTest(name):
                self.call("sh", "-c", job, WEIR, *launcher, "-n", 2, REPORTER)
                self.assert_stats(endpoints=2, missing_ranks=[])

    def test_without_a_launcher_a_job_is_what_runs_together(self):
        self.environment["WEIR_STATS"] = "stats.json"
        first, second = self.start(REPORTER, "wait"), self.start(REPORTER, "wait")
        first.stdout.readline()
        second.stdout.readline()
        self.finish(first)
        self.call(REPORTER, "chdir")
        self.finish(second)
        self.assert_stats(endpoints=3, missing_endpoints=[])
        self.call(REPORTER)
        self.assert_stats(endpoints=1)

    def test_an_unusable_file_or_collector_does_not_harm_the_job(self):
        os.mkfifo(self.folder / "pipe")
        for path in "no/such", "pipe", ".":
            self.assertIn(path, self.call(REPORTER, env={"WEIR_STATS": path})[1])
        _, errors = self.call("prlimit", "--fsize=10", REPORTER, env={"WEIR_STATS": "small"})
        self.assertIn("File too large", errors)
        gone = f"{32 * '0'}/{16 * '0'}"
        for contact in "", "+/+", gone, f"{gone}/1/nonsense", 5000 * "f":
            self.assertEqual(self.call(REPORTER, env={"WEIR_COLLECTOR": contact}), ("", ""))


class BadEnd(Case):
    """The talker is a real endpoint, which matches 100 messages and then waits."""

    def start_and_await_counters(self, *words, matched=100, env=None):
        path = self.folder / "stats.json"
        path.unlink(missing_ok=True)
        process = self.start(*words, env=env, start_new_session=True)
        deadline = time.monotonic() + PATIENCE
        while not path.exists() or f'\n  "sent_eager": {matched},' not in path.read_text():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)
        return process

    def test_a_signal_to_the_whole_job_leaves_the_last_counters(self):
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGKILL:
            for writer, env in ("weir run", None), ("the rank", slurm(0, 1)):
                with self.subTest(writer, signal=number):
                    process = self.start_and_await_counters(*RUN, TALKER, env=env)
                    os.killpg(process.pid, number)
                    self.finish(process, -number)
                    stats = self.assert_stats(partial=True, sent_eager=100, endpoints=0)
                    self.assertEqual(stats["missing_endpoints"][0]["counters"]["sent_eager"], 100)

    def test_a_killed_rank_ends_an_mpi_job(self):
        for name, launcher in LAUNCHERS.items():
            with self.subTest(name):
                process = self.start_and_await_counters(
                    *RUN, *launcher, "-n", 2, TALKER, "stay", matched=200
                )
                os.kill(int(process.stdout.readline()), signal.SIGKILL)
                self.assertIn("partial", self.finish(process, None)[1])
                ranks = self.assert_stats(partial=True, sent_eager=200)["by_rank"]
                self.assertEqual([entry["counters"]["sent_eager"] for entry in ranks], [100, 100])

    def test_a_good_end_counts_nothing_twice(self):
        for env in None, slurm(0, 1):
            self.finish(self.start_and_await_counters(*RUN, TALKER, env=env))
            self.assert_stats(partial=False, sent_eager=100, endpoints=1, missing_endpoints=[])


unittest.main()
