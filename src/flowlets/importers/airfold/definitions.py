"""Turns Airfold's definitions into ours. Each pipe is translated after whatever it reads."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.build.binding import bound
from flowlets.build.planning import planning
from flowlets.engines.instances import binder_of
from flowlets.importers.airfold.clickhouse.names import ClickHouseTable
from flowlets.importers.airfold.clickhouse.nodes import PARAM_TYPES, PipeTranslator
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.types import Type, parse_type
from flowlets.importers.airfold.clickhouse.values import TypeResolver, column
from flowlets.importers.airfold.clickhouse.variants import false_if_unset
from flowlets.importers.airfold.files import AirfoldParam, AirfoldPipe, AirfoldSource, Spec, source_text, specs_in
from flowlets.importers.incoming import Incoming
from flowlets.model.base import Table as Toml
from flowlets.model.errors import FlowletsError, Location, NotFound, error_context, suggest
from flowlets.model.job import Job
from flowlets.model.params import Param
from flowlets.model.pipeline import Pipeline
from flowlets.plan.planner import Published
from flowlets.project.catalog import Loaded
from flowlets.project.documents import document
from flowlets.project.project import Project

_OUR_TYPES = {"int": "number", "float": "number", "datetime": "timestamp"}
_SPELLINGS = {"str": "string", "integer": "int", "number": "float", "bool": "boolean"}


def from_airfold(project: Project, job: Job, files: Sequence[Location]) -> list[Incoming]:
    specs = [spec for file in files for spec in specs_in(file, job)]
    pipes = [(spec, spec.value) for spec in specs if isinstance(spec.value, AirfoldPipe)]
    targets = [pipe.to for _, pipe in pipes] + [
        summary.get("to") for summary in project.index.of_kind("pipeline").values()
    ]
    written = {target.lower() for target in targets if target}
    translation = _Translation(project, job, pipes)
    for spec in specs:
        if isinstance(spec.value, AirfoldSource):
            text = source_text(spec, spec.value, job, project.settings.timezone, is_target=spec.name.lower() in written)
            translation.add(Incoming("source", spec.name, text, spec.place))
    for position in range(len(pipes)):
        translation.result_of(position)
    return translation.done


class _Translation:
    def __init__(self, project: Project, job: Job, pipes: list[tuple[Spec, AirfoldPipe]]) -> None:
        self._project, self._job, self._pipes = project, job, pipes
        self._on = TypeResolver(lambda sql: binder_of(project).describe(sql, {})[0].type, project.settings.timezone)
        self._results: dict[int, ClickHouseTable] = {}
        self._begun: list[int] = []
        self._streams: dict[str, ClickHouseTable] = {}
        self.done: list[Incoming] = []

    def add(self, incoming: Incoming) -> None:
        self.done.append(incoming)
        name = self._project.catalog.find(incoming.kind, incoming.name) or incoming.name
        self._project = self._project.with_files({incoming._replace(name=name).file: incoming.text})

    def result_of(self, position: int) -> ClickHouseTable:
        if position not in self._results:
            if position in self._begun:
                cycle = [
                    self._pipes[index][0].name for index in (*self._begun[self._begun.index(position) :], position)
                ]
                raise FlowletsError(f"the pipes read each other in a cycle: {' → '.join(cycle)}")
            self._begun.append(position)
            with error_context(self._pipes[position][0].place):
                self._results[position] = self._translate(*self._pipes[position])
            self._begun.pop()
        return self._results[position]

    def _translate(self, spec: Spec, source: AirfoldPipe) -> ClickHouseTable:
        if source.settings:
            raise Unsupported("a pipe's settings")
        if source.refresh:
            self._job.notice(
                f"{spec.place.file}: `refresh` was left out, as a target is up to date whenever it is read"
            )
        types = {param.name: _type_of(param) for param in source.params or ()}
        pipe, steps = PipeTranslator(self._on, types, [node.name for node in source.nodes], self._stream), []
        target = self._stream(source.to) if source.to and self._project.catalog.find("source", source.to) else None
        optional, last = {param.name for param in source.params or () if param.default is None}, source.nodes[-1]
        for node in source.nodes:
            with error_context(Location(labels=(f"node {node.name!r}",))):
                sql = pipe.add(node.name, false_if_unset(node.sql, optional), target if node is last else None)
            steps.append({"name": node.name, "description": (node.description or "").strip(), "sql": sql})
        table = {
            "description": (source.description or "").strip(),
            "publish": _endpoint(spec, source),
            "to": source.to,
            "params": [_param(param) for param in source.params or ()],
            "steps": steps,
        }
        self.add(Incoming("pipeline", spec.name, document(Pipeline.parse(table).table()), spec.place))
        return pipe.result()

    def _stream(self, name: str) -> ClickHouseTable:
        if name.lower() not in self._streams:
            self._streams[name.lower()] = self._find(name)
        return self._streams[name.lower()]

    def _find(self, name: str) -> ClickHouseTable:
        if self._project.catalog.find("source", name):
            return self._source(name)
        for position, (spec, pipe) in enumerate(self._pipes):
            if name.lower() in (str(pipe.to).lower(), str(_endpoint(spec, pipe)).lower()):
                return self.result_of(position)
        for position, (spec, _) in enumerate(self._pipes):
            if name.lower() == spec.name.lower() and position not in self._begun[-1:]:
                return self.result_of(position)  # binding says why, if it may not be read
        with planning(self._project, self._job, binding_only=True) as session:
            if not isinstance(found := session.find(name), Published):
                raise NotFound(f"there is no source, node or endpoint {name!r}", suggest(name, session.names()))
            columns = bound(session, Loaded(*found)).result().columns
        return ClickHouseTable({col.name: column("", Type(col.type)) for col in columns}, is_native=True)

    def _source(self, name: str) -> ClickHouseTable:
        source = self._project.catalog.source(name)
        with planning(self._project, self._job, binding_only=True) as session, error_context(source.place):
            types = {col.name: Type(col.type) for col in session.source(name).columns}
            for key, text in source.value.clickhouse.items():
                if key in types:  # [columns] may have been edited since, and it has the last word
                    types[key] = parse_type(text)._replace(name=types[key].name)
        return ClickHouseTable(
            {key: column("", member) for key, member in types.items()}, is_native=not source.value.clickhouse
        )


def _endpoint(spec: Spec, pipe: AirfoldPipe) -> str | None:
    return {"true": spec.name, "false": None}.get(pipe.publish.lower(), pipe.publish) if pipe.publish else None


def _type_of(param: AirfoldParam) -> str:
    if (kind := _SPELLINGS.get(param.type.lower(), param.type.lower())) not in PARAM_TYPES:
        raise FlowletsError(f"the param {param.name!r} has the unknown type {param.type!r}", suggest(kind, PARAM_TYPES))
    return kind


def _param(param: AirfoldParam) -> Toml:
    kind = _type_of(param)
    ours = Param.parse({"name": param.name, "type": _OUR_TYPES.get(kind, kind), "description": param.description or ""})
    return ours.table() | ({} if param.default is None else {"default": ours.argument(param.default).written()})
