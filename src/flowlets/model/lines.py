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
_LONG_STRING = re.compile(r"""[^=\n]+=\s*(?:'{3}|"{3})(?P<skipped>\r?\n)?""")


def line_of(text: str, keys: Path, within: int | None = None) -> int | None:
    """Find the line of the deepest part of `keys` that the text holds. `within` is a line of its string, from 0."""
    offsets = offsets_in(text)
    for depth in range(len(keys), 0, -1):
        if (offset := offsets.get(keys[:depth])) is not None:
            line = text.count("\n", 0, offset) + 1
            if within is not None and (opening := _LONG_STRING.match(text, offset)):
                return line + bool(opening["skipped"]) + within
            return line
    return None


def offsets_in(text: str) -> dict[Path, int]:
    """Find where each key, table and list item starts."""
    return _Scanner(text).scan().offsets


def headers_in(text: str) -> dict[int, Path]:
    """List each [table] and [[table]] line, by where it starts."""
    return _Scanner(text).scan().headers


class _Scanner:
    def __init__(self, text: str) -> None:
        self._tokens = [token for token in _TOKEN.finditer(text) if not token[0].startswith("#")][::-1]
        self.offsets: dict[Path, int] = {}
        self.headers: dict[int, Path] = {}

    def scan(self) -> _Scanner:
        table: Path = ()
        lengths: Counter[Path] = Counter()
        while self._skip("\n"):
            if self._peek() == "{":
                self._value(())
            elif self._peek() == "[":
                table = self._header(lengths)
            else:
                self._pair(table)
        return self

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
            self.offsets.setdefault(path, offset)
        self.headers[offset] = path
        return path

    def _pair(self, path: Path) -> None:
        offset = self._tokens[-1].start()
        for word in self._take_until("=", ":"):
            path = path if word == "." else (*path, word.strip("\"'"))
            self.offsets.setdefault(path, offset)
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
                self.offsets[(*path, index)] = self._tokens[-1].start()
                self._value((*path, index))
                index += 1
        del self._tokens[-1:]
