"""Describes a seed as a source that has the types, and so the values, that dbt gives it."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from flowlets.disk import explaining
from flowlets.engines.duckdb.type_names import canonical_type
from flowlets.engines.instances import engine_of
from flowlets.importers.incoming import Staging
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.names import quote_name, quote_text
from flowlets.model.types import decimal_scale, is_float, is_nested, is_number

_NULLS = ["", "null", "NULL", "Null"]
_DAY = r"\d{4}-\d\d?-\d\d?"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class Seed(NamedTuple):
    keys: Table  # of its source, all but the path
    casts: dict[str, str]  # SQL for the columns whose values dbt changes, as no source does. They are read as text.
    padded: list[str]  # the columns in which 007 is 7


def read_seed(staging: Staging, file: Path, config: Mapping[str, Any], descriptions: Mapping[str, str]) -> Seed:
    """Finds each column's type as dbt does. Nothing about the file is left to a later guess."""
    delimiter = str(config.get("delimiter") or ",")
    declared = {str(name): str(type_name) for name, type_name in (config.get("column_types") or {}).items()}
    columns: dict[str, str | Table] = {}
    casts, padded = {}, []
    values = _values_in(file, delimiter)
    quoted = {name for name, texts in values.items() if any(text.startswith("'") for text in texts)}
    if quoted and (config.get("fast") is False or not _is_single_quoted(staging, file, delimiter)):
        quoted = set()
    for name, texts in values.items():
        type_name = canonical_type(declared[name]) if name in declared else _inferred(texts)
        own = {"type": type_name}
        if name in quoted or not _holds(type_name, texts):
            cell = _unquoted(quote_name(name)) if name in quoted else quote_name(name)
            casts[name], own["type"] = f"CAST({cell} AS {type_name})", "VARCHAR"
        elif is_number(type_name) and any(re.match(r"[+-]?0\d", text) for text in texts):
            own["zeros"] = "drop"
            padded.append(name)
        own |= {"description": descriptions[name.lower()]} if name.lower() in descriptions else {}
        columns[name] = own if len(own) > 1 else own["type"]
    settled = {"encoding": "utf-8", "skip": 0, "decimal": ".", "keep_total": True, "keep_blank": True}
    return Seed({"nulls": _NULLS, "delimiter": delimiter, **settled, "columns": columns}, casts, padded)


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


def _is_single_quoted(staging: Staging, file: Path, delimiter: str) -> bool:
    """Tells whether DuckDB takes ' for the file's quote. dbt lets it guess."""
    sniff = f"SELECT Quote FROM sniff_csv({quote_text(str(file))}, delim = {quote_text(delimiter)}, header = true)"
    with suppress(FlowletsError), engine_of(staging.project).cursor(staging.job) as cursor:
        return cursor.execute(sniff).fetchall() == [("'",)]
    return False


def _unquoted(cell: str) -> str:
    inside = f"replace({cell}[2:-2], chr(39) || chr(39), chr(39))"
    nulls = ", ".join(quote_text(f"'{text}'") for text in _NULLS)
    return f"CASE WHEN list_contains([{nulls}], {cell}) THEN NULL ELSE if({cell} ^@ chr(39), {inside}, {cell}) END"


def _is_whole(text: str) -> bool:
    number = Decimal(text)
    return number.is_finite() and number == number.to_integral_value()


# A column has the first of these types whose test all its values pass.
_TYPES: list[tuple[str, Callable[[str], object]]] = [
    ("INTEGER", _is_whole),
    ("DOUBLE", lambda text: Decimal(text) is not None),
    ("DATE", lambda text: datetime.strptime(text, "%Y-%m-%d")),
    ("TIMESTAMP", lambda text: datetime.strptime(text, "%Y-%m-%d %H:%M:%S")),
    ("TIMESTAMP", lambda text: "T" in text and datetime.fromisoformat(text)),
    ("BOOLEAN", lambda text: text.lower() in ("true", "false")),
]


def _all_pass(test: Callable[[str], object], texts: set[str]) -> bool:
    try:
        return all(map(test, texts))
    except (ValueError, ArithmeticError):
        return False


def _inferred(texts: set[str]) -> str:
    type_name = next((name for name, test in _TYPES if _all_pass(test, texts)), "VARCHAR")
    if type_name == "INTEGER" and any(len(text) > 9 and abs(float(text)) >= 2**31 for text in texts):
        return "BIGINT" if all(len(text) < 19 for text in texts) else "HUGEINT"  # where dbt fails
    return type_name


def _holds(type_name: str, texts: set[str]) -> bool:
    """Tells whether the type plainly has room for every digit of every value."""
    if is_float(type_name):
        most = 6 if type_name == "FLOAT" else 15
        longer = (text for text in texts if len(re.sub(r"[eE].*|\D", "", text).strip("0")) > most)
        return "_" not in "".join(texts) and all(type_name == "DOUBLE" and _is_printed_double(text) for text in longer)
    if (scale := decimal_scale(type_name)) is not None:
        form = rf"[+-]?\d*(\.\d{{0,{scale}}}0*)?"
    elif type_name in ("DATE", "TIMESTAMP"):
        form = _DAY if type_name == "DATE" else rf"{_DAY}([ T][\d:]+(\.\d{{1,6}})?)?"
    else:
        return not is_nested(type_name)
    return all(map(re.compile(form).fullmatch, texts))


def _is_printed_double(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and repr(float(text)) == text
