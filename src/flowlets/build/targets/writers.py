"""Which pipeline writes which target. It needs no engine."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from flowlets.connectors.store.table import Table
from flowlets.model.errors import NOWHERE, FlowletsError, Location, NotFound, suggest
from flowlets.project.catalog import file_of
from flowlets.project.project import Project

_TO = re.compile(r"""^[ \t]*+["']?to["']?\s*+=\s*+["']++(\w+)""", re.MULTILINE)

_visited: ContextVar[tuple[str, ...]] = ContextVar("targets being planned", default=())


def targets_by_pipeline(project: Project) -> dict[str, str]:
    """A broken file that still names a target counts, so that the target fails rather than goes stale."""
    found = {}
    for name, summary in project.index.of_kind("pipeline").items():
        if "error" in summary:
            with suppress(FlowletsError):
                if named := _TO.search(project.catalog.open(file_of("pipeline", name)).text):
                    found[name] = named[1]
        elif summary["to"]:
            found[name] = summary["to"]
    return found


def writer_of(project: Project, target: str) -> str | None:
    writers = [name for name, own in targets_by_pipeline(project).items() if own.lower() == target.lower()]
    if len(writers) > 1:
        cause = f"the pipelines {' and '.join(map(repr, writers))} both write {target!r}, and a target has one writer"
        raise FlowletsError(
            cause, "give each its own target, or unite them", Location(file_of("pipeline", writers[-1]))
        )
    return writers[0] if writers else None


def cached_copy(project: Project, target: str) -> Table:
    """Where a target is computed when the store cannot be written, or an unsaved edit must not reach it."""
    return Table(project.cache_folder / "targets", target)


def in_order(project: Project, names: Sequence[str]) -> dict[str, str]:
    """The named pipelines with their targets, each after those whose targets it reads."""
    targets = targets_by_pipeline(project)
    known = {target.lower(): name for name, target in targets.items()} | {name.lower(): name for name in targets}
    wanted = []
    for name in names:
        if not (found := known.get(name.rpartition("/")[2].lower())):
            raise NotFound(f"{name!r} is no materialized pipeline and no target", suggest(name, known))
        wanted.append(found)
    writers = {target.lower(): name for name, target in targets.items()}
    ordered: dict[str, str] = {}

    def add(name: str, above: tuple[str, ...]) -> None:
        if name not in ordered and name not in above:
            for source in Table(project.store_folder, targets[name]).manifest().inputs.keys() & writers.keys():
                add(writers[source], (*above, name))
            ordered[name] = targets[name]

    for name in targets:
        add(name, ())
    return {name: target for name, target in ordered.items() if not wanted or name in wanted}


@contextmanager
def visiting(target: str) -> Iterator[None]:
    """Held while a target's pipeline is planned, which plans those of the targets that it reads."""
    above = _visited.get()
    if target.lower() in above:
        raise cycle([*above[above.index(target.lower()) :], target.lower()])
    token = _visited.set((*above, target.lower()))
    try:
        yield
    finally:
        _visited.reset(token)


def cycle(targets: list[str], place: Location = NOWHERE) -> FlowletsError:
    cause = f"the targets are made from each other in a cycle: {' → '.join(targets)}"
    return FlowletsError(cause, "a materialized pipeline cannot read its own target, directly or through others", place)
