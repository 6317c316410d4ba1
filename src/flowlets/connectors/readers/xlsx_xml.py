"""Finds in a sheet's XML what calamine passes over: number formats, long whole numbers and formulas with no result."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple
from xml.etree import ElementTree

Position = tuple[int, int]  # the row and the column, from 0

# Built-in formats of East Asian versions of Excel, which calamine takes for numbers.
_ASIAN_TIMES = (32, 33)
_ASIAN_DATES = (*range(27, 32), *range(34, 37), *range(50, 59))
_BUILT_IN = {**dict.fromkeys(range(14, 18), "d"), 22: "d h", **dict.fromkeys(_ASIAN_DATES, "d")}
_BUILT_IN |= dict.fromkeys(_ASIAN_TIMES, "h")

_ZERO_PADDED = re.compile(r"(00+)(?:;.*)?")
_LITERALS = re.compile(r'"[^"]*"|\\.|[_*].|\[(?![hms]+\])[^\]]*\]')
_ROW_NUMBER = re.compile(rb"""[^>]*?\sr\s*=\s*["'](\d+)""")
_CELL_NAME = re.compile(rb"""[^>]*?\sr\s*=\s*["']([A-Za-z]+)(\d+)""")
_ATTRIBUTES = rb"(?:\s[^>]*)?"
_IS_NUMBER = rb"""(?![^>]*\st\s*=\s*["'][^n])"""


class _Format(NamedTuple):
    kind: Literal["padded", "date", "timestamp", "time"]
    width: int = 0
    is_known: bool = True  # to calamine


class XlsxParts:
    """The XML parts of an xlsx file."""

    def __init__(self, parts: Mapping[str, bytes]) -> None:
        self._parts = {name.lower().replace("\\", "/"): content for name, content in parts.items()}
        path = _by_kind(self._links(""), "officeDocument") or "xl/workbook.xml"
        book, links = self._tree(path), self._links(path)
        self._sheets = {
            sheet.attrib["name"]: links[link][1]
            for sheet in book.iterfind(".//{*}sheet")
            for key, link in sheet.items()
            if key.endswith("}id") and link in links
        }
        is_1904 = any(options.get("date1904") in ("1", "true") for options in book.iterfind("{*}workbookPr"))
        self._epoch = datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 30)
        self._formats = _formats(self._tree(_by_kind(links, "styles") or "xl/styles.xml"))

    def sheet(self, name: str) -> bytes:
        return self._read(self._sheets[name])

    def inspect(self, xml: bytes) -> tuple[dict[Position, object], list[Position]]:
        """Give the values of a sheet's cells that calamine gets wrong, and the formulas that were never calculated."""
        found = re.search(rb"<(\w+:)?sheetData\b", xml)
        prefix = (found and found[1]) or b""
        values: dict[Position, object] = {}
        others: dict[int, object] = {}  # by where the cell starts
        if re.search(rb"v>\s*-?\d{16}", xml):
            long_numbers = re.finditer(_tags(rb"<c" + _IS_NUMBER + _ATTRIBUTES + _value(rb"-?\d{16,}"), prefix), xml)
            others = {cell.start(): int(cell[1]) for cell in long_numbers}
        mend = lru_cache(4096)(self._mended)
        for cell in re.finditer(_tags(self._pattern(), prefix), xml) if self._formats else ():
            last = cell.lastindex or 0
            letters, row, style, number = cell.group(1, 2, last - 1, last)
            if row and cell.start() not in others:
                values[int(row) - 1, _column_number(letters)] = mend(style, number)
            else:
                others[cell.start()] = mend(style, number)
        starts = sorted(others)
        values |= zip(_positions(xml, prefix, starts), map(others.get, starts), strict=True)
        return values, list(_positions(xml, prefix, _without_result(xml, prefix)))

    def _pattern(self) -> bytes:
        """Match the cells whose values need mending. It captures a usual name, then the style and the value."""
        early = rb"-[^<]*|\d\d?(?:\.\d*)?|[\d.]+[eE]-\d+"  # calamine takes most of these days for times
        styles: dict[bytes, list[bytes]] = {}
        for style, (kind, _, is_known) in self._formats.items():
            numbers = {"padded": rb"\d+(?:\.0*)?", "timestamp": rb"\d+(?:\.0*)?|" + early}.get(kind, early)
            styles.setdefault(numbers if is_known else rb"[^<]+", []).append(b"%d" % style)
        cells = (rb"""(%b)["']%b[^>]*%b""" % (b"|".join(own), _IS_NUMBER, _value(text)) for text, own in styles.items())
        others = rb"""(?:\s++(?!s\s*=|t\s*=\s*["'][^n])[^\s>]++)*+"""  # attributes before the style, of a number
        return rb"""<c(?: r="([A-Z]++)(\d++)")?+%b\s++s\s*=\s*["'](?:%b)""" % (others, b"|".join(cells))

    def _mended(self, style: bytes, value: bytes) -> object:
        number, number_format = value.decode(), self._formats[int(style)]
        if number_format.kind == "padded":
            return number.partition(".")[0].zfill(number_format.width)
        days = float(number)
        if self._epoch.year == 1899 and 0 < days < 60:
            days += 1  # Excel counts a 29 February 1900
        try:
            moment = self._epoch + timedelta(milliseconds=round(days * 86_400_000))
        except OverflowError:
            return float(number)
        if number_format.kind == "time" or (self._epoch.year == 1899 and 0 <= float(number) < 1):
            return moment.time()  # Excel has no day 0
        return moment.date() if number_format.kind == "date" and moment.time() == time() else moment

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """Give the kind and the path of each part that this one names, by its id."""
        folder, name = posixpath.split(part)
        return {
            link.attrib["Id"]: (
                link.attrib["Type"],
                posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"]))[1:],
            )
            for link in self._tree(posixpath.join(folder, "_rels", f"{name}.rels"))
        }

    def _tree(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._read(path) or "<absent/>")

    def _read(self, path: str) -> bytes:
        return self._parts.get(path.lower().replace("\\", "/"), b"")


