# SPDX-License-Identifier: MIT
"""A launched command runs as it would without xsys, and the results land where they should."""

import csv
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from harness import XSYS, folded, only_error, run, stats, xsys
from running import AS_NOBODY, NOBODY, UNDER_SUDO, finish, processes

PROFILE = ["profile", "-r=memory", "-o", "report"]


def test_stdin_and_arguments_reach_the_command():
    result = xsys(*PROFILE, "sh", "-c", 'cat; printf "[%s]" "$@"', "sh", "-p", "", "--help",
                  input="from stdin\n")
    assert result.stdout.startswith("from stdin\n[-p][][--help]")


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -KILL $$", 137)])
def test_the_exit_status_is_the_commands(script, status):
    xsys(*PROFILE, "--", "sh", "-c", script, status=status)
    assert len(processes()) == 1


def test_the_command_inherits_nothing_of_xsys():
    script = "ls /proc/$$/fd; grep ^Sig[BI] /proc/self/status; ulimit -Sn; umask"
    limit = ["prlimit", "--nofile=512:"]
    alone = run(*limit, "sh", "-c", script).stdout
    profiled = xsys("profile", "-o", "report", "sh", "-c", script, prefix=limit).stdout
    assert profiled.startswith(alone)


def test_the_wait_for_the_start_is_not_the_commands():
    xsys("profile", "-t=osrt", "-o", "report", "sleep", "0.1")
    assert {frames[0] for frames, _ in folded("report", "--type=offcpu")} == {"sleep"}
    assert "recvfrom" not in [row["syscall"] for row in stats("report")["syscalls"]]


def test_the_command_keeps_the_terminal(terminal):
    session = terminal(XSYS, *PROFILE, "sh", "-c",
                       'echo name?; read name </dev/tty; test -t 1 && echo "hello $name"; cat')
    session.expect(r"name\?")
    session.type("world\n")
    session.expect("hello world")
    session.type("\x03")
    session.expect("Report: report.xsysrep")
    finish(session.process)
    assert "written" not in session.screen


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_shows_progress(spawn, terminal, no_color):
    session = terminal(XSYS, *PROFILE, "-p=600", f"--pid={spawn('cat').pid}", NO_COLOR=no_color)
    session.expect(r"\r.*\[#+\.+\] \d+ s of 10 min, .* written")
    session.type("\x03")
    session.expect("Report: report.xsysrep")
    finish(session.process)
    assert bool(re.search(r"\x1b\[[\d;]*m", session.screen)) == (not no_color)


def test_logs_are_plain_lines_on_stderr_and_quiet_drops_them(spawn):
    arguments = [*PROFILE, "--force", "-p=1", f"--pid={spawn('cat').pid}"]
    result = xsys(*arguments)
    line = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} \[XSYS\] \[[A-Z]+\]: [^\x00-\x1f]+\n"
    assert re.fullmatch(f"({line})+", result.stderr)
    assert "\x1b" not in result.stdout and "[XSYS]" not in result.stdout
    assert xsys(*arguments, "--quiet").stderr == ""


def test_the_result_directory_has_the_report_and_its_tables():
    result = xsys("profiling", "-r", "OS, Memory", "--output", "new/place", "true")
    (directory,) = Path("new/place").iterdir()
    assert re.fullmatch(r"xsys_profiling_result_\d{17}", directory.name)
    assert str(directory) in result.stdout
    assert (directory / "summary.txt").read_text() in result.stdout
    for name, rows in stats(directory / "report.xsysrep").items():
        if rows:
            saved = list(csv.DictReader((directory / f"{name}.csv").open()))
            assert [list(row) for row in saved] == [list(row) for row in rows]


def test_under_sudo_the_user_runs_the_command_and_owns_the_results(public_directory):
    result = xsys("profile", "-r=memory", "--output=a/b", "sh", "-c",
                  "id -u; id -G; echo $USER; grep CapEff /proc/self/status", env=UNDER_SUDO)
    assert result.stdout.split()[:5] == [str(NOBODY), str(NOBODY), "nobody", "CapEff:", "0" * 16]
    for path in [Path("a"), *Path("a").rglob("*")]:
        info = path.stat()
        assert (info.st_uid, info.st_gid) == (NOBODY, NOBODY)
        assert stat.S_IMODE(info.st_mode) == (0o700 if path.is_dir() else 0o600)
    assert "process" in run(*AS_NOBODY, "./xsys", "stats", "a").stdout


@pytest.mark.parametrize("pattern, name", [
    ("r.xsysrep", "r.xsysrep"),
    ("a b.v2", r"a b\.v2\.xsysrep"),
    ("%h-%p", r"{host}-{pid}\.xsysrep"),
    ("%t", r"\d{{17}}\.xsysrep"),
    ("rank%q{{PLACE}}_100%%", r"rank7_100%\.xsysrep"),
])
def test_report_names(pattern, name):
    result = xsys("profile", "-rmemory", "-o", pattern.format(), "sh", "-c", "echo $$",
                  env={**os.environ, "PLACE": "7"})
    (made,) = os.listdir()
    assert re.fullmatch(
        name.format(host=re.escape(socket.gethostname()), pid=result.stdout.split()[0]), made)


@pytest.mark.parametrize("force", [["-f", "true"], ["--force"]])
def test_a_report_is_replaced_only_by_force_and_never_through_a_link(force):
    Path("precious").write_text("keep")
    os.symlink("precious", "report.xsysrep")
    assert "--force" in only_error(xsys(*PROFILE, "-f", "false", "true", status=1))
    xsys(*PROFILE, *force, "true")
    assert Path("precious").read_text() == "keep"
    assert len(processes()) == 1


def test_under_the_name_asys():
    os.symlink(XSYS, "asys")
    shutil.copy("/bin/echo", "false")
    assert run("./asys", "profiling", "-r=memory", "false", "local").stdout.startswith("local\n")
    (directory,) = Path().glob("asys_profiling_result_*")
    assert (directory / "report.xsysrep").exists()
    assert "[ASYS] [ERROR]" in run("./asys", "stats", status=2).stderr
    xsys(*PROFILE, "false", status=1)


def test_a_hang_up_under_nohup_ends_nothing(spawn):
    profile = spawn("nohup", XSYS, *PROFILE, "sh", "-c", "echo; read line; exit 5",
                    stderr=subprocess.PIPE)
    profile.stdout.readline()
    os.killpg(profile.pid, signal.SIGHUP)
    profile.stdin.write("\n")
    finish(profile, status=5)
