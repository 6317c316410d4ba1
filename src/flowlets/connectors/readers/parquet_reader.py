"""Reads Parquet files whose types differ from each other, or from the declared ones, and checks their values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import duckdb

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.header import FileColumn, Kind, column_names
from flowlets.connectors.readers.parquet import FileRun, holding_type, row_counts, runs_of
from flowlets.connectors.readers.reader import Reader, RowRange
from flowlets.ir.spellings.styles import by_cast
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.names import quote_name
from flowlets.model.tables import Column
from flowlets.model.types import NULL_TYPE, is_float, is_nested, is_number


class ParquetReader(Reader):
    def __init__(self, context: ReadContext) -> None:
        super().__init__(context)
        self._runs: list[tuple[FileRun, list[int]]] = []
        held: dict[int, list[Column]] = {}
        for run in runs_of(context.cursor, context.files, context.declared):
            positions = self.place(column_names([column.name for column in run.columns], context.notice, trim=False))
            for position, column in zip(positions, run.columns, strict=True):
                held.setdefault(position, []).append(column)
            self.fields_by_file |= {run.first + at: positions for at in range(len(run.files))}
            # One file at a time, since a column may hide the name by which DuckDB tells them apart.
            self._runs += [
                (run._replace(first=run.first + at, files=[file]), positions) for at, file in enumerate(run.files)
            ]
        self.fields = [self._field(field.name, held[position]) for position, field in enumerate(self.fields)]

    def select(self) -> str:
        selects = []
        for run, positions in self._runs:
            cells = {
                at: f"CAST(stored.{quote_name(column.name)} AS {self.fields[at].type})"
                for at, column in zip(positions, run.columns, strict=True)
            }
            selects.append(f"SELECT {self.lined_up(str(run.first), cells)} FROM {run.table} AS stored")
        return " UNION ALL ".join(selects)

    def stretches(self) -> Iterator[RowRange]:
        with self.context.cursor.cursor() as cursor:
            counts = row_counts(cursor, self.context.files)
        return (RowRange(position, 1, None, rows) for position, rows in enumerate(counts))

    def _field(self, name: str, held: Sequence[Column]) -> FileColumn:
        declared, types = self.context.column(name).type, {column.type for column in held} - {NULL_TYPE}
        if types == {"VARCHAR"} and self.context.column(name).format:
            return FileColumn(name, Kind.STRING)
        if holder := holding_type(held, declared):
            return FileColumn(name, Kind.TYPED, holder)
        if declared != "VARCHAR" and all(map(is_nested, types)):
            return FileColumn(name, Kind.TYPED, self._merged(name, types))
        if all(map(is_number, types)):
            return FileColumn(name, Kind.FLOAT if any(map(is_float, types)) else Kind.NUMBER)
        return FileColumn(name, Kind.STRING if "VARCHAR" in types else Kind.POINTED)

    def _merged(self, name: str, types: set[str]) -> str:
        """DuckDB's choice for lists and structs, unless it would round a value inside them."""
        union = " UNION ALL ".join(f"SELECT CAST(NULL AS {type_name})" for type_name in sorted(types))
        with suppress(duckdb.BinderException, duckdb.ConversionException):
            merged = str(self.context.cursor.execute(union).description[0][1])
            if all(self._fits(name, type_name, merged) for type_name in types - {merged}):
                return merged
        cause = f"the column {name!r} is {' in one file and '.join(sorted(types)[:2])} in another"
        raise FlowletsError(cause, 'declare it as "VARCHAR" under [columns]', Location(self.context.title))

    def _fits(self, name: str, held: str, wanted: str) -> bool:
        cell = f"stored.{quote_name(name)}"
        misfit = f"{cell} IS NOT NULL AND ({by_cast(cell, held, wanted).fits}) IS NOT TRUE"
        return not any(
            self.context.cursor.execute(f"SELECT 1 FROM {run.table} AS stored WHERE {misfit} LIMIT 1").fetchall()
            for run, _ in self._runs
            if any(column.name.lower() == name.lower() and column.type == held for column in run.columns)
        )
