"""The top line, which says where you are, and the bottom line, which says what to press."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.tui.keymap import key_label
from flowlets.tui.kit.lines import Line, joined, spread, width_of
from flowlets.tui.kit.views import Dialog
from flowlets.tui.upgrades.hints import hint_line

if TYPE_CHECKING:
    from flowlets.project.badges import Badge
    from flowlets.tui.workbench import Workbench

_GAP = ("  ", "")
_STANDING = ("draft.save", "app.back", "app.palette", "app.help")  # at the right, whenever they can be used
_LEADING = {  # the hints that a narrow footer shows before any others
    "library": ["library.open", "library.restore", "library.new", "insert.here", "insert.this", "library.add"],
    "versions": [
        "versions.diff",
        "versions.jump",
        "versions.revert",
        "versions.edit",
        "versions.tag",
        "upgrades.review",
    ],
    "ops": ["ops.add", "ops.edit", "insert.here", "ops.param", "ops.trial", "insert.this", "ops.down", "ops.up"],
    "graph": ["graph.add", "graph.edit", "insert.here"],
}


def header(ui: Workbench, width: int) -> Line:
    crumbs: list[Line] = [[(ui.name, "accent bold")]]
    if draft := ui.state.draft:
        version = f" {'v' * draft.version.isdigit()}{draft.version}" if draft.version else ""
        crumbs.append([(draft.title, "bold"), (version, "muted")])
        if draft.has_steps and (name := ui.state.selection.stream or ui.state.selection.step):
            crumbs.append([(name, "")])
    where = [(" ", ""), *joined(crumbs, (" › ", "muted"))]
    notes = _notes(ui) if draft else []
    while len(notes) > 1 and width_of([*where, *joined((note for _, note in notes), _GAP)]) + 2 > width:
        notes.remove(min(notes))
    return spread(where, [*joined((note for _, note in notes), _GAP), (" ", "")], width)


def _notes(ui: Workbench) -> list[tuple[int, Line]]:
    """From left to right, each with how much it matters: the least gives way first."""
    draft, badge = ui.draft, ui.state.badge(ui.state.step)
    data = draft.data
    notes: list[tuple[int, Line]] = [
        (4, badge_line(badge) if badge else []),
        (1, hint_line(ui)),
        (3, [("on Spark", "keyword")] * (data.get("engine") == "spark")),
        (2, [(f"published as {data.get('publish')}", "good")] * ("publish" in data)),
        (2, [(f"→ {data.get('to')}", "good")] * ("to" in data)),
        (5, [("read-only", "warn")] * bool(draft.read_only or ui.read_only)),
        (5, [("● unsaved", "warn")] * draft.unsaved),
    ]
    return [(weight, note) for weight, note in notes if note]


def badge_line(badge: Badge) -> Line:
    origin, arrow, newest = str(badge).partition("↑")
    return [(origin, "changed" if badge.state == "edited" else "badge"), (arrow + newest, "warn")]


def footer(ui: Workbench, width: int) -> Line:
    busy: Line = []
    if slow := ui.tasks.slow():
        busy = [(f"◌ {slow[-1].progress()}", "warn")]
        if slow[-1].hold or not ui.dialogs:
            busy += [_GAP, *_hint("esc", "stop")]
    view = ui.active
    dialog = isinstance(view, Dialog)
    own = view.hints() if isinstance(view, Dialog) else []
    if isinstance(view, Dialog) and view.place == "footer" and not ui.message:
        hints = joined((_hint(*pair) for pair in own), _GAP)
        return spread([(" ", ""), *view.draw(width // 2, 1)[0]], [*hints, (" ", "")], width)
    way_out = joined((_hint(*pair) for pair in own if pair[0] == "esc"), _GAP)
    last = busy or (way_out if dialog else _standing_hints(ui))
    left = list(ui.message)  # it has the line first, and the hints take what is left
    room = width - width_of(last) - 4
    if width_of(left) > room:
        return spread([(" ", ""), *left], [*busy, (" ", "")], width)
    for hint in [_hint(*pair) for pair in own if pair[0] != "esc"] + _action_hints(ui, view.scope, dialog):
        if not left or width_of(left) + 2 + width_of(hint) <= room:
            left = joined([left, hint], _GAP)
    return spread([(" ", ""), *left], [*last, (" ", "")], width)


def _standing_hints(ui: Workbench) -> Line:
    able = [id for id in _STANDING if not ui.keys.actions[id].why_disabled(ui) and ui.keys.actions[id].keys]
    if len(able) > 2:
        able = [id for id in able if id != "app.palette"]
    return joined((_hint(ui.key_for(id), ui.keys.actions[id].hint) for id in able), _GAP)


def _action_hints(ui: Workbench, scope: str, dialog: bool) -> list[Line]:
    hints: dict[str, list[str]] = {}  # actions with one hint share it: J/K move
    taken: set[str] = set()
    actions = ui.keys.within(scope, dialog=dialog) if scope else []
    leading = _LEADING.get(scope, [])
    for action in sorted(
        actions, key=lambda action: leading.index(action.id) if action.id in leading else len(leading)
    ):
        if action.keys and action.keys[0] not in taken and action.id not in _STANDING and not action.why_disabled(ui):
            taken.update(action.keys)
            if action.hint:
                hints.setdefault(action.hint, []).append(key_label(action.keys[0]))
    return [_hint("/".join(keys), text) for text, keys in hints.items()]


def _hint(key: str, text: str) -> Line:
    return [(key, "key"), (f" {text}", "muted")]
