import pytest

from flowlets.model.errors import Ambiguous

INSTANT = "TIMESTAMP WITH TIME ZONE"
MANY = 3_100  # more rows than the first look at a file takes in


@pytest.mark.parametrize(
    ("written", "type_name", "values"),
    [
        (["1", "-2"], "BIGINT", ["1", "-2"]),
        (["1.5", "2", ".25"], "DECIMAL(20,2)", ["1.50", "2.00", "0.25"]),
        (["1234567890123456789.5"], "DECIMAL(38,1)", ["1234567890123456789.5"]),
        (["1.005"], "DECIMAL(21,3)", ["1.005"]),
        (["89440000000000000011"], "DECIMAL(38,0)", ["89440000000000000011"]),
        (["0.1234567890123456789"], "DECIMAL(37,19)", ["0.1234567890123456789"]),
        (["0.30000000000000004", "1.5"], "DOUBLE", ["0.30000000000000004", "1.5"]),
        (["1e-5", "1.5E+3"], "DECIMAL(23,5)", ["0.00001", "1500.00000"]),
        (["1,234.5", "12,34,567.0"], "DECIMAL(19,1)", ["1234.5", "1234567.0"]),
        (["1.234,5"], "DECIMAL(19,1)", ["1234.5"]),
        (["1\u202f234,5", "−2"], "DECIMAL(19,1)", ["1234.5", "-2.0"]),
        (["1'234.5"], "DECIMAL(19,1)", ["1234.5"]),
        (["+4", "-3"], "BIGINT", ["4", "-3"]),
        (["+1.5"], "DECIMAL(19,1)", ["1.5"]),
        ([" 7 ", ""], "BIGINT", ["7", None]),
        (["TRUE", "False"], "BOOLEAN", ["true", "false"]),
        (["2024-01-05", "2024-01-05 10:00"], "TIMESTAMP", ["2024-01-05 00:00:00", "2024-01-05 10:00:00"]),
        (["2024-01-05T10:00:00.123456789"], "TIMESTAMP_NS", ["2024-01-05 10:00:00.123456789"]),
        (["2024-01-05T10:00:00+0530"], INSTANT, ["2024-01-05 04:30:00+00"]),
        (["Fri, 05 Jan 2024 10:00:00 GMT"], INSTANT, ["2024-01-05 10:00:00+00"]),
        (["05/Jan/2024:10:00:00 +0100"], INSTANT, ["2024-01-05 09:00:00+00"]),
        (["1/13/2024 1:05 PM", "2/1/2024 12:00 AM"], "TIMESTAMP", ["2024-01-13 13:05:00", "2024-02-01 00:00:00"]),
        (["05/04/2024", "13/04/2024"], "DATE", ["2024-04-05", "2024-04-13"]),
        (["05/05/2024"], "DATE", ["2024-05-05"]),
    ],
)
def test_a_column_takes_the_type_of_all_its_values(read, written, type_name, values):
    table = read.column(written)
    assert (table.types[0], table.values) == (type_name, values)


@pytest.mark.parametrize(
    "written",
    ["2024/1/5", "05.01.2024", "5 Jan 2024", "January 5, 2024", "05-JAN-2024", "05JAN2024", "2024年1月5日"],
)
def test_date_spellings(read, written):
    assert read.column([written]).values == ["2024-01-05"]


@pytest.mark.parametrize(
    "written",
    [
        ["007", "7"],
        ["1E5", "7"],
        ["NO", "YES"],
        ["t", "f"],
        ["+4930123"],
        ["+49", "+1"],
        ["+1.5551234567"],
        ["12-03-04"],
        ["NA", "1"],
        ["NaN", "1.5"],
        ["1_000", "0x10"],
        ["192.168.100.200"],
        ["9" * 39],
        ["2024-02-30"],
        ["2024-01-01", "infinity"],
        ["13/01/2024", "01/13/2024"],
        ["2024-01-01T10:00:00Z", "2024-01-01 10:00:00"],
        ["2024-01-01T10:00:00.123456789Z"],
    ],
)
def test_what_a_type_would_change_stays_text(read, written):
    table = read.column(written)
    assert (table.types[0], table.values) == ("VARCHAR", written)


