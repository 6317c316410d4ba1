"""What holds for every database. A new driver adds one class here, and its own file for what is particular to it."""

import random
import sqlite3
from contextlib import closing
from decimal import Decimal

import duckdb
import pytest


class SQLiteFile:
    place = 'path = "db.sqlite"'

    def __init__(self, request, lab):
        self.file, self.add = lab.root / "db.sqlite", ["db.sqlite"]

    def sql(self, *statements):
        with closing(sqlite3.connect(self.file, isolation_level=None)) as database:
            return [["|".join(map(str, row)) for row in database.execute(sql)] for sql in statements][-1]


class DuckDBFile:
    place = 'path = "db.duckdb"'

    def __init__(self, request, lab):
        self.file, self.add = lab.root / "db.duckdb", ["db.duckdb"]

    def sql(self, *statements):
        with duckdb.connect(self.file) as database:
            return [["|".join(map(str, row)) for row in database.execute(sql).fetchall()] for sql in statements][-1]


class PostgreSQL:
    place, add = 'connection = "db"', ["--connection", "db"]

    def __init__(self, request, lab):
        self.server = request.getfixturevalue("postgres_server")
        self.url = self.server.new_database()
        lab.write("flowlets.toml", f'format = 1\n[connections.db]\nurl = "{self.url}"\n')

    def sql(self, *statements):
        return self.server.sql(self.url, ";\n".join(statements))


class MariaDB:
    place, add = 'connection = "db"', ["--connection", "db"]

    def __init__(self, request, lab):
        self.port, self.name = request.getfixturevalue("mariadb_port"), None
        name = f"db{random.SystemRandom().getrandbits(40)}"
        self.sql(f"CREATE DATABASE {name}")
        self.name = name
        lab.write("flowlets.toml", f'format = 1\n[connections.db]\nurl = "mysql://root@127.0.0.1:{self.port}/{name}"\n')

    def sql(self, *statements):
        import pymysql

        with pymysql.connect(
            host="127.0.0.1", port=self.port, user="root", database=self.name, autocommit=True
        ) as link:
            cursor = link.cursor()
            for sql in statements:
                cursor.execute(sql)
            return ["|".join(map(str, row)) for row in cursor.fetchall()]


WRITTEN = [SQLiteFile, DuckDBFile, pytest.param(PostgreSQL, marks=pytest.mark.connectors)]
writing = pytest.mark.parametrize("db", WRITTEN, indirect=True)


@pytest.fixture(params=[*WRITTEN, pytest.param(MariaDB, marks=pytest.mark.connectors)])
def db(request, lab):
    return request.param(request, lab)


def source(lab, db, name="t", reads='table = "t"'):
    lab.write(f"sources/{name}.toml", f"{db.place}\n{reads}\n")


def write_step(lab, db, keys="", reads="given", name="p", table="out"):
    lab.pipeline(
        name, f'steps = [{{ name = "w", from = "{reads}", write = {{ {db.place}, table = "{table}"{keys} }} }}]'
    )


def pulled(lab, *args):
    return [(name, state, rows, detail) for name, state, rows, _, detail in lab.rows("pull", *args)[1:]]


