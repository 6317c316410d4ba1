"""Reads CSV and NDJSON as lines, and splits them in SQL. Spark's readers repair, round or drop what does not fit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from flowlets.engines.spark.translate.functions.documents import marked
from flowlets.engines.spark.translate.reading import is_json
from flowlets.engines.spark.translate.sources import FILE, HadoopPath, read_exactly
from flowlets.engines.spark.translate.tables import select_list
from flowlets.engines.spark.translate.types import spark_type, struct_of
from flowlets.engines.spark.translate.values import NotPortable, each, matches, name, once, quoted
from flowlets.ir.relation import OrderKey
from flowlets.model.source import Source
from flowlets.model.tables import HIDDEN, ORDINAL, Column
from flowlets.model.types import is_list, is_nested, item_type, struct_fields

# Text has no row numbers, so its rows are ordered by their file and block, then within the block.
ORDER = (OrderKey(f"{HIDDEN}block", "BIGINT"), OrderKey(ORDINAL, "BIGINT"))
OPEN_QUOTE = "a quote is not closed, or text follows it"

_CONTAINER = r"(?s)[{\[].*"
_QUOTED = r'"(?:[^"]++|"")*+"'
_HEADER_RULE = "each file must start with the same header, and have it only once"


class _Cell(NamedTuple):
    value: str
    misfit: str  # true if there is something in the cell, and `value` is not it


@dataclass(frozen=True)
class TextFiles:
    location: HadoopPath
    source: Source
    columns: Sequence[Column]  # in the order of the files
    zone: str
    delimiter: str | None  # None for NDJSON
    whole: bool = False  # each file is read in one piece, since its cells hold line breaks

    def rows(self) -> str:
        """Select the typed rows. The files must have passed `survey`, unless errors are rejected."""
        cells = [(column.name, cell.value) for column, cell in zip(self.columns, self._cells(), strict=True)]
        cells += zip((key.name for key in ORDER), ("block", "number"), strict=True)
        fits = f" AND {self._error()} IS NULL" if self.source.on_error == "reject" else ""
        return f"SELECT {select_list(cells)} FROM ({self._records()}) WHERE NOT blank AND NOT {self._is_header()}{fits}"

    def guard(self) -> str:
        """Write a statement that fails where a survey would stop the run."""
        stops = "open OR head IS NOT NULL" if self.source.on_error == "reject" else "true"
        message = "concat(file, ': ', coalesce(head, 'a row does not fit [columns], or a cell holds a line break'))"
        return f"SELECT raise_error({message}) FROM ({self.survey()}) WHERE {stops}"

    def survey(self) -> str:
        """Select each file with errors: its name, their count, whether a quote is open, and its header's error."""
        judged = (
            f"SELECT file, block, number, {self._is_header()} AS header, {self._error()} AS fault "
            f"FROM ({self._records()}) WHERE NOT blank"
        )
        heads = "count_if(header) = 1 AND min_by(header, struct(block, number))" if self._has_header else "true"
        return (
            f"SELECT file, count_if(fault IS NOT NULL AND NOT header) AS faults, "
            f"bool_or(fault <=> {quoted(OPEN_QUOTE)}) AS open, if({heads}, NULL, '{_HEADER_RULE}') AS head "
            f"FROM ({judged}) GROUP BY file HAVING faults > 0 OR head IS NOT NULL ORDER BY file"
        )

    def rejects(self) -> str:
        """Select the file, line, text and reason of each bad row. Only files with an error are numbered."""
        judged = (
            f"SELECT file, block, number, text, if(blank OR {self._is_header()}, NULL, {self._error()}) AS reason "
            f"FROM ({self._records()})"
        )
        breaks = "regexp_count(text, '\\n')" if self.whole else "0"
        line = f"sum(1 + {breaks}) OVER (PARTITION BY file ORDER BY block, number) - {breaks}"
        numbered = f"SELECT *, {line} AS line, min(block) OVER (PARTITION BY file) AS start FROM ({judged})"
        return (
            f"SELECT file, line, text, reason, start + line AS {name(ORDINAL)} "
            f"FROM ({numbered}) WHERE reason IS NOT NULL"
        )

    @property
    def _has_header(self) -> bool:
        return bool(self.delimiter and self.source.header)

    def _records(self) -> str:
        """Select each record with its cells. The number keeps Spark from splitting the text for every condition."""
        location, text = self.location, "f.value"
        table = location.table("text", wholetext="true") if self.whole else location.table("text")
        if self.whole:
            mark = re.escape(self.delimiter or "")
            cell = rf"(?:{_QUOTED})?+[^{mark}\r\n]*+"
            pattern = quoted(rf"(?:\A\x{{feff}})?+({cell}(?:{mark}{cell})*+)(?:\r\n?|\n|\z)")
            table, text = f"{table} LATERAL VIEW explode(regexp_extract_all(f.value, {pattern})) r AS record", "record"
        if self.delimiter:
            mark = re.escape(self.delimiter)
            pattern = quoted(rf'\G({_QUOTED}|[^{mark}"][^{mark}]*+|){mark}')
            cells = (
                f"""if(contains({text}, '"'), regexp_extract_all({text} || {quoted(self.delimiter)}, {pattern}), """
                f"split({text}, {quoted(mark)}))"
            )
            blank = f"trim(BOTH {quoted(self.delimiter)} FROM {text}) = ''"
        else:
            cells, blank = f"from_json({marked(text)}, 'map<string,string>')", f"trim({text}) = ''"
        block = location.position("f._metadata.file_block_start")
        return (
            f"SELECT {location.hint()}{FILE} AS file, {block} AS block, monotonically_increasing_id() AS number, "
            f"{text} AS text, {blank} AS blank, {cells} AS cells FROM {table}"
        )

    def _is_header(self) -> str:
        if not self._has_header:
            return "false"
        same = (
            f"lower(trim({_unquoted(f'get(cells, {at})')})) <=> lower({quoted(column.name)})"
            for at, column in enumerate(self.columns)
        )
        return f"({' AND '.join(same)})"

    def _error(self) -> str:
        errors = {"NOT is_valid_utf8(text)": quoted("the text is not UTF-8")}
        if self.delimiter:
            count = len(self.columns)
            errors[f"array_join(cells, {quoted(self.delimiter)}) <> text"] = quoted(OPEN_QUOTE)
            errors[f"array_size(cells) <> {count}"] = (
                f"concat('the row has ', array_size(cells), ' cells, not {count}')"
            )
        else:
            errors[f"cells IS NULL OR NOT {is_json('text')}"] = quoted("the line is not a JSON object")
            errors[_has_other_keys("cells", self.columns)] = quoted("a key is repeated, or is not under [columns]")
        for column, cell, raw in zip(self.columns, self._cells(), self._raw_cells(), strict=True):
            wanted = quoted(f"' in the column {column.name!r} does not fit its declared type {column.type}")
            shown = _unquoted(raw) if self.delimiter else f"trim(BOTH '=' FROM {raw})"
            errors[cell.misfit] = rf"concat('\'', left({shown}, 80), {wanted})"
        return f"CASE {' '.join(f'WHEN {test} THEN {reason}' for test, reason in errors.items())} END"

    def _raw_cells(self) -> list[str]:
        if self.delimiter:
            return [f"get(cells, {at})" for at in range(len(self.columns))]
        return [_entry("cells", column.name) for column in self.columns]

    def _cells(self) -> list[_Cell]:
        read = self._csv_cell if self.delimiter else self._json_cell
        return [read(raw, column.type) for raw, column in zip(self._raw_cells(), self.columns, strict=True)]

    def _csv_cell(self, raw: str, to: str) -> _Cell:
        if is_nested(to):
            raise NotPortable(f"reading {to} from CSV", "declare the column as VARCHAR")
        return self._scalar(_unquoted(f"nullif({raw}, '')"), to)

    def _scalar(self, text: str, to: str) -> _Cell:
        text = text if to == "VARCHAR" else f"nullif(trim({text}), '')"
        if self.source.nulls:
            text = f"if({text} IN ({', '.join(map(quoted, self.source.nulls))}), NULL, {text})"
        value = read_exactly(text, to, self.zone, self.source.date_format)
        return _Cell(value, "false" if to == "VARCHAR" else f"({text} IS NOT NULL AND {value} IS NULL)")

    def _json_cell(self, raw: str, to: str) -> _Cell:
        """Read one cell from `raw`, which is marked JSON."""
        raw = f"nullif({raw}, 'null=')"
        if to == "JSON":
            raise NotPortable("reading a JSON column from NDJSON", "declare it as a STRUCT or a list")
        if not is_nested(to):
            text = f"if(startswith({raw}, '='), substring({raw}, 2), trim(TRAILING '=' FROM {raw}))"
            cell = self._scalar(text, to)
            return cell._replace(misfit=f"({cell.misfit} OR {matches(raw, _CONTAINER)})")
        if is_list(to):
            items = f"from_json({raw}, 'array<string>')"
            value = each("transform", items, lambda x: self._json_cell(x, item_type(to)).value)
            misfit = each("exists", items, lambda x: self._json_cell(x, item_type(to)).misfit)
            return _Cell(value, f"(NOT startswith({raw}, '[') OR {misfit})")
        fields, entries = struct_fields(to), f"from_json({raw}, 'map<string,string>')"

        def cells(x: str) -> dict[str, _Cell]:
            return {key: self._json_cell(_entry(x, key), held) for key, held in fields}

        value = once(entries, lambda x: struct_of({key: cell.value for key, cell in cells(x).items()}))
        misfit = once(
            entries, lambda x: " OR ".join([_has_other_keys(x, fields), *(c.misfit for c in cells(x).values())])
        )
        return _Cell(
            f"CAST(if({raw} IS NULL, NULL, {value}) AS {spark_type(to)})", f"(NOT startswith({raw}, '{{') OR {misfit})"
        )


def _entry(entries: str, key: str) -> str:
    return f"try_element_at({entries}, {quoted('=' + key)})"


def _has_other_keys(entries: str, columns: Sequence[Column]) -> str:
    known = ", ".join(quoted("=" + column.name) for column in columns)
    return f"size({entries}) > size(array_intersect(map_keys({entries}), array({known})))"


def _unquoted(cell: str) -> str:
    return f"""if(startswith({cell}, '"'), replace(substring({cell}, 2, length({cell}) - 2), '""', '"'), {cell})"""
