"""Finds the cells that a format cannot carry safely: formulas in CSV, and NaN or infinity in JSON."""

from __future__ import annotations

import re
from collections.abc import Sequence

from flowlets.connectors.writers.encoders import cells, not_finite
from flowlets.connectors.writers.framing import DELIMITERS
from flowlets.model.display import shown
from flowlets.model.events import Notice
from flowlets.model.names import quote_text
from flowlets.model.secrets import redact
from flowlets.model.tables import Column
from flowlets.model.types import is_list

# Both suit Python and the engine. A signed number or a lone dash is harmless.
_FORMULA = r"[ \t\r\n]*[-=+@]"
_HARMLESS = r"[ \t\r\n]*[-+]?[0-9., ]*(?:[eE][-+]?[0-9]+)?%?|[-=+@]+|-inf(?:inity)?"
_TEXTS = ("VARCHAR", "ENUM", "BLOB", "UNION", "VARIANT")


class UnsafeCell(Notice):
    """A notice that quotes nothing but the rows that were written."""


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run a cell with this text."""
    return bool(re.match(_FORMULA, text)) and not re.fullmatch(_HARMLESS, text)


def guarded(text: str) -> str:
    """Put an apostrophe before a formula, which makes it text to a spreadsheet."""
    return f"'{text}" if is_formula(text) else text


def guarded_sql(cell: str, type_name: str) -> str:
    condition = _formula_sql(cell, type_name)
    return f"if({condition}, '''', '') || CAST({cell} AS VARCHAR)" if condition else cell


def hazard_sql(columns: Sequence[Column], format: str) -> str | None:
    """Return SQL that describes a row's first hazard, for `hazard_notice`. None if these columns can hold none."""
    if format not in (*DELIMITERS, "json", "ndjson"):
        return None
    condition_of = _formula_sql if format in DELIMITERS else not_finite
    branches = [
        f"WHEN {condition} THEN '{position} ' || left(CAST({cell} AS VARCHAR), 100)"
        for position, (cell, column) in enumerate(cells(columns))
        if (condition := condition_of(cell, column.type))
    ]
    return f"CASE {' '.join(branches)} END" if branches else None


def hazard_notice(columns: Sequence[Column], format: str, found: str | None, *, guard: bool = False) -> str | None:
    """Word the notice for what `hazard_sql` found, or else for a column's name."""
    if found:
        position, _, text = redact(found).partition(" ")
        cell = f"{shown(text, 40)} in the column {columns[int(position)].name!r}"
    elif format in DELIMITERS and (name := next((name for name, _ in columns if is_formula(name)), None)):
        cell = f"the column name {shown(name, 40)}"
    else:
        return None
    if format not in DELIMITERS:
        return f"JSON has no NaN or infinity, so null stands for them, as for {cell}; CSV and Parquet keep them"
    if guard:
        return f"an apostrophe keeps a spreadsheet from running cells such as {cell}; xlsx needs none"
    return f"a spreadsheet would run {cell} as a formula; for a spreadsheet, write xlsx"


def _formula_sql(cell: str, type_name: str) -> str | None:
    if is_list(type_name) or not type_name.startswith(_TEXTS):
        return None
    text = f"CAST({cell} AS VARCHAR)"
    matches = f"regexp_matches({text}, {quote_text('^' + _FORMULA)})"
    harmless = f"regexp_full_match({text}, {quote_text(_HARMLESS)})"
    # A quick test of the first character. An IN list would become a join, which reorders the rows.
    return f"CASE WHEN ascii({text}) <= {ord('@')} THEN {matches} AND NOT {harmless} ELSE false END"
