# SPDX-License-Identifier: MIT
"""Bad input gets one line that names the cause, before anything runs or is written."""

import os
import re
import shlex
import threading
from pathlib import Path

import pytest

from harness import XSYS, only_error, run, stats, xsys
from running import AS_NOBODY

FAILED, USAGE = 1, 2


@pytest.mark.parametrize("arguments, status, said", [
    ("profle", USAGE, "did you mean 'profile'"),
    ("-r=os profile", USAGE, "the subcommand comes before"),
    ("profile --duraton=5 touch ran", USAGE, "did you mean --duration"),
    ("compare a b", USAGE, "use diff"),
    ("profile --kill none touch ran", USAGE, "no option --kill; leave it out"),
    ("profile -t cuda,python-gil touch ran", USAGE, "always cover Python"),
    ("profile -Z touch ran", USAGE, "no option -Z"),
    ("profile -r=os,memroy touch ran", USAGE, "did you mean 'memory'"),
    ("profile -r=os, touch ran", USAGE, "empty value"),
    ("profile -t=cdua touch ran", USAGE, "did you mean 'cuda'"),
    ("profile -r=cpu -s=none touch ran", USAGE, "nothing to collect"),
    ("profile -p", USAGE, "-p needs a value"),
    ("profile -p=0 touch ran", USAGE, "1 s to 30 d"),
    ("profile -p=2592001 touch ran", USAGE, "1 s to 30 d"),
    ("profile -p=99999999999999999999 touch ran", USAGE, "1 s to 30 d"),
    ("profile -p=-1 touch ran", USAGE, "takes a duration"),
    ("profile -p=soon touch ran", USAGE, "takes a duration"),
    ("profile -F=0 touch ran", USAGE, "out of range"),
    ("profile --output= touch ran", USAGE, "--output is empty"),
    ("profile --output=' ' touch ran", USAGE, "--output is empty"),
    ("profile --output=/proc/no touch ran", FAILED, "writable directory"),
    ("profile --output=/dev/null touch ran", FAILED, "writable directory"),
    ("profile --output=a -o b touch ran", USAGE, "not both"),
    ("profile -o no/such touch ran", FAILED, "cannot create no/such.xsysrep"),
    ("profile -o a/ touch ran", USAGE, "for a directory use --output"),
    ("profile -o %z touch ran", USAGE, "not '%z'"),
    ("profile -o 50% touch ran", USAGE, "not '%'"),
    ("profile -o %q{ touch ran", USAGE, "without {VAR}"),
    ("profile -o %q{NO_SUCH_VARIABLE} touch ran", USAGE, "NO_SUCH_VARIABLE, which is not set"),
    ("profile --pid=4194305", FAILED, "no process 4194305"),
    ("profile --tree=0", FAILED, "no process 0"),
    ("profile --pid=python", USAGE, "takes numbers"),
    ("profile --pid=1 touch ran", USAGE, "not both"),
    ("profile --cgroup=/no/such", FAILED, "no cgroup /no/such"),
    ("profile --match=nothing-has-this", FAILED, "no running process"),
    ("profile no-such-command", FAILED, "not found in PATH"),
    ("profile ''", FAILED, "not found in PATH"),
    ("profile ./no-such-command", FAILED, "No such file"),
    ("profile /etc/passwd", FAILED, "not an executable"),
    ("profile '\x1b[2J\nx'", FAILED, "?[2J?x"),
    ("status now", USAGE, "takes no 'now'"),
    ("stats", USAGE, "name a report"),
    ("stats absent", FAILED, "cannot open absent"),
    ("stats .", FAILED, "no .xsysrep file"),
    ("stats /etc/passwd", FAILED, "not an xsys report"),
    ("stats /dev/zero", FAILED, "not an xsys report"),
    ("stats /dev/null", FAILED, "is empty"),
    ("stats --format=jsn r", USAGE, "did you mean 'json'"),
    ("stats --rank=3-1 r", USAGE, "such as 0,3-7"),
    ("export r", USAGE, "needs a format"),
    ("export --format=fold r", USAGE, "did you mean 'folded'"),
    ("export --format=folded -o out /etc/passwd", FAILED, "not an xsys report"),
])
def test_refusal(arguments, status, said):
    result = xsys(*shlex.split(arguments), status=status)
    assert said in only_error(result)
    assert (result.stdout, os.listdir()) == ("", [])


def test_a_script_whose_interpreter_is_missing_costs_no_old_report():
    Path("train").write_text("#!/no/such/python\n")
    Path("train").chmod(0o755)
    assert "did you mean ./train" in only_error(xsys("profile", "train", status=FAILED))
    Path("old.xsysrep").write_text("old")
    result = xsys("profile", "-r=memory", "-o", "old", "--force", "./train", status=FAILED)
    assert "interpreter /no/such/python" in only_error(result)
    assert sorted(os.listdir()) == ["old.xsysrep", "train"]
    assert Path("old.xsysrep").read_text() == "old"


@pytest.mark.parametrize("text, said", [("#" * (16 << 20) + "\n!", "larger than 16 MiB"),
                                        ("n[1-99999]\n" * 9999, "more than 131072 hosts")],
                         ids=["bytes", "names"])
def test_a_host_file_beyond_the_limits(text, said):
    Path("hosts").write_text(text)
    assert said in only_error(xsys("stack", "--hosts=hosts", "--help", status=USAGE))


def test_a_host_file_may_have_a_line_for_each_core():
    Path("hosts").write_text("".join(f"n{node}\n" * 128 for node in range(2048)))
    assert xsys("stack", "--hosts=hosts", "--help").stderr == ""


def test_merge_warns_that_it_takes_a_dash_for_a_name():
    xsys("profile", "-r=memory", "-o", "report", "true")
    assert "the file -.xsysrep" in xsys("merge", "-o", "-", "report").stderr
    assert stats("./-.xsysrep")["process"][0]["name"] == "true"


def test_a_distant_end_time_leaves_nothing_out():
    xsys("profile", "-r=memory", "-o", "report", "true")
    assert [row["name"] for row in stats("report", "--to=2600-01-01")["process"]] == ["true"]


def test_a_thread_id_is_answered_with_its_process():
    done = threading.Event()
    thread = threading.Thread(target=done.wait, daemon=True)
    thread.start()
    result = xsys("profile", f"--pid={thread.native_id}", status=FAILED)
    done.set()
    assert f"thread of process {os.getpid()}" in only_error(result)


@pytest.mark.parametrize("prefix, said", [
    (AS_NOBODY, "sudo"),
    (["setpriv", "--bounding-set=-all"], "--privileged"),
    (["unshare", "--user", "--map-root-user"], "user namespaces"),
    (["unshare", "--pid", "--fork"], "--mount-proc"),
])
def test_a_place_where_nothing_can_be_collected(public_directory, prefix, said):
    if refused := run(*prefix, "true", status=None).stderr:
        pytest.skip(refused)
    assert said in only_error(run(*prefix, "./xsys", "profile", "touch", "ran", status=FAILED))
    assert os.listdir() == ["xsys"]


def test_every_subcommand_has_help_with_examples():
    names = re.findall(r"^  (\w+)  ", xsys("--help").stdout, re.MULTILINE)
    assert {"profile", "stats", "export", "status"} <= set(names)
    for name in names:
        assert re.search(r"Examples:\n  xsys \w", xsys(name, "--help").stdout)
    assert re.fullmatch(r"xsys \d+\.\d+\.\d+\n", run(XSYS, "--version").stdout)
