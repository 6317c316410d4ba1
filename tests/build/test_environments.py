from pathlib import Path

import duckdb
import pytest

import flowlets

SETTINGS = 'format = 1\n[vars]\ndata = "data"\nout = "out"\n[env.prod.vars]\ndata = "live"\nout = "served"\n'
SECRET = "it's-a-very-secret-salt\\42"
PARAM = 'params = [{ name = "salt", type = "string", default = { secret = "SALT" } }]'


@pytest.fixture
def both(shop):
    shop.write("flowlets.toml", SETTINGS)
    shop.write("sources/orders.toml", 'path = "${vars.data}/orders.csv"')
    shop.edit("pipelines/export.toml", "out/", "${vars.out}/")
    shop.write("live/orders.csv", "id,shop,total\n1,z,99\n")
    return shop


def test_environments_keep_their_paths_and_stores_apart(both, build, monkeypatch):
    both.cli("--env", "prod", "build")
    assert build() == {"sums": "built", "export": "built"}
    assert (both.read("served/shops.csv"), both.read("out/shops.csv")) == (
        "shop,total\nz,99\n",
        "shop,total\na,40\nb,5\n",
    )
    assert (both.root / "store-prod/sources/by_shop").is_dir()
    assert flowlets.open_project(both.root, env="prod").run("by_shop") == [{"shop": "z", "total": 99}]
    monkeypatch.setenv("FLOWLETS_ENV", "prod")
    assert build() == {"sums": "unchanged", "export": "unchanged"}
    assert "one of the project's own files" in both.fails("run", "orders", "--out", "store/rows.csv")


@pytest.mark.parametrize(
    ("old", "new", "args", "words"),
    [
        ("", "", ["--env", "prd", "check"], "did you mean 'prod'"),
        ('data = "data"', 'dato = "data"', ["check"], "unknown variable 'data'"),
        ('out = "out"', "", ["check"], "unknown variable 'out'"),
        ("[env.prod.vars]", '[env.prod]\ntimezone = "UTC"\n[env.prod.vars]', ["check"], "unknown key 'timezone'"),
        ('out = "out"', 'out = { secret = "X" }', ["check"], "out must be"),
    ],
)
def test_mistakes_in_environments(both, old, new, args, words):
    both.edit("flowlets.toml", old, new)
    assert words in both.fails(*args)


def test_an_edit_keeps_a_variable_in_its_file(both):
    both.cli("publish", "export")
    assert "${vars.out}" in both.read("pipelines/export.toml")


@pytest.fixture
def secret(lab, monkeypatch):
    monkeypatch.setenv("SALT", SECRET)
    lab.table("t", "id,email\n1,ann@example.com\n")
    return lab


def ops(lab, name, text, head=""):
    lab.pipeline(name, f'{head}\n{PARAM}\n[[steps]]\nname = "s"\nfrom = "t"\nops = [{text}]\n')


def test_a_secrets_value_is_in_no_file_and_no_message(secret, sql, tmp_path_factory):
    lab = secret
    lab.cli("save", next(Path(flowlets.__path__[0]).rglob("mask-personal-data.toml")))
    argument = 'salt={ secret = "SALT" }'
    insert = ["insert", "mask-personal-data", "masked", "--step", "m", "--from", "t", "--arg", "column=email"]
    said = [lab.cli(*insert, "--arg", "method=pseudonym", "--arg", argument).output]
    ops(lab, "used", '{ op = "derive", column = "n", expr = "length(\'<${salt}>\' || ${salt})" }', 'to = "lengths"')
    ops(lab, "fails", '{ op = "assert", that = "email = ${salt}" }')
    ops(lab, "warns", '{ op = "assert", that = "email = \'${salt}\'", on_error = "warn", message = "not ${salt}" }')
    ops(lab, "rejects", '{ op = "assert", that = "email = ${salt}", on_error = "reject" }', 'to = "good"')
    ops(lab, "shows", '{ op = "derive", column = "x", expr = "${salt}" }, { op = "assert", that = "false" }')
    ops(lab, "names", '{ op = "rename", columns = { id = "${salt}" } }', 'to = "named"')
    ops(lab, "swaps", '{ op = "replace", column = "email", find = "${salt}", with = "x${salt}" }')
    sql("casts", "SELECT CAST({{ salt }} AS INT) AS n", PARAM, writes="out/n.csv")
    sql("path", "FROM t", PARAM, writes="out/${salt}.csv")
    commands = [
        "materialize masked",
        "build",
        "build",
        "runs",
        "check",
        "status",
        "show masked",
        "history masked",
        "list",
        "run rejects --step s.rejects",
    ]
    names = ("masked", "used", "fails", "warns", "rejects", "shows", "names", "swaps", "casts", "path")
    commands += [f"{command} {name}" for name in names for command in ("run", "sql")]
    said += [lab.cli(*command.split(), status=None).output for command in commands]
    assert lab.rows("run", "lengths")[1][2] == 2 * len(SECRET) + 2
    assert "<secret SALT>" in "".join(said) and "very-secret" not in "".join(said)
    files = [*tmp_path_factory.getbasetemp().glob("home*/**/*"), *lab.root.rglob("*")]
    assert [path for path in files if path.is_file() and b"very-secret" in path.read_bytes() + bytes(path)] == []
    assert 'salt = { secret = "SALT" }' in lab.read("pipelines/masked.toml")


def test_printed_sql_asks_for_the_secret_and_then_gives_the_same_rows(secret):
    ops(secret, "p", '{ op = "derive", column = "h", expr = "md5(\'a${salt}\')" }, { op = "select", columns = ["h"] }')
    text = secret.cli("sql", "p").stdout
    with pytest.raises(duckdb.Error, match="SET VARIABLE SALT"):
        duckdb.connect().execute(text).fetchall()
    connection = duckdb.connect().execute("SET VARIABLE SALT = ?", [SECRET])
    assert list(connection.execute(text).fetchone()) == secret.rows("run", "p")[1]


def test_a_new_value_rebuilds_and_a_missing_one_fails(secret, build, monkeypatch):
    ops(secret, "p", '{ op = "derive", column = "n", expr = "length(${salt})" }', 'to = "kept"')
    assert [build(), build()] == [{"p": "built"}, {"p": "unchanged"}]
    monkeypatch.setenv("SALT", "another-one")
    assert build() == {"p": "built"} and secret.rows("run", "kept")[1][2] == 11
    monkeypatch.setenv("SALT", "")
    assert "the secret SALT is not set" in secret.fails("build")
    secret.cli("check", "--strict")


def test_a_reader_cannot_replace_a_published_pipelines_secret(secret, sql):
    ops(secret, "p", '{ op = "derive", column = "n", expr = "length(${salt})" }', 'publish = "p"')
    sql("reader", "SELECT n FROM p", 'params = [{ name = "salt", type = "string", default = "x" }]')
    assert secret.csv("run", "reader") == f"n\n{len(SECRET)}"
