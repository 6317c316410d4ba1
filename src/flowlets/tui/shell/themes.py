"""Choosing a theme, with the screen following the cursor."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from flowlets.model.errors import FlowletsError
from flowlets.tui.kit.dialogs import Item, Picker
from flowlets.tui.preferences import config_folder, remember_theme
from flowlets.tui.themes import load_theme, theme_files

if TYPE_CHECKING:
    from flowlets.tui.workbench import Workbench


class ThemePicker(Picker):
    def __init__(self, ui: Workbench) -> None:
        self._before, files = ui.app.look, theme_files()
        items = [Item(name, name, "yours" * path.is_relative_to(config_folder())) for name, path in files.items()]
        start = next((index for index, name in enumerate(files) if name == self._before.name), 0)
        super().__init__("Theme", items, self._keep, start=start, verb="keep", width=40)

    def sync(self) -> None:
        if self.current and self.current.value != self.ui.app.look.name:
            with suppress(FlowletsError):  # choosing it says what is wrong
                self.ui.app.look = load_theme(self.current.value)

    def cancel(self) -> None:
        self.ui.app.look = self._before
        self.close()

    def _keep(self, name: str) -> None:
        self.ui.app.look = self._before
        self.ui.app.look = load_theme(name)
        remember_theme(name)
