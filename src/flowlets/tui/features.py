"""The panes, and the one table of actions, gathered from every feature's `actions.py` and `*_actions.py`."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from pathlib import Path

from flowlets.tui.actions import Action
from flowlets.tui.kit.views import Pane

PANES = ("library", "versions", "ops", "graph", "preview")  # each is <name>/pane.py, in the order of their numbers

_HERE = Path(__file__).parent


def pane_classes() -> list[type[Pane]]:
    return [getattr(import_module(f"flowlets.tui.{name}.pane"), f"{name.title()}Pane") for name in PANES]


@cache
def all_actions() -> tuple[Action, ...]:
    modules = sorted(f"flowlets.tui.{path.parent.name}.{path.stem}" for path in _HERE.glob("*/*actions.py"))
    return tuple(action for module in modules for action in import_module(module).action)
