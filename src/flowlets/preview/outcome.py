"""What a preview has found out so far."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from flowlets.model.errors import FlowletsError

if TYPE_CHECKING:
    from flowlets.authoring.drafts.draft import Draft, Selection
    from flowlets.model.tables import Column
    from flowlets.preview.rows import PreviewRows
    from flowlets.preview.subject import PreviewPoint

Point = tuple[str, int]  # a step, and the op after which its rows are taken


class RowCount(NamedTuple):
    rows: int
    exact: bool = True  # False where a sample stands in for a source
    note: str = ""


@dataclass(frozen=True)
class Preview:
    draft: Draft
    selection: Selection
    spot: PreviewPoint | None = None
    rows: PreviewRows | None = None  # after an error, those that enter the op at fault
    error: FlowletsError | None = None  # why the selected rows cannot be had
    step_error: FlowletsError | None = None  # also one that comes after the selected op
    seconds: float = 0
    op_columns: Mapping[Point, tuple[Column, ...]] = field(default_factory=dict)
    op_counts: Mapping[Point, RowCount] = field(default_factory=dict)
    stream_columns: Mapping[str, tuple[Column, ...]] = field(default_factory=dict)
    stream_counts: Mapping[str, RowCount] = field(default_factory=dict)
    errors: Mapping[str, FlowletsError] = field(default_factory=dict)  # by step; those it stops share one
    notices: tuple[str, ...] = ()
    noticed_in: Mapping[str, str] = field(default_factory=dict)  # the source of each notice
    done: bool = False

    @property
    def step(self) -> str | None:
        return self.draft.nearest(self.selection).step
