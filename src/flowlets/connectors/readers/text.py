"""Decodes a file's bytes to text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator

from flowlets.connectors.readers.files import DataFile
from flowlets.model.errors import FlowletsError, Location, TooLarge

UTF_8 = "utf-8"
LONGEST_ROW = 32_000_000  # characters

_FIRST_CHUNK, _CHUNK = 1 << 16, 1 << 20
_SET_IT = 'set encoding, for example encoding = "cp1251" or "shift_jis"'


def encoding_of(file: DataFile, declared: str | None, *, whole: bool = False) -> str:
    """Find a file's encoding, from its start or, with `whole`, from the first part of it that is not UTF-8."""
    if declared:
        try:
            "".encode(declared)
            name = codecs.lookup(declared).name
        except (LookupError, ValueError):
            fix = 'use a name such as "utf-8", "utf-16" or "cp1252"'
            raise FlowletsError(f"unknown encoding {declared!r}", fix, Location(keys=("encoding",))) from None
        return UTF_8 if name == "utf-8-sig" else name
    decoder, beyond_ascii = codecs.getincrementaldecoder(UTF_8)(), False
    with file.open() as stream:
        data = stream.read(_FIRST_CHUNK)
        if _is_wide(data[:200]):
            return _detect(file, data, ["utf_16", "utf_32", "utf_16_le", "utf_16_be"])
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
                return _detect(file, data, ["cp1252"])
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
                raise FlowletsError(cause, f"mend that line, or {_SET_IT}", file.at(line)) from None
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


def _detect(file: DataFile, data: bytes, encodings: list[str]) -> str:
    from charset_normalizer import from_bytes

    best = from_bytes(data, cp_isolation=encodings, threshold=10.0, preemptive_behaviour=False).best()
    # Western text has an accent here and there; whole words of them are another alphabet.
    if best is None or (best.encoding == "cp1252" and re.search(rb"(?:[\x80-\xff]){5}|(?:[\x80-\xff]{2}.?){4}", data)):
        raise FlowletsError("the file is not UTF-8, UTF-16 or Windows-1252 text", _SET_IT, file.at())
    return codecs.lookup(best.encoding).name
