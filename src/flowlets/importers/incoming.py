"""Gathers what a push would change, and every error that stands in its way."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple, get_args

from flowlets.importers.confinement import connection_refused, require_reads_inside, require_writes_inside
from flowlets.model.connection import Connection
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, Key, Location, error_context
from flowlets.model.job import Job
from flowlets.model.names import identifier, to_identifier
from flowlets.model.pipeline import Pipeline
from flowlets.model.secrets import secrets_in
from flowlets.model.source import Source
from flowlets.project.catalog import Catalog, FileKind, name_of, parsed
from flowlets.project.documents import pair, parse_toml
from flowlets.project.graph import Node
from flowlets.project.project import Project

UNNAMED = "(body)"  # the stem of a file that came without a name

Parts = Mapping[tuple[Key, ...], Location]


class Incoming(NamedTuple):
    """A definition that a pushed file becomes."""

    kind: FileKind
    name: str
    text: str  # TOML
    origin: Location  # the pushed file, with its text
    parts: Parts | None = None  # where its keys came from; None if the pushed file is this TOML
    folder: str = ""  # for a new file: the subfolder that it goes in
    instead: Callable[[FlowletsError], Incoming | None] | None = None  # another form to try after that error
    notice: str = ""  # to give if this form goes in
    data: Path | None = None  # a file to copy to the source's path
    may_be_view: bool = False  # its target only saves time, so `instead` can do without
    optional: str = ""  # what a notice calls it, if an error only leaves it out
    is_generated: bool = False  # only a push writes such a file, so one that is there has been checked

    @property
    def streams(self) -> set[str]:
        """The names, in lower case, by which others read it."""
        if self.kind == "source":
            return {self.name.lower()}
        pipeline = parsed(Pipeline, Location(text=self.text))
        return {name.lower() for name in (self.name, pipeline.publish, pipeline.to) if name}


class PushRefused(FlowletsError):
    """A push has several errors."""

    def __init__(self, errors: list[FlowletsError], unchecked: list[str]) -> None:
        lines = [f"nothing was pushed, because of {counted(len(errors), 'error')}:", *map(str, errors)]
        if unchecked:
            lines.append(f"Not checked, since they read one of those: {', '.join(unchecked)}")
        super().__init__("\n".join(lines))
        self.errors = errors


class ReadsAbsent(FlowletsError):
    """A definition reads one that was refused or left out."""

    def __init__(self, name: str, reader: str = "it") -> None:
        super().__init__(f"{reader} reads {name!r}, which did not go in")


class CannotMaterialize(FlowletsError):
    """A pipeline binds, but no target can be kept equal to it."""


class Staging:
    """The definitions of a push, laid over the project. Nothing is written."""

    def __init__(self, project: Project, job: Job, *, remote: bool = False) -> None:
        """A `remote` sender cannot read the environment, so it may not push what uses a secret or a connection."""
        self.project, self.job, self.remote = project, job, remote
        self.definitions: dict[Node, Incoming] = {}
        self.files: dict[Node, str] = {}  # of those, and of the removed ones
        self.removed: list[Node] = []
        self.connections: dict[str, Connection] = {}  # that the project lacks
        self.errors: list[FlowletsError] = []
        self.absent: set[str] = set()  # the streams of what was refused or left out, in lower case
        self.stranded: list[FlowletsError] = []  # what reads those
        self._optional = ""
        self._files_before = {kind: project.catalog.files(kind) for kind in get_args(FileKind)}
        self._by_name: dict[tuple[str, str], Node] = {}
        self._overlaid = project.with_files({})
        self._pending: dict[str, str | None] = {}

    @property
    def overlaid(self) -> Project:
        """The project as it would be."""
        if self._pending:
            self._overlaid, self._pending = self._overlaid.with_files(self._pending), {}
        return self._overlaid

    def find(self, kind: FileKind, name: str) -> Incoming | None:
        node = self._by_name.get((kind, name.lower()))
        return self.definitions[node] if node else None

    def file_before(self, kind: FileKind, name: str) -> str | None:
        """Finds a definition's file in the project as it was before the push."""
        return next(iter(self._files_before[kind].get(name.lower(), ())), None)

    def add(self, definition: Incoming) -> str:
        """Adds a definition, which replaces the project's of that name in any letter case. Returns its file."""
        if other := self.find(definition.kind, definition.name):
            cause = f"the {definition.kind} {definition.name!r} is also in {other.origin.file}"
            raise FlowletsError(cause, "rename one, or leave one out", definition.origin)
        return self.put(definition._replace(optional=self._optional))

    def put(self, definition: Incoming) -> str:
        """Adds a definition, or replaces one that was added."""
        kind, text, known = definition.kind, definition.text, self.file_before(definition.kind, definition.name)
        file = known or str(PurePosixPath(f"{kind}s", definition.folder, f"{identifier(definition.name)}.toml"))
        node = Node(kind, name_of(file))
        is_there = self.text_of(file) == text
        try:
            if not (is_there and definition.is_generated and not self.remote):
                self._require_confined(definition, file)
        except FlowletsError as error:
            raise locate(error, definition) from None
        if definition.data:  # it is checked where it is now
            text = text.replace(
                pair("path", parsed(Source, Location(text=text)).path), pair("path", str(definition.data))
            )
        self.definitions[node], self.files[node] = definition._replace(name=node.name), file
        self._by_name[kind, node.name.lower()] = node
        if definition.data or not is_there or file in self._pending or file in self._overlaid.catalog.overlay:
            self._pending[file] = text
        return file

    def connection_named(self, name: str) -> str:
        """Returns the project's connection of this name, or a new one whose URL is the secret of that name."""
        known = {own.lower(): own for own in self.overlaid.settings.connections}
        if name.lower() not in known:
            self.connections[name] = Connection.parse({"url": {"secret": name.upper()}})
            self._overlaid = self._overlaid.with_connections(self.connections)
        return known.get(name.lower(), name)

    def is_unchanged(self, node: Node) -> bool:
        """Tells whether the project has an added definition's text already."""
        return node in self.definitions and self.text_of(self.files[node]) == self.definitions[node].text

    def text_of(self, file: str) -> str | None:
        """Returns a file's text as it was before the push."""
        try:
            return self.project.catalog.open(file).text
        except FlowletsError:
            return None

    def withdraw(self, definition: Incoming) -> None:
        """Takes an added definition out again."""
        node = self._by_name.pop((definition.kind, definition.name.lower()))
        file = self.files.pop(node)
        del self.definitions[node]
        self._pending[file] = self.text_of(file)

    def remove(self, node: Node) -> None:
        """Removes a definition that the project has."""
        if node not in self.removed:
            self.removed.append(node)
            self.files[node] = self.project.catalog.file_of(*node)
            self._pending[self.files[node]] = None

    def leave_out(self, place: Location, what: str, *streams: str) -> None:
        """Tells the user of something that does not carry over."""
        self.job.notice(f"{place._replace(labels=())}: left out: {what}")
        self.absent.update(name.lower() for name in streams)

    @contextmanager
    def collecting(self, place: Location, *streams: str) -> Iterator[None]:
        """Notes the block's error, and goes on. `streams` are those that the block would have given."""
        try:
            yield
        except FlowletsError as error:
            self.refuse(placed(error, place), *streams)

    @contextmanager
    def optionally(self, what: str) -> Iterator[None]:
        """Lets the push go on without what the block adds or refuses, which a notice calls `what`. "" requires it."""
        before, self._optional = self._optional, what
        try:
            yield
        finally:
            self._optional = before

    def refuse(self, error: FlowletsError, *streams: str) -> None:
        if self._optional:
            self.leave_out(error.place, f"{self._optional}: {error.cause}", *streams)
            return
        errors = self.stranded if isinstance(error, ReadsAbsent) else self.errors
        if str(error) not in map(str, errors[-50:]):
            errors.append(error)
        self.absent.update(name.lower() for name in streams)

    def raise_errors(self) -> None:
        errors = sorted(self.errors, key=lambda error: (error.place.file or "", error.place.find_line() or 0))
        if len(errors) == 1:
            raise errors[0]
        if errors:
            raise PushRefused(errors, sorted({str(error.place.file) for error in self.stranded}))

    def _refuse_secrets(self, definition: Incoming) -> None:
        fix = "change it on the server, or with `flowlets push` there"
        table = parse_toml(Location(text=definition.text))
        if names := secrets_in(table):
            raise FlowletsError(f"the secret {names[0]} cannot be used in what is sent over HTTP", fix)
        if "connection" in table:
            raise connection_refused()
        if "query" in table:  # a DuckDB file's runs here, outside the sandbox of SQL steps
            raise FlowletsError("a source's query cannot be sent over HTTP", fix)
        name = self.project.catalog.find(definition.kind, definition.name)
        if name and self.project.index.of_kind(definition.kind)[name].get("secrets"):
            raise FlowletsError(
                f"the {definition.kind} {name!r} uses a secret, so it cannot be replaced over HTTP", fix
            )

    def _require_confined(self, definition: Incoming, file: str) -> None:
        """Comes before anything is bound, since binding reads files."""
        if self.remote:
            self._refuse_secrets(definition)
        alone = Catalog(self.project.root, {file: definition.text}, self.project.catalog.vars)
        if definition.kind == "source":
            source = alone.read_source(file)
            require_reads_inside(self.project, source.value, source.place)
        else:
            pipeline = alone.read_pipeline(file)
            require_writes_inside(self.project, pipeline.value.steps, pipeline.place, remote=self.remote)


