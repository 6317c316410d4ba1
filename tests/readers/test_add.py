from decimal import Decimal
from pathlib import Path

import pytest

from flowlets.authoring.sources import set_source_keys, suggested_name


def test_the_source_is_wide_enough_for_next_month(lab):
    lab.write("data/Orders 24.csv", "id;zip;net;day;note\n1;00731;7,5;23.03.2024;\n")
    assert lab.cli("add", "data/Orders 24.csv").stdout == "sources/orders_24.toml: 1 row, 5 columns\n"
    assert lab.read("sources/orders_24.toml") == (
        'path = "data/Orders 24.csv"\ndecimal = ","\ndate_format = "%d.%m.%Y"\n\n[columns]\n'
        'id = "BIGINT"\nzip = "VARCHAR"\nnet = "DECIMAL(22,4)"\nday = "DATE"\nnote = {}\n'
    )
    lab.write("data/Orders 24.csv", "id;zip;net;day;note\n9000000000;73100;1.234;05.04.2024;2\n2;1;0,125;;\n")
    assert lab.rows("run", "orders_24")[1:] == [
        [9_000_000_000, "73100", 1234, "2024-04-05", 2],
        [2, "1", Decimal("0.125"), None, None],
    ]


def test_an_ambiguous_file_is_refused_with_the_option_that_settles_it(lab):
    lab.write("t.csv", "shipped\n05/04/2024\n")
    assert "--date-format %d/%m/%Y or --date-format %m/%d/%Y" in lab.fails("add", "t.csv")
    assert not (lab.root / "sources").exists()
    lab.cli("add", "t.csv", "--date-format", "%m/%d/%Y")
    assert lab.csv("run", "t") == "shipped\n2024-05-04"


def test_options(lab):
    lab.write("t.txt", "junk\n1:NA\n2:3\n")
    options = "--skip 1 --no-header --delimiter : --null NA --type column1=VARCHAR --origin --name u"
    lab.cli("add", "t.txt", *options.split())
    assert lab.rows("run", "u")[1:] == [["1", None, "t.txt", 1], ["2", 3, "t.txt", 2]]


def test_nested_numbers_are_widened_too(lab):
    lab.write("t.ndjson", '{"items": [{"net": 1.5}]}')
    lab.cli("add", "t.ndjson")
    lab.write("t.ndjson", '{"items": [{"net": 1000.25}, {}]}')
    assert lab.rows("run", "t")[1] == [[{"net": Decimal("1000.25")}, {"net": None}]]


def test_paths_are_relative_to_the_root_from_any_folder(lab, tmp_path):
    lab.write("in [1]/a.csv", "k\n1\n")
    lab.write("in [1]/b.csv", "k\n2\n")
    lab.cli("-C", lab.root / "in [1]", "add", "*.csv", "--name", "both")
    assert lab.rows("run", "both") == [["k"], [1], [2]]
    (outside := tmp_path / "far.csv").write_text("k\n3\n")
    lab.cli("add", "../far.csv")
    assert lab.project.catalog.source("far").value.path == str(outside.resolve())


def test_a_source_is_replaced_only_on_request_and_a_stored_one_never(lab):
    lab.write("t.csv", "k\n1\n")
    lab.write("sources/T.toml", 'path = "old.csv"')
    lab.write("sources/kept.toml", '[columns]\nk = "BIGINT"')
    assert "--replace" in lab.fails("add", "t.csv")
    lab.cli("add", "t.csv", "--replace")
    assert "t.csv" in lab.read("sources/T.toml")
    assert "stored source" in lab.fails("add", "t.csv", "--name", "kept", "--replace")


def test_what_cannot_be_added(lab):
    lab.write("data/t.csv", "k\n1\n")
    assert "no file matches 'nope.csv'" in lab.fails("add", "nope.csv")
    lab.write("empty/_SUCCESS", "")
    assert "has no data files" in lab.fails("add", "empty")
    assert "flowlets ingest" in lab.fails("add", "-")
    assert "not an identifier" in lab.fails("add", "data/t.csv", "--name", "../t")
    assert "in quotes" in lab.cli("add", "a.csv", "b.csv", status=2).output


@pytest.mark.parametrize(
    ("file", "name"),
    [("Orders.CSV.gz", "orders"), ("logs/**/*.jsonl", "logs"), ("orders-*.csv", "orders"), ("2024.1.csv", "_2024_1")],
)
def test_suggested_names(file, name):
    assert suggested_name(Path(file)) == name


def test_advice_for_a_first_batch_works(lab):
    message = lab.cli("ingest", "e", "-", input="a;b\n12.500;x\n", status=1).stderr
    assert 'decimal = "," if 12.500 is 12500, in a new file sources/e.toml' in message
    lab.write("sources/e.toml", 'decimal = ","')
    lab.cli("ingest", "e", "-", input="a;b\n12.500;x\n")
    assert lab.csv("run", "e") == "a,b\n12500,x"


@pytest.mark.parametrize(
    "content", ["a,b\n1,x\n2,y\nn/a,z\n", "a,b\n1,x\n2,y\n03,z\n", "a,b\n3.1,x\n3.10,y\n", "a,b\nx,1\ny,2\n,3\n"]
)
def test_the_keys_of_a_notice_settle_it(lab, read, content):
    lab.table("t", content)
    before = lab.cli("run", "t", "--format", "json")
    (advice,) = read(content).scan.notices
    set_source_keys(lab.project, "t", advice.keys)
    assert lab.cli("run", "t", "--format", "json").stdout != before.stdout


def test_money_keeps_two_places_and_a_finer_value_names_the_type_that_holds_it(lab):
    lab.write("d/1.csv", "total,rate\n7.00,0.125\n")
    lab.cli("add", "d")
    assert lab.csv("run", "d") == "total,rate\n7.00,0.12500"
    lab.write("d/2.csv", "total,rate\n7.125,1\n")
    assert "it would be rounded\n  fix: use the type DECIMAL(21,3)" in lab.fails("run", "d")
    lab.edit("sources/d.toml", "DECIMAL(20,2)", "DECIMAL(21,3)")
    assert lab.csv("run", "d", "--limit", "2") == "total,rate\n7.000,0.12500\n7.125,1.00000"
    assert lab.csv("run", "d", "--limit", "0") == "total,rate"


def test_a_database_s_url_is_sent_to_a_connection_and_its_password_is_not_shown(lab):
    said = lab.fails("add", "postgresql://me:hunter2@localhost/shop")
    assert "[connections.db]" in said and "hunter2" not in said
