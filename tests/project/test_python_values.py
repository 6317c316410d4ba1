from datetime import date, datetime, timedelta

import pytest

import flowlets


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("INTERVAL 1 MONTH", "1 month"),
        ("INTERVAL 36 HOUR", timedelta(hours=36)),
        ("DATE 'infinity'", "infinity"),
        ("DATE '9999-12-31'", date(9999, 12, 31)),
        ("TIMESTAMPTZ '-infinity'", "-infinity"),
        ("CAST(NULL AS DATE)", None),
        ("CAST('2024-01-05 10:00:00.123456789' AS TIMESTAMP_NS)", "2024-01-05 10:00:00.123456789"),
        ("CAST('2024-01-05 10:00:00.123456' AS TIMESTAMP_NS)", datetime(2024, 1, 5, 10, 0, 0, 123456)),
        ("{a: [INTERVAL 1 YEAR, NULL, INTERVAL 1 DAY]}", {"a": ["1 year", None, timedelta(days=1)]}),
        ("MAP {1: DATE 'infinity'}", {1: "infinity"}),
    ],
)
def test_a_value_that_python_cannot_hold_comes_as_its_text(lab, sql, value):
    lab.pipeline("p", f'steps = [{{ name = "s", sql = "SELECT {sql} AS v" }}]')
    assert flowlets.open_project(lab.root).run("p") == [{"v": value}]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda project: project.run(5), "takes text as name, not 5"),
        (lambda project: project.run("p", parms={}), "parms"),
        (lambda project: project.run("p", params=["a"]), "a dict or None as params"),
        (lambda project: project.run("p", params={1: 2}), "as params"),
        (lambda project: project.stream("p", engine="trino"), "'duckdb' or 'spark'"),
        (lambda project: project.export("p", None), "text or a path as path"),
        (lambda project: project.retract("p", 1.5), "as batch"),
        (lambda _: flowlets.open_project(None), "open_project"),
    ],
)
def test_a_wrong_argument_is_named(lab, call, words):
    with pytest.raises(flowlets.FlowletsError, match=words):
        call(flowlets.open_project(lab.root))
