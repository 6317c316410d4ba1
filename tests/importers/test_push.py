import pytest

from flowlets.importers import push as pushing
from flowlets.importers.airfold.definitions import from_airfold
from flowlets.importers.incoming import Staging
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.job import Job
from flowlets.project.project import Project

ORDERS = "id,shop,total\n1,a,10\n2,a,30\n3,b,5\n"
COUNT = "steps = [{ name = 's', sql = 'SELECT count(*) AS n FROM orders' }]\n"


def definitions(lab):
    return {path: path.read_bytes() for kind in ("sources", "pipelines") for path in lab.root.glob(f"{kind}/*")}


def test_toml_goes_in_as_it_is_written_in_any_order(lab, push):
    lab.write("data/o.csv", ORDERS)
    said = push(a__toml=f'# Counts them.\nname = "tally"\n{COUNT}', orders__toml='path = "data/o.csv"  # daily\n')
    assert said.split() == ["added", "sources/orders.toml", "added", "pipelines/tally.toml"]
    assert lab.read("pipelines/tally.toml") == f"# Counts them.\n{COUNT}"
    assert lab.read("sources/orders.toml").endswith("# daily\n")
    assert lab.rows("run", "tally") == [["n"], [3]]
    assert push(orders__toml='path = "data/o.csv"  # daily\n').startswith("unchanged")
    assert push(TALLY__toml=COUNT).split() == ["replaced", "pipelines/tally.toml"]
    assert [row[3] for row in lab.rows("history", "tally")[1:]] == ["push", "push"]


def test_a_folder_stands_for_its_definitions(lab):
    lab.write("in/.tool/config.yaml", "key: x")
    lab.write("in/deep/top-pages.sql", "SELECT 1 AS a")
    assert "named 'top_pages'" in lab.cli("push", "in").stderr
    assert lab.project.catalog.names("pipeline") == ["top_pages"]


def test_a_dry_run_and_a_failed_push_write_nothing(lab, push):
    lab.table("orders", ORDERS)
    before = definitions(lab)
    assert "added" in push("--dry-run", good__toml=COUNT)
    said = push(
        fails=True,
        good__toml=COUNT,
        new__toml="columns = { a = 'BIGINT' }",
        bad__toml="\n" + COUNT.replace("*", "totl"),
    )
    assert "in/bad.toml:2" in said and "did you mean 'total'" in said
    assert definitions(lab) == before


def test_a_push_may_not_break_what_works_but_old_errors_do_not_stop_it(lab, push):
    lab.table("orders", ORDERS)
    lab.pipeline("old", "steps = [{ name = 's', sql = 'SELECT nothing FROM orders' }]")
    push(base__toml=f"publish = 'base'\n{COUNT}", reader__sql="SELECT n FROM base")
    said = push(fails=True, base__toml=f"publish = 'base'\n{COUNT.replace(' n ', ' m ')}")
    assert "pipelines/reader.toml" in said and "would break" in said
    assert "both publish" in push(fails=True, rival__toml=f"publish = 'BASE'\n{COUNT}")


def test_stored_rows_are_not_lost_to_a_new_definition(lab, push):
    lab.cli("ingest", "e", lab.write("e.csv", "v,w\nabc,1\n"))
    assert "abc" in push(fails=True, e__toml="columns = { v = 'BIGINT', w = 'BIGINT' }")
    assert "ingested rows" in push(fails=True, e__toml="path = 'e.csv'")
    assert "ingested rows" in push(
        fails=True, m__toml="to = 'e'\nsteps = [{ name = 's', sql = 'SELECT 1 AS v, 1 AS w' }]"
    )


