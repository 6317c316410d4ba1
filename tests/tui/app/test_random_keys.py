"""Whatever is pressed, the app goes on, and fills its screen exactly."""

import os
import random

import pytest
from textual import events

from flowlets.tui.kit.lines import width_of

SEEDS = int(os.environ.get("FLOWLETS_SEEDS", "3"))
WORDS = ("id", "total", "${k}", "1", "x y", "'", '"', ",", "order_id desc", "orders", "sum(total)", "表", "$", "-")
CONTROLS = ("enter", "enter", "enter", "tab", "tab", "escape", "down", "up", "backspace", "shift+tab", "ctrl+u", "left")
CONTROLS += ("shift+left", "ctrl+x", "ctrl+y", "ctrl+z", "ctrl+r", "alt+d", "ctrl+s")
MICE = (events.MouseDown, events.MouseDown, events.MouseMove, events.MouseScrollDown, events.MouseScrollRight)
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
            do_something(app, chance, size)
            await (app.settle() if chance.random() < 0.3 else app.catch_up())
            assert app.app.is_running
            assert {width_of(row) for row in app.app.frame.rows} == {size[0]}
        await app.settle()


@pytest.mark.parametrize(
    "start", ["F", ".", " l.", "l<enter>", "QFROM this<enter>", "6", "6]", "<", ",", "/a<enter>", "H-zO"]
)
async def test_random_keys_on_each_screen(lab, drive, start, monkeypatch):
    rows = (f'{{"doc": {{"a": [{n}, 2], "b": "x"}}, "day": "2024-01-{n + 1:02}", "n": {n * 1.5}}}' for n in range(20))
    lab.table("t", "\n".join(rows))
    lab.pipeline(
        "p", 'to = "kept"\n[[steps]]\nname = "s"\nfrom = "t"\nops = [{ op = "select", columns = ["day", "doc", "n"] }]'
    )
    monkeypatch.setenv("EDITOR", "true")
    monkeypatch.setenv("JAVA_HOME", str(lab.root / "no-java"))
    for seed in range(SEEDS // 3):
        chance = random.Random(f"{start} {seed}")
        size = chance.choice([(80, 24), (80, 24), (160, 48), (40, 9)])
        async with drive(lab.root, size, open="source/t" if start == "," else "pipeline/p") as app:
            monkeypatch.setattr(app.app, "exit", lambda *_, **__: None)
            for step in range(36):
                if step % 12 == 0:
                    await app.write("<escape>" * len(app.ui.dialogs) + "5" + start.replace(" l", " L"))
                do_something(app, chance, size)
                await (app.settle() if chance.random() < 0.5 else app.catch_up())
                assert app.app.is_running
                assert {width_of(row) for row in app.app.frame.rows} == {size[0]}
            await app.settle()


def do_something(app, chance, size):
    roll = chance.random()
    if roll < 0.12:
        x, y = chance.randrange(size[0]), chance.randrange(size[1])
        app.send_mouse(chance.choice(MICE), x, y, button=1)
    elif roll < 0.15:
        app.app.post_message(events.Paste(chance.choice(WORDS) + chance.choice(["", "\n", " = 1", " as x"])))
    else:
        app.send(*_some_keys(app.ui, chance))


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
