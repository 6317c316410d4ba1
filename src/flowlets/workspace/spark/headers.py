"""Puts a text source's declared columns in the order of its first line."""

from __future__ import annotations

import csv
import json
from collections.abc import Sequence

from flowlets.model.errors import FlowletsError, Place
from flowlets.model.tables import Column

_COLUMNS = Place(keys=("columns",))


class NotPlain(FlowletsError):
    """The files need more than Spark's plain reading."""


def header_names(first_line: str, delimiter: str | None) -> list[str]:
    """Without a delimiter, the line is JSON."""
    line = first_line.lstrip("\ufeff")
    try:
        if delimiter:
            return [each.strip() for each in next(csv.reader([line], delimiter=delimiter), [])]
        return list(dict(json.loads(line)))
    except (ValueError, TypeError, csv.Error, RecursionError):
        return []


def names_all(declared: Sequence[Column], names: Sequence[str]) -> bool:
    return bool(names) and sorted(map(str.lower, names)) == sorted(each.name.lower() for each in declared)


def in_order_of(declared: Sequence[Column], names: Sequence[str]) -> list[Column]:
    types = {each.name.lower(): each.type for each in declared}
    if unknown := next((each for each in names if each.lower() not in types), None):
        fix = "Spark infers nothing: list every column, and set delimiter if it is not a comma"
        raise NotPlain(f"the column {unknown!r} is not under [columns]", fix, _COLUMNS)
    if not names_all(declared, names):
        raise NotPlain("the header does not name each of [columns] once", place=_COLUMNS)
    return [Column(each, types[each.lower()]) for each in names]
