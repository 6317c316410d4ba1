"""Ranks names by how well they match, for filters, pickers and completion."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

_FILLERS = ("a", "an", "the", "this", "my", "of", "to", "in", "for", "show")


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


def with_words(query: str, items: Iterable[T], name: Callable[[T], str], synonyms: Callable[[T], str]) -> list[T]:
    """Keep the items in which each word of `query` starts a word. Those with more of them in the name come first."""
    wanted = _words(query)

    def rank(item: T) -> tuple[int, bool] | None:
        own, others = _words(name(item)), _words(synonyms(item))
        elsewhere = [word for word in wanted if not _starts_one(word, own)]
        if not all(_starts_one(word, others) or (word in _FILLERS and len(wanted) > 1) for word in elsewhere):
            return None
        return len(elsewhere), not " ".join(own).startswith(" ".join(wanted))

    found = [(score, item) for item in items if (score := rank(item)) is not None]
    return [item for _, item in sorted(found, key=lambda pair: pair[0])] if wanted or not query.strip() else []


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _starts_one(word: str, words: list[str]) -> bool:
    return any(other.startswith(word) or word == f"{other}s" for other in words)
