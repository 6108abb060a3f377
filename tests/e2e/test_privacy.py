# SPDX-License-Identifier: MIT
"""Results are private, go nowhere that a stranger points to, and hold no secret of a target."""

import gzip
import json
import os
import shlex
import stat
from pathlib import Path

import pytest
from harness import XSYS, only_error, read_line, run, stats, wait_until, workload, xsys
from jobs import rank_environment, synthetic_dumps
from running import NOBODY, UNDER_SUDO, finish
from test_ranks import chunks
from watching import Watch

STRANGER = 4321
SECRET = "hunter2-7f3a9"


@pytest.fixture(autouse=True)
def generous_umask():
    old = os.umask(0)
    yield
    os.umask(old)


@pytest.fixture
def inputs(spawn):
    """What the command lines below need."""
    (dump,) = synthetic_dumps("inputs", 8, 1)
    xsys("profile", "-r=cpu", "-F=999", "-o", "inputs/cpu", "dd", "if=/dev/zero", "of=/dev/null",
         "count=100k")
    return {"pid": spawn("sleep", 1000).pid, "dump": dump, "profile": "inputs/cpu.xsysrep"}


# Each writes below {place}; those that have -o, to the name beside them.
WRITERS = {
    "profile -r=memory --output={place}/a/b true": None,
    "profile -r=memory -f -o {place}/profile true": "profile.xsysrep",
    "stack --output={place} {pid}": None,
    "stack -f -o {place}/stack {pid}": "stack.xsysrep",
    "collect -r=stacktrace --all --remote={pid} --output={place}": None,
    "watch -r=memory --listen=none --output={place}/watch true": None,
    "merge -f -o {place}/merged {dump}": "merged.xsysrep",
    "export --format=folded -f -o {place}/folded {profile}": "folded",
    "export --format=sqlite -f -o {place}/sqlite {profile}": "sqlite",
    "export --format=xpu-timer -f -o {place} {dump}": "00000-00008.stacktrace",
    "diff -f -o {place}/diff.svg {profile} {profile}": "diff.svg",
}


def command(template, inputs, place):
    return shlex.split(template.format(place=place, **inputs))


def assert_private(directory, owner=0):
    paths = list(Path(directory).rglob("*"))
    assert paths
    for path in paths:
        info = path.lstat()
        assert (path, info.st_uid, info.st_mode) == (
            path, owner, stat.S_IFDIR | 0o700 if path.is_dir() else stat.S_IFREG | 0o600)


def plant(name, target, owner=STRANGER):
    os.symlink(target, name)
    os.lchown(name, owner, owner)


def test_every_result_is_the_users_alone_and_replaces_a_link_at_its_name(inputs):
    os.mkdir("out")
    Path("precious").write_text("keep")
    for template, name in WRITERS.items():
        if name:
            plant(f"out/{name}", "../precious", owner=0)
        xsys(*command(template, inputs, "out"), env=UNDER_SUDO)
    plant("out/merged.html", "../precious", owner=0)
    pages = [xsys("view", report, env=UNDER_SUDO | {"TMPDIR": os.path.abspath("out")}).stdout
             for report in ("out/merged.xsysrep", "out/profile.xsysrep")]
    assert "/out/xsys_view_" in pages[0] and pages[1].endswith("/out/profile.html\n")
    os.unlink("out/merged.html")
    assert Path("precious").read_text() == "keep"
    assert_private("out", NOBODY)


@pytest.mark.parametrize("mode", [0o777, 0o1777], ids=oct)
def test_a_strangers_link_in_an_open_directory_is_not_followed(inputs, mode):
    os.chmod(".", mode)
    os.mkdir("elsewhere")
    plant("link", "elsewhere")
    for template in WRITERS:
        assert "planted" in xsys(*command(template, inputs, "link"), status=1).stderr, template
    assert not os.listdir("elsewhere")


@pytest.mark.parametrize("owner, mode", [(0, 0o777), (NOBODY, 0o777), (STRANGER, 0o777),
                                         (STRANGER + 1, 0o775)])
def test_the_link_of_root_the_user_the_directorys_owner_or_its_group_is(owner, mode):
    os.mkdir("disk")
    os.mkdir("home", mode)
    os.chown("home", STRANGER, STRANGER)
    plant("home/scratch", "../disk", owner)
    xsys("profile", "-r=memory", "-o", "home/scratch/report", "true", env=UNDER_SUDO)
    assert os.listdir("disk") == ["report.xsysrep"]


