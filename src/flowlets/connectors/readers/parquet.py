"""Reads Parquet files where they are."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from flowlets.connectors.readers.declared import ORIGIN, missing_columns
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.parquet_checks import unreadable_column, unreadable_file, with_nanoseconds
from flowlets.connectors.readers.parsed import MOST_UNITED, selection
from flowlets.engines.duckdb.engine import Cursor, EngineError, translating
from flowlets.engines.duckdb.paths import path_list, read_parquet
from flowlets.model.names import name_key, quote_name, quote_text
from flowlets.model.tables import HIDDEN, Column, Scan
from flowlets.model.types import widens

if TYPE_CHECKING:
    from flowlets.model.source import Source

FILE_ROWS = 2**40  # ordinals of one file
_TAKEN = ("file_row_number", "file_index", HIDDEN)  # a column with such a name hides the one that gives the order


class FileRun(NamedTuple):
    """Files that follow each other and have the same columns."""

    first: int
    files: Sequence[DataFile]
    columns: tuple[Column, ...]
    has_nanoseconds: bool = False  # in INT96 timestamps, which DuckDB cuts to microseconds unless it is told

    @property
    def table(self) -> str:
        return read_parquet([file.path for file in self.files], "timestamp_ns" if self.has_nanoseconds else None)


def runs_of(cursor: Cursor, files: Sequence[DataFile], declared: Container[str] = ()) -> list[FileRun]:
    """Group the files by their columns. A value that DuckDB would change is refused, unless its column is declared."""
    schemas = [_columns(cursor, file) for file in files]
    precise = with_nanoseconds(cursor, files, schemas, declared)
    layouts = [
        (_columns(cursor, file, "timestamp_ns"), True) if file in precise else (columns, False)
        for file, columns in zip(files, schemas, strict=True)
    ]
    runs: list[FileRun] = []
    for layout, numbered in groupby(enumerate(layouts), lambda pair: pair[1]):
        positions = [position for position, _ in numbered]
        runs.append(FileRun(positions[0], files[positions[0] : positions[-1] + 1], *layout))
    return runs


def row_counts(cursor: Cursor, files: Sequence[DataFile]) -> list[int]:
    query = f"SELECT num_rows FROM parquet_file_metadata({path_list(file.path for file in files)})"
    return [rows for (rows,) in cursor.execute(query).fetchall()]


def types_by_name(runs: Sequence[FileRun]) -> dict[str, list[Column]]:
    found: dict[str, list[Column]] = {}
    for run in runs:
        for column in run.columns:
            found.setdefault(column.name.lower(), []).append(column)
    return found


def holding_type(held: Sequence[Column], declared: str | None) -> str | None:
    """The declared type, or else one of the files' types, if it holds any value of theirs."""
    types = list(dict.fromkeys(column.type for column in held))
    return next(
        (wide for wide in ([declared] if declared else types) if all(widens(type_name, wide) for type_name in types)),
        None,
    )


def scan_in_place(
    cursor: Cursor, source: Source, files: Sequence[DataFile], declared: Sequence[Column], key: str
) -> Scan | None:
    """Read the files with no copy. None if values have to be checked, names mended or many layouts united."""
    runs = runs_of(cursor, files, {column.name.lower() for column in declared})
    held, wanted = types_by_name(runs), {column.name.lower(): column.type for column in declared}
    types = {name: holding_type(columns, wanted.get(name)) for name, columns in held.items()}
    taken = _TAKEN + tuple(dict(ORIGIN)) * source.origin
    in_folders = {key.lower() for file in files for key, _ in file.partitions}
    if None in types.values() or wanted.keys() - held.keys() - in_folders:
        return None
    if any(name.startswith(taken) or name != name_key(name) for name in held):
        return None
    if any(own.nulls or own.format for own in source.column_settings.values()):
        return None
    if source.has_several_sheets or source.nulls or source.date_format or len(runs) > MOST_UNITED:
        return None
    columns = tuple(Column(held[name][0].name, type_name or "") for name, type_name in types.items())
    sql = " UNION ALL ".join(_select(run, columns, source.origin) for run in runs)
    sql = sql if len(runs) == 1 else f"SELECT * FROM ({sql})"
    by_file = {file.name: [column.name for column in run.columns] for run in runs for file in run.files}
    expected = [column.name for column in declared if column.name.lower() not in in_folders]
    return Scan(
        columns + ORIGIN * source.origin,
        sql,
        key,
        sum(row_counts(cursor, files)),
        standalone=sql,
        span=len(files) * FILE_ROWS,
        notices=tuple(missing_columns(by_file, expected, list(source.columns))),
        diagnose=partial(unreadable_column, files=files),
    )


def _select(run: FileRun, columns: tuple[Column, ...], origin: bool) -> str:
    own = {column.name.lower(): column for column in run.columns}

    def cell(column: Column) -> str:
        if not (stored := own.get(column.name.lower())):
            return f"CAST(NULL AS {column.type})"
        sql = f"stored.{quote_name(stored.name)}"
        return sql if stored.type == column.type else f"CAST({sql} AS {column.type})"  # a cast is slow to plan

    cells = list(map(cell, columns))
    index = "CAST(file_index AS BIGINT)" if len(run.files) > 1 else "0"
    if origin:
        cells += [f"[{', '.join(quote_text(file.name) for file in run.files)}][{index} + 1]", "file_row_number + 1"]
    alone = not run.first and len(run.files) == 1
    ordinal = "file_row_number" if alone else f"({run.first} + {index}) * {FILE_ROWS} + file_row_number"
    return f"{selection(columns + ORIGIN * origin, cells, ordinal)} FROM {run.table} AS stored"


def _columns(cursor: Cursor, file: DataFile, int96_as: str | None = None) -> tuple[Column, ...]:
    try:
        with translating():
            described = cursor.execute(f"SELECT * FROM {read_parquet([file.path], int96_as)} LIMIT 0").description
    except EngineError as error:
        raise unreadable_file(file, error) from None
    return tuple(Column(name, str(type_name)) for name, type_name, *_ in described)
