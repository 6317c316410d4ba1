"""Composes one picture of the screen: the top line, framed panes, dialogs on top, and the footer."""

from __future__ import annotations

import re

from flowlets.tui.kit.keymap import Action, key_label
from flowlets.tui.kit.layout import Box, Frame, arrange
from flowlets.tui.kit.lines import (
    GAP,
    Line,
    acting,
    cells,
    crop,
    fit,
    joined,
    plain,
    pressing,
    spread,
    styled,
    width_of,
)
from flowlets.tui.kit.views import Dialog, View
from flowlets.tui.state import badge_line
from flowlets.tui.upgrades.hints import hint_line
from flowlets.tui.workbench import Workbench

_LEAST_PREVIEW = 6


def compose(ui: Workbench, width: int, height: int) -> Frame:
    if width < 20 or height < 6:
        return Frame([fit([("Too small" * (row == 0), "muted")], width) for row in range(height)], [])
    boxes = _boxes(ui, Box(0, 1, width, height - 2))
    front = next((dialog for dialog in ui.dialogs[::-1] if dialog.place != "footer"), ui.panes[ui.focus])
    rows = [fit([], width) for _ in range(height)]
    for view, box in boxes:
        if view is front and isinstance(view, Dialog) and view.place == "center":
            rows = [[(plain(row), "border")] for row in rows]  # what is behind it fades
        for y, line in enumerate(_framed(ui, view, box, active=view is front), box.y):
            rows[y] = line if box.width == width else _overlay(rows[y], line, box.x, box.x + box.width)
    rows[0] = styled(fit(header(ui, width), width), "bar")
    rows[-1] = fit(footer(ui, width), width)
    return Frame(rows, boxes)


