"""What the panes show: the open draft, the selected point in it, and what the preview found out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from flowlets.authoring.drafts.draft import Draft, Ref, Selection, Table, Trial
from flowlets.model.errors import FlowletsError
from flowlets.model.names import to_id
from flowlets.model.tables import Column
from flowlets.tui.undo import UndoEntry, UndoStack

if TYPE_CHECKING:
    from flowlets.project.badges import Badge
    from flowlets.project.listing import Entry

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
        if not step or not (use := step.get("flowlet") or step.get("fragment")):
            return None
        from flowlets.project.badges import Badge
        from flowlets.project.listing import use_state

        id = to_id(use["name"])
        entry = self.entries.get(Ref("flowlet" if "flowlet" in step else "fragment", id))
        newest = entry.version if entry else None
        state = use_state(use["version"], newest or 0, edited=_is_edited(step))
        return Badge(id, entry.title if entry else id, use["version"], newest, state)

    def unsaved(self) -> list[UndoStack]:
        return [timeline for timeline in self.timelines.values() if timeline.now.draft.unsaved]


def _is_edited(step: Table) -> bool:
    from flowlets.plan.op_tables import ops_digest

    return "flowlet" in step and ops_digest(step.get("ops", [])) != step["flowlet"]["ops_digest"]
