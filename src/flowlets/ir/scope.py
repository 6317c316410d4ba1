"""Builds and binds relations for ops and SQL steps."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.arithmetic import keep_hours_apart, make_exact, type_empty_columns
from flowlets.ir.dialect import Tree, select_sql, to_sql
from flowlets.ir.expressions import Level, read_expression, window_calls
from flowlets.ir.relation import Check, OrderKey, Projection, Relation, SortKey, content_key, order_clause
from flowlets.model import limits, secrets, values
from flowlets.model.errors import (
    NOWHERE,
    FlowletsError,
    Key,
    Location,
    UnknownColumn,
    WrongArguments,
    WrongType,
    error_context,
    suggest,
)
from flowlets.model.names import quote_name
from flowlets.model.placeholders import SQL_PARTS
from flowlets.model.tables import HIDDEN, Column

REASON = "_reason"
VALUE_NAME = re.compile(r"\$(v_[0-9a-f]{20})\b")
_BOUND_NUMBER = re.compile(rf"\(CAST\({VALUE_NAME.pattern} AS (?:INTEGER|BIGINT|DECIMAL\([0-9, ]+\))\)\)")

_MOST_ORDER_KEYS = 16  # joins and unions add up their inputs' keys; past this they become one number
_MOST_BLAMED = 4  # columns in one error; more would name the innocent too
_SHORT_LIST = 4  # DuckDB turns a longer IN list into a join, which reorders rows


class Backend(Protocol):
    """What planning needs of an engine."""

    @property
    def keeps_order(self) -> bool:
        """Whether a scan, a filter and a projection leave rows in order."""

    @property
    def timezone(self) -> str:
        """The project's time zone."""

    def describe(self, sql: str, values: Mapping[str, str | None]) -> tuple[Column, ...]:
        """Find the columns of a query that reads no table."""

    def secret(self, name: str) -> str:
        """Read a secret, or give a stand-in where no real rows are computed."""

    def peek(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        """Read the first rows, as text. Raises NeedsData where there are none to read."""


@dataclass(frozen=True)
class Scope:
    """Builds the relations of one step or op, and gathers its bound values and rejects."""

    backend: Backend
    stream: Callable[[str], Relation]  # the other streams that may be read here
    salt: str = ""  # differs from plan to plan
    place: Location = NOWHERE
    label: str = "rows"
    bound: dict[str, str | None] = field(default_factory=dict)
    rejects: list[Relation] = field(default_factory=list)
    input_name: str = "input"  # of the stream that the step reads

    def at(self, *keys: Key, label: str | None = None) -> Scope:
        return replace(self, place=self.place.at(*keys, label=label))

    def identity(self) -> object:
        """Return what sets a random relation apart from another of the same text."""
        return self.salt, self.place.keys, self.place.labels

    def value(self, value: values.Scalar) -> Tree:
        """Bind `value` as a parameter. It travels as text, which the engine casts exactly."""
        if value is None:
            return exp.Null()
        text, type_name = values.as_text(value), values.type_of(value)
        name = value_name(text)
        self.bound[name] = text
        if isinstance(value, str):
            return exp.Placeholder(this=name)
        # As with a literal: round() and date arithmetic take no BIGINT.
        small = type_name == "BIGINT" and abs(int(text)) < 2**31
        return trees.cast(exp.Placeholder(this=name), "INTEGER" if small else type_name)

    def value_sql(self, value: values.Scalar) -> str:
        return f"({to_sql(self.value(value))})"

    def readable(self, sql: str) -> str:
        """Write out the bound values of an expression, for a message."""
        sql = _BOUND_NUMBER.sub(lambda found: self.bound[found[1]] or "", sql)
        return " ".join(VALUE_NAME.sub(lambda found: values.literal(self._shown(found[1])), sql).split())

    def expression(self, text: str, rows: Relation, *keys: Key, level: Level = "row") -> Tree:
        """Read an author's expression, found at `keys` of the op."""
        with error_context(Location(keys=keys)):
            holder = read_expression(text, rows, level)
            holes = {hole.name for hole in holder.find_all(exp.Placeholder, exp.Parameter)}
            if not holes <= self.bound.keys():
                raise FlowletsError("an expression takes params as ${name}, not as $name or ?")
            if holes:
                self.spell_type_sizes(holder)
            type_of = partial(self._type_if_known, rows=rows, level=level)
            make_exact(holder, type_of, self._text_of)
            type_empty_columns(holder, type_of)
            if self.backend.timezone != "UTC":
                keep_hours_apart(holder, type_of, self._text_of)
        tree: Tree = holder.this.pop()
        return tree

    def spell_type_sizes(self, tree: Tree) -> bool:
        """Write out the params that are sizes of types, and return whether there were any.

        The engine takes no parameter in DECIMAL(18, n).
        """
        sizes = [size for size in tree.find_all(exp.DataTypeParam) if size.find(exp.Placeholder)]
        for size in sizes:
            if not re.fullmatch("[0-9]{1,9}", text := self._text_of(size.this) or ""):
                raise WrongType(f"the size of a type is a whole number, not {text!r}")
            size.set("this", trees.number(int(text)))
        return bool(sizes)

    def select(
        self,
        rows: Relation,
        projections: Mapping[str, Tree] | None = None,
        *,
        order: Sequence[SortKey] | None = None,
        where: Tree | None = None,
        **clauses: object,
    ) -> Relation:
        """Build a SELECT over `rows`: by default of the same columns, in the same order."""
        query = self.query(
            trees.columns(rows.columns) if projections is None else projections,
            rows.sorts() if order is None else order,
            from_=exp.From(this=trees.table(rows.name)),
            where=where and exp.Where(this=where),
            **clauses,
        )
        nodes = _working_nodes(query)
        row_wise = not (clauses or any(isinstance(node, exp.Window) for node in nodes))
        in_order = rows.in_order and row_wise and order is None and not _has_long_list(nodes)
        made = self.relation(
            query, [rows], rows.sorts() if order is None else order, in_order=in_order, row_wise=row_wise
        )
        only_filters = projections is None and order is None and row_wise
        return replace(made, sorted_by_value=True) if only_filters and rows.sorted_by_value else made

    def add_columns(self, rows: Relation, added: Sequence[tuple[str, Tree]]) -> Relation:
        return self.select(rows, distinct_names([*trees.columns(rows.columns).items(), *added]))

    def set_columns(self, rows: Relation, changed: Mapping[str, Tree]) -> Relation:
        """Replace each column in place, or add it last."""
        named = {found.name if (found := rows.find(name)) else name: tree for name, tree in changed.items()}
        own = self.select(rows, distinct_names(named.items()))
        if not own.row_wise or own.random or own.inputs[0] is not rows:
            return self.select(rows, distinct_names((trees.columns(rows.columns) | named).items()))
        return self._with_other_columns(own, rows)

    def _with_other_columns(self, own: Relation, rows: Relation) -> Relation:
        """Widen a SELECT of new values by the other columns of its input. The work for each of those is tiny."""
        narrow = own.tree
        assert isinstance(narrow, exp.Select)
        texts, count = select_sql(narrow)[0], len(own.columns)
        cells, keys = {column.name: text for column, text in zip(own.columns, texts, strict=False)}, texts[count:]
        columns = tuple(
            (
                {column.name: column for column in rows.columns} | {column.name: column for column in own.columns}
            ).values()
        )
        limits.at_most(len(columns), limits.COLUMNS, "columns")
        sql = projection_sql(columns, cells, keys, rows)

        def tree() -> Tree:
            wide = narrow.copy()
            computed = dict(zip(cells, wide.expressions, strict=False))
            visible = [computed.get(column.name) or trees.column(column.name) for column in columns]
            wide.set("expressions", [*visible, *wide.expressions[count:]])
            return wide

        run, before = Projection(rows, cells, keys, own.values, 1, tree), rows.projection
        read = (name.name for part in narrow.expressions[:count] for name in part.unalias().find_all(exp.Identifier))
        if before and not any(
            ((found := rows.find(name)) and found.name in before.cells) or name.startswith(HIDDEN) for name in read
        ):
            cells_so_far, values_so_far = {**before.cells, **cells}, {**before.values, **own.values}
            run = Projection(before.base, cells_so_far, before.keys, values_so_far, before.length + 1, tree)
        key = content_key(sql, [sort[1:] for sort in rows.sorts()], None)
        return replace(own, key=key, columns=columns, sql=sql, tree=run)

    def query(self, projections: Mapping[str, Tree], order: Sequence[SortKey], **clauses: object) -> exp.Select:
        keys = {f"{HIDDEN}order{index:02}": sort.by.copy() for index, sort in enumerate(order)}
        return exp.Select(expressions=[*trees.aliased(projections), *trees.aliased(keys)], **clauses)

    def relation(
        self, tree: Tree, inputs: Sequence[Relation], order: Sequence[SortKey], *, in_order: bool, row_wise: bool
    ) -> Relation:
        """Bind `tree`, whose last columns are the keys of `order`."""
        nodes = _working_nodes(tree)
        sql, described = self._bound(tree, nodes, inputs)
        visible = len(described) - len(order)
        keys = (OrderKey(*column, *sort[1:]) for column, sort in zip(described[visible:], order, strict=True))
        calls = [node for node in nodes if isinstance(node, exp.Func)]
        random = any(map(functions.is_random, calls))
        made = Relation(
            key=content_key(sql, [sort[1:] for sort in order], self.identity() if random else None),
            columns=described[:visible],
            order=tuple(keys),
            sql=sql,
            tree=tree,
            inputs=tuple(inputs),
            values=self.values_in(sql),
            in_order=in_order and self.backend.keeps_order,
            row_wise=row_wise,
            random=random or any(relation.random for relation in inputs),
            reads_clock=any(map(functions.reads_clock, calls)) or any(relation.reads_clock for relation in inputs),
            place=self.place,
            label=self.label,
        )
        if len(order) <= _MOST_ORDER_KEYS:
            return made
        return self.select(made, order=[SortKey(over(trees.call("row_number"), [], made.sorts()))])

    def checked(
        self,
        rows: Relation,
        offenders: Relation,
        explain: Callable[[Mapping[str, str | None]], FlowletsError],
        warning: str | None = None,
    ) -> Relation:
        """Add a check to `rows`: a run that reads them fails if there are `offenders`, or gives the `warning`."""
        checks = (*rows.checks, Check(offenders, explain, warning))
        return replace(rows, key=content_key(rows.key, offenders.key), checks=checks, tree=rows.projection or rows.tree)

    def reject(self, rows: Relation, columns: Sequence[Column], where: Tree, reason: Tree) -> None:
        if any(column.name.lower() == REASON for column in columns):
            raise FlowletsError(
                f"rejected rows get a column {REASON!r}, but the input already has one", "rename or drop it first"
            )
        self.rejects.append(self.select(rows, {**trees.columns(columns), REASON: reason}, where=where))

    def values_in(self, sql: str) -> dict[str, str | None]:
        return {name: self.bound[name] for name in VALUE_NAME.findall(sql) if name in self.bound}

    def describe(self, sql: str, inputs: Iterable[Relation]) -> tuple[Column, ...]:
        """Find the columns of `sql` by binding it over stand-ins of its inputs."""
        stand_ins, read = [], list({node.name: node for node in inputs}.values())
        for index, relation in enumerate(read):
            sql = sql.replace(relation.name, f"input_{index}")  # the same shape over other rows is bound once
            stand_ins.append(f"input_{index} AS ({stand_in(relation.all_columns)})")
        try:
            with _naming_columns(sql, read):
                return self.backend.describe(f"WITH {', '.join(stand_ins)} {sql}" if read else sql, self.values_in(sql))
        except UnknownColumn as error:  # the engine names only the few that it finds nearest
            names = [column.name for relation in read for column in relation.columns]
            if error.name.lower() not in map(str.lower, names):
                error.known = [name for name in (*names, *error.known) if not name.startswith(HIDDEN)]
                error.fix = suggest(error.name, error.known)
            raise

    def _bound(self, tree: Tree, nodes: Sequence[Tree], inputs: Sequence[Relation]) -> tuple[str, tuple[Column, ...]]:
        """Write a tree's SQL and find its columns.

        Of a plain SELECT over one input, the engine binds only what is computed.
        """
        if not isinstance(tree, exp.Select) or len(inputs) != 1 or not tree.args.get("from_") or tree.args.get("joins"):
            return (sql := to_sql(tree)), self.describe(sql, inputs)
        (texts, clauses), rows = select_sql(tree), inputs[0]
        types = dict(rows.all_columns)
        read = [inner.name if isinstance(inner := node.unalias(), exp.Column) else None for node in tree.expressions]
        group = tree.args.get("group")
        handed_on = {key.name for key in group.expressions} if group else types
        computed = [text for text, name in zip(texts, read, strict=True) if name not in handed_on]
        found: Iterator[Column] = iter(())
        if computed or tree.args.get("where") or tree.args.get("qualify"):
            used = {node.name for node in nodes if isinstance(node, exp.Column)}.union(read if group else ())
            source = stand_in(
                [column for column in rows.all_columns if column.name in used] or [Column(HIDDEN, "BIGINT")]
            )
            probe = f"SELECT {', '.join(computed) or 1}{clauses.replace(rows.name, f'({source})', 1)}"
            with _naming_columns(f"{', '.join(computed)} {clauses}", inputs):
                found = iter(self.backend.describe(probe, self.values_in(probe)))
        return f"SELECT {', '.join(texts)}{clauses}", tuple(
            Column(projection.alias_or_name, types[name] if name and name in handed_on else next(found).type)
            for projection, name in zip(tree.expressions, read, strict=True)
        )

    def _type_if_known(self, tree: Tree, rows: Relation, level: Level) -> str | None:
        if isinstance(tree, exp.Column) and (found := rows.find(tree.name)):
            return found.type
        used = {found for node in tree.find_all(exp.Column) if (found := rows.find(node.name))}
        alone = exp.Paren(this=tree.copy())
        for _, whole in window_calls(alone) if level == "window" else ():
            whole.replace(over(whole.copy(), [], []))
        sql = f"SELECT {to_sql(alone)} FROM ({stand_in(sorted(used) or [Column(HIDDEN, 'BIGINT')])})"
        try:
            return self.backend.describe(sql, self.values_in(sql))[0].type
        except FlowletsError:
            return None  # binding the whole op reports it, if it is an error

    def _shown(self, name: str) -> str | None:
        text = self.bound[name]
        return text and secrets.redact(text)

    def _text_of(self, tree: Tree) -> str | None:
        while isinstance(tree, exp.Paren) or (isinstance(tree, exp.Cast) and isinstance(tree.this, exp.Placeholder)):
            tree = tree.this
        if isinstance(tree, exp.Placeholder):
            return self.bound[tree.name]
        return tree.name if isinstance(tree, exp.Literal) else None


def projection_sql(columns: Sequence[Column], cells: Mapping[str, str], keys: Sequence[str], rows: Relation) -> str:
    """Write a SELECT over `rows` that computes `cells`, and hands the other columns on."""
    listed = [cells.get(column.name) or quote_name(column.name) for column in columns]
    return f"SELECT {', '.join([*listed, *keys])} FROM {rows.name}"


@contextmanager
def _naming_columns(sql: str, inputs: Sequence[Relation]) -> Iterator[None]:
    """Add to an error about types the columns that have those types, since the engine names only the types."""
    try:
        yield
    except (WrongArguments, WrongType) as error:
        is_call = re.match(r"\w+\s*\(", error.sql_from_here)
        words, depth = set(), 0
        for part in SQL_PARTS.finditer(error.sql_from_here if is_call else sql):
            words.add(part[0].strip('"').replace('""', '"').lower())
            depth += (part[0] == "(") - (part[0] == ")")
            if is_call and part[0] == ")" and depth == 0:
                break
        named = (column for rows in inputs for column in rows.columns if column.name.lower() in words)
        blamed = [column for column in named if re.search(rf"(?<!\w){re.escape(column.type)}(?![\w\[])", error.cause)]
        if 0 < len(blamed) <= _MOST_BLAMED:
            told = dict.fromkeys(f"{column.name!r} is {column.type}" for column in blamed)
            error.cause = f"{error.cause.rstrip('.')}: {', '.join(told)}"
        raise


def value_name(text: str) -> str:
    """Name a bound value by its content.

    So equal SQL means equal rows, and plans can be put together without clashes.
    """
    return f"v_{content_key(secrets.disguised(text))}"


def stand_in(columns: Iterable[Column]) -> str:
    """Write a query for one row of typed NULLs."""
    return "SELECT " + ", ".join(f"CAST(NULL AS {column.type}) AS {quote_name(column.name)}" for column in columns)


def over(
    function: Tree, partition: Sequence[Tree], order: Sequence[SortKey], frame: exp.WindowSpec | None = None
) -> Tree:
    partition_by = [node.copy() for node in partition]
    return exp.Window(this=function, partition_by=partition_by, order=order_clause(order), spec=frame, over="OVER")


def distinct_names(projections: Iterable[tuple[str, Tree]], fix: str = "choose another name") -> dict[str, Tree]:
    named: dict[str, Tree] = {}
    taken: dict[str, str] = {}
    for name, tree in projections:
        if not name or "\0" in name:
            raise FlowletsError(f"{name!r} cannot be the name of a column")
        if (other := taken.get(name.lower())) is not None:
            what = "an existing column" if other == name else f"{other!r}, since names ignore case"
            raise FlowletsError(f"the column name {name!r} collides with {what}", fix)
        named[name], taken[name.lower()] = tree, name
        limits.at_most(len(named), limits.COLUMNS, "columns")
    return named


def refuse_hidden_names(rows: Relation) -> None:
    if any(column.name.lower().startswith(HIDDEN) for column in rows.columns):
        raise FlowletsError(f"column names that start with {HIDDEN!r} are reserved", "choose another name")


def may_become_a_join(query: Tree) -> bool:
    return _has_long_list(query.walk())


def _has_long_list(nodes: Iterable[Tree]) -> bool:
    lists = [node for node in nodes if isinstance(node, exp.In | exp.Or | exp.Any)]
    return sum(len(node.expressions) or (1 if isinstance(node, exp.Or) else 99) for node in lists) >= _SHORT_LIST


def _working_nodes(query: Tree) -> list[Tree]:
    """List every node but those of projections that only hand a column on."""
    parts = (part for part in query.iter_expressions() if not isinstance(part.unalias(), exp.Column))
    return [node for part in parts for node in part.walk()]
