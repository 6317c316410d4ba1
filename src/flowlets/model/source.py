"""A named table: files on disk, or stored rows."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from flowlets.model.base import Invalid, Model


def _delimiter(text: str) -> str:
    text = "\t" if text in (r"\t", "tab") else text
    if not 0 < len(text.encode(errors="replace")) <= 4 or set(text) & set('"\r\n\0'):
        raise Invalid(f"{text!r} cannot be a delimiter", "use up to 4 bytes, with no quote and no line end")
    return text


class Source(Model):
    path: str | None = Field(None, description="A file or glob. Without it, the rows are stored by ingest.")
    description: str = ""
    nulls: list[str] = Field([], description="Cell texts that mean NULL.")
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    encoding: str | None = None
    header: bool = Field(True, description="Whether the first row holds the column names.")
    skip: int | None = Field(None, ge=0, description="Lines above the header.")
    decimal: Literal[".", ","] | None = None
    date_format: str | None = Field(None, description="A strptime format.")
    sheet: str | None = None
    keep_total: bool | None = Field(None, description="Keeps or skips a last row that is the total of the others.")
    on_error: Literal["fail", "reject"] = "fail"
    origin: bool = Field(False, description="Adds the columns _file and _row.")
    sample: str | None = Field(None, description="A local file that stands in for a remote path in previews.")
    columns: dict[str, str] = Field({}, description="DuckDB type names. Columns not listed are inferred.")
    clickhouse: dict[str, str] = Field({}, description="The ClickHouse types that `push` was given, by column.")
