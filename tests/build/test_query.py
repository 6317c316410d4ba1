import pytest

from flowlets import open_project


@pytest.fixture
def lab(lab):
    lab.table("t", "id,shop\n1,north\n2,south\n")
    lab.pipeline(
        "p",
        '[[steps]]\nname = "few"\nfrom = "t"\nops = [{ op = "limit", rows = 1 }]\n[[steps]]\nname = "w"\nwrite = { path = "out.csv" }',
    )
    lab.ops('{ op = "filter", where = "id = 2" }', name="draft")
    return lab


def test_a_query_reads_sources_drafts_and_steps_and_writes_nothing(lab):
    sql = 'SELECT t.id, d.shop, f.id AS first FROM t JOIN draft d USING (id), "p.few" f'
    assert lab.csv("query", sql) == "id,shop,first\n2,south,1"
    assert open_project(lab.root).query(sql) == [{"id": 2, "shop": "south", "first": 1}]
    assert not (lab.root / "out.csv").exists()


def test_a_query_reads_files_and_stdin_with_no_project(lab):
    (lab.root / "flowlets.toml").unlink()
    result = lab.cli(
        "query", "SELECT zip, shop FROM this JOIN t USING (id)", "-", "data/t.csv", input="id,zip\n2,007\n"
    )
    assert result.stdout == "zip,shop\n007,south\n"
    assert lab.csv("query", "SELECT count(*) AS n FROM 'data/t.csv'") == "n\n2"


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 1,\nidd FROM t", "line 2: unknown column 'idd'"),
        ("FROM drafts", "did you mean 'draft'?"),
        ("COPY t TO 'x.csv'", "read-only"),
        ("SELECT id, avg(shop) FROM t GROUP BY id", "there is no avg(VARCHAR): 'shop' is VARCHAR"),
    ],
)
def test_a_query_s_error_says_what_and_where(lab, sql, message):
    assert message in lab.fails("query", sql)


def test_an_op_s_type_error_names_the_column(lab):
    lab.ops('{ op = "derive", column = "x", expr = "shop * 2" }', name="bad")
    assert "'shop' is VARCHAR" in lab.fails("run", "bad")
