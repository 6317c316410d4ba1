"""Finds what a SQL step reads, proves that it only reads, and locates errors in its text."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from sqlglot import exp

from flowlets.ir import functions
from flowlets.ir.dialect import TAKES_NO_ALIAS, Tree, parse
from flowlets.model import limits
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.placeholders import SQL_PARTS

_TABLE_FUNCTIONS = functions.REPORTS.union(
    (
        "generate_series",
        "json_each",
        "json_tree",
        "pg_timezone_names",
        "range",
        "repeat",
        "repeat_row",
        "summary",
        "unnest",
    )
)
_AFTER_A_TABLE = frozenset(
    """anti asof cross except from full group having inner intersect join left limit natural on order qualify right
    select semi union using where window""".split()  # noqa: SIM905
)
_QUERIES = (exp.Query, exp.Values, exp.Pivot, exp.Table)
_JINJA = re.compile(r"\{% raw %\}(?P<raw>.*?)\{% endraw %\}|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)


def has_jinja(sql: str) -> bool:
    return bool(re.search(r"\{[{%#]", sql))


def without_terminator(sql: str) -> str:
    """Cut the semicolon and comments off the end of a query, so that it can stand in brackets."""
    parts = [part for part in SQL_PARTS.finditer(sql) if part.lastgroup not in ("space", "comment") and part[0] != ";"]
    return sql[: parts[-1].end()] if parts else ""


@lru_cache(maxsize=8192)  # a large project has its steps parsed for its graph, and all again to be planned
def read_only_query(sql: str) -> Tree:
    """Parse `sql`, which must be one SELECT over named streams. The tree is shared: copy it before changing it."""
    limits.at_most(len(sql), limits.SQL_CHARACTERS, "characters of SQL")
    statements = parse(sql)
    if len(statements) != 1:
        raise FlowletsError(f"a SQL step is one SELECT, and this has {len(statements)} statements")
    query = statements[0]
    for body in (query, *(cte.this for cte in query.find_all(exp.CTE))):
        if not isinstance(body, _QUERIES) or (isinstance(body, exp.Select) and body.args.get("into")):
            raise FlowletsError("a SQL step is one read-only SELECT: it cannot write or change settings")
    for node in query.walk():
        _refuse_reach(node)
    return query


def stream_tables(query: Tree) -> list[exp.Table]:
    """List the tables that are streams, not the query's own CTEs, in the order of the text."""
    named = [table for table in query.find_all(exp.Table) if isinstance(table.this, exp.Identifier)]
    return sorted((table for table in named if not cte_of(table)), key=lambda table: table.this.meta.get("start", 0))


def cte_of(table: exp.Table) -> exp.CTE | None:
    """Find the CTE that `table` names."""
    nearest_first = (cte for ctes in visible_ctes(table) for cte in reversed(ctes))
    if table.db.lower() not in ("", "recurring"):  # under USING KEY, recurring.name has all the rows so far
        return None
    return next((cte for cte in nearest_first if cte.alias.lower() == table.name.lower()), None)


def visible_ctes(inside: Tree) -> Iterator[list[exp.CTE]]:
    """Yield the CTEs that a node can read, WITH by WITH from the inside out.

    A CTE sees those before it, and itself only if it is recursive.
    """
    while outer := inside.parent:
        visible = []
        if isinstance(outer, exp.With):
            visible = outer.expressions if outer.recursive else outer.expressions[: inside.index]
        elif (own := outer.args.get("with_")) and own is not inside:
            visible = own.expressions
        if ctes := [cte for cte in visible if isinstance(cte, exp.CTE)]:
            yield ctes
        inside = outer


def with_ctes_of(inside: Tree, query: Tree) -> Tree:
    """Wrap a query so that it sees the CTEs that a node of another query sees."""
    for ctes in visible_ctes(inside):
        query = exp.Select(expressions=[exp.Star()], from_=exp.From(this=exp.Subquery(this=query)))
        recursive = ctes[0].parent and ctes[0].parent.args.get("recursive")
        query.set("with_", exp.With(expressions=[cte.copy() for cte in ctes], recursive=recursive))
    return query


