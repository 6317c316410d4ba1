"""Starts a project's DuckDB when it is first needed, so that opening a project stays quick."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.disk import temporary_beside
from flowlets.model.errors import error_context
from flowlets.project.project import Project

if TYPE_CHECKING:
    from flowlets.engines.duckdb.engine import Binder, Engine


def engine_of(project: Project) -> Engine:
    """Returns the database that runs the project's queries."""
    from flowlets.engines.duckdb.engine import Engine

    def start() -> Engine:
        with error_context(project.settings_file):
            spill = temporary_beside(project.cache_folder / "spill")
            return Engine(project.settings.timezone, spill, project.settings.memory_limit)

    return project.shared(Engine, start)


def binder_of(project: Project) -> Binder:
    """Returns the empty database that finds the columns of the project's queries."""
    from flowlets.engines.duckdb.engine import Binder

    return project.shared(Binder, lambda: Binder(project.settings.timezone))
