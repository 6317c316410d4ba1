"""Binds the keys of the list of targets."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from flowlets.tui.actions import Actions, Shell
from flowlets.tui.kit.dialogs import confirm
from flowlets.tui.workbench import Workbench

if TYPE_CHECKING:
    from flowlets.tui.pipes.targets import Targets


action = Actions()


def _view(ui: Workbench) -> Targets:
    return cast("Targets", next(dialog for dialog in ui.dialogs if dialog.scope == "targets"))


def _a_target(ui: Workbench) -> str | None:
    is_open = any(dialog.scope == "targets" for dialog in ui.dialogs)
    return None if is_open and _view(ui).chosen else "no target is selected"


def _command(*words: str) -> Shell:
    return lambda ui: [*words, chosen.target] if (chosen := _view(ui).chosen) else None


@action("targets.open", "Open the target's pipeline", keys="enter", panes="targets", hint="open", needs=[_a_target])
def open_pipeline(ui: Workbench) -> None:
    _view(ui).open_chosen()


@action(
    "targets.refresh",
    "Bring the target up to date",
    keys="r",
    panes="targets",
    hint="refresh",
    needs=[_a_target],
    shell=_command("refresh"),
)
def refresh(ui: Workbench) -> None:
    _view(ui).refresh(full=False)


@action(
    "targets.verify",
    "Compare the target with a recompute",
    keys="v",
    panes="targets",
    hint="verify",
    needs=[_a_target],
    shell=_command("verify"),
)
def verify(ui: Workbench) -> None:
    _view(ui).verify()


@action(
    "targets.rebuild",
    "Rebuild the target",
    keys="F",
    panes="targets",
    hint="rebuild",
    needs=[_a_target],
    shell=_command("refresh", "--full"),
)
def rebuild(ui: Workbench) -> None:
    view = _view(ui)
    body = "It is made again from the rows that its sources have now. Rows of files that were removed will go."
    ui.show(confirm("Rebuild the target?", body, "rebuild", lambda: view.refresh(full=True)))
