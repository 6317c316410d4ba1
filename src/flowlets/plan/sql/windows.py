"""Finds the windows of a SQL step whose values depend on the order of rows that tie, and gives those rows an order."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from flowlets.ir import functions
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import SortKey
from flowlets.ops.aggregate import order_input
from flowlets.plan.sql.positions import NoPosition
from flowlets.plan.sql.relation import SETTLED, is_grouped, keeps_order

_ROW_BY_ROW = ("row_number", "lag", "lead", "ntile")  # they take no notice of frames or peers
_PICKING = ("first_value", "last_value", "nth_value", "fill", *functions.ORDER_SENSITIVE)
_PARTS = ("partition_by", "order", "spec")


def spell_out_windows(select: exp.Select) -> None:
    """Write each window of the WINDOW clause where it is used, since each use may need its own order."""
    named: dict[str, Tree] = {}
    defined = select.args.pop("windows", None) or []
    used = [window for window in select.find_all(exp.Window) if window.find_ancestor(exp.Select) is select]
    for window in (*defined, *used):
        if base := named.get(window.alias.lower()):
            for part in _PARTS:
                window.set(part, window.args.get(part) or base.copy().args.get(part))
            window.set("alias", None)
        if isinstance(window.this, exp.Identifier):
            named[window.name.lower()] = window


def window_call(window: Tree) -> Tree:
    """Find the function that a window computes."""
    call: Tree = window.this
    while isinstance(call, exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup):
        call = call.this
    return call


def has_ties(window: Tree) -> bool:
    """Tell whether the order among a window's peers can change its value."""
    name = functions.called(window_call(window))
    if name in functions.RANKS or window.meta.get(SETTLED):
        return False
    return name in _ROW_BY_ROW or name in _PICKING or (_counts_rows(window) and not _spans_partition(window))


def is_streamed(select: Tree, windows: Sequence[Tree]) -> bool:
    """Tell whether the windows only number rows that come in order, which the engine does as they come."""
    source = select.args.get("from_")
    if not source or is_grouped(select) or select.args.get("joins") or select.args.get("where"):
        return False
    return keeps_order(source.this) and all(
        functions.called(window.this) == "row_number" and not any(map(window.args.get, _PARTS)) for window in windows
    )


def break_window_ties(window: Tree, keys: Sequence[SortKey]) -> None:
    """Add `keys` to the window's order. Where that would part peers that share a frame, add them to its function's."""
    call = window_call(window)
    name, spec = functions.called(call), window.args.get("spec")
    excluded = spec.text("exclude").upper() if spec else ""
    if name == "fill" or (_counts_rows(window) and excluded in ("GROUP", "TIES")):
        raise NoPosition
    terms = window.args["order"].expressions if window.args.get("order") else []
    has_own_order = bool(call.find(exp.Order, exp.Distinct))
    takes_an_end = not spec and not has_own_order and not window.this.find(exp.IgnoreNulls)
    if name == "last_value" and takes_an_end:  # that is the last of the row's peers, which a partition finds sooner
        window.set("partition_by", [*(window.args.get("partition_by") or ()), *(term.this for term in terms)])
        window.set("order", None)
        window.set(
            "spec",
            exp.WindowSpec(
                kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", end="UNBOUNDED", end_side="FOLLOWING"
            ),
        )
        terms = []
    if name in ("first_value", "last_value") and takes_an_end:
        may_part_peers = True
    else:
        may_part_peers = name in _ROW_BY_ROW or _counts_rows(window) or (_spans_partition(window) and not excluded)
    if has_own_order and (name in _PICKING or name in _ROW_BY_ROW):
        order_input(call, keys)
    elif not may_part_peers:
        given = [SortKey(term.this, bool(term.args.get("desc")), bool(term.args.get("nulls_first"))) for term in terms]
        order_input(call, [*given, *keys])
    if may_part_peers and keys and (_counts_rows(window) or not has_own_order):
        window.set("order", exp.Order(expressions=[*terms, *(key.tree() for key in keys)]))
    window.meta[SETTLED] = call.meta[SETTLED] = True


def _counts_rows(window: Tree) -> bool:
    spec = window.args.get("spec")
    return spec is not None and spec.text("kind").upper() == "ROWS"


def _spans_partition(window: Tree) -> bool:
    spec = window.args.get("spec")
    return spec is not None and all(str(spec.args.get(end)).upper() == "UNBOUNDED" for end in ("start", "end"))
