import pytest

from flowlets.model.errors import Cancelled
from flowlets.runtime.job import Job


def test_a_cancel_between_two_queries_stops_the_second(lab):
    job = Job()
    with pytest.raises(Cancelled), lab.project.engine.cursor(job) as cursor:
        job.cancel()
        cursor.execute("SELECT sum(hash(n)) FROM range(5000000000) r(n)").fetchall()
