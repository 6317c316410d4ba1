import itertools

import pytest

from flowlets.connectors.readers.scan import SourceFiles
from flowlets.engines.instances import engine_of
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.job import Job
from flowlets.model.names import quote_name
from flowlets.model.source import Source
from flowlets.project.project import Project


class Table:
    """What a source reads as. Every value is text, as DuckDB prints it."""

    def __init__(self, engine, scan):
        self._engine, self.scan = engine, scan
        self.names = [column.name for column in scan.columns]
        self.types = [column.type for column in scan.columns]
        self.rows = self.fetch(scan.sql)
        self.notices = "\n".join(scan.notices)

    @property
    def rejects(self):
        return self.fetch(self.scan.rejects.sql, self.scan.rejects.columns) if self.scan.rejects else []

    @property
    def values(self):
        """Of the first column."""
        return [row[0] for row in self.rows]

    def fetch(self, sql, columns=None):
        cells = ", ".join(f"CAST({quote_name(name)} AS VARCHAR)" for name, _ in columns or self.scan.columns)
        with self._engine.cursor(Job()) as cursor:
            return [list(row) for row in cursor.execute(f"SELECT {cells} FROM ({sql})").fetchall()]


class Reading:
    def __init__(self, folder):
        (folder / "flowlets.toml").write_text("format = 1")
        self._project, self._folder, self._count = Project(folder), folder, itertools.count()
        self.engine = engine_of(self._project)

    def __call__(self, content, path="t.csv", **keys):
        """`content` is text or bytes, or several of them by file name."""
        root = self._folder / str(next(self._count))
        for name, data in (content if isinstance(content, dict) else {path: content}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(data.encode() if isinstance(data, str) else data)
        source = Source.parse({"path": path, **keys})
        files = SourceFiles(self._project, Job(), source, Location("sources/t.toml"), root=root)
        return Table(self.engine, files.read().scan)

    def column(self, values, **keys):
        """The values as the column `v`, beside another."""
        return self("v,n\n" + "".join(f'"{value}","1"\n' for value in values), **keys)

    def refusal(self, content, path="t.csv", **keys):
        with pytest.raises(FlowletsError) as caught:
            self(content, path, **keys)
        return str(caught.value)


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    return Reading(tmp_path_factory.mktemp("intake"))
