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
