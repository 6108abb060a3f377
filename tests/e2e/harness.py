# SPDX-License-Identifier: MIT
"""Runs xsys and its workloads as a user would."""

import functools
import json
import os
import select
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
XSYS = Path(os.environ.get("XSYS", ROOT / "build" / "xsys"))
WORKLOADS = ROOT / "tests" / "workloads"
CONDA = Path(os.environ.get("XSYS_TEST_CACHE", "/var/cache/xsys-tests"))
OWN_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
TIMEOUT_S = 120

_binaries = tempfile.TemporaryDirectory(prefix="xsys-workloads-")
os.chmod(_binaries.name, 0o755)


def run(*command, status=0, **options):
    """Run a command, and check its exit status unless `status` is None."""
    options.setdefault("timeout", TIMEOUT_S)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, **options
    )
    assert status is None or result.returncode == status, (
        f"exit status {result.returncode}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    )
    return result


def xsys(*arguments, prefix=(), **options):
    return run(*prefix, XSYS, *arguments, **options)


def stats(report, *arguments):
    """The report's tables, as {name: [row, ...]}."""
    return json.loads(xsys("stats", "--format=json", *arguments, report).stdout)["tables"]


def folded(report, *arguments):
    """The report's stacks, as [([thread name, outermost, ..., innermost], weight), ...]."""
    lines = xsys("export", "--format=folded", *arguments, report).stdout.splitlines()
    return [(stack.split(";"), int(n)) for stack, n in (line.rsplit(" ", 1) for line in lines)]


def only_error(result):
    """The text of the one line that a refusal logs."""
    (line,) = result.stderr.splitlines()
    assert "[ERROR]: " in line
    return line.split("[ERROR]: ", 1)[1]


@functools.lru_cache(maxsize=None)
def workload(source, *flags, compiler=None):
    """Compile tests/workloads/SOURCE, optimised and without frame pointers."""
    path = WORKLOADS / source
    directory = Path(tempfile.mkdtemp(dir=_binaries.name))
    directory.chmod(0o755)
    binary = directory / (f"lib{path.stem}.so" if "-shared" in flags else path.stem)
    compiler = compiler or ("g++" if path.suffix == ".cpp" else "gcc")
    run(compiler, "-O2", "-g", "-fomit-frame-pointer", "-Wall", "-Wextra", "-Werror", "-pthread",
        "-D_GNU_SOURCE", "-o", binary, path, *flags)
    return binary


def wait_until(condition, timeout_s=30):
    """Poll `condition` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def read_line(stream, timeout_s=TIMEOUT_S):
    """One line of a child's pipe, read unbuffered so that the timeout holds."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([stream], [], [], timeout_s)[0], "timed out"
        byte = os.read(stream.fileno(), 1)
        assert byte, f"ended after {line!r}"
        line += byte
    return line.decode().strip()


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
