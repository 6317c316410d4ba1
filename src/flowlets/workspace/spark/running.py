"""What a run on Spark does otherwise than one on DuckDB."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from flowlets.compiler.spark.values import NotPortable
from flowlets.compiler.steps import Output
from flowlets.model.display import counted
from flowlets.model.errors import FlowletsError, NeedsData
from flowlets.ops.relation import Relation
from flowlets.runtime.job import Job
from flowlets.runtime.spark import folders
from flowlets.workspace.planning import Session
from flowlets.workspace.project import Project
from flowlets.workspace.spark.outputs import targets
from flowlets.workspace.spark.session import SparkSession, planning_on_spark

Wanted = Callable[[Session], Sequence[Relation]]  # what a run will compute


def refuse_early(project: Project, job: Job, wanted: Wanted) -> None:
    """Before any job starts. What cannot be planned without Spark is refused later, before rows are computed."""
    with planning_on_spark(project, job, offline=True) as session:
        session.binding_only = True
        try:
            roots = wanted(session)
        except NotPortable:
            raise
        except FlowletsError:
            return
        for fault in session.run.translation.refusals(roots):
            raise fault


def writer(
    session: Session, outputs: Sequence[Output], write_files: Callable[[Sequence[Output]], None]
) -> Callable[[], None]:
    """The folders are written first, and take their places once the single files are written too."""
    assert isinstance(session, SparkSession)
    run, notice = session.run, session.job.notice
    files, parts = targets(session.project, outputs)

    def write() -> None:
        if files and not run.cluster.settings.is_local:
            notice(f"the rows of {files[0].path} pass through this machine; a URI keeps them on the cluster")
        counts = [run.count(folder.rows) for folder in parts]
        with folders.writing(run, parts):
            write_files(files)
        for folder, count in zip(parts, counts, strict=True):
            notice(f"wrote {counted(count, 'row')} to {folder.uri}")

    return write


def standalone_sql(project: Project, job: Job, wanted: Wanted) -> str:
    """Spark starts only if the columns depend on it."""
    with suppress(NeedsData):
        return _standalone(project, job, wanted, offline=True)
    return _standalone(project, job, wanted, offline=False)


def _standalone(project: Project, job: Job, wanted: Wanted, *, offline: bool) -> str:
    with planning_on_spark(project, job, offline=offline) as session:
        (result,) = wanted(session)
        for fault in session.run.translation.refusals([result]):
            raise fault
        sql = session.run.translation.standalone(result, session.guards)
    for label in session.staged:
        job.notice(f"Spark cannot read {label!r} as it is, so the SQL reads its cached copy")
    return sql
