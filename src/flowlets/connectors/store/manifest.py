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

FORMAT = 3

_LISTS = ("parts", "rejects", "dead", "history", "copies")
_SINCE_FORMAT_2 = ("dead", "history", "copies", "horizon", "order_by")
_SINCE_FORMAT_3 = ("is_sorted",)
_PART_FILE = re.compile(r"[\w-]+\.parquet")


class Part(NamedTuple):
    """A Parquet file of rows, each with its number in the table."""

    file: str
    rows: int
    bytes: int
    start: int  # no row has a lower number
    end: int  # every row has a lower number
    columns: tuple[Column, ...]
    dead: int = 0  # how many of its rows were removed since
    is_narrow: bool = False  # its wide decimals are written with 18 digits, which are read twice as fast


class Manifest(NamedTuple):
    """The state of a table after one commit."""

    commit: str = ""  # random, and new with each commit
    lineage: str = ""  # random, and new whenever rows go without a trace in `history`
    next_row: int = 0
    parts: tuple[Part, ...] = ()  # in the order of their rows
    rejects: tuple[Part, ...] = ()  # what on_error = "reject" set aside; numbered after its batch's rows
    last_batch: int = 0
    log_bytes: int = 0  # how much of the batch log is committed
    made_from: dict[str, Any] | None = None  # in a target: what its rows were computed from
    dead: tuple[Part, ...] = ()  # the numbers of the removed rows that `parts` still hold
    history: tuple[Part, ...] = ()  # removed rows; `start` and `end` bound the numbers of their removals
    horizon: int = 0  # `history` has every removal from this number on
    copies: tuple[Part, ...] = ()  # in a target: small inputs, as it last read them
    order_by: tuple[Column, ...] = ()  # a unique key that orders the rows, ascending; without one, their numbers do
    is_sorted: bool = True  # the numbers follow that key, so a reader need not sort by it

    @property
    def rows(self) -> int:
        return sum(part.rows - part.dead for part in self.parts)

    @property
    def all_parts(self) -> tuple[Part, ...]:
        return self.parts + self.rejects + self.dead + self.history + self.copies

    @property
    def inputs(self) -> dict[str, dict[str, Any]]:
        """The watermark of each source that a target's rows were made from."""
        return self.made_from["inputs"] if self.made_from else {}

    @property
    def holds_ingested_rows(self) -> bool:
        return self.made_from is None and bool(self.parts or self.rejects)


def encode(manifest: Manifest) -> bytes:
    """Write a manifest in the lowest format that holds it, so that a table changes format only when it must."""
    schemas = list(dict.fromkeys(part.columns for part in manifest.all_parts))
    data = {"format": FORMAT, **manifest._asdict(), "schemas": schemas}
    for key in _LISTS:
        data[key] = [_encoded(part, schemas.index(part.columns)) for part in data[key]]
    if not manifest.order_by and not any(part.is_narrow for part in manifest.all_parts):
        data["format"] = 2 if any(data[key] for key in _SINCE_FORMAT_2) else 1
        data = {key: value for key, value in data.items() if key not in _later_keys(data["format"])}
    return json.dumps(data).encode() + b"\n"


@lru_cache(maxsize=64)
def decode(content: bytes, path: Path) -> Manifest:
    try:
        data = json.loads(content)
        if data["format"] > FORMAT:
            cause = f"the stored rows have format {data['format']}, and this release reads up to format {FORMAT}"
            raise FlowletsError(cause, "upgrade flowlets", Location(str(path)))
        data |= {key: Manifest._field_defaults[key] for key in _later_keys(data["format"])}
        if data["format"] == 2 and data["order_by"]:  # only a database's copy had one, and only its names
            types = dict(data["made_from"]["columns"])
            data |= {"order_by": [(name, types[name]) for name in data["order_by"]], "is_sorted": False}
        data["order_by"] = tuple(Column(*column) for column in data["order_by"])
        schemas = [tuple(Column(*column) for column in schema) for schema in data["schemas"]]
        for key in _LISTS:
            data[key] = tuple(Part(**{**part, "columns": schemas[part["columns"]]}) for part in data[key])
        manifest = Manifest(*(data[key] for key in Manifest._fields))
        if not all(_PART_FILE.fullmatch(part.file) for part in manifest.all_parts):
            raise damaged(path)
        return manifest
    except (ValueError, LookupError, TypeError):
        raise damaged(path) from None


def _encoded(part: Part, schema: int) -> dict[str, Any]:
    given = {key: value for key, value in part._asdict().items() if value or key not in Part._field_defaults}
    return given | {"columns": schema}


def _later_keys(format: int) -> tuple[str, ...]:
    return {1: _SINCE_FORMAT_2 + _SINCE_FORMAT_3, 2: _SINCE_FORMAT_3}.get(format, ())


def damaged(path: Path, how: str = "damaged") -> FlowletsError:
    fix = "restore the whole store from a backup; or, for a target, delete its folder and it is computed again"
    return FlowletsError(f"this file of the store is {how}", fix, Location(str(path)))
