import duckdb
import pytest


@pytest.mark.spark
def test_spark_reads_a_pulled_copy_and_writes_a_table(lab):
    with duckdb.connect(lab.root / "in.duckdb") as database:
        database.execute(
            "CREATE TABLE t (id int PRIMARY KEY, v DECIMAL(5,2)); INSERT INTO t VALUES (2, 0.10), (1, 1.25)"
        )
    lab.write("sources/t.toml", 'path = "in.duckdb"\ntable = "t"\n')
    lab.pipeline(
        "p", 'engine = "spark"\nsteps = [{ name = "w", from = "t", write = { path = "out.duckdb", table = "u" } }]'
    )
    lab.cli("run", "p")
    with duckdb.connect(lab.root / "out.duckdb") as database:
        assert database.execute("SELECT id, v::VARCHAR FROM u").fetchall() == [(1, "1.25"), (2, "0.10")]
