"""What someone who has read no manual relies on: keys that lead somewhere, and effects that show."""

import os

import pytest

WIDE = "id,email," + ",".join(f"long_column_{n}" for n in range(8)) + "\n1, A@x ," + ",".join("x" * 8) + "\n"
FLOOR = 'name = "Floor"\nops = [{ op = "filter", where = "id > 0" }, { op = "sort", order_by = ["id"] }]\n'


@pytest.fixture
def lab(lab):
    lab.table("t", WIDE)
    lab.save(FLOOR)
    lab.cli("insert", "floor", "p", "--step", "s", "--from", "t")
    return lab


def last_line(app):
    return app.text.splitlines()[-1]


@pytest.mark.parametrize(
    ("word", "op"), [("trim", "text"), ("group by", "aggregate"), ("distinct", "dedupe"), ("lookup", "join")]
)
async def test_an_op_is_found_by_what_it_does(lab, drive, word, op):
    async with drive(lab.root, open="source/t") as app:
        await app.press("5", "a")
        await app.type(word)
        assert f"▸{op} " in app.text


async def test_computing_a_column_anew_begins_in_the_expression(lab, drive):
    async with drive(lab.root, open="source/t") as app:
        await app.keys("5 l =<ctrl+u>lower(email)<enter>")
        assert app.ui.draft.data["ops"] == [{"op": "derive", "column": "email", "expr": "lower(email)"}]


async def test_the_preview_scrolls_to_the_column_that_a_form_is_about(lab, drive):
    async with drive(lab.root, open="source/t") as app:
        await app.keys("5 a der<enter>twice<tab>id * 2468")
        assert "2468" in app.pane("preview")
        await app.keys("<enter> a text<enter>email<tab>lower")
        assert "a@x" in app.pane("preview")


@pytest.mark.parametrize("keys", ["3 G a lim<enter>1<enter>", "5 O K"])
async def test_going_on_from_a_flowlet_leaves_it_upgradable(lab, drive, keys):
    async with drive(lab.root, open="pipeline/p") as app:
        await app.keys(f"{keys} s")
        assert [len(step["ops"]) for step in app.ui.draft.steps] == [2, 1]
    assert lab.rows("uses", "floor")[1][-1] == "current"


async def test_a_cancelled_form_leaves_no_empty_step(lab, drive):
    async with drive(lab.root, open="pipeline/p") as app:
        await app.keys("5 c<escape>")
        assert not app.ui.draft.unsaved


async def test_editing_inside_a_flowlet_says_what_that_costs(lab, drive):
    async with drive(lab.root, open="pipeline/p") as app:
        await app.keys("3 G e")
        assert "upgrades skip it" in app.text


async def test_the_sample_offers_its_upgrade_at_once_and_says_how_to_go_back(shop, drive):
    async with drive(shop) as app:
        assert "↑ Dedupe by key v3 U" in app.text.splitlines()[0]
        await app.press("U")
        assert "Upgrade to Dedupe by key v3" in app.text
        await app.press("space", "a")
        assert "v3  ✓ moved" in app.text
        await app.press("escape")
        assert "To roll back: U, then v." in last_line(app)
        await app.command("roll back")
        await app.press("v", "down", "enter")
        assert "Dedupe by key v2" in app.pane("review").splitlines()[0]


async def test_a_message_leaves_room_for_the_keys(lab, drive):
    async with drive(lab.root, open="source/t") as app:
        await app.keys("5 d")
        assert all(words in last_line(app) for words in ("Added drop", "s save", "? help"))


async def test_a_read_only_project_says_so_and_how_to_keep_edits(lab, drive, monkeypatch):
    monkeypatch.setattr(os, "access", lambda _, mode, **__: mode != os.W_OK)  # permissions do not stop root
    before = lab.read("pipelines/p.toml")
    async with drive(lab.root, open="pipeline/p") as app:
        assert "read-only" in app.text.splitlines()[0]
        await app.keys("5 d s")
        assert "to keep your edits" in app.text
    assert lab.read("pipelines/p.toml") == before


async def test_a_run_points_to_the_graph_for_rejected_rows(shop, drive):
    async with drive(shop, open="pipeline/clean_orders") as app:
        await app.press("R", "enter")
        assert "33 rows rejected: see tidy.rejects in the Graph" in app.text


async def test_a_dedupe_from_the_preview_is_given_its_order_there(lab, drive):
    lab.table("log", "id,at,state\n1,1,new\n1,2,paid\n")
    async with drive(lab.root, open="source/log") as app:
        await app.keys("5 D")
        assert "first row stays; e edits" in last_line(app)
        await app.keys("e<tab>at desc<enter>")
        assert "paid" in app.pane("preview")


async def test_the_sql_opens_at_the_selected_op_and_not_at_the_checks(shop, drive):
    async with drive(shop, open="pipeline/clean_orders") as app:
        await app.keys("5 S")
        assert 'report_5_sort" AS' in app.pane("preview").splitlines()[1]


@pytest.mark.parametrize(("typed", "meant"), [("dec", "DECIMAL(18,2)"), ("DECIMAL(18, 4)",) * 2, ("bit", "bit")])
async def test_the_first_letters_of_a_type_stand_for_the_highlighted_one(lab, drive, typed, meant):
    async with drive(lab.root, open="source/t") as app:
        await app.keys(f"5 c {typed}<enter>")
        assert app.ui.draft.data["ops"][0]["to"] == meant


async def test_an_op_added_to_rejected_rows_works_on_those(shop, drive):
    async with drive(shop, open="pipeline/clean_orders") as app:
        await app.keys("4 g j j 5 a lim<enter>7<enter>")
        assert app.ui.state.step["from"] == "tidy.rejects"
        assert "row 1 of 7" in app.text


async def test_a_param_that_is_new_in_an_expression_asks_for_its_type_first(lab, drive):
    async with drive(lab.root, open="source/t") as app:
        await app.keys("n f Big<enter> a fil<enter>${col} > ${least}<enter>")
        await app.keys("col<tab>id<enter> num<tab>0<enter>")
        assert [param["type"] for param in app.ui.draft.params] == ["column", "number"]
        assert "1 row in → 1 out" in app.text


async def test_a_tilde_that_names_nobody_is_part_of_the_file_name(lab, drive, monkeypatch):
    monkeypatch.chdir(lab.root)
    async with drive(lab.root, open="pipeline/p") as app:
        await app.keys("R ~rows.csv<enter>")
    assert lab.read("~rows.csv").startswith("id,email")
