# SPDX-License-Identifier: MIT
"""Reports of every released format version still open whole.

version-1.xsysrep was written by xsys 0.1.0. It merges a profile of "vm_phases 12", named phases,
as rank 0 with its nap() probed, and a dump of a sleeping Python script as rank 1.
"""

import json

from harness import ROOT, folded, xsys

VERSION_1 = ROOT / "tests" / "reports" / "version-1.xsysrep"


def has(rows, **cells):
    return any(cells.items() <= row.items() for row in rows)


def test_version_1_has_its_profile():
    result = xsys("stats", "--format=json", VERSION_1)
    tables = json.loads(result.stdout)["tables"]
    assert result.stderr == ""
    assert [row["host"] for row in tables["runs"]] == ["node0", "node0"]
    assert has(tables["facts"], fact="xsys", value="0.1.0")
    assert has(tables["health"], samples=56, incomplete_stacks=0, lost_events=0)
    assert has(tables["process"], pid=5, name="phases", rank=0, cpu_s=0.605926, minor_faults=142)
    assert has(tables["functions"], function="spin", module="phases", self_samples=55)
    assert has(tables["waits"], function="nap", waits=12, waker="[timer]")
    assert has(tables["syscalls"], syscall="clock_nanosleep", calls=12)
    assert has(tables["api"], function="nap", calls=12)
    stacks = folded(VERSION_1, "--rank=0")
    assert stacks and all(frames.count("descend") == 101 for frames, _ in stacks)


def test_version_1_has_its_dump():
    (process,) = json.loads(xsys("export", "--format=json", VERSION_1).stdout)["processes"]
    (thread,) = process["threads"]
    assert has([process], pid=11, rank=1, name="python3")
    assert thread["complete"] and thread["wait"]["syscall"] == "clock_nanosleep"
    assert has(thread["frames"], kind="python", function="<module>", line=12)
