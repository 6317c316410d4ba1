"""Small tables in plain Python, with few distinct values so that ties, NULLs and matches are common."""

from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

import duckdb
from hypothesis import strategies as st

INT, DECIMAL, FLOAT, TEXT, BOOL = "BIGINT", "DECIMAL(18,2)", "DOUBLE", "VARCHAR", "BOOLEAN"
DATE, TIME = "DATE", "TIMESTAMP"
INTS, TEXTS, STRUCT = "BIGINT[]", "VARCHAR[]", 'STRUCT(n BIGINT, "s t" VARCHAR)'
FIELDS = {"n": INT, "s t": TEXT}

NUMBERS = (INT, DECIMAL)
PLAIN = (INT, DECIMAL, TEXT, BOOL, DATE, TIME)  # what has an exact order and one spelling

# Keywords, quotes, placeholders, and names that an engine or a compiler might use for itself.
NAMES = [
    *("id", "Name", "order", "user", "null", "a b", " pad ", 'q"t', "it's", "a.b", "b`t", "größe", "1st", "*", "[0]"),
    *("%s", "$1", "?", "${x}", "{{ y }}", "--", "l", "r", "t", "word", "rowid", "filename", "count", "日本", "a\\b"),
]

_WORDS = ["a", "b", "A", "", " ", "a b", " são  PAULO\t", "x-1", "x-22-y", "-", "it's", "NULL", "%", "\\", "${x}", "é"]
_SPELT = ["1", "-2", "10", "1.50", "1.7", "1.005", "2024-01-05", "2024-02-30"]
_INTS = st.sampled_from([1, 2, 0, 3, -2, 10, 1000])
VALUES = {
    INT: _INTS,
    DECIMAL: st.sampled_from(["1.00", "2.50", "0.00", "-0.05", "0.10", "10.00", "999.99"]).map(Decimal),
    TEXT: st.sampled_from(_WORDS[:4]) | st.sampled_from(_WORDS + _SPELT),
    BOOL: st.booleans(),
    DATE: st.sampled_from([date(2024, 1, 5), date(2024, 2, 29), date(2023, 12, 31)]),
    TIME: st.sampled_from([datetime(2024, 1, 5), datetime(2024, 1, 5, 10, 30), datetime(2023, 12, 31, 23, 59, 59)]),
    INTS: st.lists(_INTS | st.none(), max_size=3),
    TEXTS: st.lists(st.sampled_from(_WORDS) | st.none(), max_size=3),
    STRUCT: st.builds(lambda n, text: {"n": n, "s t": text}, _INTS | st.none(), st.sampled_from([*_WORDS[:4], None])),
}


class Table(NamedTuple):
    types: dict  # column -> type, in order
    rows: list  # of dicts

    def name(self, reference):
        """The column that `reference` means, whatever its letter case; None if there is none."""
        return next((name for name in self.types if name.lower() == reference.lower()), None)

    def names(self, references):
        return [self.name(reference) for reference in references]

    def having(self, *types):
        return [name for name, type in self.types.items() if type in types]

    def tuples(self):
        return [tuple(row[name] for name in self.types) for row in self.rows]


def new_names(taken, count=1):
    used = {name.lower() for name in taken}
    free = [name for name in NAMES if name.lower() not in used] + [f"c{len(used)}_{n}" for n in range(count)]
    return st.lists(st.sampled_from(free), min_size=count, max_size=count, unique=True)


@st.composite
def tables(draw, required=(INT, TEXT), like=None):
    """With `like`, some columns have the names of that table's, though not always their types."""
    kinds = draw(st.permutations([*required, *draw(st.lists(st.sampled_from(list(VALUES)), max_size=3))]))
    types = dict(zip(draw(new_names(like.types if like else (), len(kinds))), kinds, strict=True))
    for name in draw(st.lists(st.sampled_from(like.having(*PLAIN)), unique=True, max_size=2)) if like else ():
        types[name] = draw(st.sampled_from([like.types[name]] * 6 + list(PLAIN)))
    cells = {name: _mostly(VALUES[type]) for name, type in types.items()}
    size = draw(st.sampled_from([5, 8, 12, 3, 1, 0]))
    return Table(types, draw(st.lists(st.fixed_dictionaries(cells), min_size=size, max_size=size)))


def _mostly(values):
    return st.sampled_from([values, values, values, st.none()]).flatmap(lambda chosen: chosen)


def as_text(value):
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)


def common_type(types):
    kinds = set(types)
    if len(kinds) == 1:
        return kinds.pop()
    if kinds == {INT, DECIMAL}:
        return DECIMAL
    return TIME if kinds == {DATE, TIME} else TEXT


def conform(value, type):
    """`value` as a value of `type`, which holds it without loss."""
    if value is None:
        return None
    if type == DECIMAL:
        return Decimal(value).quantize(Decimal("0.01")) + 0  # the sum has no negative zero
    if type == TIME and not isinstance(value, datetime):
        return datetime(value.year, value.month, value.day)
    return as_text(value) if type == TEXT else value


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


_scratch = duckdb.connect(config={"threads": 1})


def write_parquet(table, path):
    columns = ", ".join(
        f"unnest(${n}::{type}[]) AS {quoted(name)}" for n, (name, type) in enumerate(table.types.items(), 1)
    )
    values = [[row[name] for row in table.rows] for name in table.types]
    _scratch.execute(f"COPY (SELECT {columns}) TO '{path}'", values)
