"""Holds what one reading of a source works with, and collects its notices and bad rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from flowlets.connectors.readers.declared import own_columns
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.parsed import REJECTS
from flowlets.engines.duckdb.engine import Cursor
from flowlets.model.display import shown
from flowlets.model.errors import Ambiguous, FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import name_key, quote_text
from flowlets.model.source import ColumnSettings, Source
from flowlets.model.tables import Advice
from flowlets.model.types import NULL_TYPE


@dataclass
class ReadContext:
    cursor: Cursor
    job: Job
    source: Source
    files: Sequence[DataFile]
    scratch: Path
    wanted: Collection[str] | None = None  # the columns that will be read, if not all
    notices: list[str] = field(default_factory=list)
    rejected: int = 0

    @cached_property
    def declared(self) -> dict[str, str]:
        """The declared types, by `name_key`."""
        return {name_key(name): type_name for name, type_name in own_columns(self.source) if type_name != NULL_TYPE}

    @cached_property
    def zone(self) -> str:
        return str(self.cursor.execute("SELECT current_setting('TimeZone')").fetchall()[0][0])

    @property
    def title(self) -> str:
        return self.files[0].name if len(self.files) == 1 else self.source.path or ""

    @cached_property
    def listed(self) -> dict[str, tuple[str, ColumnSettings]]:
        """Each entry of [columns], by `name_key`."""
        return {name_key(name): (name, own) for name, own in self.source.column_settings.items()}

    def column(self, name: str) -> ColumnSettings:
        """How a column is read: by its own keys, and else by the source's. Its type is spelt as DuckDB does."""
        if name_key(name) not in self.listed:
            return self._unlisted
        own, usual = self.listed[name_key(name)][1], self._unlisted
        return own.but(
            type=self.declared.get(name_key(name)),
            nulls=[*usual.nulls, *own.nulls],
            format=own.format or usual.format,
            decimal=own.decimal or usual.decimal,
        )

    @cached_property
    def _unlisted(self) -> ColumnSettings:
        return ColumnSettings(nulls=self.source.nulls, format=self.source.date_format, decimal=self.source.decimal)

    def notice(self, text: str, where: object = None, keys: Mapping[str, object] | None = None) -> None:
        """Note a decision that lost nothing. `keys` are those of the source that the text advises."""
        self.notices.append(Advice.of(f"{where or self.title}: {text}", keys))

    def reach(self, file: DataFile, line: int) -> None:
        """Show progress where Python goes through the lines, and stop if called off."""
        self.job.raise_if_cancelled()
        self.job.stage = f"reading {file.name}, line {line:,}"

    def notice_encoding(self, file: DataFile, encoding: str) -> None:
        if encoding == "cp1252" and not self.source.encoding:
            self.notice("read as Windows-1252, since it is not UTF-8; set encoding if it is not", file.name)

    def notice_titles(self, file: DataFile, titles: Sequence[tuple[int, str]], *, is_sure: bool) -> None:
        """Tell of the lines that were taken for titles, or ask if they could be the header too."""
        if titles:
            (first, text), last = titles[0], titles[-1][0]
            if not is_sure:
                choices = {str(last): f"{shown(text)} is a title", "0": f"{shown(text)} names the first column"}
                fix = f"set skip = {last} if it is a title, or skip = 0 if it is the header"
                raise Ambiguous(f"{shown(text)} could be a title or the header", fix, file.at(first), "skip", choices)
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            skipped = f"skipped {lines} above the header, as a title: {shown(text)}; skip = 0 keeps all"
            self.notice(skipped, file.name, {"skip": 0})

    def refuse(self, file: int, line: int, text: str, reason: str, fix: str = "correct the line") -> None:
        """Fail over a bad row, or set it aside."""
        if self.source.on_error != "reject":
            fix += ', or set such rows aside with on_error = "reject"'
            raise FlowletsError(reason, fix, self.files[file].at(line))
        self.rejected += 1
        self._rejects[1].append_row(self.files[file].name, line, text, reason, file)

    def write_rejects(self, path: Path) -> None:
        cursor, appender = self._rejects
        appender.flush()
        cursor.execute(f"COPY (FROM rejects ORDER BY position, line) TO {quote_text(str(path))} (FORMAT parquet)")

    @cached_property
    def _rejects(self) -> tuple[Cursor, Any]:
        cursor = self.cursor.cursor()  # the other may be in the middle of a result
        columns = ", ".join(f"{name} {type_name}" for name, type_name in REJECTS)
        return cursor, cursor.execute(f"CREATE TEMP TABLE rejects ({columns}, position BIGINT)").appender("rejects")
