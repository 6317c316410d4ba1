"""Describes a seed as a source that has the types, and so the values, that dbt gives it."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flowlets.disk import explaining
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Location

_NULLS = ["", "null", "NULL", "Null"]
_TIME = r"\d{4}-\d\d?-\d\d?([ T]\d\d?:\d\d(:\d\d(\.\d+)?)?)?"
# A column has the first of these types that all its values fit.
_TYPES = {
    "INTEGER": re.compile(r"[+-]?\d+(\.0*)?"),
    "DOUBLE": re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"),
    "DATE": re.compile(r"\d{4}-\d\d?-\d\d?"),
    "TIMESTAMP": re.compile(_TIME),
    "BOOLEAN": re.compile("true|false", re.IGNORECASE),
}
# dbt drops the offset of these, and keeps the time as it is written.
_WITH_OFFSET = {
    re.compile(rf"\d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\d{fraction}Z"): f"%Y-%m-%dT%H:%M:%S{code}Z"
    for fraction, code in (("", ""), (r"\.\d{1,6}", ".%f"))
}


def seed_keys(file: Path, config: Mapping[str, Any], descriptions: Mapping[str, str]) -> Table:
    """Returns the keys of the seed's source, all but its path. Nothing about the file is left to a guess."""
    delimiter = str(config.get("delimiter") or ",")
    declared = {str(name): str(type_name) for name, type_name in (config.get("column_types") or {}).items()}
    columns: dict[str, str | Table] = {}
    for name, texts in _values_in(file, delimiter).items():
        own = {"type": declared[name]} if name in declared else _inferred(texts)
        if _is_number(own["type"]) and any(re.match(r"[+-]?0\d", text) for text in texts):
            own["zeros"] = "drop"
        own |= {"description": descriptions[name.lower()]} if name.lower() in descriptions else {}
        columns[name] = own if len(own) > 1 else own["type"]
    settled = {"encoding": "utf-8", "skip": 0, "decimal": ".", "keep_total": True, "keep_blank": True}
    return {"nulls": _NULLS, "delimiter": delimiter, **settled, "columns": columns}


def dropped_zeros(keys: Table) -> list[str]:
    """Lists the columns in which 007 is read as 7."""
    return [name for name, own in keys["columns"].items() if isinstance(own, dict) and "zeros" in own]


def _values_in(file: Path, delimiter: str) -> dict[str, set[str]]:
    """Returns the different texts of each column."""
    try:
        with explaining("read", file), file.open(encoding="utf-8-sig", newline="") as lines:
            csv.field_size_limit(2**30)
            rows = csv.reader(lines, delimiter=delimiter)
            names = [name.strip() for name in next(rows, ())]
            found: list[set[str]] = [set() for _ in names]
            for row in rows:
                for texts, text in zip(found, row, strict=False):
                    texts.add(text.strip())
    except (UnicodeDecodeError, csv.Error, TypeError) as error:
        raise FlowletsError(f"not CSV in UTF-8, as a seed must be: {error}", place=Location(str(file))) from None
    if not names or not all(names) or len({name.lower() for name in names}) < len(names):
        raise FlowletsError("each column of a seed needs a name of its own", place=Location(str(file), line=1))
    return {name: texts.difference(_NULLS) for name, texts in zip(names, found, strict=True)}


def _inferred(texts: set[str]) -> dict[str, str]:
    for type_name, pattern in _TYPES.items():
        if all(map(pattern.fullmatch, texts)):
            if type_name == "INTEGER" and any(len(text) > 9 and abs(float(text)) >= 2**31 for text in texts):
                return {"type": "BIGINT" if all(len(text) < 19 for text in texts) else "HUGEINT"}  # dbt would fail
            return {"type": type_name}
    for pattern, time_format in _WITH_OFFSET.items():
        if all(map(pattern.fullmatch, texts)):
            return {"type": "TIMESTAMP", "format": time_format}
    if all(re.fullmatch(rf"{_TIME}(Z|[+-]\d\d(:?\d\d)?)", text) and "T" in text for text in texts):
        return {"type": "TIMESTAMPTZ"}
    return {"type": "VARCHAR"}


def _is_number(type_name: str) -> bool:
    return bool(re.search("int(?!erval)|float|double|real|numeric|decimal", type_name, re.IGNORECASE))
