"""Parses a source's files, once, into Parquet."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, islice
from pathlib import Path

import duckdb

from flowlets.connectors.readers.columns import Typed, Typing, decide, foresee, with_currencies
from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.declared import missing_columns, origin_columns, own_columns
from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.header import FileColumn
from flowlets.connectors.readers.inference import doubt
from flowlets.connectors.readers.parsed import MOST_UNITED, REJECTS_FILE, ROWS_FILE, Parsed, Portion, selection
from flowlets.connectors.readers.partitions import with_partitions
from flowlets.connectors.readers.reader import Reader, Unproven, fetched
from flowlets.connectors.readers.strays import notice_doubts, notice_strays
from flowlets.connectors.readers.text import UTF_8, chunks, encoding_of
from flowlets.connectors.readers.totals import set_totals_aside
from flowlets.connectors.readers.unpacking import from_originals, unpacked
from flowlets.connectors.writers.formats import parquet_type
from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.duckdb.paths import read_parquet
from flowlets.ir.spellings.misfits import explain_misfit
from flowlets.model.display import counted, shown
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.model.job import Job
from flowlets.model.names import name_key, quote_text
from flowlets.model.source import ColumnSettings, Source
from flowlets.model.tables import Advice, Column
from flowlets.model.types import NULL_TYPE, decimal_scale, is_number

_MOST_NOTICES = 20
_ANY_MISFIT = "change the type under [columns], list the value in nulls"
_SURPRISE = "a row is unlike the first ones"
_HEAD_CHUNKS, _HEAD_ITEMS = 2, 2_000  # about 1 MB


def convert(
    cursor: Cursor,
    job: Job,
    source: Source,
    files: Sequence[DataFile],
    folder: Path,
    portion: Portion,
    wanted: Collection[str] | None,
) -> Parsed:
    """Parse `files` into `folder`."""
    _check_date_format(cursor, source)
    if any(file.partitions for file in files):
        wanted = None  # a column that a folder has too is compared with that, in the rows that are kept
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        context = ReadContext(cursor, job, source, files, Path(scratch), wanted)
        context.files = unpacked(files, Path(scratch), job, context.notice)
        reader = _reader(context)
        _add_absent(reader, portion)
        parsed = reader.mending(lambda: _read(reader, folder / ROWS_FILE))
        if context.rejected:
            context.write_rejects(folder / REJECTS_FILE)
    notices = list(dict.fromkeys(context.notices))
    if len(notices) > _MOST_NOTICES:
        notices[_MOST_NOTICES:] = [f"{context.title}: and {counted(len(notices) - _MOST_NOTICES, 'more notice')}"]
    standalone = parsed.standalone and from_originals(parsed.standalone, files, context.files)
    advised = [(str(notice), notice.keys if isinstance(notice, Advice) else None) for notice in notices]
    return parsed._replace(standalone=standalone, notices=advised, rejected=context.rejected)


def _read(reader: Reader, path: Path) -> Parsed:
    context = reader.context
    context.job.stage = reading = f"reading {context.title}"
    reader.verify()
    if reader.select().count(" UNION ALL ") > MOST_UNITED:
        reader.hold()
    set_totals_aside(reader)
    notices, ragged = len(context.notices), context.rejected
    numbered = f"(SELECT row_number() OVER () AS n, * FROM ({reader.rows()}))"
    if foreseen := _write_foreseen(reader, path):
        typing, written = foreseen
    else:
        del context.notices[notices:]
        context.job.stage = f"finding the types of {context.title}"
        typing, rows = decide(reader)
        _refuse_misfits(reader, typing.columns, numbered)
        context.job.stage = reading
        written = _write_rows(reader, typing, path)
        if blank := rows - written - (context.rejected - ragged) - reader.blanked:
            text = f"skipped {counted(blank, 'blank row')}; keep_blank = true keeps them"
            context.notice(text, keys={"keep_blank": True})
    parsed = _described(reader, typing, path, written)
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


def _add_absent(reader: Reader, portion: Portion) -> None:
    context, names = reader.context, [field.name for field in reader.fields]
    present, declared = set(map(name_key, names)), list(own_columns(context.source))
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
    if len(context.files) > 1 or portion == "some":
        named = [None if field.is_unnamed else field.name for field in reader.fields]
        by_file = {
            context.files[file].title: [name for at in fields if (name := named[at])]
            for file, fields in sorted(reader.fields_by_file.items())
        }
        context.notices += missing_columns(by_file, expected, list(context.listed))
    for name in expected if names and portion == "all" else ():
        if name_key(name) not in present and reader.has_fixed_columns:
            raise FlowletsError(
                f"{context.title} has no column {name!r}", suggest(name, names), Location(keys=("columns", name))
            )
        if name_key(name) not in present and len(context.files) == 1:
            context.notice(f"no row has the key {name!r}, so that column is NULL")
    reader.place(FileColumn(name) for name, _ in declared)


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


def _write_rows(reader: Reader, typing: Typing, path: Path) -> int:
    """Write rows whose types hold for all of them. Blank rows, and those that were set aside, are left out."""
    spellings = [f"{column.spelling} AS s{at}" for at, column in enumerate(typing.columns) if column.spelling]
    return reader.copy(_typed_rows(reader, typing, reader.rows(), spellings), path)


def _write_foreseen(reader: Reader, path: Path) -> tuple[Typing, int] | None:
    """Check the types of the first rows on all the others while writing them. None if one does not hold."""
    if not (typing := foresee(reader)):
        return None
    first, *others = (_as_matched(column, reader.context.wanted) for column in typing.columns)
    typed = typing._replace(columns=[first._replace(is_omitted=False), *others])
    guesses = (column.guesses[0] for column in typing.columns)
    readings = {guess.field: reading for guess in guesses if (reading := guess.matched_reading)}
    with suppress(Unproven):
        return reader.with_typed_cells(readings, lambda rows: _write_checked(reader, typed, rows, path))
    return _write_checked(reader, typing, reader.rows(), path)


def _as_matched(column: Typed, wanted: Collection[str] | None) -> Typed:
    """Its numbers are then all spelt alike, and need no cast to check them. A date does: it may be 30 February."""
    if not column.guesses[0].matched_reading:
        return column
    is_unread = wanted is not None and column.name not in wanted
    return column._replace(is_matched=True, spelling=None, is_omitted=is_unread and is_number(column.type))


def _write_checked(reader: Reader, typing: Typing, rows: str, path: Path) -> tuple[Typing, int] | None:
    """Write `rows`, and check the cells of each column that no pattern of whole lines does."""
    unread = {column.guesses[0].field for column in typing.columns if column.is_omitted and reader.is_valid_text}
    looks, doubts, kept = ["*"], [reader.is_skipped(unread) or "false"], []
    for at, column in enumerate([*typing.columns, *typing.margins]):
        if 0 < at < len(typing.columns) and not column.is_omitted:
            kept.append(f"v{at}")
        if column.is_matched:
            continue
        is_usual, misfit = doubt(column.guesses[0], f"v{at}")
        looks.append(f"{is_usual} AS usual{at}")
        doubts.append(f"usual{at} IS NOT TRUE AND {misfit}")
        if column.spelling:
            usual = f"{2 * (decimal_scale(column.type) or 0)} + CAST(suffix({column.guesses[0].cell}, '0') AS UTINYINT)"
            kept.append(f"if(usual{at}, {usual}, {column.spelling}) AS s{at}")
    kept += ["file"] if len(reader.context.files) > 1 else []
    # As a filter, the check would be moved below the casts, which would then be made twice.
    checked = " ".join(f"WHEN {test} THEN error('{_SURPRISE}')" for test in doubts)
    rows = f"SELECT {', '.join(looks)} FROM (SELECT *, {_values(typing)} FROM ({rows}))"
    try:
        cells = ", ".join([f"CASE {checked} ELSE v0 END AS v0", *kept])
        return typing, reader.copy(f"SELECT {cells} FROM ({rows})", path)
    except duckdb.InvalidInputException as error:
        if not str(error).endswith(_SURPRISE):
            raise
    return None


def _described(reader: Reader, typing: Typing, path: Path, rows: int) -> Parsed:
    """Say how to read the rows that were written."""
    context, written = reader.context, read_parquet([path])
    columns = [Column(column.name, column.type) for column in typing.columns]
    cells = [f"CAST({'NULL' if own.is_omitted else f'v{at}'} AS {own.type})" for at, own in enumerate(typing.columns)]
    if blank := [at for at, column in enumerate(typing.columns) if column.is_blank]:
        query = f"SELECT {', '.join(f'count(v{at}) = 0' for at in blank)} FROM {written}"
        for at in compress(blank, context.cursor.execute(query).fetchall()[0]):
            columns[at], cells[at] = Column(columns[at].name, NULL_TYPE), f"CAST(NULL AS {NULL_TYPE})"
    file = "file" if len(context.files) > 1 else "0"
    if context.source.origin:
        columns, cells = [*columns, *origin_columns(context.source)], [*cells, *_origin(context, file, written)]
    omitted = [column.name for column in typing.columns if column.is_omitted]
    parsed = with_partitions(context, Parsed(columns, cells, typing.settings, rows, omitted=omitted), file, written)
    if omitted or not (standalone := reader.standalone()):
        return parsed
    typed = _typed_rows(reader, typing, reader.rows(standalone), [])
    numbered = f"(SELECT *, row_number() OVER () - 1 AS file_row_number FROM ({typed}))"
    return parsed._replace(standalone=f"{selection(parsed.columns, parsed.cells)} FROM {numbered}")


def _typed_rows(reader: Reader, typing: Typing, rows: str, extras: list[str]) -> str:
    conditions = [f"{column.misfit} IS NOT TRUE" for column in typing.columns if column.misfit]
    conditions += [f"NOT {reader.is_skipped()}"] if reader.is_skipped() else []
    values = ", ".join([_values(typing), "file", *extras])
    return f"SELECT {values} FROM ({rows}) WHERE {' AND '.join(conditions) or 'true'}"


def _values(typing: Typing) -> str:
    kept = ((at, column) for at, column in enumerate(typing.columns) if not column.is_omitted)
    return ", ".join(f"CAST({column.value} AS {_storable(column.stored)}) AS v{at}" for at, column in kept)


def _storable(type_name: str) -> str:
    return "VARCHAR" if type_name in ("HUGEINT", "UHUGEINT") else parquet_type(type_name)


def _origin(context: ReadContext, file: str, written: str) -> list[str]:
    query = f"SELECT {file} AS own, min(file_row_number) FROM {written} GROUP BY own"
    starts = dict(context.cursor.execute(query).fetchall())
    names = ", ".join(quote_text(own.name) for own in context.files)
    firsts = ", ".join(str(starts.get(at, 0)) for at in range(len(context.files)))
    sheets = ", ".join(quote_text(own.sheet) if own.sheet else "CAST(NULL AS VARCHAR)" for own in context.files)
    cells = [f"[{names}][{file} + 1]", f"file_row_number + 1 - [{firsts}][{file} + 1]", f"[{sheets}][{file} + 1]"]
    return cells[: len(origin_columns(context.source))]


def head_of(file: DataFile, encoding: str | None, folder: Path) -> DataFile:
    """Copy a file's start as UTF-8, to show while the whole is read. It may end in the middle of a row."""
    text, path = chunks(file, encoding_of(file, encoding)), folder / "head"
    with open(path, "w", encoding=UTF_8, newline="") as copy:
        copy.writelines(_first_values(text, file) if file.format == "json" else _first_lines(text))
    return file._replace(path=path, compression=None)


def _first_values(text: Iterator[str], file: DataFile) -> Iterator[str]:
    from flowlets.connectors.readers.json_files import Scanner

    scanner = Scanner(text, file)
    documents = scanner.items() if scanner.peek() == "[" else scanner.values()
    return (f"{document.text}\n" for document in islice(documents, _HEAD_ITEMS))


def _first_lines(text: Iterable[str]) -> list[str]:
    start = "".join(islice(text, _HEAD_CHUNKS))
    return [start[: max(start.rfind("\n"), start.rfind("\r")) + 1]]
