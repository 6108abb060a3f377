# SPDX-License-Identifier: MIT
"""Native stack samples, on programs whose call chains are known."""

import os
import platform
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (OWN_PID_NAMESPACE, XSYS, folded, read_line, run, stats, wait_until, workload,
                     xsys)

REPORT = "report.xsysrep"
QUIET = "-Wno-unused-parameter"
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 assembly")


def profile(*command, **options):
    return xsys("profile", "-r=cpu", "-F=999", "-f", "-o", REPORT, *command, **options)


def health():
    return stats(REPORT)["health"][0]


def through(function):
    """The stacks that pass through a function, without their kernel frames."""
    stacks = [([f for f in stack[1:] if not f.endswith("_[k]")], n)
              for stack, n in folded(REPORT) if function in stack]
    assert sum(n for _, n in stacks) >= 100
    return stacks


def assert_chain(chain, share=0.99, root="_start"):
    """Nearly all samples in the last function have these callers, and reach the root."""
    stacks = through(chain[-1])
    right = sum(n for stack, n in stacks
                if stack[0] == root and ";".join(["", *chain, ""]) in ";".join([*stack, ""]))
    assert right >= share * sum(n for _, n in stacks), stacks


def test_shares_and_depth_from_the_first_sample():
    profile(workload("split.c"), 4000, 200)
    functions = {row["function"]: row for row in stats(REPORT)["functions"]}
    seventy, thirty = (functions[name]["self_samples"] for name in ("seventy", "thirty"))
    assert seventy / (seventy + thirty) == pytest.approx(0.70, abs=0.03)
    assert_chain(["main", *["descend"] * 200, "seventy"], share=1)
    assert health()["incomplete_stacks"] <= 0.01 * health()["samples"]
    assert health()["samples_unwound_in_kernel"] >= 0.95 * health()["samples"]
    assert health()["guessed_stacks"] <= 0.01 * health()["samples"]


def test_processes_that_live_50_ms():
    profile(workload("split.c"), 50, 200, 30)
    assert_chain(["main", *["descend"] * 200, "seventy"])
    assert health()["incomplete_stacks"] <= 0.01 * health()["samples"]


def test_kernel_where_perf_must_copy_the_stacks(monkeypatch):
    monkeypatch.setenv("XSYS_WITHOUT", "irq_user_reads")
    profile(workload("chains.c", QUIET), "kernel")
    assert_chain(["main", "calls_kernel"], share=0.8)
    in_kernel = sum(n for stack, n in folded(REPORT) if stack[-1].endswith("_[k]"))
    assert 50 < in_kernel <= health()["samples"] - health()["samples_unwound_in_kernel"] + 10
    assert "Python frames" in stats(REPORT)["unavailable"][0]["source"]


def share_of_large_stacks():
    """Their copies fill the ring while the reader is kept waiting; those are counted as cut."""
    overloaded = sum(row["samples"] for row in stats(REPORT)["cut_stacks"]
                     if row["reason"].startswith("too many stacks")) / health()["samples"]
    assert overloaded < 0.3
    return 0.96 - overloaded / 0.6


def test_900_frames_are_whole_and_2000_are_marked():
    profile(workload("split.c"), 300, 900)
    assert_chain(["main", *["descend"] * 900, "seventy"], share=share_of_large_stacks())
    profile(workload("split.c"), 300, 2000)
    assert_chain([*["descend"] * 1000, "seventy"], share_of_large_stacks(), root="[truncated]")
    assert stats(REPORT)["cut_stacks"][0]["reason"] == "the stack is too deep"


@pytest.mark.parametrize("mode, chain", [
    ("fork", ["main", "forks", "leaf"]),
    ("exec", ["main", "leaf"]),
    ("realign", ["main", "realigned", "leaf"]),
    ("roomy", ["main", *["roomy"] * 31, "leaf"]),
    ("vdso", ["main", "reads_clock"]),
])
def test_hard_chains(mode, chain):
    profile(workload("chains.c", QUIET), mode)
    assert_chain(chain, share=share_of_large_stacks() if mode == "roomy" else 1)
    assert health()["guessed_stacks"] <= 2
    if mode == "vdso":
        assert "[vdso]" in {row["module"] for row in stats(REPORT)["functions"][:3]}


