"""Translates arithmetic, comparison, IN, logic and choice."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.importers.airfold.clickhouse import times
from flowlets.importers.airfold.clickhouse.conversions import convert, from_units
from flowlets.importers.airfold.clickhouse.functions import Function, function, templates
from flowlets.importers.airfold.clickhouse.names import Translated
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.types import Type
from flowlets.importers.airfold.clickhouse.values import (
    NULL,
    TypedSql,
    TypeResolver,
    as_column,
    is_time,
    literal,
    parts_of,
    slots,
    with_traits,
)
from flowlets.model.errors import FlowletsError
from flowlets.model.types import (
    INSTANT,
    common_number_type,
    decimal_scale,
    is_float,
    is_integer,
    is_list,
    is_number,
    struct_fields,
)


def _wide(on: TypeResolver, value: TypedSql) -> TypedSql:
    """Widens an operand. ClickHouse's arithmetic gives a wider, signed type, where DuckDB's would overflow."""
    if value.literal is not None and not isinstance(value.literal, str):
        return value
    if value.type == "BOOLEAN" or is_integer(value.type):
        return on.cast(value, "HUGEINT" if value.type in ("UBIGINT", "HUGEINT", "UHUGEINT") else "BIGINT")
    if (scale := decimal_scale(value.type)) is not None:
        return on.cast(value, f"DECIMAL(38,{scale})")
    if is_float(value.type) or value.is_null:
        return on.cast(value, "DOUBLE")
    raise FlowletsError(f"a {value.type} is not a number")


@function("plus", sign="+")
@function("minus", sign="-")
@function("multiply", sign="*")
def _arithmetic(on: TypeResolver, left: TypedSql, right: TypedSql, *, sign: str) -> TypedSql:
    if sign == "+" and is_time(right):
        left, right = right, left
    if sign == "-" and is_time(left) and is_time(right):
        if left.digits or right.digits:
            return on.make("{0} - {1}", *(on.cast(times.seconds(on, side), "DECIMAL(18,6)") for side in (left, right)))
        unit = literal("day" if left.type == right.type == "DATE" else "second")
        return times.date_diff(on, unit, right, left, on.zone_named(left.zone or right.zone))
    if sign != "*" and (is_time(left) or right.type == "INTERVAL"):
        return times.shift(on, left, right, sign=sign)
    if isinstance(left.literal, int) and isinstance(right.literal, int):
        a, b = left.literal, right.literal
        return literal(a + b if sign == "+" else a - b if sign == "-" else a * b)
    if sign == "*" and left.type == right.type == "UINTEGER":  # the product needs all 64 bits
        left = on.cast(left, "HUGEINT")
    return on.make(f"{{0}} {sign} {{1}}", _wide(on, left), _wide(on, right))


@function("negate")
def _negate(on: TypeResolver, value: TypedSql) -> TypedSql:
    if isinstance(value.literal, int | float):
        return literal(-value.literal)
    if value.type == "INTERVAL" and value.items:
        return times.interval(on, _negate(on, value.items[0]), unit=str(value.items[1].literal))
    return on.make("-({0})", _wide(on, value))


@function("divide")
def _divide(on: TypeResolver, left: TypedSql, right: TypedSql) -> TypedSql:
    left, right = on.number(left), on.number(right)
    scales = decimal_scale(left.type), decimal_scale(right.type)
    if scales[0] is not None and scales[1] is not None and "DECIMAL" in left.type + right.type:
        scale = scales[1] if is_integer(left.type) else scales[0]  # a decimal quotient is cut off at this scale
        top, bottom = (f"CAST({{{n}}} * {10**digits} AS HUGEINT)" for n, digits in enumerate((scales[0], scales[1])))
        factor = 10 ** (scale + scales[1] - scales[0])
        quotient = on.make(f"{top} * {factor} // {bottom}", _wide(on, left), _wide(on, right))
        return from_units(on, quotient, f"DECIMAL(38,{scale})")
    left = on.cast(left, "DOUBLE") if "FLOAT" in (left.type, right.type) else left
    return on.make("{0} / {1}", left, right, nan=left.nan or not right.literal)


@function("intDiv")
def _whole_divide(on: TypeResolver, left: TypedSql, right: TypedSql) -> TypedSql:
    left, right = _wide(on, left), _wide(on, right)
    whole = is_integer(left.type) and is_integer(right.type)
    return on.make("{0} // {1}" if whole else "CAST(trunc({0} / {1}) AS BIGINT)", left, right)


@function("modulo mod")
def _modulo(on: TypeResolver, left: TypedSql, right: TypedSql) -> TypedSql:
    remainder = on.make("{0} % {1}", _wide(on, left), _wide(on, right))
    if is_float(right.type) and right.literal is None:
        remainder = on.make("CASE WHEN isinf({0}) THEN {1} * CAST('nan' AS DOUBLE) ELSE {1} END", right, remainder)
    return remainder.but(nan=is_float(remainder.type))


@function("intDivOrZero", operation=_whole_divide)
@function("moduloOrZero", operation=_modulo)
def _or_zero(on: TypeResolver, left: TypedSql, right: TypedSql, *, operation: Function) -> TypedSql:
    return on.unless_null(left, on.make("CASE WHEN {0} = 0 THEN 0 ELSE {1} END", right, operation(on, left, right)))


@function("round", how="round")
@function("roundBankers", how="round_even")
@function("floor", how="floor")
@function("ceil ceiling", how="ceil")
@function("trunc truncate", how="trunc")
def _round(on: TypeResolver, value: TypedSql, digits: TypedSql | None = None, *, how: str) -> TypedSql:
    value, places = on.number(value), digits.whole("a number of digits") if digits else 0
    if abs(places) > 38:
        raise Unsupported(f"rounding to {places} digits")
    if is_integer(value.type) and places >= 0:
        return value
    if is_float(value.type):  # halves of floats go to the even neighbour
        call = "round_even({}, 0)" if how.startswith("round") else f"{how}({{}})"
        up, down = ("*", "/") if places > 0 else ("/", "*")
        factor = 10 ** abs(places)
        scaled = f"{call.format(f'{{0}} {up} {factor}')} {down} {factor}" if places else call.format("{0}")
        return on.make(scaled, value)
    if how in ("round", "trunc"):
        return on.make(f"{how}({{0}}, {places})", value)
    if how == "round_even":
        return on.make(f"CAST(round_even({{0}}, {places}) AS {value.type})", value)
    beyond, step = ("<", "-") if how == "floor" else (">", "+")
    cut, unit = f"trunc({{0}}, {places})", f"{10**-places:.{max(places, 0)}f}"
    return on.make(f"CASE WHEN {{0}} {beyond} {cut} THEN {cut} {step} {unit} ELSE {cut} END", value)


templates(
    {
        "abs": "abs({0})",
        "sign": "CASE WHEN {0} > 0 THEN 1 ELSE sign({0}) END",  # also for NaN
        "cbrt": "cbrt({0})",
        "pi": "pi()",
        "e": "exp(1)",
        "atan2": "atan2({0}, {1})",
        "bitAnd": "{0} & {1}",
        "bitOr": "{0} | {1}",
        "bitXor": "xor({0}, {1})",
        "isNaN": "isnan({0})",
        "isFinite": "isfinite({0})",
        "isInfinite": "isinf({0})",
        "ifNotFinite": "CASE WHEN isfinite({0}) THEN {0} ELSE {1} END",
        **{name: f"{name}({{0}})" for name in ("atan", "degrees", "radians")},
    },
    _wide,
)


@function("pow power")
def _power(on: TypeResolver, base: TypedSql, exponent: TypedSql) -> TypedSql:
    return on.make("pow({0}, {1})", _wide(on, base), _wide(on, exponent), nan=True)


def _may_give_nan(on: TypeResolver, value: TypedSql, *, name: str) -> TypedSql:
    return on.make(f"{name}({{0}})", _wide(on, value), nan=True)


for _name in ("sin", "cos", "tan", "asin", "acos", "exp"):  # exp can be infinite, and one of those less another is NaN
    function(_name, name=_name)(_may_give_nan)


@function("sqrt", name="sqrt", at_zero="0")
@function("log ln", name="ln", at_zero="-inf")
@function("log2", name="log2", at_zero="-inf")
@function("log10", name="log10", at_zero="-inf")
def _of_positive(on: TypeResolver, value: TypedSql, *, name: str, at_zero: str) -> TypedSql:
    edges = f"WHEN {{0}} < 0 THEN CAST('nan' AS DOUBLE) WHEN {{0}} = 0 THEN CAST('{at_zero}' AS DOUBLE)"
    return on.make(f"CASE {edges} ELSE {name}({{0}}) END", on.number(value), nan=True)


def alike(on: TypeResolver, *values: TypedSql) -> list[TypedSql]:
    """Converts values that are compared or chosen between, each as ClickHouse reads it beside the others."""
    if typed := next((value for value in values if value.type != "JSON" and not value.is_null), None):
        wanted = Type("DOUBLE" if is_number(typed.type) else typed.type, nullable=True)
        values = tuple(convert(on, value, wanted) if value.type == "JSON" else value for value in values)
    model = next((value for value in values if value.type != "VARCHAR" and not value.is_null), None)
    if not model:
        return list(values)
    all_boolean = all(value.type == "BOOLEAN" or value.is_null for value in values)

    def beside_model(value: TypedSql) -> TypedSql:
        if value.members and is_number(model.type):
            raise Unsupported("an Enum's number")
        if value.type == "VARCHAR" and value.fixed:
            if model.type.startswith("TIMESTAMP") and is_time(model):
                return times.to_datetime(on, value, on.zone_named(model.zone) if model.zone else None, digits=6)
            if model.type == "DATE":
                return times.parse_date(on, value, is_wide=True)
            return on.cast(value, "DOUBLE" if is_integer(model.type) and "." in value.sql else model.type)
        if is_time(model) and is_number(value.type):
            value = times.to_date(on, value) if model.type == "DATE" else times.to_datetime(on, value)
        return value if all_boolean else on.number(value)

    converted = [beside_model(value) for value in values]
    if not is_time(model):
        return _at_one_scale(on, converted)
    return _on_one_clock(on, converted, next((own.zone for own in values if own.type.startswith("TIMESTAMP")), None))


def _on_one_clock(on: TypeResolver, values: list[TypedSql], zone: str | None) -> list[TypedSql]:
    """Makes all times instants of `zone`, or else wall clocks of the project's, which spares converting a column."""
    named = on.zone_named(zone)
    clocks = [value for value in values if is_time(value) and value.type != INSTANT and not value.fixed]
    instants = [value for value in values if value.type == INSTANT]
    are_instants = instants and (not clocks or named.sql != on.zone or not all(value.fixed for value in instants))

    def converted(value: TypedSql) -> TypedSql:
        if not are_instants:
            return times.moment(on, value, named)
        own = times.to_datetime(on, value, named) if value.type == "DATE" else value
        return times.instant(on, own).but(zone=named.sql)

    return [converted(value) if is_time(value) else value for value in values]


