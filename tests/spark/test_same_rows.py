"""Ops, steps and the starter flowlets give the same rows, notices and errors on both engines."""

import json
import tomllib
from decimal import Decimal
from importlib.resources import files

import pytest
from hypothesis import Phase, given, settings
from ops.cases import CASES
from properties.cases import cases
from spark.both import assert_same

from flowlets.build.running import running
from flowlets.model.job import Job

pytestmark = pytest.mark.spark


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_op_cases(lab, case):
    case.lay_out(lab)
    assert lab.csv("run", "p", "--engine", "spark") == case.gives.strip("\n")


@settings(phases=[Phase.generate], max_examples=25)
@given(cases())
def test_random_chains_give_the_rows_of_the_model(case):
    def rows(stream):
        with running(project, Job(), "p", stream, engine="spark") as (cursor, query):
            return [each.name for each in query.columns], cursor.execute(query.sql).fetchall()

    with case.project() as project:
        case.check(rows)


@pytest.mark.parametrize(
    "ops",
    [
        "{ op = 'assert', that = 'v > 2', message = 'too small' }, { op = 'limit', rows = 0 }",
        "{ op = 'cast', column = 'text', to = 'DATE' }, { op = 'select', columns = ['v'] }",
        "{ op = 'join', with = 't', on = ['v'], prefix = 'r_', expect = 'one' }",
        "{ op = 'json', column = 'text', fields = { a = '$.a' } }",
    ],
)
def test_checks_fail_on_the_same_row_with_the_same_words(lab, ops):
    lab.table("t", "v,text\n5,2024-01-05\n1.50,it's\n1.50,{}\n0,\n")
    lab.ops(ops)
    assert lab.fails("run", "p", "--engine", "spark") == lab.fails("run", "p")


def test_routes_rejects_events_and_fragments(lab):
    lab.table("t", 'id,Total,"a`b ${x}"\n1,5,x\n2,lots,\n3,200,y\n4,,z\n5,-1,y\n')
    lab.save(
        """name = "Sizes"\nengine = "spark"\ninputs = ["raw"]\nparams = [{ name = "limit", type = "number" }]
        [[steps]]\nname = "size"\nfrom = "raw"\nevents = true
        route = { branches = { big = "total > ${limit}", odd = "id % 2 = 1" }, default = "rest" }"""
    )
    lab.pipeline(
        "p",
        """engine = "spark"\nparams = [{ name = "note", type = "string", default = "'); $${env:HOME} \\\\" }]
        [[steps]]\nname = "typed"\nfrom = "t"\nevents = true
        ops = [{ op = "cast", column = "TOTAL", to = "INTEGER", on_error = "reject" },
          { op = "assert", that = "total >= 0", on_error = "reject" }, { op = "derive", column = "n", expr = "${note}" }]
        [[steps]]\nname = "f"\nfrom = "typed"\nfragment = { name = "sizes", version = 1, args = { limit = 100 } }""",
    )
    for stream in (None, "typed.rejects", "typed.events", "f.size.odd", "f.size.rest", "f.size.events"):
        assert_same(lab.project, stream=stream)
    assert "3 rows rejected: see --step typed.rejects" in lab.cli("run", "p").stderr


STARTERS = [each for each in files("flowlets").joinpath("starters").iterdir() if each.name.endswith(".toml")]


@pytest.mark.parametrize("starter", STARTERS, ids=lambda file: file.name)
def test_starters_on_the_rows_of_their_tests(lab, starter):
    first, *others = tomllib.loads(starter.read_text(encoding="utf-8"), parse_float=Decimal)["tests"]
    alike = [
        each for each in others if each.get("args") == first.get("args") and "expect" in each and "tables" not in each
    ]
    given = [row for test in (first, *alike) for row in test["given"]]
    for name, rows in {"t": given, **first.get("tables", {})}.items():
        lines = (
            json.dumps({key: cell for key, cell in row.items() if not isinstance(cell, dict)}, default=plain)
            for row in rows
        )
        lab.table(name, "\n".join(lines))
    lab.save(starter.read_text(encoding="utf-8"))
    args = [
        f"--arg={key}={','.join(arg) if isinstance(arg, list) else arg}" for key, arg in first.get("args", {}).items()
    ]
    lab.cli("insert", starter.name.removesuffix(".toml"), "p", "--step", "s", "--from", "t", *args)
    assert_same(lab.project)


def plain(value):
    return float(value) if isinstance(value, Decimal) else str(value)


def test_order_survives_more_keys_than_a_row_carries(lab):
    lab.table("t", "a,b\n2,x\n1,y\n2,z\n1,\n")
    lab.ops(", ".join(["{ op = 'sort', order_by = ['a'] }"] * 18) + ", { op = 'limit', rows = 3 }")
    assert lab.csv("run", "p", "--engine", "spark") == "a,b\n1,y\n1,\n2,x"
    assert "OVER" not in lab.cli("sql", "p", "--engine", "spark").stdout


def test_a_random_row_takes_one_turn_and_there_is_one_clock(lab):
    lab.table("t", "id\n" + "".join(f"{n}\n" for n in range(200)))
    lab.pipeline(
        "p",
        """engine = "spark"\nsteps = [
          { name = "stamped", from = "t", ops = [{ op = "derive", column = "at", expr = "now()" }] },
          { name = "coin", route = { branches = { heads = "random() < 0.5" }, default = "tails" } },
          { name = "all", from = "coin.heads", ops = [{ op = "union", with = "coin.tails" },
            { op = "aggregate", measures = { n = "count(*)", ids = "count(DISTINCT id)", now = "bool_and(at = now())" } }] }]""",
    )
    assert lab.csv("run", "p") == "n,ids,now\n200,200,true"
