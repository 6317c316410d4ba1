"""What the 25 ops mean, in plain Python: lists of dicts, no SQL, and nothing shared with the product."""

import hashlib
import re
import unicodedata
from datetime import date
from decimal import Decimal

from properties.tables import DATE, DECIMAL, FIELDS, INT, STRUCT, TEXT, Table, as_text, common_type, conform

_TEXT_ACTIONS = {
    "trim": str.strip,
    "collapse_spaces": lambda text: re.sub(r"\s+", " ", text),
    "upper": str.upper,
    "lower": str.lower,
    "title": lambda text: re.sub(r"\w[\w']*", lambda word: word[0].capitalize(), text),
    "strip_accents": lambda text: re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)),
}


class Clash(Exception):
    """A new name collides with another."""


class Model:
    """Applies ops as a pipeline's file spells them. It goes on after a failed check, and remembers it."""

    def __init__(self, streams):
        self.streams = streams
        self.rejects = []
        self.fails = False

    def apply(self, table, op):
        method = getattr(self, "_" + op["op"])
        return method(table, **{("with_" if key == "with" else key): op[key] for key in op if key != "op"})

    def _select(self, table, columns):
        return _table([(name, table.types[name]) for name in table.names(columns)], table.rows)

    def _drop(self, table, columns):
        return self._select(table, [name for name in table.types if name not in table.names(columns)])

    def _rename(self, table, columns):
        new = {name: name for name in table.types} | dict(zip(table.names(columns), columns.values(), strict=True))
        rows = [{new[name]: value for name, value in row.items()} for row in table.rows]
        return _table([(new[name], type) for name, type in table.types.items()], rows)

    def _derive(self, table, column, expr):
        return _set(table, column, expr.type, map(expr.value, table.rows))

    def _cast(self, table, column, to, on_error="fail"):
        name = table.name(column)
        if on_error != "null":
            table = self._require(table, lambda row: row[name] is None or _cast(row[name], to) is not None, on_error)
        return _set(table, name, to, [_cast(row[name], to) for row in table.rows])

    def _filter(self, table, where):
        return Table(table.types, list(filter(where.value, table.rows)))

    def _assert(self, table, that, on_error="fail"):
        return self._require(table, that.value, on_error)

    def _require(self, table, holds, on_error):
        others = [row for row in table.rows if not holds(row)]
        if on_error == "reject":
            self.rejects.append(Table(table.types, others))
        self.fails |= on_error == "fail" and bool(others)
        return Table(table.types, list(filter(holds, table.rows)))

    def _dedupe(self, table, columns=(), order_by=(), ties="first"):
        groups = _groups(table, columns or table.types, table.rows[::-1] if ties == "last" else table.rows)
        winners = {id(_ordered(table, order_by, rows)[0]) for rows in groups.values()}
        return Table(table.types, [row for row in table.rows if id(row) in winners])

    def _sort(self, table, order_by):
        return Table(table.types, _ordered(table, order_by, table.rows))

    def _limit(self, table, rows, offset=0):
        return Table(table.types, table.rows[offset : offset + rows])

    def _aggregate(self, table, measures, group_by=()):
        keys = table.names(group_by)
        groups = _groups(table, keys, _ordered(table, keys, table.rows)) if keys else {(): table.rows}
        rows = [
            dict(zip(keys, key, strict=True)) | {name: measure.value(rows) for name, measure in measures.items()}
            for key, rows in groups.items()
        ]
        return _table([*((key, table.types[key]) for key in keys), *((n, m.type) for n, m in measures.items())], rows)

    def _window(self, table, column, expr, partition_by=(), order_by=(), frame=None):
        first, last = frame or (-len(table.rows), 0 if order_by else len(table.rows))
        values = {}
        for rows in _groups(table, partition_by, _ordered(table, order_by, table.rows)).values():
            keys = [tuple(row[table.name(_term(term)[0])] for term in order_by) for row in rows]
            for at, row in enumerate(rows):
                framed = rows[max(at + first, 0) : max(at + last + 1, 0)]
                values[id(row)] = expr.value(rows, at, keys) if hasattr(expr, "positional") else expr.value(framed)
        return _set(table, column, expr.type, [values[id(row)] for row in table.rows])

    def _join(self, table, with_, on, how="left", prefix="", expect=None):
        other = self.streams[with_]
        pairs = on.items() if isinstance(on, dict) else zip(on, on, strict=True)
        keys = [(table.name(left), other.name(right)) for left, right in pairs]
        added = [name for name in other.types if name not in dict(keys).values() and how not in ("semi", "anti")]
        rows, matched = [], set()
        for row in table.rows:
            matches = _matches(row, other.rows, keys, asof=how == "asof")
            matched |= set(map(id, matches))
            self.fails |= bool(expect and len(matches) > 1) or (expect == "one" and not matches)
            if how in ("semi", "anti"):
                rows += [row] * (bool(matches) == (how == "semi"))
                continue
            partners = (matches[:1] if how == "asof" else matches) or [{}] * (how in ("left", "full", "asof"))
            rows += [row | {prefix + name: partner.get(name) for name in added} for partner in partners]
        for row in other.rows if how in ("right", "full") else ():
            if id(row) not in matched:
                rows.append({left: row[right] for left, right in keys} | {prefix + name: row[name] for name in added})
        return _table([*table.types.items(), *((prefix + name, other.types[name]) for name in added)], rows)

    def _union(self, table, with_):
        return united([table, *(self.streams[name] for name in with_)])

    def _pivot(self, table, column, value, group_by, values=None):
        name, keys = table.name(column), table.names(group_by)
        found = [key for (key,) in _groups(table, [name], _ordered(table, [name], table.rows))]
        titles = [("null" if each is None else as_text(each) or "empty", each) for each in values or found]
        rows = [
            dict(zip(keys, key, strict=True))
            | {title: value.value([row for row in rows if row[name] == each]) for title, each in titles}
            for key, rows in _groups(table, keys, _ordered(table, keys, table.rows)).items()
        ]
        return _table([*((key, table.types[key]) for key in keys), *((each, value.type) for each, _ in titles)], rows)

    def _unpivot(self, table, name, value, columns=None, keep=(), drop_nulls=False):
        turned = table.names(columns) if columns else [each for each in table.types if each not in table.names(keep)]
        staying = [(each, type) for each, type in table.types.items() if each not in turned]
        rows = [
            row | {name: each, value: row[each]}
            for row in table.rows
            for each in turned
            if not (drop_nulls and row[each] is None)
        ]
        return _table([*staying, (name, TEXT), (value, common_type(table.types[each] for each in turned))], rows)

    def _unnest(self, table, column):
        name = table.name(column)
        if table.types[name] != STRUCT:
            rows = [row | {name: item} for row in table.rows for item in row[name] or [None]]
            return _table((table.types | {name: table.types[name].removesuffix("[]")}).items(), rows)
        types = [pair for each in table.types.items() for pair in (FIELDS.items() if each[0] == name else [each])]
        return _table(types, [row | (row[name] or dict.fromkeys(FIELDS)) for row in table.rows])

    def _split(self, table, column, by, into):
        return _add_texts(table, column, into, lambda text: text.split(by, len(into) - 1))

    def _extract(self, table, column, pattern, into):
        return _add_texts(
            table, column, into, lambda text: found.groups() if (found := re.search(pattern, text)) else ()
        )

    def _json(self, table, column, fields):
        name = table.name(column)

        def read(row, path):
            document = row[name]
            if path.startswith("$["):
                return (document or [])[int(path[2:-1]) :][:1] or [None]
            return [(document or {}).get(path[2:].strip('"'))]

        rows = [row | {new: read(row, path)[0] for new, path in fields.items()} for row in table.rows]
        return _table([*table.types.items(), *((new, TEXT) for new in fields)], rows)

    def _text(self, table, columns, actions):
        for column in columns:
            for action in actions:
                table = _change_text(table, column, _TEXT_ACTIONS[action])
        return table

    def _replace(self, table, column, find, with_, regex=False):
        return _change_text(
            table, column, lambda text: re.sub(find, with_, text) if regex else text.replace(find, with_)
        )

    def _map(self, table, column, values, into=None, **rest):
        name = table.name(column)
        type = common_type([*map(_type_of, values.values()), _type_of(rest["default"]) if rest else table.types[name]])
        mapped = [values.get(as_text(row[name]), rest.get("default", row[name])) for row in table.rows]
        return _set(table, into or name, type, mapped)

    def _fill(self, table, columns, value=None, direction=None, partition_by=()):
        groups = _groups(table, partition_by, table.rows[::-1] if direction == "up" else table.rows).values()
        result = table
        for name in table.names(columns):
            filled = {}
            for rows in groups:
                nearest = value
                for row in rows:
                    filled[id(row)] = nearest if row[name] is None else row[name]
                    nearest = filled[id(row)] if direction else value
            result = _set(result, name, table.types[name], [filled[id(row)] for row in table.rows])
        return result

    def _hash(self, table, columns, into):
        """The recipe is fixed, since people store these keys."""

        def framed(value):
            text = f"{value.normalize():f}" if isinstance(value, Decimal) else as_text(value)
            return "-" if text is None else f"{len(text)}:{text}"

        keys = ["".join(framed(row[name]) for name in table.names(columns)) for row in table.rows]
        return _set(table, into, TEXT, [hashlib.md5(key.encode()).hexdigest() for key in keys])


