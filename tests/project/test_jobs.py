import pytest

from flowlets.build.planning import planning
from flowlets.engines.instances import engine_of
from flowlets.model.errors import Cancelled
from flowlets.model.job import Job


def test_a_cancel_between_two_queries_stops_the_second(lab):
    job = Job()
    with pytest.raises(Cancelled), engine_of(lab.project).cursor(job) as cursor:
        job.cancel()
        cursor.execute("SELECT sum(hash(n)) FROM range(5000000000) r(n)").fetchall()


def test_a_cancel_is_never_reported_as_a_error(lab):
    lab.table("t", "n\n1\n")
    lab.ops("")
    job = Job()
    with planning(lab.project, job) as session, pytest.raises(Cancelled):
        job.cancel()
        list(session.pipeline(lab.project.catalog.pipeline("p")).errors())
