"""Parses a source's files, once, into Parquet."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from flowlets.connectors.readers.columns import Typed, decide, foresee
from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.declared import ORIGIN
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.header import HeaderName
from flowlets.connectors.readers.parsed import REJECTS_FILE, ROWS_FILE, Parsed
from flowlets.connectors.readers.reader import Reader, fetched
from flowlets.connectors.readers.strays import notice_strays
from flowlets.connectors.readers.text import from_originals, unpacked
from flowlets.connectors.readers.totals import set_totals_aside
from flowlets.connectors.readers.writing import write_foreseen, write_rejects, write_rows
from flowlets.engines.duckdb.engine import Cursor
from flowlets.model.display import counted, shown
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.model.job import Job
from flowlets.model.names import quote_text
from flowlets.model.tables import Column
from flowlets.model.types import NULL_TYPE

if TYPE_CHECKING:
    from flowlets.model.source import Source

_MOST_NOTICES = 20


def convert(
    cursor: Cursor,
    job: Job,
    source: Source,
    files: Sequence[DataFile],
    declared: Sequence[Column],
    folder: Path,
    *,
    partial: bool,
) -> Parsed:
    """Parse `files` into `folder`. With `partial`, a declared column that the files lack is NULL."""
    _check_date_format(cursor, source)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        types = {column.name.lower(): column.type for column in declared if column.type != NULL_TYPE}
        context = ReadContext(cursor, job, source, unpacked(files, Path(scratch), job), types, Path(scratch))
        reader = _reader(context)
        _add_absent(reader, declared, partial)
        parsed = reader.mending(lambda: _read(reader, folder / ROWS_FILE))
        if context.rejected:
            write_rejects(context, folder / REJECTS_FILE)
    notices = list(dict.fromkeys(context.notices))
    if len(notices) > _MOST_NOTICES:
        notices[_MOST_NOTICES:] = [f"{context.title}: and {counted(len(notices) - _MOST_NOTICES, 'more notice')}"]
    standalone = parsed.standalone and from_originals(parsed.standalone, files, context.files)
    return parsed._replace(standalone=standalone, notices=notices, rejected=context.rejected)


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
            context.notice(f"skipped {counted(blank, 'blank row')}")
    notice_strays(reader, typing.columns, numbered)
    return parsed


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
        from flowlets.connectors.readers.xlsx_reader import XlsxReader

        return XlsxReader(context)
    from flowlets.connectors.readers.parquet_reader import ParquetReader

    return ParquetReader(context)


def _check_date_format(cursor: Cursor, source: Source) -> None:
    try:
        if source.date_format:
            cursor.execute(f"SELECT try_strptime('', {quote_text(source.date_format)})").fetchall()
    except duckdb.InvalidInputException:
        cause = f"date_format {source.date_format!r} is not a strptime format"
        raise FlowletsError(cause, 'write it like "%d/%m/%Y"', Location(keys=("date_format",))) from None


def _add_absent(reader: Reader, declared: Sequence[Column], partial: bool) -> None:
    context, names = reader.context, [field.name for field in reader.fields]
    present = {name.lower() for name in names}
    if context.source.origin and (taken := present & set(dict(ORIGIN))):
        raise FlowletsError(
            f"{context.title} has a column {min(taken)!r} already", "remove origin", Location(keys=("origin",))
        )
    if not names and not declared:
        raise FlowletsError(
            "the file is empty: it has no columns", "export it again, or list [columns]", Location(context.title)
        )
    for name, _ in declared:
        if name.lower() in present:
            continue
        if names and not partial:
            if reader.has_fixed_columns:
                raise FlowletsError(
                    f"{context.title} has no column {name!r}", suggest(name, names), Location(keys=("columns", name))
                )
            context.notice(f"no row has the key {name!r}, so that column is NULL")
        reader.place([HeaderName(name)])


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
        reason = f"{shown(value)} in the column {failing[at].name!r} does not fit its declared type {failing[at].type}"
        fix = "change the type under [columns], list the value in nulls"
        context.refuse(spot.file, spot.line, spot.text or cells, reason, fix)
