"""Where a new op goes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from flowlets.authoring.drafts.draft import Draft, Selection, Table
from flowlets.authoring.steps import free_name, stream_at, with_step_added

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench


class OpPosition(NamedTuple):
    draft: Draft  # the open one, with a step for the op if that takes a new one
    step: str
    position: int

    @property
    def selection(self) -> Selection:
        return Selection(self.step, self.position)

    def filled(self, op: Table, *, replacing: bool = False) -> Draft:
        return self.draft.with_op(self.step, self.position, op, replacing=replacing)


def next_slot(ui: Workbench) -> OpPosition:
    """After the selected rows. Going on from a flowlet starts a new step, so that the flowlet can still be upgraded."""
    draft, selection, step = ui.draft, ui.state.selection, ui.state.step or {}
    if "ops" in step and not (selection.stream and draft.has_steps):
        position = len(step["ops"]) if selection.op is None else selection.op + 1
        if position < len(step["ops"]) or not is_intact_flowlet(ui, step):
            return OpPosition(draft, step["name"], position)
    stream = stream_at(ui.project, draft, selection)
    name = free_name(ui.project, draft, f"{stream.rpartition('.')[2].removesuffix('_ops')}_ops")
    new = {"name": name, "from": stream, "ops": []}
    return OpPosition(with_step_added(ui.project, draft, new, stream, splice=True), name, 0)


def add_op(ui: Workbench, op: Table) -> None:
    slot = next_slot(ui)
    ui.edit(slot.filled(op), f"add {op['op']}", slot.selection)


def is_intact_flowlet(ui: Workbench, step: Table | None) -> bool:
    badge = ui.state.badge(step)
    return badge is not None and badge.state != "edited"
