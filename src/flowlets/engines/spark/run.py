"""Runs relations on Spark. As on DuckDB, every check is made, shared work is done once, and there is one clock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from flowlets.engines.duckdb.engine import Cursor, translating
from flowlets.engines.duckdb.run import Run
from flowlets.engines.spark import exchange
from flowlets.engines.spark.cluster import Cluster
from flowlets.engines.spark.translate.statement import Statement, Translation
from flowlets.ir.relation import Relation
from flowlets.model.job import Job
from flowlets.model.tables import Query


class SparkRun(Run):
    """The cursor only reads the rows that Spark hands back, which wait in `scratch`."""

    def __init__(self, cursor: Cursor, job: Job, cluster: Cluster, translation: Translation, scratch: Path) -> None:
        super().__init__(cursor, job)
        self.cluster, self.translation, self._scratch = cluster, translation, scratch

    def statement(self, select: str, relation: Relation) -> Statement:
        return self.translation.statement(select, [relation], self.held)

    def prepare(
        self, roots: Sequence[Relation], counted: Sequence[Relation] = (), checked: Sequence[Relation] = ()
    ) -> None:
        for error in self.translation.refusals([*roots, *counted, *checked]):
            raise error
        super().prepare(roots, counted, checked)

    def query(self, relation: Relation) -> Query:
        self.prepare([relation])
        return self._received(relation)

    def _count(self, relation: Relation) -> int:
        ((count,),) = self.cluster.fetch(self.statement(f"SELECT count(*) FROM {relation.name}", relation))
        return int(str(count))

    def hold(self, relation: Relation) -> None:
        """A checkpoint fails if an executor is lost, where a cache would quietly draw other random rows."""
        if relation.key not in self.held:
            statement = self.statement(f"SELECT * FROM {relation.name}", relation)
            self.cluster.do(
                lambda spark: spark.sql(statement.sql).localCheckpoint().createOrReplaceTempView(relation.name),
                statement,
            )
            self.held[relation.key] = relation.name

    @contextmanager
    def explaining(self, relation: Relation) -> Iterator[None]:
        """Spark's errors know their op already."""
        with translating():
            yield

    def _first(self, relation: Relation, most: int) -> list[tuple[str | None, ...]]:
        rows = self._received(relation, most)
        return self.fetch(rows._replace(sql=f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({rows.sql})"))

    def _received(self, relation: Relation, most: int | None = None) -> Query:
        as_json = not self.cluster.settings.is_local
        statement = self.statement(exchange.outgoing(relation, as_json=as_json, most=most), relation)
        return self.cluster.do(
            lambda spark: exchange.receive(spark, statement, relation.columns, self._scratch, as_json=as_json),
            statement,
        )
