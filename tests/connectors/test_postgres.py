import json
import os
import random
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from decimal import Decimal

import pytest
from connectors.servers import PASSWORD, free_port, wait_until

pytestmark = pytest.mark.connectors


class Shop:
    def __init__(self, server):
        self.server, self.url = server, server.new_database()

    def __call__(self, script):
        return self.server.sql(self.url, script)

    @contextmanager
    def session(self):
        """Yields a function that runs statements in one open session, and waits for them."""
        with subprocess.Popen(
            self.server.psql(self.url), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as psql:

            def run(script):
                print(f"{script};\n\\echo done", file=psql.stdin, flush=True)
                return list(iter(lambda: psql.stdout.readline().strip() or "done", "done"))

            yield run

    def busy(self, condition):
        return self(f"SELECT 1 FROM pg_stat_activity WHERE application_name = 'flowlets' AND {condition}")


@pytest.fixture
def shop(lab, postgres_server, monkeypatch):
    shop = Shop(postgres_server)
    monkeypatch.setenv("SHOP_URL", shop.url)
    lab.write("flowlets.toml", 'format = 1\n[connections.shop]\nurl = { secret = "SHOP_URL" }\n')
    source(lab, "t")
    return shop


def source(lab, name, reads=None):
    lab.write(f"sources/{name}.toml", f'connection = "shop"\n{reads or f"table = {name!r}"}\n')


def write_step(lab, sql, keys=""):
    write = f'{{ name = "w", write = {{ connection = "shop", table = "out"{keys} }} }}'
    lab.pipeline("p", f"steps = [{{ name = \"s\", sql = '''{sql} ''' }}, {write}]")


def copy_of(lab, name="t"):
    return [
        "|".join("NULL" if cell is None else str(cell) for cell in row)
        for row in lab.rows("run", name, "--offline")[1:]
    ]


def detail(lab):
    return lab.rows("pull", "t")[1][-1]


@contextmanager
def started(lab, *args):
    command = [sys.executable, "-m", "flowlets", "-C", lab.root, *args]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=os.environ)
    try:
        yield process
    finally:
        process.kill()
        process.communicate(timeout=30)


