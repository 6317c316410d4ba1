"""Moves between panes, and within one."""

from __future__ import annotations

from flowlets.tui.actions import Actions
from flowlets.tui.kit.keymap import EVERYWHERE
from flowlets.tui.kit.views import FAR
from flowlets.tui.startup import PANES
from flowlets.tui.workbench import Workbench

action = Actions()


def _page(ui: Workbench) -> int:
    return max(next((box.height - 4 for view, box in ui.app.frame.boxes if view is ui.active), 10), 2)


def _move(name: str, text: str, keys: str, rows: int = 0, pages: float = 0) -> None:
    move = action(f"move.{name}", text, keys=keys, panes=EVERYWHERE)
    move(lambda ui: ui.active.move(rows + int(pages * _page(ui))))


def _pane(number: int, scope: str) -> None:
    words = {"project": "graph runs history status build failures dag", "versions": "history log"}.get(scope, "")
    action(
        f"pane.{scope}",
        f"Go to {scope.title()}",
        keys=str(number),
        hint=scope if scope == "project" else "",
        words=words,
    )(lambda ui: ui.focus_on(scope))


_move("down", "Move down", "j down", rows=1)
_move("up", "Move up", "k up", rows=-1)
_move("top", "Move to the top", "g home", rows=-FAR)
_move("bottom", "Move to the bottom", "G end", rows=FAR)
_move("page_down", "Move a page down", "pagedown ctrl+f", pages=1)
_move("page_up", "Move a page up", "pageup ctrl+b", pages=-1)
_move("half_down", "Move half a page down", "ctrl+d", pages=0.5)
_move("half_up", "Move half a page up", "ctrl+u", pages=-0.5)
for _number, _scope in enumerate(PANES, 1):
    _pane(_number, _scope)


@action("pane.next", "Go to the next pane", keys="tab")
def next_pane(ui: Workbench) -> None:
    ui.focus_on(PANES[(PANES.index(ui.focus) + 1) % len(PANES)])


@action("pane.previous", "Go to the previous pane", keys="shift+tab")
def previous_pane(ui: Workbench) -> None:
    ui.focus_on(PANES[PANES.index(ui.focus) - 1])


@action("pane.zoom", "Zoom the pane, or back", keys="+")
def zoom(ui: Workbench) -> None:
    ui.zoomed, ui.rows_alone = not ui.zoomed, False


@action(
    "app.back",
    "Go back to before the last jump",
    keys="backspace ctrl+o",
    hint="back",
    needs=[lambda ui: None if ui.trail else "there was no jump"],
)
def back(ui: Workbench) -> None:
    timeline, focus = ui.trail.pop()
    draft = timeline.now.draft
    ui.enter(timeline) if draft.read_only else ui.open(draft.ref)
    ui.focus_on(focus)


@action("app.escape", "Stop long work; or leave the filter, the zoom or the pane", keys="escape ctrl+g")
def escape(ui: Workbench) -> None:
    if ui.tasks.slow():
        ui.do("app.stop")
    elif ui.active.query:
        ui.active.filter("")
    elif ui.rows_alone:  # one Escape too many should not bring up panes that were never asked for
        ui.say(f"{ui.key_for('pane.zoom')} shows the other panes, and {ui.key_for('app.quit')} quits.")
    elif ui.zoomed:
        ui.zoomed = False
    else:
        ui.focus_on(ui.upper if ui.focus == "preview" else "library")
