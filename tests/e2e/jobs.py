# SPDX-License-Identifier: MIT
"""Parallel jobs to dump, and their dumps."""

import json
import os

from harness import ROOT, run, wait_until, workload, xsys

SCREEN_LINES = 40
# Spinning ranks must leave the CPUs to xsys, and mpirun must not look for a network.
MPIRUN = ["nice", "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
          "--mca", "mpi_yield_when_idle", "1", "--mca", "pml", "ob1"]
OWN_NETWORK = ["unshare", "--net", "sh", "-c",
               'ip link set lo up; GLOO_SOCKET_IFNAME=lo exec "$@"', "sh"]
LOCAL_MPI = [*MPIRUN, "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]


def ring():
    return workload("mpi_ring.c", compiler="mpicc")


def rank_environment(rank, world_size):
    return {**os.environ, "RANK": str(rank), "WORLD_SIZE": str(world_size)}


def dump(*arguments, **options):
    return json.loads(xsys("stack", "--format=json", *arguments, **options).stdout)


def saved_dump(report):
    return json.loads(xsys("export", "--format=json", report).stdout)


def rank_of(document, rank):
    (process,) = (process for process in document["processes"] if process["rank"] == rank)
    return process


def dump_when_blocked(rank, seconds, *arguments, **options):
    """The first dump in which the main thread of `rank` has been blocked for that long."""
    def attempt():
        document = dump(*arguments, **options)
        return rank_of(document, rank)["threads"][0]["blocked_s"] > seconds and document

    return wait_until(attempt)


def synthetic_dumps(directory, ranks, stuck_rank):
    """One report per host of 8 ranks."""
    os.mkdir(directory)
    run(ROOT / "build/tests/tools/generate_dumps", directory, ranks, stuck_rank)
    return sorted(f"{directory}/{name}" for name in os.listdir(directory))
