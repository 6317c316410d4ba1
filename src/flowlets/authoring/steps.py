"""Edits the steps of a pipeline or a fragment, for the app, the commands and Python alike.

Each edit gives a new draft, and changes no key that it need not.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from flowlets.authoring.drafts.draft import Draft, Selection, Table, changed
from flowlets.model.errors import FlowletsError, Location, NotFound, error_context, suggest
from flowlets.model.names import identifier, quote_name, to_identifier
from flowlets.model.params import Argument, Param, Passed, bind_all_arguments
from flowlets.model.pipeline import Pipeline, Route, Step
from flowlets.model.placeholders import Substitution
from flowlets.model.versioned import Flowlet, Fragment
from flowlets.ops.base import Role
from flowlets.plan.op_tables import ops_digest, rewrite, streams_read, substitute_all
from flowlets.plan.sql.reads import mentions
from flowlets.plan.wiring import WiredStep, outputs_of, wire
from flowlets.project.fragments import wired
from flowlets.project.listing import Entry
from flowlets.project.project import Project
from flowlets.project.summaries import is_edited
from flowlets.project.version_store import VersionStore, find_version_store
from flowlets.project.versions import Version, load_version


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
        raise FlowletsError(f"{name} is inside the fragment", "read one of the fragment's outputs instead")
    return next(iter([*(stream.name for stream in node.gives if stream.kind == "data"), *node.reads]), name)


def is_read(nodes: Sequence[WiredStep], stream: str) -> bool:
    return any(name.lower() == stream.lower() for node in nodes for name in node.reads)


def with_step_added(project: Project, draft: Draft, step: Table, stream: str | None, *, splice: bool = False) -> Draft:
    """`step` reads `stream`. Spliced in, it takes over the readers of that stream; else it starts a branch."""
    edit = StepEditor(project, draft)
    heads = [node.name.lower() for node in edit.nodes]
    head = (stream or "").partition(".")[0].lower()
    after = heads.index(head) + 1 if head in heads else 0
    # A new last step would become the result, on which others may rely.
    keeps_result = edit.keeps_result or (draft.kind == "pipeline" and "write" in step)
    position = after if (splice and is_read(edit.nodes, stream or "")) or keeps_result else len(heads)
    edit.add(step, position, taking_over=stream if splice else None)
    return edit.draft()


def with_step_renamed(project: Project, draft: Draft, name: str, new: str) -> Draft:
    edit = StepEditor(project, draft)
    index = edit.index(name)
    if identifier(new).lower() != name.lower():
        edit.require_free(new, index + 1)
    streams = [name, *(stream.name for stream in edit.nodes[index].gives)]
    edit.redirect({stream: new + stream[len(name) :] for stream in streams}, start=index + 1, aliases=False)
    edit.steps[index] = {**edit.steps[index], "name": new}
    return edit.draft(renamed={new: name})


def without_step(project: Project, draft: Draft, name: str) -> Draft:
    """The readers of its data then read what it read."""
    edit = StepEditor(project, draft)
    node = edit.nodes[index := edit.index(name)]
    if node.reads:
        edit.redirect({stream.name: node.reads[0] for stream in node.gives if stream.kind == "data"}, start=index + 1)
    del edit.steps[index]
    return edit.draft()


def with_step_moved(project: Project, draft: Draft, name: str, by: int) -> Draft:
    """Past the nearest step of another branch: down (1) with the steps that read it, or up (-1) with those it reads."""
    edit = StepEditor(project, draft)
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
    edit = StepEditor(project, draft)
    node = edit.nodes[index := edit.index(name)]
    several = node.fragment and len(node.fragment.inputs) > 1
    reads = {**{own: read for own, read in node.inputs.items() if own}, key: stream} if several else stream
    edit.steps[index] = {**edit.steps[index], "from": reads}
    return _after_its_inputs(project, edit.draft(), name, stream)


def with_read_changed(project: Project, draft: Draft, name: str, old: str, new: str) -> Draft:
    """The step reads `new` wherever it read `old`: in a join, a union or its SQL."""
    edit = StepEditor(project, draft)
    index = edit.index(name)
    edit.redirect({old: new}, start=index, stop=index + 1)
    return _after_its_inputs(project, edit.draft(), name, new)


def with_events_toggled(project: Project, draft: Draft, name: str) -> Draft:
    edit = StepEditor(project, draft)
    step = edit.steps[index := edit.index(name)]
    reader = next((node for node in edit.nodes if is_read([node], f"{name}.events")), None)
    if reader and step.get("events"):
        raise FlowletsError(f"{reader.name} reads {name}.events", "connect it to something else first")
    edit.steps[index] = changed(step, {"events": None if step.get("events") else True})
    return edit.draft()


def with_route(project: Project, draft: Draft, name: str, route: Table) -> Draft:
    """A branch that got another name in its place keeps its readers."""
    edit = StepEditor(project, draft)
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
    edit = StepEditor(project, draft)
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


def instantiate(version: Version, name: str, args: Mapping[str, object], outer: Sequence[Param] = ()) -> Step:
    """A step on `version`. It records the arguments given, not the defaults. `outer` are the pipeline's params."""
    definition = version.definition
    arguments = bind_all_arguments(definition.params, args)
    for param in definition.params:
        _check_passed(param, arguments[param.name], outer)
    given = {key: argument.written() for key, argument in arguments.items() if key.lower() in map(str.lower, args)}
    use = {"name": version.id, "version": version.number, "digest": version.stamp.digest, "args": given}
    if isinstance(definition, Fragment):
        return Step.parse({"name": name, "fragment": use})
    ops = substitute_all(definition.ops, Substitution(arguments))
    return Step.parse({"name": name, "ops": ops, "flowlet": {**use, "ops_digest": ops_digest(ops)}})