def united(tables):
    namesakes = {}
    for table in tables:
        for name, type in table.types.items():
            namesakes.setdefault(name.lower(), (name, []))[1].append(type)
    columns = [(name, common_type(types)) for name, types in namesakes.values()]
    return _table(
        columns, [{name: row.get(each.name(name)) for name, _ in columns} for each in tables for row in each.rows]
    )


def _table(columns, rows):
    if len({name.lower() for name, _ in columns}) < len(columns):
        raise Clash
    return Table(dict(columns), [{name: conform(row.get(name), type) for name, type in columns} for row in rows])


def _set(table, column, type, values):
    name = table.name(column) or column
    rows = [row | {name: value} for row, value in zip(table.rows, values, strict=True)]
    return _table((table.types | {name: type}).items(), rows)


def _change_text(table, column, change):
    texts = [as_text(row[table.name(column)]) for row in table.rows]
    return _set(table, column, TEXT, [None if text is None else change(text) for text in texts])


def _add_texts(table, column, into, parts):
    texts = [as_text(row[table.name(column)]) for row in table.rows]
    rows = [
        row | ({} if text is None else dict(zip(into, parts(text), strict=False)))
        for row, text in zip(table.rows, texts, strict=True)
    ]
    return _table([*table.types.items(), *((name, TEXT) for name in into)], rows)


