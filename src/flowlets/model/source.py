"""A named table: files, a table of a database, or stored rows."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from flowlets.model.base import Invalid, Model
from flowlets.model.connection import address_of
from flowlets.model.errors import Location
from flowlets.model.names import name_key, quote_name, scheme_of


def _delimiter(text: str) -> str:
    text = "\t" if text in (r"\t", "tab") else text
    if not 0 < len(text.encode(errors="replace")) <= 4 or set(text) & set('"\r\n\0'):
        raise Invalid(f"{text!r} cannot be a delimiter", "use up to 4 bytes, with no quote and no line end")
    return text


_DURATION = re.compile(r"\s*([0-9]{1,5}(?:\.[0-9]+)?)\s*(second|minute|hour|day|week)s?\s*", re.IGNORECASE)


def _duration(text: str) -> str:
    if not _DURATION.fullmatch(text):
        raise Invalid(f"{text!r} is not a length of time", 'write "90 minutes", "6 hours", "2 days" or "1 week"')
    return text


class Freshness(Model):
    column: str = Field(description="A column of dates or timestamps.")
    within: Annotated[str, AfterValidator(_duration)] = Field(description='How old its newest may be: "6 hours".')

    @property
    def seconds(self) -> float:
        count, unit = _DURATION.findall(self.within)[0]
        return timedelta(**{f"{unit.lower()}s": float(count)}).total_seconds()


class LatestRows(Model):
    """Which rows of a source count, where a later row replaces an earlier one."""

    key: list[str] = Field(min_length=1, description="Columns, or expressions of them.")
    version: str | None = Field(None, description="A column whose highest value wins. Else the last row does.")
    deleted: str | None = Field(None, description="A column that is not 0 in a row that removes its key.")

    def ops(self, columns: list[str]) -> list[dict[str, Any]]:
        """Return the ops that keep those rows, of a table with these columns."""
        known = {name_key(column) for column in columns}
        computed = [term for term in self.key if name_key(term) not in known]
        names = {term: f"latest key {position}" for position, term in enumerate(computed, 1)}
        order = {"order_by": [{"column": self.version, "direction": "desc"}]} if self.version else {}
        ops: list[dict[str, Any]] = [{"op": "derive", "column": name, "expr": term} for term, name in names.items()]
        ops.append({"op": "dedupe", "columns": [names.get(term, term) for term in self.key], **order, "ties": "last"})
        if self.deleted:
            ops.append({"op": "filter", "where": f"NOT coalesce(CAST({quote_name(self.deleted)} AS BOOLEAN), false)"})
        return [*ops, {"op": "drop", "columns": list(names.values())}] if names else ops


class ColumnSettings(Model):
    """How one column is read. Where a source has a key of the same meaning, the column's comes first."""

    type: str | None = Field(None, description="A DuckDB type name. Without it, the values decide.")
    nulls: list[str] = Field([], description="Cell texts that mean NULL, besides those of the source.")
    format: str | None = Field(None, description="A strptime format.")
    decimal: Literal[".", ","] | None = None
    currency: str | None = Field(None, min_length=1, description="The one currency sign that its amounts may have.")
    path: str | None = Field(None, pattern=r"^\$[.\[]", description="In JSON: where its value is, as in $.timing.ms.")
    zeros: Literal["keep", "drop"] = Field("keep", description='With "drop", 007 may be read as the number 7.')
    description: str = ""


_DATABASE_KEYS = ("path", "connection", "table", "query", "description", "fresh", "latest", "columns", "clickhouse")


