"""Whatever is pressed, the app goes on, and fills its screen exactly."""

import os
import random

import pytest

from flowlets.tui.kit.lines import width_of

SEEDS = int(os.environ.get("FLOWLETS_SEEDS", "3"))
WORDS = ("id", "total", "${k}", "1", "x y", "'", '"', ",", "order_id desc", "orders", "sum(total)", "表", "$", "-")
CONTROLS = ("enter", "enter", "enter", "tab", "tab", "escape", "down", "up", "backspace", "shift+tab", "ctrl+u", "left")
LEAVING = ("app.quit", "app.suspend")


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_random_keys(shop, drive, seed, monkeypatch):
    monkeypatch.chdir(shop)
    monkeypatch.setenv("EDITOR", "true")
    monkeypatch.setenv("JAVA_HOME", str(shop / "no-java"))  # so that no key starts Spark
    chance = random.Random(seed)
    size = chance.choice([(80, 24), (160, 48), (50, 12)])
    async with drive(shop, size) as app:
        monkeypatch.setattr(app.app, "exit", lambda *_, **__: None)
        for _ in range(250):
            app.send(*_some_keys(app.ui, chance))
            await (app.settle() if chance.random() < 0.3 else app.catch_up())
            assert app.app.is_running
            assert {width_of(row) for row in app.app.frame.rows} == {size[0]}
        await app.settle()


def _some_keys(ui, chance):
    view = ui.active
    if answers := getattr(view, "answers", None):
        return [chance.choice(answers).key]
    if ui.dialogs and (not view.scope or chance.random() < 0.4):
        return list(chance.choice(WORDS)) if chance.random() < 0.35 else [chance.choice(CONTROLS)]
    actions = ui.keys.within(view.scope, dialog=bool(ui.dialogs))
    able = [
        each
        for each in actions
        if each.keys and each.id not in LEAVING and (chance.random() < 0.1 or not each.why_disabled(ui))
    ]
    return [chance.choice(chance.choice(able).keys)]
