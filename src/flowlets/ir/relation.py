"""Defines the plan's node: one SELECT over earlier nodes, which knows its columns and its order."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.model.errors import NOWHERE, FlowletsError, Location, UnknownColumn
from flowlets.model.names import name_key
from flowlets.model.tables import HIDDEN, ORDINAL, Column, Scan

RELATION_NAME = re.compile(r"\br_[0-9a-f]{20}\b")

OrderUse = Literal["none", "order", "rows"]


class SortKey(NamedTuple):
    """One term of an ordering."""

    by: Tree
    descending: bool = False
    nulls_first: bool = False

    def reversed(self) -> SortKey:
        return SortKey(self.by, not self.descending, not self.nulls_first)

    def tree(self) -> exp.Ordered:
        return exp.Ordered(this=self.by.copy(), desc=self.descending or None, nulls_first=self.nulls_first)


class OrderKey(NamedTuple):
    """A hidden column. Together, a relation's keys put its rows in one order; the engine drops those never used."""

    name: str
    type: str
    descending: bool = False
    nulls_first: bool = False


@dataclass(frozen=True)
class Check:
    """A condition on a run: it fails if `offenders` has a row. `explain` gets the first, with its cells as text."""

    offenders: Relation
    explain: Callable[[Mapping[str, str | None]], FlowletsError]
    warning: str | None = None  # what it asks, if offenders are only to be counted


class Projection(NamedTuple):
    """Columns that a run of ops sets, none from another of them, so that one SELECT over `base` can set them all."""

    base: Relation
    cells: Mapping[str, str]  # the SQL of each, with its alias
    keys: Sequence[str]  # the SQL of the order keys
    values: Mapping[str, str | None]
    length: int  # how many ops the run has
    tree: Callable[[], Tree]  # of the last op alone


class _LazyTree:
    """Builds a projection's tree when it is first read. Each has a node for every column, and a run reads none."""

    def __get__(self, relation: Relation | None, _: type) -> Tree | None:
        if relation is None:
            return None
        state = vars(relation)
        if "built" not in state:
            state["built"] = state["given"].tree() if isinstance(state["given"], Projection) else state["given"]
        tree: Tree | None = state["built"]
        return tree

    def __set__(self, relation: Relation, given: Tree | Projection | None) -> None:
        vars(relation)["given"] = given


@dataclass(frozen=True, eq=False, repr=False)
class Relation:
    """One SELECT over earlier relations, keyed by its content."""

    key: str  # equal keys mean equal rows, unless `reads_clock`
    columns: tuple[Column, ...]
    order: tuple[OrderKey, ...]
    sql: str  # selects `columns`, then `order`, from the inputs' names
    tree: _LazyTree = _LazyTree()  # None for a source; for a SQL step, the author's query
    inputs: tuple[Relation, ...] = ()
    streams: Mapping[str, Relation] | None = None  # for a SQL step: its inputs, by the names in `tree`
    rereads: tuple[int, ...] = ()  # for a SQL step: how often it names each of its inputs
    order_use: OrderUse = "rows"  # for a SQL step: what the order of its inputs decides
    sorted_by_value: bool = False  # its order is that of its visible columns
    is_published: bool = False  # a pipeline's result, whose readers must get the same from a target of it
    unrepeatable: str = ""  # what in it may differ from run to run, apart from clocks and random values
    values: Mapping[str, str | None] = field(default_factory=dict)  # the $parameters of `sql`
    checks: tuple[Check, ...] = ()
    in_order: bool = False  # the engine gives the rows in order without being told to
    row_wise: bool = False  # each row comes from one row of the first input, whatever its other rows are
    random: bool = False  # here or upstream; computing it twice gives other rows
    reads_clock: bool = False  # here or upstream
    place: Location = NOWHERE
    label: str = "rows"  # names it in SQL that people read
    scan: Scan | None = None

    @property
    def name(self) -> str:
        return f"r_{self.key}"

    @property
    def projection(self) -> Projection | None:
        """What it adds to its input, if it only sets columns. A changed copy of a relation has none."""
        return given if isinstance(given := vars(self)["given"], Projection) else None

    @property
    def all_columns(self) -> tuple[Column, ...]:
        return (*self.columns, *(Column(key.name, key.type) for key in self.order))

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {name_key(column.name): column for column in self.columns} | {
            column.name: column for column in self.columns
        }

    def find(self, name: str) -> Column | None:
        return self._by_name.get(name) or self._by_name.get(name_key(name))

    def column(self, name: str, stream: str | None = None) -> Column:
        if found := self.find(name):
            return found
        raise UnknownColumn(
            name, (column.name for column in self.columns if not column.name.startswith(HIDDEN)), stream
        )

    def sorts(self, table: str | None = None) -> list[SortKey]:
        return [SortKey(trees.column(key.name, table), key.descending, key.nulls_first) for key in self.order]

    def __repr__(self) -> str:
        return f"<Relation {self.label} {self.key}>"


def content_key(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="surrogatepass"), digest_size=10).hexdigest()


def from_scan(scan: Scan, label: str, place: Location = NOWHERE, *, in_order: bool = True) -> Relation:
    """Make the relation of a source. Without `in_order`, it is for an engine that takes the order only as numbers."""
    if scan.unsorted and not in_order:
        scan = scan._replace(unsorted=None, ordinal_type="BIGINT")
    order = (OrderKey(ORDINAL, scan.ordinal_type),)
    key = content_key(scan.key, scan.sql, scan.columns)
    sql, in_order = scan.unsorted or scan.sql, in_order and not scan.unsorted
    return Relation(
        key, scan.columns, order, sql, in_order=in_order, row_wise=True, place=place, label=label, scan=scan
    )


def order_clause(sorts: Sequence[SortKey]) -> exp.Order | None:
    return exp.Order(expressions=[sort.tree() for sort in sorts]) if sorts else None


def upstream(
    roots: Iterable[Relation], *, stop: Callable[[Relation], bool] = lambda _: False, with_checks: bool = False
) -> Iterator[Relation]:
    """Yield `roots` and all that they read, each once, inputs first. It goes no further than a `stop`."""
    seen: set[str] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        relation, expanded = stack.pop()
        if expanded:
            yield relation
        elif relation.key not in seen:
            seen.add(relation.key)
            stack.append((relation, True))
            if not stop(relation):
                checked = [check.offenders for check in relation.checks] if with_checks else []
                stack.extend((node, False) for node in reversed([*relation.inputs, *checked]))
