"""Putting a version of a flowlet or fragment into a draft."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from flowlets.authoring.drafts.draft import Draft, Selection, Table, changed
from flowlets.authoring.insert import instantiate
from flowlets.authoring.steps import stream_at, with_step_added
from flowlets.model.errors import Location, error_context
from flowlets.model.names import identifier
from flowlets.model.params import Param
from flowlets.model.versioned import Fragment
from flowlets.plan.wiring import outputs_of
from flowlets.project.listing import Entry
from flowlets.project.project import Project
from flowlets.project.version_store import VersionStore
from flowlets.project.versions import Version


def offered(project: Project, draft: Draft, entries: Iterable[Entry]) -> list[Entry]:
    """Every flowlet; and for a pipeline, the fragments of its engine."""

    def fits(entry: Entry) -> bool:
        if entry.kind != "fragment" or draft.kind == "fragment":
            return entry.kind == "flowlet"
        file = VersionStore(project.catalog, "fragment", entry.name).file(entry.version or 0)
        return bool(project.index.summaries([file])[0].get("engine") == draft.data.get("engine", "duckdb"))

    return [entry for entry in entries if entry.state not in ("archived", "broken") and fits(entry)]


def selected_stream(project: Project, draft: Draft, selection: Selection) -> str | None:
    """What a step that is put in at `selection` would read."""
    if draft.steps != without_empty_step(draft).steps:
        return str(draft.steps[0]["from"])
    return stream_at(project, draft, draft.nearest(selection)._replace(stream=selection.stream)) or None


def without_empty_step(draft: Draft) -> Draft:
    """A new pipeline has one step with no ops, which only says what it reads."""
    empty = len(draft.steps) == 1 and draft.steps[0].get("ops") == [] and "from" in draft.steps[0]
    return draft.with_steps([]) if empty else draft


def with_inserted(
    project: Project,
    draft: Draft,
    version: Version,
    name: str,
    args: Table,
    reads: Mapping[str, str],
    *,
    splice: bool,
    located: str,
) -> Draft:
    """`reads` has a stream for each input. An error of `name` has the key `located`."""
    with error_context(Location(keys=(located,))):
        identifier(name)
    step = _step(draft, version, name, args, reads)
    definition = version.definition
    one_output = (
        not isinstance(definition, Fragment) or sum(stream.kind == "data" for stream in outputs_of(definition)) == 1
    )
    order = {table["name"].lower(): index for index, table in enumerate(draft.steps)}
    last = max(reads.values(), key=lambda stream: order.get(stream.lower().partition(".")[0], -1), default=None)
    with error_context(Location(keys=(located,))):
        return with_step_added(project, draft, step, last, splice=splice and one_output)


def with_replaced(draft: Draft, name: str, version: Version, args: Table, reads: Mapping[str, str]) -> Draft:
    """The step made anew, with its other keys as they were."""
    return draft.with_step(name, {**(draft.step(name) or {}), **_step(draft, version, name, args, reads)})


def _step(draft: Draft, version: Version, name: str, args: Table, reads: Mapping[str, str]) -> Table:
    step = instantiate(version, name, args, [Param.parse(param) for param in draft.params]).table()
    several = isinstance(version.definition, Fragment) and len(version.definition.inputs) > 1
    return changed({"name": name, "from": dict(reads) if several else next(iter(reads.values()), None)}, step)