def _at_one_scale(on: TypeResolver, values: list[TypedSql]) -> list[TypedSql]:
    """Gives decimals one scale. Where the widest DECIMAL meets one with more places, DuckDB would round those off."""
    types = [value.type for value in values if not value.is_null]
    scales = {decimal_scale(kind) for kind in types}
    if None in scales or len(scales) == 1:
        return values
    common = common_number_type(types)
    if decimal_scale(on.make(f"coalesce({slots(values)})", *values).type) == decimal_scale(common):
        return values
    return [on.cast(value, common) for value in values]


@function("equals", sign="=")
@function("notEquals", sign="<>")
@function("less", sign="<")
@function("lessOrEquals", sign="<=")
@function("greater", sign=">")
@function("greaterOrEquals", sign=">=")
def compare(on: TypeResolver, left: TypedSql, right: TypedSql, *, sign: str) -> TypedSql:
    if (fields := _fields(on, left)) and len(fields) == len(others := _fields(on, right)):
        return _compare_tuples(on, list(zip(fields, others, strict=True)), sign)
    sides = alike(on, left, right)
    if sign not in ("=", "<>"):
        on.require_order(*sides)
    if sign not in ("=", "<>") and (members := left.members or right.members):
        sides = [on.sortable(side.but(members=members)) for side in sides]
    if (left.raw or right.raw) and left.type == right.type == "VARCHAR":
        sides = [side.raw or on.make("encode({0})", side) for side in sides]
    plain = on.make(f"{{0}} {sign} {{1}}", *sides)
    # NaN equals nothing, and is neither above nor below anything. In DuckDB it equals itself, and is above the rest.
    upper = sides[sign.startswith("<")]
    if not upper.nan or (sign in ("=", "<>") and not (left.nan and right.nan)):
        return plain
    other = sides[not sign.startswith("<")]
    is_nan = on.make("isnan({0}) AND {1} IS NOT NULL", upper, other) if other.nullable else on.make("isnan({0})", upper)
    return on.make("{0} OR {1}" if sign == "<>" else "{0} AND NOT {1}", plain, is_nan)


