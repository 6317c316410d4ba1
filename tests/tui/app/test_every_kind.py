"""Every kind of source, step and op can be shown in the app, and its form leaves it as it was."""

import random
import sqlite3
from contextlib import closing

import pytest
from tui.app.test_random_keys import SEEDS, do_something

from flowlets.authoring.drafts.draft import Ref, Selection

SOURCES = {
    "raw/table": 'path = "app.db"\ntable = "fruit"',
    "asked": 'connection = "shop"\nquery = "SELECT 1"\ncolumns = { id = "BIGINT" }',
    "bucket": 'path = "s3://bucket/*.csv"\nconnection = "lake"',
    "stored": 'batch_columns = true\nlatest = { key = ["id"] }\ncolumns = { id = "BIGINT" }',
    "varied": """path = "${vars.folder}/t.csv"
        fresh = { column = "day", within = "6 hours" }
        columns = { id = { type = "BIGINT", zeros = "drop" }, q1 = { nulls = ["n/a"] }, day = {} }""",
}
STEPS = """
private = true
publish = "p"
result = "tidy"
params = [{ name = "salt", type = "string", default = { secret = "SALT" } }]
tests = [{ name = "none", given = { t = [] }, expect = [] }]

[[steps]]
name = "tidy"
from = "t"
ops = [
  { op = "assert", unique = ["id"], on_error = "warn" },
  { op = "cast", columns = { q1 = "DOUBLE", q2 = "VARCHAR" } },
  { op = "cast", columns = [{ pattern = "^q" }], to = "BIGINT" },
  { op = "derive", columns = { hash = "md5(${salt})", twice = "id * 2" } },
  { op = "join", with = "varied", how = "cross", prefix = "v_" },
  { op = "join", with = "t", where = "id < r_id", prefix = "r_" },
  { op = "union", with = ["t"], label = "origin" },
  { op = "drop", columns = [{ pattern = "^v_" }] },
]

[[steps]]
name = "server"
from = "tidy"
write = { connection = "shop", table = "${vars.folder}.rows", mode = "upsert", key = ["id"] }

[[steps]]
name = "file"
from = "tidy"
write = { path = "out.db", table = "rows" }

[[steps]]
name = "folder"
from = "tidy"
write = { path = "out/days", partition_by = ["day"] }

[[steps]]
name = "object"
from = "tidy"
write = { path = "s3://bucket/rows.parquet", connection = "lake" }
"""


@pytest.fixture
def everything(lab, tmp_path, monkeypatch):
    """The connections' secrets are not set, so no key can reach a server."""
    for name in ("SHOP_URL", "LAKE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SALT", "pepper")
    connections = 'shop.url.secret = "SHOP_URL"\nlake.url.secret = "LAKE_URL"'
    lab.write("flowlets.toml", f'format = 1\nvars.folder = "data"\n[connections]\n{connections}\n')
    with closing(sqlite3.connect(lab.root / "app.db")) as database:
        database.executescript("CREATE TABLE fruit (id INTEGER PRIMARY KEY); INSERT INTO fruit VALUES (1)")
    lab.table("t", "id,q1,q2,day\n1,2,3,2024-01-05\n2,4,6,2024-01-06\n")
    for name, text in SOURCES.items():
        lab.write(f"sources/{name}.toml", text)
    lab.pipeline("marts/p", STEPS)
    acme = type(lab)(tmp_path / "acme")
    acme.save('name = "Few"\nops = [{ op = "limit", rows = 1 }]')
    acme.save('name = "Part"\ninputs = ["raw"]\nsteps = [{ name = "few", sql = "FROM raw LIMIT 1" }]')
    lab.cli("library", "add", "acme", acme.root)
    lab.cli("insert", "acme/few", "shared", "--from", "t")
    lab.cli("insert", "acme/part", "shared", "--from", "few")
    lab.cli("materialize", "shared")
    return lab


async def test_each_is_shown_and_its_form_changes_nothing(everything, drive):
    before = {file: file.read_bytes() for file in everything.root.glob("sources/**/*.toml")}
    async with drive(everything.root, (160, 48)) as app:
        for ref in list(app.ui.state.entries):
            app.ui.open(ref)
            await app.write("34<escape>3,<enter>" if ref.kind == "source" else "34")
            assert not app.ui.dialogs, app.text
        app.ui.open(Ref("pipeline", "p"))
        for step in app.ui.draft.steps:
            for op in range(len(step["ops"])) if "ops" in step else [None]:
                app.ui.select(Selection(step["name"], op))
                await app.write("3e")
                assert app.ui.dialogs and "✗" not in " ".join(app.lines), app.text
                await app.press("enter")
                assert not app.ui.dialogs and not app.ui.draft.unsaved, app.text
    assert {file: file.read_bytes() for file in before} == before


async def test_a_kept_test_owes_nothing_to_a_secret_s_value(lab, drive, monkeypatch):
    monkeypatch.setenv("SALT", "pepper")
    lab.table("t", "id\n1\n")
    lab.save(
        'name = "H"\nparams = [{ name = "s", type = "string" }]\nops = [{ op = "derive", column = "h", expr = "reverse(${s})" }]'
    )
    lab.cli("insert", "h", "p", "--from", "t", "--arg", 's={ secret = "SALT" }')
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("T")
        assert "all pass" in app.text and "reppep" not in str(app.ui.draft.data) and "pepper" not in app.text


@pytest.mark.parametrize("reads", ["t", "s"])
async def test_a_column_is_traced_from_a_write_step(lab, drive, reads):
    lab.table("t", "id\n1\n")
    lab.ops('{ op = "limit", rows = 1 }')
    lab.pipeline("p", lab.read("pipelines/p.toml") + f'[[steps]]\nname = "w"\nfrom = "{reads}"\nwrite.path = "o.csv"')
    async with drive(lab.root, open="pipeline/p") as app:
        await app.write("5<")
        assert "t.id" in app.lines, app.text


async def test_a_join_s_note_counts_matches_under_its_whole_condition(lab, drive):
    lab.table("t", "k,v\na,1\na,2\na,3\nb,1\n")
    lab.ops('{ op = "join", with = "t", on = ["k"], where = "v < r_v", prefix = "r_" }')
    async with drive(lab.root, open="pipeline/p") as app:
        assert "1 multiplied, 2 unmatched" in app.text


@pytest.mark.parametrize("seed", range(SEEDS // 3))
async def test_random_keys_on_them(everything, drive, seed, monkeypatch):
    monkeypatch.setenv("EDITOR", "true")
    monkeypatch.setenv("JAVA_HOME", str(everything.root / "no-java"))
    (everything.root / "sources/bucket.toml").unlink()  # a key could take its connection away
    everything.pipeline("marts/p", STEPS.rpartition("[[steps]]")[0])
    chance = random.Random(seed)
    async with drive(everything.root) as app:
        monkeypatch.setattr(app.app, "exit", lambda *_, **__: None)
        for turn in range(75):
            if turn % 25 == 0:
                await app.write("<escape>" * len(app.ui.dialogs))
                app.ui.open_any(chance.choice(list(app.ui.state.entries)))
                await app.press(chance.choice("123456"))
            do_something(app, chance, (80, 24))
            await app.settle()
            assert app.app.is_running