@pytest.mark.parametrize(
    ("usual", "late", "type_name", "value"),
    [
        ("2", "0.4", "DECIMAL(19,1)", "0.4"),
        ("2.5", "0.125", "DECIMAL(21,3)", "0.125"),
        ("2", "9223372036854775808", "DECIMAL(38,0)", "9223372036854775808"),
        ("2.5", "1234567890123456789.5", "DECIMAL(38,1)", "1234567890123456789.5"),
        ("2", "007", "VARCHAR", "007"),
        ("1234567890123456789", "+4930123", "VARCHAR", "+4930123"),
        ("2024-01-05", "2024-01-05 10:00:00", "TIMESTAMP", "2024-01-05 10:00:00"),
        ("2024-01-05", "infinity", "VARCHAR", "infinity"),
        ("2024-01-05 10:00:00", "2024-01-05 10:00:00+02", "VARCHAR", "2024-01-05 10:00:00+02"),
        ("05/04/2024", "05/13/2024", "DATE", "2024-05-13"),
        ("1/13/2024 1:05 PM", "1/13/2024 0:05:01.5", "TIMESTAMP", "2024-01-13 00:05:01.5"),
        ("0.30000000000000004", "0.1234567890123456789", "DECIMAL(37,19)", "0.1234567890123456789"),
        ("0.30000000000000004", "nan", "VARCHAR", "nan"),
        ("true", "yes", "VARCHAR", "yes"),
        ("", "5", "BIGINT", "5"),
    ],
)
def test_a_late_value_counts_as_much_as_the_first(read, usual, late, type_name, value):
    table = read.column([usual] * MANY + [late])
    assert (table.types[0], table.values[-1], len(table.rows)) == (type_name, value, MANY + 1)


def test_a_notice_names_the_first_stray_value(read):
    notices = read.column(["1"] * MANY + ["n/a", "?"]).notices
    assert f"t.csv:{MANY + 2}: the column 'v' stays text: 'n/a' is not a number, like 1 other value" in notices


def test_a_column_with_no_values_has_no_type_and_suits_any_use(lab):
    lab.table("t", "k,early,late\na,10,NA\nb,9,\n", 'nulls = ["NA"]')
    lab.ops('{ op = "unpivot", keep = ["k"], name = "week", value = "rank" }, { op = "sort", order_by = ["rank"] }')
    assert [row[2] for row in lab.rows("run", "p")[1:]] == [9, 10, None, None]


def test_many_nulls_keep_the_order_of_the_rows(read):
    table = read.column([*map(str, range(MANY)), " NA "], nulls=["NA", "N/A", "-", "?", "none", "null"])
    assert table.values == [*map(str, range(MANY)), None]


@pytest.mark.parametrize(
    ("content", "key", "readings"),
    [
        ("v\n05/04/2024\n", "date_format", {"%d/%m/%Y": "2024-04-05", "%m/%d/%Y": "2024-05-04"}),
        ("v;n\n1,234;x\n", "decimal", {".": "1234", ",": "1.234"}),
        ("v,a;b\n1,2;3\n", "delimiter", {",": "1", ";": "1,2"}),
    ],
)
def test_an_ambiguous_file_offers_the_choices_that_settle_it(read, content, key, readings):
    with pytest.raises(Ambiguous) as caught:
        read(content)
    assert (caught.value.key, list(caught.value.choices)) == (key, list(readings))
    assert key in caught.value.fix
    if key != "delimiter":
        assert {choice: read(content, **{key: choice}).values[0] for choice in readings} == readings


def test_the_rest_of_the_file_shows_what_a_point_means(read):
    assert read("a;b\n1.234;2,5\n").rows == [["1234", "2.5"]]
    assert read("a;b\n1.234;2.5\n").rows == [["1.234", "2.5"]]
    late = read("a;b\n" + "1;2,5\n" * MANY + "1.234;1\n", columns={"a": "DECIMAL(18,3)"})
    assert late.values[-1] == "1234.000"


