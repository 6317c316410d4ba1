"""Shows rows through a view, with a search and marked columns. The Rows tab, a count and a query each have one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from flowlets.authoring.drafts.draft import Ref, Table
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.preview.rows import PAGE_ROWS, PreviewRows
from flowlets.preview.view import RowView, ViewOp
from flowlets.tui.feed import Feed
from flowlets.tui.kit.grid import HEADER, Grid
from flowlets.tui.kit.lines import Line, acting, crop, empty_state, error_lines, indented, joined, spread, width_of
from flowlets.tui.kit.views import Dialog
from flowlets.tui.preview.tabs import GridTab, RowCells, index_in
from flowlets.tui.workbench import Workbench

if TYPE_CHECKING:
    from flowlets.ir.relation import Relation
    from flowlets.preview.explore import Found
    from flowlets.preview.reader import PreviewReader
    from flowlets.preview.subject import Basis

T = TypeVar("T")

_PATIENCE = 0.3  # seconds for which keys wait for the answer that they are meant for
_SHORTEST_CHIP = 12


class Computed(Generic[T]):
    """The answer to a question that may change. It comes from a sample first, and a new question stops the last."""

    def __init__(self, ui: Workbench, label: str) -> None:
        self.value: T | None = None  # of an earlier question, while `pending`
        self.basis: Basis = "exact"
        self.error: FlowletsError | None = None
        self.pending = False
        self._ui, self._label = ui, label
        self._question: object = None
        self._job = Job()
        self._done = True

    def ask(self, question: object, work: Callable[[Job, Callable[[T, Basis], None]], object]) -> None:
        """Start `work`, unless the question is the same. It reports each answer with what that rests on."""
        asked = question, self._ui.state.generation
        if asked == self._question:
            return

        def take(value: T | None, basis: Basis, error: FlowletsError | None = None) -> None:
            if asked is self._question:
                self.value, self.basis, self.error, self.pending = value, basis, error, False

        def done(_: object) -> None:
            self._done = True

        def failed(error: FlowletsError) -> None:
            take(None, "exact", error)
            done(None)

        def run(job: Job) -> None:
            work(job, lambda value, basis: self._ui.post(lambda: take(value, basis)))

        self._job.cancel()
        self._question, self.pending, self._done = asked, True, False
        self._job = self._ui.run(run, done, failed=failed, label=self._label, patience=_PATIENCE)

    def about(self, rows: PreviewRows, detail: object, answer: Callable[[PreviewReader, Relation, Basis], T]) -> None:
        """Ask about rows that are shown. While they are a sample, so is the answer."""
        feed = self._ui.part(Feed)

        def work(job: Job, report: Callable[[T, Basis], None]) -> None:
            from flowlets.preview.explore import head_of

            with feed.previewer.reading(job, rows) as reader:
                if head := head_of(reader, rows.spot.rows):
                    report(answer(reader, head, "sample"), "sample")
                report(answer(reader, rows.spot.rows, rows.basis), rows.basis)

        self.ask((rows.key, rows.basis, detail), work)

    def forget(self) -> None:
        self._job.cancel()
        self.value = self.error = self._question = None
        self.pending, self._done = False, True

    @property
    def stopped(self) -> bool:
        return self._job.cancelled and not self._done

    def status(self) -> Line:
        """Say what the answer rests on, for the edge of a frame."""
        if self.stopped:
            return [("stopped" if self.pending else f"{self.basis}, stopped", "warn bold")]
        if self.pending and any(task.job is self._job for task in self._ui.tasks.slow()):
            return [("out of date", "warn")] if self.value else []
        if self.value is None:
            return []
        return [("exact", "good")] if self.basis == "exact" else [(self.basis, "warn bold")]


def fetched(reader: PreviewReader, rows: Relation, basis: Basis) -> PreviewRows:
    from flowlets.preview.subject import PreviewPoint

    return PreviewRows.fetched(reader, PreviewPoint("", rows), basis)


class ViewedRows(NamedTuple):
    rows: PreviewRows
    ops: list[Table]
    idle: list[ViewOp]


@dataclass
class Search:
    text: str
    start: int
    backwards: bool = False
    found: Found | None = None
    jumps: bool = True  # the cursor is still to go to what is found
    asked: str | None = None  # the key of the rows that are being searched
    answered: bool = False


class Sheet(GridTab):
    def __init__(self, feed: Feed, origin: Callable[[], PreviewRows | None]) -> None:
        """`origin` gives the rows before the view."""
        super().__init__(feed)
        self.ui, self.origin = feed.ui, origin
        self.view = RowView()
        self.history: list[RowView] = []  # the views before this one
        self.marked: tuple[str, ...] = ()
        self.search: Search | None = None
        self.viewed: Computed[ViewedRows] = Computed(self.ui, "applying the view")
        self.wanted_column: str | None = None  # where the cursor goes once the view has it
        self._top_rows = 0

    @property
    def rows(self) -> PreviewRows | None:
        """Those on the screen."""
        return self.cells.rows if self.cells else None

    @property
    def reshapes(self) -> bool:
        """Whether the view makes other rows, and is not only a matter of drawing."""
        return self.view._replace(wide=()) != RowView()

    def chosen(self) -> list[str]:
        """List the marked columns, or else the one under the cursor."""
        names = [column.name for column in self.rows.columns] if self.rows else []
        column = self.column()
        return [name for name in self.marked if name in names] or ([column.name] if column else [])

    def look(self, view: RowView) -> None:
        if view == self.view:
            return
        if view[:2] != self.view[:2]:
            self.grid.rows.index = 0
        self.history.append(self.view)
        self.view = view

    def look_back(self) -> None:
        self.view = self.history.pop()

    def can_clear(self) -> bool:
        return bool(self.search or self.marked or self.view != RowView())

    def clear(self) -> None:
        """End the search; else unmark the columns; else clear the view."""
        if self.search:
            self.search = None
            self.ui.tasks.cancel("search")
        elif self.marked:
            self.marked = ()
        else:
            self.look(RowView())
            self.ui.say(f"The view is cleared. {self.ui.key_for('view.back')} brings it back.")

    def shut_down(self) -> None:
        self.viewed.forget()
        if self.search:
            self.ui.tasks.cancel("search")

    def sync(self) -> None:
        rows = self._through_view(self.origin())
        if rows is None:
            self.cells = None
        elif rows is not self.rows:
            self.show(self.cells_of(rows))
            self.rows_changed()
        if self.cells:
            self.cells.sought = self.search.text if self.search else ""
            names = [column.name for column in self.cells.columns]
            self.grid.frozen, self.grid.wide = sum(name in names for name in self.view.frozen), self.view.wide
            self.grid.signs = self._signs()
            if self.wanted_column in names and not self.viewed.pending:
                self.go_to(self.wanted_column)
                self.wanted_column = None
            self._seek(self.cells.rows)
        super().sync()

    def cells_of(self, rows: PreviewRows) -> RowCells:
        return RowCells(rows)

    def rows_changed(self) -> None:
        """Called when other rows come on the screen."""

    def _through_view(self, origin: PreviewRows | None) -> PreviewRows | None:
        if origin is None or not self.reshapes:
            self.viewed.forget()
            return origin
        view, project = self.view._replace(wide=()), self.ui.project

        def answer(reader: PreviewReader, rows: Relation, basis: Basis) -> ViewedRows:
            from flowlets.preview.explore import viewed

            seen = viewed(project, rows, view)
            return ViewedRows(fetched(reader, seen.rows, basis), seen.ops, seen.idle)

        self.viewed.about(origin, view, answer)
        return self.viewed.value.rows if self.viewed.value else origin

    def _signs(self) -> dict[str, Line]:
        signs: dict[str, Line] = {name: [(" ↓" if descends else " ↑", "accent")] for name, descends in self.view.sort}
        for number, name in enumerate(self.marked, 1):
            signs[name] = [*signs.get(name, ()), (f" ◆{number}", "warn")]
        return signs

    def find(self, text: str, start: int, *, backwards: bool = False) -> None:
        """Go to the nearest row from `start` on that holds `text`. Rows that are at hand answer at once."""
        rows, last = self.rows, self.search
        self.search = Search(text, start, backwards, last.found if last and last.text == text else None)
        if rows is None:
            return
        columns = range(len(rows.columns))
        for row in range(start, -1, -1)[:PAGE_ROWS] if backwards else range(start, rows.count)[:PAGE_ROWS]:
            if not all(rows.has(row, column) for column in columns):
                return
            for column in columns:
                if index_in(rows.value(row, column) or "", text) >= 0:
                    self.grid.rows.index, self.grid.column, self.search.jumps = row, column, False
                    return

    def _seek(self, rows: PreviewRows) -> None:
        search = self.search
        if search is None or search.asked == rows.key:
            return
        if search.asked and not search.jumps:  # other rows came, so only the count is out of date
            search.start, search.backwards, search.found = self.grid.rows.index, False, None
        search.asked, search.answered = rows.key, False

        def work(reader: PreviewReader) -> Found | None:
            from flowlets.preview.explore import find

            return find(reader, rows.spot.rows, search.text, search.start, backwards=search.backwards)

        def done(found: Found | None) -> None:
            search.found, search.answered = found, True
            if found and search.jumps and search is self.search and rows is self.rows:
                if found.row > search.start if search.backwards else found.row < search.start:
                    self.ui.say(f"The search went on from the {'bottom' if search.backwards else 'top'}.")
                self.grid.rows.index, self.grid.column, search.jumps = found.row, found.column, False

        self.feed.ask(rows, work, done, "searching", "search", patience=_PATIENCE)

    def has_cell(self) -> bool:
        cells, grid = self.cells, self.grid
        return bool(cells and cells.count and cells.rows.has(grid.rows.index, grid.column))

    def value(self) -> str | None:
        """Of the cell under the cursor, if it `has_cell`."""
        assert self.cells
        return self.cells.rows.value(self.grid.rows.index, self.grid.column)

    def copy(self) -> str | None:
        return (self.value() or "") if self.has_cell() else None

    def click(self, x: int, y: int) -> None:
        """A click on a name sorts by that column: up, then down, then not at all."""
        y -= self._top_rows
        if y >= 0:
            self.grid.click(x, y)
        if 0 <= y < HEADER and (column := self.column()):
            up, down = ((column.name, False),), ((column.name, True),)
            self.look(self.view._replace(sort=down if self.view.sort == up else () if self.view.sort == down else up))

    def draw(self, width: int, height: int, focused: bool) -> list[Line]:
        top = self.chips(width)
        self._top_rows = len(top)
        lines = top + self.grid.draw(width, height - len(top), focused)
        if self.cells and not self.cells.count:
            said = "No rows in the sample." if self.cells.rows.basis == "sample" else "No rows."
            lines.append([(f" {said}", "muted")])
        return lines

    def chips(self, width: int) -> list[Line]:
        """Draw the view and the search on one line, and what stands in the view's way below it."""
        view, key = self.view, self.ui.key_for
        idle = self.viewed.value.idle if self.viewed.value else ()
        parts = [(part.label, "faint strike" if part in idle else "") for part in view.ops]
        parts += [(f"{'↓' if descends else '↑'} {name}", "") for name, descends in view.sort]
        for word, names in (("hidden", view.hidden), ("frozen", view.frozen), ("wide", view.wide)):
            parts += [(f"{names[0] if len(names) == 1 else len(names)} {word}", "")] if names else []
        if not parts and not self.search:
            return []
        keys = acting([(key("view.clear"), "key"), (" clear ", "muted")], "view.clear")
        if self.search:  # it has the line first, and Escape ends it first
            sought = [*crop([(f"/{self.search.text}", "warn")], 16), (f"{self._matches(self.search)} ", "warn")]
            if not parts:
                return [spread([(" ", ""), *sought], keys, width)]
            keys = sought
        room = width - width_of(keys) - 2
        sizes = [width_of([part]) for part in parts]
        fitting = (
            most for most in range(room, _SHORTEST_CHIP, -1) if sum(min(size, most) + 3 for size in sizes) <= room + 1
        )
        longest = next(fitting, _SHORTEST_CHIP)
        chips = [
            [(" ", "chosen"), *crop([(text, f"chosen {style}")], longest), (" ", "chosen")] for text, style in parts
        ]
        left_out = 0
        while left_out < len(chips) - 1 and width_of(joined(chips[left_out:])) + 3 * bool(left_out) > room:
            left_out += 1
        shown = joined([[(f"+{left_out}", "warn")] if left_out else [], *chips[left_out:]])
        failure = self.viewed.error
        problem = FlowletsError(f"the view is not applied: {failure.cause}") if failure else None
        return [
            spread([(" ", ""), *shown], keys, width),
            *indented(error_lines(problem, width - 2)[:2] if problem else []),
        ]

    def _matches(self, search: Search) -> str:
        found, is_sample = search.found, self.rows and self.rows.basis == "sample"
        if found is None:
            return "" if not search.answered else ": not in the sample" if is_sample else ": not found"
        total = counted(found.total, "row") + (" in the sample" if is_sample else "")
        return f": {found.number:,} of {total}" if found.row == self.grid.rows.index else f": {total}"

    def footnote(self) -> Line:
        rows, origin = self.rows, self.origin()
        if rows is None:
            return []
        if rows.basis == "sample":
            return self.position("a sample")
        total = f"{rows.count:,}" if rows.count else counted(0, "row")
        return self.position(f"{total} (of {origin.count:,})" if origin and origin.count != rows.count else total)


