"""Which strategy each form of pipeline gets, and that it gives the rows of a recompute."""

import pytest

from flowlets.build.batches import batches
from flowlets.connectors.store import changes
from flowlets.engines.instances import engine_of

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
    "SELECT g FROM events UNION ALL SELECT g FROM names",
    "FROM events e, names n SELECT e.k, n.name WHERE e.g < n.g",
    "SELECT k FROM events e WHERE NOT EXISTS (SELECT 1 FROM names n WHERE n.g = e.g)",
    "SELECT k, name FROM events e LEFT JOIN LATERAL (SELECT name FROM names n WHERE n.g = e.g) ON true",
    "SELECT k, g NOT IN (SELECT g FROM names) AS unknown FROM events",
    "SELECT * FROM events UNPIVOT (x FOR n IN (k, v))",
    [['{ op = "join", with = "names", on = ["g"], how = "anti" }']],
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
    "SELECT count(*) AS n FROM events ORDER BY count(*) LIMIT 100",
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
    [['{ op = "sort", order_by = [{ column = "k", direction = "desc" }] }', aggregate('s = "arg_max(s, v)"')]],
    [[aggregate('top = "arg_max(k, v ORDER BY s DESC)"', keys="")]],
    [[aggregate('v = "sum(v)"'), '{ op = "rename", columns = { v = "total" } }', '{ op = "assert", that = "total IS NULL OR total > 4" }', '{ op = "drop", columns = ["g"] }']],
]  # fmt: skip
KEYED = [
    "SELECT DISTINCT g FROM events",
    "SELECT DISTINCT ON (k) * FROM events ORDER BY k, v DESC",
    "SELECT k, sum(v) OVER (PARTITION BY g) FROM events",
    "SELECT s, lag(v) OVER w AS was FROM events WINDOW w AS (PARTITION BY k % 2 ORDER BY v)",
    "SELECT * FROM events QUALIFY rank() OVER (PARTITION BY g ORDER BY v DESC) <= 1",
    "SELECT a.k, b.v FROM events a JOIN events b USING (g)",
    "SELECT a.k, b.v FROM events a ASOF LEFT JOIN events b ON a.g = b.g AND a.k > b.k",
    "SELECT k, name FROM events FULL JOIN names USING (g)",
    "SELECT k, name FROM (events RIGHT JOIN names USING (g))",
    "SELECT k FROM events e WHERE v >= (SELECT avg(v) FROM events WHERE g = e.g)",
    "SELECT k, name FROM events e FULL JOIN names n ON lower(e.g) = n.g",
    "SELECT k, name FROM events NATURAL FULL JOIN names",
    "SELECT k % 2 AS k, v FROM events QUALIFY row_number() OVER (PARTITION BY k ORDER BY v) = 1",
    "SELECT DISTINCT ON (k) k % 2 AS k, v FROM events ORDER BY k, v",
    "SELECT g.upper() AS g2, count(*) AS n FROM events GROUP BY 1 HAVING n > 1",
    "SELECT x, count(*) AS n FROM events, unnest([k, v]) t(x) GROUP BY x HAVING n > 1",
    "SELECT * RENAME (k AS v, v AS k) FROM (SELECT DISTINCT ON (k) * FROM events ORDER BY k, v)",
    "SELECT g FROM events UNION SELECT s FROM events",
    "SELECT g FROM events EXCEPT ALL SELECT g FROM names",
    "SELECT g, count(*) AS n FROM events GROUP BY g HAVING count(*) < 3",
    "SELECT name, count(*) AS n FROM events LEFT JOIN names USING (g) GROUP BY ALL HAVING n > 1",
    "SELECT g, s, count(*) AS n FROM events GROUP BY g, ROLLUP (s)",
    "SELECT g, string_agg(s, '-') AS all FROM events GROUP BY g",
    "SELECT n, count(*) AS groups FROM (SELECT count(*) AS n FROM events GROUP BY g) GROUP BY n",
    "SELECT g, max(COLUMNS('^[kv]$')) FROM events GROUP BY g",
    "SELECT * FROM (PIVOT events ON g IN ('a') USING sum(v) GROUP BY s)",
    "SELECT * FROM events PIVOT (sum(v) FOR g IN ('a', 'b') GROUP BY k)",
    "WITH t(g2, v) AS (SELECT g, sum(v) FROM events GROUP BY 1) SELECT name, v FROM t JOIN names ON g = g2",
    "WITH last AS (SELECT * FROM events QUALIFY row_number() OVER (PARTITION BY k ORDER BY v DESC) = 1) "
    "SELECT k, rank() OVER (PARTITION BY g ORDER BY k) AS place FROM last",
    ["SELECT g, count(*) AS n FROM events GROUP BY g", "SELECT * FROM s0 WHERE n < 3"],
    [['{ op = "dedupe", columns = ["k"], ties = "last" }', aggregate('v = "sum(v)", top = "max(d)"')]],
    [['{ op = "dedupe", columns = ["k"], ties = "last" }', '{ op = "join", with = "names", on = ["g"] }', '{ op = "drop", columns = ["k"] }']],
    [['{ op = "fill", columns = ["s"], direction = "down", partition_by = ["g"] }']],
    [['{ op = "pivot", column = "s", value = "sum(v)", group_by = ["g"], values = ["x", "z"] }']],
    [['{ op = "join", with = "names", on = ["g"], how = "right" }']],
    [['{ op = "join", with = "names", on = ["g"], how = "full" }']],
]  # fmt: skip
REBUILD = [
    ("SELECT k FROM events ORDER BY v, k LIMIT 2 OFFSET 1", "a limit"),
    ("SELECT k FROM events WHERE v > (SELECT avg(v) FROM events)", "over all rows"),
    ("SELECT g, count(*) AS n FROM events GROUP BY ROLLUP (g)", "ROLLUP"),
    ("SELECT g, sum(v) / sum(sum(v)) OVER () AS share FROM events GROUP BY g", "a window with no partition"),
    ("SELECT sum(v) OVER (PARTITION BY g) - sum(v) OVER (PARTITION BY s) AS v FROM events", "share no key"),
    ("SELECT (SELECT sum(v) FROM names LIMIT 1) AS v FROM events", "over all rows"),
    ("SELECT (SELECT sum(v) FROM names WHERE g = 'a') AS v FROM events", "an aggregate over all rows"),
    ("SELECT min(s COLLATE nocase) FROM events", "COLLATE"),
    ("SELECT k, name FROM events RIGHT JOIN names ON k > len(name)", "no equal keys"),
    ([['{ op = "fill", columns = ["g"], direction = "down" }']], "a window with no partition"),
    ([['{ op = "limit", rows = 2 }', '{ op = "filter", where = "k > 0" }']], "a limit"),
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
    + [(steps, "keyed", "changed keys") for steps in KEYED]
    + [(steps, "rebuild", reason) for steps, reason in REBUILD],
)
def test_strategy(events, steps, strategy, reason):
    events.materialize(steps)
    status = events.status()
    assert status.strategy == strategy, status.reason
    assert reason in status.reason
    events.ingest(SECOND)
    assert events.refresh() == strategy
    if "names" in str(steps) and strategy != "rebuild":
        events.lab.write("data/names.csv", "g,name\nb,Bo\nc,Carl\n")
        assert events.refresh() == ("keyed" if "FROM names GROUP BY" in steps else strategy)
    events.assert_equal_to_recompute()
    if strategy != "rebuild":
        with events.table().writing(events.job) as writer, engine_of(events.project).cursor(events.job) as cursor:
            changes.retract(writer, cursor, batches(events.project, "events")[0])
        has_one_group = strategy == "merge" and status.rows == 1
        assert events.refresh() in ((strategy, "rebuild") if has_one_group else (strategy,))
        events.assert_equal_to_recompute()


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ("SELECT k, now() AS seen FROM events", "now()"),
        ("SELECT k FROM events WHERE random() < 0.5", "random()"),
        ("SELECT k FROM events WHERE current_date > DATE '2020-01-01'", "CURRENT_DATE"),
        ('SELECT e."at".age() AS old FROM events e', "age()"),
        ('SELECT "localtimestamp" AS t FROM (SELECT k AS localtimestamp FROM events) a(k)', "localtimestamp"),
        ("SELECT txid_current() AS id FROM events", "txid_current()"),
        ("SELECT pg_postmaster_start_time() AS up FROM events", "pg_postmaster_start_time()"),
        ("SELECT current_schema() AS name FROM events", "current_schema()"),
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
