"""A recompute is only well defined if ties fall the same way in every run."""

import pytest

CASES = [
    ("SELECT arg_max(k, v), first(k), last(k), string_agg(k, '') FROM (FROM events WHERE v > 0)", [[6, 6, 0, "6543210"]]),
    ("SELECT arg_max(nullif(k, 6), v), arg_min(k, nullif(k, 0)), max_by(k, v) FILTER (WHERE k < 3) FROM events", [[5, 1, 2]]),
    ("SELECT first(k) FROM (SELECT * FROM events ORDER BY k)", [[0]]),
    ("SELECT * FROM events ORDER BY v LIMIT 2", [[6, 1], [5, 1]]),
    ("SELECT e.* EXCLUDE (v) FROM events e ORDER BY v DESC OFFSET 5", [[1], [0]]),
    ("SELECT DISTINCT ON (v) k FROM events ORDER BY v", [[6]]),
    ("SELECT k, sum(v) AS v FROM events GROUP BY k ORDER BY v LIMIT 2", [[0, 1], [1, 1]]),
    ("SELECT DISTINCT v, k FROM events ORDER BY v LIMIT 1", [[1, 0]]),
    ("SELECT v, k FROM events UNION SELECT 1, -1 ORDER BY 1 LIMIT 1", [[1, -1]]),
    ("SELECT * FROM events QUALIFY row_number() OVER (PARTITION BY v) = 1", [[6, 1]]),
    (
        "WITH n AS (SELECT *, row_number() OVER (ORDER BY v) AS at_, rank() OVER (ORDER BY v) AS r FROM events) "
        "SELECT * FROM n WHERE at_ > 5 ORDER BY r",
        [[1, 1, 6, 1], [0, 1, 7, 1]],
    ),
    ("SELECT * FROM events ORDER BY ALL LIMIT 1", [[0, 1]]),
    ("SELECT to_json(e)::VARCHAR FROM events e WHERE k = 3 ORDER BY v", [['{"k":3,"v":1}']]),
    ("SELECT max(COLUMNS(*)) FROM events ORDER BY 1", [[6, 1]]),
]  # fmt: skip


@pytest.fixture
def events(store):
    for number in range(7):  # one file each, which the engine reads at the same time
        store.ingest(f"k,v\n{6 - number},1\n")
    return store


def test_ties_go_to_the_earlier_row_or_else_the_lower_value(events):
    assert [(sql, events.query(sql)) for sql, _ in CASES] == CASES


@pytest.mark.parametrize(
    ("query", "gives"),
    [
        ("SELECT v FROM t JOIN (FROM range(7) r(k)) USING (k) LIMIT 2 OFFSET 200000", "v\n200000\n200001"),
        ("SELECT DISTINCT ON (k) v FROM t JOIN (FROM range(2) r(k)) USING (k)", "v\n0\n1"),
        ("SELECT v, count(*) AS n FROM t GROUP BY v LIMIT 2 OFFSET 200000", "v,n\n200000,1\n200001,1"),
    ],
)
def test_a_cut_without_an_order_takes_the_same_rows_in_each_run(lab, query, gives):
    many = "SELECT range % 7 AS k, range AS v FROM range(300000)"
    lab.pipeline("p", f"steps = [{{ name = 't', sql = '{many}' }}, {{ name = 's', sql = '{query}' }}]")
    assert lab.csv("run", "p") == gives
