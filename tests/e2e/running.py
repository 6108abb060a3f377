# SPDX-License-Identifier: MIT
"""Profiles that a test acts on while they run."""

import os
import subprocess

from harness import TIMEOUT_S, XSYS, read_line, stats

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
UNDER_SUDO = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


def start_profile(spawn, *arguments, prefix=(), types="memory"):
    """Returns once xsys says that it is collecting."""
    profile = spawn(*prefix, XSYS, "profile", f"-r={types}", "-o", "report", *arguments,
                    stderr=subprocess.PIPE)
    while "[INFO]: profiling " not in read_line(profile.stderr):
        pass
    return profile


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=TIMEOUT_S)
    assert process.returncode == status, stderr
    return stdout, stderr


def processes(*filters, report="report.xsysrep"):
    return {row["pid"]: row for row in stats(report, *filters)["process"]}
