"""Finds which rows of a block a change in one of its inputs can touch.

Whatever is not understood gives no key, and with no key a target is rebuilt.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.functions import called
from flowlets.model.tables import HIDDEN, Column
from flowlets.plan.incremental.blocks import Block
from flowlets.plan.incremental.order import UNSTABLE
from flowlets.plan.sql.relation import clauses_of, is_grouped

_KNOWN_CLAUSES = {
    "expressions",
    "from_",
    "joins",
    "where",
    "group",
    "having",
    "qualify",
    "windows",
    "distinct",
    "order",
}
_NO_ROW_VALUES = (exp.Query, exp.Window, exp.Star, exp.PositionalColumn, exp.Rollup, exp.Cube, exp.GroupingSets)
_OF_BOTH = "of both sides"  # in the meta of a key that a right or full join of two inputs equates
_NULL_PASSING = (
    exp.Column,
    exp.Identifier,
    exp.Literal,
    exp.Cast,
    exp.DataType,
    exp.DataTypeParam,
    exp.Paren,
    exp.Add,
    exp.Sub,
    exp.Mul,
    exp.Trim,
)


class NoKey(Exception):
    """A change may touch any row. The message names what is to blame, as "has ..." would go on."""


class Keyed(NamedTuple):
    """A change touches only the rows whose `keys` are among the changed rows of `probe`."""

    keys: Sequence[Tree]  # as the block's WHERE could name them
    probe: Block
    sees_nulls: bool = False  # as NOT IN does: a NULL key is always touched, and a changed one touches all


class Link(NamedTuple):
    """The rows of the input `name` matter only where its `key` equals `other_key` of a row of the input `other`."""

    name: str
    key: Tree
    other: str
    other_key: Tree


def key_columns(count: int) -> tuple[Column, ...]:
    return tuple(Column(f"{HIDDEN}k{at}", "") for at in range(count))


class SelectShape:
    """What one SELECT does with the rows of its inputs."""

    def __init__(self, block: Block) -> None:
        assert isinstance(block.query, exp.Select)
        self._block, self._select = block, block.query
        self._tables = {table.name: table for table in block.query.find_all(exp.Table) if table.name in block.inputs}
        self._aliases = {
            node.alias.lower(): node.this for node in block.query.expressions if isinstance(node, exp.Alias)
        }
        projections = [node for node in block.query.expressions if not isinstance(node.unalias(), exp.Column)]
        others = [node for node in block.query.iter_expressions() if node.arg_key in ("qualify", "order", "distinct")]
        self._windows = [
            window
            for part in (*projections, *others)
            for window in part.find_all(exp.Window)
            if window.find_ancestor(exp.Select) is block.query
        ]
        self.is_grouped = is_grouped(block.query)

    @cached_property
    def mixes_rows(self) -> bool:
        """Whether a row of the result can depend on several rows of the joins and the WHERE."""
        return self.is_grouped or not self.only_groups

    @cached_property
    def only_groups(self) -> bool:
        clauses = clauses_of(self._select) - {"expressions", "from_", "joins", "where", "group", "order"}
        return not (clauses or self._windows or self._has_outer_aggregate())

    @cached_property
    def partition(self) -> list[Tree]:
        """The keys that its groups, windows and DISTINCT all keep apart. Raises NoKey."""
        if unknown := clauses_of(self._select) - _KNOWN_CLAUSES:
            raise NoKey("a limit" if unknown & {"limit", "offset"} else f"the clause {min(unknown).upper()}")
        if self._has_outer_aggregate():
            raise NoKey("an aggregate over all rows")
        shared: dict[str, Tree] | None = None
        for keys, lack in self._partitions():
            own = {_text(key): key for key in keys if key and key.find(exp.Column)}
            if not own:
                raise NoKey(lack)
            shared = own if shared is None else {text: key for text, key in shared.items() if text in own}
        if not shared:
            raise NoKey("groups or windows that share no key")
        return list(shared.values())

    @cached_property
    def groups(self) -> Keyed:
        """How a change in the joins and the WHERE touches the rows, for a SELECT that mixes them."""
        where = self._select.args.get("where")
        probe = self._probe(self.partition, _items(self._select), where and self._inlined(where.this))
        return Keyed(self.partition, probe)

    def effect(self, name: str) -> Keyed | None:
        """Find how a change in an input touches the joined rows. None if each row just brings its own. Raises NoKey."""
        table, items = self._tables[name], _items(self._select)
        outer = max((at for at, item in enumerate(items) if _join(item).side in ("RIGHT", "FULL")), default=None)
        if self.is_additive(name):
            return None
        at = next((at for at, item in enumerate(items) if item is table), None)
        if at is None:
            return self._subquery_effect(table, has_outer_join=outer is not None)
        if outer is None or outer < at:
            pairs = self._join_pairs(table)
            return Keyed([left for left, _ in pairs], self._probe([right for _, right in pairs], [table]))
        pairs = self._join_pairs(items[outer])
        if not all(_passes_null(side) for pair in pairs for side in pair) or _has_comma(items):
            raise NoKey("a right or full join whose keys cannot be traced back")
        sides, read = ([pair[at == outer] for pair in pairs], [table] if at == outer else items[:outer])
        keys = [trees.call("coalesce", *(side.copy() for side in pair)) for pair in pairs]
        for key in keys if outer == 1 and all(self.on_input(side) for pair in pairs for side in pair) else ():
            key.meta[_OF_BOTH] = True
        return Keyed(keys, self._probe(sides, read))

    def is_additive(self, name: str, select: Tree | None = None) -> bool:
        """Tell whether each joined row of `select` comes from one row of the input, whatever its other rows are."""
        table, items = self._tables[name], _items(select or self._select)
        at = next((at for at, item in enumerate(items) if item is table), None)
        if at is None or any(_join(item).side in ("RIGHT", "FULL") for item in items[at + 1 :]):
            return False
        join = _join(table)
        return join.side in ("", "RIGHT") and join.kind not in ("SEMI", "ANTI") and join.method != "ASOF"

    @cached_property
    def links(self) -> list[Link]:
        items = _items(self._select)
        if any(_join(item).side in ("RIGHT", "FULL") for item in items):
            return []
        found = []
        for item in items:
            join = _join(item)
            for left, right in self._equalities(item):
                if self.is_additive(item.name) if item.name in self._tables else False:
                    found += [(left, right), (right, left)]
                elif (own := self.on_input(right)) and own[0] == item.name and join.method != "ASOF":
                    found.append((right, left))
        for left, right in _sides(self._select.args.get("where")):
            pair = self._row_value(left), self._row_value(right)
            if (
                pair[0]
                and pair[1]
                and all((own := self.on_input(side)) and self.is_additive(own[0]) for side in pair if side)
            ):
                found += [(pair[0], pair[1]), (pair[1], pair[0])]
        resolved = [(self.on_input(key), self.on_input(other)) for key, other in found]
        links = [Link(*own, *other) for own, other in resolved if own and other and own[0] != other[0]]
        return [link for link in links if self.is_additive(link.other)]

    @cached_property
    def outputs(self) -> dict[str, Tree]:
        """The columns that are a value of one joined row, by their names in lower case."""
        names = [column.name.lower() for column in self._block.columns]
        listed = self._select.expressions
        if not any(node.is_star or _spreads_columns(node) for node in listed):
            values = [self._row_value(node.unalias()) for node in listed[: len(names)]]
        else:
            by_name = dict(reversed(list(self._named_outputs())))
            values = [by_name.get(name.lower()) for name in self._block.own_names or names]
        return {name: value for name, value in zip(names, values, strict=False) if value}

    def output_named(self, key: Tree) -> str | None:
        """Find the last column of the result that holds a key. A rollup's hidden keys come last."""
        return {_text(value): name for name, value in self.outputs.items()}.get(_text(key))

    def output_of(self, name: str, column: str) -> str | None:
        """Find the last column of the result that is a column of an input, unchanged."""
        origins = {value.meta_get("origin"): output for output, value in self.outputs.items()}
        return next(
            (
                output
                for origin, output in origins.items()
                if origin and (origin[0], origin[1].lower()) == (name, column.lower())
            ),
            None,
        )

    def key_of(self, name: str, key: Tree) -> Tree | None:
        """Write a key of the joined rows over one input, if only its rows with that key give such rows."""
        if key.meta_get(_OF_BOTH):
            return next((own[1] for side in key.expressions if (own := self.on_input(side)) and own[0] == name), None)
        found = self.on_input(key)
        return found[1] if found and found[0] == name and self.is_additive(name) else None

    def below_outputs(self, key: Tree, *, of_partition: bool) -> Tree | None:
        """Write an expression over the result's columns as one over the joined rows, or over the partition's keys."""
        try:
            allowed = set(map(_text, self.partition)) if of_partition else None
        except NoKey:
            return None
        holder = exp.Paren(this=key.copy())
        for column in list(holder.find_all(exp.Column)):
            value = self.outputs.get(column.name.lower())
            if not value or (allowed is not None and _text(value) not in allowed):
                return None
            column.replace(trees.wrapped(value.copy()))
        below: Tree = holder.unnest()
        return below

    def on_input(self, value: Tree) -> tuple[str, Tree] | None:
        """Find the one input that a resolved expression reads, and write it over that input's own columns."""
        holder, names = exp.Paren(this=value.copy()), set()
        if holder.find(exp.Lambda, exp.Comprehension) or any(_hides_column(dot) for dot in holder.find_all(exp.Dot)):
            return None
        for column in list(holder.find_all(exp.Column)):
            if not (origin := column.meta.get("origin")):
                return None
            names.add(origin[0])
            column.replace(trees.column(origin[1]))
        return (names.pop(), holder.this) if len(names) == 1 else None

    def _partitions(self) -> Iterator[tuple[Sequence[Tree | None], str]]:
        """Yield the keys of each part that mixes rows, and what to call it if it has none."""
        if self.is_grouped:
            group = self._select.args.get("group") or exp.Group()
            terms = [key for term in group.expressions for key in _untupled(term)]
            keys: list[Tree | None] = (
                [*self.outputs.values()] if group.args.get("all") else [self._listed(term) for term in terms]
            )
            has_sets = group.find(exp.Rollup, exp.Cube, exp.GroupingSets)
            lack = (
                "groups whose keys cannot be traced back"
                if terms and terms != [exp.Tuple()]
                else "an aggregate over all rows"
            )
            yield keys, "ROLLUP, CUBE or GROUPING SETS" if has_sets else lack
        named = {defined.name.lower(): defined for defined in self._select.args.get("windows") or ()}
        for window in self._windows:
            terms = (
                window.args.get("partition_by")
                or named.get(window.alias.lower(), window).args.get("partition_by")
                or []
            )
            lack = "a window whose partition cannot be traced back" if terms else "a window with no partition"
            yield list(map(self._either_way, terms)), UNSTABLE if window.meta_get(UNSTABLE) else lack
        if distinct := self._select.args.get("distinct"):
            on = distinct.args.get("on")
            keys = list(map(self._either_way, _untupled(on))) if on else [*self.outputs.values()]
            yield keys, "a DISTINCT whose columns cannot be traced back"

    def _listed(self, term: Tree) -> Tree | None:
        """Resolve a term of GROUP BY or DISTINCT ON, which may be a position."""
        if term.is_int:
            return self.outputs.get(self._block.columns[int(term.name) - 1].name.lower())
        return self._row_value(term)

    def _either_way(self, term: Tree) -> Tree | None:
        """Resolve a term in which a name may be both a column and another value's alias, whichever of them wins."""
        if isinstance(term.parent, exp.Window) and term.is_int:
            return None
        if self._block.is_op or term.find_ancestor(exp.Qualify, exp.Distinct, exp.Order, exp.Select) is self._select:
            return self._listed(term)
        for column in term.find_all(exp.Column):
            alias = None if column.table else self._aliases.get(column.name.lower())
            if not alias or not (origin := self._origin(column)):
                continue
            read = [self._origin(named) for named in alias.find_all(exp.Column)]
            is_of_column = all(own and own[0] is origin[0] and own[1] == origin[1] for own in read)
            if not (is_of_column and isinstance(alias, exp.Column)):
                return self._row_value(alias) if is_of_column and column is term else None  # the coarser of the two
        return self._listed(term)

    def _named_outputs(self) -> Iterator[tuple[str, Tree | None]]:
        """Yield the result's columns up to the first that cannot be named. Of two with one name, the first keeps it."""
        items = [item for item in _items(self._select) if _join(item).kind not in ("SEMI", "ANTI")]
        for node in self._select.expressions:
            if not node.is_star:
                if _spreads_columns(node):
                    return
                yield node.alias_or_name.lower(), self._row_value(node.unalias())
                continue
            star, alias = (node, "") if isinstance(node, exp.Star) else (node.this, node.text("table").lower())
            covered = [item for item in items if alias in ("", item.alias_or_name.lower())]
            if not covered or clauses_of(star) - {"except_", "replace"}:
                return
            excluded = star.args.get("except_") or ()
            replaced = {item.alias.lower(): item.this for item in star.args.get("replace") or ()}
            for item in covered:
                if item.name not in self._tables:
                    return
                for name in self._names(item):
                    if any(
                        gone.name.lower() == name and gone.table.lower() in ("", item.alias.lower())
                        for gone in excluded
                    ):
                        continue
                    is_merged = not alias and self._is_merged(name, self._select)
                    value = self._row_value(replaced[name]) if name in replaced else self._column(item, name)
                    yield name, None if is_merged else value

    def _row_value(self, value: Tree) -> Tree | None:
        """Resolve the names in an expression. None if it is not plainly a value of one joined row."""
        resolved = self._inlined(value)
        for node in resolved.walk():
            name = called(node)
            if isinstance(node, _NO_ROW_VALUES) or name in functions.AGGREGATES or name in functions.SPREADING:
                return None
            if (
                isinstance(node, exp.Unnest | exp.Explode)
                or node.meta_get("unsure")
                or name in ("grouping", "grouping_id")
            ):
                return None
        return resolved.unnest()

    def _inlined(self, value: Tree) -> Tree:
        """Copy an expression, with each column tied to its input, and each alias of the SELECT written out."""
        holder = exp.Paren(this=value.copy())
        own = value.find_ancestor(exp.Select)
        for column, copy in zip(list(value.find_all(exp.Column)), list(holder.find_all(exp.Column)), strict=True):
            if column.find_ancestor(exp.Select) is not own or column.find_ancestor(exp.Comprehension):
                continue
            if origin := self._origin(column):
                copy.replace(self._column(*origin))
            elif alias := self._aliases.get(column.parts[0].name.lower()):
                is_earlier = not any(node is column for node in alias.walk())
                knows_all = all(item.name in self._tables for item in _items(self._select)) and not column.table
                if is_earlier and knows_all and own is self._select and not self._is_merged(column.name, own):
                    copy.replace(trees.wrapped(self._inlined(alias)))
                elif is_earlier:
                    copy.meta["unsure"] = True
        inlined: Tree = holder.this.pop()
        return inlined

    def _column(self, table: Tree, name: str) -> Tree:
        column = trees.column(name, table.alias_or_name)
        column.meta["origin"] = table.name, self._names(table)[name]
        return column

    def _names(self, table: Tree) -> dict[str, str]:
        """Map what the query calls an input's columns, in lower case, to their own names."""
        own = [column.name for column in self._block.columns_of(table.name)]
        given = table.alias_column_names
        return {name.lower(): original for name, original in zip([*given, *own[len(given) :]], own, strict=False)}

    def _origin(self, column: exp.Column) -> tuple[Tree, str] | None:
        """Find the input that a column is of, and its name there."""
        select, name = column.find_ancestor(exp.Select), column.name.lower()
        while select and not column.db and not column.is_star:
            join = column.find_ancestor(exp.Join)
            items = [item for item in _items(select) if _join(item).kind not in ("SEMI", "ANTI") or item.parent is join]
            if column.table:
                items = [item for item in items if item.alias_or_name.lower() == column.table.lower()]
            elif self._is_merged(name, select):
                return None
            if found := next((item for item in items if item.name in self._tables and name in self._names(item)), None):
                return found, name
            aliases = {node.alias.lower() for node in select.expressions}
            if name in aliases or any(column.table or item.name not in self._tables for item in items):
                return None
            select = select.find_ancestor(exp.Select)
        return None

    def _is_merged(self, name: str, select: Tree) -> bool:
        """Tell whether USING may make a column something else than that of the first input that has it."""
        items = _items(select)
        if all(item.name in self._tables and _join(item).side not in ("RIGHT", "FULL") for item in items):
            return False
        using = {key.name.lower() for item in items for key in _join(item).args.get("using") or ()}
        return name.lower() in using or any(_join(item).method == "NATURAL" for item in items)

    def _equalities(self, item: Tree) -> list[tuple[Tree, Tree]]:
        """List what the join of `item` equates: a value of the tables before it, and one of its own."""
        if item.name not in self._tables:
            return []
        join, own = _join(item), self._names(item)
        using = [key.name.lower() for key in join.args.get("using") or ()]
        items = _items(self._select)
        before = items[: next(at for at, table in enumerate(items) if table is item)]
        if join.method == "NATURAL" and all(
            table.name in self._tables and _join(table).kind not in ("SEMI", "ANTI") for table in before
        ):
            using = [name for name in own if any(name in self._names(table) for table in before)]
        pairs = []
        for name in using[:-1] if join.method == "ASOF" else using:
            earlier = [
                table for table in _items(self._select) if table.name in self._tables and name in self._names(table)
            ]
            is_plain = not self._is_merged(name, self._select) and _join(earlier[0]).kind not in ("SEMI", "ANTI")
            pairs.append((self._column(earlier[0], name) if is_plain else trees.column(name), self._column(item, name)))
        for sides in _sides(join.args.get("on")):
            first, second = map(self._row_value, sides)
            for left, right in ((first, second), (second, first)):
                if left and right and (found := self.on_input(right)) and found[0] == item.name:
                    unresolved = [
                        name
                        for name in left.find_all(exp.Identifier)
                        if not (name.parent and name.parent.meta_get("origin"))
                    ]
                    origins = {
                        column.meta["origin"][0] for column in left.find_all(exp.Column) if "origin" in column.meta
                    }
                    if item.name not in origins and not any(name.name.lower() in own for name in unresolved):
                        pairs.append((left, right))
        return pairs

    def _join_pairs(self, item: Tree) -> list[tuple[Tree, Tree]]:
        if not (pairs := self._equalities(item)):
            raise NoKey("an outer join with no equal keys")
        return pairs

    def _subquery_effect(self, table: Tree, *, has_outer_join: bool) -> Keyed:
        inner, clause = table.find_ancestor(exp.Select), table
        while clause.parent and clause.parent is not self._select:
            in_join_condition, clause = clause.arg_key == "on", clause.parent
            if in_join_condition or has_outer_join:
                raise NoKey("a subquery in a join")
        if inner is None or inner is self._select or not self.is_additive(table.name, inner):
            raise NoKey("a subquery that any row can change")
        if self.mixes_rows and clause.arg_key not in ("where", "joins"):
            raise NoKey("a subquery that is compared with every group")
        outer_names = {item.name for item in _items(self._select)}
        pairs = []
        for sides in _sides(inner.args.get("where")):
            first, second = map(self._row_value, sides)
            for outer, own in ((first, second), (second, first)):
                found = [self.on_input(side) if side else None for side in (outer, own)]
                if outer and own and found[0] and found[1] and found[0][0] in outer_names and found[1][0] == table.name:
                    pairs.append((outer, own))
        if pairs:
            return Keyed([outer for outer, _ in pairs], self._probe([own for _, own in pairs], [table]))
        test = inner.parent.parent if isinstance(inner.parent, exp.Subquery) else None
        is_list = clauses_of(inner) == {"expressions", "from_"} and inner.expressions == [exp.Star()]
        if isinstance(test, exp.In) and is_list and test.find_ancestor(exp.Select) is self._select:
            keys = [key for term in _untupled(test.this) if (key := self._row_value(term))]
            listed = [self._column(table, name) for name in self._names(table)]
            only_filters = any(term is test for term in _conjuncts(self._select.args.get("where")))
            if len(keys) == len(listed) == len(_untupled(test.this)) and (only_filters or len(keys) == 1):
                return Keyed(keys, self._probe(listed, [table]), sees_nulls=not only_filters)
        raise NoKey("a subquery that is compared with every row")

    def _has_outer_aggregate(self) -> bool:
        """Tell whether an aggregate in a subquery may be this SELECT's, as it is if it names no column of its own."""
        for inner in self._select.find_all(exp.Select) if not self._block.is_op else ():
            own = _items(inner)
            calls = [call for call in inner.find_all(exp.Anonymous) if called(call) in functions.AGGREGATES]
            for call in calls if inner is not self._select else ():
                columns = list(call.find_all(exp.Column)) if call.find_ancestor(exp.Select) is inner else []
                if columns and not any(self._is_of(column, own) for column in columns):
                    return True
        return False

    def _is_of(self, column: exp.Column, items: Sequence[Tree]) -> bool:
        if origin := self._origin(column):
            return any(item is origin[0] for item in items)
        names = {name.lower() for item in items for name in (item.alias_or_name, *item.alias_column_names)}
        return column.parts[0].name.lower() in names

    def _probe(self, keys: Sequence[Tree], items: Sequence[Tree], where: Tree | None = None) -> Block:
        """Make the block that gives `keys` for each joined row of some of the tables."""
        columns = key_columns(len(keys))
        query = exp.Select(
            expressions=trees.aliased({column.name: key.copy() for column, key in zip(columns, keys, strict=True)}),
            from_=exp.From(this=items[0].copy()) if items else None,
            joins=[_join(item).copy() for item in items[1:]],
            where=where and exp.Where(this=where),
        )
        read = [table.name for table in query.find_all(exp.Table) if table.name in self._tables]
        return Block(self._block.owner, columns, (), query, {name: self._block.inputs[name] for name in read})


