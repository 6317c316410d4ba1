"""Makes a relation of a query over named streams, and carries hidden columns through it.

sqlglot analyses the query; the engine runs its text.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.arg_max import quick_sql
from flowlets.ir.carrying import Carried, Carrier
from flowlets.ir.dialect import Tree
from flowlets.ir.ordering import numbering, view
from flowlets.ir.relation import OrderKey, OrderUse, Relation, content_key
from flowlets.ir.scope import Scope, may_become_a_join
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, ORDINAL, Column
from flowlets.plan.sql.reads import cte_of, stream_tables

SETTLED = "has no ties"  # in the meta of a call or window whose rows have been given a total order

_REORDERING = ("group", "distinct", "joins", "qualify", "having", "laterals", "pivots", "sample")


class DuplicateColumn(FlowletsError):
    """A query gives two columns of one name."""


def sql_relation(
    text: str, query: Tree, streams: Mapping[str, Relation], scope: Scope, names: Sequence[str] = ()
) -> Relation:
    """Make the relation of a query.

    `query` is the tree of `text`, which reads `streams` by name. Its first columns take `names`.
    """
    inputs, calls = list(streams.values()), list(query.find_all(exp.Func, exp.TableSample))
    ordered = keeps_order(query)
    order_use = _order_use(query)
    # Random rows are drawn once, however often the query names them.
    views = ", ".join(
        f"{quote_name(name)} AS {'' if rows.random else 'NOT '}MATERIALIZED "
        + view(rows, [] if order_use == "none" or rows.in_order else rows.sorts())
        for name, rows in streams.items()
    )
    renamed = f" AS step({', '.join(map(quote_name, names))})" if names else ""
    # As a subquery it cannot write, whatever it holds.
    body = f"{f'WITH {views} ' if views else ''}SELECT * FROM (\n{text}\n){renamed}"
    columns = scope.describe(f"SELECT * FROM ({body})", inputs)
    if not _only_hands_on(query):
        _refuse_renamed(columns[len(names) :], text, inputs)
    # Rows in no order are put in that of their values, so that every run gives the same.
    sql = f"{numbering(columns, by_value=not ordered)} FROM ({body})"
    named = Counter(table.name.lower() for table in stream_tables(query))
    random = any(map(functions.is_random, calls))
    return Relation(
        key=content_key(sql, scope.identity() if random else None),
        columns=columns,
        order=(OrderKey(ORDINAL, "BIGINT"),),
        sql=sql,
        tree=query,
        inputs=tuple(inputs),
        streams=streams,
        rereads=tuple(named[name.lower()] for name in streams),
        order_use=order_use,
        sorted_by_value=not ordered,
        values=scope.values_in(sql),
        in_order=ordered and scope.backend.keeps_order,
        random=random or any(relation.random for relation in inputs),
        reads_clock=any(map(functions.reads_clock, calls)) or any(relation.reads_clock for relation in inputs),
        place=scope.place,
        label=scope.label,
    )


def rewritten(step: Relation, query: Tree, streams: Mapping[str, Relation], scope: Scope) -> Relation:
    """Build a SQL step again from a changed tree.

    Its columns keep their names, which the engine made from the old text.
    """
    scope.bound.update(step.values)
    scope = replace(scope, place=step.place, label=step.label)
    names = [column.name for column in step.columns]
    made = sql_relation(quick_sql(query), query, read_by(query, streams), scope, names)
    return replace(made, unrepeatable=step.unrepeatable)


def read_by(query: Tree, streams: Mapping[str, Relation]) -> dict[str, Relation]:
    read = {table.name.lower() for table in stream_tables(query)}
    return {name: rows for name, rows in streams.items() if name.lower() in read}


def aggregate_calls(select: Tree) -> list[exp.Anonymous]:
    """List the aggregates of this very SELECT: not those of a subquery, nor those with an OVER."""
    calls = [call for call in select.find_all(exp.Anonymous) if functions.called(call) in functions.AGGREGATES]
    return [call for call in calls if call.find_ancestor(exp.Select) is select and not _is_windowed(call)]


def clauses_of(node: Tree) -> set[str]:
    """Name the clauses that a node has, as sqlglot does."""
    return {key for key, value in node.args.items() if value}


def is_grouped(query: Tree | None) -> bool:
    return isinstance(query, exp.Select) and bool(
        query.args.get("group") or query.args.get("having") or aggregate_calls(query)
    )


def _is_windowed(call: Tree) -> bool:
    while isinstance(call.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup):
        call = call.parent
    return isinstance(call.parent, exp.Window) and call.arg_key == "this"


def keeps_order(query: Tree) -> bool:
    """Whether the rows come in the author's order, or else in that of what they were read from."""
    if query.args.get("order"):
        return True
    if isinstance(query, exp.Union):
        return not query.args.get("distinct") and keeps_order(query.this) and keeps_order(query.expression)
    if any(query.args.get(clause) for clause in _REORDERING):
        return False
    if isinstance(query, exp.Subquery):
        return keeps_order(query.this)
    if isinstance(query, exp.Table):
        cte = cte_of(query) if isinstance(query.this, exp.Identifier) else None
        return cte is None or (not (cte.parent and cte.parent.args.get("recursive")) and keeps_order(cte.this))
    if not isinstance(query, exp.Select):
        return isinstance(query, exp.Values | exp.Unnest)
    parts = [*query.expressions, *filter(None, [query.args.get("where")])]
    if any(part.find(exp.Window, exp.Query) or may_become_a_join(part) for part in parts):
        return False
    aggregates = any(
        functions.called(call) in functions.AGGREGATES for part in parts for call in part.find_all(exp.Anonymous)
    )
    return not aggregates and (not (source := query.args.get("from_")) or keeps_order(source.this))