def test_a_missing_target_is_created(lab, push):
    lab.table("orders", ORDERS)
    assert "sources/total.toml" in push(m__toml=f"to = 'total'\n{COUNT}")
    assert lab.rows("run", "total") == [["n"], [3]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("path = '../x.csv'", "outside the project"),
        ("path = '{outside}/x.csv'", "outside the project"),
        ("path = '~/x.csv'", "outside the project"),
        ("path = 's3://bucket/x.csv'", "outside the project"),
        ("path = 'link/x.csv'", "outside the project"),
        ("path = 'l*/x.csv'", "outside the project"),
        ("path = 'data/x.csv'\nsample = '../x.csv'", "outside the project"),
        ("path = 'store/admin.token'", "own files"),
        ("path = '*/*.token'", "own files"),
        ("path = '.git/config'", "own files"),
        (
            "steps = [{{ name = 'a', sql = 'SELECT 1' }}, {{ name = 'w', write = {{ path = 'link/y.csv' }} }}]",
            "outside",
        ),
    ],
)
def test_no_path_leaves_the_project(lab, push, text, words):
    (outside := lab.root.parent / "outside").mkdir()
    (outside / "x.csv").write_text("secret\n1\n")
    (lab.root / "link").symlink_to(outside)
    assert words in push(fails=True, s__toml=text.format(outside=outside))
    assert not definitions(lab)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ({"a__csv": "x"}, "use add or ingest"),
        ({"a__toml": "name = 'x'\nops = []"}, "use save"),
        ({"a__toml": ""}, "no steps, no path and no columns"),
        ({"a__toml": "stpes = []"}, "unknown key 'stpes'"),
        ({"a__toml": "name = '../x'\npath = 'x.csv'"}, "not an identifier"),
        ({"a__sql": "SELECT 1", "A__toml": COUNT}, "is also in"),
        ({"a__sql": ""}, "one SELECT"),
        ({"a__sql": "SELECT 1;\nDROP TABLE t"}, "2 statements"),
        ({"a__sql": "WITH a AS (\n  SELECT 1\n)\nSELECT FROM WHERE ("}, "in/a.sql:4"),
        ({"a__sql": "SELECT * FROM read_text('x.csv')"}, "not allowed"),
        ({"a__sql": "SELECT 1\nFROM read_csv('../x.csv')"}, "in/a.sql:2: the path '../x.csv' leads outside"),
        ({"a__sql": "FROM read_csv('x.csv', ignore_errors = true)"}, "ignore_errors"),
    ],
)
def test_a_bad_file(push, texts, words):
    assert words in push(fails=True, **texts)


def test_ctes_become_steps_in_the_authors_text(lab, push):
    lab.table("orders", ORDERS)
    query = """-- Big orders by shop.
with orders as (
    select *  -- (all) of them
    from orders
    where total > 7
),
/* the count */ "per shop" as materialized (select shop, count(*) n, ')' as p from orders group by 1)
select "per shop".shop, n from "per shop";  -- done
"""
    push(report__sql=query)
    assert [(step.name, step.sql.strip()) for step in lab.project.catalog.pipeline("report").value.steps] == [
        ("orders", "-- Big orders by shop.\nselect *  -- (all) of them\nfrom orders\nwhere total > 7"),
        ("per_shop", "/* the count */\nselect shop, count(*) n, ')' as p from orders group by 1"),
        ("result", 'select "per shop".shop, n from per_shop AS "per shop"'),
    ]
    assert lab.rows("run", "report") == [["shop", "n"], ["a", 2]]


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT 1 AS a", [[1]]),
        ("WITH result(a) AS (VALUES (1), (2)) SELECT sum(a) FROM result", [[3]]),
        (
            "WITH RECURSIVE top AS (SELECT 3 AS t), n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n, top WHERE i < t) "
            "SELECT i FROM n ORDER BY i",
            [[1], [2], [3]],
        ),
        ("WITH a AS (WITH b AS (SELECT 1 AS x) FROM b), b AS (SELECT 2 AS x) FROM a UNION ALL FROM b", [[1], [2]]),
        ("WITH a AS (\n  SELECT 'two\n  lines' AS x\n) FROM a", [["two\n  lines"]]),
        ("SELECT 'a{#1#}b {{ x }} {% endraw %}' AS s /* {% */", [["a{#1#}b {{ x }} {% endraw %}"]]),
        ("WITH unused AS (SELECT nope), a AS (SELECT 1 AS x) FROM a", [[1]]),
        ("WITH j AS (SELECT 1 AS id, 2 AS id, 3 AS v) SELECT id_1, v FROM j", [[2, 3]]),
        ("SELECT 5! AS a, overlay('abc' PLACING 'x' FROM 2) AS b", [[120, "axc"]]),
        (
            "WITH RECURSIVE r(k, v) USING KEY (k) AS (SELECT 1, 1 UNION "
            "SELECT r.k, q.v + 1 FROM r, recurring.r q WHERE r.v < 3) FROM r",
            [[1, 3]],
        ),
        ("SELECT 1 AS id, 2 AS id", [[1, 2]]),
        ("UNPIVOT (SELECT 1 AS a, 2 AS b) ON a, b INTO NAME k VALUE v", [["a", 1], ["b", 2]]),
        ("WITH a AS (SELECT 1 AS x -- note\r\n)\r\n(SELECT x FROM a)", [[1]]),
    ],
)
def test_the_steps_give_the_querys_rows(lab, push, query, rows):
    push(q__sql=query)
    assert lab.rows("run", "q")[1:] == rows


