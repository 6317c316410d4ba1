"""Gives the rows that a SELECT reads a position each, as sort keys that it can name."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.ordering import value_sorts
from flowlets.ir.relation import Relation, SortKey
from flowlets.ir.scope import Scope, over
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import HIDDEN
from flowlets.plan.sql.reads import cte_of, with_ctes_of
from flowlets.plan.sql.relation import (
    hide_from_stars,
    is_grouped,
    keeps_order,
    own_copy,
    read_by,
    rewritten,
    sees_whole_rows,
    sql_relation,
    stream_named,
    takes_part,
)

POSITION = f"{HIDDEN}position"
_BROUGHT = "brings positions"  # in a table's meta: its hidden columns, if it was changed to have them
_MOST_STEPS = 30  # that positions are carried through, each by a recursion


class NoPosition(Exception):
    """A table's rows have an order that the query cannot be made to name. The tree may be half changed."""


class Positions:
    """Changes a query so that its tables bring their positions as hidden columns.

    A stream's rows, a sorted subquery's and a list's items keep their order. Groups are ordered by their values.
    An earlier SQL step counts as a CTE: to order its joined rows by their values would take every column of them.
    """

    def __init__(self, query: Tree, streams: Mapping[str, Relation], scope: Scope, depth: int = 0) -> None:
        self.streams, self._scope, self._depth = dict(streams), scope, depth
        self._whole: set[str] = set()  # the hidden columns that are known to be BIGINT
        taken = [name.name for name in query.find_all(exp.Identifier) if name.name.startswith(POSITION)]
        self._numbers = count(max((int(name.removeprefix(POSITION)) + 1 for name in taken), default=0))

    def of_input(self, select: Tree, *, twins_may_tie: bool = False) -> list[SortKey]:
        """Give keys that order the joined rows of the FROM. With `twins_may_tie`, equal rows may share theirs."""
        return [key for table in tables_of(select) for key in self.of_table(select, table, twins_may_tie=twins_may_tie)]

    def of_table(self, select: Tree, table: Tree, *, twins_may_tie: bool = False) -> list[SortKey]:
        """Give keys that order one table of `select`."""
        if table.args.get("pivots"):
            return self._by_value(table, table.args["pivots"][-1])
        alias, body = self._aliased(table), body_of(table)
        stream = stream_named(self.streams, table.name) if _is_named(table) and not body else None
        if brought := table.meta_get(_BROUGHT):
            return [SortKey(trees.column(name, alias), *direction) for name, direction in brought.items()]
        is_by_value = stream and stream.sorted_by_value and not _is_like_a_cte(stream)
        if stream and is_by_value and twins_may_tie and not table.alias_column_names:
            return value_sorts(stream, alias)
        if _function_of(table) in ("json_each", "json_tree"):
            return [SortKey(trees.column("id", alias))]
        is_numbered = not body or (keeps_order(table) and not isinstance(table, exp.Lateral))
        is_carried = body is not None and _keeps_rows(body) and not (is_numbered and _unnested(body))
        if not is_carried and not is_numbered:
            return self._by_value(table, table)
        own = [column.name for column in stream.columns] if stream else [] if body else [_function_of(table) or ""]
        is_column = alias.lower() in map(str.lower, (*table.alias_column_names, *own))
        if sees_whole_rows(select, None if is_column else alias.lower()):
            raise NoPosition
        if stream:
            keys = self._into_stream(table, stream)
        elif body and is_carried:
            body = own_copy(table) if _is_named(table) else body
            keys = self._appended(body, self._of_output(body))
            self._whole.update(name for name, key in keys.items() if self.is_row_number(key))
        else:
            keys = self._numbered(table, is_function=not body and not isinstance(table, exp.Values))
        hide_from_stars(select, alias, list(keys))
        if stream:
            table.meta[_BROUGHT] = {name: key[1:] for name, key in keys.items()}
        return [key._replace(by=trees.column(name, alias)) for name, key in keys.items()]

    def is_row_number(self, key: SortKey) -> bool:
        """Tell whether a key that this gave is a rising BIGINT."""
        return isinstance(key.by, exp.Column) and key.by.name in self._whole and not (key.descending or key.nulls_first)

    def column_names(self, query: Tree) -> list[str]:
        """Name the columns of a query that stands inside another."""
        listed = query.selects if isinstance(query, exp.Query) else []
        names = [node.alias_or_name if isinstance(node, exp.Alias | exp.Column) else "" for node in listed]
        if names and all(names) and len({name.lower() for name in names}) == len(names) and not spreads(query):
            return names
        probe = with_ctes_of(query, query.copy())
        try:
            bound = sql_relation(to_sql(probe.copy()), probe, read_by(probe, self.streams), self._scope)
        except FlowletsError:  # it names columns of the query around it
            raise NoPosition from None
        return [column.name for column in bound.columns]

    def _by_value(self, table: Tree, aliased: Tree) -> list[SortKey]:
        alias, given = self._aliased(aliased), aliased.alias_column_names
        if body := aliased is table and body_of(table):
            cte = cte_of(table) if isinstance(table, exp.Table) else None
            given = [*given, *(cte.alias_column_names if cte else [])[len(given) :]]
            listed = body.selects if isinstance(body, exp.Query) and not spreads(body) else []
            names = given if given and len(given) == len(listed) else self.column_names(body)
        else:
            whole = exp.Select(expressions=[exp.Star()], from_=exp.From(this=table.copy()))
            whole.parent = table.parent  # so that it sees the same CTEs
            names = self.column_names(whole)
        return [SortKey(trees.column(name, alias)) for name in (*given, *names[len(given) :])]

    def _into_stream(self, table: Tree, stream: Relation) -> dict[str, SortKey]:
        rows, keys = self.through_step(stream) or self._with_own_order(stream)
        name = f"{HIDDEN}{len(self.streams)}"
        while name in self.streams:
            name += "'"
        self.streams[name] = rows
        self._whole.update(own for own in keys if rows.column(own).type == "BIGINT")
        table.set("this", trees.name(name))
        return keys

    def _with_own_order(self, stream: Relation) -> tuple[Relation, dict[str, SortKey]]:
        keys = {self._new_name(): sort for sort in stream.sorts()}
        return self._scope.add_columns(stream, [(name, sort.by) for name, sort in keys.items()]), keys

    def through_step(self, step: Relation) -> tuple[Relation, dict[str, SortKey]] | None:
        """Build an earlier SQL step again, with the positions of its own tables after its columns."""
        if not _is_like_a_cte(step) or self._depth == _MOST_STEPS:
            return None
        assert step.tree and step.streams is not None
        query = step.tree.copy()
        inner = Positions(query, step.streams, self._scope, self._depth + 1)
        try:
            keys = self._appended(query, inner._of_output(query))
            rows = rewritten(step, query, inner.streams, self._scope)
        except (FlowletsError, NoPosition):
            return None
        return (rows, keys) if rows.columns[: -len(keys)] == step.columns else None

    def _appended(self, select: Tree, sorts: list[SortKey]) -> dict[str, SortKey]:
        """Make a SELECT give sort keys as hidden columns, and return them by name."""
        keys = {self._new_name(): sort for sort in sorts}
        trees.add_columns(select, {name: key.by for name, key in keys.items()})
        return keys

    def _of_output(self, select: Tree) -> list[SortKey]:
        keys = self.of_input(select)
        for call in _unnested(select):
            if len(call.expressions) > 1:  # a recursive one gives other rows than its list has items
                raise NoPosition
            keys.append(SortKey(trees.call("generate_subscripts", call.expressions[0].copy(), trees.number(1))))
        return keys

    def _numbered(self, table: Tree, *, is_function: bool) -> dict[str, SortKey]:
        """Put the table in a subquery that numbers its rows as they come."""
        name, joins = self._new_name(), table.args.pop("joins", None)
        inner = table.this if isinstance(table, exp.Lateral) and is_function else table
        alias = table.args["alias"]
        wrapper = exp.Subquery(alias=exp.TableAlias(this=alias.this.copy()), joins=joins)
        table.replace(wrapper)
        projections: list[Tree] = [
            exp.Star(),
            exp.Alias(this=over(trees.call("row_number"), [], []), alias=trees.name(name)),
        ]
        if is_function:
            inner = inner if isinstance(inner, exp.Unnest | exp.Table) else exp.Table(this=inner)
            flag = "offset" if isinstance(inner, exp.Unnest) else "ordinality"
            if inner.args.get(flag):
                raise NoPosition
            inner.set(flag, True)
            inner.set("alias", alias)
            projections = [exp.Star(rename=[exp.Alias(this=trees.column("ordinality"), alias=trees.name(name))])]
        wrapper.set("this", exp.Select(expressions=projections, from_=exp.From(this=inner)))
        return {name: SortKey(trees.column(name))}

    def _aliased(self, table: Tree) -> str:
        """Give the table an alias if it has none, and return that."""
        if not table.alias:
            name = _function_of(table) or (table.name if _is_named(table) else self._new_name())
            table.set("alias", exp.TableAlias(this=trees.name(name)))
        return table.alias

    def _new_name(self) -> str:
        return f"{POSITION}{next(self._numbers)}"


