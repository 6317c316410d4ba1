import pytest

from flowlets.authoring.keep_test.capture import capture_test
from flowlets.authoring.save import definition_in, save
from flowlets.authoring.stored_tests import failure_of
from flowlets.build.planning import planning
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.job import Job

ORDERS = "id,key,total,code,day,unused\n" + "".join(
    f"{n},{40 if n == 70 else n},{-1 if n == 33 else n}.50,{' x' if n == 55 else 'ABC'[n % 3]},2024-01-{1 + n % 28:02},z\n"
    for n in range(1, 100)
)
RATES = "code,day,rate\n" + "".join(f"{code},2024-01-{day:02},{day}\n" for code in "ABC" for day in range(1, 29, 2))


def flowlet_of(ops):
    return definition_in(Location("f.toml", text=f'name = "F"\nops = [{ops}]'))


def captured(lab, ops):
    lab.table("t", ORDERS)
    lab.table("rates", RATES)
    with planning(lab.project, Job()) as session:
        return capture_test(session, flowlet_of(ops), {}, session.source("t"), session.source, "kept")


@pytest.mark.parametrize(
    ("ops", "right", "wrong"),
    [
        ('{ op = "filter", where = "total > 0" }', "> 0", "> -9"),
        ('{ op = "dedupe", columns = ["key"], ties = "last" }', "last", "first"),
        ('{ op = "text", columns = ["code"], actions = ["trim"] }', "trim", 'collapse_spaces", "lower'),
        ('{ op = "sort", order_by = [{ column = "total", direction = "desc" }] }', "desc", "asc"),
        ('{ op = "aggregate", group_by = ["code"], measures = { n = "sum(total)" } }', "sum", "max"),
        ('{ op = "window", column = "n", expr = "sum(total)", partition_by = ["key"] }', "sum", "max"),
        ('{ op = "assert", that = "total > 0", on_error = "reject" }', "> 0", "> -9"),
        ('{ op = "join", with = "rates", on = ["code", "day"], how = "asof", prefix = "r" }', "asof", "inner"),
        ('{ op = "join", with = "rates", on = ["code"], how = "semi" }', "semi", "anti"),
        ('{ op = "union", with = "rates" }', 'union", with = "rates"', 'limit", rows = 9'),
        (
            '{ op = "derive", column = "x", expr = "{a: [total / 3], b: day}" }, { op = "filter", where = "key = 40" }',
            "/ 3",
            "/ 4",
        ),
        (
            '{ op = "sort", order_by = ["code"] }, { op = "select", columns = ["key"] }, { op = "dedupe" }',
            '"dedupe"',
            '"limit", rows = 9',
        ),
    ],
)
def test_a_few_rows_are_enough_to_catch_a_mistake(lab, ops, right, wrong):
    test = captured(lab, ops)
    assert len(test.given) <= 5
    assert save(lab.project, Job(), flowlet_of(ops).but(tests=[test])).is_new
    assert "1 passed" in lab.cli("test").stdout
    with planning(lab.project, Job()) as session:
        assert failure_of(session, flowlet_of(ops.replace(right, wrong)).but(tests=[test]), 0, Location())


def test_columns_that_do_not_matter_stay_out(lab):
    test = captured(lab, '{ op = "filter", where = "total > 0" }')
    assert [list(row) for row in test.given] == [["id", "total"]] * len(test.given)


def test_what_reads_the_clock_is_refused(lab):
    with pytest.raises(FlowletsError, match="clock"):
        captured(lab, '{ op = "derive", column = "at", expr = "now()" }')
