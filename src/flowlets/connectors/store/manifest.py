"""Reads and writes the manifest, which describes a table after one commit.

Users' stores hold it: a change needs a new FORMAT.
"""

from __future__ import annotations

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from flowlets.model.errors import FlowletsError, Location
from flowlets.model.tables import Column

FORMAT = 1

_LISTS = ("parts", "rejects")
_PART_FILE = re.compile(r"[\w-]+\.parquet")


class Part(NamedTuple):
    """A Parquet file of rows, each with its number in the table."""

    file: str
    rows: int
    bytes: int
    start: int  # no row has a lower number
    end: int  # every row has a lower number
    columns: tuple[Column, ...]


class Manifest(NamedTuple):
    """The state of a table after one commit."""

    commit: str = ""  # random, and new with each commit
    lineage: str = ""  # random, and new whenever rows go; while it stays, rows are only added
    next_row: int = 0
    parts: tuple[Part, ...] = ()  # in the order of their rows
    rejects: tuple[Part, ...] = ()  # what on_error = "reject" set aside; numbered after its batch's rows
    last_batch: int = 0
    log_bytes: int = 0  # how much of the batch log is committed
    made_from: dict[str, Any] | None = None  # in a target: what its rows were computed from

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def all_parts(self) -> tuple[Part, ...]:
        return self.parts + self.rejects

    @property
    def inputs(self) -> dict[str, dict[str, Any]]:
        """The watermark of each source that a target's rows were made from."""
        return self.made_from["inputs"] if self.made_from else {}

    @property
    def holds_ingested_rows(self) -> bool:
        return self.made_from is None and bool(self.all_parts)


def encode(manifest: Manifest) -> bytes:
    schemas = list(dict.fromkeys(part.columns for part in manifest.all_parts))
    data = {"format": FORMAT, **manifest._asdict(), "schemas": schemas}
    for key in _LISTS:
        data[key] = [{**part._asdict(), "columns": schemas.index(part.columns)} for part in data[key]]
    return json.dumps(data).encode() + b"\n"


@lru_cache(maxsize=64)
def decode(content: bytes, path: Path) -> Manifest:
    try:
        data = json.loads(content)
        if data["format"] > FORMAT:
            cause = f"the stored rows have format {data['format']}, and this release reads up to format {FORMAT}"
            raise FlowletsError(cause, "upgrade flowlets", Location(str(path)))
        schemas = [tuple(Column(*column) for column in schema) for schema in data["schemas"]]
        for key in _LISTS:
            data[key] = tuple(Part(**{**part, "columns": schemas[part["columns"]]}) for part in data[key])
        manifest = Manifest(*(data[key] for key in Manifest._fields))
        if not all(_PART_FILE.fullmatch(part.file) for part in manifest.all_parts):
            raise damaged(path)
        return manifest
    except (ValueError, LookupError, TypeError):
        raise damaged(path) from None


def damaged(path: Path, how: str = "damaged") -> FlowletsError:
    fix = "restore the whole store from a backup; or, for a target, delete its folder and it is computed again"
    return FlowletsError(f"this file of the store is {how}", fix, Location(str(path)))
