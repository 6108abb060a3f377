# SPDX-License-Identifier: MIT
"""Where probes are attached, whom they record, and what they may cost."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import XSYS, only_error, read_line, run, stats, wait_until, workload, xsys
from runtime_doubles import by, cuda_driver, environment, events, job, profile
from watching import Watch

COPY = "cuMemcpyHtoD_v2"


def hot(library, count, function=COPY):
    return [workload("hot_calls.c"), library, function, count]


def attach(spawn, *arguments, env=None):
    """xsys, once it records."""
    profiler = spawn(XSYS, "profile", "--verbose", "-r=os", "-o", "report", *arguments,
                     stderr=subprocess.PIPE, env=env)
    while "[INFO]: profiling" not in read_line(profiler.stderr, 20):
        pass
    return profiler


def finish(profiler, *workloads):
    for process in workloads:
        process.communicate("\n", timeout=60)
        assert process.returncode == 0
    profiler.communicate(timeout=60)
    assert profiler.returncode == 0
    return stats("report.xsysrep")


def test_by_default_a_target_without_a_runtime_costs_no_probe_and_no_word():
    result = xsys("profile", "--verbose", "-o", "report", "true")
    assert "prob" not in result.stderr + result.stdout and "traps" not in result.stderr
    assert stats("report.xsysrep")["api"] == []


def test_counts_are_exact_through_dlopen_and_fork_and_without_bystanders(spawn):
    driver = cuda_driver()
    spawn(*hot(driver, 10**9), 1000)
    tables, _ = profile("-t=cuda", *hot(driver, 500), env=environment(FORK="1"))
    assert by(tables["api"], "function", "calls", "bytes", "note") == {COPY: (1000, 8000, None)}
    assert len(events(COPY)) == 1000 and not tables["warnings"]


def test_a_python_environments_wheels_are_probed_by_default():
    run("/usr/bin/python3", "-m", "venv", "--without-pip", "venv")
    (packages,) = Path("venv/lib").glob("python3*/site-packages")
    (packages / "nvidia/driver/lib").mkdir(parents=True)
    driver = shutil.move(cuda_driver(), packages / "nvidia/driver/lib")
    command = job("\nlib.cuCtxSynchronize_v2(None)", driver)
    xsys("profile", "-o", "report", "venv/bin/python3", *command[1:])
    assert by(stats("report.xsysrep")["api"], "calls", "note") == {1: None}


@pytest.mark.parametrize("sampling", [[], ["-s=none"]])
def test_a_library_that_turns_up_later_is_probed_and_marked(spawn, sampling):
    Path("hidden").mkdir()
    driver = shutil.move(cuda_driver(), "hidden")
    os.chmod(driver, 0o644)
    profiler = spawn(XSYS, "profile", *sampling, "-o", "report", *hot(driver, 100),
                     stderr=subprocess.PIPE, env={**os.environ, "WAIT": "1"})
    while "--runtime-lib" not in read_line(profiler.stderr, 20):
        pass
    tables = finish(profiler, profiler)
    assert by(tables["api"], "function", "calls", "note") == {COPY: (100, "probed late")}


@pytest.mark.parametrize("without", ["", "uprobe_multi"])
def test_a_running_process_in_a_container_is_probed_in_its_own_file(spawn, without):
    driver = cuda_driver()
    Path("inside").mkdir()
    enter = f'mount -t tmpfs none inside && cp {driver} inside && exec "$@"'
    container = spawn("unshare", "--mount", "--pid", "--fork", "sh", "-c", enter, "sh",
                      *hot("inside/libcuda.so.1", 300), env={**os.environ, "WAIT": "1"})
    assert read_line(container.stdout) == "ready"
    (pid,) = run("pgrep", "-P", container.pid).stdout.split()
    profiler = attach(spawn, "-t=cuda", f"--pid={pid}", env=environment(XSYS_WITHOUT=without))
    tables = finish(profiler, container)
    assert by(tables["api"], "function", "calls", "note") == {COPY: (300, None)}


def test_past_the_budget_events_are_thinned_and_counts_stay_exact():
    tables, result = profile("-t=cuda", *hot(cuda_driver(), 40_000, "cuLaunchKernel"))
    assert by(tables["api"], "function", "calls") == {"cuLaunchKernel": 40_000}
    assert tables["kernels"][0]["launches"] == 40_000
    (health,) = tables["health"]
    assert health["thinned_calls"] > 20_000 and health["lost_events"] == 0
    assert health["probe_trap_cpu_s"] > 0.01
    assert 40_000 / 251 < len(events("cuLaunchKernel")) < 20_000
    assert result.stderr.count("over the budget of 2%") == 1


def test_watch_detaches_a_hot_probe_but_no_wait(spawn):
    target = spawn(*job("""
