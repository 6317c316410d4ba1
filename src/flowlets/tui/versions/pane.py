"""Draws pane 2. The version under its cursor is open, read-only unless it is the newest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Draft, Ref, Selection
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.project.history import History, git_refusal
from flowlets.project.listing import HistoryEntry, Use, pipeline_history, uses, version_history
from flowlets.project.project import Project
from flowlets.project.version_store import VersionStore
from flowlets.tui.kit.dialogs import filtered_title
from flowlets.tui.kit.lines import GAP, Line, empty_state, error_lines, fit, joined, spread, wrap
from flowlets.tui.kit.views import Cursor
from flowlets.tui.workbench import Pane, Workbench

_USERS_SHOWN = 3


class VersionRow(NamedTuple):
    past: HistoryEntry
    is_current: bool  # it is what the library opens

    @property
    def key(self) -> str | None:
        """What follows the @; None for a file that no version has recorded."""
        return self.past.commit or (str(self.past.version) if self.past.version else None)

    @property
    def label(self) -> str:
        return self.past.commit or (f"v{self.past.version}" if self.past.version else "now")


class Users(NamedTuple):
    """One step that is on the version above, or the many that are left."""

    uses: Sequence[Use]


class Pinned(NamedTuple):
    """A step of the open pipeline that is on a version of a flowlet or fragment."""

    step: str


Row = VersionRow | Users | Pinned | FlowletsError  # the error says why git's commits are missing


def history_rows(project: Project, ref: Ref) -> list[Row]:
    if ref.kind == "source":
        return []
    if ref.kind == "pipeline":
        return _pipeline_rows(project, ref.name)
    by_version: dict[int | None, list[Use]] = {}
    for use in uses(project, ref.name):
        by_version.setdefault(use.version, []).append(use)
    rows: list[Row] = []
    for past in version_history(project, VersionStore(project.catalog, ref.kind, ref.name)):
        users = by_version.get(past.version, [])
        shown = users if len(users) <= _USERS_SHOWN else users[: _USERS_SHOWN - 1]
        rest = [Users(users[len(shown) :])] if len(users) > len(shown) else []
        rows += [VersionRow(past, is_current=not rows), *(Users([use]) for use in shown), *rest]
    return rows


def _pipeline_rows(project: Project, name: str) -> list[Row]:
    if not project.catalog.exists(file := project.catalog.file_of("pipeline", name)):
        return []
    pasts = pipeline_history(project, name)
    if not History(project.store_folder, name).is_newest(project.catalog.open(file).text):
        pasts.insert(0, HistoryEntry(None, None, "", "the file as it is", [], None))
    rows: list[Row] = [VersionRow(past, is_current=index == 0) for index, past in enumerate(pasts)]
    refusal = None if any(past.commit for past in pasts) else git_refusal(project.root)
    return [*rows, refusal] if refusal else rows


def version_line(row: VersionRow, width: int, *, marked: bool) -> Line:
    past = row.past
    left = [("◆ ", "warn")] * marked + [(f"{row.label} ", "number" if past.commit else "bold")]
    left += [(f"#{tag} ", "badge") for tag in past.tags]
    left.append((past.message or "no message", "" if past.message and past.saved_at else "faint"))
    count = [(counted(past.uses, "use"), "muted")] if past.uses and width > 28 else []
    stamp = fit(stamp_line(past), 28) if width > 60 else []
    return spread(left, joined([count, stamp], GAP), width)


def stamp_line(past: HistoryEntry) -> Line:
    return [(f"{past.saved_at:%Y-%m-%d} {past.author}", "muted")] if past.saved_at else []


def users_line(row: Users, width: int) -> Line:
    if len(row.uses) > 1:
        return [(f" └ {len(row.uses):,} more…", "muted")]
    (use,) = row.uses
    edited = [("edited", "changed")] if use.state == "edited" else []
    return spread([(" └ ", "faint"), (use.pipeline, "accent"), (f" › {use.step}", "muted")], edited, width)


def words_of(row: Row) -> str:
    """What the filter matches."""
    if isinstance(row, VersionRow):
        return " ".join([row.label, *row.past.tags, row.past.message, row.past.author])
    if isinstance(row, FlowletsError):
        return row.cause
    return row.step if isinstance(row, Pinned) else " ".join(f"{use.pipeline} {use.step}" for use in row.uses)


class VersionsPane(Pane):
    scope, name = "versions", "Versions"

    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self.rows: list[Row] = []
        self.marked: VersionRow | None = None  # one side of a diff
        self._history: list[Row] = []
        self._error: FlowletsError | None = None
        self._cursor = Cursor()
        self._wanted: tuple[Ref, int] | None = None
        self._loading = self._awaited = False
        self._drawn_for: Draft | None = None
        self._on: tuple[Ref, str | None] | None = None  # what was open when the cursor was last placed

    @property
    def current(self) -> Row | None:
        return self.rows[min(self._cursor.index, len(self.rows) - 1)] if self.rows else None

    @property
    def versions(self) -> list[VersionRow]:
        return [row for row in self._history if isinstance(row, VersionRow)]

    def sync(self) -> None:
        draft = self.ui.state.draft
        wanted = (draft.ref, self.ui.state.generation) if draft else None
        if wanted != self._wanted:
            if not (wanted and self._wanted and wanted[0] == self._wanted[0]):
                self._history, self.marked, self.query = [], None, ""
            self._wanted, self._error, self._drawn_for = wanted, None, None
            self._load()
        elif self._loading and self.focused and not self._awaited:
            self._load()
        if draft is not self._drawn_for:
            self._arrange()

    def filter(self, query: str) -> None:
        self.query = query
        self._arrange()
        if query:
            self.move(-len(self.rows))

    def move(self, rows: int) -> None:
        self._cursor.move(rows, len(self.rows))
        ui, row = self.ui, self.current
        if isinstance(row, Pinned):
            ui.select(Selection(row.step))
        elif isinstance(row, FlowletsError):
            ui.fail(row)
        elif isinstance(row, VersionRow) and self._opened() != (
            ui.draft.ref,
            key := None if row.is_current else row.key,
        ):
            ui.open(ui.draft.ref, key, select=None if key is None else ui.state.selection._replace(op=None))
            self._on = self._opened()

    def click(self, x: int, y: int) -> None:
        self.move(self._cursor.top + y - self._cursor.index)

    def copy(self) -> str | None:
        row = self.current
        return f"{self.ui.draft.name}@{row.key}" if isinstance(row, VersionRow) and row.key else None

    def title(self) -> Line:
        return filtered_title(super().title(), self.query)

    def footnote(self) -> Line:
        return stamp_line(self.current.past) if isinstance(self.current, VersionRow) else []

    def draw(self, width: int, height: int) -> list[Line]:
        ui, draft = self.ui, self.ui.state.draft
        if self._error:
            return error_lines(self._error, width)
        if self.rows or draft is None or self._loading:
            return self._cursor.draw(len(self.rows), lambda at: self._line(at, width - 2), width, height, self.focused)
        if draft.kind == "source":
            description = ui.state.entries[draft.ref].description if draft.ref in ui.state.entries else ""
            said = wrap(description or "A source has no versions.", width - 2, "muted")[: height - 1]
            return [
                [(" ", ""), *line]
                for line in (*said, [(ui.key_for("source.settings"), "key"), (" edits its settings", "muted")])
            ]
        if self.query:
            return empty_state(width, height, "Nothing matches.")
        return empty_state(width, height, "Not saved yet.", (ui.key_for("draft.save"), "save v1"))

    def _line(self, index: int, width: int) -> Line:
        row = self.rows[index]
        if isinstance(row, VersionRow):
            return version_line(row, width, marked=row == self.marked)
        if isinstance(row, FlowletsError):
            return [(f"✗ {row.cause}", "warn")]
        if isinstance(row, Users):
            return users_line(row, width)
        badge = self.ui.state.badge(self.ui.draft.step(row.step))
        assert badge
        state = {"edited": (" edited", "changed"), "outdated": (f" ↑ v{badge.newest}", "warn")}.get(
            badge.state, ("", "")
        )
        return spread([(row.step, ""), (f"  {badge.title}", "muted")], [(f"v{badge.version}", "badge"), state], width)

    def _opened(self) -> tuple[Ref, str | None] | None:
        draft = self.ui.state.draft
        return (draft.ref, draft.version if draft.read_only or draft.broken else None) if draft else None

    def _load(self) -> None:
        """With the focus here, keys wait for the rows that they are meant to move through."""
        if self._wanted is None:
            return
        project, wanted = self.ui.project, self._wanted

        def take(found: list[Row] | FlowletsError) -> None:
            if wanted == self._wanted:
                self._history, self._error = ([], found) if isinstance(found, FlowletsError) else (found, None)
                self._loading, self._on, self._drawn_for = False, None, None

        self._loading, self._awaited = True, self.focused
        self.ui.run(
            lambda _: history_rows(project, wanted[0]), take, failed=take, slot="versions", patience=2 * self.focused
        )

    def _arrange(self) -> None:
        draft, before = self.ui.state.draft, self.current
        self._drawn_for = draft
        pinned = (
            [Pinned(step["name"]) for step in draft.steps if step.keys() & {"flowlet", "fragment"}] if draft else []
        )
        words = self.query.casefold().split()
        self.rows = [
            row for row in (*pinned, *self._history) if all(word in words_of(row).casefold() for word in words)
        ]
        opened = self._opened()
        if opened == self._on and before in self.rows:
            self._cursor.index = self.rows.index(before)
        elif opened:
            versions = ((index, row) for index, row in enumerate(self.rows) if isinstance(row, VersionRow))
            found = (index for index, row in versions if (row.key == opened[1] if opened[1] else row.is_current))
            self._cursor.index, self._on = next(found, 0), opened
