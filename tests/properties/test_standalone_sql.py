from contextlib import chdir

import duckdb
import pytest
from hypothesis import given
from properties.cases import cases, rows_of

from flowlets.build.running import standalone_sql
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job


def in_plain_duckdb(project, stream):
    sql = standalone_sql(project, Job(), "p", stream)
    with chdir(project.root), duckdb.connect() as plain:
        result = plain.execute(sql)
        return [column[0] for column in result.description], result.fetchall()


@given(cases())
def test_the_sql_of_a_pipeline_gives_its_rows_or_fails_as_it_does(case):
    with case.project() as project:
        if case.chain.result is not None:
            case.check(lambda stream: in_plain_duckdb(project, stream))
            return
        with pytest.raises(FlowletsError):
            rows_of(project)
        with pytest.raises(
            (duckdb.Error, FlowletsError), match=r"fail the check|collides with|cannot cast|assert|expect"
        ):
            in_plain_duckdb(project, None)
