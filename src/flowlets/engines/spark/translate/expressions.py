"""An expression as Spark SQL. Each kind of node has one translator, and a kind without any is refused."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sqlglot import exp

from flowlets.engines.spark.translate import intervals
from flowlets.engines.spark.translate.casts import cast
from flowlets.engines.spark.translate.context import Context, refusal
from flowlets.engines.spark.translate.types import fields_of, item_type, spark_type, struct_of
from flowlets.engines.spark.translate.values import NotPortable, Value, quoted
from flowlets.ir import trees
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.functions import called
from flowlets.model.names import quote_name, quote_text
from flowlets.model.tables import NULL_TYPE, is_struct

Translator = Callable[[Any, Context], Value]

NULL = Value("NULL", NULL_TYPE, None, "NULL")

_TRANSLATORS: dict[type[Tree], Translator] = {}


def translate(node: Tree, context: Context) -> Value:
    if translator := _TRANSLATORS.get(type(node)):
        return translator(node, context)
    raise refusal(node)


def translates(*kinds: type[Tree]) -> Callable[[Translator], Translator]:
    def add(translator: Translator) -> Translator:
        _TRANSLATORS.update(dict.fromkeys(kinds, translator))
        return translator

    return add


def condition(node: Tree, context: Context) -> str:
    return context.cast(translate(node, context), "BOOLEAN").sql


def text_constant(text: str) -> Value:
    return Value(quoted(text), "VARCHAR", text, quote_text(text))


def number_constant(text: str, context: Context) -> Value:
    type_name = context.type_of(lambda: text)
    sql = f"CAST('{text}' AS {spark_type(type_name)})"
    if type_name == "INTEGER":
        sql = f"({text})" if text.startswith("-") else text
    return Value(sql, type_name, text, f"({text})")


def field_of(struct: Value, name: str) -> Value:
    fields = fields_of(struct) if is_struct(struct.type) else {}
    if found := next((field for key, field in fields.items() if key.lower() == name.lower()), None):
        return found
    raise NotPortable(f"the field {name!r} of {struct.type}", "for JSON use ->> or the json op")


@translates(exp.Paren)
def _bracketed(node: exp.Paren, context: Context) -> Value:
    return translate(node.this, context)


@translates(exp.Null)
def _null(_: exp.Null, __: Context) -> Value:
    return NULL


@translates(exp.Boolean)
def _boolean(node: exp.Boolean, _: Context) -> Value:
    text = "true" if node.this else "false"
    return Value(text, "BOOLEAN", text, text)


@translates(exp.Literal, exp.RawString, exp.ByteString)
def _literal(node: Tree, context: Context) -> Value:
    return number_constant(node.name.replace("_", ""), context) if node.is_number else text_constant(node.name)


@translates(exp.Placeholder)
def _parameter(node: exp.Placeholder, context: Context) -> Value:
    text = context.values[node.name]
    return NULL if text is None else text_constant(text)


@translates(exp.Column, exp.Identifier)
def _column(node: Tree, context: Context) -> Value:
    names = [part.name for part in node.parts] if isinstance(node, exp.Column) else [node.name]
    scope: Context | None = context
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


def _aliased(name: str, context: Context) -> Value | None:
    if name not in context.aliases:
        return None
    others = {key: tree for key, tree in context.aliases.items() if key != name}
    return translate(context.aliases[name], replace(context, aliases=others))


@translates(exp.Cast, exp.TryCast)
def _cast(node: exp.Cast, context: Context) -> Value:
    value, to = translate(node.this, context), context.type_of(lambda: f"CAST(NULL AS {to_sql(node.to)})")
    if to == "INTERVAL" and value.constant is not None:
        return _interval_constant(value.constant)
    spark_type(to)
    return cast(value, to, context.setting.zone, lenient=isinstance(node, exp.TryCast))


@translates(exp.Interval)
def _interval(node: exp.Interval, context: Context) -> Value:
    amount, unit = translate(node.this, context), node.unit.name if node.unit else ""
    if amount.constant is not None:
        return _interval_constant(f"{amount.constant} {unit}")
    if amount.type not in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT"):
        raise NotPortable(f"an INTERVAL of {amount.type}", "give it a whole number")
    return Value(intervals.times(intervals.spelt(intervals.parse(f"1 {unit}")), amount.sql), "INTERVAL")


def _interval_constant(text: str) -> Value:
    return Value(intervals.spelt(intervals.parse(text)), "INTERVAL", text)


@translates(exp.Case)
def _case(node: exp.Case, context: Context) -> Value:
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
    return Value(f"(CASE {' '.join(branches)} {end})", shared)


@translates(exp.Array)
def _list(node: exp.Array, context: Context) -> Value:
    items = [translate(each, context) for each in node.expressions]
    list_type = context.shared_type(items or [NULL]) + "[]"
    sql = f"array({', '.join(context.cast(each, item_type(list_type)).sql for each in items)})"
    literals = [each.literal for each in items if each.literal]
    return Value(sql, list_type, literal=f"[{', '.join(literals)}]" if len(literals) == len(items) else None)


@translates(exp.Struct)
def struct(node: Tree, context: Context) -> Value:
    if not all(isinstance(each, exp.PropertyEQ) for each in node.expressions):
        raise refusal(node)
    fields = {each.this.name: translate(each.expression, context) for each in node.expressions}

    def shape(*items: str) -> str:
        return f"struct_pack({', '.join(f'{quote_name(key)} := {x}' for key, x in zip(fields, items, strict=True))})"

    return Value(struct_of({key: each.sql for key, each in fields.items()}), context.type_of(shape, *fields.values()))


@translates(exp.Tuple)
def _tuple(node: exp.Tuple, context: Context) -> Value:
    """Only for counting: elsewhere its type, and its NULLs, would differ from those of a struct."""
    if not (isinstance(node.parent, exp.Distinct) and called(node.parent.parent or node) == "count"):
        raise refusal(node)
    fields = [
        exp.PropertyEQ(this=trees.name(f"f{at}"), expression=each.copy()) for at, each in enumerate(node.expressions)
    ]
    return translate(exp.Struct(expressions=fields), context)


@translates(exp.Subquery)
def _scalar_subquery(node: exp.Subquery, context: Context) -> Value:
    return context.subquery(node, context)


@translates(exp.Exists)
def _exists(node: exp.Exists, context: Context) -> Value:
    return Value(f"EXISTS {context.subquery(node.this, context).sql}", "BOOLEAN")
