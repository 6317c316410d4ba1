"""Translates calls of scalar functions, and the syntax that stands for such calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from flowlets.engines.spark.translate.context import TranslationContext, only, refusal
from flowlets.engines.spark.translate.expressions import (
    condition,
    field_of,
    struct,
    text_constant,
    translate,
    translates,
)
from flowlets.engines.spark.translate.functions.regexes import first_match
from flowlets.engines.spark.translate.functions.rules import SCALAR_RULES, FunctionCall, apply
from flowlets.engines.spark.translate.types import struct_of
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, each
from flowlets.engines.spark.translate.windows import aggregate
from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree, parse, to_sql
from flowlets.model.names import quote_name
from flowlets.model.types import is_list, is_struct, item_type, struct_fields

# Syntax that is another spelling of a function: its name, and the parts that are its arguments.
_SPELLINGS: dict[type[Tree], tuple[str, tuple[str, ...]]] = {
    exp.Pow: ("pow", ("this", "expression")),
    exp.StrPosition: ("strpos", ("this", "substr")),
    exp.Substring: ("substr", ("this", "start", "length")),
    exp.RegexpLike: ("regexp_matches", ("this", "expression")),
    exp.RegexpFullMatch: ("regexp_full_match", ("this", "expression")),
    exp.JSONExtractScalar: ("json_extract_string", ("this", "expression")),
    exp.JSONExtract: ("json_extract", ("this", "expression")),
    exp.Localtimestamp: ("current_localtimestamp", ()),
    exp.AtTimeZone: ("timezone", ("zone", "this")),
    exp.Extract: ("date_part", ("this", "expression")),
    exp.DayOfWeek: ("dayofweek", ("this",)),
    exp.DayOfWeekIso: ("isodow", ("this",)),
    exp.CurrentDate: ("today", ()),
    exp.CurrentTimestamp: ("now", ()),
}
_KEYWORDS = ("coalesce", "ifnull", "if")  # DuckDB finds these only without quotes


def call_of(name: str, arguments: Sequence[SparkValue], context: TranslationContext) -> FunctionCall:
    spelt = name if name in _KEYWORDS else quote_name(name)
    type_name = context.type_of(lambda *items: f"{spelt}({', '.join(items)})", *arguments)
    return FunctionCall(name, arguments, type_name, context.setting.zone, context.setting.clock)


def scalar(name: str, arguments: Sequence[SparkValue], context: TranslationContext) -> SparkValue:
    if name == "strftime" and arguments and arguments[0].is_bare_text:  # it takes its format first or last
        arguments = arguments[::-1]
    return apply(call_of(name, arguments, context), SCALAR_RULES)


@translates(exp.Anonymous)
def _call(node: exp.Anonymous, context: TranslationContext) -> SparkValue:
    name = node.name.lower()
    if name in functions.AGGREGATES or name in functions.WINDOWS:
        return aggregate(node, context)
    if name in SPECIAL_CALLS:
        return SPECIAL_CALLS[name](node, context)
    if name not in SCALAR_RULES:
        raise NotPortable(f"the function {name}()")
    if name == "list_extract" and (first := _first_match(node, context)):
        return first
    return scalar(name, [translate(child, context) for child in node.expressions], context)


@translates(*_SPELLINGS)
def _spelt(node: Tree, context: TranslationContext) -> SparkValue:
    name, keys = _SPELLINGS[type(node)]
    only(node, *keys, "zero_based")
    return scalar(name, [translate(node.args[key], context) for key in keys if node.args.get(key)], context)


@translates(exp.Var)
def _word(node: exp.Var, _: TranslationContext) -> SparkValue:
    return text_constant(node.name)


@translates(exp.JSONPath)
def _path(node: exp.JSONPath, _: TranslationContext) -> SparkValue:
    return text_constant(parse(to_sql(node.copy()))[0].name)


@translates(exp.Trim)
def _trim(node: exp.Trim, context: TranslationContext) -> SparkValue:
    name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(node.args.get("position") or "", "trim")
    return scalar(name, [translate(operand, context) for operand in (node.this, node.expression) if operand], context)


@translates(exp.Dot)
def _dot(node: exp.Dot, context: TranslationContext) -> SparkValue:
    if isinstance(node.expression, exp.Anonymous):  # x.lower() is lower(x)
        return translate(
            trees.call(node.expression.name, node.this.copy(), *node.expression.copy().expressions), context
        )
    return field_of(translate(node.this, context), node.expression.name)


@translates(exp.Bracket)
def _subscript(node: exp.Bracket, context: TranslationContext) -> SparkValue:
    value, (index,) = translate(node.this, context), node.expressions
    if is_struct(value.type) and index.is_string:
        return field_of(value, index.name)
    if not is_list(value.type):
        raise NotPortable(f"[…] after {value.type}", "for text use substr(), and for JSON ->>")
    if not isinstance(index, exp.Slice):
        return scalar("list_extract", [value, translate(index, context)], context)
    only(index, "this", "expression")
    bounds = (index.this or trees.number(1), index.expression or trees.number(-1))
    return scalar("list_slice", [value, *(translate(bound, context) for bound in bounds)], context)


def _first_match(node: exp.Anonymous, context: TranslationContext) -> SparkValue | None:
    """Translate the first item of regexp_extract_all(): a group by number, or a struct of groups by their names."""
    inner, position = node.expressions
    if functions.called(inner) != "regexp_extract_all" or len(inner.expressions) != 3 or position != trees.number(1):
        return None
    text, pattern, wanted = (translate(node, context) for node in inner.expressions)
    if pattern.constant is None or wanted.literal is None:
        return None
    call = call_of("regexp_extract_all", [text, pattern, wanted], context)
    if not is_list(wanted.type):
        return SparkValue(first_match(call, pattern.constant, wanted.constant or ""), "VARCHAR")
    names = [column.name for column in struct_fields(item_type(call.type))]
    fields = {key: first_match(call, pattern.constant, str(group)) for group, key in enumerate(names, 1)}
    found = scalar("regexp_matches", [text, pattern], context)
    return SparkValue(f"if({found.sql}, {struct_of(fields)}, NULL)", item_type(call.type))


def _nullif(node: exp.Anonymous, context: TranslationContext) -> SparkValue:
    value, other = (translate(child, context) for child in node.expressions)
    if other.constant is not None and (value.type == other.type or other.sql == "0"):
        return SparkValue(f"nullif({value.sql}, {other.sql})", value.type)
    same = condition(
        exp.EQ(this=node.expressions[0].copy(), expression=trees.wrapped(node.expressions[1].copy())), context
    )
    return SparkValue(f"if({same}, NULL, {value.sql})", value.type)


def _with_lambda(node: exp.Anonymous, context: TranslationContext) -> SparkValue:
    items, function = translate(node.expressions[0], context), node.expressions[1]
    if not isinstance(function, exp.Lambda) or len(function.expressions) != 1 or not is_list(items.type):
        raise refusal(node)
    filters, results = "filter" in node.name.lower(), []

    def body(item: str) -> str:
        inner = context.with_variable(function.expressions[0].name, SparkValue(item, item_type(items.type)))
        results.append(translate(function.this, replace(inner, spread=None)))
        return (context.cast(results[0], "BOOLEAN") if filters else results[0]).sql

    sql = each("filter" if filters else "transform", items.sql, body)
    return SparkValue(sql, items.type if filters else results[0].type + "[]")


def _unnest(node: exp.Anonymous, context: TranslationContext) -> SparkValue:
    items = translate(node.expressions[0], replace(context, spread=None))
    if not context.spread or len(node.expressions) > 1 or not is_list(items.type):
        raise NotPortable(
            "unnest() of a struct, or in a query that groups or has windows,", "give it a step of its own"
        )
    return context.spread(items)


def _operator(kind: type[exp.Binary]) -> Callable[[exp.Anonymous, TranslationContext], SparkValue]:
    def translator(node: exp.Anonymous, context: TranslationContext) -> SparkValue:
        if len(node.expressions) != 2:
            raise refusal(node)
        return translate(kind(this=node.expressions[0].copy(), expression=node.expressions[1].copy()), context)

    return translator


# Functions whose arguments are more than values.
SPECIAL_CALLS: dict[str, Callable[[exp.Anonymous, TranslationContext], SparkValue]] = {
    "nullif": _nullif,
    "unnest": _unnest,
    "struct_pack": struct,
    "mod": _operator(exp.Mod),
    "date_add": _operator(exp.Add),
    **dict.fromkeys(("list_transform", "list_apply", "list_filter"), _with_lambda),
}
