"""Draws pane 1, which lists the project. Whatever its cursor is on is open."""

from __future__ import annotations

from bisect import bisect, bisect_left
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Draft, Ref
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

_SHORT = {"published": "pub", "private": "priv", "materialized": "mat", "archived": "arch"}


_STARTERS = "starter"  # the section of those that nobody has used or changed


class LibraryHeading(NamedTuple):
    section: str  # a kind, or the starters
    entries: list[Entry]
    is_folded: bool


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


def sections(entries: Iterable[Entry], query: str, is_spare: Callable[[Entry], bool]) -> dict[str, list[Entry]]:
    """Group entries for their headings. With a filter, the section with the best match comes first."""
    found: dict[str, list[Entry]] = {} if query.strip() else {name: [] for name in (*KINDS, _STARTERS)}
    for entry in ranked(query, entries, lambda entry: entry.title, lambda entry: f"{entry.state} {entry.description}"):
        found.setdefault(_STARTERS if is_spare(entry) else entry.kind, []).append(entry)
    return {name: listed for name, listed in found.items() if listed or name != _STARTERS}


def heading_line(heading: LibraryHeading, width: int) -> Line:
    name = [(f"{heading.section.title()}s", "accent bold"), (" +" if heading.is_folded else "", "key")]
    return spread(name, [(f"{len(heading.entries):,}", "faint")], width)


def entry_line(entry: Entry, width: int, *, unsaved: bool, failed: bool) -> Line:
    name = [(" ", ""), (entry.title, "faint" if entry.state == "archived" else "")]
    marks = [("● ", "warn")] * unsaved + [("↑ ", "warn")] * entry.outdated
    if entry.error or failed:
        return spread(name, [*marks, ("✗ broken" if entry.error else "✗ failed", "error")], width)
    state = f"v{entry.version}" if entry.version and entry.state != "archived" else entry.state.replace("files", "")
    state = "private" if entry.is_private else state
    if width_of([*name, *marks]) + len(state) >= width:
        state = "" if state == "draft" else _SHORT.get(state, state)
    right = [*marks, (state, "good" if entry.state in ("published", "materialized") else "muted")]
    if width > 60:
        name += [(" " * max(30 - width_of(name), 2) + entry.description, "faint")]
    return spread(name, right, width)


class LibraryListing(NamedTuple):
    entries: list[Entry]
    used: Container[str] = ()  # the ids of the flowlets that some pipeline has
    writers: Mapping[str, str] = {}  # the pipeline of each target


def listing(project: Project) -> LibraryListing:
    pipelines = project.index.of_kind("pipeline")
    used = {use["id"] for summary in pipelines.values() for use in summary.get("uses", ())}
    writers = {summary["to"]: name for name, summary in pipelines.items() if summary.get("to")}
    return LibraryListing(entries(project, archived=True), used, writers)


