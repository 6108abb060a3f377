# SPDX-License-Identifier: MIT
"""Blocked time, long system calls and scheduling spans, against a program's own clocks."""

import json
import os
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from harness import XSYS, folded, process_state, read_line, stats, wait_until, workload, xsys

REPORT = "report.xsysrep"
QUIET = "-Wno-unused-parameter"
both_paths = pytest.mark.parametrize("without", ["", "sched_exit_tp"])


def run_mixed(*options):
    result = xsys("profile", *options, "-o", REPORT, workload("waiting.c", QUIET), "mixed")
    return json.loads(result.stdout.splitlines()[0])


def main_thread(table, truth):
    (row,) = [row for row in stats(REPORT)[table] if row["tid"] == truth["pid"]]
    return row


def blocked_s(function):
    return sum(n for stack, n in folded(REPORT, "--type=offcpu") if function in stack) / 1e6


@both_paths
def test_known_times_within_5_percent(without, monkeypatch):
    monkeypatch.setenv("XSYS_WITHOUT", without)
    truth = run_mixed("-r=cpu,offcpu", "-F=999")
    assert main_thread("threads", truth)["on_cpu_s"] == pytest.approx(truth["cpu_s"], rel=0.05)
    assert blocked_s("naps") == pytest.approx(truth["nap_s"], rel=0.05)
    assert blocked_s("reads_pipe") == pytest.approx(truth["pipe_s"], rel=0.05)
    waits = {row["function"]: row for row in stats(REPORT)["waits"]}
    assert (waits["naps"]["waker"], waits["naps"]["waits"]) == ("[timer]", 20)
    assert (waits["reads_pipe"]["waker"], waits["reads_pipe"]["call"]) == ("answerer", "read")
    for stack, _ in folded(REPORT, "--type=offcpu"):
        if "naps" in stack:
            assert stack[1] == "_start" and "hrtimer_nanosleep_[k]" in stack
            assert not any("bpf" in frame for frame in stack)


def test_waits_below_the_threshold_count_without_a_stack():
    truth = run_mixed("-r=offcpu", "--offcpu-threshold=2s")
    (process,) = stats(REPORT)["process"]
    assert blocked_s("naps") == 0
    assert process["short_waits_s"] >= 0.95 * (truth["nap_s"] + truth["pipe_s"])


def test_waiting_for_a_cpu_is_not_blocked_time():
    split = workload("split.c")
    xsys("profile", "-r=offcpu", "--offcpu-threshold=100us", "-o", REPORT, "taskset", "-c",
         min(os.sched_getaffinity(0)), "sh", "-c", f"{split} 400 1 & {split} 400 1; wait")
    tables = stats(REPORT)
    for process in (row for row in tables["process"] if row["name"] == "split"):
        (thread,) = [row for row in tables["threads"] if row["pid"] == process["pid"]]
        assert thread["runnable_s"] == pytest.approx(process["runqueue_s"], rel=0.05)
        assert thread["runnable_s"] > 0.25 > 0.05 > thread["blocked_s"]


@both_paths
def test_thread_that_sleeps_through_the_run(without, spawn, monkeypatch):
    monkeypatch.setenv("XSYS_WITHOUT", without)
    target = spawn(workload("stuck.c", QUIET), "sleep")
    read_line(target.stdout)
    xsys("profile", "-r=offcpu", "-t=osrt,sched", "-p=1", "-o", REPORT, f"--pid={target.pid}")
    tables = stats(REPORT)
    assert 2 <= blocked_s("inner") <= 2 * tables["runs"][0]["duration_s"]
    assert [(row["syscall"], row["calls"]) for row in tables["syscalls"]] in (
        [("pause", 2)], [("ppoll", 2)])
    assert [row["blocked_s"] >= 1 for row in tables["sched"]] == [True, True]


@both_paths
def test_waits_that_end_while_the_run_does(without, monkeypatch):
    monkeypatch.setenv("XSYS_WITHOUT", without)
    xsys("profile", "-r=offcpu", "-p=2", "-o", REPORT, workload("waiting.c", QUIET), "staggered")
    xsys("export", "--format=sqlite", "-o", "report.db", REPORT)
    rows = sqlite3.connect("report.db").execute(
        "SELECT sum(blocked_ns) FROM waits JOIN stack_frames USING (stack_id) "
        "WHERE function = 'first_wait' GROUP BY thread_id").fetchall()
    # Some 20 end at the critical moment. Other tracers too miss a rare switch on some kernels.
    assert 496 <= len(rows) <= 500
    assert max(rows)[0] <= stats(REPORT)["runs"][0]["duration_s"] * 1e9


def test_system_calls_that_return_while_the_run_ends():
    xsys("profile", "-s=none", "-t=osrt", "-p=2", "-o", REPORT, workload("waiting.c", QUIET),
         "staggered")
    calls = {row["syscall"]: row["calls"] for row in stats(REPORT)["syscalls"]}
    assert calls["clock_nanosleep"] == 500 + 1


def test_long_system_calls_are_events_with_stacks():
    truth = run_mixed("-s=none", "-t=osrt", "--osrt-threshold=45ms")
    xsys("export", "--format=chrome", "-o", "trace.json", REPORT)
    naps = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"]
            if event.get("name") == "clock_nanosleep" and event["tid"] == truth["pid"]]
    assert len(naps) == 20 and all(event["dur"] >= 50000 for event in naps)
    assert '"naps' in Path("trace.json").read_text()
    assert "getpid" not in {row["syscall"] for row in stats(REPORT)["syscalls"]}


def test_scheduling_spans_add_up():
    truth = run_mixed("-s=none", "-t=sched")
    row = main_thread("sched", truth)
    assert row["running_s"] == pytest.approx(truth["cpu_s"], rel=0.1)
    assert row["blocked_s"] == pytest.approx(truth["nap_s"] + truth["pipe_s"], rel=0.1)


def test_overload_is_counted_and_shown(spawn):
    storm = spawn(workload("waiting.c", QUIET), "storm")
    read_line(storm.stdout)
    profiler = spawn(XSYS, "profile", "-t=sched,osrt", "--osrt-threshold=1ns", "-o", REPORT,
                     f"--pid={storm.pid}", stderr=subprocess.PIPE)
    assert "profiling" in read_line(profiler.stderr)
    os.killpg(profiler.pid, signal.SIGSTOP)

    def switches():
        status = Path(f"/proc/{storm.pid}/status").read_text()
        return int(status.split("voluntary_ctxt_switches:")[1].split()[0])

    start = switches()
    wait_until(lambda: switches() > start + 30000, 90)
    os.killpg(profiler.pid, signal.SIGCONT)
    time.sleep(0.3)
    profiler.terminate()
    summary = profiler.communicate(timeout=60)[0]
    lost = stats(REPORT)["health"][0]["lost_events"]
    assert lost > 0 and f"{lost:,} events lost" in summary
    assert process_state(storm.pid) in "RS"
