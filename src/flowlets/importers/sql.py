"""Imports pushed TOML, as it is written, and pushed queries, with a step for each CTE."""

from __future__ import annotations

import re
import textwrap
from typing import NamedTuple

from flowlets.importers.dbt import without_dbt
from flowlets.importers.incoming import Incoming, name_for
from flowlets.ir.dialect import SqlSyntaxError
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.job import Job
from flowlets.model.names import quote_name, to_identifier
from flowlets.model.pipeline import Pipeline
from flowlets.model.placeholders import SQL_PARTS
from flowlets.model.source import Source
from flowlets.plan.sql.reads import has_jinja, mentions, pointing_into, read_only_query, without_terminator
from flowlets.project.catalog import FileKind, Loaded
from flowlets.project.documents import document, parse_toml
from flowlets.project.editing import edited
from flowlets.project.pipelines import changed
from flowlets.project.project import Project

_Token = re.Match[str]


class _Cte(NamedTuple):
    name: str
    sql: str


def cte_steps(text: str) -> list[tuple[str, str]]:
    """Splits a query into a step for each CTE. Each step's name and SQL. The last is the query itself."""
    text = without_terminator(text.replace("\r\n", "\n"))
    if not has_jinja(text):
        try:
            with pointing_into(text):
                read_only_query(text)
        except SqlSyntaxError as error:
            error.place = Location(line=error.place.spot[0] + 1 if error.place.spot else None)
            raise
    ctes, rest = _split(text) or ([], text)
    taken = {name.lower() for name, _ in ctes} | {mention.name.lower() for mention in mentions(text)}
    steps, renamed = [], dict[str, str]()
    for name, sql in ctes:
        step = name if name.isidentifier() else _free(to_identifier(name), taken)
        steps.append((step, _reading(sql, renamed)))
        renamed |= {name.lower(): step} if step != name else {}
    return [*steps, (_free("result", taken), _reading(rest, renamed))]


def _split(text: str) -> tuple[list[_Cte], str] | None:
    """Splits off the CTEs. None unless the text is WITH, its CTEs and a query, with no template tag between them."""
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
        loops = recursive and name.lower() in (mention.name.lower() for mention in mentions(sql))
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


def _free(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _reading(sql: str, renamed: dict[str, str]) -> str:
    """Makes `sql` read the renamed steps. A step's name is an identifier, where a CTE's could be any text."""
    for mention in reversed(mentions(sql) if renamed else ()):
        if step := renamed.get(mention.name.lower()):
            alias = "" if mention.aliased else f" AS {quote_name(mention.name)}"
            sql = sql[: mention.start] + step + alias + sql[mention.end :]
    return sql + "\n" if "\n" in sql else sql


def from_toml(place: Location, job: Job) -> Incoming:
    table = parse_toml(place)
    if table.keys() & {"ops", "inputs"}:
        raise FlowletsError("push takes sources and pipelines, and this is a flowlet or fragment", "use save", place)
    body = {key: value for key, value in table.items() if key != "name"}
    kind: FileKind = "pipeline" if table.keys() & {"steps", "publish", "to", "params", "engine"} else "source"
    (Pipeline if kind == "pipeline" else Source).parse(body, place)
    with error_context(place):
        text = edited(place.text, table, body) if "name" in table else place.text
    return Incoming(kind, name_for(table.get("name"), place, job), text, place)


def from_sql(project: Project, place: Location, job: Job) -> Incoming:
    """Makes a pipeline of a query. One that it replaces keeps its mode and its params, which a query cannot say."""
    name, origin = name_for(None, place, job), Location(place.file)
    with error_context(origin):
        steps = [{"name": step, "sql": sql} for step, sql in cte_steps(without_dbt(place, job))]
    fresh = Pipeline.parse({"steps": steps}, origin)
    if not (before := _existing(project, name)):
        return Incoming("pipeline", name, document(fresh.table()), origin)
    return Incoming("pipeline", name, changed(before, before.value.but(steps=fresh.steps)).place.text, origin)


def _existing(project: Project, name: str) -> Loaded[Pipeline] | None:
    try:
        return project.catalog.pipeline(name)
    except FlowletsError:
        return None
