import os
import sqlite3
import sys
from contextlib import closing
from decimal import Decimal

import pytest


def run(lab, script):
    with closing(sqlite3.connect(lab.root / "app.db")) as database:
        database.executescript(script)


@pytest.mark.parametrize(
    ("declared", "values", "expected"),
    [
        ("", "(9007199254740993), (0.5)", ["9007199254740993", "0.5"]),
        ("", "(0.1234567890123456), ('x'), (x'00ff')", ["0.1234567890123456", "x", r"\x00\xFF"]),
        ("NUMERIC", "(10), (0.1 + 0.2)", [10, Decimal("0.30000000000000004")]),
        ("TEXT", "(NULL), " * 20_000 + "('late')", [None] * 20_000 + ["late"]),
        ("BOOLEAN", "(1), (0)", [True, False]),
        ("BOOLEAN", "(1), (5)", [1, 5]),
        (
            "DATETIME",
            "('2024-01-02 03:04:05'), ('2024-01-02 03:04:05+02:00')",
            ["2024-01-02 03:04:05", "2024-01-02 03:04:05+02:00"],
        ),
        ("DATE", "('2024-02-30')", ["2024-02-30"]),
    ],
    ids=range(8),
)
def test_a_column_keeps_whatever_it_holds(lab, declared, values, expected):
    run(lab, f"CREATE TABLE t (id INTEGER PRIMARY KEY, v {declared}); INSERT INTO t (v) VALUES {values}")
    lab.cli("add", "app.db", "--table", "t")
    assert [value for _, value in lab.rows("run", "t")[1:]] == expected


def test_a_key_that_is_null_or_mixed_loses_no_row(lab):
    run(lab, "CREATE TABLE t (id PRIMARY KEY, v); INSERT INTO t VALUES (1, 1), ('1', 2), (NULL, 3), (NULL, 3)")
    lab.cli("add", "app.db", "--table", "t")
    run(lab, "DELETE FROM t WHERE rowid = 4")
    assert lab.rows("run", "t")[1:] == [["1", 1], ["1", 2], [None, 3]]


def test_commits_in_the_write_ahead_log_are_read(lab):
    with closing(sqlite3.connect(lab.root / "app.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = wal; CREATE TABLE t (id INTEGER PRIMARY KEY)")
        lab.cli("add", "app.db", "--table", "t")
        database.execute("INSERT INTO t VALUES (1)")
        assert lab.csv("run", "t") == "id\n1"


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("DECIMAL(30,10)", "12345678901234567890.5"),
        ("REAL", "'nan'::DOUBLE"),
        ("REAL", "9007199254740993"),
        ("INTEGER", "'1e3'"),
    ],
)
def test_a_value_that_sqlite_would_change_is_refused(lab, declared, value):
    run(lab, f"CREATE TABLE t (v {declared})")
    lab.pipeline(
        "p",
        f"""steps = [{{ name = "s", sql = "SELECT {value} AS v" }}, {{ name = "w", write = {{ path = "app.db", table = "t" }} }}]""",
    )
    assert "would not keep the value" in lab.fails("run", "p")


def test_a_missing_file_another_kind_of_file_and_a_missing_driver_are_explained(lab, monkeypatch):
    assert "no such file" in lab.fails("add", "app.db", "--table", "t")
    assert not (lab.root / "app.db").exists()
    assert "not a SQLite or DuckDB" in lab.fails("add", lab.write("t.csv", "a\n1\n"), "--table", "t")
    run(lab, "CREATE TABLE t (v)")
    monkeypatch.setitem(sys.modules, "adbc_driver_sqlite", None)
    assert "pip install 'flowlets[sqlite]'" in lab.fails("add", "app.db")


def test_only_an_old_copy_whose_rows_are_shown_gets_a_notice(lab):
    run(lab, "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
    assert "pulled" not in lab.cli("add", "app.db", "--table", "t", "--replace").stderr
    assert lab.cli("run", "t", "--offline").stderr == ""
    os.utime(next(lab.root.glob("store/**/pulled.json")), (86_400, 86_400))
    assert lab.cli("run", "t", "--offline").stderr == "t is a copy that was pulled at 1970-01-02 00:00:00+00:00\n"
    assert "pulled" not in lab.cli("check").output
