import duckdb
import pytest
from ops.cases import CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_gives_the_right_rows(lab, case):
    case.lay_out(lab)
    assert lab.csv("run", "p") == case.gives


def test_order_holds_across_threads(lab):
    file = lab.root / "t.parquet"
    duckdb.sql(f"COPY (SELECT i, hash(i) % 1000 AS k FROM range(400000) r(i)) TO '{file}' (ROW_GROUP_SIZE 20000)")
    lab.write("sources/t.toml", 'path = "t.parquet"')
    lab.ops("{ op = 'dedupe', columns = ['k'], ties = 'last' }, { op = 'select', columns = ['i'] }")
    expected = duckdb.sql(f"SELECT max(i) FROM '{file}' GROUP BY k ORDER BY 1").fetchall()
    assert lab.rows("run", "p")[1:] == [list(row) for row in expected]


def test_rejects_are_united_by_name_as_they_were(lab):
    lab.table("t", "id,qty\n1,4\n2,lots\n3,-2\n")
    lab.ops(
        """{ op = 'cast', column = 'qty', to = 'INTEGER', on_error = 'reject' },
        { op = 'derive', column = 'twice', expr = 'qty * 2' },
        { op = 'assert', that = 'qty > 0', message = 'must be positive', on_error = 'reject' }"""
    )
    assert "2 rows rejected" in lab.cli("run", "p").stderr
    assert lab.rows("run", "p", "--step", "s.rejects") == [
        ["id", "qty", "twice", "_reason"],
        [2, "lots", None, "cannot cast 'lots' in the column 'qty' to INTEGER"],
        [3, "-2", -4, "must be positive"],
    ]


def test_a_random_value_is_drawn_once(lab):
    lab.table("t", "id\n" + "".join(f"{number}\n" for number in range(200)))
    lab.ops("{ op = 'assert', that = 'random() < 0.5', on_error = 'reject' }")
    result = lab.cli("run", "p")
    assert f"{200 - len(result.stdout.splitlines()[1:])} rows rejected" in result.stderr


def test_times_are_in_the_projects_zone(lab):
    lab.write("flowlets.toml", 'format = 1\ntimezone = "Europe/Oslo"\n')
    lab.table("t", "at\n2024-01-05T23:30:00Z\n")
    lab.ops("{ op = 'derive', column = 'at', expr = 'CAST(\"at\" AS DATE)' }")
    assert lab.csv("run", "p") == "at\n2024-01-06"
