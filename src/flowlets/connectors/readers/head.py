"""Copies the start of a large text file, to show while the whole is being read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from flowlets.connectors.readers.files import DataFile
from flowlets.connectors.readers.text import UTF_8, chunks, encoding_of

_CHUNKS, _ITEMS = 2, 2_000  # about 1 MB


def head_of(file: DataFile, encoding: str | None, folder: Path) -> DataFile:
    """Copy a file's start as UTF-8. The copy may end in the middle of a row that has several lines."""
    text, path = chunks(file, encoding_of(file, encoding)), folder / "head"
    with open(path, "w", encoding=UTF_8, newline="") as copy:
        copy.writelines(_values(text, file) if file.format == "json" else _lines(text))
    return file._replace(path=path, compression=None)


def _values(text: Iterator[str], file: DataFile) -> Iterator[str]:
    from flowlets.connectors.readers.json_documents import Scanner

    scanner = Scanner(text, file)
    documents = scanner.items() if scanner.peek() == "[" else scanner.values()
    return (f"{document.text}\n" for document in islice(documents, _ITEMS))


def _lines(text: Iterable[str]) -> list[str]:
    start = "".join(islice(text, _CHUNKS))
    return [start[: max(start.rfind("\n"), start.rfind("\r")) + 1]]