def takes_part(query: Tree) -> bool:
    """Tell whether the order of a query's rows decides what comes of it, as with LIMIT, DISTINCT ON and ARRAY(…)."""
    distinct = query.args.get("distinct")
    one_per_key = isinstance(distinct, exp.Distinct) and distinct.args.get("on")
    is_listed = query.parent is not None and functions.called(query.parent) == "array"
    return bool(query.args.get("limit") or query.args.get("offset") or one_per_key or is_listed)


def _order_use(query: Tree) -> OrderUse:
    if any(map(_follows_arrival, query.walk())):
        return "rows"
    return "order" if keeps_order(query) and not query.args.get("order") else "none"


def _follows_arrival(node: Tree) -> bool:
    """Tell whether a node's result depends on the order in which its rows happen to come."""
    if node.meta_get(SETTLED):
        return False
    if isinstance(node, exp.Query):
        return takes_part(node) and not node.args.get("order")
    if isinstance(node, exp.Join):
        return node.method == "POSITIONAL"
    if isinstance(node, exp.WindowSpec):
        return node.text("kind").upper() == "ROWS" and not (node.parent and node.parent.meta_get(SETTLED))
    name = functions.called(node)
    return name in functions.ORDER_SENSITIVE or (name in functions.WINDOWS and name not in functions.RANKS)


def _only_hands_on(query: Tree) -> bool:
    """Whether it is SELECT * FROM (…), of whose columns DuckDB itself numbers those that share a name."""
    is_star = isinstance(query, exp.Select) and query.expressions == [exp.Star()]
    return (
        is_star and clauses_of(query) == {"expressions", "from_"} and isinstance(query.args["from_"].this, exp.Subquery)
    )


def _refuse_renamed(columns: tuple[Column, ...], text: str, inputs: list[Relation]) -> None:
    """Refuse two columns of one name. In a subquery DuckDB calls a second `id` by the name `id_1`."""
    names = {column.name.lower() for column in columns}
    for col in columns:
        if not (copy := re.fullmatch(r"(.+)_[0-9]+", col.name)) or copy[1].lower() not in names:
            continue
        if col.name.lower() not in text.lower() and not any(rows.find(col.name) for rows in inputs):
            raise DuplicateColumn(f"the query gives two columns named {copy[1]!r}", "give one an alias, or EXCLUDE it")


_PLAIN_TABLE = {"this", "alias"}


