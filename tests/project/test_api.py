from datetime import date
from decimal import Decimal

import pytest

import flowlets


def test_a_program_authors_runs_and_exports(lab):
    lab.table("t", "day,total\n2024-01-05,2.50\n2024-01-06,1.00\n")
    project = flowlets.open_project(lab.root / "data")
    cap = 'name = "Cap"\nparams = [{ name = "n", type = "number" }]\nops = [{ op = "limit", rows = "${n}" }]'
    assert project.save(lab.write("cap.toml", cap)).number == 1
    project.insert("cap", "p", step="s", reads="t", args={"n": 1})
    assert project.run("p") == [{"day": date(2024, 1, 5), "total": Decimal("2.50")}]
    assert project.export("p", "rows.csv") == 1
    assert [use.state for use in project.uses("cap")] == ["current"]
    assert project.check().faults == []
    with pytest.raises(flowlets.FlowletsError, match="no pipeline or source 'q'"):
        project.run("q")


def test_a_program_ingests_and_retracts(lab):
    project = flowlets.open_project()
    project.ingest("events", lab.write("a.csv", "v\n1\n"))
    lab.ops("{ op = 'aggregate', measures = { v = 'sum(v)' } }", reads="events")
    lab.cli("materialize", "p", "--to", "sums")
    assert [project.ingest("events", lab.write("b.csv", "v\n2\n"), key="b").repeated for _ in "12"] == [False, True]
    assert project.run("sums") == [{"v": 3}]
    project.retract("events", 1)
    project.refresh(full=True)
    assert project.run("sums") == [{"v": 2}]
    assert [status.strategy for status in project.status()] == ["merge"]
