"""Rewrites an endpoint so that one run gives its rows for every value of its params.

A param can be taken out where it is only compared with a column in a WHERE or a `filter`, or counts a final LIMIT. The
column is then carried to the result as a key. That is sound only through steps that treat rows with different keys
apart: anything else, such as a window, raises `NotSeparable`, and the endpoint keeps asking the engine.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple, TypeVar

from sqlglot import exp

from flowlets.ir import functions, trees
from flowlets.ir.dialect import Tree, to_sql
from flowlets.ir.expressions import parse_expression
from flowlets.model.base import Table
from flowlets.model.params import Arguments
from flowlets.model.pipeline import Pipeline, Step
from flowlets.model.placeholders import Substitution, escaped
from flowlets.plan.sql.reads import has_jinja, read_only_query, stream_tables, without_terminator
from flowlets.plan.sql.relation import is_grouped
from flowlets.server.endpoints.reuse import HOLE, RequestShape

_COMPARISONS: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}
_MOST_BRANCHES = 64
_CLAUSES = {"expressions", "from_", "where", "group", "having", "distinct", "order"}
_PASSING_OPS = ("sort", "drop", "rename")

_T = TypeVar("_T")
_Comparison = tuple[Tree, str, Tree]


class NotSeparable(Exception):
    """The rows for one value of a param cannot be picked out of the rows for all."""


class Condition(NamedTuple):
    """What was taken out of a WHERE: `key operator operand`. The operand's placeholders number the request's values."""

    key: str
    operator: str
    operand: Tree


class Unfiltered:
    """An endpoint without the conditions and the limit that its params decide, and those, to apply to its rows."""

    def __init__(self, pipeline: Pipeline, arguments: Arguments, shape: RequestShape, most_rows: int) -> None:
        self.keys: list[str] = []
        self.branches: list[list[Condition]] = [[]]  # a row is wanted if it meets all conditions of any of them
        self.limit: Tree | None = None
        self.offset: Tree | None = None
        self.has_total = False  # an aggregate with no groups, which gives a row even for a key that has none
        self._arguments, self._most_rows = arguments, most_rows
        numbers = count()
        self._texts = {keys: HOLE.sub(lambda _: f"($p{next(numbers)})", text) for keys, text in shape.texts.items()}
        first = min((keys[1] for keys, text in shape.texts.items() if HOLE.search(text)), default=None)
        if not isinstance(first, int):
            raise NotSeparable
        _require((pipeline.result or pipeline.steps[-1].name).lower() == pipeline.steps[-1].name.lower())
        steps = pipeline.steps[:first]
        for index, step in enumerate(pipeline.steps[first:], first):
            chain = [earlier.name.lower() for earlier in steps[first:]]
            is_last = index == len(pipeline.steps) - 1
            _require(step.kind in ("sql", "ops") and not step.events)
            steps.append((self._sql_step if step.sql else self._ops_step)(step, index, chain, is_last))
        self.pipeline = pipeline.but(steps=steps)

    def _sql_step(self, step: Step, index: int, chain: list[str], is_last: bool) -> Step:
        query = read_only_query(without_terminator(self._texts.get(("steps", index, "sql"), step.sql or ""))).copy()
        allowed = _CLAUSES | (set() if chain else {"joins", "with_"}) | ({"limit", "offset"} if is_last else set())
        _require(isinstance(query, exp.Select) and all(key in allowed for key, part in query.args.items() if part))
        _require(not any(window.find_ancestor(exp.Select) is query for window in query.find_all(exp.Window)))
        if chain:
            self._read_previous(query, chain)
        keys = dict.fromkeys(self.keys) | self._take_where(query)
        columns = {key: column or trees.column(key) for key, column in keys.items()}
        if is_grouped(query):
            self._group_by(query, columns)
        if distinct := query.args.get("distinct"):
            _require(not distinct.args.get("on") and self._only_equalities())
        trees.add_columns(query, columns)
        self._take_limit(query)
        _require(not query.find(exp.Placeholder) and not has_jinja(sql := to_sql(query)))
        return step.but(sql=sql)

    def _read_previous(self, query: Tree, chain: list[str]) -> None:
        """Require that the query reads the step before it, and that it would not notice the keys there."""
        table = query.args["from_"].this if query.args.get("from_") else None
        read = [stream for stream in stream_tables(query) if stream.name.lower() in chain]
        _require(len(read) == 1 and read[0] is table and table.name.lower() == chain[-1])
        _require(not read[0].alias_column_names and not read[0].args.get("sample") and not read[0].args.get("pivots"))
        for node in list(query.walk()):
            _require(functions.called(node) not in ("columns", "unpack") and not isinstance(node, exp.PositionalColumn))
            _require(not (isinstance(node, exp.Column) and node.name.lower() == read[0].alias_or_name.lower()))
            if isinstance(node, exp.Star) and node.parent and functions.called(node.parent) != "count":
                _require((node.parent.parent if isinstance(node.parent, exp.Column) else node.parent) is query)
                node.set("except_", [*(node.args.get("except_") or ()), *map(trees.column, self.keys)])

    def _take_where(self, query: Tree) -> dict[str, Tree]:
        if not (where := query.args.get("where")):
            return {}
        columns, rest = self._take(where.this)
        query.set("where", exp.Where(this=rest) if rest else None)
        return columns

    def _take(self, condition: Tree) -> tuple[dict[str, Tree], Tree | None]:
        """Split off the comparisons with params. Returns the column of each new key, and what remains."""
        keys: dict[Tree, str] = {}
        rest = []
        for term in _terms(condition):
            if not term.find(exp.Placeholder):
                rest.append(trees.wrapped(term.copy()))
                continue
            branches = _branches(term)
            for column in (column for branch in branches for column, _, _ in branch if column not in keys):
                keys[column] = f"flowlets_key_{len(self.keys)}"
                self.keys.append(keys[column])
            own = [[Condition(keys[of], operator, operand) for of, operator, operand in branch] for branch in branches]
            self.branches = _both(self.branches, own)
        return {key: column.copy() for column, key in keys.items()}, trees.all_of(rest) if rest else None

    def _group_by(self, query: Tree, columns: dict[str, Tree]) -> None:
        """Add the keys to the groups. A range of keys would have to be added up, so it must be of a group's column."""
        group = query.args.get("group") or exp.Group()
        _require(all(key in ("expressions", "all") for key, part in group.args.items() if part))
        _require(not group.find(exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple))
        shown = [projection.unalias() for projection in query.expressions]
        if group.args.get("all"):
            _require(all(columns[key] in shown for key in self._range_keys()))
            self.has_total = True  # it may have no groups
            return
        _require(not any(term.is_int for term in group.expressions) or not any(node.is_star for node in shown))
        terms = [shown[int(term.name) - 1] if term.is_int else term for term in group.expressions]
        _require(all(columns[key] in terms for key in self._range_keys()))
        self.has_total |= not terms
        added = [column.copy() for column in columns.values() if column not in terms]
        if added:
            query.set("group", exp.Group(expressions=[*group.expressions, *added]))

    def _take_limit(self, query: Tree) -> None:
        limit, offset = query.args.get("limit"), query.args.get("offset")
        if limit or offset:
            _require(not limit or (isinstance(limit, exp.Limit) and not limit.args.get("limit_options")))
            self.limit, self.offset = limit and limit.expression, offset and offset.expression
            query.set("offset", None)
            # A query with a limit breaks its ties in its own way, so it keeps one.
            query.set("limit", exp.Limit(expression=trees.number(self._most_rows + 1)))

    def _ops_step(self, step: Step, index: int, chain: list[str], is_last: bool) -> Step:
        _require(not chain or step.from_ is None or str(step.from_).lower() == chain[-1])
        ops: list[Table] = []
        compared: dict[str, Tree] = {}  # the columns that the keys are still copies of
        for position, op in enumerate(step.ops or ()):
            kind, condition = op.get("op"), self._texts.get(("steps", index, "ops", position))
            if condition is not None:
                columns, rest = self._take(parse_expression(condition))
                ops += [{"op": "filter", "where": escaped(to_sql(rest))}] if rest else []
                ops += [{"op": "derive", "column": key, "expr": escaped(to_sql(of))} for key, of in columns.items()]
                compared |= {key: of for key, of in columns.items() if isinstance(of, exp.Column)}
                continue
            if not self.keys or kind in _PASSING_OPS or (kind == "derive" and "column" in op):
                ops.append(op)
            elif kind == "select":
                ops.append(op | {"columns": [*_listed(op.get("columns")), *self.keys]})
            elif kind == "aggregate":
                groups = _listed(op.get("group_by", []))
                _require(all(key in compared and compared[key].name in groups for key in self._range_keys()))
                self.has_total |= not groups or any("${" in name for name in groups)
                ops.append(op | {"group_by": [*groups, *self.keys]})
            else:
                _require(kind == "limit" and is_last and position == len(step.ops or ()) - 1)
                self.limit, self.offset = self._count(op.get("rows")), self._count(op.get("offset", 0))
            compared = {}
        return step.but(ops=ops, flowlet=None)

    def _count(self, given: object) -> Tree:
        number = Substitution(self._arguments, str).value(given) if isinstance(given, str) else given
        if not isinstance(number, int):
            raise NotSeparable
        return trees.number(number)

    def _range_keys(self) -> list[str]:
        """List the keys of which one request may want several values."""
        equated = [{(key, operand) for key, operator, operand in branch if operator == "="} for branch in self.branches]
        single = {key for key, _ in set.intersection(*equated)}
        return [key for key in self.keys if key not in single]

    def _only_equalities(self) -> bool:
        return not self._range_keys()