class Source(Model):
    path: str | None = Field(None, description="A file or glob. Without it, the rows are stored by ingest.")
    connection: str | None = Field(None, description="A database or bucket under [connections] in flowlets.toml.")
    table_name: str | None = Field(None, alias="table", min_length=1, description="A table or view of the database.")
    query: str | None = Field(None, min_length=1, description="A SELECT in the database's own SQL.")
    description: str = ""
    nulls: list[str] = Field([], description="Cell texts that mean NULL.")
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    encoding: str | None = None
    header: bool = Field(True, description="Whether the first row holds the column names.")
    skip: int | None = Field(None, ge=0, description="Lines above the header.")
    decimal: Literal[".", ","] | None = None
    date_format: str | None = Field(None, description="A strptime format.")
    sheet: str | Annotated[list[str], Field(min_length=1)] | None = Field(
        None, description='A sheet, a list of them, or "*" for all.'
    )
    keep_total: bool | None = Field(None, description="Keeps or skips a last row that is the total of the others.")
    keep_blank: bool | None = Field(None, description="Keeps or skips the rows whose cells are all empty.")
    on_error: Literal["fail", "reject"] = "fail"
    origin: bool = Field(False, description="Adds the columns _file and _row, and _sheet for several sheets.")
    batch_columns: bool = Field(False, description="In a stored source: adds the columns _batch and _ingested_at.")
    fresh: Freshness | None = Field(None, description="Fails `build` when the newest row is too old.")
    latest: LatestRows | None = Field(None, description="Readers get only the last row of each key.")
    generated: bool = Field(False, description="In a target: `build` keeps [columns] equal to its pipeline's.")
    sample: str | None = Field(None, description="A local file that stands in for a remote path in previews.")
    columns: dict[str, str | ColumnSettings] = Field(
        {}, description="For each column a DuckDB type name, or a table of settings. Columns not listed are inferred."
    )
    defaults: dict[str, str] = Field({}, description="In a stored source: by column, what ingest stores for a NULL.")
    clickhouse: dict[str, str] = Field({}, description="The ClickHouse types that `push` was given, by column.")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.table_name and self.query:
            raise Invalid("a source takes table or query, not both", "remove one", Location(keys=("query",)))
        if self.is_database and self.path is None and not self.connection:
            raise Invalid("the source has a table or a query, but no database", "add `connection` or `path`")
        if self.connection and self.path is None and not self.is_database:
            raise Invalid(
                "the source has a connection, but nothing to read from it",
                "add `table` or `query`, or for a bucket `path`",
            )
        if self.connection and self.path is not None and not self.is_uri:
            raise Invalid("a local file needs no connection", "remove one", Location(keys=("connection",)))
        if self.batch_columns and not self.is_stored:
            raise Invalid(
                "only a stored source has batches",
                "remove it; for files, `origin` adds _file",
                Location(keys=("batch_columns",)),
            )
        if self.defaults and not self.is_stored:
            raise Invalid("only a stored source has defaults", "use the fill op", Location(keys=("defaults",)))
        for key in self.table() if self.is_database else ():
            if key not in _DATABASE_KEYS:
                raise Invalid(f"{key} is for files, not for a database", "remove it", Location(keys=(key,)))
        return self

    @property
    def is_stored(self) -> bool:
        """Whether its rows are those that were ingested, or a target's."""
        return self.path is None and self.connection is None

    @property
    def is_database(self) -> bool:
        return bool(self.table_name or self.query)

    @property
    def is_uri(self) -> bool:
        return scheme_of(self.path) is not None

    @property
    def address(self) -> str:
        """Where the rows are, for messages."""
        return address_of(self.path, self.connection, self.table_name)

    @property
    def has_several_sheets(self) -> bool:
        return self.sheet == "*" or isinstance(self.sheet, list)

    @property
    def column_settings(self) -> dict[str, ColumnSettings]:
        """Each entry of [columns] as a table."""
        return {name: ColumnSettings(type=own) if isinstance(own, str) else own for name, own in self.columns.items()}

    @property
    def types(self) -> dict[str, str]:
        """The columns that have a declared type, with that type as it is written."""
        return {name: own.type for name, own in self.column_settings.items() if own.type is not None}

    def with_keys(self, keys: Mapping[str, Any]) -> Source:
        """Return the source with `keys` set. Those under "columns" are merged into each column's own."""
        table = self.table()
        columns = {name: own.table() for name, own in self.column_settings.items()}
        names = {name_key(name): name for name in columns}
        for name, own in keys.get("columns", {}).items():
            columns.setdefault(names.get(name_key(name), name), {}).update(own)
        for name, own in columns.items():
            as_table = own.keys() != {"type"} or table.get("columns", {}).get(name) == own
            table.setdefault("columns", {})[name] = own if as_table else own["type"]
        return Source.parse(table | {key: value for key, value in keys.items() if key != "columns"})
