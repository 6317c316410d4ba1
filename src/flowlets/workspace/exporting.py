"""A whole run whose result goes to a file."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from flowlets.disk import replacing
from flowlets.model.pipeline import EngineName
from flowlets.runtime.job import Job
from flowlets.runtime.output.formats import format_of, write_rows
from flowlets.workspace.outputs import require_writable
from flowlets.workspace.project import Project
from flowlets.workspace.running import running


def export(
    project: Project,
    job: Job,
    reference: str,
    path: Path,
    *,
    stream: str | None = None,
    params: Mapping[str, object] | None = None,
    engine: EngineName | None = None,
) -> int:
    """In the format of the file's extension. Returns the number of rows."""
    format = format_of(path)
    require_writable(project, path)
    with running(project, job, reference, stream, params, engine) as (cursor, query), replacing(path) as beside:
        return write_rows(cursor, query, format, beside)
