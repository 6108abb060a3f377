# SPDX-License-Identifier: MIT
"""Starts targets that come to rest, and reads their dumps."""

import json
from pathlib import Path

from harness import process_state, read_line, wait_until, workload, xsys


def states(pid):
    return sorted(process_state(task.name) for task in Path(f"/proc/{pid}/task").iterdir())


def start(spawn, *command, rest="SS"):
    target = spawn(*command)
    assert read_line(target.stdout) == "ready"
    wait_until(lambda: not rest or "".join(states(target.pid)) == rest)
    return target


def stuck(spawn, *arguments, **options):
    return start(spawn, workload("stuck.c", "-Wno-unused-parameter"), *arguments, **options)


def dump(*arguments, **options):
    result = xsys("stack", "--format=json", *arguments, **options)
    (process,) = json.loads(result.stdout)["processes"]
    return process


def frames(thread, kind="native"):
    return [frame for frame in thread["frames"] if frame["kind"] == kind]


def functions(thread, kind="native"):
    return [frame["function"] for frame in frames(thread, kind)]


def assert_resting(threads, count=2):
    assert len(threads) == count
    for thread in threads:
        assert thread["complete"] and functions(thread)[1:3] == ["inner", "outer"]