# A type, values as PostgreSQL spells them, and the type that the copy has.
TYPES = [
    ("numeric(12,2)", ["0.10", "-9999999999.99"], "DECIMAL(12,2)"),
    ("numeric(12,2)", ["NaN", "1.50"], "VARCHAR"),
    ("numeric", ["0.00000000001", "12345678901234567890.5"], "DECIMAL(38,11)"),
    ("numeric", ["1e40", "Infinity", "-Infinity"], "VARCHAR"),
    ("numeric(50,44)", ["0." + "1" * 44], "VARCHAR"),
    ("numeric(3,-2)", ["12300"], "DECIMAL(18,0)"),
    ("money", ["1234.56"], "DECIMAL(18,2)"),
    ("float8", ["NaN", "-Infinity", "-0", "0.30000000000000004", "5e-324"], "DOUBLE"),
    ("float4", ["1234567.875"], "FLOAT"),
    ("timestamptz", ["2024-07-01 12:00:00.000001+02", "0044-03-15 12:00:00+00 BC"], "TIMESTAMP WITH TIME ZONE"),
    ("timestamptz", ["infinity", "-infinity", "2024-07-01 12:00+02"], "TIMESTAMP WITH TIME ZONE"),
    ("timestamp", ["infinity", "2024-01-01"], "TIMESTAMP"),
    ("timestamp", ["294276-12-31"], "VARCHAR"),
    ("date", ["0044-03-15 BC", "2024-02-29"], "DATE"),
    ("date", ["infinity", "-infinity"], "DATE"),
    ("date", ["infinity", "0044-03-15 BC"], "VARCHAR"),
    ("time", ["24:00:00", "01:02:03.000004"], "TIME"),
    ("timetz", ["01:02:03+05:30"], "VARCHAR"),
    ("interval", ["1 year 2 mons -3 days +04:05:06", "-1 microsecond"], "INTERVAL"),
    ("interval", ["3000000 hours"], "VARCHAR"),
    ("bytea", [r"\x00ff5c", r"\x"], "BLOB"),
    ("text", ["", r"\.", "é\t\n"], "VARCHAR"),
    ("char(4)", ["ab"], "VARCHAR"),
    ("uuid", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"], "UUID"),
    ("json", ['{"a": 12345678901234567890.10, "a": 2}', "null"], "JSON"),
    ("json", [r'"\ud83d\ude00"'], "JSON"),
    ("json", [r'"\ud83d"'], "VARCHAR"),
    ("jsonb", ['{"a": [1.10]}'], "JSON"),
    ("int[]", ["{1,NULL}", "{}"], "INTEGER[]"),
    ("int[]", ["{{1,2},{3,4}}", "[5:6]={1,2}"], "VARCHAR"),
    ("text[]", ['{"a,b",NULL,"NULL"}'], "VARCHAR[]"),
    ("uuid[]", ["{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}"], "UUID[]"),
    ("numeric(4,2)[]", ["{1.10}"], "DECIMAL(4,2)[]"),
    ("mood[]", ["{sad}"], "VARCHAR[]"),
    ("mood", ["sad"], "VARCHAR"),
    ("price", ["1.25"], "DECIMAL(6,2)"),
    ("pair", ["(1,x)", "(,)"], "VARCHAR"),
    ("oid", ["4000000000"], "BIGINT"),
    ("inet", ["10.0.0.1", "10.0.0.0/8"], "VARCHAR"),
    ("int4range", ["[1,5)", "empty"], "VARCHAR"),
    ("bit(3)", ["010"], "VARCHAR"),
    ("xml", ["<a/>"], "VARCHAR"),
]


def test_every_type_makes_the_round_trip(lab, shop):
    lab.write("flowlets.toml", 'timezone = "Europe/Berlin"\n' + lab.read("flowlets.toml"))
    columns = ", ".join(f"c{at} {kind}" for at, (kind, _, _) in enumerate(TYPES))
    rows = (
        ", ".join(f"'{values[row]}'" if row < len(values) else "NULL" for _, values, _ in TYPES) for row in range(6)
    )
    shop(f"""CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN price AS numeric(6,2); CREATE TYPE pair AS (a int, b text);
        CREATE TABLE t (id int PRIMARY KEY, {columns}); CREATE TABLE out (LIKE t);
        INSERT INTO t VALUES {", ".join(f"({at}, {row})" for at, row in enumerate(rows))}""")
    write_step(lab, "SELECT * FROM t")
    lab.cli("run", "p")
    meta = json.loads(lab.cli("run", "t", "--format", "json").stdout)["meta"][1:]
    assert [(kind, column["type"]) for (kind, _, _), column in zip(TYPES, meta, strict=True)] == [
        (kind, held) for kind, _, held in TYPES
    ]
    cells = ", ".join(f"trim_scale(c{at})" if kind == "numeric" else f"c{at}" for at, (kind, _, _) in enumerate(TYPES))
    assert shop(f"SELECT {cells} FROM out ORDER BY id") == shop(f"SELECT {cells} FROM t ORDER BY id")
    before = lab.rows("run", "t")
    shop("UPDATE t SET id = id")
    assert detail(lab) == "no change"
    assert lab.rows("run", "t") == before


def test_a_new_table_gets_types_that_hold_every_value(lab, shop):
    write_step(lab, """SELECT 170141183460469231731687303715884105727::HUGEINT AS a, 'infinity'::TIMESTAMP AS b, [1, NULL] AS c,
        {'x': [1]} AS d, [[1], [2, 3]] AS e, INTERVAL '-1 month 2 days' AS f, 'x'::ENUM('x') AS g, [DATE '2024-01-02'] AS h""")  # fmt: skip
    lab.cli("run", "p")
    assert shop("TABLE out") == [
        '170141183460469231731687303715884105727|infinity|{1,NULL}|{"x":[1]}|[[1],[2,3]]|-1 mons +2 days|x|{2024-01-02}'
    ]


@pytest.mark.parametrize(
    ("value", "column", "result"),
    [
        ("5::BIGINT", "float8", "5"),
        ("10.50", "float8", "10.5"),
        ("0.1::DOUBLE + 0.2", "numeric", "0.30000000000000004"),
        ("'2024-01-02'", "date", "2024-01-02"),
        ("1.5::DOUBLE", "bigint", None),
        ("5", "date", None),
        ("18446744073709551615::UBIGINT", "bigint", None),
        ("9007199254740993", "float8", None),
        ("1.005", "numeric(12,2)", None),
        ("'1.005'", "numeric(12,2)", None),
        ("'ab   '", "varchar(2)", None),
        ("'abc'", "char(2)", None),
        ("'abc'", "short", None),
        ("1.005", "price", None),
        ("[1.005]", "numeric(4,2)[]", None),
        ("'a' || chr(0)", "text", None),
        ("TIMESTAMP_NS '2024-01-02 03:04:05.000000001'", "timestamp", None),
        ("TIMESTAMP '2024-01-02 03:04:05.5'", "timestamp(0)", None),
        ("TIMESTAMP '2024-01-02 03:04:05'", "date", None),
        ("""'{"a": 1, "a": 2}'::JSON""", "jsonb", None),
    ],
)
def test_a_value_is_written_as_it_is_or_refused_by_column(lab, shop, value, column, result):
    shop(f"CREATE DOMAIN short AS varchar(2); CREATE DOMAIN price AS numeric(6,2); CREATE TABLE out (amount {column})")
    write_step(lab, f"SELECT {value} AS amount")
    if result:
        lab.cli("run", "p")
    else:
        assert "amount" in lab.fails("run", "p")
    assert shop("TABLE out") == ([result] if result else [])


def test_a_pull_finds_late_commits_and_savepoints(lab, shop):
    shop("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT i, 0 FROM generate_series(1, 9) i")
    with shop.session() as slow:
        slow("BEGIN; INSERT INTO t VALUES (10, 1); SAVEPOINT s; UPDATE t SET v = 1 WHERE id = 1; RELEASE s")
        slow("SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; DELETE FROM t WHERE id = 2")
        shop("INSERT INTO t VALUES (11, 2)")
        lab.cli("pull")
        assert copy_of(lab) == shop("TABLE t ORDER BY id")
        slow("COMMIT")
    shop("VACUUM FREEZE t")
    assert detail(lab) == "1 row inserted, 1 row updated, 1 row deleted"
    assert copy_of(lab) == shop("TABLE t ORDER BY id")


@pytest.mark.parametrize("counts", ["on", "off"])
@pytest.mark.parametrize("day", ["2024-01-05", "infinity"])  # the second takes a retry, which scans the table twice
def test_deletes_are_found_whatever_the_server_counts(lab, shop, counts, day):
    shop(f"ALTER DATABASE {shop('SELECT current_database()')[0]} SET track_counts = {counts}")
    shop("CREATE TABLE t (id int PRIMARY KEY, day date); INSERT INTO t SELECT generate_series(1, 8)")
    lab.cli("pull")
    shop(f"UPDATE t SET day = '{day}' WHERE id = 1; DELETE FROM t WHERE id > 4")
    assert detail(lab) == "1 row updated, 4 rows deleted"
    shop("UPDATE t SET day = '2020-01-01' WHERE id = 2")
    assert detail(lab) == "1 row updated"


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'glum'",
        "ALTER TABLE t DROP v; ALTER TABLE t ADD v numeric DEFAULT 7",
        "ALTER TABLE t DETACH PARTITION high; ALTER TABLE t ATTACH PARTITION spare DEFAULT",
        "TRUNCATE high; VACUUM FULL t",
        "UPDATE t SET id = 20 WHERE id = 1",
        "UPDATE t SET v = 0.125 WHERE id = 1",
        "UPDATE t SET day = 'infinity' WHERE id = 1",
        "ALTER TABLE t RENAME TO old; ALTER TABLE spare RENAME TO t",
    ],
)
def test_changes_that_leave_no_trace_in_a_row_are_seen(lab, shop, change):
    shop("""CREATE TYPE mood AS ENUM ('sad');
        CREATE TABLE t (id int PRIMARY KEY, m mood, day date, v numeric) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF t DEFAULT;
        CREATE TABLE spare (LIKE t INCLUDING ALL); INSERT INTO spare VALUES (11, 'sad', NULL, 5);
        INSERT INTO t VALUES (1, 'sad', NULL, 1), (11, 'sad', NULL, 2)""")
    lab.cli("pull")
    shop(change)
    quick = lab.rows("run", "t")
    source(lab, "fresh", 'table = "t"')
    assert quick == lab.rows("run", "fresh")


