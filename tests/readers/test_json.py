import pytest

LINES = '{"id": 1, "name": "Zoë"}\n{"name": "Al", "id": 2}\n'
LIST = '[\n  {"id": 1,\n   "name": "Zoë"},\n  {"id": 2, "name": "Al"}\n]'


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("t.ndjson", LINES),
        ("t.jsonl", "\ufeff" + LINES.replace("\n", "\r\n\r\n")),
        ("t.jsonl", LINES.replace("\n", "\r")),
        ("t.jsonl", LIST),
        ("t.json", LINES),
        ("t.json", LINES.replace(", ", ",\n")),
        ("t.json", LIST),
        ("t.json", LIST.encode("utf-16")),
        ("t.json", LIST.encode("cp1252")),
        ("t.json", f'{{"people": {LIST}}}'),
        ("t.json", f'{{"meta": [{{"name": "id"}}], "data": {LIST}, "rows": 2}}'),
        ("t.json", '[{"id": 1, "name": "Zoë"}]\n[{"ID": 2, "Name": "Al"}]'),
        ("export", LINES),
    ],
)
def test_every_layout_gives_the_same_table(read, path, content):
    table = read(content, path)
    assert (table.names, table.rows) == (["id", "name"], [["1", "Zoë"], ["2", "Al"]])
    assert table.scan.standalone is None or table.fetch(table.scan.standalone) == table.rows


def column(read, values, **keys):
    return read("".join(f'{{"v": {value}}}\n' for value in values), "t.ndjson", **keys)


@pytest.mark.parametrize(
    ("written", "type_name", "values"),
    [
        (["1.10", "2", "null"], "DECIMAL(20,2)", ["1.10", "2.00", None]),
        (["0.1234567890123456789012"], "DECIMAL(38,22)", ["0.1234567890123456789012"]),
        (["123456789012345678901234567890"], "DECIMAL(38,0)", ["123456789012345678901234567890"]),
        (["1e2", "1E-2"], "DECIMAL(20,2)", ["100.00", "0.01"]),
        (["NaN", "1.5"], "DOUBLE", ["nan", "1.5"]),
        (["1e400"], "VARCHAR", ["1e400"]),
        (['"12"', '"true"', '""', '":1.0,"'], "VARCHAR", ["12", "true", "", ":1.0,"]),
        (['"2024-01-05T10:00:00"'], "TIMESTAMP", ["2024-01-05 10:00:00"]),
        (["true", "null"], "BOOLEAN", ["true", None]),
        (["1.50", '"x"', "true"], "VARCHAR", ["1.50", "x", "true"]),
        (["1.50", '[1.0, {"a": "b"}]'], "JSON", ["1.50", '[1.0,{"a":"b"}]']),
        (["[1, 2.50]", "[]"], "DECIMAL(20,2)[]", ["[1.00, 2.50]", "[]"]),
        (['{"a": 1}', "{}", "null"], "STRUCT(a BIGINT)", ["{'a': 1}", "{'a': NULL}", None]),
        (['[{"a": 0.1234567890123456789}]'], "STRUCT(a DECIMAL(37,19))[]", ["[{'a': 0.1234567890123456789}]"]),
        (['{"a": 1, "A": 2}'], "JSON", ['{"a":1,"A":2}']),
    ],
)
def test_values_keep_their_type_and_every_digit(read, written, type_name, values):
    table = column(read, written)
    assert (table.types, table.values) == ([type_name], values)


@pytest.mark.parametrize(
    ("type_name", "written", "value"),
    [
        ("BIGINT", '"7"', "7"),
        ("VARCHAR", '{"a": 1.10}', '{"a":1.10}'),
        ("JSON", '"x"', '"x"'),
        ("VARCHAR[]", '[1.50, "x"]', "[1.50, x]"),
        ("DATE[]", '["2024-01-05"]', "[2024-01-05]"),
        ("STRUCT(t TIMESTAMP, n DOUBLE)", '{"T": "2024-01-05T10:00:00"}', "{'t': '2024-01-05 10:00:00', 'n': NULL}"),
        ("STRUCT(n DOUBLE)", "{}", "{'n': NULL}"),
        ("MAP(VARCHAR, INTEGER)", '{"k": 1}', "{k=1}"),
    ],
)
def test_declared_types(read, type_name, written, value):
    assert column(read, [written], columns={"v": type_name}).values == [value]


@pytest.mark.parametrize(
    ("type_name", "written"),
    [("BIGINT", "1.7"), ("BIGINT", "[1]"), ("INTEGER[]", "[1.5]"), ("STRUCT(a INTEGER)", '{"b": 1}')],
)
def test_a_declared_type_loses_nothing(read, type_name, written):
    message = read.refusal(f'{{}}\n\n{{"v": {written}}}', "t.ndjson", columns={"v": type_name})
    assert message.startswith("t.ndjson:3:") and "does not fit" in message


def test_a_late_key_is_a_column(read):
    table = read('{"qty": 2}\n' * 30_000 + '{"qty": 0.4, "note": "late"}', "t.ndjson")
    assert (table.names, table.rows[-1]) == (["qty", "note"], ["0.4", "late"])


def test_odd_keys(read):
    table = read('{"a": 1, "A": 2, "": 3, "x/\'\\"": 4, "json": 5}', "t.ndjson")
    assert (table.names, table.rows) == (["a", "A_2", "column3", "x/'\"", "json"], [["1", "2", "3", "4", "5"]])


