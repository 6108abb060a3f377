# SPDX-License-Identifier: MIT
"""launch, start, stop, cancel and shutdown; --delay and --max-report-size."""

import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from device_doubles import ascend
from harness import (WORKLOADS, XSYS, folded, only_error, process_state, read_line, stats,
                     wait_until, workload, xsys)
from running import AS_NOBODY, NOBODY, UNDER_SUDO, finish, processes

OBEDIENT = [sys.executable, "-S", WORKLOADS / "obedient.py"]


@pytest.fixture(autouse=True)
def sockets(tmp_path, monkeypatch):
    path = tmp_path / ("sockets-" + "x" * 100)
    monkeypatch.setenv("XSYS_RUNTIME_DIR", str(path))
    return path


def launch(spawn, *options, command="launch", **popen):
    """Returns xsys, whose stdin and stdout are the workload's, and the workload's pid."""
    child = spawn(XSYS, command, "-r=memory", *options, *OBEDIENT, stderr=subprocess.PIPE, **popen)
    return child, int(read_line(child.stdout))


def tell(child, line):
    print(line, file=child.stdin, flush=True)
    return read_line(child.stdout)


def test_each_report_holds_only_its_own_time(spawn, sockets):
    child, pid = launch(spawn)
    for name, seconds in ("first", 0.3), ("second", 0.1):
        tell(child, "burn 0.2")
        assert f"{name}.xsysrep" in xsys("start", "-o", name).stderr
        tell(child, f"burn {seconds}")
        assert f"Report: {Path(name).resolve()}.xsysrep" in xsys("stop").stdout
        assert processes(report=name)[pid]["cpu_s"] == pytest.approx(seconds, abs=0.04)
    print("exit 7", file=child.stdin, flush=True)
    assert finish(child, status=7)[0] == ""
    assert not list(sockets.iterdir())


def test_a_probed_file_is_relative_to_the_subcommand_that_names_it(spawn):
    Path("other").mkdir()
    shutil.copy(workload("vm_phases.c"), "job")
    child = spawn(XSYS, "launch", "-r=memory", "--probe=./job:spin", "sh", "-c",
                  "echo; read line; ./job 2")
    read_line(child.stdout)
    xsys("start", "--probe=../job:nap", "-o", "report", cwd="other")
    print(file=child.stdin, flush=True)
    finish(child)
    assert {row["function"]: row["calls"] for row in stats("other/report")["api"]} == {
        "spin": 2, "nap": 2}


def test_a_late_start_has_whole_python_stacks(spawn):
    child, _ = launch(spawn, "-r=cpu", "-F=499")
    for name in "ab":
        xsys("start", "-o", name)
        tell(child, "burn 0.2")
        xsys("stop")
        stacks = folded(name)
        in_burn = sum(n for stack, n in stacks if stack[1] == "_start"
                      and any(frame.startswith("burn (") for frame in stack))
        assert in_burn > 0.8 * sum(n for _, n in stacks)


def test_orphans_stay_targets_from_one_collection_to_the_next(spawn):
    child, pid = launch(spawn)
    orphan = int(tell(child, "orphan"))
    tell(child, "burn 0")  # By then its parent is gone.
    for name in "ab":
        xsys("start", "-o", name)
        xsys("stop")
        assert set(processes(report=name)) == {pid, orphan}


def test_options_of_start_replace_those_of_launch(spawn):
    launch(spawn, "-o", "usual", "--interval=50ms")
    Path("elsewhere").mkdir()
    xsys("start", "-r=os", "--output=results", cwd="elsewhere")
    xsys("stop")
    xsys("start", cwd="elsewhere")
    xsys("stop")
    (result,) = Path("elsewhere/results").iterdir()
    assert (result / "summary.txt").exists()
    for report, types in (result, "os"), ("usual.xsysrep", "memory"):
        facts = {row["fact"]: row["value"] for row in stats(report)["facts"]}
        assert (facts["collected"], facts["counter interval"]) == (types, "50 ms")


def test_start_replaces_the_devices_of_launch(spawn):
    child, _ = launch(spawn, "-d=0", env=ascend())
    for name, options, device in ("other", ["-d=1"], 1), ("usual", [], 0):
        xsys("start", "-o", name, *options)
        tell(child, "burn 0.3")
        xsys("stop")
        assert [str(row["device"]) for row in stats(name)["device_dram"]] == [str(device)]


def test_the_traces_of_start_leave_the_probes_of_launch(spawn):
    child = spawn(XSYS, "launch", "-r=memory", f"--probe={workload('vm_phases.c')}:nap", "sh", "-c",
                  'echo; read line; "$0" 2', workload("vm_phases.c"))
    read_line(child.stdout)
    xsys("start", "-t=osrt", "-o", "report")
    print(file=child.stdin, flush=True)
    finish(child)
    assert [(row["function"], row["calls"]) for row in stats("report")["api"]] == [("nap", 2)]


def test_cancel_leaves_nothing(spawn, sockets):
    launch(spawn)
    for options in [], ["-o", "report"], ["--delay=1h"]:
        xsys("start", *options)
        xsys("cancel")
        assert list(Path.cwd().iterdir()) == [sockets]


def test_shutdown_keeps_the_report_and_the_command(spawn):
    child, pid = launch(spawn, "--session=job")
    xsys("start", "--session=job", "-o", "report")
    assert "report.xsysrep" in xsys("shutdown", "--session=job").stdout
    assert child.wait(30) == 0
    assert tell(child, "burn 0") == "done"
    assert pid in processes()
    assert "no session 'job'" in only_error(xsys("stop", "--session=job", status=1))


