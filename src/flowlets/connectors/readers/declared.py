"""Checks the columns that a source declares, and picks the types to record for it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from flowlets.engines.duckdb.type_names import canonical_type
from flowlets.ir.spellings.numbers import decimal_type
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, Location, error_context, nearest
from flowlets.model.names import name_key
from flowlets.model.tables import HIDDEN, Column
from flowlets.model.types import NULL_TYPE, decimal_scale, is_integer, whole_digits, widens, with_leaves

if TYPE_CHECKING:
    from flowlets.model.source import Source

ORIGIN = (Column("_file", "VARCHAR"), Column("_row", "BIGINT"))


def origin_columns(source: Source) -> tuple[Column, ...]:
    """List the columns that `origin` adds."""
    if not source.origin:
        return ()
    return (*ORIGIN, Column("_sheet", "VARCHAR")) if source.has_several_sheets else ORIGIN


def declared_columns(source: Source) -> tuple[Column, ...]:
    """List what is known of a source without its rows. Errors are placed at keys of its definition.

    A column that is listed with no type has the type of NULL.
    """
    columns: dict[str, Column] = {}
    for name, own in source.columns.items():
        type_name = own if isinstance(own, str) else own.type
        with error_context(Location(keys=("columns", name))):
            if not name or "\0" in name or name.lower().startswith(HIDDEN):
                raise FlowletsError(f"a column cannot be called {name!r}")
            if name_key(name) in columns:
                raise FlowletsError(f"the column {name!r} is listed twice (names ignore case)", "remove one")
            columns[name_key(name)] = Column(name, NULL_TYPE if type_name is None else canonical_type(type_name))
    origin = origin_columns(source)
    return (*(column for key, column in columns.items() if key not in dict(origin)), *origin)


def own_columns(source: Source) -> tuple[Column, ...]:
    """List the declared columns that are the files' own."""
    return tuple(column for column in declared_columns(source) if column not in origin_columns(source))


def missing_columns(by_file: Mapping[str, Sequence[str]], expected: Sequence[str], listed: Sequence[str]) -> list[str]:
    """Return a notice for each `expected` column that some files of a glob lack, and refuse a likely rename.

    That is a column which is not `listed` either, and which no file has beside the missing one.
    """
    layouts: dict[tuple[str, ...], list[str]] = {}
    for file, names in by_file.items():
        layouts.setdefault(tuple(names), []).append(file)
    keys = {names: set(map(name_key, names)) for names in layouts if names}
    notices = []
    for wanted in expected:
        lacking = [names for names in keys if name_key(wanted) not in keys[names]]
        if not lacking:
            continue
        known = set(map(name_key, listed)).union(*(held for held in keys.values() if name_key(wanted) in held))
        for names in lacking:
            if others := [name for name in names if name_key(name) not in known]:
                other = nearest(wanted, others) or others[0]
                cause = f"the file lacks the column {wanted!r} and has {other!r}, which may be its new name"
                entry = f"{json.dumps(other, ensure_ascii=False)} = {{}}"
                fix = f"correct the file, or read them as two columns by adding {entry} under [columns]"
                raise FlowletsError(cause, fix, Location(layouts[names][0]))
        first, *more = (file for names in lacking for file in layouts[names])
        also = f" and in {counted(len(more), 'other file')}" if more else ""
        notices.append(f"{first}: there is no column {wanted!r}, so it is NULL here{also}")
    return notices


def with_decisions(
    source: Source, columns: Sequence[Column], settings: Mapping[str, Any], *, keep_cents: bool = False
) -> Source:
    """Return the source with all that a reading decided written into it, so that later rows are read alike."""
    typed = set(map(name_key, source.types))
    own = columns[: len(columns) - len(origin_columns(source))]
    types = {
        name: {} if held == NULL_TYPE or name_key(name) in typed else {"type": wide_type(held, keep_cents=keep_cents)}
        for name, held in own
    }
    keys = {key: value for key, value in settings.items() if key == "columns" or getattr(source, key, "") is None}
    return source.with_keys({"columns": types}).with_keys(keys)


def wide_type(type_name: str, *, keep_cents: bool = False) -> str:
    """Return a type for more of the same data, with room for larger numbers and two more decimal places.

    With `keep_cents`, a column of two places keeps just those: that is how money is written, and should be shown.
    """
    if keep_cents and decimal_scale(type_name) == 2:
        return decimal_type(whole_digits(type_name), 2)
    return "VARCHAR" if type_name == NULL_TYPE else with_leaves(type_name, _wide_number)


def _wide_number(type_name: str) -> str:
    scale = decimal_scale(type_name)
    if scale is not None and widens(type_name, "BIGINT"):
        return "BIGINT"
    if scale is None or is_integer(type_name):
        return type_name
    # Past 10 places, more would leave a product too few digits for its whole part.
    return decimal_type(whole_digits(type_name), max(scale + 2, 4) if 0 < scale <= 8 else scale)
