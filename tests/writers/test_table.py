from flowlets.connectors.writers.table import table_text
from flowlets.model.tables import Column

COLUMNS = (Column("id", "BIGINT"), Column("name", "VARCHAR"), Column("net", "DECIMAL(9,2)"))


def drawn(rows, width=None, lines_per_cell=1):
    return "".join(table_text(COLUMNS, [rows], width, lines_per_cell)).splitlines()


def test_numbers_go_right_and_wide_characters_take_two_cells():
    assert drawn([("1", "東京", "18.50"), ("200", None, "7.25")]) == [
        " id │ name │   net",
        "────┼──────┼──────",
        "  1 │ 東京 │ 18.50",
        "200 │ ∅    │  7.25",
        "(2 rows)",
    ]


def test_a_value_cannot_steer_the_terminal():
    assert drawn([("1", "\x1b[2J\n\u202e", "0")])[2] == r" 1 │ ␛[2J␊\u202e │   0"


def test_text_is_cut_to_the_width_and_a_number_never():
    assert drawn([("1", "a rather long name indeed", "1234567.89")], 30)[2] == " 1 │ a rather lo… │ 1234567.89"


def test_columns_that_do_not_fit_are_counted():
    assert "no room for 1 more column" in drawn([("1", "a rather long name", "1234567.89")], 20)[-1]


def test_messages_wrap():
    assert drawn([("1", "a rather long name", "0")], 22, 5)[2:4] == [" 1 │ a rather    │   0", "   │ long name   │"]