def _fields(on: TypeResolver, value: TypedSql) -> Sequence[TypedSql]:
    if is_list(value.type) or not value.type.startswith(("STRUCT", "TUPLE")):
        return ()
    return value.items or [_tuple_element(on, value, literal(at + 1)) for at in range(len(parts_of(value)))]


def _compare_tuples(on: TypeResolver, pairs: list[tuple[TypedSql, TypedSql]], sign: str) -> TypedSql:
    """Compares field by field, so that a NULL makes the answer unknown. To DuckDB it is a value like any other."""
    if sign in ("=", "<>"):
        return connect(on, *(compare(on, *pair, sign=sign) for pair in pairs), word="AND" if sign == "=" else "OR")
    first, *rest = pairs
    if not rest:
        return compare(on, *first, sign=sign)
    tied = connect(on, compare(on, *first, sign="="), _compare_tuples(on, rest, sign), word="AND")
    return connect(on, compare(on, *first, sign=sign[0]), tied, word="OR")


@function("and", word="AND")
@function("or", word="OR")
def connect(on: TypeResolver, first: TypedSql, *others: TypedSql, word: str) -> TypedSql:
    values = [first, *others]
    flag = all(value.flag or value.type != "BOOLEAN" for value in values)
    return on.make(slots(values, f" {word} "), *map(on.condition, values), flag=flag)


