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


def test_a_title_above_one_column(read):
    assert read("Monthly report\n\nnet\n1\n2\n").values == ["1", "2"]


@pytest.mark.parametrize(
    "content",
    [
        ",,v\na,x,p\na,y,q\n",
        "name,,,n\nann,x,y,none\nbob,y,z,3\n",
        "name,,n\nann,,1\nbob,x,absent\ncy,y,2\ndi,z,3\n",
        "name, n\nann,absent\nbob,3\n",
        "tag\nred\nblue\nx;y;z\np;q;r\n",
        "code\nA\nB\nC;x\nD;1\n",
        "tags\na;b\nc;d\ne;f\n",
        "name,stations\nShell,1\nBP,2\nTotal,3\n",
        "item,due\nsubtotal,10\ntax,2\ntotal,12\n",
    ],
)
def test_a_regular_table_keeps_every_row(read, content):
    assert len(read(content).rows) == content.count("\n") - 1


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
