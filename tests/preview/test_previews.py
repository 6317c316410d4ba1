import pytest

from flowlets.authoring.drafts.draft import INPUT, Draft
from flowlets.connectors.readers import scan
from flowlets.model.errors import Ambiguous, MissingArgument
from flowlets.preview.conditions import conditions_for
from flowlets.preview.errors import NoSteps

POSITIVE = '{ op = "filter", where = "total > 0" }'
DEDUPE = '{ op = "dedupe", columns = ["id"] }'
FLOWLET = """
name = "Above"
params = [{ name = "col", type = "column" }, { name = "least", type = "number", default = 10 }]
ops = [{ op = "filter", where = "${col} > ${least}" }]
"""
FRAGMENT = """
name = "Parts"
inputs = ["raw"]
[[steps]]
name = "size"
route = { branches = { big = "total > 10" }, default = "rest" }
[[steps]]
name = "save"
from = "size.rest"
write = { path = "out/rest.csv" }
events = true
"""


def counts(tallies):
    return {key: tally.rows for key, tally in tallies.items()}


def test_cells_are_what_is_stored(bench):
    rows = bench.preview(Draft("source", "orders", {})).rows
    assert bench.cells(rows, "total", "note")[:3] == [["5.50", "first"], [None, ""], ["12.00", None]]
    assert (rows.basis, rows.count) == ("exact", 5)


@pytest.mark.parametrize(("op", "ids"), [(INPUT, "12334"), (0, "133"), (1, "13"), (None, "13")])
def test_rows_at_each_op(bench, op, ids):
    preview = bench.preview(bench.ops(f"{POSITIVE}, {DEDUPE}"), "s", op)
    assert bench.cells(preview.rows, "id") == [[id] for id in ids]
    assert counts(preview.op_counts) == {("s", INPUT): 5, ("s", 0): 3, ("s", 1): 2}


@pytest.mark.parametrize(
    ("op", "note"),
    [
        (POSITIVE, "1 dropped by NULL"),
        ('{ op = "filter", where = "id > 1" }', ""),
        ('{ op = "join", with = "shops", on = ["shop"] }', "3 multiplied, 1 unmatched"),
        ('{ op = "join", with = "shops", on = ["shop"], how = "full" }', "3 multiplied, 1 unmatched"),
        ('{ op = "join", with = "shops", on = ["shop"], how = "semi" }', ""),
    ],
)
def test_notes_tell_what_a_count_hides(bench, op, note):
    assert bench.preview(bench.ops(op)).op_counts["s", 0].note == note


def test_a_sample_comes_first_and_is_never_a_total(bench, small_samples):
    final = bench.preview(bench.ops(f"{DEDUPE}, {POSITIVE}"))
    shown = list(dict.fromkeys(report.rows for report in bench.reports if report.rows))
    assert [(rows.basis, rows.count) for rows in shown] == [("sample", 1), ("exact", 2)]
    assert all(counts(report.op_counts).items() <= counts(final.op_counts).items() for report in bench.reports)


def test_a_sample_keeps_its_lookups_whole_and_makes_no_checks(bench, small_samples):
    bench.lab.table("names", "id,name\n9,a\n8,b\n7,c\n2,two\n1,one\n")
    final = bench.preview(bench.ops('{ op = "join", with = "names", on = ["id"], expect = "one" }'))
    sample = next(report.rows for report in bench.reports if report.rows)
    assert (sample.basis, bench.cells(sample, "name")) == ("sample", [["one"], ["two"]])
    assert "no match" in final.error.cause


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        ('{ op = "assert", that = "total < 13" }', "assert failed"),
        ('{ op = "cast", column = "note", to = "INTEGER" }', "'first'"),
        ('{ op = "derive", column = "n", expr = "CAST(shop AS INTEGER)" }', "north"),
        ('{ op = "filter", where = "totl > 0" }', "unknown column 'totl'"),
    ],
)
def test_a_error_shows_with_the_rows_that_enter_its_op(bench, op, cause):
    draft = bench.ops(f'{POSITIVE}, {op}, {{ op = "limit", rows = 1 }}')
    for _ in range(2):
        preview = bench.preview(draft)
        assert cause in preview.error.cause
        assert draft.locate(preview.error.place.keys)[:2] == ("s", 1)
        assert (preview.rows.spot.label, preview.rows.count) == ("before op 2", 3)
    earlier = bench.preview(draft, "s", 0)
    assert earlier.error is None and cause in earlier.step_error.cause


