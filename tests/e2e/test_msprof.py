# SPDX-License-Identifier: MIT
"""Running msprof and importing its files, against a double."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from device_doubles import DOUBLES, ascend, profile, unavailable
from harness import XSYS, stats, wait_until, xsys

CORES = "Device_id,Core ID,mac_ratio,mte2_ratio\n0,Core0,0.812,N/A\n0,Average,0.406,0.25\n"
HBM = "Device_id,Metric,Read(MB/s),Write(MB/s)\n0,Average,1200.5,N/A\n1,3,7,0.25\n"
HBM_VARIANTS = {
    "plain": HBM,
    "crlf": HBM.replace("\n", "\r\n"),
    "cr": HBM.replace("\n", "\r"),
    "no last line end": HBM.strip(),
    "byte order mark": "\ufeff" + HBM,
    "semicolons and decimal commas": HBM.replace(",", ";").replace(".", ","),
    "tabs": HBM.replace(",", "\t"),
    "spaces": HBM.replace(",", " , "),
    "cells that end in tabs": HBM.replace(",", "\t,"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in HBM.splitlines()),
    "title and empty rows": "HBM summary\n\n" + HBM.replace("\n", ",\n,,,\n"),
    "other case": HBM.replace("Read(MB/s)", "read (MB/s)").replace("Device_id", "Device ID"),
    "reordered": "\n".join(",".join(line.split(",")[::-1]) for line in HBM.splitlines()),
    "empty cell": HBM.replace("N/A", ""),
}
UNTIL_PROFILING = "sh", "-c", "until [ -e profiling-0 ]; do sleep 0.02; done; sleep 0.3"


@pytest.fixture
def host():
    Path("exports").mkdir()
    return ascend() | {"XSYS_WITHOUT": "", "PATH": f"{DOUBLES}:{os.environ['PATH']}"}


def export(name, text):
    Path(f"exports/{name}_20260101120001.csv").write_bytes(text.encode())


def without_host(rows):
    return [{name: value for name, value in row.items() if name != "host"} for row in rows]


def test_flags_tables_and_what_dcmi_cannot_give_meanwhile(host):
    export("ai_core_utilization", CORES)
    export("dvpp", "Device_id,Dvpp Id,Engine Type,Engine ID,All Utilization(%)\n0,0,VDEC,1,12.5\n")
    export("hbm_unknown", HBM)
    Path("on-export").write_text("sleep 1.5")
    xsys("profile", "-r=aicore,dvpp,os,memory,link,power", "-p=1", "-d=0-1",
         "--aic_metrics=memoryub", "--output=out", env=host)
    assert set(Path("msprof-arguments").read_text().split()[1:]) == {
        "--sys-period=1", "--sys-devices=0,1", "--ai-core=on", "--aic-mode=sample-based",
        "--aic-metrics=MemoryUB", "--sys-profiling=on", "--sys-hardware-mem=on",
        "--llc-profiling=read", "--sys-interconnection-profiling=on", "--sys-io-profiling=on",
        "--dvpp-profiling=on"}
    (directory,) = Path("out").iterdir()
    tables = stats(directory / "report.xsysrep")
    assert without_host(tables["ai_core_utilization"]) == [
        {"Device_id": 0, "Core ID": "Core0", "mac_ratio": 0.812, "mte2_ratio": None},
        {"Device_id": 0, "Core ID": "Average", "mac_ratio": 0.406, "mte2_ratio": 0.25}]
    assert "All Utilization(%)" in (directory / "dvpp.csv").read_text()
    assert not {"device_cores", "hbm"} & set(tables)
    assert "pcie_rx_bytes_per_s" not in tables["device_links"][0]
    assert "DCMI's core use and PCIe" in unavailable(tables)
    assert tables["device_power"][0]["power_w"] > 0
    assert tables["runs"][0]["duration_s"] < 2.4
    assert not tables["warnings"] and not list(Path().glob("xsys-msprof-*"))


def test_variants_of_a_file_give_the_same_rows(host):
    for number, text in enumerate(HBM_VARIANTS.values()):
        export(f"hbm_slice_{number}", text)
    _, tables = profile(host, "-r=memory", *UNTIL_PROFILING)
    assert not tables["warnings"]
    rows = without_host(tables["hbm"])
    for number, variant in enumerate(HBM_VARIANTS):
        assert rows[2 * number:2 * number + 2] == [
            {"Device_id": 0, "Metric": "Average", "Read(MB/s)": 1200.5, "Write(MB/s)": None},
            {"Device_id": 1, "Metric": 3, "Read(MB/s)": 7, "Write(MB/s)": 0.25}], variant


def test_bad_files_are_named_and_kept_and_the_rest_is_imported(host):
    export("hbm", HBM)
    export("ddr", "")
    export("pcie", "Device_id,Min\n0,1\n")
    export("hccs", "Device_id,Mode,Max\n0,Tx (MB/s),1,200\n")
    export("npu_mem", "Device_id,event,hbm(KB)\n" + "0,Device,123456789\n" * 120_000)
    _, tables = profile(host, "-r=memory", *UNTIL_PROFILING)
    warnings = "\n".join(row["warning"] for row in tables["warnings"])
    assert all(why in warnings for why in ("empty", "header lacks", "more cells", "first 2 MiB"))
    assert len(tables["hbm"]) == 2
    assert {row["hbm(KB)"] for row in tables["npu_mem"]} == {123456789}
    assert list(Path().glob("xsys-msprof-*/PROF_*/*/pcie_*.csv"))


def test_short_rows_under_a_wide_header_take_little_memory(host):
    export("hbm", "Metric," + ",".join(f"c{n}" for n in range(127)) + "\n" + "1\n" * 10**6)
    # The peak of the largest process, in KiB.
    measure = ("import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
               "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)")
    result = xsys("profile", "-r=memory", "-o", "report", *UNTIL_PROFILING, env=host,
                  prefix=["python3", "-c", measure])
    assert "first 2 MiB" in result.stderr
    assert int(result.stdout.split()[-1]) < 100 << 10


def test_a_temporary_directory_may_have_any_name(host):
    export("hbm", HBM)
    Path("job[1]{a,b}*").mkdir()
    _, tables = profile(host | {"TMPDIR": os.path.abspath("job[1]{a,b}*")}, "-r=memory",
                        *UNTIL_PROFILING)
    assert len(tables["hbm"]) == 2


@pytest.mark.parametrize("on_export, why", [
    ("echo '[ERROR] No space left'; exit 255", 'status 255 ("[ERROR] No space left")'),
    ("exit 0", "msprof --export=on")])
def test_an_msprof_that_fails_costs_only_its_tables(host, on_export, why):
    Path("on-export").write_text(on_export)
    _, tables = profile(host, "-r=memory", *UNTIL_PROFILING)
    assert why in tables["warnings"][0]["warning"]
    assert tables["device_dram"][0]["bandwidth_percent"] == 17


def test_ctrl_c_stops_msprof_and_another_gives_up_on_it(host, spawn):
    Path("on-export").write_text("touch exporting; sleep 600")
    profiler = spawn(XSYS, "profile", "-r=aicore,power", "-o", "report", env=host,
                     stderr=subprocess.DEVNULL)
    wait_until(Path("profiling-0").exists)
    profiler.send_signal(signal.SIGINT)
    wait_until(Path("exporting").exists)
    wait_until(lambda: profiler.send_signal(signal.SIGINT) or profiler.poll() is not None)
    assert "stopped before it had finished" in stats("report.xsysrep")["warnings"][0]["warning"]


def test_msprof_stops_when_xsys_is_killed(host, spawn):
    profiler = spawn(XSYS, "profile", "-r=aicore", "-o", "report", env=host,
                     stderr=subprocess.DEVNULL)
    wait_until(Path("profiling-0").exists)
    profiler.kill()
    wait_until(lambda: not Path("profiling-0").exists())


def test_msprof_is_left_alone_unless_asked_for(host):
    for arguments in [], ["-r=power"]:
        profile(host, *arguments, "true")
    assert not Path("msprof-arguments").exists()