def test_tables_are_listed_and_added_in_key_order(lab, db):
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, zip varchar(9), big bigint, part double precision)",
        "INSERT INTO t VALUES (2, '00731', 9007199254740993, 0.1), (1, '', NULL, NULL), (3, NULL, -1, 1e300)",
        "CREATE VIEW v AS SELECT id FROM t",
    )
    assert [(name.rpartition(".")[2], kind) for name, kind, _ in lab.rows("add", *db.add)[1:]] == [
        ("t", "table"),
        ("v", "view"),
    ]
    assert "3 rows, 4 columns" in lab.cli("add", *db.add, "--table", "t").output
    assert lab.rows("run", "t") == [
        ["id", "zip", "big", "part"],
        [1, "", None, None],
        [2, "00731", 9007199254740993, Decimal("0.1")],
        [3, None, -1, Decimal("1e300")],
    ]
    assert "no table 'tt'" in lab.fails("add", *db.add, "--table", "tt")
    assert not (lab.root / "sources/tt.toml").exists()


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_each_pull_equals_the_table_and_a_target_follows(lab, db, key):
    chance, held = random.Random(7), {number: number for number in range(40)}
    db.sql(f"CREATE TABLE t (id int {key}, v int)", f"INSERT INTO t VALUES {str(list(held.items()))[1:-1]}")
    source(lab, db)
    lab.pipeline("sums", 'to = "total"\nsteps = [{ name = "s", sql = "SELECT count(*) AS n, sum(v) AS v FROM t" }]')
    for turn in range(4):
        assert lab.rows("build")[1][:2] == ["t", "built"]
        copy = lab.rows("run", "t", "--offline")[1:]
        assert (copy if key else sorted(copy)) == [list(row) for row in sorted(held.items())]
        assert lab.rows("run", "total", "--offline")[1] == [len(held), sum(held.values())]
        gone, changed, moved = chance.sample(sorted(held), 3)
        db.sql(
            f"DELETE FROM t WHERE id = {gone}",
            f"UPDATE t SET v = v + 100 WHERE id = {changed}",
            f"UPDATE t SET id = {-1 - turn} WHERE id = {moved}",
        )
        held[changed] += 100
        held[-1 - turn] = held.pop(moved)
        del held[gone]
    assert pulled(lab)[0][3] == ("1 row inserted, 1 row updated, 2 rows deleted" if key else "read in full")
    assert pulled(lab) == pulled(lab, "--full") == [("t", "unchanged", len(held), "no change")]


def test_a_copy_follows_new_columns_an_emptied_table_and_its_definition(lab, db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)", "CREATE TABLE u (x int)")
    source(lab, db)
    assert "flowlets pull t" in lab.fails("run", "t", "--offline")
    assert lab.csv("run", "t") == "id\n1"
    db.sql("ALTER TABLE t ADD COLUMN v int DEFAULT 5")
    assert lab.csv("run", "t", "--offline") == "id\n1"
    assert lab.csv("run", "t") == "id,v\n1,5"
    db.sql("DELETE FROM t")
    assert lab.csv("run", "t") == "id,v"
    source(lab, db, reads='table = "u"')
    assert "not been pulled" in lab.fails("run", "t", "--offline")


def test_a_failed_pull_keeps_its_copy_and_stops_no_other(lab, db):
    db.sql("CREATE TABLE t (id int)", "CREATE TABLE u (id int)", "INSERT INTO t VALUES (1)")
    source(lab, db)
    source(lab, db, "u", 'table = "u"')
    lab.cli("pull")
    db.sql("DROP TABLE t", "INSERT INTO u VALUES (2)")
    assert "sources/t.toml" in lab.fails("pull")
    assert [lab.csv("run", name, "--offline") for name in "tu"] == ["id\n1", "id\n2"]


def test_a_query_only_reads(lab, db):
    db.sql("CREATE TABLE t (id int)", "INSERT INTO t VALUES (2), (1)")
    source(lab, db, "q", 'query = "SELECT id, id * 2 AS twice FROM t; -- all of them"')
    assert lab.csv("run", "q") == "id,twice\n1,2\n2,4"
    for query in ("DELETE FROM t", "SELECT 1; DELETE FROM t"):
        source(lab, db, "q", f'query = "{query}"')
        lab.fails("run", "q")
    assert db.sql("SELECT count(*) FROM t") == ["2"]


def test_a_declared_type_must_keep_every_value(lab, db):
    db.sql("CREATE TABLE t (code varchar(5))", "INSERT INTO t VALUES ('7')")
    source(lab, db, reads='table = "t"\ncolumns = { code = "INTEGER" }')
    assert lab.rows("run", "t")[1] == [7]
    db.sql("INSERT INTO t VALUES ('007')")
    assert "007" in lab.fails("run", "t")


@writing
def test_what_is_written_reads_back_the_same(lab, db):
    values = """true AS b, (-128)::TINYINT AS tiny, 9223372036854775807 AS big, 18446744073709551615::UBIGINT AS huge,
        0.1::DOUBLE + 0.2 AS d, 12345678901234567890.123456789 AS exact, '007' AS zip, '\\\\.' AS dot, 'é''\\"' AS text,
        '\\\\xFF12'::BLOB AS bytes, DATE '2024-02-29' AS day, TIMESTAMP '2024-01-02 03:04:05.000006' AS at,
        TIMESTAMPTZ '2024-07-01 12:00:00+02' AS instant, NULL::INTEGER AS nothing"""
    lab.pipeline("given", f'publish = "given"\nsteps = [{{ name = "s", sql = """SELECT {values}""" }}]')
    write_step(lab, db)
    lab.cli("run", "p")
    source(lab, db, "back", 'table = "out"')
    assert lab.rows("run", "back") == lab.rows("run", "given")