def _items(select: Tree) -> list[Tree]:
    """List what a SELECT reads, in the order of its joins."""
    source = select.args.get("from_")
    return [source.this, *(join.this for join in select.args.get("joins") or ())] if source else []


def _join(item: Tree) -> exp.Join:
    return item.parent if isinstance(item.parent, exp.Join) else exp.Join()


def _has_comma(items: Sequence[Tree]) -> bool:
    """A comma binds less tightly than JOIN, so the joins are not made from left to right."""
    return any(clauses_of(_join(item)) == {"this"} for item in items)


def _conjuncts(condition: Tree | None) -> Iterator[Tree]:
    waiting = [condition] if condition else []
    while waiting:
        node = waiting.pop()
        if isinstance(node, exp.Where | exp.Paren | exp.And):
            waiting += node.iter_expressions(reverse=True)
        else:
            yield node


def _sides(condition: Tree | None) -> list[tuple[Tree, Tree]]:
    return [(term.this, term.expression) for term in _conjuncts(condition) if isinstance(term, exp.EQ | exp.NullSafeEQ)]


def _untupled(term: Tree) -> list[Tree]:
    return list(term.expressions) if isinstance(term, exp.Tuple) else [term.unnest()]


def _passes_null(value: Tree) -> bool:
    """Tell whether a value is sure to be NULL where an outer join found no row for it."""
    nodes = value.walk()
    return bool(value.find(exp.Column)) and all(
        isinstance(node, _NULL_PASSING) or called(node) in ("lower", "upper") for node in nodes
    )


def _spreads_columns(projection: Tree) -> bool:
    """COLUMNS() gives several columns, and so does an unnested struct."""
    return any(called(node) in functions.SPREADING or isinstance(node, exp.Unnest) for node in projection.walk())


def _hides_column(dot: exp.Dot) -> bool:
    """In `name.lower()`, the parser does not see a column."""
    return isinstance(dot.this, exp.Identifier)


def _text(value: Tree) -> str:
    return to_sql(value.copy())
