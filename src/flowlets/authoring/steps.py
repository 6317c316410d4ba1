"""Edits of a draft's steps. Each gives a new draft, and changes no key that it need not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Draft, Selection, Table, changed
from flowlets.authoring.insert import instantiate, table_params
from flowlets.authoring.rewiring import rewired
from flowlets.build.session import wired
from flowlets.model.errors import FlowletsError, NotFound
from flowlets.model.names import identifier, to_identifier
from flowlets.model.pipeline import Pipeline, Route, Step
from flowlets.plan.wiring import WiredStep, wire
from flowlets.project.project import Project
from flowlets.project.version_store import version_stores
from flowlets.project.versions import Version


class Offer(NamedTuple):
    id: str
    title: str
    version: int
    description: str


def nodes_of(project: Project, draft: Draft) -> list[WiredStep]:
    return _wired(project, draft, draft.steps)


def free_name(project: Project, draft: Draft, wish: str) -> str:
    """A name for a new step, which hides no source."""
    taken = {name.lower() for name in (*(step["name"] for step in draft.steps), *draft.inputs)}
    taken |= {name.lower() for name in project.catalog.names("source")}
    stem = to_identifier(wish)
    return next(name for number in count(1) if (name := stem if number == 1 else f"{stem}_{number}") not in taken)


def stream_at(project: Project, draft: Draft, selection: Selection) -> str:
    """The stream that a new step reads, to go on from the selected rows."""
    nodes = nodes_of(project, draft)
    name = (selection.stream or selection.step or next(iter(draft.inputs), "")).removeprefix("sources/")
    node = next((node for node in nodes if node.name == name.partition(".")[0]), None)
    if node is None or name in (stream.name for stream in node.gives):
        return name
    if selection.stream and "." in name:
        raise FlowletsError(f"{name} is inside the fragment", "go on from one of its outputs")
    return next(iter([*(stream.name for stream in node.gives if stream.kind == "data"), *node.reads]), name)


def is_read(nodes: Sequence[WiredStep], stream: str) -> bool:
    return any(name.lower() == stream.lower() for node in nodes for name in node.reads)


def with_step_added(project: Project, draft: Draft, step: Table, stream: str | None, *, splice: bool = False) -> Draft:
    """`step` reads `stream`. Spliced in, it takes over the readers of that stream; else it starts a branch."""
    edit = _Edit(project, draft)
    heads = [node.name.lower() for node in edit.nodes]
    head = (stream or "").partition(".")[0].lower()
    after = heads.index(head) + 1 if head in heads else 0
    # A new last step would become the result, on which others may rely.
    keeps_result = "publish" in draft.data or "to" in draft.data or (draft.kind == "pipeline" and "write" in step)
    position = after if (splice and is_read(edit.nodes, stream or "")) or keeps_result else len(heads)
    edit.require_free(step["name"], position)
    if splice and stream:
        edit.redirect({stream: step["name"]}, start=position)
    edit.steps.insert(position, step)
    return edit.draft()


def with_step_renamed(project: Project, draft: Draft, name: str, new: str) -> Draft:
    edit = _Edit(project, draft)
    index = edit.index(name)
    if identifier(new).lower() != name.lower():
        edit.require_free(new, index + 1)
    streams = [name, *(stream.name for stream in edit.nodes[index].gives)]
    edit.redirect({stream: new + stream[len(name) :] for stream in streams}, start=index + 1, aliases=False)
    edit.steps[index] = {**edit.steps[index], "name": new}
    return edit.draft(renamed={new: name})


def without_step(project: Project, draft: Draft, name: str) -> Draft:
    """The readers of its data then read what it read."""
    edit = _Edit(project, draft)
    node = edit.nodes[index := edit.index(name)]
    if node.reads:
        edit.redirect({stream.name: node.reads[0] for stream in node.gives if stream.kind == "data"}, start=index + 1)
    del edit.steps[index]
    return edit.draft()


def with_step_moved(project: Project, draft: Draft, name: str, by: int) -> Draft:
    """Past the nearest step of another branch: down (1) with the steps that read it, or up (-1) with those it reads."""
    edit = _Edit(project, draft)
    index = edit.index(name)
    moving = [edit.nodes[index]]
    for other in range(index + by, len(edit.nodes) if by > 0 else -1, by):
        if not any(_are_tied(edit.nodes[other], node) for node in moving):
            edit.steps.insert(index, edit.steps.pop(other))
            return edit.draft()
        moving.append(edit.nodes[other])
    if len(moving) == 1:
        raise FlowletsError(f"{name} is the {'last' if by > 0 else 'first'} step already")
    raise FlowletsError(f"all steps {'below depend on' if by > 0 else 'above lead to'} {name}, so it stays")


def readable_streams(project: Project, draft: Draft, name: str | None = None) -> list[str]:
    """What the step `name`, or a new one, could read without a cycle."""
    nodes = nodes_of(project, draft)
    barred = {name.lower()} if name else set()
    for node in nodes:
        if barred & _heads(node):
            barred.add(node.name.lower())
    streams = [stream.name for node in nodes if node.name.lower() not in barred for stream in node.gives]
    published = [summary["publish"] for summary in project.index.of_kind("pipeline").values() if summary.get("publish")]
    outside = [*project.catalog.names("source"), *published]
    return list(
        dict.fromkeys([*streams, *draft.inputs, *(name for name in outside if name != draft.data.get("publish"))])
    )


def with_input(project: Project, draft: Draft, name: str, stream: str, key: str = "") -> Draft:
    """The step's `from` is `stream`; `key` names one of a fragment's inputs."""
    edit = _Edit(project, draft)
    node = edit.nodes[index := edit.index(name)]
    several = node.fragment and len(node.fragment.inputs) > 1
    reads = {**{own: read for own, read in node.inputs.items() if own}, key: stream} if several else stream
    edit.steps[index] = {**edit.steps[index], "from": reads}
    return _after_its_inputs(project, edit.draft(), name, stream)


def with_read_changed(project: Project, draft: Draft, name: str, old: str, new: str) -> Draft:
    """The step reads `new` wherever it read `old`: in a join, a union or its SQL."""
    edit = _Edit(project, draft)
    index = edit.index(name)
    edit.redirect({old: new}, start=index, stop=index + 1)
    return _after_its_inputs(project, edit.draft(), name, new)


def with_events_toggled(project: Project, draft: Draft, name: str) -> Draft:
    edit = _Edit(project, draft)
    step = edit.steps[index := edit.index(name)]
    reader = next((node for node in edit.nodes if is_read([node], f"{name}.events")), None)
    if reader and step.get("events"):
        raise FlowletsError(f"{reader.name} reads {name}.events", "connect it to something else first")
    edit.steps[index] = changed(step, {"events": None if step.get("events") else True})
    return edit.draft()


def with_route(project: Project, draft: Draft, name: str, route: Table) -> Draft:
    """A branch that got another name in its place keeps its readers."""
    edit = _Edit(project, draft)
    index = edit.index(name)
    old, new = edit.nodes[index].step.route, Route.parse(route)
    assert old
    pairs = [(old.default, new.default)]
    pairs += zip(old.branches, new.branches, strict=True) if len(old.branches) == len(new.branches) else []
    before, after = {*old.branches, old.default}, {*new.branches, new.default}
    renames = {f"{name}.{was}": f"{name}.{now}" for was, now in pairs if was not in after and now not in before}
    edit.redirect(renames, start=index + 1)
    edit.steps[index] = {**edit.steps[index], "route": route}
    return edit.draft()


def with_version(draft: Draft, name: str, version: Version) -> Draft:
    """The fragment step on `version`, with those of its arguments that the version takes."""
    step = draft.step(name) or {}
    taken = {param.name.lower() for param in version.definition.params}
    args = {key: value for key, value in step["fragment"].get("args", {}).items() if key.lower() in taken}
    new = instantiate(version, name, args, Pipeline.parse({"params": draft.params}).params)
    use = changed(step["fragment"], {"args": None, **new.table()["fragment"]})
    return draft.with_step(name, {**step, "fragment": use})


def fitting_fragments(project: Project, draft: Draft) -> list[Offer]:
    """The newest version of each fragment of the draft's engine. A fragment can hold none."""
    usable = [
        version_store
        for version_store in version_stores(project.catalog)
        if version_store.kind == "fragment" and not version_store.meta().archived
    ]
    summaries = project.index.summaries([version_store.file(version_store.number(None)) for version_store in usable])
    return [
        Offer(version_store.id, summary["name"], version_store.number(None), summary["description"])
        for version_store, summary in zip(usable, summaries, strict=True)
        if draft.kind == "pipeline" and summary.get("engine") == draft.data.get("engine", "duckdb")
    ]


