"""One run's line to Spark. It is opened on first use, reports progress, and stops when the job is cancelled."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

from flowlets.engines.spark.launch import SparkSession, new_session
from flowlets.engines.spark.translate.statement import SESSION, Statement
from flowlets.ir.relation import RELATION_NAME, Relation
from flowlets.model import secrets
from flowlets.model.errors import NOWHERE, FlowletsError, NeedsData
from flowlets.model.job import Job
from flowlets.model.settings import SparkSettings

Result = TypeVar("Result")

_POLL = 0.2
_CONDITION = re.compile(r"\[([A-Z][A-Z_]+)(?:\.[A-Z_]+)?\] (.+?)(?: SQLSTATE|$)", re.MULTILINE)
_ADVICE = re.compile(r" (?:Use [`']try_|If necessary set|Correct the value|Please |To return NULL).*")
_EXCEPTION = re.compile(r"\w(?:Exception|Error): (?!Job aborted)(.+)")


class Cluster:
    def __init__(self, settings: SparkSettings, job: Job) -> None:
        self.settings, self._job = settings, job
        self._session: SparkSession | None = None
        self._percent = -1.0

    def do(self, work: Callable[[SparkSession], Result], about: Statement | None = None) -> Result:
        """`work` runs on a thread of its own, so that this one can be interrupted. `about` places its errors."""
        if self._session is None:
            stage, self._job.stage = self._job.stage, "starting Spark"
            self._session = self._awaited(self._open, None)
            self._job.stage = stage or "running on Spark"

        def with_secrets() -> Result:
            self._send_secrets(about.relations if about else ())
            return work(self._session)

        return self._awaited(with_secrets, about)

    def finish(self, work: Callable[[SparkSession], object]) -> None:
        """For renaming and clearing up, which a cancelled job must not leave half done."""
        if self._session:
            finisher = Cluster(self.settings, Job())
            finisher._session = self._session
            finisher.do(work)

    def fetch(self, statement: Statement) -> list[tuple[object, ...]]:
        """For a few rows of plain types."""
        return self.do(lambda spark: list(map(tuple, spark.sql(statement.sql).collect())), statement)

    def close(self) -> None:
        if self._session and self.settings.remote:
            self._session.stop()

    def _open(self) -> SparkSession:
        session = new_session(self.settings)
        for key, value in SESSION.items():
            session.conf.set(key, value)
        if self.settings.remote:
            session.registerProgressHandler(
                lambda stages, **_: self._note(stages or (), "num_completed_tasks", "num_tasks")
            )
        return session

    def _send_secrets(self, relations: Sequence[Relation]) -> None:
        """Put each bound value that has a secret in a view of one row, under the value's name."""
        spark: SparkSession = self._session
        for name, text in {name: text for relation in relations for name, text in relation.values.items()}.items():
            if not secrets.is_in(text):
                continue
            if self.settings.remote:
                row = spark.createDataFrame([(text,)], "value string")
            else:  # createDataFrame would need Python on the executors
                row = spark._jsparkSession.createDataset([text], spark._jvm.org.apache.spark.sql.Encoders.STRING())
            row.createOrReplaceTempView(name)

    def _awaited(self, work: Callable[[], Result], about: Statement | None) -> Result:
        future: Future[Result] = Future()
        self._percent = -1.0
        with self._job.running(lambda: None, lambda: self._percent):
            threading.Thread(target=_settle, args=(future, work), daemon=True).start()
            try:
                while not wait([future], _POLL).done:
                    self._job.raise_if_cancelled()
                    self._measure()
            finally:
                # It may be planning still, and start its jobs later.
                while self._session and not future.done():
                    self._session.interruptAll()  # of this run's own session
                    wait([future], _POLL)
        if (error := future.exception()) and type(error).__module__.startswith(("pyspark", "py4j", "grpc")):
            raise _explained(str(error), about) from None
        return future.result()

    def _measure(self) -> None:
        if self._job.watched and self._session and not self.settings.remote:
            tracker = self._session.sparkContext.statusTracker()
            jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
            stages = filter(None, (tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds))
            self._note(list(stages), "numCompletedTasks", "numTasks")

    def _note(self, stages: Sequence[object], done: str, total: str) -> None:
        if tasks := sum(getattr(stage, total) for stage in stages):
            self._percent = 100 * sum(getattr(stage, done) for stage in stages) / tasks


def _settle(future: Future[Result], work: Callable[[], Result]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:  # noqa: BLE001  (the waiting thread raises it)
        future.set_exception(error)


def _explained(message: str, about: Statement | None) -> FlowletsError:
    """The cause without Java's traces, at the op whose line of the statement it names."""
    conditions, causes = _CONDITION.findall(message), _EXCEPTION.findall(message)
    kind, cause = conditions[-1] if conditions else ("", causes[-1] if causes else message.strip().partition("\n")[0])
    relations = about.relations if about else ()
    named, line = RELATION_NAME.match(cause), re.search(r"\(line (\d+), pos|; line (\d+) pos", message)
    if named:
        culprit, cause = [relation for relation in relations if relation.name == named[0]], cause[named.end() + 2 :]
    else:
        culprit = list(relations[int(line[1] or line[2]) - 1 :]) if line else []
        cause = f"Spark: {_ADVICE.sub('', cause)[:400]}"
    place = culprit[0].place if culprit else NOWHERE
    if kind == "PATH_NOT_FOUND":
        return NeedsData(cause, "check the path, and that every machine of the cluster can read it", place)
    if "No FileSystem for scheme" in message or "ClassNotFoundException" in message:
        return FlowletsError(cause, "add its connector to conf under [spark], with spark.jars.packages", place)
    return FlowletsError(cause, place=place)
