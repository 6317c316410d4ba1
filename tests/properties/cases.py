"""Random chains of ops over random tables, each with the model's answer, and the means to put one in a project.

@given(cases("join"))
def test_it(case):
    with case.project() as project:
        case.check(lambda stream: rows_of(project, stream))
"""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest
import tomli_w
from hypothesis import strategies as st
from properties.model import Clash, Model, united
from properties.ops import KINDS, Fields, can_unite
from properties.tables import FLOAT, INT, INTS, STRUCT, TEXT, TEXTS, Table, tables, write_parquet

from flowlets.build.running import running
from flowlets.model.errors import FlowletsError
from flowlets.model.job import Job
from flowlets.project.project import Project

_MOST_ROWS = 200  # joins and unpivots multiply


class Chain(NamedTuple):
    ops: list
    result: Table | None  # None if the run must fail
    rejects: Table | None  # without _reason


class Case(NamedTuple):
    """The pipeline `p` has one step, `s`, which reads the source `t`. Its joins and unions read `t` or `u`."""

    sources: dict
    chain: Chain

    def project(self):
        return project_with(self.sources, p=[{"name": "s", "from": "t", "ops": self.chain.ops}])

    def check(self, rows_of_stream):
        """`rows_of_stream` takes a stream's name, or None for the result, and gives names and tuples."""
        if self.chain.result is None:
            with pytest.raises(FlowletsError, match=r"assert failed|cannot cast|but expect is|collides with"):
                rows_of_stream(None)
            return
        assert_same(rows_of_stream(None), self.chain.result)
        if self.chain.rejects:
            names, rows = rows_of_stream("s.rejects")
            at = names.index("_reason")
            assert all(row[at] for row in rows)
            assert_same((names[:at] + names[at + 1 :], [row[:at] + row[at + 1 :] for row in rows]), self.chain.rejects)


@st.composite
def sources(draw, nested=False):
    first = draw(tables((INT, TEXT, draw(st.sampled_from([INTS, TEXTS, STRUCT]))) if nested else (INT, TEXT)))
    return {"t": first, "u": draw(tables(like=first))}


@st.composite
def chains(draw, table, streams, kinds):
    model, ops = Model(streams), []
    for kind in kinds:
        if not (op := Fields(draw, table, streams).of(kind)) or len(table.rows) > _MOST_ROWS:
            continue
        ops.append(op)
        try:
            table = model.apply(table, op)
        except Clash:
            return Chain(ops, None, None)
    rejects = united(model.rejects) if model.rejects and can_unite(model.rejects) else None
    return Chain(ops, None if model.fails else table, rejects)


@st.composite
def cases(draw, kind=None, among=tuple(KINDS)):
    """With `kind`, the chain has that op, and up to two others on either side."""
    others = st.lists(st.sampled_from(among), max_size=2)
    kinds = [*draw(others), kind or draw(st.sampled_from(among)), *draw(others)]
    streams = draw(sources(nested=bool({"unnest", "json"} & set(kinds))))
    return Case(streams, draw(chains(streams["t"], streams, kinds)))


@contextmanager
def project_with(sources, **pipelines):
    with TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "flowlets.toml").write_text("format = 1\n")
        for part in ("sources", "pipelines"):
            (root / part).mkdir()
        for name, table in sources.items():
            write_parquet(table, root / f"{name}.parquet")
            (root / "sources" / f"{name}.toml").write_text(f'path = "{name}.parquet"\n')
        for name, steps in pipelines.items():
            (root / "pipelines" / f"{name}.toml").write_text(toml({"steps": steps}), encoding="utf-8")
        yield Project(root)


def toml(definition):
    """No text of it is a placeholder."""
    return tomli_w.dumps(definition).replace("${", "$${")


def rows_of(project, stream=None, pipeline="p"):
    with running(project, Job(), pipeline, stream) as (cursor, query):
        return [column.name for column in query.columns], cursor.execute(query.sql, dict(query.values)).fetchall()


def assert_same(found, expected):
    """Values are compared as they are spelt, so that 1, 1.00 and true differ; floats within a relative 1e-9."""
    names, rows = found
    assert names == list(expected.types), names

    def spelt(row, close):
        cells = zip(row, expected.types.values(), strict=True)
        return [close(value) if type == FLOAT and value is not None else repr(value) for value, type in cells]

    wanted = [spelt(row, lambda value: pytest.approx(value, rel=1e-9)) for row in expected.tuples()]
    assert [spelt(row, float) for row in rows] == wanted, f"found  {rows}\nwanted {expected.tuples()}"
