"""Puts SQL in place of what a template printed, as each place requires: in quotes, after INTERVAL, in a list."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from flowlets.model import values
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name
from flowlets.model.params import NAME_TYPES, Argument
from flowlets.model.placeholders import SQL_PARTS

Bind = Callable[[values.Scalar], str]

_MARK = re.compile("\0([0-9]+)\0")
_TYPE_WORDS = ("date", "time", "timestamp", "timestamptz", "datetime")
_UNIT = re.compile(r"\s*(year|quarter|month|week|day|hour|minute|second|millisecond|microsecond)s?\b", re.IGNORECASE)
_CLOSING = re.compile(r"\s*\)")


class BadValue(FlowletsError):
    """A param's value is not of the kind that the template asks for."""


class Spelt(str):
    """An argument that Jinja compares as text, and that stays what it is when printed."""

    argument: Argument


class _Hole(NamedTuple):
    """A word, a string or a quoted name that has printed values in it."""

    kind: str | None
    texts: tuple[str, ...]  # before, between and after the values
    numbers: tuple[int, ...]
    cast: str = ""  # the type that stood before it
    unit: str = ""  # of the INTERVAL that it counts
    is_a_set: bool = False  # it stands alone in IN ( )


def mark(number: int) -> str:
    return f"\0{number}\0"


def with_values(text: str, printed: Sequence[object], bind: Bind) -> str:
    """`text` has a mark for each of `printed`."""
    return "".join(piece if isinstance(piece, str) else _filled(piece, printed, bind) for piece in _layout(text))


@lru_cache(maxsize=256)
def _layout(text: str) -> tuple[str | _Hole, ...]:
    pieces: list[str | _Hole] = []
    plain: list[str] = []  # since the last hole
    for part in SQL_PARTS.finditer(_MARK.sub(r"${\1}", text.replace("${", "$\0{"))):
        split = re.split(r"\$\{([0-9]+)\}", part[0])
        if len(split) == 1 or part.lastgroup == "comment":
            plain.append(part[0])
            continue
        hole = _Hole(part.lastgroup, tuple(map(_restored, split[::2])), tuple(map(int, split[1::2])))
        before = [(at, word.lower()) for at, word in enumerate(plain) if not word.isspace()][-2:]
        at, word = before[-1] if before and part.lastgroup != "name" else (0, "")
        if word == "interval" and (unit := _UNIT.match(part.string, part.end())):
            hole = hole._replace(unit=unit[1].lower())
        elif word in (*_TYPE_WORDS, "interval"):
            hole, plain = hole._replace(cast=word), plain[:at]
        elif [word for _, word in before] == ["in", "("] and _CLOSING.match(part.string, part.end()):
            hole = hole._replace(is_a_set=True)
        pieces += _restored("".join(plain)), hole
        plain = []
    return (*pieces, _restored("".join(plain)))


def _restored(text: str) -> str:
    return text.replace("$\0{", "${")


def _filled(hole: _Hole, printed: Sequence[object], bind: Bind) -> str:
    given = [printed[number] for number in hole.numbers]
    sql = _sql(hole, given, bind)
    if hole.unit:
        count = values.read_number(str(given[0]))
        if count is not None and count != int(count) and not hole.unit.endswith("second"):  # DuckDB would cut it off
            raise BadValue(f"an INTERVAL takes a whole number of {hole.unit}s, not {shown(count)}")
        return f"(CAST({sql} AS DOUBLE))"
    return f"CAST({sql} AS {hole.cast})" if hole.cast else sql


def _sql(hole: _Hole, given: list[object], bind: Bind) -> str:
    arguments = [each.argument if isinstance(each, Spelt) else None for each in given]
    names = [each.value for each in arguments if each and each.type in NAME_TYPES]
    if hole.kind == "word" and hole.texts == ("", ""):
        if names:
            return ", ".join(map(quote_name, names[0] if isinstance(names[0], tuple) else [str(names[0])]))
        if isinstance(items := given[0], list | tuple):
            listed = "[" + ", ".join(bind(_plain(item)) for item in items) + "]"
            return f"SELECT unnest({listed})" if hole.is_a_set else listed
        return bind(_plain(given[0]))
    if hole.kind in ("word", "name") and len(names) == len(given):
        spelt = "".join(
            text + str(name).replace('"', '""') for text, name in zip(hole.texts, [*given, ""], strict=True)
        )
        return spelt if hole.kind == "name" else f'"{spelt}"'
    if hole.kind in ("escaped", "dollar"):
        raise FlowletsError("{{ }} cannot stand in an E'…' or $$…$$ string", "use plain quotes, or join it on with ||")
    if hole.kind != "text":
        raise FlowletsError("{{ }} gives a value, so it cannot be part of a name", "use a column param with choices")
    texts = [hole.texts[0][1:], *hole.texts[1:-1], hole.texts[-1][:-1]]
    if any(each is None for each in given):
        return bind(None)
    # As one value it is read like any quoted text, which may be a date; joined with || it would be VARCHAR.
    pairs = zip(texts, [*(values.as_text(values.scalar(each)) for each in given), ""], strict=True)
    return bind("".join(text.replace("''", "'") + value for text, value in pairs))


def _plain(printed: object) -> values.Scalar:
    return values.scalar(printed.argument.value if isinstance(printed, Spelt) else printed)
