"""Gives a plan's rows stable order keys: those of a row stay the same, whatever other rows come and go.

An op's keys are values, or its inputs' keys, so they are stable already. A SQL step numbers its rows, and gets
in place of that number what it is numbered by. A target stores the keys, so its order owes nothing to its history.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.carrying import op_with
from flowlets.ir.dialect import Tree
from flowlets.ir.lineage import unchanged
from flowlets.ir.relation import Relation, SortKey, order_clause, upstream
from flowlets.ir.scope import Scope, over
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import HIDDEN, ORDINAL
from flowlets.model.types import is_struct
from flowlets.plan.incremental.fields import SORTS_APART, fields_of, kind_of, stored_name, struct_of, value_of
from flowlets.plan.sql.positions import POSITION, NoPosition, Positions, body_of, spreads
from flowlets.plan.sql.reads import cte_of
from flowlets.plan.sql.relation import (
    clauses_of,
    hide_from_stars,
    is_grouped,
    own_copy,
    rewritten,
    sees_whole_rows,
    takes_part,
)

PLACE = f"{HIDDEN}place"  # the column of a target that holds its order keys, as one value
UNSTABLE = (
    "a row order that does not follow from the rows' values"  # also in the meta of the window that stands in for it
)

_STORED_APART = re.compile(f"ENUM|{SORTS_APART.pattern}")  # a target may hold an ENUM as text


class StoredOrder(NamedTuple):
    """The rows for a target to store, in the order that it gives them."""

    rows: Relation
    columns: tuple[str, ...]  # that tell the order; only equal rows can tie in them
    is_own: bool = False  # the order differs from the pipeline's, which goes by values that it does not give


class StableOrder:
    """Builds the relations of one plan again, with stable keys as far as they are needed."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.sources: list[Relation] = []  # those whose own keys went into one

    def stored(self, result: Relation, *, is_limited: bool) -> StoredOrder:
        """Find how a target keeps a result in order. One that `is_limited` needs the very order of its pipeline."""
        if not has_collation(result):
            if names := _sorted_by_columns(result):
                return StoredOrder(without_wrapper(result, self._scope), names)
            with suppress(FlowletsError, NoPosition):
                found = self._placed(self._stable({result.key: False}, result)[result.key])
                if not (found.is_own and is_limited):
                    return found
        return self._placed(self._numbered(result))

    def with_stable_inputs(self, aggregate: Relation) -> Relation:
        """Make an aggregate break its ties by stable keys."""
        inputs = [rows for rows in aggregate.inputs if aggregate.streams is None or _has_positions(rows)]
        return self._over(aggregate, self._stable({rows.key: False for rows in inputs}, aggregate))

    def _placed(self, rows: Relation) -> StoredOrder:
        """Put the keys in one column, up to the first value that may not be stored. From there the row's own count."""
        stored: dict[str, Tree] = {}
        visible: list[str] = []
        fields = fields_of(rows.sorts(), rows)
        for at, field in enumerate(fields):
            if not (name := stored_name(field, at, rows)):
                if field.kind != "v" or any(_STORED_APART.search(column.type) for column in rows.columns):
                    raise NoPosition
                visible = [column.name for column in rows.columns]
                break
            stored[name] = value_of(field)
        is_bare = list(stored) == ["k0"] and not visible and not fields[0].path and not fields[0].key.descending
        place = {PLACE: stored["k0"] if is_bare else struct_of(stored)} if stored else {}
        order = [*map(SortKey, place.values()), *(SortKey(trees.column(name)) for name in visible)] if visible else None
        placed = self._at(rows).select(rows, trees.columns(rows.columns) | place, order=order)
        return StoredOrder(placed, (*place, *visible), bool(visible))

    def _stable(self, wanted: dict[str, bool], top: Relation) -> dict[str, Relation]:
        """Build the `wanted` relations again. Each comes with whether equal rows must get different keys."""
        relations = list(upstream([top]))
        for rows in reversed(relations):
            for read, is_told_apart in _ordering_inputs(rows) if rows.key in wanted else ():
                wanted[read.key] = wanted.get(read.key) or wanted[rows.key] or is_told_apart
        made: dict[str, Relation] = {}
        for rows in (rows for rows in relations if rows.key in wanted):
            self.sources += [rows] if rows.scan else []
            own = self._over(rows, {read.key: made[read.key] for read, _ in _ordering_inputs(rows)})
            try:
                is_numbered = rows.streams and not _has_positions(rows)
                made[rows.key] = self._restated(own, told_apart=wanted[rows.key]) if is_numbered else own
            except (FlowletsError, NoPosition):
                made[rows.key] = self._numbered(rows)
        return made

    def _over(self, rows: Relation, made: Mapping[str, Relation]) -> Relation:
        """Build a relation again over other inputs, whose keys have the same names."""
        new = {read.name: made.get(read.key, read) for read in rows.inputs}
        if all(name == read.name for name, read in new.items()):
            return rows
        assert rows.tree
        query = rows.tree.copy()
        if rows.streams is not None:
            return rewritten(rows, query, {name: new[read.name] for name, read in rows.streams.items()}, self._scope)
        if isinstance(query, exp.Union):
            _part_shared_keys(query, rows, new)
        for table in query.find_all(exp.Table):
            table.this.set("this", new[table.name].name)
        if rows.in_order and not all(read.in_order for read in new.values()):
            rows = replace(rows, in_order=False)
            query.set("order", order_clause(rows.inputs[0].sorts()) if takes_part(query) else None)
        return op_with(rows, query, {}, list(new.values()), self._scope)

    def _restated(self, step: Relation, *, told_apart: bool) -> Relation:
        """Put a SELECT on top of a SQL step, which gives what the step's rows are ordered by."""
        wide = step = without_wrapper(step, self._scope)
        assert step.tree and step.streams is not None
        names = [column.name for column in step.columns]
        is_sorted = step.sorted_by_value or bool(step.tree.args.get("order"))
        keys = [SortKey(trees.column(name)) for name in names]
        if not step.sorted_by_value:
            query = step.tree.copy()
            if isinstance(query, exp.Union) and not is_sorted:  # BY NAME would put the keys among the columns
                query = exp.Select(expressions=[exp.Star()], from_=exp.From(this=exp.Subquery(this=query)))
            positions = _StablePositions(query, step.streams, self._scope)
            keys = positions.of_query(query, names)
            if not takes_part(query):
                query.set("order", None)
            wide = without_wrapper(rewritten(step, query, positions.streams, self._scope), self._scope)
            added = {column.name for column in wide.columns[len(names) :]}
            if wide.columns[: len(names)] != step.columns or added != {key.by.name for key in keys} - set(names):
                raise NoPosition
        fields = fields_of(keys, wide, by_value=step.sorted_by_value)
        values = {f"{field.kind}{at}": value_of(field) for at, field in enumerate(fields)}
        may_tie = is_sorted or bool(step.tree.find(exp.Order))
        if has_twins := told_apart and may_tie and not _is_distinct(step.tree):
            values[f"k{len(values)}"] = over(trees.call("row_number"), list(trees.columns(wide.columns).values()), [])
        is_bare = len(keys) == 1 and not may_tie  # so a key that is a plain number is never shared
        key = keys[0].by if is_bare and not any(keys[0][1:]) else struct_of(values or {"k0": trees.number(0)})
        return self._with_key(step, wide, key, in_order=wide.in_order and not is_sorted and not has_twins)

    def _numbered(self, rows: Relation) -> Relation:
        """Number all the rows. That is always right, and makes any change a rebuild."""
        number = over(trees.call("row_number"), [], rows.sorts())
        number.meta[UNSTABLE] = True
        return self._with_key(rows, rows, number, in_order=False)

    def _with_key(self, rows: Relation, wide: Relation, key: Tree, *, in_order: bool) -> Relation:
        cells = trees.aliased({**trees.columns(rows.columns), ORDINAL: key})
        query = exp.Select(expressions=cells, from_=exp.From(this=trees.table(wide.name)))
        return self._at(rows).relation(query, [wide], [SortKey(key)], in_order=in_order, row_wise=False)

    def _at(self, rows: Relation) -> Scope:
        return replace(self._scope, place=rows.place, label=rows.label)


