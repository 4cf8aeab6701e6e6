"""The command line, weir info, weir perf, and the pages that describe them."""

import json
import os
import re
import signal
import time
import unittest
from pathlib import Path

from harness import BUILD, SOURCE, WEIR, Case


def table_rows(header, kinds):
    return re.findall(rf"^ +(?:{kinds})\((\w+), [\"]", (SOURCE / header).read_text(), re.MULTILINE)


SETTINGS = table_rows("host/settings/table.h", "NUMBER|SIZE|CHOICE|SWITCH|TEXT")
COUNTERS = table_rows("host/report/counters.h", "SUM|PEAK")


class CommandLine(Case):
    def test_mistakes_are_named_with_what_is_allowed(self):
        cases = {
            "rnu": "the nearest is run",
            "--posted 4 run": "a command comes before --posted",
            "run": "needs a command",
            "run --postd 4 true": "no option --postd; the nearest is --posted",
            "run -n 4 true": "no option -n",
            "run --posted -- true": "--posted needs a value: a whole number from 0 to",
            "run --posted=-1 true": '--posted: "-1" is not allowed; expected a whole number',
            "run --engine gpu true": '--engine: "gpu" is not allowed; expected embedded',
            "run --collect all true": "expected auto|local|network",
            "run --engine dpu --dpu 127.0.0.1:99999 true": "is no place",
            "compare": "needs a command",
            "compare --runs 0 true": "from 1 to 1000",
            "compare --trace folder true": "a folder holds one run",
            "compare --json no/such echo": "--json: cannot write no/such",
            "report": "needs one file",
            "report a b": "needs one file",
            "env --format ini": "expected sh|csh|tcl|lua",
            "env extra": "takes only options",
            "perf speed": 'no test "speed"; expected latency|',
            "perf --size 8,,9": '--size: "" is not allowed',
            "perf --count 0": "from 1 to",
            "perf --cpus 0": "two processors",
            "perf --json=1": "takes no value",
            "perf --sise 8": "the nearest is --size",
        }
        for line, message in cases.items():
            with self.subTest(line):
                output, errors = self.call(WEIR, *line.split(), status=2)
                self.assertEqual(output, "")
                self.assertIn(message, errors)

    def test_variables_are_checked_before_the_job_starts(self):
        output, errors = self.call(WEIR, "run", "echo", env={"WEIR_POSTED": "many"}, status=2)
        self.assertEqual(output, "")
        self.assertIn('WEIR_POSTED: "many"', errors)
        _, errors = self.call(WEIR, "run", "true", env={"WEIR_POSTD": "1"})
        self.assertIn("the nearest is WEIR_POSTED", errors)

    def test_version_and_a_full_output(self):
        self.assertRegex(self.call(WEIR, "--version")[0], r"^weir \d+\.\d+\.\d+\n$")
        self.call("sh", "-c", '"$0" env >/dev/full', WEIR, status=1)


