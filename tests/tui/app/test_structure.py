import inspect
import re
import sys
from pathlib import Path

from textual.app import App

from flowlets import tui
from flowlets.tui.startup import all_actions

FOLDER = Path(tui.__file__).parent


def test_only_the_adapter_imports_textual():
    users = [file.name for file in FOLDER.rglob("*.py") if re.search(r"(from|import) textual", file.read_text())]
    assert users == ["app.py"]


def test_textual_still_has_the_private_names_that_the_adapter_uses():
    app = App()
    assert (app._driver, app._exit) == (None, False)
    assert "self._fatal_error()" in inspect.getsource(App._handle_exception)


def test_the_toolkit_imports_nothing_else_of_the_app():
    for file in (FOLDER / "kit").glob("*.py"):
        assert not re.findall(r"flowlets\.tui\b(?!\.kit)", file.read_text()), file


async def test_a_new_key_is_one_module(drive, shop, tmp_path, monkeypatch):
    (tmp_path / "greeting").mkdir()
    (tmp_path / "greeting" / "actions.py").write_text(
        "from flowlets.tui.actions import Actions\n"
        "action = Actions()\n"
        "action('greet', 'Wave at everyone', keys='f9')(lambda ui: ui.say('Hello there'))\n"
    )
    monkeypatch.setattr(tui, "__path__", [*tui.__path__, str(tmp_path)])
    all_actions.cache_clear()
    try:
        async with drive(shop) as app:
            await app.press("f9")
            assert "Hello there" in app.text
            await app.type(":wave at")
            assert "Wave at everyone" in app.text
    finally:
        all_actions.cache_clear()
        sys.modules.pop("flowlets.tui.greeting.actions", None)
