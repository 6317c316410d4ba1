"""What `flowlets.open_project` gives Python programs: the calls that the commands make, under the same names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from flowlets.disk import replacing
from flowlets.library.shelf import require_shelf
from flowlets.runtime.job import Job
from flowlets.runtime.output.formats import format_of, write_rows
from flowlets.workspace import check, insert, listing, save
from flowlets.workspace.outputs import require_writable
from flowlets.workspace.project import open_project
from flowlets.workspace.running import running, standalone_sql

Values = Mapping[str, object]


class Workspace:
    """Every fault is a FlowletsError. Notices gather in `notices`."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.project = open_project(Path(path))
        self.notices: list[str] = []

    def run(self, name: str, *, step: str | None = None, params: Values | None = None) -> list[dict[str, Any]]:
        return list(self.stream(name, step=step, params=params))

    def stream(self, name: str, *, step: str | None = None, params: Values | None = None) -> Iterator[dict[str, Any]]:
        """Like `run`, for results that do not fit in memory."""
        with running(self.project, self._job(), name, step, params) as (cursor, query):
            cursor.execute(query.sql, dict(query.values))
            names = [column.name for column in query.columns]
            while batch := cursor.fetchmany(2048):
                yield from (dict(zip(names, row, strict=True)) for row in batch)

    def export(
        self, name: str, path: str | PathLike[str], *, step: str | None = None, params: Values | None = None
    ) -> int:
        """Write the rows in the format of the file's extension, and return how many there were."""
        format = format_of(Path(path))
        require_writable(self.project, Path(path))
        with running(self.project, self._job(), name, step, params) as (cursor, query), replacing(Path(path)) as beside:
            return write_rows(cursor, query, format, beside)

    def sql(self, pipeline: str, *, step: str | None = None, params: Values | None = None) -> str:
        return standalone_sql(self.project, self._job(), pipeline, step, params)

    def save(self, file: str | PathLike[str], message: str = "") -> save.Saved:
        definition, place = save.read_definition(Path(file))
        return save.save(self.project, self._job(), definition, message, place)

    def insert(
        self,
        name: str,
        pipeline: str,
        *,
        step: str,
        reads: insert.Reads = None,
        after: str | None = None,
        args: Values | None = None,
    ) -> None:
        insert.insert(self.project, self._job(), name, pipeline, step, args, reads=reads, after=after)

    def check(self) -> check.Report:
        return check.check(self.project, self._job())

    def uses(self, name: str) -> list[listing.Use]:
        return listing.uses(self.project, require_shelf(self.project.catalog, name).id)

    def entries(self) -> list[listing.Entry]:
        return listing.entries(self.project)

    def _job(self) -> Job:
        return Job(self.notices.append)
