"""Declares what every op is made of. Forms, completion, substitution, JSON Schema and the reference read it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainValidator, StrictInt, field_validator, model_validator
from pydantic_core import PydanticUndefined

from flowlets.ir import trees
from flowlets.ir.relation import Relation, SortKey
from flowlets.ir.scope import Scope
from flowlets.model import values
from flowlets.model.base import Invalid, Model, Table
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, Key, Location, error_context
from flowlets.model.tables import HIDDEN, Column


class Role(StrEnum):
    """What the texts in a field stand for."""

    COLUMN = "column"  # of the input
    OTHER_COLUMN = "other_column"  # of the stream that is joined
    NEW_NAME = "new_name"
    ORDERING = "ordering"
    EXPRESSION = "expression"
    STREAM = "stream"
    TYPE = "type"
    VALUE = "value"  # text, a number, a boolean, a date or NULL
    TEXT = "text"
    SETTING = "setting"  # a choice, a whole number or a boolean, as the field's type says


def about(
    role: Role, description: str, default: Any = PydanticUndefined, *, keys: Role | None = None, **more: Any
) -> Any:
    """A field of an op. For a table, `keys` is the role of its keys, and `role` that of its values."""
    return Field(default, description=description, json_schema_extra={"role": role, "keys": keys}, **more)


class Example(NamedTuple):
    """An op with its input and result as CSV. The op reference shows it, and the tests run it."""

    op: str
    given: str
    gives: str
    other: str = ""  # the stream named `other`


class Op(Model):
    kind: ClassVar[str]
    example: ClassVar[Example]
    gist: ClassVar[tuple[str, ...]] = ()  # a line about the op; a part whose field is left out is left out
    bare_gist: ClassVar[str] = ""  # that line, when no field is given
    synonyms: ClassVar[str] = ""  # other words that people search for it by
    menu_rank: ClassVar[int] = 100  # the most used ops come first in a menu
    key_field: ClassVar[str | None] = None  # lists the columns that tell the rows of its result apart
    removes_field: ClassVar[str | None] = None  # lists the columns that are gone after it
    picks_rows: ClassVar[bool] = False  # whether a row stays depends on the other rows
    sorts: ClassVar[bool] = False
    one_of: ClassVar[
        tuple[tuple[str, ...], ...]
    ] = ()  # ways to write it, each with its keys; the first is the usual one

    op: str
    note: str = about(Role.TEXT, "Why this op is here.", "")

    def build(self, rows: Relation, scope: Scope) -> Relation:
        raise NotImplementedError

    @model_validator(mode="after")
    def _written_one_way(self) -> Self:
        keys = self.keys_in_use(dict.fromkeys(self.model_fields_set))
        if missing := [key for key in keys if not self.given(key)]:
            raise Invalid(f"the key {missing[0]!r} is missing")
        if extra := [key for way in self.one_of for key in way if key not in keys and self.given(key)]:
            raise Invalid(f"{extra[0]} does not go with {keys[0]}", "remove one of them", Location(keys=(extra[0],)))
        return self

    # These traits take the op as it is written, so they also answer for one that holds placeholders.

    @classmethod
    def keys_in_use(cls, table: Table) -> tuple[str, ...]:
        """The keys of the way in which it is written, if there are several."""
        return next((way for way in cls.one_of if way[0] in table), cls.one_of[0] if cls.one_of else ())

    @classmethod
    def groups_by(cls, table: Table) -> list[str] | None:
        """The columns whose equal values make the rows that it looks at together; None if it takes each row alone."""
        return names_at(table, cls.key_field) if cls.key_field else None

    @classmethod
    def reads_every_column(cls, table: Table) -> bool:
        """Whether columns that it does not name can change what it does."""
        return has_pattern(table)

    @classmethod
    def is_open_ended(cls, table: Table) -> bool:
        """Whether the data decides which columns it gives."""
        return False

    @classmethod
    def roles(cls) -> dict[str, tuple[Role, Role | None]]:
        """Map each key as it is written, in order, to the role of its values, and of its keys if it is a table."""
        extras = {field.alias or name: field.json_schema_extra for name, field in cls.model_fields.items()}
        return {
            key: (Role(str(extra["role"])), Role(str(extra["keys"])) if extra["keys"] else None)
            for key, extra in extras.items()
            if isinstance(extra, dict)
        }

    def given(self, field: str) -> bool:
        """Whether a field is there at all, for those where NULL is a value."""
        return field in self.model_fields_set


def _value(raw: object) -> values.Scalar:
    try:
        return values.scalar(raw)
    except FlowletsError as error:
        raise Invalid(error.cause, error.fix) from None


def _text(raw: object) -> object:
    """A number or date param that is the whole of a text field is its text."""
    return raw if isinstance(raw, str | list | dict | bool | None) else values.as_text(_value(raw))


def listed(raw: object) -> object:
    return [raw] if isinstance(raw, str) else raw


def names_at(table: Table, key: str) -> list[str]:
    """The names in a field of an op as it is written, which may be one name or a list."""
    names = table.get(key, [])
    return [name for name in ([names] if isinstance(names, str) else names) if isinstance(name, str)]


def is_pattern(raw: object) -> bool:
    """Whether an item of a list of columns, as it is written, is a pattern."""
    return isinstance(raw, dict) and raw.keys() == {"pattern"}


def has_pattern(table: Table) -> bool:
    """Whether an op picks columns by a pattern."""
    return any(is_pattern(item) for raw in table.values() if isinstance(raw, list) for item in raw)


class NoMatchingColumn(FlowletsError):
    """A pattern matches none of the columns."""


class ColumnPattern(Model):
    pattern: str = Field(description="A regular expression. It stands for each column that has a match in its name.")

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise Invalid(f"{pattern!r} is not a regular expression: {error}") from None
        return pattern


def _name_or_pattern(raw: object) -> str | ColumnPattern:
    if isinstance(raw, dict):
        try:
            return ColumnPattern.parse(raw)
        except FlowletsError as error:
            raise Invalid(error.cause, error.fix) from None
    if not isinstance(name := _text(raw), str):
        raise Invalid('a column is a name, or { pattern = "…" }')
    return name


class Order(Model):
    column: str
    direction: Literal["asc", "desc"] = "asc"
    nulls: Literal["last", "first"] = "last"


Value = Annotated[Any, PlainValidator(_value)]
Text = Annotated[str, BeforeValidator(_text)]
Names = Annotated[list[Text], BeforeValidator(listed, json_schema_input_type=list[str] | str)]
Columns = Annotated[
    list[Annotated[Any, PlainValidator(_name_or_pattern, json_schema_input_type=str | ColumnPattern)]],
    BeforeValidator(listed, json_schema_input_type=list[str | ColumnPattern] | str),
]
Count = Annotated[StrictInt, Field(ge=0, lt=2**62)]
Ordering = Annotated[
    list[Annotated[Order, BeforeValidator(lambda raw: {"column": raw} if isinstance(raw, str) else raw)]],
    BeforeValidator(listed, json_schema_input_type=list[Order | str] | str),
]


def column_at(rows: Relation, name: str, *keys: Key) -> Column:
    with error_context(Location(keys=keys)):
        return rows.column(name)


def columns_at(rows: Relation, names: Sequence[str | ColumnPattern], key: str) -> list[Column]:
    """Find the listed columns. A pattern gives its matches in their order, apart from those that are listed anyway."""
    named = {index: column_at(rows, name, key, index) for index, name in enumerate(names) if isinstance(name, str)}
    if twice := [column for column, count in Counter(named.values()).items() if count > 1]:
        raise FlowletsError(f"the column {twice[0].name!r} is listed twice", place=Location(keys=(key,)))
    taken, found = set(named.values()), []
    for index, name in enumerate(names):
        if isinstance(name, str):
            found.append(named[index])
            continue
        visible = [column for column in rows.columns if not column.name.startswith(HIDDEN)]
        if not (matches := [column for column in visible if re.search(name.pattern, column.name)]):
            fix = (
                f"the columns are {shown(', '.join(column.name for column in visible), 200)}; (?i) ignores letter case"
            )
            raise NoMatchingColumn(f"no column matches {name.pattern!r}", fix, Location(keys=(key, index)))
        found += [column for column in matches if column not in taken]
        taken.update(matches)
    return found


def sorts_at(rows: Relation, ordering: Sequence[Order], key: str = "order_by") -> list[SortKey]:
    return [
        SortKey(
            trees.column(column_at(rows, term.column, key, index).name), term.direction == "desc", term.nulls == "first"
        )
        for index, term in enumerate(ordering)
    ]