import select
print("ready", flush=True); input()
while not select.select([0], [], [], 0)[0]:
    for _ in range(100): lib.cuMemcpyHtoD_v2(None, None, L(1)); lib.cuStreamSynchronize(None)
for _ in range(7): lib.cuCtxSynchronize_v2(None); lib.cuMemcpyHtoD_v2(None, None, L(1 << 40))
""", cuda_driver()))
    assert read_line(target.stdout) == "ready"
    watch = Watch(spawn, "-r=os", "-t=cuda", "--probe-budget=0.1", f"--pid={target.pid}")
    print(file=target.stdin, flush=True)
    watch.expect(rf"detached from {COPY} at \d")
    target.communicate("\n", timeout=60)
    assert watch.process.wait(timeout=60) == 0
    api = by(stats(watch.directory)["api"], "function", "calls", "bytes")
    assert api["cuCtxSynchronize_v2"] == (7, 0) and api[COPY][1] < 1 << 40
    assert api["cuStreamSynchronize"][0] % 100 == 0
    assert watch.log.count("detached from") == 1


def test_a_call_that_never_returns_is_on_the_timeline_and_its_stack_is_whole(spawn):
    command = job("\ndef step(): lib.cuStreamSynchronize(P(int(sys.argv[1])))\nstep()",
                  cuda_driver())
    profile("-t=cuda", "sh", "-c", 'timeout -s KILL 2 "$@"; true', "sh", *command, 10**9)
    (event,) = events("cuStreamSynchronize")
    assert event["args"]["unfinished"] == 1 and event["dur"] > 100_000

    xsys("profile", "-r=offcpu", "-t=cuda", "-o", "waits", *command, 200_000, env=environment())
    stacks = xsys("export", "--format=folded", "--type=offcpu", "waits.xsysrep").stdout
    assert any(";_start;" in line and ";step (" in line and "usleep" in line
               for line in stacks.splitlines())


def test_a_target_outlives_a_killed_xsys_within_a_probed_call(spawn):
    command = job("\nprint('ready', flush=True); input(); print('in', flush=True)\n"
                  "lib.cuStreamSynchronize(P(500000))", cuda_driver())
    target = spawn(*command)
    assert read_line(target.stdout) == "ready"
    profiler = attach(spawn, "-t=cuda", f"--pid={target.pid}")
    print(file=target.stdin, flush=True)
    wait_until(lambda: "[uprobes]" in Path(f"/proc/{target.pid}/maps").read_text())
    os.killpg(profiler.pid, signal.SIGKILL)
    assert target.wait(timeout=60) == 0


def test_capture_range_of_the_profiler_api():
    command = job("""
kernel = P(); lib.cuModuleGetFunction(byref(kernel), None, b"named_before")
def launch(count):
    for _ in range(count): lib.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
