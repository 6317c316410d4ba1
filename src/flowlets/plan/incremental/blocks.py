"""Cuts a plan into blocks: single SELECTs, set operations and pivots, each over the blocks that it reads.

An op is mostly one block. A SQL step has one more for each CTE, and for each subquery that stands on its own.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.arg_max import quick_sql
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.expressions import unchain_calls
from flowlets.ir.ordering import numbering
from flowlets.ir.relation import RELATION_NAME, OrderKey, Relation, content_key, order_clause, upstream
from flowlets.ir.scope import Scope, stand_in
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, ORDINAL, Column
from flowlets.plan.sql.reads import cte_of
from flowlets.plan.sql.relation import keeps_order, takes_part


@dataclass(eq=False)
class Block:
    """One query over other blocks. Without a `query`, it is a source or a relation that cannot be cut."""

    owner: Relation  # that it is, or is a part of
    columns: tuple[Column, ...]
    order: tuple[OrderKey, ...] = ()
    query: Tree | None = None
    inputs: dict[str, Block] = field(default_factory=dict)  # by their names in `query`: one for each mention
    obstacle: str = ""  # why it cannot be cut
    keeps_order: bool = False  # of a part of a SQL step: its rows come as it reads or sorts them, not by their values
    own_names: Sequence[str] = ()  # what `query` calls its columns, if a CTE renames them

    @property
    def is_op(self) -> bool:
        return self.owner.streams is None

    @property
    def place(self) -> str:
        return ", ".join(self.owner.place.labels) or "the pipeline"

    @cached_property
    def sources(self) -> frozenset[Block]:
        if self.owner.scan:
            return frozenset([self])
        return frozenset().union(*(block.sources for block in self.inputs.values()))

    @property
    def all_columns(self) -> tuple[Column, ...]:
        return (*self.columns, *(Column(key.name, key.type) for key in self.order))

    def columns_of(self, name: str) -> tuple[Column, ...]:
        """List the columns that the query sees of an input. An op also sees the order keys."""
        return self.inputs[name].all_columns if self.is_op else self.inputs[name].columns

    def needs_order(self, *, ordered: bool) -> bool:
        """Tell whether its inputs must have true order keys, given whether it must have them itself."""
        if self.is_op or self.query is None:
            return True
        return ordered and self.keeps_order and not self.query.args.get("order")

    def over(
        self, inputs: Mapping[str, Relation], *, ordered: bool, where: Tree | None = None, also: Sequence[Relation] = ()
    ) -> Relation:
        """Apply the query to other rows. `where` is a further condition, which may read `also`."""
        if self.query is None:
            return self._whole_over(inputs)
        query = self.query.copy()
        if where:
            own = query.args.get("where")
            query.set("where", exp.Where(this=trees.all_of([own.this, where] if own else [where])))
        if not ordered and not takes_part(query):
            query.set("order", None)
        sorts = not self.is_op and self.needs_order(ordered=ordered)
        views = ", ".join(
            f"{quote_name(name)} AS NOT MATERIALIZED ({_select(rows, self.columns_of(name), sort=sorts)})"
            for name, rows in inputs.items()
        )
        names = ", ".join(quote_name(column.name) for column in self.columns)
        sql = f"{f'WITH {views} ' if views else ''}SELECT * FROM ({quick_sql(query)}) AS block({names})"
        if self.order and not self.is_op:
            unnumbered = f"SELECT *, CAST(0 AS BIGINT) AS {quote_name(ORDINAL)}"
            sql = f"{numbering(self.columns, by_value=not self.keeps_order) if ordered else unnumbered} FROM ({sql})"
        in_order = self.is_op and self.owner.in_order and not where and all(rows.in_order for rows in inputs.values())
        return self.rows(sql, [*inputs.values(), *also], in_order=in_order)

    def rows(self, sql: str, inputs: Sequence[Relation] = (), *, in_order: bool = False) -> Relation:
        """Make a relation with this block's columns."""
        return derived(sql, self.columns, inputs, order=self.order, in_order=in_order)

    def no_rows(self) -> Relation:
        return self.rows(f"{stand_in(self.all_columns)} WHERE false", in_order=True)

    def _whole_over(self, inputs: Mapping[str, Relation]) -> Relation:
        """The owner's own SQL may count on the order in which its rows come."""
        views = {
            name: self.inputs[name].rows(_select(rows, rows.all_columns, sort=True), [rows], in_order=True)
            for name, rows in inputs.items()
        }
        sql = RELATION_NAME.sub(lambda found: views[found[0]].name if found[0] in views else found[0], self.owner.sql)
        return self.rows(sql, list(views.values()))


