import io
import math
import random
import re
import zipfile
from datetime import date, datetime, time
from pathlib import Path

import openpyxl
import pytest


def workbook(rows, change=None):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    if change:
        change(book, book.active)
    book.save(content)
    return content.getvalue()


def patched(content, old, new, part="xl/worksheets/sheet1.xml"):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as after:
        assert old in before.read(part)
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old, new))
    return result.getvalue()


@pytest.mark.parametrize(
    ("cells", "type_name", "values"),
    [
        ([1, 2.0], "BIGINT", ["1", "2"]),
        ([69.27, 0.1 + 0.2], "DECIMAL(20,2)", ["69.27", "0.30"]),
        ([1 / 3], "DOUBLE", ["0.3333333333333333"]),
        (["1.10", "1.1"], "VARCHAR", ["1.10", "1.1"]),
        (["7", "true"], "VARCHAR", ["7", "true"]),
        (["2024-01-05", date(2024, 1, 6)], "DATE", ["2024-01-05", "2024-01-06"]),
        ([datetime(2024, 1, 5)], "TIMESTAMP", ["2024-01-05 00:00:00"]),
        (["a_x005F_x000D_b", '"_x000D_\n,'], "VARCHAR", ["a_x000D_b", '"\r\n,']),
        ([1, "89440000000000000011"], "VARCHAR", ["1", "89440000000000000011"]),
        (["69,27", 8], "VARCHAR", ["69,27", "8"]),
        (["69,27", 1.005], "VARCHAR", ["69,27", "1.005"]),
        (["007", 8], "VARCHAR", ["007", "8"]),
        ([1, "#DIV/0!"], "VARCHAR", ["1", "#DIV/0!"]),
        ([True, False], "BOOLEAN", ["true", "false"]),
        ([date(2024, 1, 5)], "DATE", ["2024-01-05"]),
        ([datetime(2024, 1, 5), datetime(2024, 1, 5, 10)], "TIMESTAMP", ["2024-01-05 00:00:00", "2024-01-05 10:00:00"]),
        ([time(10, 5)], "VARCHAR", ["10:05:00"]),
        (["a_x000D_\nb"], "VARCHAR", ["a\r\nb"]),
    ],
)
def test_cells(read, cells, type_name, values):
    table = read(workbook([["v"], *([cell] for cell in cells)]), "t.xlsx")
    assert (table.types, table.values) == ([type_name], values)


def test_zeros_that_the_format_shows_are_kept(read):
    content = workbook([["zip"], [731], [73100]], lambda _, sheet: setattr(sheet["A2"], "number_format", "00000"))
    assert read(content, "t.xlsx").values == ["00731", "73100"]


def test_a_report_with_a_title_a_margin_and_a_total(read):
    rows = [[None, "Sales"], [], [None, "shop", "net"], [None, 7, 1], [], [None, 8, 2], [None, "Total", 3]]
    table = read(workbook(rows, lambda _, sheet: sheet.merge_cells("B1:C1")), "t.xlsx")
    assert (table.names, table.rows) == (["shop", "net"], [["7", "1"], ["8", "2"]])
    assert "'Sales'" in table.notices and "'Total'" in table.notices and "merged" not in table.notices


def test_a_formula_gives_its_result_and_is_refused_without_one(read):
    content = workbook([["a", "b"], [2, "=A2*2"]])
    assert read.refusal(content, "t.xlsx").startswith("t.xlsx:2: the formula in B2 has never been calculated")
    assert read(patched(content, b"<v />", b"<v>4</v>"), "t.xlsx").rows == [["2", "4"]]


def test_merged_cells_get_a_notice(read):
    table = read(workbook([["a", "b"], ["x", 1], [None, 2]], lambda _, sheet: sheet.merge_cells("A2:A3")), "t.xlsx")
    assert (table.values, "A2:A3" in table.notices) == (["x", None], True)


