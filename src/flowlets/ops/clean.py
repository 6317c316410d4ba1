"""Ops that change the values of a column, row by row."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BeforeValidator, StrictBool
from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.ir.relation import Relation
from flowlets.ir.scope import Scope
from flowlets.ir.types import adapted, equals, shared_type, typed_value
from flowlets.model.tables import Column
from flowlets.model.types import INSTANT, decimal_scale, is_temporal
from flowlets.ops.base import (
    Columns,
    Example,
    Op,
    Role,
    Text,
    Value,
    about,
    column_at,
    columns_at,
    listed,
)

Action = Literal["trim", "collapse_spaces", "upper", "lower", "title", "strip_accents"]

_ODD_SPACES = r"\t-\r\x{a0}\x{1680}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}"
_LETTERS = (  # Latin and Greek
    r"A-Za-z\x{c0}-\x{2af}\x{386}\x{388}-\x{3ff}\x{1e00}-\x{1fbc}\x{1fc2}-\x{1fcc}\x{1fd0}-\x{1fdb}\x{1fe0}-\x{1fec}"
    r"\x{1ff2}-\x{1ffc}"
)
_ACTIONS: dict[Action, str] = {
    "trim": rf"regexp_replace($x, '^[ {_ODD_SPACES}]+|[ {_ODD_SPACES}]+$', '', 'g')",
    "collapse_spaces": rf"regexp_replace($x, '[ {_ODD_SPACES}]{{2,}}|[{_ODD_SPACES}]', ' ', 'g')",
    "upper": "upper($x)",
    "lower": "lower($x)",
    "title": r"""array_to_string(list_transform(
        regexp_extract_all($x, '[\p{L}\p{N}][\p{L}\p{N}\p{M}''’]*|[^\p{L}\p{N}]+', 0),
        lambda word: upper(left(word, 1)) || lower(substr(word, 2))), '')""",
    # In other scripts a mark makes another letter, so only runs of Latin and Greek ones are changed.
    "strip_accents": rf"""list_transform([$x], lambda whole: CASE WHEN regexp_full_match(whole, '[ -~]*') THEN whole
        ELSE array_to_string(list_transform(
            regexp_extract_all(whole, '[{_LETTERS}][{_LETTERS}\x{{300}}-\x{{36f}}]*|[^{_LETTERS}]+', 0),
            lambda run: CASE WHEN regexp_matches(run, '^[{_LETTERS}]')
                THEN translate(strip_accents(run), 'ŁłØøĐđĦħŦŧƗɨƵƶǤǥɃƀĿŀı', 'LlOoDdHhTtIiZzGgBbLli') ELSE run END), '')
        END)[1]""",
}


class TextOp(Op):
    """Tidy text. The actions run in the order given, and tabs and no-break spaces count as spaces."""

    kind = "text"
    gist = ("{actions}: {columns}",)
    synonyms = "clean strip whitespace"
    example = Example(
        'columns = ["city"], actions = ["collapse_spaces", "strip_accents", "title"]',
        "city\nSÃO   PAULO",
        "city\nSao Paulo",
    )

    columns: Columns = about(Role.COLUMN, "The columns to tidy.", min_length=1)
    actions: Annotated[list[Action], BeforeValidator(listed)] = about(
        Role.SETTING, "What to do, in order.", min_length=1, max_length=20
    )

    def build(self, rows: Relation, scope: Scope) -> Relation:
        texts = {column.name: trees.text_of(column) for column in columns_at(rows, self.columns, "columns")}
        for action in self.actions:
            texts = {name: trees.sql(_ACTIONS[action], x=text) for name, text in texts.items()}
        return scope.set_columns(rows, texts)


class Replace(Op):
    """Replace every occurrence of some text."""

    kind = "replace"
    gist = ("{column}: {find} → {with}",)
    example = Example(
        """column = "street", find = '\\bSt$', with = "Street", regex = true""",
        "street\n4 Stone St",
        "street\n4 Stone Street",
    )

    column: Text = about(Role.COLUMN, "The column to change.")
    find: Text = about(Role.TEXT, "What to look for.", min_length=1)
    with_: Text = about(Role.TEXT, r"What to put there. With regex, \1 is the first group.", alias="with")
    regex: StrictBool = about(Role.SETTING, "Whether find is an RE2 regular expression.", False)

    def build(self, rows: Relation, scope: Scope) -> Relation:
        source = column_at(rows, self.column, "column")
        template = "regexp_replace($x, $find, $to, 'g')" if self.regex else "replace($x, $find, $to)"
        replaced = trees.sql(template, x=trees.text_of(source), find=scope.value(self.find), to=scope.value(self.with_))
        return scope.set_columns(rows, {source.name: replaced})


class Map(Op):
    """Swap listed values for others. The rest, NULL among them, stay or take the default."""

    kind = "map"
    gist = ("{column}: {values}", "else {default}", "into {into}")
    example = Example('column = "state", values = { calif = "CA" }', "state\ncalif\nOH", "state\nCA\nOH")

    column: Text = about(Role.COLUMN, "The column to look up.")
    values: dict[str, Value] = about(Role.VALUE, "Each value, and what it becomes.", keys=Role.TEXT, min_length=1)
    default: Value = about(Role.VALUE, "What the other values become.", None)
    into: Text = about(Role.NEW_NAME, "A new column for the result; by default it replaces the column.", "")

    def build(self, rows: Relation, scope: Scope) -> Relation:
        source = column_at(rows, self.column, "column")
        staying = not self.given("default")
        results = [
            adapted(value, source.type) if staying and is_temporal(source.type) else value
            for value in self.values.values()
        ]
        shared = (
            shared_type(scope, [(rows, source)], results)
            if staying
            else shared_type(scope, [], [*results, self.default])
        )
        mapped = trees.case(
            (
                (equals(source, key, scope), typed_value(value, shared, scope))
                for key, value in zip(self.values, results, strict=True)
            ),
            trees.cast(trees.column(source.name), shared, source.type)
            if staying
            else typed_value(self.default, shared, scope),
        )
        if self.into and rows.find(self.into) != source:
            return scope.add_columns(rows, [(self.into, mapped)])
        return scope.set_columns(rows, {source.name: mapped})


class Hash(Op):
    """A stable key of 32 hex digits. NULL, empty text and separators inside values never collide."""

    kind = "hash"
    gist = ("{columns} into {into}",)
    example = Example(
        'columns = ["shop", "id"], into = "key"',
        "shop,id\nnorth,1",
        "shop,id,key\nnorth,1,ab29bef891b5236e7055efd0cd0baa77",
    )

    columns: Columns = about(Role.COLUMN, "The columns that make the key, in order.", min_length=1)
    into: Text = about(Role.NEW_NAME, "The new column.")

    def build(self, rows: Relation, scope: Scope) -> Relation:
        framed = "coalesce(CAST(length($x) AS VARCHAR) || ':' || $x, '-')"
        parts = [trees.sql(framed, x=_stable_text(column)) for column in columns_at(rows, self.columns, "columns")]
        return scope.add_columns(rows, [(self.into, trees.call("md5", trees.call("concat", *parts)))])


def _stable_text(column: Column) -> Tree:
    """Spell a value alike when next month's file has more decimals, or the project another time zone."""
    if decimal_scale(column.type):
        return trees.sql("rtrim(rtrim($x, '0'), '.')", x=trees.text_of(column))
    if column.type == INSTANT:
        return trees.cast(exp.AtTimeZone(this=trees.column(column.name), zone=exp.Literal.string("UTC")), "VARCHAR")
    return trees.text_of(column)
