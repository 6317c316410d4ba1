"""Reads and writes parts, with every type kept exactly, and tells which other columns can read them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from flowlets.connectors.readers.parsed import REJECTS, selection
from flowlets.connectors.store.log import BatchColumn, from_log
from flowlets.connectors.store.manifest import Manifest, Part
from flowlets.connectors.store.table import Snapshot
from flowlets.disk import explaining, sync
from flowlets.engines.duckdb.engine import Engine, EngineError
from flowlets.engines.duckdb.paths import read_parquet
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.job import Job
from flowlets.model.names import quote_name, quote_text
from flowlets.model.tables import HIDDEN, ORDINAL, Column, Query, Scan
from flowlets.model.types import is_impersonal, widens

if TYPE_CHECKING:
    from flowlets.connectors.store.table import Writer
    from flowlets.engines.duckdb.engine import Cursor

ROW = quote_name(ORDINAL)
REMOVAL = Column(f"{HIDDEN}removal", "BIGINT")  # in the history: the number of the removal that took the row
_OF_KEY = f"{HIDDEN}by:"

# Parquet would round these or drop a part of them, so they are stored as text, however deep they lie.
_AS_TEXT = re.compile(
    r"""ENUM\((?:'[^']*'|[, ])*\)|(?P<name>"[^"]*")"""
    r"|\b(?:U?HUGEINT|BIGNUM|INTERVAL|BIT|TIME WITH TIME ZONE|TIME_NS)(?=$|[,)\[])"
)
_WIDE_DECIMAL = re.compile(r"DECIMAL\((?:19|[23][0-9]),(?P<scale>[0-6])\)")
_OPTIONS = "FORMAT parquet, PARQUET_VERSION v2, WRITE_BLOOM_FILTER false, ROW_GROUP_SIZE {}"


def scan(snapshot: Snapshot, columns: Sequence[Column], *, by_key: bool = False) -> Scan:
    """Read a snapshot's rows. A column that a part lacks is NULL.

    Their ordinal is the table's key, if that is asked for or their numbers do not follow it. Only the key is stable.
    """
    manifest = snapshot.manifest
    key = manifest.order_by if by_key or not manifest.is_sorted else ()
    rows = with_key_as_ordinal(live_rows(snapshot.folder, manifest, with_key(columns, key)), key)
    made = Scan(tuple(columns), rows, f"{snapshot.folder} {manifest.commit}", manifest.rows, standalone=rows)
    made = made._replace(lease=snapshot, ordinal_type=_key_type(key))
    if manifest.is_sorted and not manifest.dead:  # the join that leaves the dead out reorders rows
        return made
    numbered = f"SELECT * REPLACE (row_number() OVER () AS {ROW}) FROM (SELECT * FROM ({rows}) ORDER BY {ROW})"
    return made._replace(sql=numbered, unsorted=rows)


def with_key(columns: Sequence[Column], key: Sequence[Column]) -> tuple[Column, ...]:
    """Add a table's key to the columns that are read, under names of its own and in the types that order the rows."""
    return (*columns, *(Column(_OF_KEY + name, type_name) for name, type_name in key))


def with_key_as_ordinal(rows: str, key: Sequence[Column]) -> str:
    """Put the key in the place of each row's number, in rows that were read `with_key`."""
    if not key:
        return rows
    names = [quote_name(column.name) for column in with_key((), key)]
    fields = ", ".join(f"{field} := {name}" for field, name in zip(_key_fields(key), names, strict=False))
    value = f"struct_pack({fields})" if fields else names[0]
    return f"SELECT * EXCLUDE ({', '.join(names)}) REPLACE ({value} AS {ROW}) FROM ({rows})"


def packed(key: Sequence[Column]) -> str:
    """Write one value that sorts and compares as these columns sort, with NULL last."""
    return f"struct_pack({', '.join(f'k{at} := {quote_name(column.name)}' for at, column in enumerate(key))})"


def _key_fields(key: Sequence[Column]) -> list[str]:
    """Name the fields of a key as `plan.incremental.fields` reads them. A plain one needs no struct, and has none."""
    is_by_value = any(column.name == ORDINAL for column in key)
    is_plain = [name.startswith(HIDDEN) or (is_impersonal(type_name) and not is_by_value) for name, type_name in key]
    names = (f"k{at}" if is_plain[at] else quote_name(f"v{at}:{column.name}") for at, column in enumerate(key))
    return [] if is_plain == [True] else list(names)


def _key_type(key: Sequence[Column]) -> str:
    fields = ", ".join(f"{field} {column.type}" for field, column in zip(_key_fields(key), key, strict=False))
    return f"STRUCT({fields})" if fields else key[0].type if key else "BIGINT"


