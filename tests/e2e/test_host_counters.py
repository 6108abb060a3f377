# SPDX-License-Identifier: MIT
"""The host's counters against workloads whose answer is known."""

import json
import os
import sys
from pathlib import Path

import pytest

from harness import WORKLOADS, run, stats, xsys

MIB = 1 << 20
CORE = max(os.sched_getaffinity(0))


def profile(types, *command, **options):
    result = xsys("profile", f"-r={types}", "-o", "report", *command, **options)
    return result, stats("report.xsysrep")


def python(script):
    return sys.executable, "-S", "-c", script


def test_a_spinning_core_is_busy():
    result, tables = profile("os", "taskset", "-c", CORE, *python(
        "import time\nwhile time.process_time() < 1: sum(range(10000))"))
    cores = {row["cpu"]: row for row in tables["cpu"]}
    core = cores[str(CORE)]
    assert len(cores) == os.cpu_count()
    assert core["user_s"] + core["nice_s"] > 0.8
    assert 60 < core["busy_percent"] <= 100
    assert sum(value for name, value in core.items() if name.endswith("_s")) == pytest.approx(
        tables["runs"][0]["duration_s"], rel=0.3)
    assert tables["system"][0]["max_cpu_busy_percent"] > 60 / os.cpu_count()
    assert sum(row["count"] for row in tables["interrupts"]) > 50
    assert "\nHost\n  CPUs " in result.stdout


@pytest.mark.parametrize("cores", [str(CORE), f"0-{CORE}"])
def test_run_queue_waits_match_the_schedulers_own_account(cores):
    _, tables = profile("os", "taskset", "-c", cores, *python("""
import os, time
for _ in range(5):
    if not os.fork():
        while time.process_time() < 0.15: pass
        os._exit(0)
for _ in range(5): os.wait()"""))
    (waits,), processes = tables["runqueue"], tables["process"]
    assert waits["wait_s"] == pytest.approx(sum(p["runqueue_s"] for p in processes), rel=0.1)
    assert waits["waits"] == pytest.approx(
        sum(p["voluntary_switches"] + p["involuntary_switches"] for p in processes),
        rel=0.1, abs=15)
    assert waits["p50_ns"] <= waits["p90_ns"] <= waits["p99_ns"] <= waits["max_ns"]
    buckets = tables["runqueue_histogram"]
    most_s = sum(row["waits"] * row["below_ns"] for row in buckets) / 1e9
    assert most_s / 2 - 1e-3 <= waits["wait_s"] <= most_s
    assert buckets[-1]["below_ns"] / 2 <= waits["max_ns"] < buckets[-1]["below_ns"]


def test_a_sleeping_target_has_no_run_queue_waits(spawn):
    sleeper = spawn("sh", "-c", "echo; read line")
    sleeper.stdout.readline()
    _, tables = profile("os", f"--pid={sleeper.pid}", "-p=1")
    assert tables["runqueue"][0].get("waits", 0) <= 2


def test_allocations_and_faults_are_counted():
    _, tables = profile("memory", *python(
        "import time\nheld = b'x' * (256 << 20)\ntime.sleep(0.7)"))
    (paging,), (memory,) = tables["paging"], tables["system_memory"]
    assert paging["allocated_pages"] * os.sysconf("SC_PAGESIZE") >= 256 * MIB
    assert paging["max_allocated_bytes_per_s"] >= paging["allocated_bytes_per_s"] > 0
    assert paging["faults"] >= tables["process"][0]["minor_faults"] * 0.9
    assert memory["total_bytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert 256 * MIB < memory["max_used_bytes"] < memory["total_bytes"]


@pytest.fixture
def small_cgroup():
    version_1 = Path("/sys/fs/cgroup/memory")
    parent = version_1.parent
    if version_1.exists():
        own = Path("/proc/self/cgroup").read_text().split(":memory:/")[1]
        parent = version_1 / own.split("\n")[0]
    group = parent / f"xsys-test-{os.urandom(4).hex()}"
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")
    limits = {"memory.limit_in_bytes": 48 * MIB, "memory.swappiness": 0, "memory.max": 48 * MIB,
              "memory.swap.max": 0}
    written = [(group / name).write_text(str(value)) for name, value in limits.items()
               if (group / name).exists()]
    try:
        if not written:
            pytest.skip("the memory controller is not enabled for new cgroups")
        yield group
    finally:
        group.rmdir()


def test_the_victim_of_an_oom_kill_is_named(small_cgroup):
    result, tables = profile("memory", "sh", "-c", f"""
        sh -c 'echo $$ | tee victim >{small_cgroup}/cgroup.procs; exec tail /dev/zero'
        sh -c 'kill -9 $$'; true""")
    (victim,) = tables["oom_kills"]
    assert (victim["pid"], victim["name"]) == (int(Path("victim").read_text()), "tail")
    assert victim["rss_peak_bytes"] == pytest.approx(48 * MIB, rel=0.15)
    assert tables["paging"][0]["oom_kills"] >= 1
    assert f"the kernel killed tail (pid {victim['pid']})" in result.stdout


@pytest.mark.parametrize("without", ["", "sock_length"])
def test_tcp_bytes_and_retransmits_per_process(without):
    own_network = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
    _, tables = profile("link", sys.executable, WORKLOADS / "tcp_pair.py", prefix=own_network,
                        env={**os.environ, "XSYS_WITHOUT": without})
    truth = [json.loads(path.read_text()) for path in Path().glob("tcp-*.json")]
    rows = {row["pid"]: row for row in tables["tcp"]}
    assert len(truth) == len(rows) == 2
    assert max(end["retransmits"] for end in truth) > 0
    for end in truth:
        assert end == {column: rows[end["pid"]][column] for column in end}
    (loopback,) = tables["network"]
    assert loopback["interface"] == "lo"
    assert 1 < loopback["rx_bytes"] / sum(end["rx_bytes"] for end in truth) < 2


def test_block_io_of_a_loop_device():
    Path("image").write_bytes(bytes(8 * MIB))
    attached = run("losetup", "--find", "--show", "image", status=None)
    if attached.returncode:
        pytest.skip(f"no loop device: {attached.stderr}")
    device = attached.stdout.strip()
    try:
        _, tables = profile("os", "dd", "if=/dev/zero", f"of={device}", "bs=64k", "count=96",
                            "oflag=direct")
    finally:
        run("losetup", "--detach", device)
    (disk,) = [row for row in tables["disk"] if row["disk"] == Path(device).name]
    assert disk["written_bytes"] == 6 * MIB
    assert disk["writes"] >= 96
