"""Typing, clicking and finding things: what should work as people expect it to."""

import pytest
from impact.test_impact import commit
from textual import events

from flowlets.tui.kit.editor import Buffer
from flowlets.tui.kit.entry import TextInput
from flowlets.tui.ops.spelling import read_window


@pytest.fixture
def lab(lab):
    lab.table("t", "id,shop,total\n1,north,5\n2,south,7\n3,north,9\n")
    return lab


async def test_alt_d_in_a_form_deletes_a_word_and_not_the_op(lab, drive):
    lab.ops('{ op = "filter", where = "true AND id > 1" }')
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("Ge<ctrl+a><alt+d><alt+d><ctrl+d><enter>")
        assert app.ui.draft.ops("s") == [{"op": "filter", "where": "id > 1"}]


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ("ctrl+w ctrl+a ctrl+y", "twoone "),
        ("alt+b alt+u", "one TWO"),
        ("ctrl+t", "one tow"),
        ("ctrl+u ctrl+z", "one two"),
        ("x ctrl+z ctrl+r", "one twox"),
    ],
)
def test_readline_keys(keys, text):
    entry = TextInput("one two")
    assert all(entry.press(key) for key in keys.split()) and entry.text == text


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ("shift+left shift+left x", "ab\ncx"),
        ("shift+up ctrl+x ctrl+home ctrl+y", "\ncdeab"),
        ("ctrl+@ up home backspace ctrl+z", "ab\ncde"),
        ("ctrl+shift+home delete ctrl+z ctrl+r", ""),
        ("shift+left left backspace", "ab\nde"),
    ],
)
def test_a_selection_is_replaced_cut_and_undone(keys, text):
    buffer = Buffer("ab\ncde")
    for key in keys.split():
        buffer.press(key)
    assert buffer.text == text


async def test_the_sql_editor_takes_clicks_and_drags_and_asks_before_keeping_an_error(lab, drive):
    lab.pipeline("p", '[[steps]]\nname = "q"\nsql = "SELECT shop\\nFROM t"')
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("4e")
        await app.click("shop")
        x, y = app.where("shop")
        app.send_mouse(events.MouseMove, x + 4, y, button=1)
        await app.paste("id,\nnope")
        await app.press("ctrl+s")
        assert "This SQL does not run" in app.text and "line 2: unknown column 'nope'" in app.text
        await app.click("keep it anyway")
        assert app.ui.state.step["sql"] == "SELECT id,\nnope\nFROM t"
        await app.press("s")
        assert "The SQL of q does not run" in app.text and "nope" not in lab.read("pipelines/p.toml")
        await app.press("s")
    assert "nope" in lab.read("pipelines/p.toml")


@pytest.mark.parametrize("way", ["typed", "pasted"])
@pytest.mark.parametrize(
    "text", ["n = count(*), big=sum(total) FILTER (id = 1)", 'count(*) AS n, sum(total) FILTER (id = 1) as "big"']
)
async def test_measures_are_typed_as_in_sql(lab, drive, text, way):
    async with drive(lab.root, open="source/t") as app:
        await app.write("aaggr<enter><tab>")
        await (app.type if way == "typed" else app.paste)(text)
        await app.press("enter")
        assert app.ui.draft.data["ops"] == [
            {"op": "aggregate", "measures": {"n": "count(*)", "big": "sum(total) FILTER (id = 1)"}}
        ]


async def test_a_window_and_a_derive_are_typed_in_one_go(lab, drive):
    async with drive(lab.root, open="source/t") as app:
        await app.write(
            "awind<enter>rank() over (partition by shop order by total desc) AS r<enter>aderi<enter>x = r = 1<enter>"
        )
        assert app.ui.draft.data["ops"] == [
            {
                "op": "window",
                "column": "r",
                "expr": "rank()",
                "partition_by": ["shop"],
                "order_by": [{"column": "total", "direction": "desc"}],
            },
            {"op": "derive", "column": "x", "expr": "r = 1"},
        ]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("avg(x) OVER (ORDER BY d ROWS BETWEEN 2 PRECEDING AND CURRENT ROW)", ("avg(x)", "", "d", "-2, 0")),
        ('x / sum(x) over (partition by a, "b c")', ("x / sum(x)", 'a, "b c"', "", "")),
        ("sum(x) over (rows unbounded preceding)", ("sum(x)", "", "", "unbounded, 0")),
        ("sum(x) over (order by d range 2 preceding)", None),
        ("sum(x) over (partition by a) / sum(x) over ()", None),
        ("sum(x) over (partition by a + 1)", None),
        ("sum(x) over (partition by", None),
    ],
)
def test_only_a_window_that_the_fields_can_say_is_taken_apart(text, parts):
    assert read_window(text) == parts


async def test_a_form_takes_clicks_on_fields_and_suggestions(lab, drive):
    async with drive(lab.root, (100, 30), open="source/t") as app:
        await app.write("a")
        await app.click("dedupe")
        await app.click("shop  ")
        await app.click("ties")
        await app.click("last")
        await app.click("enter add")
        assert app.ui.draft.data["ops"] == [{"op": "dedupe", "columns": ["shop"], "ties": "last"}]


async def test_the_palette_matches_words_and_synonyms_and_help_starts_here(lab, drive):
    async with drive(lab.root, open="source/t") as app:
        for query, first in {
            "search": "Search all rows",
            "history": "Show the run history",
            "frequency": "Count each value",
            "plot": "Chart",
            "srch": "Nothing matches.",
        }.items():
            await app.write(f":{query}")
            assert app.lines[1].startswith(first)
            await app.press("escape")
        await app.press("?")
        assert app.lines[:2] == ["Here", "/ Search all rows and columns for a text"]


