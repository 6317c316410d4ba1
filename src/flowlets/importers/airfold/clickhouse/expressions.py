"""Walks an expression's tree. Operators are calls of their functions, as they are in ClickHouse."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from sqlglot import exp

from flowlets.importers.airfold.clickhouse import (
    aggregates,
    arrays,  # noqa: F401 (they register)
    documents,  # noqa: F401 (they register)
    texts,  # noqa: F401 (they register)
    times,
    windows,
)
from flowlets.importers.airfold.clickhouse.conversions import convert, to_string
from flowlets.importers.airfold.clickhouse.functions import FUNCTIONS
from flowlets.importers.airfold.clickhouse.names import SelectScope
from flowlets.importers.airfold.clickhouse.operators import among, in_query
from flowlets.importers.airfold.clickhouse.parsing import (
    CALLS,
    PARAM,
    Unsupported,
    levels_and_arguments,
    only,
    read_name,
    spelling,
)
from flowlets.importers.airfold.clickhouse.types import parse_type
from flowlets.importers.airfold.clickhouse.values import (
    NULL,
    TypedSql,
    TypeResolver,
    as_column,
    element,
    literal,
    slots,
)
from flowlets.model.errors import FlowletsError, WrongType

_BINARY: dict[type[exp.Expr], str] = {
    exp.Add: "plus",
    exp.Sub: "minus",
    exp.Mul: "multiply",
    exp.Div: "divide",
    exp.IntDiv: "intDiv",
    exp.Mod: "modulo",
    exp.EQ: "equals",
    exp.NEQ: "notEquals",
    exp.LT: "less",
    exp.LTE: "lessOrEquals",
    exp.GT: "greater",
    exp.GTE: "greaterOrEquals",
    exp.NullSafeEQ: "isNotDistinctFrom",
    exp.DPipe: "concat",
    exp.RegexpLike: "match",
}
_TRIMS = {"LEADING": "trimLeft", "TRAILING": "trimRight"}
_TAKE_A_UNIT = ("datediff", "dateadd", "datesub", "timestampdiff", "timestampadd", "timestampsub")
# These treat a FixedString as if it ended where its zero bytes begin, or hand it on as it is.
_UNPADDED = re.compile(
    r"(not)?(equals|empty)|(less|greater)(orequals)?|is\w+|to[a-z0-9]+|cast|tuple|[lu]case|lower|upper"
    r"|(multi|null)?if|ifnull|coalesce|greatest|least|assumenotnull|materialize|identity"
)


@dataclass(frozen=True)
class ExpressionTranslator:
    names: SelectScope
    defining: tuple[str, ...] = ()  # the aliases being read: inside its own expression, a name is the column
    variables: Mapping[str, TypedSql] = field(default_factory=dict)  # of the lambdas round it
    of_rows: bool = False  # no aggregate can stand here

    @property
    def on(self) -> TypeResolver:
        return self.names.outside.on

    def read(self, node: exp.Expr) -> TypedSql:
        if type(node) in _BINARY:
            return self._apply(_BINARY[type(node)], node.this, node.expression)
        if isinstance(node, CALLS):
            try:
                return self._call(node)
            except FlowletsError as error:
                error.sql_from_here = error.sql_from_here or node.name  # by which its line is found
                raise
        match node:
            case exp.Column() | exp.Identifier():
                return self._name(node)
            case exp.Alias():
                return replace(self, defining=(*self.defining, node.alias)).read(node.this)
            case exp.Paren():
                return self.read(node.this)
            case exp.Literal():
                return self._text(node.name) if node.is_string else _number(node.name)
            case exp.HexString() if node.args.get("is_integer"):
                return literal(int(node.name, 16))
            case exp.Null():
                return NULL
            case exp.Boolean():
                return TypedSql(str(node.this).lower(), "BOOLEAN", fixed=True)
            case exp.Lambda():
                return self._lambda(node)
            case exp.Window():
                return windows.windowed(self, node)
            case exp.In():
                return self._in(node)
            case exp.Subquery():
                return self._scalar_query(node)
            case exp.Exists():
                return TypedSql(f"EXISTS ({self.names.outside.subquery(node.this).inline})", "BOOLEAN", flag=True)
        return self._sugar(node)

    def _sugar(self, node: exp.Expr) -> TypedSql:
        """Translates syntax that stands for a call."""
        on, part = self.on, node.args.get
        match node:
            case exp.And() | exp.Or():
                return self._apply(node.key, *node.flatten())
            case exp.Not():
                return self._apply("not", node.this)
            case exp.Neg():
                return self._apply("negate", node.this)
            case exp.NullSafeNEQ():
                return call(on, "not", self._apply("isNotDistinctFrom", node.this, node.expression))
            case exp.Is() if isinstance(node.expression, exp.Null):
                return self._apply("isNotNull" if part("negate") else "isNull", node.this)
            case exp.Like() | exp.ILike():
                return self._apply(f"not{node.key}" if part("negate") else node.key, node.this, node.expression)
            case exp.Between() if not part("symmetric"):
                low, high = (node.this, node.args["low"]), (node.this, node.args["high"])
                return call(on, "and", self._apply("greaterOrEquals", *low), self._apply("lessOrEquals", *high))
            case exp.If():
                return self._apply("if", node.this, part("true"), part("false"))
            case exp.Case():
                return self._case(node)
            case exp.JSONCast():
                raise Unsupported("a field's .:Type", "write field::Type")
            case exp.Cast():
                only(node, "this", "to")
                return convert(on, self.read(node.this), parse_type(spelling(node.to)))
            case exp.CastToStrType():
                return self._apply("cast", node.this, part("to"))
            case exp.Interval() if node.unit:
                return times.interval(on, self.read(node.this), unit=times.unit_of(literal(node.unit.name)))
            case exp.Interval() if quoted := re.fullmatch(rf"({PARAM.pattern}) (?P<unit>\w+)", node.name):
                return self.read(exp.Interval(this=exp.column(quoted[1]), unit=exp.var(quoted["unit"])))
            case exp.Extract() if node.name.lower() in ("year", "quarter", "month", "day", "hour", "minute", "second"):
                return self._apply(node.name, node.expression)
            case exp.Trim():
                return self._apply(_TRIMS.get(str(part("position")), "trim"), node.this, part("expression"))
            case exp.Substring():
                return self._apply("substring", node.this, part("start"), part("length"))
            case exp.StrPosition():
                return self._apply("position", node.this, part("substr"), part("position"))
            case exp.Array() | exp.Tuple():
                return self._apply(node.key, *node.expressions)
            case exp.Bracket():
                return self._apply("arrayElement", node.this, *node.expressions)
            case exp.Dot() if isinstance(node.expression, exp.Literal):
                return self._apply("tupleElement", node.this, node.expression)
            case exp.Dot() if isinstance(node.expression, exp.Identifier):
                return call(on, "tupleElement", self.read(node.this), literal(node.expression.name))
            case exp.CurrentDate() | exp.CurrentTimestamp():
                return self._apply("today" if isinstance(node, exp.CurrentDate) else "now")
            case exp.Filter() if isinstance(node.this, CALLS) and read_name(node.this.name):
                return self.aggregate(node.this, condition=node.expression.this)
        raise Unsupported(spelling(node)[:60])

    def aggregate(self, node: exp.Expr, over: str = "", condition: exp.Expr | None = None) -> TypedSql:
        if not (name := read_name(node.name)):
            raise Unsupported(f"the function {node.name}")
        levels, given = levels_and_arguments(node)
        if distinct := bool(given and isinstance(given[0], exp.Distinct)):
            given = [*given[0].expressions, *given[1:]]
        if condition and name.conditional:
            raise Unsupported(f"{node.name} with FILTER")
        inner = replace(self, of_rows=not over)
        arguments = [inner.read(operand) for operand in (*given, condition) if operand]
        if not over and any(argument.aggregated for argument in arguments):
            raise FlowletsError(f"{node.name} has another aggregate inside it", "compute that one in an earlier node")
        name = name._replace(conditional=name.conditional or condition is not None)
        numbers = [self.read(level) for level in levels]
        found = aggregates.AggregateCall(name, node.name, arguments, numbers, distinct, over, self.names.grouped)
        return aggregates.aggregate(self.on, found)

    def _apply(self, name: str, *nodes: exp.Expr | None) -> TypedSql:
        return call(self.on, name, *(self.read(node) for node in nodes if node))

    def _call(self, node: exp.Expr) -> TypedSql:
        name, given = node.name.lower(), node.expressions
        if read_name(name) or node.args.get("params"):
            return self.aggregate(node)
        if name == "arrayjoin" and len(given) == 1:
            return self.spread(self.read(given[0]))
        if name not in FUNCTIONS:
            raise Unsupported(f"the function {node.name}", "docs/push.md lists those that can")
        if name.replace("_", "") in _TAKE_A_UNIT and len(given) > 2 and isinstance(given[0], exp.Column):
            return call(self.on, node.name, literal(given[0].name), *map(self.read, given[1:]))
        return self._apply(node.name, *given)

    def spread(self, array: TypedSql) -> TypedSql:
        """Translates arrayJoin, which gives a row for each item. The same array, named again, gives the same item."""
        if array.aggregated or self.variables:
            raise Unsupported("arrayJoin of an aggregate, or in a lambda", "compute the array in an earlier node")
        spreads = self.names.spreads
        return element(array, spreads.setdefault(array.sql, f"array_item_{len(spreads) + 1}"))

    def _name(self, node: exp.Column | exp.Identifier) -> TypedSql:
        name, table, names = node.name, node.text("table"), self.names
        if marked := PARAM.fullmatch(name):
            return names.outside.param(int(marked[1]))
        if table and (
            node.text("db") or (not names.tables_named(table) and (table in names.aliases or names.column(table)))
        ):
            *owners, last = node.parts if isinstance(node, exp.Column) else [node]
            owner = exp.Column(
                **dict(zip(("this", "table", "db"), [part.copy() for part in reversed(owners)], strict=False))
            )
            key = int(name) if isinstance(last, exp.Literal) else name
            return call(self.on, "tupleElement", self._name(owner), literal(key))
        if not table and name in self.variables:
            return self.variables[name]
        if not table and name in names.aliases and name not in self.defining:
            value = ExpressionTranslator(names, (*self.defining, name), of_rows=self.of_rows).read(names.aliases[name])
            if not (value.aggregated and self.of_rows and names.column(name)):
                return value
        return names.require(name, table)

    def _text(self, text: str) -> TypedSql:
        pieces = PARAM.split(text)
        parts = [
            to_string(self.on, self.names.outside.param(int(piece))) if index % 2 else literal(piece)
            for index, piece in enumerate(pieces)
            if piece or len(pieces) == 1
        ]
        return parts[0] if len(parts) == 1 else self.on.make(slots(parts, " || "), *parts)

    def _lambda(self, node: exp.Lambda) -> TypedSql:
        if len(node.expressions) != 1:
            raise Unsupported("a lambda over several arrays")
        own = name = node.expressions[0].name
        while self.names.column(name):  # an alias that is read inside it may need that column
            name += "_"

        def body(item: TypedSql) -> TypedSql:
            return replace(self, variables={**self.variables, own: item}).read(node.this)

        return TypedSql(self.on.name(name), "", function=body)

    def _case(self, node: exp.Case) -> TypedSql:
        subject, arguments = node.this and self.read(node.this), []
        for branch in node.args["ifs"]:
            test = self.read(branch.this)
            if subject:  # WHEN NULL matches a NULL
                test = call(self.on, "isNotDistinctFrom" if test.nullable else "equals", subject, test)
            arguments += [test, self.read(branch.args["true"])]
        return call(self.on, "multiIf", *arguments, self.read(node.args.get("default") or exp.Null()))

    def _in(self, node: exp.In) -> TypedSql:
        only(node, "this", "expressions", "query", "field", "is_global")
        subject, query, named = self.read(node.this), node.args.get("query"), node.args.get("field")
        is_value = named and (not isinstance(named, exp.Column) or PARAM.fullmatch(named.name))
        if named and not (is_value or named.name in self.names.aliases or self.names.column(named.name)):
            query = exp.select("*").from_(exp.Table(this=named.this.copy()))
        if query:
            return in_query(self.on, subject, self.names.outside.subquery(query))
        return among(self.on, subject, [self.read(member) for member in ([named] if named else node.expressions)])

    def _scalar_query(self, node: exp.Subquery) -> TypedSql:
        query = self.names.outside.subquery(node)
        if len(query.table.columns) != 1:
            raise Unsupported("a subquery of several columns as a value")
        (value,) = query.table.columns.values()
        return as_column(value, f"({query.inline})").but(nullable=True, fixed=True)


def call(on: TypeResolver, name: str, *arguments: TypedSql) -> TypedSql:
    try:
        _signature(name.lower()).bind(on, *arguments)
    except TypeError:
        raise Unsupported(f"{name} with {len(arguments)} argument{'s' * (len(arguments) != 1)}") from None
    if not _UNPADDED.fullmatch(name.lower()):
        arguments = tuple(map(on.padded, arguments))
    try:
        return FUNCTIONS[name.lower()](on, *times.on_one_clock(on, arguments))
    except WrongType:
        types = ", ".join(argument.type or "a lambda" for argument in arguments)
        raise WrongType(f"{name} does not take ({types})", "convert an argument") from None


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[name])


def _number(text: str) -> TypedSql:
    if text.isdecimal() and len(text) <= 20 and int(text) < 2**64:
        return literal(int(text))
    if not math.isfinite(number := float(text)):
        raise Unsupported(f"the number {text[:40]}")
    return literal(number)
