"""A SQL step gives the same rows however its input's rows happen to arrive.

Each query reads streams whose rows are stored shuffled and then sorted by an op, so that nothing arrives in order.
"""

import json
import random

import duckdb
import pytest

import flowlets

# Plain DuckDB, on one thread and on rows that are stored in order, gives ties to the earlier row too.
AS_PLAIN = [
    "SELECT k, list(i), first(s), last(s), any_value(i), string_agg(s, '') FROM t GROUP BY k",
    "SELECT k, i.list(), s.string_agg('-') FROM t GROUP BY ALL",
    "SELECT k, json_group_array(nullif(v, 1)), json_group_object(s, v) FROM t GROUP BY k",
    "SELECT k, mode(i), arg_max_null(i, v), arbitrary(i) FROM t GROUP BY k",
    "SELECT list(i) FROM (SELECT i FROM t WHERE v > 0 UNION ALL SELECT -i FROM t WHERE v = 0)",
    "SELECT list(i) FROM (SELECT i FROM t ORDER BY i DESC)",
    "WITH d AS (SELECT * FROM t ORDER BY i DESC LIMIT 9) SELECT k, list(i) FROM (FROM d WHERE v < 2) GROUP BY k",
    "SELECT list(x) FROM (VALUES (3), (1), (2)) AS given(x)",
    "SELECT list(range) FROM range(5, 0, -1)",
    "SELECT i, string_agg(part, '') FROM (SELECT i, unnest(['z', s, 'a']) AS part FROM t) GROUP BY i",
    "SELECT i, row_number() OVER () FROM t",
    "SELECT i, lag(s) OVER (), sum(v) OVER (ROWS 1 PRECEDING) FROM t",
    "SELECT array(SELECT i FROM t WHERE v = 1)",
    "SELECT i FROM t LIMIT 3 OFFSET 2",
    "PIVOT t ON v IN (0, 1, 2) USING first(i) GROUP BY k",
    "SELECT * FROM (SELECT k, v, i FROM t) PIVOT (last(i) FOR v IN (0, 1)) AS p",
    "SELECT t.i, u.i AS j FROM t POSITIONAL JOIN u",
]
# These are held against the same query with its ties spelt out.
SPELT_OUT = [
    ("SELECT k, string_agg(s, '' ORDER BY v) FILTER (WHERE i > 2) FROM t GROUP BY k", "SELECT k, string_agg(s, '' ORDER BY v, i) FROM t WHERE i > 2 GROUP BY k"),
    ("SELECT i FROM t WINDOW w AS (PARTITION BY k ORDER BY v) QUALIFY row_number() OVER w = 1", "SELECT i FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY v, i) = 1"),
    ("SELECT i, rank() OVER w, lead(i) OVER w FROM t WINDOW p AS (PARTITION BY k), w AS (p ORDER BY v)", "SELECT i, rank() OVER (PARTITION BY k ORDER BY v), lead(i) OVER (PARTITION BY k ORDER BY v, i) FROM t"),
    ("SELECT i, sum(i) OVER (ORDER BY v ROWS 2 PRECEDING), sum(i) OVER (ORDER BY v) FROM t", "SELECT i, sum(i) OVER (ORDER BY v, i ROWS 2 PRECEDING), sum(i) OVER (ORDER BY v) FROM t"),
    ("SELECT i, first_value(i) OVER (ORDER BY v DESC), last_value(i) OVER (ORDER BY v) FROM t", "SELECT i, (SELECT min(i) FROM t WHERE v = 2), max(i) OVER (PARTITION BY v) FROM t"),
    ("SELECT i, first_value(nullif(i, 0) IGNORE NULLS) OVER (PARTITION BY k), nth_value(i, 2) OVER (ORDER BY v RANGE CURRENT ROW) FROM t", "SELECT i, min(nullif(i, 0)) OVER (PARTITION BY k), min(i, 2) OVER (PARTITION BY v)[2] FROM t"),
    ("SELECT i, list(i) OVER (PARTITION BY k ORDER BY v) FROM t", "SELECT i, list(i ORDER BY v, i) OVER (PARTITION BY k ORDER BY v) FROM t"),
    ("SELECT k, list(DISTINCT v), string_agg(DISTINCT s, ',') FROM t GROUP BY k", "SELECT k, list_sort(list(DISTINCT v)), string_agg(DISTINCT s, ',' ORDER BY s) FROM t GROUP BY k"),
    ("SELECT mode() WITHIN GROUP (ORDER BY i DESC) FROM t", "SELECT max(i) FROM t"),
    ("SELECT k AS g, v, row_number() OVER (ORDER BY count(*) > 0) FROM t GROUP BY ALL", "SELECT k, v, row_number() OVER (ORDER BY k, v) FROM (SELECT DISTINCT k, v FROM t)"),
    ("SELECT k + 1 AS g, ntile(2) OVER () FROM t GROUP BY g", "SELECT k + 1, ntile(2) OVER (ORDER BY k) FROM t GROUP BY k"),
    ("SELECT t.i, u.i AS j FROM t JOIN u USING (k) QUALIFY row_number() OVER (PARTITION BY t.i ORDER BY u.v) = 1", "SELECT t.i, arg_min(u.i, (u.v, u.i)) FROM t JOIN u USING (k) GROUP BY t.i"),
    ("WITH j AS (FROM t, u SELECT t.k, t.i AS a, u.i AS b WHERE t.v = u.v) SELECT k, list(a), list(b) FROM j GROUP BY k", "SELECT t.k, list(t.i ORDER BY t.i, u.i), list(u.i ORDER BY t.i, u.i) FROM t JOIN u USING (v) GROUP BY t.k"),
    ("SELECT i, string_agg(part, '') FROM t, unnest(['z', s, 'a']) AS parts(part) GROUP BY i", "SELECT i, 'z' || s || 'a' FROM t"),
    ("SELECT i, string_agg(part, '') FROM (SELECT t.i, unnest(['z', t.s, 'a']) AS part FROM t JOIN u USING (i)) GROUP BY i", "SELECT i, 'z' || t.s || 'a' FROM t JOIN u USING (i)"),
    ("SELECT i, list(value::INT) FROM t, json_each(to_json([9, i, 0])) GROUP BY i", "SELECT i, [9, i, 0] FROM t"),
    ("SELECT list(k), list(n) FROM (SELECT k, -sum(i) AS n FROM t GROUP BY k)", "SELECT list(k ORDER BY k), list(n ORDER BY k) FROM (SELECT k, -sum(i) AS n FROM t GROUP BY k)"),
    ("SELECT first(k) FROM (SELECT * FROM t EXCEPT SELECT * FROM u)", "SELECT arg_min(k, i) FROM t WHERE i >= 20"),
    ("SELECT i, (SELECT u.i FROM u WHERE u.k = t.k LIMIT 1) FROM t", "SELECT i, (SELECT min(u.i) FROM u WHERE u.k = t.k) FROM t"),
    ("SELECT sum(i) FROM (SELECT * FROM t JOIN (SELECT DISTINCT k FROM u) USING (k) ORDER BY v LIMIT 4)", "SELECT sum(i) FROM (FROM t ORDER BY v, i LIMIT 4)"),
    ("SELECT t.i, u.i AS j FROM t ASOF JOIN u ON t.k = u.k AND t.v >= u.v", "SELECT t.i, arg_min(u.i, (-u.v, u.i)) FROM t JOIN u ON t.k = u.k AND t.v >= u.v GROUP BY t.i"),
    ("WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n WHERE x < 4) SELECT list(x) FROM n", "SELECT [1, 2, 3, 4]"),
]  # fmt: skip
ROWS = [(i, i % 3, i * 7 // 5 % 3, "abcdefg"[i * 3 % 7]) for i in range(30)]
STEPS = "".join(
    f'[[steps]]\nname = "{name}"\nfrom = "{name}_shuffled"\nops = [{{ op = "sort", order_by = ["i"] }}]\n'
    for name in "tu"
)


@pytest.fixture
def shuffled(lab):
    for name, rows in (("t", ROWS), ("u", ROWS[:20])):
        lines = [",".join(map(str, row)) for row in random.Random(name).sample(rows, len(rows))]
        lab.table(f"{name}_shuffled", "\n".join(["i,k,v,s", *lines, ""]))
    return lab


def plain(sql):
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(f"CREATE TABLE t AS FROM (VALUES {str(ROWS)[1:-1]}) AS t(i, k, v, s)")
        database.execute("CREATE TABLE u AS FROM t WHERE i < 20")
        return sorted(database.execute(sql).fetchall(), key=repr)


def with_query(lab, sql):
    lab.pipeline("p", f'{STEPS}[[steps]]\nname = "q"\nsql = {json.dumps(sql)}\n')
    return flowlets.open_project(lab.root)


def test_ties_go_to_the_earlier_row(shuffled):
    cases = [*((sql, sql) for sql in AS_PLAIN), *SPELT_OUT]
    wrong = []
    for sql, spelt_out in cases:
        rows = sorted((tuple(row.values()) for row in with_query(shuffled, sql).run("p")), key=repr)
        if rows != plain(spelt_out):
            wrong.append((sql, rows[:3], plain(spelt_out)[:3]))
    assert wrong == []


def test_whatever_is_made_repeatable_can_be_materialized(shuffled):
    for number, sql in enumerate([*AS_PLAIN, *(sql for sql, _ in SPELT_OUT)]):
        shuffled.pipeline(f"p{number}", f'{STEPS}[[steps]]\nname = "q"\nsql = {json.dumps(sql)}\n')
        shuffled.cli("materialize", f"p{number}", "--to", f"kept{number}")
    shuffled.cli("verify")


@pytest.mark.parametrize(
    ("sql", "says"),
    [
        ("SELECT k, first(t) AS f FROM t GROUP BY k", "first()"),
        ("SELECT i, fill(nullif(i, 3)) OVER (ORDER BY v) AS f FROM t", "fill()"),
        ("SELECT i, sum(i) OVER (ORDER BY v ROWS 2 PRECEDING EXCLUDE TIES) AS f FROM t", "sum()"),
    ],
)
def test_what_cannot_be_made_repeatable_runs_but_is_not_materialized(shuffled, sql, says):
    assert with_query(shuffled, sql).run("p")
    assert says in shuffled.fails("materialize", "p", "--to", "kept")


LAYERS = [
    "SELECT * FROM {0} WHERE i % 7 <> 3",
    "SELECT s, v, k, i FROM {0}",
    "SELECT y.s, x.v, y.k, x.i FROM {0} AS x JOIN u AS y ON x.k = y.k AND y.i < 7",
    "SELECT x.* FROM u AS y LEFT JOIN {0} AS x ON x.i = 19 - y.i",
    "SELECT * FROM {0} QUALIFY row_number() OVER (PARTITION BY k ORDER BY v) <= 4",
    "SELECT lag(s) OVER (PARTITION BY v) AS s, v, k, i FROM {0}",
    "SELECT unnest([s, 'z']) AS s, v, k, i FROM {0}",
    "SELECT first(s) AS s, v, k, last(i) AS i FROM {0} GROUP BY v, k",
]


def test_ties_go_the_same_way_in_steps_as_in_one_query_with_ctes(shuffled):
    draw = random.Random(2)
    for _ in range(25):
        layers = [
            *draw.choices(LAYERS, k=draw.randint(1, 4)),
            "SELECT k, list(s) AS s, list(i) AS i FROM {0} GROUP BY k",
        ]
        queries = [layer.format(f"s{at - 1}" if at else "t") for at, layer in enumerate(layers)]
        steps = "".join(f'[[steps]]\nname = "s{at}"\nsql = {json.dumps(sql)}\n' for at, sql in enumerate(queries))
        shuffled.pipeline("steps", STEPS + steps)
        ctes = ", ".join(f"s{at} AS ({sql})" for at, sql in enumerate(queries[:-1]))
        project = with_query(shuffled, f"WITH {ctes} {queries[-1]}")
        assert project.run("steps") == project.run("p"), queries


def test_materializing_a_join_changes_no_tie_of_its_readers(shuffled):
    join = "SELECT -u.i AS j, t.k FROM t JOIN u USING (i)"
    shuffled.pipeline("joined", f'{STEPS}[[steps]]\nname = "q"\nsql = "{join}"\n')
    shuffled.pipeline("reader", '[[steps]]\nname = "q"\nsql = "SELECT k, list(j) AS js FROM joined GROUP BY k"\n')
    shuffled.cli("publish", "joined")
    before = shuffled.csv("run", "reader")
    shuffled.pipeline("joined", f'to = "joined"\n{STEPS}[[steps]]\nname = "q"\nsql = "{join}"\n')
    shuffled.cli("build")
    assert shuffled.csv("run", "reader") == before


def test_a_pick_from_a_join_takes_the_rows_in_the_order_of_its_tables(lab):
    lab.table("a", "k,x\n1,\n1,q\n1,p\n2,r\n")
    lab.table("b", "k,y\n3,z\n1,\n1,n\n1,m\n")
    picks = "first(x), any_value(x), last(x), first(y), any_value(y), last(y), last(y) FILTER (WHERE y <> 'z')"
    lab.pipeline("p", f'[[steps]]\nname = "q"\nsql = "SELECT {picks} FROM a FULL JOIN b USING (k)"\n')
    assert lab.rows("run", "p")[1:] == [[None, "q", None, None, "n", "z", "m"]]


def test_a_recursive_unnest_keeps_its_rows_under_a_window(shuffled):
    sql = """SELECT count(*) AS n FROM (SELECT row_number() OVER (PARTITION BY x) FROM (
        SELECT unnest([[], [], [t.i]], recursive := true) AS x FROM t JOIN u USING (i)))"""
    assert with_query(shuffled, sql).run("p") == [{"n": 20}]
