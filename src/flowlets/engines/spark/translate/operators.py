"""Translates logic, comparisons and arithmetic. Both sides are cast to the type that DuckDB would work in."""

from __future__ import annotations

import re

from sqlglot import exp

from flowlets.engines.spark.translate import intervals
from flowlets.engines.spark.translate.context import TranslationContext, only, refusal
from flowlets.engines.spark.translate.expressions import (
    condition,
    number_constant,
    text_constant,
    translate,
    translates,
)
from flowlets.engines.spark.translate.ordering import comparable
from flowlets.engines.spark.translate.types import spark_type
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, let, quoted
from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.ir.functions import called
from flowlets.model.types import (
    INSTANT,
    NULL_TYPE,
    decimal_scale,
    is_float,
    is_integer,
    is_list,
    is_nested,
    is_number,
    is_temporal,
)

_COMPARISONS: dict[type[Tree], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_ARITHMETIC: dict[type[Tree], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "%",
    exp.BitwiseAnd: "&",
    exp.BitwiseOr: "|",
}


@translates(exp.And, exp.Or)
def _logic(node: exp.Connector, context: TranslationContext) -> SparkValue:
    parts = (condition(child, context) for child in node.flatten(unnest=False))
    return SparkValue(f"({f' {node.key.upper()} '.join(parts)})", "BOOLEAN")


@translates(exp.Not)
def _not(node: exp.Not, context: TranslationContext) -> SparkValue:
    return SparkValue(f"(NOT {condition(node.this, context)})", "BOOLEAN")


@translates(exp.Is)
def _is(node: exp.Is, context: TranslationContext) -> SparkValue:
    word = "IS NOT" if node.args.get("negate") else "IS"
    if isinstance(node.expression, exp.Null):
        return SparkValue(f"({translate(node.this, context).sql} {word} NULL)", "BOOLEAN")
    return SparkValue(f"({condition(node.this, context)} {word} {condition(node.expression, context)})", "BOOLEAN")


@translates(*_COMPARISONS)
def _comparison(node: exp.Binary, context: TranslationContext) -> SparkValue:
    left, right = context.compared(translate(node.this, context), translate(node.expression, context))
    return SparkValue(f"({comparable(left)} {_COMPARISONS[type(node)]} {comparable(right)})", "BOOLEAN")


@translates(exp.Between)
def _between(node: exp.Between, context: TranslationContext) -> SparkValue:
    only(node, "this", "low", "high")
    value, low, high = context.compared(*(translate(node.args[key], context) for key in ("this", "low", "high")))
    return SparkValue(f"({comparable(value)} BETWEEN {comparable(low)} AND {comparable(high)})", "BOOLEAN")


@translates(exp.In)
def _in(node: exp.In, context: TranslationContext) -> SparkValue:
    if field := node.args.get("field"):
        return translate(trees.call("contains", field.copy(), node.this.copy()), context)
    only(node, "this", "expressions", "query")
    subject = translate(node.this, context)
    if not node.args.get("query"):
        subject, *choices = context.compared(subject, *(translate(child, context) for child in node.expressions))
        return SparkValue(f"({comparable(subject)} IN ({', '.join(map(comparable, choices))}))", "BOOLEAN")
    holder = node.parent.parent if isinstance(node.parent, exp.Not) else node.parent
    while isinstance(holder, exp.And | exp.Paren):
        holder = holder.parent
    rows = context.subquery(node.args["query"], context)
    if not isinstance(holder, exp.Where) or is_nested(rows.type):  # there Spark gives false in place of NULL
        raise NotPortable("IN (SELECT …) other than as a condition of WHERE, joined by AND,", "use EXISTS or a join")
    subject, choice = context.compared(subject, SparkValue("choices.item", rows.type))
    return SparkValue(f"({subject.sql} IN (SELECT {choice.sql} FROM {rows.sql} AS choices(item)))", "BOOLEAN")


@translates(exp.Like, exp.ILike, exp.Escape)
def _like(node: Tree, context: TranslationContext) -> SparkValue:
    like = node.this if isinstance(node, exp.Escape) else node
    escape = translate(node.expression, context).constant if like is not node else None
    if not isinstance(like, exp.Like | exp.ILike) or (like is not node and len(escape or "") != 1):
        raise refusal(node)
    sides = [exp.Anonymous(this="lower", expressions=[side.copy()]) for side in (like.this, like.expression)]
    text, pattern = (
        context.cast(translate(side, context), "VARCHAR")
        for side in (sides if isinstance(like, exp.ILike) else (like.this, like.expression))
    )
    # To Spark a backslash is the escape, unless there is another.
    tail = f"{pattern.sql} ESCAPE {quoted(escape)}" if escape else rf"replace({pattern.sql}, '\\', '\\\\')"
    return SparkValue(f"({text.sql} {'NOT LIKE' if like.args.get('negate') else 'LIKE'} {tail})", "BOOLEAN")


@translates(exp.DPipe)
def _joined(node: exp.DPipe, context: TranslationContext) -> SparkValue:
    sides = [translate(side, context) for side in (node.this, node.expression)]
    if all(value.is_bare_text and value.constant is not None for value in sides):
        return text_constant("".join(value.constant or "" for value in sides))
    to = context.shared_type(sides) if any(is_list(value.type) for value in sides) else "VARCHAR"
    return SparkValue(f"concat({', '.join(context.cast(value, to).sql for value in sides)})", to)


@translates(exp.Neg)
def _negated(node: exp.Neg, context: TranslationContext) -> SparkValue:
    value = translate(node.this, context)
    if node.this.is_number and value.constant and re.fullmatch(r"[\d.]+", value.constant):
        return number_constant(f"-{value.constant}", context)
    if value.type == "INTERVAL":
        return SparkValue(intervals.times(value.sql, "-1"), value.type)
    if not is_number(value.type) or value.type.startswith("U"):
        raise NotPortable(f"the negative of {value.type}")
    return SparkValue(f"(- {value.sql})", value.type)


@translates(*_ARITHMETIC)
def _arithmetic(node: exp.Binary, context: TranslationContext) -> SparkValue:
    sign, left, right = _ARITHMETIC[type(node)], translate(node.this, context), translate(node.expression, context)
    result = context.type_of(lambda a, b: f"{a} {sign} {b}", left, right)
    if NULL_TYPE in (left.type, right.type, result):
        return context.cast(SparkValue("NULL", NULL_TYPE), result)
    if any(is_temporal(value.type) or value.type == "INTERVAL" for value in (left, right)):
        return SparkValue(_with_times(sign, left, right, result, context), result)
    if not is_number(result) or result.startswith("U"):
        raise NotPortable(f"{left.type} {sign} {right.type}", "cast them to BIGINT or DECIMAL first")
    # Decimals keep their own scales, from which both engines work out the same one.
    a, b = (value.sql if _keeps_type(value, result) else context.cast(value, result).sql for value in (left, right))
    sql = f"({a} {sign} {b})"
    if is_float(result) and sign in ("/", "//", "%"):
        sql = _float_division(a, b, sign, never_zero=_never_zero(node.expression, right))
    elif sign == "//":
        sql = _wide_quotient(a, b) if result == "HUGEINT" else f"({a} DIV {b})"
    return SparkValue(sql if result == "DOUBLE" else f"CAST({sql} AS {spark_type(result)})", result)


def _keeps_type(value: SparkValue, result: str) -> bool:
    return result.startswith("DECIMAL") and decimal_scale(value.type) is not None


def _never_zero(node: Tree, value: SparkValue) -> bool:
    guarded = called(node) == "nullif" and node.expressions[1].name == "0"
    return guarded or bool(re.match(r"-?[0.]*[1-9]", value.constant or ""))


def _float_division(a: str, b: str, sign: str, *, never_zero: bool) -> str:
    if never_zero or sign == "//":
        return f"({a} {sign[0]} {b})"
    if sign == "%":
        return let(a, lambda x: let(b, lambda y: f"if({y} = 0, {x} * double('nan'), {x} % {y})"))
    return let(a, lambda x: let(b, lambda y: f"if({y} = 0, {x} * power({y}, -1), {x} / {y})"))


def _wide_quotient(dividend: str, divisor: str) -> str:
    """Divide 38-digit integers in two steps: Spark's DIV gives a BIGINT, and its / holds 20 whole digits."""

    def whole(a: str, b: str) -> str:
        return f"CAST(({a} - {a} % {b}) / {b} AS DECIMAL(20,0))"

    def quotient(a: str, b: str) -> str:
        step = f"try_multiply({b}, {10**19}BD)"
        high, rest = f"coalesce({whole(a, step)}, 0)", f"coalesce({a} % {step}, {a})"
        return f"if(abs({a}) < {9 * 10**18}BD, {a} DIV {b}, {high} * {10**19}BD + {whole(rest, b)})"

    return let(dividend, lambda a: let(divisor, lambda b: quotient(a, b)))


def _with_times(sign: str, left: SparkValue, right: SparkValue, result: str, context: TranslationContext) -> str:
    if sign in ("+", "*") and (is_integer(left.type) or (left.type == "INTERVAL" and is_temporal(right.type))):
        left, right = right, left
    if result == "DATE" and is_integer(right.type):
        return f"date_add({left.sql}, {'-' if sign == '-' else ''}int({right.sql}))"
    if is_integer(result):
        return f"bigint(datediff({context.cast(left, 'DATE').sql}, {context.cast(right, 'DATE').sql}))"
    if left.type == "INTERVAL" and sign == "*" and is_integer(right.type):
        return intervals.times(left.sql, right.sql)
    if right.type == "INTERVAL" and sign in ("+", "-") and left.type != "TIME":
        step = intervals.times(right.sql, "-1") if sign == "-" else right.sql
        if result == "INTERVAL":
            return intervals.plus(left.sql, step)
        return intervals.after(context.cast(left, result), step, context.setting.zone)
    if (
        sign == "-"
        and result == "INTERVAL"
        and (INSTANT not in (left.type, right.type) or context.setting.zone == "UTC")
    ):
        end, start = context.compared(left, right)
        return intervals.between(start.sql, end.sql)
    raise NotPortable(f"{left.type} {sign} {right.type}", "use epoch() or date_diff()")
