"""Reads Airfold's YAML: a source has `cols`, and a pipe has `nodes`. A file can hold several, between lines of ---."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from pydantic import Field

from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.types import parse_type
from flowlets.importers.incoming import name_for
from flowlets.model import limits
from flowlets.model.base import Identifier, Model
from flowlets.model.errors import FlowletsError, Location, TooLarge, error_context
from flowlets.model.job import Job
from flowlets.project.documents import document, pair, refuse_deep


class AirfoldSource(Model):
    name: str | None = None
    type: str = "Table"
    description: str | None = None
    cols: dict[str, str] = Field(min_length=1)
    settings: Any = None


class AirfoldNode(Model):
    name: Identifier
    sql: str
    description: str | None = None


class AirfoldParam(Model):
    name: Identifier
    type: str = "string"
    default: str | None = None
    description: str | None = None
    required: bool = False


class AirfoldPipe(Model):
    name: str | None = None
    type: str = "Pipe"
    description: str | None = None
    nodes: list[AirfoldNode] = Field(min_length=1)
    params: list[AirfoldParam] | None = None
    to: Identifier | None = None
    publish: str | None = None
    refresh: Any = None
    settings: Any = None


class Spec(NamedTuple):
    name: str
    value: AirfoldSource | AirfoldPipe
    place: Location


class _Loader(yaml.SafeLoader):
    """Loads YAML. Every scalar but null is text: YAML would make `no` false, `010` eight and `1.10` a float."""

    yaml_implicit_resolvers = {
        start: [resolver for resolver in resolvers if resolver[0].endswith(":null")]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    _values = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._values += 1
        limits.at_most(self._values, limits.YAML_VALUES, "keys and values")
        if self.check_event(yaml.AliasEvent):  # a few of them can stand for gigabytes
            raise yaml.MarkedYAMLError(problem="aliases (*name) are not supported", problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {name!r} is given twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def specs_in(file: Location, job: Job) -> Iterator[Spec]:
    place = Location(file.file)
    documents = [item for table in _documents(file) for item in (table if isinstance(table, list) else [table])]
    if not (documents := [table for table in documents if table is not None]):
        raise FlowletsError("the file is empty", place=place)
    for table in documents:
        with error_context(place):
            refuse_deep(table)
            if not isinstance(table, dict) or not table.keys() & {"cols", "nodes"}:
                raise FlowletsError("a source has `cols` and a pipe has `nodes`, and this has neither")
            value = AirfoldSource.parse(table) if "cols" in table else AirfoldPipe.parse(_with_names(table))
        yield Spec(name_for(value.name, place, job), value, place)


def _documents(file: Location) -> list[Any]:
    try:
        with error_context(Location(file.file)):
            return list(yaml.load_all(file.text, _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise FlowletsError(f"not valid YAML: {error.problem}", place=Location(file.file, line=line)) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # the last three from tags like !!int
        cause = re.sub(r"\s+in \".*", "", str(error), flags=re.DOTALL)
        raise FlowletsError(f"not valid YAML: {cause}", place=Location(file.file)) from None
    except RecursionError:
        raise TooLarge("the YAML is nested too deeply", place=Location(file.file)) from None


def _with_names(pipe: dict[str, Any]) -> dict[str, Any]:
    """Moves each node's name into its table. A node is written `name: {sql, description}`."""
    nodes = pipe["nodes"]
    nodes = [{name: node} for name, node in nodes.items()] if isinstance(nodes, dict) else nodes
    return {**pipe, "nodes": [_named(node) for node in nodes] if isinstance(nodes, list) else nodes}


def _named(node: object) -> object:
    if not isinstance(node, dict) or not node or "name" in node:
        return node
    (name, inside), *beside = node.items()
    if inside is None:  # its keys stand level with its name
        return {"name": name, **dict(beside)}
    return {"name": name, **(inside if isinstance(inside, dict) else {"sql": inside}), **dict(beside)}


_KEEP_EVERY_ROW = ("mergetree", "log", "tinylog", "stripelog", "memory")
_FOLD_ROWS = ("aggregatingmergetree", "summingmergetree")  # as a target's own aggregate does


def source_text(spec: Spec, source: AirfoldSource, job: Job, timezone: str, *, is_target: bool) -> str:
    with error_context(spec.place):
        if source.type.lower() != "table":
            raise Unsupported(f"a source of the type {source.type}")
        _check_settings(source, is_target=is_target)
    if source.settings:
        job.notice(f"{spec.place.file}: the settings of {spec.name!r} are about storage, and were left out")
    columns = {}
    for name, text in source.cols.items():
        with error_context(spec.place.at(label=f"column {name!r}")):
            declared = parse_type(text)
            if declared.zone not in (None, timezone):
                fix = f'set timezone = "{declared.zone}" in flowlets.toml, or take the zone out of the type'
                raise Unsupported(f"a column in the zone {declared.zone}, in a project in {timezone},", fix)
        columns[name] = declared.name
    head = document({"description": source.description.strip()} if source.description else {})
    tables = {"columns": columns, "clickhouse": source.cols}
    sections = (f"[{key}]\n" + "".join(pair(*item) for item in table.items()) for key, table in tables.items())
    return "\n".join(filter(None, [head, *sections]))


def _check_settings(source: AirfoldSource, *, is_target: bool) -> None:
    """Refuses settings that change a source's rows.

    They are a table, or the text of ClickHouse's ENGINE clause, or a list of such lines.
    """
    settings = source.settings
    if isinstance(settings, dict):
        engine, words = str(settings.get("engine") or ""), " ".join(f"{key} {part}" for key, part in settings.items())
    else:
        engine = words = " ".join(map(str, settings)) if isinstance(settings, list) else str(settings or "")
    named = re.match(r"\s*(?:ENGINE\s*=?\s*)?(?!ORDER|PARTITION|PRIMARY|SETTINGS)(\w+)", engine, re.IGNORECASE)
    kind = re.sub("^(replicated|shared)", "", named[1].lower()) if named else "mergetree"
    if named and kind not in _KEEP_EVERY_ROW and not (is_target and kind in _FOLD_ROWS):
        fix = "use MergeTree, and say in a pipeline (with dedupe or aggregate) which rows count"
        fix = "push it with the pipe that writes to it" if kind in _FOLD_ROWS else fix
        raise Unsupported(f"the engine {named[1]}, which changes or drops rows,", fix)
    if re.search(r"(?<![`\w])TTL\s", words, re.IGNORECASE):
        raise Unsupported("a TTL, which drops rows,", "leave it out, and filter by time in the pipes that read it")
