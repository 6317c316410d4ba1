"""Pane 6, lineage, and the rows that differ."""

import pytest


@pytest.fixture
def lab(lab):
    lab.table("orders", "id,total\n1,5\n2,-7\n3,9\n")
    lab.pipeline(
        "net",
        'publish = "net"\n[[steps]]\nname = "s"\nfrom = "orders"\nops = [{ op = "filter", where = "id > 0" }, { op = "derive", column = "net", expr = "total * 2" }]',
    )
    lab.pipeline(
        "sums",
        'to = "sums"\n[[steps]]\nname = "s"\nfrom = "net"\nops = [{ op = "aggregate", measures = { all = "sum(net)" } }]',
    )
    lab.pipeline(
        "sound",
        'to = "sound_rows"\n[[steps]]\nname = "s"\nfrom = "net"\nops = [{ op = "assert", that = "total > 0", message = "a refund" }]',
    )
    return lab


async def test_last_night_s_failure_and_its_cause_are_one_key_away(lab, drive):
    lab.cli("build", status=1)
    async with drive(lab.root) as app:
        assert "✗ 1 failed 6" in app.text.splitlines()[0]
        assert any(line.startswith("sound ✗ failed") for line in app.lines)
        await app.press("6")
        assert "assert failed: a refund" in " ".join(app.lines)
        assert any("sums merge ✓ built 1 just now" in line for line in app.lines)
        await app.press("r")
        assert "Runs of sound" in app.text and "sums" not in app.text
        await app.press("enter")
        assert (app.ui.draft.name, app.ui.focus) == ("sound", "ops")


async def test_a_build_from_the_app_is_recorded_and_its_states_follow(lab, drive):
    async with drive(lab.root) as app:
        await app.write("6bb")
        assert "1 built" in app.text and "1 failed" in app.text and "a refund" in " ".join(app.lines)
        lab.edit("data/orders.csv", "-7", "7")
        await app.write("bu")
        assert "Build: 1 built." in app.text and "failed" not in "".join(app.lines)
        assert any("sums merge ↓ behind" in line for line in app.lines)
        await app.click("Runs")
        assert [line.split()[2:6] for line in app.lines[1:2]] == [["sound", "build", "✓", "built"]]
    assert lab.csv("run", "sound_rows").count("\n") == 3


async def test_a_build_shows_its_progress_and_only_ctrl_c_stops_it(lab, drive):
    lab.pipeline("slow", 'to = "slow"\n[[steps]]\nname = "s"\nsql = "SELECT sum(range) AS n FROM range(1000000000000)"')
    async with drive(lab.root) as app:
        await app.write("6/slow<enter>b")
        app.send("u")
        await app.wait_for("◌ running", "^c stop")
        app.send("escape", "escape", "6")
        await app.wait_for("orders", "◌ running")
        app.send("ctrl+c")
        await app.wait_for("interrupted")
        app.send("1")


async def test_the_top_line_shows_the_environment(lab, drive, monkeypatch):
    lab.write("flowlets.toml", "format = 1\n[env.prod]\n")
    monkeypatch.setenv("FLOWLETS_ENV", "prod")
    async with drive(lab.root) as app:
        assert app.text.split()[:2] == ["project", "prod"]


async def test_what_it_reads_and_who_reads_it(lab, drive):
    async with drive(lab.root, open="source/orders") as app:
        await app.write("1>")
        assert app.lines[1] == "net directly pipeline" and "sums through net pipeline" in app.lines
        await app.write("sums<enter><")
        assert app.lines[1:] == ["net directly pipeline", "orders through net source"]


async def test_a_column_s_lineage_leads_to_the_op_and_sees_unsaved_edits(lab, drive):
    async with drive(lab.root, open="pipeline/sums") as app:
        await app.write("5<")
        assert app.lines[:3] == ["Its values come from", "orders.total", "├ net › s 2 derive net = total * 2"]
        await app.write("j<enter>")
        assert (app.ui.draft.name, app.ui.state.selection[:2]) == ("net", ("s", 1))
        await app.write("5>")
        assert "sums.all" in app.lines
        await app.write("<escape>=<ctrl+u>id + 1<enter><")
        assert app.lines[1] == "orders.id"


async def test_the_rows_that_edits_and_versions_change_here_and_downstream(lab, drive):
    lab.cli("run", "net")
    async with drive(lab.root, open="pipeline/net") as app:
        await app.write("3Galim<enter>1<enter>W")
        assert "net ≠ changes 2 rows disappear" in app.lines and "- 3 9 18" in app.lines
        assert any(line.startswith("sums ≠ changes") for line in app.lines)
        await app.write("<escape>ss2gW")
        assert "v1 → v2" in app.text and "- 3 9 18" in app.lines
        await app.write("<escape>jr")
        assert "net ≠ changes 2 rows appear" in app.lines


async def test_the_rows_that_an_unsaved_flowlet_would_change(lab, drive):
    lab.save('name = "Top"\nops = [{ op = "limit", rows = 2 }]')
    lab.cli("insert", "top", "few", "--step", "s", "--from", "orders")
    async with drive(lab.root, open="flowlet/top") as app:
        await app.write("3Ge<ctrl+u>1<enter>W")
        assert "few ≠ changes 1 row disappears" in app.lines
    assert not (lab.root / "flowlets/top/v2.toml").exists()


async def test_what_cannot_run_is_marked_and_a_batch_is_not_taken_for_the_table(lab, drive):
    lab.ops('{ op = "filter", where = "nope > 1" }', "draft", reads="orders")
    lab.write("sources/gone.toml", 'path = "gone.csv"\n[columns]\nid = "BIGINT"')
    for text in ("v\n1\n2\n", "v\n3\n"):
        lab.cli("ingest", "live", lab.write("batch.csv", text))
    async with drive(lab.root) as app:
        await app.press("6")
        for words in ("draft draft ✗ broken", "gone source ✗ broken", "live source ✓ built +1"):
            assert any(words in line for line in app.lines), app.text