@writing
@pytest.mark.parametrize("mode", ["replace", "upsert"])
def test_a_keyed_write_sends_only_changes_and_mends_what_others_changed(lab, db, mode):
    lab.table("given", "id,v\n1,a\n2,b\n3,c\n")
    write_step(lab, db, f', key = ["id"], mode = "{mode}"')
    lab.cli("run", "p")
    lab.table("given", "id,v\n1,a\n2,B\n4,d\n")
    assert ": 2 sent" in lab.cli("run", "p").output
    expected = ["1|a", "2|B", *(["3|c"] if mode == "upsert" else []), "4|d"]
    assert db.sql("SELECT * FROM out ORDER BY id") == expected
    assert ": 0 sent" in lab.cli("run", "p").output
    db.sql("UPDATE out SET v = 'x' WHERE id = 1", "DELETE FROM out WHERE id = 4")
    lab.cli("run", "p")
    assert db.sql("SELECT * FROM out ORDER BY id") == expected


@writing
@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("id,v\n1,1\n1,2\n", "id = '1' is repeated"),
        ("id,v\n,1\n2,2\n", "'id' is NULL"),
        ("id,v\n1,007\n", "007"),
        ("id,w\n1,1\n", "no column 'w'"),
    ],
)
def test_a_bad_write_changes_nothing_anywhere(lab, db, rows, said):
    db.sql(
        "CREATE TABLE out (id int PRIMARY KEY, v int)",
        "INSERT INTO out VALUES (9, 9)",
        "CREATE TABLE other (id int, v text, w text)",
    )
    lab.table("given", rows)
    lab.pipeline("p", f"""steps = [
      {{ name = "file", from = "given", write = {{ path = "out.csv" }} }},
      {{ name = "first", from = "given", write = {{ {db.place}, table = "other" }} }},
      {{ name = "second", from = "given", write = {{ {db.place}, table = "out", mode = "upsert", key = ["id"] }} }}]""")  # fmt: skip
    assert said in lab.fails("run", "p")
    assert db.sql("SELECT * FROM out") == ["9|9"]
    assert db.sql("SELECT * FROM other") == [] and not (lab.root / "out.csv").exists()


@writing
def test_replace_takes_over_a_table_only_when_told_and_only_a_run_writes(lab, db):
    db.sql("CREATE TABLE out (id int)", "INSERT INTO out VALUES (9)", "CREATE VIEW seen AS SELECT id FROM out")
    lab.table("given", "id\n1\n")
    write_step(lab, db)
    assert "--overwrite" in lab.fails("run", "p")
    lab.cli("check")
    lab.cli("count", "p")
    assert db.sql("SELECT * FROM seen") == ["9"]
    lab.cli("run", "p", "--overwrite")
    lab.table("given", "id\n2\n")
    assert [lab.rows("build")[1][1] for _ in range(2)] == ["built", "unchanged"]
    db.sql("DELETE FROM out")
    assert lab.rows("build")[1][1] == "built"
    assert db.sql("SELECT * FROM seen") == ["2"]


@writing
def test_a_table_that_flowlets_made_gains_columns_and_a_source_is_never_replaced(lab, db):
    lab.table("given", "id\n1\n")
    write_step(lab, db)
    lab.cli("run", "p")
    lab.table("given", "id,v\n1,a\n")
    lab.cli("run", "p")
    assert db.sql("SELECT * FROM out") == ["1|a"]
    source(lab, db, "back", 'table = "out"')
    write_step(lab, db, reads="back")
    assert "never replaces" in lab.fails("run", "p")


@writing
def test_pipelines_that_are_built_side_by_side_share_a_database(lab, db):
    lab.table("given", "id\n1\n")
    for name in "abcd":
        write_step(lab, db, name=name, table=name)
    assert [row[1] for row in lab.rows("build", "--threads", "4")[1:]] == ["built"] * 4
    assert db.sql("SELECT count(*) FROM a, b, c, d") == ["1"]
