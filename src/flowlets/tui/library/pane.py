"""Draws pane 1, which lists the project. Whatever its cursor is on is open."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Draft, Kind, Ref
from flowlets.model.errors import FlowletsError
from flowlets.project.listing import Entry, entries
from flowlets.project.lookup import KINDS
from flowlets.project.project import Project
from flowlets.project.version_store import version_stores
from flowlets.tui.kit.dialogs import filtered_title
from flowlets.tui.kit.fuzzy import ranked
from flowlets.tui.kit.lines import Line, empty_state, spread, width_of
from flowlets.tui.kit.views import Cursor, marked
from flowlets.tui.workbench import Pane, Workbench

_SHORT = {"published": "pub", "materialized": "mat", "archived": "arch"}


class LibraryHeading(NamedTuple):
    kind: Kind
    size: int


def bare_entries(project: Project) -> list[Entry]:
    """Only what the folders tell, for the first frame."""
    found: list[Entry] = []
    with suppress(FlowletsError):
        for version_store in version_stores(project.catalog):
            found.append(
                Entry(
                    version_store.kind,
                    version_store.id,
                    version_store.id.replace("-", " ").capitalize(),
                    version_store.number(None),
                    "",
                    "",
                )
            )
        for kind in ("pipeline", "source"):
            found += [Entry(kind, name, name, None, "", "") for name in project.catalog.names(kind)]
    return found


def new_entry(draft: Draft) -> Entry:
    return Entry(draft.kind, draft.name, draft.title, None, "new", draft.data.get("description", ""))


def arranged(entries: Iterable[Entry], query: str) -> list[LibraryHeading | Entry]:
    """Under headings. With a filter, the kind with the best match comes first."""
    by_kind: dict[Kind, list[Entry]] = {} if query.strip() else {kind: [] for kind in KINDS}
    for entry in ranked(query, entries, lambda entry: entry.title, lambda entry: f"{entry.state} {entry.description}"):
        by_kind.setdefault(entry.kind, []).append(entry)
    rows: list[LibraryHeading | Entry] = []
    for kind, found in by_kind.items():
        rows += [LibraryHeading(kind, len(found)), *found]
    return rows


def heading_line(heading: LibraryHeading, width: int) -> Line:
    return spread([(f"{heading.kind.title()}s", "accent bold")], [(f"{heading.size:,}", "faint")], width)


def entry_line(entry: Entry, width: int, *, unsaved: bool) -> Line:
    name = [(" ", ""), (entry.title, "faint" if entry.state == "archived" else "")]
    marks = [("● ", "warn")] * unsaved + [("↑ ", "warn")] * entry.outdated
    if entry.error:
        return spread(name, [*marks, ("✗ broken", "error")], width)
    state = f"v{entry.version}" if entry.version and entry.state != "archived" else entry.state.replace("files", "")
    if width_of([*name, *marks]) + len(state) >= width:
        state = "" if state == "draft" else _SHORT.get(state, state)
    right = [*marks, (state, "good" if entry.state in ("published", "materialized") else "muted")]
    if width > 60:
        name += [(" " * max(30 - width_of(name), 2) + entry.description, "faint")]
    return spread(name, right, width)


class LibraryPane(Pane):
    scope, name = "library", "Library"

    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self.with_archived = False
        self._cursor = Cursor(-1)
        self._rows: list[LibraryHeading | Entry] = []
        self._stops: list[Ref] = []
        self._places: dict[Ref, tuple[int, int]] = {}  # among the rows, and among the stops
        self._arranged: tuple[object, ...] = ()
        self._listed: int | None = None  # the generation
        self.take(bare_entries(ui.project))

    @property
    def current(self) -> Entry | None:
        draft = self.ui.state.draft
        return self.ui.state.entries.get(draft.ref) if draft else None

    def sync(self) -> None:
        if self._listed != self.ui.state.generation:
            self._listed, project = self.ui.state.generation, self.ui.project
            self.ui.run(
                lambda _: entries(project, archived=True), self.take, label="listing", slot="library", patience=0.3
            )
        self._arrange()
        if self.query and not self.ui.dialogs and self._stops and self._place() is None:
            self.filter("")  # a jump has led to something that the filter hides

    def filter(self, query: str) -> None:
        self.query = query
        self._arrange()
        if query and self._stops:
            self.ui.open(self._stops[0])

    def move(self, rows: int) -> None:
        if self._stops:
            to = place[1] + rows if (place := self._place()) else max(rows - 1, 0)
            self.ui.open(self._stops[max(0, min(to, len(self._stops) - 1))])

    def move_to_kind(self, by: int) -> None:
        firsts = {ref.kind: ref for ref in reversed(self._stops)}
        kinds, draft = list(firsts)[::-1], self.ui.state.draft
        if kinds:
            here = kinds.index(draft.kind) if draft and draft.kind in kinds else -1
            self.ui.open(firsts[kinds[(here + by) % len(kinds)]])

    def click(self, x: int, y: int) -> None:
        if (index := self._cursor.top + y) < len(self._rows) and isinstance(row := self._rows[index], Entry):
            self.ui.open(Ref(row.kind, row.name))

    def copy(self) -> str | None:
        return self.ui.state.draft.name if self.ui.state.draft else None

    def title(self) -> Line:
        return filtered_title(super().title(), self.query)

    def footnote(self) -> Line:
        place = self._place()
        return Cursor(place[1]).position(len(self._stops)) if place else []

    def draw(self, width: int, height: int) -> list[Line]:
        if not self._stops:
            hints = [(self.ui.key_for("library.add"), "add a file"), (self.ui.key_for("library.new"), "make something")]
            said, offered = ("Nothing matches.", []) if self.query else ("Nothing here yet.", hints)
            return empty_state(width, height, said, *offered)
        here = place[0] if (place := self._place()) else -1
        if here >= 0 and self._cursor.index < 0:
            self._cursor.top = here - height // 2  # at the start, what is open has its neighbours in view
        self._cursor.index = here if here >= 0 else self._cursor.top
        if here == self._cursor.top and isinstance(self._rows[here - 1], LibraryHeading):
            self._cursor.top -= 1
        unsaved = {timeline.now.draft.ref for timeline in self.ui.state.unsaved()}

        def line(row: LibraryHeading | Entry) -> Line:
            if isinstance(row, LibraryHeading):
                return heading_line(row, width - 2)
            return entry_line(row, width - 2, unsaved=(row.kind, row.name) in unsaved)

        window = self._cursor.window(len(self._rows), height)
        self._cursor.index = here
        return [marked(line(self._rows[index]), width, index == here, self.focused) for index in window]

    def _place(self) -> tuple[int, int] | None:
        return self._places.get(self.ui.state.draft.ref) if self.ui.state.draft else None

    def take(self, listed: list[Entry]) -> None:
        self.ui.state.entries = {Ref(entry.kind, entry.name): entry for entry in listed}
        self._arranged = ()
        self._arrange()

    def _arrange(self) -> None:
        state = self.ui.state
        drafts = [timeline.now.draft for timeline in state.timelines.values()]
        extra = [new_entry(draft) for draft in drafts if draft.ref not in state.entries]
        hidden = state.draft.ref if state.draft and self.current and self.current.state == "archived" else None
        if (wanted := (self.query, self.with_archived, extra, hidden)) == self._arranged:
            return
        self._arranged = wanted
        shown = [
            entry
            for ref, entry in state.entries.items()
            if entry.state != "archived" or self.with_archived or ref == hidden
        ]
        self._rows = arranged([*extra, *shown], self.query)
        found = [(index, Ref(row.kind, row.name)) for index, row in enumerate(self._rows) if isinstance(row, Entry)]
        self._stops = [ref for _, ref in found]
        self._places = {ref: (index, stop) for stop, (index, ref) in enumerate(found)}
