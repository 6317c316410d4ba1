"""Turns Airfold's definitions into ours. Each pipe is translated after whatever it reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath

from flowlets.build.binding import bound
from flowlets.build.planning import planning
from flowlets.engines.instances import binder_of
from flowlets.importers.airfold.clickhouse.names import ClickHouseTable
from flowlets.importers.airfold.clickhouse.nodes import PARAM_TYPES, PipeTranslator
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.types import Type, parse_type
from flowlets.importers.airfold.clickhouse.values import TypeResolver, column, type_spelling
from flowlets.importers.airfold.clickhouse.variants import with_unset_params
from flowlets.importers.airfold.files import AirfoldParam, AirfoldPipe, AirfoldSource, Spec, spec_of
from flowlets.importers.airfold.sources import ENGINE, from_source
from flowlets.importers.airfold.writers import SharedTarget
from flowlets.importers.incoming import Incoming, Parts, ReadsAbsent, Staging, as_identifier, placed, renamed
from flowlets.importers.sql import free_name
from flowlets.importers.yaml_files import load_yaml
from flowlets.model.base import Table as Toml
from flowlets.model.errors import FlowletsError, Key, Location, NotFound, error_context, suggest
from flowlets.model.params import Param
from flowlets.model.pipeline import Pipeline
from flowlets.model.tables import Column
from flowlets.plan.planner import Published
from flowlets.project.catalog import Loaded
from flowlets.project.documents import document

_OUR_TYPES = {"int": "number", "float": "number", "datetime": "timestamp"}
_SPELLINGS = {"str": "string", "integer": "int", "number": "float", "bool": "boolean"}


def from_airfold(staging: Staging, files: Sequence[Location]) -> None:
    specs = []
    for file in files:
        stem = as_identifier(PurePosixPath(str(file.file)).stem)
        with staging.collecting(file, stem):
            documents = load_yaml(file, as_text=True)
            parts = [part for top in documents for part in (top.items() if isinstance(top.value, list) else [top])]
            if not parts:
                raise FlowletsError("the file is empty")
            for part in parts:
                table = part.value if isinstance(part.value, dict) else {}
                names = (table.get("name") or stem, table.get("publish"), table.get("to"))
                with staging.collecting(part.place, *(as_identifier(str(name)) for name in names if name)):
                    specs.append(spec_of(part, staging.job))
    _Translation(staging, specs).run()


class _Translation:
    def __init__(self, staging: Staging, specs: list[Spec]) -> None:
        project = staging.project
        self._staging, self._specs, self._before = staging, specs, project.graph()
        self._pipes = [(spec, spec.value) for spec in specs if isinstance(spec.value, AirfoldPipe)]
        self._on = TypeResolver(lambda sql: binder_of(project).describe(sql, {})[0].type, project.settings.timezone)
        self._writers: dict[str, list[int]] = {}  # by the lower-case name of their target
        for position, (_, pipe) in enumerate(self._pipes):
            if pipe.to:
                self._writers.setdefault(as_identifier(pipe.to).lower(), []).append(position)
        self._targets = {*self._writers, *(target.lower() for target in staging.overlaid.graph().targets.values())}
        self._shared: dict[str, SharedTarget] = {}
        self._results: dict[int, ClickHouseTable | None] = {}  # None if the pipe was refused
        self._begun: list[int] = []
        self._streams: dict[str, ClickHouseTable] = {}

    def run(self) -> None:
        staging = self._staging
        for spec in self._specs:
            if isinstance(spec.value, AirfoldSource):
                with staging.collecting(spec.place, spec.name):
                    is_target = spec.name.lower() in self._targets
                    staging.add(from_source(staging, spec, spec.value, self._on, is_target=is_target))
        for position in range(len(self._pipes)):
            self._result_of(position)
        for target, writers in self._writers.items():
            if writers[1:]:
                with staging.collecting(self._pipes[writers[-1]][0].part.place_of("to"), target):
                    self._unite(writers)

    def _result_of(self, position: int) -> ClickHouseTable | None:
        if position in self._begun:
            cycle = [self._pipes[index][0].name for index in (*self._begun[self._begun.index(position) :], position)]
            raise FlowletsError(f"the pipes read each other in a cycle: {' → '.join(cycle)}")
        if position not in self._results:
            spec, pipe = self._pipes[position]
            self._results[position] = None
            self._begun.append(position)
            streams = (as_identifier(name) for name in (spec.name, _endpoint(spec, pipe), pipe.to) if name)
            with self._staging.collecting(spec.place, *streams):
                self._results[position] = self._translate(spec, pipe)
            self._begun.pop()
        return self._results[position]

    def _translate(self, spec: Spec, pipe: AirfoldPipe) -> ClickHouseTable:
        job = self._staging.job
        self._check_keys(spec, pipe)
        types, params = {}, []
        for index, param in enumerate(pipe.params or ()):
            try:
                types[param.name] = _type_of(param)
                params.append(_param(param))
            except FlowletsError as error:
                raise placed(error, spec.part.place_of("params", index)) from None
        to = renamed(pipe.to, spec.place, job) if pipe.to else None
        is_shared = bool(to and self._writers[to.lower()][1:])
        translator = PipeTranslator(
            self._on, types, [node.name for node in pipe.nodes], partial(self._read, spec, pipe)
        )
        target = self._declared(to) if to else None
        shared = self._shared.setdefault(to.lower(), SharedTarget(to, target)) if to and target and is_shared else None
        steps, parts = [], dict[tuple[Key, ...], Location]()
        for index, node in enumerate(pipe.nodes):
            key = list(spec.part.value["nodes"])[index] if isinstance(spec.part.value["nodes"], dict) else index
            place = parts["steps", index] = spec.part.place_of("nodes", key).at(label=f"node {node.name!r}")
            is_last = node is pipe.nodes[-1]
            try:
                template = with_unset_params(node.sql, _unset(pipe))
                sql = translator.add(
                    node.name, template, target if is_last else None, shared.ungrouped if shared and is_last else None
                )
            except FlowletsError as error:
                raise placed(error, place) from None
            steps.append(
                {"name": as_identifier(node.name), "description": (node.description or "").strip(), "sql": sql}
            )
        endpoint = _endpoint(spec, pipe)
        table: Toml = {"description": (pipe.description or "").strip(), "params": params, "steps": steps}
        table |= {"publish": renamed(endpoint, spec.place, job)} if endpoint else {}
        if is_shared and not endpoint:
            table |= {"publish": spec.name, "private": True}
        elif to:
            table["to"] = to
        if endpoint or (to and not target and not is_shared):
            table["clickhouse"] = _spellings(translator.result())
        self._add(spec.name, table, spec, {**parts, **{(key,): spec.part.place_of(key) for key in ("to", "publish")}})
        return translator.result()

    def _check_keys(self, spec: Spec, pipe: AirfoldPipe) -> None:
        if pipe.settings:
            raise placed(Unsupported("a pipe's settings"), spec.part.place_of("settings"))
        if isinstance(pipe.refresh, dict) and str(pipe.refresh.get("strategy")).lower() == "append":
            error = Unsupported("a refresh that appends", "a target always equals its pipe's result: use `replace`")
            raise placed(error, spec.part.place_of("refresh"))
        if pipe.refresh:
            self._staging.job.notice(
                f"{spec.place.file}: `refresh` was left out, as a target is up to date whenever it is read"
            )

    def _add(self, name: str, table: Toml, spec: Spec, parts: Parts) -> None:
        """Adds a pipeline. If its target keeps the last row of each key, a last step does that."""
        staging, catalog = self._staging, self._staging.overlaid.catalog
        target = catalog.source(table["to"]) if catalog.find("source", table.get("to", "")) else None
        if target and target.value.latest:
            step = free_name("latest", {step["name"].lower() for step in table["steps"]})
            table["steps"].append({"name": step, "ops": target.value.latest.ops(list(target.value.columns))})
        staging.add(Incoming("pipeline", name, document(Pipeline.parse(table).table()), spec.place, parts))

    def _unite(self, writers: list[int]) -> None:
        """Adds the pipeline that writes the rows of several pipes to their target."""
        spec, last = self._pipes[writers[-1]]
        to, results = as_identifier(str(last.to)), dict[str, ClickHouseTable]()
        for position in writers:
            if not (result := self._results[position]):
                raise ReadsAbsent(self._pipes[position][0].name, f"the target {to!r}")
            results[self._pipes[position][0].name] = result
        target = self._declared(to) or next(iter(results.values()))
        nodes = (self._shared.get(to.lower()) or SharedTarget(to, target)).nodes(results)
        translator = PipeTranslator(self._on, {}, list(nodes), results.__getitem__)
        steps = [
            {"name": name, "sql": translator.add(name, sql, target if name == list(nodes)[-1] else None)}
            for name, sql in nodes.items()
        ]
        name = free_name(to, {spec.name.lower() for spec, _ in self._pipes})
        description = f"Unites the pipes that write to {to}: {', '.join(results)}."
        types = {} if self._declared(to) else _spellings(translator.result())
        self._add(name, {"description": description, "to": to, "clickhouse": types, "steps": steps}, spec, {})

    def _declared(self, target: str) -> ClickHouseTable | None:
        if self._staging.overlaid.catalog.find("source", target):
            return self._source(target)
        if any(spec.name.lower() == target.lower() and isinstance(spec.value, AirfoldSource) for spec in self._specs):
            raise ReadsAbsent(target)
        return None

    def _read(self, spec: Spec, pipe: AirfoldPipe, written: str) -> ClickHouseTable:
        """Returns a table as one pipe sees it."""
        name, notice = as_identifier(written), self._staging.job.notice
        follows_inserts = bool(pipe.to and not pipe.refresh)
        if follows_inserts and name.lower() == as_identifier(str(pipe.to)).lower() and (own := self._declared(name)):
            notice(f"{spec.place.file}: {spec.name!r} sees its own target as empty, as if all rows came in one insert")
            return own._replace(is_empty=True)
        if name.lower() not in self._streams:
            self._streams[name.lower()] = self._find(name)._replace(stream=name)
        table = self._streams[name.lower()]
        if table.is_empty and not follows_inserts:
            notice(f"{spec.place.file}: as in ClickHouse, {spec.name!r} finds no rows in the Null table {name!r}")
        return table._replace(is_empty=table.is_empty and not follows_inserts)

    def _find(self, name: str) -> ClickHouseTable:
        staging = self._staging
        if name.lower() in staging.absent and not staging.overlaid.catalog.find("source", name):
            raise ReadsAbsent(name)
        if staging.overlaid.catalog.find("source", name):
            return self._source(name)
        known = [
            (as_identifier(pipe.to or _endpoint(spec, pipe) or ""), index)
            for index, (spec, pipe) in enumerate(self._pipes)
            if pipe.to or pipe.publish
        ]
        known += [(spec.name, index) for index, (spec, _) in enumerate(self._pipes) if index not in self._begun[-1:]]
        if (position := next((index for own, index in known if own.lower() == name.lower()), None)) is not None:
            if not (result := self._result_of(position)):  # binding says why, if a pipe may not be read
                raise ReadsAbsent(name)
            return result
        with planning(staging.overlaid, staging.job, binding_only=True) as session:
            if not isinstance(found := session.find(name), Published):
                raise NotFound(f"there is no source, node or endpoint {name!r}", suggest(name, session.names()))
            columns = bound(session, Loaded(*found)).result().columns
        return self._table(columns, found.pipeline.clickhouse)

    def _source(self, name: str) -> ClickHouseTable:
        project = self._staging.overlaid
        source = project.catalog.source(name)
        spellings = source.value.clickhouse
        if not spellings and (writer := self._before.writer_of(name)):
            spellings = project.catalog.pipeline(writer).value.clickhouse
        with planning(project, self._staging.job, binding_only=True) as session, error_context(source.place):
            table = self._table(session.source(name).columns, spellings)
        if source.value.clickhouse and name.lower() not in self._targets:  # ingest fills in whole cells
            table = table._replace(unfilled="parts" if source.value.is_stored else "all")
        return table._replace(is_empty=spellings.get(ENGINE) == "Null", is_final=bool(source.value.latest))

    def _table(self, columns: Sequence[Column], spellings: Mapping[str, str]) -> ClickHouseTable:
        """Returns columns with their ClickHouse types. They may have been edited since, and have the last word."""
        values = {}
        for name, kind in ((col.name, col.type) for col in columns):
            declared = parse_type(spellings[name])._replace(name=kind) if name in spellings else Type(kind)
            values[name] = column("", declared)
        return ClickHouseTable(values, is_native=not spellings)


def _spellings(result: ClickHouseTable) -> dict[str, str]:
    """Returns the types that a pipe that is pushed later needs to know of this result."""
    return {} if result.is_native else {name: type_spelling(value) for name, value in result.columns.items()}


def _endpoint(spec: Spec, pipe: AirfoldPipe) -> str | None:
    return {"true": spec.name, "false": None}.get(pipe.publish.lower(), pipe.publish) if pipe.publish else None


def _has_default(param: AirfoldParam) -> bool:
    """An empty default is a value only for text. For the other types it says that there is none."""
    return bool(param.default) or (param.default == "" and _type_of(param) == "string" and not param.is_required)


def _unset(pipe: AirfoldPipe) -> dict[str, str]:
    """Returns the params that may have no value, each with what a condition then takes it for."""
    optional = [param for param in pipe.params or () if not param.is_required]
    return {param.name: "none" if param.default is None else "''" for param in optional if not _has_default(param)}


def _type_of(param: AirfoldParam) -> str:
    if (kind := _SPELLINGS.get(param.type.lower(), param.type.lower())) not in PARAM_TYPES:
        raise FlowletsError(f"the param {param.name!r} has the unknown type {param.type!r}", suggest(kind, PARAM_TYPES))
    return kind


def _param(param: AirfoldParam) -> Toml:
    kind = _type_of(param)
    ours = Param.parse({"name": param.name, "type": _OUR_TYPES.get(kind, kind), "description": param.description or ""})
    return ours.table() | ({"default": ours.argument(param.default).written()} if _has_default(param) else {})