class RowsTab(Sheet):
    """The rows at the selected point. Each definition keeps its own view."""

    name = "Preview"

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed, lambda: feed.rows)
        self._ref: Ref | None = None
        self._views: dict[Ref | None, RowView] = {}

    def sync(self) -> None:
        if self.feed.preview and (ref := self.feed.preview.draft.ref) != self._ref:
            self.shut_down()
            self._views[self._ref], self._ref = self.view, ref
            self.view, self.history, self.marked, self.search = self._views.get(ref, RowView()), [], (), None
            self.grid, self.cells = Grid(), None
        super().sync()

    def rows_changed(self) -> None:
        """Bring the column that an op's form is about into view: one that it adds, else the one that it works on."""
        state = self.ui.state
        if not (tried := state.tentative) or tried.selection.step is None or tried.selection.op is None:
            return
        step, index, columns = tried.selection.step, tried.selection.op, state.results_for(tried.draft).columns
        if (before := columns.get((step, index - 1))) and (after := columns.get((step, index))):
            op, old = tried.draft.ops(step)[index], {column.name for column in before}
            added = [column.name for column in after if column.name not in old]
            self.go_to(added[0] if added else op.get("column") or next(iter(op.get("columns", ())), ""))


class Screen(Dialog):
    """An answer that has the whole screen. Escape first stops what is slow, and keeps what there is of it."""

    place = "full"
    ui: Workbench

    def cancel(self) -> None:
        if self.ui.tasks.slow():
            self.ui.do("app.stop")
        else:
            self.close()

    def waiting(self, answer: Computed[T], width: int, height: int) -> list[Line]:
        """Draw what stands in the place of an answer."""
        if answer.error:
            return indented(error_lines(answer.error, width - 2, with_place=bool(answer.error.place.file)))
        return empty_state(width, height, "Stopped." if answer.stopped else "Working…")


