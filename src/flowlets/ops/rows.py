"""Ops that choose rows and put them in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, Self

from pydantic import model_validator
from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree, select_sql, to_sql
from flowlets.ir.relation import Relation, order_clause, upstream
from flowlets.ir.relation import SortKey as Term
from flowlets.ir.scope import Scope, over
from flowlets.model.base import Invalid, Table
from flowlets.model.display import shown
from flowlets.model.errors import AssertFailed, FlowletsError
from flowlets.model.names import quote_name
from flowlets.model.secrets import redact
from flowlets.model.tables import HIDDEN, Column
from flowlets.ops.base import (
    Columns,
    Count,
    Example,
    Op,
    Ordering,
    Role,
    Text,
    about,
    columns_at,
    has_pattern,
    names_at,
    sorts_at,
)

_HOLDS = f"{HIDDEN}holds"
_CELLS_SHOWN = 8


class Filter(Op):
    """Keep the rows for which a condition is true. Where it is NULL, the row goes."""

    kind = "filter"
    gist = ("{where}",)
    menu_rank = 1
    example = Example('where = "total > 0"', "id,total\n1,5\n2,0\n3,", "id,total\n1,5")

    where: str = about(Role.EXPRESSION, "The condition.")

    def build(self, rows: Relation, scope: Scope) -> Relation:
        return scope.select(rows, where=scope.expression(self.where, rows, "where"))


class Assert(Op):
    """Check every row: a condition is true of it, or no other row has its key. Fail, reject or warn where not."""

    kind = "assert"
    gist = ("{that}", "unique {unique}", "else {on_error}")
    example = Example('that = "qty > 0", on_error = "reject"', "id,qty\n1,4\n2,-1", "id,qty\n1,4")

    that: str = about(Role.EXPRESSION, "What must be true of each row.", "")
    unique: Columns = about(Role.COLUMN, "Or a key that no two rows share. One with a NULL is not compared.", [])
    message: Text = about(Role.TEXT, "What to say where it is not.", "")
    on_error: Literal["fail", "reject", "warn"] = about(
        Role.SETTING, "Stop the run, set such rows aside, or keep and count them.", "fail"
    )

    @model_validator(mode="after")
    def _one_check(self) -> Self:
        if bool(self.that) == bool(self.unique):
            fix = 'write that = "qty > 0", or unique = ["id"]'
            raise Invalid("an assert takes `that` or `unique`" + (", not both" if self.that else ""), fix)
        return self

    @classmethod
    def groups_by(cls, table: Table) -> list[str] | None:
        return names_at(table, "unique") or None

    def build(self, rows: Relation, scope: Scope) -> Relation:
        if self.unique:
            named = columns_at(rows, self.unique, "unique")
            condition, claim = _is_unique(named), f"{', '.join(column.name for column in named)} is unique"
        else:
            condition, claim = scope.expression(self.that, rows, "that"), scope.readable(self.that)
            named = [found for node in condition.find_all(exp.Column) if (found := rows.find(node.name))]
        judged = scope.add_columns(rows, [(_HOLDS, trees.truth(condition))])
        untrue = claim.removesuffix("unique") + "not unique" if self.unique else f"{claim} is not true"
        message = redact(self.message or untrue)
        breaks = trees.sql("NOT $holds", holds=trees.column(_HOLDS))
        if self.on_error == "reject":
            scope.reject(judged, rows.columns, breaks, scope.value(message))
            return scope.select(judged, trees.columns(rows.columns), where=trees.column(_HOLDS))

        def explain(row: Mapping[str, str | None]) -> FlowletsError:
            fix = 'correct the data, or set on_error = "reject" to set such rows aside, or "warn" to keep them'
            return AssertFailed(f"assert failed: {message}, in the row with {cells(row)}", fix)

        passed = scope.select(rows if self.unique else judged, trees.columns(rows.columns))
        if self.on_error == "warn":
            where = ", ".join(filter(None, [scope.place.file, *scope.place.labels]))
            asked = f"the check {claim}" + (f": {message}" if self.message else "") + (f" ({where})" if where else "")
            offenders = scope.select(judged, {_HOLDS: trees.column(_HOLDS)}, where=breaks)
            return scope.checked(passed, offenders, explain, asked)
        telling = list(dict.fromkeys([*named, *rows.columns]))[: max(len(set(named)), _CELLS_SHOWN)]
        offenders = scope.select(judged, trees.columns(telling), where=breaks)
        return scope.checked(passed, offenders, explain)


class Dedupe(Op):
    """Keep the first row of each key. NULL is a key like any other."""

    kind = "dedupe"
    gist = ("{columns}", "by {order_by}", "ties {ties}")
    synonyms = "distinct unique duplicates latest"
    menu_rank = 4
    bare_gist = "whole rows"
    key_field = "columns"
    picks_rows = True
    example = Example(
        'columns = ["id"], order_by = [{ column = "rev", direction = "desc" }]',
        "id,rev\n1,1\n2,1\n1,2",
        "id,rev\n2,1\n1,2",
    )

    columns: Columns = about(Role.COLUMN, "The key; by default the whole row.", [])
    order_by: Ordering = about(Role.ORDERING, "Which row of a key comes first.", [])
    ties: Literal["first", "last"] = about(Role.SETTING, "Of rows that tie, keep the earlier or the later.", "first")

    @classmethod
    def reads_every_column(cls, table: Table) -> bool:
        return not table.get("columns") or has_pattern(table)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        key = columns_at(rows, self.columns, "columns") or rows.columns
        arrival = [term.reversed() if self.ties == "last" else term for term in rows.sorts()]
        firsts = first_per_key(rows, key, [*sorts_at(rows, self.order_by), *arrival], scope)
        is_narrow = 2 * (len(key) + len(self.order_by)) <= len(rows.columns)
        return _without_the_others(firsts, rows) if is_narrow and _is_cheap_to_read_twice(rows) else firsts


class Sort(Op):
    """Put the rows in order. Rows that tie keep theirs, and NULLs go last unless told otherwise."""

    kind = "sort"
    gist = ("{order_by}",)
    menu_rank = 5
    sorts = True
    example = Example('order_by = [{ column = "v", direction = "desc" }]', "id,v\n1,\n2,5\n3,9", "id,v\n3,9\n2,5\n1,")

    order_by: Ordering = about(Role.ORDERING, "The columns to sort by.", min_length=1)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        return scope.select(rows, order=[*sorts_at(rows, self.order_by), *rows.sorts()])


class Limit(Op):
    """Keep the first rows."""

    kind = "limit"
    gist = ("{rows}", "after {offset}")
    synonyms = "head top"
    picks_rows = True
    example = Example("rows = 1, offset = 1", "id\n1\n2\n3", "id\n2")

    rows: Count = about(Role.SETTING, "How many rows to keep.")
    offset: Count = about(Role.SETTING, "How many to skip first.", 0)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        query = scope.query(
            trees.columns(rows.columns),
            rows.sorts(),
            from_=exp.From(this=trees.table(rows.name)),
            limit=exp.Limit(expression=trees.number(self.rows)),
            offset=exp.Offset(expression=trees.number(self.offset)) if self.offset else None,
        )
        query.set("order", None if rows.in_order else order_clause(rows.sorts()))
        limited = scope.relation(query, [rows], rows.sorts(), in_order=False, row_wise=False)
        # DuckDB may fetch a few sorted rows by a join, so only an unsorted limit is sure to stay in order.
        return replace(limited, in_order=rows.in_order)


def _is_unique(key: Sequence[Column]) -> Tree:
    """As for a database's UNIQUE, a NULL equals no other."""
    columns = list(trees.columns(key).values())
    alone = exp.EQ(this=over(trees.call("count", exp.Star()), columns, []), expression=trees.number(1))
    return exp.or_(alone, *(exp.Is(this=column, expression=exp.Null()) for column in columns))


