"""Finds what each column of one pipeline takes from the columns that it reads, and keeps that until either changes."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from flowlets.build.build_state import Fingerprints
from flowlets.build.planning import Targets
from flowlets.build.session import Session
from flowlets.build.synthetic_input import synthetic_arguments
from flowlets.engines.duckdb.engine import Cursor
from flowlets.ir.column_flow import ROWS
from flowlets.ir.lineage import Origin, Origins, Trail, keep_strongest, origins
from flowlets.ir.relation import Relation, content_key
from flowlets.model.errors import FlowletsError, Location, NotFound
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.model.tables import HIDDEN
from flowlets.plan.planner import Plan, Published
from flowlets.plan.wiring import stream_order
from flowlets.project.catalog import Loaded
from flowlets.project.graph import Node
from flowlets.project.project import Project

# Like ROWS, these stand in place of a column's name.
ORDER = "\0order"  # the order of the rows
TIES = "\0ties"  # their order where nothing that the author wrote decides it

_CONDITION = re.compile(r"\{%[-+]?\s*(if|elif)\b.*?%\}", re.DOTALL)


class Hop(NamedTuple):
    """An op, a route or a SQL step that computed the column, renamed it, or chose rows by it."""

    pipeline: str
    step: str | None
    op: int | None  # from 0; None for a step that has no ops of its own
    column: str | None  # what it went into; None for the rows

    def __str__(self) -> str:
        return f"{self.pipeline}.{self.step}" + ("" if self.op is None else f" op {self.op + 1}")


class Edge(NamedTuple):
    """A column of a source or of another pipeline, and how it counts for a column here."""

    node: str  # as `str` gives a Node
    column: str
    role: Literal["value", "rows"]
    hops: Sequence[Hop]  # in the direction in which the rows flow


ColumnMap = Mapping[str, Sequence[Edge]]
Ends = Callable[[Plan], Sequence[Relation]]


class ColumnMaps(NamedTuple):
    result: ColumnMap
    exits: ColumnMap | None  # of the result, what is written, and the streams that no step reads; None if no other


class ColumnMapper(Session):
    """Plans each pipeline once, and marks where it reads a source or another pipeline."""

    def __init__(self, project: Project, job: Job, cursor: Cursor) -> None:
        super().__init__(project, job, cursor, Targets(project, job), binding_only=True)
        self._plans: dict[str, list[Plan] | FlowletsError] = {}
        self._borders: dict[str, Node] = {}  # by the key of the relation through which a node is read
        self._rejects_of: set[str] = set()  # those among them that hold a source's rejected lines
        self._fingerprints, self._keys = _SchemaFingerprints(self), dict[Node, str | None]()

    def maps(self, pipeline: Node) -> ColumnMaps:
        """Map a pipeline's columns, from the cache if nothing upstream has another definition or other columns."""
        for node in self._unknown_upstream(pipeline, self._keys.__contains__):
            self._keys[node] = self._fingerprints.take(node)
        key, file = self._keys[pipeline], self.project.cache_folder / "lineage" / f"{pipeline.name.lower()}.json"
        with suppress(OSError, ValueError):
            kept_key, result, exits = json.loads(file.read_bytes())
            if kept_key == key:
                return ColumnMaps(_from_json(result), exits and _from_json(exits))
        result = self.map_of(pipeline, lambda plan: [plan.result()])
        has_others = any(len(set(_exits(plan))) > 1 for plan in self._variants(pipeline.name))
        maps = ColumnMaps(result, self.map_of(pipeline, _exits) if has_others else None)
        if key and not self.peeked:  # a pivot's columns come from rows
            with suppress(OSError):
                file.parent.mkdir(exist_ok=True)
                file.write_bytes(json.dumps([key, *maps]).encode())  # if it is cut short, it is no JSON
        return maps

    def map_of(self, pipeline: Node, ends: Ends) -> ColumnMap:
        """Map the columns of some relations of each of a pipeline's plans, as one."""
        # In dependency order, so that a long chain needs no deep recursion.
        for node in self._unknown_upstream(pipeline, lambda node: node.kind == "pipeline" and node.name in self._plans):
            if node.kind == "pipeline":
                with suppress(FlowletsError):  # it comes again if the pipeline really reads that one
                    self._variants(node.name)
        edges: dict[str, dict[tuple[Origin, str], Edge]] = {}
        for plan in self._variants(pipeline.name):
            for column, trails in self._trails(ends(plan)).items():
                known = edges.setdefault(column, {})
                for origin, trail in trails.items():
                    role: Literal["value", "rows"] = "value" if trail.role == "value" else "rows"
                    known.setdefault((origin, role), Edge(*origin, role, _hops(pipeline.name, plan, trail)))
        return {column: list(known.values()) for column, known in edges.items()}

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

    def _unknown_upstream(self, start: Node, is_known: Callable[[Node], bool]) -> list[Node]:
        """List a node and those upstream in dependency order, as far up as none is known."""
        found, waiting = set(), [start]
        while waiting:
            if (node := waiting.pop()) not in found and not is_known(node):
                found.add(node)
                waiting += self.graph.inputs(node)
        return self.graph.in_order(found)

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

    def _trails(self, roots: Sequence[Relation]) -> Origins:
        found, united = origins(roots, self._start), dict[str, dict[Origin, Trail]]()
        for rows in roots:
            keys = {key.name for key in rows.order}
            for column in (*(column.name for column in rows.all_columns), ROWS):
                name = ORDER if column in keys else column
                united.setdefault(name, {})
                for origin, trail in found[rows.key].get(column, {}).items():
                    keep_strongest(united.setdefault(TIES if trail.role == "ties" else name, {}), origin, trail)
        return united

    def _start(self, rows: Relation) -> Origins | None:
        """Give the origins of what a pipeline reads from outside."""
        node = self._borders.get(rows.key)
        if node is None and rows.scan and (writer := self.graph.writer_of(rows.label)):  # a target, with its states
            node = Node("pipeline", writer)
        if node is None:
            return None

        def values_of(*names: str) -> dict[Origin, Trail]:
            return {(str(node), name): Trail("value") for name in names}

        given = {column.name: values_of(column.name) for column in rows.columns}
        if node.kind == "source":
            names = [column.name for column in self.source(node.name).columns]
            if rows.key in self._rejects_of:
                given = dict.fromkeys(given, values_of(*names))
            if self.project.catalog.source(node.name).value.on_error == "reject":  # a bad cell costs its row
                given[ROWS] = dict.fromkeys(values_of(*names), Trail("rows"))
            return given
        scan = self.source(rows.label).scan if rows.key not in self._borders else None
        merges = states.merges if scan and scan.states and (states := scan.states()) else {}
        for state in list(given) if merges else ():
            given[state] |= values_of(
                *(name for name, merge in merges.items() if state.replace('"', '""') in merge.sql)
            )
        order = {(str(node), ORDER): Trail("rows"), (str(node), TIES): Trail("ties")}
        return given | {ROWS: {(str(node), ROWS): Trail("rows")}} | {key.name: order for key in rows.order}


