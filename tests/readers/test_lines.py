"""A large CSV file is checked by one pattern for whole lines, and a small one cell by cell. The two agree."""

import random

import pytest

from flowlets.connectors.readers import csv_reader
from flowlets.model.errors import FlowletsError

ROW = ["17", "Oslo", "-2.50", "2024-01-05", "2024-01-05 10:00:00"]
ODD = [
    *("007", "+1", "-0", "1e2", "0x1F", "1_0", "1.7", "1.500", "2.5", ".50", " 1", "１", "9" * 19, "9" * 17 + ".00"),
    *("2024-02-30", "2024-1-5", "2024/01/05", "0000-01-01", "infinity", "2024-01-05T10:00:00.5", "2024-01-05 24:00:00"),
    *("2024-01-05 10:00:00+02", "2024-01-05 10:00:00.1234567", "2024-01-05", "", '""', '"3"', '"a,b"', '"a""b"', "é"),
    *('"a\nb"', '"a', 'a"b', "a,", "a\rb", "\0"),
]
TYPES = dict(zip("abcde", ("INTEGER", "VARCHAR", "DECIMAL(18,4)", "DATE", "TIMESTAMP"), strict=True))


@pytest.fixture
def both_ways(read, monkeypatch):
    """Read a text in both ways, and tell whether the pattern held."""
    real, held = csv_reader.CsvReader.with_typed_cells, []

    def noting(*args):
        held.append(real(*args))
        return held[-1]

    def outcome(least, content, path, keys):
        monkeypatch.setattr(csv_reader, "_MATCHED_BYTES", least)
        try:
            table = read(content, path, **keys)
        except FlowletsError as error:
            return str(error)
        return table.types, table.rows, table.notices, table.rejects

    def compare(content, path="t.csv", **keys):
        held.clear()
        assert outcome(0, content, path, keys) == outcome(1 << 40, content, path, keys)
        return bool(held and held[0])

    monkeypatch.setattr(csv_reader.CsvReader, "with_typed_cells", noting)
    return compare


def text_of(last, end="\n", delimiter=","):
    return end.join(map(delimiter.join, [list("abcde"), *[ROW] * 800, last]))


@pytest.mark.parametrize("odd", ODD)
def test_an_odd_cell_past_the_first_rows(both_ways, odd):
    dice = random.Random(odd)
    for at in {3 + len(odd) // 11} if odd.startswith("2024") else {0, dice.choice([1, 2, 2, 3])}:
        keys = dice.choice([{}, {}, {"columns": TYPES}, {"columns": TYPES, "on_error": "reject"}])
        both_ways(text_of([*ROW[:at], odd, *ROW[at + 1 :]]) + dice.choice(["", "\n"]), **keys)


def test_the_pattern_holds_for_usual_files(both_ways):
    gaps = ["", '"a,""b"""', "", "", ""]
    assert both_ways(text_of(gaps)) and both_ways(text_of(ROW, "\r\n", "\t") + "\r\n\r\n", columns=TYPES)
    assert both_ways(
        {name: "Title\n\n" + text_of(ROW, delimiter="|") for name in ("a.csv", "b.csv")}, "*.csv", origin=True
    )
    assert not both_ways(text_of(ROW) + "\r\n" + ",".join(ROW))
    assert not any(both_ways(text_of(last)) for last in ([""] * 5, ROW[:4], [*ROW, ""], ["007", *ROW[1:]]))
