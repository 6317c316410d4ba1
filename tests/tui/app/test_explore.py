"""Looking at rows: views, the search, counts, charts, trees and scratch SQL. None of it edits."""

import pytest
from textual import events

from flowlets.preview import explore

ORDERS = "id,shop,total,day\n1,north,5.50,2024-01-01\n2,south,,2024-01-02\n3,north,20.00,2024-01-02\n4,West,-1.00,2024-01-04\n"


@pytest.fixture
def lab(lab):
    lab.table("orders", ORDERS)
    lab.ops('{ op = "filter", where = "id > 0" }', reads="orders")
    return lab


def ids(app):
    return [line.split()[0] for line in app.lines if line[0].isdigit() and "esc clear" not in line]


async def test_a_view_edits_nothing_and_escape_clears_it(lab, drive):
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("5lf<enter>lO")
        assert app.lines[0] == "shop = 'north' ↓ total esc clear"
        assert ids(app) == ["3", "1"] and "row 1 of 2 (of 4)" in app.text
        await app.write("-Lz")
        assert app.lines[1] == "day │ id shop"
        assert not app.ui.draft.unsaved and not app.ui.state.timeline.can_undo
        await app.press("escape")
        assert ids(app) == ["1", "2", "3", "4"]
        await app.press("backspace", "backspace", "backspace")
        assert app.lines[0] == "shop = 'north' ↓ total esc clear"


async def test_one_key_keeps_the_view_as_ops_that_give_the_same_rows(lab, drive):
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("5lf<enter>lOL-")
        seen = app.lines[2:]
        await app.write("K")
        assert app.lines[1:] == seen
        assert [op["op"] for op in app.ui.draft.ops("s")] == ["filter", "filter", "sort", "drop"]
        await app.write("s")
    assert lab.csv("run", "p") == "id,shop,total\n3,north,20.00\n1,north,5.50"


async def test_a_view_stays_with_its_definition_and_skips_what_does_not_fit(lab, drive):
    lab.ops('{ op = "derive", column = "twice", expr = "id * 2" }', reads="orders")
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("5Lf<enter>3k5")
        assert ids(app) == ["1", "2", "3", "4"]
        await app.write("1j5")
        assert "clear" not in app.text
        await app.write("1k3G5")
        assert ids(app) == ["1"]


async def test_a_written_condition_is_checked_and_one_that_fails_on_a_row_says_so(lab, drive):
    async with drive(lab.root, open="source/orders") as app:
        await app.write("fwrite<enter><ctrl+u>idd > 1<enter>")
        assert "did you mean 'id'?" in app.text
        await app.write("<ctrl+u>CAST(shop AS INTEGER) > 1<enter>")
        assert "the view is not applied" in app.text and ids(app)[-4:] == ["1", "2", "3", "4"]


async def test_export_and_the_profile_follow_the_view(lab, drive):
    async with drive(lab.root, open="source/orders") as app:
        await app.write("lf<enter>L-xout.csv<enter>p")
        assert any(line.startswith("shop 0 1") for line in app.lines)
    assert lab.read("out.csv") == "id,shop,total\n1,north,5.50\n3,north,20.00\n"


async def test_widen_shows_a_long_value_and_floats_line_up(lab, drive):
    lab.table("t", f"x,a,b,c\n1.5,{'a' * 35}z,{'b' * 40},c\n10.125,,,\n100,,,\n", '[columns]\nx = "DOUBLE"')
    async with drive(lab.root, open="source/t") as app:
        assert len({app.where(text)[0] for text in (".5 ", ".125", ".0 ")}) == 1
        assert "az" not in app.text
        await app.write("l_")
        assert "az" in app.text


async def test_the_search_covers_rows_that_were_never_fetched(lab, drive):
    lab.table("t", "n,word\n" + "".join(f"{n},{'Needle' if n in (7, 4500) else 'hay'}\n" for n in range(9000)))
    async with drive(lab.root, open="source/t") as app:
        await app.write("/need<enter>")
        assert "row 8 of 9,000 · col 2/2" in app.text and "1 of 2 rows" in app.text
        await app.write("n")
        assert "row 4,501 of" in app.text and "2 of 2 rows" in app.text
        await app.write("n")
        assert "row 8 of" in app.text and "went on from the top" in app.text
        await app.write("N/NEED<enter>")
        assert "row 4,501 of" in app.text and "not found" in app.text
        await app.write("/")
        await app.paste("needle\n")
        await app.press("tab")
        assert ids(app) == ["7", "4500"]


async def test_counts_of_one_or_several_columns_lead_to_their_rows(lab, drive):
    async with drive(lab.root, open="source/orders") as app:
        await app.write("lF")
        assert [line.split()[:3] for line in app.lines[2:]] == [
            ["north", "2", "50.00%"],
            ["West", "1", "25.00%"],
            ["south", "1", "25.00%"],
        ]
        assert [line.count("▆") for line in app.lines[2:]] == [24, 12, 12]
        await app.write("<escape> l F/∅<enter><escape>G<enter>")
        assert ids(app) == ["2"] and not app.ui.dialogs
        assert [part.label for part in app.ui.active.rows.view.ops] == ["shop = 'south'", "total IS NULL"]


