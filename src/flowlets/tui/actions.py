"""Declares actions. One table of them feeds the keys, the footer, the palette, the help and the key reference."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from flowlets.tui.kit.keymap import Action
from flowlets.tui.workbench import Workbench

Handler = Callable[["Workbench"], object]
Reason = Callable[["Workbench"], str | None]
Shell = Callable[["Workbench"], Sequence[str] | None]


class Actions(list[Action]):
    """A module's actions: `action = Actions()`, then `@action(...)` on each handler."""

    def __call__(
        self,
        id: str,
        text: str,
        *,
        keys: str = "",
        panes: str = "",
        hint: str = "",
        needs: Sequence[Reason] = (),
        shell: Shell | None = None,
        words: str = "",
    ) -> Callable[[Handler], Handler]:
        """`keys` and `panes` are names with spaces between them. Each of `needs` says why not, or gives None."""

        def register(handler: Handler) -> Handler:
            self.append(
                Action(id, text, handler, tuple(keys.split()), tuple(panes.split()), hint, tuple(needs), shell, words)
            )
            return handler

        return register


def something_open(ui: Workbench) -> str | None:
    return None if ui.state.draft else "nothing is open"


def a_draft(ui: Workbench) -> str | None:
    return something_open(ui) or ("its file is broken" if ui.draft.broken else None)


def editable(ui: Workbench) -> str | None:
    return a_draft(ui) or ui.draft.read_only


def kind_is(*kinds: str) -> Reason:
    return lambda ui: a_draft(ui) or (None if ui.draft.kind in kinds else f"this is for a {' or '.join(kinds)}")


def on_disk(ui: Workbench) -> str | None:
    return something_open(ui) or ("it is not saved yet" if ui.draft.saved is None else None)


def a_project(ui: Workbench) -> str | None:
    return "there is no project" if ui.scratch else None


def unsaved(ui: Workbench) -> str | None:
    return editable(ui) or (None if ui.draft.unsaved else "there are no unsaved edits")
