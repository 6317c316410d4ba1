"""A run on Spark can be watched and cancelled, and works on a cluster that shares no disk."""

import threading
import time

import pytest
from spark import awkward
from spark.both import assert_same

from flowlets.build.running import running
from flowlets.engines.spark import cluster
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


def test_a_secret_gives_the_same_rows_and_is_in_no_statement_or_plan(lab, monkeypatch):
    monkeypatch.setenv("SALT", "pepper'and\\thyme-71")
    lab.table("t", "id,email\n1,a@x.org\n2,b@x.org\n3,\n4,pepper'and\\thyme-71\n")
    lab.pipeline(
        "p",
        """
        params = [{ name = "salt", type = "string", default = { secret = "SALT" } }]
        [[steps]]
        name = "masked"
        from = "t"
        ops = [
          { op = "filter", where = "email IS DISTINCT FROM ${salt}" },
          { op = "derive", column = "email", expr = "sha256(${salt} || email)" },
          { op = "derive", column = "many", expr = "list_transform([email, 'x'], lambda e: md5(e || 'a${salt}'))" },
        ]
        [[steps]]
        name = "grouped"
        sql = '''SELECT md5({{ salt }} || '-' || a.email) AS k, count(*) AS n, min(a.many[1]) AS one,
                   length({{ salt }} || 'x') AS size, max(b.email = {{ salt }}) AS found
                 FROM masked a JOIN t b ON md5(a.id || {{ salt }}) <= md5(b.id || {{ salt }}) GROUP BY 1 ORDER BY 1'''
        """,
    )
    sessions, statements = [], []
    new_session, do = cluster.new_session, cluster.Cluster.do
    monkeypatch.setattr(cluster, "new_session", lambda settings: sessions.append(new_session(settings)) or sessions[-1])
    monkeypatch.setattr(
        cluster.Cluster,
        "do",
        lambda self, work, about=None: statements.append(about and about.sql) or do(self, work, about),
    )
    assert_same(lab.project)

    sessions[0].sparkContext._jsc.sc().listenerBus().waitUntilEmpty(10_000)
    history = sessions[0]._jsparkSession.sharedState().statusStore().executionsList()
    plans = [history.apply(at).physicalPlanDescription() for at in range(history.size())]
    assert any("sha2" in plan for plan in plans)
    assert not [text for text in (*plans, *filter(None, statements)) if "thyme" in text]
