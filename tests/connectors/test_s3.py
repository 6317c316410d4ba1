"""S3, against MinIO on loopback."""

import gzip
import uuid

import duckdb
import pytest
from connectors.servers import KEY, KEY_ID

pytestmark = pytest.mark.connectors

WRITE = "steps = [{ name = 'q', sql = '''%s''' }, { name = 'w', write = { connection = 'lake', %s } }]"


class Bucket:
    """A folder of its own in the bucket, and a project with the connection `lake`."""

    def __init__(self, endpoint):
        from obstore.store import S3Store

        self.options = {"aws_endpoint": endpoint, "aws_access_key_id": KEY_ID, "aws_secret_access_key": KEY}
        self.url = f"s3://bucket/{uuid.uuid4().hex}"
        self.store = S3Store.from_url(self.url, config=self.options, client_options={"allow_http": True})

    def names(self):
        return sorted(meta["path"] for meta in self.store.list().collect())


@pytest.fixture
def bucket(lab, minio_endpoint, monkeypatch):
    endpoint = minio_endpoint
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("LAKE_KEY", KEY)
    connection = f"url = 's3://bucket'\nendpoint = '{endpoint}'\nkey_id = '{KEY_ID}'\nkey = {{ secret = 'LAKE_KEY' }}"
    lab.write("flowlets.toml", f"format = 1\n[connections.lake]\n{connection}")
    return Bucket(endpoint)


def test_a_glob_follows_its_objects_and_copies_only_what_changed(lab, bucket):
    for key, text in {
        "d/day=1/a.csv": "zip\n007\n",
        "d/day=2/b c.csv": "zip\n010\n",
        "d/day=2/no.txt": "x",
        "e/a.csv": "x",
    }.items():
        bucket.store.put(key, text.encode())
    lab.write("sources/t.toml", f"connection = 'lake'\npath = '{bucket.url}/d/*/*.csv'")
    lab.pipeline("p", "to = 'kept'\nsteps = [{ name = 's', from = 't', ops = [] }]")
    assert lab.csv("run", "t") == "zip,day\n007,1\n010,2"
    assert "no change" in lab.cli("pull").output
    lab.cli("build")
    bucket.store.put("d/day=3/c.csv", b"zip\n020\n")
    bucket.store.delete("d/day=1/a.csv")
    assert lab.csv("run", "t", "--offline") == "zip,day\n007,1\n010,2"
    assert "1 object copied, 1 gone" in lab.cli("pull").output
    assert lab.csv("run", "kept") == "zip,day\n010,2\n020,3"


def test_the_variables_serve_with_no_connection_and_no_keys_are_guessed(lab, bucket, monkeypatch):
    bucket.store.put("a.ndjson.gz", gzip.compress(b'{"n": 1.50}\n'))
    lab.write("sources/t.toml", f"path = '{bucket.url}/a.ndjson.gz'")
    assert "no keys are given" in lab.fails("run", "t")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    assert lab.csv("run", "t") == "n\n1.50"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    assert "wrong-secret" not in lab.fails("run", "t")
    assert lab.csv("run", "t", "--offline") == "n\n1.50"
    lab.write("sources/u.toml", f"connection = 'lake'\npath = '{bucket.url}/none/*.csv'")
    assert "no object matches" in lab.fails("run", "u")


def test_one_object_is_replaced_only_by_a_whole_one(lab, bucket):
    lab.pipeline("p", WRITE % ("SELECT 1 AS n", f"path = '{bucket.url}/o.csv'"))
    assert lab.rows("build")[1][1] == "built" and lab.rows("build")[1][1] == "unchanged"
    bucket.store.delete("o.csv")
    assert lab.rows("build")[1][1] == "built"
    failing = "SELECT if(range < 300000, range, error('late')) AS n FROM range(400000)"
    lab.pipeline("p", WRITE % (failing, f"path = '{bucket.url}/o.csv'"))
    assert "late" in lab.fails("run", "p")
    assert bytes(bucket.store.get("o.csv").bytes()) == b"n\n1\n"
    lab.write("sources/t.toml", f"connection = 'lake'\npath = '{bucket.url}/*.csv'")
    assert "the source 't'" in lab.fails("run", "p")


def test_a_partitioned_write_reads_back_the_same_and_passes_over_a_killed_one(lab, bucket):
    bucket.store.put("out/theirs.csv", b"n\n1\n")
    place = f"path = '{bucket.url}/out', partition_by = ['code']"
    lab.pipeline("p", WRITE % ("SELECT 'old' AS code, 0 AS v", place))
    assert "--overwrite" in lab.fails("run", "p")
    lab.cli("run", "p", "--overwrite")
    old = next(key for key in bucket.names() if "code=old" in key)
    content = bytes(bucket.store.get(old).bytes())
    lab.pipeline("p", WRITE % ("FROM (VALUES ('007', 1), ('a/b é', 2), (NULL, 3)) AS t(code, v)", place))
    lab.cli("run", "p")
    assert len(bucket.names()) == 4 and old not in bucket.names()
    bucket.store.put(old, content)  # as a write leaves it that was killed before or after its commit
    lab.write("sources/back.toml", f"connection = 'lake'\npath = '{bucket.url}/out'")
    assert sorted(lab.csv("run", "back").splitlines()) == [",3", "007,1", "a/b é,2", "code,v"]


def test_a_delta_table_in_a_bucket(lab, bucket):
    from deltalake import write_deltalake

    options = bucket.options | {"aws_allow_http": "true", "aws_region": "us-east-1"}
    lab.write("sources/t.toml", f"connection = 'lake'\npath = '{bucket.url}/table'")
    for number in (1, 2):
        write_deltalake(
            f"{bucket.url}/table", duckdb.sql(f"SELECT {number} AS n"), mode="overwrite", storage_options=options
        )
        assert lab.csv("run", "t") == f"n\n{number}"
