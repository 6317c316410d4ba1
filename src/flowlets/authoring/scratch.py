"""Opens data that has no project: files, a folder, stdin or a database. A scratch project stands in for a real one."""

from __future__ import annotations

import glob
import hashlib
import os
import shutil
import sys
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import IO, TYPE_CHECKING

from flowlets.authoring.drafts.draft import Ref, Table, changed
from flowlets.disk import explaining, write_file
from flowlets.model import limits
from flowlets.model.errors import FlowletsError, Location, NotFound, suggest
from flowlets.model.job import Job
from flowlets.model.names import scheme_of, to_identifier
from flowlets.project.catalog import file_of
from flowlets.project.documents import document, parse_toml
from flowlets.project.project import SETTINGS_FILE, Project, find_project, open_project, scratch_project

if TYPE_CHECKING:
    from flowlets.model.source import Source


_VERSION_FOLDERS = ("flowlets", "fragments")
_OWN_FOLDERS = ("flowlets", "fragments", "pipelines", "sources")
_URL_VARIABLE = "FLOWLETS_OPENED_URL"  # holds a URL that was opened, so that its password is never written down
_OPENED_URL: Table = {"url": {"secret": _URL_VARIABLE}}
MOST_SOURCES = 2000

Opened = tuple[Project, Ref | None, "ScratchProject | None"]


class ScratchProject:
    """It lasts until the work is kept in a real project, or the process ends."""

    def __init__(self, opened: Sequence[str], near: Project | None, connections: Table | None = None) -> None:
        """`near` is the project that it was opened from, which lends its flowlets and its time zone."""
        self._opened, self._near = opened, near
        self.refs: list[Ref] = []
        root = scratch_project().root
        theirs = parse_toml(near.catalog.open(SETTINGS_FILE)) if near else {"format": limits.FORMAT}
        settings = {key: theirs[key] for key in ("format", "timezone") if key in theirs}
        write_file(root / SETTINGS_FILE, document(changed(settings, {"connections": connections})), private=True)
        self._root = root

    @cached_property
    def project(self) -> Project:
        return Project(self._root, env="")

    def add(self, wish: str, settings: Table) -> None:
        """Write a source. Its name is also free in the project nearby, where it may be kept."""
        limits.at_most(len(self.refs) + 1, MOST_SOURCES, "files or tables to open at once")
        stem, taken = to_identifier(wish), {ref.name.lower() for ref in self.refs}
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        near = self._near
        name = next(
            name for name in names if name.lower() not in taken and not (near and near.catalog.find("source", name))
        )
        file = self._root / file_of("source", name)
        file.parent.mkdir(exist_ok=True)
        file.write_text(document(settings), "utf-8", "surrogateescape")  # not synced: it goes when the process does
        self.refs.append(Ref("source", name))

    def add_tables(self, job: Job, database: Table) -> None:
        from flowlets.authoring.connections import name_for, tables
        from flowlets.model.source import Source

        place = Source().but(**database)  # no whole definition yet: it has no table
        for table in tables(Project(self._root, env=""), job, place):
            source = place.but(table_name=table.name)
            self.add(name_for(source), source.table())

    @property
    def home(self) -> Path:
        """The folder where the work would most likely be kept."""
        return self._near.root if self._near else Path.cwd()

    @property
    def journal_folder(self) -> Path:
        """The folder of unsaved work. It outlives the scratch project, so opening the file again offers that work."""
        from platformdirs import user_state_path

        return (
            user_state_path("flowlets")
            / "unsaved"
            / hashlib.sha256(os.fsencode("\0".join(self._opened))).hexdigest()[:16]
        )

    def stock(self) -> None:
        """Gives the scratch project flowlets to insert."""
        from flowlets.authoring.starters import add_starters

        if self._near is None:
            return add_starters(self.project)
        for folder in _VERSION_FOLDERS:
            with suppress(OSError):
                shutil.copytree(self._near.root / folder, self.project.root / folder)
        return None

    def keep_in(self, root: Path, job: Job, used: Container[str] = ()) -> Project:
        """Adds the `used` sources, or the only one, to the project in `root`, which is made if need be."""
        from flowlets.authoring.sources import add_source, describe_file
        from flowlets.authoring.starters import init
        from flowlets.build.pull import pull
        from flowlets.build.stored import source_text

        names = self.project.catalog.names("source")
        sources = [self.project.catalog.source(name) for name in names if name.lower() in used or len(names) == 1]
        with explaining("read", root):
            project = Project(Path(os.path.abspath(root))) if (root / SETTINGS_FILE).is_file() else None
        for _, source, _ in sources:  # so that a refusal comes before anything is written
            if source.connection:
                self._check_connection(source.connection, project)
            if _is_file(source):
                describe_file(self.project, job, self._root / str(source.path), source)
        project = project or init(root)
        for name, source, _ in sources:
            file = self._root / str(source.path)
            if _is_file(source) and source_of(project, file) == name:
                continue
            if project.catalog.find("source", name):
                raise FlowletsError(f"that project has another source named {name!r}", "choose another folder")
            if not _is_file(source):
                if source.connection and source.connection not in project.settings.connections:
                    _keep_url(project, job, source.connection)
                write_file(project.root / file_of("source", name), source_text(source))
                pull(project, job, [name])
            else:
                add_source(
                    project,
                    job,
                    _copied(file, project, name) if file.is_relative_to(self._root) else file,
                    name,
                    source,
                )
        return project

    def _check_connection(self, name: str, project: Project | None) -> None:
        """Refuse a project that cannot read from the connection. One that was opened by its URL can be added."""
        theirs = project.settings.connections.get(name) if project else None
        if self.project.settings.connections[name].table() != _OPENED_URL:
            if not theirs:
                fix = f"add [connections.{name}] to a project's {SETTINGS_FILE}, and save into that project"
                raise FlowletsError(f"that folder has no project with the connection {name!r}", fix)
        elif theirs and theirs.value("url") != os.environ[_URL_VARIABLE]:
            raise FlowletsError(f"that project has another connection named {name!r}", "choose another folder")

    def add_stream(self, stream: IO[bytes], wish: str, format: str | None = None) -> None:
        """Save what can be read only once."""
        from flowlets.connectors.readers.files import spool

        self.add(wish, {"path": str(spool(stream, self._root, format))})