def live_rows(folder: Path, manifest: Manifest, columns: Sequence[Column], since: int = 0) -> str:
    """Write the SQL for the rows from number `since` on that were not removed, with their numbers, in any order."""
    parts = [part for part in manifest.parts if part.end > since]
    sql = without_dead(folder, parts, columns, select(folder, manifest.dead, ()))
    return sql if all(part.start >= since for part in parts) else f"SELECT * FROM ({sql}) WHERE {ROW} >= {since}"


def without_dead(folder: Path, parts: Sequence[Part], columns: Sequence[Column], numbers: str) -> str:
    """Write the SQL for the rows of the parts but the dead ones, whose numbers the query `numbers` gives."""
    sql = select(folder, parts, columns)
    if not any(part.dead for part in parts):
        return sql
    return f"SELECT * FROM ({sql}) AS stored ANTI JOIN ({numbers}) AS dead USING ({ROW})"


def scan_rejects(snapshot: Snapshot) -> Scan | None:
    held = snapshot.manifest.rejects
    sql, key = select(snapshot.folder, held, REJECTS), f"{snapshot.folder} {snapshot.manifest.commit} rejects"
    return Scan(REJECTS, sql, key, sum(part.rows for part in held), standalone=sql, lease=snapshot) if held else None


def select(folder: Path, parts: Sequence[Part], columns: Sequence[Column]) -> str:
    """Write the SQL that reads `columns` from the parts, then each row's number."""
    if not parts:
        nulls = [f"CAST(NULL AS {column.type})" for column in columns]
        return f"{selection(columns, nulls, 'CAST(0 AS BIGINT)')} WHERE false"
    selects = []
    for (held, _), group in groupby(
        parts, lambda part: (part.columns, part.is_narrow)
    ):  # the first file gives the types
        run = list(group)
        own = {name.lower(): f"CAST(part.{quote_name(name)} AS {type_name})" for name, type_name in held}
        own[ORDINAL] = f"part.{ROW}"
        for column in columns:
            if isinstance(column, BatchColumn):
                numbers = range(0 if REMOVAL in held else run[0].start, run[-1].end)
                own[column.name] = own.get(column.stored.name) or from_log(column, folder, numbers, ROW)
        cells = [
            f"CAST({own.get(name.lower().removeprefix(_OF_KEY), 'NULL')} AS {type_name})" for name, type_name in columns
        ]
        files = read_parquet([folder / part.file for part in run])
        selects.append(f"{selection(columns, cells, ROW)} FROM {files} AS part")
    return selects[0] if len(selects) == 1 else f"SELECT * FROM ({' UNION ALL '.join(selects)})"


def write_new(writer: Writer, cursor: Cursor, rows: Query, start: int, *, narrow: bool = False) -> tuple[Part, ...]:
    """Write rows as one part, or as none if there are no rows.

    They are numbered from `start`, in the order in which they come.
    """
    numbered = f"SELECT *, row_number() OVER () + {start - 1} AS {ROW} FROM ({rows.sql})"
    written = write(writer, cursor, rows._replace(sql=numbered), narrow=narrow)
    return tuple(part._replace(start=start, end=start + part.rows) for part in written)


def rewrite(
    writer: Writer, cursor: Cursor, parts: Sequence[Part], columns: Sequence[Column], rows: str | None = None
) -> tuple[Part, ...]:
    """Write consecutive parts again as one, or as none if no row is left. The rows keep their numbers.

    `rows` is the SQL for those that stay, in order; by default all do.
    """
    written = write(writer, cursor, Query(rows or select(writer.folder, parts, columns), tuple(columns)), narrow=True)
    return tuple(part._replace(start=parts[0].start, end=parts[-1].end) for part in written)


def write(writer: Writer, cursor: Cursor, rows: Query, *, narrow: bool = False) -> tuple[Part, ...]:
    """Write rows that have their numbers as one part, or as none if there are no rows.

    With `narrow`, wide decimals are tried in 18 digits, unless the table has needed more. So `rows` may run twice.
    """
    did_fit = all(part.is_narrow for part in writer.manifest.parts if _has_wide_decimals(part.columns))
    if narrow and did_fit and _has_wide_decimals(rows.columns):
        with suppress(duckdb.ConversionException):
            return _write(writer, cursor, rows, is_narrow=True)
    return _write(writer, cursor, rows, is_narrow=False)


def _has_wide_decimals(columns: Sequence[Column]) -> bool:
    return any(_WIDE_DECIMAL.fullmatch(column.type) for column in columns)