def with_step_replaced(
    pipeline: Pipeline,
    name: str,
    version: Version,
    args: Mapping[str, object],
    reads: str | dict[str, str] | None = None,
) -> Pipeline:
    """Make the step anew from `version`, edited or not, with its recorded arguments as defaults."""
    index = pipeline.index_of(name)
    if index is None:
        raise NotFound(f"there is no step {name!r}", suggest(name, [step.name for step in pipeline.steps]))
    old = pipeline.steps[index]
    wanted = {param.name.lower() for param in version.definition.params} - set(map(str.lower, args))
    use = old.flowlet or old.fragment
    kept = {key: value for key, value in (use.args if use else {}).items() if key.lower() in wanted}
    new = instantiate(version, old.name, {**kept, **args}, pipeline.params)
    new = new.but(description=old.description, events=old.events, from_=reads or old.from_)
    return pipeline.but(steps=[*pipeline.steps[:index], new, *pipeline.steps[index + 1 :]])


def with_version(draft: Draft, name: str, version: Version) -> Draft:
    """Put the fragment step on `version`, with those of its arguments that the version takes."""
    step = draft.step(name) or {}
    [new] = with_step_replaced(Pipeline.parse({"params": draft.params, "steps": [step]}), name, version, {}).steps
    use = changed(step["fragment"], {"args": None, **new.table()["fragment"]})
    return draft.with_step(name, {**step, "fragment": use})


class StepEditor:
    """Makes one edit. While it lasts, every step says what it reads, so that moving steps about rewires none."""

    def __init__(self, project: Project, draft: Draft) -> None:
        self.project, self.base = project, draft
        self.nodes = nodes_of(project, draft)
        self.steps = [_explicit(table, node) for table, node in zip(draft.steps, self.nodes, strict=True)]
        self.keeps_result = bool(draft.data.keys() & {"publish", "to", "result"})
        self.result = _result_of(self.nodes, draft.data.get("result"))
        self._implicit = {table["name"] for table in draft.steps if "from" not in table}

    def index(self, name: str) -> int:
        names = [node.name.lower() for node in self.nodes]
        if name.lower() not in names:
            raise NotFound(f"there is no step {name!r}", suggest(name, [node.name for node in self.nodes]))
        return names.index(name.lower())

    def add(self, step: Table, position: int, taking_over: str | None = None) -> None:
        """Put `step` in. The later steps that read the stream `taking_over` then read its data.

        If it takes over the result, and reads it, it gives the result from now on. Any other step is a branch.
        """
        self.require_free(step["name"], position)
        node = _wired(self.project, self.base, [*self.steps[:position], step])[-1]
        output = next((stream.name for stream in node.gives if stream.kind == "data"), None)
        if taking_over and output:
            result = self.result
            self.redirect({taking_over: output}, start=position)
            self.result = self.result if result and is_read([node], result) else result
        self.steps.insert(position, step)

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
        if stop is None and self.result:
            self.result = next((new for old, new in moves.items() if old.lower() == self.result.lower()), self.result)
        for index, node in list(enumerate(self.nodes))[start:stop]:
            if heads & _heads(node):
                before = after = Step.parse(self.steps[index])
                for old, new in moves.items():
                    after = _rewired(self.project, after, old, new)
                was = before.table()
                self.steps[index] = changed(
                    self.steps[index], {key: value for key, value in after.table().items() if was.get(key) != value}
                )

    def draft(self, renamed: Mapping[str, str] | None = None) -> Draft:
        """Give the edited draft. A step that left `from` out still does, if it still reads the step before it.

        Where others rely on the result and it is no longer the last step's, `result` names it.
        """
        nodes = _wired(self.project, self.base, self.steps)
        previous = [_only_input(self.base), *(node.sole_output for node in nodes)]
        result = self.result if self.result and self.result.partition(".")[0] in (node.name for node in nodes) else None
        is_named = "result" in self.base.data or (self.keeps_result and result != _result_of(nodes, None))
        return self.base.with_keys(result=result if is_named else None).with_steps(
            [
                changed(table, {"from": None})
                if (renamed or {}).get(table["name"], table["name"]) in self._implicit and table.get("from") == default
                else table
                for table, default in zip(self.steps, previous, strict=False)
            ]
        )


