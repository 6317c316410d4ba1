"""One plan for many requests.

A param that only picks rows (in WHERE, HAVING, ON, LIMIT and the like) changes neither the plan nor its columns, so a
request that differs only in such values runs the query that was planned before, with its own values bound.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from flowlets.ir.arithmetic import fraction_or_moment
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation, upstream
from flowlets.ir.scope import VALUE_NAME, value_name
from flowlets.ir.statement import select_rows
from flowlets.model import values
from flowlets.model.errors import Key
from flowlets.model.job import Job
from flowlets.model.params import Arguments
from flowlets.model.pipeline import Pipeline
from flowlets.model.placeholders import Substitution, names_in
from flowlets.model.tables import Query
from flowlets.plan.planner import Plan
from flowlets.plan.sql.reads import has_jinja
from flowlets.plan.sql.templates import render
from flowlets.server.endpoints.resident import Resident

_IN_DEMAND = 5
_PICKING = ("where", "having", "qualify", "on", "limit", "offset", "order")


class RequestShape(NamedTuple):
    """A request, split into what its plan depends on and the values that it binds."""

    form: Hashable
    texts: list[str]  # one for each time that a value is bound


@dataclass(frozen=True)
class ParamUses:
    """Where a pipeline uses its params."""

    templates: dict[tuple[Key, ...], str]  # of SQL steps, by their keys in the file
    conditions: dict[tuple[Key, ...], str]  # of filter ops
    elsewhere: frozenset[str]  # the params whose very value may shape the plan

    def shape(self, arguments: Arguments) -> RequestShape:
        texts: list[str] = []
        numbers: dict[str, int] = {}

        def bind(value: values.Scalar) -> str:
            if value is None:
                return "NULL"
            texts.append(text := values.as_text(value))
            return f"\0{numbers.setdefault(text, len(numbers))} {_kind(value)}\0"

        form = (
            *(render(template, arguments, bind) for template in self.templates.values()),
            *(Substitution(arguments, bind).expression(condition) for condition in self.conditions.values()),
            *(repr(argument) for name, argument in arguments.items() if name.lower() in self.elsewhere),
        )
        return RequestShape(form, texts)


@dataclass
class CachedPlan:
    query: Query
    texts: list[str]
    free: frozenset[str]  # those of `texts` that another value can take the place of
    result: Relation  # while it lives, so do the stored files that the query reads
    in_memory: bool = False
    calls: Iterator[int] = field(default_factory=count)

    @property
    def repeatable(self) -> bool:
        """The same values give the same rows."""
        return not (self.result.random or self.result.reads_clock)

    def warm_up(self, job: Job, resident: Resident) -> None:
        """Call it for each request. It pays only once the plan has proved to be in demand."""
        if next(self.calls) == _IN_DEMAND:
            whole = resident.admit(job, self.result, set(map(value_name, self.texts)))
            self.query, self.in_memory = select_rows(self.result, dict(resident.tables)), whole

    def query_for(self, shape: RequestShape) -> Query | None:
        changed = {old: new for old, new in zip(self.texts, shape.texts, strict=True) if old != new}
        if not changed.keys() <= self.free:
            return None
        return self.query._replace(values={**self.query.values, **{value_name(old): changed[old] for old in changed}})


def sites_of(pipeline: Pipeline, published: Iterable[Pipeline]) -> ParamUses:
    """`published` are the pipelines that it reads, which take its params."""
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


def planned(plan: Plan, peeked: Iterable[Relation], sites: ParamUses, shape: RequestShape) -> CachedPlan | None:
    """For a plan whose checks have passed. None if, with the same files, it could come out otherwise the next time."""
    result, file = plan.result(), plan.place.file
    everything = list(upstream([result, *plan.all_streams().values()], with_checks=True))
    checked = list(upstream([*peeked, *(check.offenders for relation in everything for check in relation.checks)]))
    if any(relation.random or relation.reads_clock for relation in checked):
        return None
    uses = Counter(name for relation in upstream([result]) for name in VALUE_NAME.findall(relation.sql))
    pinned = {name for relation in checked for name in relation.values}
    for node in everything:
        at_a_site = node.place.file == file and node.place.keys in (*sites.templates, *sites.conditions)
        pinned.update(_shaping(node.tree) if at_a_site and node.tree else node.values)
    free = (
        text
        for text, times in Counter(shape.texts).items()
        if value_name(text) not in pinned and uses[value_name(text)] == times
    )
    return CachedPlan(select_rows(result), shape.texts, frozenset(free), result)


def _kind(value: values.Scalar) -> object:
    """What the compiler can see of a value that it binds."""
    if isinstance(value, str):
        return "text", values.type_of(fraction_or_moment(value))
    return values.type_of(value), isinstance(value, int) and value.bit_length() < 32


def _shaping(query: Tree) -> Iterator[str]:
    """The values that could decide a column's name or type, as the digits of round() do."""
    for hole in query.find_all(exp.Placeholder):
        node: Tree | None = hole
        while node and node.arg_key not in _PICKING:
            node = node.parent
        if not node:
            yield hole.name
