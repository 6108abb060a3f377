# SPDX-License-Identifier: MIT
"""Doubles of the runtime libraries, in the working directory, and Python jobs that call them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import ROOT, XSYS, read_line, stats, workload, xsys

COPY = "cuMemcpyHtoD_v2"
PYTHON = "/usr/bin/python3"
PREAMBLE = "import os, sys, time; from ctypes import *; P = c_void_p; L = c_uint64\n"


def library(name, source, *flags):
    """A copy, because a probe is on a file. Its functions begin with endbr64."""
    built = workload(ROOT / "tests" / "doubles" / source, "-shared", "-fPIC", "-fno-ipa-icf",
                     "-fcf-protection=full" if os.uname().machine == "x86_64" else "-g", *flags)
    return Path(shutil.copy(built, name)).resolve()


def cuda_driver():
    return library("libcuda.so.1", "cuda_driver.c")


def cann():
    names = ["libruntime", "libacl_rt", "libnnopbase", "libhccl", "libacl_dvpp", "libms_tools_ext"]
    return [library(f"{name}.so", "cann.c", f"-D{name.upper()}") for name in names]


def job(script, *libraries):
    """A command that runs `script`, whose first line is line 2, with the libraries in `lib`."""
    loads = "".join(f"CDLL({str(path)!r}, RTLD_GLOBAL); " for path in libraries)
    Path("job.py").write_text(PREAMBLE.rstrip() + f"; {loads}lib = CDLL(None)" + script)
    return [PYTHON, "-S", "job.py"]


def environment(**variables):
    return {**os.environ, "LD_LIBRARY_PATH": os.getcwd(), **variables}


def profile(*arguments, env=None):
    """The tables, and the finished process."""
    result = xsys("profile", "-r=os", "--force", "-o", "report", *arguments,
                  env=env or environment())
    return stats("report.xsysrep"), result


def hot(library, count, function=COPY):
    return [workload("hot_calls.c"), library, function, count]


def read_until(profiler, text, timeout_s=20):
    while text not in read_line(profiler.stderr, timeout_s):
        pass


def attach(spawn, *arguments, env=None):
    """xsys, once it records."""
    profiler = spawn(XSYS, "profile", "--verbose", "-r=os", "-o", "report", *arguments,
                     stderr=subprocess.PIPE, env=env)
    read_until(profiler, "[INFO]: profiling")
    return profiler


def finish(profiler, *workloads):
    for process in workloads:
        process.communicate("\n", timeout=60)
        assert process.returncode == 0
    profiler.communicate(timeout=60)
    assert profiler.returncode == 0
    return stats("report.xsysrep")


def by(rows, key, *columns):
    """{key: value}, or {key: (value, ...)} for several columns."""
    found = {row[key]: tuple(row[c] for c in columns) if columns[1:] else row[columns[0]]
             for row in rows}
    assert len(found) == len(rows)
    return found


def events(name):
    """The timeline's events of that name, in order."""
    trace = json.loads(xsys("export", "--format=chrome", "report.xsysrep").stdout)["traceEvents"]
    return sorted((event for event in trace if event.get("name") == name and event["ph"] != "M"),
                  key=lambda event: event["ts"])


def has_arguments(event, **wanted):
    return {name: event["args"].get(name) for name in wanted} == wanted