class SqlCarrier(Carrier):
    """Carries hidden columns through SQL steps as well as ops."""

    def through_sql(self, step: Relation) -> Carried | None:
        if step.streams is None or step.tree is None:
            return None
        query, streams = step.tree.copy(), dict(step.streams)
        carried = self._out_of(query, streams)
        return carried and carried._replace(rows=rewritten(step, query, streams, self.scope))

    def into(self, select: Tree, table: Tree, streams: dict[str, Relation]) -> tuple[Carried, str] | None:
        """Change `table`, which `select` reads, so that it has the hidden columns. Also returns its alias.

        The streams that this takes are added to `streams`. After None, the tree is not to be used.
        """
        alias = table.alias_or_name or f"{HIDDEN}table"
        extras = clauses_of(table) - _PLAIN_TABLE
        if extras or table.alias_column_names:
            return None
        named = exp.TableAlias(this=trees.name(alias))
        if isinstance(table, exp.Subquery):
            table.set("alias", named)
            carried = self._out_of(table.this, streams)
        elif not (isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)):
            return None
        elif cte := cte_of(table):
            if cte.alias_column_names or (cte.parent and cte.parent.args.get("recursive")):
                return None
            table.set("alias", named)
            carried = self._out_of(own_copy(table), streams)
        elif carried := self.carry(stream_named(streams, table.name)):
            streams[name := f"{HIDDEN}{len(streams)}"] = carried.rows
            table.replace(exp.Table(this=trees.name(name), alias=named))
        if not carried or sees_whole_rows(select, None if alias.lower() in carried.origins else alias.lower()):
            return None
        hide_from_stars(select, alias, carried.hidden)
        return carried, alias

    def _out_of(self, select: Tree, streams: dict[str, Relation]) -> Carried | None:
        """Change a SELECT so that it gives the hidden columns of its FROM, last."""
        source = select.args.get("from_")
        if not isinstance(select, exp.Select) or not source or is_grouped(select) or select.args.get("distinct"):
            return None
        if not (found := self.into(select, source.this, streams)):
            return None
        carried, alias = found
        origins = _origins(select, alias, carried.origins)
        trees.add_columns(select, {name: trees.column(name, alias) for name in carried.hidden})
        return carried._replace(origins=origins)


def stream_named(streams: Mapping[str, Relation], name: str) -> Relation:
    return next(rows for known, rows in streams.items() if known.lower() == name.lower())


def own_copy(table: Tree) -> Tree:
    """Make a table that names a CTE read a copy of it, which can be changed without harm to other readers."""
    assert isinstance(table, exp.Table)
    cte = cte_of(table)
    assert cte and cte.parent
    name = trees.name(f"{HIDDEN}{cte.alias}:{len(cte.parent.expressions)}")
    twin = exp.CTE(this=cte.this.unnest().copy(), alias=exp.TableAlias(this=name))
    cte.parent.set(
        "expressions", [kept for old in cte.parent.expressions for kept in ([twin, old] if old is cte else [old])]
    )
    table.set("this", name.copy())
    body: Tree = twin.this
    return body


def hide_from_stars(select: Tree, alias: str, hidden: Sequence[str]) -> None:
    """Keep a table's hidden columns out of the stars of the SELECT that reads it."""
    for star in _stars_over(select, alias):
        star.set("except_", [*(star.args.get("except_") or ()), *map(trees.column, hidden)])


def _stars_over(select: Tree, alias: str) -> list[exp.Star]:
    stars = [node.this if _is_of(node, alias) else node for node in select.expressions]
    return [star for star in stars if isinstance(star, exp.Star)]


def _is_of(node: Tree, alias: str) -> bool:
    return isinstance(node, exp.Column) and node.table.lower() in ("", alias.lower()) and not node.db


def _origins(select: Tree, alias: str, below: Mapping[str, str]) -> dict[str, str]:
    origins: dict[str, str] = {}
    for star in _stars_over(select, alias):
        changed = [item for key in ("except_", "replace", "rename") for item in star.args.get(key) or ()]
        gone = {node.name.lower() for item in changed for node in (item.args.get("alias"), item.this, item) if node}
        origins |= {name: origin for name, origin in below.items() if name not in gone}
    for child in select.expressions:
        if _is_of(value := child.unalias(), alias) and value.name.lower() in below:
            origins[child.alias_or_name.lower()] = below[value.name.lower()]
    return origins


def sees_whole_rows(select: Tree, row_name: str | None) -> bool:
    """Tell whether more columns in a table could change what the query gives. `row_name` names its row, as a struct."""
    for node in select.walk(prune=lambda node: isinstance(node, exp.With)):
        if isinstance(node, exp.Column) and not node.table and node.name.lower() == row_name:
            return True
        if _stands_for_columns(node) and node.find_ancestor(exp.Select) is select:
            return True
    return False


def _stands_for_columns(node: Tree) -> bool:
    if isinstance(node, exp.Star) and node.parent:
        holder = node.parent.parent if isinstance(node.parent, exp.Column) else node.parent
        return holder is not None and not isinstance(holder, exp.Select) and functions.called(holder) != "count"
    if isinstance(node, exp.Pivot):
        return not node.this
    return functions.called(node) in ("columns", "unpack") or isinstance(node, exp.PositionalColumn)
