import pytest

ORDERS = "id,total\n1,5\n2,50\n3,500\n4,-1\n"
SIZES = """
name = "Sizes"
inputs = ["raw"]
[[steps]]
name = "size"
route = { branches = { big = "total > %d" }, default = "small" }
"""


@pytest.fixture
def orders(lab):
    lab.table("orders", ORDERS)
    return lab


def graph(app):
    lines = (line[2:-1].split() for line in app.pane("graph").splitlines()[1:-1])
    return [" ".join(words) for words in lines if words]


async def enter(app, *texts):
    for text in texts:
        await app.type(text)
        await app.press("enter")


async def add_route(app, branch, condition):
    await enter(app, "aroute")
    await app.type(branch)
    await app.press("tab")
    await enter(app, condition)


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=str)
async def test_a_fragment_is_built_saved_inserted_twice_expanded_and_previewed(orders, drive, size):
    orders.ops("", name="report", reads="orders")
    async with drive(orders.root, size, open="source/orders") as app:
        await enter(app, "ngTriage", "aops", "filter", "total > 0", "4rpaid")
        await add_route(app, "big", "total > 10")
        await app.press("!")
        assert graph(app)[-3:] == ["out 1. ─▶ route.big 2", "out 2. ─▶ route.default 1", "out 3. ┄▶ route.events 1"]
        await enter(app, "sfirst")
        assert orders.csv("streams", "triage").splitlines()[2] == "out,1,route.big,data"

        await enter(app, "1/report", "")
        await enter(app, "4aTriage", "", "jjaTriage", "")
        await app.type("+Z")
        assert sum("┃ paid" in line for line in graph(app)) == 2
        await enter(app, "/triage_2.paid")
        await app.press("+")
        assert "triage_2.paid · row 1 of 1" in app.pane("preview")
        await app.press("d")
        assert "read-only" in app.text
        await app.press("o")
        assert (app.ui.draft.ref, app.ui.state.selection.step) == (("fragment", "triage"), "paid")
        await app.press("backspace", "s")
    assert orders.rows("run", "report", "--step", "triage_2.route.default") == [["id", "total"], [1, 5]]


async def test_moving_a_branch_shows_the_new_stream_order_at_once(orders, drive):
    readers = "".join(f'[[steps]]\nname = "{name}"\nfrom = "raw"\nops = []\n' for name in ("left", "right"))
    orders.save(f'name = "Two"\ninputs = ["raw"]\n{readers}')
    async with drive(orders.root, open="fragment/two") as app:
        await app.press("4")
        assert [line.split()[3] for line in graph(app)[-2:]] == ["left", "right"]
        await app.press("K")
        assert [line.split()[3] for line in graph(app)[-2:]] == ["right", "left"]


async def test_a_fragment_s_version_is_picked_by_tag(orders, drive):
    orders.save(SIZES % 10)
    orders.cli("tag", "sizes@1", "stable")
    orders.save(SIZES % 100)
    orders.cli("insert", "sizes", "p", "--step", "f", "--from", "orders")
    async with drive(orders.root, open="pipeline/p") as app:
        await app.press("4")
        assert graph(app)[1:3] == ["▣ f Sizes v2", "├─ 1. size.big 1"]
        await enter(app, "vstable")
        assert graph(app)[1:3] == ["▣ f Sizes v1 ↑v2", "├─ 1. size.big 2"]
        await app.press("s")
    assert len(orders.rows("run", "p")) == 3


async def test_steps_are_added_connected_edited_and_deleted(orders, drive):
    orders.ops('{ op = "filter", where = "total > 0" }', reads="orders")
    async with drive(orders.root, open="pipeline/p") as app:
        await app.press("4")
        await add_route(app, "big", "total > 10")
        await enter(app, "jawrite", "out/all.parquet", "cdefault")
        assert graph(app)[-1].startswith("■ save ◂ route.default") and graph(app)[-1].endswith(" 1")
        await app.type("kkke")
        await app.press("tab", "end")
        await enter(app, "0")
        await app.type("kd")
        assert app.ui.draft.steps == [
            {"name": "route", "from": "orders", "route": {"branches": {"big": "total > 100"}}},
            {"name": "save", "from": "route.default", "write": {"path": "out/all.parquet"}},
        ]
        assert graph(app)[-1].endswith(" 3")
    assert not (orders.root / "out").exists()


async def test_a_broken_step_and_those_that_it_stops_are_told_apart_and_steps_are_marked(orders, drive):
    first = '[[steps]]\nname = "a"\nfrom = "orders"\nops = [{ op = "drop", columns = ["x"] }]\n'
    orders.pipeline("p", first + '[[steps]]\nname = "b"\nops = []')
    async with drive(orders.root, open="pipeline/p") as app:
        await app.press("4", "k", "space", "space")
        assert graph(app)[1:] == ["●✓a drop ✗ error", "●✓b no ops stopped"]
        assert app.ui.panes["graph"].marked() == ["a", "b"]
