"""Lists the keys, as help on the screen and as the reference page. Both come from the table of actions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from flowlets.tui.kit.dialogs import TextView, filtered_title
from flowlets.tui.kit.fuzzy import ranked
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
    ("ctrl+a ctrl+e", "Go to the start, or the end, of the text"),
    ("ctrl+w ctrl+u ctrl+k", "Delete a word, all before the caret, or all after it"),
)
_SHARED, _MOVING, _FORMS = "Every pane", "Moving", "In a form"


def sections(actions: Iterable[Action], first: str = "") -> dict[str, list[Action]]:
    """By heading. `first` is the scope to begin with."""
    order = [first.title(), _SHARED, *(pane.title() for pane in PANES)]
    found: dict[str, list[Action]] = {heading: [] for heading in order}
    for action in actions:
        moving = action.id.startswith(("move.", "pane."))
        for scope in action.scopes or [EVERYWHERE]:
            found.setdefault(_MOVING if moving else _SHARED if scope == EVERYWHERE else scope.title(), []).append(
                action
            )
    return {heading: listed for heading, listed in found.items() if listed}


class Help(TextView):
    scope = "help"

    def __init__(self, ui: Workbench) -> None:
        super().__init__("Keys", self._lines)
        self.wanted_width = 84
        scope = ui.active.scope
        self._here = {action.id: action.why_disabled(ui) for action in ui.keys.within(scope, dialog=bool(ui.dialogs))}
        self._sections = sections(ui.keys.actions.values(), scope)

    def title(self) -> Line:
        return filtered_title(super().title(), self.query)

    def press(self, key: str) -> bool:
        return super().press("q" if key == "?" else key)

    def filter(self, query: str) -> None:
        self.query = query
        self.lay_out_again()

    def _lines(self, width: int) -> Sequence[Line]:
        rows = {
            heading: [(" ".join(action.keys) or ":", action.text, self._here.get(action.id)) for action in actions]
            for heading, actions in self._sections.items()
        }
        for listed in rows.values():
            listed.sort(key=lambda row: bool(row[2]))  # what can be pressed now comes first
        rows[_FORMS] = [(keys, text, None) for keys, text in FORM_KEYS]
        lines: list[Line] = []
        for heading, listed in rows.items():
            if found := ranked(self.query, listed, lambda row: row[0], lambda row: row[1]):
                lines += [[], [(heading, "accent bold")], *(line for row in found for line in _row(*row, width))]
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
    lines += ["", f"## {_FORMS}", "", "Letters are text.", "", "| Keys | Action |", "|---|---|"]
    return "\n".join([*lines, *(f"| {_code(keys.split())} | {text} |" for keys, text in FORM_KEYS), ""])


def _code(keys: Sequence[str]) -> str:
    return " ".join(f"`{key}`".replace("|", "\\|") for key in keys)
