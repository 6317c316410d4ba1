"""What previews have computed: tables in the engine, and small answers. Both are bounded and keyed by content."""

from __future__ import annotations

import os
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from flowlets.ir.relation import Relation, upstream

MOST_CELLS = 150_000_000  # about 2 GB; past its memory limit the engine spills them to disk
MOST_TABLES = 400
MOST_ANSWERS = 20_000
MOST_FIRST_PAGES = 64


class CachedTable(NamedTuple):
    name: str
    cells: int


class LruCache:
    """A mapping that forgets what was used longest ago."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: OrderedDict[object, Any] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: object) -> Any:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def put(self, key: object, value: object) -> None:
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._most:
                self._values.popitem(last=False)


class Cache:
    """Keeps tables and answers for any thread. The least recently used goes first, but never a table being read."""

    def __init__(self, most_cells: int = MOST_CELLS) -> None:
        self.most_cells = most_cells
        self.answers, self.first_pages = LruCache(MOST_ANSWERS), LruCache(MOST_FIRST_PAGES)
        self._tables: OrderedDict[str, CachedTable] = OrderedDict()
        self._leased: Counter[str] = Counter()
        self._lock = threading.Lock()

    @staticmethod
    def new_name() -> str:
        return f"preview_{os.urandom(8).hex()}"

    @property
    def cells(self) -> int:
        return sum(table.cells for table in self._tables.values())

    def table(self, key: str) -> CachedTable | None:
        return self._tables.get(key)

    def keep(self, key: str, table: CachedTable) -> list[str]:
        """Keep a table, and return those to drop. The newest always stays, however large."""
        with self._lock:
            if key in self._tables:
                return [table.name]
            dropped, cells = [], self.cells + table.cells
            for old in [old for old in self._tables if not self._leased[old]]:
                if cells <= self.most_cells and len(self._tables) < MOST_TABLES:
                    break
                gone = self._tables.pop(old)
                cells -= gone.cells
                dropped.append(gone.name)
            self._tables[key] = table
            return dropped

    @contextmanager
    def lease(
        self, relations: Sequence[Relation], key_of: Callable[[Relation], str | None]
    ) -> Iterator[dict[str, CachedTable]]:
        """The tables nearest to `relations`, by relation key. None of them is dropped within the block."""
        with self._lock:
            reached = upstream(relations, stop=lambda relation: key_of(relation) in self._tables)
            keys = {relation.key: key for relation in reached if (key := key_of(relation)) and key in self._tables}
            for key in keys.values():
                self._tables.move_to_end(key)
            self._leased += Counter(keys.values())
            tables = {own: self._tables[key] for own, key in keys.items()}
        try:
            yield tables
        finally:
            with self._lock:
                self._leased -= Counter(keys.values())
