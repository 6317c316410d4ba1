"""The main ways through the app, by keys alone."""

import pytest

SIZES = pytest.mark.parametrize("size", [(80, 24), (160, 48)])
EVENTS = "id,at,state\n1,2024-01-01,new\n2,2024-01-02,new\n1,2024-01-03,paid\n"


@SIZES
async def test_build_save_twice_and_insert_the_first_version(shop, drive, size, monkeypatch):
    monkeypatch.chdir(shop)
    async with drive(shop, size) as app:
        await app.keys("a data/pay<tab><tab>paid<enter>")
        assert "Added paid: 2,126 rows" in app.text

        await app.keys("n f Latest row per key<enter>")
        await app.keys("a ded<enter>${key}<tab>${at} d<enter>")
        await app.keys("order<enter>paid_<enter>")
        assert "dedupe ${key} by ${at} ↓" in app.pane("ops")
        assert "2,126 rows in → 2,004 out" in app.pane("ops")
        await app.keys("s<enter>")
        assert "Saved Latest row per key v1" in app.text

        await app.keys("a sort<enter>${<enter>")
        await app.keys("s sorted by key<enter>")
        assert "v2 sorted by key" in app.pane("versions")

        await app.keys("2 j i<enter>latest<enter>order<enter>paid_<enter>s")
        assert "from Latest row per key v1  ↑ v2" in app.text
        assert "of 2,004" in app.pane("preview")

    text = (shop / "pipelines/latest.toml").read_text()
    assert 'from = "paid"' in text
    assert 'columns = ["order_id"], order_by = [{ column = "paid_at", direction = "desc" }]' in text
    assert '"sort"' not in text


