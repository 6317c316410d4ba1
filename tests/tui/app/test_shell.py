import shlex
import subprocess
import sys

import pytest

from flowlets.tui.kit.keymap import Keymap
from flowlets.tui.kit.lines import width_of
from flowlets.tui.kit.preferences import config_file, config_folder
from flowlets.tui.kit.themes import load_theme, theme_files
from flowlets.tui.shell.help import key_reference
from flowlets.tui.startup import PANES, all_actions


@pytest.fixture
def small(lab):
    lab.table("t", "id\n1\n2\n")
    lab.ops('{ op = "limit", rows = 1 }')
    return lab


def configure(text, file=None):
    file = file or config_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def test_the_first_frame_needs_no_heavy_library(shop):
    code = (
        "import sys, pathlib, flowlets.cli.app\n"
        "from flowlets.tui.app import FlowletsApp, compose\n"
        "from flowlets.authoring.scratch import what_to_open\n"
        "app = FlowletsApp(*what_to_open(pathlib.Path(sys.argv[1])))\n"
        "print('Dedupe by key' in str(compose(app.ui, 80, 24).rows))\n"
        "print(*sorted({'duckdb', 'sqlglot', 'pydantic', 'filelock', 'tomlkit', 'watchfiles'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, shop], text=True).split() == ["True"]


def test_every_action_has_its_own_name_and_is_in_the_reference():
    ids, reference = [action.id for action in all_actions()], key_reference()
    assert len(set(ids)) == len(ids)
    assert all(f"`{id}`" in reference for id in ids)


def test_no_key_needs_alt_or_a_function_key_and_none_is_hidden_by_another():
    keys = Keymap(all_actions())
    for scope in PANES:
        always = [
            key for action in keys.within(scope) if not action.needs and scope in action.scopes for key in action.keys
        ]
        assert len(always) == len(set(always)), scope
    assert not [key for action in all_actions() for key in action.keys if "alt" in key or key[1:].isdigit()]


async def test_the_palette_runs_an_action_of_another_pane_and_says_why_one_is_disabled(small, drive):
    async with drive(small.root) as app:
        await app.type(":undo")
        assert "there is nothing to undo" in app.text
        await app.press("escape")
        await app.command("duplicate the op")
        assert len(app.ui.draft.ops("s")) == 2


async def test_help_lists_the_panes_keys_first_and_filters(small, drive):
    async with drive(small.root, open="pipeline/p") as app:
        await app.press("?")
        assert "Add an op" in app.text
        await app.keys("/zoom<enter>")
        assert "Zoom the pane" in app.text
        assert "Add an op" not in app.text


async def test_keys_can_be_rebound_and_the_footer_follows(small, drive):
    configure('[keys]\nops.add = ["o"]\n"ops.ad" = "x"\n')
    async with drive(small.root, open="pipeline/p") as app:
        assert "did you mean 'ops.add'?" in app.text
        await app.press("escape", "a")
        assert "o add op" in app.text
        await app.press("o")
        assert "Add an op" in app.text


async def test_a_users_own_theme_is_offered_and_remembered(small, drive):
    configure('accent = "#ff00ff"', config_folder() / "themes/pink.toml")
    async with drive(small.root) as app:
        await app.command("theme")
        await app.keys("pink<enter>")
    async with drive(small.root) as app:
        assert "#ff00ff" in app.svg()


def test_no_color_tells_the_cursor_without_colour(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    for name in theme_files():
        cursor = load_theme(name).style("accent cursor")
        assert cursor.reverse
        assert (cursor.color, cursor.bgcolor) == (None, None)


async def test_copy_and_save_to_a_file(small, drive):
    async with drive(small.root, open="pipeline/p") as app:
        await app.keys("y Y op.txt<enter>Y op.txt<enter>")
        assert app.app.clipboard == '{ op = "limit", rows = 1 }'
        assert "there is such a file already" in app.text
    assert small.read("op.txt") == '{ op = "limit", rows = 1 }\n'


async def test_a_shell_command_is_quoted_and_does_the_same(small, drive):
    small.save(
        'name = "Tag"\nparams = [{ name = "as", type = "string" }]\nops = [{ op = "derive", column = "x", expr = "${as}" }]'
    )
    small.cli("insert", "tag", "p", "--step", "tagged", "--arg", "as=it's $(here); `x`")
    before = small.read("pipelines/p.toml")
    async with drive(small.root, open="pipeline/p") as app:
        await app.keys("$ insert<enter>")
        words = shlex.split(app.app.clipboard)
    assert "as=it's $(here); `x`" in words
    small.cli(*words[1:])
    assert small.read("pipelines/p.toml") == before


async def test_names_reach_the_screen_as_text_at_any_size(small, drive):
    small.pipeline("q", 'description = "[bold]\\u001b[2J 表 x"\n[[steps]]\nname = "s"\nfrom = "t"\nops = []')
    async with drive(small.root, open="pipeline/q") as app:
        assert "[bold]␛[2J 表 x" in app.text
        for size in [(40, 12), (21, 7), (5, 3), (131, 15), (250, 70)]:
            await app.pilot.resize_terminal(*size)
            await app.keys("1 2 4 5 3 a<enter>id<escape>?<escape>+")
            assert [width_of(row) for row in app.app.frame.rows] == [size[0]] * size[1]


async def test_keys_typed_ahead_act_as_if_each_had_waited(small, drive):
    async with drive(small.root, open="pipeline/p") as app:
        app.send(*"asort", "enter", *"i d", "enter", "s", "2", "G", "d")
        await app.settle()
        assert '{ column = "id", direction = "desc" }' in small.read("pipelines/p.toml")
        assert "as first found" in app.text
