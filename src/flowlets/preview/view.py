"""Describes a way of looking at rows: filtered, sorted, with columns added, hidden or frozen. It edits nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Table


class ViewOp(NamedTuple):
    """A filter, or a field that was expanded into a column."""

    label: str
    op: Table


class RowView(NamedTuple):
    """It is computed by the ops that it would become, so keeping it cannot change what it shows."""

    ops: tuple[ViewOp, ...] = ()
    sort: tuple[tuple[str, bool], ...] = ()  # each column, and whether it descends
    hidden: tuple[str, ...] = ()
    frozen: tuple[str, ...] = ()
    wide: tuple[str, ...] = ()

    def with_op(self, label: str, op: Table) -> RowView:
        new = ViewOp(label, op)
        return self if new in self.ops else self._replace(ops=(*self.ops, new))

    def with_filter(self, condition: str, label: str = "") -> RowView:
        from flowlets.model.placeholders import escaped

        return self.with_op(label or condition, {"op": "filter", "where": escaped(condition)})

    def arranging(self, columns: Sequence[str]) -> Iterator[Table]:
        """Yield the ops that sort and arrange rows with these columns. What names another column is left out."""
        from flowlets.model.placeholders import escaped

        order = [
            {"column": escaped(name), "direction": "desc"} if descends else escaped(name)
            for name, descends in self.sort
            if name in columns
        ]
        if order:
            yield {"op": "sort", "order_by": order}
        visible = [name for name in columns if name not in self.hidden] or list(columns)
        arranged = list(dict.fromkeys([*(name for name in self.frozen if name in visible), *visible]))
        if arranged != visible:
            yield {"op": "select", "columns": [escaped(name) for name in arranged]}
        elif len(visible) < len(columns):
            yield {"op": "drop", "columns": [escaped(name) for name in columns if name not in visible]}


def toggled(names: tuple[str, ...], chosen: Sequence[str]) -> tuple[str, ...]:
    """Add `chosen` to `names`, or take them out if they are all there."""
    if set(chosen) <= set(names):
        return tuple(name for name in names if name not in chosen)
    return tuple(dict.fromkeys([*names, *chosen]))
