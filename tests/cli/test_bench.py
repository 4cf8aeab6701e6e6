"""bench/compare sets only those times side by side that come from cores placed alike."""

import runpy
import unittest

from harness import SOURCE

COMPARE = runpy.run_path(str(SOURCE / "bench/compare"))
SIBLINGS, NEAR, FAR = 28, 70, 280


def samples(unit="ns", case="case", **stacks):
    return [
        COMPARE["Sample"](case, stack, value, unit, crossing)
        for stack, runs in stacks.items()
        for crossing, value in runs
    ]


class Placement(unittest.TestCase):
    def check(self, runs, row, starred=()):
        self.assertEqual(COMPARE["tabulate"](runs)["case"], row)
        self.assertEqual(COMPARE["unmatched"](runs), {("case", stack) for stack in starred})

    def test_a_lucky_run_counts_for_neither_side(self):
        lucky, plain = [(SIBLINGS, 100), (NEAR, 420), (NEAR + 20, 400)], [(NEAR - 10, 300)]
        self.check(samples(weir=lucky, peer=plain), {"weir": 400, "peer": 300})
        self.check(samples(weir=plain, peer=lucky), {"weir": 300, "peer": 400})

    def test_the_nearest_shared_placement_counts(self):
        runs = samples(weir=[(FAR, 500), (NEAR, 90)], peer=[(NEAR, 110), (FAR, 450)])
        self.check(runs, {"weir": 90, "peer": 110})

    def test_a_time_without_its_like_is_marked(self):
        runs = samples(weir=[(NEAR, 90)], peer=[(FAR, 450)])
        self.check(runs, {"weir": 90, "peer": 450}, starred=["weir"])

    def test_each_case_is_judged_alone(self):
        other = samples(case="other", weir=[(FAR, 500)], peer=[(FAR, 450)])
        runs = samples(weir=[(NEAR, 90), (FAR, 500)], peer=[(NEAR, 110), (FAR, 450)])
        self.check(runs + other, {"weir": 90, "peer": 110})

    def test_an_overlap_is_the_median_of_every_run(self):
        runs = samples("%", weir=[(SIBLINGS, 99), (NEAR, 90), (FAR, 95)], peer=[(NEAR, 1)])
        self.check(runs, {"weir": 95, "peer": 1})

    def test_ranks_that_share_no_memory(self):
        self.check(samples(weir=[(0, 900), (0, 800)], peer=[(0, 700)]), {"weir": 800, "peer": 700})


class Ratios(unittest.TestCase):
    def test_each_library_is_set_against_its_own_fastest_setting(self):
        debian = COMPARE["DEBIAN"]
        stock = {f"{debian}-ob1": 400, f"{debian}-ucx": 200, "mpich4-ucx": 100, "mpich5": 50}
        row = stock | {"weir": 100, "weir-mpich4": 300, "weir-mpich5": 200, "weir-other": 1}
        expected = {"best": 2, debian: 0.5, "mpich4": 3, "mpich5": 4}
        self.assertEqual(COMPARE["ratios"](row), expected)

    def test_a_side_alone_has_none(self):
        self.assertEqual(COMPARE["ratios"]({"weir": 1}), {})
        self.assertEqual(COMPARE["ratios"]({"ompi4-ob1": 1}), {})


if __name__ == "__main__":
    unittest.main()
