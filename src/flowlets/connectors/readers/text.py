"""Decodes a file's bytes to text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress

from flowlets.connectors.readers.files import DataFile
from flowlets.model.display import shown
from flowlets.model.errors import Ambiguous, FlowletsError, Location, TooLarge

UTF_8, WESTERN = "utf-8", "cp1252"
LONGEST_ROW = 32_000_000  # characters

_FIRST_CHUNK, _CHUNK = 1 << 16, 1 << 20
_SET_IT = 'set encoding, for example encoding = "cp1251" or "shift_jis"'
_CODE_PAGES = ("cp1250", "cp1251", "cp1254", "cp1257", "mac_roman", "cp850", "shift_jis", WESTERN)
# What other code pages look like in Windows-1252: what comes before a character, the character, and what follows.
_SIGNS = (
    ("", "\ufffdŸýÝþÞðÐ", ""),  # undefined; Polish and Turkish
    ("", "À-ÿ", r"[À-ÿ]{2}"),  # another alphabet
    ("", r"^\0-\x7f", r"[^\0-\x7f](?:.?[^\0-\x7f]{2}){3}"),  # two bytes for each letter
    ("", "ÃÂ", r"[\xa0-¿]"),  # UTF-8 among the rest
    ("", "¹³¯¾¼¶¦¬ªÈÌ", "[a-zà-ÿ]"),
    ("", "£", r"[aeouóê¹]\w"),
    ("[aeiouó]", "³", ""),
    ("[a-z]", "¿ŠŽ‚", ""),
    ("[A-Za-z]", "„”ƒ†‡ˆ‰‹º", "[a-z]"),
    ("", "œŒ", "(?![uUiI])"),
    ("", "ñ", "(?![aeiouáéíóú])"),
    ("", "õ", "(?!e)"),
    ("", "ìòù", "[a-z]"),
    ("", "è", "[aiouíá]"),
    ("", "ø", "[áéíì]"),
    ("i", "æ", r"\b"),
)
_NOT_WESTERN = re.compile(
    rf"[^\0-\x7f](?:{'|'.join(f'(?<={before}[{characters}]){after}' for before, characters, after in _SIGNS)})"
)


def encoding_of(file: DataFile, declared: str | None, *, whole: bool = False) -> str:
    """Find a file's encoding, from its start or, with `whole`, from the first part of it that is not UTF-8."""
    if declared:
        try:
            "".encode(declared)
            name = codecs.lookup(declared).name
        except (LookupError, ValueError):
            fix = 'use a name such as "utf-8", "utf-16" or "cp1252"'
            raise FlowletsError(f"unknown encoding {declared!r}", fix, Location(keys=("encoding",))) from None
        with file.open() as stream:
            is_marked = stream.read(3) == codecs.BOM_UTF8
        return UTF_8 if is_marked or name == "utf-8-sig" else name
    decoder, beyond_ascii = codecs.getincrementaldecoder(UTF_8)(), False
    with file.open() as stream:
        data = stream.read(_FIRST_CHUNK)
        if _is_wide(data[:200]):
            return _wide_encoding(file, data)
        while data:
            try:
                beyond_ascii |= not decoder.decode(data, len(data) < _FIRST_CHUNK).isascii()
            except UnicodeDecodeError:
                if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    return "utf-16"
                # Damaged UTF-8 is refused at the damage: as another encoding, all its other accents would be garbled.
                odd = data.decode(errors="replace")
                if beyond_ascii or len(re.findall("[^\0-\x7f\ufffd]", odd)) >= odd.count("\ufffd"):
                    return UTF_8
                while data:
                    _require_western(file, data)
                    data = stream.read(_CHUNK) if whole else b""
                return WESTERN
            data = stream.read(_CHUNK) if whole else b""
    return UTF_8


def chunks(file: DataFile, encoding: str) -> Iterator[str]:
    """The file's text, without its byte-order mark and with its line ends as they are."""
    decoder, line, size = codecs.getincrementaldecoder(encoding)(), 1, _FIRST_CHUNK
    with file.open() as stream:
        while True:
            data = stream.read(size)
            try:
                text = decoder.decode(data, not data)
            except UnicodeError as error:
                line += data[: getattr(error, "start", 0)].count(b"\n")
                cause = f"the text is not in the encoding {encoding}"
                raise FlowletsError(cause, f"correct that line, or {_SET_IT}", file.at(line)) from None
            if not data:
                return
            yield text.removeprefix("\ufeff") if size == _FIRST_CHUNK else text
            line, size = line + text.count("\n"), _CHUNK


def line_ends(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def longer(length: int) -> int:
    """How much text to look at next, when a row does not end within `length`."""
    return max(length + 1, min(4 * length, LONGEST_ROW + 2))


def row_too_long(place: Location) -> TooLarge:
    cause = f"the row is longer than the limit of {LONGEST_ROW:,} characters"
    return TooLarge(cause, "look for a quote or a bracket that is left open", place)


def _is_wide(start: bytes) -> bool:
    """Whether text is UTF-16 or UTF-32, which have NULs between their letters, not just after the last."""
    return start.rstrip(b"\0").count(0) > len(start.rstrip(b"\0")) // 4


def _wide_encoding(file: DataFile, data: bytes) -> str:
    from charset_normalizer import from_bytes

    wide = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
    best = from_bytes(data, cp_isolation=wide, threshold=10.0, preemptive_behaviour=False).best()
    if best is None:
        raise FlowletsError("the file is not UTF-8, UTF-16 or Windows-1252 text", _SET_IT, file.at())
    return codecs.lookup(best.encoding).name


def _require_western(file: DataFile, data: bytes) -> None:
    """Any bytes are some text in Windows-1252, so ask where they spell what no Western language would."""
    found = _NOT_WESTERN.search(data.decode(WESTERN, "replace"))
    if not found:
        return
    before = re.split(rb"[\0- ,;\"|]", data[max(0, found.start() - 20) : found.start()])[-1]
    word = before + re.split(rb"[\0- ,;\"|]", data[found.start() : found.start() + 20])[0]
    readings: dict[str, str] = {}
    for encoding in _CODE_PAGES:
        with suppress(UnicodeDecodeError):
            readings.setdefault(shown(word.decode(encoding)), encoding)
    choices = {encoding: text for text, encoding in readings.items()}
    cause = f"the file is not UTF-8, and {shown(word.decode(WESTERN, 'replace'))} does not look like Windows-1252"
    fix = "set " + ", or ".join(f'encoding = "{encoding}" for {text}' for encoding, text in choices.items())
    raise Ambiguous(cause, f"{fix}, or any other of Python's codecs", file.at(), "encoding", choices)
