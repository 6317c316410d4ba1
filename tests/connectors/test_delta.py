"""Local Delta tables."""

import duckdb
import pytest

pytestmark = pytest.mark.connectors


def write(sql, **options):
    from deltalake import write_deltalake

    write_deltalake("lake", duckdb.sql(sql), **options)


def test_a_table_is_read_at_its_newest_version_with_exact_values(lab):
    from deltalake import DeltaTable

    rows = "SELECT range AS id, '00' || range % 2 AS code, (range / 8)::DECIMAL(30,3) AS net, [range] AS parts FROM range(3)"
    write(rows, partition_by=["code"])
    lab.cli("add", "lake", "--name", "t")
    lab.pipeline("p", "to = 'total'\nsteps = [{ name = 's', sql = 'SELECT sum(net) AS net FROM t' }]")
    assert lab.csv("run", "t") == "id,code,net,parts\n0,000,0.000,[0]\n1,001,0.125,[1]\n2,000,0.250,[2]"
    assert "no change" in lab.cli("pull").output
    DeltaTable("lake").delete("id = 1")
    lab.cli("build")
    assert lab.csv("run", "total") == "net\n0.250"


def test_a_damaged_log_leaves_the_last_copy(lab):
    write("SELECT 1 AS id")
    lab.write("sources/t.toml", "path = 'lake'")
    lab.cli("pull")
    lab.write("lake/_delta_log/00000000000000000001.json", "{broken")
    assert "lake" in lab.fails("pull")
    assert lab.csv("run", "t", "--offline") == "id\n1"
