"""A library's flowlets in the app: fetched, browsed and upgraded by keys."""

LARGE = 'name = "Large"\nops = [{ op = "filter", where = "total > 7" }]'


async def test_a_library_is_fetched_and_its_users_are_upgraded(lab, drive, tmp_path):
    acme = type(lab)(tmp_path / "acme")
    acme.save(LARGE)
    lab.write("flowlets.toml", 'format = 1\n[libraries]\nacme = { path = "../acme" }')
    lab.table("t", "id,total\n1,10\n2,30\n")
    lab.cli("library", "update")
    lab.cli("insert", "acme/large", "p", "--step", "s", "--from", "t")
    acme.save(LARGE.replace("> 7", "> 20"))
    async with drive(lab.root, open="pipeline/p") as app:
        await app.keys("1 L")
        assert "Fetched acme/large@2" in app.text
        await app.press("home")
        assert "acme/Large" in app.text and "read-only" in app.text
        await app.keys("U")
        assert "1 row disappears" in app.text
        await app.keys("<space>a")
    assert lab.rows("uses", "acme/large")[1:] == [["p", "s", 2, "current"]]


async def test_a_library_is_added_and_its_starters_stay_folded(lab, drive, tmp_path):
    (tmp_path / "acme").mkdir()
    acme = type(lab)(tmp_path / "acme")
    (acme.root / "flowlets.toml").unlink()
    acme.cli("init")
    acme.save(LARGE)
    lab.table("t", "id,total\n1,10\n")
    async with drive(lab.root) as app:
        await app.write(f"1Lacme<tab>{acme.root}<enter>")
        await app.until(lambda: "acme/Large" in app.pane("library"))
        assert "Starters +" in app.pane("library") and "acme/Clean" not in app.text
        await app.write("i")
        assert app.lines[1].startswith("acme/Large")
    assert 'acme = { path = "../acme" }' in lab.read("flowlets.toml")
