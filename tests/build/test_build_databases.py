import duckdb
import pytest


def execute(file, sql):
    with duckdb.connect(file) as connection:
        return connection.execute(sql).fetchall()


@pytest.fixture
def databases(lab, sql):
    execute("shop.duckdb", "CREATE TABLE orders(id INT PRIMARY KEY, day DATE); INSERT INTO orders VALUES (1, today())")
    lab.write("sources/orders.toml", 'path = "shop.duckdb"\ntable = "orders"\n')
    sql("ids", "SELECT id FROM orders", 'to = "ids"')
    lab.pipeline("send", 'steps = [{ name = "w", from = "ids", write = { path = "mart.duckdb", table = "ids" } }]')
    return lab


def test_a_build_pulls_and_writes_only_what_changed(databases, build):
    assert build() == {"orders": "built", "ids": "built", "send": "built"}
    assert set(build().values()) == {"unchanged"}
    execute("shop.duckdb", "INSERT INTO orders VALUES (2, NULL)")
    assert build("--offline") == {"ids": "unchanged", "send": "unchanged"}
    assert build() == {"orders": "built", "ids": "built", "send": "built"}
    execute("mart.duckdb", "DELETE FROM ids")
    assert build() == {"orders": "unchanged", "ids": "unchanged", "send": "built"}
    assert execute("mart.duckdb", "FROM ids ORDER BY id") == [(1,), (2,)]


def test_a_failed_pull_stops_what_is_downstream(databases, build):
    build()
    execute("shop.duckdb", "DROP TABLE orders")
    assert build(status=1) == {"orders": "failed", "ids": "skipped", "send": "skipped"}


def test_freshness_is_checked_after_the_pull(databases, build):
    databases.edit("sources/orders.toml", "table =", 'fresh = { column = "day", within = "2 days" }\ntable =')
    assert build("orders") == {"orders": "built"}
    execute("shop.duckdb", "UPDATE orders SET day = '2020-01-01'")
    assert build(status=1) == {"orders": "failed", "ids": "skipped", "send": "skipped"}


@pytest.mark.spark
def test_a_spark_pipeline_takes_part(shop, sql, build):
    check = '[[steps]]\nname = "c"\nfrom = "s"\nops = [{ op = "assert", that = "total > 7", on_error = "warn" }]\n'
    sql("big", "FROM by_shop", 'engine = "spark"', writes="out/big.parquet/")
    shop.write("pipelines/big.toml", shop.read("pipelines/big.toml") + check)
    assert "warning: 1 row failed" in shop.cli("build").stderr
    assert execute(":memory:", "FROM 'out/big.parquet/*.parquet' ORDER BY 1") == [("a", 40), ("b", 5)]
    assert build()["big"] == "unchanged"
