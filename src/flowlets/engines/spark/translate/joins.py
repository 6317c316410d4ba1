"""Translates joins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from flowlets.engines.spark.translate.context import ScopeColumn, TranslationContext, only, refusal
from flowlets.engines.spark.translate.expressions import condition, translate
from flowlets.engines.spark.translate.tables import SparkRows
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, name
from flowlets.ir.dialect import Tree
from flowlets.model.tables import HIDDEN

_AT = name(f"{HIDDEN}at")


def joined(left: SparkRows, right: SparkRows, join: exp.Join, context: TranslationContext) -> SparkRows:
    only(join, "this", "on", "using", "side", "kind", "method")
    if join.method not in ("", "ASOF", "NATURAL"):
        raise NotPortable(f"{join.method} JOIN")
    context = replace(context, fields=[*left.fields, *right.fields], aliases={})
    shared = [column.name for column in join.args.get("using") or ()]
    if join.method == "NATURAL":
        theirs = {column.name.lower() for column in right.fields}
        shared = [column.name for column in left.fields if column.name.lower() in theirs and not column.shadowed]
    pairs = [context.compared(_key(left, key), _key(right, key)) for key in shared]
    kind = {"SEMI": "LEFT SEMI", "ANTI": "LEFT ANTI"}.get(join.kind) or join.side or "INNER"
    if join.method == "ASOF":
        sql = _as_of(left, right, kind, pairs or _asof_pairs(join, left, right, context))
    else:
        on = " AND ".join(f"{ours.sql} = {theirs.sql}" for ours, theirs in pairs)
        on = condition(join.args["on"], context) if join.args.get("on") else on
        sql = f"{left.sql} {kind} JOIN {right.sql} ON {on or 'true'}"
    if join.kind in ("SEMI", "ANTI"):
        return left._replace(sql=sql)
    fields = _using(left, right, dict(zip(map(str.lower, shared), pairs, strict=True)), kind)
    return SparkRows(sql, fields, [*left.arrival, *right.arrival])


def _key(rows: SparkRows, key: str) -> SparkValue:
    return next(column.value for column in rows.fields if column.name.lower() == key.lower() and not column.shadowed)


def _using(left: SparkRows, right: SparkRows, pairs: dict[str, list[SparkValue]], kind: str) -> list[ScopeColumn]:
    """List the columns of a join with USING: each key once, from whichever side has it."""
    fields = []
    for column in left.fields:
        if column.shadowed or not (pair := pairs.get(column.name.lower())):
            fields.append(column)
            continue
        either = SparkValue(f"coalesce({pair[0].sql}, {pair[1].sql})", pair[0].type)
        value = {"FULL": either, "RIGHT": _key(right, column.name)}.get(kind, column.value)
        fields += [ScopeColumn("", column.name, value), column._replace(shadowed=True)]
    return fields + [col._replace(shadowed=col.shadowed or col.name.lower() in pairs) for col in right.fields]


def _asof_pairs(
    join: exp.Join, left: SparkRows, right: SparkRows, context: TranslationContext
) -> list[list[SparkValue]]:
    """Split each ASOF condition into its left and right side, with the >= last."""
    on: Tree = join.args["on"].unnest()
    tests = list(on.flatten()) if isinstance(on, exp.And) else [on]
    pairs = []
    for test in sorted(tests, key=lambda test: not isinstance(test, exp.EQ)):
        if not isinstance(test, exp.EQ | exp.GTE | exp.LTE):
            raise refusal(test)
        sides = [test.this, test.expression]
        if isinstance(test, exp.LTE) or (isinstance(test, exp.EQ) and _reads(test.this, right, context)):
            sides.reverse()
        if _reads(sides[0], right, context) or _reads(sides[1], left, context):
            raise NotPortable("an ASOF JOIN that looks forward", "write it as left >= right")
        pairs.append(context.compared(*(translate(side, context) for side in sides)))
    return pairs


def _reads(tree: Tree, rows: SparkRows, context: TranslationContext) -> bool:
    values = [column.value for column in rows.fields]
    return any(translate(column, context) in values for column in tree.find_all(exp.Column))


def _as_of(left: SparkRows, right: SparkRows, kind: str, pairs: Sequence[Sequence[SparkValue]]) -> str:
    """Translate an ASOF JOIN, once for each distinct time: Spark would try each left row with all rows of its key."""
    if kind not in ("LEFT", "INNER"):
        raise NotPortable(f"ASOF {kind} JOIN")
    keys = [f"k{index}" for index in range(len(pairs))]
    ours, theirs = (
        ", ".join(f"{pair[side].sql} AS {key}" for pair, key in zip(pairs, keys, strict=True)) for side in (0, 1)
    )
    both = (
        f"SELECT DISTINCT {ours}, true AS asks FROM {left.sql} "
        f"UNION ALL SELECT {theirs}, false FROM {right.sql} WHERE {pairs[-1][1].sql} IS NOT NULL"
    )
    partition = f"PARTITION BY {', '.join(keys[:-1])} " if keys[:-1] else ""
    found = f"max(if(asks, NULL, {keys[-1]})) OVER ({partition}ORDER BY {keys[-1]}) AS {_AT}"
    alias = "latest_" + right.sql.rpartition(" ")[2]
    asked = " AND ".join(f"{pair[0].sql} = {alias}.{key}" for pair, key in zip(pairs, keys, strict=True))
    given = " AND ".join(f"{pair[1].sql} = {alias}.{key}" for pair, key in zip(pairs, [*keys[:-1], _AT], strict=True))
    return (
        f"{left.sql} {kind} JOIN (SELECT *, {found} FROM ({both})) AS {alias} ON {alias}.asks AND {asked} "
        f"{kind} JOIN {right.sql} ON {given}"
    )
