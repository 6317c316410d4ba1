"""Reads the rows that a table gained and lost since a watermark.

Each row has a number, and so has each removal: both come from `next_row`. A watermark is that counter at some commit.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from flowlets.connectors.store import parts
from flowlets.connectors.store.manifest import Manifest
from flowlets.connectors.store.parts import ROW
from flowlets.connectors.store.table import Snapshot
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, Column

REMOVAL = Column(f"{HIDDEN}removal", "BIGINT")  # in the history: the number of the removal that took the row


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
    if since == 0 and not manifest.horizon:  # it had no rows then, and perhaps no lineage yet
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
