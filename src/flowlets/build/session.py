"""Connects the planner to a project: its sources, its published pipelines, its fragments and its engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from flowlets.build.stored import scan_stored
from flowlets.connectors import registry
from flowlets.connectors.base import PulledConnector
from flowlets.connectors.readers.declared import declared_columns
from flowlets.connectors.readers.parsed import REJECTS
from flowlets.connectors.store.connector import with_batch_columns
from flowlets.connectors.store.table import Table
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.duckdb.run import Run
from flowlets.engines.instances import binder_of
from flowlets.ir.relation import Relation, content_key, from_scan, upstream
from flowlets.ir.scope import Scope
from flowlets.model import secrets, values
from flowlets.model.base import reveal
from flowlets.model.errors import FlowletsError, Location, NeedsData, NotFound, error_context
from flowlets.model.job import Job
from flowlets.model.names import quote_name, to_identifier
from flowlets.model.pipeline import FragmentUse, Pipeline
from flowlets.model.source import Source
from flowlets.model.tables import ORDINAL, Column, Scan, States
from flowlets.model.versioned import Fragment
from flowlets.plan.planner import Plan, Planner, Published
from flowlets.plan.steps import build_ops
from flowlets.project.catalog import Loaded
from flowlets.project.fragments import used_fragment
from flowlets.project.graph import Graph
from flowlets.project.project import Project

_REJECTS = ".rejects"


class TargetReader(Protocol):
    """Gives a session the targets, by the name of the pipeline that writes each. See `planning.Targets`."""

    graph: Graph
    waits: bool  # for other writers, since its own work is to write a target

    def scan(self, pipeline: str) -> Scan: ...

    def empty_states(self, pipeline: str) -> States | None: ...

    def definition(self, name: str, *, with_columns: bool) -> Loaded[Source]: ...

    def forget(self) -> None: ...


class Session:
    """One look at a project: each source is scanned once, so all that is planned here sees the same rows.

    With `binding_only`, a source with no data stands in by its [columns], and no target is brought up to date.
    """

    keeps_order = True
    samples = False  # whether a remote source's local sample may stand in for it

    def __init__(
        self, project: Project, job: Job, cursor: Cursor, targets: TargetReader, *, binding_only: bool = False
    ) -> None:
        self.targets, self.graph, self.vars = targets, targets.graph, project.catalog.vars
        self.project, self.job, self.binding_only = project, job, binding_only
        self.run = Run(cursor, job)
        self.planner = Planner(self, self)
        self.sources: dict[str, Relation] = {}  # by lower-case name; fill it beforehand to read other rows
        self._latest_rows: dict[str, tuple[Relation, Relation]] = {}  # each of `sources`, and what readers get of it
        self.published: dict[str, Published] = {}  # the pipelines that were read
        self.copies: list[PulledConnector] = []  # of the databases and buckets that were read
        self.without_data: set[str] = set()  # the keys of stand-ins
        self.peeked: list[Relation] = []  # the rows that planning itself looked at, as a pivot does

    def pipeline(self, pipeline: Loaded[Pipeline], params: Mapping[str, object] | None = None) -> Plan:
        return self.planner.pipeline(pipeline.value, pipeline.place, params)

    def source(self, name: str) -> Relation:
        """Read a source, or `<source>.rejects`."""
        if name.lower() not in self.sources:
            if name.lower().endswith(_REJECTS):
                self.sources[name.lower()] = self._rejects(name[: -len(_REJECTS)])
            else:
                self.sources[name.lower()] = self.read(self.targets.definition(name, with_columns=self.binding_only))
        rows = self.sources[name.lower()]
        known = self._latest_rows.get(name.lower())
        if not known or known[0] is not rows:
            known = self._latest_rows[name.lower()] = rows, self._latest(name, rows)
        return known[1]

    def _latest(self, name: str, rows: Relation) -> Relation:
        """Keep the last row of each key, if the source says so."""
        if not self.project.catalog.find("source", name):
            return rows
        source = self.project.catalog.source(name)
        if not source.value.latest:
            return rows
        place, ops = source.place.at("latest"), source.value.latest.ops([column.name for column in rows.columns])
        *_, kept = build_ops(ops, rows, {}, Scope(self, self.source, self.planner.salt, place, source.name))
        return kept

    def file(self, path: Path, source: Source | None = None) -> Relation:
        """Read a data file that is no source of the project."""
        settings = (source or Source()).but(path=str(path.absolute()))
        return self.read(Loaded(to_identifier(path.name.partition(".")[0]), settings, Location(str(path))))

    def read(self, source: Loaded[Source]) -> Relation:
        with error_context(source.place):
            try:
                scan = self.scan(source)
            except NeedsData:
                if not (self.binding_only and source.value.columns):
                    raise
                empty = literal_scan(with_batch_columns(source.value, declared_columns(source.value)), [])
                states = partial(self._bound_states, source.name) if source.value.is_stored else None
                return self._stand_in(empty._replace(states=states), source.name, source.place)
        for notice in scan.notices:
            self.job.notice(notice)
        return from_scan(scan, source.name, source.place, in_order=self.keeps_order)

    def scan(self, source: Loaded[Source]) -> Scan:
        project = self.project
        if not source.value.is_stored:
            connector = registry.connector(project, source)
            sample = connector.sample(self.job) if self.binding_only or self.samples else None
            scan = sample or connector.scan(self.job)
            if isinstance(connector, PulledConnector):
                self.copies.append(connector)
                return scan._replace(notices=(*scan.notices, *connector.age())) if self.samples else scan
            return scan
        if self.binding_only:
            raise NeedsData(f"the stored source {source.name!r} has no [columns]")
        pipeline = self.graph.writer_of(source.name)
        if pipeline and not Table(project.store_folder, source.name).manifest().holds_ingested_rows:
            return self.targets.scan(pipeline)
        return scan_stored(project, source, self.job)

    def find(self, name: str) -> Callable[[], Relation] | Published | None:
        catalog, bare = self.project.catalog, name.removeprefix("sources/")
        stem = bare[: -len(_REJECTS)] if bare.lower().endswith(_REJECTS) else bare
        if bare.lower() in self.sources or catalog.find("source", stem) or self.graph.source(stem):
            return lambda: self.source(bare)
        if name.lower() not in self.published:
            if not (own := self.graph.pipeline_named(name.removeprefix("pipelines/"))):
                return None
            self.published[name.lower()] = _readable(catalog.pipeline(own))
        return self.published[name.lower()]

    def names(self) -> list[str]:
        endpoints = [summary["publish"] for summary in self.graph.pipelines.values() if summary.get("publish")]
        return [*self.project.catalog.names("source"), *endpoints]

    def fragment(self, use: FragmentUse) -> tuple[Fragment, Location]:
        return used_fragment(self.project, use)

    def describe(self, sql: str, values: Mapping[str, str | None]) -> tuple[Column, ...]:
        return binder_of(self.project).describe(sql, values)

    @property
    def timezone(self) -> str:
        return self.project.settings.timezone

    def secret(self, name: str) -> str:
        return secrets.STAND_IN if self.binding_only else reveal(name)

    def peek(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        if any(node.key in self.without_data for node in upstream([relation])):
            raise NeedsData("the pivot's columns depend on rows that are not here", "list its values")
        self.peeked.append(relation)
        return self.run.peek(relation, most)

    def _rejects(self, name: str) -> Relation:
        self.source(name)
        rows, source = self.sources[name.lower()], self.targets.definition(name, with_columns=False)
        scan = rows.scan and rows.scan.rejects
        if not scan and source.value.on_error != "reject":
            raise NotFound(f"the source {name!r} has no rejects", 'set on_error = "reject" in it', source.place)
        scan = scan or literal_scan(REJECTS, [])
        rejects = from_scan(scan, f"{name}_rejects", source.place, in_order=self.keeps_order)
        if rows.key in self.without_data:
            self.without_data.add(rejects.key)
        return rejects

    def _bound_states(self, name: str) -> States | None:
        pipeline = self.graph.writer_of(name)
        return self.targets.empty_states(pipeline) if pipeline else None

    def _stand_in(self, scan: Scan, label: str, place: Location) -> Relation:
        empty = from_scan(scan, label, place, in_order=self.keeps_order)
        self.without_data.add(empty.key)
        return empty


def literal_scan(columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> Scan:
    """Make a scan of rows that are written out; each cell is SQL."""
    types = [*(column.type for column in columns), "BIGINT"]
    numbered = [[*row, values.literal(number)] for number, row in enumerate(rows)] or [["NULL"] * len(types)]
    lines = ", ".join(
        "(" + ", ".join(f"CAST({cell} AS {to})" for cell, to in zip(row, types, strict=True)) + ")" for row in numbered
    )
    names = ", ".join(quote_name(name) for name in (*(column.name for column in columns), ORDINAL))
    sql = f"SELECT * FROM (VALUES {lines}) AS given({names}){'' if rows else ' WHERE false'}"
    return Scan(tuple(columns), sql, content_key(sql), len(rows))


def _readable(loaded: Loaded[Pipeline]) -> Published:
    name, pipeline, _ = loaded
    if pipeline.to:
        raise FlowletsError(
            f"{name!r} is a materialized pipeline, which no step can read", f"read its target {pipeline.to!r}"
        )
    if not pipeline.publish:
        raise FlowletsError(
            f"{name!r} is a draft pipeline, which no step can read", f"publish it: flowlets publish {name}"
        )
    return Published(*loaded)
