"""Defines a translated expression, and the few moves from which every function's translation is made."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from flowlets.importers.airfold.clickhouse.parsing import PARAM, Unsupported
from flowlets.importers.airfold.clickhouse.types import Type, plain_spelling
from flowlets.ir.dialect import DIALECT
from flowlets.model import limits
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name, quote_text
from flowlets.model.types import (
    INSTANT,
    is_float,
    is_list,
    is_map,
    is_number,
    is_struct,
    is_temporal,
    item_type,
    struct_fields,
    type_arguments,
)

_SLOT = re.compile(r"\{(\d+)\}")
_TYPE_TRAITS = ("nullable", "nan", "state", "digits", "zone", "members", "width", "parts")
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


@dataclass(frozen=True)
class TypedSql:
    """A translated expression: DuckDB's SQL and type, and what ClickHouse knows of it besides."""

    sql: str
    type: str  # DuckDB's
    nullable: bool = False  # in ClickHouse, where it decides between NULL and 0 for a missing value
    nan: bool = False  # could be NaN, which DuckDB sorts and compares as the greatest number
    flag: bool = False  # a BOOLEAN here, but 0 or 1 in ClickHouse
    loose: bool = False  # needs brackets beside an operator
    fixed: bool = False  # the same in every row
    aggregated: bool = False
    literal: str | int | float | None = None
    state: str | None = None
    digits: int = 0
    zone: str | None = None  # SQL for a DateTime's zone, unless it is a wall clock of the project's
    members: tuple[str, ...] = ()
    width: int = 0  # of a FixedString, which is held without the zero bytes that fill it
    parts: tuple[TypedSql, ...] = ()  # the traits of an array's item, a map's key and value, or a tuple's fields
    raw: TypedSql | None = None  # what it shows only in part: the bytes of a cut text, the JSON of a field
    items: tuple[TypedSql, ...] = ()  # of a tuple; for an interval, its amount and unit
    function: Callable[..., TypedSql] | None = field(default=None, compare=False)  # a lambda

    def but(self, **changes: Any) -> TypedSql:
        return replace(self, **changes)

    @property
    def operand(self) -> str:
        return f"({self.sql})" if self.loose else self.sql

    @property
    def is_null(self) -> bool:
        return self.sql == "NULL"

    def text(self, what: str) -> str:
        if not isinstance(self.literal, str):
            raise Unsupported(f"{what} that is not a plain string")
        return self.literal

    def whole(self, what: str) -> int:
        if not isinstance(self.literal, int):
            raise Unsupported(f"{what} that is not a plain whole number")
        return self.literal


NULL = TypedSql("NULL", '"NULL"', nullable=True, fixed=True)


def literal(value: str | int | float) -> TypedSql:
    if isinstance(value, int):
        return TypedSql(str(value), "INTEGER" if abs(value) < 2**31 else "HUGEINT", fixed=True, literal=value)
    if isinstance(value, float):
        sql = repr(value) if "e" in repr(value) else f"{value!r}e0"  # without an exponent it would be a DECIMAL
        return TypedSql(sql, "DOUBLE", fixed=True, literal=value)
    # The result is a Jinja template that is handled line by line, so neither tags nor line ends may show in it.
    sql, breaks = re.subn(r"[\r\n]|\{(?=[{%#])", lambda found: f"' || chr({ord(found[0])}) || '", quote_text(value))
    return TypedSql(sql, "VARCHAR", loose=bool(breaks), fixed=True, literal=value)


def column(sql: str, declared: Type) -> TypedSql:
    more = {name: getattr(declared, name) for name in ("nullable", "state", "digits", "members", "width")}
    parts = tuple(column("", part) for part in declared.parts)
    zone = declared.zone and quote_text(declared.zone)
    return TypedSql(sql, declared.name, nan=is_float(declared.name), zone=zone, parts=parts, **more)


def as_column(value: TypedSql, sql: str = "") -> TypedSql:
    """Returns `value` as another query sees it."""
    return with_traits(TypedSql(sql, value.type), value)