def test_row_security_views_and_heirs_are_read_in_full(lab, shop, monkeypatch):
    shop(f"""CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2); CREATE TABLE allowed AS SELECT 1 AS id;
        CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE heir () INHERITS (parent); INSERT INTO parent VALUES (1);
        CREATE VIEW v AS TABLE allowed; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id IN (TABLE allowed));
        CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader""")
    monkeypatch.setenv("SHOP_URL", shop.url.replace("//postgres:", "//reader:"))
    source(lab, "v")
    source(lab, "parent")
    lab.cli("pull")
    shop("UPDATE allowed SET id = 2; INSERT INTO heir VALUES (1)")
    lab.cli("pull")
    assert [copy_of(lab, name) for name in ("t", "v", "parent")] == [["2"], ["2"], ["1", "1"]]


def test_tables_pulled_together_are_from_one_snapshot_whatever_writers_do(lab, shop):
    """Each transaction keeps the sum of `t` equal to the one row of `total`."""
    shop("""CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT i, 1 FROM generate_series(1, 300) i;
        CREATE TABLE total (id int PRIMARY KEY, v bigint, hash text); CREATE VIEW seen AS SELECT id, v FROM t;
        CREATE FUNCTION note() RETURNS void AS $$ DELETE FROM total;
            INSERT INTO total SELECT 1, sum(v), string_agg(id || '|' || v, ' ' ORDER BY id) FROM t $$ LANGUAGE sql; SELECT note()""")
    source(lab, "total")
    source(lab, "seen")
    chance, stop = random.Random(1), threading.Event()
    changes = [
        "UPDATE t SET v = v + 1 WHERE id % 37 = {0}",
        "DELETE FROM t WHERE id = {0}; INSERT INTO t SELECT max(id) + 1, 1 FROM t",
        "UPDATE t SET id = (SELECT max(id) + 1 FROM t) WHERE id = (SELECT min(id) FROM t)",
        "SAVEPOINT s; UPDATE t SET v = {0} WHERE id % 50 = 0; RELEASE s; SELECT pg_sleep(0.05)",
    ]

    def write():
        with shop.session() as run:
            while not stop.wait(0.02):
                run(f"BEGIN; {chance.choice(changes).format(chance.randrange(37))}; SELECT note(); COMMIT")
                if chance.random() < 0.05:
                    run(chance.choice(["VACUUM FULL t", "VACUUM FREEZE t", "ALTER TABLE t ALTER v SET DEFAULT 1"]))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        states = set()
        for _ in range(10):
            lab.cli("pull")
            states.add(state := lab.rows("run", "total", "--offline")[1][2])
            assert " ".join(copy_of(lab)) == " ".join(copy_of(lab, "seen")) == state
    finally:
        stop.set()
        writer.join(60)
    assert len(states) > 5