@function("not")
def negation(on: TypeResolver, value: TypedSql) -> TypedSql:
    return on.make("NOT {0}", on.condition(value), flag=value.flag or value.type != "BOOLEAN")


@function("isNull", test="IS NULL")
@function("isNotNull", test="IS NOT NULL")
def _is_null(on: TypeResolver, value: TypedSql, *, test: str) -> TypedSql:
    return on.make(f"{{0}} {test}", value, nullable=False)


@function("isNotDistinctFrom")
def _same(on: TypeResolver, left: TypedSql, right: TypedSql) -> TypedSql:
    unless_nan = " AND NOT coalesce(isnan({0}), false)" if left.nan and right.nan else ""
    return on.make("{0} IS NOT DISTINCT FROM {1}" + unless_nan, *alike(on, left, right), nullable=False)


def _choice(on: TypeResolver, template: str, results: list[TypedSql], *others: TypedSql, nullable: bool) -> TypedSql:
    flag = all(value.flag or value.is_null for value in results)
    widths = {value.width for value in results if not value.is_null}
    width = widths.pop() if len(widths) == 1 else 0
    results = results if width else [on.padded(value) for value in results]
    return on.make(template, *alike(on, *results), *others, nullable=nullable, flag=flag, width=width)


@function("if multiIf")
def choose(on: TypeResolver, *arguments: TypedSql) -> TypedSql:
    if len(arguments) < 3 or len(arguments) % 2 == 0:
        raise FlowletsError("if and multiIf take pairs of a condition and a result, then one more result")
    tests, results = arguments[:-1:2], [*arguments[1::2], arguments[-1]]
    branches = " ".join(f"WHEN {{{len(results) + n}}} THEN {{{n}}}" for n in range(len(tests)))
    template = f"CASE {branches} ELSE {{{len(tests)}}} END"
    return _choice(on, template, results, *map(on.condition, tests), nullable=any(v.nullable for v in results))


@function("coalesce ifNull")
def _coalesce(on: TypeResolver, first: TypedSql, *others: TypedSql) -> TypedSql:
    values = [first, *others]
    return _choice(on, f"coalesce({slots(values)})", values, nullable=all(value.nullable for value in values))


@function("nullIf")
def _null_if(on: TypeResolver, value: TypedSql, other: TypedSql) -> TypedSql:
    return choose(on, compare(on, value, other, sign="="), NULL, value)


@function("greatest", name="greatest")
@function("least", name="least")
def _extreme(on: TypeResolver, first: TypedSql, *others: TypedSql, name: str) -> TypedSql:
    values, nullable = [first, *others], any(value.nullable for value in (first, *others))
    on.require_order(*values)
    plain = _choice(on, f"{name}({slots(values)})", values, nullable=nullable)
    if name == "least" or not plain.nan:
        return plain
    numbers = _choice(on, f"{name}({slots(values)})", [on.sortable(value) for value in values], nullable=nullable)
    return on.make("coalesce({0}, {1})", numbers, plain)


