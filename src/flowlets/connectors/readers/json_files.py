"""Finds how one JSON file's rows are laid out, and mends a copy where DuckDB cannot read it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

from flowlets.connectors.readers.context import ReadContext
from flowlets.connectors.readers.json_documents import Document, Layout, Scanner, error
from flowlets.connectors.readers.text import UTF_8, chunks, encoding_of
from flowlets.engines.duckdb.type_names import canonical_type
from flowlets.model.errors import FlowletsError
from flowlets.model.tables import Column
from flowlets.model.types import NULL_TYPE

_OBJECT_BYTES = 1 << 24  # DuckDB's own limit
_ENVELOPE = {'"meta"', '"data"', '"rows"', '"statistics"'}  # as Flowlets and ClickHouse write it


class JsonFile:
    def __init__(self, context: ReadContext, position: int) -> None:
        self._context, self.position, self._file = context, position, context.files[position]
        self._encoding = encoding_of(self._file, context.source.encoding)
        self._layout = self._find_layout()
        self.meta: list[Column] = []  # in a result that Flowlets wrote
        self._wrapper = self._find_wrapper()
        self._bad: set[int] = set()  # the positions of the rows that were set aside
        self.is_mended = False
        self.path, self.options = self._file.path, _options(self._layout, _OBJECT_BYTES)
        if self._wrapper and not self.meta:
            context.notice(f"read the list under {self._wrapper} as the rows", self._file.name)
        if self._wrapper or self._encoding != UTF_8 or (self._layout is Layout.ARRAY and not self._is_closed()):
            self.mend()

    def rows(self) -> Iterator[Document]:
        return (document for at, document in enumerate(self._documents()) if at not in self._bad)

    def mend(self) -> None:
        context, longest = self._context, 0
        self._encoding = encoding_of(self._file, context.source.encoding, whole=True)
        context.notice_encoding(self._file, self._encoding)
        self.is_mended, self.path = True, context.scratch / f"{self.position}.ndjson"
        with open(self.path, "w", encoding=UTF_8) as copy:
            for at, document in enumerate(self._documents()):
                context.reach(self._file, document.line)
                if found := error(document):
                    self._bad.add(at)
                    context.refuse(self.position, found[0], document.text, found[1])
                else:
                    copy.write(document.text.replace("\r", "").replace("\n", "") + "\n")
                    longest = max(longest, len(document.text))
        self.options = _options(Layout.LINES, max(_OBJECT_BYTES, 1 << (4 * longest).bit_length()))

    def _scanner(self) -> Scanner:
        return Scanner(chunks(self._file, self._encoding), self._file)

    def _documents(self) -> Iterator[Document]:
        scanner = self._scanner()
        if self._wrapper:
            for key in scanner.keys():  # noqa: SIM118 (not a dict)
                if key == self._wrapper:
                    yield from scanner.items()
                else:
                    scanner.value()
        elif self._layout is Layout.ARRAY:
            while scanner.peek():  # some programs append a list for each batch
                yield from scanner.items()
        else:
            yield from scanner.lines() if self._layout is Layout.LINES else scanner.values()

    def _find_layout(self) -> Layout:
        start = next(chunks(self._file, self._encoding), "").lstrip()
        if re.match(r"\[\s*[{\]]", start) or (start.startswith("[") and self._file.format == "json"):
            return Layout.ARRAY
        first = start.partition("\n")[0].strip()
        if self._file.format == "ndjson":
            return Layout.VALUES if first == "{" else Layout.LINES
        # By lines, a bad one can be set aside and the next still be found.
        return Layout.LINES if re.match(r"\{.*\}\s*\n\s*\{.*\}\s*\n", start) and not _is_open(first) else Layout.VALUES

    def _find_wrapper(self) -> str | None:
        """The key of the rows, in a file that is one object with a list of objects and no other data."""
        scanner = self._scanner()
        if self._file.format != "json" or self._layout is not Layout.VALUES or scanner.peek() != "{":
            return None
        holds_rows: dict[str, bool] = {}
        meta: list[Column] = []
        for key in scanner.keys():  # noqa: SIM118 (not a dict)
            if key in holds_rows or (holds_rows and not _ENVELOPE.issuperset([*holds_rows, key])):
                return None
            if holds_rows.setdefault(key, scanner.peek() == "["):
                items = list(scanner.items()) if key == '"meta"' else scanner.items()
                holds_rows[key] = {item.text[0] for item in items} <= {"{"}
                meta = _columns(items) if key == '"meta"' else meta
            else:
                scanner.value()
        if scanner.peek() or all(key.strip('"').lower() in self._context.declared for key in holds_rows):
            return None
        if len(holds_rows) == 1:
            return next((key for key, is_list in holds_rows.items() if is_list), None)
        if not (holds_rows.get('"meta"') and holds_rows.get('"data"')):
            return None
        self.meta = meta
        return '"data"'

    def _is_closed(self) -> bool:
        """Whether the list ends. DuckDB takes one that is cut short after a comma for a whole one."""
        with self._file.open() as stream:
            stream.seek(max(0, stream.seek(0, 2) - 64))
            return stream.read().rstrip().endswith(b"]")


def _columns(meta: Iterable[Document]) -> list[Column]:
    """The columns that a result's `meta` lists; none unless each type is spelt as DuckDB does."""
    try:
        columns = [Column(entry["name"], entry["type"]) for entry in (json.loads(item.text) for item in meta)]
        is_ours = all(name.strip() and (held == NULL_TYPE or canonical_type(held) == held) for name, held in columns)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, FlowletsError):
        return []
    return columns if is_ours else []


def _is_open(line: str) -> bool:
    return line.count("{") != line.count("}") and error(Document(1, line)) is not None


def _options(layout: Layout, object_bytes: int) -> str:
    return f"format='{layout.value}', compression='none', hive_partitioning=false, maximum_object_size={object_bytes}"
