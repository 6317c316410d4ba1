"""Tells rows that change from rows that appear or disappear, where something identifies a row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from flowlets.engines.duckdb.row_diff.cells import Cell, equal, floats
from flowlets.engines.duckdb.row_diff.compare import CellChange, RowDiff, TextRow
from flowlets.model.tables import Column

_SAMPLE_ROWS = 10_000  # rows; what repeats among these is no key
_MOST_COLUMNS = 24
_MOST_LEADING = 4
_MOST_TRIES = 4

Key = tuple[int, ...]  # positions among the diff's columns


class ChangedRow(NamedTuple):
    key: TextRow
    cells: list[CellChange]


class Sample(NamedTuple):
    """The first rows of each kind."""

    columns: tuple[Column, ...]
    key: tuple[Column, ...]  # without one, a changed row goes by its number
    changed: int  # of the diff's added rows, and of its removed ones, this many are one row before and after
    changed_by_column: dict[str, int]
    changed_rows: list[ChangedRow]
    added_rows: list[TextRow]
    removed_rows: list[TextRow]


def sample_of(diff: RowDiff, most: int, known_keys: Sequence[Sequence[str]] = ()) -> Sample:
    """Take the first changed, added and removed rows of a diff."""
    if diff.identity:
        steady = (key for key in _candidates(diff, known_keys) if all(diff.cells[at] in diff.identity for at in key))
        unique = (key for key in islice(steady, _MOST_TRIES) if diff.is_unique([diff.cells[at] for at in key], "new"))
        return _by_position(diff, most, next(unique, ()))
    if diff.added and diff.removed and diff.cells:
        if key := _find_key(diff, known_keys):
            return _by_key(diff, key, most)
        if diff.old_rows == diff.new_rows and (sample := _by_position(diff, most)).changed == diff.added:
            return sample
    return Sample(diff.columns, (), 0, {}, [], diff.added_rows(most), diff.removed_rows(most))


def _by_key(diff: RowDiff, key: Key, most: int) -> Sample:
    sample = _changes(diff, _pairs(diff, key), key, "ORDER BY now.id", most)

    def unpaired(side: str, other: str, count: int) -> list[TextRow]:
        if count == sample.changed:
            return []
        partner = f"FROM {diff.table} AS other WHERE other.net {other} AND {_same_key(diff, key, diff.table, 'other')}"
        return diff.first_rows(f"net {side} AND NOT EXISTS ({partner})", most)

    return sample._replace(
        added_rows=unpaired("> 0", "< 0", diff.added),
        removed_rows=unpaired("< 0", "> 0", diff.removed),
    )


def _by_position(diff: RowDiff, most: int, key: Key = ()) -> Sample:
    numbered = f"(SELECT *, row_number() OVER () AS position FROM {diff.table}_new) AS now"
    pairs = f"{diff.table}_old AS was POSITIONAL JOIN {numbered} WHERE NOT ({diff.same})"
    return _changes(diff, pairs, key, "", most)


def _changes(diff: RowDiff, pairs: str, key: Key, order: str, most: int) -> Sample:
    label = ", ".join(f"CAST(now.{name} AS VARCHAR)" for name in [diff.cells[at].sql for at in key] or ["position"])
    counts = ", ".join(f"count_if(NOT {equal(cell.of('was'), cell.of('now'))})" for cell in diff.cells)
    changed, *by_column = diff.fetch(f"SELECT count(*), {counts} FROM {pairs}")[0]
    first = diff.fetch(f"SELECT [{label}], {diff.changes} FROM {pairs} {order} LIMIT {most}")
    rows = [ChangedRow(tuple(row[0]), diff.changed_cells(row[1:])) for row in first]
    by_name = {column.name: count for column, count in zip(diff.columns, by_column, strict=True) if count}
    return Sample(diff.columns, tuple(diff.columns[at] for at in key), changed, by_name, rows, [], [])


def _find_key(diff: RowDiff, known_keys: Sequence[Sequence[str]]) -> Key | None:
    """Find the likeliest key that pairs any rows. Once one is found to pair none, another must pair them all."""
    least = 1
    for key in islice(_candidates(diff, known_keys), _MOST_TRIES):
        if not all(diff.is_unique([diff.cells[at] for at in key], side) for side in ("old", "new")):
            continue
        if diff.fetch(f"SELECT count(*) FROM (SELECT 1 FROM {_pairs(diff, key)} LIMIT {least})")[0][0] == least:
            return key
        least = max(diff.old_rows, diff.new_rows, 2)
    return None


def _candidates(diff: RowDiff, known_keys: Sequence[Sequence[str]]) -> Iterator[Key]:
    """Yield possible keys: those that the pipeline names, then one column or the leading few, from the left."""
    usable = {column.name.lower(): at for at, column in enumerate(diff.columns) if not floats(diff.cells[at])}
    known = [[name.lower() for name in names] for names in known_keys if names]
    keys = [tuple(usable[name] for name in names) for names in known if usable.keys() >= set(names)]
    leftmost = list(usable.values())[:_MOST_COLUMNS]
    for count, at in enumerate(leftmost, 1):
        keys += [tuple(leftmost[:count])] * (count <= _MOST_LEADING) + [(at,)]
    if keys := [key for key in dict.fromkeys(keys) if len(key) < len(diff.cells)]:
        old, new = (_repeats(diff, f"(FROM {diff.table}_{side} LIMIT {_SAMPLE_ROWS})", keys) for side in ("old", "new"))
        found: list[Key] = []
        for key, *repeats in zip(keys, old, new, strict=True):
            if not any(repeats) and not any(set(key) > set(narrower) for narrower in found):
                found.append(key)
                yield key


def _repeats(diff: RowDiff, table: str, keys: Sequence[Key]) -> list[int]:
    counts = (f"count(*) - count(DISTINCT hash({_listed([diff.cells[at] for at in key])}))" for key in keys)
    return list(diff.fetch(f"SELECT {', '.join(counts)} FROM {table}")[0])


def _pairs(diff: RowDiff, key: Key) -> str:
    return (
        f"(FROM {diff.table} WHERE net < 0) AS was JOIN (FROM {diff.table} WHERE net > 0) AS now "
        f"ON {_same_key(diff, key, 'was', 'now')}"
    )


def _same_key(diff: RowDiff, key: Key, one: str, other: str) -> str:
    return " AND ".join(equal(diff.cells[at].of(one), diff.cells[at].of(other)) for at in key)


def _listed(cells: Sequence[Cell]) -> str:
    return ", ".join(cell.sql for cell in cells)
