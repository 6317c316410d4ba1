import math
import random
from collections import Counter

import pytest

from flowlets.engines.duckdb.engine import connect
from flowlets.engines.duckdb.row_diff.compare import diff_columns, diff_rows
from flowlets.engines.duckdb.row_diff.pairing import sample_of
from flowlets.model.tables import Column, Query


@pytest.fixture(scope="module")
def cursor():
    with connect("UTC", threads=1) as connection:
        yield connection


def query(cursor, sql):
    return Query(sql, tuple(Column(name, kind) for name, kind, *_ in cursor.execute(f"DESCRIBE {sql}").fetchall()))


def counts(cursor, old, new):
    with diff_rows(cursor, query(cursor, old), query(cursor, new)) as diff:
        return diff.added, diff.removed


EQUAL = [
    ("NULL::INT", "NULL::BIGINT"),
    ("'nan'::DOUBLE", "-'nan'::DOUBLE"),
    ("0.0::DOUBLE", "-0.0::DOUBLE"),
    ("'inf'::DOUBLE", "'inf'::FLOAT"),
    ("0.1::DOUBLE + 0.2::DOUBLE", "0.3::DOUBLE"),
    ("0.12345678949999::DOUBLE", "0.12345678950001::DOUBLE"),
    ("0.9999999999::DOUBLE", "1.0000000001::DOUBLE"),
    ("1.5::DECIMAL(38,1)", "1.5::DECIMAL(38,30)"),
    ("100::HUGEINT", "100::DECIMAL(38,2)"),
    ("0::HUGEINT", "0::DECIMAL(38,2)"),
    ("0.5::DECIMAL(38,38)", "0.5::DECIMAL(38,2)"),
    ("0.3", "0.1::DOUBLE + 0.2::DOUBLE"),
    ("DATE '2024-01-05'", "TIMESTAMP '2024-01-05 00:00:00'"),
    ("[0.3::DOUBLE, NULL]", "[0.1::DOUBLE + 0.2::DOUBLE, NULL]"),
    ("[[1.5], []]", "[[1.50], []]"),
    ("[0.3]::DOUBLE[1]", "[0.30000000000001]::DOUBLE[1]"),
    ("{'a b': [{x: 0.3::DOUBLE}], n: 1}", "{'a b': [{x: 0.30000000000001::DOUBLE}], n: 1::BIGINT}"),
    ("MAP {'a': 0.3::DOUBLE}", "MAP {'a': 0.30000000000001::DOUBLE}"),
    ("(1, 0.3::DOUBLE)", "(1, 0.30000000000001::DOUBLE)"),
    ("NULL::DOUBLE[]", "NULL::DOUBLE[]"),
    ("'a'::ENUM('a', 'b')", "'a'"),
    ("'[1]'::JSON", "'[1]'::JSON"),
    ("1::VARIANT", "1::VARIANT"),
]
DIFFERENT = [
    ("NULL::VARCHAR", "''"),
    ("NULL::DOUBLE", "'nan'::DOUBLE"),
    ("'inf'::DOUBLE", "1e308"),
    ("1e308", "-1e308"),
    ("0::DOUBLE", "1e-300"),
    ("1::DOUBLE", "1.000000002::DOUBLE"),
    ("1.0000000000001", "1.0000000000002"),
    ("9007199254740993", "9007199254740992::HUGEINT"),
    ("1.00::DECIMAL(38,2)", "1.001::DECIMAL(38,3)"),
    ("'a' COLLATE NOCASE", "'A' COLLATE NOCASE"),
    ("INTERVAL 1 MONTH", "INTERVAL 30 DAY"),
    ("[INTERVAL 1 MONTH]", "[INTERVAL 30 DAY]"),
    ("NULL::INT[]", "[]::INT[]"),
    ("NULL::DOUBLE[]", "[]::DOUBLE[]"),
    ("[1::DOUBLE, 2]", "[2::DOUBLE, 1]"),
    ("[[1::DOUBLE], [2]]", "[[1::DOUBLE, 2], []]"),
    ("NULL::STRUCT(a DOUBLE)", "{a: NULL::DOUBLE}"),
    ("{a: 1}", "{b: 1}"),
    ("'007'", "7"),
]


