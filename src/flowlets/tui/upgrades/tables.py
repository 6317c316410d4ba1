"""A few rows as aligned lines."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from operator import eq

from flowlets.model.display import NULL
from flowlets.model.tables import Column
from flowlets.model.types import is_number
from flowlets.tui.kit.lines import Line, fit, joined, width_of

Row = Sequence[str | None]

_WIDEST = 40
_STYLES = {"+": "added", "-": "removed", "~": "changed", " ": ""}


def table_lines(columns: Sequence[Column], rows: Sequence[Row], sign: str = " ") -> list[Line]:
    """Under the sign ~, a row ends in a column's name, its old cell and its new one."""
    body = [_changed_cells(row) if sign == "~" else [_cell(text, _STYLES[sign]) for text in row] for row in rows]
    head: list[Line] = [[(column.name, "muted underline")] for column in columns]
    widths = [min(max(width_of(row[at]) for row in (head, *body)), _WIDEST) for at in range(len(columns))]

    def line(mark: str, row: Sequence[Line]) -> Line:
        fitted = (
            fit(cell, width, right=is_number(column.type))
            for cell, width, column in zip(row, widths, columns, strict=True)
        )
        return [(f"{mark} ", _STYLES[mark]), *joined(fitted, ("  ", ""))]

    return [line(" ", head), *(line(sign, row) for row in body)]


def _cell(text: str | None, style: str) -> Line:
    if text is None:
        return [(NULL, "null")]
    return [(f"'{text}'" if text != text.strip() or not text else text, style)]


def _changed_cells(row: Row) -> list[Line]:
    *key, name, old, new = row
    # Two long values are shown from just before where they part.
    shared = sum(1 for _ in takewhile(bool, map(eq, old or "", new or "")))
    if old and new and shared > _WIDEST // 2 and max(len(old), len(new)) > _WIDEST:
        old, new = (f"…{text[shared - 10 :]}" for text in (old, new))
    keys = [[("", "")] if text == "" else _cell(text, "") for text in key]
    return [*keys, [(name or "", "bold")], _cell(old, "removed"), _cell(new, "added")]
