"""Chooses the connector of a source and the sink of a write step. Each is imported only when it is used."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from inspect import isabstract, isclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from flowlets.connectors.base import Connector, Sink
from flowlets.model.connection import Connection
from flowlets.model.errors import FlowletsError, Location, NotFound, error_context, suggest
from flowlets.model.names import scheme_of

if TYPE_CHECKING:
    from flowlets.model.pipeline import Write
    from flowlets.model.source import Source
    from flowlets.plan.steps import Output
    from flowlets.project.catalog import Loaded
    from flowlets.project.project import Project

ENTRY_POINTS = "flowlets.connectors"

# A driver is in the module of databases/ that its URL's scheme names, or in an installed package's entry point.
_OTHER_SCHEMES = {"postgresql": "postgres", "mariadb": "mysql", "duckdb": "duckdb_file"}


def connector(project: Project, source: Loaded[Source]) -> Connector:
    found: Connector = _load(_connector_of(project, source.value))(project, source)
    return found


def may_pull(project: Project, summary: Mapping[str, Any]) -> bool:
    """Tell from a source's summary, without loading it, whether it could have a local copy."""
    path = summary.get("path") or ""
    return bool(summary.get("is_database") or scheme_of(path) or _is_delta(project, path))


def sink(project: Project, write: Write) -> Sink:
    found: Sink = _load(_sink_of(write))(project, write)
    return found


def sinks(project: Project, outputs: Sequence[Output]) -> list[Sink]:
    """Return the sink of each write step, if all of them are allowed."""
    found: list[Sink] = []
    for output in outputs:
        with error_context(output.place):
            new = sink(project, output.write)
            if any(overlap(new.address, other.address) for other in found):
                raise FlowletsError(f"two steps write {output.path}", "give each its own path")
            found.append(new)
    return found


def overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def driver(scheme: str | None) -> Any:
    """Return the `Driver` class for a URL's scheme."""
    found = _own_driver(scheme or "")
    if not found and scheme in _installed():
        try:
            found = resolve_name(_installed()[scheme])
        except (ImportError, AttributeError) as error:
            raise FlowletsError(f"cannot load the connector {scheme!r}: {error}", "install its package again") from None
    if not found and scheme == "s3":
        raise FlowletsError("it is a bucket, which has no tables", "give the files' path instead: s3://BUCKET/FOLDER")
    if not found:
        known = ", ".join(f"{name}://" for name in ("postgresql", "mysql", *_installed()))
        raise FlowletsError("its url is not for a supported database", f"start it with one of: {known}")
    return found


def connection_named(project: Project, name: str) -> Connection:
    known = project.settings.connections
    for own, connection in known.items():
        if own.lower() == name.lower():
            return connection
    fix = suggest(name, known) or how_to_connect(name)
    raise NotFound(f"there is no connection {name!r}", fix, Location(keys=("connection",)))


def how_to_connect(name: str) -> str:
    variable = f"{name.upper()}_URL"
    return f'in flowlets.toml, add [connections.{name}] with url = {{ secret = "{variable}" }}; then export {variable}'


def is_database_url(address: str) -> bool:
    scheme = scheme_of(address)
    return scheme is not None and bool(_own_driver(scheme) or scheme in _installed())


def database_kind(path: os.PathLike[str] | str) -> str | None:
    """Tell a SQLite file, a DuckDB file or a Delta table by its contents."""
    if os.path.isdir(os.path.join(path, "_delta_log")):
        return "delta"
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    with open(path, "rb") as file:
        head = file.read(16)
    return "sqlite" if head == b"SQLite format 3\0" else "duckdb" if head[8:12] == b"DUCK" else None


def _connector_of(project: Project, source: Source) -> str:
    scheme = scheme_of(source.path)
    if source.is_stored:
        return "store.connector:StoreConnector"
    if scheme == "s3" and not source.sample:
        return "s3:S3Connector"
    if source.path is None or source.table_name or source.query or (scheme and scheme in _installed()):
        return "databases.copies:DatabaseConnector"
    if scheme:
        return "spark_samples:SparkConnector"
    return "databases.copies:DatabaseConnector" if _is_delta(project, source.path) else "files:FileConnector"


def _is_delta(project: Project, path: str) -> bool:
    return bool(path) and os.path.isdir(os.path.join(project.root, os.path.expanduser(path), "_delta_log"))


def _sink_of(write: Write) -> str:
    if write.table_name:
        return "databases.writes:TableSink"
    if scheme_of(write.path) == "s3":
        return "s3:S3Sink"
    if scheme_of(write.path):
        raise FlowletsError(f"only Spark writes to {write.path}", 'set engine = "spark"')
    return "folders:FolderSink" if write.partition_by else "files:FileSink"


def _own_driver(scheme: str) -> Any:
    name = f"{__package__}.databases.{_OTHER_SCHEMES.get(scheme, scheme)}"
    if not scheme.isidentifier() or not find_spec(name):
        return None
    members = (member for member in vars(import_module(name)).values() if isclass(member) and not isabstract(member))
    base = _load("databases.driver:Driver")
    return next((own for own in members if own.__module__ == name and issubclass(own, base)), None)


def _load(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(import_module(f"{__package__}.{module}"), name)


@cache
def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name.lower(): point.value for point in entry_points(group=ENTRY_POINTS)}