def tables_of(select: Tree) -> list[Tree]:
    """List the tables whose columns a SELECT can name."""

    def flattened(table: Tree) -> list[Tree]:
        bracketed = isinstance(table, exp.Subquery) and isinstance(table.this, exp.Table) and not table.alias
        return [*(flattened(table.this) if bracketed else [table]), *joined(table)]

    def joined(node: Tree) -> list[Tree]:
        joins = [join for join in node.args.get("joins") or () if join.kind not in ("SEMI", "ANTI")]
        return [table for join in joins for table in flattened(join.this)]

    source = select.args.get("from_")
    return [*flattened(source.this), *joined(select)] if source else []


def body_of(table: Tree) -> Tree | None:
    """Find the query behind a subquery or a CTE's name."""
    if isinstance(table, exp.Table):
        cte = cte_of(table) if _is_named(table) else None
        return cte.this.unnest() if cte else None
    inner = table.this if isinstance(table, exp.Lateral) else table
    return inner.unnest() if isinstance(inner, exp.Subquery) else None


def spreads(query: Tree) -> bool:
    """Tell whether a projection of the query stands for several columns or rows."""
    if isinstance(query, exp.SetOperation):
        return bool(query.args.get("by_name")) or spreads(query.this.unnest())
    calls = (functions.called(node) for part in query.expressions for node in part.walk())
    return any(node.is_star for node in query.expressions) or any(name in functions.SPREADING for name in calls)


