"""Follows a column across the project: up to the sources behind it, or down to the pipelines that it reaches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from flowlets.build.column_maps import ORDER, TIES, ColumnMap, ColumnMapper, Hop, at_step, having
from flowlets.engines.instances import engine_of
from flowlets.ir.column_flow import ROWS
from flowlets.model.errors import FlowletsError, NeedsData, UnknownColumn
from flowlets.model.job import Job
from flowlets.project.graph import Node
from flowlets.project.project import Project


class Link(NamedTuple):
    """A column that is behind another, or that another reaches."""

    name: str
    column: str | None
    role: Literal["value", "rows"]
    hops: Sequence[Hop] = ()  # in the direction in which the rows flow


# By a node's name and a column in lower case: the followed columns that count for it.
Reached = dict[str, dict[str, list[Link]]]


def lineage(
    project: Project, job: Job, reference: str, *, down: bool = False, step: str | None = None, op: int | None = None
) -> list[Link]:
    """Follow NAME.COLUMN, sorted. Upwards, it may start at any stream `step` of a pipeline, or after its op `op`.

    For unsaved edits, give `project.with_files(…)`.
    """
    name, dot, column = reference.partition(".")
    if not dot or not column:
        raise FlowletsError(f"{reference!r} names no column", f"say {name or 'NAME'}.COLUMN")
    with engine_of(project).cursor(job) as cursor:
        mapper = ColumnMapper(project, job, cursor)
        node, *namesakes = mapper.graph.named(name)
        # Where a source and a pipeline share a name, what others read is the source.
        if down and namesakes and node.name not in mapper.graph.targets:
            node = namesakes[-1]
        if node.kind == "source" and (writer := mapper.graph.writer_of(node.name)):
            node = Node("pipeline", writer)
        links = list(_down(mapper, node, column) if down else _up(mapper, node, column, step, op))
    return sorted(links, key=lambda link: (link.name.lower(), link.column is None, (link.column or "").lower()))


def _up(mapper: ColumnMapper, node: Node, column: str, step: str | None, op: int | None) -> list[Link]:
    if node.kind == "source":
        return [Link(node.name, mapper.source(node.name).column(column, node.name).name, "value")]
    above = mapper.graph.in_order(mapper.graph.upstream(node))
    sources = [source for source in above if source.kind == "source" and not mapper.graph.inputs(source)]
    try:
        own = mapper.map_of(node, at_step(step, op)) if step else _map_with(mapper, node, column)
    except NeedsData as error:
        mapper.job.notice(f"{node.name} cannot be traced column by column: {error.cause}")
        return [link for source in sources for link in _columns(mapper, source)]
    reached: Reached = {}
    for source in sources:
        with suppress(FlowletsError):  # the pipeline does not really read it
            reached[str(source)] = {str(link.column).lower(): [link] for link in _columns(mapper, source)}
    for pipeline in (pipeline for pipeline in above if pipeline.kind == "pipeline"):
        with suppress(FlowletsError):
            reached[str(pipeline)] = _through(mapper.maps(pipeline).result, reached)
    found = _through(own, reached)
    return _strongest([link for name in (_spelt(own, column, node).lower(), ROWS, ORDER) for link in found[name]])


def _down(mapper: ColumnMapper, node: Node, column: str) -> Iterator[Link]:
    if node.kind == "source":
        column = mapper.source(node.name).column(column, node.name).name
    else:
        column = _spelt(_map_with(mapper, node, column), column, node)
    reached: Reached = {str(node): {column.lower(): [Link(node.name, column, "value")]}}
    carriers = {node}  # those whose readers the column may reach
    for reader in mapper.graph.in_order(mapper.graph.downstream(node)):
        if carriers.isdisjoint(mapper.graph.inputs(reader)):
            continue
        carriers.add(reader)
        if reader.kind == "source":
            continue
        try:
            result, exits = mapper.maps(reader)
        except FlowletsError as error:
            mapper.job.notice(f"{reader.name} cannot be traced column by column, so it is listed: {error.cause}")
            yield Link(reader.name, None, "rows")
            continue
        found = reached[str(reader)] = _through(result, reached)
        if not found:
            carriers.remove(reader)
        found = _through(exits, reached) if exits else found
        links = [Link(reader.name, own, *link[2:]) for own in exits or result for link in found[own.lower()]]
        yield from (link for link in links if link.role == "value")
        yield from [link._replace(column=None) for link in links if link.role == "rows" and link.column != TIES][:1]


def _through(columns: ColumnMap, reached: Reached) -> dict[str, list[Link]]:
    """Carry the followed columns through one pipeline."""
    found: dict[str, list[Link]] = defaultdict(list)
    for name, edges in columns.items():
        links = [
            Link(link.name, link.column, link.role if edge.role == "value" else "rows", (*link.hops, *edge.hops))
            for edge in edges
            for link in reached.get(edge.node, {}).get(edge.column.lower(), ())
        ]
        if links:
            found[name.lower()] = _strongest([*found[name.lower()], *links])
    return found


def _strongest(links: Sequence[Link]) -> list[Link]:
    """Keep one link for each column. A value counts more than deciding rows."""
    kept: dict[tuple[str, str | None], Link] = {}
    for link in sorted(links, key=lambda link: link.role != "value"):
        kept.setdefault(link[:2], link)
    return list(kept.values())


def _columns(mapper: ColumnMapper, source: Node) -> list[Link]:
    return [Link(source.name, column.name, "value") for column in mapper.source(source.name).columns]


def _map_with(mapper: ColumnMapper, pipeline: Node, column: str) -> ColumnMap:
    result = mapper.maps(pipeline).result
    return result if column.lower() in map(str.lower, result) else mapper.map_of(pipeline, having(column))


def _spelt(columns: ColumnMap, column: str, pipeline: Node) -> str:
    names = [name for name in columns if name not in (ROWS, ORDER, TIES)]
    if found := next((name for name in names if name.lower() == column.lower()), None):
        return found
    raise UnknownColumn(column, names, pipeline.name)
