# SPDX-License-Identifier: MIT
"""Reading reports: formats, filters, damage, and names chosen to do harm."""

import csv
import io
import json
import os
import random
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from harness import XSYS, only_error, run, stats, xsys
from running import processes

# Two ranks, each of which takes 5,000 faults in the middle of its life, and prints when.
FAULTER = """
import mmap, os, time
time.sleep(0.7)
memory = mmap.mmap(-1, 5000 * mmap.PAGESIZE)
start = time.time()
for page in range(5000):
    memory[page * mmap.PAGESIZE] = 1
os.write(1, f"{os.environ['RANK']} {os.getpid()} {start} {time.time()}\\n".encode())
time.sleep(1.5)
"""


class Job:
    def __init__(self, directory):
        self.report = directory / "job.xsysrep"
        result = xsys("profile", "-r=os,memory", "-o", self.report, "sh", "-c",
                      'RANK=0 "$@" & RANK=1 "$@"; wait', "sh", sys.executable, "-c", FAULTER)
        lines = sorted(line.split() for line in result.stdout.splitlines()[:2])
        self.pids = [int(line[1]) for line in lines]
        self.start, self.end = float(lines[0][2]), float(lines[0][3])


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("job"))


def csv_rows(*arguments):
    return list(csv.DictReader(io.StringIO(xsys(*arguments).stdout)))


def test_text_csv_and_json_agree(job):
    document = json.loads(xsys("stats", "--format=JSON", job.report).stdout)
    rows = document["tables"]["process"]
    assert document["schema"] == 1
    assert set(document["tables"]["health"][0]) >= {
        "samples", "incomplete_stacks", "guessed_stacks", "lost_events", "self_cpu_s", "bpf_cpu_s"}
    text = xsys("stats", "--table=process", job.report).stdout
    as_csv = csv_rows("stats", "--format=csv", "--table=process", job.report)
    assert len(rows) == len(as_csv) == 3
    for row, same in zip(rows, as_csv):
        assert {key: type(row[key])(cell) if cell else None for key, cell in same.items()} == row
        assert re.search(rf"{row['pid']} +{row['name']} .* {row['minor_faults']} ", text)


def test_the_time_series_adds_up_to_the_table(job):
    points = csv_rows("export", "--format=csv", f"--pid={job.pids[0]}", job.report)
    faults = [int(point["value"]) for point in points
              if (point["table"], point["metric"]) == ("process", "minor_faults")]
    assert len(faults) > 1
    assert sum(faults) == processes(report=job.report)[job.pids[0]]["minor_faults"]


def test_pid_and_rank_filters(job):
    assert list(processes("--rank=1", report=job.report)) == [job.pids[1]]
    assert list(processes(f"--pid={job.pids[0]}", "--rank=0-7", report=job.report)) == [job.pids[0]]
    assert "no process has that pid or rank" in xsys("stats", "--rank=2", job.report).stderr


def test_time_filters_split_the_run(job):
    def faults(*filters):
        rows = processes(*filters, report=job.report)
        return rows[job.pids[0]]["minor_faults"] or 0 if job.pids[0] in rows else 0

    assert faults(f"--to=@{job.start}") < 5000 <= faults(f"--from=@{job.start}")
    assert faults(f"--from=@{job.end + 1}") < 5000
    local = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(job.end + 1))
    for moment in "500ms", "-1s", local, local.split()[1]:
        assert faults(f"--to={moment}") + faults(f"--from={moment}") == faults()


@pytest.mark.parametrize("arguments, status, said", [
    (["--from=1h"], 1, "the report covers"),
    (["--from=2s", "--to=1s"], 2, "later than"),
    (["--from=yesterday"], 2, "takes a time such as"),
    (["--table=proces"], 2, "did you mean 'process'"),
])
def test_bad_filters(job, arguments, status, said):
    assert said in only_error(xsys("stats", *arguments, job.report, status=status))


def test_a_report_is_a_name_a_pipe_or_a_directory_and_copies_count_once(job):
    Path("all/nested").mkdir(parents=True)
    shutil.copy(job.report, "all/a.xsysrep")
    shutil.copy(job.report, "all/nested/b.xsysrep")
    piped = run("sh", "-c", f"cat {job.report} {job.report} | {XSYS} stats --format=json -")
    assert stats(job.report) == stats("all") == stats("all/a") == json.loads(piped.stdout)["tables"]

    xsys("profile", "-r=memory", "-o", "all/other", "true")
    Path("all/ruined.xsysrep").write_text("not a report")
    assert len(stats("all")["runs"]) == 2


def test_a_damaged_report_yields_what_is_intact_with_a_warning(job):
    whole, chance = job.report.read_bytes(), random.Random(1)
    total = sum(row["minor_faults"] for row in stats(job.report)["process"])
    for _ in range(20):
        at = chance.randrange(len(whole) // 2, len(whole))
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1:]:
            Path("damaged").write_bytes(damaged)
            result = xsys("stats", "--format=json", "damaged")
            assert re.search(r"WARNING.*damaged is (truncated|unfinished)", result.stderr)
            rows = json.loads(result.stdout)["tables"]["process"]
            assert sum(row["minor_faults"] or 0 for row in rows) <= total


HOSTILE = [b"\x1b[2J\x07x", b"=cmd|'/c'!A1", b'a,"b";c\nd', b"\xff\xfe bad", "训练进程名字".encode(),
           b"%s%n%s", b"-2+3", b"\\u0000\\"]


def test_hostile_names_stay_text():
    for name in HOSTILE:
        os.symlink(b"/bin/true", name.replace(b"/", b"_"))
    result = xsys("profile", "-r=memory", "-o", "report", "sh", "-c",
                  'for name in *; do [ -L "./$name" ] && "./$name"; done; exit 0')
    names = {row["name"] for row in processes().values()}
    assert names == {"sh", "\x1b[2J\x07x", "=cmd|'_c'!A1", 'a,"b";c\nd', "?? bad", "训练进程名",
                     "%s%n%s", "-2+3", "\\u0000\\"}
    for output in result.stdout, *(xsys("stats", f"--format={form}", "report").stdout
                                   for form in ("text", "csv", "json")):
        assert not re.search(r"[\x00-\x09\x0b-\x1f]", output)
    cells = {row["name"] for row in csv_rows("stats", "--format=csv", "--table=process", "report")}
    assert {"'=cmd|'_c'!A1", "'-2+3", 'a,"b";c?d'} < cells and len(cells) == len(names)
