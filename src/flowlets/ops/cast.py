"""Changes a column's type. DuckDB's own casts round text, read 24 as a year and drop offsets; these do not."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope
from flowlets.ir.types import checked_type
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, Location, WrongType, error_context
from flowlets.model.tables import HIDDEN, Column
from flowlets.model.types import (
    INSTANT,
    decimal_scale,
    is_float,
    is_integer,
    is_list,
    is_number,
    is_struct,
    is_temporal,
)
from flowlets.ops.base import Example, Op, Role, Text, about, column_at

_CAST = f"{HIDDEN}cast"


class Cast(Op):
    """Change a column's type. A value that does not fit is never rounded, except a number cast to a DECIMAL."""

    kind = "cast"
    gist = ("{column} to {to}", "as {format}", "else {on_error}")
    synonyms = "convert parse date number"
    menu_rank = 10
    example = Example(
        'column = "qty", to = "INTEGER", on_error = "null"', "id,qty\n1,4\n2,1.7\n3,lots", "id,qty\n1,4\n2,\n3,"
    )

    column: Text = about(Role.COLUMN, "The column to change.")
    to: str = about(Role.TYPE, "A DuckDB type, such as BIGINT, DECIMAL(18,2), DATE or VARCHAR.")
    format: str = about(Role.TEXT, "How dates and times are spelt, such as %d.%m.%Y.", "")
    on_error: Literal["fail", "null", "reject"] = about(Role.SETTING, "What a value that does not fit does.", "fail")

    def build(self, rows: Relation, scope: Scope) -> Relation:
        source = column_at(rows, self.column, "column")
        with error_context(Location(keys=("to",))):
            target = checked_type(self.to, scope.backend)
        converted = self._converted(source, target, scope)
        if self.on_error == "null" or (self.on_error == "fail" and source.type == target and not self.format):
            return scope.set_columns(rows, {source.name: converted})
        both = scope.add_columns(rows, [(_CAST, converted)])
        result = trees.columns(rows.columns) | {source.name: trees.column(_CAST)}
        misfit = trees.sql("$x IS NOT NULL AND $cast IS NULL", x=trees.column(source.name), cast=trees.column(_CAST))
        wanted = f" in the column {source.name!r} to {self.to}" + (
            f" with the format {self.format}" if self.format else ""
        )
        if self.on_error == "reject":
            reason = trees.sql(
                "'cannot cast ''' || $x || '''' || $rest", x=trees.text_of(source), rest=scope.value(wanted)
            )
            scope.reject(both, rows.columns, misfit, reason)
            return scope.select(both, result, where=trees.sql("NOT $misfit", misfit=misfit))

        def explain(row: Mapping[str, str | None]) -> FlowletsError:
            fix = 'mend the value, choose a type that holds it, or set on_error = "null" or "reject"'
            return FlowletsError(f"cannot cast {shown(row[source.name])}{wanted}", fix)

        return scope.checked(
            scope.select(both, result), scope.select(both, trees.columns([source]), where=misfit), explain
        )

    def _converted(self, source: Column, target: str, scope: Scope) -> Tree:
        """The value in its new type; NULL where it does not fit."""
        value = trees.column(source.name)
        if self.format and not is_temporal(source.type):
            return self._parsed(trees.text_of(source), target, scope)
        if self.format and target == "VARCHAR":
            return trees.call("strftime", value, scope.value(self.format))
        if source.type == target:
            return value
        if is_list(target) or is_struct(target):  # TRY_CAST would blank the items that do not fit
            return _nested(value, target)
        if source.type == "VARCHAR":
            return _from_text(value, target)
        if is_number(source.type) and not is_integer(source.type) and is_integer(target):
            return trees.sql(
                "CASE WHEN $x = floor($x) THEN $cast END", x=value, cast=trees.try_cast(value.copy(), target)
            )
        return trees.try_cast(value, target)

    def _parsed(self, text: Tree, target: str, scope: Scope) -> Tree:
        if not (is_temporal(target) or target == "TIME"):
            raise WrongType(f"a format is for dates and times, not for {target}", place=Location(keys=("format",)))
        moment = trees.call("try_strptime", text, scope.value(self.format))
        if "%Y" in self.format:
            moment = trees.sql("CASE WHEN year($moment) >= 1000 THEN $moment END", moment=moment)
        return trees.cast(moment, target)


def _nested(value: Tree, target: str) -> Tree:
    converted = trees.call("try", trees.cast(value.copy(), target))
    item, bracket, rest = target.partition("[")
    if not is_integer(item):
        return converted
    floats = f"DOUBLE{bracket}{rest}"
    before, after = trees.try_cast(value, floats), trees.cast(converted.copy(), floats)
    return trees.sql("CASE WHEN $before = $after THEN $cast END", before=before, after=after, cast=converted)


def _from_text(text: Tree, target: str) -> Tree:
    converted = trees.try_cast(text.copy(), target)
    if (scale := decimal_scale(target)) is not None:
        plain = exp.Literal.string(rf"^\s*[+-]?[0-9]*(\.[0-9]{{0,{scale}}}0*)?\s*$")
        return trees.sql(
            r"""CASE WHEN regexp_matches($x, $plain) THEN $cast
            WHEN regexp_matches($x, '^\s*[+-]?[0-9.]+[eE][+-]?[0-9]+\s*$')
                AND TRY_CAST($x AS DOUBLE) = TRY_CAST(CAST($cast AS VARCHAR) AS DOUBLE) THEN $cast END""",
            x=text,
            plain=plain,
            cast=converted,
        )
    if is_float(target):  # a long id would lose its last digits
        return trees.sql(
            r"""CASE WHEN regexp_matches($x, '^\s*[+-]?[0-9]+\s*$')
                AND TRY_CAST($x AS DECIMAL(38,0)) <> TRY_CAST($cast AS DECIMAL(38,0)) THEN NULL ELSE $cast END""",
            x=text,
            cast=converted,
        )
    if is_temporal(target):
        return trees.sql(
            r"""CASE WHEN NOT regexp_matches($x, '^\s*[0-9]{4}[^0-9]') THEN NULL
            WHEN regexp_matches($x, ':[0-9.]+ ?([+-][0-9:]+|[A-Za-z][A-Za-z_/]*)\s*$') THEN $instant ELSE $cast END""",
            x=text,
            instant=trees.try_cast(trees.try_cast(text.copy(), INSTANT), target),
            cast=converted,
        )
    return converted
