"""weir run --trace and weir size, from outside."""

import json
import os
import pty
import shutil
import signal
import subprocess
import unittest
from html.parser import HTMLParser
from pathlib import Path

from harness import BUILD, WEIR, Case, launchers, slurm

HERE = Path(__file__).resolve().parent
TRAFFIC = BUILD / "tests/bin/test-traffic"
FIXTURE = HERE / "format-1"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


class Size(Case):
    def record(self, *command, folder="trace"):
        self.call(WEIR, "run", "--trace", folder, "--", *command)

    def size(self, *words):
        output, self.errors = self.call(WEIR, "size", "--json", *words)
        return json.loads(output)

    def shares(self, command, posted, unexpected):
        """The predicted share, and that of a real run."""
        options = ["--posted", posted, "--unexpected", unexpected]
        self.call(WEIR, "run", *options, "--stats", "stats.json", "--", *command)
        stats = self.assert_stats()
        real = stats["matched_engine"] / (stats["matched_engine"] + stats["matched_host"])
        return self.size("trace", *options)["sweep"][-1]["embedded"]["engine_share"], real

    def test_a_fixed_pattern_is_predicted_exactly(self):
        self.record(TRAFFIC, 3)
        study = self.size("trace")
        self.assertEqual(self.errors, "")
        wanted = {"ranks": 1, "peak_posted": 300, "peak_unexpected": 100, "cancels": 3}
        wanted |= {"format": 1, "matches": 1200, "any_source": 297, "receives": 1200}
        self.assertEqual({key: study[key] for key in wanted}, wanted)
        tags = study["queues"]["unexpected"]["tags"]
        self.assertEqual(tags[0], {"tag": hex(1001), "entries": 50})
        for capacity in ((0, 0), (16, 64), (200, 8)):
            self.assertAlmostEqual(*self.shares([TRAFFIC, 3], *capacity))
        for best in (study["sufficient"], study["smallest"]["100"]):
            self.assertEqual(self.shares([TRAFFIC, 3], best["posted"], best["unexpected"]), (1, 1))
        table, _ = self.call(WEIR, "size", "trace")
        self.assertRegex(table, r"(?s)The defaults suffice.*needs\s+301\s+and\s+100\.")
        self.assertNotIn("weir run", table)
        table, _ = self.call(WEIR, "size", "trace", "--engine", "dpu")
        self.assertRegex(table, r"(?s)The defaults suffice.*weir run --engine dpu --posted \d{3} ")

    def test_only_the_list_that_outgrows_its_default_is_raised(self):
        words = ("--pattern", "many-to-one", "--ranks", "3000")
        study = self.size(*words)
        self.assertFalse(study["defaults_suffice"])
        needed = [study["sufficient"][name] for name in ("posted", "unexpected")]
        self.assertTrue(min(needed) < 1024 < max(needed), needed)
        line = "  weir run --posted {} --unexpected {}".format(*(max(n, 1024) for n in needed))
        self.assertEqual(self.call(WEIR, "size", *words)[0].splitlines()[-1], line)

    def test_an_mpi_program_is_predicted_within_two_points(self):
        launcher, python = launchers().get("ompi4"), "/usr/bin/python3"
        usable = launcher and (BUILD / "lib/weir/libweir-fi.so").exists()
        if not usable or subprocess.run([python, "-c", "import mpi4py"], check=False).returncode:
            self.skipTest("it needs the provider, Open MPI and mpi4py")
        command = [*launcher, "-n", 2, python, HERE / "exchange.py"]
        self.record(*command)
        study = self.size("trace")
        self.assertEqual((study["ranks"], study["warnings"], study["any_tag"]), (2, [], 0))
        posted = study["queues"]["posted"]
        self.assertEqual(posted["sources"][0]["rank"], 1 - posted["deepest"][0]["rank"])
        for entries in (16, 64, 150):
            predicted, real = self.shares(command, entries, entries)
            print(f"at {entries}: predicted {predicted:.2%}, real {real:.2%}")
            self.assertAlmostEqual(predicted, real, delta=0.02)
            self.assertLess(real, 0.99)

    def test_format_1_stays_readable(self):
        study = self.size(FIXTURE)
        wanted = {"ranks": 2, "peak_posted": 300, "peak_unexpected": 100, "warnings": []}
        wanted |= {"name": "test-traffic", "matches": 800, "cancels": 2, "any_source": 198}
        wanted |= {"collectives": 0, "by_collective": {}}
        self.assertEqual({key: study[key] for key in wanted}, wanted)

    def test_the_link_delay_is_adjustable(self):
        near, far = (self.size(FIXTURE, "--link-delay", delay) for delay in ("0", "2.5us"))
        self.assertEqual(far["costs"]["link_ns"], 2500)
        times = [study["sweep"][0]["dpu"]["matching_ns"] for study in (near, far)]
        self.assertLess(*times)
        table, _ = self.call(WEIR, "size", FIXTURE, "--engine", "dpu")
        self.assertIn("probes and cancels bring", table)
        self.assertIn("weir run --engine dpu --posted", table)

    def test_memory_does_not_follow_length(self):
        peaks = []
        for rounds in (100, 1000):
            self.record(TRAFFIC, rounds, folder=rounds)
            _, errors = self.call("time", "-f", "%M", WEIR, "size", rounds)
            peaks.append(int(errors))
        print(f"KiB at 1 and 10 times the length: {peaks}")
        self.assertLess(peaks[1] - peaks[0], 1024)

    def test_a_crash_leaves_a_trace_with_a_warning(self):
        process = self.start(TRAFFIC, 2, "hold", env={"WEIR_TRACE": "a/new/folder"})
        process.stdout.readline()
        self.call(WEIR, "top", "--once")  # long enough for a flush, where the file is not mapped
        process.kill()
        self.finish(process, -signal.SIGKILL)
        self.assertEqual(self.size("a/new/folder")["matches"], 800)
        self.assertIn("is cut short", self.errors)

    def test_a_full_disk_harms_only_the_trace(self):
        mount = "mkdir small && mount -t tmpfs -o size=200k none small"
        if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
            print("LIMIT: this machine allows no mount namespace")
            return
        job = f'{mount} && "$0" run --trace small -- "$1" 200 && "$0" size --json small'
        output, errors = self.call("unshare", "-rm", "sh", "-c", job, WEIR, TRAFFIC)
        self.assertIn("stops here, and the job goes on: No space left", errors)
        self.assertIn("is cut short", errors)
        self.assertEqual(json.loads(output)["peak_posted"], 300)

    def test_a_used_folder_is_refused(self):
        words = [WEIR, "run", "--trace", "trace", "--", TRAFFIC]
        self.call(*words, env=slurm(1, 2))
        self.assertIn("rank 0 of 2 is missing", self.size("trace")["warnings"][0])
        self.call(*words, env=slurm(0, 2))
        for env in (None, slurm(0, 2, step=1)):
            self.assertIn("already holds a trace", self.call(*words, status=2, env=env)[1])
        self.assertEqual(self.size("trace")["endpoints"], 2)
        shutil.copy(self.folder / "trace/rank-0.0.trace", self.folder / "trace/copy")
        self.assertIn("is a copy of", self.call(WEIR, "size", "trace", status=1)[1])

    def test_runs_without_a_launcher_are_not_mixed_silently(self):
        self.record("sh", "-c", '"$0" && sleep 0.1 && "$0"', TRAFFIC)
        self.assertIn("may be of different runs", self.size("trace")["warnings"][0])

    def test_the_json_keeps_its_format(self):
        self.assert_keeps_format("size", self.size(FIXTURE))

    def test_bad_requests_name_their_cause(self):
        (self.folder / "empty").mkdir()
        os.mkfifo(self.folder / "pipe.trace")
        for words, status, cause in (
            (["empty"], 1, "is empty"),
            (["absent"], 1, "No such file"),
            (["."], 1, "pipe.trace is not a regular file"),
            ([], 2, "needs one folder"),
            ([FIXTURE, "--ranks", 5], 2, "goes with --pattern"),
            ([FIXTURE, "--link-delay", "nan"], 2, "expected a time"),
            ([FIXTURE, "--link-delay", "5"], 2, "with its unit"),
            ([FIXTURE, "--html", "absent/page"], 2, "cannot write"),
            ([FIXTURE, "--html", "/dev/full"], 1, "No space left"),
            (["--pattern", "ring"], 2, "expected halo"),
            (["--pattern", "halo", "--ranks", 100001], 2, "from 2 to 100000"),
            (["--pattern", "all-to-all", "--ranks", 99999, "--sample", 999], 2, "do not fit"),
        ):
            self.assertIn(cause, self.call(WEIR, "size", *words, status=status)[1])

    def test_names_stay_text(self):
        name = '<script>"\\&</title>\033[2J'
        data = bytearray((FIXTURE / "rank-0.0.trace").read_bytes())
        data[104:192] = name.encode().ljust(72, b"\0") + b"<b>\xff</b><i>1234567"[:16]
        (self.folder / "trace").mkdir()
        (self.folder / "trace/rank-0.0.trace").write_bytes(data)
        (self.folder / "trace/<img src=x>").write_text("foreign")
        study = self.size("trace", "--html", "page.html")
        shown = "rank 0 on " + name.replace("\033", "?")
        self.assertEqual(study["queues"]["posted"]["deepest"][0]["name"], shown)
        page = Page((self.folder / "page.html").read_text())
        self.assertEqual(page.tags.count("svg"), 2)
        self.assertFalse({"script", "b", "i", "img", "link"} & set(page.tags))
        self.assertFalse({"src", "href"} & page.attributes)
        for text in (shown, "<b>?</b>", "<img src=x> is not a Weir trace"):
            self.assertIn(text, page.text)

    def test_patterns_reach_100000_ranks(self):
        for pattern, peers in (("halo", 26), ("wavefront", 4)):
            study = self.size("--pattern", pattern, "--ranks", 100000, "--sample", 50)
            self.assertEqual((study["simulated"], study["queue_pairs"]), (True, peers))
            self.assertEqual(study["recommended"]["engine_share"], 1)

    def test_a_long_replay_shows_progress_on_a_terminal(self):
        ours, theirs = pty.openpty()
        words = [WEIR, "size", "--pattern", "all-to-all", "--ranks", "100000"]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=theirs) as process:
            os.close(theirs)
            shown = os.read(ours, 200)
            process.kill()
        os.close(ours)
        self.assertRegex(shown, rb"^\rPass \d+, .*: \d+%")


unittest.main()
