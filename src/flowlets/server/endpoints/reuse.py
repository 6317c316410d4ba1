"""One plan for many requests.

A param that only picks rows (in WHERE, HAVING, ON, LIMIT and the like) changes neither the plan nor its columns, so a
request that differs only in such values runs the query that was planned before, with its own values bound.
"""

from __future__ import annotations

import os
import re
import weakref
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import NamedTuple

from sqlglot import exp

from flowlets.engines.duckdb.engine import Cursor, Engine, EngineError, translating
from flowlets.ir.arithmetic import fraction_or_moment
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation, upstream
from flowlets.ir.scope import VALUE_NAME, value_name
from flowlets.ir.statement import select_all, select_rows
from flowlets.model import values
from flowlets.model.base import reveal
from flowlets.model.errors import FlowletsError, Key
from flowlets.model.events import LastGoodRows, Message
from flowlets.model.job import Job
from flowlets.model.params import Arguments
from flowlets.model.pipeline import Pipeline
from flowlets.model.placeholders import Substitution, names_in
from flowlets.model.tables import Query
from flowlets.plan.planner import Plan
from flowlets.plan.sql.reads import has_jinja
from flowlets.plan.sql.templates import render

HOLE = re.compile("\0[^\0]*\0")  # where a shape's text has a value

_MOST_CELLS = 2_000_000  # held for each endpoint
_PICKING = ("where", "having", "qualify", "on", "limit", "offset", "order")

_abandoned: weakref.WeakKeyDictionary[Engine, SimpleQueue[str]] = weakref.WeakKeyDictionary()


class RequestShape(NamedTuple):
    """A request, split into what its plan depends on and the values that it binds."""

    form: Hashable
    texts: dict[tuple[Key, ...], str]  # the SQL of each site, with a hole for each value
    values: list[values.Scalar]  # one for each hole

    def spelt_values(self) -> list[str]:
        return list(map(values.as_text, self.values))


@dataclass(frozen=True)
class ParamUses:
    """Where a pipeline uses its params."""

    templates: dict[tuple[Key, ...], str]  # of SQL steps, by their keys in the file
    conditions: dict[tuple[Key, ...], str]  # of filter ops
    elsewhere: frozenset[str]  # the params whose very value may shape the plan

    def shape(self, arguments: Arguments) -> RequestShape:
        bound: list[values.Scalar] = []
        numbers: dict[str, int] = {}

        def bind(value: values.Scalar) -> str:
            if value is None:
                return "NULL"
            bound.append(value)
            return f"\0{numbers.setdefault(values.as_text(value), len(numbers))} {_kind(value)}\0"

        texts = {keys: render(template, arguments, bind) for keys, template in self.templates.items()}
        texts |= {
            keys: Substitution(arguments, bind, reveal).expression(text) for keys, text in self.conditions.items()
        }
        shaping = (repr(argument) for name, argument in arguments.items() if name.lower() in self.elsewhere)
        if sum(text.count("\0") for text in texts.values()) != 2 * len(bound):
            raise FlowletsError("SQL cannot hold a NUL character")
        return RequestShape((*texts.values(), *shaping), texts, bound)


@dataclass
class CachedPlan:
    query: Query
    texts: list[str]
    free: frozenset[str]  # those of `texts` that another value can take the place of
    result: Relation  # while it lives, so do the stored files that the query reads
    messages: tuple[Message, ...]
    holds_rows: bool = False

    @property
    def repeatable(self) -> bool:
        """The same values give the same rows."""
        return not (self.result.random or self.result.reads_clock)

    def hold_constant_rows(self, job: Job, resident: Resident) -> None:
        """Compute the steps that no param reaches just once, from now on."""
        if not self.holds_rows:
            self.holds_rows = True
            resident.admit(job, self.result, set(map(value_name, self.texts)))
            self.query = select_rows(self.result, dict(resident.tables))._replace(parsed={})

    def query_for(self, shape: RequestShape) -> Query | None:
        changed = {old: new for old, new in zip(self.texts, shape.spelt_values(), strict=True) if old != new}
        if not changed.keys() <= self.free:
            return None
        return self.query._replace(values={**self.query.values, **{value_name(old): changed[old] for old in changed}})


def sites_of(pipeline: Pipeline, published: Iterable[Pipeline]) -> ParamUses:
    """Find where a pipeline uses its params. `published` are the pipelines that it reads, which take its params."""
    templates: dict[tuple[Key, ...], str] = {}
    conditions: dict[tuple[Key, ...], str] = {}
    elsewhere = [param.name for other in published for param in other.params]
    for index, step in enumerate(pipeline.steps):
        if step.sql and has_jinja(step.sql):
            templates["steps", index, "sql"] = step.sql
        if step.fragment:
            elsewhere += [param.name for param in pipeline.params if param.name.lower() in str(step.fragment).lower()]
        elsewhere += names_in(step.model_dump(exclude={"sql", "ops", "flowlet"}))
        for position, op in enumerate(step.ops or ()):
            if op.get("op") == "filter" and isinstance(op.get("where"), str):
                conditions["steps", index, "ops", position] = op["where"]
            else:
                elsewhere += names_in(op)
    return ParamUses(templates, conditions, frozenset(name.lower() for name in elsewhere))


