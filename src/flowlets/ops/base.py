"""Declares what every op is made of. Forms, completion, substitution, JSON Schema and the reference read it."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PlainValidator, StrictInt
from pydantic_core import PydanticUndefined

from flowlets.ir import trees
from flowlets.ir.relation import Relation, SortKey
from flowlets.ir.scope import Scope
from flowlets.model import values
from flowlets.model.base import Invalid, Model, Table
from flowlets.model.errors import FlowletsError, Key, Location, error_context
from flowlets.model.tables import Column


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

    op: str
    note: str = about(Role.TEXT, "Why this op is here.", "")

    def build(self, rows: Relation, scope: Scope) -> Relation:
        raise NotImplementedError

    # These traits take the op as it is written, so they also answer for one that holds placeholders.

    @classmethod
    def groups_by(cls, table: Table) -> list[str] | None:
        """The columns whose equal values make the rows that it looks at together; None if it takes each row alone."""
        return names_at(table, cls.key_field) if cls.key_field else None

    @classmethod
    def reads_every_column(cls, table: Table) -> bool:
        """Whether columns that it does not name can change what it does."""
        return False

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
    return [names] if isinstance(names, str) else list(names)


class Order(Model):
    column: str
    direction: Literal["asc", "desc"] = "asc"
    nulls: Literal["last", "first"] = "last"


Value = Annotated[Any, PlainValidator(_value)]
Text = Annotated[str, BeforeValidator(_text)]
Names = Annotated[list[Text], BeforeValidator(listed, json_schema_input_type=list[str] | str)]
Count = Annotated[StrictInt, Field(ge=0, lt=2**62)]
Ordering = Annotated[
    list[Annotated[Order, BeforeValidator(lambda raw: {"column": raw} if isinstance(raw, str) else raw)]],
    BeforeValidator(listed, json_schema_input_type=list[Order | str] | str),
]


def column_at(rows: Relation, name: str, *keys: Key) -> Column:
    with error_context(Location(keys=keys)):
        return rows.column(name)


def columns_at(rows: Relation, names: Sequence[str], key: str) -> list[Column]:
    found = [column_at(rows, name, key, index) for index, name in enumerate(names)]
    if len(set(found)) < len(found):
        twice = next(column for column in found if found.count(column) > 1)
        raise FlowletsError(f"the column {twice.name!r} is listed twice", place=Location(keys=(key,)))
    return found


def sorts_at(rows: Relation, ordering: Sequence[Order], key: str = "order_by") -> list[SortKey]:
    return [
        SortKey(
            trees.column(column_at(rows, term.column, key, index).name), term.direction == "desc", term.nulls == "first"
        )
        for index, term in enumerate(ordering)
    ]