def derived(
    sql: str,
    columns: Sequence[Column],
    inputs: Sequence[Relation] = (),
    *,
    order: tuple[OrderKey, ...] = (),
    in_order: bool = False,
) -> Relation:
    """Make a relation of SQL whose columns are known."""
    key = content_key(sql, columns)
    return Relation(key, tuple(columns), order, sql, inputs=tuple(inputs), in_order=in_order)


def _select(rows: Relation, columns: Iterable[Column], *, sort: bool) -> str:
    order = order_clause(rows.sorts()) if sort and not rows.in_order else None
    cells = ", ".join(quote_name(column.name) for column in columns)
    return f"SELECT {cells} FROM {rows.name}" + (f" {to_sql(order)}" if order else "")


class Blocks:
    """The blocks of a plan, each made once."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._made: dict[str, Block] = {}

    def of(self, result: Relation) -> Block:
        for relation in upstream([result], stop=lambda relation: relation.key in self._made):
            if relation.key not in self._made:
                self._made[relation.key] = block = self._cut(relation)
                block.sources  # noqa: B018 (now, while those of its inputs are known, so that no recursion is deep)
        return self._made[result.key]

    def _cut(self, relation: Relation) -> Block:
        inputs = {rows.name: self._made[rows.key] for rows in relation.inputs}
        whole = Block(relation, relation.columns, relation.order, inputs=inputs)
        if relation.tree is None:
            return whole
        whole.obstacle = _why_uncut(relation.tree)
        if not whole.obstacle:
            streams = {name.lower(): self._made[rows.key] for name, rows in (relation.streams or {}).items()}
            try:
                return _Cutter(relation, streams or inputs, self._scope).top()
            except FlowletsError:
                whole.obstacle = "a query that cannot be updated incrementally"
        return whole


def below(top: Block, known: Container[Block] = ()) -> Iterator[Block]:
    """Yield a block and all that it reads, each once, inputs first. It stops short of those in `known`."""
    seen: set[Block] = set()
    stack = [(top, False)]
    while stack:
        block, expanded = stack.pop()
        if expanded:
            yield block
        elif block not in seen and block not in known:
            seen.add(block)
            stack += [(block, True), *((read, False) for read in reversed(block.inputs.values()))]


def _why_uncut(query: Tree) -> str:
    """Name what counts on the order in which rows come, which blocks do not keep, or on the query as a whole."""
    for node in query.walk():
        if isinstance(node, exp.Table) and (cte := cte_of(node)) and any(cte is above for above in _ancestors(node)):
            return "a recursive CTE"
        if isinstance(node, exp.Join) and node.method == "POSITIONAL":
            return "a positional join"
        if isinstance(node, exp.Collate):
            return "COLLATE"
        is_unsorted = isinstance(node, exp.Query) and not node.args.get("order")
        if is_unsorted and takes_part(node) and not isinstance(node.parent, exp.Exists):
            return "a limit"
        is_numbering = isinstance(node, exp.Window) and node.this.name.lower() == "row_number"
        if is_numbering and not (node.alias or node.args.get("partition_by") or node.args.get("order")):
            return "a window with no partition"
    return ""


def _ancestors(node: Tree) -> Iterator[Tree]:
    while node.parent:
        node = node.parent
        yield node


class _Cutter:
    """Cuts the tree of one relation, from the inside out."""

    def __init__(self, owner: Relation, streams: Mapping[str, Block], scope: Scope) -> None:
        assert owner.tree
        self._owner, self._streams, self._scope = owner, streams, scope
        self._holder = exp.Paren(this=owner.tree.copy())
        if owner.streams is not None:
            unchain_calls(self._holder)
        self._ctes = {id(table): cte_of(table) for table in self._holder.find_all(exp.Table)}
        self._of_ctes: dict[int, Block] = {}
        self._named: dict[str, Block] = {}
        self._numbers = count()
        self._has_parts = False

    def top(self) -> Block:
        owner = self._owner
        self._visit(self._holder.this)
        block = self._block(self._holder.this.pop(), owner.columns)
        if self._has_parts or not block.is_op:
            described = self._describe(block)
            types = [column.type for column in (owner.all_columns if block.is_op else owner.columns)]
            if [column.type for column in described] != types:
                raise FlowletsError("its parts have other types alone")
            block.own_names = [column.name for column in described]
        return replace(block, order=owner.order, keeps_order=not owner.sorted_by_value)

    def _visit(self, node: Tree) -> None:
        """Put a name in the place of each stream, CTE and query inside `node`."""
        if clause := node.args.get("with_"):
            for cte in clause.expressions:
                self._visit(cte.this)
                self._of_ctes[id(cte)] = self._part(cte.this, cte.alias_column_names)
            node.set("with_", None)
        if isinstance(node, exp.Select):
            _flatten_joins(node)
        for child in list(node.iter_expressions()):
            self._visit(child)
            if isinstance(child, exp.Table) and isinstance(child.this, exp.Identifier):
                cte = self._ctes[id(child)]
                self._name(child, self._of_ctes[id(cte)] if cte else self._streams[child.name.lower()])
            if isinstance(child, exp.Select | exp.SetOperation) or (isinstance(child, exp.Pivot) and child.this):
                self._cut_out(child)
            elif isinstance(child, exp.Table | exp.Subquery) and child.args.get("pivots"):
                self._cut_out_pivot(child)

    def _cut_out(self, query: Tree) -> None:
        try:
            part = self._part(query)
        except FlowletsError:
            return  # it is correlated with the query around it
        table, wrapper = self._name(exp.Table(), part), query.parent
        is_read = isinstance(wrapper, exp.Subquery) and wrapper.arg_key == "this"
        if wrapper and is_read and isinstance(wrapper.parent, exp.From | exp.Join | exp.Pivot):
            table.set("alias", wrapper.args.get("alias"))
            if not any(value for key, value in wrapper.args.items() if key not in ("this", "alias")):
                wrapper.replace(table)
                return
        query.replace(_star_from(table))

    def _cut_out_pivot(self, table: Tree) -> None:
        alias = table.args["pivots"][-1].args.get("alias")
        named = self._name(exp.Table(), self._part(_star_from(table.copy())))
        named.set("alias", alias)
        table.replace(named)

    def _part(self, query: Tree, names: Sequence[str] = ()) -> Block:
        block = self._block(query.copy(), ())
        described = self._describe(block)
        renamed = [Column(name, column.type) for name, column in zip(names, described, strict=False)]
        self._has_parts = True
        return replace(
            block,
            columns=(*renamed, *described[len(renamed) :]),
            order=() if block.is_op else (OrderKey(ORDINAL, "BIGINT"),),
            keeps_order=keeps_order(query),
            own_names=[column.name for column in described],
        )

    def _block(self, query: Tree, columns: tuple[Column, ...]) -> Block:
        if isinstance(query, exp.Subquery) and not any(value for key, value in query.args.items() if key != "this"):
            query = query.this.pop()
        inputs = {
            table.name: self._named[table.name] for table in query.find_all(exp.Table) if table.name in self._named
        }
        return Block(self._owner, columns, (), query, inputs)

    def _describe(self, block: Block) -> tuple[Column, ...]:
        assert block.query
        views = ", ".join(f"{quote_name(name)} AS ({stand_in(block.columns_of(name))})" for name in block.inputs)
        sql = f"{f'WITH {views} ' if views else ''}SELECT * FROM ({to_sql(block.query.copy())})"
        return self._scope.backend.describe(
            sql, {name: value for name, value in self._owner.values.items() if f"${name}" in sql}
        )

    def _name(self, table: exp.Table, block: Block) -> exp.Table:
        if table.this and not table.alias:
            table.set("alias", exp.TableAlias(this=table.this))
        self._named[name := f"{HIDDEN}input{next(self._numbers)}"] = block
        table.set("this", trees.name(name))
        return table


def _star_from(table: Tree) -> Tree:
    return exp.Select(expressions=[exp.Star()], from_=exp.From(this=table))


def _flatten_joins(select: exp.Select) -> None:
    """The parser hangs joins on the first table where they are in brackets, or where FROM comes first."""
    while source := select.args.get("from_"):
        first = source.this
        if first.args.get("joins"):
            select.set("joins", [*first.args.pop("joins"), *(select.args.get("joins") or ())])
        elif isinstance(first, exp.Subquery) and isinstance(first.this, exp.Table) and first.this.args.get("joins"):
            if any(value for key, value in first.args.items() if key != "this"):
                return
            source.set("this", first.this)
        else:
            return