class SheetScreen(Screen):
    """Rows that answer a question, with the keys of the Rows tab."""

    def __init__(self, ui: Workbench, label: str, kind: type[Sheet] = Sheet) -> None:
        self.ui = ui
        self.answer: Computed[PreviewRows] = Computed(ui, label)
        self.sheet = kind(ui.part(Feed), lambda: self.answer.value)

    def sync(self) -> None:
        self.sheet.sync()

    def cancel(self) -> None:
        if self.sheet.can_clear() and not self.ui.tasks.slow():
            self.sheet.clear()
        else:
            super().cancel()

    def shut_down(self) -> None:
        self.answer.forget()
        self.sheet.shut_down()

    def move(self, rows: int) -> None:
        self.sheet.move(rows)

    def pan(self, columns: int) -> None:
        self.sheet.move(0, columns)

    def click(self, x: int, y: int) -> None:
        self.sheet.click(x, y)

    def copy(self) -> str | None:
        return self.sheet.copy()

    def status(self) -> Line:
        return (self.sheet.viewed if self.sheet.reshapes and not self.answer.stopped else self.answer).status()

    def footnote(self) -> Line:
        return self.sheet.footnote()

    def draw(self, width: int, height: int) -> list[Line]:
        return self.sheet.draw(width, height, True) if self.sheet.rows else self.waiting(self.answer, width, height)
