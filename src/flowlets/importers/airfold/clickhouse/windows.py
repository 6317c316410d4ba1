"""Translates window functions, and the terms of an ORDER BY."""

from __future__ import annotations

import re
from typing import Protocol

from sqlglot import exp

from flowlets.importers.airfold.clickhouse.conversions import convert
from flowlets.importers.airfold.clickhouse.names import SelectScope
from flowlets.importers.airfold.clickhouse.parsing import Unsupported, only
from flowlets.importers.airfold.clickhouse.types import Type
from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver, is_time, literal
from flowlets.model.errors import FlowletsError

_RANKS = {
    "row_number": "BIGINT",
    "rank": "BIGINT",
    "dense_rank": "BIGINT",
    "percent_rank": "DOUBLE",
    "cume_dist": "DOUBLE",
}
_WHOLE_FRAME = "BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
_AROUND = re.compile(
    r"\w+ BETWEEN (?:(?P<before>UNBOUNDED|\d+) PRECEDING|CURRENT ROW)"
    r" AND (?:(?P<after>UNBOUNDED|\d+) FOLLOWING|CURRENT ROW)"
)


class ExpressionReader(Protocol):
    """Translates the expressions inside a window."""

    @property
    def names(self) -> SelectScope: ...

    @property
    def on(self) -> TypeResolver: ...

    def read(self, node: exp.Expr) -> TypedSql: ...

    def aggregate(self, node: exp.Expr, over: str = "") -> TypedSql: ...


def windowed(reader: ExpressionReader, node: exp.Window) -> TypedSql:
    function, parts = node.this, _parts(reader, node)
    if not isinstance(function.this, str):
        raise Unsupported(f"{function.key.upper()} in a window function")
    keys = [reader.read(key) for key in parts.get("partition_by", ())]
    frame, terms = _frame(reader, parts["spec"][0]) if "spec" in parts else "", []
    for term in parts.get("order", ()):
        value = reader.read(term.this)
        if is_time(value) and re.match(r"RANGE.*\d", frame):  # the distance is in seconds, or for a Date in days
            value = convert(reader.on, value, Type("BIGINT"))
        terms += [order_term(key.sql, term) for key in sort_keys(reader.on, value, term)]
    clauses = [keys and f"PARTITION BY {', '.join(key.sql for key in keys)}", terms and f"ORDER BY {', '.join(terms)}"]
    over = f" OVER ({' '.join(clause for clause in (*clauses, frame) if isinstance(clause, str) and clause)})"
    name = function.name.lower().replace("denserank", "dense_rank")
    if name in _RANKS and not function.expressions:
        return TypedSql(f"{name}(){over}", _RANKS[name])
    if name == "ntile" and len(function.expressions) == 1:
        return TypedSql(f"ntile({reader.read(function.expressions[0]).whole('a number of tiles')}){over}", "BIGINT")
    if name.removesuffix("inframe") in ("lag", "lead") and 1 <= len(function.expressions) <= 3:
        arguments = [reader.read(node) for node in function.expressions]
        if name.endswith("inframe") and not _reaches(frame, name, arguments[1].literal if arguments[1:] else 1):
            raise Unsupported(f"{function.name} in this frame", f"write ROWS {_WHOLE_FRAME}")
        return _shifted(reader, name.removesuffix("inframe"), arguments, over)
    return reader.aggregate(function, over)


def sort_keys(on: TypeResolver, value: TypedSql, term: exp.Expr) -> list[TypedSql]:
    """Returns the keys that sort `value` as ClickHouse does: NaN stands between the numbers and NULL."""
    if term.args.get("desc"):
        on.require_order(value)
    if not value.nan:
        return [on.sortable(value)]
    if bool(term.args.get("desc")) == bool(term.args.get("nulls_first")):
        return [value]
    return [on.sortable(value), value] if value.nullable else [on.sortable(value)]


def order_term(sql: str, term: exp.Expr) -> str:
    only(term, "this", "desc", "nulls_first")
    return sql + " DESC" * bool(term.args.get("desc")) + " NULLS FIRST" * bool(term.args.get("nulls_first"))


def _parts(reader: ExpressionReader, node: exp.Window) -> dict[str, list[exp.Expr]]:
    """Returns a window's clauses: its own, over those of the window that it names."""
    windows = [node]
    while base := windows[0].args.get("alias"):
        if base.name not in reader.names.windows or len(windows) > len(reader.names.windows):
            raise FlowletsError(f"unknown window {base.name!r}")
        windows.insert(0, reader.names.windows[base.name])
    parts: dict[str, list[exp.Expr]] = {}
    for window in windows:
        only(window, "this", "alias", "over", "partition_by", "order", "spec")
        order, spec = window.args.get("order"), window.args.get("spec")
        own = {"partition_by": window.args.get("partition_by"), "order": order and order.expressions}
        parts |= {key: part for key, part in {**own, "spec": spec and [spec]}.items() if part}
    return parts


def _frame(reader: ExpressionReader, spec: exp.Expr) -> str:
    def bound(key: str) -> str:
        edge = spec.args.get(key) or "CURRENT ROW"
        distance = edge if isinstance(edge, str) else reader.read(edge).sql
        return f"{distance.upper() if isinstance(edge, str) else distance} {spec.text(f'{key}_side').upper()}".strip()

    only(spec, "kind", "start", "start_side", "end", "end_side")
    return f"{spec.text('kind').upper()} BETWEEN {bound('start')} AND {bound('end')}"


def _reaches(frame: str, name: str, offset: object) -> bool:
    """Tells whether the frame holds the row that lag or lead wants. DuckDB's look past the frame."""
    edges = _AROUND.fullmatch(frame or "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW")
    if not edges or not (reach := edges["before" if name.startswith("lag") else "after"]):
        return False
    return reach == "UNBOUNDED" or (frame.startswith("ROWS") and isinstance(offset, int) and 0 <= offset <= int(reach))


def _shifted(reader: ExpressionReader, name: str, arguments: list[TypedSql], over: str) -> TypedSql:
    on, value = reader.on, arguments[0]
    offset = arguments[1] if arguments[1:] else literal(1)
    missing = arguments[2] if arguments[2:] else on.default(value)
    shifted = on.like(value, f"{name}({{0}}, {{1}}, {{2}})", value, offset, missing, type=value.type, fixed=False)
    return shifted.but(sql=shifted.sql + over)
