"""Reads Parquet files where they are, and refuses by column what DuckDB would change or cannot read."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from flowlets.connectors.readers.declared import ORIGIN, missing_columns, own_columns
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.parsed import MOST_UNITED, selection
from flowlets.engines.duckdb.engine import Cursor, EngineError, translating
from flowlets.engines.duckdb.paths import path_list, read_parquet
from flowlets.model.errors import FlowletsError
from flowlets.model.names import name_key, quote_name, quote_text
from flowlets.model.tables import HIDDEN, Column, Scan
from flowlets.model.types import MOST_DIGITS, NULL_TYPE, widens

if TYPE_CHECKING:
    from flowlets.model.source import Source

FILE_ROWS = 2**40  # ordinals of one file
_TAKEN = ("file_row_number", "file_index", HIDDEN)  # a column with such a name hides the one that gives the order
_NANOSECOND_YEARS = (1678, 2261)
_SUSPECT = re.compile(r"\b(DOUBLE|TIMESTAMP)\b(?! WITH)")  # what DuckDB calls a wide decimal, and an INT96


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
    precise = _with_nanoseconds(cursor, files, schemas, declared)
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


def holding_type(held: Sequence[Column], declared: str | None) -> str | None:
    """The declared type, or else one of the files' types, if it holds any value of theirs."""
    types = list(dict.fromkeys(column.type for column in held))
    return next(
        (wide for wide in ([declared] if declared else types) if all(widens(type_name, wide) for type_name in types)),
        None,
    )


def scan_in_place(cursor: Cursor, source: Source, files: Sequence[DataFile], key: str) -> Scan | None:
    """Read the files with no copy. None if values have to be checked, names mended or many layouts united."""
    declared = [column for column in own_columns(source) if column.type != NULL_TYPE]
    runs = runs_of(cursor, files, {column.name.lower() for column in declared})
    held: dict[str, list[Column]] = defaultdict(list)
    for column in (column for run in runs for column in run.columns):
        held[column.name.lower()].append(column)
    wanted = {column.name.lower(): column.type for column in declared}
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
        diagnose=partial(_unreadable_column, files=files),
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
        raise _unreadable_file(file, error) from None
    return tuple(Column(name, str(type_name)) for name, type_name, *_ in described)


def _with_nanoseconds(
    cursor: Cursor, files: Sequence[DataFile], schemas: Sequence[Sequence[Column]], declared: Container[str]
) -> set[DataFile]:
    """Find the files whose INT96 timestamps have nanoseconds. Refuse what cannot be read exactly."""
    suspects = {
        str(file.path): (file, columns)
        for file, columns in zip(files, schemas, strict=True)
        if any(_SUSPECT.search(column.type) for column in columns)
    }
    timestamps: dict[DataFile, list[Column]] = defaultdict(list)
    for path, position, kind, digits in _leaves(cursor, [file for file, _ in suspects.values()]):
        file, columns = suspects[path]
        column = columns[position]
        if kind == "INT96":
            timestamps[file].append(column)
        elif (digits or 0) > MOST_DIGITS and column.name.lower() not in declared:
            cause = f"the column {column.name!r} is a DECIMAL of {digits} digits, and {MOST_DIGITS} is the limit"
            fix = f'write it as text, or accept rounding by declaring it as "{column.type}" under [columns]'
            raise FlowletsError(cause, fix, file.at())
    return {file for file, columns in timestamps.items() if _needs_nanoseconds(cursor, file, columns, declared)}


def _unreadable_file(file: DataFile, error: EngineError) -> FlowletsError:
    """Say why DuckDB does not open a file."""
    with file.open() as stream:
        stream.seek(-min(4, file.path.stat().st_size), os.SEEK_END)
        is_whole = stream.read() in (b"PAR1", b"PARE")
    if not is_whole:
        return FlowletsError("the Parquet file is cut short or damaged", "fetch it again", file.at())
    return _unreadable(file, "this Parquet file", error.cause)


def _unreadable_column(cursor: Cursor, files: Sequence[DataFile]) -> FlowletsError | None:
    """Read each file, to find the column that DuckDB fails on."""
    for file in files:
        table = read_parquet([file.path])
        try:
            _fetch(cursor, file, "this Parquet file", f"SELECT max(hash(*COLUMNS(*))) FROM {table}")
        except FlowletsError:
            try:
                for name, _ in _columns(cursor, file):
                    _fetch(cursor, file, f"the column {name!r}", f"SELECT max(hash({quote_name(name)})) FROM {table}")
            except FlowletsError as error:
                return error
    return None


def _leaves(cursor: Cursor, files: Sequence[DataFile]) -> Iterator[tuple[str, int, str, int | None]]:
    """Give the file, the position of the top column, the physical type and the precision of each stored value."""
    schemas = f"parquet_schema({path_list(file.path for file in files)})"
    nodes = (
        cursor.execute(f"SELECT file_name, type, num_children, precision FROM {schemas}").fetchall() if files else []
    )
    last, position, below = None, -1, 0
    for path, kind, children, digits in nodes:
        if path != last:  # the root of a file's schema
            last, position, below = path, -1, 0
            continue
        position, below = (position, below - 1) if below else (position + 1, 0)
        below += children or 0
        if not children:
            yield path, position, kind, digits


def _needs_nanoseconds(cursor: Cursor, file: DataFile, columns: Sequence[Column], declared: Container[str]) -> bool:
    fine, far, (first, last) = [], [], _NANOSECOND_YEARS
    for column in columns:
        cell = quote_name(column.name)
        is_fine, years = f"nanosecond({cell}.time) % 1000 <> 0", f"[year({cell}.date)]"
        if column.type != "TIMESTAMP":  # they are inside lists or structs
            is_fine = rf"regexp_matches(CAST({cell} AS VARCHAR), ':\d\d\.\d{{7}}')"
            years = rf"CAST(regexp_extract_all(CAST({cell} AS VARCHAR), '.date.: (\d+)', 1) AS BIGINT[])"
        query = (
            f"SELECT bool_or({is_fine}), min(list_min({years})) < {first} OR max(list_max({years})) > {last}"
            f" FROM {read_parquet([file.path], 'struct')}"
        )
        [(has_fine, has_far)] = _fetch(cursor, file, f"the column {column.name!r}", query)
        if has_fine:
            fine.append(column)
        if has_far:
            far.append(column)
    if far and (cut := next((column for column in fine if column.name.lower() not in declared), None)):
        cause = f"the column {cut.name!r} has nanoseconds, which no type holds beside the years of {far[0].name!r}"
        raise FlowletsError(cause, f'accept microseconds by declaring it as "{cut.type}" under [columns]', file.at())
    return bool(fine) and not far


def _fetch(cursor: Cursor, file: DataFile, what: str, query: str) -> list[tuple[Any, ...]]:
    try:
        with translating():
            return cursor.execute(query).fetchall()
    except EngineError as error:
        raise _unreadable(file, what, error.cause) from None


def _unreadable(file: DataFile, what: str, reason: str) -> FlowletsError:
    cause = f"DuckDB cannot read {what}: {reason.replace(str(file.path), file.name)}"
    return FlowletsError(cause, "fetch the file again if it is damaged, or write it with other options", file.at())