def _keep_url(project: Project, job: Job, name: str) -> None:
    """Add the URL that was opened as a connection. One with a password stays in an environment variable."""
    from flowlets.authoring.connections import add_connection
    from flowlets.model.connection import Connection, passwords_in

    url = os.environ[_URL_VARIABLE]
    variable = next((own for own, value in os.environ.items() if value == url and own != _URL_VARIABLE), None)
    if not variable and passwords_in(url):
        variable = f"FLOWLETS_{name.upper()}_URL"
        os.environ[variable] = url
        job.notice(f"the URL has a password, so it is not saved: next time, set {variable} to it")
    add_connection(project, job, name, Connection.parse({"url": {"secret": variable} if variable else url}))


def _is_file(source: Source) -> bool:
    return bool(source.path) and not (source.is_database or source.is_uri)


def _copied(file: Path, project: Project, name: str) -> Path:
    """Copy rows that came through a pipe into a project, since they are nowhere else."""
    copy = project.root / "data" / (name + file.suffix)
    with explaining("write", copy):
        copy.parent.mkdir(exist_ok=True)
        with open(file, "rb") as original, open(copy, "xb") as kept:
            shutil.copyfileobj(original, kept)
    return copy


def source_of(project: Project, file: Path) -> str | None:
    """Finds the source that reads just this file."""
    for name, summary in project.index.of_kind("source").items():
        with suppress(OSError):
            if (
                summary.get("path")
                and not summary.get("is_database")
                and file.samefile(project.root / os.path.expanduser(summary["path"]))
            ):
                return name
    return None


