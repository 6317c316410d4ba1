import pytest


def add_test(lab, pipeline, body):
    lab.write(file := f"pipelines/{pipeline}.toml", f'{lab.read(file)}\n[[tests]]\nname = "the case"\n{body}\n')


@pytest.fixture
def no_data(shop):
    (shop.root / "data/orders.csv").unlink()
    return shop


@pytest.mark.parametrize(
    "given",
    [
        'given.orders = [{ shop = "a", total = 2 }, { shop = "a", total = 3 }, { shop = "b", total = -1 }]',
        'given.clean = [{ shop = "a", total = 5 }]',
        'given.BY_SHOP = [{ shop = "a", total = 5 }]',
    ],
)
def test_rows_can_be_given_anywhere_upstream_and_nothing_is_written(no_data, given):
    add_test(no_data, "export", f'{given}\nstep = "s"\nexpect = [{{ shop = "a", total = 5 }}]')
    assert no_data.cli("test").stdout == "1 passed, 0 failed, in 1 pipeline\n"
    assert not (no_data.root / "out").exists() and not (no_data.root / "store").exists()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('given.clean = [{ shop = "a", total = 5 }]\nexpect = [{ shop = "a", total = 6 }]', "total is '5', not '6'"),
        ("expect = []", "the test has no rows for 'orders'"),
        ('expect_error = "no rows"', "the test has no rows for 'orders'"),
        ("given.export = []\nexpect = []", "which the pipeline does not read"),
        ("given.ordres = []\nexpect = []", "did you mean 'orders'"),
        ("given.orders = []", "expects nothing"),
    ],
)
def test_a_failure_names_the_test_and_never_reads_real_data(shop, body, words):
    add_test(shop, "sums", body)
    message = shop.fails("test", "sums")
    assert words in message and "the case" in message


def test_a_source_gives_its_declared_columns(no_data):
    no_data.write("sources/orders.toml", 'path = "data/orders.csv"\n[columns]\nshop = "VARCHAR"\ntotal = "BIGINT"\n')
    add_test(no_data, "sums", "given.orders = [{ total = 5 }]\nexpect = [{ total = 5 }]")
    add_test(no_data, "sums", "given.orders = []\nexpect = []")
    assert "2 passed" in no_data.cli("test").stdout


def test_args_and_expected_errors(lab):
    lab.table("t", "qty\n1\n")
    lab.ops('{ op = "assert", that = "qty > ${least}" }')
    lab.write("pipelines/p.toml", 'params = [{ name = "least", type = "number" }]\n' + lab.read("pipelines/p.toml"))
    add_test(lab, "p", 'args = { least = 5 }\ngiven.t = [{ qty = 4 }]\nexpect_error = "qty > 5 is not true"')
    assert "ok  p: the case" in lab.cli("test", "p").stdout


@pytest.mark.parametrize("mode", ["publish", "to"])
def test_no_rows_for_a_pipeline_or_a_target_still_have_its_columns(lab, mode):
    lab.table("t", "shop,total\na,1\n")
    lab.pipeline("above", f"{mode} = 'above'\nsteps = [{{ name = 's', sql = 'FROM t' }}]")
    lab.pipeline("p", "steps = [{ name = 's', sql = 'SELECT shop FROM above WHERE total > 1' }]\n")
    add_test(lab, "p", "given.above = []\nexpect = []")
    assert "1 passed" in lab.cli("test").stdout
