"""The columns and the row count of every stream of a draft. A count that is cut off goes on where it stopped."""

from __future__ import annotations

from collections.abc import Iterator

from flowlets.compiler.graph import Wired
from flowlets.model.errors import FlowletsError
from flowlets.model.placeholders import names_in
from flowlets.model.tables import Column
from flowlets.workspace.preview.faults import catching
from flowlets.workspace.preview.outcome import Tally
from flowlets.workspace.preview.reader import Reader
from flowlets.workspace.preview.subject import Subject


class Census:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.columns: dict[str, tuple[Column, ...]] = {}
        self.counts: dict[str, Tally] = {}
        self.faults: dict[str, FlowletsError] = {}
        self._counted: set[str] = set()

    def note_inputs(self, reader: Reader, step: str) -> None:
        """The columns of what `step` reads, even if it cannot be built: a form completes from them."""
        for name in next(node for node in self.subject.nodes(reader) if node.name == step).reads:
            with catching():
                self.columns[name] = self.subject.stream(reader, name).rows.columns

    def count(self, reader: Reader) -> Iterator[None]:
        """Pauses after each step."""
        nodes = self.subject.nodes(reader)
        for name in self.subject.draft.inputs:
            self._count(reader, name)
        later = {node.name.lower() for node in nodes}
        for node in nodes:
            if node.name not in self._counted:
                # A source that a step's name hides goes by its folder.
                reads = [f"sources/{name}" if name.lower() in later else name for name in node.reads]
                self._count_step(reader, node, [name for name in reads if not names_in(name)])
                self._counted.add(node.name)
                yield
            later.discard(node.name.lower())

    def _count_step(self, reader: Reader, node: Wired, reads: list[str]) -> None:
        built = self.subject.built(reader, node.name)
        inner = [f"{node.name}.{name}" for each in (built.inner.nodes if built.inner else ()) for name in _own(each)]
        faults = [built.fault, *(self._count(reader, name) for name in [*reads, *_own(node), *inner])]
        if fault := next(filter(None, faults), None):
            self.faults[node.name] = self.subject.located(fault)

    def _count(self, reader: Reader, name: str) -> FlowletsError | None:
        with catching() as caught:
            if name not in self.counts:
                rows = self.subject.stream(reader, name).rows
                self.columns[name] = rows.columns
                self.counts[name] = Tally(reader.count(rows), self.subject.basis(rows) != "sample")
        return caught[0] if caught else None


def _own(node: Wired) -> list[str]:
    """A write is counted by the rows that it would write, and a fragment with one output also by its step's name."""
    by_step = node.step.write or (node.fragment and len(node.gives) == 1)
    return [stream.name for stream in node.gives] + [node.name] * bool(by_step)
