"""Opening data that has no project."""

import io
import sqlite3
from contextlib import closing

import duckdb
import pytest

from flowlets.authoring.scratch import what_to_open
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "a.csv": "id\n1\n2\n",
        "in/a.ndjson": '{"id": 2}',
        "in/parts/k=1/x.csv": "v\n7\n",
        "in/notes.md": "no",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


async def test_a_bare_file_has_the_whole_screen_until_it_is_edited(folder, drive):
    async with drive("a.csv") as app:
        await app.write("O<escape><escape>QSELECT sum(id) FROM a<enter>")
        assert app.lines[-1] == "3"
        await app.press("escape")
        assert "Library" not in app.text
        await app.write("D")
        assert "Library" in app.text


async def test_files_and_folders_are_tables_and_only_those_in_use_are_kept(folder, drive):
    async with drive(["a.csv", "in"]) as app:
        assert sorted(ref.name for ref in app.ui.scratch.refs) == ["a", "a_2", "parts"]
        await app.write("QFROM parts<enter>")
        assert app.lines[-1] == "7 1"
        await app.write("e<ctrl+u>FROM a JOIN a_2 USING (id)<enter>Kboth<enter>s<enter>")
    assert sorted(file.name for file in folder.glob("[sp]*s/*.toml")) == ["a.toml", "a_2.toml", "both.toml"]


def test_stdin_is_copied_into_the_project_that_keeps_it(folder):
    scratch = what_to_open("-", stdin=io.BytesIO(b"x,y\n1,2\n"))[2]
    project = scratch.keep_in(folder / "kept", Job())
    assert (project.root / project.catalog.source("stdin").value.path).read_bytes() == b"x,y\n1,2\n"


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
async def test_the_tables_of_a_database_file_can_be_browsed_and_joined(folder, drive, connect):
    with closing(connect("shop.db")) as database:
        for table, value in {"first": 11, "second": 22, "third": 33}.items():
            database.execute(f"CREATE TABLE {table} AS SELECT {value} AS n")
        database.commit()
    async with drive("shop.db") as app:
        assert "11" in app.pane("preview")
        await app.press("j")
        assert "22" in app.pane("preview")
        await app.write("QSELECT this.n + third.n FROM this, third<enter>")
        assert app.lines[-1] == "55"


def test_what_is_nothing_is_refused_by_name(folder):
    with pytest.raises(FlowletsError, match="no such file, folder or connection"):
        what_to_open("a.csv", "missing")
    (folder / "empty").mkdir()
    with pytest.raises(FlowletsError, match="no project, data file or table"):
        what_to_open("empty")


def test_a_project_s_own_folders_open_the_project_and_its_data_folder_the_data(lab):
    lab.table("t", "a\n1\n")
    assert [what_to_open(lab.root / name)[2] is None for name in (".", "sources", "data")] == [True, True, False]


def test_a_bucket_s_connection_asks_for_a_path(lab):
    lab.write("flowlets.toml", lab.read("flowlets.toml") + '[connections.lake]\nurl = "s3://bucket"\n')
    assert "s3://BUCKET/FOLDER" in lab.fails("open", "lake")
