"""Changes a stored table: adds and removes rows, retracts a batch, and compacts its files."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.connectors.readers.parsed import REJECTS
from flowlets.connectors.store import parts
from flowlets.connectors.store.history import PARTNER, equal_pairs
from flowlets.connectors.store.log import Batch, Log
from flowlets.connectors.store.manifest import Manifest, Part
from flowlets.connectors.store.parts import REMOVAL, ROW
from flowlets.connectors.store.table import Writer
from flowlets.engines.duckdb.engine import Cursor, translating
from flowlets.model.errors import Cancelled, FlowletsError
from flowlets.model.job import Job
from flowlets.model.names import quote_name
from flowlets.model.tables import Column, Query

_FEWEST_MERGED = 8
# A part of this size is left alone, so that no compaction and no retraction costs much more.
_FULL_ROWS, _FULL_BYTES = 500_000, 32 * 2**20
_SMALL_TABLE = 20_000  # rows; it is written again at once, and so is read without a join
_DEAD_SHARE = 1 / 8  # of a part's rows; with more, it is written again
_HISTORY_SHARE = 1 / 4  # of a table's bytes; removals before the last are forgotten past it
CHEAP_HISTORY = 100_000  # rows that are worth recording, however few are left


def with_rows(writer: Writer, cursor: Cursor, manifest: Manifest, rows: Query) -> Manifest:
    """Write `rows` as a new part, and return the manifest that lists it. The caller commits."""
    added = parts.write_new(writer, cursor, rows, manifest.next_row, narrow=True)
    return manifest._replace(parts=manifest.parts + added, next_row=added[0].end if added else manifest.next_row)


def with_changes(
    writer: Writer,
    cursor: Cursor,
    manifest: Manifest,
    columns: Sequence[Column],
    *,
    added: Query | None = None,
    removed: str | None = None,
) -> Manifest:
    """Write a delta, compact what is due, and return the manifest for the caller to commit.

    `removed` is SQL for stored rows, each once: `columns`, then its number, as from `rows_with_keys`.
    """
    dead = parts.select(writer.folder, manifest.dead, ())
    recorded = _with_history(writer, cursor, manifest, columns, removed) if removed else manifest
    if recorded is not manifest:
        numbers = parts.select(writer.folder, recorded.history[-1:], ())
        recorded = recorded._replace(parts=_counting_dead(cursor, manifest.parts, numbers))
        dead = f"{dead} UNION ALL {numbers}"
    changed = with_rows(writer, cursor, recorded, added) if added else recorded
    if changed.order_by and changed.is_sorted and changed.parts != recorded.parts:
        changed = changed._replace(is_sorted=_comes_last(writer, cursor, changed))
    held = _compacted(writer, cursor, changed.parts, columns, dead)
    if [part for part in held if part.dead] != [part for part in manifest.parts if part.dead]:
        changed = changed._replace(dead=_dead_list(writer, cursor, held, dead))
    return _with_history_bounded(writer, cursor, changed._replace(parts=held), columns)


def rows_with_keys(writer: Writer, columns: Sequence[Column], key: Sequence[str], keys: str) -> str:
    """Write the SQL for the stored rows whose `key` is in the query `keys`, which has those columns in that order."""
    names = ", ".join(f"k{at}" for at in range(len(key)))
    same = " AND ".join(f"stored.{quote_name(name)} IS NOT DISTINCT FROM given.k{at}" for at, name in enumerate(key))
    rows = parts.live_rows(writer.folder, writer.manifest, columns)
    return f"SELECT * FROM ({rows}) AS stored SEMI JOIN ({keys}) AS given({names}) ON {same}" if key else rows


def with_differences(
    writer: Writer, cursor: Cursor, manifest: Manifest, columns: Sequence[Column], rows: Sequence[Part]
) -> Manifest:
    """Make the table hold what the new parts `rows` do. A row that it has stays, so its readers see no change."""
    new, old = parts.select(writer.folder, rows, columns), parts.live_rows(writer.folder, manifest, columns)
    cursor.execute(f"CREATE OR REPLACE TEMP TABLE kept AS {equal_pairs(new, old, columns)}")
    added = f"SELECT * FROM ({new}) ANTI JOIN kept USING ({ROW}) ORDER BY {ROW}"
    removed = f"SELECT * FROM ({old}) AS stored ANTI JOIN kept ON stored.{ROW} = kept.{PARTNER}"
    query = Query(f"SELECT * EXCLUDE ({ROW}) FROM ({added})", tuple(columns))
    return with_changes(writer, cursor, manifest, columns, added=query, removed=removed)


def with_rejects(writer: Writer, cursor: Cursor, manifest: Manifest, rows: Query) -> Manifest:
    """Write rejected rows as a new part, and return the manifest that lists it."""
    added = with_rows(writer, cursor, manifest._replace(parts=manifest.rejects), rows)
    return added._replace(parts=manifest.parts, rejects=added.parts)


def commit_batch(writer: Writer, manifest: Manifest, batch: Batch) -> None:
    """Log the batch and commit `manifest`, which holds its rows."""
    log_bytes = Log(writer.folder, writer.manifest).append("ingest", batch)
    writer.commit(manifest._replace(last_batch=batch.number, log_bytes=log_bytes))


def retract(writer: Writer, cursor: Cursor, batch: Batch) -> None:
    """Remove a batch's rows and rejects, in one commit. The history has the rows until `forget_removed`."""
    manifest, end = writer.manifest, batch.start + batch.rows
    recorded = batch.rows <= max(CHEAP_HISTORY, manifest.rows // 3)
    for part in manifest.parts:
        if recorded and batch.rows and part.start <= batch.start < part.end:
            rows = parts.select(writer.folder, [part], part.columns)
            own = f"SELECT * FROM ({rows}) WHERE {ROW} BETWEEN {batch.start} AND {end - 1}"
            manifest = _with_history(writer, cursor, manifest, part.columns, own)
    manifest = manifest._replace(
        parts=_without(writer, cursor, manifest.parts, range(batch.start, end)),
        rejects=_without(writer, cursor, manifest.rejects, range(end, end + batch.rejected)),
        log_bytes=Log(writer.folder, manifest).append("retract", batch),
    )
    writer.commit(manifest, rows_went=not recorded or (batch.rejected > 0 and not batch.rows))


def forget_removed(writer: Writer) -> None:
    """Erase the removed rows that the history holds. Whoever has not seen them go must read the whole table."""
    if history := writer.manifest.history:
        writer.commit(writer.manifest._replace(history=(), horizon=history[-1].end))


def compact(writer: Writer, cursor: Cursor, job: Job, columns: Sequence[Column]) -> None:
    """Merge small parts, in a commit that changes no row.

    `columns` hold every stored value. If it fails, nothing is lost.
    """
    before = writer.manifest
    try:
        with translating():
            after = with_changes(writer, cursor, before, columns)
            after = after._replace(rejects=_merged(writer, cursor, before.rejects, REJECTS))
        if after != before:
            writer.commit(after)
    except Cancelled:
        return
    except FlowletsError as error:
        job.notice(f"the rows are stored, but their files were not compacted: {error.cause}")


def _comes_last(writer: Writer, cursor: Cursor, manifest: Manifest) -> bool:
    """Tell whether the rows of the last part are in the order of the key, and follow those before them."""
    key = parts.with_key((), manifest.order_by)
    *earlier, rows = (parts.select(writer.folder, [part], key) for part in manifest.parts[-2:])
    for before in earlier:
        rows = f"(FROM ({before}) ORDER BY {ROW} DESC LIMIT 1) UNION ALL {rows}"
    falls = f"SELECT {parts.packed(key)} < lag({parts.packed(key)}) OVER () AS falls FROM ({rows})"
    return not cursor.execute(f"FROM ({falls}) WHERE falls LIMIT 1").fetchall()


def _with_history(writer: Writer, cursor: Cursor, manifest: Manifest, columns: Sequence[Column], rows: str) -> Manifest:
    """Record rows as removed. If there are none, the same manifest comes back."""
    number = manifest.next_row
    marked = Query(f"SELECT *, {number} AS {quote_name(REMOVAL.name)} FROM ({rows})", (*columns, REMOVAL))
    written = tuple(
        part._replace(start=number, end=number + 1) for part in parts.write(writer, cursor, marked, narrow=True)
    )
    return manifest._replace(history=manifest.history + written, next_row=number + 1) if written else manifest


def _with_history_bounded(writer: Writer, cursor: Cursor, manifest: Manifest, columns: Sequence[Column]) -> Manifest:
    history, horizon = list(manifest.history), manifest.horizon
    room = sum(part.bytes for part in manifest.parts) * _HISTORY_SHARE
    while len(history) > 1 and sum(part.bytes for part in history) > room:
        horizon = history.pop(0).end
    older = _merged(writer, cursor, tuple(history[:-1]), (*columns, REMOVAL))  # most readers need only the last
    return manifest._replace(history=(*older, *history[-1:]), horizon=horizon)


def _counting_dead(cursor: Cursor, held: Sequence[Part], numbers: str) -> tuple[Part, ...]:
    ranges = ", ".join(f"({part.start}, {part.end})" for part in held)
    query = f"SELECT low, count(*) FROM ({numbers}) JOIN (VALUES {ranges}) AS part(low, high) "
    counts = dict(cursor.execute(f"{query} ON low <= {ROW} AND {ROW} < high GROUP BY low").fetchall())
    return tuple(part._replace(dead=part.dead + counts.get(part.start, 0)) for part in held)


def _compacted(
    writer: Writer, cursor: Cursor, held: tuple[Part, ...], columns: Sequence[Column], dead: str
) -> tuple[Part, ...]:
    """Merge the small last parts, and write again those with many dead rows, whose numbers `dead` gives."""
    held = tuple(part for part in held if part.dead < part.rows)
    is_small = sum(part.rows for part in held) <= _SMALL_TABLE
    first_merged = 0 if is_small and any(part.dead for part in held) else len(held) - _worth_merging(held)
    compacted: list[Part] = []
    for group in [*([part] for part in held[:first_merged]), list(held[first_merged:])]:
        has_dead = any(part.dead for part in group)
        if len(group) > 1 or (has_dead and (is_small or group[0].dead > group[0].rows * _DEAD_SHARE)):
            rows = parts.without_dead(writer.folder, group, columns, dead) + (f" ORDER BY {ROW}" if has_dead else "")
            compacted += parts.rewrite(writer, cursor, group, columns, rows)
        else:
            compacted += group
    return tuple(compacted)


def _dead_list(writer: Writer, cursor: Cursor, held: Sequence[Part], dead: str) -> tuple[Part, ...]:
    """Write the numbers of the dead rows that the parts still hold."""
    ranges = " OR ".join(f"{ROW} BETWEEN {part.start} AND {part.end - 1}" for part in held if part.dead)
    if not ranges:
        return ()
    return parts.write(writer, cursor, Query(f"SELECT * FROM ({dead}) WHERE {ranges} ORDER BY {ROW}", ()))


def _without(writer: Writer, cursor: Cursor, held: Sequence[Part], numbers: range) -> tuple[Part, ...]:
    """Rewrite the parts without the rows of these numbers. The rows of one batch are always in one part."""
    kept: list[Part] = []
    for part in held:
        if not (numbers and part.start <= numbers.start < part.end):
            kept.append(part)
        elif part.rows > len(numbers):
            rows = parts.select(writer.folder, [part], part.columns)
            others = f"SELECT * FROM ({rows}) WHERE {ROW} NOT BETWEEN {numbers[0]} AND {numbers[-1]}"
            kept += parts.rewrite(writer, cursor, [part], part.columns, others)
    return tuple(kept)


def _merged(writer: Writer, cursor: Cursor, held: tuple[Part, ...], columns: Sequence[Column]) -> tuple[Part, ...]:
    count = _worth_merging(held)
    return held[:-count] + parts.rewrite(writer, cursor, held[-count:], columns) if count else held


def _worth_merging(all_parts: Sequence[Part]) -> int:
    """Count the last parts that should become one.

    Each row's part at least doubles, so a row is rewritten only a few times.
    """
    best = total = largest = 0
    for count, part in enumerate(reversed(all_parts), 1):
        if part.rows >= _FULL_ROWS or part.bytes >= _FULL_BYTES:
            break
        total, largest = total + part.rows, max(largest, part.rows)
        if count >= _FEWEST_MERGED and 2 * largest <= total:
            best = count
    return best
