"""The diff, the profile, the trail of a row, and export."""

import pytest

from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.preview.diff import diff_of
from flowlets.preview.export import export
from flowlets.preview.profile import profile_of
from flowlets.preview.trace import trace


def diff(bench, draft):
    rows = bench.preview(draft).rows
    with bench.reading(rows) as reader:
        return diff_of(reader, rows.spot.before, rows.spot.rows)


def profile(bench, expr):
    bench.lab.table("n", "n\n" + "\n".join(map(str, range(120))))
    rows = bench.preview(bench.ops(f'{{ op = "derive", column = "n", expr = "{expr}" }}', "n")).rows
    with bench.reading(rows) as reader:
        return profile_of(reader, rows.spot.rows, rows.columns[0])


def trail(bench, draft, condition):
    with bench.previewer.looking(Job(), draft) as (subject, reader):
        findings = trace(subject, reader, condition)
    return [(f"{each.point.stream} {each.point.what[:1]}".strip(), each.rows, each.note) for each in findings]


@pytest.mark.parametrize(
    ("op", "marks"),
    [
        ('{ op = "filter", where = "total > 0" }', ["-2", "-4"]),
        ('{ op = "dedupe", columns = ["shop"] }', ["-3", "-3"]),
        ('{ op = "text", columns = ["note"], actions = ["trim"] }', ["~4"]),
        ('{ op = "fill", columns = ["total"], direction = "down" }', ["~2"]),
        ('{ op = "sort", order_by = ["total"] }', []),
        ('{ op = "join", with = "shops", on = ["shop"], how = "inner" }', ["+1", "+3", "+3", "-4"]),
        ('{ op = "union", with = "shops" }', ["+None"] * 3),
    ],
)
def test_the_diff_marks_each_row_that_differs(bench, op, marks):
    found = diff(bench, bench.ops(op))
    assert not found.anew
    assert [f"{mark}{id}" for mark, id, *_ in (bench.cells(found.rows) if found.rows else [])] == marks


def test_the_diff_has_old_and_new_values_and_the_changes_of_columns(bench):
    ops = """{ op = "rename", columns = { shop = "store" } }, { op = "drop", columns = ["note"] },
        { op = "derive", column = "total", expr = "CAST(total AS INTEGER)" }, { op = "derive", column = "n", expr = "1" }"""
    found = diff(bench, bench.ops(ops))
    assert (found.added, found.removed, found.renamed) == (["n"], ["note"], {"shop": "store"})
    assert found.retyped["total"][1] == "INTEGER"
    assert (found.counts, found.values(0, 3)) == ({"~": 4}, ("5.50", "6"))


def test_sql_is_compared_by_value_and_an_aggregate_not_at_all(bench):
    sql = bench.draft('[[steps]]\nname = "s"\nsql = "SELECT * FROM orders WHERE id <> 3"')
    assert diff(bench, sql).counts == {"-": 2}
    summed = diff(bench, bench.ops('{ op = "aggregate", group_by = ["shop"], measures = { n = "count(*)" } }'))
    assert (summed.before, summed.after, summed.anew) == (5, 3, True)


def test_a_profile_of_numbers_has_even_ranges(bench):
    found = profile(bench, "nullif(n, 5)")
    assert (found.nulls, found.distinct, found.least, found.most) == (1, 119, "0", "119")
    assert found.bars[:2] == [(9, "0", "9"), (10, "10", "19")] and found.bars[-1] == (10, "110", "119")


def test_bars_of_decimals_have_round_ends_also_where_they_are_empty(bench):
    found = profile(bench, "CAST(if(n = 0, 2.5, n / 100 - 0.5) AS DECIMAL(9, 2))")
    assert found.bars[:4] == [(49, "-0.50", "-0.01"), (50, "0.00", "0.49"), (20, "0.50", "0.99"), (0, "1.00", "1.49")]


def test_a_profile_of_text_has_the_commonest_values(bench):
    found = profile(bench, "CASE WHEN n < 3 THEN '' WHEN n < 50 THEN 'a' ELSE 'b' END")
    assert (found.empty, [(bar.least, bar.rows) for bar in found.bars]) == (3, [("b", 70), ("a", 47), ("", 3)])


@pytest.mark.parametrize(
    ("expr", "in_bars"),
    [
        ("CASE n WHEN 0 THEN 'nan'::DOUBLE WHEN 1 THEN '-inf'::DOUBLE ELSE n END", 118),
        ("CASE n WHEN 0 THEN 1.7e308 WHEN 1 THEN -1.7e308 ELSE n END", 120),
        ("CASE n WHEN 0 THEN 'infinity'::DATE ELSE DATE '2024-01-01' + n::INTEGER END", 119),
        ("to_timestamp(n)", 120),
        ("9000000000000000000 + n", 120),
        ("[n % 2]", 120),
        ("NULL", 0),
    ],
)
def test_any_column_has_a_profile(bench, expr, in_bars):
    assert sum(bar.rows for bar in profile(bench, expr).bars) == in_bars


def test_a_row_is_followed_through_changes_to_where_it_is_dropped(bench):
    ops = """{ op = "rename", columns = { id = "key" } }, { op = "derive", column = "key", expr = "key * 10" },
        { op = "filter", where = "total > 0" }"""
    assert trail(bench, bench.ops(ops), "id IN (2, 4)") == [
        ("orders", 2, ""),
        ("s 1", 2, ""),
        ("s 2", 2, ""),
        ("s 3", 0, "2 dropped (1 by NULL)"),
    ]


def test_a_row_is_followed_across_joins_routes_sql_and_rejects(bench):
    draft = bench.draft("""
        [[steps]]
        name = "a"
        from = "orders"
        ops = [{ op = "join", with = "shops", on = ["shop"] }, { op = "assert", that = "city = 'Oslo'", on_error = "reject" }]
        [[steps]]
        name = "r"
        route = { branches = { big = "total > 10" } }
        [[steps]]
        name = "q"
        sql = 'SELECT id FROM "r.default" JOIN shops USING (shop)'
        [[steps]]
        name = "n"
        ops = [{ op = "aggregate", measures = { n = "count(*)" } }, { op = "limit", rows = 1 }]
    """)
    assert trail(bench, draft, "id = 1") == [
        ("orders", 1, ""),
        ("a 1", 2, "multiplied: 1 became 2"),
        ("a 2", 1, "1 dropped"),
        ("a.rejects", 1, ""),
        ("r.big", 0, ""),
        ("r.default", 1, ""),
        ("q s", 2, "1 more"),
        ("n 1", None, "rows are recomputed here, without id"),
    ]


def test_a_condition_that_fits_nowhere_is_an_error(bench):
    with pytest.raises(FlowletsError, match="unknown column 'idd'"):
        trail(bench, bench.ops(""), "idd = 1")


def test_export_writes_every_row_but_never_over_a_source(bench):
    rows = bench.preview(bench.ops('{ op = "sort", order_by = ["total"] }, { op = "select", columns = ["id"] }')).rows
    with bench.reading(rows) as reader:
        assert export(bench.project, reader, rows.spot.rows, bench.lab.root / "out.csv") == 5
        with pytest.raises(FlowletsError, match="source"):
            export(bench.project, reader, rows.spot.rows, bench.lab.root / "data/orders.csv")
    assert bench.lab.read("out.csv").split() == ["id", "4", "1", "3", "3", "2"]
