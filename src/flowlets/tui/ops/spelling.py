"""Writes an op's lists, orderings and values as one line of text, and reads them back."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from flowlets.model import values
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name
from flowlets.ops.base import is_pattern
from flowlets.tui.kit.fields import Incomplete

_QUOTED = r""""(?:[^"]|"")*"|'(?:[^']|'')*'"""
# A quote counts only at the start of an item or after =, so that O'Brien needs none.
_ITEM = re.compile(rf"""\s*((?:{_QUOTED}|/.+?/(?=\s*(?:,|$))|["'].*)?(?:=\s*(?:{_QUOTED})|[^,])*)(?:,|$)""", re.DOTALL)
_ORDER = re.compile(
    r"(.*?)(?:\s+(asc|desc|\$\{\w+\}))?(?:\s+nulls\s+(first|last|\$\{\w+\}))?", re.IGNORECASE | re.DOTALL
)
_PAIR = re.compile(rf"({_QUOTED}|[^=]*?)\s*=\s*(.*)", re.DOTALL)
_OVER = re.compile(r"""(?<=\))\s*over\s*\(((?:[^()"]|"[^"]*")*)\)""", re.IGNORECASE)
_NAME = r"""(?:\w+|"[^"]*"|\$\{\w+\})"""
_TERM = rf"{_NAME}(?:\s+(?:asc|desc))?(?:\s+nulls\s+(?:first|last))?"
_BOUND = r"(?:\d+|unbounded)\s+(?:preceding|following)|current\s+row"
_WINDOW = re.compile(
    rf"""(?:partition\s+by\s+(?P<partition>{_NAME}(?:\s*,\s*{_NAME})*)\s+)?
         (?:order\s+by\s+(?P<order>{_TERM}(?:\s*,\s*{_TERM})*)\s+)?
         (?:rows\s+(?:between\s+)?(?P<first>{_BOUND})(?:\s+and\s+(?P<last>{_BOUND}))?)?\s*""",
    re.IGNORECASE | re.VERBOSE,
)


def items(text: str) -> list[str]:
    return [item for found in _ITEM.finditer(text) if (item := found[1].strip())]


def last_item_start(text: str) -> int:
    if not text.strip():
        return len(text)
    last = [found for found in _ITEM.finditer(text) if found[0]][-1]
    return len(text) if last.end(1) < last.end() else last.start(1)


def spell_name(name: str) -> str:
    plain = name == name.strip() and not re.search(r"""[,=]|^["']|\s(asc|desc|nulls|\$\{)""", name, re.IGNORECASE)
    return name if plain and name else quote_name(name)


def read_name(text: str) -> str:
    if not text.startswith(('"', "'")):
        return text
    if not re.fullmatch(_QUOTED, text):
        raise Incomplete(f"the quotes in {text} are not closed, or text follows them")
    return text[1:-1].replace(text[0] * 2, text[0])


def spell_list(raw: Any, spell: Callable[[Any], str]) -> str:
    return ", ".join(map(spell, raw if isinstance(raw, list | tuple) else [raw]))


def read_names(text: str) -> list[str]:
    return [read_name(item) for item in items(text)]


def spell_column(raw: Any) -> str:
    """Write a name, or a pattern between slashes."""
    if is_pattern(raw):
        return f"/{raw['pattern']}/"
    return quote_name(str(raw)) if str(raw).startswith("/") else spell_name(str(raw))


def read_columns(text: str) -> list[Any]:
    """Read `id, /^q[0-9]/`."""
    return [{"pattern": item[1:-1]} if re.fullmatch("/.+/", item) else read_name(item) for item in items(text)]


def spell_order(term: Any) -> str:
    if not isinstance(term, dict):
        return spell_name(str(term))
    words = [spell_name(str(term.get("column"))), term.get("direction"), term.get("nulls") and f"nulls {term['nulls']}"]
    return " ".join(str(word) for word in words if word)


def read_ordering(text: str) -> list[Any]:
    """`total desc nulls first, id`"""
    terms: list[Any] = []
    for item in items(text):
        found = _ORDER.fullmatch(item)
        assert found
        words = {
            key: word if "$" in word else word.lower()
            for key, word in zip(("direction", "nulls"), found.groups()[1:], strict=True)
            if word
        }
        terms.append({"column": read_name(found[1]), **words} if words else read_name(found[1]))
    return terms


def spell_keys(raw: Any) -> str:
    if not isinstance(raw, dict):
        return spell_list(raw, lambda name: spell_name(str(name)))
    pairs = ((spell_name(left), spell_name(str(right))) for left, right in raw.items())
    return ", ".join(left if left == right else f"{left} = {right}" for left, right in pairs)


def read_keys(text: str) -> list[str] | dict[str, str]:
    """`id, day = date`: a list where each name is on both sides."""
    pairs = [found.groups() if (found := _PAIR.fullmatch(item)) else (item, item) for item in items(text)]
    if not all(left and right for left, right in pairs):
        raise Incomplete("= needs a column on each side")
    table = {read_name(left): read_name(right) for left, right in pairs}
    if len(table) < len(pairs):
        raise FlowletsError("a column on the left is given twice")
    return list(table) if all(left == right for left, right in table.items()) else table


def spell_value(raw: Any) -> str:
    if raw == values.NULL_TABLE:
        return "NULL"
    if not isinstance(raw, str):
        return str(raw) if isinstance(raw, list | dict) else values.as_text(raw)
    plain = raw and raw == raw.strip() and "," not in raw and raw[0] not in "'\"" and read_value(raw) == raw
    return raw if plain else "'" + raw.replace("'", "''") + "'"


def read_value(text: str) -> Any:
    """NULL, a boolean or a number only where it is written just so: 007 stays text, and so does anything in quotes."""
    if text == "NULL":
        return dict(values.NULL_TABLE)
    typed = (values.read_boolean(text), values.read_number(text))
    return next((value for value in typed if value is not None and values.as_text(value) == text), read_name(text))


def read_values(text: str) -> Sequence[Any]:
    return [read_value(item) for item in items(text)]


def read_count(text: str) -> int | str:
    if re.fullmatch(r"\$\{\w+\}", text):
        return text
    if text.startswith("$"):
        raise Incomplete("a param is written ${name}")
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise FlowletsError(f"{text!r} is not a whole number")
    return int(text)


class WindowParts(NamedTuple):
    """What `OVER (…)` says, as the texts of a window op's fields."""

    expr: str
    partition_by: str
    order_by: str
    frame: str


def read_window(text: str) -> WindowParts | None:
    """Take the `OVER (…)` out of an expression. None if it has none, or one that the op's fields cannot say."""
    clauses = list(_OVER.finditer(text))
    if len({" ".join(clause[1].split()) for clause in clauses}) != 1:
        return None
    parts = _WINDOW.fullmatch(clauses[0][1].strip() + " ")
    if not parts or text[: clauses[0].start()].count("'") % 2:
        return None
    bounds = [_bound(bound) for bound in (parts["first"], parts["last"] or "current row")] if parts["first"] else []
    return WindowParts(_OVER.sub("", text), parts["partition"] or "", parts["order"] or "", ", ".join(bounds))


def _bound(text: str) -> str:
    count, side = text.lower().split()
    return "0" if count == "current" else count if count == "unbounded" or side == "following" else f"-{count}"
