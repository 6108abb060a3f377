# SPDX-License-Identifier: MIT
"""However a run ends, its report opens and its target lives."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import XSYS, only_error, read_line, run, stats, wait_until, xsys
from running import finish, processes, start_profile


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_finishes_the_report(spawn, number):
    target = spawn("cat")
    profile = start_profile(spawn, f"--pid={target.pid}")
    profile.send_signal(number)
    assert "Report: report.xsysrep" in finish(profile)[0]
    assert xsys("stats", "report.xsysrep").stderr == ""
    assert list(processes()) == [target.pid]
    assert target.poll() is None


def test_impatient_interrupts_cost_nothing(spawn):
    profile = start_profile(spawn, f"--pid={spawn('cat').pid}")
    while profile.poll() is None:
        profile.send_signal(signal.SIGINT)
        time.sleep(0.002)
    finish(profile)
    assert xsys("stats", "report.xsysrep").stderr == ""


def bpf_programs_of(pid):
    ids = set()
    for worker in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        lines = run("sh", "-c", f"cat /proc/{worker}/fdinfo/*", status=None).stdout.splitlines()
        ids |= {int(line.split()[1]) for line in lines if line.startswith("prog_id:")}
    return ids


def test_after_kill_9_all_but_the_last_2_s_opens_and_nothing_stays_loaded(spawn):
    profile = spawn(XSYS, "profile", "-r=memory", "-o", "report", "sh", "-c", "echo; exec cat")
    read_line(profile.stdout)
    started = time.monotonic()
    time.sleep(3)
    programs = bpf_programs_of(profile.pid)
    ran_s = time.monotonic() - started
    profile.kill()

    result = xsys("stats", "--format=json", "report.xsysrep")
    assert "unfinished" in result.stderr
    assert json.loads(result.stdout)["tables"]["runs"][0]["duration_s"] > ran_s - 2
    assert profile.communicate("the command lives")[0] == "the command lives"
    assert programs
    wait_until(lambda: not programs & {
        program["id"] for program in json.loads(run("bpftool", "-j", "prog", status=None).stdout)
        if "id" in program})


@pytest.fixture
def small_disk():
    Path("disk").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=64k", "small", "disk")
    yield Path("disk").resolve()
    run("umount", "--lazy", Path("disk").resolve())


def fill(disk):
    run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k", status=1)


def test_a_disk_that_fills_ends_the_run_and_keeps_what_was_written(spawn, small_disk):
    profile = spawn(XSYS, "profile", "-r=memory", "--interval=10ms", "-o", small_disk / "report",
                    "sh", "-c", "echo $$; exec >&- 2>&-; while sleep 0.01; do :; done",
                    stderr=subprocess.PIPE)
    command = int(read_line(profile.stdout))
    report = small_disk / "report.xsysrep"
    wait_until(lambda: command in processes(report=report))
    fill(small_disk)
    assert "No space left on device; it holds the run up to then" in finish(profile, status=1)[1]
    os.kill(command, 0)
    assert "[WARNING]" in xsys("stats", report).stderr
    assert command in processes(report=report)


def test_a_disk_that_is_full_is_refused_before_the_command_runs(small_disk):
    fill(small_disk)
    result = xsys("profile", "-r=memory", f"--output={small_disk}", "touch", "ran", status=1)
    assert "No space left" in only_error(result)
    assert os.listdir(small_disk) == ["filler"] and not Path("ran").exists()


def test_output_that_cannot_be_written_is_a_failure(small_disk):
    xsys("profile", "-r=memory", "-o", "report", "true")
    fill(small_disk)
    result = xsys("export", "--format=csv", "-o", small_disk / "out", "report", status=1)
    assert "No space left" in only_error(result)
    assert os.listdir(small_disk) == ["filler"]
    assert "stdout" in only_error(run("sh", "-c", f"{XSYS} stats report >/dev/full", status=1))


def test_a_reader_that_leaves_costs_no_results():
    run("sh", "-c", f"{XSYS} profile -r=memory --output=out sleep 0.2 2>&1 | true")
    assert xsys("stats", "out").stderr == ""
    assert stats("out")["process"][0]["name"] == "sleep"
