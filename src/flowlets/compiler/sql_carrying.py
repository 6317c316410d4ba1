"""Takes hidden columns through SQL steps, their subqueries and their CTEs."""

from __future__ import annotations

from collections.abc import Mapping

from sqlglot import exp

from flowlets.compiler.sql_reads import cte_of
from flowlets.compiler.sql_relation import clauses_of, is_grouped, rewritten
from flowlets.model.tables import HIDDEN
from flowlets.ops import functions, trees
from flowlets.ops.carrying import Carried, Carrier
from flowlets.ops.dialect import Tree
from flowlets.ops.relation import Relation

_PLAIN_TABLE = {"this", "alias"}


class SqlCarrier(Carrier):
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
            carried = self._out_of_cte(cte, table, named, streams)
        elif carried := self.carry(stream_named(streams, table.name)):
            streams[name := f"{HIDDEN}{len(streams)}"] = carried.rows
            table.replace(exp.Table(this=trees.name(name), alias=named))
        if not carried or _sees_whole_rows(select, None if alias.lower() in carried.origins else alias.lower()):
            return None
        for star in _stars_over(select, alias):
            star.set("except_", [*(star.args.get("except_") or ()), *map(trees.column, carried.hidden)])
        return carried, alias

    def _out_of_cte(self, cte: exp.CTE, table: Tree, alias: Tree, streams: dict[str, Relation]) -> Carried | None:
        """Others may read the CTE too, so a copy of it, right before it, gets the columns."""
        clause = cte.parent
        if cte.alias_column_names or not isinstance(clause, exp.With) or clause.recursive:
            return None
        name = f"{HIDDEN}{cte.alias}:{len(clause.expressions)}"
        twin = exp.CTE(this=cte.this.copy(), alias=exp.TableAlias(this=trees.name(name)))
        clause.set(
            "expressions", [each for old in clause.expressions for each in ([twin, old] if old is cte else [old])]
        )
        table.replace(exp.Table(this=trees.name(name), alias=alias))
        return self._out_of(twin.this, streams)

    def _out_of(self, select: Tree, streams: dict[str, Relation]) -> Carried | None:
        """Change a SELECT so that it gives the hidden columns of its FROM, last."""
        source = select.args.get("from_")
        if not isinstance(select, exp.Select) or not source or is_grouped(select) or select.args.get("distinct"):
            return None
        if not (found := self.into(select, source.this, streams)):
            return None
        carried, alias = found
        origins = _origins(select, alias, carried.origins)
        select.set("expressions", [*select.expressions, *(trees.column(name, alias) for name in carried.hidden)])
        return carried._replace(origins=origins)


def stream_named(streams: Mapping[str, Relation], name: str) -> Relation:
    return next(rows for known, rows in streams.items() if known.lower() == name.lower())


def _stars_over(select: Tree, alias: str) -> list[exp.Star]:
    stars = [each.this if _is_of(each, alias) else each for each in select.expressions]
    return [star for star in stars if isinstance(star, exp.Star)]


def _is_of(node: Tree, alias: str) -> bool:
    return isinstance(node, exp.Column) and node.table.lower() in ("", alias.lower()) and not node.db


def _origins(select: Tree, alias: str, below: Mapping[str, str]) -> dict[str, str]:
    origins: dict[str, str] = {}
    for star in _stars_over(select, alias):
        changed = [each for key in ("except_", "replace", "rename") for each in star.args.get(key) or ()]
        gone = {node.name.lower() for each in changed for node in (each.args.get("alias"), each.this, each) if node}
        origins |= {name: origin for name, origin in below.items() if name not in gone}
    for each in select.expressions:
        if _is_of(value := each.unalias(), alias) and value.name.lower() in below:
            origins[each.alias_or_name.lower()] = below[value.name.lower()]
    return origins


def _sees_whole_rows(select: Tree, row_name: str | None) -> bool:
    """Whether more columns in a table could change what the query gives. `row_name` stands for its row, as a struct."""
    for node in select.walk():
        if functions.called(node) in ("columns", "unpack") or isinstance(node, exp.PositionalColumn | exp.Pivot):
            return True
        if isinstance(node, exp.Column) and not node.table and node.name.lower() == row_name:
            return True
        if isinstance(node, exp.Star) and node.parent:
            holder = node.parent.parent if isinstance(node.parent, exp.Column) else node.parent
            if holder and not isinstance(holder, exp.Select) and functions.called(holder) != "count":
                return True
    return False
