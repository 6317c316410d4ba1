"""Looking at the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from flowlets.tui.actions import Actions
from flowlets.tui.kit.views import FAR
from flowlets.tui.preview.pane import PreviewPane

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench

action = Actions()


def _sideways(name: str, text: str, keys: str, columns: int) -> None:
    action(f"preview.{name}", text, keys=keys, panes="preview")(lambda ui: ui.pane(PreviewPane).tab.move(0, columns))


_sideways("left", "Move a column left", "h left", -1)
_sideways("right", "Move a column right", "l right", 1)
_sideways("first_column", "Move to the first column", "H", -FAR)
_sideways("last_column", "Move to the last column", "L", FAR)


@action("preview.refresh", "Preview again", keys="ctrl+l")
def refresh(ui: Workbench) -> None:
    ui.pane(PreviewPane).feed.refresh()