class _StablePositions(Positions):
    """Changes a query that keeps an order, so that its columns tell that order."""

    def of_query(self, query: Tree, names: Sequence[str] = ()) -> list[SortKey]:
        """Give keys over the query's own columns, to which it adds hidden ones. `names` are those that it has."""
        if order := query.args.get("order"):
            names = names or self.column_names(query)
            return [key for term in order.expressions for key in self._sorted_by(query, term, names)]
        if isinstance(query, exp.Subquery):
            return self.of_query(query.this, names)
        selects = list(_branches(query))
        keys = [{self._new_name(): key for key in self._of_select(select)} for select in selects]
        branch = [self._new_name()] if len(selects) > 1 else []
        everyone = {name: key for own in keys for name, key in own.items()}
        for number, (select, own) in enumerate(zip(selects, keys, strict=True)):
            cells = {name: own[name].by if name in own else exp.Null() for name in everyone}
            trees.add_columns(select, dict.fromkeys(branch, trees.number(number)) | cells)
        inherited = [key._replace(by=trees.column(name)) for name, key in everyone.items()]
        return [*(SortKey(trees.column(name)) for name in branch), *inherited]

    def _of_select(self, select: Tree) -> list[SortKey]:
        source = select.args.get("from_")
        keys = self._of_source(select, source.this) if source else []
        for call in _spreading(select):
            items, name = call.expressions[0], functions.called(call) or "unnest"
            if name == "regexp_split_to_table":
                items = trees.call("string_split_regex", *(part.copy() for part in call.expressions))
            elif name != "generate_subscripts" and (len(call.expressions) > 1 or any(_spreading(items))):
                raise NoPosition
            types = [found.type for rows in self.streams.values() if (found := rows.find(items.name))]
            if not (isinstance(items, exp.Column) and types and all(map(is_struct, types))):
                keys.append(SortKey(trees.call("generate_subscripts", items.copy(), trees.number(1))))
        return keys

    def _of_source(self, select: Tree, table: Tree) -> list[SortKey]:
        if not (body := body_of(table)):
            return self.of_table(select, table)
        alias, cte = self._aliased(table), cte_of(table) if isinstance(table, exp.Table) else None
        given = cte.this if cte else table.this
        if sees_whole_rows(select, alias.lower()) or (given is not body and given.find(exp.Order, exp.Limit)):
            raise NoPosition
        renames = [trees.name(name) for name in cte.alias_column_names] if cte else []
        if cte:
            body = own_copy(table)
            assert body.parent
            body.parent.args["alias"].set("columns", renames)
        keys = self.of_query(body)
        hidden = [key.by.name for key in keys if key.by.name.startswith(HIDDEN)]
        if (renames or table.alias_column_names) and len(hidden) < len(keys):
            raise NoPosition
        hide_from_stars(select, alias, hidden)
        return [key._replace(by=trees.column(key.by.name, alias)) for key in keys]

    def _sorted_by(self, query: Tree, term: Tree, names: Sequence[str]) -> list[SortKey]:
        """Find the columns that a term of ORDER BY stands for, or add one."""
        value, listed = term.this, query.expressions if isinstance(query, exp.Select) else []
        found = [name for name in names if isinstance(value, exp.Column) and name.lower() == value.name.lower()]
        if isinstance(value, exp.Var):
            found = list(names)
        elif value.is_int:
            found = [names[int(value.name) - 1]]
        elif not found or value.table:
            plain = [] if spreads(query) else [node.unalias() for node in listed]
            found = [name for name, cell in zip(names, plain, strict=False) if cell == value][:1]
        if not found:
            distinct = query.args.get("distinct")
            if not listed or (distinct and not distinct.args.get("on")):
                raise NoPosition
            found = [self._new_name()]
            trees.add_columns(query, {found[0]: value.copy()})
        direction = bool(term.args.get("desc")), bool(term.args.get("nulls_first"))
        return [SortKey(trees.column(name), *direction) for name in found]

    def _through_step(self, step: Relation) -> None:
        """The positions of a step's tables break ties, but are not the order of its rows."""