def test_sheets(read):
    def more(book, _):
        book.create_sheet("Empty", 0)
        book.create_sheet("Read me", 0).append(["Exported on Monday"])
        book.create_sheet("Returns").append(["r"])

    content = workbook([["a"], [1]], more)
    assert "read the sheet 'Sheet'; set sheet for 'Read me', 'Returns'" in read(content, "t.xlsx").notices
    assert read(content, "t.xlsx", sheet="returns").names == ["r"]
    assert "did you mean 'Returns'?" in read.refusal(content, "t.xlsx", sheet="Retruns")


def test_a_wrong_stated_size_cuts_nothing_off(read):
    content = patched(workbook([["a", "b"], [1, 2], [3, 4]]), b'ref="A1:B3"', b'ref="A1"')
    assert read(content, "t.xlsx").rows == [["1", "2"], ["3", "4"]]


def test_a_misfit_is_named_by_its_row(read):
    message = read.refusal(workbook([["a"], [1], [], [1.5]]), "t.xlsx", columns={"a": "BIGINT"})
    assert message.startswith("t.xlsx:4: '1.5'")


def test_damaged_and_oversized_workbooks(read, monkeypatch):
    content = workbook([["a"], [1]])
    assert "damaged" in read.refusal(content[:-30], "t.xlsx")
    assert "damaged" in read.refusal(patched(content, b"</sheetData>", b"<"), "t.xlsx")
    assert "not xlsx" in read.refusal("a,b\n", "t.xlsx")
    monkeypatch.setattr("flowlets.connectors.readers.unpacking.ANY_FILE_BYTES", 1 << 20)
    assert "the limit" in read.refusal(patched(content, b"</sheetData>", b" " * 9_000_000 + b"</sheetData>"), "t.xlsx")


def test_a_whole_number_keeps_more_digits_than_a_double_has(read):
    content = patched(workbook([["id"], [1], [77]]), b"<v>77</v>", b"<v>9007199254740993</v>")
    assert read(content, "t.xlsx").values == ["1", "9007199254740993"]


def test_listed_nulls_and_a_declared_type_make_numbers_of_a_mixed_column(read):
    assert read(workbook([["v"], [1.5], ["-999"]]), "t.xlsx", nulls=["-999"]).values == ["1.5", None]
    assert read(workbook([["v"], [1.5], ["2"]]), "t.xlsx", columns={"v": "DOUBLE"}).values == ["1.5", "2.0"]


@pytest.mark.parametrize(
    ("built_in", "value"), [(27, "2024-01-05"), (31, "2024-01-05"), (58, "2024-01-05"), (32, "00:00:00")]
)
def test_east_asian_date_formats(read, built_in, value):
    content = workbook([["v"], [45296]], lambda _, sheet: setattr(sheet["A2"], "number_format", "0.00"))
    assert read(patched(content, b'numFmtId="2"', b'numFmtId="%d"' % built_in, "xl/styles.xml"), "t.xlsx").values == [
        value
    ]


def test_the_first_days_of_the_1904_system_are_days(read):
    def in_1904(book, sheet):
        book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
        for (cell,) in sheet["A2:A5"]:
            cell.number_format = "yyyy-mm-dd"

    days = ["1904-01-01 00:00:00", "1904-01-01 12:00:00", "1903-12-30 00:00:00", "1904-04-10 00:00:00"]
    assert read(workbook([["v"], [0], [0.5], [-2], [100]], in_1904), "t.xlsx").values == days


@pytest.mark.parametrize(
    "cell",
    [
        b"<c><f>1</f></c>",
        b'<c s="0" r="B2"><f>1</f></c>',
        b'<c r="B2">\n  <f>1</f>\n  <v/>\n</c>',
        b'<c t="str"><f>1</f></c>',
    ],
)
def test_a_formula_with_no_result_is_found_however_it_is_written(read, cell):
    content = patched(workbook([["a", "b"], [2, "=A2*2"]]), b'<c r="B2"><f>A2*2</f><v /></c>', cell)
    assert "the formula in B2 has never been calculated" in read.refusal(content, "t.xlsx")


