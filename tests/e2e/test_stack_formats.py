# SPDX-License-Identifier: MIT
"""What xsys stack and xsys collect write, read by the consumers of each format."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import ROOT, only_error, process_state, run, wait_until, xsys
from jobs import dump, rank_environment, saved_dump, synthetic_dumps


@pytest.fixture
def sleepers(spawn):
    """Ranks 0, 1 and 3 of four sleep, and rank 2 reads a pipe."""
    pids = [spawn(*(["cat"] if rank == 2 else ["sleep", 1000]), env=rank_environment(rank, 4)).pid
            for rank in range(4)]
    wait_until(lambda: all(process_state(pid) == "S" for pid in pids))
    return pids


def graph(dot):
    """Graphviz's reading of a tree: {label of a node: [labels of the edges into such nodes]}."""
    parsed = json.loads(run("dot", "-Tjson0", input=dot).stdout)
    assert len(parsed["edges"]) == len(parsed["objects"]) - 1
    assert (parsed["objects"][0]["name"], parsed["objects"][0]["label"]) == ("0", "/")
    edges = {}
    for edge in parsed["edges"]:
        edges.setdefault(parsed["objects"][edge["head"]]["label"], []).append(edge["label"])
    return edges


def test_json_has_the_fields_of_the_interface(sleepers):
    document = dump("-o", "dump", *sleepers)
    assert document == saved_dump("dump.xsysrep") and document["schema"] == 1
    process = document["processes"][2]
    assert [process[key] for key in ("host", "pid", "rank", "name", "state", "error")] == [
        os.uname().nodename, sleepers[2], 2, "cat", "S", None]
    (thread,) = process["threads"]
    assert thread["wait"]["syscall"] == "read" and thread["wait"]["owner_tid"] is None
    assert thread["complete"] is True and thread["holds_gil"] is False and thread["blocked_s"] >= 0
    assert (thread["frames"][0]["kind"], thread["frames"][0]["module"]) == ("kernel", "kernel")
    assert thread["frames"][-1]["module"] == "cat" and thread["frames"][-1]["offset"] > 0
    assert [group["ranks"] for group in document["groups"]] == [[0, 1, 3], [2]]


def test_dot_carries_rank_lists(sleepers):
    edges = graph(xsys("stack", "--format=dot", *sleepers).stdout)
    assert {label for labels in edges.values() for label in labels} == {"[0-1,3]", "[2]"}
    assert all(labels == ["[0-1,3]"] for name, labels in edges.items() if "nanosleep" in name)


def test_dot_of_several_samples_has_every_branch(spawn):
    steps = "import time\n" + "time.sleep(0.05)\n" * 2000
    Path('a "b|{c}<d>\\.py').write_text(steps)
    target = spawn("/usr/bin/python3", 'a "b|{c}<d>\\.py')

    def lines_in(dot):
        return [name for name in graph(dot) if "module" in name and ".py:" in name]

    wait_until(lambda: "d\\>" in xsys("stack", "--format=dot", target.pid).stdout)
    result = xsys("stack", "--format=dot", "--samples=3", "--interval=0.2", "--output=.",
                  target.pid)
    (directory,) = Path().glob("xsys_output_*")
    assert len(lines_in(result.stdout)) > 1
    assert (directory / "stacks.3D.dot").read_text() == result.stdout
    assert len(lines_in((directory / "stacks.dot").read_text())) == 1
    assert run("dot", "-Tsvg", input=result.stdout).stderr == ""


def test_dot_of_a_synthetic_job():
    edges = graph(xsys("export", "--format=dot", *synthetic_dumps("dumps", 32, 9)).stdout)
    assert edges["Shards.__getitem__@/src/data.py:17"] == ["[9]"]
    assert edges["gloo::allreduce"] == ["[0-8,10-31]"]


