"""Finds the total that a spreadsheet has under its rows. Read as one more row, it would double every sum."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from flowlets.connectors.readers.header import filled, is_value
from flowlets.connectors.readers.reader import Reader
from flowlets.model.display import shown
from flowlets.model.names import quote_text

_LABEL = re.compile(r"(?i)(grand |sub)?(totals?|sum)\s?:?|(gesamt)?summe:?|gesamt:?|totaal|totale|somme|合計|合计")
_MOST_CHECKED = 8  # columns

Row = Mapping[int, str | None]  # by field


def set_totals_aside(reader: Reader) -> None:
    """A file's last row is left out if it says that it is a total, is one, and could not be a row like the others."""
    context = reader.context
    labelled = {file: (row, at) for file, row in reader.last_rows().items() if (at := _label(row)) is not None}
    if context.source.keep_total or not labelled:
        return
    rows = {file: row for file, (row, _) in labelled.items()}
    numbers = {at for row in rows.values() for at, cell in row.items() if re.search("[1-9]", cell or "")}
    measures = [(at, mark) for at in sorted(numbers)[-_MOST_CHECKED:] for mark in ".,"]
    sums = "".join(f", fsum({_number_sql(f'c{at}', mark)})" for at, mark in measures)
    odd = " ".join(f"WHEN {file} THEN {_stands_out(row, label)}" for file, (row, label) in labelled.items())
    query = f"SELECT file, count(*), count_if({_is_one_of(rows)}), CASE file {odd} END{sums} FROM ({reader.rows()})"
    found = {file: rest for file, *rest in context.cursor.execute(f"{query} GROUP BY file").fetchall()}
    totals = {}
    for file, (row, label) in labelled.items():
        count, alike, stands_out, *added = found.get(file, (0, 0, False))
        text, name = shown(row[label]) if filled([row[label]]) else "which has no label", context.files[file].name
        pairs = zip(measures, added, strict=False)
        if count <= 2:
            continue
        is_sum = alike == 1 and any(_is_half(row.get(at), mark, both) for (at, mark), both in pairs)
        has_label = bool(filled([row[label]]))
        if is_sum and ((stands_out and has_label) or context.source.keep_total is False):
            totals[file] = row
            text = f"skipped the last row, {text}, the sum of the others; keep_total = true keeps it"
            context.notice(text, name, {"keep_total": True})
        elif is_sum:
            text = f"the last row, {text}, may be the total of the others; keep_total = false skips it"
            context.notice(text, name, {"keep_total": False})
        elif has_label:
            context.notice(f"the last row, {text}, is not the sum of the others, so it is read like them", name)
    if totals:
        reader.blank_out(_is_one_of(totals), len(totals))


def _stands_out(row: Row, label: int) -> str:
    """SQL over a file: only this row has a word among numbers or dates, or a gap that the others fill."""
    others = f"count(c{label}) - 1"
    gaps = [at for at, cell in row.items() if not filled([cell])][:_MOST_CHECKED]
    counts = [f"count_if(regexp_full_match(c{label}, '[0-9 ./:T-]+'))", *(f"count_if(c{at} <> '')" for at in gaps)]
    return f"greatest({', '.join(counts)}) >= {others}"


def _label(row: Row) -> int | None:
    """The field that calls a row a total, or the empty first one of a row that has only numbers."""
    first = next((at for at, cell in row.items() if filled([cell])), None)
    if first is None:
        return None
    if _LABEL.fullmatch(filled([row[first]])[0]):
        return first
    start = next(iter(row))
    return start if start != first and all(map(is_value, filled(list(row.values())))) else None


def _is_one_of(rows: Mapping[int, Row]) -> str:
    fields = sorted({at for row in rows.values() for at in row})
    keys = (",".join([str(file), *((row.get(at) or "").strip(" ") for at in fields)]) for file, row in rows.items())
    key = ", ',', ".join(["file", *(f"trim(c{at}, ' ')" for at in fields)])
    return f"list_contains([{', '.join(map(quote_text, keys))}], concat({key}))"


def _number_sql(cell: str, mark: str) -> str:
    return f"TRY_CAST(replace(regexp_replace({cell}, '[^0-9{mark}-]', '', 'g'), ',', '.') AS DOUBLE)"


def _is_half(cell: str | None, mark: str, with_total: float | None) -> bool:
    digits = re.sub(f"[^0-9{mark}-]", "", cell or "").replace(",", ".")
    if not with_total or not re.fullmatch(r"-?\d+(\.\d+)?", digits):
        return False
    fraction = digits.partition(".")[2]
    rounding = 1.5 * 10 ** -len(fraction) if len(fraction) > 1 else 0
    return math.isclose(2 * float(digits), with_total, rel_tol=1e-12, abs_tol=rounding)