@pytest.mark.parametrize("name", ["xsys_watch", "xsys_output_20260131031230000"])
def test_the_users_own_link_may_have_a_name_like_those_of_xsys(name):
    os.mkdir("disk")
    plant(name, "disk", NOBODY)
    xsys("watch", "-r=memory", "--listen=none", f"--output={name}", "true", env=UNDER_SUDO)
    assert stats("disk")["process"][0]["name"] == "true"


def test_a_link_planted_at_a_name_that_xsys_chose_is_not_followed(spawn):
    os.mkdir("elsewhere")
    plant("xsys_watch", "elsewhere")
    assert "planted" in only_error(xsys("watch", "-r=memory", "--listen=none", "true", status=1))

    profile = spawn(XSYS, "profile", "-r=memory", "sh", "-c", "echo; read line")
    read_line(profile.stdout)
    (directory,) = Path().glob("xsys_profiling_result_*")
    directory.rename("moved")
    plant(directory, "elsewhere", owner=0)
    profile.stdin.write("\n")
    finish(profile, status=1)
    assert not os.listdir("elsewhere") and os.listdir("moved") == ["report.xsysrep"]


def test_a_strangers_pipe_in_an_open_directory_is_not_written_to(spawn):
    (dump,) = synthetic_dumps("inputs", 8, 1)
    export = "export", "--format=json", "-f", "-o", "pipe", dump
    os.mkfifo("pipe")
    os.chown("pipe", STRANGER, STRANGER)
    reader = spawn("sh", "-c", "cat pipe >copy")
    xsys(*export)
    assert reader.wait(60) == 0
    os.chmod(".", 0o1777)
    xsys(*export, timeout=30)
    assert Path("pipe").is_file() and Path("pipe").read_text() == Path("copy").read_text()


@pytest.mark.parametrize("name, fd", [("/dev/stderr", 2), ("/dev/fd/7", 7)])
def test_a_descriptors_name_is_written_to_and_stays(name, fd):
    (dump,) = synthetic_dumps("inputs", 8, 1)
    run("unshare", "--mount", "sh", "-ec", f"""
        mount -t tmpfs none /dev; ln -s /proc/self/fd /dev/fd; ln -s fd/2 /dev/stderr
        {XSYS} export --format=json -f -o {name} {dump} {fd}>copy; test -L /dev/stderr""")
    assert len(json.loads(Path("copy").read_text())["processes"]) == 8


def content_of(path):
    if path.suffix == ".xsysrep":
        return b"".join(chunks(path))
    data = path.read_bytes()
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def test_nothing_that_a_watch_gives_out_holds_a_secret(spawn):
    Path("private").write_text(f"{SECRET}\n" * 20)
    rank = spawn("nice", workload("keeps_secret.c"), SECRET,
                 env=rank_environment(0, 1) | {"API_TOKEN": SECRET, "JOB_NAME": "allowed"})
    read_line(rank.stdout)
    os.mkdir("said")
    watch = Watch(spawn, "--verbose", f"--pid={rank.pid}", "--hang-timeout=1", "-r=cpu,os,memory",
                  "--device-debugger=/usr/bin/gdb", "--rpc-listen=127.0.0.1:0",
                  "--on-hang=env >hook; mv hook said")
    dump, _, _ = watch.await_dump()
    wait_until(Path("said/hook").exists)
    answer = json.dumps(watch.call("DumpStringStacktrace", pid=rank.pid, dump_path="a/b"))
    metrics = watch.metrics()
    watch.stop()
    assert_private("out")
    assert "MPI_Allreduce" in (dump / f"device_stacks_{rank.pid}.txt").read_text()
    assert "allowed" in metrics and "MPI_Allreduce" in answer

    stack = xsys("stack", "--verbose", "--full", "--lines", "--output=said", rank.pid)
    Path("said/texts").write_text(answer + metrics + watch.log + stack.stdout + stack.stderr)
    for path in *Path("out").rglob("*"), *Path("said").rglob("*"):
        assert path.is_dir() or SECRET.encode() not in content_of(path), path
