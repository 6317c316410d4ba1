"""Random expressions, each as SQL and as the Python function that means the same."""

import operator
from decimal import ROUND_HALF_UP, Decimal

from hypothesis import strategies as st
from properties.tables import (
    BOOL,
    DECIMAL,
    FLOAT,
    INT,
    NUMBERS,
    PLAIN,
    TEXT,
    TEXTS,
    VALUES,
    common_type,
    conform,
    quoted,
)

_COMPARISONS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, ">=": operator.ge}


class Expr(str):
    """SQL text that also knows its type, and its `value` for a row, a group of rows or a place in a window."""

    def __new__(cls, sql, type, value):
        self = super().__new__(cls, sql)
        self.type, self.value = type, lambda *given: conform(value(*given), type)
        return self


def spellings(name):
    """Names match whatever their letter case."""
    return st.sampled_from([name, name, name.swapcase() if name.swapcase().lower() == name.lower() else name])


def columns(table, *types):
    def column(name):
        return spellings(name).map(lambda spelt: Expr(quoted(spelt), table.types[name], operator.itemgetter(name)))

    return st.sampled_from(table.having(*types)).flatmap(column)


def literal(value, type):
    text = str(value).replace("'", "''")
    sql = f"({text})" if type in (*NUMBERS, BOOL) else f"'{text}'" if type == TEXT else f"{type} '{text}'"
    return Expr(sql, type, lambda row: value)


def _strict(sql, type, function, *parts):
    """NULL if any part is."""

    def value(row):
        values = [part.value(row) for part in parts]
        return None if None in values else function(*values)

    return Expr(sql, type, value)


def _atoms(table, type):
    literals = VALUES[type].map(lambda value: literal(value, type))
    return columns(table, type) | literals if table.having(type) else literals


@st.composite
def conditions(draw, table, depth=1):
    x = draw(columns(table, *PLAIN))
    shape = draw(st.sampled_from(["compare", "compare", "null", "in", *(["and", "or", "not"] if depth else [])]))
    if shape == "compare":
        y = draw(_atoms(table, draw(st.sampled_from(NUMBERS)) if x.type in NUMBERS else x.type))
        sign = draw(st.sampled_from(list(_COMPARISONS)))
        return _strict(f"{x} {sign} {y}", BOOL, _COMPARISONS[sign], x, y)
    if shape == "null":
        return Expr(f"{x} IS NOT NULL", BOOL, lambda row: x.value(row) is not None)
    if shape == "in":  # DuckDB turns a long list into a join
        listed = draw(st.lists(VALUES[x.type], min_size=1, max_size=8))
        sql = ", ".join(literal(value, x.type) for value in listed)
        return _strict(f"{x} IN ({sql})", BOOL, listed.__contains__, x)
    a, b = draw(conditions(table, depth - 1)), draw(conditions(table, depth - 1))
    if shape == "not":
        return _strict(f"NOT ({a})", BOOL, operator.not_, a)
    settles = shape == "or"

    def value(row):
        both = (a.value(row), b.value(row))
        return settles if settles in both else None if None in both else not settles

    return Expr(f"({a}) {shape} ({b})", BOOL, value)


@st.composite
def scalars(draw, table):
    x = draw(columns(table, *PLAIN))
    y = draw(_atoms(table, draw(st.sampled_from(NUMBERS)) if x.type in NUMBERS else x.type))
    condition, shared = draw(conditions(table)), common_type([x.type, y.type])
    choices = [
        Expr(f"coalesce({x}, {y})", shared, lambda row: (y if x.value(row) is None else x).value(row)),
        Expr(
            f"CASE WHEN {condition} THEN {x} ELSE {y} END", shared, lambda r: (x if condition.value(r) else y).value(r)
        ),
        _strict(f"CAST({x} AS VARCHAR)", TEXT, lambda value: value, x),
        condition,
        y,
    ]
    if x.type in NUMBERS:
        choices += [
            _strict(f"{x} - {y}", shared, operator.sub, x, y),
            _strict(f"{x} * 3 + {y}", shared, lambda a, b: a * 3 + b, x, y),
            _strict(f"{x} / {y}", FLOAT, lambda a, b: float(a) / float(b) if b else None, x, y),
            _strict(f"divide({x}, {y}, 2)", DECIMAL, _divide, x, y),
        ]
    if x.type == TEXT:
        choices += [
            _strict(f"{x} || {y}", TEXT, operator.add, x, y),
            _strict(f"length({x})", INT, len, x),
            _strict(f"string_split({x}, '-')", TEXTS, lambda text: text.split("-"), x),
        ]
    return draw(st.sampled_from(choices[::-1]))


def _divide(a, b):
    return (Decimal(a) / b).quantize(Decimal("0.01"), ROUND_HALF_UP) if b else None


@st.composite
def aggregates(draw, table):
    """Their `value` takes a group's rows, in order."""
    x = draw(columns(table, *PLAIN))

    def over(sql, type, function, otherwise=None):
        def value(rows):
            present = [value for value in map(x.value, rows) if value is not None]
            return function(present) if present else otherwise

        return Expr(sql, type, value)

    choices = [
        Expr(f"first({x})", x.type, lambda rows: x.value(rows[0]) if rows else None),
        Expr(f"last({x})", x.type, lambda rows: x.value(rows[-1]) if rows else None),
        Expr("count(*)", INT, len),
        over(f"count({x})", INT, len, 0),
        over(f"count(DISTINCT {x})", INT, lambda values: len(set(values)), 0),
        over(f"min({x})", x.type, min),
        over(f"max({x})", x.type, max),
    ]
    if x.type in NUMBERS:
        choices += [over(f"sum({x})", x.type, sum), over(f"avg({x})", FLOAT, lambda v: float(sum(v)) / len(v))]
    if x.type == TEXT:
        choices += [over(f"string_agg({x}, '|')", TEXT, "|".join)]
    whole = draw(st.sampled_from(choices[::-1]))
    if draw(st.integers(0, 3)) < 3:
        return whole
    kept = draw(conditions(table, 0))
    return Expr(f"{whole} FILTER (WHERE {kept})", whole.type, lambda rows: whole.value(list(filter(kept.value, rows))))


@st.composite
def positionals(draw, table, *, ranks):
    """Their `value` takes a partition's rows in order, the row's index, and the ordering's values for each row."""
    x = draw(columns(table, *PLAIN))
    choices = [
        Expr(f"lag({x})", x.type, lambda rows, at, keys: x.value(rows[at - 1]) if at else None),
        Expr(f"lead({x}, 2)", x.type, lambda rows, at, keys: x.value(rows[at + 2]) if at + 2 < len(rows) else None),
        Expr("row_number()", INT, lambda rows, at, keys: at + 1),
    ]
    if ranks:
        choices += [
            Expr("rank()", INT, lambda rows, at, keys: keys.index(keys[at]) + 1),
            Expr("dense_rank()", INT, lambda rows, at, keys: len(set(keys[: at + 1]))),
        ]
    chosen = draw(st.sampled_from(choices))
    chosen.positional = True
    return chosen
