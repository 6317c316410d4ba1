"""Which strategy each form of pipeline gets, and that it gives the rows of a recompute."""

import pytest

HEADER = "k,g,v,d,f,s,at\n"
FIRST = (
    HEADER
    + "1,a,5,1.25,0.5,x,2024-01-01 10:00:00\n2,a,5,2.50,1e3,y,2024-01-01 11:00:00\n3,,7,,0.1,,2024-01-02 09:00:00\n"
)
SECOND = HEADER + "4,a,5,0.05,2.5,z,2024-01-01 10:30:00\n1,,9,3.00,0.1,x,2023-12-31 23:00:00\n5,b,,,,,\n"


def aggregate(measures, keys='"g"'):
    return f'{{ op = "aggregate", group_by = [{keys}], measures = {{ {measures} }} }}'


APPEND = [
    "SELECT k, v * 2 AS twice, upper(s) FROM events WHERE v > 0 ORDER BY k",
    "SELECT k, name FROM events LEFT JOIN names USING (g)",
    "WITH n AS (SELECT g, max(name) AS name FROM names GROUP BY g) SELECT k, name FROM events JOIN n USING (g)",
    "SELECT k, (SELECT max(name) FROM names n WHERE n.g = events.g) AS name FROM events",
    "SELECT k FROM events WHERE g IN (SELECT g FROM names)",
    "SELECT k, unnest([v, k]) AS item FROM events",
    "SELECT k FROM events WHERE v = 5 UNION ALL SELECT v FROM (SELECT * FROM events)",
    [['{ op = "join", with = "names", on = ["g"], expect = "at_most_one" }', '{ op = "sort", order_by = ["v"] }']],
    [['{ op = "assert", that = "v < 9", on_error = "reject" }', '{ op = "unpivot", columns = ["k", "v"], name = "n", value = "x" }']],
    [['{ op = "union", with = "events" }']],
]  # fmt: skip
MERGE = [
    "SELECT g, count(*), count(s), count_if(v > 5), sum(v), sum(d), sum(f), min(\"at\"), max(s) FROM events GROUP BY g",
    "SELECT g, avg(v), avg(d), mean(f), stddev(d), stddev_pop(f), variance(v), var_pop(k) FROM events GROUP BY 1",
    "SELECT g, arg_max(s, v), arg_min(k, v), max_by(\"at\", d) FILTER (WHERE k > 1) FROM events GROUP BY ALL",
    "SELECT count(DISTINCT s), count(DISTINCT (g, v)), sum(DISTINCT v), avg(DISTINCT d) FROM events",
    "SELECT g, median(d), quantile_cont(v, 0.9), quantile_disc(s, 0.5), quantile_cont(f, [0.1, 0.5]), median(\"at\") FROM events GROUP BY g",
    "SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY v) AS low FROM events",
    "SELECT date_trunc('day', \"at\") AS day, round(100 * count(*) FILTER (WHERE v > 5) / count(*), 1) AS share FROM events GROUP BY day ORDER BY day",
    "SELECT count(*) AS n FROM events GROUP BY g, v",
    "SELECT g FROM events GROUP BY g",
    "WITH a AS (SELECT * FROM events), final AS (SELECT g, avg(v), arg_max(k, v) FROM a GROUP BY g) SELECT * FROM final ORDER BY g",
    "SELECT * FROM (WITH a AS (SELECT v FROM events) SELECT sum(v) AS v FROM a)",
    "SELECT k % 2 AS odd, k % 2 + sum(v) AS mixed, CASE WHEN count(*) > 1 THEN 'many' ELSE 'one' END AS size FROM events GROUP BY k % 2",
    "SELECT g, CASE WHEN count(*) > 2 THEN avg(f) END AS mean, avg(\"at\") AS middle FROM events GROUP BY g",
    "SELECT g, arg_max(s, v) FROM (SELECT g, s, v FROM events UNION ALL SELECT g, 'w', v FROM events) GROUP BY g",
    "SELECT g, sum(v) AS total, total / count(*) AS mean FROM events GROUP BY g",
    "SELECT name, sum(v) AS v, arg_max(k, v) AS top FROM events e LEFT JOIN names n ON e.g = n.g GROUP BY name",
    "WITH kept AS (SELECT * FROM events WHERE k > 0) SELECT g, arg_max(k, v) AS top FROM kept GROUP BY g",
    "SELECT g, countState() AS n, avgIfState(v, k > 1) AS a, uniqState(s) AS u, quantileExactState(k, 0.5) AS q FROM events GROUP BY g",
    ["SELECT * FROM events WHERE k > 0", "SELECT g, arg_min(k, v) AS k, sum(v) AS v FROM s0 GROUP BY g", "SELECT v * 2 AS twice, * FROM s1"],
    [[aggregate('n = "count(*)", top = "arg_max(k, v)", each = "divide(sum(d), count(*), 2)", u = "uniqState(s)"')]],
    [[aggregate('top = "arg_max(k, v ORDER BY s DESC)"', keys="")]],
    [[aggregate('v = "sum(v)"'), '{ op = "rename", columns = { v = "total" } }', '{ op = "assert", that = "total IS NULL OR total > 6" }', '{ op = "drop", columns = ["g"] }']],
]  # fmt: skip
REBUILD = [
    ("SELECT DISTINCT g FROM events", "DISTINCT"),
    ("SELECT k FROM events ORDER BY v, k LIMIT 2", "a limit"),
    ("SELECT k, sum(v) OVER (PARTITION BY g) FROM events", "a window"),
    ("SELECT k FROM events WHERE v > (SELECT avg(v) FROM events)", "subquery"),
    ("SELECT a.k, b.v FROM events a JOIN events b USING (g)", "right of a join"),
    ("SELECT k, name FROM events FULL JOIN names USING (g)", "a full join"),
    ("SELECT g FROM events UNION ALL SELECT g FROM names", "a union"),
    ("SELECT g FROM events UNION SELECT s FROM events", "DISTINCT"),
    ("SELECT g FROM events EXCEPT ALL SELECT s FROM events", "EXCEPT"),
    ("SELECT g, count(*) AS n FROM events GROUP BY g HAVING count(*) < 3", "HAVING"),
    ("SELECT g, count(*) AS n FROM events GROUP BY ROLLUP (g)", "an aggregate"),
    ("SELECT g, string_agg(s, '-') AS all FROM events GROUP BY g", "string_agg"),
    ("SELECT g, sum(v) / sum(sum(v)) OVER () AS share FROM events GROUP BY g", "a window"),
    ("SELECT max(n) FROM (SELECT count(*) AS n FROM events GROUP BY g)", "an aggregate"),
    ("SELECT * FROM (SELECT g, sum(v) AS v FROM events GROUP BY g) ORDER BY v LIMIT 1", "a limit"),
    ("SELECT g, max(COLUMNS('^[kv]$')) FROM events GROUP BY g", "an aggregate"),
    ("SELECT (SELECT sum(v) FROM names LIMIT 1) AS v FROM events", "an aggregate"),
    ("SELECT k, name FROM (events RIGHT JOIN names USING (g))", "an unusual FROM"),
    ("SELECT min(s COLLATE nocase) FROM events", "an aggregate"),
    ("SELECT * FROM (PIVOT events ON g IN ('a') USING sum(v) GROUP BY s)", "PIVOT"),
    (["SELECT g, count(*) AS n FROM events GROUP BY g", "SELECT * FROM s0 WHERE n < 3"], "filters"),
    ([['{ op = "dedupe", columns = ["k"], ties = "last" }', aggregate('v = "sum(v)"')]], "a dedupe"),
    ([['{ op = "sort", order_by = [{ column = "k", direction = "desc" }] }', aggregate('s = "arg_max(s, v)"')]], "ties"),
    ([['{ op = "fill", columns = ["g"], direction = "down" }']], "a window"),
    ([['{ op = "join", with = "names", on = ["g"], how = "right" }']], "a right join"),
]  # fmt: skip