class LibraryPane(Pane):
    """On a folded heading, the cursor opens the first thing under it."""

    scope, name = "library", "Library"

    def __init__(self, ui: Workbench) -> None:
        super().__init__(ui)
        self.with_archived = False
        self._folded = {_STARTERS}
        self._on_heading: Ref | None = None  # what was opened by coming to its folded heading
        self._cursor = Cursor(-1)
        self._rows: list[LibraryHeading | Entry] = []
        self._stops: list[int] = []  # the rows that take the cursor
        self._places: dict[Ref, int] = {}  # among the stops
        self._arranged: tuple[object, ...] = ()
        self._listed: int | None = None  # the generation
        self.take(LibraryListing(bare_entries(ui.project)))

    @property
    def current(self) -> Entry | None:
        draft = self.ui.state.draft
        return self.ui.state.entries.get(draft.ref) if draft else None

    @property
    def is_on_heading(self) -> bool:
        return isinstance(self._row(), LibraryHeading)

    def sync(self) -> None:
        if self._listed != self.ui.state.generation:
            self._listed, project = self.ui.state.generation, self.ui.project
            self.ui.run(lambda _: listing(project), self.take, label="listing", slot="library", patience=0.3)
        self._arrange()
        if self.query and not self.ui.dialogs and self._stops and self._place() is None:
            self.filter("")  # a jump has led to something that the filter hides

    def filter(self, query: str) -> None:
        self.query = query
        self._arrange()
        if query and self._stops:
            self._go_to(self._stops[0])

    def move(self, rows: int) -> None:
        if self._stops:
            place = self._place()
            to = max(rows - 1, 0) if place is None else place + rows
            self._go_to(self._stops[max(0, min(to, len(self._stops) - 1))])

    def move_to_section(self, by: int) -> None:
        headings = [index for index, row in enumerate(self._rows) if isinstance(row, LibraryHeading) and row.entries]
        if headings:
            place = self._place()
            here = -1 if place is None else bisect(headings, self._stops[place]) - 1
            self._go_to(self._stops[bisect_left(self._stops, headings[(here + by) % len(headings)])])

    def fold(self, heading: LibraryHeading | None = None) -> None:
        """Fold or unfold a heading: by default the one that the cursor is on, or under."""
        place = self._place()
        above = self._rows[: 0 if place is None else self._stops[place] + 1]
        own = next((row for row in reversed(above) if isinstance(row, LibraryHeading)), None)
        if heading := heading or own:
            self._folded ^= {heading.section}
            if heading is own:
                self._on_heading = self.ui.draft.ref
            self._arrange()

    def click(self, x: int, y: int) -> None:
        for index, row in list(enumerate(self._rows))[self._cursor.top + y :][:1]:
            self.fold(row) if isinstance(row, LibraryHeading) else self._go_to(index)

    def copy(self) -> str | None:
        return self.ui.state.draft.name if self.ui.state.draft else None

    def title(self) -> Line:
        return filtered_title(super().title(), self.query)

    def footnote(self) -> Line:
        place = self._place()
        return [] if place is None else Cursor(place).position(len(self._stops))

    def draw(self, width: int, height: int) -> list[Line]:
        if not self._stops:
            hints = [(self.ui.key_for("library.add"), "add a file"), (self.ui.key_for("library.new"), "make something")]
            said, offered = ("Nothing matches.", []) if self.query else ("Nothing here yet.", hints)
            return empty_state(width, height, said, *offered)
        place = self._place()
        here = -1 if place is None else self._stops[place]
        if here >= 0 and self._cursor.index < 0:
            self._cursor.top = here - height // 2  # at the start, what is open has its neighbours in view
        self._cursor.index = here if here >= 0 else self._cursor.top
        if here == self._cursor.top and isinstance(self._rows[here - 1], LibraryHeading):
            self._cursor.top -= 1
        unsaved, failed = {timeline.now.draft.ref for timeline in self.ui.state.unsaved()}, self.ui.state.failed

        def line(row: LibraryHeading | Entry) -> Line:
            if isinstance(row, LibraryHeading):
                return heading_line(row, width - 2)
            ran_as = self._listing.writers.get(row.name, row.name) if row.kind == "source" else row.name
            has_failed = row.version is None and ran_as in failed
            return entry_line(row, width - 2, unsaved=(row.kind, row.name) in unsaved, failed=has_failed)

        window = self._cursor.window(len(self._rows), height)
        self._cursor.index = here
        return [marked(line(self._rows[index]), width, index == here, self.focused) for index in window]

    def _go_to(self, index: int) -> None:
        row = self._rows[index]
        entry = row.entries[0] if isinstance(row, LibraryHeading) else row
        self.ui.open(Ref(entry.kind, entry.name))
        self._on_heading = self.ui.draft.ref if isinstance(row, LibraryHeading) else None

    def _place(self) -> int | None:
        return self._places.get(self.ui.state.draft.ref) if self.ui.state.draft else None

    def _row(self) -> LibraryHeading | Entry | None:
        place = self._place()
        return None if place is None else self._rows[self._stops[place]]

    def take(self, listed: LibraryListing) -> None:
        self._listing = listed
        self.ui.state.entries = {Ref(entry.kind, entry.name): entry for entry in listed.entries}
        self._arranged = ()
        self._arrange()

    def _is_spare(self, entry: Entry) -> bool:
        return entry.is_starter and entry.name not in self._listing.used

    def _arrange(self) -> None:
        state, current = self.ui.state, self.current
        drafts = [timeline.now.draft for timeline in state.timelines.values()]
        extra = [new_entry(draft) for draft in drafts if draft.ref not in state.entries]
        folded = set() if self.query else set(self._folded)
        # What is open shows even where its like are hidden, unless it was reached by their heading.
        may_hide = current and (current.state == "archived" or self._is_spare(current) or current.kind in folded)
        kept = current if may_hide else None
        on_heading = bool(state.draft and state.draft.ref == self._on_heading)
        if (wanted := (self.query, self.with_archived, extra, kept, folded, on_heading)) == self._arranged:
            return
        self._arranged = wanted
        shown = [
            entry
            for entry in state.entries.values()
            if entry.state != "archived" or self.with_archived or entry == kept
        ]
        self._rows, self._stops, self._places = [], [], {}
        for section, listed in sections([*extra, *shown], self.query, self._is_spare).items():
            self._rows.append(LibraryHeading(section, listed, section in folded))
            if section in folded and listed:
                self._places |= {Ref(entry.kind, entry.name): len(self._stops) for entry in listed}
                self._stops.append(len(self._rows) - 1)
                listed = [entry for entry in listed if entry == kept and not on_heading]
            for entry in listed:
                self._places[Ref(entry.kind, entry.name)] = len(self._stops)
                self._stops.append(len(self._rows))
                self._rows.append(entry)
