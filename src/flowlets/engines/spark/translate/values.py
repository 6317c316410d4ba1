"""Represents a piece of Spark SQL with its DuckDB type, and helps to write such pieces."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from flowlets.ir.relation import content_key
from flowlets.model.errors import FlowletsError

HERE = "\0"  # stands for the name of the relation in an error; no name or quoted text can hold it

_LONGEST_REPEATED = 600
# Spark expands ${…} even inside quotes, unless it is told not to.
_ESCAPED = re.compile(r"['\\\x00-\x1f\x7f-\xa0\u2000-\u202f]|\$(?=\{)")
_VOLATILE = re.compile(r"\b(rand|uuid)\(\)")


class NotPortable(FlowletsError):
    """Spark would not give the rows that DuckDB gives."""

    def __init__(self, what: str, fix: str | None = None) -> None:
        super().__init__(
            f"{what} does not carry over to Spark",
            fix or "write it with what docs/spark.md lists, or run this pipeline on DuckDB",
        )


class SparkValue(NamedTuple):
    sql: str  # safe to use as an operand
    type: str  # as DuckDB spells it
    constant: str | None = None  # its text, if it is the same in every row
    literal: str | None = None  # a constant as DuckDB sees it: the type of a bare literal adapts to its neighbours

    @property
    def is_bare_text(self) -> bool:
        return self.literal is not None and self.literal.startswith("'")


def name(text: str) -> str:
    return "`" + text.replace("`", "``") + "`"


def quoted(text: str) -> str:
    return "'" + _ESCAPED.sub(lambda found: f"\\{c}" if (c := found[0]) in "'\\" else f"\\u{ord(c):04x}", text) + "'"


def let(sql: str, body: Callable[[str], str]) -> str:
    """Bind `sql` for a `body` that uses it several times.

    For a `body` that uses `sql` several times. A lambda is slower, but nested copies would grow without bound.
    """
    if len(sql) <= _LONGEST_REPEATED and not _VOLATILE.search(sql):
        return body(sql)
    return once(sql, body)


def once(sql: str, body: Callable[[str], str]) -> str:
    """Bind `sql` as `let` does, where it is too costly to compute twice."""
    return each("transform", f"array({sql})", body) + "[0]"


def each(function: str, items: str, body: Callable[[str], str]) -> str:
    """Call a function with a lambda, whose variable is named after `items` so that it hides no outer one."""
    variable = f"x_{content_key(items)[:6]}"
    return f"{function}({items}, {variable} -> {body(variable)})"


def matches(text: str, pattern: str) -> str:
    """Test whether all of `text` matches a Java pattern."""
    return f"regexp_like({text}, {quoted(whole(pattern))})"


def whole(pattern: str) -> str:
    return rf"\A(?:{pattern})\z"


def raising(message: str) -> str:
    return f"raise_error('{HERE}: ' || {message})"


def failure(before: str, text: str, after: str = "") -> str:
    """Fail the job with a message about the value `text`."""
    return raising(rf"{quoted(before)} || '\'' || {text} || '\'' || {quoted(after)}")


def or_fail(text: str, attempt: Callable[[str], str], wanted: str) -> str:
    """Give `attempt`, or fail the job where it is NULL because the text does not fit."""

    def checked(x: str) -> str:
        return f"coalesce({attempt(x)}, if({x} IS NULL, NULL, {failure('cannot read ', x, f' as {wanted}')}))"

    return let(text, checked)