def first_per_key(rows: Relation, key: Sequence[Column], order: Sequence[Term], scope: Scope) -> Relation:
    partition = list(trees.columns(key).values())
    position = over(trees.call("row_number"), partition, order or [Term(partition[0])])
    return scope.select(rows, qualify=exp.Qualify(this=exp.EQ(this=position, expression=trees.number(1))))


def _is_cheap_to_read_twice(rows: Relation) -> bool:
    plain = all(relation.row_wise and len(relation.inputs) <= 1 for relation in upstream([rows]))
    return plain and [key.type for key in rows.order] == ["BIGINT"] and not rows.random


def _without_the_others(firsts: Relation, rows: Relation) -> Relation:
    """Find the same rows by sorting only their keys: a fifth quicker, in half the memory. The tree stays plain."""
    assert isinstance(firsts.tree, exp.Select)
    projections, _ = select_sql(firsts.tree)
    place, is_first = quote_name(rows.order[0].name), to_sql(firsts.tree.args["qualify"].this)
    others = f"SELECT {place} FROM {rows.name} QUALIFY NOT ({is_first})"
    anti_join = f"ANTI JOIN ({others}) AS others(other) ON {rows.name}.{place} IS NOT DISTINCT FROM others.other"
    return replace(firsts, sql=f"SELECT {', '.join(projections)} FROM {rows.name} {anti_join}")


def cells(row: Mapping[str, str | None]) -> str:
    return ", ".join(f"{name} = {shown(value)}" for name, value in row.items())