async def test_many_rows_give_a_sample_first_and_escape_stops_the_rest(lab, drive, monkeypatch):
    monkeypatch.setattr(explore, "BIG", 2)
    monkeypatch.setattr(explore, "SAMPLE_ROWS", 1)
    whole = explore.value_counts

    def slow_for_all(rows, total, names):
        if total > 1:
            rows = explore.derived(
                f"SELECT r.* FROM {rows.name} r, range(100000000000)", [rows], rows.columns, rows.order
            )
        return whole(rows, total, names)

    monkeypatch.setattr("flowlets.tui.explore.counts.value_counts", slow_for_all)
    async with drive(lab.root, open="source/orders") as app:
        app.send("l", "F")
        await app.wait_for("esc stop", "sample")
        await app.press("escape")
        assert "sample, stopped" in app.text and app.lines[2].startswith("north 1")


async def test_charts(lab, drive):
    async with drive(lab.root, open="source/orders") as app:
        await app.write("l l.")
        assert "sum of total by shop" in app.text
        assert [line.split()[:2] for line in app.lines] == [["north", "25.50"], ["West", "-1.00"], ["south", "∅"]]
        await app.write("a")
        assert app.lines[0].startswith("north 12.75")
        await app.write("<escape>L h.")
        assert app.lines[0] == "2024-01-01 ● sum of total 5.50"
        assert app.lines[1].startswith("20.00 ┤") and app.lines[-1] == "2024-01-01 2024-01-04"
        assert any("\u2801" <= character <= "\u28ff" for character in app.text)
        await app.write("l")
        assert app.lines[0] == "2024-01-02 ● sum of total 20.00"
        await app.write("t")
        assert app.lines[0].startswith("2024-01-01 5.50 ▆")


@pytest.mark.parametrize("nested", [True, False])
async def test_a_tree_folds_and_expands_a_field_into_a_column(lab, drive, nested):
    doc = '{"user": {"first name": "Ada", "tags": ["x", "y"]}, "cost": 0.12345678901234567890}'
    lab.table("t", f'{{"doc": {doc}}}' if nested else 'doc,n\n"' + doc.replace('"', '""') + '",1\n')
    async with drive(lab.root, open="source/t") as app:
        await app.press("enter")
        assert app.lines[0] == "− user 2 fields" and "cost 0.1234567890123456789" in app.lines[-1]
        await app.press("enter")
        assert app.lines[0] == "+ user 2 fields first name, tags" and len(app.lines) == 2
        await app.write("lG" + "k(y")
        assert app.app.clipboard == "y"
        await app.write("H(")
        assert [column.name for column in app.ui.active.rows.rows.columns][-2:] == ["doc_user", "doc_cost"]
        assert not app.ui.draft.unsaved


async def test_a_query_reads_the_view_a_source_and_a_draft_pipeline(lab, drive):
    async with drive(lab.root, open="source/orders") as app:
        await app.write("lf<enter>Q")
        assert "this the 2 rows of orders on the screen: id, shop, total, day" in app.lines
        await app.paste("SELECT (SELECT count(*) FROM this) AS a,\n count(*) AS b FROM p JOIN orders USING (id)")
        await app.press("enter")
        assert app.lines[-1] == "2 4"
        await app.write("e<ctrl+j>WHERE idd > 1<enter>")
        assert "line 3: unknown column 'idd'" in app.text


async def test_queries_are_remembered_even_unrun_and_across_starts(lab, drive):
    async with drive(lab.root) as app:
        await app.write("QSELECT 41 + 1<enter><escape>QSELECT 'half <escape>")
    async with drive(lab.root) as app:
        await app.write("Q<up>")
        assert app.lines[0] == "1 SELECT 'half"
        await app.write("<ctrl+o>41<enter><enter>")
        assert app.lines[-1] == "42"


@pytest.mark.parametrize(
    ("opened", "then", "name"), [("pipeline/p", "s", "p"), ("source/orders", "new<enter>s", "new")]
)
async def test_a_query_is_kept_as_a_step_with_the_view_that_it_read(lab, drive, opened, then, name):
    async with drive(lab.root, open=opened) as app:
        await app.write("5lf<enter>QSELECT sum(this.total) AS t FROM this<enter>K" + then)
    assert lab.csv("run", name) == "t\n25.50"


async def test_the_mouse_works_on_tabs_headers_hints_and_sideways(lab, drive):
    async with drive(lab.root, open="source/orders") as app:
        await app.click("total")
        assert ids(app) == ["4", "1", "3", "2"]
        await app.click("total ↑")
        assert ids(app) == ["3", "1", "4", "2"]
        await app.click("clear")
        await app.click("north", events.MouseScrollLeft)
        assert "col 2/4" in app.text
        await app.click("north", events.MouseScrollDown, shift=True)
        assert "col 3/4" in app.text
        await app.click("Q SQL")
        assert "enter run" in app.text
        await app.click("esc close")
        await app.click("Profile")
        assert "histogram" in app.text
        await app.click("4 Graph")
        assert app.ui.focus == "graph"
