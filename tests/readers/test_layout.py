"""Titles and totals are left out, and rows that only resemble them are not."""

import pytest

TABLE = "city,day,net\nUlm,2024-03-23,1.50\nRom,2024-03-04,7.25\n"


@pytest.mark.parametrize(
    "titles",
    [
        "Sales report, March 2024\n",
        "Sales report, all shops, final\n\n",
        "Sales report, all shops, March 2024\n",
        "Account,123\n",
        "Account,123,EUR,open,main\n\n",
        pytest.param("sensor: 7\n" * 45, id="many"),
    ],
)
def test_titles_of_any_width_are_skipped(read, titles):
    table = read(titles + TABLE)
    assert (table.names, table.values) == (["city", "day", "net"], ["Ulm", "Rom"])
    assert "as a title" in table.notices


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_one_word_title_above_two_columns_of_text(read, delimiter):
    table = read("Customers\nname,city\nAl,Ulm\nBo,Rom\n".replace(",", delimiter))
    assert table.rows == [["Al", "Ulm"], ["Bo", "Rom"]]


@pytest.mark.parametrize(
    "top", ["Report\nk,2024-01-01,2024-02-01\n", "Report,,\n2022,2023,2024\n", "Report\n\nsize,38,40\n"]
)
def test_a_title_above_names_that_are_numbers_or_dates(read, top):
    assert read(top + "1,2,3\n4,5,6\n").rows == [["1", "2", "3"], ["4", "5", "6"]]


@pytest.mark.parametrize("content", ["a;b\n1;2;3\n", "a\tb\n1\n"])
def test_a_file_with_only_ragged_rows_is_not_one_column(read, content):
    assert read.refusal(content).startswith("t.csv:2: a ragged row")


def test_a_title_above_one_column(read):
    assert read("Monthly report\n\nnet\n1\n2\n").values == ["1", "2"]


@pytest.mark.parametrize(
    "content",
    [
        ",,v\na,x,p\na,y,q\n",
        "name,,,n\nann,x,y,none\nbob,y,z,3\n",
        "name,,n\nann,,1\nbob,x,absent\ncy,y,2\ndi,z,3\n",
        "name, n\nann,absent\nbob,3\n",
        "full name,\nx,\ny,see me\nz,\nw,\n",
        "name,city,\na,x,\n\nb,y,moved\nc,z,\n",
        "name,,n\nann,,1\n\nbob,x,absent\nc,y,2\n",
        ",a,b\n\nr1,x,y\nr2,p,q\n",
        "Name:,City\nann,x\nbob,y\n",
        "tag\nred\nblue\nx;y;z\np;q;r\n",
        "code\nA\nB\nC;x\nD;1\n",
        "tag\nred\n\ngreen;teal\n\n",
        "city, since\n\nRome,2021\nUlm,2020\n",
        "tags\na;b\nc;d\ne;f\n",
        "name,stations\nShell,1\nBP,2\nTotal,3\n",
        "item,due\nsubtotal,10\ntax,2\ntotal,12\n",
    ],
)
def test_a_regular_table_keeps_every_row(read, content):
    assert len(read(content).rows) == len([line for line in content.splitlines() if line]) - 1


@pytest.mark.parametrize(
    "content", ["tag\nred\nblue\nx,y\np,q\n", "a,b\nx,y\nq,r\nx,y,z\np,q,1\n", "a,b,c\n1,2,3\n\nx,y\n4,5\n6,7\n"]
)
def test_ragged_rows_do_not_make_titles_of_the_rows_above(read, content):
    assert read.refusal(content).startswith("t.csv:4: a ragged row")


def test_a_total_that_could_be_a_row_is_skipped_only_on_request(read):
    content = "city,net\nUlm,1\nRom,2\nTotal,3\n"
    assert "keep_total = false" in read(content).notices
    assert read(content, keep_total=False).values == ["Ulm", "Rom"]
    assert read("city,shop,net\nUlm,a,1\nRom,b,2\nTotal,,3\n").values == ["Ulm", "Rom"]


@pytest.mark.parametrize("names", ["Id,Response,Response,Other", ",Response,Red,Blue"])
def test_a_row_of_questions_is_no_title(read, names):
    table = read(f"Id,Your age?,Your colour?,\n{names}\n1,30,x,y\n2,40,x,y\n")
    assert table.names[:3] == ["Id", "Your age?", "Your colour?"]


def test_a_title_that_could_be_the_header_is_a_question(read):
    content = "Name,\nAnn,x\nBob,y\nCy,z\n"
    assert "skip = 1 if it is a title, or skip = 0" in read.refusal(content)
    assert read(content, skip=0).values == ["Ann", "Bob", "Cy"]
    assert read("Customers,\n,\nname,city\nAl,Ulm\n").names == ["name", "city"]
