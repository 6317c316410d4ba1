"""Translates aggregates and their combinators.

A State form is the plain aggregate, whose state a target keeps by itself, and a Merge form is merge(). Over no rows,
ClickHouse gives 0, NaN or the type's default where DuckDB gives NULL, and an empty state shows the same.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from flowlets.importers.airfold.clickhouse.functions import function
from flowlets.importers.airfold.clickhouse.parsing import (
    PICKERS,
    PLAIN,
    QUANTILES,
    AggregateName,
    Unsupported,
    read_name,
)
from flowlets.importers.airfold.clickhouse.values import (
    TypedSql,
    TypeResolver,
    as_column,
    element,
    is_time,
    literal,
    slots,
)
from flowlets.model.errors import FlowletsError
from flowlets.model.types import is_float, is_list

_NEED_TWO_ROWS = ("stddevsamp", "varsamp", "covarsamp", "corr")
_NAN = TypedSql("CAST('nan' AS DOUBLE)", "DOUBLE", nan=True, fixed=True)


class AggregateCall(NamedTuple):
    name: AggregateName
    spelling: str
    arguments: Sequence[TypedSql]
    levels: Sequence[TypedSql] = ()
    distinct: bool = False
    over: str = ""  # a window
    grouped: bool = False  # so no group is without rows


def aggregate(on: TypeResolver, call: AggregateCall) -> TypedSql:
    name, arguments = call.name, list(call.arguments)
    if name.conditional and not arguments:
        raise FlowletsError(f"{call.spelling} takes a condition last")
    tests = [on.condition(arguments.pop())] if name.conditional else []
    if call.levels and name.function not in QUANTILES:
        raise Unsupported(f"{call.spelling} with a parameter")
    if call.distinct and name.function not in ("count", "uniq", "sum", "avg", "grouparray"):
        raise Unsupported(f"{call.spelling}(DISTINCT …)")
    state = _state_of(call)
    if name.merges:
        value = _merge(on, call, _exactly(1, arguments, call)[0], tests)
    elif name.function in ("count", "uniq"):
        count = _count(on, call, arguments, tests)
        return on.make("nullif({0}, 0)", count, nullable=True) if name.or_null else count.but(state=state)
    elif name.function in QUANTILES:
        value = _quantile(on, call, _exactly(1, arguments, call)[0], tests)
    else:
        value = _plain(on, call, _exactly(PLAIN[name.function][0], arguments, call), tests)
    if name.or_null and is_list(value.type):
        raise Unsupported(f"{call.spelling}, which gives an array,", "leave OrNull out")
    may_be_empty = tests or call.over or name.merges or name.function in _NEED_TWO_ROWS or is_list(value.type)
    if name.or_null:
        value = value.but(nullable=True)
    elif may_be_empty or not call.grouped:
        value = _or_empty(on, name, value, len(call.levels) or 1)
    return value.but(state=state)


def _state_of(call: AggregateCall) -> str | None:
    """Spells the function whose state a call gives, as an AggregateFunction type does."""
    levels = f"({', '.join(_levels(call))})" if call.levels else ""
    return re.sub("(?i)(If)?(Merge)?State(If)?$", "", call.spelling) + levels if call.name.is_state else None


@function("finalizeAggregation")
def finalize(on: TypeResolver, value: TypedSql) -> TypedSql:
    """Gives the value that a state shows. One that is missing, as after an outer join, is that of no rows."""
    if not (name := read_name(value.state or "")):
        return value
    return _or_empty(on, name, value, str(value.state).count(",") + 1).but(state=None)


def _exactly(count: int, arguments: list[TypedSql], call: AggregateCall) -> list[TypedSql]:
    if len(arguments) != count:
        wanted = count + call.name.conditional
        raise FlowletsError(f"{call.spelling} takes {wanted} argument{'s' * (wanted > 1)}, not {len(call.arguments)}")
    return arguments


def _applied(
    on: TypeResolver,
    call: AggregateCall,
    template: str,
    arguments: list[TypedSql],
    tests: list[TypedSql],
    kind: str = "",
) -> TypedSql:
    only_some = f" FILTER (WHERE {slots(tests, ' AND ', len(arguments))})" if tests else ""
    nullable = any(argument.nullable for argument in arguments)
    value = on.make(template + only_some, *arguments, *tests, type=kind, nullable=nullable, flag=False, loose=False)
    return value.but(sql=value.sql + call.over, fixed=False, aggregated=value.aggregated or not call.over)


def _present(on: TypeResolver, values: Sequence[TypedSql]) -> list[TypedSql]:
    return [on.make("{0} IS NOT NULL", value) for value in values]


def _count(on: TypeResolver, call: AggregateCall, arguments: list[TypedSql], tests: list[TypedSql]) -> TypedSql:
    if call.name.function == "count" and not call.distinct:
        template = "count({0})" if _exactly(min(len(arguments), 1), arguments, call) else "count(*)"
    elif len(arguments) > 1:
        template = f"count(DISTINCT row({slots(arguments)}))"
        tests = [*tests, *_present(on, [argument for argument in arguments if argument.nullable])]
    else:
        template = "count(DISTINCT {0})"
        _exactly(1, arguments, call)
    return _applied(on, call, template, arguments, tests).but(nullable=False)


def _plain(on: TypeResolver, call: AggregateCall, arguments: list[TypedSql], tests: list[TypedSql]) -> TypedSql:
    function, first = call.name.function, arguments[0]
    template = PLAIN[function][1].replace("(", "(DISTINCT ") if call.distinct else PLAIN[function][1]
    if function in ("min", "max", "argmin", "argmax"):
        on.require_order(arguments[-1])
        if arguments[-1].members:
            raise Unsupported(f"{call.spelling} by an Enum")
        if arguments[-1].nan and function.endswith("max"):  # NaN counts only where there is nothing else
            best, of_any = (
                _plain(on, call, [*arguments[:-1], score], tests)
                for score in (on.sortable(arguments[-1]), arguments[-1].but(nan=False))
            )
            return on.like(best, "coalesce({0}, {1})", best, of_any, nan=first.nan)
    if function in ("any", "anylast") and call.over:
        if tests:
            raise Unsupported(f"{call.spelling} over a window")
        template = "first_value({0} IGNORE NULLS)" if function == "any" else "last_value({0} IGNORE NULLS)"
    elif function in ("anylast", "grouparray", "groupuniqarray") and first.nullable:
        tests = [*tests, *_present(on, [first])]
    if function in PICKERS:
        value = _applied(on, call, template, arguments, tests, first.type)
        return value.but(flag=first.flag, members=first.members, width=first.width, parts=first.parts)
    if function.startswith("group"):
        item = as_column(on.shown(first)).but(nullable=False)
        return _applied(on, call, template, [on.shown(first)], tests).but(nullable=False, parts=(item,))
    if is_time(first):
        raise Unsupported(f"{call.spelling} of a {first.type}")
    numbers = [on.number(argument) for argument in arguments]
    value = _applied(on, call, template, numbers, tests)
    if function.endswith("samp") and (value.nullable or call.name.or_null):  # NaN for one row, and NULL for none
        of_population = _applied(on, call, template.replace("_samp", "_pop"), numbers, tests)
        return on.make("coalesce({0}, {1} * {2})", value, of_population, _NAN)
    return value.but(nan=True) if function == "corr" else value


def _quantile(on: TypeResolver, call: AggregateCall, value: TypedSql, tests: list[TypedSql]) -> TypedSql:
    value, levels = on.sortable(on.number(value)), _levels(call)
    if call.name.function == "quantile":
        if is_time(value):
            raise Unsupported(f"{call.spelling} of a {value.type}", "use quantileExact")
        return _applied(on, call, f"quantile_cont({{0}}, {_listed(call, levels)})", [value], tests)
    if call.name.is_state:  # on a boundary, ClickHouse takes the upper value
        template = f"quantile_disc({{0}}, {_listed(call, _above(levels))})"
        return _applied(on, call, template, [value], tests)
    # It takes the value at floor(level * n), counted from 0. No quantile of DuckDB's does.
    values = _applied(on, call, "list({0})", [value], [*tests, *_present(on, [value])])
    picks = [
        f"list_sort({{0}})[least(CAST(floor({level}e0 * len({{0}})) AS BIGINT) + 1, len({{0}}))]" for level in levels
    ]
    template = f"CASE WHEN {{0}} IS NOT NULL THEN {_listed(call, picks)} END" if call.name.many else picks[0]
    return on.make(template, values, zone=value.zone, digits=value.digits)


def _above(levels: list[str]) -> list[str]:
    return [f"{min(float(level) + 1e-12, 1):.12f}" for level in levels]


def _merge(on: TypeResolver, call: AggregateCall, column: TypedSql, tests: list[TypedSql]) -> TypedSql:
    function, state = call.name.function, read_name(column.state or "")
    if state and state.function != function:
        raise FlowletsError(f"{call.spelling} cannot merge {column.sql}, which holds the state of {column.state}")
    if function not in QUANTILES:
        return _applied(on, call, "merge({0})", [column], tests, column.type).but(members=column.members)
    # Level by level, since a state of no rows has as many defaults as it had levels.
    levels = _above(_levels(call)) if function == "quantileexact" else _levels(call)
    if is_list(column.type):
        picks = [_applied(on, call, f"merge({{0}}, [{level}])", [column], tests, column.type) for level in levels]
        picks = [on.make("{0}[1]", pick, nullable=False) for pick in picks]
    else:
        picks = [_applied(on, call, f"merge({{0}}, {level})", [column], tests, column.type) for level in levels]
    if not call.name.many:
        return picks[0]
    return on.make(
        f"[{slots(picks)}]", *(_or_empty(on, state or call.name, pick.but(nullable=False), 0) for pick in picks)
    )


def _levels(call: AggregateCall) -> list[str]:
    if len(call.levels) > 1 and not call.name.many:
        raise FlowletsError(f"{call.spelling} takes one level")
    levels = [level.literal for level in call.levels or [literal(0.5)]]
    if not all(isinstance(level, int | float) and 0 <= level <= 1 for level in levels):
        raise Unsupported(f"a level of {call.spelling} that is not a plain number from 0 to 1")
    return [f"{level:.12f}".rstrip("0").removesuffix(".") for level in levels]


def _listed(call: AggregateCall, items: list[str]) -> str:
    return f"[{', '.join(items)}]" if call.name.many else items[0]


def _or_empty(on: TypeResolver, name: AggregateName, value: TypedSql, levels: int) -> TypedSql:
    if name.function in ("count", "uniq"):
        return on.or_default(value.but(nullable=False))
    if name.many and is_list(value.type):
        filler = _NAN if name.function == "quantile" and value.type == "DOUBLE[]" else on.default(element(value, ""))
        return on.make(f"coalesce({{0}}, [{', '.join(['{1}'] * levels)}])", value, filler, nullable=False)
    if is_float(value.type) and name.function not in ("sum", *PICKERS) and not value.nullable:
        return on.make("coalesce({0}, {1})", value, _NAN)
    return on.or_default(value.but(nullable=False) if is_list(value.type) else value)
