"""A target has its pipeline's order, whatever its history, and only a read that can see the order sorts."""

import random
import re

import duckdb
import pytest

from flowlets.build.batches import retract
from flowlets.build.targets import deltas, inputs
from flowlets.connectors.store import changes, history

HEADER = "k,g,v,span,tags\n"
JOIN = '{ op = "join", with = "names", on = ["g"] }'
CHECKED = ['{ op = "assert", that = "g > \'\'" }', '{ op = "select", columns = ["g", "v"] }']
FORMS = [
    "SELECT k, g FROM events ORDER BY v DESC NULLS FIRST, upper(g)",
    "SELECT v AS k, k AS v FROM events ORDER BY k, -v",
    "SELECT * FROM events ORDER BY ALL DESC",
    "SELECT k, span FROM events ORDER BY span DESC",
    "SELECT DISTINCT span, g FROM events",
    "SELECT CAST(g AS ENUM('c', 'b', 'a')) AS g, count(*) AS n FROM events GROUP BY ALL",
    "SELECT g FROM events GROUP BY g ORDER BY sum(v) DESC",
    "WITH a AS (SELECT k, v FROM events), b AS (FROM a ORDER BY v) SELECT k FROM b WHERE k > 0",
    "WITH a(x, y) AS (SELECT k, v FROM events) SELECT y FROM a",
    "SELECT k, g FROM events UNION ALL BY NAME SELECT name, g FROM names",
    "WITH u AS (SELECT g FROM names UNION ALL (SELECT g FROM events)) SELECT upper(g) AS g FROM u",
    "SELECT g FROM events UNION ALL SELECT g FROM names ORDER BY 1 DESC",
    "SELECT k, regexp_split_to_table(tags, ' ') AS tag FROM events",
    ["SELECT {a: k, b: g} AS pair FROM events", "SELECT unnest(pair) FROM s0"],
    ["SELECT * FROM events ORDER BY k DESC", ['{ op = "filter", where = "k > 0" }'], "SELECT k FROM s1"],
    ["SELECT v, g FROM events JOIN names USING (g)", CHECKED],
    ["SELECT v, g FROM events JOIN names USING (g)", ['{ op = "derive", column = "v", expr = "-v" }']],
    ["SELECT g FROM events JOIN (VALUES (1), (2)) ON true", [JOIN]],
    ["SELECT g FROM events LEFT JOIN names USING (g)", "SELECT g, unnest([2, 1]) AS n FROM s0"],
    ["SELECT g FROM events JOIN names USING (g)", ['{ op = "window", column = "n", expr = "row_number()", partition_by = ["g"] }']],
    ["SELECT DISTINCT g FROM events", "SELECT g FROM names WHERE name > ''", ['{ op = "union", with = ["s0", "events"] }']],
    ["SELECT k, v, name FROM events JOIN names USING (g)", "SELECT k, name FROM s0 ORDER BY v"],
    [[JOIN, '{ op = "sort", order_by = [{ column = "v", direction = "desc" }] }', '{ op = "drop", columns = ["v"] }']],
    "SELECT g, sum(v) AS v FROM events GROUP BY g ORDER BY g DESC LIMIT 9",
]  # fmt: skip
TIES = [
    '{ op = "dedupe", columns = ["x"], ties = "last" }',
    '{ op = "window", column = "before", expr = "lag(text)", partition_by = ["x"] }',
    '{ op = "aggregate", group_by = ["x"], measures = { best = "arg_max(text, x)" } }',
]


def updates(lab, pipeline="m"):
    """What was done to its target, newest first."""
    return [row[-1] for row in lab.rows("runs", pipeline)[1:] if row[-1]]


@pytest.fixture
def events(store):
    store.source("events", k="BIGINT", g="VARCHAR", v="BIGINT", span="INTERVAL", tags="VARCHAR")
    store.lab.table("names", "g,name\na,Zoe\nb,Bo\na,Anna\n")
    store.ingest(HEADER + "5,b,1,31 days,z y\n3,a,,1 month,x\n4,a,1,800 hours,\n")
    return store


@pytest.mark.parametrize("steps", FORMS)
def test_a_target_and_the_ties_of_the_next_keep_the_order_of_a_recompute(events, lab, steps):
    events.materialize(steps)
    first = next(iter(events.project.catalog.source("target").value.columns))
    ties = TIES[FORMS.index(steps) % len(TIES)]
    events.materialize([f"SELECT *, 1 AS x, {first}::VARCHAR AS text FROM target", [ties]], "next", "m2")
    events.ingest(HEADER + "1,a,1,2 days,b a\n2,c,7,,q\n9,b,0,32 days,m\n")
    lab.write("data/names.csv", "g,name\nb,Al\na,Zoe\na,Mia\nb,Bo\na,Anna\n")
    assert "rebuild" not in (events.refresh(), events.refresh("m2")), updates(lab)
    events.assert_equal_to_recompute()


