import pytest

from flowlets.plan.wiring import StepNode, Stream, stream_order

TRIAGE = """
name = "Triage"
inputs = ["raw"]
params = [{ name = "limit", type = "number", default = 100 }]
[[steps]]
name = "valid"
from = "raw"
ops = [{ op = "assert", that = "total IS NOT NULL", on_error = "reject" }]
events = true
[[steps]]
name = "size"
route = { branches = { big = "total > ${limit}" }, default = "small" }
"""


@pytest.fixture
def lab(lab):
    lab.table("t", "id,total\n1,500\n2,50\n3,\n")
    lab.save(TRIAGE)
    return lab


def use(lab, step, *more):
    lab.cli("insert", "triage", "p", "--step", step, "--from", "t", *more)


def node(text):
    """`a: x y -> a a.events`"""
    name, _, rest = text.partition(": ")
    reads, _, gives = rest.partition("->")
    kinds = {"events": "event", "rejects": "rejects"}
    streams = [Stream(each, kinds.get(each.partition(".")[2], "data")) for each in gives.split()]
    return StepNode(name, tuple(reads.split()), tuple(streams))


@pytest.mark.parametrize(
    ("steps", "order"),
    [
        (["side: y -> side", "main: x -> main"], "main side"),
        (["r: x -> r.a r.b", "b: r.b -> b", "a: r.a -> a"], "a b"),
        (["r: x -> r.a r.b r.c", "b: r.b -> b"], "r.a r.c b"),
        (["a: x -> a a.events", "b: x -> b b.events", "c: a -> c c.rejects"], "c c.rejects b a.events b.events"),
        (["a: x -> a", "b: y -> b", "c: y -> c", "j: b a -> j"], "j c"),
    ],
)
def test_stream_order(steps, order):
    assert [stream.name for stream in stream_order([node(step) for step in steps], ["x", "y"])] == order.split()


def test_streams_lists_data_then_events(lab):
    assert lab.csv("streams", "triage").splitlines()[1:] == [
        "in,1,raw,data",
        "out,1,valid.rejects,data",
        "out,2,size.big,data",
        "out,3,size.small,data",
        "out,4,valid.events,event",
    ]


def test_each_use_has_its_own_arguments(lab):
    use(lab, "a")
    use(lab, "b", "--arg", "limit=10")
    assert lab.csv("run", "p", "--step", "a.size.big") == "id,total\n1,500"
    assert lab.csv("run", "p", "--step", "b.size.big") == "id,total\n1,500\n2,50"
    assert lab.csv("run", "p", "--step", "b.valid") == "id,total\n1,500\n2,50"


def test_a_pipeline_stays_on_its_version_though_its_tag_moves(lab):
    lab.cli("tag", "triage@1", "stable")
    lab.cli("insert", "triage@stable", "p", "--step", "a", "--from", "t")
    lab.save(TRIAGE.replace("100", "1"))
    lab.cli("tag", "triage@2", "stable")
    assert lab.csv("run", "p", "--step", "a.size.big") == "id,total\n1,500"


def test_a_fragment_in_use_cannot_be_deleted(lab):
    use(lab, "a")
    assert "in use by: p" in lab.fails("delete", "triage", "--yes")


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ("version = 1", "version = 2", "no saved version 2"),
        ('from = "t"', 'from = { rwa = "t" }', "unbound"),
        ("[[steps]]", 'engine = "spark"\n[[steps]]', "same engine"),
        ('digest = "', 'digest = "0', "mend"),
    ],
)
def test_a_bad_use_fails_run_and_check(lab, old, new, word):
    use(lab, "a")
    lab.edit("pipelines/p.toml", old, new)
    assert word in lab.fails("run", "p")
    assert word in lab.fails("check")


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (TRIAGE + '[[steps]]\nname = "x"\nfragment = { name = "triage", version = 1 }', "nested"),
        (TRIAGE.replace('from = "raw"', 'from = "size.big"'), "cycle"),
        (TRIAGE.replace("${limit}", "${limt}"), "limt"),
        (TRIAGE + '[[steps]]\nname = "x"\nsql = "SELECT uper(id) FROM raw"', "uper"),
        ('name = "Triage"\nops = [{ op = "dedupe" }]', "is a fragment already"),
    ],
)
def test_a_broken_fragment_is_not_saved(lab, text, word):
    assert word in lab.fails("save", lab.write("bad.toml", text).name)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT a.k, date_trunc('day', a.at) AS day, sum(a.v * b.rate) AS v FROM a JOIN b USING (k) GROUP BY ALL",
        "SELECT address.city FROM a",
        "SELECT * EXCLUDE (x) REPLACE (y + 1 AS y) FROM a",
        "SELECT max(COLUMNS('^price')) FROM a",
        "SELECT x, y FROM a UNION ALL FROM b",
    ],
)
def test_a_fragment_with_sql_is_not_refused_over_guessed_columns(lab, query):
    assert lab.save(f'name = "Sum"\ninputs = ["a", "b"]\n[[steps]]\nname = "s"\nsql = "{query}"') == "v1"


def test_a_fragment_is_not_refused_for_a_column_guessed_on_the_wrong_side(lab):
    text = """name = "Rates"
    inputs = ["a", "b"]
    steps = [
      { name = "both", from = "a", ops = [{ op = "join", with = "b", on = ["k"] }, { op = "drop", columns = ["rate"] }] },
      { name = "rates", from = "b", ops = [{ op = "select", columns = ["rate"] }] },
    ]"""
    assert lab.save(text) == "v1"
