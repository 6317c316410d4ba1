"""No op changes a value in order to give it a type."""

from decimal import Decimal

import pytest


def cast(lab, texts, to, more=', on_error = "null"', zone="UTC"):
    lab.write("flowlets.toml", f'format = 1\ntimezone = "{zone}"')
    lab.table("t", "v,n\n" + "".join(f'"{text}",1\n' for text in texts), 'columns = { v = "VARCHAR" }')
    lab.ops(f'{{ op = "cast", column = "v", to = "{to}"{more} }}, {{ op = "cast", column = "v", to = "VARCHAR" }}')


def values(lab):
    return [row[0] for row in lab.rows("run", "p")[1:]]


@pytest.mark.parametrize(
    ("to", "more", "pairs"),
    [
        ("DECIMAL(18,2)", "", {"$1,250.00": "1250.00", "($30.50)": "-30.50", "30.5-": "-30.50", "-$4": "-4.00"}),
        ("DECIMAL(18,2)", "", {"007": "7.00", " 1 000.5 ": "1000.50", "1e2": "100.00", "1.005": None, "5%": None}),
        ("DECIMAL(18,2)", "", {"12,50": None, "(-3)": None, "SKU 12": None, "1,23,4": None, "12 EUR": "12.00"}),
        ("DECIMAL(18,2)", ', decimal = ","', {"1.250 €": "1250.00", "30,50-": "-30.50", "1.5": None, "7": "7.00"}),
        ("DOUBLE", "", {"1,234.5": "1234.5", "NaN": "nan", "1e999": None, "9007199254740993": None}),
        ("DATE", "", {"25 Jan 2024": "2024-01-25", "25.01.2024": None, "2024/1/5": "2024-01-05"}),
        ("DATE", "", {"05/04/2024": None, "2024-01-05 10:00": "2024-01-05", "Sept 3, 2024": "2024-09-03"}),
        ("TIMESTAMP", "", {"2024-01-05T10:00:00Z": "2024-01-05 10:00:00", "2024-01-05 10:00:00+02": None}),
        ("TIMESTAMP", "", {"Jan 5, 2024 1:05 PM": "2024-01-05 13:05:00", "2024-01-05 10:00:00.1234567": None}),
        ("TIMESTAMPTZ", "", {"2024-07-05 10:00:00 CET": "2024-07-05 09:00:00+00", "2024-07-05 10:00:00 BST": None}),
        ("BIGINT[]", "", {"[1, 02]": "[1, 2]", "[1.5]": None, "[true]": None}),
    ],
)
def test_cast_reads_what_loses_nothing(lab, to, more, pairs):
    cast(lab, pairs, to, f', on_error = "null"{more}')
    assert dict(zip(pairs, values(lab), strict=True)) == pairs


@pytest.mark.parametrize("format", ["", ', format = "%Y-%m-%d %H:%M:%S %Z"'])
def test_a_zone_with_several_meanings_is_the_projects(lab, format):
    cast(lab, ["2024-07-20 03:00:00 IST", "2024-07-20 03:00:00 EDT"], "TIMESTAMPTZ", format, "Asia/Kolkata")
    assert values(lab) == ["2024-07-20 03:00:00+05:30", "2024-07-20 12:30:00+05:30"]
    cast(lab, ["2024-07-20 03:00:00 IST"], "TIMESTAMPTZ", format, "Europe/Berlin")
    assert "IST is unknown, or has several meanings" in lab.fails("run", "p")


@pytest.mark.parametrize("format", ["", ', format = "%Y-%m-%d %H:%M"'])
def test_a_time_that_the_clocks_skip_is_no_instant(lab, format):
    cast(lab, ["2024-03-31 01:30", "2024-03-31 02:30"], "TIMESTAMPTZ", format, "Europe/Berlin")
    assert "'2024-03-31 02:30' in the column 'v' to TIMESTAMPTZ" in lab.fails("run", "p")
    assert "no such time in Europe/Berlin" in lab.fails("run", "p")


def test_a_long_id_and_a_json_true_are_no_numbers_of_another_kind(lab):
    lab.table("t", '{"id": 9007199254740993, "j": true}\n{"id": 4, "j": [1]}\n{"id": 5, "j": 1.5}\n{"id": 6, "j": 2}')
    lab.ops(
        ", ".join(
            f'{{ op = "cast", column = "{c}", to = "{to}", on_error = "null" }}'
            for c, to in [("id", "DOUBLE"), ("j", "INT")]
        )
    )
    assert lab.rows("run", "p")[1:] == [[None, None], [4, None], [5, None], [6, 2]]


