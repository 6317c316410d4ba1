"""The one way that a value becomes terminal text. The engine casts it to text first, so every digit stays."""

from __future__ import annotations

import re
from collections.abc import Sequence

from flowlets.model.secrets import redact

NULL = "∅"

# Controls, line and paragraph separators, the marks that reorder text, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, keep_lines: bool = False) -> str:
    """Make visible every character that a terminal would act on."""
    return _UNSAFE.sub(lambda found: found[0] if keep_lines and found[0] in "\n\t" else _picture(found[0]), text)


def cell_text(value: str | None) -> str:
    return NULL if value is None else printable(value)


def shown(value: object, most: int = 80) -> str:
    """Quote a value for a message."""
    if value is None:
        return "NULL"
    text = str(value).lower() if isinstance(value, bool) else redact(str(value))
    text = printable(text if len(text) <= most else text[: most - 1] + "…")
    return f"'{text}'" if isinstance(value, str) else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("ch") else "s")


def duration(seconds: float) -> str:
    """Write a length of time roughly, in the largest unit that suits it."""
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= 2 * length:
            return counted(int(seconds // length), unit)
    return f"{seconds:.1f} s"


def _picture(character: str) -> str:
    code = ord(character)
    return chr(0x2400 + code) if code < 0x20 else "␡" if code == 0x7F else f"\\u{code:04x}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Join the first few names, and count the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
