# SPDX-License-Identifier: MIT
"""Reading reports: time has to be linear in their size, and memory small."""

from pathlib import Path

from .measure import MB, ROOT, XSYS, Measurement, Word, figure, measure

GENERATOR = ROOT / "build" / "tests" / "tools" / "generate_report"
SMALL, LARGE = 1_000_000, 10_000_000


def read(reader: str, report: Path) -> Measurement:
    if reader == "stats":
        return measure(XSYS, "stats", report)
    if reader == "diff":
        return measure(XSYS, "diff", "--rank=0,1", report)
    # Only a database has to be a real file.
    output: Word = "export.db" if reader == "sqlite" else "/dev/null"
    result = measure(XSYS, "export", f"--format={reader}", "--force", "-o", output, report)
    Path("export.db").unlink(missing_ok=True)
    return result


def run() -> None:
    reports = {events: Path(f"{events}.xsysrep") for events in (SMALL, LARGE)}
    for events, path in reports.items():
        # With each event come about 1.3 samples.
        measure(GENERATOR, f"--events={events}", "--ranks=8", "--functions=2000", path)
    for reader in ("stats", "diff", "folded", "pprof", "csv", "chrome", "perfetto", "sqlite",
                   "html"):
        small, large = read(reader, reports[SMALL]), read(reader, reports[LARGE])
        figure(f"{reader}: CPU time per event, of 10 million", large.cpu_s / LARGE * 1e9, "ns",
               peer=("of 1 million", small.cpu_s / SMALL * 1e9), at_most=1.3)
        figure(f"{reader}: memory at 10 million events", large.rss_bytes / MB, "MB", at_most=200)
