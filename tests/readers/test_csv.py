import pytest

from flowlets.connectors.readers import csv_records

CLEAN = "id,name\n1,Zoë\n2,Al\n"


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", "\x01", ", ")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", ",\n")),
        *(CLEAN + end for end in ("\n\n", "  \n", ",\n", "\x1a", "\0" * 9)),
        *(top + CLEAN for top in ("\n\n", "Customers\n\n", "Exported:,2024-01-05\n\n", "# made by hand\n", "sep=,\n")),
        "id,name\r1,Zoë\r\n2,Al",
        " id , name \n1,Zoë\n2,Al\n",
        '"id","name"\n"1","Zoë"\n"2","Al"\n',
        ",id,name\n,1,Zoë\n,2,Al\n",
    ],
)
def test_the_ways_to_save_a_table_give_the_same_one(read, content):
    table = read(content)
    assert (table.names, table.types) == (["id", "name"], ["BIGINT", "VARCHAR"])
    assert table.rows == [["1", "Zoë"], ["2", "Al"]]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ('""', ""),
        ("", None),
        ('"a,""b""\r\nc"', 'a,"b"\r\nc'),
        ('5" nail', '5" nail'),
        ('"Best" of all', '"Best" of all'),
        ("#1", "#1"),
        ("x\0y", "x\0y"),
        (" x ", " x "),
        (r'"say \"hi\", \\o"', r'say "hi", \o'),
        (r'"C:\dir\"', "C:\\dir\\"),
        pytest.param("x" * 3_000_000, "x" * 3_000_000, id="huge"),
    ],
)
def test_a_cell_keeps_its_text(read, written, value):
    assert read(f"v,n\n{written},1\nz,2\n").rows == [[value, "1"], ["z", "2"]]


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ("a,b\n1,2\n3\n", "t.csv:3: a ragged row of 1 cell, not 2: '3'"),
        ("a,b\n1,2\n3,4,\n5,6\n", "t.csv:3: a ragged row of 3 cells"),
        ('a,b\n1,""\n3,4,\n5,6\n', "t.csv:3: a ragged row of 3 cells"),
        ('a,b\n1,"x\ny"\n\n3,4,5\n', "t.csv:5: a ragged row"),
        ("Title\n\na,b\n1,2\n1,2\n3,4,5\n", "t.csv:6: a ragged row"),
        pytest.param("a,b\n" + "1,2\n" * 50_000 + "3,4,5\n", "t.csv:50002: a ragged row", id="late"),
        ('a,b\n1,"x\n2,y\n', "t.csv:2: a quote is never closed"),
        ("a,b\né,1\n".encode() + b"\xe9,2\n", "t.csv:3: the text is not in the encoding utf-8"),
        ("a,b\nПривет мир,1\n".encode("cp1251"), "t.csv: the file is not UTF-8, and 'Ïðèâåò' does not look"),
        ("", "t.csv: the file is empty"),
        (b"\xd0\xcf\x11\xe0", "t.csv: the workbook is cut short or damaged"),
        pytest.param(",".join(map("c{}".format, range(10_001))), "t.csv: over 10,000 columns", id="wide"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, content, start):
    assert read.refusal(content).startswith(start)


def test_bad_rows_can_be_set_aside(read):
    table = read("id,qty\n1,7\n2,5,x\n3,many\n4,1\n", on_error="reject", columns={"qty": "BIGINT"})
    assert table.rows == [["1", "7"], ["4", "1"]]
    assert [reject[:3] for reject in table.rejects] == [["t.csv", "3", "2,5,x"], ["t.csv", "4", "3,many"]]
    assert "'many'" in table.rejects[1][3]
    assert read(CLEAN, on_error="reject").rejects == []