class _SchemaFingerprints(Fingerprints):
    """Takes a source by its columns, whatever its rows are."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.project, session.graph)
        self._session = session

    def _data_stamp(self, node: Node) -> str | None:
        return repr(self._graph.inputs(node) or self._session.source(node.name).columns)


def having(column: str) -> Ends:
    """Choose the exits that have a column which the result lacks, as after a write step."""
    return lambda plan: [rows for rows in _exits(plan) if rows.find(column)] or _exits(plan)


def at_step(step: str, op: int | None) -> Ends:
    """Choose a stream, or the rows after one op of its step."""

    def ends(plan: Plan) -> list[Relation]:
        if op is None:
            return [plan.stream(step)]
        stages = plan.step(step).stages
        if op + 1 >= len(stages):
            raise NotFound(f"the step {step!r} has no op {op + 1}")
        return [stages[op + 1]]

    return ends


def _exits(plan: Plan) -> list[Relation]:
    """List the result, what is written, and the streams that no step reads. A broken step gives none."""
    exits = [plan.result()]
    unread = {stream.name for stream in stream_order(plan.nodes) if stream.kind == "data"}
    for built in (plan.step(node.name) for node in plan.nodes):
        exits += [output.rows for output in built.outputs]
        exits += [rows for name, rows in built.streams.items() if name in unread]
    return exits


def _from_json(kept: Mapping[str, list[list[Any]]]) -> ColumnMap:
    return {
        column: [Edge(node, name, role, [Hop(*hop) for hop in hops]) for node, name, role, hops in edges]
        for column, edges in kept.items()
    }


def _hops(pipeline: str, plan: Plan, trail: Trail) -> list[Hop]:
    hops: dict[object, Hop] = {}
    for hop in trail.hops():
        assert hop.relation
        is_shown = hop.relation.find(hop.column) and not hop.column.startswith(HIDDEN)
        made = Hop(pipeline, *_position(plan, hop.relation.place), hop.column if is_shown else None)
        hops.setdefault(made[:3], made)
    return list(hops.values())[::-1]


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
