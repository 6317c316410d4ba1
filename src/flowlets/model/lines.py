"""Finds the line of a key in TOML or JSON text, which their parsers do not keep."""

from __future__ import annotations

import re
from collections import Counter

Path = tuple[str | int, ...]

_TOKEN = re.compile(
    r"""\#[^\n]* | \"{3}(?:\\.|[^\\])*?\"{3,5} | '{3}.*?'{3,5} | "(?:\\.|[^"\\\n])*" | '[^'\n]*'
      | [\[\]{},=:.\n] | [^\s\[\]{},=:."'\#]+""",
    re.VERBOSE | re.DOTALL,
)


def line_of(text: str, keys: Path) -> int | None:
    """The line of the deepest part of `keys` that the text holds."""
    offsets = offsets_in(text)
    for depth in range(len(keys), 0, -1):
        if keys[:depth] in offsets:
            return text.count("\n", 0, offsets[keys[:depth]]) + 1
    return None


def offsets_in(text: str) -> dict[Path, int]:
    """Where each key, table and list item starts."""
    return _Scanner(text).scan()


class _Scanner:
    def __init__(self, text: str) -> None:
        self._tokens = [token for token in _TOKEN.finditer(text) if not token[0].startswith("#")][::-1]
        self._offsets: dict[Path, int] = {}

    def scan(self) -> dict[Path, int]:
        table: Path = ()
        lengths: Counter[Path] = Counter()
        while self._skip("\n"):
            if self._peek() == "{":
                self._value(())
            elif self._peek() == "[":
                table = self._header(lengths)
            else:
                self._pair(table)
        return self._offsets

    def _peek(self) -> str:
        return self._tokens[-1][0] if self._tokens else ""

    def _skip(self, *separators: str) -> bool:
        while self._peek() in separators:
            self._tokens.pop()
        return bool(self._tokens)

    def _take_until(self, *ends: str) -> list[str]:
        words = []
        while self._tokens and self._peek() not in ends:
            words.append(self._tokens.pop()[0])
        return words

    def _header(self, lengths: Counter[Path]) -> Path:
        offset, words = self._tokens[-1].start(), self._take_until("\n")
        names = [word.strip("\"'") for word in words if word not in "[]."]
        path: Path = ()
        for depth, name in enumerate(names, 1):
            path = (*path, name)
            lengths[path] += words[:2] == ["[", "["] and depth == len(names)
            path = (*path, lengths[path] - 1) if lengths[path] else path
            self._offsets.setdefault(path, offset)
        return path

    def _pair(self, path: Path) -> None:
        offset = self._tokens[-1].start()
        for word in self._take_until("=", ":"):
            path = path if word == "." else (*path, word.strip("\"'"))
            self._offsets.setdefault(path, offset)
        self._skip("=", ":", "\n")
        self._value(path)

    def _value(self, path: Path) -> None:
        opening = self._tokens.pop()[0] if self._tokens else ""
        if opening not in ("[", "{"):
            self._take_until(",", "]", "}", "\n")
            return
        index = 0
        while self._skip(",", "\n") and self._peek() not in ("]", "}"):
            if opening == "{":
                self._pair(path)
            else:
                self._offsets[(*path, index)] = self._tokens[-1].start()
                self._value((*path, index))
                index += 1
        del self._tokens[-1:]
