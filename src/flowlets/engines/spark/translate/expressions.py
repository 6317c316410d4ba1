"""Translates an expression to Spark SQL. Each kind of node has one translator, and any other kind is refused."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sqlglot import exp

from flowlets.engines.spark.translate import intervals
from flowlets.engines.spark.translate.casts import cast
from flowlets.engines.spark.translate.context import TranslationContext, refusal
from flowlets.engines.spark.translate.types import fields_of, spark_type, struct_of
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, failure, quoted
from flowlets.ir import trees
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.functions import called
from flowlets.model import secrets
from flowlets.model.names import quote_name, quote_text
from flowlets.model.types import NULL_TYPE, is_struct, item_type

Translator = Callable[[Any, TranslationContext], SparkValue]

NULL = SparkValue("NULL", NULL_TYPE, None, "NULL")

_TRANSLATORS: dict[type[Tree], Translator] = {}


def translate(node: Tree, context: TranslationContext) -> SparkValue:
    if translator := _TRANSLATORS.get(type(node)):
        return translator(node, context)
    raise refusal(node)


def translates(*kinds: type[Tree]) -> Callable[[Translator], Translator]:
    def add(translator: Translator) -> Translator:
        _TRANSLATORS.update(dict.fromkeys(kinds, translator))
        return translator

    return add


def condition(node: Tree, context: TranslationContext) -> str:
    return context.cast(translate(node, context), "BOOLEAN").sql


def text_constant(text: str) -> SparkValue:
    return SparkValue(quoted(text), "VARCHAR", text, quote_text(text))


def number_constant(text: str, context: TranslationContext) -> SparkValue:
    type_name = context.type_of(lambda: text)
    sql = f"CAST('{text}' AS {spark_type(type_name)})"
    if type_name == "INTEGER":
        sql = f"({text})" if text.startswith("-") else text
    return SparkValue(sql, type_name, text, f"({text})")


def field_of(struct: SparkValue, name: str) -> SparkValue:
    fields = fields_of(struct) if is_struct(struct.type) else {}
    if found := next((field for key, field in fields.items() if key.lower() == name.lower()), None):
        return found
    raise NotPortable(f"the field {name!r} of {struct.type}", "for JSON use ->> or the json op")


@translates(exp.Paren)
def _bracketed(node: exp.Paren, context: TranslationContext) -> SparkValue:
    if rare := node.meta.get(trees.DUCKDB_ONLY):
        text, type_name = translate(trees.column(rare.name), context), rare.type
        fails = failure("Spark cannot read ", text.sql, f" as {type_name}: give the cast a format")
        return SparkValue(f"CAST({fails} AS {spark_type(type_name)})", type_name)
    return translate(node.this, context)


@translates(exp.Null)
def _null(_: exp.Null, __: TranslationContext) -> SparkValue:
    return NULL


@translates(exp.Boolean)
def _boolean(node: exp.Boolean, _: TranslationContext) -> SparkValue:
    text = "true" if node.this else "false"
    return SparkValue(text, "BOOLEAN", text, text)


@translates(exp.Literal, exp.RawString, exp.ByteString)
def _literal(node: Tree, context: TranslationContext) -> SparkValue:
    return number_constant(node.name.replace("_", ""), context) if node.is_number else text_constant(node.name)


@translates(exp.Placeholder)
def _parameter(node: exp.Placeholder, context: TranslationContext) -> SparkValue:
    text = context.values[node.name]
    if text is None:
        return NULL
    if secrets.is_in(text):
        # Spark logs and shows plans, so a secret travels as a row, in a view that `Cluster` makes.
        # Without the concat, Spark would hand a comparison with it to the file readers, which log it.
        return SparkValue(f"concat((SELECT value FROM {node.name}), '')", "VARCHAR", None, quote_text(text))
    return text_constant(text)


@translates(exp.Column, exp.Identifier)
def _column(node: Tree, context: TranslationContext) -> SparkValue:
    names = [part.name for part in node.parts] if isinstance(node, exp.Column) else [node.name]
    scope: TranslationContext | None = context
    while scope:
        found, rest = len(names) > 1 and scope.find(names[1], names[0]), names[2:]
        if not found:
            found, rest = scope.find(names[0]) or _aliased(names[0].lower(), scope), names[1:]
        if found:
            for name in rest:
                found = field_of(found, name)
            return found
        scope = scope.outer
    raise refusal(node)


def _aliased(name: str, context: TranslationContext) -> SparkValue | None:
    if name not in context.aliases:
        return None
    others = {key: tree for key, tree in context.aliases.items() if key != name}
    return translate(context.aliases[name], replace(context, aliases=others))


@translates(exp.Cast, exp.TryCast)
def _cast(node: exp.Cast, context: TranslationContext) -> SparkValue:
    value, to = translate(node.this, context), context.type_of(lambda: f"CAST(NULL AS {to_sql(node.to)})")
    if to == "INTERVAL" and value.constant is not None:
        return _interval_constant(value.constant)
    spark_type(to)
    return cast(value, to, context.setting.zone, lenient=isinstance(node, exp.TryCast))


@translates(exp.Interval)
def _interval(node: exp.Interval, context: TranslationContext) -> SparkValue:
    amount, unit = translate(node.this, context), node.unit.name if node.unit else ""
    if amount.constant is not None:
        return _interval_constant(f"{amount.constant} {unit}")
    if amount.type not in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT"):
        raise NotPortable(f"an INTERVAL of {amount.type}", "give it a whole number")
    return SparkValue(intervals.times(intervals.spelt(intervals.parse(f"1 {unit}")), amount.sql), "INTERVAL")


def _interval_constant(text: str) -> SparkValue:
    return SparkValue(intervals.spelt(intervals.parse(text)), "INTERVAL", text)


@translates(exp.Case)
def _case(node: exp.Case, context: TranslationContext) -> SparkValue:
    tests = [branch.this for branch in node.args["ifs"]]
    if node.this:
        tests = [exp.EQ(this=node.this.copy(), expression=exp.Paren(this=test.copy())) for test in tests]
    results = [translate(branch.args["true"], context) for branch in node.args["ifs"]]
    otherwise = translate(node.args["default"], context) if node.args.get("default") else NULL
    shared = context.shared_type([*results, *([otherwise] if otherwise is not NULL else [])])
    branches = (
        f"WHEN {condition(test, context)} THEN {context.cast(result, shared).sql}"
        for test, result in zip(tests, results, strict=True)
    )
    end = "END" if otherwise is NULL else f"ELSE {context.cast(otherwise, shared).sql} END"
    return SparkValue(f"(CASE {' '.join(branches)} {end})", shared)


@translates(exp.Array)
def _list(node: exp.Array, context: TranslationContext) -> SparkValue:
    items = [translate(child, context) for child in node.expressions]
    list_type = context.shared_type(items or [NULL]) + "[]"
    sql = f"array({', '.join(context.cast(value, item_type(list_type)).sql for value in items)})"
    literals = [value.literal for value in items if value.literal]
    return SparkValue(sql, list_type, literal=f"[{', '.join(literals)}]" if len(literals) == len(items) else None)


@translates(exp.Struct)
def struct(node: Tree, context: TranslationContext) -> SparkValue:
    if not all(isinstance(child, exp.PropertyEQ) for child in node.expressions):
        raise refusal(node)
    fields = {child.this.name: translate(child.expression, context) for child in node.expressions}

    def shape(*items: str) -> str:
        return f"struct_pack({', '.join(f'{quote_name(key)} := {x}' for key, x in zip(fields, items, strict=True))})"

    return SparkValue(
        struct_of({key: value.sql for key, value in fields.items()}), context.type_of(shape, *fields.values())
    )


@translates(exp.Tuple)
def _tuple(node: exp.Tuple, context: TranslationContext) -> SparkValue:
    """Translate a tuple, only for counting: elsewhere its type and its NULLs would differ from a struct's."""
    if not (isinstance(node.parent, exp.Distinct) and called(node.parent.parent or node) == "count"):
        raise refusal(node)
    fields = [
        exp.PropertyEQ(this=trees.name(f"f{at}"), expression=item.copy()) for at, item in enumerate(node.expressions)
    ]
    return translate(exp.Struct(expressions=fields), context)


@translates(exp.Subquery)
def _scalar_subquery(node: exp.Subquery, context: TranslationContext) -> SparkValue:
    return context.subquery(node, context)


@translates(exp.Exists)
def _exists(node: exp.Exists, context: TranslationContext) -> SparkValue:
    return SparkValue(f"EXISTS {context.subquery(node.this, context).sql}", "BOOLEAN")
