# SPDX-License-Identifier: MIT
"""--on-signal: the stack at delivery, the sender, and an unchanged effect."""

import os
import signal
import sys

import pytest
from harness import read_line, workload, xsys
from jobs import rank_environment, rank_of
from watching import Watch


def start_ranks(spawn, *modes):
    ranks = [spawn("prlimit", "--core=0", workload("signalled.c"), mode,
                   env=rank_environment(rank, len(modes))) for rank, mode in enumerate(modes)]
    for rank in ranks:
        read_line(rank.stdout)
    return ranks


def start_watch(spawn, ranks, *arguments):
    return Watch(spawn, "--on-signal=usr1, SIGTERM,11", "-r=memory", *arguments,
                 "--pid=" + ",".join(str(rank.pid) for rank in ranks))


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


@pytest.mark.parametrize("mode, function", [("segv", "write_through_bad_pointer"),
                                            ("overflow", "recurse")])
def test_a_fault(spawn, mode, function):
    victim, _ = ranks = start_ranks(spawn, mode, "plain")
    watch = start_watch(spawn, ranks)
    print(file=victim.stdin, flush=True)
    assert victim.wait() == -signal.SIGSEGV
    dump, trigger, stacks = watch.await_dump()
    (hit,) = trigger["signals"]
    assert (hit["signal"], hit["sender"], hit["effect"]) == ("SIGSEGV", "the kernel", "fatal")
    assert (hit["pid"], hit["rank"], hit["stack"][0]) == (victim.pid, 0, function)
    if mode == "segv":
        assert hit["fault_address"] == "0x1234" and hit["stack"][1] == "main"
    else:
        assert hit["stack"][:50] == ["recurse"] * 50 and int(hit["fault_address"], 16) > 1 << 32
    main, other = rank_of(stacks, 0)["threads"]
    assert functions(main)[0] == function and "bystander" in functions(other)
    assert "await_signal" in functions(rank_of(stacks, 1)["threads"][0])
    assert function in (dump / "stacks.txt").read_text()
    assert function in (dump / "trigger.txt").read_text()


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_an_unhandled_signal_ends_the_last_target(spawn, number):
    (victim,) = ranks = start_ranks(spawn, "plain")
    watch = start_watch(spawn, ranks)
    victim.send_signal(number)
    assert victim.wait() == -number
    assert watch.process.wait(60) == 0
    _, trigger, stacks = watch.await_dump()
    (hit,) = trigger["signals"]
    assert (hit["signal"], hit["sender_pid"], hit["effect"]) == (number.name, os.getpid(), "fatal")
    assert "await_signal" in hit["stack"] and hit["fault_address"] is None
    assert len(rank_of(stacks, 0)["threads"]) == 2


def test_signals_in_a_window_share_a_dump(spawn):
    ranks = start_ranks(spawn, "handle", "sigwait")
    watch = start_watch(spawn, ranks, "--window=1s")
    for rank in ranks:
        rank.send_signal(signal.SIGCONT)
        rank.send_signal(signal.SIGUSR1)
    assert [read_line(rank.stdout) for rank in ranks] == ["got it"] * 2
    _, trigger, stacks = watch.await_dump()
    handled, taken = trigger["signals"]
    assert (handled["effect"], taken["effect"]) == ("handled", "not delivered")
    assert "await_signal" in handled["stack"] and taken["sender_pid"] == os.getpid()
    assert any("sigwait" in name for name in functions(rank_of(stacks, 1)["threads"][0]) if name)

    ranks[0].send_signal(signal.SIGUSR1)
    assert len(watch.await_dump(2)[1]["signals"]) == 1
    watch.stop()
    assert not xsys("stats", "out").stderr
    assert len(watch.dumps()) == 2 and [rank.poll() for rank in ranks] == [None, None]


def test_python_frames_of_a_crash():
    program = ("import ctypes, time\ndef load_shard(): ctypes.string_at(8)\n"
               "time.sleep(0.5); load_shard()")
    xsys("watch", "--on-signal=SEGV", "--output=out", "--listen=none", "prlimit", "--core=0",
         sys.executable, "-c", program, status=128 + signal.SIGSEGV)
    (dump,) = (entry.path for entry in os.scandir("out") if entry.is_dir())
    with open(f"{dump}/trigger.txt") as text:
        assert "load_shard (<string>:2)" in text.read()


def test_the_whole_host_is_dumped_but_not_for_the_end_of_the_watch(spawn):
    victim, other = start_ranks(spawn, "plain", "plain")
    watch = Watch(spawn, "--on-signal=TERM", "-r=memory")
    victim.terminate()
    pids = {row["pid"] for row in watch.await_dump()[2]["processes"]}
    assert {victim.pid, other.pid} < pids and watch.process.pid not in pids
    watch.stop()
    assert len(watch.dumps()) == 1