launch(3)
if sys.argv[1:]: lib.cuProfilerStart(); launch(5); lib.cuProfilerStop()
launch(7)
""", cuda_driver())
    tables, _ = profile("--capture-range=cudaProfilerApi", *command, "capture")
    assert by(tables["kernels"], "kernel", "launches") == {"named_before": 5}
    assert len(events("cuLaunchKernel")) == 5

    result = xsys("profile", "-c", "cudaprofilerapi", "-o", "never", *command, env=environment(),
                  status=1)
    assert "ended before the --capture-range began" in result.stderr
    assert not Path("never.xsysrep").exists()


def test_a_users_function_is_counted_and_timed_only_on_request():
    driver = cuda_driver()
    tables, _ = profile(f"--probe={driver}:cuInit", *hot(driver, 40, "cuInit"))
    assert by(tables["api"], "function", "api", "calls", "host_time_ns") == {
        "cuInit": ("probe", 40, None)}
    tables, _ = profile("--probe=cuda:cuInit:timed", *hot(driver, 40, "cuInit"))
    assert tables["api"][0]["calls"] == 40 and tables["api"][0]["host_time_ns"] > 0


def test_an_exception_passes_through_a_users_function():
    Path("throws.cpp").write_text('extern "C" __attribute__((noinline)) void fail() { throw 1; }\n'
                                  "int main() { try { fail(); } catch (int) {} }\n")
    run("g++", "-o", "throws", "throws.cpp")
    tables, _ = profile("--probe=./throws:fail", "./throws")
    assert by(tables["api"], "function", "calls") == {"fail": 1}


def test_a_general_library_is_probed_for_the_target_alone():
    tables, result = profile("--verbose", "--probe=libc:getloadavg",
                             *job("\nlib.getloadavg(None, 0)"))
    assert by(tables["api"], "function", "calls") == {"getloadavg": 1}
    assert "libc.so.6 for pid" in result.stderr and "for pid 0" not in result.stderr


@pytest.mark.full
def test_a_go_function_gets_no_return_probe():
    Path("deep.go").write_text("package main\n//go:noinline\n"
                               "func grow(n int) int { var a [99]int; a[n%99] = n\n"
                               "if n == 0 { return 0 }; return grow(n-1) + a[7] }\n"
                               "func main() { grow(1000) }\n")
    run("go", "build", "deep.go", env={**os.environ, "GOCACHE": os.path.abspath("cache")})
    tables, result = profile("--probe=./deep:main.grow:timed", "./deep")
    assert tables["api"][0]["calls"] > 1000 and tables["api"][0]["host_time_ns"] is None
    assert "Go program" in result.stderr


def test_a_filtered_process_gets_no_return_probe_where_that_would_kill_it(spawn):
    target = spawn(*job("""
allow = (c_uint16 * 4)(6, 0, 0, 0x7fff)
assert not lib.prctl(22, L(2), (L * 2)(1, addressof(allow)))
print("ready", flush=True); input(); lib.cuMemcpyHtoD_v2(None, None, L(5))
""", cuda_driver()))
    assert read_line(target.stdout) == "ready"
    profiler = attach(spawn, "-t=cuda", f"--tree={target.pid}",
                      env=environment(XSYS_WITHOUT="seccomp_returns"))
    tables = finish(profiler, target)
    assert by(tables["api"], "function", "bytes", "host_time_ns") == {COPY: (5, None)}
    assert "seccomp" in tables["warnings"][0]["warning"]


def test_what_was_asked_for_and_never_loaded_is_named():
    tables, _ = profile("-t=hccl", "--probe=libnone:f", "true")
    assert by(tables["warnings"], "source", "host").keys() == {"hccl", "--probe"}


def test_a_damaged_library_is_no_harm():
    whole = cuda_driver().read_bytes()
    Path("libcuda.so.1").write_bytes(whole[:len(whole) // 2])
    Path("libcudart.so").write_text("INPUT(libcudart.so.12)\n")
    os.mkfifo("libnccl.so.2")
    tables, _ = profile("-t=cuda,nccl", "true")
    assert tables["api"] == []


@pytest.mark.parametrize("option, complaint", [
    ("--probe=step", "LIB:SYMBOL"),
    ("--probe=./missing.so:step", "cannot open ./missing.so"),
    ("--probe=/bin/sh:no_such_function", "has no function no_such_function"),
    ("--runtime-lib=/etc/passwd", "is not a library"),
    ("--probe-budget=nan", "from 0.01 to 100, or none"),
    ("--capture-range=nvtx", "nvtx:NAME"),
    ("--capture-range=cudaProfiler", "cudaProfilerApi"),
])
def test_bad_options(option, complaint):
    assert complaint in only_error(xsys("profile", option, "true", status=2))
