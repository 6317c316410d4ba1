"""merge() over a target gives what the aggregate would give over the rows behind it."""

from decimal import Decimal

import pytest

MEASURES = {
    "n": "count(*)",
    "mean": "avg(v)",
    "people": "count(DISTINCT who)",
    "middle": "quantile_cont(v, 0.5)",
    "top": "arg_max(who, v)",
    "spread": "round(stddev(v), 6)",
    "share": "count(*) FILTER (WHERE v > 10) / count(*)",
}
SELECTED = ", ".join(f"{sql} AS {name}" for name, sql in MEASURES.items())
MERGED = ", ".join(f"merge({name}) AS {name}" for name in MEASURES)
HOURLY = f"SELECT shop, hour, {SELECTED} FROM events GROUP BY shop, hour"


@pytest.fixture
def events(store):
    store.ingest("shop,hour,who,v\na,2,u1,30\na,1,u2,30\na,1,u1,10\n,1,u3,2\nb,30,u1,\n")
    return store


@pytest.fixture
def hourly(events):
    events.materialize(HOURLY, "hourly")
    events.ingest("shop,hour,who,v\na,1,u4,30\n,2,u3,4\n")
    return events


@pytest.mark.parametrize(
    "steps",
    [
        HOURLY,
        HOURLY + " HAVING count(*) > 0",
        HOURLY.replace("FROM", ", string_agg(who) AS everyone FROM"),
        [['{ op = "dedupe" }'], HOURLY.replace("events", "s0"), ['{ op = "filter", where = "n > 0" }']],
    ],
)
def test_under_any_strategy(events, steps):
    events.materialize(steps, "hourly")
    events.ingest("shop,hour,who,v\na,1,u4,30\n,2,u3,4\n")
    direct = events.query(f"SELECT shop, {SELECTED} FROM events GROUP BY shop")
    assert events.query(f"SELECT shop, {MERGED} FROM hourly GROUP BY shop") == direct
    assert direct[0] == ["a", 4, 25, 3, 30, "u1", 10, Decimal("0.75")]


@pytest.mark.parametrize(
    ("steps", "rows"),
    [
        ("SELECT merge(n), merge(mean) FROM hourly WHERE false", [[0, None]]),
        ("SELECT merge(h.n) FILTER (WHERE h.hour = 1) * 2 FROM hourly h", [[8]]),
        ("SELECT shop FROM hourly GROUP BY ALL HAVING merge(people) < 3 ORDER BY merge(n) DESC", [[None], ["b"]]),
        ("SELECT i, merge(n) FROM range(2, 4) r(i) LEFT JOIN hourly ON hour = i GROUP BY i", [[2, 2], [3, 0]]),
        ("WITH one AS (SELECT n AS k, * FROM hourly WHERE hour = 1) SELECT merge(k), (SELECT count(*) FROM one) FROM one", [[4, 2]]),
        (["SELECT * FROM hourly WHERE shop = 'a'", "SELECT countMerge(n), uniqMerge(people), avgMerge(mean) FROM s0"], [[4, 3, 25]]),
        ("SELECT merge(middle, 0), quantileMerge(middle, [0.5, 1]) FROM hourly", [[2, [20, 30]]]),
        ("SELECT countMergeIf(n, shop IS NULL) FROM hourly", [[2]]),
    ],
)  # fmt: skip
def test_forms(hourly, steps, rows):
    assert hourly.query(steps) == rows


def test_the_aggregate_op_merges_through_filters_and_new_columns(hourly, lab):
    ops = """{ op = "derive", column = "day", expr = "hour // 24" }, { op = "rename", columns = { mean = "m" } },
        { op = "filter", where = "shop IS NOT NULL" },
        { op = "aggregate", group_by = ["day"], measures = { m = "merge(m) * 2", people = "uniqMerge(people)" } }"""
    lab.ops(ops, reads="hourly")
    assert lab.rows("run", "p")[1:] == [[0, 50, 3], [1, None, 1]]
    lab.cli("check")


def test_a_target_of_merges_can_be_merged_again(hourly):
    hourly.materialize(f"SELECT shop, {MERGED} FROM hourly GROUP BY shop", "shops", "m2")
    hourly.ingest("shop,hour,who,v\nb,1,u9,30\n")
    assert hourly.query(f"SELECT {MERGED} FROM shops") == hourly.query(f"SELECT {SELECTED} FROM events")
    assert hourly.status("m2").strategy != "rebuild"


@pytest.mark.parametrize(
    ("sql", "says"),
    [
        ("SELECT merge(v) FROM events", "only a target that ends in an aggregate"),
        ("SELECT merge(shop) FROM hourly", "'shop' is not a mergeable measure"),
        ("SELECT merge(meen) FROM hourly", "did you mean 'mean'"),
        ("SELECT merge(n + 1) FROM hourly", "one column"),
        ("SELECT merge(n) FROM (SELECT n + 1 AS n FROM hourly)", "not an unchanged column"),
        ("SELECT merge(n) FROM (SELECT * REPLACE (0 AS n) FROM hourly)", "not an unchanged column"),
        ("SELECT merge(n) FROM (SELECT DISTINCT n FROM hourly)", "partial states"),
        ("SELECT sumMerge(mean) FROM hourly", "avg() made"),
        ("SELECT merge(n, 0.5) FROM hourly", "only for a quantile"),
        ("SELECT merge(n) OVER () FROM hourly", "no OVER"),
    ],
)
def test_refusals_show_with_and_without_rows(hourly, lab, sql, says):
    hourly.pipeline(sql, "q")
    assert says in lab.fails("run", "q")
    assert says in lab.fails("check")


def test_a_large_mean_and_equal_values_keep_their_variance(store):
    store.source("events", g="VARCHAR", v="DOUBLE")
    store.ingest("g,v\nbig,1000000001\nsame,0.1\nsame,0.1\nsame,0.1\n")
    store.materialize("SELECT g, var_samp(v) AS v FROM events GROUP BY g")
    store.ingest("g,v\nbig,1000000002\nbig,1000000003\nsame,0.1\n")
    assert store.query("SELECT * FROM target") == [["big", 1], ["same", 0]]


def test_an_average_of_money_rounds_as_in_a_recompute(store):
    store.source("events", g="BIGINT", v="DECIMAL(12,2)")
    store.ingest("g,v\n" + "".join(f"{g},{g / 100}\n" * 3 for g in range(500)))
    store.materialize("SELECT g, round(avg(v), 2) AS v FROM events GROUP BY g")
    store.ingest("g,v\n" + "".join(f"{g},{(g + 1) / 100}\n" * 3 for g in range(500)))
    assert store.refresh() == "merge"
    store.assert_equal_to_recompute()
