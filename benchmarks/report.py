"""Results as the rows of a Markdown table, printed as they come."""

from __future__ import annotations

import os
import platform
import time
from collections.abc import Sequence
from importlib.metadata import version

from benchmarks.harness import Failed, Measure, Result

_WIDTHS = {
    "Work": 48,
    "Flowlets": 12,
    "Beside": 19,
    "Theirs": 12,
    "Ratio": 15,
    "Target": 19,
    "CPU s": 13,
    "Peak MB": 13,
}


class Report:
    def __init__(self) -> None:
        self.failures: list[str] = []
        self._verdicts: list[bool] = []
        self._notes: dict[str, str] = {}
        self._start = time.monotonic()
        machine = f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}"
        print(f"{machine}, Python {platform.python_version()}, DuckDB {version('duckdb')}. Figures are medians.\n")
        _print_row(list(_WIDTHS))
        _print_row(["-" * width for width in _WIDTHS.values()])

    def add(self, result: Result) -> None:
        ours, theirs = result.ours, result.theirs
        ratio, target = self._judged(result)
        cpu = f"{ours.cpu:.2f} / {theirs.cpu:.2f}" if ours.cpu and theirs.cpu else ""
        peak = f"{ours.peak:.0f} / {theirs.peak:.0f}" if ours.peak and theirs.peak else ""
        _print_row([result.work, _figure(ours), result.peer, _figure(theirs), ratio, target, cpu, peak])
        if result.note:
            self._notes.setdefault(result.note, f"{result.work}, beside {result.peer}")

    def fail(self, name: str, failure: Failed) -> None:
        self.failures.append(f"{name} failed: {failure}")
        _print_row([name, "FAILED", *[""] * (len(_WIDTHS) - 2)])

    def finish(self) -> None:
        print("", *(f"- {work}: {note}" for note, work in self._notes.items()), *self.failures, sep="\n")
        seconds = time.monotonic() - self._start
        print(f"\n{sum(self._verdicts)} of {len(self._verdicts)} targets met, in {seconds:.0f} s.")

    def _judged(self, result: Result) -> tuple[str, str]:
        ours, theirs, target = result.ours.value, result.theirs.value, result.target
        cost, their_cost = (theirs, ours) if result.ours.unit == "req/s" else (ours, theirs)
        as_limit = target.is_limit if target else cost > their_cost
        top, bottom = (cost, their_cost) if as_limit else (their_cost, cost)
        ratio = f"{top / bottom:.2f}x {'the cost' if as_limit else 'as good'}" if bottom else ""
        if not target:
            return ratio, ""
        met = top <= target.factor * bottom if as_limit else top >= target.factor * bottom
        self._verdicts.append(met)
        return ratio, f"{'≤' if as_limit else '≥'} {target.factor:g}x {'met' if met else 'MISSED'}"


def _figure(measure: Measure) -> str:
    return f"{measure.value * 1000:,.0f} ms" if measure.unit == "s" else f"{measure.value:,.0f} {measure.unit}"


def _print_row(cells: Sequence[str]) -> None:
    padded = (cell.ljust(width) for cell, width in zip(cells, _WIDTHS.values(), strict=True))
    print(f"| {' | '.join(padded)} |", flush=True)