def with_branch_moved(draft: Draft, name: str, branch: str, by: int) -> Draft:
    step = draft.step(name) or {}
    branches = list(step["route"]["branches"].items())
    index = next((index for index, (own, _) in enumerate(branches) if own == branch), None)
    if index is None or not 0 <= index + by < len(branches):
        raise FlowletsError(f"{branch} is the first branch already" if index == 0 > by else "the default stays last")
    branches.insert(index + by, branches.pop(index))
    return draft.with_step(name, {**step, "route": {**step["route"], "branches": dict(branches)}})


def with_inputs(project: Project, draft: Draft, inputs: Sequence[str]) -> Draft:
    """Of a fragment. An input that got another name in its place keeps its readers and its trial source."""
    edit = _Edit(project, draft)
    names = [name.lower() for name in (*map(identifier, inputs), *(node.name for node in edit.nodes))]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise FlowletsError(f"the name {twice!r} is taken")
    pairs = zip(draft.inputs, inputs, strict=False)
    renames = {old: new for old, new in pairs if old not in inputs and new not in draft.inputs}
    if gone := next((old for old in draft.inputs if old not in (*inputs, *renames) and is_read(edit.nodes, old)), None):
        raise FlowletsError(f"a step reads the input {gone!r}", "connect that step to something else first")
    edit.redirect(renames)
    trial = {renames.get(name, name): source for name, source in draft.trial.inputs.items()}
    edit.base = draft.with_keys(inputs=list(inputs)).with_trial(inputs=trial)
    return edit.draft()


