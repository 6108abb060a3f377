# SPDX-License-Identifier: MIT
"""The process table against getrusage."""

import json

import pytest

from harness import stats, workload, xsys


def run_children(count, cpu_ms, pages, threads):
    result = xsys("profile", "-r=os,memory", "-o", "report", workload("rusage.c"),
                  count, cpu_ms, pages, threads)
    truth = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    rows = {row["pid"]: row for row in stats("report.xsysrep")["process"]}
    assert len(truth) == count
    return [(child, rows[child["pid"]]) for child in truth]


@pytest.mark.parametrize("threads", [1, 4])
def test_totals_match_getrusage(threads):
    ((truth, row),) = run_children(1, 700, 20000, threads)
    assert row["cpu_s"] == pytest.approx(truth["cpu_s"], rel=0.02)
    assert row["user_s"] + row["system_s"] == pytest.approx(row["cpu_s"])
    assert row["minor_faults"] == pytest.approx(truth["minor_faults"], rel=0.02)
    assert row["rss_peak_bytes"] == pytest.approx(truth["rss_peak_bytes"], rel=0.02)
    switches = row["voluntary_switches"] + row["involuntary_switches"]
    assert switches == pytest.approx(truth["switches"], abs=2 * threads + 2)


def test_processes_that_live_5_ms_are_all_counted():
    children = run_children(40, 5, 100, 1)
    for truth, row in children:
        assert row["minor_faults"] == pytest.approx(truth["minor_faults"], rel=0.02)
    assert sum(row["cpu_s"] for _, row in children) == pytest.approx(
        sum(truth["cpu_s"] for truth, _ in children), rel=0.02)
