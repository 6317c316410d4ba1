"""Adds and tries connections, lists their tables, and makes sources of them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import starmap
from pathlib import Path, PurePosixPath

from flowlets.authoring.sources import Added, definition_file, path_in, suggested_name
from flowlets.build.pull import pull_sources
from flowlets.connectors import registry
from flowlets.connectors.base import PulledConnector, interruptible
from flowlets.connectors.databases.copies import transfer_cursor
from flowlets.connectors.databases.driver import TableInfo, naming, opened
from flowlets.disk import write_file
from flowlets.model.connection import Connection, passwords_in
from flowlets.model.errors import NOWHERE, FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import identifier, scheme_of, to_identifier
from flowlets.model.source import Source
from flowlets.project.catalog import Loaded
from flowlets.project.documents import pair
from flowlets.project.project import SETTINGS_FILE, Project


def is_database(file: Path) -> bool:
    """Tell whether a file is a SQLite or DuckDB database, and so has tables to choose from."""
    return registry.database_kind(file) in ("sqlite", "duckdb")


def place_of(project: Project, file: str | None, connection: str | None) -> Source:
    """Say where a database or a bucket is, as a source does. It is not yet a whole definition."""
    if file and registry.is_database_url(file):
        fix = f"{registry.how_to_connect('db')}, and run `flowlets add --connection db`"
        raise FlowletsError("a database's URL goes in a connection, which keeps its password out of the project", fix)
    path = file if file is None or scheme_of(file) else path_in(project, Path(file))
    return Source().but(path=path, connection=connection)


def tables(project: Project, job: Job, place: Source) -> list[TableInfo]:
    """Connect to the database of `place`, and list the tables and views that can be read."""

    def listed() -> list[TableInfo]:
        with (
            transfer_cursor(project, job) as cursor,
            opened(project, place, cursor, job) as driver,
            naming(place, driver),
        ):
            driver.connect([])
            return driver.tables()

    with job.doing(f"connecting to {place.address}"):
        return interruptible(job, listed)


def add_pulled(project: Project, job: Job, source: Source, name: str | None = None, *, replace: bool = False) -> Added:
    """Pull a table, a query or a bucket's files, and if that goes well write the source."""
    source = Source.parse(source.table())
    name = identifier(name) if name is not None else name_for(source)
    definition_file(project, name, replace)  # before a long read
    connector = registry.connector(project, Loaded(name, source, NOWHERE))
    if not isinstance(connector, PulledConnector):
        raise FlowletsError(f"only Spark reads {source.path}", f"write sources/{name}.toml by hand")
    for result in pull_sources(project, job, [connector]):
        if result.error:
            raise result.error
    scan = connector.scan(job)
    with project.lock():
        definition = definition_file(project, name, replace)
        write_file(project.root / definition, _text(source))
    return Added(name, definition, source, scan.columns, scan.rows or 0)


def name_for(source: Source) -> str:
    if source.query:
        raise FlowletsError("a query needs a name", "add --name")
    if source.table_name:
        return to_identifier(source.table_name.rpartition(".")[2])
    return suggested_name(Path(PurePosixPath((source.path or "").rpartition("://")[2])))


def add_connection(project: Project, job: Job, name: str, connection: Connection) -> list[TableInfo]:
    """Try a connection, and if it answers append it to flowlets.toml. Returns its tables; a bucket is not tried."""
    is_plain = isinstance(connection.url, str) and passwords_in(connection.url)
    if is_plain or isinstance(connection.password, str) or isinstance(connection.key, str):
        fix = "put it in an environment variable, and give that variable's name"
        raise FlowletsError(f"{SETTINGS_FILE} is shared, so a password does not belong in it", fix)
    _require_free(project, identifier(name))
    trial = project.with_connections({name: connection})
    is_bucket = scheme_of(connection.value("url")) == "s3"
    found = [] if is_bucket else tables(trial, job, Source().but(connection=name))
    with project.lock():
        _require_free(project, name)
        write_file(project.root / SETTINGS_FILE, settings_text_with(project, {name: connection}))
    project.settings = trial.settings
    return found


def settings_text_with(project: Project, connections: Mapping[str, Connection]) -> str:
    """Return the text of flowlets.toml with more connections at its end."""
    text = project.catalog.open(SETTINGS_FILE).text
    for name, connection in connections.items():
        text = f"{text.rstrip()}\n\n[connections.{name}]\n" + "".join(starmap(pair, connection.table().items()))
    return text


def _require_free(project: Project, name: str) -> None:
    if name.lower() in map(str.lower, Project(project.root, "").settings.connections):
        raise FlowletsError(f"there is a connection {name!r} already", "choose another name")


def _text(source: Source) -> str:
    """The database has the types, so they are listed only where the user chose one."""
    keys = "".join(pair(key, value) for key, value in source.table().items() if key != "columns")
    columns = "".join(pair(*column) for column in source.table().get("columns", {}).items())
    return keys + (columns and f"\n[columns]\n{columns}")