async def test_unused_starters_start_folded_and_any_heading_folds(tmp_path, drive):
    from flowlets.authoring.starters import init

    root = init(tmp_path).root
    (root / "t.csv").write_text("a\n1\n")
    (root / "sources").mkdir(exist_ok=True)
    (root / "sources/t.toml").write_text('path = "t.csv"')
    async with drive(root) as app:
        assert app.lines[-2] == "t" and app.lines[-1].startswith("Starters +")
        await app.write("jd")
        assert "folded heading" in app.text
        await app.press("enter")
        assert len(app.lines) > 8
        await app.click("Starters")
        await app.write("k ")
        assert app.lines[-2] == "Sources + 1"


RENAMED = """
[[steps]]
name = "a"
from = "t"
ops = [{ op = "limit", rows = 9 }, { op = "filter", where = "shop <> 'shop'" }, { op = "join", with = "u", on = "shop" }]
[[steps]]
name = "r"
route = { branches = { big = "len(shop) > 1" } }
[[steps]]
name = "q"
sql = 'SELECT x.shop, max(city) AS city FROM "r.big" x GROUP BY shop'
"""


async def test_a_rename_is_carried_through_ops_joins_routes_sql_and_flowlets(lab, drive):
    lab.table("u", "shop,city\nnorth,Oslo\nsouth,Rome\n")
    lab.pipeline("p", RENAMED)
    lab.save(
        'name = "Order"\nparams = [{ name = "by", type = "column" }]\nops = [{ op = "sort", order_by = ["${by}"] }]'
    )
    lab.cli("insert", "order", "p", "--step", "o", "--arg", "by=shop")
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("3gjj5lrmy store<enter>")
        assert "shop → my store" in app.text
        await app.write("ys")
    assert lab.csv("run", "p") == "my store,city\nnorth,Oslo\nsouth,Rome"
    assert "current" in lab.csv("uses", "order") and "<> 'shop'" in lab.read("pipelines/p.toml")


async def test_a_rename_that_a_union_would_split_is_not_carried(lab, drive):
    lab.ops('{ op = "limit", rows = 9 }, { op = "union", with = ["t"] }, { op = "sort", order_by = ["shop"] }')
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("3gjj5lrstore<enter>")
        assert "cannot take the new name" in app.text and len(app.ui.draft.ops("s")) == 4


async def test_a_rename_to_a_name_that_a_later_join_brings_says_why_it_is_not_carried(lab, drive):
    lab.table("u", "shop,city\nnorth,Oslo\n")
    lab.pipeline("p", RENAMED)
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("3gjj5lrcity<enter>")
        assert "cannot take the new name: in a," in " ".join(app.lines) and "'city'" in app.text


async def test_a_source_s_rows_follow_its_settings_before_they_are_saved(lab, drive):
    lab.table("t", "a,b\n1,n/a\n2,5\n", "# mine")
    async with drive(lab.root, open="source/t") as app:
        await app.write(",<tab><tab><tab>n/a")
        assert "∅" in app.pane("preview") and "n/a" not in lab.read("sources/t.toml")
        await app.press("enter")
        assert app.lines[1:] == ["bigint bigint", "1 ∅", "2 5"]
    assert "# mine" in lab.read("sources/t.toml") and lab.csv("run", "t") == "a,b\n1,\n2,5"


async def test_a_notice_s_fix_is_one_key(lab, drive):
    lab.table("t", "a,b\n" + "1,5\n" * 30 + "2,n/a\n")
    async with drive(lab.root, open="source/t") as app:
        assert "!: 1 notice" in app.text
        await app.write("!1")
        assert app.lines[1] == "bigint bigint" and "notice" not in app.text


async def test_an_ingest_asks_about_dates_shows_its_types_and_warns_of_the_same_bytes(lab, drive):
    lab.write("new.csv", "day,n\n05/04/2024,1\n")
    async with drive(lab.root) as app:
        await app.write(":ingest<enter>new.csv<tab>events<enter>")
        assert "Which is right?" in app.text
        await app.press("1")
        assert {"day date", "n bigint"} <= set(app.lines) and not (lab.root / "sources/events.toml").exists()
        await app.write("y:ingest<enter>new.csv<enter>")
        assert "Batch 1 has these very bytes" in app.text
        await app.write("n<escape>")
    assert len(lab.rows("run", "events")) == 2


async def test_the_keys_of_a_nightly_build_have_forms(lab, drive):
    lab.table("days", "day\n2024-01-05\n")
    lab.ops("")
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("3ge<tab>s<tab>n<enter>s1/days<enter>,")
        await app.click("description")
        await app.write("<tab>day, 6 hours<enter>")
    assert {'result = "s"', "build = false"} <= set(lab.read("pipelines/p.toml").splitlines())
    assert "days,failed" in lab.cli("build", "--format", "csv", status=1).stdout


@pytest.mark.parametrize("keys", ["assert<enter>", "join<enter>t<tab>"])
async def test_a_form_shows_no_error_about_what_is_not_typed_yet(lab, drive, keys):
    lab.ops('{ op = "limit", rows = 9 }')
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write(f"a{keys}")
        assert "✗" not in app.text
        await app.press("enter")
        assert "✗" in app.text and len(app.ui.draft.ops("s")) == 1


async def test_the_project_pane_compares_with_a_git_revision(lab, drive):
    lab.ops('{ op = "limit", rows = 2 }')
    commit(lab.root)
    lab.ops('{ op = "limit", rows = 1 }')
    async with drive(lab.root) as app:
        await app.write("6W<enter>")
        assert "Impact against HEAD" in app.text and "1 row disappears" in app.text
        assert "unsaved" not in app.text
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("alimit<enter>0<enter>6W<enter>")
        assert "without your unsaved edits" in app.text and "1 row disappears" in app.text