def test_a_query_that_replaces_a_pipeline_keeps_its_mode_and_params(lab, push):
    lab.pipeline("q", "publish = 'e'\nparams = [{ name = 'n', type = 'number', default = 4 }]\n" + COUNT)
    push(q__sql="WITH a AS (SELECT {{ n }} AS x) SELECT x FROM a")
    assert lab.project.catalog.pipeline("q").value.publish == "e"
    assert lab.rows("run", "q") == [["x"], [4]]


def test_text_like_jinja_hides_nothing_that_a_query_reads(lab, push):
    lab.table("orders", ORDERS)
    push(q__sql="SELECT '{#' AS a, count(*) AS n FROM main.orders WHERE shop <> '#}'")
    assert lab.rows("run", "q")[1:] == [["{#", 3]]
    assert lab.project.graph().streams_read("q") == ["orders"]


def test_a_file_that_a_query_reads_becomes_a_source_with_duckdbs_types(lab, push):
    lab.write("data/sales.csv", "day;total\n25/01/2024;1.5\n26/01/2024;2\n")
    query = "WITH sales AS (FROM 'data/sales.csv') SELECT typeof(s.total), max(day) FROM sales s JOIN read_csv_auto('data/sales.csv') USING (day) GROUP BY 1"
    assert "sources/sales.toml" in push(q__sql=query)
    assert lab.rows("run", "q")[1:] == [["DOUBLE", "2024-01-26"]]
    assert push(q__sql=query).split() == ["unchanged", "pipelines/q.toml"]


FAULTY = {
    "a__sql": "WITH x AS (\n  SELECT id\n  FROM orders\n)\nSELECT id,\n  nope\nFROM x",
    "b__yaml": "nodes:\n  - n:\n      sql: |\n        SELECT id,\n          cityHash64(id)\n        FROM orders\npublish: b",
    "c__toml": "steps = [",
    "d__yaml": "cols:\n  a: Int256\n  b: String\n  c: Strang",
    "e__sql": "SELECT * FROM b",
    "good__toml": COUNT,
}


def test_a_refused_push_lists_every_error_once_with_its_line(lab, push):
    lab.table("orders", ORDERS)
    before, said = definitions(lab), push(fails=True, **FAULTY)
    places = [line.split(": ")[0] for line in said.splitlines() if line.startswith("in/")]
    assert places == ["in/a.sql:6", "in/b.yaml:5", "in/c.toml:1", "in/d.yaml:2", "in/d.yaml:4"]
    assert said.splitlines()[-1].endswith("one of those: in/e.sql")
    assert definitions(lab) == before


def test_a_partial_push_names_what_it_leaves_out(lab, push):
    lab.table("orders", ORDERS)
    said = push("--partial", **FAULTY)
    assert said.count("left out") == 6 and "in/e.sql:1: left out: it reads 'b'" in said
    assert lab.project.catalog.names("pipeline") == ["good"]


def test_only_a_local_push_may_use_a_connection(lab):
    lab.write("flowlets.toml", "format = 1\n[connections.shop]\nurl = { secret = 'SHOP_URL' }\n")
    airfold = "cols: {id: Int32}\npostgres_cdc: {secret: shop, schema: public, table: users}"
    write = (
        "steps = [{ name = 'a', sql = 'SELECT 1 AS a' }, { name = 'w', write = { connection = 'shop', table = 't' } }]"
    )
    for name, text in (("users.yaml", airfold), ("w.toml", write), ("q.toml", "path = 'a.duckdb'\nquery = 'SELECT 1'")):
        with pytest.raises(FlowletsError, match="over HTTP"):
            pushing.push(Project(lab.root), Job(), [Location(name, text=text)], remote=True)
    lab.cli("push", lab.write("in/users.yaml", airfold))
    assert Project(lab.root).catalog.source("users").value.table_name == "public.users"


def test_an_s3_source_of_airfold_becomes_a_path_in_its_connection(lab):
    lab.write("flowlets.toml", "format = 1\n[connections.my_lake]\nurl = 's3://b'\n")
    staging = Staging(Project(lab.root), Job())
    from_airfold(staging, [Location("s.yaml", text="cols: {id: Int32}\ns3: {bucket: b, path: p/*, secret: my-lake}")])
    source = staging.overlaid.catalog.source("s").value
    assert (source.connection, source.path, source.types) == ("my_lake", "s3://b/p/*", {"id": "INTEGER"})
