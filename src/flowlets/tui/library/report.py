"""What `check` found, to read."""

from __future__ import annotations

from flowlets.build.check import Report
from flowlets.model.display import counted
from flowlets.tui.kit.dialogs import TextView
from flowlets.tui.kit.lines import Line, error_lines, wrap


def report_view(report: Report, hints: list[str]) -> TextView:
    def body(width: int) -> list[Line]:
        total = f"{counted(report.files, 'file')}, {counted(len(report.faults), 'fault')}"
        lines: list[Line] = [[(f"✗ {total}", "error") if report.faults else (f"✓ {total}", "good")]]
        for error in report.faults:
            lines += [[], *error_lines(error, width)]
        for label, notes in (("skipped", report.skipped), ("note", report.outdated), ("hint", hints)):
            lines += [line for note in notes for line in ([], *wrap(f"{label}: {note}", width, "muted"))]
        return lines

    return TextView("Check", body)
