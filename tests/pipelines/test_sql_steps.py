import duckdb
import pytest


@pytest.fixture
def lab(lab):
    lab.table("t", "id,g\n3,b\n1,a\n2,b\n")
    return lab


def sql(lab, text, before=""):
    lab.pipeline("p", f"{before}[[steps]]\nname = 'q'\nsql = '''\n{text}\n'''\n")


@pytest.mark.parametrize(
    ("text", "gives"),
    [
        ("FROM t; -- all", "id,g\n3,b\n1,a\n2,b"),
        ("SELECT g, count(*) FROM t GROUP BY ALL", "g,count_star()\na,1\nb,2"),
        ("SELECT id FROM T ORDER BY g DESC, id LIMIT 2", "id\n2\n3"),
        ("WITH t AS (SELECT id * 2 AS id FROM t) SELECT * FROM t", "id\n6\n2\n4"),
        ("WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) FROM r", "n\n1\n2\n3"),
        ("PIVOT t ON g IN ('a', 'b') USING sum(id)", "a,b\n1,5"),
        ("WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) FROM r LIMIT 2", "n\n1\n2"),
        ("PIVOT t ON g USING sum(id)", "a,b\n1,5"),
        ("WITH u AS (FROM t WHERE id > 1) PIVOT u ON g USING count(*) GROUP BY id ORDER BY id DESC", "id,b\n3,1\n2,1"),
        ("PIVOT (PIVOT t ON g USING max(id) GROUP BY id) ON b USING sum(id) GROUP BY a", "a,2,3\n1,,\n,2,3"),
        ("UNPIVOT t ON id INTO NAME n VALUE v ORDER BY v LIMIT 1", "g,n,v\na,id,1"),
        ("SELECT user FROM (SELECT id AS user FROM t LIMIT 1)", "user\n3"),
        ("SELECT * FROM range(2) r(n)", "n\n0\n1"),
        ("SELECT {'a': {'b': 1}}.a.b AS n", "n\n1"),
    ],
)
def test_runs_the_authors_query(lab, text, gives):
    sql(lab, text)
    assert lab.csv("run", "p") == gives


def test_a_limit_sees_the_order_of_the_step_before(lab):
    sql(
        lab,
        "SELECT id FROM s LIMIT 1",
        "[[steps]]\nname = 's'\nfrom = 't'\nops = [{ op = 'sort', order_by = ['id'] }]\n",
    )
    assert lab.csv("run", "p") == "id\n1"


@pytest.mark.parametrize(
    "text",
    [
        "COPY t TO 'leak.csv'",
        "WITH x AS (COPY t TO 'leak.csv') SELECT 1",
        "SELECT 1) ; COPY t TO 'leak.csv'; SELECT (1",
        "SELECT 1; SELECT 2",
        "SET threads = 1",
        "ATTACH 'leak.csv'",
        "SELECT * FROM 'data/t.csv'",
        'SELECT * FROM "data/t.csv"',
        "SELECT * FROM read_csv('data/t.csv')",
        "SELECT * FROM t, LATERAL read_text('flowlets.toml')",
        "SELECT * FROM query('SELECT 1')",
        "SELECT * FROM duckdb_settings()",
        "SELECT * FROM duckdb_tables",
        "SELECT * FROM information_schema.tables",
        "SELECT current_setting('temp_directory')",
        "SELECT 'temp_directory'.current_setting()",
    ],
)
def test_reads_nothing_but_named_streams(lab, text):
    sql(lab, text)
    assert "p.toml" in lab.fails("run", "p")
    assert not (lab.root / "leak.csv").exists()


def test_an_error_points_at_its_line(lab):
    sql(lab, "SELECT id,\n  g\nFROM t\nWHERE id > > 1")
    assert "p.toml:7" in lab.fails("run", "p")


def test_an_unknown_column_lists_the_nearest(lab):
    sql(lab, "SELECT\n  idd FROM t")
    message = lab.fails("run", "p")
    assert "p.toml:5" in message
    assert "did you mean 'id'" in message


def test_two_columns_of_one_name_are_refused(lab):
    sql(lab, "SELECT * FROM t a JOIN t b ON a.id = b.id")
    assert "two columns named 'id'" in lab.fails("run", "p")


def test_standalone_sql_fails_where_the_run_would(lab):
    lab.ops("{ op = 'assert', that = 'id < 3' }, { op = 'limit', rows = 0 }")
    with pytest.raises(duckdb.Error, match="fail the check"):
        duckdb.connect().execute(lab.cli("sql", "p").stdout).fetchall()


@pytest.mark.parametrize(
    ("text", "param", "gives"),
    [
        ("SELECT -{{ n }} * {{ n }} AS x", "n=100000", "-10000000000"),
        ("SELECT {{ n }} + {{ n }} AS x", "n=2000000000", "4000000000"),
        ("SELECT DATE '2024-01-01' + {{ n }} * 7 AS x", "n=1", "2024-01-08"),
        ("SELECT CAST(1.25 AS DECIMAL(9, {{ n }})) AS x", "n=3", "1.250"),
        ("SELECT count(*) AS x FROM t WHERE id = {{ s }}", "s=1.4", "0"),
        ("SELECT count(*) AS x FROM t WHERE id >= '{{ n }}'", "n=1.4", "2"),
        ("SELECT sum(id) >= {{ s }} AS x FROM t", "s=6.4", "false"),
        ("SELECT count(*) AS x FROM t WHERE g = {{ s }}", "s=1.4", "0"),
        ("SELECT TIMESTAMP '2024-01-05 12:00' > '{{ s }} 10:00' AS x", "s=2024-01-05", "true"),
        ("SELECT 'it''s {{ s }}' AS x", "s=a''b", "it's a''b"),
        ("SELECT b AS x FROM (PIVOT (FROM t WHERE id > {{ n }}) ON g USING sum(id))", "n=2", "3"),
    ],
)
def test_a_param_keeps_its_value(lab, text, param, gives):
    sql(lab, text, "params = [{ name = 'n', type = 'number' }, { name = 's', type = 'string' }]\n")
    assert lab.csv("run", "p", "--param", param) == f"x\n{gives}"


def test_a_missing_column_named_like_a_function_is_still_missing(lab):
    sql(lab, 'SELECT "user" FROM t')
    assert "unknown column 'user'" in lab.fails("run", "p")


def test_random_rows_are_the_same_each_time_that_they_are_named(lab):
    before = "[[steps]]\nname = 'r'\nsql = 'SELECT uuid() AS id FROM range(50)'\n"
    sql(lab, "SELECT count(*) AS n FROM r a JOIN r b USING (id)", before)
    assert lab.csv("run", "p") == "n\n50"


def test_count_shows_which_step_multiplies_rows(lab):
    sql(lab, "SELECT a.id FROM s a JOIN t USING (g)", "[[steps]]\nname = 's'\nsql = 'FROM t WHERE id > 1'\n")
    assert lab.csv("count", "p") == "stream,rows\nsources/t,3\ns,2\nq,4"