def test_a_query_does_not_see_a_table_as_empty_while_it_is_reloaded(lab, shop):
    shop("CREATE TABLE t AS SELECT 1 AS id")
    source(lab, "t", 'query = "SELECT id FROM t"')
    with shop.session() as loader:
        loader("BEGIN; TRUNCATE t; INSERT INTO t VALUES (2)")
        with started(lab, "pull") as process:
            wait_until(lambda: shop.busy("wait_event_type = 'Lock'"))
            loader("COMMIT")
            assert process.wait(60) == 0
    assert copy_of(lab) == ["2"]


@pytest.mark.parametrize("how", ["interrupt", "kill", "crash"])
@pytest.mark.parametrize("command", [["pull", "t"], ["run", "p"]], ids=["pull", "write"])
def test_a_stopped_transfer_leaves_the_old_rows(lab, shop, command, how):
    shop("""CREATE TABLE size AS SELECT 2 AS n; CREATE TABLE out (id bigint);
        CREATE FUNCTION slow() RETURNS trigger AS $$ BEGIN PERFORM pg_sleep(100) WHERE NEW.id = 9; RETURN NEW; END $$ LANGUAGE plpgsql;
        CREATE TRIGGER slow BEFORE INSERT ON out FOR EACH ROW EXECUTE FUNCTION slow();
        CREATE VIEW t AS SELECT i, pg_sleep(100 * (i = 400000)::int)::text AS nap FROM size, generate_series(1, n) i""")
    write_step(lab, "SELECT * FROM range(2) AS t(id)")
    lab.cli("run", "p")
    lab.cli("pull")
    shop("UPDATE size SET n = 400000")
    write_step(lab, "SELECT * FROM range(5, 20) AS t(id)")
    with started(lab, *command) as process:
        wait_until(
            lambda: shop.busy(
                "wait_event = 'PgSleep' AND query_start < now() - interval '0.3 s' AND pg_sleep(0.3) IS NOT NULL"
            )
        )
        if how == "crash":
            shop.server.crash()
            shop.server.start()
        else:
            process.send_signal(signal.SIGINT if how == "interrupt" else signal.SIGKILL)
        output, _ = process.communicate(timeout=30)
    assert process.returncode != 0 and "Traceback" not in output
    if how == "crash":
        assert "shop" in output and "connection" in output
    if how == "interrupt":
        wait_until(lambda: not shop.busy("true"), 10)
    shop("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = 'flowlets'")
    assert (copy_of(lab), shop("TABLE out")) == (["1|", "2|"], ["0", "1"])
    shop("UPDATE size SET n = 1")
    assert lab.rows("pull")[1][1:3] == ["built", 1]


