"""MySQL's protocol, against MariaDB on loopback."""

import threading
import time
import uuid

import pytest

from flowlets.model.errors import Cancelled
from flowlets.model.job import Job

pytestmark = pytest.mark.connectors

# The type, a value as SQL, and its type and text here.
VALUES = [
    ("tinyint(1)", "5", "TINYINT", "5"),
    ("bigint unsigned", "18446744073709551615", "UBIGINT", "18446744073709551615"),
    ("int(5) zerofill", "731", "UINTEGER", "731"),
    ("decimal(12,2)", "-0.10", "DECIMAL(12,2)", "-0.10"),
    ("decimal(38,38)", "0." + "1" * 38, "DECIMAL(38,38)", "." + "1" * 38),
    ("decimal(65,0)", "9" * 65, "VARCHAR", "9" * 65),
    ("decimal(50,11)", "0.00000000001", "DECIMAL(18,11)", "0.00000000001"),
    ("float", "1234567.875", "FLOAT", "1234567.9"),
    ("double", "0.1e0 + 0.2e0", "DOUBLE", "0.30000000000000004"),
    ("date", "'2024-02-29'", "DATE", "2024-02-29"),
    ("date", "'2024-00-15'", "VARCHAR", "2024-00-15"),
    ("datetime(6)", "'2024-01-05 10:00:00.000001'", "TIMESTAMP", "2024-01-05 10:00:00.000001"),
    ("datetime", "'0000-00-00'", "VARCHAR", "0000-00-00 00:00:00"),
    ("timestamp NULL", "'2024-07-01 12:00:00'", "TIMESTAMP WITH TIME ZONE", "2024-07-01 10:00:00+00"),
    ("time", "'-838:59:59'", "VARCHAR", "-838:59:59"),
    ("year", "2024", "SMALLINT", "2024"),
    ("bit(64)", "18446744073709551615", "UBIGINT", "18446744073709551615"),
    ("varchar(20)", r"""'a"",\r\n\\😀\0 '""", "VARCHAR", 'a"",\r\n\\😀\0 '),
    ("varchar(20)", "''", "VARCHAR", ""),
    ("varchar(20) CHARACTER SET latin1", "'é€'", "VARCHAR", "é€"),
    ("enum('007','b')", "'007'", "VARCHAR", "007"),
    ("json", """'{"a": 1.10, "a": 12345678901234567890}'""", "VARCHAR", '{"a": 1.10, "a": 12345678901234567890}'),
    ("blob", "x'00ff5c'", "BLOB", r"\x00\xFF\x5C"),
    ("blob", "''", "BLOB", ""),
]


@pytest.fixture
def sql(lab, mariadb_port, monkeypatch):
    """Runs statements in a new database, which the project knows as `shop`."""
    import pymysql

    name = f"d{uuid.uuid4().hex[:12]}"
    with pymysql.connect(host="127.0.0.1", port=mariadb_port, user="root", autocommit=True) as server:

        def run(*statements):
            with server.cursor() as cursor:
                for statement in statements:
                    cursor.execute(statement)
                return cursor.fetchall()

        run(f"CREATE DATABASE {name} CHARACTER SET utf8mb4", f"USE {name}", "SET sql_mode = '', time_zone = '+02:00'")
        run(f"GRANT ALL ON {name}.* TO {name}@'127.0.0.1' IDENTIFIED BY 'dummy/pass'")
        monkeypatch.setenv("SHOP", f"mysql://{name}:dummy%2Fpass@127.0.0.1:{mariadb_port}/{name}")
        lab.write("flowlets.toml", "format = 1\n[connections.shop]\nurl = { secret = 'SHOP' }")
        lab.write("sources/t.toml", "connection = 'shop'\ntable = 't'")
        yield run


