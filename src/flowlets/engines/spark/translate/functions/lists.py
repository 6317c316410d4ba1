"""Translates list functions."""

from __future__ import annotations

from flowlets.engines.spark.translate.functions.rules import FunctionCall, rule, templates
from flowlets.engines.spark.translate.types import spark_type
from flowlets.engines.spark.translate.values import NotPortable, let
from flowlets.model.types import is_nested, item_type

templates(
    "lists",
    {
        "len length array_length(list)": "array_size({0})",
        "list_extract list_element array_extract(list int)": "try_element_at({0}, nullif({1}, 0))",
        "list_reverse array_reverse(list)": "reverse({0})",
        "range(long)": "if({0} > 0, sequence(0L, {0} - 1), if({0} IS NULL, NULL, array()))",
        "range(long long)": "if({1} > {0}, sequence({0}, {1} - 1), if({1} - {0} IS NULL, NULL, array()))",
        "generate_series(long long)": "if({1} >= {0}, sequence({0}, {1}), if({1} - {0} IS NULL, NULL, array()))",
    },
)


@rule("list_value", "any*")
def _list(call: FunctionCall, *_: str) -> str:
    items = ", ".join(call.cast(value, item_type(call.type)) for value in call.arguments)
    return f"CAST(array({items}) AS {spark_type(call.type)})"


@rule("list_slice array_slice", "list int int")
def _slice(_: FunctionCall, items: str, first: str, last: str) -> str:
    def cut(x: str) -> str:
        start, end = (f"if({at} < 0, array_size({x}) + {at} + 1, {at})" for at in (first, last))
        start = f"if({start} < 1, 1, {start})"
        return f"slice({x}, {start}, if({end} < {start}, 0, {end} - {start} + 1))"

    return let(items, cut)


@rule("array_to_string", "list text")
def _joined(call: FunctionCall, _: str, separator: str) -> str:
    def joined(x: str) -> str:
        return f"if(array_size({x}) > 0 AND array_size(array_compact({x})) = 0, NULL, array_join({x}, {separator}))"

    return let(call.cast(call.arguments[0], "VARCHAR[]"), joined)


@rule("list_contains array_contains list_has array_has contains", "list any")
def _contains(call: FunctionCall, items: str, _: str) -> str:
    held, wanted = _scalar_items(call), call.arguments[1]
    if wanted.type != held and not wanted.is_bare_text and (held, wanted.type) != ("BIGINT", "INTEGER"):
        raise NotPortable(f"{call.name}() of {wanted.type} in a list of {held}", "cast one of them")
    return let(items, lambda x: f"(array_size({x}) > 0 AND array_position({x}, {call.cast(wanted, held)}) > 0)")


@rule("list_sum", "list")
def _sum(call: FunctionCall, _: str) -> str:
    numbers, start = call.cast(call.arguments[0], f"{call.type}[]"), f"CAST(NULL AS {spark_type(call.type)})"
    added = f"CAST(coalesce(total + item, total, item) AS {spark_type(call.type)})"
    return f"aggregate({numbers}, {start}, (total, item) -> {added})"


@rule("list_concat list_cat array_concat", "same same*")
def _concat(_: FunctionCall, *lists: str) -> str:
    return f"concat({', '.join(f'coalesce({sql}, array())' for sql in lists)})"


@rule("list_sort array_sort", "list")
def _sort(call: FunctionCall, items: str) -> str:
    _scalar_items(call)
    return f"array_sort({items})"


@rule("list_min list_max", "list")
def _extreme(call: FunctionCall, items: str) -> str:
    _scalar_items(call)
    return f"array_{call.name[-3:]}({items})"


def _scalar_items(call: FunctionCall) -> str:
    if is_nested(held := item_type(call.arguments[0].type)):
        raise NotPortable(f"{call.name}() of nested lists or structs")
    return held