def type_spelling(value: TypedSql) -> str:
    """Spells a value's type so that `parse_type` gives its traits back."""
    parts = [type_spelling(part) for part in parts_of(value)]
    if is_list(value.type) or is_map(value.type):
        text = f"{'Array' if is_list(value.type) else 'Map'}({', '.join(parts)})"
    elif parts:
        text = f"Tuple({', '.join(f'f{at} {part}' for at, part in enumerate(parts, 1))})"
    elif value.members:
        members = (member.replace("\\", "\\\\").replace("'", "\\'") for member in value.members)
        text = "Enum('" + "', '".join(members) + "')"
    elif value.type.startswith("TIMESTAMP"):
        text = f"DateTime64({value.digits}, {value.zone})" if value.zone else f"DateTime64({value.digits})"
    else:
        text = f"FixedString({value.width})" if value.width else plain_spelling(value.type)
    text = f"Nullable({text})" if value.nullable else text
    if value.state:
        return f"AggregateFunction({value.state}, {parts[0] if is_list(value.type) else text})"
    return text


def with_traits(value: TypedSql, model: TypedSql) -> TypedSql:
    """Returns `value` with what ClickHouse's type of `model` says, and DuckDB's does not."""
    return value.but(**{trait: getattr(model, trait) for trait in _TYPE_TRAITS})


def parts_of(value: TypedSql) -> list[TypedSql]:
    """Returns an array's item, a map's key and value, or a tuple's fields. Other values have no parts."""
    if is_list(value.type):
        types: Sequence[str] = [item_type(value.type)]
    elif is_struct(value.type):
        types = [member.type for member in struct_fields(value.type)]
    else:
        types = type_arguments(value.type) if value.type.startswith(("MAP(", "TUPLE(")) else ()
    if len(types) != len(value.parts):
        return [TypedSql("", kind, nan=is_float(kind)) for kind in types]
    return [part.but(type=kind) for part, kind in zip(value.parts, types, strict=True)]


def common_traits(kind: str, values: Sequence[TypedSql]) -> TypedSql:
    """Returns the traits of a value of the type `kind` that may be any of `values`."""
    present = [value for value in values if not value.is_null]
    first = as_column(present[0]) if present else TypedSql("", kind)
    return first.but(
        type=kind,
        nullable=any(value.nullable for value in values),
        nan=any(value.nan for value in values),
        members=first.members if all(value.members == first.members for value in present) else (),
        width=first.width if all(value.width == first.width for value in present) else 0,
        parts=_common_parts(kind, present),
    )


def _common_parts(kind: str, values: Sequence[TypedSql]) -> tuple[TypedSql, ...]:
    """Returns the parts of a result of the type `kind`, from those of the `values` that have its shape."""
    shaped = [parts_of(value) for value in values if value.parts and _shape(value.type) == _shape(kind)]
    own = parts_of(TypedSql("", kind)) if shaped else []
    return tuple(common_traits(part.type, [parts[at] for parts in shaped]) for at, part in enumerate(own))


def _shape(kind: str) -> tuple[object, ...]:
    return is_list(kind), *(_shape(part.type) for part in parts_of(TypedSql("", kind)))