def without_wrapper(step: Relation, scope: Scope) -> Relation:
    """Remove a `SELECT *` around an aggregate, which would hide its groups. Any other step comes back as it is."""
    if step.streams is None or not isinstance(step.tree, exp.Select) or not _is_bare_star(step.tree):
        return step
    query = step.tree.copy()
    table, clause = query.args["from_"].this, query.args.get("with_")
    cte = cte_of(table) if isinstance(table, exp.Table) else None
    inner = cte.this if cte else table.this
    if not is_grouped(inner) or clauses_of(table) - {"this", "alias"}:
        return step
    if clause:
        if clause.recursive or inner.args.get("with_"):
            return step
        seen = clause.expressions[: cte.index] if cte else clause.expressions
        inner.set("with_", exp.With(expressions=seen) if seen else None)
    with suppress(FlowletsError):  # the step as it is can still be rebuilt
        return rewritten(step, inner.pop(), step.streams, scope)
    return step


def has_collation(result: Relation) -> bool:
    """Tell whether a plan has a COLLATE, which stored values would forget."""
    return any(rows.tree and rows.tree.find(exp.Collate) for rows in upstream([result]))


def _sorted_by_columns(result: Relation) -> tuple[str, ...]:
    """Name the columns that order a result, if a SQL step is sorted by its values and ops hand them all on."""
    step = result
    while not step.sorted_by_value:
        if step.streams is not None or not step.tree or len(step.order) != 1 or step.tree.find(exp.Window):
            return ()
        step = step.inputs[0]
    names = unchanged(result, step)
    is_kept = all(column.name in names and not _STORED_APART.search(column.type) for column in step.columns)
    keeps_key = names.get(step.order[0].name) == result.order[0].name
    return tuple(names[column.name] for column in step.columns) if is_kept and keeps_key else ()


