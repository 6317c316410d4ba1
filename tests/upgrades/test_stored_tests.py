import json
import os

import pytest

ABOVE = '{ op = "filter", where = "v > 1" }'
REJECTING = '{ op = "assert", that = "v > 1", message = "too small", on_error = "reject" }'
JOINING = '{ op = "join", with = "names", on = ["k"] }'


def derive(expr):
    return f'{{ op = "derive", column = "x", expr = "{expr}" }}'


def flowlet(ops, test, params=""):
    return f'name = "F"\nparams = [{params}]\nops = [{ops}]\n\n[[tests]]\nname = "it works"\n{test}\n'


@pytest.mark.parametrize(
    ("ops", "test"),
    [
        (ABOVE, "given = [{ k = 1, v = 1 }, { k = 2, v = 2.5 }, { k = 3 }]\nexpect = [{ K = 2, v = 2.50 }]"),
        (ABOVE, "given = [{ v = { null = true } }]\nexpect = []"),
        (ABOVE, "given = []\nexpect = []"),
        (ABOVE, 'given = [{ k = 1 }]\ntypes = { v = "INTEGER" }\nexpect = []'),
        (derive("upper(v)"), "given = [{ k = 1, v = { null = true } }]\nexpect = [{ k = 1 }]"),
        (derive("1"), "given = [{}]\nexpect = [{ x = 1 }]"),
        (derive("v / 3"), "given = [{ v = 1 }]\nexpect = [{ v = 1, x = 0.333333333333 }]"),
        (
            derive("v * 2"),
            "given = [{ v = nan }, { v = 1e300 }]\nexpect = [{ v = nan, x = nan }, { v = 1e300, x = 2e300 }]",
        ),
        (
            derive("v + 1"),
            'given = [{ v = "2024-01-31" }]\ntypes = { v = "DATE" }\nexpect = [{ v = "2024-01-31", x = 2024-02-01 }]',
        ),
        (
            derive("v[1].a"),
            "given = [{ v = [{ a = 1.5 }, { b = 2 }] }]\nexpect = [{ v = [{ a = 1.5 }, { b = 2 }], x = 1.5 }]",
        ),
        (derive("to_days(v::INT)"), 'given = [{ v = 2 }]\nexpect = [{ v = 2, x = "2 days" }]'),
        (
            derive("v"),
            'given = [{ v = "it\'s ${x}" }, { v = "" }]\nexpect = [{ v = "it\'s ${x}", x = "it\'s ${x}" }, { v = "", x = "" }]',
        ),
        (REJECTING, "given = [{ v = 1 }, { v = 2 }]\nexpect = [{ v = 2 }]\nexpect_rejects = [{ v = 1 }]"),
        (REJECTING, 'given = [{ v = 1 }]\nexpect_rejects = [{ v = 1, _reason = "too small" }]'),
        (ABOVE, "given = [{ v = 1 }]\nexpect_rejects = []"),
        ('{ op = "cast", column = "v", to = "INTEGER" }', 'given = [{ v = "1.7" }]\nexpect_error = "1.7"'),
        (derive("v::INTEGER"), 'given = [{ v = "a" }]\nexpect_error = "convert"'),
        (
            JOINING,
            'given = [{ k = 1 }]\ntables.names = []\ntypes = { "names.k" = "INT", "names.n" = "TEXT" }\nexpect = [{ k = 1 }]',
        ),
    ],
)
def test_a_right_test_passes(lab, ops, test):
    assert lab.save(flowlet(ops, test)) == "v1"


