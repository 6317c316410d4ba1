"""The order of a fragment's outputs: one pure function, for the Graph pane and `flowlets streams` alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Stream(NamedTuple):
    name: str
    kind: Literal["data", "rejects", "event"]


@dataclass(frozen=True)
class Node:
    name: str
    reads: tuple[str, ...]
    gives: tuple[Stream, ...]

    @property
    def sole_output(self) -> str | None:
        """What the next step reads if it does not say. Rejects and events are side streams, and do not count."""
        data = [stream.name for stream in self.gives if stream.kind == "data"]
        return data[0] if len(data) == 1 else None


def stream_order(nodes: Sequence[Node], inputs: Sequence[str] = ()) -> list[Stream]:
    """The streams that no step reads: data first, then events, each in the order in which the steps are walked."""
    read = {stream.lower() for node in nodes for stream in node.reads}
    unread = [stream for node in walk(nodes, inputs) for stream in node.gives if stream.name.lower() not in read]
    return sorted(unread, key=lambda stream: stream.kind == "event")


def walk(nodes: Sequence[Node], inputs: Sequence[str] = ()) -> list[Node]:
    """The primary branch, then the branch of the earliest step that is left, until none is."""
    readers: dict[str, list[int]] = {}
    for index, node in enumerate(nodes):
        for stream in node.reads:
            readers.setdefault(stream.lower(), []).append(index)
    visited: dict[int, Node] = {}

    def first_reader(streams: Sequence[str]) -> int | None:
        return next(
            (index for name in streams for index in readers.get(name.lower(), ()) if index not in visited), None
        )

    for at in (first_reader(inputs[:1]), *range(len(nodes))):
        while at is not None and at not in visited:
            visited[at] = nodes[at]
            at = first_reader([stream.name for stream in nodes[at].gives if stream.kind != "event"])
    return list(visited.values())
