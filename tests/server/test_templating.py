"""Jinja in SQL steps."""

import re
from contextlib import suppress

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowlets.ir.scope import Scope
from flowlets.model.errors import FlowletsError
from flowlets.model.params import Param, bind_arguments
from flowlets.plan.sql.templates import render

PARAMS = [
    Param(name="s", type="string", default="a,b"),
    Param(name="n", type="number", default=2),
    Param(name="x", type="number", default="0.1"),
    Param(name="yes", type="boolean", default=True),
    Param(name="day", type="date", default="2024-01-31"),
    Param(name="col", type="column", default='o"k', choices=['o"k']),
    Param(name="nothing", type="string", default={"null": True}),
    Param(name="unset", type="string"),
]
ENGINE = duckdb.connect(config={"enable_external_access": False})


def rendered(template, **given):
    scope = Scope(None, None)
    sql = render(template, bind_arguments(PARAMS, given), scope.value_sql)
    return sql, scope.values_in(sql)


def value(expression, **given):
    sql, bound = rendered(f'SELECT CAST(({expression}\n) AS VARCHAR) FROM (SELECT 7 AS "o""k")', **given)
    return ENGINE.execute(sql, bound).fetchone()[0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("{{ x }} + {{ 0.2 }}", "0.3"),
        ("{{ x + 0.2 }}", "0.3"),
        ("1-{{ -n }}", "3"),
        ("{{ N }} * {{ n * 3 }}", "12"),
        ("'<{{ s }}|{{ n }}''{{ day }}>'", "<a,b|2'2024-01-31>"),
        ("{{ day }} + 1", "2024-02-01"),
        ("DATE '{{ day }}' + INTERVAL {{ n }} DAY", "2024-02-02 00:00:00"),
        ("{{ day }} + INTERVAL '{{ n }} hours'", "2024-01-31 02:00:00"),
        ("{{ day }} + INTERVAL '{{ n }}' HOUR", "2024-01-31 02:00:00"),
        ("{{ day }} + INTERVAL ({{ n }}) HOUR", "2024-01-31 02:00:00"),
        ("{{ day }} + INTERVAL {{ x }} SECOND", "2024-01-31 00:00:00.1"),
        ("'b' NOT IN ({{ [] }})", "true"),
        ("'b' IN {{ s.split(',') }}", "true"),
        ("'b' IN ({{ s.split(',') }})", "true"),
        ('{{ col }} + "{{ col }}"', "14"),
        ("{{ nothing }}", None),
        ("'a{{ nothing }}'", None),
        ("{{ unset | default('d') }}", "d"),
        ("{{ '1; DROP' }}", "1; DROP"),
        ("{{ s | upper }}", "A,B"),
        ("{{ '{{ n }}' }}", "{{ n }}"),
        ("'${0}' || {{ s }} -- {{ n }}'", "${0}a,b"),
        (
            "{% if unset is defined %} 1 {% elif day > '2024-01-01' and x == 0.1 and yes %} 2 {% else %} 3 {% endif %}",
            "2",
        ),
        ("0 {% for i in range(n + 1) %} + {{ i }} {% endfor %}", "3"),
        ("{% raw %}'{{ n }}'{% endraw %}", "{{ n }}"),
    ],
)
def test_what_a_template_gives(expression, expected):
    assert value(expression) == expected


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("'\"\\${}%#-;\0")))
def test_no_text_becomes_sql(text):
    template = "{{ s }} || '|{{ s }}' /* {{ s }} */"
    assert value(template, s=text) == f"{text}|{text}"
    assert rendered(template, s=text)[0].count("$v_") == 2


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ unset }}", "'unset' has no value"),
        ("{{ [unset] }}", "'unset' has no value"),
        ("{{ unset | whole }}", "'unset' has no value"),
        ("{% if unset %}{% endif %}", "'unset' has no value"),
        ("{% if unset != 'a' %}{% endif %}", "'unset' has no value"),
        ("{% if unsett is defined %}{% endif %}", "did you mean 'unset'"),
        ("{{ x | whole }}", "0.1 is not a whole number"),
        ("INTERVAL {{ x }} HOUR", "whole number of hours"),
        ("E'{{ s }}'", "plain quotes"),
        ("t_{{ s }}", "cannot be part of a name"),
        ('"{{ s }}"', "cannot be part of a name"),
        ("{{ s.__class__ }}", "cannot use"),
        ("{{ s['__class__'] }}", "cannot use"),
        ("{{ s.format(1) }}", "cannot use"),
        ("{{ range.__globals__ }}", "cannot use"),
        ("{{ s | attr('x') }}", "syntax error"),
        ("{{ s | safe }}", "syntax error"),
        ("{{ lipsum() }}", "unknown param"),
        ("{{ {'a': 1} }}", "not a plain value"),
        ("{% include 'flowlets.toml' %}", "only if, for"),
        ("{% set a = s %}", "only if, for"),
        ("{{ s * 1000000000 }}", "cannot use *"),
        ("{{ 9 ** 9 ** 9 }}", "cannot use **"),
        ("{{ n / 0 }}", "template fails"),
        ("{{ s > 1 }}", "template fails"),
        ("{{ range(10000000) | list }}", "limit"),
        ("{% for a in range(200) %}{% for b in range(200) %}{% endfor %}{% endfor %}", "loops more than"),
        ("{% for a in range(9000) %}" + "x" * 200 + "{% endfor %}", "characters of SQL"),
        ("{% for a in range(99) %}{{ range(9000) | list }}{% endfor %}", "values from the template"),
        ("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "only if, for"),
        ("{{ " + "(" * 5000 + " }}", "nested too deeply"),
        ("{% if yes %}" * 500 + "{% endif %}" * 500, "nested too deeply"),
        ("{{ " + "9" * 5000 + " }}", "template"),
        ("{{ s", "syntax error"),
    ],
    ids=lambda value: value[:40],
)
def test_what_a_template_may_not_do(template, words):
    with pytest.raises(FlowletsError) as refusal:
        rendered(template)
    assert words in str(refusal.value)


ATOMS = st.sampled_from(
    [
        "s",
        "n",
        "x",
        "yes",
        "day",
        "col",
        "nothing",
        "unset",
        "0",
        "1.5",
        "1e999",
        "'a'",
        "[]",
        "[1,'a']",
        "none",
        "loop",
        "self",
        "range",
    ]
)
FORMS = st.sampled_from(
    re.split(
        r"\s+",
        "A+B A-B A*B A/B A//B A%B A~B A[B] A[B:] A(B) A<B A.split(B) A.index(B) A|max A|first A|last A|int A|abs "
        "A|list A|length A|trim(B) A|min(B) A|default(B) A|whole A|string -A (A,B) A.first AinB AifB",
    )
)
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.builds(lambda form, a, b: form.replace("A", f"({a})").replace("B", f"({b})"), FORMS, inner, inner),
    max_leaves=4,
)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@given(st.lists(EXPRESSIONS, min_size=5, max_size=5))
def test_any_expression_gives_bound_values_or_one_of_our_errors(expressions):
    for expression in expressions:
        for template in (f"{{{{ {expression} }}}}", f"'{{{{ {expression} }}}}'"):
            with suppress(FlowletsError):
                assert "'" not in rendered(template)[0]
