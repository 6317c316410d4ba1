"""Deletes a definition of any kind, or a tag. Rows are never deleted with it."""

from __future__ import annotations

from flowlets.authoring.drafts.draft import Ref
from flowlets.authoring.retire import delete
from flowlets.disk import explaining, write_file
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError
from flowlets.project import history
from flowlets.project.graph import Node
from flowlets.project.listing import uses
from flowlets.project.project import Project
from flowlets.project.version_store import meta_text, require_version_store


def consequences(project: Project, ref: Ref) -> str:
    """Says what to know before deleting it. Raises if it cannot be deleted."""
    if ref.kind == "source":
        _require_unneeded(project, ref)
        return "Its definition is deleted. Its data files are kept."
    if ref.kind == "pipeline":
        _require_unneeded(project, ref)
        return "Its file is deleted. Its history is kept, so `flowlets revert` can bring it back."
    versions, users = len(require_version_store(project.catalog, ref.name).numbers()), uses(project, ref.name)
    copies = f" The {counted(len(users), 'step')} made from it will keep working." * (
        ref.kind == "flowlet" and bool(users)
    )
    return f"Its {counted(versions, 'version')} will be gone for good.{copies} Archiving only hides it."


def delete_definition(project: Project, ref: Ref) -> None:
    if ref.kind == "flowlet" or ref.kind == "fragment":
        delete(project, ref.name)
        return
    file = project.catalog.file_of(ref.kind, ref.name)
    with project.lock(), explaining("delete", file):
        _require_unneeded(project, ref)
        if ref.kind == "pipeline":
            past = history.History(project.store_folder, ref.name)
            past.record(project.catalog.open(file).text, history.author(project.root), "as it was when deleted")
        (project.root / file).unlink()


def delete_tag(project: Project, name: str, tag: str) -> None:
    version_store = require_version_store(project.catalog, name)
    with project.lock():
        meta = version_store.meta()
        others = {known: number for known, number in meta.tags.items() if known != tag}
        write_file(project.root / version_store.meta_file, meta_text(meta._replace(tags=others)))


def _require_unneeded(project: Project, ref: Ref) -> None:
    (summary,) = project.index.summaries(
        [project.catalog.file_of("source" if ref.kind == "source" else "pipeline", ref.name)]
    )
    if ref.kind == "source" and summary.get("is_stored", True):
        what = "is broken, and may hold" if "error" in summary else "holds"
        raise FlowletsError(
            f"{ref.name!r} {what} stored rows, which only its definition can read", "delete its file yourself"
        )
    node = Node("source" if ref.kind == "source" else "pipeline", ref.name)
    if not summary.get("to") and (readers := project.graph().pipelines_downstream(node)):
        raise FlowletsError(f"{ref.name!r} is needed by: {', '.join(readers[:12])}", "change or delete those first")
