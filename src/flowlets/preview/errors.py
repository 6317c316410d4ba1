"""Lets a preview go on past an error, but never past a cancellation."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from flowlets.model.errors import FlowletsError


class NoSteps(FlowletsError):
    """Says that there is nothing to preview, which is no mistake."""


@contextmanager
def catching() -> Iterator[list[FlowletsError]]:
    """Gives a list that holds the error, if there was one, once the block has ended."""
    caught: list[FlowletsError] = []
    try:
        yield caught
    except FlowletsError as error:
        caught.append(error)
