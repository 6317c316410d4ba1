"""Reads one query's tree, and tells which input columns each of its columns is made from. `lineage` is its only user.

It follows DuckDB's rules for names. Where it cannot tell, as for the fields of an unnested struct, it names every
column that could count. sqlglot's own lineage leaves out keys, and is wrong on BY NAME, COLUMNS and PIVOT.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from sqlglot import exp

from flowlets.ir import functions
from flowlets.ir.dialect import Tree
from flowlets.model.tables import HIDDEN

# `ties` is for a column that only settles the order of rows that nobody sorted.
Role = Literal["value", "rows", "ties"]

ROWS = ""  # in place of a column's name: which rows there are

_MULTIPLYING = functions.SPREADING - {"columns", "unpack"}
_READ_APART = ("expressions", "from_", "joins", "with_", "windows", "order", "this", "expression", "alias", "pivots")


class Ref(NamedTuple):
    """A column of an input, and what it does."""

    input: int  # its position among the relation's inputs
    column: str
    role: Role = "value"


Refs = frozenset[Ref]
_NONE: Refs = frozenset()


class Field(NamedTuple):
    """One column of a query or of a table in it."""

    name: str | None  # None where the engine makes the name up
    refs: Refs
    is_copy: bool = False  # its values are those of its refs, unchanged
    is_wide: bool = False  # it stands for any number of columns


@dataclass(frozen=True)
class Shape:
    """A query or a table: its columns, and what decides its rows and their order."""

    fields: Sequence[Field]
    rows: Refs = _NONE
    order: Refs = _NONE

    @property
    def cells(self) -> Refs:
        return union(field.refs for field in self.fields)


def union(sets: Iterable[Refs]) -> Refs:
    return _NONE.union(*sets)


def deciding(refs: Refs, role: Role = "rows") -> Refs:
    """The same columns, where their values do not flow on."""
    return frozenset(ref._replace(role=role) for ref in refs)


def shape_of(query: Tree, tables: Mapping[str, Shape], *, ordered_by_hand: bool) -> Shape:
    """`tables` go by lower-case name. With `ordered_by_hand`, as in an op, windows and aggregates name their order."""
    return _query(query, _Names(tables, ordered_by_hand))


@dataclass
class _Names:
    """What the names in one SELECT stand for."""

    tables: Mapping[str, Shape]
    ordered_by_hand: bool
    outer: _Names | None = None
    aliases: dict[str, Sequence[Field]] = field(default_factory=dict)  # the tables of its FROM
    source: Shape = Shape(())  # its FROM as a whole, with the columns that `*` gives
    coined: dict[str, Field] = field(default_factory=dict)  # its own columns, so far
    windows: Sequence[Tree] = ()
    _indexes: dict[int, tuple[Sequence[Field], dict[str | None, list[Field]]]] = field(default_factory=dict)

    def inner(self, tables: Mapping[str, Shape] | None = None) -> _Names:
        return _Names(tables or self.tables, self.ordered_by_hand, self)

    def named(self, fields: Sequence[Field], name: str | None) -> list[Field]:
        """The fields of a name; for None, those that could have any."""
        if id(fields) not in self._indexes:
            index: dict[str | None, list[Field]] = {}
            for known in fields:
                if known.name is not None:
                    index.setdefault(known.name.lower(), []).append(known)
                if known.name is None or known.is_wide:
                    index.setdefault(None, []).append(known)
            self._indexes[id(fields)] = fields, index
        return self._indexes[id(fields)][1].get(name and name.lower(), [])

    def resolve(self, path: Sequence[str], *, either: bool = False) -> Field:
        """Find `a`, `t.a` or `t.a.b`. With `either`, a name that is both a column and an alias means both."""
        head, guesses = path[0].lower(), list[Field]()
        names: _Names | None = self
        while names:
            table = names.aliases.get(head)
            if table is not None and len(path) > 1 and (found := names.named(table, path[1])):
                return _merged([*found, *guesses], is_copy=len(path) == 2 and not guesses)
            found = names.named(names.source.fields, head)
            if head in names.coined and (either or not found):
                guesses += [] if found else names.named(names.source.fields, None)
                found = [*found, names.coined[head]]
            if found:
                return _merged([*found, *guesses], is_copy=len(path) == 1 and not guesses)
            if table is not None:  # a whole row, or a column whose name the engine made up
                return _merged([*table, *guesses], is_copy=False)
            guesses += names.named(names.source.fields, None)
            names = names.outer
        is_position = path[-1].startswith(HIDDEN)
        return Field(None, union(guess.refs for guess in guesses) | (self.source.order if is_position else _NONE))


def _merged(fields: Sequence[Field], *, is_copy: bool = True) -> Field:
    if len(fields) == 1 and is_copy and not fields[0].is_wide:
        return fields[0]
    is_copy = is_copy and all(field.is_copy for field in fields)
    return Field(fields[0].name if fields else None, union(field.refs for field in fields), is_copy)


# Queries


def _query(query: Tree, names: _Names) -> Shape:
    names = _with_ctes(query, names)
    if isinstance(query, exp.Select):
        return _select(query, names.inner())
    if isinstance(query, exp.SetOperation):
        shape = _set_operation(query, _query(query.this, names), _query(query.expression, names))
    elif isinstance(query, exp.Pivot):
        return _pivoted(query, _joined_tables(query.this, (), names.inner()), names)
    else:
        shape = _joined_tables(query, (), names.inner())
    own = names.inner()
    own.source = shape
    return _with_clauses(query, shape, own)


def _with_ctes(query: Tree, names: _Names) -> _Names:
    clause = query.args.get("with_")
    for cte in clause.expressions if clause else ():
        name, columns = cte.alias.lower(), cte.alias_column_names
        recurses = clause and clause.args.get("recursive") and isinstance(cte.this.unnest(), exp.SetOperation)
        shape = _renamed(_query(cte.this.unnest().this if recurses else cte.this, names), columns)
        for _ in range(len(shape.fields) + 2 if recurses else 0):  # a value moves one column on in each round
            before, shape = shape, _renamed(_query(cte.this, names.inner({**names.tables, name: shape})), columns)
            if shape == before:
                break
        if cte.args.get("key_expressions"):
            shape = replace(shape, rows=shape.rows | deciding(shape.cells))
        names = names.inner({**names.tables, name: shape})
    return names


def _select(select: exp.Select, names: _Names) -> Shape:
    source = select.args.get("from_")
    if source:
        names.source = _joined_tables(source.this, select.args.get("joins") or (), names)
    names.windows = select.args.get("windows") or ()
    group = select.args.get("group")
    fields: list[Field] = []
    rows = names.source.rows
    for projection in select.expressions:
        made = _projected(projection, names)
        fields += made
        if isinstance(projection, exp.Alias) and made:
            names.coined[projection.alias.lower()] = _merged(made)
        if type(projection.unalias()) is not exp.Column:
            rows |= deciding(union(_refs(spread, names) for spread in _multiplying(projection)))
        if group and group.args.get("all"):
            keys = [field.refs for field in made]
            if any(map(_is_aggregate, projection.walk())):
                keys = [_refs(projection, names, outside_aggregates=True)]
            rows |= deciding(union(keys))
    shape = Shape(fields, rows, names.source.order)
    if group or select.args.get("distinct") or select.args.get("joins"):
        shape = replace(shape, order=shape.order | deciding(shape.cells, "ties"))
    return _with_clauses(select, shape, names)


def _with_clauses(query: Tree, shape: Shape, names: _Names) -> Shape:
    """Add what WHERE, GROUP BY, ORDER BY, LIMIT and the like decide."""

    def terms(nodes: Iterable[Tree]) -> Refs:
        return deciding(union(_term(node, shape, names) for node in nodes))

    rows, order = shape.rows, shape.order
    if sorting := query.args.get("order"):
        # The terms that were added to break ties have no place in the author's text.
        written = [term.this for term in sorting.expressions if any("start" in node.meta for node in term.walk())]
        order = terms(written) | deciding(terms(term.this for term in sorting.expressions) | order, "ties")
    for key, clause in query.args.items():
        if key in _READ_APART or not isinstance(clause, Tree):
            continue
        if key == "group":
            rows |= terms(clause.iter_expressions())
        elif key == "distinct" and (on := clause.args.get("on")):
            rows |= terms(on.expressions or [on]) | deciding(order)
        elif key == "distinct":
            rows |= deciding(shape.cells)
        else:
            rows |= deciding(_refs(clause, names, either=True))
        if key in ("limit", "offset", "sample"):
            rows |= deciding(order)
    return Shape(shape.fields, rows, order)


def _term(node: Tree, shape: Shape, names: _Names) -> Refs:
    """A term of ORDER BY or GROUP BY, which may be a position, an alias or ALL."""
    if isinstance(node, exp.Literal) and node.is_int and not any(field.is_wide for field in shape.fields):
        return union(field.refs for field in shape.fields[int(node.name) - 1 : int(node.name)])
    if isinstance(node, exp.Literal | exp.Var | exp.PositionalColumn):
        return shape.cells | _refs(node, names)
    own = names.named(shape.fields, node.name) if isinstance(node, exp.Column) and not node.table else []
    return _refs(node, names, either=True) | union(field.refs for field in own)


def _set_operation(operation: exp.SetOperation, left: Shape, right: Shape) -> Shape:
    if not isinstance(operation, exp.Union):
        return Shape(left.fields, left.rows | right.rows | deciding(left.cells | right.cells), left.order)
    both = [*left.fields, *right.fields]
    by_name = operation.args.get("by_name")
    if any(field.is_wide or (by_name and field.name is None) for field in both):
        fields = [Field(None, left.cells | right.cells, is_wide=True)]
    elif by_name:
        namesakes: dict[str, list[Field]] = {}
        for known in both:
            namesakes.setdefault(str(known.name).lower(), []).append(known)
        fields = [_merged(found) for found in namesakes.values()]
    else:
        fields = [_merged(pair) for pair in zip(left.fields, right.fields, strict=False)]
    distinct = deciding(left.cells | right.cells) if operation.args.get("distinct") else _NONE
    return Shape(fields, left.rows | right.rows | distinct, left.order | right.order)


# Tables


def _joined_tables(first: Tree, joins: Sequence[exp.Join], names: _Names) -> Shape:
    """Read a FROM. Each table can name those before it."""
    before = names.source.fields
    shape = _table(first, names)
    for join in (*(first.args.get("joins") or ()), *joins):
        names.source = replace(shape, fields=[*before, *shape.fields])
        other = _joined_tables(join.this, (), names)
        names.source = replace(shape, fields=[*before, *shape.fields, *other.fields])
        shape = _join(join, shape, other, names)
    return shape


def _join(join: exp.Join, left: Shape, right: Shape, names: _Names) -> Shape:
    keys = {key.name.lower() for key in join.args.get("using") or ()}
    if join.method == "NATURAL":
        keys = {field.name.lower() for field in right.fields if field.name and names.named(left.fields, field.name)}
    compared = [found for side in (left, right) for key in keys for found in names.named(side.fields, key)]
    if keys or join.method == "NATURAL":
        compared += [*names.named(left.fields, None), *names.named(right.fields, None)]
    conditions = [_refs(on, names) for key in ("on", "match_condition") if (on := join.args.get(key))]
    rows = left.rows | right.rows | deciding(union([*conditions, *(field.refs for field in compared)]))
    if join.method in ("POSITIONAL", "ASOF") and not names.ordered_by_hand:
        rows |= deciding(left.order | right.order)
    if join.kind in ("SEMI", "ANTI"):
        return Shape(left.fields, rows, left.order)

    def is_key(known: Field) -> bool:
        return (known.name or "").lower() in keys and not known.is_wide

    fields = [
        _merged([known, *(names.named(right.fields, known.name) or names.named(right.fields, None))])
        if is_key(known) and join.side in ("RIGHT", "FULL")
        else known
        for known in left.fields
    ]
    return Shape([*fields, *(known for known in right.fields if not is_key(known))], rows, left.order | right.order)


def _table(table: Tree, names: _Names) -> Shape:
    inside = table.this
    if isinstance(table, exp.Table) and isinstance(inside, exp.Identifier):
        shape = names.tables[inside.name.lower()]
    elif isinstance(table, exp.Subquery) and isinstance(inside, exp.Table):  # joins in brackets
        shape = _joined_tables(inside, (), names)
    elif isinstance(table, exp.Subquery | exp.Lateral) and isinstance(inside, exp.Query | exp.Values | exp.Pivot):
        shape = _query(inside, names)
    elif isinstance(table, exp.Values):
        cells = zip(*([_refs(cell, names) for cell in row.expressions] for row in table.expressions), strict=False)
        shape = Shape([Field(None, union(column)) for column in cells])
    else:  # a table function
        refs = union(_refs(part, names) for part in table.iter_expressions() if part.arg_key != "joins")
        shape = Shape([Field(None, refs, is_wide=True)], deciding(refs))
    shape = _renamed(shape, table.alias_column_names)
    alias = table.alias or (inside.name if isinstance(inside, exp.Identifier) else "")
    if table.args.get("sample"):
        shape = replace(shape, rows=shape.rows | deciding(shape.order))
    for pivot in table.args.get("pivots") or ():
        shape, alias = _renamed(_pivoted(pivot, shape, names, alias), pivot.alias_column_names), pivot.alias or alias
    names.aliases[alias.lower()] = shape.fields
    return shape


def _renamed(shape: Shape, columns: Sequence[str]) -> Shape:
    """A query as a table: its first columns take the names given, and the engine renames a name that comes twice."""
    fields = list(shape.fields)
    if columns and any(field.is_wide for field in fields):
        return replace(shape, fields=[Field(None, shape.cells, is_wide=True)])
    fields[: len(columns)] = [known._replace(name=name) for name, known in zip(columns, fields, strict=False)]
    seen: set[str] = set()
    for position, known in enumerate(fields):
        if known.name and known.name.lower() in seen:
            fields[position] = known._replace(name=None)
        seen.add((known.name or "").lower())
    return replace(shape, fields=fields)


def _pivoted(pivot: exp.Pivot, source: Shape, outer: _Names, alias: str = "") -> Shape:
    names = outer.inner()
    names.source, names.aliases = source, {alias.lower(): source.fields}
    statement = bool(pivot.this)
    spread = pivot.expressions if statement else pivot.fields
    measures = (pivot.args.get("using") or []) if statement else pivot.expressions
    spread_refs, measure_refs = (union(_refs(node, names) for node in nodes) for nodes in (spread, measures))
    kept = list(source.fields)
    for node in (node for part in (*spread, *measures) for node in part.walk(prune=_is_columns_call)):
        if _is_columns_call(node) or isinstance(node, exp.Column):
            used = _matched(node, names) if _is_columns_call(node) else names.named(source.fields, node.name)
            kept = [known for known in kept if known not in (used or ()) or known.is_wide]
            if used is None:  # any of them may be gone
                kept = [Field(None, union(known.refs for known in kept), is_wide=True)]
    if group := pivot.args.get("group"):
        kept = [made for key in group.expressions for made in _projected(key, names)]
    keys = _NONE if pivot.unpivot else union(known.refs for known in kept)
    made = Field(None, spread_refs | measure_refs, is_wide=True)
    return Shape(
        [*kept, made], source.rows | deciding(keys | spread_refs), deciding(source.cells, "ties") | source.order
    )


# Expressions


def _projected(projection: Tree, names: _Names) -> list[Field]:
    value, alias = projection.unalias(), projection.alias or None
    if isinstance(value, exp.Star) or (isinstance(value, exp.Column) and isinstance(value.this, exp.Star)):
        return [known._replace(name=None) if alias else known for known in _starred(value, names)]
    if isinstance(value, exp.Column):
        return [names.resolve(_path(value))._replace(name=alias or value.name)]
    calls = [node for node in value.walk() if _is_columns_call(node)]
    matched = _matched(calls[0], names) if len(calls) == 1 else None
    if matched is not None and calls[0] is value:  # `*COLUMNS(…)` parses alike, but only stands inside a call
        return [known._replace(name=None) if alias else known for known in matched]
    # The engine names the columns that these give, and a struct gives one for each of its fields.
    is_wide = bool(calls) or (not names.ordered_by_hand and (_has_star(value) or any(_multiplying(value, lists=True))))
    return [Field(alias, _refs(value, names), is_wide=is_wide)]


def _is_columns_call(node: Tree) -> bool:
    return functions.called(node) == "columns"


def _has_star(value: Tree) -> bool:
    """Whether it is `* LIKE 'a%'`, `(a).*` or the like."""
    return any(isinstance(child, exp.Star) for child in value.iter_expressions()) and not functions.called(value)


def _starred(node: Tree, names: _Names) -> list[Field]:
    star, path = (node.this, _path(node)[:-1]) if isinstance(node, exp.Column) else (node, [])
    fields = names.aliases.get(path[0].lower()) if len(path) == 1 else None if path else names.source.fields
    if fields is None:  # the fields of a struct
        fields = [Field(None, names.resolve(path).refs, is_wide=True)]

    def is_named(known: Field, column: Tree) -> bool:
        table = names.aliases.get(column.text("table").lower()) if column.text("table") else None
        is_own = table is None or any(known is other for other in table)
        return (known.name or "").lower() == column.name.lower() and is_own and not known.is_wide

    fields = [known for known in fields if not any(is_named(known, gone) for gone in star.args.get("except_") or ())]
    for item in star.args.get("replace") or ():
        made = _merged(_projected(item, names))
        fields = [
            made
            if is_named(known, item.args["alias"])
            else known._replace(refs=known.refs | made.refs, is_copy=False)
            if known.name is None or known.is_wide
            else known
            for known in fields
        ]
    renames = star.args.get("rename") or ()
    return [
        next((known._replace(name=item.alias) for item in renames if is_named(known, item.this)), known)
        for known in fields
    ]


def _matched(call: Tree, names: _Names) -> list[Field] | None:
    """The columns of COLUMNS(…), if its argument tells them."""
    argument = call.expressions[0] if call.expressions else call
    if isinstance(argument, exp.Star) or (isinstance(argument, exp.Column) and argument.is_star):
        return _starred(argument, names)
    # Only in so plain a pattern do Python and the engine surely agree.
    if argument.is_string and re.fullmatch(r"(?:[\w^$|()]|\.[*+]?)+", argument.name, re.ASCII):
        fields = names.source.fields
        if not names.named(fields, None):
            return [known for known in fields if re.search(argument.name, str(known.name))]
    return None


def _refs(expression: Tree, names: _Names, *, either: bool = False, outside_aggregates: bool = False) -> Refs:
    found: set[Ref] = set()
    waiting = [expression]
    while waiting:
        node = waiting.pop()
        call = functions.called(node)
        if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star):
            if not (node.parent and functions.called(node.parent) == "count"):
                found.update(*(known.refs for known in _starred(node, names)))
        elif path := _path(node):
            found |= names.resolve(path, either=either).refs
        elif isinstance(node, exp.Query | exp.Values | exp.Pivot):
            shape = _query(node, names)
            found |= shape.rows if isinstance(node.parent, exp.Exists) else shape.cells | shape.rows
            found |= deciding(shape.order) if isinstance(node.parent, exp.Array | exp.Anonymous) else _NONE
        elif call == "columns" or isinstance(node, exp.PositionalColumn):
            matched = _matched(node, names) if call else None
            found.update(*(known.refs for known in (names.source.fields if matched is None else matched)))
        elif not (outside_aggregates and _is_aggregate(node)):
            if not names.ordered_by_hand and _sees_order(node):
                found |= deciding(names.source.order)
            if isinstance(node, exp.Window) and node.alias:
                waiting += [window for window in names.windows if window.name.lower() == node.alias.lower()]
            waiting += _operands(node)
    return frozenset(found)


def _operands(node: Tree) -> Iterator[Tree]:
    """The children of a node, without the names that it coins."""
    for child in node.iter_expressions():
        coins = isinstance(node, exp.PropertyEQ | exp.Kwarg | exp.Lambda | exp.Window) or child.arg_key == "alias"
        is_field = isinstance(node, exp.Dot) and child.arg_key == "expression"
        is_name = isinstance(child, exp.Identifier | exp.TableAlias | exp.Star)
        is_value = isinstance(node, exp.PropertyEQ | exp.Kwarg) and child.arg_key == "expression"
        if not isinstance(child, exp.DataType) and (is_value or not (is_name and (coins or is_field))):
            yield child


def _path(node: Tree) -> list[str]:
    """The parts of a name. Before a method call, as in `a.lower()`, sqlglot keeps them as bare words."""
    if isinstance(node, exp.Column):
        return [part.name for part in node.parts]
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier) and (start := _path(node.this)):
        return [*start, node.expression.name]
    return [node.name] if isinstance(node, exp.Identifier) else []


def _multiplying(projection: Tree, *, lists: bool = False) -> Iterator[Tree]:
    """The calls that give several rows for one. How long a written list is depends on no column."""
    for node in projection.walk(prune=lambda node: isinstance(node, exp.Query)):
        is_spread = functions.called(node) in _MULTIPLYING
        if is_spread and (lists or len(node.expressions) > 1 or not isinstance(node.expressions[0], exp.Array)):
            yield node


def _is_aggregate(node: Tree) -> bool:
    return functions.called(node.this if isinstance(node, exp.Filter) else node) in functions.AGGREGATES


def _sees_order(node: Tree) -> bool:
    call = functions.called(node)
    by_position = call in functions.ORDER_SENSITIVE or (call in functions.WINDOWS and call not in functions.RANKS)
    return by_position or (isinstance(node, exp.WindowSpec) and node.text("kind").upper() == "ROWS")
