"""Translates a query's WITH, FROM and set operations. The order of rows travels as hidden columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

from sqlglot import exp

from flowlets.engines.spark.translate import (
    calls,  # noqa: F401  (they add their translators)
    operators,  # noqa: F401  (they add their translators)
)
from flowlets.engines.spark.translate.context import RunSettings, ScopeColumn, TranslationContext, only, refusal
from flowlets.engines.spark.translate.expressions import NULL, translate
from flowlets.engines.spark.translate.joins import joined
from flowlets.engines.spark.translate.ordering import Term
from flowlets.engines.spark.translate.selects import CLAUSES, SelectTranslator
from flowlets.engines.spark.translate.tables import SparkRows, SparkTable, select_list
from flowlets.engines.spark.translate.types import spark_type
from flowlets.engines.spark.translate.values import NotPortable, SparkValue, name
from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import OrderKey
from flowlets.model.tables import HIDDEN, Column
from flowlets.model.types import is_list, item_type

Tables = Mapping[str, SparkTable]  # by lower-case name

_SELECT = ("expressions", "from_", "joins", "where", "group", "having", "qualify", "distinct", "windows")


class Queries:
    """Translates one query, and those inside it."""

    def __init__(self, setting: RunSettings, values: Mapping[str, str | None]) -> None:
        self._setting, self._values = setting, values
        self._numbers = count(1)
        self.definitions: list[str] = []  # of its CTEs, which all go before the query

    def table(self, query: Tree, tables: Tables, outer: TranslationContext | None = None) -> SparkTable:
        tables = self._with(query, tables)
        context = TranslationContext(
            self._setting, self._values, lambda inner, around: self._subquery(inner, tables, around), outer=outer
        )
        if isinstance(query, exp.Select):
            only(query, *_SELECT, *CLAUSES)
            source = query.args.get("from_")
            rows = self._rows(source.this, tables, context) if source else None
            for join in query.args.get("joins") or ():
                rows = rows and self._joined(rows, join, tables, context)
            return SelectTranslator(query, rows, context).table()
        if isinstance(query, exp.SetOperation):
            table = self._set(query, tables, context)
        elif isinstance(query, exp.Subquery):
            only(query, "this", "alias", *CLAUSES)
            table = self.table(query.this, tables, outer)
        elif isinstance(query, exp.Values):
            table = self._listed(query, context)
        else:
            raise refusal(query)
        if not any(query.args.get(key) for key in ("order", "limit", "offset")):
            return table
        return SelectTranslator(query, table.rows(self._alias()), context).table()

    def _alias(self) -> str:
        return f"t{next(self._numbers)}"

    def _with(self, query: Tree, tables: Tables) -> Tables:
        if not (clause := query.args.get("with_")):
            return tables
        if clause.recursive:
            raise NotPortable("WITH RECURSIVE")
        for cte in clause.expressions:
            table, own = self.table(cte.this, tables), f"with_{next(self._numbers)}"
            if names := cte.alias_column_names:
                table = SelectTranslator(exp.Subquery(), table.rows(self._alias(), "", names), self._bare()).table()
            self.definitions.append(f"{own} AS {table.sql}")
            tables = {**tables, cte.alias.lower(): table._replace(sql=own)}
        return tables

    def _bare(self) -> TranslationContext:
        return TranslationContext(self._setting, self._values, lambda inner, around: self._subquery(inner, {}, around))

    def _subquery(self, query: Tree, tables: Tables, outer: TranslationContext) -> SparkValue:
        table = self.table(query, tables, outer)
        first = table.columns[0]
        return SparkValue(f"(SELECT {name(first.name)} FROM {table.sql})", first.type)

    def _rows(self, node: Tree, tables: Tables, context: TranslationContext) -> SparkRows:
        known_as = node.alias
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            only(node, "this", "alias")
            table, known_as = tables[node.name.lower()], node.alias_or_name
        elif (items := _spread_by(node)) is not None:
            label = "unnest" if isinstance(node, exp.Unnest) else node.this.name.lower()
            column = exp.Alias(this=trees.call("unnest", items), alias=trees.name(label))
            table = SelectTranslator(exp.Select(expressions=[column]), None, context).table()
        else:
            table = self.table(node, tables, context.outer)
        return table.rows(self._alias(), known_as, node.alias_column_names)

    def _joined(self, left: SparkRows, join: exp.Join, tables: Tables, context: TranslationContext) -> SparkRows:
        node = join.this
        if not (isinstance(node, exp.Unnest) and node.find(exp.Column)):
            return joined(left, self._rows(node, tables, context), join, context)
        items, alias = translate(_spread_by(node) or node, replace(context, fields=left.fields)), self._alias()
        if join.side or join.args.get("on") or not is_list(items.type):
            raise refusal(join)
        label = next(iter(node.alias_column_names), "unnest")
        field = ScopeColumn(node.alias.lower(), label, SparkValue(f"{alias}.item", item_type(items.type)))
        sql = f"{left.sql} JOIN LATERAL posexplode({items.sql}) AS {alias}(at, item)"
        return SparkRows(sql, [*left.fields, field], [*left.arrival, Term(SparkValue(f"{alias}.at", "INTEGER"))])

    def _listed(self, values: exp.Values, context: TranslationContext) -> SparkTable:
        rows = [[translate(cell, context) for cell in row.expressions] for row in values.expressions]
        columns = [Column(f"col{at}", context.shared_type(cells)) for at, cells in enumerate(zip(*rows, strict=True))]
        selects = []
        for number, row in enumerate(rows):
            cells = [(key, context.cast(cell, to).sql) for cell, (key, to) in zip(row, columns, strict=True)]
            selects.append(f"SELECT {select_list([*cells, (f'{HIDDEN}by', str(number))])}")
        return SparkTable(f"({' UNION ALL '.join(selects)})", columns, [OrderKey(f"{HIDDEN}by", "INTEGER")])

    def _set(self, query: exp.SetOperation, tables: Tables, context: TranslationContext) -> SparkTable:
        only(query, "this", "expression", "distinct", "by_name", *CLAUSES)
        if isinstance(query, exp.Intersect) and isinstance(query.this, exp.Union | exp.Except):
            raise NotPortable("INTERSECT after UNION or EXCEPT", "put brackets round the part that comes first")
        sides = [self.table(side, tables, context.outer).rows(self._alias()) for side in (query.this, query.expression)]
        cells = _lined_up(sides, by_name=bool(query.args.get("by_name")))
        columns = [Column(key, context.shared_type(pair)) for key, pair in cells]
        appends = isinstance(query, exp.Union) and not query.args.get("distinct")
        terms = [(side, term) for side, rows in enumerate(sides) for term in rows.arrival] if appends else []
        order = [OrderKey(f"{HIDDEN}by{at:02}", term.by.type, *term[1:]) for at, (_, term) in enumerate(terms)]
        selects = []
        for side, rows in enumerate(sides):
            listed = [
                (key, context.cast(pair[side], to).sql) for (key, to), (_, pair) in zip(columns, cells, strict=True)
            ]
            listed += [(f"{HIDDEN}side", str(side))] * bool(terms)
            listed += [
                (key.name, term.by.sql if owner == side else f"CAST(NULL AS {spark_type(key.type)})")
                for key, (owner, term) in zip(order, terms, strict=True)
            ]
            selects.append(f"SELECT {select_list(listed)} FROM {rows.sql}")
        word = f" {query.key.upper()}{'' if query.args.get('distinct') else ' ALL'} "
        return SparkTable(
            f"({word.join(selects)})", columns, [OrderKey(f"{HIDDEN}side", "INTEGER"), *order] if terms else []
        )


def _spread_by(node: Tree) -> Tree | None:
    """Find the list whose items a table function gives."""
    if isinstance(node, exp.Unnest) and len(node.expressions) == 1 and not node.args.get("offset"):
        items: Tree = node.expressions[0].copy()
        return items
    if isinstance(node, exp.Table) and functions.called(node.this) in ("range", "generate_series"):
        only(node, "this", "alias")
        return trees.call(node.this.name, *node.this.copy().expressions)
    return None


def _lined_up(sides: Sequence[SparkRows], *, by_name: bool) -> list[tuple[str, list[SparkValue]]]:
    """Pair each column of a set operation with its value on either side."""
    left, right = (rows.fields for rows in sides)
    if not by_name:
        return [(ours.name, [ours.value, theirs.value]) for ours, theirs in zip(left, right, strict=True)]
    values = [{column.name.lower(): column.value for column in fields} for fields in (left, right)]
    names = [col.name for col in (*left, *(column for column in right if column.name.lower() not in values[0]))]
    return [(key, [side.get(key.lower(), NULL) for side in values]) for key in names]
