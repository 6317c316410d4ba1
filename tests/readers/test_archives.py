"""zip and zstd."""

import io
import zipfile

import duckdb
import pytest
import pyzstd


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "text"), [("t.csv.zst", "a\n1.50\n"), ("t.ndjson.zst", '{"a": 1.50}\n'), ("t", "a\n1.50")]
)
def test_zstd_reads_like_the_plain_file_and_in_plain_duckdb(read, name, text):
    table = read(pyzstd.compress(text.encode()), name)
    assert table.values == ["1.50"]
    assert [str(row[0]) for row in duckdb.sql(table.scan.standalone).fetchall()] == ["1.50"]


def test_a_zip_archive_gives_its_data_files_in_name_order(lab):
    files = {
        "x/2.csv": "a\n2\n",
        "x/1.csv": "a\n1\n",
        "README.md": "Hi",
        "__MACOSX/x/._1.csv": "\0",
        "../../up.csv": "a\n9\n",
    }
    lab.write("t.zip", zipped(files))
    lab.write("sources/t.toml", 'path = "t.zip"\norigin = true')
    result = lab.cli("run", "t", "--format", "csv")
    assert result.stdout == "a,_file,_row\n9,t.zip/../../up.csv,1\n1,t.zip/x/1.csv,1\n2,t.zip/x/2.csv,1\n"
    assert "left out README.md" in result.stderr and "README.md" in lab.cli("run", "t").stderr
    assert not list(lab.root.parent.rglob("up.csv"))


def test_bad_archives_are_refused(read, monkeypatch):
    assert "cut short" in read.refusal(pyzstd.compress(b"a\n" + b"1234\n" * 9999)[:-5], "t.csv.zst")
    assert "cut short" in read.refusal(zipped({"a.csv": "a\n1\n"})[:-30], "t.zip")
    assert "no file" in read.refusal(zipped({}), "t.zip")
    assert "different formats" in read.refusal(zipped({"a.csv": "a\n1\n", "b.json": '[{"a": 1}]'}), "t.zip")
    assert "another compressed file" in read.refusal(zipped({"a.zip": zipped({"a.csv": "a\n1\n"})}), "t.zip")
    monkeypatch.setattr("flowlets.connectors.readers.unpacking.ANY_FILE_BYTES", 1 << 20)
    assert "the limit" in read.refusal(zipped({"a.csv": "a\n" * 2_000_000}), "t.zip")
    assert "the limit" in read.refusal(pyzstd.compress(b"a\n" * 2_000_000), "t.csv.zst")


def test_a_compressed_file_is_added_under_its_plain_name(lab):
    (lab.root / "orders.csv.zst").write_bytes(pyzstd.compress(b"a\n1\n"))
    lab.cli("add", lab.root / "orders.csv.zst")
    assert lab.rows("run", "orders") == [["a"], [1]]