def test_a_limit_after_a_sorted_step_takes_its_first_rows(events, lab):
    ops = ['{ op = "limit", rows = 2 }', '{ op = "filter", where = "k > 0" }']
    events.materialize(["SELECT k FROM events ORDER BY k", ops])
    assert lab.csv("run", "target") == "k\n3\n4"


MASK = '{ op = "derive", column = "name", expr = "md5(name)" }'


@pytest.mark.parametrize(
    ("steps", "action", "order"),
    [
        (["SELECT * FROM people WHERE id > 0", "SELECT a.* FROM s0 a JOIN s0 b USING (id)", [MASK]], "keyed", "123"),
        (["SELECT DISTINCT name, id FROM people", "SELECT id FROM s0"], "keyed", "123"),
        (["SELECT * FROM by_value", [MASK]], "append", "123"),
        (["SELECT id FROM people ORDER BY name DESC"], "rebuild", "213"),
        (["SELECT id FROM by_name"], "rebuild", "312"),
        (["SELECT DISTINCT name, id FROM people", [MASK, '{ op = "limit", rows = 2 }']], "rebuild", "31"),
    ],
)
def test_a_masked_or_dropped_value_is_not_stored_for_the_order(store, lab, steps, action, order):
    store.ingest("id,name\n2,Zoe\n1,Mia\n", "people")
    store.materialize("SELECT DISTINCT id, name FROM people", "by_value", "by_value")
    store.materialize("SELECT * FROM people ORDER BY name", "by_name", "by_name")
    store.materialize(steps)
    store.ingest("id,name\n3,Anna\n", "people")
    assert (store.refresh(), "".join(str(row[0]) for row in store.query("SELECT id FROM target"))) == (action, order)
    stored = duckdb.sql(f"FROM read_parquet('{store.table('target').folder}/*.parquet', union_by_name = true)")
    assert not re.search("Zoe|Mia|Anna", str(stored.fetchall()))
    assert "BLOB" not in str(stored.types)
    store.assert_equal_to_recompute()


def test_columns_that_order_the_rows_are_stored_once(events):
    events.materialize(["SELECT v, g FROM events JOIN names USING (g)", CHECKED])
    manifest = events.table("target").manifest()
    assert [len(manifest.parts[0].columns), *dict(manifest.order_by)] == [2, "v", "g", "flowlets:row"]


@pytest.mark.parametrize("order", ["v, g", "v DESC, g NULLS FIRST", "f", "ALL"])
def test_the_first_rows_among_nulls_and_twins(store, order):
    chance = random.Random(order)

    def ingest():
        rows = (",".join(map(chance.choice, (["a", ""], ["1", "2", "", ""], ["0.5", "nan", ""]))) for _ in range(4))
        store.ingest("\n".join(["g,v,f", *rows]))

    store.source("events", g="VARCHAR", v="BIGINT", f="DOUBLE")
    ingest()
    store.materialize(f"SELECT * FROM events ORDER BY {order} LIMIT 7")
    for _ in range(4):
        ingest()
        assert store.refresh() == "append"
        store.assert_equal_to_recompute()


def test_an_order_that_no_row_can_tell_is_rebuilt(events, lab):
    events.materialize("SELECT unnest([[v, k], [0]], recursive := true) AS n FROM events")
    events.ingest(HEADER + "1,a,1,,\n")
    assert events.refresh() == "rebuild" and "a row order that does not follow" in events.status().reason
    events.assert_equal_to_recompute()


