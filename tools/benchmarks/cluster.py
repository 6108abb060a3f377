# SPDX-License-Identifier: MIT
"""Many ranks: 64 real ones beside eu-stack, and the merging of synthetic dumps."""

import json
import time
from pathlib import Path

from .measure import (MB, ROOT, XSYS, Measurement, background, compile_workload, figure, install,
                      measure, median_run)

LOCAL_RANKS = 64
SYNTHETIC_RANKS = 131072
STALLED = 17
SETTLING_S = 3


def local_ranks() -> None:
    install("full")
    ring = compile_workload("mpi_ring.c", compiler="mpicc")
    # The waiting ranks spin, and far outnumber the CPUs, so they give way to either tool.
    mpirun = ("ip link set lo up; exec nice -n 19 mpirun --allow-run-as-root --oversubscribe "
              f"--bind-to none --mca pml ob1 --mca btl self,vader "
              f"-n {LOCAL_RANKS} {ring} {STALLED}")
    with background("unshare", "--net", "sh", "-c", mpirun) as job:
        try:
            assert job.stdout and job.stdout.readline() == "ready\n"
            time.sleep(SETTLING_S)
            target = f"--tree={job.pid}"
            document = json.loads(measure(XSYS, "stack", "--format=json", target).stdout)
            pids = [process["pid"] for process in document["processes"][:LOCAL_RANKS]]
            ours = median_run(XSYS, "stack", target)
            assert ours.stdout.startswith(f"Suspect: rank {STALLED},"), ours.stdout
            peer_s = sum(measure("eu-stack", "-p", pid, check=False).wall_s for pid in pids)
        finally:
            job.terminate()
            job.wait()
    figure(f"Dump and diagnose {LOCAL_RANKS} Open MPI ranks", ours.wall_s, "s",
           peer=("eu-stack on each in turn", peer_s), at_most=0.1)


def merge_synthetic(ranks: int) -> Measurement:
    directory = Path(f"dumps-{ranks}")
    directory.mkdir()
    measure(ROOT / "build/tests/tools/generate_dumps", directory, ranks, STALLED)
    result = median_run(XSYS, "merge", "-f", "-o", "job", directory, runs=3)
    assert result.stdout.startswith(f"Suspect: rank {STALLED},"), result.stdout
    return result


def run() -> None:
    local_ranks()
    eighth, whole = merge_synthetic(SYNTHETIC_RANKS // 8), merge_synthetic(SYNTHETIC_RANKS)
    name = f"Merge and diagnose {SYNTHETIC_RANKS:,} synthetic ranks"
    figure(name, whole.wall_s, "s", at_most=10)
    figure(f"{name}: memory", whole.rss_bytes / MB, "MB", at_most=1000)
    figure(f"{name}: text", len(whole.stdout.splitlines()), "lines", at_most=40)
    figure(f"{name}: CPU time per rank", whole.cpu_s / SYNTHETIC_RANKS * 1e6, "us",
           peer=("an eighth of the ranks", eighth.cpu_s * 8 / SYNTHETIC_RANKS * 1e6), at_most=1.5)