@pytest.mark.parametrize(("old", "new"), EQUAL + DIFFERENT)
def test_cells_compare_alike_in_order_and_out_of_it(cursor, old, new):
    wrong = int((old, new) in DIFFERENT)
    assert counts(cursor, f"SELECT {old} AS x", f"SELECT {new} AS x") == (wrong, wrong)
    shuffled = (f"SELECT {cell} AS x, unnest({keys}) AS k" for cell, keys in ((old, [1, 2]), (new, [2, 1])))
    assert counts(cursor, *shuffled) == (2 * wrong, 2 * wrong)


def test_duplicates_count(cursor):
    old, new = (query(cursor, f"SELECT unnest({values}) AS x") for values in ([1, 1, 1, 2], [3, 1, 2, 2]))
    with diff_rows(cursor, old, new) as diff:
        assert (diff.added_rows(9), diff.removed_rows(9)) == ([("3",), ("2",)], [("1",), ("1",)])


def test_order_is_told_apart_from_rows(cursor):
    old, new = (query(cursor, f"SELECT unnest({values}) AS x") for values in ([1, 2, 3], [1, 3, 2]))
    with diff_rows(cursor, old, new) as diff:
        assert (diff.reordered, diff.first_difference, diff.cells_at(1)) == (True, 1, [("x", "2", "3")])


def test_a_last_row_of_nulls_is_a_row(cursor):
    assert counts(cursor, "SELECT unnest([1]) AS x", "SELECT unnest([1, NULL]) AS x") == (1, 0)


def test_columns_match_by_name(cursor):
    old, new = "SELECT 1 AS a, 2 AS b, 3 AS gone", "SELECT 2::BIGINT AS b, 1 AS a, 4 AS fresh"
    assert counts(cursor, old, new) == (0, 0)
    columns = diff_columns(query(cursor, old).columns, query(cursor, new).columns)
    assert columns == ([("fresh", "INTEGER")], [("gone", "INTEGER")], [(("b", "INTEGER"), ("b", "BIGINT"))], True)
    assert counts(cursor, "SELECT 1 AS a", "SELECT 1 AS b") == (1, 1)


def same(one, other):
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-9) or (math.isnan(one) and math.isnan(other))
    return one == other


def model(old, new):
    """Added and removed, by the largest matching of what is left when identical rows have paired off."""
    if len(old) == len(new) and all(map(same, old, new)):
        return 0, 0
    rows = {repr(row): row for row in old + new}
    before, after = Counter(map(repr, old)), Counter(map(repr, new))
    old, new = ([rows[text] for text in side.elements()] for side in (before - after, after - before))
    partners = {}

    def place(at, seen):
        for other in range(len(new)):
            if other not in seen and same(old[at], new[other]):
                seen.add(other)
                if other not in partners or place(partners[other], seen):
                    partners[other] = at
                    return True
        return False

    paired = sum(place(at, set()) for at in range(len(old)))
    return len(new) - paired, len(old) - paired


def sql_of(value):
    if isinstance(value, list):
        return f"[{', '.join(map(sql_of, value))}]"
    return "NULL" if value is None else f"'{value}'"


def rows_query(rows):
    columns = (Column("k", "VARCHAR"), Column("x", "DOUBLE"), Column("y", "DOUBLE"), Column("z", "DOUBLE[]"))
    lines = [
        "(" + ", ".join(f"CAST({sql_of(value)} AS {column.type})" for value, column in zip(row, columns, strict=True))
        for row in rows or [[None] * 4]
    ]
    return Query(f"FROM (VALUES {'), '.join(lines)})) LIMIT {len(rows)}", columns)


