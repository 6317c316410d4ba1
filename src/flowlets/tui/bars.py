"""The top line, which says where you are, and the bottom line, which says what to press."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.tui.keymap import key_label
from flowlets.tui.kit.lines import Line, joined, spread, width_of
from flowlets.tui.kit.views import Dialog

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench

_GAP = ("  ", "")
_ALWAYS = ("app.palette", "app.help")


def header(ui: Workbench, width: int) -> Line:
    crumbs: list[Line] = [[(ui.name, "accent bold")]]
    notes: list[Line] = []
    if draft := ui.state.draft:
        version = f" {'v' * draft.version.isdigit()}{draft.version}" if draft.version else ""
        crumbs.append([(draft.title, "bold"), (version, "muted")])
        if draft.has_steps and (name := ui.state.selection.stream or ui.state.selection.step):
            crumbs.append([(name, "")])
        if draft.read_only:
            notes.append([("read-only", "warn")])
        if draft.unsaved:
            notes.append([("● unsaved", "warn")])
    return spread([(" ", ""), *joined(crumbs, (" › ", "muted"))], [*joined(notes, _GAP), (" ", "")], width)


def footer(ui: Workbench, width: int) -> Line:
    busy: Line = []
    if slow := ui.tasks.slow():
        busy = [(f"◌ {slow[-1].progress()}", "warn")]
        if slow[-1].hold or not ui.dialogs:
            busy += [_GAP, *_hint("esc", "stop")]
    if ui.message:
        return spread([(" ", ""), *ui.message], [*busy, (" ", "")], width)
    view = ui.active
    dialog = isinstance(view, Dialog)
    own = [_hint(*pair) for pair in view.hints()] if isinstance(view, Dialog) else []
    last = busy or ([] if dialog else joined((_hint(ui.key_for(id), ui.keys.actions[id].hint) for id in _ALWAYS), _GAP))
    room = width - width_of(last) - 4
    left: Line = []
    for hint in own + _action_hints(ui, view.scope, dialog):
        if width_of(left) + 2 + width_of(hint) <= room or not left:
            left = joined([left, hint], _GAP)
    return spread([(" ", ""), *left], [*last, (" ", "")], width)


def _action_hints(ui: Workbench, scope: str, dialog: bool) -> list[Line]:
    hints: dict[str, list[str]] = {}  # actions with one hint share it: J/K move
    taken = set()
    for action in ui.keys.within(scope, dialog=dialog) if scope else []:
        if action.keys and action.keys[0] not in taken and action.id not in _ALWAYS and not action.why_disabled(ui):
            taken.update(action.keys)
            if action.hint:
                hints.setdefault(action.hint, []).append(key_label(action.keys[0]))
    return [_hint("/".join(keys), text) for text, keys in hints.items()]


def _hint(key: str, text: str) -> Line:
    return [(key, "key"), (f" {text}", "muted")]
