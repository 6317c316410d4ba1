"""Loads a definition on disk as a draft."""

from __future__ import annotations

from dataclasses import replace

from flowlets.authoring.drafts.draft import Draft, Ref, Table
from flowlets.model.errors import FlowletsError, NotFound
from flowlets.project.documents import parse_toml
from flowlets.project.project import Project
from flowlets.project.version_store import VersionStore


def load(project: Project, ref: Ref, version: str | None = None) -> Draft:
    """Loads the newest state, or an old version, read-only. A file that cannot be read gives a draft that says why."""
    try:
        if ref.kind == "source":
            project.catalog.source(ref.name)
            return _unchanged(ref, {"ops": []})
        if ref.kind == "pipeline":
            return _pipeline(project, ref, version)
        return _version(VersionStore(project.catalog, ref.kind, ref.name), ref, version)
    except NotFound:
        raise
    except FlowletsError as error:
        nothing: Table = {}
        return Draft(*ref, nothing, nothing, version, broken=error)


def file_for(project: Project, draft: Draft) -> str | None:
    """Returns the draft's file in the project, if it has one."""
    if draft.kind == "source" or draft.kind == "pipeline":
        file = project.catalog.file_of(draft.kind, draft.name)
    else:
        version_store = VersionStore(project.catalog, draft.kind, draft.name)
        file = version_store.file(int(draft.version or max(version_store.numbers(), default=0)))
    return file if project.catalog.exists(file) else None


def _pipeline(project: Project, ref: Ref, version: str | None) -> Draft:
    from flowlets.project.pipelines import load_pipeline

    loaded = load_pipeline(project, f"{ref.name}@{version}" if version else ref.name)
    return _unchanged(ref, parse_toml(loaded.place), version, old=version is not None)


def _version(version_store: VersionStore, ref: Ref, version: str | None) -> Draft:
    from flowlets.project.versions import STAMP_KEYS, load_version

    if not version_store.numbers():
        raise NotFound(f"there is no {ref.kind} {ref.name!r}")
    loaded = load_version(version_store, version_store.number(version))
    table = {key: value for key, value in parse_toml(loaded.place).items() if key not in STAMP_KEYS}
    draft = _unchanged(ref, table, str(loaded.number), old=version is not None)
    shared = f"this belongs to the library {version_store.library}; duplicate it to make it your own"
    return replace(draft, read_only=shared) if version_store.library else draft


def _unchanged(ref: Ref, table: Table, version: str | None = None, *, old: bool = False) -> Draft:
    reason = "this is an old version; edit from it in Versions" if old else None
    return Draft(*ref, table, table, version, read_only=reason)
