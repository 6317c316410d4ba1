"""Defines the ways in which a column of text can be read as a type."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from flowlets.model.names import quote_text
from flowlets.model.types import decimal_scale, with_leaves


class Reading(NamedTuple):
    type: str
    value: str  # SQL; right wherever `fits` holds, and NULL for a blank cell
    fits: str  # SQL: whether the cell becomes `type` with nothing lost
    stored: str | None = None  # the type of `value`, if it is narrower
    shortcut: str | None = None  # SQL; where it holds and `value` prints as the cell, `fits` holds too


class Style(ABC):
    """One way of writing values, such as 1.234,5 or 31/01/2024.

    A style proposes a reading from the values seen so far. Only DuckDB, going over every row, confirms it.
    """

    noun = ""
    pattern = ""  # matches what is written in this style, alike in Python and in DuckDB

    @abstractmethod
    def infer(self, cell: str, values: Collection[str]) -> Reading | None:
        """The narrowest reading that holds `values`, which all match."""

    @abstractmethod
    def read_as(self, type_name: str, cell: str, values: Collection[str]) -> Reading:
        """The reading as a declared type."""

    def belongs(self, cell: str) -> str:
        return matching(cell, self.pattern)

    def matches(self, value: str) -> bool:
        return self._compiled.fullmatch(value) is not None

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.ASCII)


class BooleanReading(Style):
    noun = "true or false"
    pattern = "[Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]"

    def infer(self, cell: str, values: Collection[str]) -> Reading:
        return self.read_as("BOOLEAN", cell, values)

    def read_as(self, type_name: str, cell: str, values: Collection[str]) -> Reading:
        return Reading(
            "BOOLEAN", f"TRY_CAST({cell} AS BOOLEAN)", f"({cell} IN ('true', 'false') OR {self.belongs(cell)})"
        )


TRUTH = BooleanReading()


def matching(cell: str, pattern: str) -> str:
    return f"regexp_full_match({cell}, {quote_text(pattern)})"


def as_it_is(cell: str, type_name: str = "VARCHAR") -> Reading:
    return Reading(type_name, cell, "true")


def by_cast(cell: str, held: str, wanted: str) -> Reading:
    """Read a type that has no style of its own. DuckDB rounds inside lists and structs, so the way back is checked."""
    value = f"TRY(CAST({cell} AS {wanted}))"
    fits = f"{value} IS NOT NULL"
    if held not in ("VARCHAR", "JSON"):
        fits += f" AND TRY(CAST(CAST({cell} AS {wanted}) AS {held})) IS NOT DISTINCT FROM {cell}"
    elif (loose := with_leaves(wanted, lambda leaf: "DOUBLE" if decimal_scale(leaf) is not None else leaf)) != wanted:
        fits += f" AND CAST({value} AS {loose}) IS NOT DISTINCT FROM TRY(CAST({cell} AS {loose}))"
    elif wanted == "TIME":
        fits += " AND " + matching(cell, r"\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?")
    return Reading(wanted, value, fits)