@pytest.mark.parametrize("name", ["orders.xls", "orders.ods"])
def test_other_kinds_of_workbook(read, name):
    table = read((Path(__file__).with_name("workbooks") / name).read_bytes(), name)
    assert table.rows == [["007", "12.5", "2024-01-05"], ["1.10", "3.0", "2024-02-29"]]


def test_text_that_is_only_named_xls_is_read_as_text(read):
    assert read("a\tb\n1\t2\n", "t.xls").rows == [["1", "2"]]
    assert "not xlsx" in read.refusal("<html><table></table></html>", "t.xls")


def months(book, sheet):
    sheet.title = "Jan"
    for name, rows in {
        "Feb": [["February"], [], ["qty", "item"], [2, "b"], [3, "c"]],
        "Old": [["item"], ["z"]],
    }.items():
        added = book.create_sheet(name)
        for row in rows:
            added.append(row)
    book["Old"].sheet_state = "hidden"


def test_several_sheets_are_united_by_name(read):
    content = workbook([["item", "qty"], ["a", 1]], months)
    table = read(content, "t.xlsx", sheet="*")
    assert table.rows == [["a", "1"], ["b", "2"], ["c", "3"]]
    assert "hidden sheet 'Old'" in table.notices and "t.xlsx[Feb]: skipped line 1" in table.notices
    origins = read(content, "t.xlsx", sheet="*", origin=True).rows
    assert [row[2:] for row in origins] == [["t.xlsx", "1", "Jan"], ["t.xlsx", "1", "Feb"], ["t.xlsx", "2", "Feb"]]
    assert read(content, "t.xlsx", sheet=["old", "Jan"]).values == ["z", "a"]
    assert read.refusal(content, "t.xlsx", sheet="*", columns={"qty": "BOOLEAN"}).startswith("t.xlsx[Feb]:4")


def test_a_cell_reads_the_same_among_its_kind_as_beside_a_word(read):
    """DuckDB makes the text of a column of one kind, and Python that of any other."""
    dice = random.Random(1)
    numbers = [-0.0, 1e15, 1e15 + 0.5, 1e16, 1e22, 1e-5, 1e-7, 5e-324, 123456789012.99998, 9999999999999.998]
    for _ in range(400):
        short = round(dice.uniform(-1, 1), dice.randrange(14)) * 10.0 ** dice.randrange(-8, 18)
        numbers += [short, math.nextafter(short, 0), short * 3, dice.random() * short]
    moments = [date(1999, 1, 2), datetime(2024, 1, 5), datetime(2024, 1, 5, 1, 2, 3, 500_000)]
    rows = [[7000 + at, moments[at % 3], at % 2 == 0, f'T\\{at}\t"é😀'] for at in range(len(numbers))]

    def texts(last):
        content = workbook([["n", "moment", "flag", "text"], *rows, last])
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            before = book.read("xl/worksheets/sheet1.xml")
        after = re.sub(rb"<v>([78]\d{3})<", lambda cell: b"<v>%r<" % numbers[int(cell[1]) - 7000], before)
        columns = dict.fromkeys(("n", "moment", "flag", "text"), "VARCHAR")
        return read(patched(content, before, after), "t.xlsx", columns=columns).rows[: len(rows)]

    assert texts([]) == texts(["word", "word", 1, 1])
    assert [row[0] for row in texts([])[:3]] == ["0", "1000000000000000", "1e+15"]


@pytest.mark.parametrize("attributes", ['s="1"', 't="n" s="1" r="B3"', "r = 'B3'\n s = '1'", 'r="B3" cm="1" s="1"'])
def test_a_format_is_found_however_its_cell_is_written(read, attributes):
    def pad(_, sheet):
        sheet["B1"].number_format = sheet["B3"].number_format = "00000"

    content = workbook([["n", "zip"], [1, 73100], [2, 731]], pad)
    content = patched(content, b'r="B3" s="1" t="n"', attributes.encode())
    for old in (b' r="A3"', b' r="3"') if "r" not in attributes else ():
        content = patched(content, old, b"")
    table = read(content, "t.xlsx")
    assert (table.names, table.rows) == (["n", "zip"], [["1", "73100"], ["2", "00731"]])