@function("tuple")
def as_tuple(on: TypeResolver, first: TypedSql, *others: TypedSql) -> TypedSql:
    values = (first, *others)
    return on.make(f"row({slots(values)})", *values, items=values, nullable=False, parts=tuple(map(as_column, values)))


@function("tupleElement")
def _tuple_element(on: TypeResolver, value: TypedSql, position: TypedSql) -> TypedSql:
    if value.type == "JSON":  # only a field is nullable, and an object is no field
        pointer = literal("/" + position.text("a field's name").replace("~", "~0").replace("/", "~1"))
        found = on.make("json_extract({0}, {1})", value.raw or value, pointer)
        template = "CASE WHEN json_type({0}) NOT IN ('NULL', 'OBJECT') THEN {0} END"
        return on.make(template, found, nullable=True, raw=found)
    if isinstance(position.literal, int):
        found, at = on.make("struct_extract_at({0}, {1})", value, position), position.literal - 1
    else:
        found = on.make("struct_extract({0}, {1})", value, position)
        at = [member.name.lower() for member in struct_fields(value.type)].index(position.text("a field").lower())
    return with_traits(found, parts_of(value)[at])


def among(on: TypeResolver, subject: TypedSql, members: list[TypedSql]) -> TypedSql:
    """Translates IN. ClickHouse passes over the NULLs of a set, where one makes every NOT IN of DuckDB's unknown."""
    width = len(subject.items) if subject.type.startswith(("STRUCT", "TUPLE")) else 0
    if len(members) == 1 and is_list(members[0].type) and not is_list(subject.type):
        if not members[0].items:
            return on.make("list_contains({1}, {0})", *times.on_one_clock(on, [subject, members[0]]))
        members = list(members[0].items)
    elif len(members) == 1 and members[0].items and not width:
        members = list(members[0].items)
    if not (members := [member for member in members if not member.is_null]):
        return on.make("CASE WHEN {0} IS NOT NULL THEN false END", subject)
    if not width:
        subject, *members = alike(on, subject, *members)
        found = on.make(f"{{0}} IN ({slots(members, start=1)})", subject, *members)
        if subject.nan and any(member.nan and not member.fixed for member in members):
            found = on.make("{0} AND NOT isnan({1})", found, subject)
        if all(member.fixed and not member.nullable for member in members):
            return found
        return on.make(
            "CASE WHEN {0} IS NOT NULL THEN coalesce({1}, false) END", subject, found, nullable=subject.nullable
        )
    rows = [member.items for member in members] if members[0].items else [tuple(members)]
    if any(len(row) != width for row in rows):
        raise FlowletsError("the tuples of IN differ in length")
    equal = [[compare(on, a, b, sign="=") for a, b in zip(subject.items, row, strict=True)] for row in rows]
    either = connect(on, *(connect(on, *tests, word="AND") for tests in equal), word="OR")
    return on.make("coalesce({0}, false)", either, nullable=False)


def in_query(on: TypeResolver, subject: TypedSql, query: Translated) -> TypedSql:
    names = [on.name(name) for name in query.table.columns]
    if len(names) != max(len(subject.items), 1):
        raise Unsupported(f"IN with a subquery of {len(names)} columns")
    present = " AND ".join(f"{name} IS NOT NULL" for name in names)
    columns = [as_column(value, name) for name, value in zip(names, query.table.columns.values(), strict=True)]
    pairs = [_with_equal_times(on, *pair) for pair in zip(subject.items or [subject], columns, strict=True)]
    sought, cells = [ours for ours, _ in pairs], ", ".join(theirs.sql for _, theirs in pairs)
    members = TypedSql(f"SELECT {cells} FROM ({query.inline}) WHERE {present}", "")
    if not subject.items:
        return on.unless_null(subject, on.make("{0} IN ({1})", *sought, members, type="BOOLEAN", fixed=False))
    template = f"coalesce(({slots(sought, start=1)}) IN ({{0}}), false)"
    return on.make(template, members, *sought, type="BOOLEAN", fixed=False, nullable=False)


def _with_equal_times(on: TypeResolver, sought: TypedSql, column: TypedSql) -> Sequence[TypedSql]:
    """Gives times one type. Beside a subquery's instants, DuckDB takes a wall clock for UTC's."""
    both = [sought, column]
    return alike(on, *both) if all(map(is_time, both)) else times.on_one_clock(on, both)
