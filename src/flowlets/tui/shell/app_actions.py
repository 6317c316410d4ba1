"""The palette, help, copying, themes and quitting."""

from __future__ import annotations

from flowlets.tui.actions import Actions

action = Actions()
action("app.palette", "Commands", keys=":", hint="commands")(lambda ui: None)
action("app.help", "Help", keys="?", hint="help")(lambda ui: None)
action("app.write", "Save to a file", keys="Y")(lambda ui: None)
action("app.quit", "Quit", keys="q ctrl+c")(lambda ui: ui.app.exit())
