import io
import zipfile
from datetime import date, datetime, time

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


def patched(content, old, new):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as after:
        assert old in before.read("xl/worksheets/sheet1.xml")
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old, new))
    return result.getvalue()


@pytest.mark.parametrize(
    ("cells", "type_name", "values"),
    [
        ([1, 2.0], "BIGINT", ["1", "2"]),
        ([69.27, 0.1 + 0.2], "DECIMAL(20,2)", ["69.27", "0.30"]),
        ([1 / 3], "DOUBLE", ["0.3333333333333333"]),
        ([1, "89440000000000000011"], "DECIMAL(38,0)", ["1", "89440000000000000011"]),
        (["69,27", 8], "DECIMAL(20,2)", ["69.27", "8.00"]),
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
    monkeypatch.setattr("flowlets.connectors.readers.text.ANY_FILE_BYTES", 1 << 20)
    assert "the limit" in read.refusal(patched(content, b"</sheetData>", b" " * 9_000_000 + b"</sheetData>"), "t.xlsx")
