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


@pytest.mark.connectors
async def test_a_server_is_opened_by_its_url_with_no_project(drive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLOWLETS_OPENED_URL", "")  # so that it is taken back afterwards
    with servers.postgres() as server:
        server.sql(server.url(), "CREATE TABLE fruit AS SELECT 'apple' AS name; CREATE TABLE nuts AS SELECT 7 AS n")
        async with drive(server.url()) as app:
            assert "nuts" in app.pane("library") and "enter  copy it" in app.text
            await app.press("enter")
            await app.until(lambda: "apple" in app.text)
            await app.write("QSELECT n * 6 AS answer FROM nuts<enter>")
            await app.until(lambda: "42" in app.text)


@pytest.mark.connectors
@pytest.mark.parametrize("variable", ["SHOP_URL", None])
async def test_saving_keeps_an_opened_url_as_a_connection_but_not_its_password(drive, tmp_path, monkeypatch, variable):
    monkeypatch.chdir(tmp_path)
    for name in ("FLOWLETS_OPENED_URL", "FLOWLETS_POSTGRESQL_URL"):
        monkeypatch.setenv(name, "")
    with servers.postgres() as server:
        server.sql(server.url(), "CREATE TABLE fruit AS SELECT 'apple' AS name")
        if variable:
            monkeypatch.setenv(variable, server.url())
        async with drive(server.url()) as app:
            await app.until(lambda: "apple" in app.text)
            await app.write("alimit<enter>1<enter>s<enter>")
            await app.until(lambda: "Keep these ops as" in app.text)
            assert any("set FLOWLETS_POSTGRESQL_URL" in notice for notice in app.ui.state.notices) == (not variable)
    settings = (tmp_path / "flowlets.toml").read_text()
    assert f'url = {{ secret = "{variable or "FLOWLETS_POSTGRESQL_URL"}" }}' in settings
    assert servers.PASSWORD not in settings


async def test_a_write_to_a_connection_s_table_is_added_shown_and_edited(lab, drive):
    lab.write("flowlets.toml", 'format = 1\n[connections.shop]\nurl = { secret = "SHOP_URL" }')
    lab.table("t", "a\n1\n")
    lab.ops('{ op = "limit", rows = 1 }')
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("4awrite<enter><tab>shop<tab>totals<enter>")
        await app.write("s3")
        assert "write shop:totals" in app.text
        await app.write("4e<tab><tab>_2<enter>s")
    assert 'write = { connection = "shop", table = "totals_2" }' in lab.read("pipelines/p.toml")