def planned(
    plan: Plan, peeked: Iterable[Relation], sites: ParamUses, shape: RequestShape, messages: tuple[Message, ...]
) -> CachedPlan | None:
    """Keep a plan whose checks have passed. None if, with the same files, it could come out otherwise next time."""
    if any(isinstance(message, LastGoodRows) for message in messages):
        return None  # what mends the target may be in no file that is watched
    result, file = plan.result(), plan.place.file
    everything = list(upstream([result, *plan.all_streams().values()], with_checks=True))
    rejects = [rows for name, rows in plan.all_streams().items() if name.endswith(".rejects")]  # a notice counts them
    offenders = [check.offenders for relation in everything for check in relation.checks]
    checked = list(upstream([*peeked, *rejects, *offenders]))
    if any(relation.random or relation.reads_clock for relation in checked):
        return None
    uses = Counter(name for relation in upstream([result]) for name in VALUE_NAME.findall(relation.sql))
    pinned = {name for relation in checked for name in relation.values}
    for node in everything:
        at_a_site = node.place.file == file and node.place.keys in (*sites.templates, *sites.conditions)
        pinned.update(_shaping(node.tree) if at_a_site and node.tree else node.values)
    free = (
        text
        for text, times in Counter(shape.spelt_values()).items()
        if value_name(text) not in pinned and uses[value_name(text)] == times
    )
    query = select_rows(result)._replace(parsed={})
    return CachedPlan(query, shape.spelt_values(), frozenset(free), result, messages)


def _kind(value: values.Scalar) -> object:
    """Return what the planner can see of a value that it binds."""
    if isinstance(value, str):
        return "text", values.type_of(fraction_or_moment(value))
    return values.type_of(value), isinstance(value, int) and value.bit_length() < 32


def _shaping(query: Tree) -> Iterator[str]:
    """Yield the values that could decide a column's name or type, as the digits of round() do."""
    for hole in query.find_all(exp.Placeholder):
        node: Tree | None = hole
        while node and node.arg_key not in _PICKING:
            node = node.parent
        if not node:
            yield hole.name


class Resident:
    """Keeps in memory the small part of a busy endpoint's plan that no param reaches, for as long as it lives."""

    def __init__(self, engine: Engine) -> None:
        self.tables: dict[str, str] = {}  # by the key of the relation
        self._engine = engine
        self._tried: set[str] = set()
        self._room = _MOST_CELLS
        self._abandoned = _abandoned.setdefault(engine, SimpleQueue())

    def admit(self, job: Job, result: Relation, varying: Collection[str]) -> None:
        """Hold what `result` reads apart from `varying`, the bound values that differ between requests."""
        inputs = _constant_inputs(result, varying)
        with self._engine.cursor(job) as cursor:
            with suppress(Empty):
                while True:
                    cursor.execute(f"DROP TABLE IF EXISTS {self._abandoned.get_nowait()}")
            for rows in inputs:
                if rows.key not in self._tried and _reads_little(rows):
                    self._tried.add(rows.key)
                    with suppress(EngineError), translating():  # a row that every request leaves out may not compute
                        self._hold(cursor, rows)

    def _hold(self, cursor: Cursor, rows: Relation) -> None:
        table, query = f"resident_{os.urandom(8).hex()}", select_all(rows, self.tables)
        most = self._room // len(query.columns)
        weakref.finalize(self, self._abandoned.put, table)
        cursor.execute(f"CREATE TABLE {table} AS {query.sql}\nLIMIT {most + 1}", dict(query.values))
        if (count := cursor.fetchall()[0][0]) > most:
            cursor.execute(f"DROP TABLE {table}")
        else:
            self._room -= count * len(query.columns)
            self.tables[rows.key] = table


def _constant_inputs(result: Relation, varying: Collection[str]) -> list[Relation]:
    changing: dict[str, Relation] = {}
    for rows in upstream([result]):
        own = rows.random or rows.reads_clock or any(name in varying for name in rows.values)
        if own or any(relation.key in changing for relation in rows.inputs):
            changing[rows.key] = rows
    return [relation for rows in changing.values() for relation in rows.inputs if relation.key not in changing]


def _reads_little(rows: Relation) -> bool:
    """Whether the sources are small. Without a request's filter, a large one would take far longer."""
    scans = [relation.scan for relation in upstream([rows]) if relation.scan]
    return all(scan.rows is not None and scan.rows * len(scan.columns) <= _MOST_CELLS for scan in scans)
