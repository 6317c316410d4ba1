"""Flowlets: data transforms that are written once, versioned and reused."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.model.errors import FlowletsError

__all__ = ["FlowletsError", "open_project"]

if TYPE_CHECKING:
    from os import PathLike

    from flowlets.api import Workspace


def open_project(path: str | PathLike[str] = ".", *, env: str | None = None) -> Workspace:
    """The project at `path`, or in a folder above it. `env` is an [env.NAME], by default FLOWLETS_ENV."""
    from flowlets.api import Workspace

    return Workspace(path, env)
