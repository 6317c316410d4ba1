import tomllib
from decimal import Decimal

import pytest

from flowlets.authoring.drafts.draft import Draft, Selection
from flowlets.engines.instances import engine_of
from flowlets.model.job import Job
from flowlets.preview.previewer import Previewer

ORDERS = """\
id,shop,total,note
1,north,5.50,first
2,south,,""
3,north,12.00,
3,north,13.00,again
4,west,-1.00, padded
"""
SHOPS = "shop,city\nnorth,Oslo\nnorth,Bergen\nsouth,Rome\n"


class Bench:
    """A project with two small sources, and one previewer that lasts."""

    def __init__(self, lab):
        self.lab = lab
        lab.table("orders", ORDERS)
        lab.table("shops", SHOPS)
        self.project = lab.project
        self.previewer = Previewer(self.project)
        self.reports = []

    def draft(self, text, kind="pipeline"):
        return Draft(kind, "p", tomllib.loads(text, parse_float=Decimal))

    def ops(self, ops, reads="orders"):
        return self.draft(f'[[steps]]\nname = "s"\nfrom = "{reads}"\nops = [{ops}]')

    def preview(self, draft, *selection, job=None, **named):
        self.reports = []
        return self.previewer.preview(job or Job(), draft, Selection(*selection, **named), self.reports.append)

    def reading(self, rows):
        return self.previewer.reading(Job(), rows)

    def cells(self, rows, *names):
        """Every row, as text."""
        wanted = [index for index, column in enumerate(rows.columns) if not names or column.name in names]
        with self.reading(rows) as reader:
            return [[row[index] for index in wanted] for at in range(rows.count) if (row := rows.row(reader, at))]

    def tables(self):
        with engine_of(self.project).cursor(Job()) as cursor:
            return {name for (name,) in cursor.execute("SELECT table_name FROM duckdb_tables()").fetchall()}


@pytest.fixture
def bench(lab):
    return Bench(lab)


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr("flowlets.preview.phases.BIG", 3)
    monkeypatch.setattr("flowlets.preview.phases.SAMPLE_ROWS", 2)
