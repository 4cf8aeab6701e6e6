#!/usr/bin/env python3
"""overhead.py WEIR [ROUNDS]: what tracing and watching add to 8-byte latency. Fails above 10%."""

import json
import statistics
import subprocess
import sys
import tempfile

TARGET = 1.10


def latency(weir: str, *options: str) -> float:
    words = [weir, "perf", "latency", "--size", "8", "--count", "40000", "--json", *options]
    return float(json.loads(subprocess.check_output(words))["results"][0]["median_ns"])


def traced(weir: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return latency(weir, "--trace", folder)


def watched(weir: str) -> float:
    with subprocess.Popen([weir, "top"], stdout=subprocess.DEVNULL) as top:
        try:
            return latency(weir)
        finally:
            top.terminate()


def main(weir: str, rounds: str = "15") -> int:
    # Latency drifts as virtual processors move, so each run is compared with its neighbour.
    runs = [(traced(weir), latency(weir), watched(weir)) for _ in range(int(rounds))]
    tracing = statistics.median(run[0] / run[1] for run in runs)
    watching = statistics.median(run[2] / run[1] for run in runs)
    print(f"plain: {statistics.median(run[1] for run in runs):.0f} ns")
    print(f"with --trace: {tracing - 1:+.1%}\nunder weir top: {watching - 1:+.1%}")
    return int(max(tracing, watching) > TARGET)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
