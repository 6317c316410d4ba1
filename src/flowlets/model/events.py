"""What work reports as it goes. A `Job` carries it to the command line, the app, HTTP, Python and the run history."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from flowlets.model.display import counted

NodeState = Literal["built", "unchanged", "failed", "skipped", "interrupted"]


@dataclass(frozen=True)
class Event:
    """Something that happened. `Job.emit` fills in `node`: the pipeline or source that was being worked on."""

    node: str = field(default="", kw_only=True)


class Message(Event):
    """An event that the user must see. Every front shows its `str`, so a new kind needs no change there."""


@dataclass(frozen=True)
class Notice(Message):
    """A decision that lost nothing, or a fact worth knowing."""

    text: str

    def __str__(self) -> str:
        return self.text


class Wrote(Notice):
    """What a write step did."""


@dataclass(frozen=True)
class RowsRejected(Message):
    """Rows that were set aside, and the stream that has them."""

    rows: int
    stream: str | None  # None if nothing keeps them, as when one flowlet is applied to a file
    origin: str | None = None  # the source or file that they come from, if no step rejected them
    pipeline: str | None = None  # which has the stream, if it is not the one that the user ran

    def __str__(self) -> str:
        rows = counted(self.rows, "row")
        if self.stream is None:
            return f"{rows} rejected; insert the flowlet in a pipeline to read them"
        if self.origin:
            return f"{rows} of {self.origin} rejected: see {self.stream}"
        if self.pipeline:
            return f"{rows} rejected: see `flowlets run {self.pipeline} --step {self.stream}`"
        return f"{rows} rejected: see --step {self.stream}"


@dataclass(frozen=True)
class RowsWarned(Message):
    """Rows that failed a check and were kept."""

    rows: int
    check: str  # where the check is, and what it asks

    def __str__(self) -> str:
        return f"warning: {counted(self.rows, 'row')} failed {self.check}"


@dataclass(frozen=True)
class LastGoodRows(Message):
    """A target could not be brought up to date, and its readers get the rows that it had."""

    target: str
    since: str
    error: str

    def __str__(self) -> str:
        return f"these are the last good rows of {self.target!r}, from {self.since}: {self.error}"


@dataclass(frozen=True)
class RowsDelivered(Event):
    """A result was printed or written to its last row."""

    rows: int


@dataclass(frozen=True)
class StageChanged(Event):
    """The work turned to something else, such as "reading orders.csv". `Job.percent` says how far that is."""

    stage: str


class NodeStarted(Event):
    """Work on a pipeline or source began."""


@dataclass(frozen=True)
class NodeFinished(Event):
    """Work on a pipeline or source ended, with all that the run history keeps of it."""

    state: NodeState
    seconds: float = 0
    rows: int | None = None
    rejected: int = 0
    warnings: int = 0
    detail: str = ""
    notices: tuple[str, ...] = ()


def findings_in(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Write the messages about rows as JSON data, to be told again to those who get the rows later."""
    return [asdict(message) for message in messages if isinstance(message, RowsRejected | RowsWarned)]


def finding_from(data: dict[str, Any]) -> Message:
    return RowsWarned(**data) if "check" in data else RowsRejected(**data)
