"""Tags, archives and deletes. None of it changes what a pipeline does."""

from __future__ import annotations

import re

from flowlets.disk import explaining, write_file
from flowlets.model.errors import FlowletsError
from flowlets.model.names import version_number
from flowlets.project.listing import unreadable_users, uses
from flowlets.project.project import Project
from flowlets.project.version_store import Meta, VersionStore, meta_text, require_version, require_version_store


def tag(project: Project, reference: str, name: str) -> int:
    """Sets or moves a tag, and returns the version that it is on."""
    if not re.fullmatch(r"\w[\w.-]{0,59}", name) or version_number(name) is not None:
        raise FlowletsError(
            f"{name!r} cannot be a tag", "use letters, digits, dots and hyphens, and not a version number"
        )
    version_store, number = require_version(project.catalog, reference)
    with project.lock():
        meta = version_store.meta()
        others = {known: tagged for known, tagged in meta.tags.items() if known.lower() != name.lower()}
        _write(version_store, meta._replace(tags={**others, name: number}))
    return number


def set_archived(project: Project, name: str, *, archived: bool) -> VersionStore:
    version_store = require_version_store(project.catalog, name)
    with project.lock():
        _write(version_store, version_store.meta()._replace(archived=archived))
    return version_store


def delete(project: Project, name: str) -> VersionStore:
    """Removes every version. The highest number stays, so that none is used twice."""
    version_store = require_version_store(project.catalog, name).require_own()
    with project.lock():
        if version_store.kind == "fragment" and (users := _fragment_users(project, version_store)):
            raise FlowletsError(
                f"the fragment {version_store.id!r} is in use by: {', '.join(users)}",
                "remove those steps, or archive it",
            )
        numbers = version_store.numbers()
        _write(version_store, Meta(highest=max(version_store.meta().highest, *numbers, 0)))
        for number in numbers:
            with explaining("delete", version_store.file(number)):
                (project.root / version_store.file(number)).unlink()
    return version_store


def _fragment_users(project: Project, version_store: VersionStore) -> list[str]:
    return sorted(
        {use.pipeline for use in uses(project, version_store.id)}.union(unreadable_users(project, version_store.id))
    )


def _write(version_store: VersionStore, meta: Meta) -> None:
    write_file(version_store.catalog.root / version_store.require_own().meta_file, meta_text(meta))