def test_whatever_is_skipped_gets_a_notice(read):
    assert "skipped line 1 above the header, as a title: 'Customers'" in read("Customers\n\n" + CLEAN).notices
    assert "skipped 1 blank row" in read(CLEAN + ",\n").notices
    assert "skipped 2 blank rows" in read("a\n1\n\n2\n\n").notices
    assert read(CLEAN).notices == ""


def test_a_late_accent_shows_windows_1252(read):
    table = read(b"a,b\n" + b"x,1\n" * 20_000 + b"\xe9,2\n")
    assert (table.values[-1], "Windows-1252" in table.notices) == ("é", True)


def test_names_are_made_unique_with_a_notice(read):
    table = read("a,a,,A\n1,2,3,4\n")
    assert table.names == ["a", "a_2", "column3", "A_3"]
    assert "column 2 is called 'a_2'" in table.notices


def test_headers(read):
    assert read("a,b").names == ["a", "b"]
    assert read("country,1999,2000\nx,1,2\n").notices == ""
    assert read("Who,,Amounts\nname,city,net\nAl,Ulm,1\nBo,Rom,2\n").names == ["name", "city", "net"]
    assert read("a,,b\nx,y,NA\nx,y,1\nx,y,2\n").names == ["a", "column2", "b"]
    assert "header = false" in read("1,2\n3,4\n").notices
    assert "the header is repeated here" in read("a,b\n1,2\na,b\n3,4\n").notices


def test_the_keys_settle_the_layout(read):
    assert read("1,2\n", header=False).names == ["column1", "column2"]
    assert read("1,2\n", header=False, columns={"x": "INTEGER", "y": "VARCHAR"}).names == ["x", "y"]
    assert read("x,y\n1,2\na,b\n3,4\n", skip=2).rows == [["3", "4"]]
    assert read("a||b\n1||2\n", delimiter="||").rows == [["1", "2"]]
    assert read("a\tb\n1\t2\n", delimiter=r"\t").rows == [["1", "2"]]
    assert read("a\nПривет\n".encode("cp1251"), encoding="cp1251").values == ["Привет"]
    assert read("", columns={"a": "DATE"}).types == ["DATE"]
    assert "cannot be a delimiter" in read.refusal(CLEAN, delimiter='"')
    assert "unknown encoding" in read.refusal(CLEAN, encoding="klingon")


def test_one_column(read):
    assert read("tag\nred\ngreen;teal\n").values == ["red", "green;teal"]
    assert read("price\n1,5\n1 002,25\n").values == ["1.50", "1002.25"]


def test_a_total_is_left_out_only_if_it_is_the_sum(read):
    rows = "day;net\n2024-01-05;1.000,50\n2024-01-06;2\n"
    table = read(rows + ";\nSumme;1.002,50\n")
    assert table.rows == [["2024-01-05", "1000.50"], ["2024-01-06", "2.00"]]
    assert "skipped the last row, 'Summe'" in table.notices
    assert table.fetch(table.scan.standalone) == table.rows
    assert read(rows + "Summe;1.002,50\n", keep_total=True).values[-1] == "Summe"
    company = read("name,stations\nShell,4\nBP,2\nTotal,5\n")
    assert (company.values[-1], "not the sum" in company.notices) == ("Total", True)


def test_500_columns(read):
    table = read("\n".join(",".join(f"{start}{at}" for at in range(500)) for start in ("c", "", "1")))
    assert (table.types, table.rows[1][-1]) == (["BIGINT"] * 500, "1499")


@pytest.mark.parametrize("above", ["", "a,b\n1,2\n"])
def test_a_row_past_the_limit_is_refused(read, monkeypatch, above):
    monkeypatch.setattr(csv_records, "LONGEST_ROW", 1_000)
    message = read.refusal(above + "x" * 2_000)
    assert message.startswith(f"t.csv:{len(above.split()) + 1}: the row is longer than the limit")


