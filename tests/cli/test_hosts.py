"""Settings and counters between two hosts that share a wire and no file system."""

import os
import unittest

from harness import BUILD, REPORTER, SOURCE, WEIR, Case, launchers

FAR_SHELL = str(SOURCE / "tests/cli/far-shell")
INSTALLED = [
    str(SOURCE),
    str(BUILD),
    *(os.getenv(f"{name}5_PREFIX", "") for name in ("OMPI", "MPICH")),
]
NEAR, FAR = "192.0.2.1", "192.0.2.2"
RUN = [WEIR, "run", "--stats", "stats.json"]
OPEN_MPI_HOSTS = ["-H", "localhost:1,far:2", "-x", "MINE", "-x", "LD_PRELOAD"]
TWO_HOSTS = {
    "ompi4": ["--mca", "plm_rsh_agent", FAR_SHELL, *OPEN_MPI_HOSTS],
    "ompi5": ["--prtemca", "plm_ssh_agent", FAR_SHELL, *OPEN_MPI_HOSTS],
    "mpich": ["-launcher-exec", FAR_SHELL, "-iface", "near", "-hosts", f"localhost:1,{FAR}:2"],
}


class Hosts(Case):
    def setUp(self):
        super().setUp()
        if self.call("ip", "address", "show", "scope", "global", "up")[0]:
            self.fail("run this through ctest, in a network namespace of its own")
        far = self.start("unshare", "--net", "sh", "-c", "echo; exec cat")
        far.stdout.readline()
        self.environment |= {"FAR_HOST": str(far.pid), "INSTALLED": ":".join(INSTALLED)}
        self.call("ip", "link", "add", "near", "type", "veth", "peer", "far", "netns", far.pid)
        self.addCleanup(self.call, "ip", "link", "delete", "near")
        self.call("sh", "-c", f"ip address add {NEAR}/24 dev near && ip link set near up")
        self.far(f"ip address add {FAR}/24 dev far && ip link set far up && ip link set lo up")

    def far(self, command):
        return self.call(FAR_SHELL, "far", f"PATH=$PATH:/usr/sbin:/sbin; {command}")

    def report_from_far(self, *options, before=""):
        job = f'{before} "$0" far "WEIR_COLLECTOR=$WEIR_COLLECTOR PMI_RANK=0 PMI_SIZE=1 $1"'
        return self.call(*RUN, *options, "sh", "-c", job, FAR_SHELL, REPORTER)

    def test_settings_go_out_and_counters_come_back(self):
        mine = {"MINE": "m", "LD_PRELOAD": "libm.so.6", "WEIR_UNEXPECTED": " 2 k"}
        # A launcher may mix a rank's errors into its output.
        files = '$(ls "$1" 2>/dev/null)'
        rank = f'echo "$MINE|$LD_PRELOAD|$WEIR_UNEXPECTED|$FI_PROVIDER_PATH|{files}"; exec "$0"'
        for name, launcher in launchers().items():
            with self.subTest(name):
                output, _ = self.call(
                    *[
                        *RUN,
                        "--posted",
                        5,
                        "--pml",
                        "off",
                        "--",
                        *launcher,
                        *TWO_HOSTS[name],
                        "-wdir",
                        "/",
                    ],
                    *["-n", 3, "sh", "-c", rank, REPORTER, self.folder],
                    env=mine,
                )
                self.assert_stats(endpoints=3, matched_engine=30, peak_posted=7, missing_ranks=[])
                lines = sorted(output.splitlines())
                for line in lines:
                    self.assertRegex(line, r"^m\|.*libm.so.6.*\| 2 k\|/.*/weir\|")
                # Only the rank on this host sees the statistics file.
                self.assertEqual([line.split("|")[-1] for line in lines], ["", "", "stats.json"])

    def test_a_script_reaches_over_ipv6_alone(self):
        self.call("ip", "address", "flush", "near")
        self.call("ip", "address", "add", "2001:db8::1/64", "dev", "near", "nodad")
        self.far("ip address add 2001:db8::2/64 dev far nodad")
        # A new link takes a moment before it discovers neighbours.
        for _ in range(50):
            if "no rank" not in self.report_from_far()[1]:
                break
        self.assert_stats(missing_ranks=[], ranks=1)

    def test_a_wrong_token_or_a_silent_collector_does_not_hold_up_the_job(self):
        wrong = f"WEIR_COLLECTOR={32 * '0'}/${{WEIR_COLLECTOR#*/}};"
        for options, before in ([], wrong), (["--collect", "local"], ""):
            _, errors = self.report_from_far(*options, before=before)
            self.assert_stats(endpoints=0)
            self.assertIn("no rank used Weir", errors)
        self.report_from_far()
        self.assert_stats(endpoints=1, missing_ranks=[])

    def test_it_listens_on_the_network_only_when_it_has_to(self):
        for name in "mpirun", "srun", "job":
            self.script(name, "ss -Hlntu")
        cases = [
            (False, [*RUN, "ss", "-Hlntu"], {}),
            (False, [*RUN, "./mpirun", "-n", "2", "./job"], {}),
            (False, [*RUN, "timeout", "99", "./mpirun", "--host", "localhost:4"], {}),
            (False, [WEIR, "run", "./job"], {}),
            (False, [*RUN, "--collect", "local", "./srun"], {}),
            (True, [*RUN, "./job"], {}),
            (True, [*RUN, "./mpirun", "--host=localhost,far"], {}),
            (True, [*RUN, "./mpirun", "-f", "hosts"], {}),
            (True, [*RUN, "./mpirun"], {"PBS_NODEFILE": "nodes"}),
            (True, [WEIR, "run", "./srun"], {}),
            (True, [*RUN, "--collect", "network", "./mpirun"], {}),
        ]
        for listens, words, env in cases:
            with self.subTest(words[1:]):
                self.assertEqual(self.call(*words, env=env)[0] != "", listens)
        self.call("ip", "link", "set", "near", "down")
        self.assertEqual(self.call(*RUN, "./srun")[0], "")


unittest.main()
