import subprocess

import pytest

ONE = 'name = "Top"\nops = [{ op = "limit", rows = 1 }]'


@pytest.fixture
def used(lab):
    """Top has two versions, and the pipeline p is on the first."""
    lab.table("t", "id\n1\n2\n3\n")
    lab.save(ONE, "-m", "one row")
    lab.cli("insert", "top", "p", "--step", "s", "--from", "t")
    lab.save(ONE.replace("1", "2"), "-m", "two rows")
    return lab


async def test_it_opens_on_the_first_pipeline_and_then_on_the_last_thing_used(used, drive):
    async with drive(used.root) as app:
        assert app.ui.draft.ref == ("pipeline", "p")
        assert "↑ draft" in app.pane("library")
        await app.press("j")
    async with drive(used.root) as app:
        assert app.ui.draft.ref == ("source", "t")
        assert "row 1 of 3" in app.pane("preview")


async def test_the_filter_opens_the_best_match_and_escape_clears_it(shop, drive):
    async with drive(shop) as app:
        await app.keys("/nrmcur<enter>")
        assert app.ui.draft.name == "normalize-currency"
        assert "Clean email" not in app.pane("library")
        await app.press("escape")
        assert "Clean email" in app.pane("library")


async def test_archive_restore_and_delete(used, drive):
    async with drive(used.root, open="flowlet/top") as app:
        await app.keys("1 x j")
        assert "Top" not in app.pane("library")
        await app.keys("z g r")
        assert "active" in used.csv("list")
        await app.press("d")
        assert "2 versions will be gone" in app.text
        await app.press("y")
        assert "Top" not in app.pane("library")
    assert used.csv("run", "p") == "id\n1"


async def test_a_source_that_is_read_cannot_be_deleted_but_its_reader_can(used, drive):
    async with drive(used.root, open="source/t") as app:
        await app.keys("1 d")
        assert "'t' is needed by: p" in app.text
        await app.keys("<escape>k d y d y")
    assert not list(used.root.glob("[ps][io]*/*.toml"))
    assert (used.root / "data/t.csv").exists()


async def test_a_duplicate_is_a_draft_under_a_free_name(used, drive):
    used.cli("publish", "p")
    async with drive(used.root) as app:
        await app.keys("c P<enter>")
        assert "there is a pipeline 'p' already" in app.text
        await app.keys("2<enter>s")
    assert "publish" not in used.read("pipelines/P2.toml")
    assert used.csv("run", "P2") == "id\n1"


async def test_a_broken_file_shows_as_broken_and_the_rest_works(used, drive):
    used.pipeline("bad", "[[steps]\n")
    async with drive(used.root) as app:
        assert "✗ broken" in app.pane("library")
        assert "pipelines/bad.toml:1" in app.pane("ops")
        await app.press("j")
        assert "row 1 of 1" in app.pane("preview")


async def test_versions_are_previewed_compared_tagged_and_edited_from(used, drive):
    async with drive(used.root, open="flowlet/top") as app:
        await app.keys("2 d")
        assert "- limit  rows = 1" in app.text
        assert "+ limit  rows = 2" in app.text
        await app.keys("<escape>j")
        assert "read-only" in app.text
        assert "row 1 of 1" in app.pane("preview")
        await app.keys("# stable<enter>")
        assert "▸v1 #stable one row" in app.pane("versions")
        await app.keys("e s<enter>n")
    assert "start from v1" in used.csv("history", "top")
    assert "rows = 1" in used.read("flowlets/top/v3.toml")


async def test_jumping_to_a_user_and_back(used, drive):
    async with drive(used.root, open="flowlet/top") as app:
        await app.keys("2 G<enter>")
        assert app.text.splitlines()[0].startswith(" project › p › s")
        await app.keys("2 g<enter>")
        assert (app.ui.draft.name, app.ui.draft.version) == ("top", "1")
        await app.press("backspace")
        assert app.ui.draft.name == "p"


async def test_a_pipeline_has_its_commits_and_reverts_to_one(used, drive):
    git = ["git", "-c", "user.name=data team", "-c", "user.email=team@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *words], cwd=used.root, check=True)
    used.edit("pipelines/p.toml", "rows = 1", "rows = 3")
    async with drive(used.root) as app:
        await app.keys("2 G")
        assert "Start" in app.pane("versions")
        assert "data team" in app.pane("versions")
        await app.keys("r y")
        assert "Reverted" in app.text
    assert used.csv("run", "p") == "id\n1"


async def test_a_tag_is_removed(used, drive):
    used.cli("tag", "top@2", "stable")
    used.cli("tag", "top@2", "new")
    async with drive(used.root, (120, 30), open="flowlet/top") as app:
        await app.keys("2 x stable<enter>")
        assert "#new" in app.pane("versions")
    assert "stable" not in used.read("flowlets/top/meta.toml")


async def test_a_renamed_pipeline_keeps_its_text_and_its_versions(used, drive):
    used.cli("insert", "top", "other", "--step", "s", "--from", "t")
    text, past = used.read("pipelines/p.toml"), used.rows("history", "p")
    async with drive(used.root, open="pipeline/p") as app:
        await app.keys("1 r OTHER<enter>")
        assert "already" in app.text
        await app.keys("<ctrl+u>q<enter>")
        assert app.ui.draft.ref == ("pipeline", "q")
        assert [ref.name for ref in app.ui.state.entries if ref.kind == "pipeline"] == ["other", "q"]
    assert (used.read("pipelines/q.toml"), used.rows("history", "q")) == (text, past)


async def test_a_materialized_pipeline_is_not_renamed(used, drive):
    used.cli("materialize", "p", "--to", "kept")
    async with drive(used.root, open="pipeline/p") as app:
        await app.keys("1 r q<enter>")
        assert "cannot be renamed" in app.text
    assert (used.root / "pipelines/p.toml").exists()
