"""Starts an upgrade review, a stored test, an extraction or an adoption."""

from __future__ import annotations

from flowlets.tui.actions import Actions, a_draft, editable, kind_is, on_disk
from flowlets.tui.graph.pane import GraphPane
from flowlets.tui.upgrades import hints
from flowlets.tui.workbench import Workbench

action = Actions()


def _subject(ui: Workbench) -> tuple[str, int | None] | None:
    """The open flowlet or fragment at the version shown. In a pipeline: the selected step's, else another's."""
    draft = ui.state.draft
    if draft and draft.kind == "pipeline":
        any_badge = next(filter(None, map(ui.state.badge, draft.steps)), None)
        badge = ui.state.badge(ui.state.step) or hints.first_behind(ui) or any_badge
        return (badge.id, None) if badge else None
    return (draft.name, int(draft.version)) if draft and draft.is_versioned and draft.version else None


def _has_versions(ui: Workbench) -> str | None:
    return a_draft(ui) or (None if _subject(ui) else "open a flowlet or fragment, or a pipeline that uses one")


def _review_command(ui: Workbench) -> list[str]:
    id, number = _subject(ui) or ("", None)
    return ["upgrade", f"{id}@{number}" if number else id]


def _is_edited(ui: Workbench) -> str | None:
    badge = ui.state.badge(ui.state.step)
    return editable(ui) or (None if badge and badge.state == "edited" else "the step is not an edited flowlet")


def _is_not_edited(ui: Workbench) -> str | None:
    return None if _is_edited(ui) else "the step was edited, so upgrades skip it"


def _steps(ui: Workbench) -> list[str]:
    return ui.part(GraphPane).marked() or [name for name in [ui.state.selection.step] if name]


def _has_a_step(ui: Workbench) -> str | None:
    return None if ui.state.step else "select a step"


def _extract_command(ui: Workbench) -> list[str]:
    return ["extract", ui.draft.name, *(word for step in _steps(ui) for word in ("--step", step)), "--name", "NAME"]


def _can_adopt(ui: Workbench) -> str | None:
    if ui.state.draft and ui.draft.kind == "flowlet":
        return on_disk(ui)
    return editable(ui) or (None if hints.matches(ui) else "no flowlet has this step's ops")


def _adopt_command(ui: Workbench) -> list[str] | None:
    if ui.draft.kind != "pipeline":
        return ["adopt", f"{ui.draft.name}@{ui.draft.version}"] if ui.draft.kind == "flowlet" else None
    first = hints.matches(ui)[0]
    return ["adopt", first.version.id, "--pipeline", ui.draft.name, "--step", first.step, "--apply"]


def _can_be_tested(ui: Workbench) -> str | None:
    if not a_draft(ui) and ui.draft.kind == "flowlet":
        return editable(ui) or (None if ui.draft.data.get("ops") else "add an op first")
    badge = ui.state.badge(ui.state.step)
    fits = badge and badge.newest and "flowlet" in (ui.state.step or {})
    return None if fits else "open a flowlet, or select a step made from one"


@action(
    "upgrades.review",
    "Review an upgrade, or roll one back",
    keys="U",
    hint="upgrade",
    needs=[_has_versions, _is_not_edited],
    shell=_review_command,
)
def review(ui: Workbench) -> None:
    from flowlets.tui.saving.flow import after_saving
    from flowlets.tui.upgrades.review import ReviewScreen

    def start() -> None:
        if subject := _subject(ui):
            ui.show(screen := ReviewScreen(*subject, start_at=ui.draft.name))
            screen.start()

    after_saving(ui, start)


@action(
    "upgrades.edits", "Show how an edited step differs from its version", keys="U", hint="edits", needs=[_is_edited]
)
def edits(ui: Workbench) -> None:
    from flowlets.tui.upgrades.adopting import show_edits

    show_edits(ui, ui.state.selection.step or "")


@action(
    "upgrades.extract",
    "Extract a flowlet or fragment",
    keys="X",
    hint="extract",
    needs=[kind_is("pipeline"), editable, _has_a_step],
    shell=_extract_command,
)
def extract(ui: Workbench) -> None:
    from flowlets.tui.saving.flow import after_saving
    from flowlets.tui.upgrades.extracting import open_extract

    steps = _steps(ui)
    after_saving(ui, lambda: open_extract(ui, steps))


@action(
    "upgrades.adopt",
    "Adopt a flowlet",
    keys="A",
    needs=[_can_adopt],
    shell=_adopt_command,
)
def adopt(ui: Workbench) -> None:
    from flowlets.tui.upgrades.adopting import adopt_here, look_for_others

    if ui.draft.has_steps:
        adopt_here(ui, hints.matches(ui))
    else:
        look_for_others(ui)


@action(
    "upgrades.keep_test",
    "Keep as a test",
    keys="T",
    panes="library versions ops graph preview tests",
    hint="keep test",
    needs=[_can_be_tested],
)
def keep_test(ui: Workbench) -> None:
    from flowlets.tui.upgrades import tests_screen

    tests_screen.keep_test(ui)


@action(
    "upgrades.tests",
    "List and run the flowlet's tests",
    keys="L",
    hint="tests",
    needs=[kind_is("flowlet")],
    shell=lambda ui: None if on_disk(ui) else ["test", f"{ui.draft.name}@{ui.draft.version}"],
)
def tests(ui: Workbench) -> None:
    from flowlets.tui.upgrades.tests_screen import TestsScreen

    ui.show(TestsScreen())
