# SPDX-License-Identifier: MIT
"""What -r=os,memory costs: at rest, per context switch beside runqlat, and to start and stop."""

import contextlib
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path
from typing import Iterator

from .measure import MB, XSYS, Word, background, figure, kernel_bpf_statistics, measure

PROFILE: list[Word] = [XSYS, "profile", "-r=os,memory", "--force", "-o", "report"]
REPORT = Path("report.xsysrep")
ROUNDS = 9


@contextlib.contextmanager
def collecting(seconds: dict[str, list[float]]) -> Iterator[None]:
    """Collection has begun when the report has its first chunk."""
    REPORT.unlink(missing_ok=True)
    start = time.monotonic()
    with background(*PROFILE, stderr=subprocess.DEVNULL) as xsys:
        while not (REPORT.exists() and REPORT.stat().st_size > 100):
            if xsys.poll() is not None:
                raise RuntimeError("xsys did not start")
            time.sleep(0.002)
        seconds["start"].append(time.monotonic() - start)
        yield
        start = time.monotonic()
        xsys.send_signal(signal.SIGINT)
        xsys.communicate()
        seconds["stop"].append(time.monotonic() - start)


def round_trip_us() -> float:
    """On one core, so that the time is that of the switches and not of waking a core."""
    output = measure("taskset", "-c", 0, "perf", "bench", "sched", "pipe", "-l", 100_000).stdout
    return float(re.findall(r"([\d.]+) usecs/op", output)[0])


def run() -> None:
    with kernel_bpf_statistics():
        quiet = measure(*PROFILE, "-p=20", watch=True)
    figure("CPU at rest", 100 * quiet.warm_core_share(2), "% of a core", at_most=0.3)
    figure("Memory, with BPF maps", quiet.memory_bytes / MB, "MB", at_most=50)

    seconds: dict[str, list[float]] = {"start": [], "stop": []}
    alone, ours, theirs = [], [], []
    for _ in range(ROUNDS):
        alone.append(round_trip_us())
        with collecting(seconds):
            ours.append(round_trip_us())
        with background("stdbuf", "-oL", "runqlat") as runqlat:
            assert runqlat.stdout and "Tracing" in runqlat.stdout.readline()
            theirs.append(round_trip_us())
    figure("perf bench sched pipe", min(ours), "us", peer=("runqlat", min(theirs)), at_most=1)
    figure("perf bench sched pipe", min(ours), "us", peer=("no tool", min(alone)))
    for step, times in seconds.items():
        figure(f"Time to {step}", statistics.median(times), "s", at_most=0.5)