class _Edit:
    """While it lasts, every step says what it reads, so that moving steps about rewires none."""

    def __init__(self, project: Project, draft: Draft) -> None:
        self.project, self.base = project, draft
        self.nodes = nodes_of(project, draft)
        self.steps = [_explicit(table, node) for table, node in zip(draft.steps, self.nodes, strict=True)]
        self._implicit = {table["name"] for table in draft.steps if "from" not in table}

    def index(self, name: str) -> int:
        if (index := next((index for index, node in enumerate(self.nodes) if node.name == name), None)) is None:
            raise NotFound(f"there is no step {name!r}")
        return index

    def require_free(self, name: str, position: int) -> None:
        if identifier(name).lower() in map(str.lower, [*(node.name for node in self.nodes), *self.base.inputs]):
            raise FlowletsError(f"the name {name!r} is taken", "choose another")
        if any(name.lower() in _heads(node) for node in self.nodes[position:]):
            raise FlowletsError(f"a later step reads the source {name!r}, which this would hide", "choose another name")

    def redirect(
        self, streams: Mapping[str, str], start: int = 0, stop: int | None = None, *, aliases: bool = True
    ) -> None:
        """With `aliases`, also where a fragment's only output goes by its step's name."""
        short = {node.sole_output: node.name for node in self.nodes if node.fragment and aliases}
        moves = {**streams, **{short[old]: new for old, new in streams.items() if old in short}}
        heads = {old.partition(".")[0].lower() for old in moves}
        for index, node in list(enumerate(self.nodes))[start:stop]:
            if heads & _heads(node):
                before = after = Step.parse(self.steps[index])
                for old, new in moves.items():
                    after = rewired(after, old, new, table_params(self.project, after))
                was = before.table()
                self.steps[index] = changed(
                    self.steps[index], {key: value for key, value in after.table().items() if was.get(key) != value}
                )

    def draft(self, renamed: Mapping[str, str] | None = None) -> Draft:
        """A step that left `from` out still does, if it still reads the step before it."""
        nodes = _wired(self.project, self.base, self.steps)
        previous = [_only_input(self.base), *(node.sole_output for node in nodes)]
        return self.base.with_steps(
            [
                changed(table, {"from": None})
                if (renamed or {}).get(table["name"], table["name"]) in self._implicit and table.get("from") == default
                else table
                for table, default in zip(self.steps, previous, strict=False)
            ]
        )


def _wired(project: Project, draft: Draft, tables: Sequence[Table]) -> list[WiredStep]:
    steps = Pipeline.parse({"steps": tables}).steps
    return wire(steps, first_input=_only_input(draft)) if draft.kind == "fragment" else wired(project, steps)


def _only_input(draft: Draft) -> str | None:
    return draft.inputs[0] if len(draft.inputs) == 1 else None


def _explicit(table: Table, node: WiredStep) -> Table:
    if "from" in table or not node.inputs:
        return table
    return {"name": table["name"], "from": next(iter(node.inputs.values())), **table}


def _heads(node: WiredStep) -> set[str]:
    return {name.partition(".")[0].lower() for name in node.reads}


def _are_tied(one: WiredStep, other: WiredStep) -> bool:
    return one.name.lower() in _heads(other) or other.name.lower() in _heads(one)


def _after_its_inputs(project: Project, draft: Draft, name: str, stream: str) -> Draft:
    """If `stream` comes from a later step, `name` and the steps that read it move below that one."""
    edit = _Edit(project, draft)
    index = edit.index(name)
    heads = [node.name.lower() for node in edit.nodes]
    giver = heads.index(head) if (head := stream.partition(".")[0].lower()) in heads else -1
    moving = {name.lower()}
    for node in edit.nodes[index + 1 : giver + 1]:
        if moving & _heads(node):
            moving.add(node.name.lower())
    if giver > index and head in moving:
        raise FlowletsError(f"{stream} comes from {name}, so that would be a cycle", "read an earlier step or a source")
    if giver > index:
        edit.steps[index : giver + 1] = sorted(edit.steps[index : giver + 1], key=lambda t: t["name"].lower() in moving)
    return edit.draft()