def test_a_value_that_fails_below_the_first_page_is_found(bench):
    bench.lab.table("t", "n\n" + "1\n" * 5000 + "x\n")
    preview = bench.preview(bench.ops('{ op = "derive", column = "m", expr = "CAST(n AS INTEGER)" }', "t"))
    assert "'x'" in preview.error.cause and preview.rows.spot.label == "before op 1"


def test_rows_that_a_source_rejects_get_a_notice(bench):
    bench.lab.table("t", "a,b\n1,2\n1,2,3\n4,5\n", 'on_error = "reject"')
    assert bench.preview(bench.ops("", "t")).notices == ("1 row of t rejected: see t.rejects",)


def test_a_flowlet_runs_on_a_trial_source_or_on_made_up_rows(bench):
    draft = bench.draft(FLOWLET, "flowlet")
    assert bench.preview(draft).rows.basis == "made-up"
    assert isinstance(bench.preview(draft.with_trial({"input": "orders"})).error, MissingArgument)
    rows = bench.preview(draft.with_trial({"input": "orders"}, {"col": "total", "gone": 1})).rows
    assert (rows.basis, bench.cells(rows, "total")) == ("exact", [["12.00"], ["13.00"]])
    assert bench.preview(draft.with_trial({"input": "orders"}, {"col": "x"})).error.place.keys == ("ops", 0, "where")


def test_a_flowlet_is_shown_on_its_stored_test_while_that_fits(bench):
    test = '[[tests]]\nname = "t"\nargs = { col = "n" }\ngiven = [{ n = 1 }, { n = 11 }]\nexpect = [{ n = 11 }]'
    draft = bench.draft(FLOWLET + test, "flowlet")
    rows = bench.preview(draft).rows
    assert (rows.basis, bench.cells(rows)) == ("made-up", [["11"]])
    assert bench.preview(draft.with_op("flowlet", 1, {"op": "sort", "order_by": ["other"]})).error is None


def test_a_table_param_is_a_stream_of_its_own(bench):
    params = 'params = [{ name = "with", type = "table" }]'
    draft = bench.draft(
        f'name = "J"\n{params}\nops = [{{ op = "join", with = "${{with}}", on = ["shop"] }}]', "flowlet"
    )
    assert bench.preview(draft, stream="${with}").rows.basis == "made-up"
    assert bench.preview(draft.with_trial({"input": "orders"}, {"with": "shops"})).stream_counts["${with}"].rows == 3


def test_the_head_of_a_big_text_file_shows_before_it_is_parsed(bench, monkeypatch):
    monkeypatch.setattr(scan, "_QUICK_BYTES", 0)
    draft = bench.ops(POSITIVE)
    final = bench.preview(draft)
    assert list(dict.fromkeys(report.rows.basis for report in bench.reports if report.rows)) == ["sample", "exact"]
    early = [report for report in bench.reports if report.rows and report.rows.basis == "sample"]
    assert not any(tally.exact for report in early[:1] for tally in report.op_counts.values())
    assert final.op_counts["s", 0] == (3, True, "1 dropped by NULL")
    bench.preview(draft)
    assert {report.rows.basis for report in bench.reports} == {"exact"}


def test_every_stream_of_a_fragment_is_counted_and_nothing_is_written(bench):
    bench.lab.save(FRAGMENT)
    own = {"size.big": 2, "size.rest": 3, "save": 3, "save.events": 1}
    authored = bench.preview(bench.draft(FRAGMENT, "fragment").with_trial({"raw": "orders"}))
    assert counts(authored.stream_counts) == {"raw": 5, **own}
    draft = bench.draft('[[steps]]\nname = "f"\nfrom = "orders"\nfragment = { name = "parts", version = 1 }')
    used = bench.preview(draft, "f", stream="f.size.rest")
    assert bench.cells(used.rows, "id") == [["1"], ["2"], ["4"]]
    assert counts(used.stream_counts) == {"orders": 5} | {f"f.{name}": count for name, count in own.items()}
    assert not (bench.lab.root / "out").exists()


