"""tests/support/no-skips lets a group pass only if every skip has its excuse."""

import os
import subprocess
import unittest
from pathlib import Path

NO_SKIPS = Path(__file__).resolve().parents[1] / "support/no-skips"
RUN, SKIPPED = "[ RUN      ] a\n", "[  SKIPPED ] a\n"
SUMMARY = "[  SKIPPED ] 1 test(s), listed below:\n" + SKIPPED
LIMIT, SKIP = "LIMIT: no such system call\n", "SKIP: no such library\n"


def status_of(output, status, complete):
    return subprocess.run(
        [NO_SKIPS, "sh", "-c", 'printf %s "$0" >&2; exit "$1"', output, str(status)],
        env={**os.environ, "TEST_COMPLETE": complete},
        capture_output=True,
        check=False,
    ).returncode


class NoSkips(unittest.TestCase):
    def test_verdicts(self):
        for output, status, for_a_user, in_ci in (
            ("fine\n", 0, 0, 0),
            ("broken\n", 3, 3, 3),
            (RUN + SKIPPED + SUMMARY, 0, 1, 1),
            (RUN + SKIP + SKIPPED + SUMMARY, 0, 1, 1),
            (RUN + LIMIT + SKIPPED + SUMMARY, 0, 0, 0),
            (RUN + LIMIT + SKIPPED + RUN + SKIPPED + SUMMARY, 0, 1, 1),
            ("OK (skipped=1)\n", 0, 1, 1),
            ("", 77, 1, 1),
            (LIMIT, 77, 77, 77),
            (SKIP, 77, 77, 1),
            ("..." + SKIP, 0, 0, 1),
        ):
            with self.subTest(output=output, status=status):
                self.assertEqual(status_of(output, status, ""), for_a_user)
                self.assertEqual(status_of(output, status, "1"), in_ci)


unittest.main()
