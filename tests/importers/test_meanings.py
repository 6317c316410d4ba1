"""Translated SQL gives the rows that ClickHouse gave. clickhouse/record.py asked it."""

import json
import re
from functools import cache
from pathlib import Path

import pytest

from flowlets.build.ingest import ingest
from flowlets.build.running import running
from flowlets.connectors.writers.formats import stream_rows
from flowlets.importers.airfold.definitions import from_airfold
from flowlets.importers.incoming import Staging
from flowlets.importers.push import push
from flowlets.model.errors import Location
from flowlets.model.job import Job
from flowlets.project.project import Project

RECORDED = Path(__file__).parent / "clickhouse"
CASES = [json.loads(line) for line in (RECORDED / "answers.ndjson").read_text(encoding="utf-8").splitlines()]


@pytest.fixture(scope="module")
def project_in(tmp_path_factory):
    @cache
    def filled(timezone):
        root = tmp_path_factory.mktemp("meanings")
        (root / "flowlets.toml").write_text(f"format = 1\ntimezone = '{timezone}'\n")
        project = Project(root)
        push(project, Job(), [RECORDED / "tables.yaml"])
        for name in ("t", "pages", "gaps"):
            ingest(project, Job(), name, RECORDED / f"{name}.ndjson")
        return project

    return filled


def comparable(value):
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.12g}")
    if isinstance(value, bool):
        return f"the boolean {value}"
    return re.sub(r"(?<=:\d\d)(?:\.0+|(\.\d*[1-9])0+)$", r"\1", value) if isinstance(value, str) else value


@pytest.mark.parametrize("case", CASES, ids=[case["sql"][7:70] for case in CASES])
def test_it_gives_what_clickhouse_gave(project_in, case):
    project = project_in(case.get("timezone", "UTC"))
    pipe = Location("q.yaml", text=json.dumps({"nodes": [{"q": {"sql": case["sql"]}}]}))
    staging = Staging(project, Job())
    from_airfold(staging, [pipe])
    staging.raise_errors()
    with running(staging.overlaid, Job(), "q", "q") as rows:
        answer = json.loads(b"".join(stream_rows(*rows, "json")))
    ours = {column["name"]: [row[column["name"]] for row in answer["data"]] for column in answer["meta"]}
    theirs = {name: [row[at] for row in case["rows"]] for at, name in enumerate(case["columns"])}
    assert list(ours) == list(theirs)
    assert {name: comparable(cells) for name, cells in ours.items()} == {
        name: comparable(cells) for name, cells in theirs.items()
    }
