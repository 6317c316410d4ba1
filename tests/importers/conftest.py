import json

import pytest

HITS = """cols:
  ts: DateTime
  page: LowCardinality(String)
  who: String
  status: UInt16
  ms: Nullable(UInt32)
settings:
  engine: MergeTree()
  order_by: (`page`, `ts`)
"""
ROWS = """ts,page,who,status,ms
2024-01-01 10:00:00,/a,u1,200,10
2024-01-01 10:30:00,/a,u2,500,20
2024-01-01 11:00:00,/a,u1,200,30
2024-01-02 09:00:00,/a,u3,200,60
2024-01-02 09:00:00,/b,u3,404,
"""


@pytest.fixture
def push(lab):
    """Pushes texts by their file's name, with __ for the dot. With `fails`, gives the message."""

    def run(*options, fails=False, **texts):
        files = [lab.write(f"in/{name.replace('__', '.')}", text).relative_to(lab.root) for name, text in texts.items()]
        return lab.cli("push", *files, *options, status=int(fails)).output

    return run


@pytest.fixture
def hits(lab, push):
    """An Airfold source with five rows, pushed by itself."""
    push(hits__yaml=HITS)
    lab.cli("ingest", "hits", lab.write("hits.csv", ROWS))


@pytest.fixture
def pipe():
    def text(*queries, **keys):
        nodes = [{f"n{number}": {"sql": sql}} for number, sql in enumerate(queries, 1)]
        return json.dumps({"nodes": nodes, **keys})  # JSON is YAML

    return text
