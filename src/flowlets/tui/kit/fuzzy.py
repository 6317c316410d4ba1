"""Ranks names by how well they match, for filters, pickers and completion."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def ranked(
    query: str, items: Iterable[T], name: Callable[[T], str], detail: Callable[[T], str] | None = None
) -> list[T]:
    """The items whose name holds the letters of `query` in order, or whose detail holds its words; best first."""
    query = query.strip().casefold()
    if not query:
        return list(items)
    words = query.split()
    scattered = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, "".join(words))))

    def rank(item: T) -> int | None:
        text = name(item).casefold()
        if text.startswith(query):
            return 0 if text == query else 1
        if (at := text.find(query)) > 0:
            return 3 if text[at - 1].isalnum() else 2
        if all(word in text for word in words):
            return 4
        if detail and all(word in f"{text} {detail(item).casefold()}" for word in words):
            return 5
        return 6 if scattered.match(text) else None

    found = [(score, item) for item in items if (score := rank(item)) is not None]
    return [item for _, item in sorted(found, key=lambda pair: pair[0])]
