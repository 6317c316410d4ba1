"""Tagging, archiving and deleting. None of it changes what a pipeline does."""

from __future__ import annotations

import re

from flowlets.disk import explaining, write_file
from flowlets.model.errors import FlowletsError
from flowlets.model.names import version_number
from flowlets.project.listing import unreadable_users, uses
from flowlets.project.project import Project
from flowlets.project.version_store import Meta, Shelf, meta_text, require_shelf, require_version


def tag(project: Project, reference: str, name: str) -> int:
    """Set or move a tag, and return the version that it is on."""
    if not re.fullmatch(r"\w[\w.-]{0,59}", name) or version_number(name) is not None:
        raise FlowletsError(
            f"{name!r} cannot be a tag", "use letters, digits, dots and hyphens, and not a version number"
        )
    shelf, number = require_version(project.catalog, reference)
    with project.lock():
        meta = shelf.meta()
        others = {known: tagged for known, tagged in meta.tags.items() if known.lower() != name.lower()}
        _write(shelf, meta._replace(tags={**others, name: number}))
    return number


def set_archived(project: Project, name: str, *, archived: bool) -> Shelf:
    shelf = require_shelf(project.catalog, name)
    with project.lock():
        _write(shelf, shelf.meta()._replace(archived=archived))
    return shelf


def delete(project: Project, name: str) -> Shelf:
    """Remove every version. The highest number stays, so that none is used twice."""
    shelf = require_shelf(project.catalog, name)
    with project.lock():
        if shelf.kind == "fragment" and (users := _fragment_users(project, shelf)):
            raise FlowletsError(
                f"the fragment {shelf.id!r} is in use by: {', '.join(users)}", "remove those steps, or archive it"
            )
        numbers = shelf.numbers()
        _write(shelf, Meta(highest=max(shelf.meta().highest, *numbers, 0)))
        for number in numbers:
            with explaining("delete", shelf.file(number)):
                (project.root / shelf.file(number)).unlink()
    return shelf


def _fragment_users(project: Project, shelf: Shelf) -> list[str]:
    return sorted({use.pipeline for use in uses(project, shelf.id)}.union(unreadable_users(project, shelf.id)))


def _write(shelf: Shelf, meta: Meta) -> None:
    write_file(shelf.catalog.root / shelf.meta_file, meta_text(meta))
