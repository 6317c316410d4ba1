"""What `flowlets.open_project` gives Python programs: the calls that the commands make, under the same names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowlets.authoring import connections, insert, save
from flowlets.authoring.pipeline_tests import run_tests
from flowlets.authoring.publish import publish
from flowlets.authoring.sources import Added
from flowlets.authoring.starters import flowlet_to_apply
from flowlets.authoring.stored_tests import TestResult
from flowlets.authoring.upgrade.versions import diff_rows
from flowlets.build import batches, building, check, ingest, lineage
from flowlets.build import materialize as targets
from flowlets.build import pull as pulling
from flowlets.build.impact import changes
from flowlets.build.impact.comparison import Impact
from flowlets.build.query import querying
from flowlets.build.running import applying, export, running, standalone_sql
from flowlets.connectors.arrow import ArrowRows, ArrowStream, save_as_parquet
from flowlets.connectors.databases.driver import TableInfo
from flowlets.connectors.writers.python_rows import python_rows
from flowlets.engines.instances import engine_of
from flowlets.model.calls import WrongCall, checking_arguments
from flowlets.model.display import shown
from flowlets.model.events import NodeFinished
from flowlets.model.job import Job, each_message
from flowlets.model.pipeline import EngineName
from flowlets.model.source import Source
from flowlets.project import libraries, listing
from flowlets.project import runs as history
from flowlets.project import tokens as http_tokens
from flowlets.project.overview import Overview
from flowlets.project.project import open_project

if TYPE_CHECKING:
    from flowlets.importers.push import Pushed

File = str | PathLike[str]
Values = Mapping[str, object]


@checking_arguments
class Workspace:
    """Every error is a FlowletsError. Notices gather in `notices`."""

    def __init__(self, path: File, env: str | None = None) -> None:
        self.project = open_project(Path(path), env)
        self.notices: list[str] = []

    def run(
        self,
        name: str,
        *,
        step: str | None = None,
        params: Values | None = None,
        engine: EngineName | None = None,
        offline: bool = False,
        overwrite: bool = False,
    ) -> list[dict[str, Any]]:
        return list(self.stream(name, step=step, params=params, engine=engine, offline=offline, overwrite=overwrite))

    def stream(
        self,
        name: str,
        *,
        step: str | None = None,
        params: Values | None = None,
        engine: EngineName | None = None,
        offline: bool = False,
        overwrite: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """Like `run`, for results that do not fit in memory."""
        with running(self.project, self._job(), name, step, params, engine, offline=offline, overwrite=overwrite) as (
            cursor,
            query,
        ):
            yield from python_rows(cursor, query)

    def query(self, sql: str) -> list[dict[str, Any]]:
        """Answer one SELECT over the project's sources and pipelines, and over files that it names in quotes."""
        with querying(self.project, self._job(), sql) as (cursor, query):
            return list(python_rows(cursor, query))

    def arrow(
        self,
        name: str,
        *,
        step: str | None = None,
        params: Values | None = None,
        engine: EngineName | None = None,
        offline: bool = False,
        overwrite: bool = False,
    ) -> ArrowRows:
        """Like `run`, as an Arrow stream that pandas, polars, pyarrow or DuckDB can read."""
        with running(self.project, self._job(), name, step, params, engine, offline=offline, overwrite=overwrite) as (
            cursor,
            query,
        ):
            return ArrowRows(engine_of(self.project), cursor, query)

    def apply(self, flowlet: str, rows: File | ArrowStream, *, args: Values | None = None) -> list[dict[str, Any]]:
        """Run one flowlet on a file, or on any object with `__arrow_c_stream__`."""
        job, (definition, place) = self._job(), flowlet_to_apply(self.project, flowlet)
        with (
            self._as_file(rows, job) as file,
            applying(self.project, job, definition, place, file, args or {}) as result,
        ):
            return list(python_rows(*result))

    def export(
        self,
        name: str,
        path: File,
        *,
        step: str | None = None,
        params: Values | None = None,
        engine: EngineName | None = None,
    ) -> int:
        """Write the rows in the format of the file's extension, and return how many there were."""
        return export(self.project, self._job(), name, Path(path), stream=step, params=params, engine=engine)

    def sql(
        self, name: str, *, step: str | None = None, params: Values | None = None, engine: EngineName | None = None
    ) -> str:
        return standalone_sql(self.project, self._job(), name, step, params, engine)

    def save(self, file: File, message: str = "") -> save.Saved:
        definition, place = save.read_definition(Path(file))
        return save.save(self.project, self._job(), definition, message, place)

    def insert(
        self,
        name: str,
        pipeline: str,
        *,
        step: str,
        reads: insert.Reads = None,
        after: str | None = None,
        args: Values | None = None,
        replace: bool = False,
    ) -> None:
        insert.insert(self.project, self._job(), name, pipeline, step, args, reads=reads, after=after, replace=replace)

    def push(
        self,
        *paths: File,
        dry_run: bool = False,
        partial: bool = False,
        vars: Values | None = None,
        target: str | None = None,
    ) -> list[Pushed]:
        """Add a dbt project, queries, Airfold YAML or TOML, all or none. `vars` and `target` are dbt's."""
        from flowlets.importers.push import push

        files = [Path(path) for path in paths]
        return push(
            self.project, self._job(), files, dry_run=dry_run, partial=partial, dbt_vars=vars, dbt_target=target
        )

    def check(self) -> check.Report:
        return check.check(self.project, self._job())

    def test(self, name: str | None = None) -> list[TestResult]:
        """Run the tests of one flowlet or pipeline, or of all. A test that fails has a `failure`."""
        return list(run_tests(self.project, self._job(), name))

    def publish(self, pipeline: str, endpoint: str | None = None, *, private: bool | None = None) -> str:
        """Let other pipelines read a pipeline, and serve it over HTTP unless it is `private`."""
        return publish(self.project, self._job(), pipeline, endpoint, private=private)

    def materialize(self, pipeline: str, *, to: str | None = None, replace: bool = False) -> None:
        """Give a pipeline a target, by default of its own name, and fill it."""
        targets.materialize(self.project, self._job(), pipeline, to, replace=replace)

    def entries(self) -> list[listing.Entry]:
        return listing.entries(self.project)

    def uses(self, name: str) -> list[listing.Use] | list[listing.Reader]:
        """List the steps that use a flowlet or fragment, or that read a source or a pipeline."""
        return listing.users(self.project, name)

    def graph(self, *selectors: str) -> list[tuple[str, str]]:
        """List each name that is read, with its reader."""
        return Overview(self.project.graph(), selectors).edges()

    def lineage(self, column: str, *, down: bool = False) -> list[lineage.Link]:
        """Follow NAME.COLUMN to the source columns behind it, or `down` to the pipelines that it reaches."""
        return lineage.lineage(self.project, self._job(), column, down=down)

    def impact(self, revision: str = "HEAD", *, params: Values | None = None, limit: int = 0) -> list[Impact]:
        """Compare the working tree with a git revision. With `limit`, each effect has the first rows that differ."""
        return changes.since(self.project, self._job(), revision, params=params, most_rows=limit)

    def diff_rows(
        self, old: str, new: str | None = None, *, params: Values | None = None, limit: int = 0
    ) -> list[Impact]:
        """Compare the rows of two versions of a pipeline, a flowlet or a fragment, downstream too."""
        return diff_rows(self.project, self._job(), old, new, params=params, most_rows=limit)

    def library_add(self, name: str, location: File, *, ref: str | None = None) -> libraries.LibraryState:
        return libraries.add(self.project, self._job(), name, str(location), ref)

    def library_update(self, *names: str) -> list[libraries.LibraryState]:
        return libraries.update(self.project, self._job(), names)

    def ingest(self, source: str, file: File | ArrowStream, *, key: str | None = None) -> ingest.Ingested:
        """Add a file's rows as one batch, or those of any object with `__arrow_c_stream__`."""
        job = self._job()
        with self._as_file(file, job) as path:
            return ingest.ingest(self.project, job, source, path, key=key)

    def retract(self, source: str, batch: int | str) -> None:
        batches.retract(self.project, self._job(), source, f"batch:{batch}" if isinstance(batch, int) else batch)

    def refresh(self, *, full: bool = False) -> None:
        """Updates every target that it can, then raises the first failure."""
        for outcome in targets.refresh(self.project, self._job(), full=full):
            if outcome.error:
                raise outcome.error
        self.project.graph().require_unbroken()

    def build(self, *selectors: str, full: bool = False, offline: bool = False) -> list[NodeFinished]:
        """Build the project, or what the selectors choose. A failure is a result whose `state` is "failed"."""
        return building.build(self.project, self._job(), selectors, full=full, offline=offline)

    def pull(self, *names: str, full: bool = False) -> list[pulling.PullResult]:
        """Update the copies of database and bucket sources: all that can be, and then raise the first failure."""
        results = pulling.pull(self.project, self._job(), names, full=full)
        for result in results:
            if result.error:
                raise result.error
        return results

    def tables(self, path: File | None = None, *, connection: str | None = None) -> list[TableInfo]:
        """List the tables of a connection, or of a SQLite or DuckDB file."""
        return connections.tables(self.project, self._job(), self._place(path, connection))

    def add_table(
        self, table: str, path: File | None = None, *, connection: str | None = None, name: str | None = None
    ) -> Added:
        """Pull a table of a connection or of a database file, and write its source."""
        source = self._place(path, connection).but(table_name=table)
        return connections.add_pulled(self.project, self._job(), source, name)

    def runs(self, name: str | None = None, *, limit: int | None = None) -> list[history.RunRecord]:
        """List the run history, newest first."""
        return history.runs(self.project, name, limit=limit)

    def status(self) -> list[targets.Status]:
        return targets.statuses(self.project, self._job())

    def create_token(self, name: str, *scopes: str, expires: str | None = None) -> str:
        """Make a token for the HTTP API, and return its secret. With no scope it can read."""
        return http_tokens.create(self.project, self._job(), name, scopes, expires)

    def tokens(self) -> list[http_tokens.Token]:
        return http_tokens.tokens(self.project)

    def revoke_token(self, name: str) -> None:
        http_tokens.revoke(self.project, name)

    @contextmanager
    def _as_file(self, rows: File | ArrowStream, job: Job) -> Iterator[Path]:
        if isinstance(rows, str | PathLike):
            yield Path(rows)
            return
        if not isinstance(rows, ArrowStream):
            raise WrongCall(f"the rows must be a path or an object with __arrow_c_stream__, not {shown(rows)}")
        with ingest.scratch(self.project) as folder:
            with engine_of(self.project).cursor(job) as cursor:
                save_as_parquet(cursor, rows, path := folder / "arrow.parquet")
            yield path

    def _place(self, path: File | None, connection: str | None) -> Source:
        if (path is None) == (connection is None):
            raise WrongCall("give either a path or a connection")
        return connections.place_of(self.project, None if path is None else str(path), connection)

    def _job(self) -> Job:
        return Job(each_message(self.notices.append))