def test_profile_exports_as_json_and_dot():
    run(ROOT / "build/tests/tools/generate_report", "--events=200", "profile.xsysrep")
    tables = xsys("export", "--format=json", "profile").stdout
    assert tables == xsys("stats", "--format=json", "profile").stdout
    dot = xsys("export", "--format=dot", "profile").stdout
    assert graph(dot)
    at_root = sum(int(n) for n in re.findall(r'\t0 -> \d+ \[label="(\d+) samples', dot))
    assert at_root == json.loads(tables)["tables"]["health"][0]["samples"]


def test_folded_counts_threads(sleepers):
    lines = xsys("stack", "--format=folded", *sleepers).stdout.splitlines()
    assert sorted((line.split(";")[0], line.split()[-1]) for line in lines) == [
        ("cat", "1"), ("sleep", "3")]


def test_stackcore_addresses_agree_with_eu_stack(sleepers):
    text = xsys("stack", "--format=stackcore", sleepers[0]).stdout
    assert re.findall(r"^\[(.*)\]$", text, re.M) == [
        "process", "stack", "maps", "system memory", "process status", "process limits"]
    assert f"crash pid:{sleepers[0]}\n" in text and f"Thread 1 ({sleepers[0]}, sleep)\n" in text
    assert Path(f"/proc/{sleepers[0]}/maps").read_text() in text
    frames = re.findall(r"^#\d\d 0x([0-9a-f]{16}) 0x([0-9a-f]{16}) (\S+)", text, re.M)
    expected = re.findall(r"^#\d+ +0x(\w+)", run("eu-stack", "-p", sleepers[0]).stdout, re.M)
    assert [pc for pc, _, _ in frames] == expected
    for _, base, path in frames:
        assert re.search(rf"^{base.lstrip('0')}-\S+ \S+ 0+ .*{path}$", text, re.M)


def test_collect_makes_a_whole_directory(sleepers):
    result = xsys("collect", "-r=stacktrace", f"--remote={sleepers[2]}", "--all", "--quiet",
                  "--output=a/b")
    (directory,) = Path("a/b").iterdir()
    assert re.fullmatch(r"xsys_output_\d{17}", directory.name) and str(directory) in result.stdout
    page, report, stackcore, *stacks = sorted(path.name for path in directory.iterdir())
    assert [page, report, *stacks] == [
        "report.html", "report.xsysrep", "stacks.dot", "stacks.json", "stacks.txt"]
    assert re.fullmatch(rf"stackcore_tracer_35_{sleepers[2]}_cat_\d{{20}}\.txt", stackcore)
    assert json.loads((directory / "stacks.json").read_text()) == saved_dump(directory)
    text = xsys("export", "--format=text", directory).stdout
    assert (directory / "stacks.txt").read_text() == text


def test_a_file_that_cannot_be_written_does_not_cost_the_dump(sleepers):
    Path("dump.xsysrep").write_text("precious")
    for option in ["-o", "dump"], ["--output=dump.xsysrep/below"]:
        result = xsys("stack", *option, *sleepers, status=1)
        assert "dump.xsysrep" in only_error(result) and "Main threads [0-3]" in result.stdout
    assert Path("dump.xsysrep").read_text() == "precious"


@pytest.mark.parametrize("command, status, words", [
    ("stack", 2, "name the processes"),
    ("stack train.py", 2, "not a process id"),
    ("stack 4194303", 1, "no process 4194303"),
    ("stack --match=nothing-runs-this", 1, "no running process"),
    ("stack --timeout=61 1", 2, "out of range"),
    ("stack --format=jsno 1", 2, "did you mean 'json'"),
    ("stack --interval=1 1", 2, "--samples"),
    ("stack --sudo 1", 2, "--hosts"),
    ("stack --hosts=node[3-1] 1", 2, "not a host name"),
    ("stack --job=abc", 2, "job's id"),
    ("collect -r=stacktrace --all", 2, "--remote is missing"),
    ("collect -r=stacktrace --remote=5", 2, "--all is missing"),
    ("collect -r=stacktrace --remote=1 --all", 2, "out of range"),
    ("collect -r=stacktrace --remote=4194303 --all", 1, "no process 4194303"),
])
def test_refusals(command, status, words):
    assert words in only_error(xsys(*command.split(), status=status))
    assert not os.listdir()