def _is_like_a_cte(stream: Relation) -> bool:
    """Tell whether a stream is a SQL step of this pipeline, whose rows each come from one row of its FROM."""
    is_step = stream.streams is not None and not (stream.is_published or stream.random or stream.checks)
    return is_step and stream.tree is not None and _keeps_rows(stream.tree) and not takes_part(stream.tree)


def _unnested(select: Tree) -> list[Tree]:
    """List the unnest() calls in the projections of a SELECT."""
    calls = [call for part in select.expressions for call in part.find_all(exp.Anonymous, exp.Unnest)]
    return [
        call
        for call in calls
        if call.find_ancestor(exp.Select) is select
        and (isinstance(call, exp.Unnest) or functions.called(call) == "unnest")
    ]


def _keeps_rows(body: Tree) -> bool:
    """Tell whether each row of a query comes from one row of its FROM, in no order of the query's own."""
    if not isinstance(body, exp.Select) or not body.args.get("from_") or is_grouped(body):
        return False
    distinct, cte = body.args.get("distinct"), body.parent
    if body.args.get("order") or (distinct and not distinct.args.get("on")):
        return False
    return not (isinstance(cte, exp.CTE) and (cte.alias_column_names or _reads_itself(cte)))


def _reads_itself(cte: exp.CTE) -> bool:
    return any(cte_of(table) is cte for table in cte.find_all(exp.Table))


def _function_of(table: Tree) -> str | None:
    call = table.this or table
    return "unnest" if isinstance(call, exp.Unnest) else functions.called(call)


def _is_named(table: Tree) -> bool:
    return isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)
