"""key=value folders become columns."""

import duckdb
import pytest


@pytest.fixture(params=["csv", "ndjson", "parquet"])
def tree(request, tmp_path):
    """Files in folders, each from a SELECT."""

    def files(selects):
        made, format = {}, request.param
        for folder, select in selects.items():
            duckdb.execute(f"COPY (SELECT {select}) TO '{tmp_path}/x' (FORMAT {format.removeprefix('nd')})")
            made[f"d/{folder}/part.{format}"] = (tmp_path / "x").read_bytes()
        return made

    return files


def test_folders_are_typed_by_the_usual_rules(read, tree):
    files = tree(
        {
            "day=2024-01-05/n=1/m=01/s=a%2Fb": "1 v",
            "day=2024-01-06/n=2.5/m=12/s=__HIVE_DEFAULT_PARTITION__": "2 v",
            "late": "3 v",
        }
    )
    junk = dict.fromkeys(["d/_SUCCESS", "d/README.md", "d/_temporary/0/x.csv", "d/.part.crc", "d/_manifest"], "x")
    table = read(files | junk, "d", origin=True)
    assert table.names == ["v", "day", "n", "m", "s", "_file", "_row"]
    assert table.types[1:5] == ["DATE", "DECIMAL(19,1)", "VARCHAR", "VARCHAR"]
    assert [row[:5] for row in table.rows] == [
        ["1", "2024-01-05", "1.0", "01", "a/b"],
        ["2", "2024-01-06", "2.5", "12", None],
        ["3", None, None, None, None],
    ]
    assert table.fetch(table.scan.standalone) == table.rows


def test_only_the_folders_that_a_path_walks_through(read, tree):
    files = tree({"year=2024/month=1": "7 v"}) | {"d/year=2024/month=1/_SUCCESS": ""}
    assert read(files, "d/year=*/*/*").names == read(files, "d/**").names == ["v", "year", "month"]
    assert read(files, "d/year=2024/*/*").names == read(files, "d/year=2024").names == ["v", "month"]
    assert read(files, next(iter(files))).names == ["v"]


def test_a_declared_folder_column(read, tree):
    files = tree({"month=01": "1 v", "month=12": "2 v"})
    assert read(files, "d", columns={"month": {"type": "INTEGER", "zeros": "drop"}}).rows == [["1", "1"], ["2", "12"]]
    assert "'01' in the name of its folder" in read.refusal(files, "d", columns={"month": "INTEGER"})


def test_a_files_own_column_must_agree(read, tree):
    assert read(tree({"m=01": "1 m, 5 v", "m=02": "6 v"}), "d").rows == [["1", "5"], ["2", "6"]]
    message = read.refusal(tree({"m=1": "1 m, 5 v", "m=2": "3 m, 6 v"}), "d")
    assert message.startswith("d/m=2/part") and "has '3', but the file is in a folder that says '2'" in message


def test_add_takes_a_folder_and_a_target_follows_it(lab, tree):
    for name, content in tree({"day=2024-01-05": "1 v"}).items():
        lab.write(name, content)
    lab.cli("add", "d")
    assert 'day = "DATE"' in lab.read("sources/d.toml")
    lab.pipeline("m", "steps = [{ name = 's', sql = 'SELECT day, sum(v) AS v FROM d GROUP BY day' }]")
    lab.cli("materialize", "m", "--to", "t")
    for name, content in tree({"day=2024-01-06": "2 v"}).items():
        lab.write(name, content)
    assert lab.csv("run", "t") == "day,v\n2024-01-05,1\n2024-01-06,2"
    lab.pipeline("w", "steps = [{ name = 's', from = 'd', write = 'd/copy.csv' }]")
    lab.fails("run", "w")
    assert not (lab.root / "d/copy.csv").exists()
