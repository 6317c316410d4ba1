"""Arrow streams in and out. DuckDB stands for any library that speaks the interface."""

import gc
from decimal import Decimal

import duckdb
import pytest

import flowlets

ROWS = """
SELECT range AS id, range / 8 AS net, '00' || range AS code, TIMESTAMP_NS '2024-01-05 10:00:00.123456789' AS at_,
TIMESTAMPTZ '2024-10-27 00:30:00+00' AS instant, [range, NULL] AS parts, {'a': range} AS nested FROM range(5000)
"""


class Only:
    """An object that has nothing but the interface."""

    def __init__(self, rows):
        self.rows = rows

    def __arrow_c_stream__(self, requested_schema=None):
        return self.rows.__arrow_c_stream__(requested_schema)


def texts(stream):
    with duckdb.connect() as database:
        database.register("given", stream)
        return database.sql("SELECT COLUMNS(*)::VARCHAR FROM given").fetchall()


def test_what_is_ingested_from_a_stream_comes_back_as_one(lab):
    project, expected = (
        flowlets.open_project(lab.root),
        duckdb.sql(f"SELECT COLUMNS(*)::VARCHAR FROM ({ROWS})").fetchall(),
    )
    assert project.ingest("t", Only(duckdb.sql(ROWS)), key="a").batch.rows == 5000
    assert project.ingest("t", Only(duckdb.sql(ROWS)), key="a").repeated
    result = project.arrow("t")
    assert texts(result.__arrow_c_stream__()) == texts(result.__arrow_c_stream__()) == expected
    stream = project.arrow("t").__arrow_c_stream__()
    gc.collect()
    assert texts(stream) == expected


def test_a_result_keeps_wide_sums_and_intervals_and_may_read_the_clock(lab):
    sql = "SELECT sum(9223372036854775807) AS n, INTERVAL 1 MONTH AS i, now() IS NOT NULL AS is_now FROM range(3)"
    lab.pipeline("p", f'steps = [{{ name = "s", sql = "{sql}" }}]')
    stream = flowlets.open_project(lab.root).arrow("p").__arrow_c_stream__()
    assert texts(stream) == [("27670116110564327421", "1 month", "true")]


def test_a_flowlet_is_applied_to_a_stream_or_a_file(lab):
    project, args = flowlets.open_project(lab.root), {"key_col": "id", "sort_col": "v"}
    rows = Only(duckdb.sql("FROM (VALUES (1, 1.5), (1, 2.5)) AS t(id, v)"))
    assert project.apply("dedupe-by-key", rows, args=args) == [{"id": 1, "v": Decimal("2.5")}]
    assert project.apply("dedupe-by-key", lab.write("t.csv", "id,v\n1,1.5\n1,2.5\n"), args=args)[0]["v"] == Decimal(
        "2.5"
    )


def test_bad_streams_get_our_errors_and_store_nothing(lab):
    project = flowlets.open_project(lab.root)
    with pytest.raises(flowlets.FlowletsError, match="__arrow_c_stream__"):
        project.ingest("t", [{"id": 1}])
    with pytest.raises(flowlets.FlowletsError, match="late"):
        project.ingest("t", Only(duckdb.sql("SELECT if(range < 3000000, range, error('late')) FROM range(4000000)")))
    assert project.entries() == []