@pytest.mark.parametrize("mode", ["signal", "altstack"])
def test_signal_frames(mode):
    profile(workload("chains.c", QUIET), mode)
    stacks = through("leaf")
    whole = [n for stack, n in stacks if stack[0] == "_start" and "interrupted" in stack]
    assert sum(whole) >= 0.97 * sum(n for _, n in stacks)


def test_threads_end_at_their_own_first_frame():
    profile(workload("chains.c", QUIET), "thread")
    assert all("in_thread" in stack and "[truncated]" not in stack for stack, _ in through("leaf"))


def test_kernel_frames_follow_the_user_frames():
    profile(workload("chains.c", QUIET), "kernel")
    stacks = [stack for stack, _ in folded(REPORT) if "getppid" in stack and stack[-1] != "getppid"]
    assert stacks and any("syscall" in ";".join(stack).lower() for stack in stacks)
    for stack in stacks:
        at = stack.index("getppid")
        assert stack[at - 1] == "calls_kernel" and all(f.endswith("_[k]") for f in stack[at + 1:])


@pytest.mark.parametrize("flags", [("-static", "-DSTATIC"), ("-static-pie", "-DSTATIC"),
                                   ("-no-pie",), ("-fno-asynchronous-unwind-tables",)])
def test_kinds_of_binary(flags):
    profile(workload("chains.c", QUIET, *flags), "plain")
    assert_chain(["main", "leaf"], share=1)
    assert health()["guessed_stacks"] <= 2


def test_stripped_binary_is_whole_and_grouped_by_function():
    binary = workload("split.c")
    run("strip", "-o", "stripped", binary)
    profile("./stripped", 500, 50)
    (address,) = [line.split()[0] for line in run("nm", binary).stdout.splitlines()
                  if line.endswith(" seventy")]
    assert stats(REPORT)["functions"][0]["function"] == f"stripped+{int(address, 16):#x}"
    assert health()["incomplete_stacks"] <= 2


def test_separate_debug_file_by_link_and_not_a_wrong_one():
    run("objcopy", "--only-keep-debug", workload("split.c"), "split.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=split.debug", workload("split.c"), "split")
    profile("./split", 300, 3)
    assert_chain(["main", "descend", "descend", "descend", "seventy"])
    run("objcopy", "--only-keep-debug", workload("chains.c", QUIET), "split.debug")
    profile("./split", 300, 3)
    assert stats(REPORT)["functions"][0]["function"].startswith("split+0x")


def test_container_with_its_own_files_and_debug_file_by_build_id():
    binary = workload("split.c")
    build_id = run("readelf", "-n", binary).stdout.split("Build ID: ")[1].split()[0]
    debug = f"/usr/lib/debug/.build-id/{build_id[:2]}"
    Path("inside").mkdir()
    script = f"""mount -t tmpfs none inside; mount -t tmpfs none /usr/lib/debug; mkdir -p {debug}
        objcopy --only-keep-debug {binary} {debug}/{build_id[2:]}.debug
        strip -o inside/app {binary}; inside/app 400 2; exit"""
    profile(*OWN_PID_NAMESPACE, "sh", "-ec", script)
    assert_chain(["main", "descend", "descend", "seventy"])


