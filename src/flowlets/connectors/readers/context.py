"""Holds what one reading of a source works with, and collects its notices and bad rows."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from flowlets.connectors.readers.files import DataFile
from flowlets.engines.duckdb.engine import Cursor
from flowlets.model.display import shown
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job

if TYPE_CHECKING:
    from flowlets.model.source import Source


@dataclass
class ReadContext:
    cursor: Cursor
    job: Job
    source: Source
    files: Sequence[DataFile]
    declared: dict[str, str]  # types, by name in lower case
    scratch: Path
    notices: list[str] = field(default_factory=list)
    rejected: int = 0
    longest_reject: int = 0
    _pending: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.files[0].name if len(self.files) == 1 else self.source.path or ""

    def notice(self, text: str, where: object = None) -> None:
        self.notices.append(f"{where or self.title}: {text}")

    def reach(self, file: DataFile, line: int) -> None:
        """Show progress where Python goes through the lines, and stop if called off."""
        self.job.raise_if_cancelled()
        self.job.stage = f"reading {file.name}, line {line:,}"

    def notice_encoding(self, file: DataFile, encoding: str) -> None:
        if encoding == "cp1252" and not self.source.encoding:
            self.notice("read as Windows-1252, since it is not UTF-8; set encoding if it is not", file.name)

    def notice_titles(self, file: DataFile, titles: Sequence[tuple[int, str]]) -> None:
        if titles:
            (first, text), last = titles[0], titles[-1][0]
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            self.notice(f"skipped {lines} above the header, as a title: {shown(text)}; skip = 0 keeps all", file.name)

    def refuse(self, file: int, line: int, text: str, reason: str, fix: str = "mend the line") -> None:
        """Fail over a bad row, or set it aside."""
        if self.source.on_error != "reject":
            fix += ', or set such rows aside with on_error = "reject"'
            raise FlowletsError(reason, fix, self.files[file].at(line))
        self.rejected += 1
        reject = {"position": file, "file": self.files[file].name, "line": line, "text": text, "reason": reason}
        self._pending.append(json.dumps(reject) + "\n")
        self.longest_reject = max(self.longest_reject, len(self._pending[-1]))
        if len(self._pending) >= 10_000:
            self.rejects_file()

    def rejects_file(self) -> Path:
        with open(path := self.scratch / "rejects.ndjson", "a", encoding="ascii") as file:
            file.writelines(self._pending)
        self._pending.clear()
        return path
