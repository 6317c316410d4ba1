"""Runs a project on both engines."""

import math

from flowlets.build.running import running
from flowlets.model.job import Job


def result(project, engine, name="p", stream=None):
    """The columns, and the rows with each cell as DuckDB's text."""
    with running(project, Job(), name, stream, engine=engine) as (cursor, query):
        sql = f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({query.sql})"
        return query.columns, cursor.execute(sql, dict(query.values)).fetchall()


def differences(project, name="p", stream=None):
    """Floats may differ in their last digits."""
    (columns, expected), (found_columns, found) = (result(project, each, name, stream) for each in ("duckdb", "spark"))
    assert found_columns == columns
    assert len(found) == len(expected), f"{found}\n{expected}"
    return [
        f"{column.name}, row {number}: {theirs!r} on Spark, {ours!r} on DuckDB"
        for number, rows in enumerate(zip(expected, found, strict=True))
        for column, ours, theirs in zip(columns, *rows, strict=True)
        if ours != theirs and not (column.type == "DOUBLE" and ours and theirs and _close(ours, theirs))
    ]


def assert_same(project, name="p", stream=None):
    found = differences(project, name, stream)
    assert not found, "\n".join(found[:60])


def _close(ours, theirs):
    one, other = float(ours), float(theirs)
    return math.isclose(one, other, rel_tol=1e-9) or (math.isnan(one) and math.isnan(other))
