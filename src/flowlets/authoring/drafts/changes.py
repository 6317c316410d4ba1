"""Compares two states of a draft, and merges two people's edits of one state."""

from __future__ import annotations

from typing import Any

from flowlets.authoring.drafts.draft import Table, same
from flowlets.project.diffs import DiffLine, diff_tables

_ORDER = {"params": 1, "ops": 2, "steps": 2, "tests": 3}


class _Clash(Exception):
    pass


def changes(old: Table, new: Table) -> list[DiffLine]:
    """Lists the differences, key by key, and op by op.

    A test shows only by its name, since its rows would drown the rest.
    """
    lines: list[DiffLine] = []
    for key in sorted({**new, **old}, key=lambda key: _ORDER.get(key, 0)):
        found = diff_tables(*({key: table[key]} if key in table else {} for table in (old, new)))
        lines += [line._replace(text=line.text.partition(": ")[0]) for line in found] if key == "tests" else found
    return lines


def merged(base: Table, mine: Table, theirs: Table) -> Table | None:
    """Merges both edits of `base`; None if they changed the same key or step, or the list of steps."""
    try:
        keys = {**mine, **theirs}
        table = {key: _either(base.get(key), mine.get(key), theirs.get(key), inside=key == "steps") for key in keys}
    except _Clash:
        return None
    return {key: value for key, value in table.items() if value is not None}


def _either(base: Any, mine: Any, theirs: Any, *, inside: bool = False) -> Any:
    if _same(base, mine) or _same(mine, theirs):
        return theirs
    if _same(base, theirs):
        return mine
    if inside and len({tuple(step["name"] for step in steps or ()) for steps in (base, mine, theirs)}) == 1:
        return [_either(*steps) for steps in zip(base, mine, theirs, strict=True)]
    raise _Clash


def _same(one: Any, other: Any) -> bool:
    return same({"": one}, {"": other})
