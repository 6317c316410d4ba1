"""Shows what the selected op, or the whole step, did to its input."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.model.display import counted
from flowlets.preview.rows import Page, PreviewRows
from flowlets.tui.feed import Feed
from flowlets.tui.kit.grid import value_line
from flowlets.tui.kit.lines import GAP, Line, folded, indented, joined
from flowlets.tui.preview.tabs import GridTab, RowCells

if TYPE_CHECKING:
    from flowlets.preview.diff import Diff
    from flowlets.preview.reader import PreviewReader


_MARKS = {"-": "removed", "+": "added", "~": "changed"}  # each is also the name of its style


class DiffCells(RowCells):
    def __init__(self, diff: Diff, rows: PreviewRows) -> None:
        super().__init__(rows)
        self.columns, self._diff = rows.columns[1:], diff

    def cell(self, row: int, column: int) -> Line | None:
        if not (self.rows.has(row, 0) and self.rows.has(row, column + 1)):
            return None
        mark, (old, new) = self.rows.value(row, 0) or "", self._diff.values(row, column + 1)
        if mark == "-":
            return [] if self.columns[column].name in self._diff.added else value_line(old, "removed")
        if mark == "+":
            return value_line(new, "added")
        if old == new:
            return value_line(new, "muted")
        return [*value_line(old, "removed"), (" → ", "changed"), *value_line(new, "added")]

    def mark(self, row: int) -> Line:
        mark = (self.rows.value(row, 0) if row < self.count and self.rows.has(row, 0) else None) or " "
        return [(f"{mark} ", _MARKS.get(mark, ""))]

    def missing(self, rows: range, columns: range) -> list[Page]:
        return sorted(
            {*super().missing(rows, range(columns.start, columns.stop + 1)), *super().missing(rows, range(1))}
        )


class DiffTab(GridTab):
    name = "Diff"

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed)
        self._of: PreviewRows | None = None
        self._diff: Diff | None = None
        self._summary_height = 0

    def sync(self) -> None:
        if (rows := self.feed.rows) is not self._of:
            self._of, self._diff, self.cells = rows, None, None
            if rows and (before := rows.spot.before):

                def work(reader: PreviewReader) -> Diff:
                    from flowlets.preview.diff import diff_of

                    return diff_of(reader, before, rows.spot.rows)

                self.feed.ask(rows, work, lambda diff: self._compared(rows, diff), "comparing", "diff")
        super().sync()

    def _compared(self, rows: PreviewRows, diff: Diff) -> None:
        if rows is not self._of:
            return
        self._diff = diff
        differing = diff.rows if diff.counts else None
        self.show(DiffCells(diff, differing) if differing else RowCells(rows))
        first = next((column.name for column in rows.columns if column.name in (*diff.paired, *diff.added)), None)
        if first and "-" not in diff.counts:
            self.go_to(first)

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        if self._diff is None:
            waiting = self._of and (self._of.spot.before or (self.feed.preview and not self.feed.preview.done))
            return [
                [(" Comparing…" if waiting else " Nothing comes before these rows: select an op or a step.", "muted")]
            ]
        summary = [part for line in _summary(self._diff) for part in folded(line, width - 2, indent=2)]
        summary = summary[: max(height // 3, 1)]
        self._summary_height = len(summary)
        return [*indented(summary), *self.grid.draw(width, height - len(summary), focused)]

    def click(self, x: int, y: int) -> None:
        super().click(x, y - self._summary_height)

    def footnote(self) -> Line:
        return self.position(f"{self.cells.count:,}") if self.cells and self.cells.count else []


def _summary(diff: Diff) -> list[Line]:
    changes: list[Line] = [
        [(f"{mark}{diff.counts[mark]:,} {word}", word)] for mark, word in _MARKS.items() if mark in diff.counts
    ]
    same = "all rows are recomputed" if diff.anew else "no cell changed"
    totals = (
        counted(diff.after, "row") if diff.before == diff.after else f"{diff.before:,} → {counted(diff.after, 'row')}"
    )
    columns: list[Line] = [
        *([(f"+{name}", "added")] for name in diff.added),
        *([(f"-{name}", "removed")] for name in diff.removed),
        *([(f"{old} → {new}", "changed")] for old, new in diff.renamed.items()),
        *([(f"{name}: {old} → {new}", "changed")] for name, (old, new) in diff.retyped.items()),
    ]
    rows = joined([[(totals, "bold")], *(changes or [[(same, "muted")]])], GAP)
    return [rows, joined([[("columns", "bold")], *columns], GAP)] if columns else [rows]
