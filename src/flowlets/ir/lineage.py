"""Follows columns through a plan: which pass unchanged, which are needed, and what each one is made from.

It needs no rows. It may say too much, never too little.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlglot import exp

from flowlets.ir.column_flow import ROWS, Field, Ref, Refs, Role, Shape, deciding, shape_of, union
from flowlets.ir.relation import Relation, upstream

_STRENGTH: dict[Role, int] = {"ties": 0, "rows": 1, "value": 2}


class Flow(NamedTuple):
    """How one relation is made from its inputs."""

    refs: Mapping[str, Refs]  # for each column, the hidden ones too, and for ROWS
    copies: Mapping[str, Refs]  # the columns whose values are those of input columns, or NULL after an outer join


class Trail(NamedTuple):
    """How a column counts, and the last relation on its way that computed, renamed or went by it."""

    role: Role
    relation: Relation | None = None
    column: str = ROWS  # that it went into, there
    before: Trail | None = None

    def hops(self) -> Iterator[Trail]:
        """From the last to the first."""
        trail: Trail | None = self
        while trail and trail.relation:
            yield trail
            trail = trail.before


Origin = tuple[str, str]  # a table and its column, as the caller names them
Origins = Mapping[str, Mapping[Origin, Trail]]  # for each column of a relation, and for ROWS

_flows: WeakKeyDictionary[Relation, Flow] = WeakKeyDictionary()


def flow_of(relation: Relation) -> Flow:
    """Tell what each column of a relation takes from its own inputs."""
    if (flow := _flows.get(relation)) is None:
        flow = _flows[relation] = _analysed(relation)
    return flow


def unchanged(after: Relation, before: Relation) -> dict[str, str]:
    """Map each column of `before` that reaches `after` untouched and row by row, hidden ones too, to its name there."""
    names = {column.name: column.name for column in after.all_columns}
    while after.key != before.key:
        tree = after.tree
        if not after.inputs or after.streams is not None or not isinstance(tree, exp.Select) or tree.args.get("group"):
            return {}
        earlier: dict[str, str] = {}
        for name, refs in flow_of(after).copies.items():
            for ref in refs if name in names else ():
                if ref.input == 0:
                    earlier.setdefault(ref.column, names[name])
        names, after = earlier, after.inputs[0]
    return names


def needed_columns(roots: Sequence[Relation], checked: Sequence[Relation] = ()) -> dict[str, set[str]]:
    """Find, by relation key, the columns that count for the whole of `roots`, or for a check of them or `checked`."""
    everything = list(upstream([*roots, *checked], with_checks=True))
    needed: dict[str, set[str]] = defaultdict(set)
    for rows in (*roots, *(check.offenders for relation in everything for check in relation.checks)):
        needed[rows.key] = {column.name for column in rows.all_columns}
    for rows in reversed(list(upstream(everything))):
        flow = flow_of(rows)
        # What is computed counts even if nobody reads it, since a NULL in its place could make it fail.
        for name in needed[rows.key].union(flow.refs.keys() - flow.copies.keys()):
            for ref in flow.refs[name]:
                needed[rows.inputs[ref.input].key].add(ref.column)
    return needed


def origins(roots: Sequence[Relation], start: Callable[[Relation], Origins | None]) -> dict[str, Origins]:
    """Carry origins down to `roots`, from the relations for which `start` gives any. Returns them by relation key."""
    found: dict[str, Origins] = {}

    def is_start(relation: Relation) -> bool:
        if (given := start(relation)) is not None:
            found[relation.key] = given
        return given is not None

    for relation in upstream(roots, stop=is_start):
        if relation.key not in found:
            inputs = [found[rows.key] for rows in relation.inputs]
            found[relation.key] = _carried(relation, inputs) if any(inputs) else {}
    return found


def keep_strongest(known: dict[Origin, Trail], origin: Origin, trail: Trail) -> None:
    """Note a trail, unless the origin has one that counts as much. A value counts more than deciding rows."""
    if origin not in known or _STRENGTH[trail.role] > _STRENGTH[known[origin].role]:
        known[origin] = trail


def _carried(relation: Relation, inputs: Sequence[Origins]) -> Origins:
    keys = {key.name for key in relation.order}
    flow, carried = flow_of(relation), {}
    for name, refs in flow.refs.items():
        trails: dict[Origin, Trail] = {}
        for ref in sorted(refs):
            is_hop = ref.column != name or (name != ROWS and name not in flow.copies)
            for origin, trail in inputs[ref.input].get(ref.column, {}).items():
                role: Role = "rows"
                if name in keys and "ties" in (ref.role, trail.role):
                    role = "ties"
                elif name not in keys and ref.role == trail.role == "value":
                    role = "value"
                if is_hop and not (name in keys and name in flow.copies and trail.role != "value"):
                    keep_strongest(trails, origin, Trail(role, relation, ROWS if name in keys else name, trail))
                else:
                    keep_strongest(trails, origin, trail if role == trail.role else trail._replace(role=role))
        if trails:
            carried[name] = trails
    return carried


def _analysed(relation: Relation) -> Flow:
    inputs, is_sql = relation.inputs, relation.streams is not None
    keys = {key.name for key in relation.order}
    every_row = frozenset(Ref(at, ROWS, "rows") for at in range(len(inputs)))
    names = [column.name for column in (relation.columns if is_sql else relation.all_columns)]
    if relation.tree is None or not inputs:  # a source, or SQL of our own that hands on the columns of its input
        everything = union(_shape(rows, at, hidden=True).cells for at, rows in enumerate(inputs))
        own = dict(inputs[0].all_columns) if len(inputs) == 1 else {}
        copies = {name: frozenset([Ref(0, name)]) for name in names if name in own}
        return Flow({ROWS: every_row, **dict.fromkeys(names, everything), **copies}, copies)
    positions = {rows.key: at for at, rows in reversed(list(enumerate(inputs)))}
    named = relation.streams or {rows.name: rows for rows in inputs}
    tables = {name.lower(): _shape(rows, positions[rows.key], hidden=not is_sql) for name, rows in named.items()}
    if not is_sql and len(inputs) == 2 and len(tables) == 1 and relation.tree.args.get("joins"):
        tables["r"] = _shape(inputs[1], 1, hidden=True)  # joined to itself: only the left side is the first input
        tree = relation.tree.copy()
        tree.args["joins"][0].this.set("this", exp.Identifier(this="r"))
        shape = shape_of(tree, tables, ordered_by_hand=True)
    else:
        shape = shape_of(relation.tree, tables, ordered_by_hand=not is_sql)
    fields = dict(zip(names, _fitted(shape.fields, len(names)), strict=True))
    refs = {name: field.refs for name, field in fields.items()}
    if is_sql:
        by_value = deciding(shape.cells, "ties")
        refs |= dict.fromkeys(keys, shape.order | by_value)
    copies = {name: field.refs for name, field in fields.items() if field.is_copy}
    return Flow({ROWS: shape.rows | every_row, **refs}, copies)


def _shape(rows: Relation, at: int, *, hidden: bool) -> Shape:
    columns = rows.all_columns if hidden else rows.columns
    fields = [Field(name, frozenset([Ref(at, name)]), is_copy=True) for name, _ in columns]
    return Shape(fields, frozenset([Ref(at, ROWS, "rows")]), frozenset(Ref(at, key.name, "rows") for key in rows.order))


def _fitted(fields: Sequence[Field], count: int) -> list[Field]:
    """One field for each column that the engine found. Those that are wide share the columns between the others."""
    wide = [at for at, field in enumerate(fields) if field.is_wide]
    first, end = (wide[0], wide[-1] + 1) if wide else (0, len(fields))
    between = count - first - (len(fields) - end)
    if len(fields) == count and len(wide) <= 1:
        return list(fields)
    if between < 0:
        first, end, between = 0, len(fields), count
    return [*fields[:first], *[Field(None, union(field.refs for field in fields[first:end]))] * between, *fields[end:]]
