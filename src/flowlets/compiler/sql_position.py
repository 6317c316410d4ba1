"""Finds where a fault lies in a SQL step as its author wrote it. The engine saw it rendered, inside a longer query."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager

from flowlets.model.errors import FlowletsError, Place


@contextmanager
def pointing_into(template: str) -> Iterator[None]:
    try:
        yield
    except FlowletsError as fault:
        if not fault.place.file:
            spot = fault.place.spot or _spot(template, fault.sql_from_here)
            fault.place = Place(keys=("sql",)).around(fault.place._replace(spot=spot))
        raise


def _spot(template: str, rest: str) -> tuple[int, int] | None:
    """Where the longest start of `rest` stands in `template`."""
    length = bisect_left(range(1, len(rest) + 1), True, key=lambda length: rest[:length] not in template)
    if not length:
        return None
    before = template[: template.rindex(rest[:length])]
    return before.count("\n"), len(before.rpartition("\n")[2])
