"""Finds the Parquet values that DuckDB would change, and names the file and column of those that it cannot read."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from flowlets.connectors.readers.files import DataFile
from flowlets.engines.duckdb.engine import Cursor, EngineError, translating
from flowlets.engines.duckdb.paths import path_list, read_parquet
from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_name
from flowlets.model.tables import Column
from flowlets.model.types import MOST_DIGITS

_NANOSECOND_YEARS = (1678, 2261)
_SUSPECT = re.compile(r"\b(DOUBLE|TIMESTAMP)\b(?! WITH)")  # what DuckDB calls a wide decimal, and an INT96


def with_nanoseconds(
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


def unreadable_file(file: DataFile, error: EngineError) -> FlowletsError:
    """Say why DuckDB does not open a file."""
    with file.open() as stream:
        stream.seek(-min(4, file.path.stat().st_size), os.SEEK_END)
        is_whole = stream.read() in (b"PAR1", b"PARE")
    if not is_whole:
        return FlowletsError("the Parquet file is cut short or damaged", "fetch it again", file.at())
    return _unreadable(file, "this Parquet file", error.cause)


def unreadable_column(cursor: Cursor, files: Sequence[DataFile]) -> FlowletsError | None:
    """Read each file, to find the column that DuckDB fails on."""
    for file in files:
        table = read_parquet([file.path])
        if not _failure(cursor, f"SELECT max(hash(*COLUMNS(*))) FROM {table}"):
            continue
        try:
            with translating():
                names = [name for name, *_ in cursor.execute(f"FROM {table} LIMIT 0").description]
        except EngineError as error:
            return unreadable_file(file, error)
        for name in names:
            if reason := _failure(cursor, f"SELECT max(hash({quote_name(name)})) FROM {table}"):
                return _unreadable(file, f"the column {name!r}", reason)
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
        try:
            with translating():
                [(has_fine, has_far)] = cursor.execute(query).fetchall()
        except EngineError as error:
            raise _unreadable(file, f"the column {column.name!r}", error.cause) from None
        if has_fine:
            fine.append(column)
        if has_far:
            far.append(column)
    if far and (cut := next((column for column in fine if column.name.lower() not in declared), None)):
        cause = f"the column {cut.name!r} has nanoseconds, which no type holds beside the years of {far[0].name!r}"
        raise FlowletsError(cause, f'accept microseconds by declaring it as "{cut.type}" under [columns]', file.at())
    return bool(fine) and not far


def _failure(cursor: Cursor, query: str) -> str | None:
    try:
        with translating():
            cursor.execute(query).fetchall()
    except EngineError as error:
        return error.cause
    return None


def _unreadable(file: DataFile, what: str, reason: str) -> FlowletsError:
    cause = f"DuckDB cannot read {what}: {reason.replace(str(file.path), file.name)}"
    return FlowletsError(cause, "fetch the file again if it is damaged, or write it with other options", file.at())
