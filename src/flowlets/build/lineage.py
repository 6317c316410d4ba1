"""Follows a column across the project: up to the sources behind it, or down to the pipelines that it reaches."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from flowlets.build.planning import Targets
from flowlets.build.session import Session
from flowlets.build.synthetic_input import synthetic_arguments
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.instances import engine_of
from flowlets.ir.column_flow import ROWS
from flowlets.ir.lineage import Origin, Origins, Trail, keep_strongest, origins
from flowlets.ir.relation import Relation, content_key
from flowlets.model.errors import FlowletsError, Location, NeedsData, NotFound, UnknownColumn
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.model.tables import HIDDEN
from flowlets.plan.planner import Plan, Published
from flowlets.plan.wiring import stream_order
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Node
from flowlets.project.project import Project

_ORDER = "\0order"  # in place of a column's name: the order of a pipeline's rows
_CONDITION = re.compile(r"\{%[-+]?\s*(if|elif)\b.*?%\}", re.DOTALL)


class Hop(NamedTuple):
    """An op, a route or a SQL step that computed the column, renamed it, or chose rows by it."""

    pipeline: str
    step: str | None
    op: int | None  # from 0; None for a step that has no ops of its own
    column: str | None  # what it went into; None for the rows
    place: Location  # inside a fragment, in that fragment's file

    def __str__(self) -> str:
        return f"{self.pipeline}.{self.step}" + ("" if self.op is None else f" op {self.op + 1}")


class Link(NamedTuple):
    """A column that is behind another, or that another reaches."""

    name: str
    column: str | None
    role: Literal["value", "rows"]
    hops: Sequence[Hop] = ()  # in the direction in which the rows flow


def lineage(
    project: Project, job: Job, reference: str, *, down: bool = False, step: str | None = None, op: int | None = None
) -> list[Link]:
    """Follow NAME.COLUMN, sorted. Upwards, it may start at any stream `step` of a pipeline, or after its op `op`.

    For unsaved edits, give `project.with_files(…)`.
    """
    name, dot, column = reference.partition(".")
    if not dot or not column:
        raise FlowletsError(f"{reference!r} names no column", f"say {name or 'NAME'}.COLUMN")
    with engine_of(project).cursor(job) as cursor:
        tracer = _Tracer(project, job, cursor)
        node, *namesakes = tracer.graph.named(name)
        # Where a source and a pipeline share a name, what others read is the source.
        if down and namesakes and node.name not in tracer.graph.targets:
            node = namesakes[-1]
        links = tracer.down(node, column) if down else tracer.up(node, column, step, op)
    return sorted(links, key=lambda link: (link.name.lower(), link.column is None, (link.column or "").lower()))


class _Tracer(Session):
    """Plans each pipeline once, and marks where it reads a source or another pipeline."""

    def __init__(self, project: Project, job: Job, cursor: Cursor) -> None:
        super().__init__(project, job, cursor, Targets(project, job), binding_only=True)
        self._plans: dict[str, list[Plan] | FlowletsError] = {}
        self._borders: dict[str, Node] = {}  # by the key of the relation through which a node is read
        self._rejects_of: set[str] = set()  # those among them that hold a source's rejected lines
        self._made: dict[str, Origins] = {}  # of each pipeline's result
        self._owners: dict[int, tuple[str, Plan]] = {}  # by the id of each relation that has a trail
        self._followed: tuple[Node, str] | None = None  # downwards, the one column that counts

    def up(self, node: Node, column: str, step: str | None, op: int | None) -> list[Link]:
        if node.kind == "source":
            return [Link(node.name, self.source(node.name).column(column, node.name).name, "value")]
        for above in self.graph.in_order(self.graph.upstream(node)):
            if above.kind == "pipeline":
                with suppress(FlowletsError):  # it comes again if the pipeline really reads that one
                    self._made[above.name] = self._origins(above.name, _results)
        try:
            made = self._origins(node.name, partial(_at_step, step, op) if step else partial(_having, column))
        except NeedsData as error:
            self.job.notice(f"{node.name} has no column-level lineage: {error.cause}")
            return list(self._every_column_above(node))
        trails: dict[Origin, Trail] = {}
        for name in (self._column_of(node.name, made, column), ROWS, _ORDER):
            for origin, trail in made.get(name, {}).items():
                keep_strongest(trails, origin, trail)
        return [self._link(*origin, trail) for origin, trail in trails.items() if trail.role != "ties"]

    def down(self, node: Node, column: str) -> list[Link]:
        if node.kind == "source":
            column = self.source(node.name).column(column, node.name).name
        else:
            self._plan_all(self.graph.upstream(node))
            column = self._column_of(node.name, self._origins(node.name, partial(_having, column)), column)
        self._followed = node, column
        links: list[Link] = []
        carriers = {node}  # those whose readers the column may reach
        for reader in self.graph.in_order(self.graph.downstream(node)):
            name, inputs = reader.name, self.graph.inputs(reader)
            if carriers.isdisjoint(inputs):
                continue
            carriers.add(reader)
            if reader.kind == "source":
                continue
            unplanned = [read for read in inputs if read not in carriers and read.name not in self._plans]
            self._plan_all([*self.graph.upstream(*unplanned), *unplanned])
            try:
                self._made[name] = self._origins(name, _results)
                made = self._origins(name, _exits)
            except FlowletsError as error:
                self.job.notice(f"{name} has no column-level lineage, so it is listed as a whole: {error.cause}")
                links.append(Link(name, None, "rows"))
                continue
            if not any(self._made[name].values()):
                carriers.remove(reader)
            reached = {own: trail for own, trails in made.items() for trail in trails.values() if trail.role != "ties"}
            links += [self._link(name, own, trail) for own, trail in reached.items() if trail.role == "value"]
            links += [self._link(name, None, trail) for trail in reached.values() if trail.role == "rows"][:1]
        return links

    def find(self, name: str) -> Callable[[], Relation] | Published | None:
        target = self.graph.source(name.removeprefix("sources/"))
        if target and (writer := self.graph.writer_of(target.name)):
            return partial(self._target, target.name, writer)
        found = super().find(name)
        if isinstance(found, Published):
            return lambda: self._result(found.name)
        source = self.graph.source(name.removeprefix("sources/").removesuffix(".rejects"))
        return found and source and (lambda: self._bordered(source, found(), is_rejects=target is None))

    def _result(self, pipeline: str) -> Relation:
        rows = self._variants(pipeline)[0].result()
        passed = replace(rows, sql=f"SELECT * FROM {rows.name}", tree=None, inputs=(rows,), streams=None, scan=None)
        return self._bordered(Node("pipeline", pipeline), replace(passed, values={}, checks=()))

    def _target(self, target: str, writer: str) -> Relation:
        """The writer's result, with the target's states if it has any, so that merge() binds."""
        rows = self._result(writer)
        with suppress(FlowletsError):
            if self.project.catalog.find("source", target):
                return replace(rows, scan=self.source(target).scan, label=target)
        return rows

    def _bordered(self, node: Node, rows: Relation, *, is_rejects: bool = False) -> Relation:
        """Give the rows a key of their own, since two sources or pipelines may have the very same."""
        key = content_key(rows.key, node, is_rejects)
        self._borders[key] = node
        self._rejects_of.update([key] if is_rejects else [])
        self.without_data.update([key] if rows.key in self.without_data else [])
        return replace(rows, key=key)

    def _plan_all(self, nodes: Sequence[Node]) -> None:
        """In dependency order, so that a long chain needs no deep recursion."""
        for node in self.graph.in_order(node for node in nodes if node.kind == "pipeline"):
            with suppress(FlowletsError):
                self._variants(node.name)

    def _variants(self, name: str) -> list[Plan]:
        """Plan a pipeline with its defaults, then in each other way in which it could read other columns."""
        if name not in self._plans:
            self._plans[name] = FlowletsError(f"the pipeline {name!r} reads itself, through a cycle")
            self.job.raise_if_cancelled()
            try:
                self._plans[name] = self._planned(self.project.catalog.pipeline(name))
            except FlowletsError as error:
                self._plans[name] = error
        if isinstance(found := self._plans[name], FlowletsError):
            raise found
        return found

    def _planned(self, pipeline: Loaded[Pipeline]) -> list[Plan]:
        plans, errors = [], []
        for variant, arguments in _variants_of(pipeline.value):
            try:
                plan = self.pipeline(pipeline._replace(value=variant), arguments)
                plan.result()
                plans.append(plan)
            except FlowletsError as error:
                errors.append(error)
        if not plans:
            raise errors[0]
        return plans

    def _origins(self, name: str, ends: Callable[[Plan], Sequence[Relation]]) -> Origins:
        """Unite the origins of some relations of each of a pipeline's plans, by lower-case column."""
        united: dict[str, dict[Origin, Trail]] = {}
        for plan in self._variants(name):
            roots = ends(plan)
            found = origins(roots, partial(self._start, name, plan))
            for rows in roots:
                keys = {key.name for key in rows.order}
                for column in (*(column.name for column in rows.all_columns), ROWS):
                    trails = united.setdefault(_ORDER if column in keys else column, {})
                    for origin, trail in found[rows.key].get(column, {}).items():
                        keep_strongest(trails, origin, trail)
        return united

    def _start(self, owner: str, plan: Plan, rows: Relation) -> Origins | None:
        """The origins of what a pipeline reads from outside."""
        self._owners[id(rows)] = owner, plan
        node = self._borders.get(rows.key)
        if node is None and rows.scan and (writer := self.graph.writer_of(rows.label)):  # a target, with its states
            node = Node("pipeline", writer)
        if node is None:
            return None
        names = [column.name for column in rows.columns]
        if node.kind == "pipeline" and (not self._followed or self._followed[0] != node):
            made = self._made.get(node.name, {})
        else:
            own = [self._followed[1]] * (self._followed[0] == node) if self._followed else None
            own = [column.name for column in self.source(node.name).columns] if own is None else own
            made = {name: {(node.name, name): Trail("value")} for name in own}
            if node.kind == "source" and self.project.catalog.source(node.name).value.on_error == "reject":
                made = {**made, ROWS: {(node.name, name): Trail("rows") for name in own}}  # a bad cell costs its row
        by_name = {name.lower(): trails for name, trails in made.items()}
        given = {name: by_name.get(name.lower(), {}) for name in (*names, ROWS)}
        given |= {key.name: made.get(_ORDER, {}) for key in rows.order}
        for name in names if rows.key in self._rejects_of else ():
            given[name] = {origin: trail for own, trails in made.items() if own for origin, trail in trails.items()}
        states = self.source(rows.label).scan if rows.key not in self._borders else None
        merges = found.merges if states and states.states and (found := states.states()) else {}
        for state in (name for name in names if merges and name.lower() not in by_name):
            owners = [name for name, merge in merges.items() if state.replace('"', '""') in merge.sql]
            given[state] = {origin: trail for name in owners for origin, trail in by_name.get(name, {}).items()}
        return {name: trails for name, trails in given.items() if trails}

    def _column_of(self, pipeline: str, made: Origins, column: str) -> str:
        names = [name for name in made if name not in (ROWS, _ORDER)]
        if found := next((name for name in (column, *names) if name in names and name.lower() == column.lower()), None):
            return found
        raise UnknownColumn(column, names, pipeline)

    def _every_column_above(self, node: Node) -> Iterator[Link]:
        for source in self.graph.upstream(node):
            if source.kind == "source" and not self.graph.inputs(source):
                yield from (Link(source.name, column.name, "value") for column in self.source(source.name).columns)

    def _link(self, name: str, column: str | None, trail: Trail) -> Link:
        hops: dict[object, Hop] = {}
        for hop in trail.hops():
            assert hop.relation
            pipeline, plan = self._owners[id(hop.relation)]
            place = hop.relation.place
            is_shown = hop.relation.find(hop.column) and not hop.column.startswith(HIDDEN)
            made = Hop(pipeline, *_position(plan, place), hop.column if is_shown else None, place)
            hops.setdefault(made[:3], made)
        return Link(name, column, "value" if trail.role == "value" else "rows", list(hops.values())[::-1])


