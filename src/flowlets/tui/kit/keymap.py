"""Finds the action that a key runs in each pane, after the user's own bindings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

EVERYWHERE = "*"  # as a scope: in every pane, and in every dialog that has a scope

_SHOWN = {
    "escape": "esc",
    "backspace": "bksp",
    "delete": "del",
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "pageup": "pgup",
    "pagedown": "pgdn",
}


class Action(NamedTuple):
    id: str
    text: str
    handler: Callable[[Any], object]
    keys: tuple[str, ...]
    scopes: tuple[str, ...]  # the panes and dialogs in which the keys work; none means every pane
    hint: str  # its word in the footer; none keeps it out
    needs: tuple[Callable[[Any], str | None], ...]  # each says why it cannot run, or gives None
    shell: Callable[[Any], Sequence[str] | None] | None  # the arguments of the `flowlets` command that does the same

    words: str = ""  # others that people may look for it by

    def why_disabled(self, ui: object) -> str | None:
        return next((reason for need in self.needs if (reason := need(ui))), None)


class Keymap:
    def __init__(self, actions: Sequence[Action], rebound: Mapping[str, tuple[str, ...]] | None = None) -> None:
        rebound = rebound or {}
        self.actions = {action.id: action._replace(keys=rebound.get(action.id, action.keys)) for action in actions}
        self.unknown = [id for id in rebound if id not in self.actions]
        self._rebound = rebound
        self._by_scope: dict[tuple[str, bool], list[Action]] = {}

    def within(self, scope: str, *, dialog: bool = False) -> list[Action]:
        """The actions of a pane or dialog: its own, then the shared ones."""
        if (scope, dialog) not in self._by_scope:
            own = [action for action in self.actions.values() if scope in action.scopes]
            shared = [
                action
                for action in self.actions.values()
                if EVERYWHERE in action.scopes or not (action.scopes or dialog)
            ]
            self._by_scope[scope, dialog] = own + shared
        return self._by_scope[scope, dialog]

    def bound_to(self, key: str, scope: str, *, dialog: bool = False) -> list[Action]:
        name = "space" if key == " " else key
        found = [action for action in self.within(scope, dialog=dialog) if name in action.keys]
        return sorted(found, key=lambda action: action.id not in self._rebound)


def key_label(key: str) -> str:
    return _SHOWN.get(key) or key.replace("ctrl+", "^")