@pytest.mark.parametrize(
    ("ops", "test", "says"),
    [
        (ABOVE, "given = [{ v = 2 }]\nexpect = []", "expected 0 rows, got 1"),
        (ABOVE, "given = [{ v = 2 }, { v = 3 }]\nexpect = [{ v = 3 }, { v = 2 }]", "in another order"),
        (ABOVE, "given = [{ k = 1, v = 2 }]\nexpect = [{ v = 2 }]", "k is '1', not NULL"),
        (ABOVE, "given = [{ v = 2 }]\nexpect = [{ v = 2, w = 1 }]", "a column 'w'"),
        (ABOVE, 'given = [{ v = 2 }]\nexpect = [{ v = "2" }]', "expected text in the column 'v'"),
        (ABOVE, "given = [{ v = 2.01 }]\nexpect = [{ v = 2.005 }]", "v is '2.010', not '2.005'"),
        (ABOVE, "given = [{ w = 2 }]\nexpect = []", "unknown column 'v'"),
        (ABOVE, 'given = [{ v = 1.7 }]\ntypes = { v = "INTEGER" }\nexpect = [{ v = 2 }]', "1.7 does not fit"),
        (ABOVE, 'given = [{ v = "x" }]\ntypes = { v = "INTEGER" }\nexpect_error = "x"', "in given"),
        (ABOVE, 'given = [{ v = 2 }]\ntypes = { v = "WHOLE" }\nexpect = []', "unknown type"),
        (ABOVE, "given = [{ v = 2 }, { v = [2] }]\nexpect = []", "same kind"),
        (ABOVE, "given = [{ v = 2, V = 3 }]\nexpect = []", "twice"),
        (ABOVE, 'given = [{ v = 2 }]\nexpect_error = "boom"', "but the ops ran"),
        (ABOVE, "args = { n = 1 }\ngiven = [{ v = 2 }]\nexpect = []", "unknown param 'n'"),
        (derive("v::INTEGER"), 'given = [{ v = "a" }]\nexpect_error = "boom"', "but got: op 1 (derive)"),
        (
            derive("v::TIMESTAMP + INTERVAL 1 HOUR"),
            "given = [{ v = 2024-01-05 }]\nexpect = [{ v = 2024-01-05, x = 2024-01-05 }]",
            "01:00:00",
        ),
        (REJECTING, 'given = [{ v = 1 }]\nexpect_rejects = [{ v = 1, _reason = "other" }]', "rejected row 1"),
        (JOINING, 'given = [{ k = 1 }]\nexpect_error = "names"', "add tables.names"),
    ],
)
def test_a_wrong_test_stops_the_save(lab, ops, test, says):
    message = lab.fails("save", lab.write("f.toml", flowlet(ops, test)).name)
    assert "f.toml:5: test 'it works'" in message
    assert says in message
    assert not (lab.root / "flowlets/f/v1.toml").exists()


def test_a_failure_shows_the_rows(lab):
    test = 'given = [{ k = "a", v = 2 }, { k = "b", v = 3 }]\nexpect = [{ k = "a", v = 2 }, { v = 3 }]'
    assert lab.fails("save", lab.write("f.toml", flowlet(ABOVE, test)).name).splitlines() == [
        "error: f.toml:5: test 'it works': in row 2, k is 'b', not NULL",
        "               │ k │ v",
        "    ───────────┼───┼──",
        "    - expected │ ∅ │ 3",
        "    + got      │ b │ 3",
    ]


def test_a_column_argument_that_no_row_has_is_null(lab):
    ops, params = '{ op = "fill", columns = ["${c}"], value = 0 }', '{ name = "c", type = "column" }'
    assert (
        lab.save(flowlet(ops, 'args = { c = "v" }\ngiven = [{ k = 1 }]\nexpect = [{ k = 1, v = 0 }]', params)) == "v1"
    )


def test_json_spells_dates_as_text(lab):
    test = {"name": "t", "given": [{"v": "2024-01-05"}, {"v": None}], "expect": [{"v": "2024-01-05"}, {}]}
    definition = {"name": "F", "ops": [{"op": "cast", "column": "v", "to": "DATE"}], "tests": [test]}
    assert lab.cli("save", lab.write("f.json", json.dumps(definition)).name).stdout == "v1\n"


def test_the_command_goes_on_after_a_failure(lab):
    test = "given = [{ v = 2 }]\nexpect = [{ v = 2 }]"
    lab.save(flowlet(ABOVE, test))
    lab.save(flowlet(ABOVE, test).replace('"F"', '"G"'))
    assert lab.cli("test", "g").stdout == "ok  g v1: it works\n1 passed, 0 failed, in 1 flowlet\n"
    lab.edit("flowlets/f/v1.toml", "v > 1", "v > 2")
    message = lab.fails("test")
    assert "edited on disk" in message
    assert "1 passed, 1 failed" in message


def test_tests_need_no_data_and_no_write_access(lab, monkeypatch):
    lab.table("names", "k,n\n1,from the project\n")
    test = 'given = [{ k = 1 }]\ntables.names = [{ k = 1, n = "own" }]\nexpect = [{ k = 1, n = "own" }]'
    lab.save(flowlet(JOINING, test))
    (lab.root / "data/names.csv").unlink()
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).startswith(str(lab.root)))
    before = {file: file.stat().st_mtime_ns for file in lab.root.rglob("*")}
    assert "1 passed" in lab.cli("test").stdout
    assert {file: file.stat().st_mtime_ns for file in lab.root.rglob("*")} == before
