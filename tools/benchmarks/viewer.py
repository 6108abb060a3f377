# SPDX-License-Identifier: MIT
"""The HTML page of a report with a million events, in headless Chromium without a GPU."""

import json
import statistics
from pathlib import Path

from .measure import MB, ROOT, XSYS, figure, install, measure


def run() -> None:
    install("full", "npm")
    measure(ROOT / "build/tests/tools/generate_report", "--events=1000000", "large.xsysrep")
    export = measure(XSYS, "export", "--format=html", "-o", "large.html", "large.xsysrep")
    ms = json.loads(measure("node", Path(__file__).with_suffix(".js"), "large.html").stdout)
    redraws = statistics.quantiles(ms["redraws"], n=20)

    figure("Writing the page", export.wall_s, "s")
    figure("Size of the page", Path("large.html").stat().st_size / MB, "MB")
    figure("Interactive, opened on the Overview", ms["overview"] / 1e3, "s", at_most=3)
    figure("Interactive, opened on the Timeline", ms["timeline"] / 1e3, "s", at_most=3)
    figure("Timeline, from key to frame, median", redraws[9], "ms", at_most=50)
    figure("Timeline, from key to frame, 95th percentile", redraws[18], "ms", at_most=50)
    for key, name in [("events", "Opening Events"), ("sort", "Sorting them by duration"),
                      ("search", "Searching them"), ("functions", "Opening Functions")]:
        figure(name, ms[key], "ms")
