"""Which names a new source can take."""

from __future__ import annotations

from flowlets.model.errors import FlowletsError
from flowlets.project.project import Project


def require_free_source_name(project: Project, name: str) -> None:
    """A step reads a source in preference to a pipeline, so a new one could silently change what others read."""
    if project.catalog.find("source", name):
        return
    for pipeline, summary in project.index.of_kind("pipeline").items():
        if summary.get("publish") and name.lower() in (pipeline.lower(), summary["publish"].lower()):
            from flowlets.build.impact.downstream import Readers

            if any(reader.name != pipeline for reader in Readers(project).of_stream(name)):
                cause = f"other pipelines read the endpoint {name!r}, and a source of that name would take its place"
                raise FlowletsError(cause, "choose another name for the source")
