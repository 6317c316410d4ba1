"""Translates aggregates and their combinators.

A State form is the plain aggregate, whose state a target keeps by itself, and a Merge form is merge(). Over no rows,
ClickHouse gives 0, NaN or the type's default where DuckDB gives NULL.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from flowlets.importers.airfold.clickhouse.aggregate_names import PLAIN, QUANTILES, AggregateName
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.values import ClickHouseValue, TypeResolver, element, is_time, literal, slots
from flowlets.model.errors import FlowletsError
from flowlets.model.types import is_float, is_list

_PICKERS = ("min", "max", "any", "anylast", "argmin", "argmax")  # they give one of their argument's values
_NEED_TWO_ROWS = ("stddevsamp", "varsamp", "covarsamp", "corr")
_NAN = ClickHouseValue("CAST('nan' AS DOUBLE)", "DOUBLE", nan=True, fixed=True)


class AggregateCall(NamedTuple):
    name: AggregateName
    spelling: str
    arguments: Sequence[ClickHouseValue]
    levels: Sequence[ClickHouseValue] = ()
    distinct: bool = False
    over: str = ""  # a window
    grouped: bool = False  # so no group is without rows


def aggregate(on: TypeResolver, call: AggregateCall) -> ClickHouseValue:
    name, arguments = call.name, list(call.arguments)
    if name.conditional and not arguments:
        raise FlowletsError(f"{call.spelling} takes a condition last")
    tests = [on.condition(arguments.pop())] if name.conditional else []
    if call.levels and name.function not in QUANTILES:
        raise Unsupported(f"{call.spelling} with a parameter")
    if call.distinct and name.function not in ("count", "uniq", "sum", "avg", "grouparray"):
        raise Unsupported(f"{call.spelling}(DISTINCT …)")
    if name.merges:
        value = _merge(on, call, _exactly(1, arguments, call)[0], tests)
    elif name.function in ("count", "uniq"):
        count = _count(on, call, arguments, tests)
        return on.make("nullif({0}, 0)", count, nullable=True) if name.or_null else count
    elif name.function in QUANTILES:
        value = _quantile(on, call, _exactly(1, arguments, call)[0], tests)
    else:
        value = _plain(on, call, _exactly(PLAIN[name.function][0], arguments, call), tests)
    if name.or_null:
        return value.but(nullable=True)
    may_be_empty = tests or call.over or name.merges or name.function in _NEED_TWO_ROWS or is_list(value.type)
    return (
        value
        if name.is_state or (call.grouped and not may_be_empty)
        else _or_empty(on, name, value, len(call.levels) or 1)
    )


def _exactly(count: int, arguments: list[ClickHouseValue], call: AggregateCall) -> list[ClickHouseValue]:
    if len(arguments) != count:
        wanted = count + call.name.conditional
        raise FlowletsError(f"{call.spelling} takes {wanted} argument{'s' * (wanted > 1)}, not {len(call.arguments)}")
    return arguments


def _applied(
    on: TypeResolver,
    call: AggregateCall,
    template: str,
    arguments: list[ClickHouseValue],
    tests: list[ClickHouseValue],
    kind: str = "",
) -> ClickHouseValue:
    only_some = f" FILTER (WHERE {slots(tests, ' AND ', len(arguments))})" if tests else ""
    nullable = any(argument.nullable for argument in arguments)
    value = on.make(template + only_some, *arguments, *tests, type=kind, nullable=nullable, flag=False, loose=False)
    return value.but(sql=value.sql + call.over, fixed=False, aggregated=value.aggregated or not call.over)


def _present(on: TypeResolver, values: Sequence[ClickHouseValue]) -> list[ClickHouseValue]:
    return [on.make("{0} IS NOT NULL", value) for value in values]


def _count(
    on: TypeResolver, call: AggregateCall, arguments: list[ClickHouseValue], tests: list[ClickHouseValue]
) -> ClickHouseValue:
    if call.name.function == "count" and not call.distinct:
        template = "count({0})" if _exactly(min(len(arguments), 1), arguments, call) else "count(*)"
    elif len(arguments) > 1:
        template = f"count(DISTINCT row({slots(arguments)}))"
        tests = [*tests, *_present(on, [argument for argument in arguments if argument.nullable])]
    else:
        template = "count(DISTINCT {0})"
        _exactly(1, arguments, call)
    return _applied(on, call, template, arguments, tests).but(nullable=False)


def _plain(
    on: TypeResolver, call: AggregateCall, arguments: list[ClickHouseValue], tests: list[ClickHouseValue]
) -> ClickHouseValue:
    function, first = call.name.function, arguments[0]
    template = PLAIN[function][1].replace("(", "(DISTINCT ") if call.distinct else PLAIN[function][1]
    if function in ("min", "max", "argmin", "argmax"):
        if arguments[-1].members:
            raise Unsupported(f"{call.spelling} by an Enum")
        if arguments[-1].nan and function.endswith("max"):  # NaN counts only where there is nothing else
            numbers = _plain(on, call, [*arguments[:-1], on.sortable(arguments[-1])], tests)
            return on.like(
                numbers,
                "coalesce({0}, {1})",
                numbers,
                _plain(on, call, [*arguments[:-1], arguments[-1].but(nan=False)], tests),
                nan=first.nan,
            )
    if function in ("any", "anylast") and call.over:
        if tests:
            raise Unsupported(f"{call.spelling} over a window")
        template = "first_value({0} IGNORE NULLS)" if function == "any" else "last_value({0} IGNORE NULLS)"
        return _applied(on, call, template, arguments, [], first.type).but(
            flag=first.flag, members=first.members, width=first.width
        )
    if function in ("anylast", "grouparray", "groupuniqarray") and first.nullable:
        tests = [*tests, *_present(on, [first])]
    if function in _PICKERS:
        return _applied(on, call, template, arguments, tests).but(
            flag=first.flag, members=first.members, width=first.width
        )
    if function.startswith("group"):
        return _applied(on, call, template, [on.shown(first)], tests).but(nullable=False)
    if is_time(first):
        raise Unsupported(f"{call.spelling} of a {first.type}")
    value = _applied(on, call, template, [on.number(argument) for argument in arguments], tests)
    return value.but(nan=True) if function == "corr" else value


def _quantile(
    on: TypeResolver, call: AggregateCall, value: ClickHouseValue, tests: list[ClickHouseValue]
) -> ClickHouseValue:
    value, levels = on.sortable(on.number(value)), _levels(call)
    if call.name.function == "quantile":
        if is_time(value):
            raise Unsupported(f"{call.spelling} of a {value.type}", "use quantileExact")
        return _applied(on, call, f"quantile_cont({{0}}, {_listed(call, levels)})", [value], tests)
    if call.name.is_state:
        value = on.like(value, "CASE WHEN {1} THEN {0} END", value, *tests) if tests else value
        template = f"quantileExactState({{0}}, {_listed(call, levels)})"
        return _applied(on, call, template, [value], [], value.type + "[]" * call.name.many)
    # It takes the value at floor(level * n), counted from 0. No quantile of DuckDB's does.
    values = _applied(on, call, "list({0})", [value], [*tests, *_present(on, [value])])
    picks = [
        f"list_sort({{0}})[least(CAST(floor({level}e0 * len({{0}})) AS BIGINT) + 1, len({{0}}))]" for level in levels
    ]
    return on.make(_listed(call, picks), values, zone=value.zone, digits=value.digits)


def _merge(
    on: TypeResolver, call: AggregateCall, column: ClickHouseValue, tests: list[ClickHouseValue]
) -> ClickHouseValue:
    function, state = call.name.function, column.state
    if state and state != function:
        raise FlowletsError(f"{call.spelling} cannot merge {column.sql}, which holds the state of {state}")
    template, kind = "merge({0})", column.type
    if function in QUANTILES:
        spelling = "quantileMerge" if function == "quantile" else "quantileExactMerge"
        template = f"{spelling}({{0}}, {_listed(call, _levels(call))})"
        kind = kind.removesuffix("[]") + "[]" * call.name.many
    return _applied(on, call, template, [column], tests, kind).but(members=column.members)


def _levels(call: AggregateCall) -> list[str]:
    if len(call.levels) > 1 and not call.name.many:
        raise FlowletsError(f"{call.spelling} takes one level")
    levels = [level.literal for level in call.levels or [literal(0.5)]]
    if not all(isinstance(level, int | float) and 0 <= level <= 1 for level in levels):
        raise Unsupported(f"a level of {call.spelling} that is not a plain number from 0 to 1")
    return [f"{level:.12f}".rstrip("0").removesuffix(".") for level in levels]


def _listed(call: AggregateCall, items: list[str]) -> str:
    return f"[{', '.join(items)}]" if call.name.many else items[0]


def _or_empty(on: TypeResolver, name: AggregateName, value: ClickHouseValue, levels: int) -> ClickHouseValue:
    if name.function in ("count", "uniq"):
        return on.or_default(value.but(nullable=False))
    if name.many:
        filler = _NAN if name.function == "quantile" and value.type == "DOUBLE[]" else on.default(element(value, ""))
        if name.function == "quantileexact" and not (
            name.merges or name.is_state
        ):  # its list has a NULL for each level
            return on.make(
                "list_transform({0}, lambda item: coalesce(item, {1}))", value, filler, type=value.type, nullable=False
            )
        return on.make(f"coalesce({{0}}, [{', '.join(['{1}'] * levels)}])", value, filler, nullable=False)
    if is_float(value.type) and name.function not in ("sum", *_PICKERS) and not value.nullable:
        return on.make("coalesce({0}, {1})", value, _NAN)
    return on.or_default(value.but(nullable=False) if is_list(value.type) else value)
