"""Each kind of notice reaches the user at each front."""

import os
import time
from urllib.parse import unquote

import duckdb
import pytest
from tui.driver import driving

import flowlets

ROWS = "id,v\n1,2\n2,x\n"
CAST = "{ op = 'cast', column = 'v', to = 'BIGINT', on_error = 'reject' }"


def reading(lab, stream, ops="", name="p", head="publish = 'p'"):
    lab.pipeline(name, f"{head}\nsteps = [{{ name = 's', from = '{stream}', ops = [{ops}] }}]")


def a_readers_decision(lab):
    lab.table("u", "Report für März\n\nid,v\n1,2\n3,4\n")
    reading(lab, "u")
    return "above the header"


def rows_that_a_source_rejects(lab):
    lab.table("u", ROWS, "on_error = 'reject'\ncolumns = { v = 'BIGINT' }")
    reading(lab, "u")
    return "1 row of u rejected"


def rows_that_a_step_rejects(lab):
    lab.table("u", ROWS, "columns = { v = 'VARCHAR' }")
    reading(lab, "u", CAST)
    return "1 row rejected"


def rows_that_a_pipeline_upstream_rejects(lab):
    lab.table("u", ROWS, "columns = { v = 'VARCHAR' }")
    reading(lab, "u", CAST, "staging", "publish = 'staging'\nprivate = true")
    reading(lab, "staging")
    return "1 row rejected"


def rows_that_fail_a_check(lab):
    reading(lab, "t", "{ op = 'assert', that = 'total > 7', on_error = 'warn' }")
    return "1 row failed"


def rows_that_a_target_rejected_earlier(lab):
    lab.table("u", ROWS, "columns = { v = 'VARCHAR' }")
    reading(lab, "u", CAST, "m", "")
    lab.cli("materialize", "m", "--to", "typed")
    reading(lab, "typed")
    return "1 row rejected"


def the_last_good_rows_of_a_target(lab):
    reading(lab, "t", "{ op = 'assert', that = 'total > 0' }", "m", "")
    lab.cli("materialize", "m", "--to", "kept")
    lab.edit("pipelines/m.toml", "steps", "on_failure = 'keep'\nsteps")
    lab.edit("data/t.csv", ",30", ",-3077")
    reading(lab, "kept")
    return "last good rows"


KINDS = pytest.mark.parametrize(
    "kind",
    [
        a_readers_decision,
        rows_that_a_source_rejects,
        rows_that_a_step_rejects,
        rows_that_a_pipeline_upstream_rejects,
        rows_that_fail_a_check,
        rows_that_a_target_rejected_earlier,
        the_last_good_rows_of_a_target,
    ],
)


def header(reply):
    assert reply.status == 200, reply.text
    return [unquote(notice) for notice in (reply.headers["flowlets-notice"] or "").split(" | ") if notice]


def words(app):
    return " ".join(app.text.replace("│", " ").split())


@KINDS
def test_a_command_python_the_history_and_http(api, lab, kind):
    expected = kind(lab)
    assert expected in lab.cli("run", "p").stderr
    project = flowlets.open_project(lab.root)
    assert expected in " ".join(project.runs("p")[0].notices)
    project.run("p")
    assert expected in " ".join(project.notices)
    reader = lab.cli("token", "create", "reader").stdout.strip()
    for _ in range(4):  # the later answers are remembered
        assert header(api.get("/v1/pipes/p.json")) == project.notices
    told = " ".join(header(api.get("/v1/pipes/p.csv", token=reader)))
    assert expected in told and "März" not in told and "3077" not in told


@KINDS
async def test_the_app(serve, lab, kind):
    expected = kind(lab)
    async with driving(lab.root, (200, 40), open="pipeline/p") as app:
        await app.keys("5!")
        assert expected in words(app)


def test_a_count_that_depends_on_a_param_is_never_stale(api, lab):
    lab.table("u", ROWS + "3,y\n", "columns = { v = 'VARCHAR' }")
    head = "publish = 'p'\nparams = [{ name = 'n', type = 'number' }]"
    reading(lab, "u", f"{{ op = 'filter', where = 'id <= ${{n}}' }}, {CAST}", head=head)
    counts = ["".join(header(api.get(f"/v1/pipes/p.json?n={n}")))[:1] for n in (3, 3, 3, 2, 1, 4)]
    assert counts == ["2", "2", "2", "1", "", "2"]


def test_an_endpoint_says_how_old_a_pulled_copy_is(api, lab):
    def pull(rows):
        with duckdb.connect(str(lab.root / "shop.duckdb")) as database:
            database.execute(f"CREATE OR REPLACE TABLE orders AS FROM range({rows})")
        lab.cli("run", "u")

    lab.write("sources/u.toml", "path = 'shop.duckdb'\ntable = 'orders'")
    pull(1)
    reading(lab, "u", name="m", head="")
    lab.cli("materialize", "m", "--to", "kept")
    reading(lab, "kept")
    assert api.settled("p") == [[0]]
    os.utime(next(lab.root.glob("store/**/pulled.json")), (time.time() - 3 * 3600 - 60,) * 2)
    assert header(api.get("/v1/pipes/p.json"))[0].startswith("u was pulled 3")
    pull(2)
    assert api.rows("p") == [[0], [1]]


def test_a_formula_in_csv(api, lab, publish):
    publish("p", "SELECT '=1+1' AS note")
    project = flowlets.open_project(lab.root)
    project.export("p", lab.root / "rows.csv")
    assert "'=1+1' in the column 'note'" in project.notices[0]
    assert header(api.get("/v1/pipes/p.csv")) == lab.cli("run", "p").stderr.splitlines() == project.notices
    assert header(api.get("/v1/pipes/p.json")) == []
    lab.pipeline("w", "steps = [{ name = 'w', from = 'p', write = { path = 'out.csv' } }]")
    assert project.notices[0] in lab.cli("run", "w").stderr


async def test_the_apps_export_and_row_copy_guard_a_formula(lab, monkeypatch):
    lab.table("u", "note,n\n=1+1,-5\n")
    async with driving(lab.root, (200, 40), open="source/u") as app:
        monkeypatch.setattr(app.ui, "copy", (copied := []).append)
        app.ui.do("preview.copy_rows")
        await app.settle()
        assert copied == ["note\tn\n'=1+1\t-5\n"] and "apostrophe" in app.text
        app.ui.do("preview.export")
        await app.press("enter")
        assert lab.read("u_rows.csv") == "note,n\n'=1+1,-5\n" and "apostrophe" in app.text


def test_the_notices_of_a_write(api, lab):
    lab.write("sources/e.toml", "on_error = 'reject'\ncolumns = { id = 'BIGINT', v = 'BIGINT' }")
    file, project = lab.write("batch.csv", ROWS), flowlets.open_project(lab.root)
    lab.cli("ingest", "e", file)
    project.ingest("e", file)
    over_http = api.post("/v1/events/e", ROWS, "text/csv").json["notices"]
    for told in (lab.cli("ingest", "e", file).stderr, " ".join(project.notices), " ".join(over_http)):
        assert "rejected: see e.rejects" in told and "the same bytes" in told


def test_many_notices_fit_in_a_header(api, lab):
    checks = (
        f"{{ op = 'assert', that = 'id > 1{n:03}', message = 'größer|{n}', on_error = 'warn' }}" for n in range(60)
    )
    reading(lab, "t", ", ".join(checks))
    reply = api.get("/v1/pipes/p.json")
    assert len(reply.headers["flowlets-notice"]) < 3100
    assert "größer|0" in header(reply)[0] and "more" in header(reply)[-1]