class Pages(Case):
    def assert_lists(self, text, names, pattern):
        self.assertGreater(len(names), 3)
        self.assertEqual([name for name in names if pattern.format(name) not in text], [])

    def test_every_setting_and_counter_is_documented(self):
        options = [name.replace("_", "-") for name in SETTINGS]
        self.assert_lists((SOURCE / "docs/settings.md").read_text(), SETTINGS, "| `{}` |")
        self.assert_lists((SOURCE / "docs/commands.md").read_text(), COUNTERS, "`{}`")
        self.assert_lists(self.call(WEIR, "run", "--help")[0], options, "  --{} ")
        self.assert_lists(
            self.call(WEIR, "run", "--stats=/dev/stdout", "true")[0], COUNTERS, '"{}":'
        )
        self.assert_lists(self.manual("weir.1"), options, "--{} ")
        self.assert_lists(self.manual("weir.1"), COUNTERS, " {}")
        self.assert_lists(self.manual("weir.conf.5"), SETTINGS, " {} = ")

    def test_every_command_and_option_is_documented(self):
        overview = self.call(WEIR, "--help")[0].split("Commands:\n")[1].split("\n\n")[0]
        commands = [line.split()[0] for line in overview.splitlines()]
        page = (SOURCE / "docs/commands.md").read_text()
        self.assert_lists(page, commands, "## weir {}\n")
        own = "".join(self.call(WEIR, "help", name)[0].split("  --help")[0] for name in commands)
        self.assert_lists(page, re.findall(r"^  (--[\w-]+)", own, re.MULTILINE), "`{}")

    def test_every_command_is_in_the_manual(self):
        overview = self.call(WEIR, "--help")[0].split("Commands:\n")[1].split("\n\n")[0]
        commands = [line.split()[0] for line in overview.splitlines()]
        self.assert_lists(self.manual("weir.1"), commands, "weir {} [OPTIONS]")

    def test_every_function_leads_to_a_page_that_describes_it(self):
        symbols, _ = self.call(
            "nm", "-D", "--defined-only", "-j", next(BUILD.glob("lib*/**/libweir.so"))
        )
        functions = re.findall(r"^weir_\w+", symbols, re.MULTILINE)
        self.assertGreater(len(functions), 30)
        pages = {
            f"man3/{name}.3": self.manual(f"man3/{name}.3")
            for name in ("weir", "weir_rma", "weir_coll")
        }
        for name in functions:
            _, page = (BUILD / f"host/cli/manual/man3/{name}.3").read_text().split()
            synopsis, description = pages[page].split("DESCRIPTION")
            self.assertRegex(synopsis, rf"{name}\(\w")
            self.assertIn(f"{name}()", description)

    def test_every_link_leads_somewhere(self):
        links = [
            (page, *link)
            for page in [SOURCE / "README.md", *SOURCE.glob("docs/*.md")]
            for link in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
        ]
        self.assertGreater(len(links), 20)
        for page, file, anchor in links:
            with self.subTest(page.name, file=file, anchor=anchor):
                target = page.parent / (file or page.name)
                self.assertTrue(target.exists())
                if anchor:
                    titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                    anchors = [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
                    self.assertIn(anchor, anchors)

    def manual(self, page):
        path = BUILD / "host/cli/manual" / page
        text, warnings = self.call("groff", "-man", "-ww", "-Tascii", "-P-cbou", path)
        self.assertEqual(warnings, "")
        return text


class Info(Case):
    def test_it_tries_the_machine_and_gives_each_settings_source(self):
        (self.folder / "conf").write_text("unexpected = 2k\n")
        env = {"WEIR_CONF": "conf", "FI_WEIR_LOG": "ERROR", "WEIR_STATS": "stats.json", "PATH": "."}
        output, _ = self.call(WEIR, "info", "--posted", 3, env=env)
        for line in (
            r"endpoint +available",
            r"shared memory +available",
            r"cross-memory attach +(available: tried|unavailable: .*copied twice)",
            r"none +neither ompi_info nor mpichversion",
            r"posted +3 +\(--posted\)",
            r"unexpected +2048 +\(conf\)",
            r"log +error +\(FI_WEIR_LOG\)",
            r"single_copy +on +\(default\)",
        ):
            self.assertRegex(output, line)
        self.assertFalse((self.folder / "stats.json").exists())

    def test_it_says_why_an_mpi_library_will_not_do(self):
        self.script("a/ompi_info", "echo ompi:version:full:5.0.1; echo mca:mtl:ofi:version")
        self.script("b/ompi_info", "echo ompi:version:full:4.1.0")
        self.script("c/ompi_info", "exit 1")
        self.script("a/mpichversion", "echo 'MPICH Version: 4.0.2'; echo 'MPICH Device: ch4:ucx'")
        output, _ = self.call(WEIR, "info", env={"PATH": "a:b"})
        for library in ("Open MPI 5.0.1", "Open MPI 4.1.0", "MPICH 4.0.2"):
            self.assertRegex(output, rf"{library} +can use Weir.*: adapter layer")
        output, _ = self.call(WEIR, "info", "--adapter", "provider", env={"PATH": "a:b:c:./a"})
        self.assertEqual(len(re.findall(r"Open MPI 5.0.1 +can use Weir", output)), 1)
        self.assertRegex(output, r"Open MPI 4.1.0 +cannot use Weir.*--with-ofi")
        self.assertRegex(output, r"MPICH 4.0.2 +cannot use Weir.*ch4:ofi")
        self.assertIn("c/ompi_info gave no version", output)

    def test_the_components_fit_one_package_of_one_version(self):
        real = self.call(WEIR, "info")[0]
        self.assertRegex(real, r"Open MPI [\d.]+ +can use Weir \(/usr/bin\): adapter components")
        version, package = re.findall(r"for Open MPI (\S+) \((.*)\) only", real)[0]
        for name, adapter in ((package, "components"), ("Another", "layer")):
            self.script("a/ompi_info", f"echo ompi:version:full:{version}; echo 'package:{name}'")
            output, _ = self.call(WEIR, "info", env={"PATH": "a"})
            self.assertRegex(output, rf"Open MPI {version} +can use Weir.*: adapter {adapter}")

    def test_it_says_what_is_missing(self):
        (self.folder / "bin").mkdir()
        self.call("cp", WEIR, "bin")
        limited = "echo 4096 >/proc/sys/kernel/shmmax; exec bin/weir info"
        output, _ = self.call("unshare", "--ipc", "sh", "-c", limited)
        self.assertRegex(output, "endpoint +unavailable: cannot load libweir")
        self.assertRegex(output, "provider +unavailable: .*libfabric-dev")
        self.assertRegex(output, "PML +unavailable: .*libopenmpi-dev")
        if os.access("/proc/sys/kernel/shmmax", os.W_OK):
            self.assertRegex(output, "shared memory +unavailable: .*kernel.shmmax")


class Perf(Case):
    def test_every_pattern_moves_the_messages_that_it_reports(self):
        options = "--json --size 0,8,100k --depth 20 --count 20 --posted 4 --unexpected 4"
        output, _ = self.call(WEIR, "perf", *options.split(), "--stats", "stats.json")
        report = json.loads(output)
        self.assert_keeps_format("perf", report)
        self.assertEqual(len(set(report["cpus"])), min(2, len(os.sched_getaffinity(0))))
        self.assertEqual(len({(row["test"], row["size"]) for row in report["results"]}), 6 * 3)
        for row in report["results"]:
            self.assertTrue(0 < row["best_ns"] <= row["median_ns"], row)
            self.assertEqual(row["count"], 20)
            if row["depth"] > 1:
                self.assertGreater(row["host_share"], 0, row)
        stats = self.assert_stats(endpoints=2)
        self.assertGreater(stats["matched_engine"] + stats["matched_host"], 6 * 3 * 5 * 20)
        self.assertGreaterEqual(min(stats["peak_posted"], stats["peak_unexpected"]), 20)

    def test_it_finds_its_own_count_even_on_one_processor(self):
        one = min(os.sched_getaffinity(0))
        output, errors = self.call("taskset", "-c", one, WEIR, "perf", "latency", "--size", "1k")
        self.assertRegex(output, r"\nlatency +1KiB +1 +\d+\.\d")
        self.assertIn("one processor", errors)

    def test_a_killed_partner_or_a_bad_processor_is_an_error(self):
        process = self.start(WEIR, "perf", "latency", "--size", 8, "--count", "1G")
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while not children.read_text():
            time.sleep(0.01)
        time.sleep(0.1)
        os.kill(int(children.read_text().split()[0]), signal.SIGKILL)
        self.assertIn("weir: perf: ", self.finish(process, 1)[1])
        self.assertIn("processor 1023", self.call(WEIR, "perf", "--cpus", "1023,1023", status=1)[1])


unittest.main()