def _results(plan: Plan) -> list[Relation]:
    return [plan.result()]


def _exits(plan: Plan) -> list[Relation]:
    """The result, what is written, and the streams that no step reads. A broken step gives none."""
    exits = [plan.result()]
    unread = {stream.name for stream in stream_order(plan.nodes) if stream.kind == "data"}
    for built in (plan.step(node.name) for node in plan.nodes):
        exits += [output.rows for output in built.outputs]
        exits += [rows for name, rows in built.streams.items() if name in unread]
    return exits


def _having(column: str, plan: Plan) -> list[Relation]:
    """The result; or if that lacks the column, as after a write step, the other exits that have it."""
    return (
        _results(plan)
        if plan.result().find(column)
        else [rows for rows in _exits(plan) if rows.find(column)] or _exits(plan)
    )


def _at_step(step: str, op: int | None, plan: Plan) -> list[Relation]:
    if op is None:
        return [plan.stream(step)]
    stages = plan.step(step).stages
    if op + 1 >= len(stages):
        raise NotFound(f"the step {step!r} has no op {op + 1}")
    return [stages[op + 1]]


def _position(plan: Plan, place: Location) -> tuple[str | None, int | None]:
    """The step and the op of a pipeline at a place. A place in a fragment names its step in a label."""
    if place.file != plan.place.file:
        labels = " ".join(place.labels)
        return next((node.name for node in plan.nodes if f"in step {node.name!r} of" in labels), None), None
    match place.keys:
        case ("steps", int(step), "ops", int(op), *_):
            return plan.nodes[step].name, op
        case ("steps", int(step), *_):
            return plan.nodes[step].name, None
    return None, None


