import random
from collections import Counter

import pytest

from flowlets.authoring.upgrade.review import Review
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job

COLUMN = '{ name = "col", type = "column" }'
ABOVE_1 = '{ op = "filter", where = "${col} > 1" }'
ABOVE_100 = '{ op = "filter", where = "${col} > 100" }'
DROP = '{ op = "drop", columns = ["${col}"] }'


def save(lab, ops, params=COLUMN):
    return lab.save(f'name = "F"\nparams = [{params}]\nops = [{ops}]\n')


def use(lab, pipeline, head="", tail="", reads="t"):
    lab.cli("insert", "f@1", pipeline, "--step", "s", "--from", reads, "--arg", "col=total")
    lab.pipeline(pipeline, f"{head}\n{lab.read(f'pipelines/{pipeline}.toml')}\n{tail}")


def review(lab, *options):
    header, *rows = lab.rows("upgrade", "f", *options)
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def verdict(lab, *options):
    row = review(lab, *options)["p"]
    return row["verdict"], row["rows_added"], row["rows_removed"]


def files(lab):
    return {file: file.read_bytes() for file in (lab.root / "pipelines").iterdir()}


@pytest.fixture
def lab(lab):
    lab.table("t", "id,total\n1,5\n2,50\n3,500\n")
    save(lab, ABOVE_1)
    return lab


@pytest.mark.parametrize(
    ("ops", "expected", "detail"),
    [
        (ABOVE_100, ("changes", 0, 2), "2 rows disappear"),
        ('{ op = "filter", where = "${col} >= 2" }', ("same", 0, 0), "no row or column"),
        ('{ op = "sort", order_by = [{ column = "${col}", direction = "desc" }] }', ("same", 0, 0), "another order"),
        ('{ op = "derive", column = "x", expr = "1" }', ("changes", 0, 0), "adds x"),
        ('{ op = "cast", column = "id", to = "DOUBLE" }', ("changes", 0, 0), "retypes id"),
        ('{ op = "select", columns = ["total", "id"] }', ("changes", 0, 0), "moves columns"),
        ('{ op = "union", with = "t" }', ("changes", 3, 0), "3 rows appear"),
        ('{ op = "assert", that = "${col} < 99" }', ("breaks", None, None), "500"),
        ('{ op = "assert", that = "${col} < 99", on_error = "reject" }', ("changes", 1, 1), "s.rejects: new, 1 row"),
        ('{ op = "derive", column = "x", expr = "CAST(${col} AS TINYINT)" }', ("breaks", None, None), "500"),
    ],
)
def test_the_verdict_follows_the_rows(lab, ops, expected, detail):
    use(lab, "p")
    save(lab, ops)
    before = files(lab)
    assert verdict(lab) == expected
    assert detail in review(lab)["p"]["detail"]
    assert files(lab) == before


def test_both_ways_see_one_clock_and_one_draw(lab):
    first = """[[steps]]\nname = "a"\nsql = 'SELECT *, random() AS luck FROM t'"""
    lab.pipeline("p", first)
    lab.cli("insert", "f", "p", "--step", "s", "--arg", "col=total")
    last = '\n[[steps]]\nname = "z"\nops = [{ op = "derive", column = "at", expr = "now()" }]'
    lab.pipeline("p", lab.read("pipelines/p.toml") + last)
    save(lab, ABOVE_1.replace("> 1", "> 2"))
    assert verdict(lab) == ("same", 0, 0)


def test_writes_and_unread_streams_count(lab):
    tail = """
[[steps]]
name = "w"
write = { path = "out.csv" }
[[steps]]
name = "r"
from = "s"
route = { branches = { huge = "total > 9999", small = "total < 9" } }
"""
    use(lab, "p", tail=tail)
    save(lab, ABOVE_100)
    assert verdict(lab) == ("changes", 0, 4)
    assert not (lab.root / "out.csv").exists()


def test_a_missing_argument_breaks_until_it_is_given(lab):
    use(lab, "p")
    save(lab, ABOVE_1.replace("> 1", "> ${floor}"), COLUMN + ', { name = "floor", type = "number" }')
    assert "--arg floor=" in review(lab)["p"]["detail"]
    assert verdict(lab, "--arg", "floor=10", "--apply") == ("changes", 0, 1)
    assert "floor = 10" in lab.read("pipelines/p.toml")
    assert "takes a number" in lab.fails("upgrade", "f", "--arg", "floor=x")


def test_a_param_without_a_value_is_unknown(lab):
    tail = '[[steps]]\nname = "z"\nops = [{ op = "filter", where = "id >= ${first}" }]'
    use(lab, "p", 'params = [{ name = "first", type = "number" }]', tail)
    use(lab, "q")
    save(lab, ABOVE_100)
    assert verdict(lab) == ("unknown", None, None)
    assert verdict(lab, "--param", "first=2") == ("changes", 0, 1)
    assert "did you mean 'first'" in lab.fails("upgrade", "f", "--param", "frist=2")
    assert "takes a number" in lab.fails("upgrade", "f", "--param", "first=x")


