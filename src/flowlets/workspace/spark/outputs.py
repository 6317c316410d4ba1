"""The writes of a run on Spark: a URI or a path that ends in / is a folder of parts, and any other path one file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from flowlets.compiler.spark.values import NotPortable
from flowlets.compiler.steps import Output
from flowlets.model.errors import FlowletsError, blame
from flowlets.runtime.output.formats import format_of
from flowlets.runtime.spark.folders import FORMATS, Folder
from flowlets.workspace.outputs import destinations, require_writable
from flowlets.workspace.project import Project


def targets(project: Project, outputs: Sequence[Output]) -> tuple[list[Output], list[Folder]]:
    """The writes of one file, and those of a folder, if all of them are allowed."""
    files = [output for output in outputs if "://" not in output.path and not output.path.endswith("/")]
    taken, folders = [f"file://{path}" for path, _ in destinations(project, files)], []
    for output in outputs:
        if output not in files:
            with blame(output.place):
                folders.append(folder := _folder(project, output))
                if any(_overlap(folder.uri, other) for other in taken):
                    raise FlowletsError(f"two steps write {output.path}", "give each its own path")
            taken.append(folder.uri)
    return files, folders


def _folder(project: Project, output: Output) -> Folder:
    uri = output.path.rstrip("/")
    if (format := format_of(uri)).removesuffix(".gz") not in FORMATS:
        raise NotPortable(f"a folder of {format} files", f"use one of: {', '.join(FORMATS)}; or write one local file")
    if "://" not in uri or uri.startswith("file://"):
        if not project.settings.spark.is_local and "://" not in uri:
            fix = "give a URI; file:///… says that all machines of the cluster share that folder"
            raise FlowletsError(f"the cluster cannot write to {output.path} on this machine", fix)
        path = Path(os.path.realpath(project.root / os.path.expanduser(uri.removeprefix("file://"))))
        for written in (path, path / f"part-00000.{format}", *(path.iterdir() if path.is_dir() else ())):
            require_writable(project, written)
        uri = f"file://{path}"
    for name, summary in project.index.of_kind("source").items():
        if "://" in (read := summary.get("path") or "") and _may_read(read.rstrip("/"), uri):
            cause = f"{output.path} is where the source {name!r} is read from, and a run never writes there"
            raise FlowletsError(cause, "write somewhere else")
    return Folder(uri, format, output.rows, output.place)


def _overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def _may_read(pattern: str, uri: str) -> bool:
    """Whether a glob can match the folder, one above it or something in it."""
    pairs = zip(pattern.split("/"), uri.split("/"), strict=False)
    return all("{" in glob or fnmatchcase(part, glob) for glob, part in pairs)
