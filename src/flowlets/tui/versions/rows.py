"""The rows of the Versions pane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Ref
from flowlets.model.display import counted
from flowlets.project.catalog import file_of
from flowlets.project.history import History
from flowlets.project.listing import HistoryEntry, Use, pipeline_history, uses, version_history
from flowlets.project.project import Project
from flowlets.project.version_store import VersionStore
from flowlets.tui.kit.lines import Line, fit, joined, spread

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


Row = VersionRow | Users | Pinned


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
    if not project.catalog.exists(file := file_of("pipeline", name)):
        return []
    pasts = pipeline_history(project, name)
    if not History(project.store_folder, name).is_newest(project.catalog.open(file).text):
        pasts.insert(0, HistoryEntry(None, None, "", "the file as it is", [], None))
    return [VersionRow(past, is_current=index == 0) for index, past in enumerate(pasts)]


def version_line(row: VersionRow, width: int, *, marked: bool) -> Line:
    past = row.past
    left = [("◆ ", "warn")] * marked + [(f"{row.label} ", "number" if past.commit else "bold")]
    left += [(f"#{tag} ", "badge") for tag in past.tags]
    left.append((past.message or "no message", "" if past.message and past.saved_at else "faint"))
    count = [(counted(past.uses, "use"), "muted")] if past.uses and width > 28 else []
    stamp = fit(stamp_line(past), 28) if width > 60 else []
    return spread(left, joined([count, stamp], ("  ", "")), width)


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
    return row.step if isinstance(row, Pinned) else " ".join(f"{use.pipeline} {use.step}" for use in row.uses)
