"""Writes a reader's rows, typed, as Parquet."""

from __future__ import annotations

from pathlib import Path

import duckdb

from flowlets.connectors.readers.columns import Typing
from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.declared import origin_columns
from flowlets.connectors.readers.inference import doubt
from flowlets.connectors.readers.parsed import REJECTS, Parsed, selection
from flowlets.connectors.readers.partitions import Selection, with_partitions
from flowlets.connectors.readers.reader import Reader
from flowlets.connectors.writers.formats import parquet_type
from flowlets.engines.duckdb.paths import path_list, read_parquet
from flowlets.model.names import quote_text
from flowlets.model.tables import Column
from flowlets.model.types import NULL_TYPE, decimal_scale

_SURPRISE = "a row is unlike the first ones"


def write_rows(reader: Reader, typing: Typing, path: Path) -> Parsed:
    """Write rows whose types hold for all of them. Blank rows, and those that were set aside, are left out."""
    return _write(reader, typing, _typed_rows(reader, typing, reader.rows(), _extras(reader, typing)), path)


def write_foreseen(reader: Reader, typing: Typing, path: Path) -> Parsed | None:
    """Check the types of the first rows on all the others while writing them. None if one does not hold."""
    looks, doubts = ["*"], []
    for at, column in enumerate([*typing.columns, *typing.margins]):
        is_usual, misfit = doubt(column.guesses[0], f"v{at}")
        looks.append(f"{is_usual} AS usual{at}")
        doubts.append(f"usual{at} IS NOT TRUE AND {misfit}")
    unread = {column.guesses[0].field for column in typing.columns if column.is_omitted and reader.is_valid_text}
    doubts.append(reader.is_skipped(unread) or "false")
    # As a filter, the check would be moved below the casts, which would then be made twice.
    surprises = " ".join(f"WHEN {test} THEN error('{_SURPRISE}')" for test in doubts)
    rows = f"SELECT {', '.join(looks)} FROM (SELECT *, {_values(typing)} FROM ({reader.rows()}))"
    values = [f"v{at}" for at, column in enumerate(typing.columns) if not column.is_omitted]
    values[0] = f"CASE {surprises} ELSE v0 END AS v0"
    select = f"SELECT {', '.join(values + _extras(reader, typing, is_looked_at=True))} FROM ({rows})"
    try:
        return _write(reader, typing, select, path)
    except duckdb.InvalidInputException as error:
        if not str(error).endswith(_SURPRISE):
            raise
    return None


def write_rejects(context: ReadContext, path: Path) -> None:
    types = ", ".join(f"{name}: '{type_name}'" for name, type_name in (("position", "BIGINT"), *REJECTS))
    context.cursor.execute(
        f"COPY (SELECT * FROM read_json({path_list([context.rejects_file()])}, format='newline_delimited',"
        f" hive_partitioning=false, maximum_object_size={max(2**24, context.longest_reject)}, columns={{{types}}})"
        f" ORDER BY position, line) TO {quote_text(str(path))} (FORMAT parquet)"
    )


def _write(reader: Reader, typing: Typing, select: str, path: Path) -> Parsed:
    rows = reader.copy(select, path)
    columns = [Column(column.name, column.type) for column in typing.columns]
    cells = [f"CAST({'NULL' if own.is_omitted else f'v{at}'} AS {own.type})" for at, own in enumerate(typing.columns)]
    for at in _all_null(reader.context, typing, path):
        columns[at], cells[at] = Column(columns[at].name, NULL_TYPE), f"CAST(NULL AS {NULL_TYPE})"
    if reader.context.source.origin:
        columns, cells = [*columns, *origin_columns(reader.context.source)], [*cells, *_origin(reader.context, path)]
    file, own = "file" if len(reader.context.files) > 1 else "0", Selection(columns, cells, typing.settings)
    columns, cells, settings = with_partitions(reader.context, own, file, read_parquet([path]))
    omitted = [column.name for column in typing.columns if column.is_omitted]
    if standalone := None if omitted else reader.standalone():
        typed = _typed_rows(reader, typing, reader.rows(standalone), ["file"])
        numbered = f"(SELECT *, row_number() OVER () - 1 AS file_row_number FROM ({typed}))"
        standalone = f"{selection(columns, cells)} FROM {numbered}"
    return Parsed(columns, cells, rows, standalone, settings, omitted)


def _typed_rows(reader: Reader, typing: Typing, rows: str, extras: list[str]) -> str:
    conditions = [f"{column.misfit} IS NOT TRUE" for column in typing.columns if column.misfit]
    conditions += [f"NOT {reader.is_skipped()}"] if reader.is_skipped() else []
    values = ", ".join([_values(typing), *extras])
    return f"SELECT {values} FROM ({rows}) WHERE {' AND '.join(conditions) or 'true'}"


def _extras(reader: Reader, typing: Typing, *, is_looked_at: bool = False) -> list[str]:
    """What is kept beside the values: each row's file, and how its numbers were written."""
    spellings = []
    for at, column in enumerate(typing.columns):
        if column.spelling:
            usual = f"{2 * (decimal_scale(column.type) or 0)} + CAST(suffix({column.guesses[0].cell}, '0') AS UTINYINT)"
            spelling = f"if(usual{at}, {usual}, {column.spelling})" if is_looked_at else column.spelling
            spellings.append(f"{spelling} AS s{at}")
    return ["file", *spellings] if reader.context.source.origin or len(reader.context.files) > 1 else spellings


def _values(typing: Typing) -> str:
    kept = ((at, column) for at, column in enumerate(typing.columns) if not column.is_omitted)
    return ", ".join(f"CAST({column.value} AS {_storable(column.stored)}) AS v{at}" for at, column in kept)


def _storable(type_name: str) -> str:
    return "VARCHAR" if type_name in ("HUGEINT", "UHUGEINT") else parquet_type(type_name)


def _all_null(context: ReadContext, typing: Typing, path: Path) -> list[int]:
    if not (blank := [at for at, column in enumerate(typing.columns) if column.is_blank]):
        return []
    query = f"SELECT {', '.join(f'count(v{at})' for at in blank)} FROM {read_parquet([path])}"
    return [at for at, count in zip(blank, context.cursor.execute(query).fetchall()[0], strict=True) if not count]


def _origin(context: ReadContext, path: Path) -> list[str]:
    query = f"SELECT file, min(file_row_number) FROM {read_parquet([path])} GROUP BY file"
    starts = dict(context.cursor.execute(query).fetchall())
    names = ", ".join(quote_text(file.name) for file in context.files)
    firsts = ", ".join(str(starts.get(at, 0)) for at in range(len(context.files)))
    sheets = ", ".join(quote_text(file.sheet) if file.sheet else "CAST(NULL AS VARCHAR)" for file in context.files)
    cells = [f"[{names}][file + 1]", f"file_row_number + 1 - [{firsts}][file + 1]", f"[{sheets}][file + 1]"]
    return cells[: len(origin_columns(context.source))]
