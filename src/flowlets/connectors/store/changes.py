"""Changes a stored table: adds rows, retracts a batch, and compacts small parts."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.connectors.readers.parsed import REJECTS
from flowlets.connectors.store import parts
from flowlets.connectors.store.log import Batch, Log
from flowlets.connectors.store.manifest import Manifest, Part
from flowlets.connectors.store.table import Writer
from flowlets.engines.duckdb.engine import Cursor, translating
from flowlets.model.errors import Cancelled, FlowletsError
from flowlets.model.job import Job
from flowlets.model.tables import Column, Query

_FEWEST_MERGED = 8
# A part of this size is left alone, so that no compaction and no retraction costs much more.
_FULL_ROWS, _FULL_BYTES = 500_000, 32 * 2**20


def with_rows(writer: Writer, cursor: Cursor, manifest: Manifest, rows: Query) -> Manifest:
    """Write `rows` as a new part, and return the manifest that lists it. The caller commits."""
    added = parts.write_new(writer, cursor, rows, manifest.next_row)
    return manifest._replace(parts=manifest.parts + added, next_row=added[0].end if added else manifest.next_row)


def with_rejects(writer: Writer, cursor: Cursor, manifest: Manifest, rows: Query) -> Manifest:
    """Write rejected rows as a new part, and return the manifest that lists it."""
    added = with_rows(writer, cursor, manifest._replace(parts=manifest.rejects), rows)
    return added._replace(parts=manifest.parts, rejects=added.parts)


def commit_batch(writer: Writer, manifest: Manifest, batch: Batch) -> None:
    """Log the batch and commit `manifest`, which holds its rows."""
    log_bytes = Log(writer.folder, writer.manifest).append("ingest", batch)
    writer.commit(manifest._replace(last_batch=batch.number, log_bytes=log_bytes))


def retract(writer: Writer, cursor: Cursor, batch: Batch) -> None:
    """Remove a batch's rows and rejects, in one commit."""
    manifest, end = writer.manifest, batch.start + batch.rows
    manifest = manifest._replace(
        parts=_without(writer, cursor, manifest.parts, range(batch.start, end)),
        rejects=_without(writer, cursor, manifest.rejects, range(end, end + batch.rejected)),
        log_bytes=Log(writer.folder, manifest).append("retract", batch),
    )
    writer.commit(manifest, rows_went=batch.rows + batch.rejected > 0)


def compact(writer: Writer, cursor: Cursor, job: Job, columns: Sequence[Column]) -> None:
    """Merge small parts, in a commit that changes no row.

    `columns` hold every stored value. If it fails, nothing is lost.
    """
    before = writer.manifest
    try:
        with translating():
            after = before._replace(
                parts=_merged(writer, cursor, before.parts, columns),
                rejects=_merged(writer, cursor, before.rejects, REJECTS),
            )
        if after != before:
            writer.commit(after)
    except Cancelled:
        return
    except FlowletsError as error:
        job.notice(f"the rows are stored, but their files were not compacted: {error.cause}")


def _without(writer: Writer, cursor: Cursor, held: Sequence[Part], numbers: range) -> tuple[Part, ...]:
    """Rewrite the parts without the rows of these numbers. The rows of one batch are always in one part."""
    kept: list[Part] = []
    for part in held:
        if not (numbers and part.start <= numbers.start < part.end):
            kept.append(part)
        elif part.rows > len(numbers):
            others = f"{parts.ROW} NOT BETWEEN {numbers[0]} AND {numbers[-1]}"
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
