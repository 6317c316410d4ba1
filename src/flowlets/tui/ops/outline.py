"""Lists the rows of the Ops pane: a draft's words, its params, and each step with its ops."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from flowlets.authoring.drafts.draft import INPUT, Draft, Selection, Table
from flowlets.project.documents import inline
from flowlets.tui.state import Results

_MOST_DETAILS = 12


class OutlineRow(NamedTuple):
    kind: Literal["about", "param", "step", "op", "detail", "note", "error", "hint"]
    step: Table | None = None
    position: int = INPUT  # of a param or an op
    text: str = ""

    @property
    def takes_cursor(self) -> bool:
        return self.kind in ("about", "param", "step", "op")

    @property
    def selection(self) -> Selection | None:
        """A step of ops stands for the rows that enter it, and any other step for those that leave."""
        if self.step is None or not self.takes_cursor:
            return None
        return Selection(self.step["name"], self.position if "ops" in self.step else None)


def outline(draft: Draft, results: Results) -> list[OutlineRow]:
    rows = [] if draft.kind == "source" else [OutlineRow("about")]
    rows += [OutlineRow("param", None, index) for index in range(len(draft.params))]
    culprit = draft.locate(results.error.place.keys)[:2] if results.error else None
    for step in draft.steps:
        name = step["name"]
        for row in (
            OutlineRow("step", step),
            *(OutlineRow("op", step, index) for index in range(len(step.get("ops", ())))),
        ):
            rows.append(row)
            if results.error and culprit == (name, row.position if row.kind == "op" else None):
                rows.append(OutlineRow("error", step, row.position, results.error.cause))
            elif (count := results.counts.get((name, row.position))) and count.note:
                rows.append(OutlineRow("note", step, row.position, count.note))
        details = list(_details(step))
        rows += [OutlineRow("detail", step, text=text) for text in details[:_MOST_DETAILS]]
        if len(details) > _MOST_DETAILS:
            rows.append(OutlineRow("detail", step, text=f"… {len(details) - _MOST_DETAILS} more lines"))
        if step.get("ops") == [] and not draft.read_only:
            rows.append(OutlineRow("hint", step))
    return rows


def _details(step: Table) -> Iterator[str]:
    if "sql" in step:
        yield from step["sql"].strip("\n").expandtabs(2).splitlines()
    elif route := step.get("route"):
        yield from (f"{name}: {condition}" for name, condition in route["branches"].items())
        yield f"{route.get('default', 'default')}: the rest"
    elif write := step.get("write"):
        from flowlets.model.connection import address_of  # the first frame needs no pydantic

        yield f"write {address_of(write.get('path'), write.get('connection'), write.get('table'))}"
    elif fragment := step.get("fragment"):
        yield from (f"{name} = {inline(value)}" for name, value in fragment.get("args", {}).items())
