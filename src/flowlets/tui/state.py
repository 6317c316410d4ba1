"""Holds what the panes show: the open draft with its undo, the selected point, and what the preview found out."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from flowlets.authoring.drafts.draft import Draft, Ref, Selection, Table, Trial, use_in
from flowlets.model.errors import FlowletsError
from flowlets.model.names import used_id
from flowlets.model.tables import Column
from flowlets.project.listing import Entry, use_state
from flowlets.tui.kit.lines import Line

if TYPE_CHECKING:
    from flowlets.project.badges import Badge


class UndoEntry(NamedTuple):
    draft: Draft
    selection: Selection
    label: str = ""  # the edit that led here, such as "add filter"


class UndoStack:
    def __init__(self, moments: list[UndoEntry], at: int | None = None) -> None:
        self.moments = moments
        self.at = len(moments) - 1 if at is None else at

    @classmethod
    def starting(cls, draft: Draft) -> UndoStack:
        return cls([UndoEntry(draft, draft.nearest(Selection()))])

    @property
    def now(self) -> UndoEntry:
        return self.moments[self.at]

    @property
    def can_undo(self) -> bool:
        return self.at > 0

    @property
    def can_redo(self) -> bool:
        return self.at < len(self.moments) - 1

    def unsaved_labels(self) -> list[str]:
        """The edits since the state that is on disk."""
        edits = takewhile(lambda moment: moment.draft.unsaved, self.moments[self.at :: -1])
        return [moment.label for moment in edits if moment.label][::-1]

    def select(self, selection: Selection) -> None:
        self.moments[self.at] = self.now._replace(selection=self.now.draft.nearest(selection))

    def record(self, draft: Draft, label: str, selection: Selection | None = None) -> None:
        moment = UndoEntry(draft, draft.nearest(selection or self.now.selection), label)
        self.moments[self.at + 1 :] = [moment]
        self.at += 1

    def undo(self) -> str:
        self.at -= 1
        return self.moments[self.at + 1].label

    def redo(self) -> str:
        self.at += 1
        return self.now.label

    def rebase(self, on_disk: Draft) -> None:
        """Make every state an edit of `on_disk`, so that undo reaches back past a save."""
        self.moments = [
            moment._replace(draft=replace(on_disk, data=moment.draft.data, trial=moment.draft.trial, broken=None))
            for moment in self.moments
        ]

    def take(self, on_disk: Draft, label: str) -> None:
        """Go to `on_disk`. Undo goes back to what was here."""
        self.rebase(on_disk)
        if self.now.draft.unsaved:
            self.record(replace(on_disk, trial=self.now.draft.trial), label)


Point = tuple[str, int]  # a step, and the op after which the rows are taken; INPUT is before the first


class Count(NamedTuple):
    rows: int
    exact: bool = True  # False for a sample
    note: str = ""  # such as "12 dropped by NULL" or "join ×1.4"


@dataclass
class Results:
    """Filled in by the preview, for one state of a draft."""

    draft: Draft | None = None
    columns: dict[Point, tuple[Column, ...]] = field(default_factory=dict)
    counts: dict[Point, Count] = field(default_factory=dict)
    stream_columns: dict[str, tuple[Column, ...]] = field(default_factory=dict)
    stream_counts: dict[str, Count] = field(default_factory=dict)
    error: FlowletsError | None = None  # `draft.locate` reads the keys of its place


class State:
    def __init__(self) -> None:
        self.timeline: UndoStack | None = None  # of the open draft
        self.timelines: dict[Ref, UndoStack] = {}  # of all that were opened, but for old versions
        self.tentative: UndoEntry | None = None  # what an open form would make of the draft
        self.typed: UndoEntry | None = None  # the same while it is too unfinished to preview; only for the journal
        self.results = Results()
        self.generation = 0  # rises whenever a file of the project may have changed
        self.entries: dict[Ref, Entry] = {}  # the library as it was last listed, archived ones too
        self.failed: set[str] = set()  # the pipelines and sources whose last run failed
        self.notices: dict[str, None] = {}  # of the work that was asked for, oldest first
        self.trials: dict[str, Trial] = {}  # by "kind/name": what each draft was last tried on

    @property
    def draft(self) -> Draft | None:
        return self.timeline.now.draft if self.timeline else None

    @property
    def selection(self) -> Selection:
        return self.timeline.now.selection if self.timeline else Selection()

    @property
    def step(self) -> Table | None:
        return self.draft.step(self.selection.step) if self.draft else None

    @property
    def shown(self) -> UndoEntry | None:
        """What the preview should show."""
        return self.tentative or (self.timeline.now if self.timeline else None)

    def results_for(self, draft: Draft | None) -> Results:
        """The results, unless they are of another state: a stale count must never show."""
        return self.results if draft is not None and self.results.draft is draft else Results()

    def badge(self, step: Table | None) -> Badge | None:
        """From the listing, so that drawing it reads no file."""
        if not step or not (use := use_in(step)):
            return None
        from flowlets.project.badges import Badge

        id = used_id(use["name"])
        entry = self.entries.get(Ref("flowlet" if "flowlet" in step else "fragment", id))
        newest = entry.version if entry else None
        is_newest = entry and use["version"] == newest
        clash = bool(entry and is_newest and entry.digest and use.get("digest") not in (None, entry.digest))
        state = use_state(use["version"], newest or 0, edited=_is_edited(step), clash=clash)
        return Badge(id, entry.title if entry else id, use["version"], newest, state)

    def unsaved(self) -> list[UndoStack]:
        return [timeline for timeline in self.timelines.values() if timeline.now.draft.unsaved]


def _is_edited(step: Table) -> bool:
    from flowlets.plan.op_tables import ops_digest

    return "flowlet" in step and ops_digest(step.get("ops", [])) != step["flowlet"]["ops_digest"]


def badge_line(badge: Badge) -> Line:
    origin, arrow, newest = str(badge).partition("↑")
    return [(origin, "changed" if badge.state == "edited" else "badge"), (arrow + newest, "warn")]
