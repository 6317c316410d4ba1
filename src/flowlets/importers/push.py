"""Runs a push: reads, translates, validates and writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from flowlets.authoring.connections import settings_text_with
from flowlets.disk import explaining
from flowlets.importers.dbt.project import PROJECT_FILE, DbtFiles, dbt_files_among, dbt_root_of
from flowlets.importers.incoming import Incoming, Staging, name_for
from flowlets.importers.sql import from_sql
from flowlets.importers.validation import validate
from flowlets.model.connection import Connection
from flowlets.model.errors import FlowletsError, Location, error_context
from flowlets.model.job import Job
from flowlets.model.pipeline import Pipeline
from flowlets.model.source import Source
from flowlets.project.catalog import FileKind
from flowlets.project.documents import parse_toml, read_text
from flowlets.project.editing import edited
from flowlets.project.graph import Node
from flowlets.project.history import History, author
from flowlets.project.pipelines import save_texts
from flowlets.project.project import SETTINGS_FILE, Project

EXTENSIONS = (".toml", ".sql", ".yaml", ".yml")

Change = Literal["added", "replaced", "unchanged", "removed"]
_WRITTEN = ("added", "replaced")


class Pushed(NamedTuple):
    kind: FileKind | Literal["connection"]
    name: str
    file: str
    change: Change


def push(
    project: Project,
    job: Job,
    files: Sequence[Path | Location],
    *,
    dry_run: bool = False,
    partial: bool = False,
    remote: bool = False,
    dbt_vars: Mapping[str, object] | None = None,
    dbt_target: str | None = None,
) -> list[Pushed]:
    """Adds or replaces definitions, all or none. With `partial`, those that have an error are left out.

    Each of `files` is the path of a file or a folder, or else a file's name with its text.
    """
    if not files:
        raise FlowletsError("there is nothing to push")
    with nullcontext() if dry_run else project.lock():
        staging = Staging(project, job, remote=remote)
        _translate(staging, files, dbt_vars or {}, dbt_target)
        validate(staging, partial=partial)
        for error in (*staging.errors, *staging.stranded):
            staging.leave_out(error.place, error.cause)
        pushed = [Pushed(*node, staging.files[node], _change(staging, node)) for node in staging.files]
        connections = _new_connections(staging)
        if not dry_run:
            changed = [node for node, own in zip(staging.files, pushed, strict=True) if own.change in _WRITTEN]
            _write(staging, changed, connections)
    pushed.sort(key=lambda change: (change.kind != "source", change.file.lower()))
    return [*(Pushed("connection", name, SETTINGS_FILE, "replaced") for name in connections), *pushed]


def _new_connections(staging: Staging) -> dict[str, Connection]:
    """Returns those that the sources which go in need, and tells the user what each needs in turn."""
    sources = (Location(text=own.text) for own in staging.definitions.values() if own.kind == "source")
    used = {parse_toml(source).get("connection") for source in sources} if staging.connections else set()
    connections = {name: connection for name, connection in staging.connections.items() if name in used}
    for name in connections:
        staging.job.notice(f"the connection {name!r} is new: put its database's URL in the variable {name.upper()}")
    return connections


def _translate(
    staging: Staging, given: Sequence[Path | Location], dbt_vars: Mapping[str, object], dbt_target: str | None
) -> None:
    files, dbt_projects = _read(staging, given)
    loose, files = dbt_files_among(files)
    foreign = []
    for file in files:
        path = PurePosixPath(str(file.file))
        with staging.collecting(file, path.stem):
            if path.suffix.lower() == ".toml":
                staging.add(_from_toml(file, staging.job))
            elif path.suffix.lower() == ".sql":
                staging.add(from_sql(staging, file))
            else:
                foreign.append(file)
    for dbt_files in (*dbt_projects, *filter(None, [loose])):
        from flowlets.importers.dbt.definitions import from_dbt

        with staging.collecting(Location(str(dbt_files.root))):
            from_dbt(staging, dbt_files, dbt_vars, dbt_target)
    if foreign:
        from flowlets.importers.airfold.definitions import from_airfold

        from_airfold(staging, foreign)


def _read(staging: Staging, given: Sequence[Path | Location]) -> tuple[list[Location], list[DbtFiles]]:
    """Returns the files that stand alone, with their texts, and the dbt projects of the others."""
    found: list[Path | Location] = []
    chosen: dict[Path, list[Path]] = {}
    for item in given:
        for file in _files_in(item) if isinstance(item, Path) else [item]:
            if isinstance(file, Path) and (root := dbt_root_of(file)):
                chosen.setdefault(root, []).append(file)
            else:
                found.append(file)
    files = []
    for file in dict.fromkeys(found):
        name = str(file if isinstance(file, Path) else file.file)
        with staging.collecting(Location(name), PurePosixPath(name).stem):
            if isinstance(file, Path) and file.is_dir():
                raise FlowletsError(f"the folder holds no {', '.join(EXTENSIONS)} file")
            if PurePosixPath(name).suffix.lower() not in EXTENSIONS:
                raise FlowletsError(f"push takes {', '.join(EXTENSIONS)} files", "for data, use add or ingest")
            files.append(Location(name, text=read_text(file, name)) if isinstance(file, Path) else file)
    return files, [DbtFiles(root, chosen=paths) for root, paths in chosen.items()]


def _files_in(path: Path) -> list[Path]:
    """Lists the definitions in a folder, hidden ones aside. A dbt project, or an empty folder, stands for itself."""

    def walk(folder: Path) -> list[Path]:
        if dbt_root_of(folder):
            return [folder]
        with explaining("read", folder):
            entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
        files = [entry for entry in entries if entry.suffix.lower() in EXTENSIONS and entry.is_file()]
        inner = [file for entry in entries if entry.is_dir() and not entry.is_symlink() for file in walk(entry)]
        return sorted([*(file for file in files if file.name != SETTINGS_FILE), *inner])

    return (walk(path) or [path]) if path.is_dir() else [path.parent if path.name == PROJECT_FILE else path]


def _from_toml(place: Location, job: Job) -> Incoming:
    table = parse_toml(place)
    if table.keys() & {"ops", "inputs"}:
        raise FlowletsError("push takes sources and pipelines, and this is a flowlet or fragment", "use save", place)
    body = {key: value for key, value in table.items() if key != "name"}
    kind: FileKind = "pipeline" if table.keys() & {"steps", "publish", "to", "params", "engine"} else "source"
    (Pipeline if kind == "pipeline" else Source).parse(body, place)
    with error_context(place):
        text = edited(place.text, table, body) if "name" in table else place.text
    return Incoming(kind, name_for(table.get("name"), place, job), text, place)


def _change(staging: Staging, node: Node) -> Change:
    catalog, file = staging.project.catalog, staging.files[node]
    if node not in staging.definitions:
        return "removed"
    if not catalog.exists(file):
        return "added"
    copies = _copy_of(staging, node).items()
    is_same = staging.is_unchanged(node) and all(path.is_file() and path.read_bytes() == data for path, data in copies)
    return "unchanged" if is_same else "replaced"


def _copy_of(staging: Staging, node: Node) -> dict[Path, bytes]:
    """Returns the data file that comes with a source, by where it goes."""
    definition = staging.definitions[node]
    if not definition.data:
        return {}
    with explaining("read", definition.data):
        return {staging.project.root / parse_toml(Location(text=definition.text))["path"]: definition.data.read_bytes()}


def _write(staging: Staging, changed: Sequence[Node], connections: Mapping[str, Connection]) -> None:
    project, pipelines = staging.project, [node for node in changed if node.kind == "pipeline"]
    beside: dict[Path, str | bytes] = {}
    if connections:
        beside[project.root / SETTINGS_FILE] = settings_text_with(project, connections)
    for node in (node for node in changed if node.kind == "source"):
        beside |= {project.root / staging.files[node]: staging.definitions[node].text, **_copy_of(staging, node)}
    texts = {node.name: (None, staging.definitions[node].text) for node in pipelines}
    save_texts(project, texts, "push", beside, {node.name: staging.files[node] for node in pipelines})
    project.settings = project.with_connections(connections).settings
    for node in staging.removed:
        file = staging.files[node]
        if node.kind == "pipeline":  # so that `revert` can bring it back
            History(project.store_folder, node.name).record_found(project.catalog.open(file).text, author(project.root))
        with explaining("delete", file):
            (project.root / file).unlink()
