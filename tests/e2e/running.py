# SPDX-License-Identifier: MIT
"""Commands that a test acts on while they run."""

import os
import pty
import re
import select
import subprocess

from harness import TIMEOUT_S, XSYS, read_line, stats

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
UNDER_SUDO = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


class Terminal:
    """Runs a command in the foreground of a terminal of its own."""

    def __init__(self, spawn, *command, **variables):
        self.master, slave = pty.openpty()
        self.screen = ""
        # In the new session, the first terminal to be opened becomes the controlling one.
        self.process = spawn("sh", "-c", f'exec "$@" <>{os.ttyname(slave)} >&0 2>&0', "sh",
                             *command, stdin=slave,
                             env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables})
        os.close(slave)

    def expect(self, pattern):
        while not re.search(pattern, self.screen):
            assert select.select([self.master], [], [], TIMEOUT_S)[0], self.screen
            self.screen += os.read(self.master, 4096).decode(errors="replace")

    def type(self, text):
        os.write(self.master, text.encode())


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
