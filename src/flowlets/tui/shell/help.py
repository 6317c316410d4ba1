"""Lists the keys, as help on the screen and as the reference page. Both come from the table of actions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from flowlets.tui.frame import by_prominence
from flowlets.tui.kit.dialogs import TextView, filtered_title
from flowlets.tui.kit.fuzzy import with_words
from flowlets.tui.kit.keymap import EVERYWHERE, Action, key_label
from flowlets.tui.kit.lines import Line, fit, folded
from flowlets.tui.startup import PANES, all_actions
from flowlets.tui.workbench import Workbench

FORM_KEYS = (
    ("enter ctrl+s", "Accept; or go to the next field that is needed"),
    ("escape ctrl+g", "Cancel"),
    ("tab", "Take the suggestion; or go to the next field"),
    ("shift+tab", "Go to the previous field"),
    ("down up", "Choose a suggestion, or an entry of a dropdown"),
    ("ctrl+a ctrl+e", "Go to the start, or the end, of the line"),
    ("alt+b alt+f", "Go a word back, or forward"),
    ("ctrl+w alt+d", "Delete the word before the caret, or after it"),
    ("ctrl+u ctrl+k", "Delete all before the caret, or all after it"),
    ("ctrl+y", "Put back what was last deleted or cut"),
    ("ctrl+z ctrl+r", "Undo, or redo"),
)
SQL_KEYS = (
    ("shift+right", "Select, with any arrow, Home or End; or by dragging the mouse"),
    ("ctrl+space", "Start a selection, which any movement extends"),
    ("ctrl+x", "Cut the selection, and copy it"),
    ("ctrl+n", "Suggest names"),
    ("ctrl+t", "Go to the error"),
    ("ctrl+s", "Keep it as a step"),
    ("enter", "In a query: run it. In a step: start a new line"),
    ("ctrl+j", "In a query: start a new line"),
    ("up ctrl+o", "In a query: take the one before, or find an earlier one"),
)
_TYPING = {"In a form": FORM_KEYS, "In SQL": SQL_KEYS}
_HERE, _SHARED, _MOVING = "Here", "Every pane", "Moving"


def _is_move(action: Action) -> bool:
    return action.id.startswith(("move.", "pane.")) or action.text.startswith(("Move a column", "Move to the"))


def sections(actions: Iterable[Action]) -> dict[str, list[Action]]:
    """Group actions by heading. One that works in a pane is listed under that, and not again under each dialog."""
    found: dict[str, list[Action]] = {heading: [] for heading in (_SHARED, *(pane.title() for pane in PANES))}
    for action in actions:
        scopes = [scope for scope in action.scopes if scope in PANES] or action.scopes or [EVERYWHERE]
        for scope in scopes:
            heading = _MOVING if _is_move(action) else _SHARED if scope == EVERYWHERE else scope.title()
            found.setdefault(heading, []).append(action)
    return {heading: listed for heading, listed in found.items() if listed}


class Help(TextView):
    """It starts with what can be pressed now, in the order of the footer."""

    scope = "help"

    def __init__(self, ui: Workbench) -> None:
        super().__init__("Keys", self._lines)
        self.wanted_width = 84
        scope = ui.active.scope
        here = by_prominence(ui.keys.within(scope, dialog=bool(ui.dialogs)), scope)
        self._why_not = {action.id: action.why_disabled(ui) for action in here}
        able = [action for action in here if action.keys and not self._why_not[action.id] and not _is_move(action)]
        able.sort(key=lambda action: not action.hint)
        rest = sections(action for action in ui.keys.actions.values() if action not in able)
        self._sections = {_HERE: able, _MOVING: rest.pop(_MOVING), **rest}

    def title(self) -> Line:
        return filtered_title(super().title(), self.query)

    def press(self, key: str) -> bool:
        return super().press("q" if key == "?" else key)

    def filter(self, query: str) -> None:
        self.query = query
        self.lay_out_again()

    def _lines(self, width: int) -> Sequence[Line]:
        rows = {
            heading: [
                (" ".join(action.keys) or ":", action.text, self._why_not.get(action.id), action.words)
                for action in actions
            ]
            for heading, actions in self._sections.items()
        }
        rows |= {heading: [(keys, text, None, "") for keys, text in pairs] for heading, pairs in _TYPING.items()}
        lines: list[Line] = []
        for heading, listed in rows.items():
            by_key = [row for row in listed if self.query in row[0].split()]
            by_word = with_words(self.query, listed, lambda row: row[1], lambda row: row[3])
            if found := by_key if len(self.query) == 1 else list(dict.fromkeys([*by_key, *by_word])):
                lines += [[], [(heading, "accent bold")], *(line for row in found for line in _row(*row[:3], width))]
        return lines[1:] or [[("Nothing matches.", "muted")]]


def _row(keys: str, text: str, why_not: str | None, width: int) -> list[Line]:
    shown = fit([(" ".join(map(key_label, keys.split())), "muted" if why_not else "key")], 14)
    words = [(text, "muted"), (f" ({why_not})", "faint")] if why_not else [(text, "")]
    return folded([*shown, *words], width, indent=14)


def key_reference() -> str:
    """The text of docs/keys.md."""
    lines = [
        "# Keys",
        "",
        "`?` shows these in the app, and `:` finds any action by its words, those with no key too.",
        "The name is for [rebinding](app.md#keys-and-themes). This page is generated from the table of actions.",
    ]
    for heading, actions in sections(all_actions()).items():
        lines += ["", f"## {heading}", "", "| Keys | Action | Name |", "|---|---|---|"]
        lines += [f"| {_code(action.keys)} | {action.text} | `{action.id}` |" for action in actions]
    for heading, pairs in _TYPING.items():
        lines += ["", f"## {heading}", "", "Letters are text.", "", "| Keys | Action |", "|---|---|"]
        lines += [f"| {_code(keys.split())} | {text} |" for keys, text in pairs]
    return "\n".join([*lines, ""])


def _code(keys: Sequence[str]) -> str:
    return " ".join(f"`{key}`".replace("|", "\\|") for key in keys)
