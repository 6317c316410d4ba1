"""Turns a dbt project's seeds, models and tests into sources and pipelines."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flowlets.build.binding import bound
from flowlets.build.planning import planning
from flowlets.build.stored import source_text
from flowlets.importers.dbt.checks import DataTests, tests_in
from flowlets.importers.dbt.manifest import compiled_sql
from flowlets.importers.dbt.pipelines import DbtPipeline
from flowlets.importers.dbt.project import DbtFile, DbtFiles, DbtPackage, first_document
from flowlets.importers.dbt.relations import DbtColumn, DbtRelation, DbtTable
from flowlets.importers.dbt.rendering import NeedsDbt, Renderer, Rendering
from flowlets.importers.dbt.sandbox import as_truth
from flowlets.importers.dbt.seeds import read_seed
from flowlets.importers.file_reads import FileSources
from flowlets.importers.incoming import Incoming, ReadsAbsent, Staging, as_identifier, renamed
from flowlets.importers.sql import PushedQuery, over_streams, step_tables
from flowlets.importers.yaml_files import YamlPart
from flowlets.model.errors import FlowletsError, Location, NotFound
from flowlets.model.names import quote_name, quote_text, to_identifier
from flowlets.model.pipeline import Pipeline
from flowlets.model.source import Source
from flowlets.model.tables import Column
from flowlets.project.catalog import FileKind, Loaded
from flowlets.project.documents import document
from flowlets.project.graph import Node

_VIEWS = ("view", "ephemeral")
_HOOKS = ("pre_hook", "post_hook", "sql_header")
_NOT_CARRIED = ("exposures", "metrics", "semantic_models", "saved_queries", "unit_tests", "snapshots", "functions")
_OF_A_PACKAGE = "a part of a package"
_NO_YAML = YamlPart(None, Location(), {})
_MOST_ROWS = 10_000  # of a query that a template runs


@dataclass(eq=False)
class _Resource:
    """A model or a seed."""

    file: DbtFile
    properties: YamlPart
    is_started: bool = False
    is_enabled: bool = True


def from_dbt(staging: Staging, files: DbtFiles, variables: Mapping[str, object], target: str | None) -> None:
    _DbtImport(staging, files, variables, target).run()


class _DbtImport:
    """Takes each model when it is first needed, so that a template can ask about those that it reads."""

    def __init__(self, staging: Staging, files: DbtFiles, variables: Mapping[str, object], target: str | None) -> None:
        self._staging = staging
        self._root = DbtPackage.at(files.root).find_files() if files.root else DbtPackage.of_files(files.loose)
        self._packages = [self._root, *self._root.installed()]
        self._chosen = [Path(os.path.abspath(path)) for path in files.chosen]
        self._is_whole = files.root in files.chosen
        self._header = f"# From the dbt project {to_identifier(self._root.name)}. The next push replaces this file.\n"
        self._header = self._header if files.root else ""
        self._renderer = Renderer(self._packages, self, variables, target)
        self._resources: dict[str, _Resource] = {}
        self._tables: dict[tuple[str, str], tuple[YamlPart, YamlPart, DbtPackage]] = {}  # of dbt's sources
        self._streams: dict[tuple[str, str], str] = {}  # the source here of each of those that is read
        self._latest: dict[str, str] = {}  # of the models that have versions
        self._snapshots: set[str] = set()
        self._views: dict[str, DbtPipeline] = {}  # each model so far as a view, by its file
        for package in reversed(self._packages):
            self._list_resources(package)
        names = {as_identifier(name).lower() for name in self._resources}
        self._tests = DataTests(staging, self._renderer, self._header, self._files, names)

    def run(self) -> None:
        own = [resource for resource in self._resources.values() if self._is_chosen(resource.file)]
        for resource in sorted(own, key=lambda resource: resource.file.kind != "seed"):
            self._take(resource)
        for resource in self._resources.values() if self._is_whole else ():  # those of packages that nothing reads
            with self._staging.optionally(_OF_A_PACKAGE):
                self._take(resource)
        for file in (file for package in self._packages for file in package.of_kind("test", ".sql")):
            if self._is_whole or self._is_chosen(file):
                self._tests.add_singular(file, self._config(file, _NO_YAML))
        for key, stream in list(self._streams.items()):
            if key in self._tables:
                self._tests.take(self._tables[key][1], stream, self._tables[key][2], ())
        self._tests.add_waiting()
        self._name_the_rest()
        if self._is_whole:
            self._remove_what_is_gone()

    def ref(self, name: str, version: object = None) -> DbtRelation:
        key = self._latest.get(name, name) if version is None else f"{name}_v{version}"
        stream = as_identifier(key)
        is_here = self._staging.file_before("source", stream) or self._staging.file_before("pipeline", stream)
        if (resource := self._resources.get(key)) and (self._is_whole or self._is_chosen(resource.file) or not is_here):
            self._take(resource)
            if not resource.is_enabled:
                raise FlowletsError(f"it reads {name!r}, which is disabled")
        elif key in self._snapshots and not is_here:
            raise ReadsAbsent(key)
        if stream.lower() in self._staging.absent:
            raise ReadsAbsent(key)
        return DbtRelation(stream)

    def has(self, name: str) -> bool:
        if resource := self._resources.get(name):
            self._take(resource)
        project = self._staging.overlaid
        return bool(project.catalog.find("source", name) or project.catalog.find("pipeline", name))

    def source(self, source: str, table: str) -> DbtRelation:
        if (source, table) not in self._streams:
            self._streams[source, table] = self._source_for(source, table)
        return DbtRelation(self._streams[source, table])

    def declared_sources(self) -> list[tuple[str, str]]:
        return list(self._tables)

    def columns(self, sql: str) -> list[DbtColumn]:
        return [DbtColumn(*column) for column in self._ask(sql, with_rows=False)[0]]

    def rows(self, sql: str) -> DbtTable:
        return DbtTable(*self._ask(sql, with_rows=True))

    def _ask(self, sql: str, *, with_rows: bool) -> tuple[tuple[Column, ...], list[tuple[str | None, ...]]]:
        """Answers a template's query. The models so far count as views, so that no target is written."""
        staging = self._staging
        steps = PushedQuery(over_streams(sql, self._files(Location()).name_for), form="whole").steps
        asked = Pipeline.parse({"steps": step_tables(steps)})
        hidden = dict.fromkeys(
            filter(None, (staging.file_before("source", view.name) for view in self._views.values()))
        )
        project = staging.overlaid.with_files({**{file: view.text for file, view in self._views.items()}, **hidden})
        try:
            with planning(project, staging.job, binding_only=not with_rows) as session:
                result = bound(session, Loaded("query", asked, Location())).result()
                rows = session.run.peek(result, _MOST_ROWS + 1) if with_rows else []
        except FlowletsError as error:
            view = self._views.get(file := str(error.place.file))
            if view and (query := view.query.after(error)):
                self._views[file] = replace(view, query=query)
                return self._ask(sql, with_rows=with_rows)
            raise NeedsDbt(f"the template's own query fails: {error.cause}", error.fix) from None
        if len(rows) > _MOST_ROWS:
            raise NeedsDbt(f"the template's own query gives more than {_MOST_ROWS:,} rows, which is the limit")
        return result.columns, rows

    def _list_resources(self, package: DbtPackage) -> None:
        described: dict[str, YamlPart] = {}
        for file in package.property_files():
            what = "" if package is self._root else _OF_A_PACKAGE
            with self._staging.optionally(what), self._staging.collecting(Location(str(file.path))):
                described |= self._read_properties(first_document(file.place), file)
        own: dict[str, DbtFile] = {}
        for file in (*package.of_kind("seed", ".csv"), *package.of_kind("model", ".sql", ".py")):
            if file.name in own and not self._is_on(self._config(file, _NO_YAML)):
                continue
            other = own.get(file.name)
            if other and self._is_on(self._config(other, _NO_YAML)):
                cause = f"the name {file.name!r} is already used by {other.path}"
                self._staging.refuse(FlowletsError(cause, "rename one", Location(str(file.path))))
            own[file.name] = file
            self._resources[file.name] = _Resource(file, described.get(file.name) or _NO_YAML)
        for name, entry in described.items() if package is self._root and self._is_whole else ():
            if name not in own and not entry.at("versions").value:
                self._staging.leave_out(entry.place, f"the properties of {name}, which is not a model or a seed")
        for file in package.of_kind("snapshot", ".sql"):
            self._snapshots.update(re.findall(r"\{%-?\s*snapshot\s+(\w+)", file.place.text))

    def _read_properties(self, top: YamlPart, file: DbtFile) -> dict[str, YamlPart]:
        """Returns what a YAML file says of each model and seed, and notes its sources."""
        described = {}
        for entry in (*top.at("models").items(), *top.at("seeds").items()):
            described[name := str(entry.at("name").value)] = entry
            versions = {str(part.at("v").value): part.at("defined_in").value for part in entry.at("versions").items()}
            for number, own_file in versions.items():
                described[own_file or f"{name}_v{number}"] = entry
            if versions and not any(other.name == name for other in file.package.files):
                latest = str(entry.at("latest_version").value or max(versions, key=lambda text: (len(text), text)))
                self._latest[name] = versions.get(latest) or f"{name}_v{latest}"
        for source in top.at("sources").items():
            for table in source.at("tables").items():
                self._tables[str(source.at("name").value), str(table.at("name").value)] = source, table, file.package
        self._snapshots.update(str(entry.at("name").value) for entry in top.at("snapshots").items())
        for key in _NOT_CARRIED if self._is_chosen(file) else ():
            if entries := top.at(key).items():
                names = ", ".join(str(entry.at("name").value) for entry in entries)
                self._staging.leave_out(top.at(key).place, f"the {key.replace('_', ' ')} {names}")
        return described

    def _is_chosen(self, file: DbtFile) -> bool:
        path = Path(os.path.abspath(file.path))
        return file.package is self._root and (
            self._is_whole or not self._chosen or any(map(path.is_relative_to, self._chosen))
        )

    def _config(self, file: DbtFile, properties: YamlPart) -> dict[str, Any]:
        path = (file.package.name, *file.folders, file.name)
        config = file.package.configs(f"{file.kind}s", path) | (
            file.package.configs("data_tests", path) if file.kind == "test" else {}
        )
        own = {str(key).replace("-", "_"): value for key, value in properties.at("config").table().items()}
        types = {**(config.get("column_types") or {}), **(own.get("column_types") or {})}
        config |= {**own, "column_types": types}
        return config if file.package is self._root else config | self._root.configs(f"{file.kind}s", path)

    def _value(self, given: Any, package: DbtPackage | None = None) -> Any:
        return self._renderer.value(given, Rendering("", package or self._root, {}))

    def _is_on(self, config: Mapping[str, Any]) -> bool:
        return as_truth(self._value(config.get("enabled", True)))

    def _text(self, part: YamlPart) -> str:
        """Renders a description. One that cannot be rendered stays as it is written."""
        text = str(part.at("description").value or "")
        with suppress(FlowletsError):
            text = str(self._value(text))
        return text.strip()

    def _column_texts(self, properties: YamlPart) -> dict[str, str]:
        columns = properties.at("columns").items()
        return {str(column.at("name").value): text for column in columns if (text := self._text(column))}

    def _take(self, resource: _Resource) -> None:
        if resource.is_started:
            return
        resource.is_started, file = True, resource.file
        self._staging.job.raise_if_cancelled()
        with self._staging.collecting(Location(str(file.path), line=1), as_identifier(file.name)):
            config = self._config(file, resource.properties)
            if file.path.suffix == ".sql":
                self._add_model(resource, config)
            elif not self._is_on(config):
                resource.is_enabled = False
            elif file.kind == "seed":
                self._add_seed(resource, config)
            else:
                is_here = self._staging.file_before("source", file.name)
                self._staging.leave_out(Location(str(file.path)), "a Python model", *([] if is_here else [file.name]))

    def _add_seed(self, resource: _Resource, config: dict[str, Any]) -> None:
        file, staging = resource.file, self._staging
        name = renamed(file.name, file.place, staging.job)
        texts = {column.lower(): text for column, text in self._column_texts(resource.properties).items()}
        settings = self._value({key: config.get(key) for key in ("delimiter", "column_types", "fast")})
        seed = read_seed(staging, file.path, settings, texts)
        real, root = file.path.resolve(), staging.project.root.resolve()
        is_inside = real.is_relative_to(root)
        path = real.relative_to(root) if is_inside else Path("data", to_identifier(self._root.name), file.path.name)
        description, folder = self._text(resource.properties), _folder_of(file)
        text = self._header + source_text(Source.parse({"path": str(path), "description": description, **seed.keys}))
        own = f"{name}_csv" if seed.casts else name
        staging.add(Incoming("source", own, text, file.place, {}, folder, data=None if is_inside else real))
        if seed.casts:
            cells = ", ".join(f"{sql} AS {quote_name(key)}" for key, sql in seed.casts.items())
            query = PushedQuery(f"SELECT * REPLACE ({cells}) FROM {quote_name(own)}")
            staging.add(DbtPipeline(name, file.place, query, self._header, folder, "view", description).incoming())
            if self._is_ours("source", name):
                staging.remove(Node("source", name))
        if changed := [*seed.casts, *seed.padded]:
            staging.job.notice(f"{file.path}: as in dbt, the types of {', '.join(changed)} may round or shorten values")
        self._name_hooks(file, config)
        self._tests.take(resource.properties, name, file.package, file.folders)

    def _add_model(self, resource: _Resource, config: dict[str, Any]) -> None:
        file, staging = resource.file, self._staging
        rendering = Rendering(as_identifier(file.name), file.package, config)
        if not self._is_on(config) and "enabled" not in file.place.text:
            resource.is_enabled = False
            return
        try:
            sql = self._model_sql(file, rendering)
        except FlowletsError:
            if self._is_on(config):  # which its own config() may have changed
                raise
        resource.is_enabled = self._is_on(config)
        if not resource.is_enabled:
            return
        name = renamed(file.name, file.place, staging.job)
        self._require_free(name)
        texts = self._column_texts(resource.properties)
        pipeline = DbtPipeline(
            name,
            file.place,
            PushedQuery(over_streams(sql, self._files(file.place).name_for)),
            self._header,
            _folder_of(file),
            "view" if str(self._value(config.get("materialized") or "view")) in _VIEWS else "table",
            self._text(resource.properties),
            "\n".join(f"{column}: {' '.join(text.split())}" for column, text in texts.items()),
        )
        contract = config.get("contract")
        if pipeline.kind == "table" and isinstance(contract, dict) and as_truth(self._value(contract.get("enforced"))):
            pipeline = replace(pipeline, contract=self._contract(resource.properties))
        checks = self._tests.take(resource.properties, name, file.package, file.folders, inline=True)
        written = staging.add(replace(pipeline, checks=checks, kept_mode=self._kept_mode(pipeline)).incoming())
        self._views[written] = replace(pipeline, kind="view")
        self._name_hooks(file, config)
        if frozen := ", ".join(rendering.frozen):
            staging.job.notice(f"{file.path}: rendered once, with {frozen}; push again when that changes")

    def _contract(self, properties: YamlPart) -> dict[str, str]:
        """Returns the columns, with their types, that dbt creates a table with."""
        columns = properties.at("columns").items()
        return {str(column.at("name").value): str(self._value(column.at("data_type").value)) for column in columns}

    def _kept_mode(self, model: DbtPipeline) -> dict[str, Any] | None:
        """A view that someone has made an endpoint stays one, and a model pushed by itself keeps any mode."""
        if not (file := self._staging.file_before("pipeline", model.name)):
            return None
        with suppress(FlowletsError):
            old = self._staging.project.catalog.read_pipeline(file).value
            is_endpoint = old.publish and not old.private
            if (is_endpoint and model.kind == "view") or (
                not self._root.root and (is_endpoint or old.to not in (None, model.name))
            ):
                return {"publish": old.publish, "to": old.to}
        return None

    def _model_sql(self, file: DbtFile, rendering: Rendering) -> str:
        try:
            return self._renderer.render(file.place, rendering)
        except NeedsDbt as error:
            return compiled_sql(self._root, file, rendering, self, error)

    def _require_free(self, model: str) -> None:
        project, file = self._staging.project, self._staging.file_before("source", model)
        if not file or self._is_ours("source", model) or project.catalog.read_source(file).value.generated:
            return
        if not project.graph().writer_of(model):
            fix = f"rename that source; for source('shop', '{model}') the name shop_{model} is found too"
            raise FlowletsError(f"{file} has the name of this model", fix)

    def _source_for(self, source: str, table: str) -> str:
        """Finds or adds the source that stands for one of dbt's."""
        staging = self._staging
        group, own, package = self._tables.get((source, table), (_NO_YAML, _NO_YAML, self._root))
        identifier = str(self._value(own.at("identifier").value or table, package))
        long_name, seed = to_identifier(f"{source}_{table}"), self._resources.get(identifier)
        seed = seed if seed and seed.file.kind == "seed" else None
        is_shared = not seed and (table in self._resources or Counter(name for _, name in self._tables)[table] > 1)
        names = [long_name] if is_shared else [long_name, as_identifier(identifier), as_identifier(table)]
        tables = [
            part.table()
            for holder in (group, own)
            for part in (holder.at("meta"), holder.at("config"), holder.at("config").at("meta"))
        ]
        location = {key: value for found in tables for key, value in found.items()}.get("external_location")
        schema = group.at("schema").value or source
        if seed and not location and self._is_on(self._config(seed.file, seed.properties)):
            return self.ref(identifier).name
        for name in names:
            known = staging.overlaid.catalog.find("source", name)
            if known and (staging.find("source", name) or not self._is_ours("source", name)):
                return known
        if location:
            fields = {"name": table, "identifier": identifier, "schema": schema}
            template = str(self._value(location, package))
            read = re.sub(r"\{(\w+)\}", lambda field: str(fields.get(field[1], field[0])), template)
            is_sql = "(" in read or read.startswith("'")
            return self._files(own.place).name_for(read if is_sql else quote_text(read), names[-1])
        if seed:  # it is disabled, as the seeds that stand in for a sample's raw tables often are
            self._add_seed(seed, self._config(seed.file, seed.properties))
            return as_identifier(identifier)
        if database := self._renderer.database_file(Rendering("", package, {})):
            path, schema = os.path.relpath(database, staging.project.root), self._value(schema)
            text = self._header + document({"path": path, "table": f"{schema}.{identifier}"})
            staging.add(Incoming("source", names[-1], text, own.place if own.value else Location(str(database)), {}))
            return names[-1]
        if not is_shared and staging.overlaid.graph().pipeline_named(table):
            return table
        fix = f"add it first, from a file or a database: flowlets add FILE --name {names[-1]}"
        raise NotFound(f"there is no source {names[-1]!r} for source('{source}', '{table}')", fix)

    def _files(self, origin: Location) -> FileSources:
        return FileSources(self._staging, self._root.root or self._staging.project.root, origin, self._header)

    def _name_hooks(self, file: DbtFile, config: Mapping[str, Any]) -> None:
        if hooks := [key for key in _HOOKS if config.get(key)]:
            self._staging.leave_out(Location(str(file.path)), f"its {' and '.join(hooks)}")

    def _name_the_rest(self) -> None:
        staging, settings = self._staging, self._root.settings
        for kind, what in (("snapshot", "a snapshot; see the starter scd2"), ("analysis", "an analysis")):
            for file in filter(self._is_chosen, self._root.of_kind(kind, ".sql")):
                staging.leave_out(Location(str(file.path)), what)
        if not self._is_whole:
            return
        for key in ("on-run-start", "on-run-end"):
            if settings.at(key).value:
                staging.leave_out(settings.at(key).place, f"the hooks of {key}")
        for group in {id(group.value): group for group, *_ in self._tables.values()}.values():
            holders = [holder for part in (group, *group.at("tables").items()) for holder in (part, part.at("config"))]
            if any(holder.at("freshness").value for holder in holders):
                what = f"the freshness of {group.at('name').value}; give each source the key `fresh`"
                staging.leave_out(group.place, what)
        unread = {key: table for key, (_, table, _) in self._tables.items() if key not in self._streams}
        if names := ", ".join(".".join(key) for key, table in unread.items() if any(tests_in(table, ""))):
            staging.leave_out(Location(settings.file.file), f"the tests of sources that no model reads: {names}")
        disabled = (name for name, resource in self._resources.items() if not resource.is_enabled)
        if names := ", ".join(name for name in disabled if not staging.find("source", name)):
            staging.leave_out(Location(settings.file.file), f"what is disabled: {names}")

    def _remove_what_is_gone(self) -> None:
        """Removes what an earlier push made of models, seeds and tests that the project no longer has."""
        staging = self._staging
        graph = staging.project.graph()
        for node in graph.nodes:
            is_gone = not staging.find(*node) and node.name.lower() not in staging.absent
            if is_gone and self._is_ours(*node):
                staging.remove(node)
                target = graph.targets.get(node.name) if node.kind == "pipeline" else None
                if target and staging.file_before("source", target) and not staging.find("source", target):
                    staging.remove(Node("source", target))

    def _is_ours(self, kind: FileKind, name: str) -> bool:
        file = self._staging.file_before(kind, name)
        return bool(self._header and file and str(self._staging.text_of(file)).startswith(self._header))


def _folder_of(file: DbtFile) -> str:
    return "/".join(map(as_identifier, file.folders))
