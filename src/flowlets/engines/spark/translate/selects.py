"""Translates one SELECT, from its list of columns to its LIMIT."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from flowlets.engines.spark.translate.context import TranslationContext, only, refusal
from flowlets.engines.spark.translate.expressions import condition, translate
from flowlets.engines.spark.translate.ordering import Term, order_by
from flowlets.engines.spark.translate.tables import SparkRows, SparkTable, numbered, select_list
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, name
from flowlets.engines.spark.translate.windows import term
from flowlets.ir import functions
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.relation import OrderKey
from flowlets.model.tables import HIDDEN, Column
from flowlets.model.types import item_type

CLAUSES = ("with_", "order", "limit", "offset")

_KEPT = f"{HIDDEN}kept"


class SelectTranslator:
    """Translates `shape`: a SELECT, or any query of which only the ORDER BY and LIMIT remain to apply to `rows`."""

    def __init__(self, shape: Tree, rows: SparkRows | None, context: TranslationContext) -> None:
        self._shape, self._rows = shape, rows
        self._listed = shape.expressions if isinstance(shape, exp.Select) else [exp.Star()]
        self._clause = (shape.args if isinstance(shape, exp.Select) else {}).get
        self._lists: list[str] = []  # what unnest() spreads
        self._grouped = bool(self._clause("group") or self._clause("having")) or any(map(_aggregates, self._listed))
        self._context = replace(
            context,
            fields=rows.fields if rows else (),
            arrival=rows.arrival if rows else (),
            aliases={
                projection.alias.lower(): projection.this
                for projection in self._listed
                if isinstance(projection, exp.Alias)
            },
            windows={window.name.lower(): window for window in self._clause("windows") or ()},
            spread=None
            if self._grouped or any(projection.find(exp.Window) for projection in self._listed)
            else self._spread,
        )
        self._cells = [cell for projection in self._listed for cell in self._expanded(projection)]

    def table(self) -> SparkTable:
        keys, distinct = self._group_keys(), self._clause("distinct")
        order = self._stated_order()
        if self._grouped or (distinct and not distinct.args.get("on")):
            order += [Term(value) for _, value, _ in self._cells] if self._is_cut() else []
        else:
            order += [*self._context.arrival, *([Term(SparkValue("spread.at", "INTEGER"))] if self._lists else [])]
        if distinct and not distinct.args.get("on") and {key.by for key in order} - {cell[1] for cell in self._cells}:
            raise NotPortable("SELECT DISTINCT in the order of something that it does not select")
        names = numbered(cell[0] for cell in self._cells)
        hidden = [OrderKey(f"{HIDDEN}by{at:02}", key.by.type, *key[1:]) for at, key in enumerate(order)]
        cells = [(key, cell[1].sql) for key, cell in zip(names, self._cells, strict=True)]
        cells += [(key.name, sort.by.sql) for key, sort in zip(hidden, order, strict=True)]
        sql = self._filtered(cells, keys, order)
        columns = [Column(key, cell[1].type) for key, cell in zip(names, self._cells, strict=True)]
        table = SparkTable(f"({sql})", columns, hidden)
        if cut := self._cut():
            rows = table.rows("t")
            return table._replace(sql=f"(SELECT * FROM {rows.sql}{order_by(rows.arrival)}{cut})")
        return table

    def _filtered(self, cells: list[tuple[str, str]], keys: Sequence[str], order: Sequence[Term]) -> str:
        distinct, qualify, context = self._clause("distinct"), self._clause("qualify"), self._context
        kept = condition(qualify.this, context) if qualify else None
        if on := distinct and distinct.args.get("on"):
            if qualify or self._grouped or self._lists:
                raise NotPortable("DISTINCT ON beside GROUP BY, QUALIFY or unnest()", "give it a step of its own")
            partition = ", ".join(self._item(node).sql for node in (on.expressions or [on]))
            kept = f"row_number() OVER (PARTITION BY {partition}{order_by(order) or ' ORDER BY NULL'}) = 1"
        word = "SELECT DISTINCT" if distinct and not on else "SELECT"
        if kept is None:
            return f"{word} {select_list(cells)}{self._tail(keys)}"
        inner = f"SELECT {select_list([*cells, (_KEPT, kept)])}{self._tail(keys)}"
        return f"{word} {', '.join(name(key) for key, _ in cells)} FROM ({inner}) WHERE {name(_KEPT)}"

    def _tail(self, keys: Sequence[str]) -> str:
        context = replace(self._context, spread=None)
        sql = f" FROM {self._rows.sql}" if self._rows else " FROM (SELECT 1)" * bool(self._lists)
        if self._lists:
            zipped = ", ".join(f"coalesce({sql}, array())" for sql in self._lists)
            sql += f" LATERAL VIEW posexplode(arrays_zip({zipped})) spread AS at, items"
        if where := self._clause("where"):
            sql += f" WHERE {condition(where.this, context)}"
        if keys:
            sql += f" GROUP BY {', '.join(keys)}"
        if having := self._clause("having"):
            return f"{sql} HAVING {condition(having.this, self._after_grouping(having.this))}"
        is_bare = self._grouped and not keys and not any(map(_aggregates, self._listed))
        return sql + " HAVING count(*) >= 0" * is_bare

    def _after_grouping(self, tree: Tree) -> TranslationContext:
        """Resolve names after GROUP BY: outside an aggregate, one that is not a key means the alias."""
        context = self._context
        for column in tree.find_all(exp.Column):
            alias = context.aliases.get(column.name.lower())
            if alias and not column.table and _aggregates(alias) and not _is_aggregated(column, tree):
                hidden = f"{HIDDEN}{column.name.lower()}"
                context = replace(context, aliases={**context.aliases, hidden: alias})
                column.set("this", exp.Identifier(this=hidden, quoted=True))
        return context

    def _spread(self, items: SparkValue) -> SparkValue:
        if items.sql not in self._lists:
            self._lists.append(items.sql)
        return SparkValue(f"spread.items.`{self._lists.index(items.sql)}`", item_type(items.type))

    def _expanded(self, item: Tree) -> list[tuple[str, SparkValue, Tree | None]]:
        """List an item's columns, each with its name, and its expression if it is not from a *."""
        star = item.this if isinstance(item, exp.Column) else item
        if not isinstance(star, exp.Star):
            label = item.alias_or_name if isinstance(item, exp.Alias | exp.Column) else to_sql(item.copy())
            return [(label, translate(item.unalias(), self._context), item)]
        only(star, "except_", "replace", "rename")
        table = item.table.lower() if isinstance(item, exp.Column) else None
        fields = [
            column for column in self._context.fields if (column.table == table if table else not column.shadowed)
        ]
        if not fields:
            raise refusal(item)
        left_out = {(column.text("table").lower(), column.name.lower()) for column in star.args.get("except_") or ()}
        replaced = {
            alias.alias.lower(): translate(alias.this, self._context) for alias in star.args.get("replace") or ()
        }
        renamed = {alias.this.name.lower(): alias.alias for alias in star.args.get("rename") or ()}
        return [
            (renamed.get(column.name.lower(), column.name), replaced.get(column.name.lower(), column.value), None)
            for column in fields
            if not left_out & {("", column.name.lower()), (column.table, column.name.lower())}
        ]

    def _item(self, node: Tree, *, by_name: bool = True) -> SparkValue:
        """Resolve an item of GROUP BY or ORDER BY, where a number is a position in the select list."""
        if isinstance(node, exp.Literal) and node.is_int:
            return self._cells[int(node.name) - 1][1]
        # An op orders by its input's hidden columns, whose names its own may reuse.
        bare = by_name and isinstance(node, exp.Column) and not node.table and not node.name.startswith(HIDDEN)
        named = (value for label, value, _ in self._cells if bare and label.lower() == node.name.lower())
        return next(named, None) or translate(node, self._after_grouping(node) if by_name else self._context)

    def _group_keys(self) -> list[str]:
        if not (group := self._clause("group")):
            return []
        only(group, "expressions", "all")
        listed = [
            key for node in group.expressions for key in (node.expressions if isinstance(node, exp.Tuple) else [node])
        ]
        keys = [self._item(node, by_name=False) for node in listed]
        if group.args.get("all"):
            keys = [
                value
                for _, value, tree in self._cells
                if tree is None or (tree.find(exp.Column) and not _aggregates(tree) and not self._uses_aggregate(tree))
            ]
        return ["'constant'" if key.constant is not None else key.sql for key in keys]

    def _uses_aggregate(self, tree: Tree) -> bool:
        names = (column.name for column in tree.find_all(exp.Column) if not self._context.find(column.name))
        return any(_aggregates(self._context.aliases.get(named.lower()) or exp.Null()) for named in names)

    def _stated_order(self) -> list[Term]:
        order = self._shape.args.get("order")
        terms = order.expressions if order else []
        if terms and isinstance(terms[0].this, exp.Var):  # ORDER BY ALL
            return [term(terms[0], value) for _, value, _ in self._cells]
        return [term(ordered, self._item(ordered.this)) for ordered in terms]

    def _is_cut(self) -> bool:
        return any(self._shape.args.get(key) for key in ("order", "limit", "offset"))

    def _cut(self) -> str:
        sql = ""
        for key in ("limit", "offset"):
            if part := self._shape.args.get(key):
                only(part, "expression")
                count = translate(part.expression, self._context).constant or ""
                if not count.isdigit():
                    raise refusal(part)
                if int(count) < 2**30:
                    sql += f" {key.upper()} {count}"
                elif key == "offset" or int(count) < 2**60:
                    raise NotPortable(f"a limit or offset of {int(count):,} rows", "keep it under a billion")
        return sql


def _aggregates(tree: Tree) -> bool:
    """Tell whether `tree` holds an aggregate of this query's groups."""
    nodes = tree.walk(prune=lambda node: isinstance(node, exp.Query))
    return any(functions.called(node) in functions.AGGREGATES and not _is_window(node) for node in nodes)


def _is_window(call: Tree) -> bool:
    while call.parent and call.arg_key == "this" and isinstance(call.parent, exp.Filter | exp.IgnoreNulls):
        call = call.parent
    return isinstance(call.parent, exp.Window) and call.arg_key == "this"


def _is_aggregated(column: Tree, top: Tree) -> bool:
    while column is not top and column.parent:
        column = column.parent
        if isinstance(column, exp.Filter | exp.Query) or functions.called(column) in functions.AGGREGATES:
            return True
    return False