def _write(writer: Writer, cursor: Cursor, rows: Query, *, is_narrow: bool) -> tuple[Part, ...]:
    path = writer.new_part()
    cells = [
        f"CAST({unchanged(column)} AS {_stored_type(column.type, is_narrow=is_narrow)})" for column in rows.columns
    ]
    stored = tuple(column.stored if isinstance(column, BatchColumn) else column for column in rows.columns)
    group_rows = max(8192, min(122_880, 2**22 // max(len(cells), 1)))  # wide rows must not fill the memory
    ((count,),) = cursor.execute(
        f"COPY ({selection(stored, cells, ROW)} FROM ({rows.sql}) AS given) "
        f"TO {quote_text(str(path))} ({_OPTIONS.format(group_rows)})",
        dict(rows.values),
    ).fetchall()
    with explaining("write", path):
        sync(path)
        return (Part(path.name, count, path.stat().st_size, 0, 0, stored, 0, is_narrow),) if count else ()


def unchanged(column: Column) -> str:
    """Write the SQL that casts a value of the table `given` to the column's type, or fails if that loses digits.

    A plain cast to DECIMAL or DOUBLE would round it.
    """
    given = f"given.{quote_name(column.name)}"
    cast = f"CAST({given} AS {column.type})"
    if not re.fullmatch(r"DECIMAL\([0-9,]+\)|DOUBLE", column.type):
        return cast
    cause = quote_text(f" in the column {column.name!r} would lose digits as {column.type}")
    kept = f"typeof({given}) = '{column.type}' OR cast_to_type({cast}, {given}) IS NOT DISTINCT FROM {given}"
    return f"CASE WHEN {kept} THEN {cast} ELSE error(CAST({given} AS VARCHAR) || {cause}) END"


def _stored_type(type_name: str, *, is_narrow: bool) -> str:
    if is_narrow and (wide := _WIDE_DECIMAL.fullmatch(type_name)):
        return f"DECIMAL(18,{wide['scale']})"
    return _AS_TEXT.sub(lambda found: found["name"] or "VARCHAR", type_name)


_MOST_REMEMBERED = 4096

_proven: set[tuple[str, str, str | None, str]] = set()  # a part never changes, so each question is asked once


def require_lossless(engine: Engine, job: Job, snapshot: Snapshot, columns: Sequence[Column]) -> None:
    """Refuse `columns` if they would change or drop a stored value.

    Errors are placed at keys of the source's definition.
    """
    declared = {name.lower(): type_name for name, type_name in columns}
    for part in snapshot.manifest.parts:
        for held in part.columns if part.columns != columns else ():
            wanted = declared.get(held.name.lower())
            question = (part.file, held.name, wanted, engine.timezone)
            if question in _proven or held.name.startswith(HIDDEN) or (wanted and widens(held.type, wanted)):
                continue
            if (value := _first_loss(engine, job, snapshot, part, held, wanted)) is not None:
                raise _refusal(held, wanted, value)
            if len(_proven) >= _MOST_REMEMBERED:
                _proven.clear()
            _proven.add(question)


def _first_loss(
    engine: Engine, job: Job, snapshot: Snapshot, part: Part, held: Column, wanted: str | None
) -> str | None:
    """Find a value that does not come back from the type `wanted` as it was."""
    cell = quote_name(held.name)
    back = f"TRY_CAST(TRY_CAST({cell} AS {wanted}) AS {held.type})" if wanted else "NULL"
    rows = select(snapshot.folder, [part], [held])
    try:
        with engine.cursor(job) as cursor:
            query = f"SELECT CAST({cell} AS VARCHAR) FROM ({rows}) WHERE {back} IS DISTINCT FROM {cell} LIMIT 1"
            return next((str(value) for (value,) in cursor.execute(query).fetchall()), None)
    except EngineError as error:
        if wanted and error.kind in ("Binder", "Conversion", "Mismatch Type"):  # no such cast exists
            return _first_loss(engine, job, snapshot, part, held, None)
        raise


def _refusal(held: Column, wanted: str | None, value: str) -> FlowletsError:
    if wanted is None:
        cause = f"the column {held.name!r} is gone, but stored rows have values in it, such as {shown(value)}"
        fix = f'put it back under [columns] as "{held.type}"; a pipeline can drop or rename it'
        return FlowletsError(cause, fix, Location(keys=("columns",)))
    cause = f"the column {held.name!r} is stored as {held.type}, and {wanted} would not keep its value {shown(value)}"
    fix = f"set it back to {held.type} or a wider type, or retract the batches with such values"
    return FlowletsError(cause, fix, Location(keys=("columns", held.name)))