def test_replace_keeps_grants_and_an_older_reader_keeps_its_rows(lab, shop):
    write_step(lab, "SELECT 1 AS id")
    lab.cli("run", "p")
    shop("GRANT SELECT ON out TO PUBLIC")
    write_step(lab, "SELECT 2 AS id")
    with shop.session() as reader:
        reader("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        lab.cli("run", "p")
        assert reader("TABLE out") == ["1"]
    assert shop("SELECT id, has_table_privilege('public', 'out', 'SELECT') FROM out") == ["2|t"]


def test_names_stay_names(lab, shop):
    shop('''CREATE SCHEMA "My.Schema"; CREATE TABLE "My.Schema"."it's ""x""" ("a b" int PRIMARY KEY, "Sum" numeric);
        INSERT INTO "My.Schema"."it's ""x""" VALUES (1, 2.5)''')
    (_, (name, _, _)) = lab.rows("add", "--connection", "shop")
    lab.cli("add", "--connection", "shop", "--table", name, "--name", "odd")
    assert lab.rows("run", "odd") == [["a b", "Sum"], [1, Decimal("2.5")]]


@pytest.mark.parametrize("password", ["wrong-one", "dummy%zzpw"])
def test_no_error_shows_a_password(lab, shop, password):
    good = shop.url.partition("@")[2]
    for rest in (good, f"127.0.0.1:{free_port()}/none"):
        url = f"postgresql://postgres:{password}@{rest}?hostaddr=127.0.0.1"
        lab.write("flowlets.toml", f'format = 1\n[connections.shop]\nurl = "{url}"\n')
        message = lab.fails("pull") + lab.cli("runs").output
        assert "shop" in message and "dummy" not in message and password not in message


def test_replace_never_cascades_to_the_rows_that_stay(lab, shop):
    shop("""CREATE TABLE out (id int PRIMARY KEY, v int); CREATE TABLE child (id int REFERENCES out ON DELETE CASCADE);
        INSERT INTO out VALUES (1, 0); INSERT INTO child VALUES (1)""")
    write_step(lab, "SELECT 1 AS id, 5 AS v")
    assert "child" in lab.fails("run", "p", "--overwrite")
    write_step(lab, "SELECT 1 AS id, 5 AS v", ', key = ["id"]')
    lab.cli("run", "p", "--overwrite")
    assert shop("TABLE out; TABLE child") == ["1|5", "1"]


def test_check_needs_no_server_and_finds_a_misspelt_connection(lab, shop, monkeypatch):
    monkeypatch.delenv("SHOP_URL")
    write_step(lab, "SELECT * FROM t")
    assert "0 faults" in lab.cli("check").output
    lab.edit("sources/t.toml", "shop", "shp")
    assert "did you mean 'shop'" in lab.fails("check")
