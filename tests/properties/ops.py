"""For each op, a strategy for its fields over a given table."""

from hypothesis import strategies as st
from properties import expressions
from properties.tables import (
    DATE,
    DECIMAL,
    INT,
    INTS,
    NUMBERS,
    PLAIN,
    STRUCT,
    TEXT,
    TEXTS,
    TIME,
    VALUES,
    as_text,
    new_names,
)

_ON_ERROR = ["reject", "reject", "reject", "fail"]
_PATTERNS = {r"([a-z])-(\d+)": 2, r"^(\S*) (.*)$": 2, r"(a)|(\d)": 2, r"(x?)(-)?": 2, r"(?:\.|-)(\d\d)": 1}
_REPLACEMENTS = [("a", "", False), (".", "\\1", False), ("-", "$0", False), (r"(\d)", r"<\1>", True), (" +", "_", True)]
_CASTS = {TEXT: [INT, DECIMAL, DATE], INT: [DECIMAL], DECIMAL: [INT], TIME: [DATE]}


class Fields:
    """One method for each op. A method gives None if the table has no column that suits it."""

    def __init__(self, draw, table, streams):
        self.draw, self.table, self.streams = draw, table, streams

    def of(self, kind):
        fields = getattr(self, "_" + kind)() if self.table.having(*PLAIN) else None
        return fields and {"op": kind} | {key: value for key, value in fields.items() if value is not None}

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def some(self, names, least=1, most=3):
        chosen = (
            self.draw(st.lists(st.sampled_from(names), min_size=least, max_size=most, unique=True)) if names else []
        )
        return [self.draw(expressions.spellings(name)) for name in chosen]

    def plain(self, least=1, most=2):
        return self.some(self.table.having(*PLAIN), least, most)

    def one(self, *types):
        return self.some(self.table.having(*types) or self.table.having(*PLAIN), 1, 1)[0]

    def new(self, count=1):
        return self.draw(new_names(self.table.types, count))

    def target(self):
        return self.pick(self.new()[0], self.one())

    def type(self, column):
        return self.table.types[self.table.name(column)]

    def ordering(self, least=0):
        settings = {"direction": st.sampled_from(["desc", "asc"]), "nulls": st.sampled_from(["first", "last"])}
        return [
            self.draw(st.fixed_dictionaries({"column": st.just(name)}, optional=settings) | st.just(name))
            for name in self.plain(least)
        ]

    def _select(self):
        return {"columns": self.some(list(self.table.types), most=5)}

    def _drop(self):
        names = list(self.table.types)
        return {"columns": self.some(names, most=min(2, len(names) - 1))} if len(names) > 1 else None

    def _rename(self):
        old = self.some(list(self.table.types))
        return {"columns": dict(zip(old, self.pick(self.new(len(old)), old[1:] + old[:1]), strict=True))}

    def _derive(self):
        return {"column": self.target(), "expr": self.draw(expressions.scalars(self.table))}

    def _cast(self):
        column = self.one()
        to = self.pick(*_CASTS.get(self.type(column), []), *[TEXT] * (self.type(column) != TEXT))
        return {"column": column, "to": to, "on_error": self.pick("null", *_ON_ERROR)}

    def _filter(self):
        return {"where": self.draw(expressions.conditions(self.table))}

    def _assert(self):
        return {"that": self.draw(expressions.conditions(self.table)), "on_error": self.pick(*_ON_ERROR)}

    def _dedupe(self):
        whole_row = set(self.table.types.values()) <= set(PLAIN)
        key = self.plain(0 if whole_row else 1)
        return {"columns": key or None, "order_by": self.ordering(), "ties": self.pick("last", "first", None)}

    def _sort(self):
        return {"order_by": self.ordering(1)}

    def _limit(self):
        return {"rows": self.pick(4, 2, 7, 1, 0), "offset": self.pick(None, 1, 3)}

    def _aggregate(self):
        measures = {name: self.draw(expressions.aggregates(self.table)) for name in self.new(self.pick(1, 2, 3))}
        return {"group_by": self.pick(self.plain(), self.plain(), None), "measures": measures}

    def _window(self):
        fields = {"column": self.target(), "partition_by": self.plain(0), "order_by": self.ordering()}
        if self.pick(False, True):
            return fields | {"expr": self.draw(expressions.positionals(self.table, ranks=bool(fields["order_by"])))}
        frame = self.pick(None, None, [-2, 0], [-1, 1], [1, 2], [-3, -1])
        return fields | {"expr": self.draw(expressions.aggregates(self.table)), "frame": frame}

    def _join(self):
        name, how = self.pick(*self.streams), self.pick("full", "asof", "right", "inner", "left", "semi", "anti", None)
        other, on = self.streams[name], {}
        for left in self.table.names(self.plain()):
            type = self.table.types[left]
            alike = NUMBERS if type in NUMBERS and how not in ("right", "full") else [type]
            if free := [each for each in other.having(*alike) if each not in on.values()]:
                on[left] = self.pick(*free)
        if not on:
            return None
        prefix = self.pick(*[f"{len(self.table.types)}_"] * 5, None)
        expect = self.pick(*[None] * 8, "at_most_one", "one")
        same_names = list(on) == list(on.values())
        return {"with": name, "on": list(on) if same_names else on, "how": how, "prefix": prefix, "expect": expect}

    def _union(self):
        names = self.draw(st.lists(st.sampled_from(list(self.streams)), min_size=1, max_size=2))
        return {"with": names} if can_unite([self.table, *map(self.streams.get, names)]) else None

    def _pivot(self):
        if len(self.table.having(*PLAIN)) < 2:
            return None
        column, *keys = self.plain(2, 3)
        values = self.draw(st.lists(VALUES[self.type(column)], max_size=3, unique=True))
        value = self.draw(expressions.aggregates(self.table))
        return {"column": column, "value": value, "group_by": keys, "values": values or None}

    def _unpivot(self):
        turned = self.table.names(self.plain(1, 3))
        staying = [name for name in self.table.types if name not in turned]
        which = self.pick({"columns": [name for name in self.table.types if name in turned]}, {"keep": staying})
        return which | dict(zip(["name", "value"], self.new(2), strict=True)) | {"drop_nulls": self.pick(None, True)}

    def _unnest(self):
        return {"column": self.one(INTS, TEXTS, STRUCT)} if self.table.having(INTS, TEXTS, STRUCT) else None

    def _split(self):
        return {
            "column": self.one(TEXT, DATE),
            "by": self.pick("-", " ", ".", "\\"),
            "into": self.new(self.pick(2, 3, 1)),
        }

    def _extract(self):
        pattern = self.pick(*_PATTERNS)
        return {"column": self.one(TEXT, DECIMAL), "pattern": pattern, "into": self.new(_PATTERNS[pattern])}

    def _json(self):
        if not (found := self._unnest()):
            return None
        paths = ["$.n", '$."s t"', "$.missing"] if self.type(found["column"]) == STRUCT else ["$[0]", "$[2]"]
        return found | {"fields": dict(zip(self.new(len(paths)), paths, strict=True))}

    def _text(self):
        actions = st.sampled_from(["title", "trim", "collapse_spaces", "upper", "lower", "strip_accents"])
        return {"columns": [self.one(TEXT)], "actions": self.draw(st.lists(actions, min_size=1, max_size=3))}

    def _replace(self):
        return {"column": self.one(TEXT, DECIMAL)} | dict(
            zip(["find", "with", "regex"], self.pick(*_REPLACEMENTS), strict=True)
        )

    def _map(self):
        if not self.table.having(TEXT, INT):
            return None
        column, results = self.one(TEXT, INT), VALUES[self.pick(TEXT, INT, DECIMAL)]
        values = self.draw(st.dictionaries(VALUES[self.type(column)].map(as_text), results, min_size=1, max_size=3))
        return {
            "column": column,
            "values": values,
            "default": self.draw(st.none() | results),
            "into": self.pick(None, *self.new()),
        }

    def _fill(self):
        if direction := self.pick("down", "up", None):
            return {"columns": self.plain(), "direction": direction, "partition_by": self.plain(0)}
        column = self.one()
        return {"columns": [column], "value": self.draw(VALUES[self.type(column)])}

    def _hash(self):
        return {"columns": self.plain(1, 3), "into": self.new()[0]}


KINDS = [name.removeprefix("_") for name in vars(Fields) if name.startswith("_") and not name.startswith("__")]


def can_unite(tables):
    """The model knows no common type for a list, a struct or a float and something else."""
    namesakes = {}
    for table in tables:
        for name, type in table.types.items():
            namesakes.setdefault(name.lower(), set()).add(type)
    return all(len(types) == 1 or types <= set(PLAIN) for types in namesakes.values())