def _boxes(ui: Workbench, area: Box) -> list[tuple[View, Box]]:
    dialogs = [dialog for dialog in ui.dialogs if dialog.place != "footer"]
    base = max((index for index, dialog in enumerate(dialogs) if dialog.place != "center"), default=None)
    boxes: list[tuple[View, Box]]
    if base is None:
        wanted = {scope: ui.panes[scope].wanted_height() for scope in ("ops", "graph")}
        boxes = [(ui.panes[scope], box) for scope, box in arrange(area, ui.focus, ui.upper, ui.zoomed, wanted).items()]
    elif (dialog := dialogs[base]).place == "full" or area.height < 2 * _LEAST_PREVIEW:
        boxes = [(dialog, area)]
    else:
        height = min(dialog.wanted_height(area.width - 2) + 2, max(area.height * 6 // 10, _LEAST_PREVIEW))
        boxes = list(zip((dialog, ui.panes["preview"]), area.cut_top(height), strict=True))
    for dialog in dialogs[0 if base is None else base + 1 :]:
        width = min(dialog.wanted_width + 2, area.width - 4 * (area.width >= 60))
        boxes.append((dialog, area.centre(width, dialog.wanted_height(width - 2) + 2)))
    return boxes


def _framed(ui: Workbench, view: View, box: Box, *, active: bool) -> list[Line]:
    edge = "accent" if active else "border"
    # The active frame is also heavier, so that it shows without colour.
    top_left, top_right, bottom_left, bottom_right, across, down = "┏┓┗┛━┃" if active else "╭╮╰╯─│"
    width, height = box.width - 2, box.height - 2
    inside = view.draw(width, height)[:height]
    inside += [[] for _ in range(height - len(inside))]

    def rule(left: Line, right: Line) -> Line:
        right = _padded(right, width - 1 - min(width_of(left) + 3, width // 2) * bool(left))
        left = _padded(left, width - 1 - width_of(right))
        return [*left, (across * (width - 1 - width_of(left) - width_of(right)), edge), *right, (across, edge)]

    return [
        [(top_left, edge), *rule(_title(ui, view, box), view.status()), (top_right, edge)],
        *([(down, edge), *fit(line, width), (down, edge)] for line in inside),
        [(bottom_left, edge), *rule([], view.footnote()), (bottom_right, edge)],
    ]


def _title(ui: Workbench, view: View, box: Box) -> Line:
    if isinstance(view, Dialog):
        return view.title()
    scopes = list(ui.panes)
    own = [(f"{scopes.index(view.scope) + 1} ", "key"), *view.title()]
    if view.scope not in ("ops", "graph") or ui.side_by_side:
        return own
    if view.scope == "graph":
        return [*acting([(f"3 {ui.panes['ops'].name}", "muted")], "pane.ops"), (" │ ", "muted"), *own]
    return [*own, (" │ ", "muted"), *acting([(f"4 {ui.panes['graph'].name}", "muted")], "pane.graph")]


def _padded(line: Line, width: int) -> Line:
    return [(" ", ""), *crop(line, width - 2), (" ", "")] if width_of(line) and width > 3 else []


def _overlay(row: Line, line: Line, start: int, end: int) -> Line:
    return [*cells(row, 0, start), *line, *cells(row, end, 10**6)]


_STANDING = ("draft.save", "app.back", "app.palette", "app.help")  # at the right, whenever they can be used
_EXPLORING = """counts.rows query.edit query.keep search.next search.previous view.keep search.start preview.filter
    explore.count query.open ops.add preview.sort preview.sort_down explore.chart"""
_LEADING = {  # the hints that a narrow footer shows before any others
    "library": "library.open library.restore library.new insert.here insert.this library.add app.filter pane.project",
    "versions": "versions.diff versions.rows versions.jump versions.revert versions.edit versions.tag upgrades.review",
    "ops": "ops.add ops.edit insert.here ops.param ops.trial insert.this ops.down ops.up",
    "project": "project.open project.build project.runs project.failure project.impact project.tab",
    "graph": "graph.add graph.edit insert.here",
    **dict.fromkeys(("preview", "counts", "query"), _EXPLORING),
}


def header(ui: Workbench, width: int) -> Line:
    crumbs: list[Line] = [[(ui.name, "accent bold")]]
    if ui.project.env:
        crumbs[0] += [(" ", ""), (f" {ui.project.env} ", "warn bold reverse")]
    if draft := ui.state.draft if ui.focus != "project" else None:
        version = f" {'v' * draft.version.isdigit()}{draft.version}" if draft.version else ""
        crumbs.append([(draft.title, "bold"), (version, "muted")])
        if draft.has_steps and (name := ui.state.selection.stream or ui.state.selection.step):
            crumbs.append([(name, "")])
    where = [(" ", ""), *joined(crumbs, (" › ", "muted"))]
    notes = _notes(ui) if draft else []
    while len(notes) > 1 and width_of([*where, *joined((note for _, note in notes), GAP)]) + 2 > width:
        notes.remove(min(notes))
    return spread(where, [*joined((note for _, note in notes), GAP), (" ", "")], width)


def _notes(ui: Workbench) -> list[tuple[int, Line]]:
    """From left to right, each with how much it matters: the least gives way first."""
    draft, badge = ui.draft, ui.state.badge(ui.state.step)
    data, failed = draft.data, ui.state.failed
    published = "private" if data.get("private") else "published"
    notes: list[tuple[int, Line]] = [
        (4, badge_line(badge) if badge else []),
        (1, hint_line(ui)),
        (3, [("on Spark", "keyword")] * (data.get("engine") == "spark")),
        (2, [(f"{published} as {data.get('publish')}", "good")] * ("publish" in data)),
        (2, [(f"→ {data.get('to')}", "good")] * ("to" in data)),
        (5, [("read-only", "warn")] * bool(draft.read_only or ui.read_only)),
        (
            4,
            acting([(f"✗ {len(failed):,} failed ", "error"), (ui.key_for("pane.project"), "key")], "pane.project")
            if failed
            else [],
        ),
        (5, [("● unsaved", "warn")] * draft.unsaved),
    ]
    return [(weight, note) for weight, note in notes if note]


def footer(ui: Workbench, width: int) -> Line:
    busy: Line = []
    if slow := ui.tasks.slow() or ui.tasks.slow(background=True):
        busy = [(f"◌ {slow[-1].progress()}", "warn")]
        if slow[-1].background:
            busy += [GAP, *acting(_words(ui.key_for("app.stop_all"), "stop"), "app.stop_all")] if not ui.dialogs else []
        elif slow[-1].hold or not ui.dialogs or getattr(ui.active, "place", "") == "full":
            busy += [GAP, *_hint("esc", "stop")]
    view = ui.active
    dialog = isinstance(view, Dialog)
    own = view.hints() if isinstance(view, Dialog) else []
    if isinstance(view, Dialog) and view.place == "footer" and not ui.message:
        hints = joined((_hint(*pair) for pair in own), GAP)
        return spread([(" ", ""), *view.draw(width // 2, 1)[0]], [*hints, (" ", "")], width)
    way_out = joined((_hint(*pair) for pair in own if pair[0] == "esc"), GAP)
    last = busy or (way_out if dialog else _standing_hints(ui))
    left = list(ui.message)  # it has the line first, and the hints take what is left
    room = width - width_of(last) - 4
    if width_of(left) > room:
        return spread([(" ", ""), *left], [*(busy or way_out), (" ", "")], width)
    for hint in [_hint(*pair) for pair in own if pair[0] != "esc"] + _action_hints(ui, view.scope, dialog):
        if not left or width_of(left) + 2 + width_of(hint) <= room:
            left = joined([left, hint], GAP)
    return spread([(" ", ""), *left], [*last, (" ", "")], width)


def _standing_hints(ui: Workbench) -> Line:
    able = [id for id in _STANDING if not ui.keys.actions[id].why_disabled(ui) and ui.keys.actions[id].keys]
    if len(able) > 2:
        able = [id for id in able if id != "app.palette"]
    return joined((acting(_words(ui.key_for(id), ui.keys.actions[id].hint), id) for id in able), GAP)


def by_prominence(actions: list[Action], scope: str) -> list[Action]:
    leading = _LEADING.get(scope, "").split()
    return sorted(actions, key=lambda action: leading.index(action.id) if action.id in leading else len(leading))


def _action_hints(ui: Workbench, scope: str, dialog: bool) -> list[Line]:
    hints: dict[str, list[Action]] = {}  # actions with one hint share it: J/K move
    taken: set[str] = set()
    actions = ui.keys.within(scope, dialog=dialog) if scope else []
    hinted = {action.keys[0] for action in actions if action.hint and action.keys}
    for action in by_prominence([action for action in actions if hinted.intersection(action.keys)], scope):
        if action.keys and action.keys[0] not in taken and action.id not in _STANDING and not action.why_disabled(ui):
            taken.update(action.keys)
            if action.hint:
                hints.setdefault(action.hint, []).append(action)
    return [
        [
            *joined((acting([(key_label(action.keys[0]), "key")], action.id) for action in sharing), ("/", "key")),
            *acting([(f" {text}", "muted")], sharing[-1].id),
        ]
        for text, sharing in hints.items()
    ]


def _hint(label: str, text: str) -> Line:
    """Draw a dialog's own hint. A click presses its key, if it has just one."""
    key = "escape" if label == "esc" else label.replace("^", "ctrl+")
    return pressing(_words(label, text), key) if re.fullmatch(r"(ctrl\+)?[a-zA-Z]+", key) else _words(label, text)


def _words(label: str, text: str) -> Line:
    return [(label, "key"), (f" {text}", "muted")]
