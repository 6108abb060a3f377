# SPDX-License-Identifier: MIT
"""xsys watch: rolling reports, within a budget and through trouble."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest
from harness import folded, only_error, process_state, run, stats, wait_until, xsys
from jobs import saved_dump
from watching import Watch

BUSY = ["nice", "sh", "-c", "while :; do :; done"]


def disk_use(directory):
    total = 0
    for path in directory.glob("xsys_*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def test_it_follows_jobs_and_answers_for_a_past_time(spawn):
    watch = Watch(spawn, "--rotate=1s", "--match=: job_of_the_test", "-F=199")
    pids, starts = [], []
    for _ in range(2):
        starts.append(time.time())
        job = spawn(*BUSY[:-1], BUSY[-1] + "; : job_of_the_test")
        pids.append(job.pid)
        count = len(watch.reports())
        wait_until(lambda: len(watch.reports()) >= count + 3)
        job.kill()
        job.wait()
    watch.stop()
    assert {row["pid"] for row in stats("out")["process"]} == set(pids)
    for pid, before in zip(pids, (True, False)):
        option = f"--{'to' if before else 'from'}=@{starts[1]:.3f}"
        assert folded("out", option, f"--pid={pid}")
        assert stats("out", option, f"--pid={sum(pids) - pid}")["health"][0]["samples"] == 0
    xsys("export", "--format=html", "--from=-2s", "-o", "page.html", "out")


def test_the_oldest_of_its_own_files_go_first(spawn):
    Path("out/xsys_output_1").mkdir(parents=True)
    Path("out/xsys_output_1/stacks.txt").write_bytes(bytes(200_000))
    Path("out/mine.xsysrep").write_bytes(bytes(200_000))
    old = [Path(f"out/xsys_watch_{age}.xsysrep") for age in range(10)]
    for age, path in enumerate(old):
        path.write_bytes(bytes(12_000))
        os.utime(path, (age + 1, age + 1))
    watch = Watch(spawn, "--rotate=1s", "--max-disk=64K", "-r=cpu")
    assert not old[0].exists() and old[-1].exists()
    while old[-2].exists():
        assert disk_use(watch.directory) <= 64 << 10
        time.sleep(0.05)
    watch.stop()
    assert Path("out/xsys_output_1/stacks.txt").exists() and Path("out/mine.xsysrep").exists()


def test_the_newest_dump_stays_whole_whatever_the_budget(spawn):
    job = spawn("sh", "-c", "trap '' USR1; for i in $(seq 40); do sleep 1000 & done; echo; wait")
    job.stdout.readline()
    watch = Watch(spawn, "--max-disk=128K", "-r=memory", "--on-signal=USR1", f"--tree={job.pid}")
    job.send_signal(signal.SIGUSR1)
    watch.expect("See ")
    watch.stop()
    (dump,) = watch.dumps()
    assert len(saved_dump(dump / "report.xsysrep")["processes"]) == 41
    assert len(list(dump.glob("stackcore_*"))) == 41 and (dump / "report.html").exists()


def test_a_dumps_profile_reaches_back_over_the_end_of_summer_time(spawn):
    xsys("watch", "-r=memory", "--listen=none", "--output=out", "true", prefix=["env", "TZ=AAA-2"])
    job = spawn("sleep", 1000)
    watch = Watch(spawn, "-r=memory", "--on-signal=CONT", f"--pid={job.pid}",
                  prefix=["env", "TZ=AAA-1"])
    job.send_signal(signal.SIGCONT)
    profile = watch.await_dump()[0] / "profile.xsysrep"
    assert "true" in [row["name"] for row in stats(profile)["process"]]


@pytest.fixture
def small_disk():
    os.mkdir("disk")
    run("mount", "-t", "tmpfs", "-o", "size=1M", "tmpfs", "disk")
    yield Path("disk").resolve()
    run("umount", "--lazy", "disk")


@pytest.mark.parametrize("from_the_start", [False, True])
def test_it_outlasts_a_full_disk(spawn, small_disk, from_the_start):
    def fill():
        run("dd", "if=/dev/zero", "of=disk/filler", "bs=4K", status=1)

    job = spawn(*BUSY)
    if from_the_start:
        fill()
    watch = Watch(spawn, f"--pid={job.pid}", "-F=999", "--rotate=1s", output="disk/out")
    if not from_the_start:
        fill()
    watch.expect("No space left on device")
    os.unlink("disk/filler")
    freed = time.time()
    watch.expect("writing to .* again")
    watch.stop()
    assert watch.log.count("[WARNING]: cannot write") == 1
    assert stats("disk/out", f"--from=@{freed:.3f}")["health"][0]["samples"] > 0


def test_a_kill_loses_two_seconds_at_most(spawn):
    job = spawn(*BUSY)
    arguments = f"--pid={job.pid}", "-F=499"
    watch = Watch(spawn, *arguments)
    time.sleep(2.9)
    killed = time.time()
    watch.process.send_signal(signal.SIGKILL)
    again = Watch(spawn, *arguments)
    assert folded(watch.reports()[0], f"--from=@{killed - 2:.3f}")
    second = xsys("watch", "-r=memory", "--output=out", "--listen=none", status=1)
    assert "another watch" in only_error(second)
    again.stop()
    assert folded("out", f"--from=@{killed:.3f}") and process_state(job.pid) == "R"


def test_it_ends_with_its_command():
    xsys("watch", "--listen=none", "sh", "-c", "exit 7", status=7)
    assert [row["name"] for row in stats("xsys_watch")["process"]] == ["sh"]


def test_a_job_that_is_not_on_this_host_is_refused():
    result = xsys("watch", "--listen=none", "--job=7", status=1)
    assert "Slurm job 7 on this host" in only_error(result) and not os.listdir()


@pytest.mark.parametrize("option, remedy", [
    ("--on-signal=USR1,SEGF", "did you mean 'SEGV'"),
    ("--on-signal=65", "1 to 64"),
    ("--window=1s", "--on-signal"),
    ("--listen=18889", "an address and a port"),
    ("--rpc-listen=0.0.0.0:0", "--token-file"),
    ("--token-file=token", "--rpc-listen"),
    ("--device-debugger=/missing", "cuda-gdb"),
    ("--device-debugger=/usr/bin", "is a directory"),
    ("--max-disk=1K", "--max-disk"),
])
def test_bad_usage(option, remedy):
    assert remedy in only_error(xsys("watch", option, prefix=["unshare", "--net"], status=2))
    assert not os.listdir()