def test_quoted_empty_text_is_no_number_unless_all_cells_are_quoted(read):
    table = read('a,b\n1,""\n2,3\n')
    assert (table.rows, "'' is not a number" in table.notices) == ([["1", ""], ["2", "3"]], True)
    assert read("a,b\n" + "2,3\n" * 3_100 + '1,""\n').types == ["BIGINT", "VARCHAR"]
    assert read('a,b\n1,""\n2,3\n', nulls=[""]).rows == [["1", None], ["2", "3"]]
    assert read('a,b\n1,""\n2,3\n', columns={"b": "BIGINT"}).rows == [["1", None], ["2", "3"]]
    assert read('"a","b"\n"1",""\n"2","3"\n').rows == [["1", None], ["2", "3"]]


def test_blank_rows_that_are_nulls(read):
    assert read("a\n1\n\n2\n").values == ["1", None, "2"]
    assert read("a\n1\n\n2\n", keep_blank=False).values == ["1", "2"]
    assert read("a,b\n1,2\n,\n", keep_blank=True).rows == [["1", "2"], [None, None]]
    assert read("a,b\nx,1\n,\ny,2\nTotal,3\n", keep_blank=True, keep_total=False).values == ["x", None, "y"]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("last", ['Screen 12"', "Plain too", '"Heroes"'])
@pytest.mark.parametrize("before", [0, 5_000])
def test_stray_quotes_in_a_tsv_are_text(read, end, last, before):
    titles = [*["x"] * before, '"Open end', "Plain", last, "Last"]
    table = read(end.join(["id\ttitle\tyear", *(f"1\t{title}\t1990" for title in titles)]), "t.tsv")
    assert [row[1] for row in table.rows] == titles


def test_a_quoted_cell_may_span_lines(read):
    assert read('a\tb\n1\t"two\nlines"\n2\t"a\ttab"\n', "t.tsv").rows == [["1", "two\nlines"], ["2", "a\ttab"]]
    assert read('a,b\n1,"one, two,\nthree, four"\n').notices == ""
    table = read('id,title,year\n1,"Open,1990\n2,Plain,1991\n3,12",1992\n')
    assert (len(table.rows), "t.csv:2: a quoted cell spans 3 lines" in table.notices) == (1, True)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1250") for text in ("Łódź", "Gdańsk", "Dvořák", "Černý", "Győr", "Petrović", "Michał")),
        ("Işık", "cp1254"),
        ("Уфа", "cp1251"),
        ("Café", "mac_roman"),
        ("Köln", "cp850"),
    ],
)
def test_another_code_page_is_not_taken_for_windows_1252(read, text, encoding):
    content = ("a,b\nGiessen,1\n" + "x,1\n" * 20_000 + f"{text},2\n").encode(encoding)
    assert f"encoding = \"{encoding}\" for '{text}'" in read.refusal(content)
    assert read(content, encoding=encoding).values[-1] == text


def test_western_text_needs_no_encoding(read):
    names = "Gießen Größe François très sœur Muñoz ¿Qué? ações São Søren Ærø così päästö £5 £m m³ nº 20°C €5 l’été"
    assert read(f"a,b\n{names},1\n".encode("cp1252")).values == [names]


def test_a_last_row_of_sums_gets_a_notice(read):
    content = "page,views\n/,35\n/a,13\n/b,7\n,55\n"
    assert "has no label, may be the total" in read(content).notices
    assert read(content, keep_total=False).values == ["/", "/a", "/b"]
    assert read(content.replace("55", "56")).notices == ""


@pytest.mark.parametrize(
    ("row", "is_told"),
    [('"1,a,b\n2",c,d', True), ('1,"a,b\n2,c",d', True), ('1,a,"b\n2,c,d"', True), ('1,a,"b,c,d\ne"', False)],
)
def test_only_a_cell_whose_lines_are_each_a_row_is_looked_at_closely(read, row, is_told):
    table = read(f"x,y,z\n{row}\n")
    assert ("spans 2 lines" in table.notices, table.scan.standalone is None) == (is_told, is_told)