def _is_bare_star(select: exp.Select) -> bool:
    return clauses_of(select) - {"with_"} == {"expressions", "from_"} and select.expressions == [exp.Star()]


def _has_positions(rows: Relation) -> bool:
    """Tell whether a stream was made for a SQL step that breaks ties, with the order keys among its columns."""
    return bool(rows.columns) and rows.columns[-1].name.startswith(POSITION)


def _ordering_inputs(rows: Relation) -> Iterator[tuple[Relation, bool]]:
    """Yield the inputs whose keys go into a relation's, and whether it can make two equal rows of each differ."""
    if not (query := rows.tree):
        return
    if rows.streams is not None:
        passes_on = not rows.sorted_by_value and not query.args.get("order") and not _has_positions(rows)
        for read in rows.inputs:
            if passes_on or (_has_positions(read) and (_has_positions(rows) or not rows.sorted_by_value)):
                yield read, _has_positions(read) or any(_spreading(query, anywhere=True))
        return
    named = {
        (column.table, column.name)
        for select in _branches(query)
        for key in select.expressions[len(rows.columns) :]
        for column in key.find_all(exp.Column)
    }
    keys = {read.name: (read, [key.name for key in read.order]) for read in rows.inputs}
    tables = [
        table for table in query.find_all(exp.Table) if any((table.alias, key) in named for key in keys[table.name][1])
    ]
    windows = [window for window in query.find_all(exp.Window) if not window.find_ancestor(exp.Qualify)]
    for table in tables:
        is_multiplied = table.alias == "l" and len(tables) > 1
        yield keys[table.name][0], bool(windows) or is_multiplied or any(_spreading(query))


def _spreading(query: Tree, *, anywhere: bool = False) -> Iterator[Tree]:
    """Yield the calls that give several rows for one: in a SELECT's own projections, or in any part of a query."""
    is_own = isinstance(query, exp.Select) and not anywhere
    for part in query.expressions if is_own else [query]:
        for node in part.walk():
            if isinstance(node, exp.Unnest) or functions.called(node) in functions.SPREADING - {"columns", "unpack"}:
                yield node


def _branches(query: Tree) -> Iterator[Tree]:
    """Yield the SELECTs of a UNION ALL, or the query itself if it is one."""
    waiting = [query]
    while waiting:
        node = waiting.pop()
        if node is not query and (node.args.get("order") or takes_part(node)):
            raise NoPosition
        if isinstance(node, exp.Select):
            yield node
        elif isinstance(node, exp.Union | exp.Subquery):
            waiting += filter(None, [node.expression, node.this])
        else:
            raise NoPosition


def _part_shared_keys(union: Tree, op: Relation, new: Mapping[str, Relation]) -> None:
    """The parts of a union share keys of one name and type. Where the types now differ, each gets its own field."""
    selects = list(_branches(union))
    types = [dict(new[select.args["from_"].this.name].all_columns) for select in selects]
    for at, key in enumerate(op.order[1:], len(op.columns) + 1):
        cells = [select.expressions[at].unalias() for select in selects]
        if all(
            own[cell.name] == key.type for own, cell in zip(types, cells, strict=True) if isinstance(cell, exp.Column)
        ):
            continue
        for number, (select, cell) in enumerate(zip(selects, cells, strict=True)):
            is_own = isinstance(cell, exp.Column)
            field = struct_of({f"{kind_of(types[number][cell.name])}{number}": cell}) if is_own else exp.Null()
            select.expressions[at].replace(exp.Alias(this=field, alias=trees.name(key.name)))


def _is_distinct(query: Tree) -> bool:
    """Tell whether a query is sure to give no row twice."""
    distinct, group = query.args.get("distinct"), query.args.get("group")
    if not isinstance(query, exp.Select) or (distinct and not distinct.args.get("on")):
        return bool(distinct)
    if not is_grouped(query) or any(_spreading(query)):
        return False
    shown = [node.unalias() for node in query.expressions]
    return not group or (
        clauses_of(group) <= {"expressions", "all"} and all(key.is_int or key in shown for key in group.expressions)
    )
