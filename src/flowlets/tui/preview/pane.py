"""Draws pane 5: its tabs, and what it says about the rows that they show."""

from __future__ import annotations

from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, MissingArgument, NotPulled
from flowlets.preview.errors import NoSteps
from flowlets.tui.feed import Feed
from flowlets.tui.kit.lines import Line, acting, empty_state, indented, joined, width_of, wrap
from flowlets.tui.preview.diff_tab import DiffTab
from flowlets.tui.preview.profile_tab import ProfileTab
from flowlets.tui.preview.sheet import RowsTab, Sheet, SheetScreen
from flowlets.tui.preview.tabs import SqlTab, Tab
from flowlets.tui.workbench import Pane, Workbench

_DOT = (" · ", "muted")
_ROOM_FOR_TABS = 50  # cells; a narrower pane names only the tab in view


class PreviewPane(Pane):
    scope = "preview"
    name = "Preview"

    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self.feed = ui.part(Feed)
        self.rows = RowsTab(self.feed)
        self.profile = ProfileTab(self.feed, self.rows)
        self.tabs: list[Tab] = [self.rows, SqlTab(self.feed), self.profile, DiffTab(self.feed)]
        self.traced = ""  # the last condition whose rows were followed
        self.tab: Tab = self.rows
        self._width = self._banner_height = 0

    def switch(self, tab: Tab) -> None:
        """The cursor stays on its column."""
        column, self.tab = self.tab.column(), tab
        self.sync()
        if column:
            tab.go_to(column.name)

    def sync(self) -> None:
        self.rows.sync()
        if self.tab is not self.rows:
            self.tab.sync()

    def move(self, rows: int) -> None:
        self.tab.move(rows)

    def pan(self, columns: int) -> None:
        self.tab.move(0, columns)

    def click(self, x: int, y: int) -> None:
        self.tab.click(x, y - self._banner_height)

    def copy(self) -> str | None:
        return self.tab.copy() if self.feed.rows else str(self.feed.error or "")

    def title(self) -> Line:
        tabs = self.tabs if self._width >= _ROOM_FOR_TABS else [self.tab]
        # Each tab but the first has a key that shows it, or the rows again.
        shows = {tab: f"preview.{(self.tab if tab is self.rows else tab).name.lower()}" for tab in tabs}
        names = (
            [(tab.name, "title underline")] if tab is self.tab else acting([(tab.name, "muted")], shows[tab])
            for tab in tabs
        )
        return joined(names, (" │ " if self._width >= _ROOM_FOR_TABS + 10 else " ", "muted"))

    def status(self) -> Line:
        feed = self.feed
        if feed.rows is None or feed.preview is None:
            return []
        if feed.pending and self._is_late():
            return [("out of date", "warn")]
        if feed.error:
            return [("last good" if feed.kept else feed.rows.spot.label, "warn")]
        if self.rows.reshapes and self.tab in (self.rows, self.profile) and self.rows.viewed.status():
            return self.rows.viewed.status()
        if feed.rows.basis != "exact":
            return [(feed.rows.basis, "warn bold")]
        seconds = feed.preview.seconds
        return [("exact", "good"), _DOT, (f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms", "muted")]

    def footnote(self) -> Line:
        """The position always shows; the rest where there is room."""
        rows, preview = self.feed.rows, self.feed.preview
        if rows is None or preview is None:
            return []
        notices = f"{self.ui.key_for('preview.notices')}: {counted(len(preview.notices), 'notice')}"
        extras: list[Line] = [acting([(notices, "warn")], "preview.notices")] if preview.notices else []
        if rows.basis == "made-up" and not self.ui.dialogs:
            extras.append([(f"{self.ui.key_for('ops.trial')}: real rows", "key")])
        extras += [[(rows.spot.label, "muted")]] if rows.spot.label and not self.feed.error else []
        while width_of(line := joined([*extras, self.tab.footnote()], _DOT)) > self._width - 3 and extras:
            extras.pop()
        return line

    def draw(self, width: int, height: int) -> list[Line]:
        feed, self._width = self.feed, width
        shown = self.ui.state.shown
        elsewhere = shown and feed.preview and feed.preview.draft.ref != shown.draft.ref
        if isinstance(feed.error, NoSteps):
            return empty_state(width, height, "Rows show here once there is a step.")
        if feed.rows is None or (elsewhere and self._is_late()):
            if feed.error and not feed.pending:
                return self._banner(feed.error, width, height)
            return empty_state(width, height, self._waiting() if shown else "Rows show here.")
        in_form = feed.kept and bool(self.ui.dialogs)  # which shows the error at its field
        banner = self._banner(feed.error, width, max(height - 4, 1)) if feed.error and not in_form else []
        if feed.stopped and not banner:
            banner = [[(f" {self._waiting()}", "warn")]]
        self._banner_height = len(banner)
        return banner + self.tab.draw(width, height - len(banner), self.focused)

    def _is_late(self) -> bool:
        return self.feed.stopped or any(task.job is self.feed.job for task in self.ui.tasks.slow())

    def _waiting(self) -> str:
        if self.feed.stopped:
            return f"Stopped. {self.ui.key_for('app.reload')} starts again."
        return "Reading…"

    def _banner(self, error: FlowletsError, width: int, most: int) -> list[Line]:
        draft, place, fix = self.ui.state.draft, error.place, error.fix
        own = draft and place.file == f"{draft.kind}s/{draft.name}"
        where = ", ".join(place.labels) if own else str(place)
        if own and place.spot:
            where += f", line {place.spot[0] + 1}"
        if isinstance(error, MissingArgument) and draft:
            setter = "pipes.values" if draft.kind == "pipeline" else "ops.trial"
            fix = "" if self.ui.dialogs else f"press {self.ui.key_for(setter)} to give it one"
        if isinstance(error, NotPulled):
            if self.ui.scratch:
                return empty_state(width, most, "A table is copied when you open it.", ("enter", "copy it"))
            fix = f"press {self.ui.key_for('connections.pull')} to pull it"
        lines = wrap(f"✗ {where}: {error.cause}" if where else f"✗ {error.cause}", width - 2, "error")
        lines += wrap(f"fix: {fix}", width - 2) if fix else []
        return indented(lines[:most])


SHEETS = "preview counts query"  # the scopes that show rows in a grid


def screen_of(ui: Workbench) -> SheetScreen | None:
    return next((dialog for dialog in reversed(ui.dialogs) if isinstance(dialog, SheetScreen)), None)


def sheet_of(ui: Workbench) -> Sheet:
    """Find the rows that keys act on: those of an answer on top, else the Preview pane's."""
    screen = screen_of(ui)
    return screen.sheet if screen else ui.part(PreviewPane).rows


def tab_of(ui: Workbench) -> Tab:
    screen = screen_of(ui)
    return screen.sheet if screen else ui.part(PreviewPane).tab


def in_the_grid(ui: Workbench) -> Sheet:
    """Turn to the rows, if another tab is in view. The cursor stays on its column."""
    if tab_of(ui) is not sheet_of(ui):
        ui.part(PreviewPane).switch(sheet_of(ui))
    return sheet_of(ui)


def some_rows(ui: Workbench) -> str | None:
    return None if sheet_of(ui).rows else "no rows are shown"


def a_column(ui: Workbench) -> str | None:
    return some_rows(ui) or (None if tab_of(ui).column() else "put the cursor on a column")


def a_cell(ui: Workbench) -> str | None:
    sheet = sheet_of(ui)
    return None if tab_of(ui) is sheet and sheet.has_cell() else "put the cursor on a cell of the rows"


def the_selected_rows(ui: Workbench) -> str | None:
    screen = screen_of(ui)
    for source in (screen.answer if screen else ui.part(Feed), sheet_of(ui).viewed):
        if source.error or source.pending:
            return "fix the error first" if source.error else "the rows are on their way"
    return some_rows(ui)


def a_place_for_ops(ui: Workbench) -> str | None:
    """Only a pipeline or a fragment can take a new step for an op."""
    return None if ui.draft.has_steps or not ui.state.selection.stream else "select an op first"
