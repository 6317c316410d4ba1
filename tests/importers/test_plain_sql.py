"""A pushed query gives what DuckDB gives, also where the planner has to write it again."""

import duckdb
import pytest

from flowlets.ir.dialect import parse, to_sql

TABLES = {"t": "id,shop,total\n1,a,10\n2,a,30\n3,b,5\n", "u": "id,name\n1,x\n2,y\n"}

RARE_SYNTAX = [
    "SELECT x'41' AS a, b'01' AS b, .5 AS c, (1,) AS d, 1.1::FLOAT(30) AS e, 'ab' ^@ 'a' || 'x' AS f",
    """SELECT "position"('ba', 'a') AS a, greatest(*COLUMNS('id|total')) AS b FROM t""",
    "SELECT apply([1], lambda x: x + id) AS a, list_reduce([1, 2], (lambda a, b: a + b)) AS b FROM t",
    "SELECT finalize(sum(total) EXPORT_STATE) AS a FROM t",
    "SELECT id FROM t ORDER BY id LIMIT (70) %",
    "PIVOT t USING sum(total) GROUP BY shop",
    "PIVOT t ON shop IN ('a', 'b') USING sum(total) + 1 AS s GROUP BY id",
    "SELECT t.id, name FROM t JOIN u EXACT NEAREST 1 BY DISTANCE abs(total - u.id * 12)",
    "SELECT t.id, name FROM t LEFT JOIN u AS v NEAREST 5 BY SIMILARITY nullif(t.id, 2) * v.id",
    "WITH RECURSIVE r(k, v) USING KEY (k, max(v)) AS (SELECT 1, 1 UNION ALL SELECT k, v + 1 FROM r WHERE v < 3) FROM r",
    "DESCRIBE t",
    "DESC (SELECT shop FROM t ORDER BY shop LIMIT 1)",
    "WITH a AS (FROM t WHERE id > 1), d AS (SUMMARIZE a) SELECT column_name, max, count FROM d",
    "SELECT bin, count FROM histogram(t, total, bin_count := 2) UNION ALL FROM histogram_values('u', name)",
]
REWRITTEN_BY_PUSH = [
    "FROM query_table(['t', 'u'], true)",
    "SELECT q.id FROM query('SELECT id FROM query_table(''main.t'') WHERE id > 1;') AS q",
    "SELECT * FROM t WHERE rowid IN (SELECT min(rowid) FROM t GROUP BY shop)",
    "SELECT t.rowid AS at, *, v.rowid FROM t JOIN u AS v USING (id)",
]


@pytest.fixture
def database(lab):
    with duckdb.connect() as database:
        for name, text in TABLES.items():
            lab.table(name, text)
            database.read_csv(str(lab.write(f"plain/{name}.csv", text))).create(name)
        yield database


def answer(database, sql):
    rows = database.sql(f"SELECT COLUMNS(*)::VARCHAR FROM ({sql})")
    return rows.columns, sorted(rows.fetchall(), key=str)


@pytest.mark.parametrize("sql", RARE_SYNTAX + REWRITTEN_BY_PUSH, ids=lambda sql: sql[:50])
def test_it_gives_duckdbs_rows_and_names(lab, database, push, sql):
    push(q__sql=sql)
    assert answer(database, lab.cli("sql", "q").stdout.rstrip("; \n")) == answer(database, sql)
    assert answer(database, to_sql(parse(sql)[0])) == answer(database, sql)


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SUMMARIZE FROM read_text('flowlets.toml')", "read_text() is not allowed"),
        ("DESCRIBE duckdb_tables", "duckdb_tables"),
        ("FROM histogram('plain/t.csv', id)", "the plain name of a stream"),
        ("FROM t, LATERAL histogram('plain/t.csv', id)", "histogram()"),
        ("FROM query('FROM read_text(''flowlets.toml'')')", "read_text() is not allowed"),
        ("FROM query('FROM ' || 't')", "query() is not allowed"),
        ("FROM query_table('../t.csv')", "outside the project"),
        ("DESCRIBE WITH w AS (DELETE FROM t) SELECT 1", "cannot write"),
        ("SELECT rowid, COLUMNS(*) FROM t", "rowid"),
    ],
)
def test_none_of_it_reaches_past_the_streams(lab, database, push, sql, words):
    assert words in push(q__sql=sql, fails=True)


def test_a_report_reads_its_stream_and_cannot_be_materialized(lab, database, push):
    push(q__sql="SELECT column_name, max FROM (SUMMARIZE t)")
    assert ["t", "total", "value"] in lab.rows("lineage", "q.max")
    assert "summarize() differs from run to run" in lab.fails("materialize", "q")


@pytest.mark.parametrize(
    "join", ["JOIN s NEAREST 1 BY DISTANCE abs(total - n)", "JOIN BY (TYPE right_semi) s ON total = n"]
)
def test_a_rare_join_stays_equal_to_a_recompute(lab, database, push, join):
    lab.cli("ingest", "s", lab.write("1.csv", "n\n1\n"))
    push(q__sql=f"SELECT n FROM t {join}")
    lab.cli("materialize", "q")
    lab.cli("ingest", "s", lab.write("2.csv", "n\n28\n30\n"))
    database.execute("CREATE TABLE s AS FROM (VALUES (1), (28), (30)) AS s(n)")
    assert sorted(map(tuple, lab.rows("run", "q")[1:])) == sorted(database.sql(f"SELECT n FROM t {join}").fetchall())
    lab.cli("verify")


@pytest.mark.parametrize("ending", ["", " ORDER BY n", " LIMIT 5", " GROUP BY n"])
def test_a_cte_is_not_computed_for_rows_that_duckdb_filters_out_first(lab, push, ending):
    lab.table("pairs", "kind,value\nnumber,1\nword,one\nnumber,2\n")
    steps = "WITH cast_all AS (SELECT kind, CAST(value AS INT) AS n FROM pairs), same AS (FROM cast_all)"
    push(q__sql=f"{steps} SELECT n FROM same WHERE kind = 'number'{ending}")
    assert lab.rows("run", "q") == [["n"], [1], [2]]