@pytest.mark.parametrize("seed", range(40))
def test_random_rows_against_a_plain_model(cursor, seed):
    pick = random.Random(seed).choice

    def noisy(value):
        return value * (1 + pick([0, 0, 1e-15, -3e-13])) if isinstance(value, float) else value

    def row():
        chained = 5 * (1 + 0.37e-9 * pick(range(12)))  # each is equal to its neighbours, but not to theirs
        y = pick([None, math.nan, math.inf, 0.0, -2.5, 2.5][: 1 + seed % 6])
        z = pick([[0.1, None], None, [], [0.1]][: 1 + seed % 4])
        return pick(["a", None]), pick([chained, chained, 0.5]), noisy(y), z and list(map(noisy, z))

    old = [row() for _ in range(pick([0, 3, 25]))]
    new = [tuple(map(noisy, each)) for each in old if pick(range(9))] + [row() for _ in range(pick([0, 0, 9]))]
    if seed % 2:
        new.reverse()
    with diff_rows(cursor, rows_query(old), rows_query(new)) as diff:
        assert (diff.added, diff.removed) == model(old, new)
        differing = [at for at in range(max(len(old), len(new))) if not same(old[at : at + 1], new[at : at + 1])]
        assert diff.first_difference == next(iter(differing), None)


def test_long_tables_that_differ_in_a_few_places(cursor):
    old = "SELECT i, i / 10 * 11 AS x FROM range(30000) AS t(i)"
    swapped = "SELECT CASE i WHEN 5 THEN 29000 WHEN 29000 THEN 5 ELSE i END AS i FROM range(30000) AS t(i)"
    new = f"SELECT i, if(i = 20000, 0, i * 11 / 10) AS x, 1 AS extra FROM ({swapped})"
    with diff_rows(cursor, query(cursor, old), query(cursor, new)) as diff:
        assert (diff.added_rows(9), diff.removed, diff.first_difference) == ([("20000", "0.0")], 1, 5)


@pytest.mark.parametrize(("steady", "expected"), [("i", (3, 3)), ("i % 5", (1, 1))])
def test_rows_that_trade_values_differ_only_if_something_tells_them_apart(cursor, steady, expected):
    old = f"SELECT {steady} AS k, i / 10 * 11 AS x FROM range(30000) AS t(i)"
    traded = "CASE i WHEN 5 THEN 29000 WHEN 29000 THEN 5 WHEN 7 THEN 0.5 ELSE i END"
    assert counts(cursor, old, f"SELECT {steady} AS k, {traded} * 11 / 10 AS x FROM range(30000) AS t(i)") == expected


@pytest.mark.parametrize(
    ("old", "new", "key", "changed"),
    [
        ("(1, 'a', 1), (2, 'b', 2), (3, 'c', 3)", "(2, 'b', 9), (3, 'c', 3)", ["a"], [(("2",), [("c", "2", "9")])]),
        (
            "(1, 'a', 1), (1, 'b', 1), (2, 'a', 1)",
            "(1, 'b', 5), (2, 'a', 1)",
            ["a", "b"],
            [(("1", "b"), [("c", "1", "5")])],
        ),
        ("(1, 'a', 1), (1, 'a', 1)", "(1, 'a', 1), (1, NULL, 1)", [], [(("2",), [("b", "a", None)])]),
        (
            "(1, 'a', 1), (2, 'b', 2)",
            "(7, 'a', 1), (8, 'b', 2)",
            ["b"],
            [(("a",), [("a", "1", "7")]), (("b",), [("a", "2", "8")])],
        ),
        ("(1, 'a', 1), (2, 'b', 2)", "(3, 'a', 3)", [], []),
    ],
)
def test_changed_rows_are_told_by_a_key_or_by_their_place(cursor, old, new, key, changed):
    with diff_rows(cursor, *(query(cursor, f"FROM (VALUES {rows}) AS t(a, b, c)") for rows in (old, new))) as diff:
        sample = sample_of(diff, 9)
    assert ([column.name for column in sample.key], sample.changed_rows) == (key, changed)
    assert (len(sample.added_rows), len(sample.removed_rows)) == (
        diff.added - len(changed),
        diff.removed - len(changed),
    )


def test_long_tables_in_place_are_paired_by_their_key(cursor):
    old, new = (f"SELECT i, {x} AS x FROM range(20000) AS t(i)" for x in ("0", "i // 19998"))
    with diff_rows(cursor, query(cursor, old), query(cursor, new)) as diff:
        assert sample_of(diff, 9).changed_rows == [((key,), [("x", "0", "1")]) for key in ("19998", "19999")]
