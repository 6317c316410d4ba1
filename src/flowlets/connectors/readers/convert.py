"""Parses a source's files, once, into Parquet."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from flowlets.connectors.readers.columns import Typed, decide, foresee, with_currencies
from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.declared import missing_columns, origin_columns
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.header import HeaderName
from flowlets.connectors.readers.parquet import FILE_ROWS
from flowlets.connectors.readers.parsed import REJECTS_FILE, ROWS_FILE, Parsed, selection
from flowlets.connectors.readers.partitions import Selection, with_partitions
from flowlets.connectors.readers.reader import Reader, fetched
from flowlets.connectors.readers.strays import notice_doubts, notice_strays
from flowlets.connectors.readers.totals import set_totals_aside
from flowlets.connectors.readers.unpacking import from_originals, unpacked
from flowlets.connectors.readers.writing import write_foreseen, write_rejects, write_rows
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.duckdb.paths import read_parquet
from flowlets.ir.spellings.misfits import explain_misfit
from flowlets.model.display import counted, shown
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.model.job import Job
from flowlets.model.names import name_key, quote_name, quote_text
from flowlets.model.source import ColumnSettings
from flowlets.model.tables import ORDINAL, Advice, Column, Scan
from flowlets.model.types import NULL_TYPE

if TYPE_CHECKING:
    from flowlets.model.source import Source

_MOST_NOTICES = 20
_ANY_MISFIT = "change the type under [columns], list the value in nulls"


def convert(
    cursor: Cursor,
    job: Job,
    source: Source,
    files: Sequence[DataFile],
    declared: Sequence[Column],
    folder: Path,
    *,
    partial: bool,
    is_batch: bool,
    wanted: Collection[str] | None = None,
) -> Parsed:
    """Parse `files` into `folder`. With `partial`, a declared column that the files lack is NULL.

    They are then a batch of a stored source, which may lack any column, or else some files of a glob.
    """
    _check_date_format(cursor, source)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        context = _context(cursor, job, source, files, declared, Path(scratch))
        context.files = unpacked(files, Path(scratch), job, context.notice)
        # A column that a folder has too is compared with that, in the rows that are kept.
        context.wanted = None if any(file.partitions for file in files) else wanted
        reader = _reader(context)
        _add_absent(reader, declared, partial, is_batch)
        parsed = reader.mending(lambda: _read(reader, folder / ROWS_FILE))
        if context.rejected:
            write_rejects(context, folder / REJECTS_FILE)
    notices = list(dict.fromkeys(context.notices))
    if len(notices) > _MOST_NOTICES:
        notices[_MOST_NOTICES:] = [f"{context.title}: and {counted(len(notices) - _MOST_NOTICES, 'more notice')}"]
    standalone = parsed.standalone and from_originals(parsed.standalone, files, context.files)
    advised = [(str(notice), notice.keys if isinstance(notice, Advice) else None) for notice in notices]
    return parsed._replace(standalone=standalone, notices=advised, rejected=context.rejected)


def partitioned(
    cursor: Cursor, job: Job, source: Source, files: Sequence[DataFile], declared: Sequence[Column], scan: Scan
) -> tuple[Scan, dict[str, Any]]:
    """Add the columns of their folders to Parquet files that are read in place."""
    row, table = quote_name(ORDINAL), f"({scan.sql})"
    own = Selection(list(scan.columns), [quote_name(column.name) for column in scan.columns], {})
    with tempfile.TemporaryDirectory() as scratch:
        context = _context(cursor, job, source, files, declared, Path(scratch))
        columns, cells, settings = with_partitions(context, own, f"({row} // {FILE_ROWS})", table)
    sql, notices = f"{selection(columns, cells, row)} FROM {table}", (*scan.notices, *context.notices)
    return scan._replace(columns=tuple(columns), sql=sql, standalone=sql, notices=notices), settings


def _context(
    cursor: Cursor, job: Job, source: Source, files: Sequence[DataFile], declared: Sequence[Column], scratch: Path
) -> ReadContext:
    types = {name_key(column.name): column.type for column in declared if column.type != NULL_TYPE}
    zone = cursor.execute("SELECT current_setting('TimeZone')").fetchall()[0][0]
    return ReadContext(cursor, job, source, files, types, scratch, zone)


def _read(reader: Reader, path: Path) -> Parsed:
    context = reader.context
    context.job.stage = reading = f"reading {context.title}"
    reader.verify()
    reader.hold()
    set_totals_aside(reader)
    notices, ragged = len(context.notices), context.rejected
    numbered = f"(SELECT row_number() OVER () AS n, * FROM ({reader.rows()}))"
    if not ((typing := foresee(reader)) and (parsed := write_foreseen(reader, typing, path))):
        del context.notices[notices:]
        context.job.stage = f"finding the types of {context.title}"
        typing, rows = decide(reader)
        _refuse_misfits(reader, typing.columns, numbered)
        context.job.stage = reading
        parsed = write_rows(reader, typing, path)
        if blank := rows - parsed.rows - (context.rejected - ragged) - reader.blanked:
            context.notice(
                f"skipped {counted(blank, 'blank row')}; keep_blank = true keeps them", keys={"keep_blank": True}
            )
    notice_strays(reader, typing.columns, numbered)
    notice_doubts(context, typing.columns, read_parquet([path]))
    return parsed._replace(settings=with_currencies(reader, typing._replace(settings=parsed.settings)))


def _reader(context: ReadContext) -> Reader:
    families = {{"tsv": "csv", "ndjson": "json"}.get(file.format, file.format): file for file in context.files}
    if len(families) > 1:
        examples = " and ".join(file.name for file in families.values())
        raise FlowletsError(
            f"the path matches files of different formats: {examples}", "narrow it", Location(keys=("path",))
        )
    if "csv" in families:
        from flowlets.connectors.readers.csv_reader import CsvReader

        return CsvReader(context)
    if "json" in families:
        from flowlets.connectors.readers.json_reader import JsonReader

        return JsonReader(context)
    if "xlsx" in families:
        from flowlets.connectors.readers.workbook_reader import WorkbookReader

        return WorkbookReader(context)
    from flowlets.connectors.readers.parquet_reader import ParquetReader

    return ParquetReader(context)


def _check_date_format(cursor: Cursor, source: Source) -> None:
    formats = {("columns", name, "format"): own.format for name, own in source.column_settings.items()}
    for keys, format in [(("date_format",), source.date_format), *formats.items()]:
        try:
            if format:
                cursor.execute(f"SELECT try_strptime('', {quote_text(format)})").fetchall()
        except duckdb.InvalidInputException:
            cause = f"{keys[-1]} {format!r} is not a strptime format"
            raise FlowletsError(cause, 'write it like "%d/%m/%Y"', Location(keys=keys)) from None


def _add_absent(reader: Reader, declared: Sequence[Column], partial: bool, is_batch: bool) -> None:
    context, names = reader.context, [field.name for field in reader.fields]
    present = set(map(name_key, names))
    if taken := present & set(dict(origin_columns(context.source))):
        raise FlowletsError(
            f"{context.title} has a column {min(taken)!r} already", "remove origin", Location(keys=("origin",))
        )
    if not names and not declared:
        raise FlowletsError(
            "the file is empty: it has no columns", "export it again, or list [columns]", Location(context.title)
        )
    in_folders = {name_key(key) for file in context.files for key, _ in file.partitions}
    declared = [column for column in declared if name_key(column.name) not in in_folders or not names]
    expected = [name for name, _ in declared if context.listed[name_key(name)][1] != ColumnSettings()]
    if len(context.files) > 1 or (partial and not is_batch):
        named = [None if field.synthetic_input else field.name for field in reader.fields]
        by_file = {
            context.files[file].title: [name for at in fields if (name := named[at])]
            for file, fields in sorted(reader.fields_by_file.items())
        }
        context.notices += missing_columns(by_file, expected, list(context.listed))
    for name in expected if names and not partial else ():
        if name_key(name) not in present and reader.has_fixed_columns:
            raise FlowletsError(
                f"{context.title} has no column {name!r}", suggest(name, names), Location(keys=("columns", name))
            )
        if name_key(name) not in present and len(context.files) == 1:
            context.notice(f"no row has the key {name!r}, so that column is NULL")
    reader.place(HeaderName(name) for name, _ in declared)


def _refuse_misfits(reader: Reader, columns: Sequence[Typed], numbered: str) -> None:
    context = reader.context
    if not (failing := [column for column in columns if column.misfit]):
        return
    cases = " ".join(
        f"WHEN {column.misfit} THEN {{place: {at}, value: CAST({column.guesses[0].raw} AS VARCHAR)}}"
        for at, column in enumerate(failing)
    )
    cells = ", ".join(f"CAST(c{at} AS VARCHAR)" for at in range(len(reader.fields)))
    limit = "" if context.source.on_error == "reject" else "LIMIT 1"
    context.cursor.execute(
        f"SELECT n, fault.place, fault.value, CAST(to_json([{cells}]) AS VARCHAR)"
        f" FROM (SELECT *, CASE {cases} END AS fault FROM {numbered}) WHERE fault IS NOT NULL ORDER BY n {limit}"
    )
    for spot, (at, value, cells) in reader.locate((row, rest) for row, *rest in fetched(context.cursor)):
        column = failing[at]
        reason = f"{shown(value)} in the column {column.name!r} does not fit its declared type {column.type}"
        why, fix = explain_misfit(value, column.guesses[0].settings, context.zone) or ("", _ANY_MISFIT)
        context.refuse(spot.file, spot.line, spot.text or cells, f"{reason}: {why}" if why else reason, fix)