def _by_kind(links: dict[str, tuple[str, str]], kind: str) -> str | None:
    return next((path for own, path in links.values() if own.endswith(f"/{kind}")), None)


def _formats(styles: ElementTree.Element) -> dict[int, _Format]:
    """Find the cell styles whose number format changes what a number means."""
    own = {int(code.attrib["numFmtId"]): code.get("formatCode", "") for code in styles.iterfind("{*}numFmts/{*}numFmt")}
    found = {}
    for style, cell in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        number = int(cell.get("numFmtId", 0))
        code = own.get(number) or _BUILT_IN.get(number, "")
        letters = _LITERALS.sub("", code.lower()).partition(";")[0]
        is_known = number in own or number not in (*_ASIAN_DATES, *_ASIAN_TIMES)
        if padded := _ZERO_PADDED.fullmatch(code):
            found[style] = _Format("padded", len(padded[1]))
        elif re.search("[dy]", letters):
            found[style] = _Format("timestamp" if "h" in letters else "date", is_known=is_known)
        elif not is_known:
            found[style] = _Format("time", is_known=False)
    return found


def _value(number: bytes) -> bytes:
    """Match the rest of a cell after its attributes, and capture its value."""
    return rb"(?<!/)>\s*(?:<f\b[^>]*(?:/>|>[^<]*</f>)\s*)?<v>\s*(%b)\s*</v>" % number


def _without_result(xml: bytes, prefix: bytes) -> list[int]:
    """Find where the formulas start that have no value. That of one which gives text may be empty."""
    if b"<%bf" % prefix not in xml:
        return []
    formula = rb"<f\b[^>]*(?:/>|>[^<]*</f>)"
    cells = re.finditer(_tags(rb"<c(%b)>\s*%b\s*(<v\s*/>|<v>\s*</v>)?\s*</c>" % (_ATTRIBUTES, formula), prefix), xml)
    return [cell.start() for cell in cells if not (cell[2] and re.search(rb"""\st\s*=\s*["']str""", cell[1]))]


def _tags(pattern: bytes, prefix: bytes) -> bytes:
    """Give the tags in a pattern the sheet's namespace prefix."""
    return re.sub(rb"<(/?)(?=[cfv])", rb"<\1" + prefix, pattern)


def _positions(xml: bytes, prefix: bytes, starts: Iterable[int]) -> Iterator[Position]:
    """Tell where the cells are that start at these rising offsets. One that does not say follows the one before."""
    rows, cells = (re.compile(rb"<%b%b(?=[\s/>])" % (prefix, tag)) for tag in (b"row", b"c"))
    row = column = -1
    passed = 0
    for start in starts:
        if named := _CELL_NAME.match(xml, start):
            yield int(named[2]) - 1, _column_number(named[1])
            continue
        for tag in rows.finditer(xml, passed, start):
            numbered = _ROW_NUMBER.match(xml, passed := tag.end())
            row, column = int(numbered[1]) - 1 if numbered else row + 1, -1
        for tag in cells.finditer(xml, passed, start + len(prefix) + 3):
            named = _CELL_NAME.match(xml, passed := tag.end())
            column = _column_number(named[1]) if named else column + 1
        yield row, column


@lru_cache(4096)
def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + letter - ord("A") + 1
    return number - 1


def cell_name(position: Position) -> str:
    """Name a cell as a spreadsheet does, such as B7."""
    letters, column = "", position[1] + 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{position[0] + 1}"