class Mention(NamedTuple):
    """Where a step's SQL names a stream."""

    name: str
    start: int
    end: int
    aliased: bool


@lru_cache(maxsize=8192)
def mentions(template: str) -> tuple[Mention, ...]:
    """Find the streams that a step's SQL may read, whatever its params. For drawing and rewiring; it never fails."""
    sql = _JINJA.sub(_stand_in, template)
    try:
        tables = [(table, table.this.meta) for table in stream_tables(read_only_query(without_terminator(sql)))]
        return tuple(
            Mention(table.name, at["start"], at["end"] + 1, bool(table.alias or table.meta.get(TAKES_NO_ALIAS)))
            for table, at in tables
            if at
        )
    except FlowletsError:  # both arms of an `if` together need not be SQL
        parts = [part for part in SQL_PARTS.finditer(sql) if part.lastgroup not in ("space", "comment")]
        words = [*(part[0].lower() for part in parts), "", ""]
        own = {word for at, word in enumerate(words) if words[at + 1 : at + 3] == ["as", "("]}
        return tuple(
            Mention(
                part[0].strip('"'), *part.span(), words[at + 1].isidentifier() and words[at + 1] not in _AFTER_A_TABLE
            )
            for at, part in enumerate(parts)
            if words[at - 1] in ("from", "join") and part.lastgroup in ("word", "name") and words[at] not in own
        )


def _stand_in(tag: re.Match[str]) -> str:
    """Return SQL of the same length as a template's tag."""
    if tag["raw"] is not None:
        return (" " * (tag.start("raw") - tag.start()) + tag["raw"]).ljust(len(tag[0]))
    return ("(1)" if tag[0].startswith("{{") else "").ljust(len(tag[0]))


def _refuse_reach(node: Tree) -> None:
    if (name := functions.called(node)) in functions.FORBIDDEN:
        raise FlowletsError(f"{name}() is not allowed: it reads or changes the engine's state")
    if isinstance(node, exp.Show | exp.Command):
        raise FlowletsError("a SQL step is one read-only SELECT over named streams")
    if isinstance(node, exp.Pivot) and not node.unpivot and not all(isinstance(on, exp.In) for on in node.fields):
        raise FlowletsError("PIVOT needs its values listed with IN (…)", "list them, or use the pivot op")
    if (
        isinstance(node, exp.Table | exp.Lateral)
        and (name := functions.called(node.this))
        and (name not in _TABLE_FUNCTIONS or (name in functions.REPORTS and not _is_of_a_query(node)))
    ):
        fix = "add the file as a source, and read that by name"
        raise FlowletsError(f"the table function {name}() is not allowed: a SQL step reads only named streams", fix)
    if isinstance(node, exp.Table) and node.db and not cte_of(node):
        dotted = ".".join(part.name for part in node.parts)
        raise FlowletsError(f"a stream's name with a dot needs quotes: {dotted}", f'write "{dotted}"')


def _is_of_a_query(table: Tree) -> bool:
    """Tell whether the parser has shown what a report reads. Else it could name any table, or a file."""
    return isinstance(table, exp.Table) and isinstance(next(iter(table.this.expressions), None), exp.Subquery)


@contextmanager
def pointing_into(template: str) -> Iterator[None]:
    """Locate the block's errors in the text of a SQL step."""
    try:
        yield
    except FlowletsError as error:
        if not error.place.file:
            spot = error.place.spot or _spot(template, error.sql_from_here)
            error.place = Location(keys=("sql",)).around(error.place._replace(spot=spot))
        raise


def _spot(template: str, rest: str) -> tuple[int, int] | None:
    """Find the line and column where the longest start of `rest` stands in `template`."""
    length = bisect_left(range(1, len(rest) + 1), True, key=lambda length: rest[:length] not in template)
    if not length:
        return None
    before = template[: template.rindex(rest[:length])]
    return before.count("\n"), len(before.rpartition("\n")[2])
