# SPDX-License-Identifier: MIT
"""Ranks come from the environment, and nothing else there is kept."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import read_line, run, stats, xsys
from running import finish, processes, start_profile


@pytest.fixture(autouse=True)
def programs(scratch_directory, monkeypatch):
    """Shells under the names of the parts of a job."""
    for name in "agent", "trainer", "loader":
        shutil.copy("/bin/sh", name)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")


def ranks_of(spawn, script, count):
    """The (name, rank) of each part of a job, which is profiled once `count` have started."""
    Path("wait").write_text("echo; sleep 600; exit")
    job = spawn("sh", "-c", script)
    for _ in range(count):
        read_line(job.stdout)
    profile = start_profile(spawn, f"--tree={job.pid}")
    profile.send_signal(signal.SIGINT)
    finish(profile)
    return {(row["name"], row["rank"]) for row in processes().values()
            if row["name"] not in ("sh", "sleep", "timeout")}


@pytest.mark.parametrize("variable", ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                      "RANK_ID", "SLURM_PROCID"])
def test_each_launcher_is_known(spawn, variable):
    script = f"{variable}=0 trainer wait & {variable}=11 trainer wait & agent wait"
    assert ranks_of(spawn, script, 3) == {("trainer", 0), ("trainer", 11), ("agent", None)}


def test_a_rank_passes_through_wrappers_to_its_workers(spawn):
    Path("train").write_text("loader wait; exit")
    script = "RANK=2 sh -c 'timeout --foreground 600 trainer train; exit'; exit"
    assert ranks_of(spawn, script, 1) == {("trainer", 2), ("loader", 2)}


def test_the_nearest_launcher_wins_and_is_no_rank_itself(spawn):
    Path("launch").write_text("RANK=4 trainer wait & RANK=5 trainer wait; exit")
    script = "SLURM_PROCID=1 SLURM_NTASKS=2 agent launch; exit"
    assert ranks_of(spawn, script, 2) == {("agent", None), ("trainer", 4), ("trainer", 5)}


def test_a_stale_variable_of_an_outer_launcher_loses(spawn):
    Path("launch").write_text("OMPI_COMM_WORLD_RANK=6 trainer wait; exit")
    assert ranks_of(spawn, "RANK=0 agent launch; exit", 1) == {("agent", None), ("trainer", 6)}


def test_ranks_that_start_during_the_run_are_found():
    xsys("profile", "-r=memory", "-o", "report", "sh", "-c",
         "for rank in 0 1 2; do RANK=$rank trainer -c 'sleep 1; exit' & done; wait")
    rows = processes("--rank=1-2").values()
    assert sorted((row["name"], row["rank"]) for row in rows) == [
        ("sleep", 1), ("sleep", 2), ("trainer", 1), ("trainer", 2)]


def test_secrets_in_the_environment_and_arguments_reach_no_output():
    secret = "hunter2-7f3a9"
    result = xsys("profile", "--verbose", "--output=out", "trainer", "-c", "sleep 0.5; exit",
                  secret, env={**os.environ, "RANK": "3", "API_TOKEN": secret})
    (directory,) = Path("out").iterdir()
    assert 3 in [row["rank"] for row in stats(directory)["process"]]
    assert secret not in result.stdout + result.stderr
    run("grep", "-r", secret, directory, status=1)

    records = b"".join(chunks(directory / "report.xsysrep"))
    assert b"trainer" in records and secret.encode() not in records


def chunks(path):
    """The records of each chunk, by docs/report-format.md and the zstd program."""
    data, at = path.read_bytes(), 32
    while at < len(data):
        end = at + 56 + int.from_bytes(data[at + 16:at + 20], "little")
        yield subprocess.check_output(["zstd", "-dc"], input=data[at + 56:end])
        at = end
