"""Tells, without reading a definition or a row, whether anything that an answer depends on has changed."""

from __future__ import annotations

import os
import time
from functools import lru_cache
from typing import NamedTuple

from flowlets.build.following import stored_stamp
from flowlets.build.session import Session
from flowlets.connectors import registry
from flowlets.connectors.files import FileConnector
from flowlets.connectors.readers.files import source_files
from flowlets.disk import stamp_if_any
from flowlets.model.errors import FlowletsError
from flowlets.model.source import Source
from flowlets.project.catalog import FileKind
from flowlets.project.graph import Node
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.project.version_store import version_stores

Look = list[object]

_KINDS: tuple[FileKind, ...] = ("source", "pipeline")
_FEW = 50
_OTHERS_EVERY = 0.5  # seconds


class Watch(NamedTuple):
    paths: frozenset[str]  # files and folders, which need not exist
    globs: frozenset[str] = frozenset()
    stored: frozenset[str] = frozenset()
    others: frozenset[str] = frozenset()  # the definitions of a large project that the endpoint does not read

    def look(self, project: Project, *, anew: bool = False) -> Look:
        try:
            files = [(path, stamp_if_any(path, wait=False)) for path in self._files(project)]
            turn = time.monotonic() if anew else time.monotonic() // _OTHERS_EVERY
            return [*files, _state_of(self.others, turn), *(stored_stamp(project, name) for name in self.stored)]
        except FlowletsError:
            return [object()]  # equal to no other look

    def settled_look(self, project: Project) -> Look:
        """Take a look that will differ after any change from now on, however soon it comes."""
        seen = self.look(project, anew=True)
        for path in (*self._files(project), *self.others):
            stamp_if_any(path)  # waits for the file clock to move on
        return seen

    def covers(self, other: Watch) -> bool:
        return all(theirs <= ours for ours, theirs in zip(self, other, strict=True))

    def joined(self, other: Watch) -> Watch:
        return Watch(*(ours | theirs for ours, theirs in zip(self, other, strict=True)))

    def _files(self, project: Project) -> list[str]:
        matches = (file for pattern in self.globs for file in source_files(Source(path=pattern), project.root))
        return [*self.paths, *map(str, matches)]


@lru_cache(maxsize=64)
def _state_of(paths: frozenset[str], _turn: float) -> int:
    return hash(frozenset((path, stamp_if_any(path, wait=False)) for path in paths))


def watch_for(session: Session, pipeline: str) -> Watch:
    """Make the watch on all that `session` has planned."""
    project = session.project
    paths, globs, stored = _definitions(project), set(), set()
    for name in session.sources:
        source = session.targets.definition(name.removesuffix(".rejects"), with_columns=False)
        if not source.value.path or not isinstance(registry.connector(project, source), FileConnector):
            stored.add(source.name)
        elif os.path.isfile(file := project.root / os.path.expanduser(source.value.path)):
            paths.add(str(file))
        else:
            globs.add(source.value.path)
    others = _unread(session, pipeline)
    return Watch(frozenset(paths - others), frozenset(globs), frozenset(stored), others)


def _unread(session: Session, pipeline: str) -> frozenset[str]:
    """List the definitions that matter only if one is edited in place to take over a name. None if they are few."""
    graph, own = session.graph, Node("pipeline", pipeline)
    unread = set(graph.nodes).difference(graph.upstream(own), [own])
    read = {*session.sources, *(other.name.lower() for other in session.published.values())}
    files = frozenset(f"{session.project.root}/{graph.file(node)}" for node in unread if node.name.lower() not in read)
    return files if len(files) > _FEW else frozenset()


def _definitions(project: Project) -> set[str]:
    """List every definition file. All count, since any can take over a name or a target, or feed one."""
    files = [SETTINGS_FILE, "fragments"]
    for kind in _KINDS:
        files += [
            *project.catalog.folders(kind),
            *(project.catalog.file_of(kind, name) for name in project.catalog.names(kind)),
        ]
    for version_store in version_stores(project.catalog):
        if version_store.kind == "fragment":
            files += map(version_store.file, version_store.numbers())
    return {f"{project.root}/{file}" for file in files}
