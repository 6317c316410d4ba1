"""Follows changes to stored rows: tells that there was one, and updates the targets downstream."""

from __future__ import annotations

from flowlets.build.stored import cached_copy, forks_of
from flowlets.connectors import registry
from flowlets.connectors.store.table import Table, tables_in
from flowlets.model.errors import Cancelled, FlowletsError
from flowlets.model.job import Job
from flowlets.project.graph import Node
from flowlets.project.project import Project
from flowlets.project.runs import recording


def update_readers(project: Project, job: Job, source: str, command: str = "ingest") -> None:
    """Update the targets downstream of a source. A failure is only a notice, since the change stands."""
    graph = project.graph()
    below = graph.in_order(graph.downstream(graph.source(source) or Node("source", source)))
    pipelines = [node.name for node in below if node.kind == "pipeline" and node.name in graph.targets]
    if not pipelines:
        return
    from flowlets.build.planning import Targets

    targets = Targets(project, job, graph)
    with recording(project, job, command):
        for pipeline in pipelines:
            try:
                targets.update(pipeline, "write")
            except Cancelled:
                return  # a target catches up when it is read
            except FlowletsError as error:
                target = graph.targets[pipeline]
                job.notice(f"the change to {source!r} was saved, but the target {target!r} failed: {error}")


def stored_stamp(project: Project, name: str, seen: tuple[str, ...] = ()) -> str:
    """Return text that changes whenever the source's rows could, while no definition does. It starts no engine."""
    if registry.may_pull(project, project.index.summaries([project.catalog.file_of("source", name)])[0]):
        return str(registry.connector(project, project.catalog.source(name)).stamp())
    manifests = [Table(project.store_folder, name).manifest()]
    if manifests[0].holds_ingested_rows:
        return manifests[0].commit
    manifests.append(cached_copy(project, name).manifest())
    stamps = [manifest.commit for manifest in manifests]
    manifests += (fork.manifest() for fork in tables_in(forks_of(project, name)))  # they may have read other sources
    inputs = {(read, mark.get("path", "")) for manifest in manifests for read, mark in manifest.inputs.items()}
    for read, path in sorted(inputs):
        if path:
            from flowlets.connectors.files import file_stamps

            stamps.append(str(file_stamps(project, path)))
        elif read not in seen:
            stamps.append(stored_stamp(project, read, (*seen, read)))
    return " ".join(stamps)
