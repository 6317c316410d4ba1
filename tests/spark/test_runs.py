"""A run on Spark can be watched and cancelled, and works on a cluster that shares no disk."""

import threading
import time

import pytest
from spark import awkward
from spark.both import assert_same

from flowlets.build.running import running
from flowlets.model.errors import Cancelled
from flowlets.model.job import Job
from flowlets.model.settings import SparkSettings

pytestmark = pytest.mark.spark


def test_rows_of_every_type_travel_to_a_distant_cluster_and_back(lab, monkeypatch):
    monkeypatch.setattr(SparkSettings, "is_local", False)
    awkward.lay_out(lab, awkward.derived(["[tz]", "b::HUGEINT", "{at: ts, sum: d}"]))
    assert_same(lab.project)


def test_a_cancelled_run_stops_and_writes_nothing(lab):
    slow = "SELECT max(md5((a.range + b.range)::VARCHAR)) FROM range(100000) a, range(10000) b"
    lab.pipeline(
        "p",
        f'''engine = "spark"
        steps = [{{ name = "s", sql = "{slow}" }}, {{ name = "w", write = {{ path = "out.csv/" }} }}]''',
    )
    job = Job(watched=True)

    def cancel_once_it_runs():
        while job.percent() is None:
            time.sleep(0.05)
        job.cancel()

    threading.Thread(target=cancel_once_it_runs, daemon=True).start()
    with pytest.raises(Cancelled), running(lab.project, job, "p"):
        pass
    assert not list(lab.root.glob("*out.csv*"))
    lab.table("t", "a\n1\n")
    assert lab.csv("run", "t", "--engine", "spark") == "a\n1"
