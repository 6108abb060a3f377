# SPDX-License-Identifier: MIT
import json
import sys
import xml.etree.ElementTree as ElementTree

import pytest
from harness import WORKLOADS, only_error, stats, xsys
from synthetic import generate

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(autouse=True)
def reports(scratch_directory):
    generate("a.xsysrep", "--events=4000", "--odd-names")
    generate("b.xsysrep", "--events=4000", "--odd-names", "--slow-rank=2", "--seed=2")


def diff(*arguments):
    return json.loads(xsys("diff", "--format=json", *arguments).stdout)["tables"]


def self_seconds(report, *arguments):
    """The generator takes a sample each millisecond."""
    rows = stats(report, *arguments)["functions"]
    return {row["function"]: row["self_samples"] / 1000 for row in rows}


def test_names_what_got_slower():
    tables = diff("a.xsysrep", "b.xsysrep")
    a, b = self_seconds("a.xsysrep"), self_seconds("b.xsysrep")
    assert {row["function"]: (row["a_s"], row["b_s"]) for row in tables["functions"]} == {
        name: (a.get(name, 0), b.get(name, 0)) for name in a | b}
    assert tables["functions"][0]["function"] == "jpeg_decode"
    assert tables["python_functions"][0]["function"] == "augment"
    assert tables["python_functions"][0]["change_s"] == b["jpeg_decode"]
    assert sum(row["b_count"] for row in tables["events"]) == 4000


def test_real_profiles_at_different_rates():
    for name, hz, seconds in ("before", 499, 0.2), ("after", 999, 0.8):
        xsys("profile", "-r=cpu", f"-F={hz}", "-o", name, sys.executable, "-S",
             WORKLOADS / "obedient.py", input=f"burn {seconds}\n")
    first = diff("before", "after")["python_functions"][0]
    assert (first["function"], first["file"]) == ("burn", "obedient.py")
    assert first["change_s"] == pytest.approx(0.6, abs=0.2)


def test_two_ranks_in_the_order_given():
    slow = self_seconds("b.xsysrep", "--rank=2")["jpeg_decode"]
    assert diff("--rank=0,2", "b.xsysrep")["functions"][0]["change_s"] == slow
    assert diff("--rank=2,0", "b.xsysrep")["functions"][-1]["change_s"] == -slow
    assert diff("--pid=1000,1200", "b.xsysrep")["functions"][0]["change_s"] == slow


def test_waits_are_put_down_to_the_call_that_blocked():
    first = diff("--type=offcpu", "--rank=2,0", "b.xsysrep")["functions"][0]
    assert first["function"] == "poll" and first["change_s"] > 0


def test_normalize_evens_out_the_length_of_runs():
    generate("long.xsysrep", "--events=16000", "--odd-names", "--seed=3")
    plain = diff("a.xsysrep", "long.xsysrep")["functions"]
    scaled = diff("--normalize", "a.xsysrep", "long.xsysrep")["functions"]
    assert plain[0]["change_s"] > 5 * plain[0]["noise_s"]
    assert sum(row["change_s"] for row in scaled) == pytest.approx(0, abs=1e-3)
    assert all(abs(row["change_s"]) <= 1.5 * row["noise_s"] for row in scaled)


def test_text_leaves_out_noise():
    assert "Nothing changed" in xsys("diff", "a.xsysrep", "a.xsysrep").stdout
    text = xsys("diff", "--rank=0,2", "b.xsysrep").stdout
    assert "jpeg_decode" in text and "op_39" not in text and "\x1b" not in text


def test_flame_graph_is_to_scale_and_keeps_names_as_text():
    xsys("diff", "-o", "change.svg", "--rank=0,2", "b.xsysrep")
    picture = ElementTree.parse("change.svg").getroot()
    assert {element.tag for element in picture.iter()} == {
        SVG + tag for tag in ("svg", "style", "rect", "text", "tspan", "g", "title")}
    boxes = [(g.find(SVG + "title").text.split("\n")[0], g.find(SVG + "rect").attrib)
             for g in picture.iter(SVG + "g")]
    assert any("<img src=x onerror=alert(1)>&é" in name for name, _ in boxes)
    b_width, a_width = (float(box["width"]) for name, box in boxes if name == "all")
    a, b = (sum(self_seconds("b.xsysrep", f"--rank={rank}").values()) for rank in (0, 2))
    assert a_width / b_width == pytest.approx(a / b, abs=0.01)
    red, _, blue = bytes.fromhex(next(box for name, box in boxes if "jpeg" in name)["fill"][1:])
    assert red > 2 * blue


def test_a_missing_rank_is_no_comparison():
    result = xsys("diff", "--rank=0,9", "a.xsysrep", status=1)
    assert "has no rank 9" in result.stderr and not result.stdout


@pytest.mark.parametrize("arguments, status, message", [
    (["a.xsysrep"], 2, "two reports, or one with two ranks"),
    (["--rank=0-2", "a.xsysrep"], 2, "two reports, or one with two ranks"),
    (["a.xsysrep", "missing"], 1, "cannot open missing"),
    (["--table=function", "a.xsysrep", "b.xsysrep"], 2, "did you mean 'functions'"),
    (["-o", "b.xsysrep", "a.xsysrep", "b.xsysrep"], 1, "exists"),
])
def test_refusals(arguments, status, message):
    assert message in only_error(xsys("diff", *arguments, status=status))
