from datetime import UTC, datetime, timedelta

import pytest

from flowlets.build import check as checking

ROWS = "id,part,qty\n1,a,5\n1,b,-1\n2,a,7\n,a,1\n,a,2\n"


def test_a_warning_keeps_the_rows_and_counts_them(lab, records):
    lab.table("t", ROWS)
    lab.ops('{ op = "assert", that = "qty > 1", on_error = "warn" }')
    done = lab.cli("run", "p")
    assert done.stdout == ROWS and "warning: 2 rows failed the check qty > 1 (pipelines/p.toml" in done.stderr
    assert "error(" not in lab.cli("sql", "p").stdout
    lab.cli("build")
    assert "2 rows failed" in lab.cli("build").stderr
    assert [(row["state"], row["warnings"]) for row in records("runs")] == [
        ("unchanged", 2),
        ("built", 2),
        ("built", 2),
    ]


def test_a_warning_that_becomes_a_failure_fails_the_target(lab):
    lab.table("t", ROWS)
    lab.ops('{ op = "assert", that = "qty > 1", on_error = "warn" }')
    lab.cli("materialize", "p", "--to", "kept")
    lab.edit("pipelines/p.toml", "warn", "fail")
    assert "assert failed" in lab.fails("build")


def test_unique_keys(lab):
    lab.table("t", ROWS)
    lab.ops('{ op = "assert", unique = ["id", "part"] }')
    assert lab.cli("run", "p").stdout == ROWS
    lab.ops('{ op = "assert", unique = "id" }')
    assert "id is not unique, in the row with id = '1', part = 'a'" in lab.fails("run", "p")
    lab.ops('{ op = "assert", unique = "id", on_error = "reject" }')
    assert lab.csv("run", "p") == "id,part,qty\n2,a,7\n,a,1\n,a,2"
    assert len(lab.rows("run", "p", "--step", "s.rejects")) == 3


def test_a_key_is_unique_across_the_batches_of_a_target(lab):
    lab.cli("ingest", "t", lab.write("1.csv", "id\n1\n2\n"))
    lab.ops('{ op = "assert", unique = "id" }')
    lab.cli("materialize", "p", "--to", "kept")
    lab.cli("ingest", "t", lab.write("2.csv", "id\n3\n1\n"))
    assert "id is not unique" in lab.fails("build")


@pytest.mark.parametrize("keys", ["", ', that = "true", unique = "id"'])
def test_an_assert_has_one_check(lab, keys):
    lab.table("t", ROWS)
    lab.ops(f'{{ op = "assert"{keys} }}')
    assert "takes `that` or `unique`" in lab.fails("check")


def test_every_reader_of_a_target_hears_of_its_rejects(lab):
    lab.table("t", ROWS)
    lab.ops('{ op = "assert", that = "qty > 0", on_error = "reject" }')
    lab.cli("materialize", "p", "--to", "kept")
    assert "1 row rejected" in lab.cli("run", "kept").stderr
    lab.write("data/t.csv", "id,part,qty\n1,a,5\n")
    assert "rejected" not in lab.cli("run", "kept").stderr + lab.cli("run", "kept").stderr


def test_freshness(lab, sql, build, monkeypatch):
    fresh = 'fresh = { column = "at", within = "6 hours" }'
    lab.table("t", f"at\n{datetime.now(UTC) - timedelta(hours=5):%Y-%m-%dT%H:%M:%SZ}\n2020-01-01T00:00:00Z\n", fresh)
    sql("export", "FROM t", writes="out/t.csv")
    assert build() == {"t": "built", "export": "built"}
    assert build() == {"t": "unchanged", "export": "unchanged"}
    later = datetime.now(UTC).timestamp() + 7200
    monkeypatch.setattr("time.time", lambda: later)
    assert "not fresh within 6 hours" in lab.fails("build")
    assert build(status=1) == {"t": "failed", "export": "skipped"}


@pytest.mark.parametrize(
    ("fresh", "words", "command"),
    [
        ('column = "qty", within = "1 day"', "needs dates or timestamps", "build"),
        ('column = "qty", within = "1 day"', "needs dates or timestamps", "check"),
        ('column = "nope", within = "1 day"', "unknown column 'nope'", "check"),
        ('column = "qty", within = "soon"', "not a length of time", "check"),
    ],
)
def test_freshness_that_cannot_be_checked(lab, fresh, words, command):
    lab.table("t", ROWS, f"fresh = {{ {fresh} }}")
    assert words in lab.fails(command)


def test_check_binds_only_what_is_downstream_of_an_edit(shop, sql, monkeypatch):
    sql("apart", "FROM orders", 'publish = "apart"')
    shop.cli("check", "--strict")
    bound, errors = [], checking.all_errors
    monkeypatch.setattr(checking, "all_errors", lambda session, own: bound.append(own.name) or errors(session, own))
    shop.cli("check")
    assert bound == []
    shop.edit("pipelines/staging/clean.toml", "FROM orders WHERE", "SELECT shop, total FROM orders WHERE")
    shop.cli("check")
    assert bound == ["clean", "sums", "export"]
    shop.edit("pipelines/staging/clean.toml", "SELECT shop, total", "SELECT shop")
    assert "sums.toml:4" in shop.fails("check")
    assert "sums.toml:4" in shop.fails("check")


def test_check_refuses_a_chain_that_a_run_would(lab, sql, monkeypatch):
    monkeypatch.setattr("flowlets.model.limits.PUBLISHED_DEPTH", 3)
    lab.table("p0", ROWS)
    for number in range(1, 6):
        sql(f"p{number}", f"FROM p{number - 1}", f'publish = "p{number}"')
    assert "the limit is 3" in lab.fails("check")


def test_a_failed_assert_counts_its_rows(lab):
    lab.table("t", "v\n1\n-2\n-3\n-4\n")
    lab.ops('{ op = "assert", that = "v > 0" }')
    assert "v > 0 is not true, in the row with v = '-2', and in 2 other rows" in lab.fails("run", "p")
