"""Writes an xlsx file of one sheet. DuckDB writes the XML of each row."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from flowlets.connectors.writers.encoders import plain
from flowlets.model.errors import TooLarge
from flowlets.model.names import quote_text
from flowlets.model.tables import Column
from flowlets.model.types import decimal_scale, is_float

MOST_ROWS = 1_048_575  # below the header
MOST_COLUMNS = 16_384
MOST_CHARACTERS = 32_767
_DIGITS = 15  # a spreadsheet keeps no more of a number
_OTHER_FORMATS = "write CSV or Parquet instead"

_NOT_IN_XML = [*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF]
_NOT_IN_XML_PATTERN = r"[\x00-\x08\x0b\x0c\x0e-\x1f" + "\ufffe\uffff]"
_LIKE_A_CODE = "_(x[0-9A-Fa-f]{4})"  # without the last _, which may start the next one or be written for a control
_BOLD, _DATE, _TIMESTAMP = 1, 2, 3  # positions in the styles below
_TEXT = '<c t="inlineStr"{}><is><t xml:space="preserve">', "</t></is></c>"

_OPEN = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_OPEN}/spreadsheetml/2006/main"'
_RELATIONS = f"{_OPEN}/officeDocument/2006/relationships"
_KIND = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_LINKS = f'<Relationships xmlns="{_OPEN}/package/2006/relationships">{{}}</Relationships>'
_PARTS = {
    "[Content_Types].xml": f'<Types xmlns="{_OPEN}/package/2006/content-types">'
    '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    f'<Override PartName="/xl/workbook.xml" ContentType="{_KIND}.sheet.main+xml"/>'
    f'<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{_KIND}.worksheet+xml"/>'
    f'<Override PartName="/xl/styles.xml" ContentType="{_KIND}.styles+xml"/></Types>',
    "_rels/.rels": _LINKS.format(f'<Relationship Id="a" Type="{_RELATIONS}/officeDocument" Target="xl/workbook.xml"/>'),
    "xl/_rels/workbook.xml.rels": _LINKS.format(
        f'<Relationship Id="a" Type="{_RELATIONS}/worksheet" Target="worksheets/sheet1.xml"/>'
        f'<Relationship Id="b" Type="{_RELATIONS}/styles" Target="styles.xml"/>'
    ),
    "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONS}">'
    '<sheets><sheet name="rows" sheetId="1" r:id="a"/></sheets></workbook>',
    "xl/styles.xml": f'<styleSheet {_MAIN}><numFmts><numFmt numFmtId="164" formatCode="yyyy-mm-dd"/>'
    '<numFmt numFmtId="165" formatCode="yyyy-mm-dd hh:mm:ss"/></numFmts>'
    '<fonts><font><sz val="11"/><name val="Calibri"/></font>'
    '<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>'
    '<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/><xf fontId="1" applyFont="1"/>'
    '<xf numFmtId="164" applyNumberFormat="1"/><xf numFmtId="165" applyNumberFormat="1"/></cellXfs>'
    '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>',
}


def row_xml(columns: Sequence[Column]) -> str:
    cells = (f"coalesce({_cell(value, column)}, '<c/>')" for value, column in zip(plain(columns), columns, strict=True))
    return f"concat('<row>', {', '.join(cells)}, '</row>')"


def write(columns: Sequence[Column], batches: Iterable[list[str]], path: Path) -> None:
    if len(columns) > MOST_COLUMNS:
        raise TooLarge(f"an xlsx sheet holds at most {MOST_COLUMNS:,} columns", _OTHER_FORMATS)
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, xml in _PARTS.items():
            archive.writestr(ZipInfo(name), xml)
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            sheet.write(_head(columns).encode())
            count = size = 0
            for lines in batches:
                if (count := count + len(lines)) > MOST_ROWS:
                    raise TooLarge(f"an xlsx sheet holds at most {MOST_ROWS:,} rows", _OTHER_FORMATS)
                if (size := size + len(chunk := "".join(lines).encode())) > 2 * 10**9:
                    raise TooLarge("an xlsx sheet holds at most 2 GB", _OTHER_FORMATS)
                sheet.write(chunk)
            sheet.write(b"</sheetData></worksheet>")


def _head(columns: Sequence[Column]) -> str:
    widths = "".join(
        f'<col min="{position}" max="{position}" width="{_width(column)}" customWidth="1"/>'
        for position, column in enumerate(columns, 1)
    )
    cells = "".join(_TEXT[0].format(f' s="{_BOLD}"') + _escaped_name(name) + _TEXT[1] for name, _ in columns)
    frozen = '<sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" state="frozen"/></sheetView>'
    return f"<worksheet {_MAIN}><sheetViews>{frozen}</sheetViews><cols>{widths}</cols><sheetData><row>{cells}</row>"


def _escaped_name(name: str) -> str:
    if len(name.encode("utf-16-le")) > 2 * MOST_CHARACTERS:
        raise TooLarge(
            f"a column's name has more than {MOST_CHARACTERS:,} characters, the most in xlsx", _OTHER_FORMATS
        )
    safe = escape(re.sub(_LIKE_A_CODE, r"_x005F_\1", name), quote=False).replace("\r", "&#13;")
    return re.sub(_NOT_IN_XML_PATTERN, lambda found: _coded(ord(found[0])), safe)


def _width(column: Column) -> int:
    return min(max(len(column.name) + 2, 20 if column.type.startswith("TIMESTAMP") else 14), 60)


def _cell(value: str, column: Column) -> str:
    """Return the SQL of a cell's XML. A value that a spreadsheet would change is written as text."""
    text = f"CAST({value} AS VARCHAR)"
    if column.type == "BOOLEAN":
        return f"""'<c t="b"><v>' || CAST({value} AS INTEGER) || '</v></c>'"""
    if is_float(column.type):
        fits, opening, number = f"isfinite({value})", "<c>", text
    elif decimal_scale(column.type) is not None:
        fits, opening, number = f"length(trim(replace({text}, '.', ''), '-0')) <= {_DIGITS}", "<c>", text
        fits += f" AND abs(CAST({value} AS DOUBLE)) < 1e{_DIGITS}"
    elif column.type in ("DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"):
        # Spreadsheets count a 29 February 1900, and keep milliseconds.
        fits = f"year({value}) BETWEEN 1901 AND 9999 AND length({text}) <= length('2000-01-01 00:00:00.000')"
        opening = f'<c s="{_DATE if column.type == "DATE" else _TIMESTAMP}">'
        number = f"(epoch_ms({value}) / 86400000 + 25569)"
    else:
        return _text_cell(_escaped(text, column.name))
    return f"if({fits}, '{opening}<v>' || {number} || '</v></c>', {_text_cell(text)})"


