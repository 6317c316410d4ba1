"""Merges a batch's groups into a target's. Only the parts that hold one of them are written again."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.connectors.store import parts
from flowlets.connectors.store.changes import with_rows
from flowlets.connectors.store.manifest import Manifest, Part
from flowlets.connectors.store.table import Writer
from flowlets.engines.duckdb.run import Run
from flowlets.ir.relation import Relation
from flowlets.ir.statement import select_all
from flowlets.model.names import quote_name
from flowlets.model.tables import HIDDEN, Column, Query
from flowlets.model.types import is_list
from flowlets.plan.incremental.rollup import Rollup

_PART_GROUPS = 100_000
_VALUES_PER_GROUP = 16  # so many values in a list state weigh as much as one more group


def with_groups(
    writer: Writer, run: Run, manifest: Manifest, rollup: Rollup, columns: Sequence[Column], checked: Sequence[Relation]
) -> Manifest:
    """Merge the groups of `rollup` into the stored ones, and return the new manifest.

    `columns` are the target's, then the hidden ones.
    """
    run.prepare([rollup.groups])
    run.hold(rollup.groups)
    batch, keys = run.held[rollup.groups.key], [quote_name(key.name) for key in rollup.keys]
    same_group = " AND ".join(f"old.{key} IS NOT DISTINCT FROM new.{key}" for key in keys) or "true"

    def old_rows(held: Sequence[Part], join: str) -> str:
        return f"({parts.select(writer.folder, held, columns)}) AS old {join} JOIN {batch} AS new ON {same_group}"

    # The last part takes the new groups, so that a small target stays one file, in the order of its keys.
    touched = [part for part in manifest.parts[:-1] if _fetch(run, f"SELECT 1 FROM {old_rows([part], 'SEMI')} LIMIT 1")]
    touched += manifest.parts[-1:]
    merged = _merged(run, rollup, batch, old_rows(touched, "SEMI")) if touched else batch
    run.held[rollup.groups.key] = run.held[rollup.aggregate.key] = merged
    run.prepare([rollup.rows], checked=checked)

    fresh = select_all(rollup.rows, run.held)
    cells = ", ".join(f"{parts.unchanged(column)} AS {quote_name(column.name)}" for column in columns)
    names = ", ".join(quote_name(column.name) for column in columns)
    rows = f"SELECT {cells} FROM ({fresh.sql}) AS given"
    rows += f" UNION ALL SELECT {names} FROM {old_rows(touched, 'ANTI')}" if touched else ""
    order = f" ORDER BY {', '.join(keys)}" if keys else ""
    run.fetch(fresh._replace(sql=f"CREATE TEMP TABLE next_groups AS {rows}{order}"))
    kept = tuple(part for part in manifest.parts if part not in touched)
    return _with_table(writer, run, manifest._replace(parts=kept), "next_groups", tuple(columns))


def _merged(run: Run, rollup: Rollup, batch: str, old: str) -> str:
    """Combine the batch's groups with their stored states, and return the name of the table that holds them."""
    hidden = ", ".join(quote_name(column.name) for column in rollup.groups.columns[len(rollup.aggregate.columns) :])
    values = {key.name: quote_name(key.name) for key in rollup.keys} | dict(rollup.combined)
    cells = ", ".join(
        f"CAST({values.get(name, 'NULL')} AS {type_name}) AS {quote_name(name)}"
        for name, type_name in rollup.groups.all_columns
    )
    both = f"SELECT {hidden} FROM {old} UNION ALL SELECT {hidden} FROM {batch}"
    keys = ", ".join(quote_name(key.name) for key in rollup.keys) or "()"
    run.fetch(
        Query(f"CREATE TEMP TABLE merged_groups AS SELECT {cells} FROM ({both}) GROUP BY {keys}", (), rollup.values)
    )
    return "merged_groups"


def _with_table(writer: Writer, run: Run, manifest: Manifest, table: str, columns: tuple[Column, ...]) -> Manifest:
    """Add the table's rows, as parts of about equal size."""
    lists = [column.name for column in columns if column.name.startswith(HIDDEN) and is_list(column.type)]
    lengths = " + ".join(f"coalesce(sum(len({quote_name(name)})), 0)" for name in lists) or "0"
    ((count, values),) = _fetch(run, f"SELECT count(*), {lengths} FROM {table}")
    pieces = 1 + (count + values // _VALUES_PER_GROUP) // _PART_GROUPS
    size = max(1, -(-count // pieces))
    for start in range(0, count, size):
        rows = Query(f"SELECT * FROM {table} LIMIT {size} OFFSET {start}", columns)
        manifest = with_rows(writer, run.cursor, manifest, rows)
    return manifest


def _fetch(run: Run, sql: str) -> list[tuple[int, ...]]:
    return run.fetch(Query(sql, ()))
