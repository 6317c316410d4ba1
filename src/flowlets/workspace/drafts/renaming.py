"""Renaming a pipeline. Others read it by its endpoint or its target, so no other file changes."""

from __future__ import annotations

from flowlets.disk import explaining
from flowlets.library.catalog import file_of
from flowlets.library.history import History
from flowlets.model.errors import FlowletsError
from flowlets.workspace.drafts.saving import require_free_name
from flowlets.workspace.project import Project


def rename_pipeline(project: Project, old: str, new: str) -> None:
    """Its recorded versions go with it."""
    with project.lock():
        require_free_name(project, new)
        if project.catalog.pipeline(old).value.to:
            raise FlowletsError("under another name, its target would be rebuilt", "make it a draft again first")
        old_past, new_past = (History(project.store_folder, name).folder for name in (old, new))
        if new_past.exists():
            raise FlowletsError(f"a deleted pipeline {new!r} has left its history", "choose another name")
        with explaining("rename", file := file_of("pipeline", old)):
            (project.root / file).rename(project.root / file_of("pipeline", new))
            if old_past.exists():
                old_past.rename(new_past)