def result_notice(project: Project, before: Draft, after: Draft) -> str | None:
    """Say so if an edit made a branch the result of a draft pipeline."""
    if after.kind != "pipeline":
        return None
    nodes = nodes_of(project, after)
    was, now = (
        _result_of(nodes_of(project, before), before.data.get("result")),
        _result_of(nodes, after.data.get("result")),
    )
    if not was or not now or was == now or not after.step(was.partition(".")[0]):
        return None
    behind = {now.partition(".")[0].lower()}
    for node in reversed(nodes):
        if node.name.lower() in behind:
            if is_read([node], was):
                return None
            behind |= _heads(node)
    return f'the result of {after.name} changed: it is now {now}, not {was}. To keep it, set result = "{was}"'


def _result_of(nodes: Sequence[WiredStep], named: str | None) -> str | None:
    """Give the full name of the result's stream. A step's name stands for its first stream."""
    head, dot, rest = (named or (nodes[-1].name if nodes else "")).partition(".")
    node = next((node for node in nodes if node.name.lower() == head.lower()), None)
    if node is None:
        return None
    return f"{node.name}.{rest}" if dot else node.gives[0].name if node.gives and not node.step.write else node.name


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
    edit = StepEditor(project, draft)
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


def _rewired(project: Project, step: Step, old: str, new: str) -> Step:
    """Make the step read `new` wherever it names `old`. A step that has a badge keeps it."""
    table_params = _table_params(project, step)

    def moved(name: object) -> object:
        return new if isinstance(name, str) and name.lower() == old.lower() else name

    def moved_args(args: Table) -> Table:
        return {
            key: moved(value) if key.lower() in map(str.lower, table_params) else value for key, value in args.items()
        }

    reads = (
        {key: moved(name) for key, name in step.from_.items()} if isinstance(step.from_, dict) else moved(step.from_)
    )
    changes: dict[str, object] = {"from_": reads}
    if step.sql is not None:
        changes["sql"] = _rewired_sql(step.sql, old, new)
    if step.fragment:
        changes["fragment"] = step.fragment.but(args=moved_args(step.fragment.args))
    if step.ops is not None:
        ops = changes["ops"] = [
            rewrite(op, lambda text, role: moved(text) if role is Role.STREAM else text)
            if old.lower() in map(str.lower, streams_read(op))
            else op
            for op in step.ops
        ]
        if step.flowlet and not is_edited(step) and (args := moved_args(step.flowlet.args)) != step.flowlet.args:
            changes["flowlet"] = step.flowlet.but(args=args, ops_digest=ops_digest(ops))
    return step.but(**changes)


def _rewired_sql(sql: str, old: str, new: str) -> str:
    """The old name stays as the alias, since columns may be qualified with it."""
    for mention in reversed(mentions(sql)):
        if mention.name.lower() == old.lower():
            alias = "" if mention.aliased else f" AS {sql[mention.start : mention.end]}"
            sql = f"{sql[: mention.start]}{quote_name(new)}{alias}{sql[mention.end :]}"
    return sql


def _table_params(project: Project, step: Step) -> tuple[str, ...]:
    use = step.flowlet or step.fragment
    version_store = find_version_store(project.catalog, use.name) if use else None
    if not use or not version_store or use.version not in version_store.numbers():
        return ()
    definition: Flowlet | Fragment = load_version(version_store, use.version).definition
    return tuple(param.name for param in definition.params if param.type == "table")


def _check_passed(param: Param, argument: Argument, outer: Sequence[Param]) -> None:
    if not isinstance(argument.value, Passed) or argument.secret:
        return
    name = argument.value.name
    passed = next((param for param in outer if param.name.lower() == name.lower()), None)
    if passed is None:
        fix = f'declare it in the pipeline: params = [{{ name = "{name}", type = "{param.type}" }}]'
        raise FlowletsError(f"unknown param {name!r}", fix)
    if passed.type != param.type and (passed.type, param.type) not in (("column", "columns"), ("date", "timestamp")):
        raise FlowletsError(
            f"{param.name!r} takes a {param.type}, and the pipeline's param {name!r} is a {passed.type}"
        )
    if param.choices and not (passed.choices and all(choice in param.choices for choice in passed.choices)):
        raise FlowletsError(
            f"{param.name!r} has choices, so the pipeline's param {name!r} must have choices too, all from among those"
        )
