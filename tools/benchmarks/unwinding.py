# SPDX-License-Identifier: MIT
"""Native sampling at 999 Hz, on a program 200 frames deep, beside perf's DWARF call graphs."""

from pathlib import Path

from .measure import (MB, XSYS, background, compile_workload, figure, kernel_bpf_statistics,
                      measure, stats)

SECONDS = 10


def run() -> None:
    with background(compile_workload("split.c"), 10**9, 200) as target:
        with kernel_bpf_statistics():
            ours = measure(XSYS, "profile", "-r=cpu", "-F=999", f"-p={SECONDS}", "-o", "ours",
                           f"--pid={target.pid}", watch=True)
        record = measure("perf", "record", "-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf",
                         "-o", "perf.data", "-p", target.pid, "--", "sleep", SECONDS)
    script = measure("sh", "-c", "perf script --no-inline -i perf.data >/dev/null")

    tables = stats("ours.xsysrep")
    (health,), (warm,) = tables["health"], stats("ours.xsysrep", "--from=1s")["health"]
    own = {row["function"]: row["self_samples"] for row in tables["functions"]}
    figure("Share of the function that does 70%",
           100 * own["seventy"] / (own["seventy"] + own["thirty"]), "%")
    figure("Stacks complete", 100 - 100 * health["incomplete_stacks"] / health["samples"], "%",
           at_least=99)
    figure("Unwound in the kernel, once warm",
           min(100, 100 * warm["samples_unwound_in_kernel"] / warm["samples"]), "%", at_least=95)
    figure("CPU, BPF included", ours.total_cpu_s, "s",
           peer=("perf record + script", record.cpu_s + script.cpu_s), at_most=1 / 3)
    figure("File", Path("ours.xsysrep").stat().st_size / MB, "MB",
           peer=("perf", Path("perf.data").stat().st_size / MB), at_most=1 / 100)
    figure("BPF time as xsys reports it", health["bpf_cpu_s"], "s",
           peer=("the kernel's count", ours.bpf_cpu_s))
