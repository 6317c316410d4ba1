"""Follows docs/connections.md: its example, Python, and a driver from another package."""

import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import flowlets
from flowlets.connectors import registry
from flowlets.project.bundled import folder

PAGE = Path(__file__).parents[2] / "docs/connections.md"
BLOCK = re.compile(r"(?:^`([\w./]+)`:\n\n)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def warehouse(lab):
    shutil.copytree(folder("sample_projects") / "warehouse", lab.root, dirs_exist_ok=True)
    return lab


def test_the_example_goes_from_a_table_to_a_table(warehouse):
    for file, language, text in BLOCK.findall(PAGE.read_text()):
        if file:
            warehouse.write(file, text)
        for command, shown in (
            re.findall(r"^\$ flowlets (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE) if language == "console" else ()
        ):
            printed = warehouse.cli(*shlex.split(command), *["--format", "table"] * ("│" in shown)).stdout
            assert re.match(re.escape(shown).replace("…", ".*"), printed, re.DOTALL), printed
    with closing(sqlite3.connect(warehouse.root / "out/reports.sqlite")) as database:
        assert database.execute("SELECT amount, amount_tax FROM taxed WHERE id = 1").fetchall() == [("402.70", "80.54")]


def test_python_lists_adds_and_pulls(warehouse):
    project = flowlets.open_project(warehouse.root)
    assert [table.name for table in project.tables("data/billing.sqlite")] == ["invoices"]
    assert project.add_table("invoices", "data/billing.sqlite", name="bills").rows == 120
    assert [(result.name, result.state) for result in project.pull()] == [("bills", "unchanged"), ("invoices", "built")]
    (warehouse.root / "data/billing.sqlite").unlink()
    with pytest.raises(flowlets.FlowletsError, match="no such file"):
        project.pull("taxed_invoices")
    assert len(project.run("bills", offline=True)) == 120
    assert project.query("SELECT count(*) AS n FROM bills") == [{"n": 120}]


def test_an_installed_package_adds_a_database(lab, tmp_path, monkeypatch, request):
    site = tmp_path / "site"
    (site / "counting-1.dist-info").mkdir(parents=True)
    (site / "counting-1.dist-info/METADATA").write_text("Name: counting\nVersion: 1\n")
    (site / "counting-1.dist-info/entry_points.txt").write_text("[flowlets.connectors]\ncount = counting:Counting\n")
    (site / "counting.py").write_text("""
from flowlets.connectors.databases.driver import Driver, Rows
from flowlets.model.tables import Column

class Counting(Driver):
    def connect(self, sources): pass
    def close(self): pass
    def read(self, source):
        return Rows(f"SELECT range AS n FROM range({int(self.url[8:])})", [Column("n", "BIGINT")])
""")
    monkeypatch.syspath_prepend(site)
    registry._installed.cache_clear()
    request.addfinalizer(registry._installed.cache_clear)
    lab.write("flowlets.toml", 'format = 1\n[connections.c]\nurl = "count://3"\n')
    lab.cli("add", "--connection", "c", "--table", "numbers")
    assert lab.csv("run", "numbers") == "n\n0\n1\n2"
    lab.pipeline("p", 'steps = [{ name = "w", from = "numbers", write = { connection = "c", table = "out" } }]')
    assert "not write it" in lab.fails("run", "p")
