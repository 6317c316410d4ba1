"""Writes the rows of a preview to a file that someone asked for."""

from __future__ import annotations

from pathlib import Path

from flowlets.connectors.files import require_writable
from flowlets.connectors.writers.formats import format_of, write_rows
from flowlets.disk import replacing
from flowlets.ir.relation import Relation
from flowlets.ir.statement import select_rows
from flowlets.preview.reader import PreviewReader
from flowlets.project.project import Project


def export(project: Project, reader: PreviewReader, rows: Relation, path: Path) -> int:
    """Write all rows in the format of the file's extension, never over a source's file. Returns their number.

    People open these files in spreadsheets, so formulas in CSV are guarded.
    """
    format = format_of(path)
    require_writable(project, path)
    with reader.reading(rows) as run, replacing(path) as temporary:
        return write_rows(run.cursor, select_rows(rows, run.held), format, temporary, reader.job, guard=True)
