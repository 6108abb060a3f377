# SPDX-License-Identifier: MIT
"""xsys merge, on synthetic dumps and profiles."""

from pathlib import Path

from harness import ROOT, only_error, run, stats, xsys
from jobs import SCREEN_LINES, saved_dump, synthetic_dumps


def merged(name, *inputs):
    xsys("merge", "-o", name, *inputs)
    return Path(f"{name}.xsysrep").read_bytes()


def test_any_order_grouping_and_repetition_gives_the_same_bytes():
    a, b, c = synthetic_dumps("dumps", 24, 13)
    whole = merged("whole", "dumps")
    merged("ab", a, b)
    merged("bc", c, b)
    assert whole == merged("left", "ab", c) == merged("right", "bc", a)
    assert whole == merged("overlap", "ab", "bc", a, a, "whole")
    diagnosis = saved_dump("whole")["diagnosis"]
    assert (diagnosis["suspect_ranks"], diagnosis["suspect_hosts"]) == ([13], ["node00001"])


def test_a_large_job_fits_one_screen():
    synthetic_dumps("dumps", 4096, 3001)
    text = xsys("merge", "-o", "job", "dumps").stdout
    print(text)
    assert text.startswith("Suspect: rank 3001,") and "node00375" in text.splitlines()[0]
    assert "[0-3000,3002-4095]" in text and len(text.splitlines()) <= SCREEN_LINES


def test_damaged_inputs_are_skipped_and_their_ranks_missing():
    paths = [Path(path) for path in synthetic_dumps("dumps", 32, 2)]
    paths[1].write_bytes(paths[1].read_bytes()[:-20])
    paths[3].write_bytes(b"")
    result = xsys("merge", "-o", "job", "dumps")
    warnings = [line for line in result.stderr.splitlines() if "[WARNING]" in line]
    assert [str(paths[1]) in warnings[0], str(paths[3]) in warnings[1]] == [True, True]
    assert "[ERROR]" not in result.stderr
    assert result.stdout.startswith("Missing ranks: [8-15,24-31] of 32")
    assert saved_dump("job")["diagnosis"]["suspect_ranks"] == [2]


def test_a_truncated_copy_beside_the_whole_report_loses_nothing():
    for name in "ab":
        run(ROOT / "build/tests/tools/generate_report", "--events=200000", f"{name}.xsysrep")
    content = Path("a.xsysrep").read_bytes()
    Path("half.xsysrep").write_bytes(content[:len(content) * 2 // 3])
    assert merged("job", "half", "b", "a") == merged("plain", "a", "b")
    samples = [stats(name)["health"][0]["samples"] for name in ("job", "a", "b")]
    assert samples[0] == samples[1] + samples[2] > 0


def test_the_output_may_be_an_input_but_is_never_lost():
    a, b = synthetic_dumps("dumps", 16, 0)
    before = merged("job", a)
    assert "--force" in only_error(xsys("merge", "-o", "job", b, status=1))
    Path("junk.xsysrep").write_text("junk")
    xsys("merge", "-f", "-o", "job", "junk", status=1)
    assert Path("job.xsysrep").read_bytes() == before
    assert merged("job", "-f", "job", b) == merged("both", a, b)
    assert not list(Path().glob("*.partial"))