def test_without_data_columns_are_still_bound(lab):
    lab.write("sources/t.toml", 'path = "data/t.csv"\n[columns]\nid = "BIGINT"\ntotal = "BIGINT"\n')
    use(lab, "p", tail='[[steps]]\nname = "z"\nops = [{ op = "select", columns = ["total"] }]')
    use(lab, "q")
    save(lab, DROP)
    (lab.root / "data/t.csv").unlink()
    assert [row["verdict"] for row in review(lab).values()] == ["breaks", "unknown"]


def test_one_failure_stops_no_other_and_only_the_sound_move(lab):
    for name in "abcde":
        use(lab, name, head=f"# about {name}")
    lab.edit("pipelines/a.toml", "[[steps]]", "[[steps")
    lab.edit("pipelines/b.toml", 'from = "t"', 'from = "nowhere"')
    lab.edit("pipelines/c.toml", "> 1", "> 7")
    lab.edit("pipelines/d.toml", "' },", "', note = 'ours' },  # why")
    save(lab, f'{ABOVE_1}, {{ op = "limit", rows = 1 }}')
    before = files(lab)
    assert [row["verdict"] for row in review(lab).values()] == ["unknown", "breaks", "edited", "changes", "changes"]
    assert "moved 2 of 5 steps" in lab.fails("upgrade", "f", "--apply")
    assert sorted(file.stem for file, text in files(lab).items() if text != before[file]) == ["d", "e"]
    assert all(kept in lab.read("pipelines/d.toml") for kept in ("# about d", "# why", "ours"))
    lab.cli("upgrade", "f@1", "--pipeline", "e", "--apply")
    assert lab.read("pipelines/e.toml").encode() == before[lab.root / "pipelines/e.toml"]


def test_a_version_that_mends_a_failing_pipeline_can_be_taken(lab):
    save(lab, '{ op = "assert", that = "${col} < 99" }')
    use(lab, "p")
    lab.cli("insert", "f@2", "p", "--step", "s", "--replace")
    save(lab, ABOVE_100)
    assert verdict(lab, "--apply") == ("changes", 1, 0)


@pytest.mark.parametrize(
    ("ops", "reader"),
    [
        (DROP, """sql = 'SELECT total FROM middle'"""),
        (
            ABOVE_1 + ', { op = "union", with = "t" }',
            'from = "t"\nops = [{ op = "join", with = "middle", on = ["id"], prefix = "m", expect = "one" }]',
        ),
    ],
)
def test_a_pipeline_downstream_must_still_run(lab, ops, reader):
    use(lab, "p", 'publish = "top"')
    lab.pipeline("middle", 'publish = "middle"\n[[steps]]\nname = "m"\nsql = "FROM top"')
    lab.pipeline("last", f'[[steps]]\nname = "z"\n{reader}')
    lab.pipeline("failing", '[[steps]]\nname = "z"\nsql = "SELECT nothing FROM top"')
    save(lab, ops)
    assert review(lab)["p"]["detail"].startswith("last would not run")
    (lab.root / "pipelines/last.toml").unlink()
    assert verdict(lab)[0] == "changes"


def test_a_target_must_still_fit_and_is_not_touched(lab):
    use(lab, "p")
    lab.cli("materialize", "p", "--to", "kept")
    check = '{ op = "aggregate", measures = { n = "count(*)" } }, { op = "assert", that = "n > 1" }'
    lab.ops(check, "reader", "kept")
    save(lab, DROP)
    assert "total" in review(lab)["p"]["detail"]
    save(lab, ABOVE_100)
    assert review(lab)["p"]["detail"].startswith("reader would not run")
    assert len(lab.rows("run", "kept")) == 4
    save(lab, ABOVE_1.replace("> 1", "> 9"))
    assert verdict(lab, "--apply") == ("changes", 0, 1)
    assert len(lab.rows("run", "kept")) == 3


def test_a_pipeline_for_spark_must_still_carry_over(lab):
    use(lab, "p", 'engine = "spark"')
    save(lab, ABOVE_100)
    assert verdict(lab) == ("changes", 0, 2)
    save(lab, '{ op = "derive", column = "x", expr = "bar(${col}, 0, 9)" }')
    assert verdict(lab)[0] == "breaks"


def test_moves_that_only_break_together_are_caught(lab):
    use(lab, "a", 'publish = "a"')
    use(lab, "b", reads="a")
    save(lab, '{ op = "hash", columns = ["${col}"], into = "key" }')
    rows = review(lab)
    assert (rows["a"]["verdict"], rows["b"]["verdict"]) == ("changes", "breaks")
    assert "together with the move of a" in rows["b"]["detail"]
    both = Review(lab.project, "f")
    with pytest.raises(FlowletsError, match="b would break"):
        both.apply(Job(), both.users)


