"""Outside edits, the editor, and unsaved edits that outlive the app."""

import sys

import pytest

from flowlets.tui.disk.autosave import Autosaver

STEPS = (
    '[[steps]]\nname = "a"\nfrom = "t"\nops = [{ op = "filter", where = "id > 0" }]\n[[steps]]\nname = "b"\nops = []\n'
)
LIMIT = "a limit<enter>1<enter>"


@pytest.fixture
def two(lab):
    lab.table("t", "id\n1\n2\n3\n")
    lab.pipeline("p", STEPS)
    return lab


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """An editor that replaces one text with another."""

    def set_up(old, new):
        script = tmp_path / "my editor.py"
        script.write_text(
            f"import pathlib, sys\nfile = pathlib.Path(sys.argv[1])\nfile.write_text(file.read_text().replace({old!r}, {new!r}))"
        )
        monkeypatch.setenv("EDITOR", f"{sys.executable} '{script}'")

    return set_up


async def watching(app):
    """The watcher starts in a thread of its own, so touch a file until it notices."""
    await app.until(lambda: app.ui.state.generation or (app.ui.root / "flowlets.toml").touch())


async def test_outside_edits_of_definitions_and_rows_show(two, drive):
    async with drive(two.root, open="pipeline/p") as app:
        await watching(app)
        two.edit("pipelines/p.toml", "id > 0", "id > 1")
        await app.until(lambda: "row 1 of 2" in app.text)
        two.write("data/t.csv", "id\n7\n")
        await app.until(lambda: "row 1 of 1" in app.text)
        two.save('name = "Top"\nops = [{ op = "limit", rows = 1 }]')
        await app.until(lambda: "Top" in app.pane("library"))
        two.pipeline("p", "oops")
        await app.until(lambda: "not valid TOML" in app.pane("ops"))
        two.pipeline("p", STEPS)
        await app.until(lambda: "row 1 of 1" in app.text)
        assert "unsaved" not in app.text


@pytest.mark.parametrize(("key", "rows"), [("b", "id\n2"), ("m", "id\n1"), ("t", "id\n2\n3")])
async def test_an_outside_edit_beside_unsaved_ones_asks(two, drive, key, rows):
    async with drive(two.root, open="pipeline/p") as app:
        await app.keys(LIMIT)
        two.edit("pipelines/p.toml", "id > 0", "id > 1")
        await app.press("s")
        assert "p changed on disk" in app.text
        await app.press("escape", "s", key, "s")
        assert two.csv("run", "p") == rows
        await app.press("u")
        assert (app.ui.draft.ops("b") != []) == (key != "m")


async def test_edits_outlive_a_file_that_is_deleted_or_broken(two, drive):
    async with drive(two.root, open="pipeline/p") as app:
        await app.keys(LIMIT)
        two.pipeline("p", "oops")
        await app.keys("s m s")
        assert two.csv("run", "p") == "id\n1"
        await app.keys("e<backspace>2<enter>")
        (two.root / "pipelines/p.toml").unlink()
        await app.press("s")
    assert two.csv("run", "p") == "id\n1\n2"


async def test_a_version_that_someone_else_saved_is_not_passed_over(two, drive):
    two.save('name = "Top"\nops = [{ op = "limit", rows = 1 }]')
    async with drive(two.root, open="flowlet/top") as app:
        await app.keys("e<backspace>2<enter>")
        two.save('name = "Top"\nops = [{ op = "limit", rows = 3 }]')
        await app.press("s")
        assert "+ limit  rows = 3" in app.text


async def test_the_editor_changes_a_pipeline_on_disk_and_a_flowlet_as_an_edit(two, drive, editor):
    two.save('name = "Top"\nops = [{ op = "filter", where = "id > 0" }]')
    editor("id > 0", "id > 2")
    async with drive(two.root, open="pipeline/p") as app:
        await app.press("E")
        assert "row 1 of 1" in app.text
        await app.keys("1 g E")
        assert "id > 2" in app.pane("ops")
        assert app.ui.draft.unsaved
    assert "id > 0" in two.read("flowlets/top/v1.toml")


