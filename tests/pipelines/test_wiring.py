import pytest


def steps(*pairs):
    """Each step is its name and what it reads."""
    return "".join(
        f'[[steps]]\nname = "{name}"\nops = []\n' + (f'from = "{reads}"\n' if reads else "") for name, reads in pairs
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (steps(("a", "b"), ("b", "a")), ["cycle", "a → b → a"]),
        (steps(("a", "a")), ["cycle"]),
        (steps(("a", "b"), ("b", "t")), ["'b' is a later step"]),
        (steps(("a", "")), ["needs `from`"]),
        (steps(("a", "t"), ("A", "t")), ["two steps"]),
        (steps(("a", "t"), ("b", "a.events")), ["events = true"]),
        (steps(("a", "draft")), ["draft", "publish"]),
        (steps(("a", "rollup")), ["materialized", "'daily'"]),
        ('[[steps]]\nname = "r"\nfrom = "t"\nroute = { branches = { x = "true" } }\n' + steps(("b", "")), ["r.x"]),
        ('[[steps]]\nname = "a"\nfrom = "t"\nops = []\nsql = "SELECT 1"', ["ops and sql"]),
        ('publish = "x"\nto = "y"\n' + steps(("a", "t")), ["not both"]),
        ('params = [{ name = "c", type = "column" }]\n' + steps(("a", "t")), ["needs choices"]),
        ("", ["no steps"]),
    ],
)
def test_a_error_of_wiring_comes_before_any_row_is_read(lab, text, words):
    lab.table("t", "a,b\nragged\n")
    lab.pipeline("draft", steps(("s", "t")))
    lab.pipeline("rollup", 'to = "daily"\n' + steps(("s", "t")))
    lab.pipeline("p", text)
    message = lab.fails("run", "p")
    assert [word for word in ["p.toml", *words] if word not in message] == [], message


@pytest.fixture
def published(lab):
    lab.table("t", "n\n1\n2\n3\n")
    head = 'publish = "over"\nparams = [{ name = "least", type = "number", default = 2 }]\n'
    lab.pipeline("big", head + '[[steps]]\nname = "s"\nsql = "SELECT n FROM t WHERE n >= {{ least }}"')
    return lab


@pytest.mark.parametrize("name", ["over", "BIG"])
def test_a_published_pipeline_is_read_by_endpoint_or_name(published, name):
    published.pipeline("p", steps(("s", name)))
    assert published.csv("run", "p") == "n\n2\n3"


def test_it_takes_the_callers_params_of_the_same_name(published):
    published.pipeline("p", 'params = [{ name = "least", type = "number" }]\n' + steps(("s", "over")))
    assert published.csv("run", "p", "--param", "least=3") == "n\n3"
    assert published.csv("run", "p") == "n\n2\n3"
    assert "'least'" in published.fails("run", "p", "--param", "lest=3")


def test_pipelines_that_read_each_other(lab):
    lab.pipeline("a", 'publish = "a"\n' + steps(("s", "b")))
    lab.pipeline("b", 'publish = "b"\n' + steps(("s", "a")))
    assert "cycle" in lab.fails("run", "a")


def test_a_step_may_have_the_name_of_its_source_or_a_keyword(lab):
    lab.table("order", "n\n1\n")
    first = '[[steps]]\nname = "order"\nfrom = "order"\nops = [{ op = "derive", column = "n", expr = "n + 1" }]\n'
    lab.pipeline("select", first + """[[steps]]\nname = "group"\nsql = 'SELECT n * 10 AS n FROM "order"'""")
    assert lab.csv("run", "select") == "n\n20"


def test_an_ambiguous_name_asks_for_its_folder(lab):
    lab.table("t", "n\n1\n2\n")
    lab.ops("{ op = 'limit', rows = 1 }", name="t")
    assert "pipelines/t or sources/t" in lab.fails("run", "t")
    assert (lab.csv("run", "pipelines/t"), lab.csv("run", "sources/t")) == ("n\n1", "n\n1\n2")
