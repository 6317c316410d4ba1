"""Input past each limit of docs/limits.md is refused in words; input at the limit works."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowlets.model import limits
from flowlets.model.lines import line_of


def derive(expr):
    return f'[[steps]]\nname = "s"\nfrom = "t"\nops = [{{ op = "derive", column = "n", expr = "{expr}" }}]'


def sql(text):
    return f'[[steps]]\nname = "s"\nsql = "{text}"'


PAST = {
    "bytes": (lambda: "#" * (limits.DEFINITION_BYTES + 1), "limit"),
    "steps": (lambda: "".join(f'[[steps]]\nname = "s{n}"\nops = []\n' for n in range(limits.STEPS + 1)), "limit"),
    "ops": (lambda: '[[steps]]\nname = "s"\nops = [' + '{ op = "dedupe" },' * (limits.STEP_OPS + 1) + "]", "limit"),
    "tables": (lambda: "a = " + "[" * 5000 + "]" * 5000, "nested"),
    "dotted keys": (lambda: "a." * 200_000 + "a = 1", "nested"),
    "dotted keys inline": (lambda: "a = {" + "a." * 200_000 + "a = 1}", "nested"),
    "filled in": (
        lambda: f'params = [{{ name = "x", type = "string", default = "{"a" * 10**5}" }}]\n' + derive("${x}" * 20_000),
        "limit",
    ),
    "digits": (lambda: "a = " + "9" * 10_000, "digits"),
    "exponent": (lambda: 'params = [{ name = "n", type = "number", default = 1e999999999 }]', "digits"),
    "expression": (lambda: derive("n + " * limits.EXPRESSION_CHARACTERS + "1"), "limit"),
    "brackets": (lambda: derive("(" * 101 + "n" + ")" * 101), "limit"),
    "signs": (lambda: derive("- " * 20_000 + "n"), "nested"),
    "sum": (lambda: derive("n+" * 40_000 + "n"), "nested"),
    "casts": (lambda: derive("n" + "::INT" * 15_000), "nested"),
    "sql": (lambda: sql("SELECT 1" + " " * limits.SQL_CHARACTERS + ", 2"), "limit"),
    "pivot": (
        lambda: (
            sql("FROM range(3000) r(n)")
            + '\n[[steps]]\nname = "w"\nops = [{ op = "pivot", column = "n", value = "count(*)", group_by = [] }]'
        ),
        "limit",
    ),
}

WITHIN = {
    "brackets": (derive("(" * 100 + "n" + ")" * 100), 1),
    "calls": (derive("abs(" * 100 + "n" + ")" * 100), 1),
    "sum": (derive("n + " * 499 + "n"), 500),
    "products": (derive("n * " * 60 + "n"), 1),
    "divisions": (derive("divide(" * 8 + "n" + ", 1, 2)" * 8), 1),
    "cases": (derive("CASE " + "".join(f"WHEN n = {n} THEN {n}.5 " for n in range(2000, 0, -1)) + "END * 2"), 3),
    "alternatives": (derive("CAST(" + " OR ".join(f"n = {n}" for n in range(500)) + " AS INTEGER)"), 1),
    "list": (derive(f"CAST(n IN ({', '.join(map(str, range(10_000)))}) AS INTEGER)"), 1),
}


@pytest.mark.parametrize("name", PAST)
def test_past_a_limit(lab, name):
    make, word = PAST[name]
    lab.table("t", "n\n1\n")
    lab.pipeline("p", make())
    message = lab.fails("run", "p")
    assert word in message
    assert "p.toml" in message
    assert len(message) < 600


@pytest.mark.parametrize("name", WITHIN)
def test_within_the_limits(lab, name):
    text, value = WITHIN[name]
    lab.table("t", "n\n1\n")
    lab.pipeline("p", text)
    assert lab.rows("run", "p") == [["n"], [value]]


def test_a_test_with_too_many_cells(lab):
    rows = "".join(f"{{ c{n} = 1 }}," for n in range(150))
    lab.write(
        "f.toml", f'name = "F"\nops = [{{ op = "dedupe" }}]\ntests = [{{ name = "t", given = [{rows}], expect = [] }}]'
    )
    assert "22,500 cells in a table, but the limit is 20,000" in lab.fails("save", "f.toml")


def test_an_op_with_too_many_columns(lab, monkeypatch):
    monkeypatch.setattr(limits, "COLUMNS", 3)
    lab.table("t", "n\na\n")
    lab.ops('{ op = "split", column = "n", by = ",", into = ["a", "b", "c"] }')
    assert "4 columns, but the limit is 3" in lab.fails("run", "p")


def test_yaml_with_too_many_values(lab, monkeypatch):
    monkeypatch.setattr(limits, "YAML_VALUES", 100)
    lab.write("f.yaml", "nodes:\n" + "- a\n" * 100)
    assert "f.yaml: too many values, but the limit is 100" in lab.fails("push", "f.yaml")


def test_no_definition_is_written_that_is_too_large_to_read(lab, monkeypatch):
    monkeypatch.setattr(limits, "DEFINITION_BYTES", 200)
    lab.write("wide.csv", "k" * 200 + "\n1\n")
    lab.write("f.toml", 'name = "F"\nops = [{ op = "dedupe" }]')
    for command in ("add wide.csv", "ingest wide wide.csv", "save f.toml"):
        assert "the limit is 200" in lab.fails(*command.split())
    assert not list(lab.root.glob("*/**/*.toml"))


def test_published_pipelines_are_planned_once_however_often_they_are_read(lab):
    lab.pipeline("p0", 'publish = "p0"\n' + sql("SELECT 1 AS n"))
    for n in range(1, limits.PUBLISHED_DEPTH + 2):
        reads = f'[[steps]]\nname = "a"\nsql = "FROM p{n - 1}"\n'
        lab.pipeline(f"p{n}", f'publish = "p{n}"\n' + reads + sql(f"SELECT n + 1 AS n FROM p{n - 1}"))
    assert lab.rows("run", f"p{limits.PUBLISHED_DEPTH}") == [["n"], [limits.PUBLISHED_DEPTH + 1]]
    lab.pipeline("p0", 'publish = "p0"\n' + sql("SELECT missing"))
    assert "missing" in lab.fails("run", f"p{limits.PUBLISHED_DEPTH}")
    assert "the limit is 50" in lab.fails("run", f"p{limits.PUBLISHED_DEPTH + 1}")


@pytest.mark.parametrize("tail", ["", " ORDER BY n DESC"])
def test_steps_that_each_read_the_last_twice(lab, tail):
    lab.table("s0", "n\n1\n3\n2\n")
    step = '[[steps]]\nname = "s{1}"\nsql = "SELECT n FROM s{0} WHERE n >= (SELECT min(n) FROM s{0}){2}"\n'
    lab.pipeline("p", "".join(step.format(n, n + 1, tail) for n in range(22)))
    assert lab.csv("run", "p") == ("n\n3\n2\n1" if tail else "n\n1\n3\n2")


def test_a_huge_broken_file_gets_a_short_answer(lab):
    lab.pipeline("p", "\n" * 300_000 + "k" * 300_000 + " = 1")
    assert len(lab.fails("check")) < 5_000


_SQL = """n ( ) [ ] { } , . : :: ' "n" 'a' 1 1.5 - * / // % || -> = < AND NOT IN IS NULL CASE WHEN THEN ELSE END CAST AS INT
    INTERVAL DAY lambda x FOR FILTER WHERE OVER DISTINCT ORDER BY divide( coalesce( sum( list( ${ ${n} $1 ? @ # ; -- /*"""


@given(st.lists(st.sampled_from(_SQL.split()), max_size=9), st.sampled_from(["derive", "window"]))
def test_any_expression_gives_rows_or_an_error(lab, words, op):
    lab.table("t", "n\n1\n")
    lab.ops(f"{{ op = '{op}', column = 'n', expr = '''{' '.join(words)} ''' }}")
    result = lab.cli("run", "p", status=None)
    assert result.stdout.startswith("n\n") or "p.toml:5" in result.stderr


@given(st.text("a=[]{},.:'\"#\n \\"))
def test_any_text_has_a_line_or_none(text):
    assert line_of(text, ("a", 0, "a")) in (None, *range(1, text.count("\n") + 2))
