# SPDX-License-Identifier: MIT
"""Reports from tests/tools/generate_report.c."""

import json

from harness import ROOT, run

GENERATOR = ROOT / "build" / "tests" / "tools" / "generate_report"
ODD_NAME = "=1+1;\"a\",'b'\\\n</script><img src=x onerror=alert(1)>&é\x1b[31m"


def generate(path, *options):
    """Write a report, and return the generator's own count of what is in it."""
    return json.loads(run(GENERATOR, *options, path).stdout)
