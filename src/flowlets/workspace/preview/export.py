"""Writes the rows of a preview to a file that someone asked for."""

from __future__ import annotations

from pathlib import Path

from flowlets.compiler.statement import select_rows
from flowlets.disk import replacing
from flowlets.ops.relation import Relation
from flowlets.runtime.output.formats import format_of, write_rows
from flowlets.workspace.outputs import require_writable
from flowlets.workspace.preview.reader import Reader
from flowlets.workspace.project import Project


def export(project: Project, reader: Reader, rows: Relation, path: Path) -> int:
    """All of them, in the format of the file's extension, and never over a source's file. Returns their number."""
    format = format_of(path)
    require_writable(project, path)
    with reader.reading(rows) as run, replacing(path) as temporary:
        return write_rows(run.cursor, select_rows(rows, run.held), format, temporary)
