# SPDX-License-Identifier: MIT
"""Memory and losses when the targets make far more events than anyone can keep."""

from .measure import MB, XSYS, Word, background, compile_workload, figure, measure, stats

SECONDS = 10


def profile(name: str, command: list[Word], *options: str) -> None:
    with background(*command) as target:
        ours = measure(XSYS, "profile", *options, f"-p={SECONDS}", "-f", "-o", "ours",
                       f"--tree={target.pid}", watch=True)
    tables = stats("ours.xsysrep")
    switches = sum(row["voluntary_switches"] + row["involuntary_switches"]
                   for row in tables["process"])
    collecting = [reading for reading in ours.readings if reading.time_s < SECONDS]
    figure(f"{name}: switches", switches / SECONDS, "/s")
    figure(f"{name}: processes", len(tables["process"]) / SECONDS, "/s")
    figure(f"{name}: memory while collecting",
           max(reading.rss_bytes + reading.map_bytes for reading in collecting) / MB, "MB",
           at_most=120)
    figure(f"{name}: events lost and counted", tables["health"][0]["lost_events"], "")


def run() -> None:
    storm: list[Word] = ["taskset", "-c", 0, compile_workload("waiting.c"), "storm"]
    profile("Switch storm", storm)
    profile("Switch storm, -t=sched", storm, "-t=sched")
    profile("Fork storm", ["sh", "-c", "while :; do /bin/true; done"])
