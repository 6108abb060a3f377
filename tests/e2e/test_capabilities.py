# SPDX-License-Identifier: MIT
"""Without root, the capabilities of docs/install.md do what its table says."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import ROOT, folded, process_state, read_line, run, stats, wait_until, workload
from running import AS_NOBODY, NOBODY, finish
from test_privacy import assert_private
from watching import Watch

DOCUMENTED = set(re.findall(r"\w+", re.search(r"caps=(\S+)",
                                              (ROOT / "docs/install.md").read_text())[1]))

pytestmark = [
    pytest.mark.usefixtures("public_directory"),
    pytest.mark.skipif(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2,
                       reason="kernel.perf_event_paranoid leaves perf events to root"),
]


def user_with(capabilities):
    listed = ",".join(f"+{name}" for name in capabilities)
    return [*AS_NOBODY, f"--inh-caps={listed}", f"--ambient-caps={listed}"]


@pytest.fixture
def roots_rank(spawn):
    """Start rank 5, from files that no other user could read and that are then deleted."""
    def start(source, *arguments):
        Path("private").mkdir(0o700)
        shutil.copy(workload(source), "private/job")
        shutil.copy(run("gcc", "-print-file-name=libc.so.6").stdout.strip(), "private")
        target = spawn("private/job", *arguments, env={"RANK": "5", "LD_LIBRARY_PATH": "private"})
        wait_until(lambda: "private/libc" in Path(f"/proc/{target.pid}/maps").read_text())
        shutil.rmtree("private")
        return target

    return start


def dump_sleeper(target, capabilities):
    """The exit status, the process, and the functions of its main thread."""
    wait_until(lambda: process_state(target.pid) == "S")
    result = run(*user_with(capabilities), "./xsys", "stack", "--format=json", target.pid,
                 status=None)
    (process,) = json.loads(result.stdout)["processes"]
    return result.returncode, process, [f["function"] for f in process["threads"][0]["frames"]]


def test_profile(roots_rank):
    target = roots_rank("vm_phases.c", 100000)
    run(*user_with(DOCUMENTED), "./xsys", "profile", "-F=999", "-p=1", "--output=out",
        f"--pid={target.pid}")
    (result,) = Path("out").iterdir()
    assert stats(result)["process"][0]["rank"] == 5
    for kind, function in ("cpu", "spin"), ("offcpu", "clock_nanosleep"):
        assert any(frames[1] == "_start" and "main" in frames and function in frames
                   for frames, _ in folded(result, f"--type={kind}"))
    assert_private("out", NOBODY)


def test_stack(roots_rank):
    status, process, functions = dump_sleeper(roots_rank("vm_phases.c", 0), DOCUMENTED)
    assert (status, process["rank"], functions[-1]) == (0, 5, "_start")
    assert {"main", "pause"} <= set(functions)
    assert process["threads"][0]["frames"][0]["kind"] == "kernel" and functions[0]


def test_watch(spawn, roots_rank):
    target = roots_rank("unprobed_rank.c", "spin")
    read_line(target.stdout)
    watch = Watch(spawn, f"--pid={target.pid}", "--hang-timeout=2", "--on-signal=WINCH",
                  prefix=user_with(DOCUMENTED))
    target.send_signal(signal.SIGWINCH)
    assert watch.await_dump()[1]["signals"][0]["sender_pid"] == os.getpid()
    Path("hang").touch()
    (stalled,) = watch.await_dump(2)[1]["stalled_threads"]
    assert (stalled["rank"], stalled["call"]) == (5, "MPI_Allreduce")
    wait_until(lambda: watch.values("xsys_hang", rank=5) == [1])
    watch.stop()
    assert_private("out", NOBODY)


def test_status_finds_nothing_amiss_with_other_users_processes():
    result = run(*user_with(DOCUMENTED), "./xsys", "status", "--format=json")
    found = {row["check"]: row["status"] for row in json.loads(result.stdout)["tables"]["checks"]}
    assert {found[name] for name in ("sampling", "target_files", "kernel_symbols")} == {"ok"}
    assert (found["uprobes"] == "ok") == (found["uprobe_multi"] == "ok")


def test_a_command_gets_none_of_them_but_keeps_its_own():
    result = run(*user_with(DOCUMENTED | {"ipc_lock"}), "./xsys", "profile", "-o", "report",
                 "cat", "/proc/self/status")
    held = re.findall(r"^Cap(?:Prm|Eff|Amb):\s(\w+)", result.stdout, re.MULTILINE)
    assert [int(mask, 16) for mask in held] == [1 << 14] * 3


def test_two_capabilities_serve_for_the_users_own_process(spawn):
    target = spawn(*AS_NOBODY, "env", "RANK=5", workload("vm_phases.c"), 0)
    wait_until(lambda: Path(f"/proc/{target.pid}/comm").read_text() == "vm_phases\n")
    status, process, functions = dump_sleeper(target, {"bpf", "perfmon"})
    assert (status, process["rank"]) == (0, 5) and "main" in functions


def test_what_is_lost_without_each(roots_rank):
    target = roots_rank("vm_phases.c", 0)
    status, _, functions = dump_sleeper(target, DOCUMENTED - {"sys_ptrace"})
    assert status == 3 and "main" not in functions
    assert dump_sleeper(target, DOCUMENTED - {"dac_read_search"})[1]["rank"] is None
    assert "pause" not in dump_sleeper(target, DOCUMENTED - {"checkpoint_restore"})[2]


def test_a_session(spawn, roots_rank, monkeypatch):
    monkeypatch.setenv("XSYS_RUNTIME_DIR", os.path.abspath("sockets"))
    user = [*user_with(DOCUMENTED), "./xsys"]
    launch = spawn(*user, "launch", f"--pid={roots_rank('vm_phases.c', 100000).pid}")
    wait_until(Path("sockets/default.sock").exists)
    run(*user, "start", "-r=memory", "-o", "report")
    run(*user, "shutdown")
    finish(launch)
    assert stats("report")["process"][0]["rank"] == 5
