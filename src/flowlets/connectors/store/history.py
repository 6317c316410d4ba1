"""Reads the rows that a table gained and lost since a watermark.

Each row has a number, and so has each removal: both come from `next_row`. A watermark is that counter at some commit.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from flowlets.connectors.store import parts
from flowlets.connectors.store.manifest import Manifest
from flowlets.connectors.store.parts import REMOVAL, ROW
from flowlets.connectors.store.table import FORK, Snapshot
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, ORDINAL, Column
from flowlets.model.types import is_float, is_list

if TYPE_CHECKING:
    from flowlets.engines.duckdb.engine import Cursor

PARTNER = quote_name(f"{HIDDEN}partner")

# Values of these can be equal and yet not the same, as -0.0 and 0.0 are, or 1 day and 24 hours.
_LOOSELY_EQUAL = re.compile("DOUBLE|FLOAT|INTERVAL|VARIANT|UNION|TIME WITH")
_SPACE = 2**32
_tables = count()


class TableChanges(NamedTuple):
    """What happened since a watermark. An update is a removed row and an added one.

    Each is SQL for the columns and then the row's number, in any order, or None if there are no such rows.
    """

    added: str | None
    removed: str | None
    rows_added: int  # at most
    rows_removed: int  # at most


def watermark(manifest: Manifest) -> dict[str, Any]:
    """Mark a commit, as plain values for JSON."""
    return {"lineage": manifest.lineage, "next_row": manifest.next_row}


def changes_since(snapshot: Snapshot, columns: Sequence[Column], mark: Mapping[str, Any]) -> TableChanges | None:
    """Find what changed after the commit of `mark`. None if the table no longer knows: then read all of it."""
    manifest, since = snapshot.manifest, mark.get("next_row", -1)
    origin, *fork = manifest.lineage.split(FORK)
    is_shared = fork and mark.get("lineage") == origin and since <= int(fork[0])
    if is_shared or (since == 0 and not manifest.horizon):  # with no rows, it may have had no lineage yet
        mark = watermark(manifest)
    if mark.get("lineage") != manifest.lineage or not manifest.horizon <= since <= manifest.next_row:
        return None
    rows_added = sum(min(part.rows - part.dead, part.end - since) for part in manifest.parts if part.end > since)
    history = [part for part in manifest.history if part.end > since]
    removal = quote_name(REMOVAL.name)
    removed = (
        f"SELECT * EXCLUDE ({removal}) FROM ({parts.select(snapshot.folder, history, [*columns, REMOVAL])}) "
        f"WHERE {removal} >= {since} AND {ROW} < {since}"
    )
    return TableChanges(
        parts.live_rows(snapshot.folder, manifest, columns, since) if rows_added else None,
        removed if history else None,
        rows_added,
        sum(part.rows for part in history),
    )


def same_values(one: str, other: str, columns: Sequence[Column]) -> str:
    """Write the condition that the rows of two tables hold the very same values."""
    return " AND ".join(
        map(" IS NOT DISTINCT FROM ".join, zip(_exact(one, columns), _exact(other, columns), strict=True))
    )


def _exact(table: str, columns: Sequence[Column]) -> Iterator[str]:
    for column in columns:
        cell = f"{table}.{quote_name(column.name)}"
        if column.name.startswith(f"{HIDDEN}state:") and is_list(column.type):  # a group's values, in any order
            cell = f"list_sort({cell})"
        if is_float(column.type):
            yield from (cell, f"({cell} = 0 AND signbit({cell}))")
        else:
            yield f"CAST({cell} AS VARCHAR)" if _LOOSELY_EQUAL.search(column.type) else cell


def equal_pairs(ones: str, others: str, columns: Sequence[Column], *, with_columns: bool = False) -> str:
    """Write the SQL that pairs the rows of two queries that hold the same values, each row at most once.

    It gives the number of each row of `ones` that has a partner, and as PARTNER the number of that row.
    """
    same = same_values("one", "other", columns)
    nth = quote_name(f"{HIDDEN}nth")

    def counted(side: str, rows: str) -> str:
        number = f"row_number() OVER (PARTITION BY {', '.join(_exact(side, columns))} ORDER BY {side}.{ROW})"
        return f"(SELECT *, {number} AS {nth} FROM {rows}) AS {side}"

    first = counted("one", f"({ones}) AS one SEMI JOIN ({others}) AS other ON {same}")
    second = counted("other", f"({others}) AS other SEMI JOIN matched AS one ON {same}")
    given = f"one.* EXCLUDE ({nth})" if with_columns else f"one.{ROW}"
    return (
        f"WITH matched AS MATERIALIZED (SELECT * FROM {first}) SELECT {given}, other.{ROW} AS {PARTNER} "
        f"FROM matched AS one JOIN {second} ON {same} AND one.{nth} = other.{nth}"
    )


def differing(cursor: Cursor, new: str, old: str, columns: Sequence[Column]) -> TableChanges:
    """Compare two queries, row by row of the same number."""
    same, sides = same_values("one", "other", [*columns, Column(ORDINAL, "BIGINT")]), []
    for ones, others in ((new, old), (old, new)):
        table, only = (
            f"differing_{next(_tables)}",
            f"SELECT * FROM ({ones}) AS one ANTI JOIN ({others}) AS other ON {same}",
        )
        ((size,),) = cursor.execute(f"CREATE TEMP TABLE {table} AS {only}").fetchall()
        sides.append((f"SELECT * FROM {table}" if size else None, size))
    return TableChanges(sides[0][0], sides[1][0], sides[0][1], sides[1][1])


def spaced(rows: str, after: int = 0) -> str:
    """Number rows that come in order, far enough apart for later ones to be put between them."""
    return f"SELECT * REPLACE ({after} + row_number() OVER () * {_SPACE} AS {ROW}) FROM ({rows})"


def compared(cursor: Cursor, new: str, old: str, columns: Sequence[Column]) -> tuple[str, TableChanges] | None:
    """Compare all the rows of a source with a copy of those that it had, whose numbers were `spaced`.

    A row that stays keeps its number, unless it has moved past another, and a new one gets one between its neighbours'.
    Returns the rows with these numbers, and the changes. None if no number is left between two rows.
    """
    table, pairs = f"numbered_{next(_tables)}", equal_pairs(new, old, columns)
    kept = f"FROM ({pairs}) QUALIFY {PARTNER} = max({PARTNER}) OVER (ORDER BY {ROW})"
    runs = f"""SELECT {ROW}, {PARTNER}, max({PARTNER}) OVER (ORDER BY {ROW}) AS low,
        min({PARTNER}) OVER (ORDER BY {ROW} DESC) AS high FROM ({new}) LEFT JOIN ({kept}) USING ({ROW})"""
    numbers = f"""SELECT {ROW}, count(*) OVER run + 1 AS room, coalesce((high - low) // room, {_SPACE}) AS step,
        coalesce(low, high - room * step, 0) + step * row_number() OVER (run ORDER BY {ROW}) AS number
        FROM runs WHERE {PARTNER} IS NULL WINDOW run AS (PARTITION BY low)
        UNION ALL SELECT {ROW}, NULL, NULL, {PARTNER} FROM runs WHERE {PARTNER} IS NOT NULL"""
    cursor.execute(f"CREATE TEMP TABLE {table} AS WITH runs AS MATERIALIZED ({runs}) {numbers}")
    ((added, staying, step),) = cursor.execute(
        f"SELECT count(step), count(*) - count(step), min(step) FROM {table}"
    ).fetchall()
    ((total,),) = cursor.execute(f"SELECT count(*) FROM ({old})").fetchall()
    rows = f"SELECT own.* REPLACE (numbers.number AS {ROW}) FROM ({new}) AS own JOIN {table} AS numbers USING ({ROW})"
    removed = f"SELECT * FROM ({old}) WHERE {ROW} NOT IN (SELECT number FROM {table} WHERE step IS NULL)"
    came = f"{rows} WHERE numbers.step IS NOT NULL" if added else None
    return (
        (rows, TableChanges(came, removed if total > staying else None, added, total - staying)) if step != 0 else None
    )