@pytest.mark.parametrize(
    ("type_name", "written", "value"),
    [
        ("VARCHAR", "007", "007"),
        ("BIGINT", "12.0", "12"),
        ("DECIMAL(5,1)", "1.50", "1.5"),
        ("DOUBLE", "NaN", "nan"),
        ("HUGEINT", str(2**126), str(2**126)),
        ("BOOLEAN", "yes", "true"),
        ("DATE", "2024-01-05 00:00:00", "2024-01-05"),
        ("TIMESTAMP", "2024-01-05T10:00:00Z", "2024-01-05 10:00:00"),
        ("TIME", "10:05", "10:05:00"),
        ("INTEGER[]", "[1, 2]", "[1, 2]"),
    ],
)
def test_a_declared_type_takes_what_it_can_hold(read, type_name, written, value):
    assert read.column([written], columns={"v": type_name}).values == [value]


@pytest.mark.parametrize(
    ("type_name", "fitting", "written"),
    [
        ("BIGINT", "1", "1.7"),
        ("TINYINT", "1", "300"),
        ("BIGINT", "73100", "00731"),
        ("DOUBLE", "1.5", "01.5"),
        ("TIMESTAMP", "2024-01-05 10:00:00", "2024-01-05 10:00:00+02"),
        ("DECIMAL(5,1)", "1", "1.55"),
        ("DOUBLE", "1", "9007199254740993"),
        ("DOUBLE", "1", "1e999"),
        ("DATE", "2024-01-05", "2024-01-05 10:00:00"),
        ("TIMESTAMP", "2024-01-05", "2024-01-05 10:00:00.1234567"),
        ("INTEGER[]", "[1]", "[1.5]"),
    ],
)
def test_a_declared_type_never_rounds(read, type_name, fitting, written):
    message = read.refusal("v\n" + f"{fitting}\n" * MANY + written, columns={"v": type_name})
    assert message.startswith(f"t.csv:{MANY + 2}: '{written}' in the column 'v' does not fit")


def test_date_format(read):
    assert read.column(["05/04/24"], date_format="%d/%m/%y").values == ["2024-04-05"]
    assert read("a,b\n20240105,12345678\n", date_format="%Y%m%d").rows == [["2024-01-05", "12345678"]]
    assert "date_format" in read.column(["05/13/2024"], date_format="%d/%m/%Y").notices
    assert "not a strptime format" in read.refusal("a\n1\n", date_format="%Q")


def test_a_mistake_in_columns_names_the_nearest(read):
    assert "did you mean 'qty'?" in read.refusal("qty\n1\n", columns={"qti": "BIGINT"})
    assert "did you mean 'BIGINT'?" in read.refusal("qty\n1\n", columns={"qty": "BIGNIT"})


@pytest.mark.parametrize(
    "written", ["3 Sept 2024", "3 September 2024", "3. 9. 2024", "2024. 09. 03.", "2024년 9월 3일"]
)
def test_dates_of_other_locales(read, written):
    assert read.column([written]).values == ["2024-09-03"]


def test_decimal_commas_between_commas_settle_a_point(read):
    assert read('a,b\n1.005,"2,50"\n').rows == [["1005", "2.50"]]
    assert read("id,kg\n12.345.678,1.005\n").rows[0][1] == "1.005"


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["$1,250.00", "($30.50)", "-$4", "$-4", "7"], ["1250.00", "-30.50", "-4.00", "-4.00", "7.00"]),
        (["1.250,00 €", "30,50-", "(1,5)", "12 000"], ["1250.00", "-30.50", "-1.50", "12000.00"]),
        (["CHF 1'250.5", "1e2"], ["1250.50", "100.00"]),
        (["$1,250"], ["1250.00"]),
    ],
)
def test_a_declared_decimal_takes_money_as_people_write_it(read, written, values):
    table = read.column(["1"] * MANY + written, columns={"v": "DECIMAL(18,2)"})
    assert table.values[MANY:] == values


@pytest.mark.parametrize("written", ["5%", "1.250,-", "(-5)", "SKU 12", "$1.005,5.5", "12 CR", "$007"])
def test_what_is_no_amount(read, written):
    assert "does not fit" in read.refusal(f'v,n\n1.5,1\n"{written}",1\n', columns={"v": "DECIMAL(18,2)"})


