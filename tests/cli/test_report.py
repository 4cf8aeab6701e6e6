"""weir report: its words, its advice, its page, and the files that it refuses."""

import json
import re
import unittest
from html.parser import HTMLParser

from harness import SAMPLES, TALKER, WEIR, Case, fields

STORED = json.loads((SAMPLES / "stats-1.json").read_text())
COUNTERS = [name for name in list(STORED)[4:] if not name.startswith("missing")]
HEALTHY = STORED | {"missing_ranks": [], "missing_endpoints": [], "endpoints": 3}
HEALTHY |= {"matched_engine": 10000, "sent_eager": 10000, "peak_posted": 6}
MARKUP = '<script>alert(1)</script>"><img src=x>&amp;'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


class Report(Case):
    def explain(self, path="stats.json"):
        """The text on one line. The page is kept."""
        output, errors = self.call(WEIR, "report", path, "--html", "page.html")
        self.assertEqual(errors, "")
        self.page = Page((self.folder / "page.html").read_text())
        return " ".join(output.split())

    def report(self, **changes):
        (self.folder / "stats.json").write_text(json.dumps(HEALTHY | changes))
        return self.explain()

    def test_a_real_run(self):
        self.call(WEIR, "run", "--stats", "stats.json", TALKER)
        text = self.explain()
        self.assertIn("Weir sent 100 messages", text)
        self.assertIn("Weir carried 100 messages", text)
        self.assertIn("the defaults suffice", text)
        self.assertNotIn("partial", text)
        self.call(WEIR, "run", "--stats", "stats.json", "--posted", 0, TALKER)
        self.assertIn("1. Use --posted 1024, which is the default.", self.explain())
        self.call(WEIR, "run", "--stats", "stats.json", "true")
        self.assertIn("no rank used Weir", self.explain())

    def test_a_stored_file_with_missing_ranks(self):
        text = self.explain(SAMPLES / "stats-1.json")
        for words in "are partial", "Ranks 1, 2 gave no final", "leave out", "matched 10 messages":
            self.assertIn(words, text)
            self.assertIn(words, self.page.text)
        self.assertNotIn("collective call", text)

    def test_a_file_of_the_first_release_claims_nothing_that_it_lacks(self):
        text = self.explain(SAMPLES / "stats-of-0.1.0.json")
        for words in "had 2 ranks", "defaults suffice", "sent 600 messages", "stepped in 146 times":
            self.assertIn(words, text)
            self.assertIn(words, self.page.text)
        self.assertNotRegex(text, "partial|spent waiting|Sizes|served|No data moved")
        self.call(WEIR, "run", "--stats", "stats.json", TALKER)
        stored = json.loads((SAMPLES / "stats-of-0.1.0.json").read_text())
        self.assertEqual(fields(stored) - fields(self.assert_stats(format=1)), set())

    def waiting(self, shares, seconds=10):
        ranks = [
            {
                "rank": rank,
                "host": "n",
                "counters": {
                    "sampled_ns": seconds * 10**9,
                    "wait_reduction_ns": seconds * share * 10**7,
                },
            }
            for rank, share in enumerate(shares)
        ]
        totals = {name: sum(r["counters"][name] for r in ranks) for name in ranks[0]["counters"]}
        return self.report(ranks=len(ranks), endpoints=len(ranks), by_rank=ranks, **totals)

    def test_waits_are_told_by_rank_and_kind(self):
        text = self.waiting([10, 20])
        for words in "ran for 20 s, and spent 15%", "reductions 3 s 15.0%", "defaults suffice":
            self.assertIn(words, text)
        self.assertIn("rank 1 20.0% most in reductions", text)
        self.assertIn("little to gain", self.waiting([1, 2]))
        self.assertIn("1. Give rank 617 less work", self.waiting(617 * [50] + [2] + 382 * [55]))
        self.assertIn("rank 617: 2.0%", self.page.text)
        self.assertLess(self.page.tags.count("rect"), 200)
        # A coordinator waits for all, and nobody is to blame.
        self.assertIn("defaults suffice", self.waiting([99, 10, 10, 12]))

    def test_a_short_run_gets_no_advice_from_its_samples(self):
        ranks = [
            {"rank": r, "host": "n", "counters": {"sampled_ns": 10**7, "wait_send_ns": r * 10**7}}
            for r in range(2)
        ]
        text = self.report(by_rank=ranks, sampled_ns=2 * 10**7, wait_send_ns=10**7)
        self.assertRegex(text, "defaults suffice.*rough in so short a run")

    def test_every_counter_is_told(self):
        self.call(WEIR, "run", "--stats", "stats.json", TALKER)
        current = json.loads((self.folder / "stats.json").read_text())
        names = [name for name, value in current.items() if type(value) is int][3:]
        self.assertLessEqual(set(COUNTERS), set(names))
        values = {name: 101 + i for i, name in enumerate([*names, "from_the_future"])}
        values["matched_engine"] = 900 + values["matched_by_sender"]
        values["message_bytes"] = 800 + values["background_received_bytes"]
        text = self.report(**values, adapter="layer", a_list=[1])
        values["matched_engine"] = 900
        self.assertEqual([name for name, value in values.items() if f" {value}" not in text], [])
        self.assertIn("as a layer", text)

    def test_each_cause_has_its_advice(self):
        cases = [
            ("--posted 8192.", {"spilled_posted": 4000, "peak_posted": 4096}),
            ("--posted 1048576, which is the most", {"spilled_posted": 4000, "peak_posted": 2**63}),
            ("--posted 1024,", {"spilled_posted": 7, "spilled_unexpected": 900, "peak_posted": 2}),
            ("--unexpected 2048.", {"spilled_unexpected": 500, "peak_unexpected": 1500}),
            ("--unexpected-memory 1024MiB", {"peak_unexpected_bytes": 240 << 20}),
            ("cross-memory attach", {"staged_bytes": 1 << 30}),
            ("buffers can be pinned", {"staged_bytes": 1 << 30, "registrations": 1}),
            ("pinned again and again", {"registrations": 900, "registration_wait_ns": 10**9}),
            ("pinned again and again", {"firehose_moves": 9000}),
            ("weir-dpu runs on every host", {"dpu_fallbacks": 1}),
            ("predefined reductions", {"library_collectives": 9000, "collectives": 10}),
            ("a core free", {"service_runs": 9000}),
        ]
        everything = {}
        for advice, counters in cases:
            with self.subTest(advice):
                text = self.report(**counters)
                self.assertIn(advice, text)
                self.assertNotRegex(text, "suffice| 2\\. ")
                everything |= counters
        advice = self.report(**everything).split("What to change")[1].split("What Weir")[0]
        self.assertEqual(re.findall(r" (\d)\. ", advice), ["1", "2", "3"])

    def test_trifles_get_no_advice(self):
        self.assertIn(
            "defaults suffice", self.report(spilled_posted=9, service_runs=9, staged_bytes=9)
        )
        self.assertIn("defaults suffice", self.report(staged_bytes=1 << 30, tcp_bytes=1 << 30))
        self.assertIn("keep this run's settings", self.report(peak_posted=5000))
        self.assertIn("nothing to judge", self.report(**dict.fromkeys(COUNTERS, 0)))

    def test_one_rank_among_many_stands_out(self):
        ranks = [
            {"rank": r, "host": f"n{r // 100}", "counters": {"sent_eager": 5}} for r in range(5000)
        ]
        ranks[4321]["counters"]["sent_rendezvous"] = 995
        text = self.report(ranks=5000, by_rank=ranks[::-1])
        self.assertIn("on 50 hosts", text)
        self.assertIn("Messages sent 5 5 1,000 rank 4321 on n43", text)
        self.assertIn("rank 4321: 1,000", self.page.text)
        self.assertLess(self.page.tags.count("rect"), 200)

    def test_names_stay_text_and_the_page_needs_nothing_else(self):
        name = MARKUP + "\x1b[2J%s"
        ranks = [{"rank": r, "host": name, "counters": {"sent_eager": r}} for r in range(2)]
        text = self.report(job=name, adapter=name, by_rank=ranks, **{name: 7})
        self.assertEqual(text.count(MARKUP + "?[2J%s"), 4)
        self.assertEqual(self.page.text.count(MARKUP + "?[2J%s"), 5)
        self.assertIn("svg", self.page.tags)
        self.assertEqual({"script", "img", "link"} & set(self.page.tags), set())
        self.assertEqual({"src", "href"} & self.page.attributes, set())

    def test_any_spelling_of_the_same_json(self):
        expected = self.report()
        sorted_keys = json.dumps(HEALTHY, indent="\t", sort_keys=True)
        for text in (
            "\ufeff" + sorted_keys.replace("\n", "\r\n"),
            sorted_keys.replace("10000", "1e4"),
        ):
            (self.folder / "stats.json").write_text(text)
            self.assertEqual(self.explain(), expected)
        output, _ = self.call("sh", "-c", 'cat stats.json | "$0" report -', WEIR)
        self.assertEqual(" ".join(output.split()), expected)

    def test_other_files_are_refused_with_the_reason(self):
        good = json.dumps(HEALTHY, indent=1)
        cases = [
            ("is empty", ""),
            ("line 3: not JSON", good[:30]),
            ("not JSON", good + good),
            ("not JSON", 9999 * "["),
            ("not UTF-8", "\0".join(good)),
            ("holds no statistics", "null"),
            ("holds no statistics", "[1]"),
            ("holds no statistics", (SAMPLES / "size-1.json").read_text()),
            ("upgrade Weir", {"format": 2}),
            ('"sent_eager" has -1', {"sent_eager": -1}),
            ('"sent_eager" has "12"', {"sent_eager": "12"}),
            ('"ranks" has 1.5', {"ranks": 1.5}),
            ('"missing_ranks" has 1', {"missing_ranks": 1}),
            ('"by_rank" has null', {"by_rank": [None]}),
        ]
        for message, content in cases:
            with self.subTest(message):
                text = content if isinstance(content, str) else json.dumps(HEALTHY | content)
                (self.folder / "bad").write_text(text)
                output, errors = self.call(WEIR, "report", "bad", "--html", "page", status=1)
                self.assertIn(message, errors)
                self.assertEqual((output, (self.folder / "page").exists()), ("", False))
        self.assertIn("Is a directory", self.call(WEIR, "report", ".", status=1)[1])

    def test_the_page_goes_only_where_it_can(self):
        self.report()
        for page, status in ("./stats.json", 2), ("no/such", 2), ("/dev/full", 1):
            _, errors = self.call(WEIR, "report", "stats.json", "--html", page, status=status)
            self.assertIn("--html", errors)
        self.assert_stats(sent_eager=10000)


unittest.main()
