# SPDX-License-Identifier: MIT
"""A running xsys watch, and what it leaves in its directory."""

import json
import re
import signal
from pathlib import Path

from harness import TIMEOUT_S, XSYS, wait_until


class Watch:
    """Returns once it collects."""

    def __init__(self, spawn, *arguments, output="out", prefix=()):
        self.directory = Path(output).resolve()
        self.log_path = Path(f"watch{len(list(Path().glob('watch*.log')))}.log").resolve()
        with self.log_path.open("w") as log:
            self.process = spawn(*prefix, XSYS, "watch", f"--output={output}", *arguments,
                                 stderr=log)
        self.expect("watching ")

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def expect(self, pattern, timeout_s=60):
        def search():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, self.log
            return match

        return wait_until(search, timeout_s)

    def reports(self):
        return sorted(self.directory.glob("*.xsysrep"))

    def dumps(self):
        return sorted(self.directory.glob("xsys_output_*"))

    def await_dump(self, count=1):
        """The dump's directory, its trigger.json and its stacks.json."""
        self.expect(f"(?s)(.*?See \\S+xsys_output_){{{count}}}")
        dump = self.dumps()[count - 1]
        return dump, *(json.loads((dump / f"{name}.json").read_text())
                       for name in ("trigger", "stacks"))

    def stop(self, status=0):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(TIMEOUT_S) == status, self.log