def test_currencies_do_not_mix(read, lab):
    assert "mixes currencies, as in '$5' and '€6'" in read.refusal("v\n$5\n7\n€6\n", columns={"v": "BIGINT"})
    table = read("v\n$5\n7\n€6\n", on_error="reject", columns={"v": {"type": "BIGINT", "currency": "$"}})
    assert (table.values, len(table.rejects)) == (["5", "7"], 1)
    lab.write("sources/e.toml", '# kept\n[columns]\nv = "BIGINT"\n')
    assert "currency" in lab.cli("ingest", "e", "-", input="v\n$5\n").stderr
    assert "the column's currency is $" in lab.cli("ingest", "e", "-", input="v\n£5\n", status=1).stderr
    assert lab.read("sources/e.toml").startswith("# kept")


def test_a_declared_date_takes_mixed_spellings_but_one_order(read):
    written = ["2024-04-05", "5 Apr 2024", "05/04/2024", "13/04/2024"]
    assert read.column(written, columns={"v": "DATE"}).values == ["2024-04-05"] * 3 + ["2024-04-13"]
    assert "ambiguous" in read.refusal("v\n2024-04-05\n05/04/2024\n", columns={"v": "DATE"})
    both = "v\n13/04/2024\n14/04/2024\n04/13/2024\n05/04/2024\n"
    assert "ambiguous" in read.refusal(both, columns={"v": "DATE"}, on_error="reject")


def test_zones_in_a_declared_instant(lab):
    lab.write("flowlets.toml", 'format = 1\ntimezone = "Europe/London"')
    declared = 'columns = { v = "TIMESTAMPTZ" }'
    lab.table("t", "v\n2024-07-20 03:00:00 BST\n2024-07-20 03:00 CEST\n2024-10-27 01:30\n", declared)
    result = lab.cli("run", "t", "--format", "csv")
    assert result.stdout == "v\n2024-07-20 03:00:00+01\n2024-07-20 02:00:00+01\n2024-10-27 01:30:00+00\n"
    assert "happens twice in Europe/London" in result.stderr
    for text, says in [("2024-07-20 03:00:00 IST", "several meanings"), ("2024-03-31 01:30:00", "no such time")]:
        lab.table("t", f"v\n{text}\n", declared)
        assert says in lab.fails("run", "t")
    lab.table("t", "v\n20.07.24 03:00 BST\n", 'date_format = "%d.%m.%y %H:%M %Z"')
    assert lab.csv("run", "t") == "v\n2024-07-20 03:00:00+01"


def test_a_column_has_its_own_settings(read):
    columns = {
        "m": {"zeros": "drop"},
        "n": {"nulls": ["n/a"], "description": "A score."},
        "us": {"format": "%m/%d/%Y"},
        "t": {"type": "TIME", "format": "%I.%M %p"},
        "p": {"decimal": ","},
    }
    content = "m;n;s;us;uk;t;p;q\n01;n/a;n/a;05/04/2024;05/04/2024;1.05 PM;1.250;1.250\n2;5;-;;;;;\n"
    table = read(content, columns=columns, nulls=["-"], date_format="%d/%m/%Y", decimal=".")
    assert table.rows[0] == ["1", None, "n/a", "2024-05-04", "2024-04-05", "13:05:00", "1250", "1.250"]
    assert table.rows[1][:3] == ["2", "5", None]
    assert "unknown key 'tipe'" in read.refusal(content, columns={"m": {"tipe": "BIGINT"}})


@pytest.mark.parametrize("content", ["v;n\n12.500;a\n980;b\n", "v;n\n1.204;a\n", "v\tn\n12.500\ta\n980\tb\n"])
def test_a_point_that_may_stand_between_thousands_is_a_question(read, content):
    assert 'decimal = ","' in read.refusal(content)
    assert read(content.replace("\n", "\n0.5;c\n".replace(";", content[1]), 1)).types[0] == "DECIMAL(21,3)"


def test_texts_that_become_one_number_get_a_notice(read):
    notices = read.column(["3.1", *["2.25"] * MANY, "3.10"]).scan.notices
    assert "'3.1' and '3.10' in the column 'v' are one number" in notices[0]
    assert notices[0].keys == {"columns": {"v": {"type": "VARCHAR"}}}
    assert read.column(["3.1", "3.20", "4.0", "5"]).notices == ""
    assert "'205,310,412' in the column 'v' is read as one number" in read.column(["205,310,412", "7"]).notices
