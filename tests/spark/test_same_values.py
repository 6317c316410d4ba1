"""Every function and construct that carries over gives the same values on both engines."""

import pytest
from spark import awkward, queries
from spark.both import assert_same, result

from flowlets.model.errors import FlowletsError

pytestmark = pytest.mark.spark


@pytest.mark.parametrize("topic", awkward.EXPRESSIONS)
def test_expressions(lab, topic):
    expressions = awkward.listed(awkward.EXPRESSIONS[topic])
    for start in range(0, len(expressions), 16):  # Spark is slow to plan a long chain
        awkward.lay_out(lab, awkward.derived(expressions[start : start + 16]))
        assert_same(lab.project)


@pytest.mark.parametrize("keys", [[], ["flag"]])
def test_aggregates(lab, keys):
    measures = {f"= {each}": each for each in awkward.listed(awkward.MEASURES)}
    awkward.lay_out(lab, awkward.ops({"op": "aggregate", "group_by": keys, "measures": measures}))
    assert_same(lab.project)


@pytest.mark.parametrize("window", [{}, {"order_by": ["i"], "partition_by": ["flag"]}, {"frame": [-2, -1]}])
def test_windows(lab, window):
    ops = [{"op": "window", "column": f"= {each}", "expr": each, **window} for each in awkward.listed(awkward.WINDOWS)]
    awkward.lay_out(lab, awkward.ops(*ops))
    assert_same(lab.project)


@pytest.mark.parametrize("sql", queries.CARRIED)
def test_sql_steps(lab, sql):
    awkward.lay_out(lab, [{"name": "s", "sql": sql}])
    assert_same(lab.project)


def test_ops_that_read_text_or_make_it(lab):
    ops = [
        {"op": "hash", "columns": list(awkward.COLUMNS), "into": "key"},
        {"op": "json", "column": "j", "fields": {"first": "$.a", "second": "$.a[1]"}},
        {"op": "json", "column": "st", "fields": {"x": "$.x"}},
        {"op": "split", "column": "s", "by": ",", "into": ["head", "rest"]},
        {"op": "text", "columns": ["s"], "actions": ["collapse_spaces", "trim", "strip_accents", "title"]},
        {"op": "cast", "column": "n", "to": "DECIMAL(9,1)", "on_error": "null"},
        {"op": "cast", "column": "w", "to": "TIMESTAMP", "on_error": "null"},
    ]
    awkward.lay_out(lab, awkward.ops(*ops))
    assert_same(lab.project)


@pytest.mark.parametrize(
    ("expr", "words"),
    [("CAST(n AS INTEGER)", "cannot read ''"), ("b * b * b", "overflow"), ("CAST(f AS INTEGER)", "cast")],
)
def test_what_fails_on_duckdb_fails_on_spark_at_its_op(lab, expr, words):
    awkward.lay_out(lab, awkward.derived(["i + 1", expr]))
    with pytest.raises(FlowletsError):
        result(lab.project, "duckdb")
    with pytest.raises(FlowletsError, match=rf"op 2 \(derive\): .*{words}"):
        result(lab.project, "spark")
