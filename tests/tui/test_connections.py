import sqlite3
from contextlib import closing

import pytest
from connectors import servers


def change(lab, script):
    with closing(sqlite3.connect(lab.root / "app.db")) as database:
        database.executescript(script)


async def test_a_table_of_a_file_is_browsed_added_and_pulled(lab, drive):
    change(lab, "CREATE TABLE fruit (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO fruit VALUES (1, 'apple')")
    lab.table("t", "a\n1\n")
    async with drive(lab.root) as app:
        await app.press("@")
        await app.type("file")
        await app.press("enter")
        await app.type("app.db")
        await app.press("enter")
        await app.until(lambda: "Tables of app.db" in app.text)
        await app.press("enter", "enter")
        await app.until(lambda: "apple" in app.text)
        assert lab.read("sources/fruit.toml") == 'path = "app.db"\ntable = "fruit"\n'
        change(lab, "INSERT INTO fruit VALUES (2, 'pear')")
        await app.press("ctrl+p")
        await app.until(lambda: "pear" in app.text)


@pytest.mark.connectors
async def test_a_connection_is_saved_only_once_it_answers_and_never_with_its_password(lab, drive, monkeypatch):
    lab.table("t", "a\n1\n")
    with servers.postgres() as server:
        server.sql(server.url(), "CREATE TABLE fruit AS SELECT 'apple' AS name")
        monkeypatch.setenv("SHOP_PASSWORD", "wrong-one")
        async with drive(lab.root) as app:
            await app.command("add a connection")
            for text in ("shop", f"postgresql://postgres@127.0.0.1:{server.port}/postgres", "SHOP_PASSWORD"):
                await app.type(text)
                await app.press("tab")
            await app.press("enter")
            await app.until(lambda: "authentication" in app.text)
            assert "connections" not in lab.read("flowlets.toml")
            monkeypatch.setenv("SHOP_PASSWORD", servers.PASSWORD)
            await app.press("enter")
            await app.until(lambda: "public.fruit" in app.text)
            await app.press("enter", "enter")
            await app.until(lambda: "apple" in app.text)
    assert 'password = { secret = "SHOP_PASSWORD" }' in lab.read("flowlets.toml")