@pytest.fixture
def events(store):
    store.source(
        "events", k="BIGINT", g="VARCHAR", v="BIGINT", d="DECIMAL(9,2)", f="DOUBLE", s="VARCHAR", at="TIMESTAMP"
    )
    store.lab.table("names", "g,name\na,Anna\nc,Carl\n")
    store.ingest(FIRST)
    return store


@pytest.mark.parametrize(
    ("steps", "strategy", "reason"),
    [(steps, "append", "row by row") for steps in APPEND]
    + [(steps, "merge", "one aggregate") for steps in MERGE]
    + [(steps, "rebuild", reason) for steps, reason in REBUILD],
)
def test_strategy(events, steps, strategy, reason):
    events.materialize(steps)
    status = events.status()
    assert status.strategy == strategy, status.reason
    assert reason in status.reason
    events.ingest(SECOND)
    assert events.refresh() == strategy
    events.assert_equal_to_recompute()


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ("SELECT k, now() AS seen FROM events", "now()"),
        ("SELECT k FROM events WHERE random() < 0.5", "random()"),
        ("SELECT k FROM events WHERE current_date > DATE '2020-01-01'", "CURRENT_DATE"),
        ("SELECT k FROM events USING SAMPLE 1", "SAMPLE"),
        ([['{ op = "derive", column = "id", expr = "uuid()" }']], "uuid()"),
    ],
)
def test_what_differs_from_run_to_run_is_refused(events, steps, named):
    events.pipeline(steps)
    before = events.lab.read("pipelines/m.toml")
    message = events.lab.fails("materialize", "m", "--to", "target")
    assert named in message and "the pipeline that reads the target" in message
    assert events.lab.read("pipelines/m.toml") == before
    assert not (events.lab.root / "sources/target.toml").exists()
