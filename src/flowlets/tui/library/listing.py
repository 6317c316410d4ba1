"""The rows of the Library pane."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Draft, Kind
from flowlets.model.errors import FlowletsError
from flowlets.project.listing import Entry
from flowlets.project.lookup import KINDS
from flowlets.project.project import Project
from flowlets.project.version_store import version_stores
from flowlets.tui.kit.fuzzy import ranked
from flowlets.tui.kit.lines import Line, spread, width_of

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
