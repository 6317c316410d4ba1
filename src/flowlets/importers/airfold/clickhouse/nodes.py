"""Translates the nodes of an Airfold pipe as SQL steps."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from sqlglot import exp

from flowlets.importers.airfold.clickhouse import times, variants
from flowlets.importers.airfold.clickhouse.aggregates import finalize
from flowlets.importers.airfold.clickhouse.conversions import convert
from flowlets.importers.airfold.clickhouse.names import ClickHouseTable, OuterScope, Translated
from flowlets.importers.airfold.clickhouse.parsing import Unsupported, parse
from flowlets.importers.airfold.clickhouse.queries import Columns, as_result, translate
from flowlets.importers.airfold.clickhouse.types import Type
from flowlets.importers.airfold.clickhouse.values import TypedSql, TypeResolver
from flowlets.importers.airfold.clickhouse.variants import Decisions, Variant
from flowlets.importers.incoming import as_identifier
from flowlets.model.errors import FlowletsError, NotFound, TooLarge, suggest
from flowlets.model.types import decimal_scale, is_float
from flowlets.plan.sql.templates import names_used

# For each type of param: DuckDB's, and how a value of it is written.
PARAM_TYPES = {
    "string": ("VARCHAR", "{{ %s }}"),
    "int": ("INTEGER", "{{ %s | whole }}"),
    "float": ("DOUBLE", "CAST({{ %s }} AS DOUBLE)"),
    "boolean": ("BOOLEAN", "{{ %s }}"),
    "date": ("DATE", "{{ %s }}"),
    "datetime": ("TIMESTAMP", "CAST({{ %s }} AS TIMESTAMP)"),
}


class PipeTranslator:
    """Translates the nodes of one pipe, in order."""

    def __init__(
        self,
        on: TypeResolver,
        params: Mapping[str, str],
        later: Sequence[str],
        stream: Callable[[str], ClickHouseTable],
    ) -> None:
        """`params` has each one's type, `later` the names of the nodes, and `stream` whatever else a node can read."""
        self._on, self._params, self._later, self._stream = on, params, later, stream
        self._nodes: dict[str, Variant | Translated] = {}

    def add(
        self,
        name: str,
        sql: str,
        target: ClickHouseTable | None = None,
        rewrite: Callable[[exp.Expr], exp.Expr] | None = None,
    ) -> str:
        """Translates a node, and returns the step's SQL. With a `target`, its columns take the target's types."""
        for unknown in sorted(names_used(sql) - self._params.keys()):
            raise FlowletsError(f"unknown param {unknown!r}", suggest(unknown, self._params) or "declare it in params")
        template = variants.template_of(sql)
        values = [self._param(expression) for expression in template.values]

        def variant(decisions: Decisions) -> Translated:
            outside = OuterScope(self._on, partial(self._read, decisions), values.__getitem__, translate)
            query = parse(template.sql(decisions))
            query = rewrite(query) if rewrite else query
            translated = translate(query, outside, target and partial(self._fitted, target))
            return as_result(self._on, translated) if name == self._later[-1] else translated

        try:
            self._nodes[name.lower()] = tree = variants.explore(variant)
        except RecursionError:
            raise TooLarge("the SQL is nested too deeply") from None
        return "\n".join(variants.merged(tree)) + "\n"

    def result(self) -> ClickHouseTable:
        """Returns the pipe's result, with the columns that it has whatever its params."""
        first, *others = (translated.table for translated in variants.outcomes(list(self._nodes.values())[-1]))
        shared = {
            name: value for name, value in first.columns.items() if all(name in table.columns for table in others)
        }
        return first._replace(columns=shared)

    def _read(self, decisions: Decisions, name: str) -> ClickHouseTable:
        if (tree := self._nodes.get(name.lower())) is None:
            try:
                return self._stream(name)
            except NotFound:
                if name.lower() in map(str.lower, self._later):
                    raise FlowletsError(f"the node {name!r} comes later", "a node reads only earlier ones") from None
                raise
        first, *others = (translated.table for translated in variants.outcomes(tree))
        table = first if all(other == first for other in others) else variants.outcome(tree, decisions).table
        return table._replace(stream=as_identifier(name))

    def _param(self, expression: str) -> TypedSql:
        kinds = {self._params[name] for name in names_used(f"{{{{ {expression} }}}}")}
        if len(kinds) != 1 or not (expression.isidentifier() or _keeps_type(expression, *kinds)):
            raise Unsupported(f"{{{{ {expression} }}}}", "write {{ name }}, and compute the rest in the SQL")
        kind, form = PARAM_TYPES[kinds.pop()]
        return TypedSql(form % (expression if expression.isidentifier() else f"({expression})"), kind, fixed=True)

    def _fitted(self, target: ClickHouseTable, columns: Columns) -> Columns:
        """Converts the columns to the target's types.

        ClickHouse converts each column as it inserts it, and gives those that are left their defaults.
        """
        wanted = {name.lower(): value for name, value in target.columns.items()}
        fitted = {
            name: times.as_result(self._on, self._as(value, wanted.get(name.lower(), value), target.is_native))
            for name, value in columns.items()
        }
        given = {name.lower() for name in columns}
        lacking = {
            name: value for name, value in target.columns.items() if name.lower() not in given and not value.state
        }
        if target.is_native:
            return fitted
        return fitted | {name: self._on.cast(self._on.default(value), value.type) for name, value in lacking.items()}

    def _as(self, value: TypedSql, wanted: TypedSql, is_native: bool) -> TypedSql:
        on, value = self._on, self._on.shown(value)
        if value.nullable and not wanted.nullable and not is_native:  # a NULL is inserted as the type's default
            typed = self._as(value, wanted.but(nullable=True), is_native).but(nullable=False, members=wanted.members)
            return finalize(on, typed.but(state=wanted.state)) if wanted.state else on.or_default(typed)
        value = on.throughout(value, lambda part: times.moment(on, part, on.zone_named(None)) if part.zone else part)
        scales = decimal_scale(value.type), decimal_scale(wanted.type)
        if scales[0] is not None and scales[1] is not None and scales[0] <= scales[1]:
            return value  # the target checks that each number fits
        if value.type == wanted.type and value.digits <= wanted.digits:
            return value
        if wanted.state or is_float(wanted.type):
            return on.cast(value, wanted.type)
        return convert(on, value, Type(wanted.type, wanted.nullable, digits=wanted.digits))


def _keeps_type(expression: str, kind: str) -> bool:
    """Tells whether a Jinja expression has its param's type: a param with a default, or simple sums of a number."""
    with_default = re.fullmatch(r"\w+\s*\|\s*(default|d)\([^()]*\)", expression)
    return bool(with_default or (kind in ("int", "float") and re.fullmatch(r"[\w\s()*+-]+", expression)))
