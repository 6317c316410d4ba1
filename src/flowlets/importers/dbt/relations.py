"""Defines what dbt's templates get for a table, a column and the rows of a query."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from flowlets.importers.dbt.sandbox import TemplateObject
from flowlets.importers.sql import SCHEMA
from flowlets.model.names import quote_name
from flowlets.model.tables import Column
from flowlets.model.types import is_float, is_integer, is_number


class DbtRelation(TemplateObject, Mapping[str, Any]):
    """A stream, written with its schema, so that no CTE of the same name can be taken for it."""

    database, schema = "dbt", SCHEMA
    is_cte, is_table, is_view = False, True, False
    metadata = {"type": "DuckDBRelation"}

    def __init__(self, name: str) -> None:
        self.name = self.identifier = self.table = name

    def __str__(self) -> str:
        return ".".join(map(quote_name, (self.database, self.schema, self.name)))

    def render(self) -> str:
        return str(self)

    def include(self, **_: bool) -> DbtRelation:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DbtRelation) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    # dbt's relations pass Jinja's test for a mapping, and packages check that.
    def __getitem__(self, key: str) -> object:
        return {"metadata": self.metadata}[key]

    def __iter__(self) -> Iterator[str]:
        return iter(["metadata"])

    def __len__(self) -> int:
        return 1


class DbtColumn(TemplateObject):
    char_size = numeric_precision = numeric_scale = None

    def __init__(self, name: str, type_name: str) -> None:
        self.name = self.column = name
        self.dtype = self.data_type = type_name
        self.quoted = quote_name(name)

    def is_string(self) -> bool:
        return self.dtype == "VARCHAR"

    def is_number(self) -> bool:
        return is_number(self.dtype)

    def is_integer(self) -> bool:
        return is_integer(self.dtype)

    def is_float(self) -> bool:
        return is_float(self.dtype)

    def is_numeric(self) -> bool:
        return self.dtype.startswith("DECIMAL")

    def string_size(self) -> int:
        return 256

    def translate_type(self, name: str) -> str:
        return "TEXT" if name.lower() == "string" else name

    def numeric_type(self, name: str, precision: int, scale: int) -> str:
        return f"{name}({precision},{scale})"


class _ByNameOrPosition(TemplateObject):
    def __init__(self, names: Sequence[str], items: Sequence[Any]) -> None:
        self._names, self._items = list(names), tuple(items)

    def __getitem__(self, key: str | int) -> Any:
        if isinstance(key, str) and key not in self._names:
            raise KeyError(key)
        return self._items[self._names.index(key) if isinstance(key, str) else key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def keys(self) -> list[str]:
        return self._names

    def items(self) -> list[tuple[str, Any]]:
        return list(zip(self._names, self._items, strict=False))

    def values(self) -> tuple[Any, ...]:
        return self._items


class DbtTable(_ByNameOrPosition):
    """The answer of run_query(), with the parts of an agate table that templates use."""

    def __init__(self, columns: Sequence[Column], texts: Sequence[Sequence[str | None]]) -> None:
        self.column_names = [column.name for column in columns]
        cells = [[_typed(text, column.type) for text, column in zip(row, columns, strict=True)] for row in texts]
        self.rows = [_ByNameOrPosition(self.column_names, row) for row in cells]
        down = [_ByNameOrPosition((), [row[position] for row in cells]) for position in range(len(columns))]
        for name, column in zip(self.column_names, down, strict=True):
            vars(column)["name"] = name
        self.columns = _ByNameOrPosition(self.column_names, down)
        super().__init__((), self.rows)


def _typed(text: str | None, type_name: str) -> object:
    if text is None:
        return None
    if type_name == "FLOAT":  # dbt gets it as a double, in which 3.3 is 3.299999952316284
        text = repr(array("f", [float(text)])[0])
    if is_number(type_name):
        return int(text) if is_integer(type_name) else Decimal(text)
    if type_name in ("DATE", "TIMESTAMP") and text[:1].isdigit():
        return (date if type_name == "DATE" else datetime).fromisoformat(text)
    return text == "true" if type_name == "BOOLEAN" else text