def _groups(table, key, rows):
    groups = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in table.names(key)), []).append(row)
    return groups


def _term(term):
    term = {"column": term} if isinstance(term, str) else term
    return term["column"], term.get("direction") == "desc", term.get("nulls") == "first"


def _ordered(table, order_by, rows):
    for column, descending, nulls_first in map(_term, reversed(order_by)):
        name = table.name(column)
        nulls = [row for row in rows if row[name] is None]
        others = sorted((row for row in rows if row[name] is not None), key=lambda row: row[name], reverse=descending)
        rows = nulls + others if nulls_first else others + nulls
    return rows


def _matches(row, others, keys, *, asof):
    equal = keys[:-1] if asof else keys
    found = [
        other
        for other in others
        if all(row[left] is not None and other[right] is not None for left, right in keys)
        and all(row[left] == other[right] for left, right in equal)
    ]
    if not asof:
        return found
    left, right = keys[-1]
    latest = max((other[right] for other in found if other[right] <= row[left]), default=None)
    return [other for other in found if other[right] == latest]


def _cast(value, to):
    """None where the value does not fit."""
    if value is None or to == TEXT:
        return as_text(value)
    text = as_text(value).strip()
    if to == DATE:
        try:
            return date.fromisoformat(text[:10]) if re.fullmatch(r"\d{4}-\d\d-\d\d( [\d:]+)?", text) else None
        except ValueError:
            return None
    scale = {INT: 0, DECIMAL: 2}[to]
    if not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)", text) or Decimal(text) != round(Decimal(text), scale):
        return None
    fits = abs(Decimal(text)) < (2**63 if to == INT else 10**16)
    return (int(Decimal(text)) if to == INT else Decimal(text)) if fits else None


def _type_of(value):
    return {int: INT, str: TEXT, Decimal: DECIMAL}[type(value)]
