"""Shows a JSON, list, struct or map value as a folding tree, and expands its fields into columns."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from flowlets.model.display import counted
from flowlets.model.tables import Column
from flowlets.model.types import is_nested
from flowlets.preview.explore import FieldPath, expansion, nested_as_json, unused_name
from flowlets.tui.kit.dialogs import TextView
from flowlets.tui.kit.grid import value_line
from flowlets.tui.kit.lines import GAP, Line, crop, joined
from flowlets.tui.kit.views import Cursor, Dialog
from flowlets.tui.preview.details import cell_view
from flowlets.tui.preview.sheet import Sheet
from flowlets.tui.workbench import Workbench

_OPEN_AT_FIRST = 18  # rows; more levels are unfolded while they fit
_MOST_EXPANDED = 50


class _Number(str):
    """A JSON number as it is written: parsing it could round it."""


class _Fields(list[tuple[str, Any]]):
    """A JSON object as pairs, since a key may occur twice."""


@dataclass(eq=False)
class Branch:
    value: Any
    path: FieldPath = ()
    is_open: bool = False

    @cached_property
    def children(self) -> list[Branch]:
        if not isinstance(self.value, list):
            return []
        pairs: Iterable[tuple[str | int, Any]] = (
            self.value if isinstance(self.value, _Fields) else enumerate(self.value)
        )
        return [Branch(value, (*self.path, key)) for key, value in pairs]

    def below(self, *, only_open: bool = True) -> Iterator[Branch]:
        waiting = self.children[::-1]
        while waiting:
            yield (branch := waiting.pop())
            if branch.is_open or not only_open:
                waiting += branch.children[::-1]


def open_value(sheet: Sheet) -> None:
    """Open the cell under the cursor: as a tree if it holds other values, else as text."""
    plain_view, title = cell_view(sheet), f"row {sheet.grid.rows.index + 1:,}"
    _with_tree(
        sheet,
        lambda column, root: sheet.ui.show(TreeDialog(sheet, column, root, title) if root.children else plain_view),
    )


def expand_cell(sheet: Sheet) -> None:
    """Give a column to each field that the cell under the cursor has."""

    def expand(column: Column, root: Branch) -> None:
        if not root.children:
            sheet.ui.say("This cell has no fields. It works on JSON, a list, a struct or a map.", "warn")
        else:
            _expand(sheet, column, list(dict.fromkeys(child.path for child in root.children)))

    _with_tree(sheet, expand)


def _with_tree(sheet: Sheet, then: Callable[[Column, Branch], object]) -> None:
    rows, column, text = sheet.rows, sheet.column(), sheet.value()
    assert rows and column
    if text is None or not is_nested(column.type):
        then(column, _parsed(text))
        return
    sheet.feed.ask(
        rows,
        lambda reader: nested_as_json(reader, rows.spot.rows, column, text),
        lambda found: then(column, _parsed(found)),
        "reading the cell",
        "row",
        patience=1,
    )


def _parsed(text: str | None) -> Branch:
    try:
        return Branch(
            json.loads(
                text or "", parse_int=_Number, parse_float=_Number, parse_constant=_Number, object_pairs_hook=_Fields
            )
        )
    except (ValueError, RecursionError):
        return Branch(text)


def _expand(sheet: Sheet, column: Column, paths: list[FieldPath]) -> None:
    assert sheet.rows
    view, taken = sheet.view, [*(other.name for other in sheet.rows.columns), *sheet.view.hidden]
    added: list[str] = []
    for path in paths[:_MOST_EXPANDED]:
        wanted = "_".join([column.name, *(_label(part, column) for part in path)])
        added.append(unused_name(wanted, [*taken, *added]))
        view = view.with_op(f"+{added[-1]}", expansion(column, path, added[-1]))
    sheet.look(view)
    sheet.wanted_column = added[0]
    if len(paths) > len(added):
        sheet.ui.say(f"Expanded the first {len(added)} of {len(paths):,} fields. The tree can expand any other.")


def _label(part: str | int, column: Column) -> str:
    """SQL counts the items of a list from 1, and a JSON path from 0."""
    return str(part + 1) if isinstance(part, int) and is_nested(column.type) else str(part)


class TreeDialog(Dialog):
    scope = "tree"
    wanted_width = 100
    ui: Workbench

    def __init__(self, sheet: Sheet, column: Column, root: Branch, where: str) -> None:
        self._sheet, self._column, self._root, self._where = sheet, column, root, where
        self._cursor = Cursor()
        self._rows, level = root.children, root.children
        while (deeper := [child for branch in level for child in branch.children]) and len(self._rows) + len(
            deeper
        ) <= _OPEN_AT_FIRST:
            self._set(level, is_open=True)
            level = deeper
        self._tallest = 0

    @property
    def _current(self) -> Branch:
        return self._rows[self._cursor.index]

    def _set(self, branches: Iterable[Branch], *, is_open: bool) -> None:
        path = self._current.path
        for branch in branches:
            branch.is_open = is_open and bool(branch.children)
        self._rows = list(self._root.below())
        self._go_to(path)

    def _go_to(self, path: FieldPath) -> None:
        """Put the cursor on a field, or on the nearest that holds it."""
        self._cursor.index = max(at for at, row in enumerate(self._rows) if row.path == path[: len(row.path)])

    def toggle(self) -> None:
        branch = self._current
        if branch.children:
            self._set([branch], is_open=not branch.is_open)
        else:
            self.ui.show(TextView(self._spelt(branch.path), _as_text(branch.value)))

    def toggle_all(self) -> None:
        every = [branch for branch in self._root.below(only_open=False) if branch.children]
        self._set(every, is_open=not all(branch.is_open for branch in every))

    def unfold(self) -> None:
        self._set([self._current], is_open=True)

    def fold(self) -> None:
        if self._current.is_open:
            self._set([self._current], is_open=False)
        elif len(self._current.path) > 1:
            self._go_to(self._current.path[:-1])

    def expand(self) -> None:
        self.close()
        _expand(self._sheet, self._column, [self._current.path])

    def move(self, rows: int) -> None:
        self._cursor.move(rows, len(self._rows))

    def click(self, x: int, y: int) -> None:
        self.move(self._cursor.top + y - self._cursor.index)
        self._set([self._current], is_open=not self._current.is_open)

    def copy(self) -> str | None:
        return _as_text(self._current.value)

    def title(self) -> Line:
        return [(self._column.name, "title"), (f"  {self._where}", "muted")]

    def footnote(self) -> Line:
        return [(self._spelt(self._current.path), "muted")]

    def wanted_height(self, width: int) -> int:
        self._tallest = max(self._tallest, len(self._rows))
        return self._tallest

    def draw(self, width: int, height: int) -> list[Line]:
        return self._cursor.draw(len(self._rows), lambda at: self._line(self._rows[at], width), width, height, True)

    def _spelt(self, path: FieldPath) -> str:
        parts = (f"[{_label(part, self._column)}]" if isinstance(part, int) else f".{part}" for part in path)
        return self._column.name + "".join(parts)

    def _line(self, branch: Branch, width: int) -> Line:
        key = branch.path[-1]
        sign = "  " if not branch.children else "− " if branch.is_open else "+ "
        name = (_label(key, self._column), "muted" if isinstance(key, int) else "bold")
        head = [("  " * (len(branch.path) - 1) + sign, "accent"), name, GAP]
        if not branch.children:
            return [*head, *self._single(branch.value)]
        size = counted(len(branch.children), "field" if isinstance(branch.value, _Fields) else "item")
        if branch.is_open:
            return [*head, (size, "faint")]
        glimpses = (
            [(child.path[-1], "muted")] if isinstance(child.path[-1], str) else self._single(child.value)
            for child in branch.children[:12]
        )
        return [*head, (f"{size}  ", "faint"), *crop(joined(glimpses, (", ", "faint")), width)]

    def _single(self, value: Any) -> Line:
        if isinstance(value, list):
            return [(("{%s}" if isinstance(value, _Fields) else "[%s]") % ("…" if value else ""), "muted")]
        if value is None:
            return value_line(None)
        if is_nested(self._column.type):  # every single value came as text
            return value_line(value, "number" if re.fullmatch(r"-?[0-9.]+", value) else "")
        return [(_as_json(value), "string" if type(value) is str else "number")]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    if isinstance(value, _Fields):
        return "{" + ", ".join(f"{_as_json(key)}: {_as_json(inner)}" for key, inner in value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    return str(value) if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
