"""Opens a project. That is quick: the models load when first used."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar, cast

from flowlets.disk import explaining, ignored_folder, locked
from flowlets.model import limits
from flowlets.model.errors import FlowletsError, NotFound, suggest
from flowlets.project.catalog import Catalog, parsed
from flowlets.project.documents import parse_toml
from flowlets.project.graph import Graph
from flowlets.project.index import Index

if TYPE_CHECKING:
    from flowlets.model.connection import Connection
    from flowlets.model.settings import Settings

SETTINGS_FILE = "flowlets.toml"
ENV_VARIABLE = "FLOWLETS_ENV"

_T = TypeVar("_T")


class Project:
    def __init__(self, root: Path, env: str | None = None) -> None:
        """`env` names an [env.NAME] table. By default FLOWLETS_ENV does; "" is none."""
        self.root, self.env = root, (os.environ.get(ENV_VARIABLE) if env is None else env) or None
        self.settings_file = Catalog(root).open(SETTINGS_FILE)
        self._written = parse_toml(self.settings_file)
        self._table = self._in_environment(self.env) if self.env else self._written
        self.catalog = Catalog(root, variables=_table_at(self._table, "vars"))
        self.index = Index(self.catalog, lambda: self.cache_folder)
        self._starting = RLock()
        self._shared: dict[type, object] = {}
        if isinstance(found := self._table.get("format"), int) and found > limits.FORMAT:
            cause = f"the project has format {found}, and this release reads up to format {limits.FORMAT}"
            raise FlowletsError(cause, "upgrade flowlets", self.settings_file.at("format"))

    @property
    def name(self) -> str:
        return str(self._table.get("name") or self.root.name)

    @cached_property
    def settings(self) -> Settings:
        from zoneinfo import ZoneInfo, available_timezones

        from flowlets.model.settings import Settings

        settings = parsed(Settings, self.settings_file)
        if self.env:
            settings = Settings.parse(self._table, self.settings_file.at("env", self.env))
        try:
            _ = settings.timezone == "UTC" or ZoneInfo(settings.timezone)
        except (KeyError, ValueError, OSError):
            fix = suggest(settings.timezone, sorted(available_timezones()), most=3)
            raise FlowletsError(
                f"unknown timezone {settings.timezone!r}", fix, self.settings_file.at("timezone")
            ) from None
        return settings

    def graph(self) -> Graph:
        """Who reads whom, as the files are now."""
        return Graph(self.catalog, self.index)

    def shared(self, kind: type[_T], start: Callable[[], _T]) -> _T:
        """Returns the project's one instance of `kind`, such as its engine. The first caller starts it."""
        with self._starting:
            if kind not in self._shared:
                self._shared[kind] = start()
            return cast(_T, self._shared[kind])

    @property
    def cache_folder(self) -> Path:
        """The folder of what can be made again.

        Only its owner can read it. Where the project is read-only, it is elsewhere.
        """
        with suppress(OSError):
            return ignored_folder(self.root / ".flowlets", private=True)
        with suppress(OSError):
            import hashlib

            from platformdirs import user_cache_path

            name = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]
            return ignored_folder(user_cache_path("flowlets") / name, private=True)
        return self._last_resort

    @cached_property
    def _last_resort(self) -> Path:
        return temporary_folder()

    @property
    def store_folder(self) -> Path:
        """The folder of stored rows and histories. It may not exist yet: call `writable_store` before writing."""
        return self.root / os.path.expanduser(str(self._table.get("store", "store")))

    @property
    def all_store_folders(self) -> list[Path]:
        """The store of the project and of each environment."""
        tables = [self._written, *map(self._in_environment, _table_at(self._written, "env"))]
        return [self.root / os.path.expanduser(str(table.get("store", "store"))) for table in tables]

    def writable_store(self) -> Path:
        with explaining("write", self.store_folder):
            return ignored_folder(self.store_folder)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Locks the definitions against other people and processes, while they change."""
        with locked(self.writable_store() / "definitions.lock"):
            yield

    def with_files(self, texts: Mapping[str, str | None], variables: Mapping[str, object] | None = None) -> Project:
        """Returns the project as it would be with these files, by their path in it; None is no file. For planning."""
        overlaid = copy(self)
        overlaid.catalog = Catalog(
            self.root, {**self.catalog.overlay, **texts}, self.catalog.vars if variables is None else variables
        )
        overlaid.index = self.index.over(overlaid.catalog)
        return overlaid

    def with_connections(self, connections: Mapping[str, Connection]) -> Project:
        """Returns the project as it would be with more connections."""
        extended = copy(self)
        extended.settings = self.settings.but(connections={**self.settings.connections, **connections})
        return extended

    def variables_in(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the variables that other settings would give this environment."""
        own = _table_at(_table_at(_table_at(settings, "env"), self.env or ""), "vars")
        replaced = {name.lower() for name in own}
        return {
            name: value for name, value in _table_at(settings, "vars").items() if name.lower() not in replaced
        } | own

    def _in_environment(self, name: str) -> dict[str, Any]:
        """Lay an environment's settings over the project's."""
        written, known = self._written, _table_at(self._written, "env")
        if name not in known:
            fix = suggest(name, known) or f"add an [env.{name}] table, or leave out --env and {ENV_VARIABLE}"
            raise NotFound(f"there is no environment {name!r}", fix, self.settings_file.at("env"))
        own = _table_at(known, name)
        table = {**written, "store": own.get("store", f"{str(written.get('store', 'store')).rstrip('/')}-{name}")}
        for key in ("vars", "connections"):
            if changed := _table_at(own, key):
                replaced = {name.lower() for name in changed}
                kept = {name: value for name, value in _table_at(written, key).items() if name.lower() not in replaced}
                table[key] = kept | changed
        return table


def _table_at(table: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Anything but a table counts as empty here; `settings` says what is wrong with it."""
    return found if isinstance(found := table.get(key), dict) else {}


def find_project(start: Path, env: str | None = None) -> Project | None:
    start = Path(os.path.abspath(start))
    return next(
        (Project(folder, env) for folder in (start, *start.parents) if os.path.isfile(folder / SETTINGS_FILE)), None
    )


def open_project(start: Path, env: str | None = None) -> Project:
    if project := find_project(start, env):
        return project
    cause = f"there is no project ({SETTINGS_FILE}) in {os.path.abspath(start)} or above it"
    raise NotFound(cause, "make one with `flowlets init`, or try `flowlets demo`")


def scratch_project() -> Project:
    """Makes an empty project that lasts as long as the process, for work on a bare file."""
    root = temporary_folder()
    (root / SETTINGS_FILE).write_text(f"format = {limits.FORMAT}\n", encoding="utf-8")
    return Project(root, env="")


def temporary_folder() -> Path:
    import shutil
    import tempfile

    with explaining("make a temporary folder", tempfile.gettempdir()):
        folder = Path(tempfile.mkdtemp(prefix="flowlets-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
