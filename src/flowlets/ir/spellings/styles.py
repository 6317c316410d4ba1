"""Defines the ways in which a column of text can be read as a type."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from flowlets.model.names import quote_name, quote_text
from flowlets.model.types import (
    INSTANT,
    decimal_scale,
    is_list,
    is_map,
    is_nested,
    is_number,
    is_struct,
    is_temporal,
    item_type,
    struct_fields,
    type_arguments,
    with_leaves,
)


class Reading(NamedTuple):
    type: str
    value: str  # SQL; right wherever `fits` holds, and NULL for a blank cell
    fits: str  # SQL: whether the cell becomes `type` with nothing lost
    stored: str | None = None  # the type of `value`, if it is narrower
    shortcut: str | None = None  # SQL; where it holds and `value` prints as the cell, `fits` holds too
    printed: str | None = None  # SQL for the text to compare in place of the cell
    pattern: str | None = None  # for text like that seen so far, which fits if a plain cast takes it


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


def literally(text: str) -> str:
    """A pattern for just this text. DuckDB refuses some of Python's own escapes."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def as_it_is(cell: str, type_name: str = "VARCHAR") -> Reading:
    return Reading(type_name, cell, "true")


def by_cast(cell: str, held: str, wanted: str, *, zeros: bool = False) -> Reading:
    """Read a type that has no style of its own. DuckDB rounds inside lists and structs, so the way back is checked."""
    value = f"TRY(CAST({cell} AS {wanted}))"
    fits = f"{value} IS NOT NULL"
    if held not in ("VARCHAR", "JSON"):
        fits += f" AND TRY(CAST(CAST({cell} AS {wanted}) AS {held})) IS NOT DISTINCT FROM {cell}"
    elif (loose := with_leaves(wanted, lambda leaf: "DOUBLE" if decimal_scale(leaf) is not None else leaf)) != wanted:
        fits += f" AND CAST({value} AS {loose}) IS NOT DISTINCT FROM TRY(CAST({cell} AS {loose}))"
    elif wanted == "TIME":
        fits += " AND " + matching(cell, r"\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?")
    if is_nested(wanted):
        texts = f"TRY(CAST({cell} AS {with_leaves(wanted, lambda _: 'VARCHAR')}))"
        fits += f" AND {leaves_fit(texts, wanted, zeros=zeros)}"
    return Reading(wanted, value, fits)


def leaves_fit(texts: str, wanted: str, *, zeros: bool) -> str:
    """SQL: whether each text in a list, struct or map spells a value of its type. DuckDB would take true for 1."""

    def inside(value: str, type_name: str) -> str:
        item = f"item{len(type_name)}"  # an inner type's name is shorter, so nested lambdas differ
        if is_struct(type_name):
            fields = (inside(f"({value}).{quote_name(name)}", held) for name, held in struct_fields(type_name))
            return " AND ".join(field for field in fields if field != "true") or "true"
        if is_map(type_name):
            key, held = type_arguments(type_name)
            return f"{inside(f'map_keys({value})', f'{key}[]')} AND {inside(f'map_values({value})', f'{held}[]')}"
        if is_list(type_name):
            fits = inside(item, item_type(type_name))
            return f"coalesce(len(list_filter({value}, lambda {item}: NOT ({fits}))), 0) = 0"
        pattern = _leaf_pattern(type_name, zeros)
        return f"coalesce({matching(value, pattern)}, true)" if pattern else "true"

    return inside(texts, wanted)


def _leaf_pattern(type_name: str, zeros: bool) -> str | None:
    if is_number(type_name):
        whole, scale = r"\d*" if zeros else r"(?:0|[1-9]\d*)?", decimal_scale(type_name)
        fraction = r"\d*" if scale is None else rf"\d{{0,{scale}}}0*"
        return rf" *[+-]?(?:{whole}(?:\.{fraction})?|{whole}(?:\.\d*)?[eE][+-]?\d+|(?i:nan|inf|infinity)) *"
    if type_name == "BOOLEAN":
        return "(?i:true|false|t|f|yes|no|y|n|0|1)"
    if is_temporal(type_name):
        time = r"00:00(?::00)?" if type_name == "DATE" else r"[\d:.]+"
        zone = r"(?:Z|[+-][\d:]+)?" if type_name == INSTANT else ""
        return rf"\d{{4}}[-/]\d\d?[-/]\d\d?(?:[T ]{time}{zone})?|-?infinity"
    return None