def maps_of_children(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [Path(f"/proc/{child}/maps").read_text() for child in children]


def plugin(name, padding):
    return workload("plugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DPADDING={padding}")


@pytest.mark.parametrize("is_heard_late", [False, True])
def test_libraries_that_replace_each_other_at_one_address(is_heard_late, spawn):
    libraries = [plugin("other", 72), plugin("first", 8)] * 4
    profiler = spawn(XSYS, "profile", "-r=cpu", "-F=999", "-o", REPORT,
                     workload("chains.c", QUIET), "dlopen", *libraries)
    for library in libraries[:2] if is_heard_late else []:
        wait_until(lambda: any(str(library) in maps for maps in maps_of_children(profiler.pid)))
        time.sleep(0.1)
        profiler.send_signal(signal.SIGSTOP if library == libraries[0] else signal.SIGCONT)
    assert profiler.wait(timeout=60) == 0
    for name in ("first", "other"):
        assert_chain(["main", "loads", "plugin_run", name], share=0.5)
        assert all(stack[0] == "[truncated]" or stack[stack.index(name) - 2] == "loads"
                   for stack, _ in through(name))
    first, other = (sum(n for _, n in through(name)) for name in ("first", "other"))
    assert first == pytest.approx(other, rel=0.3)


def test_programs_that_replace_each_other_at_one_address():
    programs = [workload("relay.c", "-no-pie", f"-DNAME={name}", f"-DPADDING={padding}")
                for name, padding in (("other", 40), ("first", 8))]
    profile("setarch", "--addr-no-randomize", *programs * 100)
    for name in ("first", "other"):
        assert_chain(["main", "outer", "middle", name], share=0.9)
        assert all("middle" in stack or stack[0] == "[truncated]" for stack, _ in through(name))


@pytest.mark.full
def test_a_goroutine_ends_at_its_first_frame():
    Path("fib.go").write_text("package main\nfunc fib(n int) int { if n < 2 { return n }\n"
                              "return fib(n-1) + fib(n-2) }\nfunc main() { println(fib(41)) }\n")
    run("go", "build", "fib.go", env={**os.environ, "GOCACHE": os.path.abspath("cache")})
    profile("./fib")
    assert_chain(["runtime.main", "main.main", "main.fib"], 0.95, root="runtime.goexit.abi0")
    assert health()["samples_unwound_in_kernel"] > health()["samples"] / 2


def test_library_that_is_overwritten_in_place_and_loaded_again():
    Path("load.py").write_text(
        "import _ctypes, ctypes, shutil, sys, time\n"
        "for source in sys.argv[1:]:\n"
        "    library = ctypes.CDLL(shutil.copy(source, './lib.so'))\n"
        "    library.plugin_run(ctypes.c_double(300))\n"
        "    _ctypes.dlclose(library._handle)\n"
        "    time.sleep(0.5)")
    profile("/usr/bin/python3", "load.py", plugin("first", 8), plugin("other", 72))
    first, other = (sum(n for _, n in through(name)) for name in ("first", "other"))
    assert first == pytest.approx(other, rel=0.3)


def test_more_libraries_than_the_kernel_keeps_per_process(monkeypatch):
    for index in range(450):
        shutil.copy(plugin("first", 8), f"lib{index}.so")
    Path("load.py").write_text("import ctypes\nfor i in range(450):\n"
                               "    ctypes.CDLL(f'./lib{i}.so').plugin_run(ctypes.c_double(2))")
    monkeypatch.setenv("XSYS_WITHOUT", "unwind_rows")
    profile("/usr/bin/python3", "load.py")
    assert_chain(["plugin_run", "first"])
    assert health()["evicted_code_pages"] > 0


def test_deleted_library():
    shutil.copy(plugin("first", 8), "gone.so")
    profile(workload("chains.c", QUIET), "unlink", "./gone.so")
    assert_chain(["main", "loads", "plugin_run", "first"], share=1)


def test_running_binary_that_has_been_replaced(spawn):
    shutil.copy(workload("chains.c", QUIET), "app")
    target = spawn("./app", "later")
    read_line(target.stdout)
    Path("app").unlink()
    shutil.copy(workload("split.c"), "app")
    profiler = spawn(XSYS, "profile", "-r=cpu", "-F=999", "-o", REPORT, f"--pid={target.pid}",
                     stderr=subprocess.PIPE)
    assert "profiling" in read_line(profiler.stderr)
    target.communicate("\n")
    assert profiler.wait(30) == 0
    assert_chain(["main", "leaf"], share=1)


def test_cpp_names_are_demangled():
    profile(workload("templates.cpp"))
    assert_chain(["main", "model::Layer<float>::forward"])


@x86_only
@pytest.mark.parametrize("kernel, chain", [
    ("bare", ["bare"]), ("framed", ["framed"]), ("clobbers", ["clobbers"]), ("opaque", ["opaque"]),
    ("nested", ["nested", "clobbers"]), ("jit", ["generated kernel"]),
])
def test_code_without_unwind_data_is_crossed_and_flagged(kernel, chain):
    result = profile(workload("no_cfi.c"), kernel)
    if kernel == "jit":
        Path(result.stdout.split()[0]).unlink()
    assert_chain(["main", "dispatch", *chain])
    assert health()["guessed_stacks"] >= sum(n for _, n in through(chain[-1]))
    assert health()["samples_unwound_in_kernel"] >= 0.8 * health()["samples"]
