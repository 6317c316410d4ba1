"""Gives a step the badge of a flowlet whose ops it holds, and makes an edited step anew."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.authoring.adopt.adoption import (
    Match,
    adopt,
    adoptable_versions,
    find_matches,
    matches_in,
    with_step_marked,
)
from flowlets.authoring.drafts.draft import Draft
from flowlets.authoring.insert import insertable
from flowlets.authoring.steps import with_step_replaced
from flowlets.authoring.upgrade.report import edits_of
from flowlets.model.display import counted
from flowlets.model.errors import Location
from flowlets.model.job import Job
from flowlets.model.params import Param
from flowlets.model.pipeline import Pipeline
from flowlets.project.catalog import Loaded
from flowlets.project.documents import inline
from flowlets.project.project import Project
from flowlets.tui.kit.dialogs import Answer, Item, Picker, Question
from flowlets.tui.kit.highlight import diff_lines
from flowlets.tui.kit.lines import Line, wrap
from flowlets.tui.workbench import Workbench


def matches_for(project: Project, job: Job, draft: Draft) -> list[Match]:
    """For a flowlet, the steps that hold its ops; for a pipeline or a fragment, the flowlets that its steps hold."""
    if draft.kind == "flowlet":
        return find_matches(project, job, insertable(project, f"{draft.name}@{draft.version}"))
    return list(matches_in(Loaded(draft.name, _steps_of(draft), Location()), adoptable_versions(project)))


def adopt_here(ui: Workbench, matches: Sequence[Match]) -> None:
    """An edit of the open draft, like any other."""

    def choose(match: Match) -> None:
        _put(ui, with_step_marked(_steps_of(ui.draft), match.step, match.version, match.args), match.step, "adopt")
        ui.say(f"The step is now from {match.version.title}, with the same rows.", "good")

    items = [Item(match.version.title, match, _arguments(match)) for match in matches]
    ui.show(Picker(f"{matches[0].step} holds the ops of", items, choose, verb="adopt"))


def look_for_others(ui: Workbench) -> None:
    draft = ui.draft

    def done(matches: Sequence[Match]) -> None:
        if matches:
            offer_to_others(ui, matches)
        else:
            ui.say(f"No other step has the same ops as {draft.title} v{draft.version}.")

    ui.run(lambda job: matches_for(ui.project, job, draft), done, label="looking for its ops", hold=True)


def offer_to_others(ui: Workbench, matches: Sequence[Match]) -> None:
    """Their files are written at once."""
    title = matches[0].version.title

    def write(chosen: Sequence[Match]) -> None:
        def done(_: None) -> None:
            ui.changed(f"Marked {counted(len(chosen), 'step')} as from {title}. The rows are the same.")

        ui.run(lambda _: adopt(ui.project, chosen), done, label="adopting", hold=True)

    items = [Item(f"{match.pipeline.name}.{match.step}", [match], _arguments(match)) for match in matches]
    everyone = [Item(f"all {len(matches):,} steps", matches)] * (len(matches) > 1)
    ui.show(Picker(f"Steps with the same ops as {title}", everyone + items, write, verb="adopt it there"))


def show_edits(ui: Workbench, name: str) -> None:
    pipeline = _steps_of(ui.draft)
    step = pipeline.steps[pipeline.index_of(name) or 0]
    assert step.flowlet
    use, lines = step.flowlet, edits_of(ui.project, step, pipeline.params)

    def renew() -> None:
        version = insertable(ui.project, f"{use.name}@{use.version}")
        _put(ui, with_step_replaced(pipeline, name, version, {}), name, "renew")
        ui.say(f"The step is {version.title} again. {ui.key_for('draft.undo')} brings the edits back.", "good")

    def body(width: int) -> list[Line]:
        told = wrap(f"It differs from {use.name} v{use.version}, so upgrades skip it.", width, "muted")
        return [*told, [], *diff_lines(lines, width)]

    answers = [
        Answer("r", f"drop the edits: replace it with v{use.version}", renew),
        Answer("v", "choose another version", lambda: ui.do("ops.reinsert")),
    ]
    ui.show(Question(f"{name} was edited", body, answers))


def _steps_of(draft: Draft) -> Pipeline:
    """A fragment's steps and params read as a pipeline's do."""
    params = [Param.parse(param) for param in draft.params]
    return Pipeline.parse({"steps": draft.steps}).but(params=params)


def _put(ui: Workbench, pipeline: Pipeline, name: str, verb: str) -> None:
    step = pipeline.steps[pipeline.index_of(name) or 0]
    ui.edit(ui.draft.with_step(name, step.table()), f"{verb} {name}")


def _arguments(match: Match) -> str:
    return ", ".join(f"{name} = {inline(value)}" for name, value in match.args.items())
