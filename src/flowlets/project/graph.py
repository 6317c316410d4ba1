"""The project graph: its sources, pipelines and targets, and which reads which.

It is made from the index, so it loads no parser unless a file has changed. Where a param or a template decides what a
step reads, it has an edge for everything that could be read: it may say too much, never too little.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from flowlets.model.errors import FlowletsError, Location, NotFound, suggest
from flowlets.project.catalog import Catalog, FileKind
from flowlets.project.index import Index, Summary
from flowlets.project.version_store import VersionStore


class Node(NamedTuple):
    """A target is a source whose one input is the pipeline that writes it."""

    kind: FileKind
    name: str  # as its file spells it

    def __str__(self) -> str:
        return f"{self.kind}s/{self.name}"


class Graph:
    """The definitions as they were when it first looked. `project.graph()` makes a new one."""

    def __init__(self, catalog: Catalog, index: Index) -> None:
        self._catalog, self._index = catalog, index

    @cached_property
    def sources(self) -> dict[str, Summary]:
        return self._index.of_kind("source")

    @cached_property
    def pipelines(self) -> dict[str, Summary]:
        return self._index.of_kind("pipeline")

    @cached_property
    def targets(self) -> dict[str, str]:
        """Each materialized pipeline's target. A broken file counts, so that its target fails and is never stale."""
        named = {name: summary.get("to") or summary.get("broken_to") for name, summary in self.pipelines.items()}
        return {name: target for name, target in named.items() if target}

    @property
    def nodes(self) -> list[Node]:
        """The sources, with targets that have no file yet, then the pipelines."""
        return [*self._source_nodes.values(), *self._pipeline_nodes.values()]

    def source(self, name: str) -> Node | None:
        return self._source_nodes.get(name.lower())

    def pipeline(self, name: str) -> Node | None:
        return self._pipeline_nodes.get(name.lower())

    def file(self, node: Node) -> str:
        return self._catalog.file_of(node.kind, node.name)

    def writer_of(self, target: str) -> str | None:
        """The pipeline that writes the source `target`, if any does."""
        writers = self._writers.get(target.lower(), [])
        if len(writers) > 1:
            names = " and ".join(map(repr, writers))
            raise FlowletsError(
                f"the pipelines {names} both write {target!r}, and a target has one writer",
                "give each its own target, or union them in one pipeline, as `push` does for pipes pushed together",
                Location(self.file(Node("pipeline", writers[-1]))),
            )
        return writers[0] if writers else None

    def pipeline_named(self, name: str) -> str | None:
        """The pipeline that publishes the endpoint `name`, else the one of that name."""
        publishers = self._publishers.get(name.lower(), [])
        if len(publishers) > 1:
            cause = f"the pipelines {' and '.join(publishers)} both publish {name!r}"
            raise FlowletsError(cause, "rename one endpoint")
        if publishers:
            return publishers[0]
        node = self.pipeline(name)
        return node.name if node else None

    def streams_read(self, pipeline: str) -> list[str]:
        """The names that a pipeline reads from outside, in lower case, whether or not anything has them."""
        summary = self.pipelines[pipeline]
        names = list(summary.get("reads", ()))
        for use, file in zip(summary.get("fragments", ()), self.fragment_files(pipeline), strict=True):
            (fragment,) = self._index.summaries([file])
            names += fragment.get("reads", ())
            for param, default in fragment.get("tables", {}).items():
                names += use["args"].get(param, default)
        return list(dict.fromkeys(names))

    def fragment_files(self, pipeline: str) -> list[str]:
        uses = self.pipelines[pipeline].get("fragments", ())
        return [VersionStore(self._catalog, "fragment", use["id"]).file(use["version"]) for use in uses]

    def inputs(self, node: Node) -> list[Node]:
        return self._inputs.get(node, [])

    def readers(self, node: Node) -> list[Node]:
        """The nodes that have `node` among their inputs."""
        return self._readers.get(node, [])

    def upstream(self, *nodes: Node) -> list[Node]:
        """All that `nodes` are made from, nearest first, without themselves."""
        return _reachable(nodes, self.inputs)

    def downstream(self, *nodes: Node) -> list[Node]:
        """All that is made from `nodes`, nearest first, without themselves."""
        return _reachable(nodes, self.readers)

    def pipelines_downstream(self, *nodes: Node) -> list[str]:
        return [node.name for node in self.downstream(*nodes) if node.kind == "pipeline"]

    def in_order(self, nodes: Iterable[Node]) -> list[Node]:
        """`nodes`, each after all that is upstream of it. A cycle is cut somewhere."""
        return sorted(set(nodes), key=self._positions.__getitem__)

    def cycle(self) -> list[Node]:
        """One cycle, from a node through its readers back to it. Empty if there is none."""
        try:
            TopologicalSorter(self._inputs).prepare()
        except CycleError as error:
            return list(error.args[1])
        return []

    def named(self, name: str) -> list[Node]:
        """What a user means by `name`. A target and its pipeline go together, unless the name has its folder."""
        folder, _, bare = name.removesuffix(".toml").partition("/")
        if bare and folder in ("sources", "pipelines"):
            found = [(self.source if folder == "sources" else self.pipeline)(bare.rpartition("/")[2])]
        else:
            pipelines = [name, *self._writers.get(name.lower(), ())]
            found = [*map(self.pipeline, pipelines), self.source(name)]
            if not any(found):
                found = [*map(self.pipeline, self._publishers.get(name.lower(), ()))]
            found += [self.source(self.targets.get(node.name, "")) for node in found if node and node.kind != "source"]
        if not any(found):
            raise NotFound(f"there is no pipeline or source {name!r}", suggest(name, {n.name for n in self.nodes}))
        return list(dict.fromkeys(filter(None, found)))

    def select(self, selectors: Sequence[str]) -> list[Node]:
        """In dependency order: NAME, +NAME with all upstream, NAME+ with all downstream. None selects everything."""
        chosen = [] if selectors else self.nodes
        for selector in selectors:
            nodes = self.named(selector.removeprefix("+").removesuffix("+"))
            chosen += nodes
            if selector.startswith("+"):
                chosen += self.upstream(*nodes)
            if selector.endswith("+"):
                chosen += self.downstream(*nodes)
        return self.in_order(chosen)

    def materialized(self, names: Sequence[str] = ()) -> dict[str, str]:
        """The named pipelines or targets, by default all, as pipeline to target in dependency order."""
        known = {target.lower(): name for name, target in self.targets.items()}
        known |= {name.lower(): name for name in self.targets}
        wanted = [] if names else list(self.targets)
        for name in names:
            if not (found := known.get(name.rpartition("/")[2].lower())):
                raise NotFound(f"{name!r} is not a materialized pipeline or a target", suggest(name, known))
            wanted.append(found)
        return {node.name: self.targets[node.name] for node in self.in_order(Node("pipeline", n) for n in wanted)}

    def require_free_source_name(self, name: str) -> None:
        """Refuses a new source that steps would silently read in place of a published pipeline."""
        if self._catalog.find("source", name):
            return
        pipeline = self.pipeline_named(name)
        if not pipeline or not self.pipelines[pipeline].get("publish"):
            return
        if any(name.lower() in self.streams_read(reader) for reader in self.pipelines if reader != pipeline):
            raise FlowletsError(
                f"other pipelines read the endpoint {name!r}, and a source of that name would hide it",
                "choose another name for the source",
            )

    def require_unbroken(self) -> None:
        """Raises the errors of the sources and pipelines whose files cannot be read."""
        summaries = (*self.sources.values(), *self.pipelines.values())
        if errors := [summary["error"] for summary in summaries if "error" in summary]:
            raise FlowletsError("\n".join(errors))

    @cached_property
    def _source_nodes(self) -> dict[str, Node]:
        nodes = {name.lower(): Node("source", name) for name in (*self.targets.values(), *self.sources)}
        return dict(sorted(nodes.items()))

    @cached_property
    def _pipeline_nodes(self) -> dict[str, Node]:
        return {name.lower(): Node("pipeline", name) for name in self.pipelines}

    @cached_property
    def _writers(self) -> dict[str, list[str]]:
        return _grouped((target.lower(), name) for name, target in self.targets.items())

    @cached_property
    def _publishers(self) -> dict[str, list[str]]:
        published = (
            (summary.get("publish") or summary.get("broken_publish"), name) for name, summary in self.pipelines.items()
        )
        return _grouped((endpoint.lower(), name) for endpoint, name in published if endpoint)

    @cached_property
    def _inputs(self) -> dict[Node, list[Node]]:
        inputs = {
            node: [Node("pipeline", writer) for writer in self._writers.get(name, ())]
            for name, node in self._source_nodes.items()
        }
        for node in self._pipeline_nodes.values():
            read = (found for stream in self.streams_read(node.name) for found in self._matching(stream, node))
            inputs[node] = list(dict.fromkeys(read))
        return inputs

    @cached_property
    def _readers(self) -> dict[Node, list[Node]]:
        readers: dict[Node, list[Node]] = {}
        for node, inputs in self._inputs.items():
            for read in inputs:
                readers.setdefault(read, []).append(node)
        return readers

    @cached_property
    def _positions(self) -> dict[Node, int]:
        """A depth-first walk with its own stack, since a chain may be thousands long."""
        positions: dict[Node, int] = {}
        seen: set[Node] = set()
        stack = [(node, False) for node in reversed(self.nodes)]
        while stack:
            node, inputs_done = stack.pop()
            if inputs_done:
                positions[node] = len(positions)
            elif node not in seen:
                seen.add(node)
                stack += [(node, True), *((read, False) for read in reversed(self.inputs(node)))]
        return positions

    def _matching(self, stream: str, reader: Node) -> Iterator[Node]:
        """A `*` in the name stands for the value of a param."""
        if "*" not in stream:
            yield from self._given_by(stream)
            return
        own = (reader, self.source(self.targets.get(reader.name, "")))
        published = (name.lower() for names in self._publishers.values() for name in names)
        pattern = re.sub(r"^(sources|pipelines)/|\.rejects$", "", stream)
        for name in (*self._source_nodes, *self._publishers, *published):
            if fnmatchcase(name, pattern):
                yield from (node for node in self._given_by(name) if node not in own)

    def _given_by(self, stream: str) -> list[Node]:
        """What a step gets for a name: a source first, then an endpoint, then a pipeline."""
        if source := self.source(stream.removeprefix("sources/").removesuffix(".rejects")):
            return [source]
        name = stream.removeprefix("pipelines/")
        return [node for own in self._publishers.get(name, [name]) if (node := self.pipeline(own))]


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def _reachable(starts: Sequence[Node], neighbours: Callable[[Node], list[Node]]) -> list[Node]:
    seen, queue = set(starts), list(starts)
    for node in queue:
        for neighbour in neighbours(node):
            if neighbour not in seen:
                seen.add(neighbour)
                queue.append(neighbour)
    return queue[len(starts) :]