def _variants_of(pipeline: Pipeline) -> Iterator[tuple[Pipeline, Mapping[str, object]]]:
    """Yield the pipeline with its defaults; with each other choice of a param; then with each arm of its templates."""
    base = synthetic_arguments(pipeline.params)
    yield pipeline, base
    has_fragments = any(step.fragment for step in pipeline.steps)
    for param in pipeline.params:
        if param.type in ("column", "columns", "table") or has_fragments:
            others = [True, False] if param.type == "boolean" else param.choices
            yield from ((pipeline, {**base, param.name: other}) for other in others)
    if base and has_fragments:  # as for `if name is defined` in a fragment
        yield pipeline, {}
    for at, step in enumerate(pipeline.steps):
        conditions = range(len(_CONDITION.findall(step.sql or "")))
        # One condition holds alone, or fails alone, which also reaches an arm inside another.
        outcomes = [
            [(own == other) == holds for other in conditions] for own in (*conditions, -1) for holds in (True, False)
        ]
        for forced in dict.fromkeys(map(tuple, outcomes if conditions else ())):
            steps = [*pipeline.steps[:at], step.but(sql=_forced(str(step.sql), forced)), *pipeline.steps[at + 1 :]]
            yield pipeline.but(steps=steps), base


def _forced(template: str, outcomes: Sequence[bool]) -> str:
    """Put a fixed outcome in place of each condition of a template."""
    left = iter(outcomes)
    return _CONDITION.sub(lambda found: f"{{% {found[1]} {str(next(left)).lower()} %}}", template)
