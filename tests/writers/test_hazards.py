import pytest

from flowlets.connectors.writers.encoders import from_query
from flowlets.connectors.writers.formats import stream_rows, write_rows
from flowlets.connectors.writers.hazards import hazard_sql, is_formula
from flowlets.engines.duckdb.engine import connect
from flowlets.model.job import Job
from flowlets.model.names import quote_text
from flowlets.model.tables import Column, Query

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =A1", '=HYPERLINK("x")', "-cmd|' /C x'!A0"]
PLAIN = ["a=1", "-5", "+49 30 1234", "-1.5e3", "-", "--", "", " a", "5-3", "me@example.com"]


@pytest.fixture(scope="module")
def cursor():
    with connect("UTC") as database:
        yield database


def notices(cursor, query, format, path):
    """Those of a stream, which must be those of a file with the same bytes."""
    streaming, writing = Job(), Job()
    content = b"".join(stream_rows(cursor, query, format, streaming))
    write_rows(cursor, query, format, path, writing)
    assert (streaming.notices, content) == (writing.notices, path.read_bytes())
    assert content == b"".join(stream_rows(cursor, query, format))
    return streaming.notices


@pytest.mark.parametrize("text", FORMULAS + PLAIN)
def test_csv_stays_exact_and_names_a_formula(cursor, tmp_path, text):
    columns = (Column("n", "BIGINT"), Column("note", "VARCHAR"))
    query = Query(f"SELECT -i, if(i = 2500, {quote_text(text)}, 'x') FROM range(3000) AS r(i)", columns)
    told = notices(cursor, query, "csv", tmp_path / "f")
    assert len(told) == is_formula(text) == (text in FORMULAS)
    assert all("'note'" in notice and text.strip() in notice for notice in told)


def test_a_guarded_file_has_no_formula(cursor, tmp_path):
    job, query = (
        Job(),
        Query("VALUES ('=1', -1), (NULL, 2), ('-5', 3)", (Column("=a", "VARCHAR"), Column("n", "INTEGER"))),
    )
    write_rows(cursor, query, "csv", tmp_path / "f", job, guard=True)
    assert (tmp_path / "f").read_text() == "'=a,n\n'=1,-1\n,2\n-5,3\n"
    assert "apostrophe" in job.notices[0]


@pytest.mark.parametrize(
    ("sql", "type_name", "told"),
    [("'nan'", "DOUBLE", 1), ("['-inf']", "FLOAT[]", 1), ("'[NaN]'", "JSON", 1), ("'[\"NaN\"]'", "JSON", 0)],
)
def test_json_says_where_null_stands_for_nan(cursor, tmp_path, sql, type_name, told):
    query = Query(f"SELECT CAST({sql} AS {type_name})", (Column("v", type_name),))
    assert len(notices(cursor, query, "ndjson", tmp_path / "f")) == told


@pytest.mark.parametrize("format", ["csv", "tsv", "ndjson"])
def test_looking_for_hazards_keeps_the_rows_in_order(cursor, tmp_path, format):
    for part in range(8):
        rows = f"SELECT i, '=' || i AS t, 'nan'::DOUBLE AS x FROM range({part * 2}, {part * 2 + 2}) AS r(i)"
        cursor.execute(f"COPY ({rows}) TO '{tmp_path}/{part}.parquet'")
    columns = (Column("i", "BIGINT"), Column("t", "VARCHAR"), Column("x", "DOUBLE"))
    query = Query(f"FROM read_parquet('{tmp_path}/*.parquet')", columns)
    assert (
        "join"
        not in cursor.execute(f"EXPLAIN SELECT {hazard_sql(columns, format)} {from_query(query)}").fetchone()[1].lower()
    )
    for _ in range(15):
        assert notices(cursor, query, format, tmp_path / "f")