def locate(error: FlowletsError, definition: Incoming) -> FlowletsError:
    """Points an error in a definition at the line of the pushed file that it came from."""
    place = error.place
    if definition.parts is None:
        error.place = definition.origin._replace(keys=place.keys, labels=place.labels, spot=place.spot)
        return error
    prefixes = (place.keys[:length] for length in range(len(place.keys), 0, -1))
    part = next((definition.parts[keys] for keys in prefixes if keys in definition.parts), definition.origin)
    clues = []
    if place.spot and len(place.keys) == 3 and place.keys[::2] == ("steps", "sql"):
        sql = parsed(Pipeline, Location(text=definition.text)).steps[int(place.keys[1])].sql or ""
        line = "".join(sql.split("\n")[place.spot[0] : place.spot[0] + 1])
        clues = [line.strip(), *re.findall(r"\w+", line[place.spot[1] :])[:1]]
    error.place = Location(spot=place.spot)
    return placed(error, part, *clues)


def placed(error: FlowletsError, place: Location, *clues: str) -> FlowletsError:
    """Gives an error with no file its line: that of `place`, or a later one that has the words at fault."""
    if error.place.file:
        return error
    spot, whole = error.place.spot, place.around(error.place)
    first = error.place.line or place.line or 1
    if error.place.keys and not place.line:  # they are those of a TOML file
        error.place = whole
        return error
    expected, lines = first + (spot[0] if spot else 0), place.text.split("\n")
    words = [*clues, *re.findall(r"^\W*(\w+)", error.sql_from_here), *re.findall(r"'([^'\n]+)'", error.cause)[:1]]
    for word in () if error.place.line else filter(None, words):
        pattern = re.compile(rf"(?<!\w){re.escape(word[:200])}(?!\w)" if len(word) <= 200 else re.escape(word[:200]))
        if found := [number for number, line in enumerate(lines[first - 1 :], first) if pattern.search(line)]:
            first = min(found, key=lambda number: abs(number - expected))
            break
    error.place = Location(place.file, labels=whole.labels, line=first if place.text else place.line)
    return error


def name_for(given: object, place: Location, job: Job) -> str:
    """Returns the definition's own `name`, else its file's stem."""
    with error_context(place):
        if given is not None:
            return identifier(str(given))
        stem = PurePosixPath(str(place.file)).stem
        if stem == UNNAMED:
            raise FlowletsError("the definition has no name", "give it the key `name`, or add ?name= to the URL")
        return renamed(stem, place, job)


def renamed(name: str, place: Location, job: Job) -> str:
    """Makes an identifier of a name from another tool, and says so if that changes it."""
    if not name.isidentifier():
        job.notice(f"{place.file}: named {to_identifier(name)!r} for {name!r}, since names are identifiers")
    return identifier(as_identifier(name))


def as_identifier(name: str) -> str:
    return name if name.isidentifier() else to_identifier(name)
