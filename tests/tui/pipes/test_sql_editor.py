import pytest

from flowlets.tui.kit.editor import Buffer

PIPELINE = """params = [{ name = "least", type = "number", default = 2 }]

[[steps]]
name = "q"  # by hand
sql = "SELECT *"
"""


@pytest.fixture
def lab(lab):
    lab.table("orders", "id,total amount\n1,5\n2,7\n3,9\n")
    lab.pipeline("p", PIPELINE)
    return lab


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_a_query_is_typed_with_completion_previewed_and_saved(lab, drive, size):
    async with drive(lab.root, size, open="pipeline/p") as app:
        await app.press("4", "e", "enter")
        for text in ("FROM ord", " WHERE tot", " > 5 AND id > {{le"):
            await app.type(text)
            await app.press("tab")
        assert 'FROM orders WHERE "total amount" > 5 AND id > {{ least }}' in app.text
        assert "row 1 of 1" in app.pane("preview")
        await app.press("ctrl+s", "s")
    assert "# by hand" in lab.read("pipelines/p.toml")
    assert lab.csv("run", "p") == "id,total amount\n3,9"


async def test_a_error_is_marked_where_it_lies_and_the_last_rows_stay(lab, drive):
    async with drive(lab.root, open="pipeline/p") as app:
        await app.press("4", "e")
        await app.type(" FROM orders ")
        await app.press("enter")
        await app.type("WHERE true AND idd > 1 ")
        assert "✗2  WHERE" in app.text
        assert "did you mean 'id'?" in app.text
        assert "total amount" in app.pane("preview")
        await app.press("ctrl+t")
        assert " 2:16 " in app.text


async def test_cancelling_loses_nothing(lab, drive):
    async with drive(lab.root, open="pipeline/p") as app:
        await app.press("4", "e")
        await app.type(" FROM orders ")
        await app.press("escape")
        assert not app.ui.draft.unsaved
        await app.press("ctrl+r")
        assert app.ui.state.step["sql"] == "SELECT * FROM orders "


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ("up up x", "  abxcd\n\nefgh"),
        ("up up end enter x", "  abcd\n  x\n\nefgh"),
        ("ctrl+u up ctrl+k", "  abcd\n"),
        ("home backspace", "  abcd\nefgh"),
        ("x y ctrl+w ctrl+z", "  abcd\n\nefghxy"),
        ("x y ctrl+z ctrl+z", "  abcd\n\nefgh"),
    ],
)
def test_keys_work_line_by_line(keys, text):
    buffer = Buffer("  abcd\n\nefgh")
    for key in keys.split():
        buffer.press(key)
    assert buffer.text == text
