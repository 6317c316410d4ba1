"""Parquet values that DuckDB would change. pyarrow wrote the files in parquet/, since DuckDB writes neither kind."""

from pathlib import Path

import duckdb


def sample(name):
    return (Path(__file__).with_name("parquet") / f"{name}.parquet").read_bytes()


def test_int96_keeps_its_nanoseconds(read):
    table = read(sample("int96-nanoseconds"), "t.parquet")
    assert table.rows == [["2023-11-14 22:13:20.123456789", "['2023-11-14 22:13:20.123456789']"], [None, None]]


def test_int96_keeps_a_year_that_nanoseconds_cannot_reach(read):
    table = read(sample("int96-year-9999"), "t.parquet")
    assert (table.types, table.values) == (["TIMESTAMP"], ["2023-11-14 22:13:20.123456", "9999-12-31 23:59:59"])


def test_files_of_both_kinds_lose_nothing(read):
    files = {"a.parquet": sample("int96-nanoseconds"), "b.parquet": sample("int96-year-9999")}
    kept = ["2023-11-14 22:13:20.123456789", None, "2023-11-14 22:13:20.123456", "9999-12-31 23:59:59"]
    assert read(files, "*.parquet").values == kept


def test_a_decimal_of_over_38_digits_is_refused_until_rounding_is_accepted(read):
    message = read.refusal(sample("decimal-50"), "t.parquet")
    assert message.startswith("t.parquet: the column 'big' is a DECIMAL of 50 digits") and '"DOUBLE"' in message
    assert read(sample("decimal-50"), "t.parquet", columns={"big": "DOUBLE"}).rows[0][2] == "1e+45"


def test_damage_inside_a_file_names_the_file_and_the_column(lab):
    for name in ("a", "b"):
        duckdb.sql(f"COPY (SELECT range AS id, md5(range::TEXT) AS code FROM range(3000)) TO '{name}.parquet'")
    [(start,)] = duckdb.sql("SELECT data_page_offset FROM parquet_metadata('b.parquet') WHERE column_id = 1").fetchall()
    content = (lab.root / "b.parquet").read_bytes()
    lab.write("b.parquet", content[:start] + b"\xff" * 40 + content[start + 40 :])
    lab.write("sources/t.toml", 'path = "*.parquet"')
    assert "b.parquet: DuckDB cannot read the column 'code'" in lab.fails("run", "t")
