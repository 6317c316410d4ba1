import asyncio

import pytest

SIZES = pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=str)
ORDERS = """\
id,shop,total
1,north,5.50
2,south,
3,north,12.00
3,north,13.00
4,west,-1.00
"""


@pytest.fixture
def orders(lab):
    lab.table("orders", ORDERS)
    lab.ops('{ op = "filter", where = "total > 0" }', reads="orders")
    return lab


def grid(app):
    """The words on each line of the pane."""
    lines = (line[1:-1].replace("▸", " ").split() for line in app.pane("preview").splitlines()[1:-1])
    return [" ".join(words) for words in lines if words]


async def test_cells_show_what_is_stored(lab, drive):
    lab.table("t", 'a,b\n,0.004\n"",1\n[/x],2\n"\x1b[2J\n",3\n 日本 ,123456789012345678901234567.891\n')
    async with drive(lab.root, open="source/t") as app:
        assert grid(app)[2:] == [
            "∅ 0.004",
            "1.000",
            "[/x] 2.000",
            "␛[2J␊ 3.000",
            "·日本· 123456789012345678901234567.891",
        ]
        await app.press("5", "j", "enter")
        assert "empty text" in app.text


@SIZES
async def test_ops_are_made_from_the_column_under_the_cursor(orders, drive, size):
    async with drive(orders.root, size, open="source/orders") as app:
        await app.type("5DllOKhf")
        await app.press("enter")
        await app.type("Krstore")
        await app.press("enter")
        await app.type("HcVARCHAR")
        await app.press("enter")
        await app.type("Ld")
        assert app.ui.draft.data["ops"] == [
            {"op": "dedupe", "columns": ["id"]},
            {"op": "sort", "order_by": [{"column": "total", "direction": "desc"}]},
            {"op": "filter", "where": "shop = 'north'"},
            {"op": "rename", "columns": {"shop": "store"}},
            {"op": "cast", "column": "id", "to": "VARCHAR"},
            {"op": "drop", "columns": ["total"]},
        ]
        assert grid(app) == ["id store", "varchar varchar", "3 north", "1 north"]


async def test_a_column_op_on_a_route_s_branch_gets_a_step_of_its_own(orders, drive):
    orders.pipeline("p", '[[steps]]\nname = "r"\nfrom = "orders"\nroute = { branches = { big = "total > 10" } }')
    async with drive(orders.root, open="pipeline/p") as app:
        await app.type("4G5OK")
        assert app.ui.draft.steps[1]["from"] == "r.default"
        assert grid(app)[2:] == ["4 west -1.00", "2 south ∅", "1 north 5.50"]


@SIZES
async def test_the_tabs_show_sql_profile_and_diff(orders, drive, size):
    async with drive(orders.root, size, open="pipeline/p") as app:
        await app.press("5", "]")
        assert '"total" > 0' in app.ui.active.copy() and "SELECT" in app.pane("preview")
        await app.press("]", "j", "enter")
        assert "0 NULL · 1 distinct" in app.text
        await app.press("escape", "]")
        assert grid(app)[0] == "5 → 3 rows -2 removed"
        assert grid(app)[3:] == ["- 2 south ∅", "- 4 west -1.00"]


@SIZES
async def test_paging_reaches_the_last_cell_and_finds_a_column(lab, drive, size):
    lines = (",".join(f"r{row}c{column}" for column in range(50)) for row in range(500))
    lab.table("t", "\n".join([",".join(f"name{column}" for column in range(50)), *lines]))
    async with drive(lab.root, size, open="source/t") as app:
        await app.press("5", "G", "L")
        assert "r499c49" in app.pane("preview") and "row 500 of 500 · col 50/50" in app.text
        await app.type("|name17")
        await app.press("enter")
        await app.type("#301")
        await app.press("enter", "y")
        assert app.app.clipboard == "r300c17"


async def test_a_error_keeps_the_last_good_rows(orders, drive):
    async with drive(orders.root, open="pipeline/p") as app:
        await app.type("5aassert")
        await app.press("enter")
        await app.type("total < 13")
        assert "assert failed" in app.text and "last good" in app.pane("preview")
        await app.press("enter", "enter")
        assert "assert failed" in app.pane("preview") and "before op 2" in app.pane("preview")
        assert grid(app)[-1] == "3 north 13.00"


async def test_a_sample_is_marked_and_has_no_total(orders, drive):
    orders.write("sources/orders.toml", 'path = "s3a://bucket/orders"\nsample = "data/orders.csv"')
    async with drive(orders.root, open="pipeline/p") as app:
        await app.press("4")
        assert "row 1 of a sample" in app.pane("preview")
        assert not any(character.isdigit() for character in app.pane("graph").splitlines()[2])


@SIZES
async def test_where_did_this_row_go(orders, drive, size):
    async with drive(orders.root, size, open="pipeline/p") as app:
        await app.type("5wid = 2")
        await app.press("enter")
        assert "At s, op 1 (filter): 1 dropped by NULL." in app.text
        await app.press("enter")
        assert app.ui.state.selection == ("s", 0, None)


async def test_export_asks_before_it_replaces_a_file(orders, drive):
    orders.write("s.csv", "old")
    async with drive(orders.root, open="pipeline/p") as app:
        await app.press("5", "x", "enter", "n")
        assert orders.read("s.csv") == "old"
        await app.press("x", "enter", "y")
        assert "Wrote 3 rows" in app.text
    assert orders.read("s.csv") == "id,shop,total\n1,north,5.50\n3,north,12.00\n3,north,13.00\n"


async def test_keys_answer_while_a_query_runs_and_escape_stops_it(orders, drive):
    endless = 'sql = "SELECT sum(hash(range)) AS n FROM range(1000000000000)"'
    orders.pipeline("endless", f'[[steps]]\nname = "slow"\n{endless}')
    async with drive(orders.root, open="source/orders") as app:
        app.send(*"1/endless", "enter", "enter", "4")
        async with asyncio.timeout(20):
            while "previewing" not in app.text or "slow" not in app.text:
                await asyncio.sleep(0.02)
        assert "slow" in app.pane("graph")
        await app.press("escape")
        assert "Stopped" in app.pane("preview")
