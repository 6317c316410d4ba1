"""Makes a pipeline of a query, with a step for each CTE."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import Literal, NamedTuple

from sqlglot import exp

from flowlets.build.planning import planning
from flowlets.engines.duckdb.engine import connect, translating
from flowlets.importers.file_reads import FileSources
from flowlets.importers.incoming import Incoming, Parts, Staging, name_for
from flowlets.ir.dialect import Tree, parse, to_sql
from flowlets.ir.functions import called
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.names import quote_name, quote_text, to_identifier
from flowlets.model.pipeline import Pipeline
from flowlets.model.placeholders import SQL_PARTS
from flowlets.plan.sql.reads import cte_of, mentions, read_only_query, stream_tables, visible_ctes, without_terminator
from flowlets.plan.sql.relation import DuplicateColumn, clauses_of, hide_from_stars, sees_whole_rows
from flowlets.project.catalog import Loaded
from flowlets.project.documents import document
from flowlets.project.pipelines import changed

SCHEMA = "main"  # DuckDB's own, in which every stream counts as a table

_Token = re.Match[str]


class SqlStep(NamedTuple):
    name: str
    sql: str
    line: int  # of the query, from 1


@dataclass(frozen=True)
class PushedQuery:
    """A query in one of the forms that are tried in turn, since not every CTE can stand as a step."""

    sql: str
    params: Collection[str] = ()
    form: Literal["split", "whole", "subquery"] = "split"

    @cached_property
    def steps(self) -> list[SqlStep]:
        text = without_terminator(self.sql)
        if self.form == "subquery":  # DuckDB numbers the columns that share a name
            text = f"SELECT * FROM ({text}\n)"
        ctes, rest = (self.form == "split" and _split(text)) or ([], SqlStep("", text, 1))
        taken = {cte.name.lower() for cte in ctes}
        if "result" in text.lower() or not all(cte.name.isidentifier() for cte in ctes):
            taken |= {found.name.lower() for found in mentions(self._template(text))}
        steps, renamed = [], dict[str, str]()
        for cte in ctes:
            name = cte.name if cte.name.isidentifier() else free_name(to_identifier(cte.name), taken)
            steps.append(SqlStep(name, _reading(self._template(cte.sql), renamed), cte.line))
            renamed |= {cte.name.lower(): name} if name != cte.name else {}
        return [*steps, SqlStep(free_name("result", taken), _reading(self._template(rest.sql), renamed), rest.line)]

    def after(self, error: FlowletsError) -> PushedQuery | None:
        """Returns the form to try after this one gave `error`."""
        if self.form == "split" and _split(without_terminator(self.sql)):
            return replace(self, form="whole")
        if isinstance(error, DuplicateColumn) and self.form != "subquery":
            return replace(self, form="subquery")
        return None

    def notice(self, place: Location) -> str:
        is_numbered = self.form == "subquery"
        return f"{place.file}: columns that share a name are numbered, as in id and id_1" if is_numbered else ""

    def _template(self, sql: str) -> str:
        """Keeps Jinja from reading anything but {{ param }}."""

        def guarded(found: _Token) -> str:
            return found[0] if found["name"] in self.params else f"{{% raw %}}{found[0]}{{% endraw %}}"

        return re.sub(r"\{\{\s*(?P<name>\w+)\s*\}\}|\{[{%#]+", guarded, sql)


def from_sql(staging: Staging, place: Location) -> Incoming:
    """Makes a pipeline of a plain query. One that it replaces keeps its other keys, which a query cannot say."""
    name = name_for(None, place, staging.job)
    before = _existing(staging, name)
    sql = over_streams(place.text, FileSources(staging, staging.project.root, place).name_for)

    if re.search(r"(?i)\browid\b", sql):
        with suppress(FlowletsError):  # checking the steps says what is wrong, and where
            sql = _with_row_ids(sql, staging)

    def incoming(query: PushedQuery) -> Incoming:
        steps = query.steps
        fresh = Pipeline.parse({"steps": step_tables(steps)})
        text = document(fresh.table())
        if before:
            text = changed(before, before.value.but(steps=fresh.steps, result=None, clickhouse={})).place.text

        def instead(error: FlowletsError) -> Incoming | None:
            other = query.after(error)
            return incoming(other) if other else None

        parts: Parts = {("steps", index): place._replace(line=step.line) for index, step in enumerate(steps)}
        return Incoming("pipeline", name, text, place, parts, instead=instead, notice=query.notice(place))

    return incoming(PushedQuery(sql, [param.name for param in before.value.params] if before else ()))


def step_tables(steps: Sequence[SqlStep]) -> list[Table]:
    return [{"name": step.name, "sql": step.sql} for step in steps]


def over_streams(sql: str, source_for: Callable[[str], str]) -> str:
    """Makes a query read streams where it has `main.table`, or a file. Its lines keep their numbers.

    `source_for` names the source for the SQL that reads a file.
    """
    sql, trees = _parsed(sql.replace("\r\n", "\n"))
    tables = [table for tree in trees for table in tree.find_all(exp.Table)]
    edits: dict[tuple[int, int], str] = {}
    for table in tables:
        if table.db.lower() == SCHEMA and isinstance(table.this, exp.Identifier):
            edits[_span(table.parts[0])[0], _span(table.this)[0]] = ""
            edits |= _uncovering(table, table.name, tables, sql)
        elif called(table.this) in ("query", "query_table") and (inner := _query_named(table.this)):
            start, end = _call_span(table.this, sql)
            return over_streams(f"{sql[:start]}({inner}\n){sql[end:]}", source_for)
        elif span := _file_read(table, sql):
            name = source_for(sql[slice(*span)])
            edits[span] = quote_name(name) + "\n" * sql.count("\n", *span)
            edits |= _uncovering(table, name, tables, sql)
    streams = {table.name.lower() for table in tables if table.db.lower() == SCHEMA}
    for column in tables[0].root().find_all(exp.Column) if tables else ():
        if column.db.lower() == SCHEMA and column.table.lower() in streams:
            edits[_span(column.parts[0])[0], _span(column.args["table"])[0]] = ""
    for (start, end), text in sorted(edits.items(), reverse=True):
        sql = sql[:start] + text + sql[end:]
    return sql


def _parsed(sql: str) -> tuple[str, list[Tree]]:
    """Parses a query. If only DuckDB knows its syntax, returns it as DuckDB spells it, in plainer words."""
    with suppress(FlowletsError):
        return sql, parse(sql)
    with suppress(FlowletsError), translating(), connect("UTC") as database:
        respell = "SELECT json_deserialize_sql(json_serialize_sql(CAST($sql AS VARCHAR)))"
        ((plain,),) = database.execute(respell, {"sql": sql}).fetchall()
        return plain, parse(plain)
    return sql, []  # checking the step says what is wrong, and where


def _span(node: Tree) -> tuple[int, int]:
    return node.meta["start"], node.meta["end"] + 1


def _file_read(table: exp.Table, sql: str) -> tuple[int, int] | None:
    """Finds the text of 'file.csv' or read_csv(…) in FROM."""
    if not table.this or "start" not in table.this.meta:
        return None
    start, end = _span(table.this)
    if isinstance(table.this, exp.Identifier):
        return (start, end) if sql[start] == "'" and "." in table.name else None
    return _call_span(table.this, sql) if FileSources.reads_file(table.this.name) else None


def _call_span(call: Tree, sql: str) -> tuple[int, int]:
    (start, end), depth = _span(call), 0
    for part in SQL_PARTS.finditer(sql, end):
        depth += (part[0] == "(") - (part[0] == ")")
        if part[0] == ")" and not depth:
            return start, part.end()
    return start, len(sql)


def _query_named(call: Tree) -> str | None:
    """Returns the query that query('…') or query_table(…) runs, if its arguments are constants."""
    first, *options = call.expressions or [exp.Null()]
    if called(call) == "query":
        return without_terminator(first.name) if first.is_string and not options else None
    names = first.expressions if isinstance(first, exp.Array) else [first]
    is_plain = all(name.is_string or (isinstance(name, exp.Column) and not name.table) for name in names)
    if not is_plain or options not in ([], [exp.true()], [exp.false()]):
        return None
    tables = (
        name.name if re.fullmatch(rf"(?i)({SCHEMA}\.)?\w+", name.name) else quote_text(name.name) for name in names
    )
    return f" UNION ALL {'BY NAME ' if options == [exp.true()] else ''}".join(f"FROM {table}" for table in tables)


def _uncovering(reader: exp.Table, name: str, tables: list[exp.Table], sql: str) -> dict[tuple[int, int], str]:
    """Renames the CTEs that would hide the stream `name` from `reader`."""
    edits = {}
    for cte in (cte for ctes in visible_ctes(reader) for cte in ctes if cte.alias.lower() == name.lower()):
        new = free_name(f"{to_identifier(name)}_cte", set(re.findall(r"\w+", sql.lower())))
        edits[_span(cte.args["alias"].this)] = new
        for table in tables:
            if isinstance(table.this, exp.Identifier) and cte_of(table) is cte:
                edits[_span(table.this)] = new if table.alias else f"{new} AS {sql[slice(*_span(table.this))]}"
    return edits


def _with_row_ids(sql: str, staging: Staging) -> str:
    """Numbers the rows of each source whose rowid a query reads, from 0 as in a table that they were loaded into."""
    query, numbered = read_only_query(without_terminator(sql)).copy(), False
    sources = [table for table in stream_tables(query) if staging.overlaid.catalog.find("source", table.name)]
    with planning(staging.overlaid, staging.job, binding_only=True) as session:
        sources = [table for table in sources if not session.source(table.name).find("rowid")]
    for table in sources:
        select, alias = table.parent_select, table.alias_or_name
        if not select or clauses_of(table) - {"this", "alias"} or table.alias_column_names:
            continue
        reads = [column for column in select.find_all(exp.Column) if column.name.lower() == "rowid"]
        is_read = any(column.table.lower() in ("", alias.lower()) for column in reads)
        is_natural = any(join.method == "NATURAL" for join in select.args.get("joins") or ())
        if is_read and not is_natural and not sees_whole_rows(select, alias.lower()):
            (rows,) = parse(f"SELECT *, row_number() OVER () - 1 AS rowid FROM {quote_name(table.name)}")
            table.replace(exp.Subquery(this=rows, alias=exp.TableAlias(this=exp.to_identifier(alias, quoted=True))))
            hide_from_stars(select, alias, ["rowid"])
            for star in select.find_all(exp.Star):  # once is enough for all the tables
                star.set("except_", list(dict.fromkeys(star.args.get("except_") or ())))
            numbered = True
    return to_sql(query, pretty=True) if numbered else sql


def _split(text: str) -> tuple[list[SqlStep], SqlStep] | None:
    """Splits off the CTEs. None unless the text is WITH, its CTEs and a query."""
    tokens = [part for part in SQL_PARTS.finditer(text) if part.lastgroup not in ("space", "comment")]
    words = [*(token[0].lower() for token in tokens), "", ""]
    if words[0] != "with":
        return None
    recursive = words[1] == "recursive"
    ctes, at = list[SqlStep](), 1 + recursive
    notes = text[: tokens[0].start()]
    while (body := _body(tokens, words, at)) is not None:
        opening, closing = body
        name = tokens[at][0][1:-1].replace('""', '"') if tokens[at].lastgroup == "name" else tokens[at][0]
        notes += text[tokens[at - 1].end() : tokens[at].start()]
        sql = _tidy(text[tokens[opening].end() : tokens[closing].start()])
        reads = {mention.name.lower() for mention in mentions(sql)} if recursive else set()
        if name.lower() in reads or words[at + 1] != "as":  # it needs its own name, or its list of columns
            whole = text[tokens[at].start() : tokens[closing].end()]
            sql = f"WITH {'RECURSIVE ' if recursive else ''}{whole}\nSELECT * FROM {tokens[at][0]}"
        if name.lower() in (cte.name.lower() for cte in ctes) or (recursive and _reads_ahead(name, ctes)):
            return None
        ctes.append(SqlStep(name, _noted(notes, sql), text.count("\n", 0, tokens[at].start()) + 1))
        if words[closing + 1] != "," or words[closing + 2] in ("select", "from"):  # a comma may follow the last one
            end = tokens[closing + (words[closing + 1] == ",")].end()
            return ctes, SqlStep("", _tidy(text[end:]), text.count("\n", 0, end) + 1)
        at, notes = closing + 2, text[tokens[closing].end() : tokens[closing + 1].start()]
    return None


def _reads_ahead(name: str, earlier: list[SqlStep]) -> bool:
    """Tells whether an earlier CTE of a WITH RECURSIVE names this one. As a step it would read a source instead."""
    return any(found.name.lower() == name.lower() for cte in earlier for found in mentions(cte.sql))


def _body(tokens: list[_Token], words: list[str], start: int) -> tuple[int, int] | None:
    """Finds the brackets round the query of the CTE that is named at `start`."""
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
    """Removes the margin that all lines share, unless a line break is part of a string or a name."""
    if any("\n" in part[0] for part in SQL_PARTS.finditer(sql) if part.lastgroup not in ("space", "comment")):
        return sql.strip()
    first, _, others = sql.partition("\n")
    return (sql if first.strip() else textwrap.dedent(others)).strip()


def _noted(notes: str, sql: str) -> str:
    return "".join(f"{line.strip()}\n" for line in notes.splitlines() if line.strip()) + sql


def free_name(name: str, taken: set[str]) -> str:
    """Returns `name`, or one like it that is not taken, and takes it."""
    free = next(own for own in chain([name], (f"{name}_{number}" for number in count(2))) if own.lower() not in taken)
    taken.add(free.lower())
    return free


def _reading(sql: str, renamed: dict[str, str]) -> str:
    """Makes `sql` read the renamed steps. A step's name is an identifier, where a CTE's could be any text."""
    for mention in reversed(mentions(sql) if renamed else ()):
        if step := renamed.get(mention.name.lower()):
            alias = "" if mention.aliased else f" AS {quote_name(mention.name)}"
            sql = sql[: mention.start] + step + alias + sql[mention.end :]
    return sql + "\n" if "\n" in sql else sql


def _existing(staging: Staging, name: str) -> Loaded[Pipeline] | None:
    try:
        return staging.project.catalog.pipeline(name)
    except FlowletsError:
        return None
