"""Reads Airfold's YAML: a source has `cols`, and a pipe has `nodes`. A file can hold several, between lines of ---."""

from __future__ import annotations

from typing import Any, NamedTuple

from pydantic import Field

from flowlets.importers.incoming import name_for, renamed
from flowlets.importers.yaml_files import YamlPart
from flowlets.model.base import Identifier, Model
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.job import Job

# The kinds of source that Airfold fills itself, each with the key that says from where.
CONNECTORS = {
    "s3": "S3",
    "postgres_cdc": "PostgreSQL",
    "postgres": "PostgreSQL",
    "mysql": "MySQL",
    "snowflake": "Snowflake",
    "kafka": "Kafka",
    "bigquery": "BigQuery",
}


class AirfoldSource(Model):
    name: str | None = None
    type: str = "Table"
    description: str | None = None
    cols: dict[str, str] = Field(min_length=1)
    settings: Any = None
    connector: dict[str, Any] = {}  # what stands under the key of its kind


class AirfoldNode(Model):
    name: str
    sql: str
    description: str | None = None


class AirfoldParam(Model):
    name: Identifier
    type: str = "string"
    default: str | None = None
    description: str | None = None
    required: str | None = None

    @property
    def is_required(self) -> bool:
        return str(self.required).lower() in ("true", "yes")


class AirfoldPipe(Model):
    name: str | None = None
    type: str = "Pipe"
    description: str | None = None
    nodes: list[AirfoldNode] = Field(min_length=1)
    params: list[AirfoldParam] | None = None
    to: str | None = None
    publish: str | None = None
    refresh: Any = None
    settings: Any = None


class Spec(NamedTuple):
    name: str
    value: AirfoldSource | AirfoldPipe
    part: YamlPart

    @property
    def place(self) -> Location:
        return self.part.place


def spec_of(part: YamlPart, job: Job) -> Spec:
    table = part.value
    if not isinstance(table, dict) or not table.keys() & {"cols", "nodes"}:
        raise FlowletsError("a source has `cols` and a pipe has `nodes`, and this has neither")
    table = {key: value for key, value in table.items() if key != "version"}
    try:
        value = (
            AirfoldSource.parse(_with_connector(table)) if "cols" in table else AirfoldPipe.parse(_with_names(table))
        )
    except FlowletsError as error:
        error.place = part.place_of(*error.place.keys)._replace(labels=error.place.labels)
        raise
    return Spec(renamed(value.name, part.file, job) if value.name else name_for(None, part.file, job), value, part)


def _with_connector(source: dict[str, Any]) -> dict[str, Any]:
    """Puts aside the keys of a source that is no plain table, which is judged by its kind."""
    key = next((key for key in CONNECTORS if key in source), None)
    if not key and str(source.get("type") or "Table").lower() == "table":
        return source
    own = {name: value for name, value in source.items() if name in AirfoldSource.model_fields}
    settings = source[key] if key and isinstance(source[key], dict) else {}
    return {**own, "type": CONNECTORS[key] if key else source["type"], "connector": settings}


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