class TypeResolver:
    """Builds values. DuckDB, behind `type_of`, knows each one's type and refuses what does not fit."""

    def __init__(self, type_of: Callable[[str], str], timezone: str) -> None:
        self.zone = quote_text(timezone)
        self._type_of = type_of
        self._types: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def name(self, name: str) -> str:
        """Spells a name, in quotes only if it needs them."""
        if re.search(r"[\r\n\0]|\{[{%#]", name) or PARAM.search(name):
            raise Unsupported(f"the name {name!r}", "a param is always a value, never a name")
        if name not in self._names:
            self._names[name] = name if self._can_stand_bare(name) else quote_name(name)
        return self._names[name]

    def _can_stand_bare(self, name: str) -> bool:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or name.upper() in DIALECT.tokenizer_class.KEYWORDS:
            return False
        try:
            return bool(self._type_of(f"SELECT {name} FROM (SELECT 1) AS {name}({name})"))
        except FlowletsError:
            return False

    def zone_named(self, sql: str | None) -> TypedSql:
        """Returns a time zone as a value. None is the project's."""
        return TypedSql(sql or self.zone, "VARCHAR", fixed=True)

    def make(self, template: str, *arguments: TypedSql, **traits: Any) -> TypedSql:
        """Fills the {0}, {1} of `template`. The result has its arguments' traits, unless `traits` say otherwise."""
        if any(argument.function for argument in arguments):
            raise Unsupported("a lambda in this place")
        sql = _fill(template, arguments)
        limits.at_most(len(sql), limits.SQL_CHARACTERS, "characters of translated SQL")
        kind = traits.pop("type", None) or self._bind(template, arguments)
        outline, nested = template, 1
        while nested:
            outline, nested = _BRACKETS.subn("", outline)
        inherited = {
            "loose": " " in outline or (template == "{0}" and arguments[0].loose),
            "nullable": any(argument.nullable for argument in arguments),
            "nan": is_float(kind) and any(argument.nan for argument in arguments),
            "flag": kind == "BOOLEAN",
            "fixed": all(argument.fixed for argument in arguments),
            "aggregated": any(argument.aggregated for argument in arguments),
            "parts": _common_parts(kind, arguments),
        }
        if kind.startswith("TIMESTAMP"):
            inherited |= {"digits": max((argument.digits for argument in arguments), default=0)}
            inherited |= {"zone": next((argument.zone for argument in arguments if argument.zone), None)}
        return TypedSql(sql, kind, **{**inherited, **traits})

    def like(self, model: TypedSql, template: str, *arguments: TypedSql, **traits: Any) -> TypedSql:
        """Builds a result that is one of `model`'s values, and so has its traits."""
        kept = {"flag": model.flag, "members": model.members, "width": model.width}
        return self.make(template, *arguments, **{**kept, **traits})

    def named(self, value: TypedSql, name: str, use: Callable[[TypedSql], TypedSql]) -> TypedSql:
        """Builds what `use` makes of `value`, which is written once however often it is used."""
        result = use(TypedSql(f"_{name}", value.type, fixed=value.fixed))
        return self.make(f"list_transform([{{0}}], lambda _{name}: {{1}})[1]", value, result, type=result.type)

    def list_of(self, item: TypedSql, template: str, *arguments: TypedSql) -> TypedSql:
        """Builds an array whose items have the type and traits of `item`."""
        return self.make(template, *arguments, type=f"{item.type}[]", nullable=False, parts=(as_column(item),))

    def throughout(self, value: TypedSql, change: Callable[[TypedSql], TypedSql]) -> TypedSql:
        """Applies `change` to a value, and first to each of its parts at any depth."""
        return change(self.inside(value, change))

    def inside(self, value: TypedSql, change: Callable[[TypedSql], TypedSql]) -> TypedSql:
        """Applies `change` to an array's items, a map's values or a tuple's fields, at any depth."""
        parts = parts_of(value)
        if is_map(value.type):
            items = self.list_of(parts[1], "map_values({0})", value)
            changed = self.inside(items, change)
            return value if changed == items else self.like(value, "map(map_keys({0}), {1})", value, changed)
        if is_list(value.type):
            item = self.throughout(parts[0].but(sql="_item"), change)
            is_same = item.sql == "_item"
            return value if is_same else self.list_of(item, "list_transform({0}, lambda _item: {1})", value, item)
        old = [with_traits(self.make(f"struct_extract_at({{0}}, {at})", value), own) for at, own in enumerate(parts, 1)]
        new = [self.throughout(part, change) for part in old]
        if [part.sql for part in old] == [part.sql for part in new]:
            return value
        names = [member.name for member in struct_fields(value.type)] if is_struct(value.type) else []
        fields = ", ".join(f"{self.name(name)} := {{{at}}}" for at, name in enumerate(names))
        template = f"struct_pack({fields})" if names else f"row({slots(new)})"
        return self.make(template, *new, nullable=False, parts=tuple(map(as_column, new)))

    def cast(self, value: TypedSql, kind: str) -> TypedSql:
        return value if value.type == kind else self.make(f"CAST({{0}} AS {kind})", value, flag=False)

    def number(self, value: TypedSql) -> TypedSql:
        return self.cast(value, "UTINYINT") if value.type == "BOOLEAN" else value

    def shown(self, value: TypedSql) -> TypedSql:
        return self.number(value) if value.flag else value

    def condition(self, value: TypedSql) -> TypedSql:
        if value.type == "BOOLEAN" or value.is_null:
            return value
        if not is_number(value.type):
            raise Unsupported(f"a {value.type} as a condition")
        return self.make("{0} <> 0", value)

    def padded(self, value: TypedSql) -> TypedSql:
        """Fills a FixedString up with zero bytes."""
        return self.make(f"{{0}} || repeat(chr(0), {value.width} - strlen({{0}}))", value) if value.width else value

    def require_order(self, *values: TypedSql) -> None:
        """Refuses to rank arrays that may hold NULL, whose place depends on what ClickHouse ranks them for."""
        if any(is_list(value.type) and element(value, "").nullable for value in values):
            raise Unsupported("the order of arrays of Nullable items", "compare one item, or use arrayFilter first")

    def sortable(self, value: TypedSql) -> TypedSql:
        if value.members:
            return self.make(f"list_position([{', '.join(literal(name).sql for name in value.members)}], {{0}})", value)
        return self.make("nullif({0}, CAST('nan' AS DOUBLE))", value, nan=False) if value.nan else value

    def default(self, value: TypedSql) -> TypedSql:
        """Returns what ClickHouse puts where a value of this type is missing."""
        kind = value.type
        if value.nullable:
            return NULL
        if kind == "VARCHAR":
            return literal(value.members[0] if value.members else "")
        if is_number(kind):
            return literal(0)
        if kind.startswith("TIMESTAMP") and not is_list(kind):
            start = self.make("to_timestamp(0)", zone=value.zone)
            return start if kind == INSTANT else self.cast(self.make(f"timezone({self.zone}, {{0}})", start), kind)
        if kind.startswith(("STRUCT(", "TUPLE(")) and not is_list(kind):
            fields = [self.default(part) for part in parts_of(value)]
            return self.make(f"CAST(row({slots(fields)}) AS {kind})", *fields, type=kind, nullable=False)
        empty = {"BOOLEAN": "false", "DATE": "DATE '1970-01-01'", "UUID": f"UUID '{'0' * 32}'", "JSON": "JSON '{}'"}
        if sql := "[]" if is_list(kind) else "MAP {}" if kind.startswith("MAP(") else empty.get(kind):
            return self.make(sql, type=kind, loose=False)
        raise Unsupported(f"the default value of a {kind}")

    def or_default(self, value: TypedSql) -> TypedSql:
        if value.nullable:
            return value
        return self.like(value, "coalesce({0}, {1})", value, self.default(value), type=value.type)

    def unless_null(self, given: TypedSql, result: TypedSql) -> TypedSql:
        """Returns `result`, or NULL where `given` is. An array is never NULL."""
        if not given.nullable or is_list(result.type):
            return result
        return self.like(result, "CASE WHEN {0} IS NOT NULL THEN {1} END", given, result)

    def _bind(self, template: str, arguments: Sequence[TypedSql]) -> str:
        constant = [argument.literal is not None or argument.is_null for argument in arguments]
        probes = [given if constant[n] else TypedSql(f"a{n}", given.type) for n, given in enumerate(arguments)]
        columns = [f"CAST(NULL AS {given.type}) AS a{n}" for n, given in enumerate(arguments) if not constant[n]]
        sql = f"SELECT {_fill(template, probes)} FROM (SELECT {', '.join(columns) or 1})"
        if sql not in self._types:
            self._types[sql] = self._type_of(sql)
        return self._types[sql]


def slots(values: Iterable[object], joint: str = ", ", start: int = 0) -> str:
    return joint.join(f"{{{number}}}" for number, _ in enumerate(values, start))


def element(array: TypedSql, sql: str) -> TypedSql:
    if not is_list(array.type):
        raise Unsupported(f"a {array.type} in place of an array")
    return parts_of(array)[0].but(sql=sql)


def is_time(value: TypedSql) -> bool:
    return is_temporal(value.type)


def _fill(template: str, arguments: Sequence[TypedSql]) -> str:
    def argument(slot: re.Match[str]) -> str:
        before, after = template[: slot.start()], template[slot.end() :]
        opened = not before or before.endswith(("(", "[", ", ", "WHEN ", "THEN ", "ELSE ", "WHERE ", "DISTINCT "))
        closed = not after or after.startswith((")", "]", ",", " AS ", " WHEN", " THEN", " ELSE", " END"))
        value = arguments[int(slot[1])]
        return value.sql if opened and closed else value.operand

    return _SLOT.sub(argument, template)