def test_only_a_read_that_sees_the_order_sorts(events, lab):
    events.materialize("SELECT k, v FROM events WHERE k > 0")
    events.materialize("SELECT k, v FROM events ORDER BY k", "sorted", "m2")
    events.ingest(HEADER + "1,a,1,,\n", update=True)

    def sorts(ops, reads):
        lab.ops(ops, reads=reads)
        ((_, plan),) = duckdb.sql("EXPLAIN (FORMAT json) " + lab.cli("sql", "p").stdout).fetchall()
        return "ORDER_BY" in plan or "WINDOW" in plan

    kept, total = '{ op = "filter", where = "v > 0" }', '{ op = "aggregate", measures = { k = "sum(k)" } }'
    assert [sorts(kept, "target"), sorts(total, "sorted"), sorts(kept, "sorted")] == [False, False, True]
    assert duckdb.sql(lab.cli("sql", "p").stdout).fetchall() == [(1, 1), (4, 1), (5, 1)]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_new_files_of_a_large_source_take_their_places(store, lab, monkeypatch, format):
    def write(name, *rows):
        (lab.root / "logs").mkdir(exist_ok=True)
        duckdb.sql(f"COPY (FROM (VALUES {', '.join(map(str, rows))}) t(g, v)) TO '{lab.root}/logs/{name}.{format}'")

    monkeypatch.setattr(inputs, "_COPIED_ROWS", 3)
    write(2, ("a", 1), ("b", 2))
    lab.write("sources/events.toml", f'path = "logs/*.{format}"')
    store.materialize([['{ op = "dedupe", columns = ["g"], ties = "last" }']])
    store.materialize("SELECT g, sum(v) AS v FROM events GROUP BY g", "totals", "m2")
    taken = []
    for name, keys in [
        (3, "cd"),
        (4, "ea"),
        (5, "fe"),
        (5, "feb"),
        (5, "ae"),
        (6, "gc"),
        (6, "c"),
        (4, "e"),
        (1, "ha"),
    ]:
        write(name, *((key, name) for key in keys))
        taken.append((store.refresh(), store.refresh("m2")))
        store.assert_equal_to_recompute()
    assert [own for own, _ in taken] == ["rebuild", *["keyed"] * 6, "rebuild", "rebuild"]
    assert [totals for _, totals in taken] == [*["merge"] * 7, "rebuild", "merge"]


def test_a_lookup_that_changes_most_rows_rebuilds(store, lab, monkeypatch):
    monkeypatch.setattr(deltas, "_ALWAYS_CHEAP", 2)
    lab.table("names", "g,name\na,Anna\nb,Bo\n")
    store.ingest("g\n" + "a\n" * 5 + "b\n")
    store.materialize("SELECT name FROM events JOIN names USING (g)")
    for old, new, action in [("Bo", "Bea", "append"), ("Anna", "Ada", "rebuild")]:
        lab.edit("data/names.csv", old, new)
        assert store.refresh() == action
    store.assert_equal_to_recompute()


def test_a_line_put_into_a_file_changes_no_other_row(store, lab, monkeypatch):
    monkeypatch.setattr(history, "_SPACE", 4)
    lines = ["a", "z"]
    lab.table("events", "g\na\nz\n")
    store.materialize("SELECT g FROM events")
    for at, line in [(0, "first"), (2, "m"), (2, "l"), (2, "k"), (6, "last")]:
        lines.insert(at, line)
        lab.write("data/events.csv", "\n".join(["g", *lines, ""]))
        assert lab.csv("run", "target").split() == ["g", *lines]
    details = updates(lab)[:5]
    assert details.pop(1).startswith("rebuild: too many rows") and set(details) == {"append: 1 row added, 0 removed"}


@pytest.mark.parametrize(
    "steps",
    [
        "SELECT g, sum(v) AS v FROM events GROUP BY g ORDER BY v DESC LIMIT 2",
        [
            [
                '{ op = "aggregate", group_by = ["g"], measures = { v = "sum(v)" } }',
                '{ op = "sort", order_by = [{ column = "v", direction = "desc" }] }',
                '{ op = "limit", rows = 2 }',
            ]
        ],
    ],
)
def test_the_first_rows_are_rebuilt_only_if_one_goes_and_no_other_comes(store, lab, steps):
    store.ingest("g,v\na,5\n")
    store.materialize(steps)
    for batch, top in [("b,1\nc,3", "a,5 c,3"), ("b,1", "a,5 c,3"), ("b,1", "a,5 b,3"), ("c,4\na,-5\nd,6", "c,7 d,6")]:
        store.ingest(f"g,v\n{batch}\n")
        assert (store.refresh(), lab.csv("run", "target").split()[1:]) == ("keyed", top.split())
    retract(store.project, store.job, "events", "5")
    assert lab.csv("run", "target") == "g,v\na,5\nb,3"
    assert updates(lab)[0].startswith("rebuild: a row left the first 2")


@pytest.mark.parametrize(("cheap", "copies", "action"), [(100, 1, "append"), (0, 9, "append"), (0, 1, "rebuild")])
def test_a_rebuilt_target_passes_on_only_what_changed_if_that_pays(store, lab, monkeypatch, cheap, copies, action):
    monkeypatch.setattr(changes, "CHEAP_HISTORY", cheap)
    store.ingest("g,v\na,1\nb,5\nc,6\n")
    store.materialize("SELECT g, v FROM events WHERE v > (SELECT avg(v) FROM events)")
    store.materialize(f"SELECT g, unnest(range({copies})) AS n FROM target", "next", "m2")
    store.ingest("g,v\nd,7\ne,0\n", update=True)
    assert updates(lab)[0].startswith("rebuild") and updates(lab, "m2")[0].startswith(action)
    assert action == "rebuild" or updates(lab, "m2")[0].endswith(" 0 removed")
    store.assert_equal_to_recompute()