@pytest.mark.parametrize("end", ["exit", "signal"])
def test_the_end_of_a_session_finishes_its_report(spawn, end):
    child, pid = launch(spawn)
    xsys("start", "-o", "report")
    if end == "signal":
        child.send_signal(signal.SIGTERM)
        child.wait(30)
    assert "report.xsysrep" in finish(child)[0]
    assert xsys("stats", "report.xsysrep").stderr == "" and pid in processes()


def test_a_duration_ends_the_collection_but_not_the_session(spawn):
    child, _ = launch(spawn)
    xsys("start", "-p=1", "-o", "report")
    while "Report: " not in read_line(child.stdout):
        pass
    assert "its last report is" in only_error(xsys("stop", status=1))
    xsys("start", "-o", "next")


def test_a_refused_request_leaves_the_session_usable(spawn):
    _, pid = launch(spawn)
    Path("taken.xsysrep").write_text("mine")
    assert "start it first" in only_error(xsys("stop", status=1))
    assert "exists" in only_error(xsys("start", "-o", "taken", status=1))
    assert "unavailable" in only_error(xsys("start", "-r=dvpp", status=1))
    assert "not both" in only_error(xsys("start", "-o", "a", "--output=b", status=2))
    assert "goes to launch" in only_error(xsys("start", "python3", status=2))
    assert xsys("start", "--quiet", "-o", "report").stderr == ""
    assert "stop or cancel" in only_error(xsys("start", status=1))
    xsys("stop")
    assert pid in processes() and Path("taken.xsysrep").read_text() == "mine"


def test_sessions_are_apart_and_their_names_unique(spawn):
    pids = {name: launch(spawn, f"--session={name}")[1] for name in "ab"}
    assert "exists" in only_error(xsys("launch", "--session=a", "touch", "ran", status=1))
    assert "letters" in only_error(xsys("launch", "--session=../a", "touch", "ran", status=2))
    assert not Path("ran").exists()
    for name in pids:
        xsys("start", f"--session={name}", "-o", name)
    for name, pid in pids.items():
        xsys("stop", f"--session={name}")
        assert set(processes(report=name)) == {pid}


def test_a_running_tree_can_be_the_target_and_start_waits_for_it(spawn):
    target = spawn(*OBEDIENT)
    read_line(target.stdout)
    spawn(XSYS, "launch", "-r=memory", f"--tree={target.pid}")
    xsys("start", "-o", "report")
    xsys("shutdown")
    assert set(processes()) == {target.pid}


def test_a_killed_session_harms_neither_its_command_nor_the_next(spawn):
    child, _ = launch(spawn)
    xsys("start", "-o", "report")
    child.kill()
    wait_until(lambda: "no session" in xsys("cancel", status=None).stderr)
    assert tell(child, "burn 0") == "done"
    launch(spawn)
    xsys("shutdown")


def test_the_socket_is_private(spawn, sockets):
    launch(spawn, env=UNDER_SUDO | {"XSYS_RUNTIME_DIR": str(sockets)})
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (sockets, sockets / "default.sock")]
    assert modes == [0o700, 0o600] and sockets.stat().st_uid == 0
    assert "only its owner" in only_error(xsys("shutdown", prefix=AS_NOBODY, status=1))
    xsys("start", "-o", "report")
    assert Path("report.xsysrep").stat().st_uid == NOBODY
    sockets.chmod(0o755)
    assert "not private" in only_error(xsys("stop", status=1))
    assert "not private" in only_error(xsys("launch", "--session=b", "true", status=1))


def test_a_link_in_place_of_the_sockets_directory_is_refused(sockets):
    os.mkdir("elsewhere", 0o700)
    sockets.symlink_to("elsewhere")
    assert "cannot open" in only_error(xsys("launch", "touch", "ran", status=1))
    assert not os.listdir("elsewhere") and not Path("ran").exists()


def test_a_silent_or_garbled_caller_does_not_hold_the_session(spawn, sockets):
    launch(spawn)
    os.chdir(sockets)
    callers = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(2)]
    for caller in callers:
        caller.connect("default.sock")
    callers[1].send(b"\xff" * 100)
    xsys("shutdown")
    for caller in callers:
        caller.close()


def test_delay_leaves_out_the_beginning(spawn):
    child, pid = launch(spawn, "--delay=3", "-o", "report", command="profile")
    tell(child, "burn 0.2")
    if Path("report.xsysrep").stat().st_size:
        pytest.skip("the machine is too busy to finish the first part within the delay")
    wait_until(lambda: "process" in xsys("stats", "report.xsysrep", status=None).stdout)
    tell(child, "burn 0.1")
    finish(child)
    assert processes()[pid]["cpu_s"] == pytest.approx(0.1, abs=0.04)


def test_a_target_that_ends_within_the_delay_replaces_nothing(sockets):
    Path("old.xsysrep").write_text("mine")
    for options in ["-f", "-o", "old"], []:
        result = xsys("profile", "-q", "-r=memory", "--delay=1h", *options, "true", status=1)
        assert "ended within the --delay" in only_error(result)
    assert [path.read_text() for path in Path.cwd().iterdir()] == ["mine"]


def test_max_report_size_stops_the_run_in_time(spawn):
    target = spawn("sh", "-c", "for i in $(seq 150); do sleep 600 & done; echo; "
                   "while :; do /bin/true; done")
    target.stdout.readline()
    result = xsys("profile", "-r=os,memory", "--interval=10ms", "--max-report-size=64K", "-o",
                  "report", f"--tree={target.pid}")
    assert "stopped early to keep the report within 64" in result.stderr
    assert Path("report.xsysrep").stat().st_size <= 64 << 10
    reading = xsys("stats", "report.xsysrep")
    assert "stopped early" in reading.stdout and reading.stderr == ""
    assert len(processes()) > 150 and process_state(target.pid) in "RSD"