def test_the_steps_of_one_pipeline_move_together(lab):
    use(lab, "p")
    lab.cli("insert", "f", "p", "--step", "again", "--arg", "col=total")
    save(lab, '{ op = "limit", rows = 9, offset = 1 }')
    assert [row[1:7] for row in lab.rows("upgrade", "f")[1:]] == [[s, 1, 2, "changes", 0, 2] for s in ("s", "again")]


def test_a_file_that_changed_since_the_review_stops_all(lab):
    use(lab, "a")
    use(lab, "b")
    save(lab, ABOVE_100)
    reviewed = Review(lab.project, "f")
    lab.pipeline("b", "# new\n" + lab.read("pipelines/b.toml"))
    before = files(lab)
    with pytest.raises(FlowletsError, match="changed on disk"):
        reviewed.apply(Job(), reviewed.users)
    assert files(lab) == before


def test_fragments_move_by_number_or_tag(lab):
    text = 'name = "G"\ninputs = ["raw"]\n[[steps]]\nname = "r"\nroute = { branches = { big = "total > 9" } }\n'
    lab.save(text)
    lab.cli("insert", "g", "p", "--step", "g", "--from", "t")
    lab.pipeline("q", lab.read("pipelines/p.toml") + '\n[[steps]]\nname = "z"\nfrom = "g.r.big"\nops = []')
    lab.save(text.replace("> 9", "> 99"))
    lab.cli("tag", "g", "stable")
    lab.save(text.replace("big", "large"))
    assert [row[4] for row in lab.rows("upgrade", "g")[1:]] == ["same", "breaks"]
    assert [row[3:7] for row in lab.rows("upgrade", "g@stable", "--apply")[1:]] == [[2, "changes", 1, 1]] * 2
    assert lab.csv("run", "q") == "id,total\n3,500"


def test_the_diff_shows_ops_columns_and_cells(lab):
    use(lab, "p")
    ops = '{ op = "derive", column = "${col}", expr = "least(${col}, 99)" }, { op = "derive", column = "n", expr = "-id" }'
    save(lab, ABOVE_1.replace("> 1", "> 9") + ", " + ops)
    assert lab.cli("upgrade", "f", "--diff").stdout.split("The result")[1].strip().splitlines() == [
        ": 3 → 2 rows",
        "+ column n  BIGINT  such as -2, -3",
        "1 row changes, in total (1)",
        "  id │ column │ before │ after",
        "  ───┼────────┼────────┼──────",
        "~  3 │ total  │ 500    │ 99",
        "1 row disappears",
        "  id │ total",
        "  ───┼──────",
        "-  1 │     5",
    ]


def test_a_pipeline_that_is_no_user_is_an_error(lab):
    lab.ops("", "other")
    assert "does not use f" in lab.fails("upgrade", "f", "--pipeline", "other")
    assert "no step is on" in lab.cli("upgrade", "f", "--apply").stderr


CHAINS = [
    '{ op = "dedupe", columns = ["k"], order_by = ["b"] }',
    '{ op = "dedupe" }',
    '{ op = "sort", order_by = [{ column = "b", direction = "desc" }] }, { op = "limit", rows = 9 }',
    '{ op = "window", column = "a", expr = "sum(b)", partition_by = ["c"] }',
    '{ op = "rename", columns = { a = "b", b = "c", c = "a" } }',
    '{ op = "filter", where = "a + c > 1" }',
    '{ op = "assert", that = "c IS NOT NULL" }',
    '{ op = "join", with = "wide", on = { b = "k" }, how = "semi" }',
    '{ op = "join", with = "wide", on = ["k"], prefix = "r" }, { op = "drop", columns = ["ra", "rb", "c"] }, '
    '{ op = "rename", columns = { rc = "c" } }',
    '{ op = "union", with = "wide" }',
    '{ op = "aggregate", group_by = ["k", "c"], measures = { a = "first(b)", b = "count(*)" } }',
    '{ op = "unpivot", columns = ["a", "b"], name = "b", value = "a" }, { op = "derive", column = "b", expr = "ord(b)" }',
]


@pytest.mark.parametrize("seed", range(12))
def test_the_counts_are_those_of_running_both_ways(lab, seed):
    pick = random.Random(seed)
    lab.table("wide", "k,a,b,c\n" + "".join(",".join(pick.choices("0123", k=4)) + "\n" for _ in range(14)))
    first, old, new, last = (", ".join(pick.sample(CHAINS, count)) for count in (2, 1, 1, 1))
    lab.ops(f"{CHAINS[seed]}, {first}", reads="wide")
    save(lab, old, params="")
    lab.cli("insert", "f", "p", "--step", "used")
    end = f'\n[[steps]]\nname = "z"\nops = [{last}, {{ op = "select", columns = ["{pick.choice("kabc")}"] }}]'
    lab.pipeline("p", lab.read("pipelines/p.toml") + end)
    save(lab, f'{new}, {{ op = "limit", rows = 999 }}', params="")
    before = Counter(map(tuple, lab.rows("run", "p")))
    counts = verdict(lab, "--apply")[1:]
    after = Counter(map(tuple, lab.rows("run", "p")))
    assert counts == ((after - before).total(), (before - after).total())