@SIZES
async def test_a_bare_csv_becomes_a_flowlet_and_a_project(tmp_path, drive, size, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.csv").write_text(EVENTS)
    async with drive(tmp_path / "events.csv", size) as app:
        assert "no project › events" in app.text
        assert sorted(path.name for path in tmp_path.iterdir()) == ["events.csv"]
        await app.keys("a ded<enter>id<enter>")
        assert "of 2" in app.pane("preview")
        await app.keys("s<enter>f One per id<enter>")
        assert "Saved One per id v1" in app.text
        assert "of 2" in app.pane("preview")
    saved = (tmp_path / "flowlets/one-per-id/v1.toml").read_text()
    assert '{ name = "id", type = "column", default = "id" }' in saved
    assert '{ op = "dedupe", columns = ["${id}"] }' in saved
    assert 'path = "events.csv"' in (tmp_path / "sources/events.toml").read_text()


async def test_ops_on_a_source_become_a_pipeline(lab, drive):
    lab.table("t", EVENTS)
    async with drive(lab.root, open="source/t") as app:
        await app.keys("a<enter>state = 'new'<enter>s p fresh<enter>")
        assert "● unsaved" not in app.text
    assert lab.csv("run", "fresh") == "id,at,state\n1,2024-01-01,new\n2,2024-01-02,new"


async def test_an_ambiguous_date_asks(tmp_path, drive):
    (tmp_path / "days.csv").write_text("day\n05/04/2024\n06/04/2024\n")
    async with drive(tmp_path / "days.csv") as app:
        assert "Which is right?" in app.text
        answer = next(line for line in app.text.splitlines() if "%d/%m/%Y" in line)
        await app.press(answer.partition("┃")[2].split()[0])
        assert "2024-04-05" in app.pane("preview")


async def test_adding_an_ambiguous_file_asks_and_records_the_answer(lab, drive):
    lab.write("days.csv", "day\n05/04/2024\n")
    async with drive(lab.root) as app:
        assert "a  add a file" in app.pane("library")
        await app.keys("a days.csv<enter>1")
        assert "Added days" in app.text
    assert "date_format" in lab.read("sources/days.toml")


async def test_a_save_keeps_comments_and_changes_one_line(lab, drive):
    lab.table("t", EVENTS)
    lab.ops('  # only real ones\n  { op = "filter", where = "id > 0" },  # ask sales\n  { op = "limit",   rows = 5 },')
    before = lab.read("pipelines/p.toml")
    async with drive(lab.root, open="pipeline/p") as app:
        await app.keys("k e<backspace>1<enter>s")
    assert lab.read("pipelines/p.toml") == before.replace("id > 0", "id > 1")
    assert "edit filter" in lab.csv("history", "p")


async def test_saving_a_published_pipeline_shows_the_diff_and_who_would_break(lab, drive):
    lab.table("t", EVENTS)
    lab.pipeline("p", 'publish = "p"\n[[steps]]\nname = "s"\nfrom = "t"\nops = []\n')
    lab.ops('{ op = "select", columns = ["state"] }', name="q", reads="p")
    async with drive(lab.root, open="pipeline/p") as app:
        await app.keys("a drop<enter>state<enter>s")
        assert any(line.startswith("✗ q would break") and "unknown column 'state'" in line for line in app.lines)
        assert '+   drop  columns = ["state"]' in app.text
        await app.press("n")
        assert "drop" not in lab.read("pipelines/p.toml")
        await app.keys("s s")
    assert "drop" in lab.read("pipelines/p.toml")


async def test_editing_an_inserted_step_takes_its_badge_and_undo_gives_it_back(shop, drive):
    async with drive(shop, open="pipeline/clean_orders") as app:
        await app.press("[")
        assert "from Dedupe by key v2" in app.text.splitlines()[0]
        await app.keys("e<tab><tab>l<enter>")
        assert "from Dedupe by key" not in app.text
        assert "edited" in app.pane("ops")
        await app.press("u")
        assert "from Dedupe by key v2" in app.text
        assert "unsaved" not in app.text


async def test_a_step_moves_to_another_version_with_its_arguments(shop, drive):
    async with drive(shop, open="pipeline/clean_orders") as app:
        await app.keys("[ v v3<enter>s")
        assert "from Dedupe by key v3" in app.text
        assert app.ui.draft.step("newest")["ops"][0]["columns"] == ["order_id"]


async def test_a_flowlet_goes_in_between_two_steps(lab, drive):
    lab.table("t", EVENTS)
    lab.save('name = "Top"\nparams = [{ name = "n", type = "number" }]\nops = [{ op = "limit", rows = "${n}" }]')
    steps = (
        '[[steps]]\nname = "a"\nfrom = "t"\nops = []\n[[steps]]\nname = "b"\nops = [{ op = "drop", columns = ["at"] }]'
    )
    lab.pipeline("p", steps)
    async with drive(lab.root, open="pipeline/p") as app:
        await app.keys("[ i<enter>x1")
        assert "row 1 of 1" in app.pane("preview")
        await app.keys("<enter>s")
    assert lab.csv("run", "p") == "id,state\n1,new"


async def test_saving_a_version_that_is_in_use_offers_the_review(shop, drive):
    async with drive(shop, open="flowlet/dedupe-by-key") as app:
        await app.keys("a limit<enter>99<enter>s<enter>")
        assert "Saved Dedupe by key v4" in app.text
        assert "review what an upgrade would change" in app.text


async def test_an_endpoint_that_would_fail_is_not_saved(lab, drive):
    lab.table("t", EVENTS)
    lab.pipeline("p", 'publish = "p"\n[[steps]]\nname = "s"\nfrom = "t"\nops = []\n')
    async with drive(lab.root, open="pipeline/p") as app:
        assert "published as p" in app.text
        await app.keys("a<enter>nope > 1<enter><enter>s")
        assert "the published pipeline would fail" in app.text
    assert "nope" not in lab.read("pipelines/p.toml")


async def test_a_file_opened_from_a_project_joins_it_under_a_free_name(lab, drive, tmp_path):
    lab.table("t", EVENTS)
    (tmp_path / "t.csv").write_text("n\n1\n2\n")
    async with drive(lab.root / "data/t.csv") as app:
        assert "project › t" in app.text
        assert "no project" not in app.text
    async with drive(tmp_path / "t.csv") as app:
        await app.keys("a limit<enter>1<enter>s<enter>p first<enter>")
    assert lab.csv("run", "first") == "n\n1"
    assert 'from = "t_2"' in lab.read("pipelines/first.toml")


async def test_a_pipeline_on_an_ambiguous_source_asks_and_asks_again(lab, drive):
    lab.table("t", "day\n05/04/2024\n", "# from accounting")
    lab.ops("")
    async with drive(lab.root, open="pipeline/p") as app:
        await app.keys("<escape>j")
        assert "Which is right?" not in app.text
        await app.keys("1 3 1")
        assert "row 1 of 1" in app.pane("preview")
    assert "# from accounting" in lab.read("sources/t.toml")


@pytest.mark.parametrize(("answer", "file"), [("p", "pipelines/kept.toml"), ("f", "flowlets/kept/v1.toml")])
async def test_a_param_that_is_declared_on_a_source_is_saved_with_its_ops(lab, drive, answer, file):
    lab.table("t", EVENTS)
    async with drive(lab.root, open="source/t") as app:
        await app.keys("a<enter>id > ${least}<enter>num<tab>1<enter>")
        await app.keys(f"s {answer} kept<enter>")
        assert "Saved kept" in app.text and "unknown param" not in app.text and "trying 1" in app.text
    assert 'name = "least"' in lab.read(file)
