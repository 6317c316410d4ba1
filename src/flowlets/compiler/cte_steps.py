"""A query's CTEs as steps, each in its author's own text."""

from __future__ import annotations

import re
import textwrap
from typing import NamedTuple

from flowlets.compiler.sql_position import pointing_into
from flowlets.compiler.sql_reads import has_jinja, mentions, read_only_query, without_terminator
from flowlets.model.errors import Place
from flowlets.model.names import quote_name, to_identifier
from flowlets.model.placeholders import SQL_PARTS
from flowlets.ops.dialect import SqlSyntaxError

_Token = re.Match[str]


class _Cte(NamedTuple):
    name: str
    sql: str


def cte_steps(text: str) -> list[tuple[str, str]]:
    """Each step's name and SQL. The last is the query itself."""
    text = without_terminator(text.replace("\r\n", "\n"))
    if not has_jinja(text):
        try:
            with pointing_into(text):
                read_only_query(text)
        except SqlSyntaxError as error:
            error.place = Place(line=error.place.spot[0] + 1 if error.place.spot else None)
            raise
    ctes, rest = _split(text) or ([], text)
    taken = {name.lower() for name, _ in ctes} | {each.name.lower() for each in mentions(text)}
    steps, renamed = [], dict[str, str]()
    for name, sql in ctes:
        step = name if name.isidentifier() else _free(to_identifier(name), taken)
        steps.append((step, _reading(sql, renamed)))
        renamed |= {name.lower(): step} if step != name else {}
    return [*steps, (_free("result", taken), _reading(rest, renamed))]


def _split(text: str) -> tuple[list[_Cte], str] | None:
    """None unless the text is WITH, its CTEs and a query, with no template tag between them."""
    tokens = [part for part in SQL_PARTS.finditer(text) if part.lastgroup not in ("space", "comment")]
    words = [*(token[0].lower() for token in tokens), ""]
    if words[0] != "with":
        return None
    recursive = words[1] == "recursive"
    ctes, at = list[_Cte](), 1 + recursive
    notes = text[: tokens[0].start()]
    while (body := _body(tokens, words, at)) is not None:
        opening, closing = body
        name = tokens[at][0][1:-1].replace('""', '"') if tokens[at].lastgroup == "name" else tokens[at][0]
        notes += text[tokens[at - 1].end() : tokens[at].start()]
        sql = _tidy(text[tokens[opening].end() : tokens[closing].start()])
        loops = recursive and name.lower() in (each.name.lower() for each in mentions(sql))
        if loops or words[at + 1] != "as":  # it needs its own name, or its list of columns
            whole = text[tokens[at].start() : tokens[closing].end()]
            sql = f"WITH {'RECURSIVE ' if loops else ''}{whole}\nSELECT * FROM {tokens[at][0]}"
        if words[closing + 1] != ",":
            rest = _tidy(text[tokens[closing].end() :])
            return None if words[closing + 1] == "{" else ([*ctes, _Cte(name, _noted(notes, sql))], rest)
        ctes.append(_Cte(name, _noted(notes, sql)))
        at, notes = closing + 2, text[tokens[closing].end() : tokens[closing + 1].start()]
    return None


def _body(tokens: list[_Token], words: list[str], start: int) -> tuple[int, int] | None:
    """The brackets round the query of the CTE that is named at `start`."""
    if start >= len(tokens) or tokens[start].lastgroup not in ("word", "name"):
        return None
    depth, opening = 0, start
    for at in range(start + 1, len(tokens)):
        if words[at] == "(" and not depth:
            opening = at
        depth += (words[at] == "(") - (words[at] == ")")
        if words[at] == ")" and not depth and words[opening - 1] in ("as", "materialized"):
            return opening, at
    return None


def _tidy(sql: str) -> str:
    """Without the margin that all its lines share, unless a line break is part of a string or a name."""
    if any("\n" in part[0] for part in SQL_PARTS.finditer(sql) if part.lastgroup not in ("space", "comment")):
        return sql.strip()
    first, _, others = sql.partition("\n")
    return (sql if first.strip() else textwrap.dedent(others)).strip()


def _noted(notes: str, sql: str) -> str:
    return "".join(f"{line.strip()}\n" for line in notes.splitlines() if line.strip()) + sql


def _free(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _reading(sql: str, renamed: dict[str, str]) -> str:
    """A step's name is an identifier, where a CTE's could be any text."""
    for mention in reversed(mentions(sql) if renamed else ()):
        if step := renamed.get(mention.name.lower()):
            alias = "" if mention.aliased else f" AS {quote_name(mention.name)}"
            sql = sql[: mention.start] + step + alias + sql[mention.end :]
    return sql + "\n" if "\n" in sql else sql