async def test_text_that_cannot_be_read_is_offered_again(two, drive, editor):
    two.save('name = "Top"\nops = [{ op = "limit", rows = 1 }]')
    async with drive(two.root, open="flowlet/top") as app:
        editor("rows = 1", "rows = = 5")
        await app.keys("E<escape>")
        assert "not valid TOML" in app.text
        editor("= =", "=")
        await app.press("e")
        assert app.ui.draft.data["ops"] == [{"op": "limit", "rows": 5}]


async def test_each_app_keeps_its_own_edits_and_offers_only_those_of_ended_ones(two, drive):
    async with drive(two.root, open="pipeline/p") as first:
        await first.keys(LIMIT + "a sort<enter>id<enter>")
        first.ui.part(Autosaver).flush()
        async with drive(two.root, open="source/t") as second:
            assert "Unsaved edits" not in second.text
            await second.keys("a<enter>id = 2")
    async with drive(two.root) as app:
        await app.keys("r r")
        assert {timeline.now.draft.name for timeline in app.ui.state.unsaved()} == {"p", "t"}
        await app.keys("1 G")
        assert "filter id = 2" in app.pane("ops")
        await app.keys("k u u")
        assert not app.ui.draft.unsaved
        await app.keys("q D")
    async with drive(two.root) as app:
        assert "Unsaved edits" not in app.text


async def test_restored_edits_of_a_file_that_changed_meanwhile_ask(two, drive):
    async with drive(two.root, open="pipeline/p") as app:
        await app.keys(LIMIT + "q q")
    two.edit("pipelines/p.toml", "id > 0", "id > 1")
    async with drive(two.root) as app:
        await app.press("r")
        assert "p changed on disk" in app.text


async def test_a_new_time_zone_shows_at_once_and_edits_stay(lab, drive):
    lab.table("t", "at\n2024-01-05T10:00:00Z\n")
    async with drive(lab.root, open="source/t") as app:
        await app.keys(LIMIT)
        lab.write("flowlets.toml", 'format = 1\ntimezone = "Asia/Tokyo"\n')
        await app.press("ctrl+l")
        await app.until(lambda: "19:00:00" in app.text)
        assert "unsaved" in app.text


async def test_a_comment_typed_beside_unsaved_edits_is_saved_with_them(two, drive, editor):
    editor('name = "b"', 'name = "b"  # the last')
    async with drive(two.root, open="pipeline/p") as app:
        await app.keys(LIMIT + "E e<backspace>2<enter>q q")
    async with drive(two.root) as app:
        await app.keys("r s")
    assert "# the last" in two.read("pipelines/p.toml")
    assert two.csv("run", "p") == "id\n1\n2"


async def test_an_op_that_was_half_typed_comes_back(two, drive):
    async with drive(two.root, open="pipeline/p") as app:
        await app.keys("a der<enter><tab>id * ${new} + (")
    async with drive(two.root) as app:
        await app.keys("r e")
        assert app.ui.active["expr"] == "id * ${new} + ("


async def test_rows_that_are_ingested_from_outside_show(lab, drive):
    batch = lab.write("batch.csv", "id\n1\n")
    lab.cli("ingest", "t", batch)
    async with drive(lab.root, open="source/t") as app:
        await watching(app)
        lab.cli("ingest", "t", batch)
        await app.until(lambda: "row 1 of 2" in app.text)


async def test_undo_names_a_change_from_outside_by_its_message(two, drive):
    async with drive(two.root) as app:
        await watching(app)
        two.cli("publish", "p")
        await app.until(lambda: app.ui.draft.data.get("publish"))
        await app.press("u")
        assert "Undid: publish" in app.text


async def test_an_export_over_a_source_is_refused_before_any_question(two, drive):
    async with drive(two.root) as app:
        await app.keys("5 x data/t.csv<enter>")
        assert "is a file of the source" in app.text and "replace it" not in app.text
