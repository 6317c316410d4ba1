"""Ops that take text apart into new columns."""

from __future__ import annotations

import re
from collections.abc import Mapping

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope, distinct_names
from flowlets.model.display import counted, shown
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.tables import HIDDEN
from flowlets.model.types import is_nested
from flowlets.ops.base import Example, Names, Op, Role, Text, about, column_at

_PARTS = f"{HIDDEN}parts"
_NOT_GROUPS = re.compile(r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]", re.DOTALL)
_UP_TO_A_NUMBER = r"""((?:"(?:[^"\\]|\\.)*"|[^"0-9-])*)(-?[0-9][0-9.eE+-]*)"""
_GROUP = re.compile(r"\((?!\?)|\(\?P?<\w")


class Split(Op):
    """Split text into new columns. The last takes the rest, and missing parts are NULL."""

    kind = "split"
    gist = ("{column} by {by} into {into}",)
    example = Example(
        'column = "code", by = "-", into = ["head", "rest"]', "code\nA-1-x\nB", "code,head,rest\nA-1-x,A,1-x\nB,B,"
    )

    column: Text = about(Role.COLUMN, "The text to split.")
    by: Text = about(Role.TEXT, "The separator, as it is written.", min_length=1)
    into: Names = about(Role.NEW_NAME, "The new columns.", min_length=1)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        text, by = trees.text_of(column_at(rows, self.column, "column")), scope.value(self.by)
        rest = trees.sql(
            "CASE WHEN len($parts) = $n THEN list_extract($parts, $n) "
            "WHEN len($parts) > $n THEN array_to_string(list_slice($parts, $n, len($parts)), $by) END",
            parts=trees.column(_PARTS),
            n=trees.number(len(self.into)),
            by=by,
        )
        cells = zip(self.into, [*map(_part, range(1, len(self.into))), rest], strict=True)
        parted = scope.add_columns(rows, [(_PARTS, trees.call("string_split", text, by))])
        return scope.select(parted, distinct_names([*trees.columns(rows.columns).items(), *cells]))


class Extract(Op):
    """One new column for each group of a regular expression; NULL where it does not match."""

    kind = "extract"
    gist = ("{pattern} from {column} into {into}",)
    example = Example(
        """column = "code", pattern = '([A-Z])-(\\d+)', into = ["line", "n"]""",
        "code\nA-12\nnone",
        "code,line,n\nA-12,A,12\nnone,,",
    )

    column: Text = about(Role.COLUMN, "The text to search.")
    pattern: Text = about(Role.TEXT, "An RE2 regular expression.", min_length=1)
    into: Names = about(Role.NEW_NAME, "The new columns: one for each group.", min_length=1)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        text = trees.text_of(column_at(rows, self.column, "column"))
        groups = len(_GROUP.findall(_NOT_GROUPS.sub("x", self.pattern)))
        if max(groups, 1) != len(self.into):
            cause = f"the pattern has {counted(groups, 'group')}, but into names {counted(len(self.into), 'column')}"
            raise FlowletsError(cause, "name one column for each group; (?:…) is no group", Location(keys=("pattern",)))
        # regexp_extract() would give empty text both for no match and for a group that took no part in it.
        first = "list_extract(regexp_extract_all($text, $pattern, $groups), 1)"
        pattern = scope.value(self.pattern)
        if groups < 2:
            cell = trees.sql(first, text=text, pattern=pattern, groups=trees.number(groups))
            return scope.add_columns(rows, [(self.into[0], cell)])
        fields = [f"g{number}" for number in range(groups)]
        names = exp.Array(expressions=[exp.Literal.string(field) for field in fields])
        matched = scope.add_columns(rows, [(_PARTS, trees.sql(first, text=text, pattern=pattern, groups=names))])
        cells = (exp.Dot(this=exp.Paren(this=trees.column(_PARTS)), expression=trees.name(field)) for field in fields)
        projections = [*trees.columns(rows.columns).items(), *zip(self.into, cells, strict=True)]
        return scope.select(matched, distinct_names(projections))


class Json(Op):
    """Read fields of JSON into new text columns. A field that is missing is NULL; text that is not JSON fails."""

    kind = "json"
    gist = ("{column}: {fields}",)
    example = Example(
        'column = "doc", fields = { city = "$.home.city" }',
        'doc\n"{""home"":{""city"":""Oslo""}}"',
        'doc,city\n"{""home"":{""city"":""Oslo""}}",Oslo',
    )

    column: Text = about(Role.COLUMN, "JSON text, a struct or a list.")
    fields: dict[str, Text] = about(
        Role.TEXT, "Each new column, and its path, such as $.user.name.", keys=Role.NEW_NAME, min_length=1
    )

    def build(self, rows: Relation, scope: Scope) -> Relation:
        source = column_at(rows, self.column, "column")
        nested = is_nested(source.type)
        text = (
            trees.cast(trees.call("to_json", trees.column(source.name)), "VARCHAR") if nested else trees.text_of(source)
        )
        document = trees.sql("nullif($text, '')", text=text)
        cells = [(name, _field(document, scope.value(path))) for name, path in self.fields.items()]
        result = scope.add_columns(rows, cells)
        if nested or source.type == "JSON":
            return result

        def explain(row: Mapping[str, str | None]) -> FlowletsError:
            fix = f'set such rows aside first: assert that = "json_valid({source.name})", on_error = "reject"'
            return FlowletsError(f"{shown(row[source.name])} in the column {source.name!r} is not JSON", fix)

        invalid = trees.sql("NOT json_valid($document)", document=document)
        return scope.checked(result, scope.select(rows, trees.columns([source]), where=invalid), explain)


def _field(document: Tree, path: Tree) -> Tree:
    """The engine reads a fraction as a float. Where that could round it, the numbers are put in quotes first."""
    quoted = trees.sql(
        r"""rtrim(regexp_replace($document || ' 0', $number, '\1"\2"', 'g'), '"0')""",
        document=document,
        number=exp.Literal.string(_UP_TO_A_NUMBER),
    )
    return trees.sql(
        """CASE WHEN regexp_matches($document, '[0-9.]{17}') AND CAST(json_type($document, $path) AS VARCHAR) = 'DOUBLE'
        THEN CAST(json_extract_string($quoted, $path) AS VARCHAR)
        ELSE CAST(json_extract_string($document, $path) AS VARCHAR) END""",
        document=document,
        quoted=quoted,
        path=path,
    )


def _part(position: int) -> Tree:
    return trees.call("list_extract", trees.column(_PARTS), trees.number(position))
