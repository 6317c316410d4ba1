"""Translates calls of aggregates and window functions, with their FILTER, DISTINCT, ORDER BY and OVER."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from flowlets.engines.spark.translate.context import TranslationContext, only, refusal
from flowlets.engines.spark.translate.expressions import condition, translate, translates
from flowlets.engines.spark.translate.functions.rules import AGGREGATE_RULES, FunctionCall, apply
from flowlets.engines.spark.translate.ordering import Term, order_by
from flowlets.engines.spark.translate.values import NotPortable, SparkValue
from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree
from flowlets.model.types import is_integer

_UNFRAMED = functions.WINDOWS - {"first_value", "last_value", "nth_value"}
_AS_WINDOWS = {"first": "first_value", "last": "last_value"}


def terms(ordered: Sequence[Tree], context: TranslationContext) -> list[Term]:
    return [term(node, translate(node.this, context)) for node in ordered]


def term(ordered: Tree, by: SparkValue) -> Term:
    return Term(by, bool(ordered.args.get("desc")), bool(ordered.args.get("nulls_first")))


@translates(exp.WithinGroup)
def _percentile(node: exp.WithinGroup, context: TranslationContext) -> SparkValue:
    name, (ordered, *others) = functions.called(node.this) or "", node.expression.expressions
    if name not in ("percentile_cont", "percentile_disc") or others or ordered.args.get("desc"):
        raise refusal(node)
    call = trees.call(name.replace("percentile", "quantile"), ordered.this.copy(), *node.this.copy().expressions)
    return aggregate(call, context)


@translates(exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls)
def aggregate(node: Tree, context: TranslationContext) -> SparkValue:
    core, around = _unwrapped(node, exp.Window, exp.Filter)
    name, window, kept = functions.called(core) or "", around.get(exp.Window), around.get(exp.Filter)
    if name not in AGGREGATE_RULES:
        raise NotPortable(f"the function {name}()") if name else refusal(core)
    arguments: list[SparkValue] = []
    for argument in core.expressions:
        inner, modifiers = _unwrapped(argument, exp.Order)
        around |= modifiers
        for operand in inner.expressions if isinstance(inner, exp.Distinct) else [inner]:
            arguments += [] if isinstance(operand, exp.Star) else [translate(operand, context)]
    order = terms(around[exp.Order].expressions, context) if exp.Order in around else []
    distinct, over = any(isinstance(_unwrapped(node, exp.Order)[0], exp.Distinct) for node in core.expressions), ""
    arrival = [Term(arguments[0])] if distinct else list(context.arrival)
    if window:
        if order and name in functions.WINDOWS:
            raise NotPortable(f"ORDER BY inside {name}()")
        name = name if kept or order else _AS_WINDOWS.get(name, name)
        over, arrival = _over(window, name, context)
    if kept and name in functions.WINDOWS:
        raise refusal(kept)
    type_name = context.type_of(lambda *items: f"{name}({', '.join(items)}){' OVER ()' * bool(window)}", *arguments)
    call = FunctionCall(name, arguments, type_name, context.setting.zone, context.setting.clock)
    keep = condition(kept.expression.this, context) if kept else None
    ignore_nulls = exp.IgnoreNulls in around
    return apply(
        replace(call, order=order + arrival, over=over, keep=keep, distinct=distinct, ignore_nulls=ignore_nulls),
        AGGREGATE_RULES,
    )


def _unwrapped(node: Tree, *wrappers: type[Tree]) -> tuple[Tree, dict[type[Tree], Tree]]:
    around: dict[type[Tree], Tree] = {}
    while isinstance(node, (exp.IgnoreNulls, exp.RespectNulls, *wrappers)):
        around[type(node)], node = node, node.this
    return node, around


def _over(window: Tree, name: str, context: TranslationContext) -> tuple[str, list[Term]]:
    """Write the OVER clause, and find the order of its rows, with ties in their order of arrival."""
    only(window, "this", "partition_by", "order", "spec", "alias", "over")
    parts = {key: part for key, part in window.args.items() if part}
    while base := parts.pop("alias", None):
        parts = {key: part for key, part in context.windows[base.name.lower()].args.items() if part} | parts
    keys = [translate(key, context).sql for key in parts.get("partition_by", ())]
    stated = terms(parts["order"].expressions, context) if "order" in parts else []
    total, spec = [*stated, *context.arrival], parts.get("spec")
    by_rows = name in _UNFRAMED - functions.RANKS or (spec and spec.text("kind").upper() == "ROWS")
    order, frame = order_by(total if by_rows else stated), ""
    if name in functions.WINDOWS - _UNFRAMED and not by_rows:
        order, frame = order_by(total), _frame_of_peers(name, spec, stated)
    elif spec and name not in _UNFRAMED:
        frame = _frame(spec, stated, context)
    if not order and (frame or name in functions.WINDOWS):
        order = " ORDER BY NULL"
    partition = f"PARTITION BY {', '.join(keys)}" if keys else ""
    return f" OVER ({(partition + order + frame).strip()})", total


def _frame_of_peers(name: str, spec: Tree | None, stated: Sequence[Term]) -> str:
    if spec or (stated and name != "first_value"):
        raise NotPortable(f"{name}() over a RANGE of rows", "give it a frame of ROWS")
    return " ROWS BETWEEN UNBOUNDED PRECEDING AND " + ("CURRENT ROW" if stated else "UNBOUNDED FOLLOWING")


def _frame(spec: Tree, stated: Sequence[Term], context: TranslationContext) -> str:
    only(spec, "kind", "start", "start_side", "end", "end_side")
    kind = spec.text("kind").upper()

    def bound(key: str) -> str:
        edge, side = spec.args.get(key) or "CURRENT ROW", spec.text(f"{key}_side").upper()
        if isinstance(edge, str):
            return f"{edge.upper()} {side}".strip()
        count = translate(edge, context).constant or ""
        if not count.isdigit() or (kind == "RANGE" and not is_integer(stated[0].by.type)):
            raise refusal(spec)
        return f"{min(int(count), 2**30)} {side}" if kind == "ROWS" else f"{count} {side}"

    if kind not in ("ROWS", "RANGE"):
        raise refusal(spec)
    return f" {kind} BETWEEN {bound('start')} AND {bound('end')}"
