"""Translates functions of arrays and maps. Past an array's end, ClickHouse has the type's default and not NULL."""

from __future__ import annotations

from flowlets.importers.airfold.clickhouse.conversions import to_string
from flowlets.importers.airfold.clickhouse.functions import function, templates
from flowlets.importers.airfold.clickhouse.operators import alike
from flowlets.importers.airfold.clickhouse.parsing import Unsupported
from flowlets.importers.airfold.clickhouse.values import (
    TypedSql,
    TypeResolver,
    common_traits,
    element,
    literal,
    parts_of,
    slots,
    with_traits,
)
from flowlets.model.types import item_type

templates(
    {
        "arrayReverse": "list_reverse({0})",
        "arrayUniq": "list_unique({0}) + CAST(list_count({0}) < len({0}) AS INTEGER)",
        "arrayEnumerate": "range(1, len({0}) + 1)",
        "mapContains": "map_contains({0}, {1})",
    }
)


@function("array")
def _array(on: TypeResolver, *items: TypedSql) -> TypedSql:
    shown = [on.shown(item) for item in alike(on, *items)]
    array = on.make(f"[{slots(items)}]", *shown, nullable=False, items=items)
    return array.but(parts=(common_traits(item_type(array.type), shown),))


@function("arrayPushBack", template="{0} || {1}")
@function("arrayPushFront", template="{1} || {0}")
def _push(on: TypeResolver, array: TypedSql, item: TypedSql, *, template: str) -> TypedSql:
    return on.make(template, array, _array(on, item))


@function("mapKeys", name="map_keys", part=0)
@function("mapValues", name="map_values", part=1)
def _of_map(on: TypeResolver, pairs: TypedSql, *, name: str, part: int) -> TypedSql:
    return on.make(f"{name}({{0}})", pairs, parts=pairs.parts[part : part + 1])


@function("arrayConcat")
def _concat(on: TypeResolver, first: TypedSql, *others: TypedSql) -> TypedSql:
    return on.make(slots([first, *others], " || "), first, *others)


@function("arrayFlatten flatten")
def _flatten(on: TypeResolver, array: TypedSql) -> TypedSql:
    while array.type.endswith("[][]"):
        array = on.make("flatten({0})", array, parts=element(array, "").parts)
    return array


@function("indexOf")
def _index_of(on: TypeResolver, array: TypedSql, item: TypedSql) -> TypedSql:
    found = "coalesce(list_position({0}, {1}), 0)"  # which finds a NULL too
    return on.make(
        f"CASE WHEN isnan({{1}}) THEN 0 ELSE {found} END" if item.nan else found, array, item, nullable=False
    )


@function("has")
def _has(on: TypeResolver, array: TypedSql, item: TypedSql) -> TypedSql:
    return on.make("{0} > 0", _index_of(on, array, item))


@function("hasAny", template="list_has_any({0}, {1}) OR ({3} AND {2})")
@function("hasAll", template="list_has_all({0}, {1}) AND (NOT {3} OR {2})")
def _has_several(on: TypeResolver, array: TypedSql, items: TypedSql, *, template: str) -> TypedSql:
    """Translates hasAny and hasAll. ClickHouse looks for a NULL too, where DuckDB passes over it."""
    return on.make(template, array, items, *(on.make("list_count({0}) < len({0})", side) for side in (array, items)))


@function("arrayElement")
def _element(on: TypeResolver, container: TypedSql, key: TypedSql) -> TypedSql:
    key = key if container.type.startswith("MAP") or key.literal is not None else on.cast(key, "BIGINT")
    return on.unless_null(key, _picked(on, container, "{0}[{1}]", key))


def _picked(on: TypeResolver, container: TypedSql, template: str, *others: TypedSql) -> TypedSql:
    """Builds one of an array's items or a map's values, which is the default where `template` gives NULL."""
    found = on.make(template, container, *others)
    if not (parts := parts_of(container)):
        raise Unsupported(f"a {container.type} in place of an array")
    return on.or_default(with_traits(found, parts[-1]))


@function("range")
def _range(on: TypeResolver, first: TypedSql, end: TypedSql | None = None, step: TypedSql | None = None) -> TypedSql:
    bounds = [on.cast(bound, "BIGINT") for bound in (first, end, step) if bound]
    return on.make(f"range({slots(bounds)})", *bounds)


@function("arrayStringConcat")
def _join(on: TypeResolver, array: TypedSql, separator: TypedSql | None = None) -> TypedSql:
    texts = array if array.type == "VARCHAR[]" else _each(on, array, to_string(on, element(array, "item")), "item")
    return on.make("coalesce(array_to_string({0}, {1}), '')", texts, separator or literal(""))


def _each(on: TypeResolver, array: TypedSql, body: TypedSql, name: str) -> TypedSql:
    return on.list_of(body, f"list_transform({{0}}, lambda {name}: {{1}})", array, body)


def _applied(on: TypeResolver, mapping: TypedSql, array: TypedSql) -> TypedSql:
    if not mapping.function:
        raise Unsupported("an array function without a lambda first")
    return mapping.function(element(array, mapping.sql))


@function("arrayMap")
def _map(on: TypeResolver, mapping: TypedSql, array: TypedSql) -> TypedSql:
    return _each(on, array, on.shown(_applied(on, mapping, array)), mapping.sql)


@function("arrayFilter")
def _filter(on: TypeResolver, test: TypedSql, array: TypedSql) -> TypedSql:
    body = on.condition(_applied(on, test, array))
    return on.list_of(element(array, ""), f"list_filter({{0}}, lambda {test.sql}: {{1}})", array, body)


@function("arrayExists", template="len({0}) > 0")
@function("arrayAll", template="len({0}) = len({1})")
@function("arrayCount", template="len({0})")
def _count(on: TypeResolver, test: TypedSql, array: TypedSql, *, template: str) -> TypedSql:
    return on.make(template, _filter(on, test, array), array)


@function("arrayFirst", position=1)
@function("arrayLast", position=-1)
def _first(on: TypeResolver, test: TypedSql, array: TypedSql, *, position: int) -> TypedSql:
    return _element(on, _filter(on, test, array), literal(position))


@function("arraySum", name="list_sum")
@function("arrayMin", name="list_min")
@function("arrayMax", name="list_max")
@function("arrayAvg", name="list_avg")
def _reduce(on: TypeResolver, first: TypedSql, array: TypedSql | None = None, *, name: str) -> TypedSql:
    array = _map(on, first, array) if array else first
    template = f"{name}({{0}})"
    if element(array, "").nan and name == "list_max":
        template = "coalesce(list_max(list_filter({0}, lambda item: NOT isnan(item))), list_max({0}))"
    return _picked(on, array, template)


@function("arraySort", direction="ASC")
@function("arrayReverseSort", direction="DESC")
def _sort(on: TypeResolver, array: TypedSql, *, direction: str) -> TypedSql:
    if direction == "DESC" and element(array, "").nan:  # NaN comes last either way
        return on.make(
            "list_transform(list_sort(list_transform({0}, lambda x: -x), 'ASC', 'NULLS LAST'), lambda x: -x)", array
        )
    return on.make(f"list_sort({{0}}, '{direction}', 'NULLS LAST')", array)


@function("arrayDistinct")
def _distinct(on: TypeResolver, array: TypedSql) -> TypedSql:
    first = "item IS NOT NULL AND list_position({0}, item) = place"
    return on.list_of(element(array, "").but(nullable=False), f"list_filter({{0}}, lambda item, place: {first})", array)
