"""Binds the keys of the review screen and of the list of tests."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from flowlets.authoring.drafts.draft import Ref, Selection
from flowlets.tui.actions import Actions, editable, unsaved
from flowlets.tui.workbench import Workbench

if TYPE_CHECKING:
    from flowlets.tui.kit.browser import Browser
    from flowlets.tui.upgrades.review import ReviewScreen
    from flowlets.tui.upgrades.tests_screen import TestsScreen


action = Actions()

_BROWSERS = "review tests differences"


def _screen(ui: Workbench, scopes: str) -> Browser | None:
    """Help and the palette ask about it from a dialog on top."""
    return cast("Browser | None", next((dialog for dialog in ui.dialogs[::-1] if dialog.scope in scopes.split()), None))


def _browser(ui: Workbench) -> Browser:
    return cast("Browser", _screen(ui, _BROWSERS))


def _review(ui: Workbench) -> ReviewScreen:
    return cast("ReviewScreen", _screen(ui, "review"))


def _tests(ui: Workbench) -> TestsScreen:
    return cast("TestsScreen", _screen(ui, "tests"))


def _reviewing(ui: Workbench) -> str | None:
    return None if _screen(ui, "review") else "no review is open"


def _browsing(ui: Workbench) -> str | None:
    return None if _screen(ui, _BROWSERS) else "no review or list of tests is open"


def _on_a_row(ui: Workbench) -> str | None:
    return _browsing(ui) or (None if _browser(ui).count() else "the list is empty")


def _on_a_test(ui: Workbench) -> str | None:
    return _on_a_row(ui) if _screen(ui, "tests") else "no list of tests is open"


def _can_tick(ui: Workbench) -> str | None:
    screen = _review(ui)
    if not screen.outcome:
        return "its verdict is not in yet"
    if screen.user in screen.movable():
        return None
    return "it is moved already" if screen.outcome.movable else f"its verdict is {screen.outcome.verdict}"


def _takes_arguments(ui: Workbench) -> str | None:
    user = _review(ui).user
    return None if user and user.steps and user.steps[0].state != "edited" else "this step cannot be moved"


def _apply_command(ui: Workbench) -> list[str] | None:
    from flowlets.tui.ops.arguments import argument_options

    screen = _review(ui)
    names = [move.pipeline for move in screen.chosen()]
    args = [argument_options(screen.args.get(name, {})) for name in names]
    params = argument_options(screen.params, "--param")
    if any(other != args[0] for other in args):  # one command has one set of arguments
        return None
    return ["upgrade", screen.reference, *(f"--pipeline={name}" for name in names), *args[0], *params, "--apply"]


@action("review.tick", "Tick or untick", keys="space x", panes="review", hint="tick", needs=[_reviewing, _can_tick])
def tick(ui: Workbench) -> None:
    screen = _review(ui)
    screen.tick([screen.users[screen.cursor.index].pipeline])


@action("review.tick_all", "Tick all that can move, or none", keys="*", panes="review", needs=[_reviewing])
def tick_all(ui: Workbench) -> None:
    _review(ui).tick(move.pipeline for move in _review(ui).movable())


@action(
    "review.apply",
    "Move the ticked pipelines",
    keys="a",
    panes="review",
    hint="apply",
    needs=[_reviewing, lambda ui: None if _review(ui).chosen() else "tick a pipeline first"],
    shell=_apply_command,
)
def apply(ui: Workbench) -> None:
    _review(ui).apply()


@action(
    "review.take_back",
    "Roll back what was just moved",
    keys="u",
    panes="review",
    hint="roll back",
    needs=[_reviewing, lambda ui: None if _review(ui).moved else "nothing was moved here; choose an older version"],
)
def take_back(ui: Workbench) -> None:
    _review(ui).take_back()


@action("tests.delete", "Delete the test", keys="d", panes="tests", hint="delete", needs=[_on_a_test, editable])
def delete(ui: Workbench) -> None:
    _tests(ui).replace(None, "delete test")


@action("tests.rename", "Rename the test", keys="r", panes="tests", hint="rename", needs=[_on_a_test, editable])
def rename(ui: Workbench) -> None:
    _tests(ui).rename()


@action("tests.undo", "Undo", keys="u", panes="tests")
def undo(ui: Workbench) -> None:
    ui.do("draft.undo")


@action("tests.save", "Save the flowlet", keys="s", panes="tests", hint="save", needs=[unsaved])
def save(ui: Workbench) -> None:
    ui.do("draft.save")


@action(
    "browser.read",
    "Give the details the screen, or the list",
    keys="enter tab",
    panes=_BROWSERS,
    hint="details",
    needs=[_on_a_row],
)
def read(ui: Workbench) -> None:
    _browser(ui).reading = not _browser(ui).reading


@action(
    "review.version", "Choose another version to move to", keys="v", panes="review", hint="version", needs=[_reviewing]
)
def version(ui: Workbench) -> None:
    from flowlets.tui.upgrades.review import choose_version

    choose_version(ui, _review(ui))


@action(
    "review.arguments",
    "Set the pipeline's arguments and params",
    keys="e",
    panes="review",
    hint="args",
    needs=[_reviewing, _takes_arguments],
)
def arguments(ui: Workbench) -> None:
    from flowlets.tui.upgrades.review import ask_for_arguments

    ask_for_arguments(ui, _review(ui))


@action("review.open", "Open the step", keys="o", panes="review", hint="open", needs=[_reviewing, _on_a_row])
def open_step(ui: Workbench) -> None:
    screen = _review(ui)
    user = screen.users[screen.cursor.index]
    screen.close()
    ui.open(Ref("pipeline", user.pipeline), select=Selection(user.steps[0].step) if user.steps else None, jump=True)
    ui.focus_on("ops")


@action(
    "review.adopt",
    "Adopt it in the steps that have the same ops",
    keys="A",
    panes="review",
    hint="adopt",
    needs=[_reviewing, lambda ui: None if _review(ui).matches else "no other step has its ops"],
)
def adopt(ui: Workbench) -> None:
    from flowlets.tui.upgrades.adopting import offer_to_others

    screen = _review(ui)
    screen.close()
    offer_to_others(ui, screen.matches)


@action("review.again", "Review again", keys="r", panes="review", needs=[_reviewing])
def again(ui: Workbench) -> None:
    _review(ui).start()


@action("browser.close", "Close", keys="escape q", panes=_BROWSERS, needs=[_browsing])
def close(ui: Workbench) -> None:
    _browser(ui).cancel()


def _shift(name: str, text: str, keys: str, rows: int = 0, steps: int = 0) -> None:
    @action(f"browser.{name}", text, keys=keys, panes=_BROWSERS, needs=[_on_a_row])
    def shift(ui: Workbench) -> None:
        _browser(ui).scroll(rows)
        _browser(ui).pan(steps)


_shift("down", "Scroll the details down", "J", rows=5)
_shift("up", "Scroll the details up", "K", rows=-5)
_shift("left", "Scroll the details left", "h left", steps=-1)
_shift("right", "Scroll the details right", "l right", steps=1)
