"""A statement leaves out the sorts that nothing can see, and gives the rows that it would give with all of them."""

import json
import random

import duckdb
import pytest

import flowlets

SQL = [
    "SELECT * FROM {0} WHERE a <> 2",
    "SELECT b AS a, a AS b FROM {0}",
    "SELECT * FROM {0} WHERE a IN (0, 1, 3, 4, 5) AND b IN (SELECT b FROM {1})",
    "SELECT x.b AS a, y.a AS b FROM {0} AS x JOIN {1} AS y USING (b) WHERE x.a < y.a + 2",
    "SELECT b AS a, count(*) % 5 AS b FROM {0} GROUP BY b",
    "SELECT * FROM {0} UNION ALL SELECT * FROM {1}",
    "SELECT * FROM {0} ORDER BY b DESC",
    "SELECT * FROM {0} LIMIT 9",
    "SELECT * FROM {0} ORDER BY b LIMIT 7",
    "SELECT a, first(b) AS b FROM {0} GROUP BY a",
    "SELECT a, row_number() OVER (PARTITION BY a) AS b FROM {0}",
    "SELECT a, row_number() OVER () % 5 AS b FROM {0}",
]
OPS = [
    '{ op = "filter", where = "b <> 1" }',
    '{ op = "limit", rows = 8 }',
    '{ op = "dedupe", columns = ["a"] }',
    '{ op = "sort", order_by = ["b"] }',
    '{ op = "derive", column = "b", expr = "(a + b) % 4" }',
    '{ op = "aggregate", group_by = ["a"], measures = { b = "count(*)" } }',
    '{ op = "aggregate", group_by = ["a"], measures = { b = "last(b)" } }',
    '{ op = "window", column = "b", expr = "lag(b, 1, 0)" }',
]


def random_steps(draw):
    streams, text = ["t"], ""
    for number in range(draw.randint(2, 5)):
        if draw.random() < 0.65:
            body = f"sql = {json.dumps(draw.choice(SQL).format(streams[-1], draw.choice(streams)))}"
        else:
            body = f'from = "{streams[-1]}"\nops = [{draw.choice(OPS)}]'
        streams.append(f"s{number}")
        text += f'[[steps]]\nname = "s{number}"\n{body}\n'
    return text


def test_leaving_sorts_out_changes_no_row_and_no_order(lab, monkeypatch):
    draw = random.Random(1)
    lab.table("t", "a,b\n" + "".join(f"{draw.randrange(6)},{draw.randrange(5)}\n" for _ in range(14)))
    for number in range(60):
        lab.pipeline(f"p{number}", random_steps(draw))
    project = flowlets.open_project(lab.root)
    lean = [project.run(f"p{number}") for number in range(60)]

    def with_every_sort(relations, *_):
        return {relation.key: relation.sql for relation in relations}, {relation.key for relation in relations}

    monkeypatch.setattr("flowlets.ir.statement.without_unseen_order", with_every_sort)
    assert [duckdb_rows(project.sql(f"p{number}")) for number in range(60)] == lean
    assert sum(map(bool, lean)) > 45


def duckdb_rows(sql):
    return [{"a": a, "b": b} for a, b in duckdb.execute(sql).fetchall()]


def test_a_join_is_not_sorted_on_its_way_to_an_aggregate(lab):
    lab.table("t", "a,b\n1,2\n")
    steps = [SQL[3].format("t", "t"), SQL[0].format("s0"), SQL[4].format("s1") + " ORDER BY b"]
    lab.pipeline("p", "".join(f'[[steps]]\nname = "s{at}"\nsql = "{sql}"\n' for at, sql in enumerate(steps)))
    assert lab.cli("sql", "p").stdout.count("ORDER BY") == 1


@pytest.mark.parametrize("as_steps", [True, False])
@pytest.mark.parametrize(
    "middle",
    [
        "FROM sorted WHERE a IN (1, 2, 3, 5, 6)",
        "FROM sorted WHERE b > (SELECT min(b) FROM t)",
        "SELECT *, b / sum(b) OVER () AS share FROM sorted WHERE a < 4",
        "FROM sorted QUALIFY rank() OVER (ORDER BY a) < 4",
        "SELECT * FROM sorted SEMI JOIN (FROM t WHERE a < 4) USING (a)",
        "SELECT * FROM sorted JOIN (SELECT a FROM t WHERE a < 4) USING (a)",
    ],
)
def test_a_step_that_filters_or_computes_keeps_the_order_of_its_input(lab, middle, as_steps):
    lab.table("t", "a,b\n1,10\n2,30\n3,20\n4,1\n")
    first = "FROM t ORDER BY b DESC"
    steps = {"sorted": first, "s": middle} if as_steps else {"s": f"WITH sorted AS ({first}) {middle}"}
    lab.pipeline("p", "".join(f'[[steps]]\nname = "{name}"\nsql = "{sql}"\n' for name, sql in steps.items()))
    assert [row[0] for row in lab.rows("run", "p")[1:]] == [2, 3, 1]


def test_a_long_in_list_keeps_a_files_order_for_a_later_dedupe(lab):
    lab.table("t", "k,v\n1,9\n1,3\n")
    dedupe = '{ op = "aggregate", group_by = ["k"], measures = { v = "last(v)" } }'
    lab.pipeline(
        "p",
        f'steps = [{{ name = "a", sql = "FROM t WHERE k IN (1, 2, 3, 4, 5)" }}, {{ name = "b", ops = [{dedupe}] }}]',
    )
    assert lab.rows("run", "p")[1:] == [[1, 3]]