def _require(holds: object) -> None:
    if not holds:
        raise NotSeparable


def _listed(names: object) -> Sequence[str]:
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise NotSeparable
    return names


def _terms(condition: Tree) -> Iterator[Tree]:
    while isinstance(condition, exp.Paren):
        condition = condition.this
    if isinstance(condition, exp.And):
        yield from _terms(condition.this)
        yield from _terms(condition.expression)
    else:
        yield condition


def _branches(term: Tree) -> list[list[_Comparison]]:
    """Read a term as an OR of ANDs, each of comparisons of an expression over columns with what the params give."""
    term = term.unnest()
    if not term.find(exp.Placeholder):
        _require(not term.find(exp.Query))
        return [[(trees.truth(term.copy()), "=", exp.true())]]
    if isinstance(term, exp.Or):
        return _both([[]], _branches(term.this) + _branches(term.expression))
    if isinstance(term, exp.And):
        return _both(_branches(term.this), _branches(term.expression))
    if isinstance(term, exp.In) and term.expressions:
        return _both([[]], [[_compared(term.this, "=", member)] for member in term.expressions])
    if isinstance(term, exp.Between) and not term.args.get("symmetric"):
        return [[_compared(term.this, ">=", term.args["low"]), _compared(term.this, "<=", term.args["high"])]]
    if isinstance(term, exp.Like | exp.ILike) and not term.args.get("negate"):
        sides = [term.this, term.expression]
        key, pattern = sides if isinstance(term, exp.Like) else [trees.call("lower", side.copy()) for side in sides]
        return [[_compared(key, "LIKE", pattern)]]
    if not (operator := _COMPARISONS.get(type(term))):
        raise NotSeparable
    if term.this.find(exp.Placeholder):
        return [[_compared(term.expression, _MIRRORED.get(operator, operator), term.this)]]
    return [[_compared(term.this, operator, term.expression)]]


def _compared(key: Tree, operator: str, operand: Tree) -> _Comparison:
    is_key = key.find(exp.Column) or isinstance(key, exp.Literal)  # as in `{{ shop }} = '' OR shop = {{ shop }}`
    _require(is_key and not key.find(exp.Placeholder, exp.Query) and not operand.find(exp.Column))
    return key, operator, operand


def _both(first: list[list[_T]], second: list[list[_T]]) -> list[list[_T]]:
    """Give the branches of an AND, from those of its two sides."""
    _require(len(first) * len(second) <= _MOST_BRANCHES)
    return [left + right for left in first for right in second]
