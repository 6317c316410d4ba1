"""What stands before, between and after the lines of a text format."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from flowlets.model.tables import Column

DELIMITERS = {"csv": ",", "tsv": "\t"}


def framed(columns: Sequence[Column], batches: Iterable[list[str]], format: str) -> Iterator[bytes]:
    """Yield one chunk for each batch of lines; the first also holds the head, and the last the end."""
    pending, count = _head(columns, format), 0
    for lines in batches:
        if count:
            yield pending.encode()
            pending = ""
        if format == "json":
            pending += (",\n" if count else "\n") + ",\n".join(lines)
        else:
            pending += "\n".join(lines) + "\n"
        count += len(lines)
    yield (pending + (f'\n],"rows":{count}}}\n' if format == "json" else "")).encode()


def needs_quotes(delimiter: str, columns: int) -> str:
    """Return a pattern for the CSV fields to quote. Quotes keep empty text apart from NULL, and # from a comment."""
    others = ",;|\t" if columns == 1 else ""  # else a reader would take one of these for the delimiter
    return f'^$|["#\r\n{delimiter}{others}]'


def csv_lines(rows: Iterable[Iterable[str | None]], delimiter: str, columns: int) -> list[str]:
    is_quoted = re.compile(needs_quotes(delimiter, columns)).search

    def field(text: str | None) -> str:
        return "" if text is None else '"' + text.replace('"', '""') + '"' if is_quoted(text) else text

    return [delimiter.join(map(field, row)) for row in rows]


def json_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _head(columns: Sequence[Column], format: str) -> str:
    if delimiter := DELIMITERS.get(format):
        return csv_lines([(column.name for column in columns)], delimiter, len(columns))[0] + "\n"
    if format == "json":
        meta = ",".join(f'{{"name":{json_text(name)},"type":{json_text(type)}}}' for name, type in columns)
        return f'{{"meta":[{meta}],"data":['
    return ""