def _text_cell(text: str) -> str:
    return f"'{_TEXT[0].format('')}' || {text} || '{_TEXT[1]}'"


def _escaped(text: str, name: str) -> str:
    safe = f"regexp_replace({text}, '{_LIKE_A_CODE}', '_x005F_\\1', 'g')"
    for character, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\r", "&#13;")):
        safe = f"replace({safe}, '{character}', '{entity}')"
    coded = safe
    for code in _NOT_IN_XML:
        coded = f"replace({coded}, chr({code}), '{_coded(code)}')"
    too_long = f"{name!r} has text of more than {MOST_CHARACTERS:,} characters, the most in xlsx: {_OTHER_FORMATS}"
    # A spreadsheet counts UTF-16 units, of which an emoji takes two.
    units = rf"length(regexp_replace({text}, '[\x{{10000}}-\x{{10FFFF}}]', '..', 'g'))"
    return (
        f"CASE WHEN if(strlen({text}) > {MOST_CHARACTERS}, {units}, 0) > {MOST_CHARACTERS}"
        f" THEN error({quote_text(too_long)})"
        f" WHEN regexp_matches({text}, '{_NOT_IN_XML_PATTERN}') THEN {coded} ELSE {safe} END"
    )


def _coded(code: int) -> str:
    return f"_x{code:04X}_"