def test_a_step_may_hide_the_source_that_it_reads(bench):
    draft = bench.draft(f'[[steps]]\nname = "orders"\nfrom = "orders"\nops = [{POSITIVE}]')
    assert counts(bench.preview(draft).stream_counts) == {"sources/orders": 5, "orders": 3}


def test_a_broken_step_stops_only_its_readers(bench):
    steps = [("a", "orders", '{ op = "drop", columns = ["x"] }'), ("b", "a", ""), ("c", "orders", "")]
    preview = bench.preview(
        bench.draft("".join(f'[[steps]]\nname="{n}"\nfrom="{r}"\nops=[{o}]\n' for n, r, o in steps))
    )
    assert (preview.error, preview.rows.count, list(preview.errors)) == (None, 5, ["a", "b"])


def test_a_remote_source_is_previewed_on_its_sample_file(bench):
    draft = bench.draft(f'engine = "spark"\n[[steps]]\nname = "s"\nfrom = "far"\nops = [{POSITIVE}]')
    bench.lab.write("sources/far.toml", 'path = "s3a://bucket/orders/*.parquet"')
    assert "sample" in bench.preview(draft).error.fix
    bench.lab.write("sources/far.toml", 'path = "s3a://bucket/orders/*.parquet"\nsample = "data/orders.csv"')
    preview = bench.preview(draft)
    assert (preview.rows.basis, preview.rows.count) == ("sample", 3)
    assert not any(tally.exact for tally in [*preview.op_counts.values(), *preview.stream_counts.values()])


def test_what_cannot_be_read_says_why(bench):
    bench.lab.table("days", "day\n05/04/2024\n")
    assert isinstance(bench.preview(Draft("source", "days", {})).error, Ambiguous)
    assert isinstance(bench.preview(bench.draft("")).error, NoSteps)


@pytest.mark.parametrize(
    "ops",
    ["", '{ op = "filter", where = "c0 >= 0" }', '{ op = "sort", order_by = [{ column = "c0", direction = "desc" }] }'],
)
def test_paging_reaches_every_corner(bench, monkeypatch, ops):
    monkeypatch.setattr("flowlets.preview.reader._NEAR", 250)
    names = [f"c{index}" for index in range(45)]
    lines = (",".join(str(row * 100 + index) for index in range(45)) for row in range(900))
    bench.lab.table("wide", "\n".join([",".join(names), *lines]))
    rows = bench.preview(bench.ops(ops, "wide")).rows
    assert not rows.has(899, 44)
    with bench.reading(rows) as reader:
        for at in (200, 899, 600, 400, 599):
            assert rows.row(reader, at)[44] == str((899 - at if "sort" in ops else at) * 100 + 44)


@pytest.mark.parametrize(
    "value",
    ["'it''s ${x}'", "0.1::FLOAT", "0.1::DOUBLE", "-1.50", "DATE '2024-01-05'", "[1, NULL]", "true", "NULL::INTEGER"],
)
@pytest.mark.parametrize("name", ["select", "two words"])
def test_a_condition_on_a_cell_finds_that_cell_and_its_opposite_the_rest(bench, name, value):
    made = {"op": "derive", "column": name, "expr": f"CASE WHEN id = 1 THEN {value.replace('${', '$${')} END"}
    draft = bench.ops("").with_ops("s", [made])
    rows = bench.preview(draft).rows
    cell = rows.value(0, 4)
    same, other = (
        bench.preview(draft.with_op("s", 1, {"op": "filter", "where": where.replace("${", "$${")})).rows.count
        for _, where in conditions_for(rows.columns[4], cell)[:2]
    )
    assert (same, other) == ((5, 0) if cell is None else (1, 4))
