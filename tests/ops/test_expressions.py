"""An expression passes through sqlglot, and must still mean what it means in plain DuckDB."""

import duckdb
import pytest

from flowlets.ir import functions
from flowlets.ir.dialect import to_sql
from flowlets.ir.expressions import parse_expression

ROW = """SELECT 7 AS i, 2.50 AS d, 'Ab c' AS s, DATE '2024-03-31' AS day, TIMESTAMP '2024-03-31 10:20:30' AS ts,
    [3, 1, 2] AS l, {'x': 1} AS st, '{"a": {"b": 2}}' AS j, NULL::INTEGER AS n"""

EXPRESSIONS = r"""
-i ** 2 + i ^ 2 - -i // 2
i & 3 | 8 << 1
NOT i > 3 IS NULL
i NOT BETWEEN 1 AND 5 AND n IS NOT DISTINCT FROM NULL
i IN [1, 7] OR n NOTNULL
s || i || d
s LIKE 'A_ %' AND s NOT ILIKE '%x!%' ESCAPE '!' AND s GLOB 'A*' AND s SIMILAR TO 'A.*'
[s ~ 'A.*', s ~ 'A', s !~ 'b', s ~~ 'A%', s ^@ 'A']
s[2] || s[2:3] || s[-1:]
s.lower().replace(' ', '_')
E'a\tb' || 'it''s' || $$x'y$$
trim(BOTH 'A' FROM s) || substring(s FROM 2 FOR 2) || position('b' IN s)
trim(s, 'Ac') || substring(s, 2) || trim(LEADING FROM '  x ')
s COLLATE nocase = 'ab c'
regexp_extract(s, '(\w+) (\w)', 2)
day + INTERVAL 1 MONTH
day - INTERVAL (i) DAY + INTERVAL '1 day 2 hours' + INTERVAL '90' MINUTE
day + i
ts + INTERVAL '5 mins' + INTERVAL '2 hrs' + INTERVAL '1 mon' + INTERVAL '1.5 days' + INTERVAL '1 decade'
extract(dow FROM day) + date_part('week', day) + extract('year' FROM ts)
date_trunc('month', ts)
date_diff('day', DATE '2024-01-01', day)
strftime(ts, '%d.%m.%Y %-H')
ts AT TIME ZONE 'Europe/Oslo' AT TIME ZONE 'UTC'
TIME '10:00' < ts::TIME
d::INT + CAST(d AS DECIMAL) + TRY_CAST(s AS UBIGINT)
d::NUMERIC(5, 1)::TEXT || i::FLOAT || i::REAL || i::INT8 || i::INT1 || ts::DATETIME || ts::TIMESTAMP_S
1e3 + 1_000 + .5
CASE i WHEN 7 THEN 'x' ELSE 'y' END || if(n > 1, 'a', 'b')
log(100) + ln(1) + log(2, 8)
greatest(i, n) + len(s) + round(d)
list_transform(l, lambda x: x + i)
[x * 2 FOR x IN l IF x > 1]
l[1] + l[-1] + len(l[2:]) + st.x + st['x']
{'a': i, 'b': [s]}
MAP {'a': 1}['a']
struct_pack(k := i).k
j ->> '$.a.b'
j -> '$..b'
j ->> '/a/b'
j -> 'a' ->> 'b' = '2'
(i, s) = (7, 'Ab c')
i = ANY (l)
try(s::INT)
@(-i)
""".strip().splitlines()


@pytest.fixture(scope="module")
def engine():
    return duckdb.connect()


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_means_what_it_means_in_duckdb(engine, text):
    def value(sql):
        return engine.sql(f"SELECT typeof(v), CAST(v AS VARCHAR) FROM (SELECT ({sql}) AS v FROM ({ROW}))").fetchall()

    assert value(to_sql(parse_expression(text))) == value(text)


def _names(engine, where):
    return {name for (name,) in engine.sql(f"SELECT function_name FROM duckdb_functions() WHERE {where}").fetchall()}


def test_every_aggregate_of_the_engine_is_known(engine):
    assert _names(engine, "function_type IN ('aggregate', 'window')") <= functions.AGGREGATES | functions.WINDOWS


def test_every_volatile_function_of_the_engine_is_known(engine):
    harmless = {"error"}
    assert _names(engine, "stability = 'VOLATILE'") - harmless <= functions.RANDOM | functions.FORBIDDEN


@pytest.mark.parametrize(
    ("expr", "gives"),
    [
        ("day + INTERVAL ${half} DAY", "2024-01-05 12:00:00"),
        ("day + INTERVAL 0.5 HOUR", "2024-01-05 00:30:00"),
        ("CAST(1.5 AS DECIMAL(9, ${scale}))", "1.500"),
        ("DATE ${since} - day", "1"),
    ],
)
def test_a_param_stands_where_the_engine_takes_only_a_constant(lab, expr, gives):
    lab.table("t", "day\n2024-01-05\n")
    lab.pipeline(
        "p",
        f"""params = [
          {{ name = "half", type = "number", default = 0.5 }},
          {{ name = "scale", type = "number", default = 3 }},
          {{ name = "since", type = "date", default = 2024-01-06 }},
        ]
        steps = [{{ name = "s", from = "t", ops = [{{ op = "derive", column = "day", expr = "{expr}" }}] }}]""",
    )
    assert lab.csv("run", "p") == f"day\n{gives}"