def test_an_object_with_other_data_beside_its_list_is_one_row(read):
    assert read('{"id": 1, "items": [{"n": 1}, {"n": 2}]}', "t.json").names == ["id", "items"]
    assert read('{"items": [{"n": 1}]}', "t.ndjson").names == ["items"]


@pytest.mark.parametrize(
    ("path", "content", "start"),
    [
        ("t.ndjson", '{"a": 1}\n{"a": 1, "a": 2}', "t.ndjson:2: an object has the key 'a' twice"),
        ("t.ndjson", '{"a": [{"x": 1, "x": 2}]}', "t.ndjson:1: an object has the key 'x' twice"),
        ("t.ndjson", '{"": 1, "": 2}', "t.ndjson:1: an object has the key '' twice"),
        ("t.ndjson", '{"a": 1}\n\n{"a": \n', "t.ndjson:3: not valid JSON"),
        ("t.ndjson", '{"a": "\\ud800"}', "t.ndjson:1: not valid JSON"),
        ("t.ndjson", '{"a": 1}\nnull', "t.ndjson:2: a row must be a JSON object"),
        ("t.json", "[1, 2]", "t.json:1: a row must be a JSON object"),
        ("t.json", '[{"a": 1},\n{"a": 2},', "t.json:2: not valid JSON: the file ends"),
        ("t.json", '[{"a": 1},\n{"a": 2', "t.json:2: the JSON is cut short"),
        ("t.json", '[{"a": 1},\n{"a":\n oops}]', "t.json:3: not valid JSON"),
        ("t.json", "[]", "t.json: the file is empty"),
        pytest.param(
            "t.ndjson", '{"a":' + "[" * 10**5 + "]" * 10**5 + "}", "t.ndjson:1: the JSON is nested", id="deep"
        ),
    ],
)
def test_bad_json_is_refused_with_its_line(read, path, content, start):
    assert read.refusal(content, path).startswith(start)


def test_deep_values_stay_json(read):
    text = "[" * 60 + "1" + "]" * 60
    table = column(read, [text])
    assert (table.types, table.values) == (["JSON" + "[]" * 6], [text])


def test_bad_lines_can_be_set_aside(read):
    table = read('{"a": 1}\n[1]\n{"a":\n{"a": "x"}\n{"a": 5}', "t.ndjson", on_error="reject", columns={"a": "BIGINT"})
    assert table.values == ["1", "5"]
    assert [reject[1:3] for reject in table.rejects] == [["2", "[1]"], ["3", '{"a":'], ["4", '{"a": "x"}']]


def test_amounts_in_quotes_stay_text_with_a_notice(read):
    table = column(read, ['"51.95"', '"7"'])
    assert (table.types, "its numbers are in quotes" in table.notices) == (["VARCHAR"], True)


@pytest.mark.parametrize("written", ["[1, true]", '{"a": true}', '{"a": "007"}', '[{"a": [false]}]'])
def test_only_numbers_are_numbers_at_any_depth(read, written):
    types = {
        "[1": ["BIGINT[]", "DOUBLE[]"],
        '{"': ["STRUCT(a BIGINT)", "MAP(VARCHAR, INTEGER)"],
        "[{": ["STRUCT(a INT[])[]"],
    }
    for type_name in types[written[:2]]:
        assert "does not fit" in read.refusal(f'{{"v": {written}}}', "t.ndjson", columns={"v": type_name})


def test_an_offset_inside_a_struct_is_not_dropped(read):
    content = '{"v": {"t": "2024-01-05T10:00:00+02:00"}}'
    assert "does not fit" in read.refusal(content, "t.ndjson", columns={"v": "STRUCT(t TIMESTAMP)"})


def test_a_list_beside_other_data_drops_none_of_it(read):
    assert read('{"data": [{"n": 1}], "meta": {"page": 2}}', "t.json").names == ["data", "meta"]


@pytest.mark.parametrize("where", ["true", "false"])
def test_a_result_in_json_is_read_with_its_own_types(lab, where):
    cells = "'2024-01-05' AS text, 1::INTEGER AS i, 1.5::DOUBLE AS f, NULL::DATE AS d, [TIMESTAMPTZ '2024-01-05 10:00:00Z'] AS l"
    lab.pipeline("p", f'steps = [{{ name = "s", sql = "SELECT {cells} WHERE {where}" }}]')
    lab.cli("run", "p", "--out", "o.json")
    lab.write("sources/o.toml", 'path = "o.json"')
    back = lab.cli("run", "o", "--format", "json")
    assert (back.stdout, back.stderr) == (lab.read("o.json"), "")


def test_a_new_key_in_each_row(read):
    table = read("".join(f'{{"k{at}": {at}.5}}\n' for at in range(150)), "t.ndjson")
    assert [row[at] for at, row in enumerate(table.rows)] == [f"{at}.5" for at in range(150)]


def test_each_value_inside_lists_and_objects_gets_its_own_type(read):
    first = '{"a": {"n": 1, "rows": [{"x": [[1], [2]], "y": 0.5}]}, "b": [], "c": {"n": 1.50}}\n'
    table = read(first * 200 + '{"a": {"rows": [{"x": [null, [2.25]]}, {"y": 1}]}, "b": [7, 8, 9]}\n', "t.ndjson")
    assert table.types == [
        'STRUCT(n BIGINT, "rows" STRUCT(x DECIMAL(20,2)[][], y DECIMAL(19,1))[])',
        "BIGINT[]",
        "STRUCT(n DECIMAL(20,2))",
    ]
    assert table.rows[-1][1] == "[7, 8, 9]" and "[NULL, [2.25]]" in table.rows[-1][0]
