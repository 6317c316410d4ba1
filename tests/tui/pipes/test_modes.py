import pytest

SUMS = '[[steps]]\nname = "q"\nsql = "SELECT k, sum(v) AS v FROM events %s GROUP BY k"\n'


@pytest.fixture
def lab(lab):
    lab.cli("ingest", "events", lab.write("first.csv", "k,v\na,1\nb,20\n"))
    lab.pipeline("p", SUMS % "")
    return lab


async def test_param_values_reach_the_preview_and_the_curl_line(lab, drive):
    lab.pipeline("p", 'params = [{ name = "least", type = "number" }]\n' + SUMS % "WHERE v >= {{ least }}")
    async with drive(lab.root, open="pipeline/p") as app:
        assert "press V" in app.pane("preview")
        await app.type("V5")
        await app.press("enter")
        assert "row 1 of 1" in app.pane("preview")
        await app.type("Pno good")
        await app.press("enter")
        assert "not an identifier" in app.text
        await app.press("ctrl+u")
        await app.type("sums")
        await app.press("enter")
        assert "/v1/pipes/sums.json?least=5" in app.text
    assert 'publish = "sums"' in lab.read("pipelines/p.toml")


async def test_materialize_then_refresh_and_verify(lab, drive):
    async with drive(lab.root, open="pipeline/p") as app:
        await app.press("M", "enter")
        assert "p → p" in app.text
        assert "merge    ✓ current" in app.text
        await app.press("escape")
        lab.edit("pipelines/p.toml", "sum(v)", "sum(v * 2)")
        await app.press("I")
        assert "behind" in app.text
        await app.press("r")
        assert "rebuilt, 2 rows" in app.text
        await app.press("v")
        assert "equals a full recompute" in app.text


async def test_a_batch_goes_in_and_out_again(lab, drive):
    lab.write("second.csv", "k,v\nc,300\n")
    async with drive(lab.root, open="source/events") as app:
        await app.press("B", "enter")
        await app.type("second.csv")
        await app.press("enter")
        await app.press("y")
        assert "300" in app.pane("preview")
        await app.type("Bbatch 1")
        await app.press("enter", "y")
        assert "row 1 of 1" in app.pane("preview")
    assert lab.csv("run", "events") == "k,v\nc,300"


async def test_a_run_writes_the_files_that_the_preview_did_not(lab, drive):
    lab.pipeline("p", SUMS % "" + '[[steps]]\nname = "w"\nwrite = { path = "out.csv" }\n')
    async with drive(lab.root, open="pipeline/p") as app:
        assert not (lab.root / "out.csv").exists()
        await app.press("R", "enter")
        assert "wrote 2 rows to out.csv" in app.text
    assert lab.read("out.csv") == "k,v\na,1\nb,20\n"


async def test_a_spark_pipeline_says_why_it_cannot_be_published(lab, drive):
    async with drive(lab.root, open="pipeline/p") as app:
        await app.command("switch the engine")
        await app.press("P")
        assert "Spark pipeline cannot" in app.text
        assert "row 1 of 2" in app.pane("preview")


async def test_a_private_pipeline_with_a_secret_and_tests(lab, drive, monkeypatch):
    monkeypatch.setenv("SALT", "hush-hush")
    test = '[[tests]]\nname = "adds up"\ngiven.events = [{ k = "a", v = 1 }]\nexpect = [{ k = "a", v = 2 }]\n'
    param = 'params = [{ name = "salt", type = "string", default = { secret = "SALT" } }]\n'
    lab.pipeline("p", param + SUMS % "WHERE k <> {{ salt }}" + test)
    async with drive(lab.root, open="pipeline/p") as app:
        await app.press("V")
        assert '{ secret = "SALT" }' in app.text
        await app.press("escape", "P", "tab", "space", "enter")
        await app.type(":pipeline's tests")
        await app.press("enter")
        assert "0 of 1 test of p passed" in app.text and "v is '1', not '2'" in app.text
    assert "private = true" in lab.read("pipelines/p.toml")
