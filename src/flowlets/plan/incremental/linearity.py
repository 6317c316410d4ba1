"""Decides whether a plan is linear: its rows for two batches together are its rows for one, and for the other."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from sqlglot import exp

from flowlets.ir import functions
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation, upstream
from flowlets.plan.sql.reads import cte_of
from flowlets.plan.sql.relation import clauses_of, is_grouped, stream_named

_ROW_BY_ROW = {"expressions", "from_", "joins", "laterals", "where", "with_", "order"}
_CLAUSES = {
    "distinct": "DISTINCT",
    "group": "an aggregate",
    "having": "HAVING",
    "limit": "a limit",
    "offset": "a limit",
    "qualify": "QUALIFY",
}


def first_source(rows: Relation) -> Relation:
    """Follow first inputs down to a source. In SQL that is the FROM, wherever the CTEs stand."""
    while below := first_input(rows):
        rows = below
    return rows


def first_input(rows: Relation) -> Relation | None:
    node, seen = rows.tree, set()
    while rows.streams is not None and isinstance(node, exp.Expr) and id(node) not in seen:
        seen.add(id(node))
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            if not (node := cte_of(table := node)):
                return stream_named(rows.streams, table.name)
        else:
            node = node.args.get("from_" if isinstance(node, exp.Select) else "this")
    return next(iter(rows.inputs), None)


def keeps_batch_order(rows: Relation) -> bool:
    """Whether the rows of a later batch come after those of an earlier one."""
    while below := first_input(rows):
        if not isinstance(rows.tree, exp.Select) or rows.tree.find(exp.Union):
            return False
        if rows.streams is not None:
            if not rows.in_order or rows.tree.find(exp.Order):
                return False
        else:
            first_key = rows.tree.expressions[len(rows.columns)].unalias() if rows.order else None
            if not (isinstance(first_key, exp.Column) and below.order and first_key.name == below.order[0].name):
                return False
        rows = below
    return True


class Linearity:
    """Judges the relations that `driver`, the source whose rows arrive, flows into. All others are lookups."""

    def __init__(self, driver: Relation, roots: Sequence[Relation]) -> None:
        self._driver = driver
        self._fed = {driver.key}
        self.relations: list[Relation] = []  # those that it flows into, inputs first
        for rows in upstream(roots, with_checks=True):
            if any(relation.key in self._fed for relation in rows.inputs):
                self._fed.add(rows.key)
                self.relations.append(rows)

    def obstacle(self, rows: Relation, *, but_for_grouping: bool = False) -> str | None:
        """Name what in this relation looks at more than one row of the driver, as "has ..." would go on."""
        assert rows.tree
        streams = {relation.name: relation for relation in rows.inputs} if rows.streams is None else rows.streams
        fed = {name.lower() for name, relation in streams.items() if relation.key in self._fed}
        return _Query(streams, fed, self._driver.label).obstacle(rows.tree.copy(), but_for_grouping=but_for_grouping)


class _Query:
    def __init__(self, streams: Mapping[str, Relation], fed: Collection[str], driver: str) -> None:
        self._streams = {name.lower(): rows for name, rows in streams.items()}
        self._fed, self._driver = fed, driver

    def obstacle(self, node: Tree, *, but_for_grouping: bool = False) -> str | None:
        """Name what is not linear in `node`, a query or a table that reads the driver."""
        clauses = clauses_of(node)
        if isinstance(node, exp.Select):
            return self._in_select(node, clauses - {"group"} if but_for_grouping else clauses, but_for_grouping)
        if clauses - {"this", "expression", "alias", "with_", "order"} or not isinstance(
            node, exp.Union | exp.Subquery | exp.Table
        ):
            return _named(clauses) or (node.key.upper() if isinstance(node, exp.SetOperation) else "an unusual FROM")
        if isinstance(node, exp.Union):
            sides = (node.this, node.expression)
            if not all(map(self._is_fed, sides)):
                return f"a union with rows that are not from {self._driver!r}"
            return self.obstacle(node.this) or self.obstacle(node.expression)
        if isinstance(node, exp.Subquery):
            return self.obstacle(node.this)
        if not isinstance(node.this, exp.Identifier):
            return f"a table function over {self._driver!r}"
        if not (cte := cte_of(node)):
            return None
        return "a recursive CTE" if cte.parent and cte.parent.args.get("recursive") else self.obstacle(cte.this)

    def _in_select(self, select: exp.Select, clauses: set[str], but_for_grouping: bool) -> str | None:
        source = select.args.get("from_")
        beside = [part for part in select.iter_expressions() if part.arg_key not in ("from_", "with_")]
        nodes = [node for part in beside for node in part.walk()]
        if any(isinstance(node, exp.Window) and node.find_ancestor(exp.Select) is select for node in nodes):
            return "a dedupe" if select.args.get("qualify") else "a window"
        if extra := clauses - _ROW_BY_ROW:
            return _named(extra) or f"the clause {min(extra).upper()}"
        if select.find(exp.Pivot):
            return "PIVOT or UNPIVOT"
        if not but_for_grouping and (is_grouped(select) or any(map(self._may_be_outer_aggregate, nodes))):
            return "an aggregate"
        if not source or any(map(self._is_fed, beside)):
            return f"{self._driver!r} in a subquery or on the right of a join"
        for join in select.args.get("joins") or ():
            if join.side in ("RIGHT", "FULL") or join.method == "POSITIONAL":
                return f"a {(join.side or join.method).lower()} join"
        return self.obstacle(source.this)

    def _may_be_outer_aggregate(self, node: Tree) -> bool:
        """Whether an aggregate in a subquery may belong to the outer query, by naming only that one's columns."""
        select = node.find_ancestor(exp.Select) if functions.called(node) in functions.AGGREGATES else None
        if not select:
            return False
        tables = {table.alias_or_name.lower() for table in select.find_all(exp.Table, exp.Subquery)}
        lookups = [
            self._streams[name] for table in select.find_all(exp.Table) if (name := table.name.lower()) in self._streams
        ]
        columns = list(node.find_all(exp.Column))
        return bool(columns) and not any(
            column.table.lower() in tables if column.table else any(rows.find(column.name) for rows in lookups)
            for column in columns
        )

    def _is_fed(self, node: Tree, seen: tuple[int, ...] = ()) -> bool:
        for table in node.find_all(exp.Table):
            if not (cte := cte_of(table)):
                if table.name.lower() in self._fed:
                    return True
            elif id(cte) not in seen and self._is_fed(cte.this, (*seen, id(cte))):
                return True
        return False


def _named(clauses: set[str]) -> str | None:
    return next((name for clause, name in _CLAUSES.items() if clause in clauses), None)