def test_each_value_is_exact_or_its_own_text(lab, sql):
    columns = ", ".join(f"c{at} {own}" for at, (own, *_) in enumerate(VALUES))
    sql(
        f"CREATE TABLE t ({columns})",
        f"INSERT INTO t VALUES ({', '.join(row[1] for row in VALUES)})",
        "INSERT INTO t () VALUES ()",
    )
    cells = ", ".join(f"[typeof(c{at}), c{at}::VARCHAR] AS c{at}" for at in range(len(VALUES)))
    lab.pipeline("p", f"steps = [{{ name = 's', sql = 'SELECT {cells}, c7::DOUBLE AS wide FROM t' }}]")
    _, given, nulls = lab.rows("run", "p")
    assert given[:-1] == [[ours, text] for *_, ours, text in VALUES]
    assert (str(given[-1]), {text for _, text in nulls[:-1]}) == ("1234567.875", {None})


def test_a_pull_sees_every_change_and_keeps_keys_that_differ_only_here(lab, sql):
    sql(
        "CREATE TABLE t (id varchar(9) COLLATE utf8mb4_bin PRIMARY KEY, v int)",
        "INSERT INTO t SELECT seq, 0 FROM seq_1_to_30",
    )
    lab.cli("pull")
    sql("INSERT INTO t VALUES ('a', 1), ('A', 2)", "UPDATE t SET v = 3 WHERE id = '7'", "DELETE FROM t WHERE id = '9'")
    assert "2 rows inserted, 1 row updated, 1 row deleted" in lab.cli("pull").output
    assert lab.rows("run", "t")[1:] == sorted(map(list, sql("SELECT * FROM t")))


def test_tables_pulled_together_share_a_snapshot(lab, sql):
    sql("CREATE TABLE t (v int)", "CREATE TABLE u (v int)", "INSERT INTO t VALUES (0)", "INSERT INTO u VALUES (0)")
    lab.write("sources/u.toml", "connection = 'shop'\nquery = 'SELECT v FROM u -- all of it'")
    done = threading.Event()

    def count_up():
        while not done.is_set():
            sql("BEGIN", "UPDATE t SET v = v + 1", "UPDATE u SET v = v + 1", "COMMIT")

    writer = threading.Thread(target=count_up)
    writer.start()
    try:
        for _ in range(4):
            lab.cli("pull")
            assert lab.csv("run", "t", "--offline") == lab.csv("run", "u", "--offline")
    finally:
        done.set()
        writer.join(60)


def test_errors_name_their_cause_and_no_query_writes(lab, sql, monkeypatch, mariadb_port):
    sql(
        "CREATE TABLE tt (v int)",
        "CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM tt; RETURN 1; END",
        "INSERT INTO tt VALUES (1)",
    )
    assert "'tt'" in lab.fails("pull")
    lab.write("sources/t.toml", "connection = 'shop'\nquery = 'SELECT wipe() AS n'")
    assert "READ ONLY" in lab.fails("pull") and sql("SELECT * FROM tt") == ((1,),)
    lab.write(
        "sources/t.toml", "connection = 'shop'\nquery = \"SELECT repeat('x', 9000000) AS a, repeat('y', 9000000) AS b\""
    )
    assert "max_allowed_packet" in lab.fails("pull")
    monkeypatch.setenv("SHOP", f"mysql://nobody:wrong-pass@127.0.0.1:{mariadb_port}/x")
    assert "Access denied" in lab.fails("pull") and "wrong-pass" not in lab.fails("pull")


def test_cancelling_stops_the_servers_query(lab, sql):
    from flowlets.build.pull import pull

    lab.write("sources/t.toml", "connection = 'shop'\nquery = 'SELECT sleep(250) AS n'")
    job, outcome = Job(), []

    def wait_until(count):
        deadline = time.monotonic() + 60
        while sql("SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'") != ((count,),):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def work():
        with pytest.raises(Cancelled) as caught:
            pull(lab.project, job)
        outcome.append(caught.type)

    (thread := threading.Thread(target=work)).start()
    wait_until(1)
    job.cancel()
    wait_until(0)
    thread.join(60)
    assert outcome == [Cancelled]