@pytest.mark.parametrize(
    ("one", "other", "type_name"),
    [
        ("3::BIGINT", "0.5::DOUBLE", "DOUBLE"),
        ("9007199254740993", "0.5::DOUBLE", "VARCHAR"),
        ("0.1234567890123456789::DECIMAL(38,19)", "0.5::DOUBLE", "VARCHAR"),
        ("[9007199254740993]", "[0.5::DOUBLE]", "VARCHAR[]"),
        (f"{10**37}::DECIMAL(38,0)", "0.25", "VARCHAR"),
        ("7::DECIMAL(38,0)", "0.25", "DECIMAL(38,2)"),
        ("TIMESTAMP_NS '2024-01-05 10:00:00.123456789'", "TIMESTAMPTZ '2024-01-05 10:00:00Z'", "VARCHAR"),
        ("DATE '9999-12-31'", "TIMESTAMP_NS '2024-01-05 10:00:00'", "VARCHAR"),
    ],
)
@pytest.mark.parametrize("op", ['"union", with = "u"', '"unpivot", columns = ["a", "b"], name = "n", value = "v"'])
def test_a_common_type_holds_every_value(lab, op, one, other, type_name):
    first = f"{one} AS v" if "union" in op else f"{one} AS a, {other} AS b"
    lab.pipeline(
        "p",
        f"""steps = [
      {{ name = "u", sql = "SELECT {other} AS v" }},
      {{ name = "t", sql = "SELECT {first}" }},
      {{ name = "s", from = "t", ops = [{{ op = {op} }}] }},
      {{ name = "r", sql = "SELECT typeof(v), cast_to_type(v, {one}) = {one} AS kept FROM s LIMIT 1" }},
    ]""",
    )
    assert lab.rows("run", "p")[1] == [type_name, True]


def test_map_and_fill_keep_a_long_id(lab):
    lab.table("t", "v,n\n0.30000000000000004,1\n,2\n")
    lab.ops('{ op = "fill", columns = ["v"], value = 0 }')
    assert values(lab) == [Decimal("0.30000000000000004"), 0]
    lab.ops(
        '{ op = "fill", columns = ["v"], value = 0 }, { op = "map", column = "v", values = { 0 = 9007199254740993 } }'
    )
    assert values(lab) == ["0.30000000000000004", "9007199254740993"]


def test_strip_accents_changes_latin_and_greek_letters_only(lab):
    pairs = {
        "Łódź ≠ Ørsted": "Lodz ≠ Orsted",
        "cafe\u0301 パン": "cafe パン",
        "Ελλάδα": "Ελλαδα",
        "йод किताब": "йод किताब",
    }
    lab.table("t", "v,n\n" + "".join(f"{text},1\n" for text in pairs) + ",1\n")
    lab.ops('{ op = "text", columns = ["v"], actions = ["strip_accents"] }')
    assert values(lab) == [*pairs.values(), None]


@pytest.mark.parametrize(
    "step",
    [
        """from = "t", ops = [{ op = "derive", column = "h", expr = "date_trunc('hour', ts)" },
           { op = "aggregate", group_by = ["h"], measures = { n = "sum(n)" } }]""",
        '''sql = "SELECT date_trunc('HOUR', ts), sum(n) FROM t GROUP BY date_trunc('HOUR', ts) ORDER BY 1"''',
    ],
)
def test_the_hour_that_repeats_is_two_hours(lab, step):
    lab.write("flowlets.toml", 'format = 1\ntimezone = "Europe/Berlin"')
    lab.table("t", "ts,n\n2024-10-27T00:10:00Z,1\n2024-10-27T00:40:30Z,2\n2024-10-27T01:10:00Z,4\n")
    lab.pipeline("p", f'steps = [{{ name = "s", {step} }}]')
    header, *rows = lab.rows("run", "p")
    assert rows == [["2024-10-27T02:00:00+02:00", 3], ["2024-10-27T02:00:00+01:00", 4]]
    assert "minute" not in header[0]


def test_cast_takes_several_columns_and_rejects_a_row_once(lab):
    lab.table("t", "q1,q2,day\n01,2,5.1.24\nx,y,5.1.24\n3,z,6.1.24\n")
    lab.ops('{ op = "cast", columns = [{ pattern = "^q" }], to = "INTEGER", on_error = "reject" }')
    assert lab.csv("run", "p") == "q1,q2,day\n1,2,5.1.24"
    rejects = lab.rows("run", "p", "--step", "s.rejects")[1:]
    assert [(row[0], row[3][:15]) for row in rejects] == [("x", "cannot cast 'x'"), ("3", "cannot cast 'z'")]
    lab.ops('{ op = "cast", columns = { q1 = "INTEGER", day = "DATE" }, format = "%d.%m.%y", on_error = "null" }')
    assert lab.csv("run", "p") == "q1,q2,day\n1,2,2024-01-05\n,y,2024-01-05\n3,z,2024-01-06"
    lab.ops('{ op = "cast", columns = ["q1"] }')
    assert "needs `to`" in lab.fails("run", "p")


@pytest.mark.parametrize(
    ("texts", "says"),
    [
        (["$5", "7", "€5"], "mixes the currencies $ and €"),
        (["1,005", "7"], "set decimal"),
        (["1.250 €"], "set decimal"),
    ],
)
def test_cast_refuses_what_only_a_guess_could_read(lab, texts, says):
    cast(lab, texts, "DECIMAL(18,3)")
    assert says in lab.fails("run", "p")


def test_a_target_that_casts_text_still_takes_only_new_rows(lab):
    lab.cli("ingest", "t", "-", input='v\n"$1,250"\nx\n')
    lab.ops('{ op = "cast", column = "v", to = "BIGINT", on_error = "null" }')
    lab.cli("materialize", "p", "--to", "amounts")
    assert "append" in lab.cli("status").stdout
    lab.cli("ingest", "t", "-", input='v\n"1,000"\n')
    assert lab.rows("run", "amounts")[1:] == [[1250], [None], [1000]]
    lab.cli("ingest", "t", "-", input="v\n€5\n")
    assert "mixes the currencies" in lab.fails("run", "amounts")
