"""What Flowlets writes, it reads back the same, in every format, with nothing declared."""

import json
import os
import random
from datetime import datetime

import pytest

import flowlets
from flowlets.model.names import quote_text

SEEDS = range(int(os.environ.get("FLOWLETS_EXAMPLES", "40")) // 20)
ENDINGS = ["csv", "tsv", "csv.gz", "json", "ndjson", "parquet", "xlsx"]
PIECES = [*",;\t\"'\\#=@<&\n\r\x01 ", "é", "東", "😀", "NaN", "null", "_x0041_", "007", "1.5", "Total"]
MAKERS = {
    "VARCHAR": lambda dice: "".join(dice.sample(["a", *dice.choices(PIECES, k=3)], 4)) * (dice.random() > 0.1),
    "BIGINT": lambda dice: dice.randrange(-(10 ** dice.randrange(1, 15)), 100),
    "DECIMAL(14,4)": lambda dice: f"{dice.randrange(-999, 10**6)}.{dice.randrange(10**4):04}",
    "DECIMAL(6,3)": lambda dice: f"{dice.randrange(1, 999)}.{dice.randrange(1000):03}",
    "DOUBLE": lambda dice: dice.random() * 10 ** dice.randrange(-30, 30),
    "BOOLEAN": lambda dice: dice.random() < 0.5,
    "DATE": lambda dice: f"{dice.randrange(1950, 2100)}-{dice.randrange(1, 13)}-{dice.randrange(1, 29)}",
    "TIMESTAMP": lambda dice: f"2024-03-31 {dice.randrange(24)}:30:07.{dice.randrange(1000):03}",
    "TIMESTAMPTZ": lambda dice: f"2024-10-27 {dice.randrange(3)}:30:00.{dice.choice(['0', '123456'])}+00",
}


def random_table(dice):
    types = dice.choices(list(MAKERS), k=dice.randrange(1, 6))

    def cell(type_name, may_be_null):
        text = "NULL" if may_be_null and dice.random() < 0.25 else quote_text(str(MAKERS[type_name](dice)))
        return f"CAST({text} AS {type_name})"

    rows = [", ".join(cell(type_name, row > 0) for type_name in types) for row in range(dice.randrange(1, 12))]
    dice.shuffle(rows)
    names = ", ".join(f'"{dice.choice(["a", "b c", "größe", "x,y"])}{at}"' for at in range(len(types)))
    return types, f"SELECT * FROM (VALUES ({'), ('.join(rows)})) AS t({names})"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("ending", ENDINGS)
def test_rows_read_back_the_same(lab, ending, seed):
    dice = random.Random(f"{ending} {seed}")
    lab.write("flowlets.toml", f"format = 1\ntimezone = '{dice.choice(['UTC', 'Europe/Berlin', 'Asia/Kolkata'])}'")
    types, sql = random_table(dice)
    lab.pipeline("p", f"steps = [{{ name = 's', sql = {toml_text(sql)} }}]")
    project = flowlets.open_project(lab.root)
    has_blank_row = any(set(row.values()) == {None} for row in project.run("p"))  # else skipped, with a notice
    project.export("p", lab.root / f"rows.{ending}")
    lab.write("sources/back.toml", f"path = 'rows.{ending}'" + ("\nkeep_blank = true" if has_blank_row else ""))

    def comparable(rows):
        return [
            [(name, alike(value, held)) for (name, value), held in zip(row.items(), types, strict=True)] for row in rows
        ]

    def alike(value, held):
        if value is None:
            return None
        if held == "TIMESTAMPTZ":  # a workbook has no instants, so it holds their text
            return (datetime.fromisoformat(value) if ending == "xlsx" and isinstance(value, str) else value).timestamp()
        return float(value) if held == "DOUBLE" else value

    assert comparable(project.run("back")) == comparable(project.run("p")), sql


def toml_text(text):
    return json.dumps(text, ensure_ascii=False)


@pytest.mark.parametrize("name", ["note", "p;q;r"])
@pytest.mark.parametrize("ending", ["csv", "tsv"])
@pytest.mark.parametrize("mark", [";", "|", ",", "\t"])
def test_a_lone_column_is_not_split(lab, name, ending, mark):
    sql = f"""SELECT concat_ws('{mark}', 'a', 'b' || i, 'c') AS "{name}" FROM range(5) AS r(i) ORDER BY i"""
    lab.pipeline("p", f"steps = [{{ name = 's', sql = {toml_text(sql)} }}]")
    lab.cli("run", "p", "--out", f"rows.{ending}")
    lab.write("sources/back.toml", f"path = 'rows.{ending}'")
    assert lab.rows("run", "back") == lab.rows("run", "p")


def test_parquet_refuses_a_number_that_it_cannot_hold(lab):
    lab.pipeline("p", f"steps = [{{ name = 's', sql = 'SELECT CAST({2**127 - 1} AS HUGEINT) AS id' }}]")
    assert "'id' has a number of 39 digits" in lab.fails("run", "p", "--out", "rows.parquet")
