"""Finds which old item each item of an edited list comes from, so that it can keep its text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


def rearranged(
    texts: Sequence[str],
    old: Sequence[Any],
    new: Sequence[Any],
    edit: Callable[[str, Any, Any], str],
    write: Callable[[Any], str],
) -> list[str]:
    """The text of each new item: that of the old item that it comes from, wherever that stood."""
    return [
        write(item)
        if origin is None
        else texts[origin]
        if same(old[origin], item)
        else edit(texts[origin], old[origin], item)
        for item, origin in zip(new, _origins(old, new), strict=True)
    ]


def _origins(old: Sequence[Any], new: Sequence[Any]) -> list[int | None]:
    def alike(key: str) -> Callable[[Any, Any], bool]:
        return lambda a, b: isinstance(a, dict) and isinstance(b, dict) and key in a and a[key] == b.get(key)

    def renamed(a: Any, b: Any) -> bool:
        return isinstance(a, dict) and isinstance(b, dict) and "name" in a and len(old) == len(new)

    origins: list[int | None] = [None] * len(new)
    free = list(range(len(old)))
    for matches in (same, alike("name"), alike("op"), renamed):
        for position, item in enumerate(new):
            if origins[position] is None:
                origins[position] = found = next((index for index in free if matches(old[index], item)), None)
                free = [index for index in free if index != found]
    return origins


def same(old: Any, new: Any) -> bool:
    return bool(old == new) and repr(old) == repr(new)  # 1 is not true, nor 1.0; and the order of keys may matter
