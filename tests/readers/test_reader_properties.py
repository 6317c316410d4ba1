"""Random tables, saved in random ways, against what was saved."""

import json
import os
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from flowlets.engines.duckdb.engine import EngineError
from flowlets.model.errors import FlowletsError

SEEDS = range(int(os.environ.get("FLOWLETS_EXAMPLES", "40")))
PIECES = ["a", "Zoë", " ", ",", ";", "\t", '"', "\n", "\r\n", "\r", "#", "'", "\\", "|", "€", "NA", "7"]
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%Y"]


def text(dice):
    return "x" + "".join(dice.choices(PIECES, k=dice.randrange(5))) + "y"


def columns_of(dice, count):
    """Each as its values and as they are written. The second to last row leaves nothing ambiguous."""
    mark, group = dice.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u00a0"), (".", "'")])
    spelling = dice.choice(DATE_FORMATS)

    def money():
        value = Decimal(dice.randrange(-(10 ** dice.randrange(1, 22)), 10**7)).scaleb(-2)
        return f"{value:f}", f"{value:,f}".translate(str.maketrans({",": group, ".": mark}))

    def whole():
        return (str(dice.randrange(-(2**63), 2**63) >> dice.randrange(64)),) * 2

    def day():
        value = date(1990, 1, 1) + timedelta(dice.randrange(20_000))
        value = value.replace(day=dice.randrange(13, 29)) if dice.random() < 0.5 else value
        return str(value), value.strftime(spelling)

    def moment():
        value = datetime(2024, 1, 1) + timedelta(seconds=dice.randrange(10**8))
        return str(value), value.isoformat(dice.choice("T "))

    def truth():
        value = dice.choice(["true", "false"])
        return value, dice.choice([value, value.upper(), value.title()])

    def words():
        return (dice.choice(["", text(dice), text(dice)]),) * 2

    columns = [[(f"k{row}",) * 2 for row in range(count)]]
    for make in dice.choices([money, whole, day, moment, truth, words], k=dice.randrange(1, 6)):
        columns.append([(None, None) if dice.random() < 0.15 else make() for _ in range(count)])
        if make is day:
            columns[-1][-2] = ("2024-03-25", date(2024, 3, 25).strftime(spelling))
    return columns


def saved(dice, rows):
    delimiter, ends = dice.choice(",;\t|"), dice.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
    quote_all, last = dice.random() < 0.2, delimiter * (dice.random() < 0.1)

    def cell(value):
        plain = value is None or (value and not quote_all and not set(value) & set(f'"\r\n{delimiter}'))
        return value or "" if plain else '"' + value.replace('"', '""') + '"'

    lines = [delimiter.join(map(cell, row)) + last for row in rows]
    if dice.random() < 0.3:
        lines.insert(dice.randrange(2, len(lines) + 1), dice.choice(["", delimiter * (len(rows[0]) - 1) + last]))
    lines = dice.choice([[], [], ["Sales report", ""], [f"sep={delimiter}"]]) + lines
    content = "".join(line + dice.choice(ends) for line in lines)
    content = content.rstrip("\r\n") if dice.random() < 0.2 else content
    return content.encode(dice.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def random_file(dice, count):
    columns = columns_of(dice, count)
    names = [f"name{at}" for at in range(len(columns))]
    rows = list(zip(*columns, strict=True))
    content = saved(dice, [names, *([written for _, written in row] for row in rows)])
    return content, names, [[value for value, _ in row] for row in rows]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_reads_the_same_however_it_is_saved(read, seed):
    dice = random.Random(seed)
    content, names, rows = random_file(dice, dice.choice([3, 10, 80, 3200 if seed % 8 == 0 else 5]))
    table = read(content)
    assert (table.names, table.rows) == (names, rows)
    assert table.scan.standalone is None or table.fetch(table.scan.standalone) == rows


def damaged(dice, content):
    data = bytearray(content)
    for _ in range(dice.randrange(1, 4)):
        at = dice.randrange(len(data))
        data[at : at + dice.randrange(3)] = dice.choice([b"", *(bytes([each]) for each in b'",;\n\r\0\xff\\{}[]:-0 ')])
    return bytes(data)


def json_value(dice, depth=0):
    kind = dice.randrange(8 if depth < 3 else 6)
    if kind == 6:
        return f"[{', '.join(json_value(dice, depth + 1) for _ in range(dice.randrange(3)))}]"
    if kind == 7:
        keys = dice.sample(["a", "b", "A", "", "x y", "1.50"], dice.randrange(3))
        return "{" + ",".join(f'"{key}": {json_value(dice, depth + 1)}' for key in keys) + "}"
    numbers = ["1.50", "-0.000001", "12345678901234567890123", "0.1234567890123456789", "1e3", "-2.5E-2", "7", "0.1"]
    return ["null", "true", json.dumps(text(dice)), '":1.0,"', *dice.choices(numbers, k=2)][kind]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [without_nulls(inner) for inner in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", SEEDS)
def test_nested_json_keeps_every_value(read, lab, seed):
    dice = random.Random(seed)
    lines = [f'{{"v": [{json_value(dice)}]}}' for _ in range(dice.randrange(1, 4))]
    lab.table("t", "\n".join(lines))
    expected = [without_nulls(json.loads(line, parse_float=Decimal)["v"]) for line in lines]
    assert [without_nulls(row[0]) for row in lab.rows("run", "t")[1:]] == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_file_is_read_or_refused_in_our_words(read, seed):
    dice = random.Random(seed)
    objects = [f'{{"a": {json_value(dice)}, "b": {row}}}' for row in range(4)]
    files = {
        "t.csv": random_file(dice, 4)[0],
        "t.ndjson": "\n".join(objects).encode(),
        "t.json": ("[" + ",\n".join(objects) + "]").encode(),
    }
    for name, content in files.items():
        try:
            table = read(damaged(dice, content), name, on_error=dice.choice(["fail", "reject"]))
        except FlowletsError as error:
            assert not isinstance(error, EngineError)
            assert str(error).startswith(name)
        else:
            assert len(table.rows) == table.scan.rows


@pytest.mark.parametrize("seed", SEEDS)
def test_each_line_is_a_row_or_a_reject_with_its_number(read, seed):
    dice = random.Random(seed)
    shapes = ["{0},1,a", '{0},2,"b,c"', '{0},3,""', "{0},4,", "{0},x,a", "{0},1", "{0},1,a,", "{0},1,a,b", "", ",,"]
    picked = [0, 0, *dice.choices(range(len(shapes)), k=8)]
    lines = ["id,n,s", *(shapes[shape].format(line) for line, shape in enumerate(picked, 2))]
    table = read(dice.choice(["\n", "\r\n"]).join(lines), on_error="reject", columns={"n": "BIGINT"})
    assert table.values == [str(line) for line, shape in enumerate(picked, 2) if shape < 4]
    rejected = [[str(line), lines[line - 1]] for line, shape in enumerate(picked, 2) if 4 <= shape < 8]
    assert [reject[1:3] for reject in table.rejects] == rejected