def what_to_open(*targets: Path | str, stdin: IO[bytes] | None = None, job: Job | None = None) -> Opened:
    """Returns what the app opens for a project or a definition, or else a scratch project with a source for each table.

    A target may be a file, a glob, a folder, a database file, `-` for `stdin`, a connection's name or a URL.
    """
    words = list(dict.fromkeys(map(str, targets)))
    paths = [Path(os.path.abspath(word)) for word in words if os.path.lexists(word) and word != "-"]
    projects = list(filter(None, (*map(find_project, paths[:1]), find_project(Path()))))
    if len(words) == 1 and paths and (found := _in_a_project(paths[0], projects)):
        return found
    near = next(iter(projects), None)
    connections = {word: _connection(word, near) for word in words if word != "-" and not _is_data(word)}
    opened = [word if word in connections or scheme_of(word) else os.path.abspath(word) for word in words]
    if sum(bool(scheme_of(word)) for word in connections) > 1:
        raise FlowletsError("only one URL can be opened at a time", f"name them as connections in {SETTINGS_FILE}")
    scratch = ScratchProject(opened, near, dict(connections.values()) or None)
    for word, path in zip(words, map(Path, opened), strict=True):
        if word in connections:
            scratch.add_tables(job or Job(), {"connection": connections[word][0]})
        elif word == "-":
            scratch.add_stream(stdin or sys.stdin.buffer, "stdin")
        elif scheme_of(word):
            scratch.add(_stem(path), {"path": word})
        else:
            for table in _tables_in(path) if path.is_dir() else [path]:
                _add_path(scratch, table, job or Job())
    if not scratch.refs:
        raise NotFound("found no project, data file or table to open", "`flowlets init` makes a project")
    return scratch.project, scratch.refs[0], scratch


def _in_a_project(path: Path, projects: Sequence[Project]) -> Opened | None:
    own = next((project for project in projects if path.is_relative_to(project.root)), None)
    if path.suffix == ".toml" and not path.is_dir():
        own = open_project(path)
        return own, _ref_at(path.relative_to(own.root).parts), None
    if own and path.is_dir():
        parts = path.relative_to(own.root).parts
        if not parts or parts[0] in _OWN_FOLDERS or not next(_tables_in(path), None):
            return own, None, None
    return next(
        ((project, Ref("source", name), None) for project in projects if (name := source_of(project, path))), None
    )


def _is_data(word: str) -> bool:
    return os.path.lexists(word) or scheme_of(word) == "s3" or (not scheme_of(word) and bool(glob.has_magic(word)))


def _connection(word: str, near: Project | None) -> tuple[str, Table]:
    if scheme := scheme_of(word):
        os.environ[_URL_VARIABLE] = word
        return to_identifier(scheme), _OPENED_URL
    known = near.settings.connections if near else {}
    if word not in known:
        raise NotFound("there is no such file, folder or connection", suggest(word, known), Location(word))
    return word, known[word].table()


def _add_path(scratch: ScratchProject, path: Path, job: Job) -> None:
    if path.is_fifo():
        from flowlets.connectors.readers.files import named_format

        with explaining("read", path), open(path, "rb") as stream:
            scratch.add_stream(stream, "input", named_format(path.name))
    elif _database_kind(path) in ("sqlite", "duckdb"):
        scratch.add_tables(job, {"path": str(path)})
    else:
        scratch.add(_stem(path), {"path": str(path)})


def _database_kind(path: Path) -> str | None:
    if path.suffix in (".csv", ".tsv", ".json", ".ndjson", ".parquet", ".xlsx", ".gz") and not path.is_dir():
        return None  # the first frame need not wait for the connectors
    from flowlets.connectors.registry import database_kind

    return database_kind(path)


def _stem(path: Path) -> str:
    """Name a table for its file; for a glob, for the folder."""
    stems = (part.lstrip(".").partition(".")[0] for part in reversed(path.parts))
    return next((stem for stem in stems if path.exists() or any(map(str.isalnum, stem))), "rows")


def _tables_in(folder: Path) -> Iterator[Path]:
    """Yield the data files under a folder. A Delta table, or a folder of `key=value` folders, is one table."""
    from flowlets.connectors.readers.files import named_format

    with explaining("read", folder):
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "_")))
    if _database_kind(folder) or any("=" in entry.name and entry.is_dir() for entry in entries):
        yield folder
        return
    yield from (entry for entry in entries if entry.is_file() and (named_format(entry.name) or _database_kind(entry)))
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink() and os.access(entry, os.R_OK | os.X_OK):
            yield from _tables_in(entry)


def _ref_at(parts: tuple[str, ...]) -> Ref | None:
    from flowlets.project.lookup import KINDS

    kind = next((kind for kind in KINDS if len(parts) > 1 and parts[0] == f"{kind}s"), None)
    return Ref(kind, parts[-1].removesuffix(".toml")) if kind else None
