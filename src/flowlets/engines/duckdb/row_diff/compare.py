"""Finds the rows that appear and disappear between two queries, and whether their order differs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress, count
from typing import Any, NamedTuple

from flowlets.engines.duckdb.engine import Cursor, translating
from flowlets.engines.duckdb.row_diff.cells import Cell, comparable, equal, floats
from flowlets.engines.duckdb.row_diff.near import pair_off
from flowlets.model.tables import Column, Query

TextRow = tuple[str | None, ...]

_LONG = 10_000  # rows
_numbers = count()


class ColumnDiff(NamedTuple):
    added: list[Column]
    removed: list[Column]
    retyped: list[tuple[Column, Column]]
    moved: bool  # those on both sides come in another order

    def __bool__(self) -> bool:
        return any(iter(self))


def diff_columns(old: Sequence[Column], new: Sequence[Column]) -> ColumnDiff:
    """Compare two lists of columns. Letter case counts, as it does for whoever reads the result."""
    before, after = ({column.name: column for column in side} for side in (old, new))
    shared = [name for name in after if name in before]
    return ColumnDiff(
        added=[column for column in new if column.name not in before],
        removed=[column for column in old if column.name not in after],
        retyped=[(before[name], after[name]) for name in shared if before[name] != after[name]],
        moved=shared != [name for name in before if name in after],
    )


class CellChange(NamedTuple):
    column: str
    old: str | None
    new: str | None


@dataclass
class RowDiff:
    """The rows in which two queries differ.

    Rows are compared on the columns that both sides have. Duplicates count, and NULL equals NULL.
    """

    cursor: Cursor
    table: str  # the rows that differ: `cells`, `id` (in order), and `net`, how many more of it the new side has
    columns: tuple[Column, ...]
    cells: tuple[Cell, ...]
    old_rows: int = 0
    new_rows: int = 0
    added: int = 0
    removed: int = 0
    first_difference: int | None = None  # the position, from 0, at which the two differ when read in order
    identity: Sequence[Cell] = ()  # if known: columns that tell all rows apart, and show that each kept its place

    @property
    def reordered(self) -> bool:
        return self.first_difference is not None and not self.added and not self.removed

    @property
    def texts(self) -> str:
        return ", ".join(f"CAST({cell.sql} AS VARCHAR)" for cell in self.cells) or "NULL"

    def added_rows(self, most: int) -> list[TextRow]:
        return self.first_rows("net > 0", most)

    def removed_rows(self, most: int) -> list[TextRow]:
        return self.first_rows("net < 0", most)

    def first_rows(self, where: str, most: int) -> list[TextRow]:
        """Fetch the first rows that differ, as text, each as often as it does."""
        if not self.added and not self.removed:
            return []
        found = self.fetch(f"SELECT abs(net), {self.texts} FROM {self.table} WHERE {where} ORDER BY id LIMIT {most}")
        return [row[1 : len(self.cells) + 1] for row in found for _ in range(min(row[0], most))][:most]

    def first_values(self, most: int) -> list[TextRow]:
        """Fetch the first values of the columns that only the new side has."""
        extras = "CAST(COLUMNS('^extra') AS VARCHAR)"
        return self.fetch(f"SELECT {extras} FROM {self.table}_new LIMIT {most}")

    def differing_columns(self) -> set[str] | None:
        """Name, in lower case, the columns that differ at some position. None if the numbers of rows differ."""
        if self.old_rows != self.new_rows or not self.cells:
            return None
        if self.first_difference is None:
            return set()
        tests = ", ".join(f"bool_and({equal(cell.of('was'), cell.of('now'))})" for cell in self.cells)
        [steady] = self.fetch(f"SELECT {tests} FROM {self.side_by_side}")
        return {column.name.lower() for column, is_same in zip(self.columns, steady, strict=True) if not is_same}

    def cells_at(self, position: int) -> list[CellChange]:
        """List the cells that differ between the old and the new row at a position."""
        if position >= min(self.old_rows, self.new_rows):
            return []
        [changes] = self.fetch(f"SELECT {self.changes} FROM {self.side_by_side} LIMIT 1 OFFSET {position}")
        return self.changed_cells(changes)

    @property
    def side_by_side(self) -> str:
        return f"{self.table}_old AS was POSITIONAL JOIN {self.table}_new AS now"

    @property
    def same(self) -> str:
        """SQL for whether the rows `was` and `now` are equal."""
        return " AND ".join(equal(cell.of("was"), cell.of("now")) for cell in self.cells) or "false"

    @property
    def changes(self) -> str:
        """SQL over two rows, `was` and `now`, for `changed_cells` to read."""
        pairs = [(cell.of("was"), cell.of("now")) for cell in self.cells]
        return ", ".join(
            f"CASE WHEN NOT {equal(was, now)} THEN [CAST({was.sql} AS VARCHAR), CAST({now.sql} AS VARCHAR)] END"
            for was, now in pairs
        )

    def changed_cells(self, changes: Sequence[Any]) -> list[CellChange]:
        return [CellChange(column.name, *pair) for column, pair in zip(self.columns, changes, strict=True) if pair]

    def is_unique(self, cells: Sequence[Cell], side: str) -> bool:
        """Whether `cells` tell all the rows of the old or the new side apart. Two equal hashes count as a no."""
        hashed = f"hash({', '.join(cell.sql for cell in cells)})"
        return bool(self.fetch(f"SELECT count(*) = count(DISTINCT {hashed}) FROM {self.table}_{side}")[0][0])

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with translating():
            return self.cursor.execute(sql).fetchall()


@contextmanager
def diff_rows(cursor: Cursor, old: Query, new: Query) -> Iterator[RowDiff]:
    """Compare the rows of two queries.

    Each query is run once, the new one in full. The diff's counts outlast the block; its rows do not.
    """
    before = {column.name.lower(): Cell(f"given{at}", column.type) for at, column in enumerate(old.columns)}
    shared = [
        (column, before[column.name.lower()], Cell(f"given{at}", column.type))
        for at, column in enumerate(new.columns)
        if column.name.lower() in before
    ]
    old_cells = [comparable(was, now.type) for _, was, now in shared]
    new_cells = [comparable(now, was.type) for _, was, now in shared]
    cells = tuple(Cell(f"cell{at}", cell.type) for at, cell in enumerate(new_cells))
    diff = RowDiff(cursor, f"diff_{next(_numbers)}", tuple(column for column, *_ in shared), cells)
    extras = [f"given{at}" for at, column in enumerate(new.columns) if column.name.lower() not in before]
    with translating():
        diff.old_rows = _hold(cursor, f"{diff.table}_old", old, old_cells)
        diff.new_rows = _hold(cursor, f"{diff.table}_new", new, new_cells, extras)
        diff.first_difference = _first_difference(diff)
        if diff.first_difference is not None:
            _count_differences(diff)
    yield diff
    # After an error they go with the cursor.
    tables = (f"DROP TABLE IF EXISTS {diff.table}_{part}" for part in ("nets", "old", "new"))
    diff.fetch("; ".join([f"DROP VIEW IF EXISTS {diff.table}", *tables]))


def _hold(cursor: Cursor, table: str, query: Query, cells: Sequence[Cell], extras: Sequence[str] = ()) -> int:
    """Store one side in a temp table, and count its rows.

    With no column in common, no row of one side is a row of the other.
    """
    given = ", ".join(f"given{at}" for at in range(len(query.columns)))
    held = ", ".join(f"{cell.sql} AS cell{at}" for at, cell in enumerate(cells)) or f"'{table}' AS cell0"
    held += "".join(f", {name} AS extra{at}" for at, name in enumerate(extras))  # an error in them must show too
    sql = f"CREATE TEMP TABLE {table} AS SELECT {held} FROM (\n{query.sql}\n) AS given({given})"
    return int(cursor.execute(sql, dict(query.values)).fetchall()[0][0])


def _first_difference(diff: RowDiff) -> int | None:
    both = min(diff.old_rows, diff.new_rows)
    found = diff.fetch(f"""
        SELECT position FROM (
            SELECT row_number() OVER () - 1 AS position, {diff.same} AS same FROM {diff.side_by_side}
        ) WHERE NOT same LIMIT 1""")
    if found:
        return min(int(found[0][0]), both)
    return None if diff.old_rows == diff.new_rows else both


def _count_differences(diff: RowDiff) -> None:
    """Count the added and removed rows.

    Rows pair off in place, then with identical ones anywhere, then with those whose floats are near.
    """
    table, names = diff.table, ", ".join(cell.sql for cell in diff.cells) or "cell0"
    old, new = (f"SELECT {names}, rowid AS position FROM {table}_{side}" for side in ("old", "new"))
    if steady := _steady_cells(diff):
        places = f"SELECT row_number() OVER () AS position, was, now, {diff.same} AS same FROM {diff.side_by_side}"
        old, new = (f"SELECT {side}.*, position FROM ({places}) WHERE NOT same" for side in ("was", "now"))
    both = f"""SELECT {names}, 2 * position AS id, CAST(-1 AS BIGINT) AS net FROM ({old})
        UNION ALL SELECT {names}, 2 * position + 1, 1 FROM ({new})"""
    if steady and diff.is_unique(steady, "new"):  # no row can have an equal in another place
        diff.fetch(f"CREATE TEMP VIEW {table} AS {both}")
        diff.identity = steady
    else:
        diff.fetch(f"""
            CREATE TEMP TABLE {table}_nets AS SELECT {names}, min(id) AS id, CAST(sum(net) AS BIGINT) AS net
            FROM ({both}) GROUP BY {names} HAVING sum(net) <> 0""")
        pair_off(diff.cursor, f"{table}_nets", diff.cells)
        diff.fetch(f"CREATE TEMP VIEW {table} AS FROM {table}_nets")
    [(diff.added, diff.removed)] = diff.fetch(
        f"SELECT coalesce(sum(greatest(net, 0)), 0), coalesce(sum(greatest(-net, 0)), 0) FROM {table}"
    )


def _steady_cells(diff: RowDiff) -> list[Cell]:
    """Find the columns without floats that are the same at every position. A short table gains nothing by knowing."""
    exact = [cell for cell in diff.cells if not floats(cell)]
    if diff.old_rows != diff.new_rows or diff.new_rows < _LONG or not exact:
        return []
    tests = ", ".join(f"bool_and({equal(cell.of('was'), cell.of('now'))})" for cell in exact)
    [steady] = diff.fetch(f"SELECT {tests} FROM {diff.side_by_side}")
    return list(compress(exact, steady))
