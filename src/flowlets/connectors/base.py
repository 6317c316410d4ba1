"""The protocol of sources and sinks. `registry` says which class serves a definition."""

from __future__ import annotations

import os
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from datetime import datetime
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from flowlets.disk import replacing_all
from flowlets.model.errors import FlowletsError

if TYPE_CHECKING:
    from flowlets.engines.duckdb.engine import Cursor
    from flowlets.model.job import Job
    from flowlets.model.pipeline import Write
    from flowlets.model.source import Source
    from flowlets.model.tables import Query, Scan
    from flowlets.project.catalog import Loaded
    from flowlets.project.project import Project

T = TypeVar("T")


class Pulled(NamedTuple):
    """What a pull did to one source."""

    changed: bool
    rows: int | None
    detail: str


class Connector(ABC):
    """Reads one source."""

    def __init__(self, project: Project, source: Loaded[Source]) -> None:
        self.project, self.source = project, source

    @abstractmethod
    def scan(self, job: Job) -> Scan:
        """Say how to read the rows, from what is on this machine. Raises NeedsData if they are not here."""

    @abstractmethod
    def stamp(self) -> str | None:
        """Return text that changes whenever `scan` could give other rows, or None if there is no telling."""

    def head(self, job: Job) -> Scan | None:
        """Read only the first rows, where that is much quicker than `scan`."""
        return None

    def sample(self, job: Job) -> Scan | None:
        """Read rows that may stand in for the real ones, in previews and for binding."""
        return None


class PulledConnector(Connector):
    """A source whose rows live elsewhere: `scan` reads the local copy that `pull` last made."""

    @property
    def group(self) -> str:
        """Sources of one group are pulled together, from one snapshot."""
        return self.source.name

    @abstractmethod
    def pull(self, job: Job, group: Sequence[PulledConnector], *, full: bool) -> list[Pulled | FlowletsError]:
        """Bring up to date the copies of `group`, which this source is in. Returns an outcome for each."""

    @abstractmethod
    def pulled_at(self) -> float | None:
        """Return when the copy was last known to be right."""

    def age(self) -> tuple[str, ...]:
        """Say when the copy was pulled, in words that stay true for as long as a preview is kept."""
        if (pulled := self.pulled_at()) is None:
            return ()
        when = datetime.fromtimestamp(pulled, ZoneInfo(self.project.settings.timezone)).isoformat(" ", "seconds")
        return (f"{self.source.name} is a copy that was pulled at {when}",)


class Writing(ExitStack):
    """The writes of one run. Sinks stage their rows in it, and nothing is committed until all have done so."""

    def __init__(self, cursor: Cursor, job: Job, *, overwrite: bool = False) -> None:
        super().__init__()
        self.cursor, self.job, self.overwrite = cursor, job, overwrite
        self._shared: dict[str, Any] = {}
        self._commits: list[Callable[[], object]] = []

    def shared(self, key: str, open_it: Callable[[], AbstractContextManager[T]]) -> T:
        """Open something once for all sinks, such as a database's transaction."""
        if key not in self._shared:
            self._shared[key] = self.enter_context(open_it())
        opened: T = self._shared[key]
        return opened

    def reserve(self, sinks: Sequence[Sink]) -> None:
        """Make an empty file beside each sink's `file`. All of them take their places if the block ends well."""
        files = [sink.file for sink in sinks if sink.file]
        self.besides = dict(zip(files, self.enter_context(replacing_all(files)), strict=True))

    def on_commit(self, action: Callable[[], object]) -> None:
        self._commits.append(action)

    def commit(self) -> None:
        """Commit what is elsewhere, in order. Local files take their places after that, as the block ends."""
        self.job.raise_if_cancelled()
        for action in self._commits:
            action()


class Sink(ABC):
    """Takes the rows of one write step. Making one refuses a place that may not be written, and reaches no server."""

    address: str  # the same for two sinks of one place; a place inside another starts with its address and a slash
    file: Path | None = None  # the one local file that it replaces; see `Writing.besides`

    def __init__(self, project: Project, write: Write) -> None:
        self.project, self.write = project, write

    @abstractmethod
    def stage(self, writing: Writing, rows: Query) -> str:
        """Write the rows where no reader sees them until `writing` commits. Returns a line that says what was done."""

    @abstractmethod
    def stamp(self, job: Job) -> str | None:
        """Return text that changes whenever the place's contents do, or None if there is no telling."""


def not_ours(what: str, example: str = "") -> FlowletsError:
    cause = f"{what} has contents that Flowlets did not write{example and f', such as {example}'}"
    return FlowletsError(cause, "write somewhere else, or run `flowlets run PIPELINE --overwrite` once to replace them")


def require_extra(module: str, extra: str) -> ModuleType:
    """Import a driver, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        fix = f"{shlex.quote(sys.executable)} -m pip install 'flowlets[{extra}]'"  # under pipx, plain pip is another
        raise FlowletsError(f"the {extra} driver is not installed", fix) from None


def local_path(project: Project, path: str) -> Path:

    return Path(os.path.realpath(project.root / os.path.expanduser(path)))


def interruptible(job: Job, work: Callable[[], T]) -> T:
    """Do `work` on a thread of its own, so that Ctrl+C can cancel the job while a driver waits for its server."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, "transfer") as pool:
        try:
            return pool.submit(work).result()
        except KeyboardInterrupt:
            job.cancel()
            raise
