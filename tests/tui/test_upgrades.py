import pytest

FLOOR = """name = "Floor"
params = [{ name = "col", type = "column" }]
ops = [{ op = "filter", where = "${col} > 1" }]
"""


@pytest.fixture
def lab(lab):
    lab.table("t", "id,total\n1,5\n2,50\n3,500\n4,0\n")
    lab.table("u", "id,total\n1,900\n")
    lab.save(FLOOR)
    for name, source in (("a", "t"), ("b", "u"), ("c", "t")):
        lab.cli("insert", "floor", name, "--step", "s", "--from", source, "--arg", "col=total")
    return lab


def versions(lab):
    return [row[2] for row in lab.rows("uses", "floor")[1:]]


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_save_review_apply_some_and_roll_back(lab, drive, size):
    before = lab.read("pipelines/a.toml")
    async with drive(lab.root, size, open="flowlet/floor") as app:
        await app.press("3", "G", "e")
        await app.type("00")
        await app.press("enter", "s", "enter")
        assert "Saved Floor v2" in app.text
        await app.press("r")
        assert "1 same  2 changes" in app.text
        assert "2 rows disappear" in app.text
        await app.press("space", "a")
        assert versions(lab) == [2, 2, 1]
        await app.press("u")
        assert lab.read("pipelines/a.toml") == before
        await app.press("*", "a", "v", "down", "enter")
        assert "Roll back to Floor v1" in app.text
        await app.press("g", "space", "a")
        assert versions(lab) == [1, 1, 2]


async def test_a_missing_argument_is_given_in_the_review(lab, drive):
    lab.save(FLOOR.replace("> 1", "> ${n}").replace("}]\nops", '}, { name = "n", type = "number" }]\nops'))
    async with drive(lab.root, open="pipeline/c") as app:
        await app.press("U", "space")
        assert "its verdict is breaks" in app.text
        await app.press("e", "9", "enter")
        assert "1 changes  2 breaks" in app.text
        await app.press("space", "a")
    assert versions(lab) == [1, 1, 2]
    assert "n = 9" in lab.read("pipelines/c.toml")


async def test_a_file_that_changed_since_the_review_is_refused(lab, drive):
    lab.save(FLOOR.replace("> 1", "> 2"))
    async with drive(lab.root, open="flowlet/floor") as app:
        await app.press("U")
        lab.pipeline("b", "# theirs\n" + lab.read("pipelines/b.toml"))
        await app.press("a")
        assert "changed on disk" in app.text
        assert versions(lab) == [1, 1, 1]
        await app.press("escape", "r", "a")
    assert versions(lab) == [2, 2, 2]


async def test_an_edited_step_shows_its_edits_and_is_made_anew(lab, drive):
    before = lab.read("pipelines/a.toml")
    lab.edit("pipelines/a.toml", "> 1", "> 7")
    async with drive(lab.root, open="pipeline/a") as app:
        await app.press("U")
        assert """+ filter  where = '"total" > 7'""" in app.text
        await app.press("r", "s")
    assert lab.read("pipelines/a.toml") == before


async def test_keep_rename_and_delete_tests(lab, drive):
    async with drive(lab.root, open="pipeline/a") as app:
        await app.press("T")
        assert "all pass" in app.text
        await app.press("r")
        await app.type("drops zero")
        await app.press("enter", "s", "enter", "n")
        assert lab.cli("test", "floor").stdout.startswith("ok  floor v2: drops zero\n")
        await app.press("escape", "3", "G", "e")
        await app.type("00")
        await app.press("enter", "L")
        assert "1 failing" in app.text
        await app.press("d")
        assert "no tests yet" in app.text
        await app.press("u")
        assert "drops zero" in app.text


async def test_extract_a_flowlet_and_adopt_it_elsewhere(lab, drive):
    for name, column in (("p", "total"), ("q", "id"), ("r", "id")):
        lab.ops(f'{{ op = "filter", where = "{column} < 3" }}', name)
    async with drive(lab.root, open="pipeline/p") as app:
        await app.press("X")
        await app.type("Small")
        await app.press("tab", "tab")
        await app.type("col")
        assert "${col} < 3" in app.text
        await app.press("enter")
        assert "all 2 steps" in app.text
        await app.press("down", "enter")
        assert "from Small v1" in app.text
    async with drive(lab.root, open="pipeline/r") as app:
        await app.press("A", "enter", "s")
    assert [row[0] for row in lab.rows("uses", "small")[1:]] == ["p", "q", "r"]


async def test_extract_a_fragment_from_marked_steps(lab, drive):
    lab.cli("insert", "floor", "a", "--step", "again", "--arg", "col=id")
    before = lab.csv("run", "a")
    async with drive(lab.root, open="pipeline/a") as app:
        await app.press("4", "G", "space", "k", "space", "X")
        await app.type("Both")
        await app.press("enter")
        assert "Saved the fragment Both v1" in app.text
    assert "again" in lab.read("fragments/both/v1.toml")
    assert "total" not in lab.read("pipelines/a.toml")
    assert lab.csv("run", "a") == before


async def test_the_review_offers_to_adopt_steps_with_the_same_ops(lab, drive):
    lab.table("t", "total\n5\n10\n")
    lab.save('name = "Large"\nops = [{ op = "filter", where = "total > 7" }]')
    lab.ops('{ op = "filter", where = "total > 7" }')
    assert "1 other step could use it as it is: flowlets adopt large" in lab.cli("upgrade", "large").stderr
    async with drive(lab.root, open="flowlet/large") as app:
        await app.press("U")
        assert "1 more step could adopt it A" in app.text
        await app.press("A", "enter")
    assert lab.rows("uses", "large")[1:] == [["p", "s", 1, "current"]]
